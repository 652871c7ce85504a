"""The `memory` task: answer a question about a story."""

from collections.abc import Iterable, Sequence
from itertools import batched

from heedful.tasks.interface import CommandHelp
from heedful.tasks.memory.options import MemoryPredictOptions, MemoryTrainOptions
from heedful.tasks.options import Options
from heedful.tasks.predictor import require_text
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.memory.data import StoryExample, parse_example, read_examples
lazy from heedful.tasks.memory.metrics import MemoryMetrics, compute_memory_metrics
lazy from heedful.tasks.memory.predictor import MemoryQuestionAnswerer, load_question_answerer
lazy from heedful.tasks.memory.training import MemoryTrainingModule
lazy from heedful.tasks.shared.prediction import PREDICTION_BATCH_SIZE, Prediction  # noqa: F401
lazy from heedful.tasks.shared.question_answering import read_passages
lazy from heedful.training.context import TrainingContext


class MemorySpec(
    TaskSpec[
        MemoryTrainOptions, MemoryPredictOptions, Options,
        "MemoryQuestionAnswerer", "StoryExample", "Prediction", "MemoryMetrics",
    ]
):  # fmt: skip
    name = "memory"
    summary = "Answer a question about a story, with a memory network."
    train_options, predict_options = MemoryTrainOptions, MemoryPredictOptions
    evaluate_options = Options
    input_fields = {"passage": str, "question": str}
    max_field_lengths = {"question": 1000}
    train_help = CommandHelp(
        "DATA is files in bAbI's format, or directories, of which the *_train.txt files are read.",
        "heedful train memory babi/en/ --out stories --minutes 10",
    )
    run_help = CommandHelp(
        "INPUT is in bAbI's format, or plain text that ends in a question. With --question, each"
        " file is a story in plain text.",
        'heedful run stories story.txt --question "Where is the milk?"',
    )
    evaluate_help = CommandHelp(
        "DATA is files in bAbI's format, or directories, of which the *_test.txt files are read.",
        "heedful eval stories babi/en/",
    )

    def create_training_module(
        self, context: TrainingContext, options: MemoryTrainOptions
    ) -> MemoryTrainingModule:
        return MemoryTrainingModule(context, options)

    def load_predictor(
        self, directory: ModelDirectory, device: str | None
    ) -> MemoryQuestionAnswerer:
        return load_question_answerer(directory, device)

    def parse_input(
        self, predictor: MemoryQuestionAnswerer, fields: Sequence[object]
    ) -> StoryExample:
        return parse_example(*map(require_text, fields, self.input_fields, strict=True))

    def read_inputs(
        self,
        predictor: MemoryQuestionAnswerer,
        paths: Sequence[StrPath],
        options: MemoryPredictOptions,
    ) -> Iterable[Sequence[StoryExample]]:
        if options.question is None:
            examples = read_examples(paths, "test", is_labeled=False)
        else:
            examples = [
                parse_example(story, options.question, location)
                for story, location in read_passages(paths)
            ]
        return batched(examples, PREDICTION_BATCH_SIZE, strict=False)

    def evaluate_model(
        self, predictor: MemoryQuestionAnswerer, paths: Sequence[StrPath], options: Options
    ) -> MemoryMetrics:
        examples = read_examples(paths, "test")
        predictions = predictor.predict_batch(examples, MemoryPredictOptions())
        return compute_memory_metrics(examples, predictions)
