"""The `name` task."""

import logging
from collections.abc import Iterator, Sequence
from itertools import batched

from heedful.errors import UsageError, format_option
from heedful.tasks.interface import CommandHelp
from heedful.tasks.name.options import NameEvaluateOptions, NamePredictOptions, NameTrainOptions
from heedful.tasks.predictor import require_text
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.name.data import exclude_overrides, read_functions, require_functions
lazy from heedful.tasks.name.features import TokenizedFunction
lazy from heedful.tasks.name.functions import Function
lazy from heedful.tasks.name.metrics import NamingMetrics, compute_metrics
lazy from heedful.tasks.name.predictor import FunctionNamePredictor
lazy from heedful.tasks.name.results import FunctionNamePrediction
lazy from heedful.tasks.name.training import create_training_module
lazy from heedful.training.context import TrainingContext
lazy from heedful.training.module import ModelArtifacts, Trainable

logger = logging.getLogger(__name__)

_BATCH_SIZE = 4000  # functions
_FORMATS = "files and directories of Java, Python, JavaScript or TypeScript."


class NameSpec(
    TaskSpec[
        NameTrainOptions,
        NamePredictOptions,
        NameEvaluateOptions,
        "FunctionNamePredictor",
        "Function | str",
        "FunctionNamePrediction",
        "NamingMetrics",
    ]
):
    name = "name"
    summary = "A model that suggests and checks the names of functions."
    train_options = NameTrainOptions
    predict_options = NamePredictOptions
    evaluate_options = NameEvaluateOptions
    input_fields = {"text": str}
    train_help = CommandHelp(f"DATA is {_FORMATS}", "heedful train name src/ --out names")
    run_help = CommandHelp(f"The inputs are {_FORMATS}", "heedful run names src/ --check")
    evaluate_help = CommandHelp(f"DATA is {_FORMATS}", "heedful eval names other/")

    def create_training_module(
        self, context: TrainingContext, options: NameTrainOptions
    ) -> Trainable | ModelArtifacts:
        return create_training_module(context, options)

    def load_predictor(
        self, directory: ModelDirectory, device: str | None
    ) -> FunctionNamePredictor:
        return FunctionNamePredictor.load(directory, device)

    def configure_predictor(
        self, predictor: FunctionNamePredictor, options: NamePredictOptions
    ) -> FunctionNamePredictor:
        architecture = predictor.project.config.architecture
        if options.check and architecture != "pointer":
            raise UsageError(
                f"{options.format_value('check')} requires a model of"
                f" {format_option('arch', 'pointer')}, not {format_option('arch', architecture)}:"
                " only that has, for each training function, a network that was not trained on it"
            )
        return predictor

    def parse_input(self, predictor: FunctionNamePredictor, fields: Sequence[object]) -> str:
        return require_text(fields[0])

    def read_inputs(
        self,
        predictor: FunctionNamePredictor,
        paths: Sequence[StrPath],
        options: NamePredictOptions,
    ) -> Iterator[Sequence[Function]]:
        project = predictor.project
        functions, hierarchy = read_functions(paths, options.language or project.language)
        require_functions(len(functions), paths, "to name")
        if options.check:
            functions = exclude_overrides(functions, project.hierarchy | hierarchy)
        return batched(functions, _BATCH_SIZE, strict=False)

    def predict_files(
        self,
        predictor: FunctionNamePredictor,
        paths: Sequence[StrPath],
        options: NamePredictOptions,
    ) -> Iterator[Sequence[FunctionNamePrediction]]:
        if not options.check:
            yield from super().predict_files(predictor, paths, options)
            return
        mismatches = []
        for functions in self.read_inputs(predictor, paths, options):
            mismatches += predictor.detect_mismatches(functions, options.threshold)
        yield sorted(mismatches, key=lambda prediction: -(prediction.doubt or 0))

    def format_result(
        self, result: FunctionNamePrediction, index: int, options: NamePredictOptions
    ) -> str:
        suggestions = result.output if options.check else ", ".join(result.suggestions)
        return f"{result.place}: {result.name}: {suggestions}"

    def get_exit_status(self, result_count: int, options: NamePredictOptions) -> int:
        return int(options.check and result_count > 0)

    def evaluate_model(
        self,
        predictor: FunctionNamePredictor,
        paths: Sequence[StrPath],
        options: NameEvaluateOptions,
    ) -> NamingMetrics:
        """Overriding methods, and bodies that occur in training or earlier, are excluded."""
        project = predictor.project
        functions, hierarchy = read_functions(paths, options.language or project.language)
        functions = exclude_overrides(functions, project.hierarchy | hierarchy)
        unseen: dict[int, TokenizedFunction] = {}
        for tokenized in map(TokenizedFunction.from_function, functions):
            if not project.has_body(tokenized):
                unseen.setdefault(tokenized.body_hash, tokenized)
        if duplicate_count := len(functions) - len(unseen):
            logger.info("excluded %d functions with duplicate bodies", duplicate_count)
        require_functions(len(unseen), paths, "that are not in the training data")
        return compute_metrics(predictor.predict_names(list(unseen.values())))
