"""The contract of a task: its options, and how it trains, loads, reads, predicts and prints.

A task's `spec.py` imports everything but its options lazily, so that `--help` loads no PyTorch.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import cast

from heedful.errors import UsageError
from heedful.tasks.interface import BatchFunction, CommandHelp, FieldType, Metrics, ResultBatch, Run
from heedful.tasks.options import Options, OptionSpec
from heedful.tasks.predictor import Predictor
from heedful.tasks.shared.options import SaveOptions, TrainOptions
from heedful.text.files import StrPath, encode_lines, validate_output_paths
lazy from heedful.evidence import Result
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.shared.training import train_network
lazy from heedful.training.context import TrainingContext
lazy from heedful.training.module import ModelArtifacts, Trainable


class BaseTaskSpec[
    TrainOptionsT: SaveOptions,
    PredictOptionsT: Options,
    EvaluateOptionsT: Options,
    PredictorT,
    InputT,
    ResultT: Result,
    MetricsT: Metrics,
](ABC):
    """A task that trains and predicts in any way. Most tasks subclass `TaskSpec`."""

    name: str
    summary: str
    uses_pytorch = False  # if it always does, the command imports it ahead of time
    train_options: type[TrainOptionsT]
    predict_options: type[PredictOptionsT]
    evaluate_options: type[EvaluateOptionsT]
    input_fields: Mapping[str, FieldType]  # the parts of one input, in Python and in the server
    max_field_lengths: Mapping[str, int] = {}  # the server's limits in characters, if lower
    train_help: CommandHelp
    run_help: CommandHelp
    evaluate_help: CommandHelp

    # What a task implements.

    @abstractmethod
    def train_model(
        self,
        paths: Sequence[StrPath],
        options: TrainOptionsT,
        start_time: float,
        show_progress: bool,
    ) -> None:
        """Train and save. A time budget counts from `start_time`, by `time.monotonic`."""

    @abstractmethod
    def load_predictor(self, directory: ModelDirectory, device: str | None) -> PredictorT: ...

    @abstractmethod
    def parse_input(self, predictor: PredictorT, fields: Sequence[object]) -> InputT:
        """Convert one value for each of `input_fields`, from Python or from the server."""

    @abstractmethod
    def predict_files(
        self, predictor: PredictorT, paths: Sequence[StrPath], options: PredictOptionsT
    ) -> Iterator[Sequence[ResultT]]:
        """Yield the results of `heedful run` in batches."""

    @abstractmethod
    def predict_batch(
        self, predictor: PredictorT, inputs: Sequence[InputT], options: PredictOptionsT
    ) -> Sequence[ResultT]: ...

    @abstractmethod
    def evaluate_model(
        self, predictor: PredictorT, paths: Sequence[StrPath], options: EvaluateOptionsT
    ) -> MetricsT: ...

    # What a task may override.

    def format_result(self, result: ResultT, index: int, options: PredictOptionsT) -> str:
        """Return what `heedful run` prints for the result at the zero-based `index`."""
        return " ".join(result.output.split())

    def configure_predictor(self, predictor: PredictorT, options: PredictOptionsT) -> PredictorT:
        """Return a predictor with the content of the files that `options` name.

        It is called once before any input is read, so it also rejects options that the model
        cannot use.
        """
        return predictor

    def predict_independently(
        self, predictor: PredictorT, inputs: Sequence[InputT], options: PredictOptionsT
    ) -> Sequence[ResultT]:
        """Predict the server's requests: a result must not depend on its index in `inputs`."""
        return self.predict_batch(predictor, inputs, options)

    def encode_results(
        self, results: Sequence[ResultT], first_index: int, options: PredictOptionsT
    ) -> Iterable[bytes]:
        indexed_results = enumerate(results, first_index)
        yield encode_lines(
            self.format_result(result, index, options) for index, result in indexed_results
        )

    def select_previews(
        self, results: Sequence[ResultT], max_count: int
    ) -> Iterable[tuple[int, Result]]:
        """Return candidates for `--html` and `--svg`, each with its index in `results`.

        Results without a map are skipped afterwards, and at most `max_count` are used.
        """
        return enumerate(results)

    def prepare_evidence(self, results: Sequence[Result]) -> None:  # noqa: B027
        """Compute in one batch the lazy scores and maps of `results`, which this task returned."""

    def get_exit_status(self, result_count: int, options: PredictOptionsT) -> int:
        return 0

    def accepts_documents(
        self, paths: Sequence[str], output_path: str | None, as_json: bool, options: PredictOptionsT
    ) -> bool:
        """Return whether `write_documents` handles this run. If so, validate `output_path`."""
        return False

    def write_documents(
        self,
        predictor: PredictorT,
        paths: Sequence[str],
        output_path: str | None,
        as_json: bool,
        options: PredictOptionsT,
    ) -> Iterator[Sequence[ResultT]]:
        """Write the inputs in their own format, and yield the results for the other views.

        The command prints no plain lines, and `--json` goes to standard output.
        """
        raise NotImplementedError

    # The calls on a loaded model: see `TaskModel`.

    def predict_rows(
        self,
        predictor: PredictorT,
        rows: Sequence[Sequence[object]],
        keywords: Mapping[str, object],
    ) -> Sequence[ResultT]:
        specs = self.predict_options.get_specs().values()
        accepted = [spec for spec in specs if not spec.settings.get("files_only")]
        options = self.predict_options.parse(keywords, f"a {self.name} model", accepted)
        predictor = self.configure_predictor(predictor, options)
        inputs = self.parse_rows(predictor, rows)
        return self.predict_batch(predictor, inputs, options) if inputs else []

    def predict_paths(
        self, predictor: PredictorT, paths: Sequence[StrPath], keywords: Mapping[str, object]
    ) -> Iterator[Sequence[ResultT]]:
        options = self.predict_options.parse(keywords, f"a {self.name} model")
        return self.predict_files(self.configure_predictor(predictor, options), paths, options)

    def evaluate_paths(
        self, predictor: PredictorT, paths: Sequence[StrPath], keywords: Mapping[str, object]
    ) -> MetricsT:
        options = self.evaluate_options.parse(keywords, f"evaluation of a {self.name} model")
        if not paths:
            raise UsageError("evaluation requires at least one data path")
        return self.evaluate_model(predictor, paths, options)

    def parse_rows(self, predictor: PredictorT, rows: Sequence[Sequence[object]]) -> list[InputT]:
        if any(isinstance(row, str) or len(row) != len(self.input_fields) for row in rows):
            raise UsageError(f"a {self.name} model takes {', '.join(self.input_fields)}")
        return [self.parse_input(predictor, row) for row in rows]

    # The `Task` protocol.

    def get_serve_options(self) -> Sequence[OptionSpec]:
        specs = self.predict_options.get_specs().values()
        return [spec for spec in specs if spec.settings.get("serve")]

    def run_training(
        self,
        paths: Sequence[StrPath],
        keywords: Mapping[str, object],
        start_time: float,
        show_progress: bool,
    ) -> None:
        options = self.train_options.parse(keywords, f"train {self.name}")
        if not paths:
            raise UsageError(f"train {self.name} requires at least one data path")
        self.train_model(paths, options, start_time, show_progress)

    def start_run(
        self,
        directory: ModelDirectory,
        device: str | None,
        paths: Sequence[str],
        keywords: Mapping[str, object],
        output_path: str | None,
        view_paths: Sequence[str | None],
        as_json: bool,
    ) -> Run:
        options = self.predict_options.parse(keywords, f"a {self.name} model")
        writes_documents = self.accepts_documents(paths, output_path, as_json, options)
        input_paths: list[StrPath] = [*paths, directory.path, *options.iter_paths("input")]
        output_paths = [*view_paths, *options.iter_paths("output")]
        if not writes_documents:
            output_paths.append(output_path)
        validate_output_paths(output_paths, input_paths)
        if writes_documents:
            validate_output_paths(output_paths, [output_path])
        predictor = self.configure_predictor(self.load_predictor(directory, device), options)
        batches = (
            self.write_documents(predictor, paths, output_path, as_json, options)
            if writes_documents
            else self.predict_files(predictor, paths, options)
        )
        return Run(
            (self.create_result_batch(results, options) for results in batches),
            writes_documents,
            partial(self.get_exit_status, options=options),
        )

    def create_result_batch(
        self, results: Sequence[ResultT], options: PredictOptionsT
    ) -> ResultBatch:
        return ResultBatch(
            results,
            partial(self.encode_results, results, options=options),
            partial(self.select_previews, results),
        )

    def run_evaluation(
        self,
        directory: ModelDirectory,
        device: str | None,
        paths: Sequence[StrPath],
        keywords: Mapping[str, object],
    ) -> Metrics:
        options = self.evaluate_options.parse(keywords, f"evaluation of a {self.name} model")
        return self.evaluate_model(self.load_predictor(directory, device), paths, options)

    def create_batch_function(
        self, directory: ModelDirectory, device: str | None, keywords: Mapping[str, object]
    ) -> BatchFunction:
        caller = f"the server of a {self.name} model"
        options = self.predict_options.parse(keywords, caller, self.get_serve_options())
        predictor = self.configure_predictor(self.load_predictor(directory, device), options)
        return lambda rows: self.predict_independently(
            predictor, self.parse_rows(predictor, rows), options
        )


