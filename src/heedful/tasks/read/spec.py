"""The `read` task: fill the blank in a question about a passage."""

from collections.abc import Iterable, Sequence
from itertools import batched

from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options
from heedful.tasks.predictor import require_text
from heedful.tasks.read.options import ReadPredictOptions, ReadTrainOptions
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.read.cloze import ClozeExample, parse_example
lazy from heedful.tasks.read.data import read_examples
lazy from heedful.tasks.read.predictor import Reader, load_reader
lazy from heedful.tasks.read.training import create_training_module
lazy from heedful.tasks.shared.prediction import PREDICTION_BATCH_SIZE, Prediction  # noqa: F401
lazy from heedful.tasks.shared.question_answering import AnswerMetrics, read_passages
lazy from heedful.training.context import TrainingContext
lazy from heedful.training.module import ModelArtifacts, Trainable

_FORMATS = "CNN .question files, Children's Book Test files, or tables of passage and question"


class ReadSpec(
    TaskSpec[
        ReadTrainOptions, ReadPredictOptions, Options,
        "Reader", "ClozeExample", "Prediction", "AnswerMetrics",
    ]
):  # fmt: skip
    name = "read"
    summary = "Fill the blank in a question about a passage."
    train_options, predict_options, evaluate_options = ReadTrainOptions, ReadPredictOptions, Options
    input_fields = {"passage": str, "question": str}
    max_field_lengths = {"question": 1000}
    train_help = CommandHelp(
        f"DATA is {_FORMATS} with an answer. It may also be .txt and .md articles, or directories"
        " of them, from which questions are generated.",
        "heedful train read articles/ --out reader --minutes 5",
    )
    run_help = CommandHelp(
        f"INPUT is {_FORMATS}. With --question, each file is a passage in plain text.",
        'heedful run reader story.txt --question "___ won the match."',
    )
    evaluate_help = CommandHelp(train_help.formats, "heedful eval reader test/")

    def create_training_module(
        self, context: TrainingContext, options: ReadTrainOptions
    ) -> Trainable | ModelArtifacts:
        return create_training_module(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> Reader:
        return load_reader(directory, device)

    def parse_input(self, predictor: Reader, fields: Sequence[object]) -> ClozeExample:
        passage, question = map(require_text, fields, self.input_fields, strict=True)
        return parse_example(passage, question)

    def read_inputs(
        self, predictor: Reader, paths: Sequence[StrPath], options: ReadPredictOptions
    ) -> Iterable[Sequence[ClozeExample]]:
        if options.question is None:
            examples = read_examples(paths, is_labeled=False)
        else:
            examples = [
                parse_example(passage, options.question, location=location)
                for passage, location in read_passages(paths)
            ]
        return batched(examples, PREDICTION_BATCH_SIZE, strict=False)

    def evaluate_model(
        self, predictor: Reader, paths: Sequence[StrPath], options: Options
    ) -> AnswerMetrics:
        examples = read_examples(paths)
        return predictor.compute_metrics(examples, predictor.encode_examples(examples))
