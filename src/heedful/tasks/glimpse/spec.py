"""The `glimpse` task: classify an image, with attention over its regions."""

from collections.abc import Iterator, Sequence
from itertools import batched

from heedful.tasks.glimpse.options import GlimpseTrainOptions
from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath
lazy from heedful.formats.tables import escape_tsv_field
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.glimpse.data import (
    ClassifierInput,
    ImageExample,
    find_examples,
    find_labeled_examples,
    load_input,
)
lazy from heedful.tasks.glimpse.metrics import GlimpseMetrics
lazy from heedful.tasks.glimpse.predictor import ImageClassifier, load_image_classifier
lazy from heedful.tasks.glimpse.training import GlimpseTrainingModule
lazy from heedful.tasks.shared.image_files import require_image
lazy from heedful.tasks.shared.prediction import (
    PREDICTION_BATCH_SIZE,
    Prediction,
    compute_percentage,
)
lazy from heedful.training.context import TrainingContext


class GlimpseSpec(
    TaskSpec[
        GlimpseTrainOptions, Options, Options,
        "ImageClassifier", "ClassifierInput", "Prediction", "GlimpseMetrics",
    ]
):  # fmt: skip
    name = "glimpse"
    summary = "Classify an image, with attention over its regions."
    train_options, predict_options, evaluate_options = GlimpseTrainOptions, Options, Options
    input_fields = {"image": bytes}
    train_help = CommandHelp(
        "DATA is a directory with a subdirectory of PNG, JPEG or WebP images for each class, or an"
        " IDX file of images followed by one of labels.",
        "heedful train glimpse shapes/ --out classifier --minutes 2",
    )
    run_help = CommandHelp(
        "INPUT is PNG, JPEG or WebP images, directories of them, or IDX files.",
        "heedful run classifier photos/ --html looks.html",
    )
    evaluate_help = CommandHelp(train_help.formats, "heedful eval classifier test/")

    def create_training_module(
        self, context: TrainingContext, options: GlimpseTrainOptions
    ) -> GlimpseTrainingModule:
        return GlimpseTrainingModule(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> ImageClassifier:
        return load_image_classifier(directory, device)

    def parse_input(self, predictor: ImageClassifier, fields: Sequence[object]) -> ClassifierInput:
        return load_input(ImageExample(require_image(fields[0])), predictor.config.image_size)

    def read_inputs(
        self, predictor: ImageClassifier, paths: Sequence[StrPath], options: Options
    ) -> Iterator[Sequence[ClassifierInput]]:
        examples = [example for path in paths for example in find_examples(path)]
        return _iter_input_batches(examples, predictor.config.image_size)

    def format_result(self, result: Prediction, index: int, options: Options) -> str:
        """Return the image's name, a tab and its class."""
        return f"{escape_tsv_field(result.question)}\t{escape_tsv_field(result.output)}"

    def evaluate_model(
        self, predictor: ImageClassifier, paths: Sequence[StrPath], options: Options
    ) -> GlimpseMetrics:
        examples = find_labeled_examples(paths)
        predictions = (
            prediction
            for inputs in _iter_input_batches(examples, predictor.config.image_size)
            for prediction in predictor.predict_batch(inputs, options)
        )
        is_correct = (
            prediction.output == example.label
            for example, prediction in zip(examples, predictions, strict=True)
        )
        return GlimpseMetrics(compute_percentage(is_correct), len(examples))


def _iter_input_batches(
    examples: Sequence[ImageExample], image_size: int
) -> Iterator[Sequence[ClassifierInput]]:
    inputs = (load_input(example, image_size) for example in examples)
    return batched(inputs, PREDICTION_BATCH_SIZE, strict=False)
