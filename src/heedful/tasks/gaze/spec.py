"""The `gaze` task: predict where people fixate in an image."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from heedful.tasks.gaze.options import GazePredictOptions, GazeTrainOptions
from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options
from heedful.tasks.spec import TaskSpec
from heedful.text.files import (
    StrPath,
    create_directory,
    get_display_name,
    open_atomic_output,
    validate_output_paths,
)
lazy from heedful.formats.tables import escape_tsv_field
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.gaze.calibration import GazeCalibration
lazy from heedful.tasks.gaze.data import (
    FixationExample,
    SaliencyInput,
    iter_input_batches,
    load_input,
    read_examples,
)
lazy from heedful.tasks.gaze.metrics import GazeMetrics, compute_gaze_metrics
lazy from heedful.tasks.gaze.predictor import (
    SaliencyPrediction,
    SaliencyPredictor,
    load_saliency_predictor,
)
lazy from heedful.tasks.gaze.training import GazeTrainingModule
lazy from heedful.tasks.shared.image_files import find_image_files, require_image
lazy from heedful.text.images import encode_grayscale_png
lazy from heedful.training.context import TrainingContext


class GazeSpec(
    TaskSpec[
        GazeTrainOptions, GazePredictOptions, Options,
        "SaliencyPredictor", "SaliencyInput", "SaliencyPrediction", "GazeMetrics",
    ]
):  # fmt: skip
    name = "gaze"
    summary = "Predict where people look in an image."
    train_options, predict_options, evaluate_options = GazeTrainOptions, GazePredictOptions, Options
    input_fields = {"image": bytes}
    train_help = CommandHelp(
        "DATA is PNG, JPEG or WebP images or directories of them, and one file of fixations: a"
        " table of image, viewer, x and y, or OSIE's fixations.mat.",
        "heedful train gaze photos/ fixations.csv --out saliency",
    )
    run_help = CommandHelp(
        "INPUT is PNG, JPEG or WebP images, or directories of them.",
        "heedful run saliency new/ --maps maps/",
    )
    evaluate_help = CommandHelp(train_help.formats, "heedful eval saliency test/ fixations.csv")

    def create_training_module(
        self, context: TrainingContext, options: GazeTrainOptions
    ) -> GazeTrainingModule:
        return GazeTrainingModule(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> SaliencyPredictor:
        return load_saliency_predictor(directory, device)

    def parse_input(self, predictor: SaliencyPredictor, fields: Sequence[object]) -> SaliencyInput:
        return load_input(FixationExample(require_image(fields[0])))

    def read_inputs(
        self, predictor: SaliencyPredictor, paths: Sequence[StrPath], options: GazePredictOptions
    ) -> Iterator[Sequence[SaliencyInput]]:
        """Also create the directory of `--maps`, and validate the files to be written there."""
        if options.gaze_path:
            examples = read_examples([*paths, options.gaze_path])
        else:
            files = find_image_files(paths)
            examples = [FixationExample(file, get_display_name(file)) for file in files]
        if options.map_directory:
            create_directory(options.map_directory)
            map_paths = [
                _get_map_path(options.map_directory, example.display_name, viewer)
                for example in examples
                for viewer in example.fixations or [""]
            ]
            validate_output_paths(map_paths, [example.display_name for example in examples])
        return iter_input_batches(examples)

    def predict_files(
        self, predictor: SaliencyPredictor, paths: Sequence[StrPath], options: GazePredictOptions
    ) -> Iterator[Sequence[SaliencyPrediction]]:
        calibrations: dict[str, GazeCalibration] = {}
        for inputs in self.read_inputs(predictor, paths, options):
            if options.gaze_path:
                results = predictor.refine_batch(inputs, calibrations)
            else:
                results = predictor.predict_batch(inputs, options)
            if options.map_directory:
                _write_maps(results, options.map_directory)
            yield results

    def refine_files(
        self, predictor: SaliencyPredictor, paths: Sequence[StrPath]
    ) -> list[SaliencyPrediction]:
        """`paths` has the images and the file of gaze, in any order."""
        calibrations: dict[str, GazeCalibration] = {}
        return [
            result
            for inputs in iter_input_batches(read_examples(paths))
            for result in predictor.refine_batch(inputs, calibrations)
        ]

    def format_result(
        self, result: SaliencyPrediction, index: int, options: GazePredictOptions
    ) -> str:
        """Return the image's name, any viewer, x and y, separated by tabs."""
        names = filter(None, (result.question, result.viewer))
        return "\t".join([*map(escape_tsv_field, names), *result.output.split()])

    def evaluate_model(
        self, predictor: SaliencyPredictor, paths: Sequence[StrPath], options: Options
    ) -> GazeMetrics:
        examples = [example for example in read_examples(paths) if len(example.collect_points())]
        saliency_maps = (
            result.density
            for inputs in iter_input_batches(examples)
            for result in predictor.predict_batch(inputs, GazePredictOptions())
        )
        return compute_gaze_metrics(examples, saliency_maps)


def _get_map_path(directory: StrPath, image_name: str, viewer: str) -> Path:
    safe_viewer = "".join(character if character.isalnum() else "_" for character in viewer)
    return Path(directory, ".".join(filter(None, (Path(image_name).stem, safe_viewer, "map.png"))))


def _write_maps(results: Sequence[SaliencyPrediction], directory: StrPath) -> None:
    for result in results:
        content = encode_grayscale_png(result.density / result.density.max(), result.image_size)
        with open_atomic_output(_get_map_path(directory, result.question, result.viewer)) as stream:
            stream.write(content)