class TaskSpec[
    TrainOptionsT: TrainOptions,
    PredictOptionsT: Options,
    EvaluateOptionsT: Options,
    PredictorT,
    InputT,
    ResultT: Result,
    MetricsT: Metrics,
](
    BaseTaskSpec[
        TrainOptionsT, PredictOptionsT, EvaluateOptionsT, PredictorT, InputT, ResultT, MetricsT
    ]
):
    """A task whose network the shared trainer trains, and whose model is a `Predictor`."""

    uses_pytorch = True

    @abstractmethod
    def create_training_module(
        self, context: TrainingContext, options: TrainOptionsT
    ) -> Trainable | ModelArtifacts:
        """Read the data and build a `TrainingModule`.

        A model without trainable parameters returns its `ModelArtifacts`, which are only saved.
        """

    @abstractmethod
    def read_inputs(
        self, predictor: PredictorT, paths: Sequence[StrPath], options: PredictOptionsT
    ) -> Iterable[Sequence[InputT]]:
        """Yield batches of inputs, in order, as soon as a pipe delivers them."""

    def train_model(
        self,
        paths: Sequence[StrPath],
        options: TrainOptionsT,
        start_time: float,
        show_progress: bool,
    ) -> None:
        create_module = partial(self.create_training_module, options=options)
        train_network(self.name, create_module, paths, options, start_time, show_progress)

    def predict_batch(
        self, predictor: PredictorT, inputs: Sequence[InputT], options: PredictOptionsT
    ) -> Sequence[ResultT]:
        # A bound cannot refer to other type parameters, so the registry has mypy check this.
        typed_predictor = cast(Predictor[InputT, PredictOptionsT, ResultT], predictor)
        return typed_predictor.predict_batch(inputs, options)

    def predict_files(
        self, predictor: PredictorT, paths: Sequence[StrPath], options: PredictOptionsT
    ) -> Iterator[Sequence[ResultT]]:
        for inputs in self.read_inputs(predictor, paths, options):
            yield self.predict_batch(predictor, inputs, options)
