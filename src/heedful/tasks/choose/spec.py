"""The `choose` task: answer a multiple-choice question about a passage."""

from collections.abc import Iterable, Sequence
from itertools import batched

from heedful.tasks.choose.options import ChoosePredictOptions, ChooseTrainOptions
from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options
from heedful.tasks.predictor import require_text, require_texts
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.choose.data import ChoiceExample, read_examples
lazy from heedful.tasks.choose.predictor import MultipleChoicePredictor, load_choice_predictor
lazy from heedful.tasks.choose.training import create_training_module
lazy from heedful.tasks.shared.prediction import PREDICTION_BATCH_SIZE, Prediction  # noqa: F401
lazy from heedful.tasks.shared.question_answering import AnswerMetrics, read_passages
lazy from heedful.training.context import TrainingContext
lazy from heedful.training.module import ModelArtifacts, Trainable


class ChooseSpec(
    TaskSpec[
        ChooseTrainOptions, ChoosePredictOptions, Options,
        "MultipleChoicePredictor", "ChoiceExample", "Prediction", "AnswerMetrics",
    ]
):  # fmt: skip
    name = "choose"
    summary = "Answer a multiple-choice question about a passage."
    train_options, predict_options = ChooseTrainOptions, ChoosePredictOptions
    evaluate_options = Options
    input_fields = {"passage": str, "question": str, "options": list[str]}
    max_field_lengths = {"question": 1000, "options": 4000}
    train_help = CommandHelp(
        "DATA is MCTest's .tsv files, each with its .ans file beside it, or tables with the columns"
        " passage, question, A to at most H, and answer.",
        "heedful train choose mc500.train.tsv --valid mc500.dev.tsv --out chooser",
    )
    run_help = CommandHelp(
        "INPUT is MCTest's .tsv files, or tables with the columns passage, question and A to at"
        " most H. With --question, each file is a passage in plain text.",
        'heedful run chooser story.txt --question "Who came?" --option Lion --option Snake',
    )
    evaluate_help = CommandHelp(train_help.formats, "heedful eval chooser mc500.test.tsv")

    def create_training_module(
        self, context: TrainingContext, options: ChooseTrainOptions
    ) -> Trainable | ModelArtifacts:
        return create_training_module(context, options)

    def load_predictor(
        self, directory: ModelDirectory, device: str | None
    ) -> MultipleChoicePredictor:
        return load_choice_predictor(directory, device)

    def parse_input(
        self, predictor: MultipleChoicePredictor, fields: Sequence[object]
    ) -> ChoiceExample:
        passage, question, answer_options = fields
        return ChoiceExample.from_text(
            require_text(passage, "passage"),
            require_text(question, "question"),
            require_texts(answer_options, "options"),
        )

    def read_inputs(
        self,
        predictor: MultipleChoicePredictor,
        paths: Sequence[StrPath],
        options: ChoosePredictOptions,
    ) -> Iterable[Sequence[ChoiceExample]]:
        if options.question is None:
            examples = read_examples(paths, is_labeled=False)
        else:
            examples = [
                ChoiceExample.from_text(passage, options.question, options.answer_options, location)
                for passage, location in read_passages(paths)
            ]
        return batched(examples, PREDICTION_BATCH_SIZE, strict=False)

    def evaluate_model(
        self, predictor: MultipleChoicePredictor, paths: Sequence[StrPath], options: Options
    ) -> AnswerMetrics:
        examples = read_examples(paths)
        return predictor.compute_metrics(examples, predictor.encode_examples(examples))
