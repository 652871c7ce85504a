"""A task as the command, the server and `heedful.api` see it, with its own types erased."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from heedful.tasks.options import Options, OptionSpec
from heedful.text.files import StrPath
lazy from heedful.evidence import Result
lazy from heedful.serialization.model_directory import ModelDirectory

# Aliases are evaluated lazily, so the dataclasses below do not import NumPy.
type Results = Sequence[Result]
type Previews = Iterable[tuple[int, Result]]
type FieldType = type[str] | type[bytes] | type[list[str]]
# A row has one value for each of the task's `input_fields`. There is one result for each row.
type BatchFunction = Callable[[Sequence[Sequence[object]]], Sequence[Result]]


class Metrics(Protocol):
    """The result of an evaluation. `str` of it is what `heedful eval` prints."""

    def to_json(self) -> Mapping[str, object]: ...


@dataclass(frozen=True)
class CommandHelp:
    """The task's part of one command's `--help`."""

    formats: str  # the file formats that the command reads
    example: str  # a command line


@dataclass(frozen=True)
class ResultBatch:
    """Consecutive results of `heedful run`."""

    results: Results
    encode_lines: Callable[[int], Iterable[bytes]]  # from the index of the first result
    select_previews: Callable[[int], Previews]  # from their maximum number


@dataclass(frozen=True)
class Run:
    """One `heedful run`. The work is done as `batches` is consumed."""

    batches: Iterator[ResultBatch]
    writes_documents: bool  # the task writes the output path itself
    get_exit_status: Callable[[int], int]  # from the number of results


class Task(Protocol):
    """Implemented by `BaseTaskSpec`. `keywords` are options by their Python keywords."""

    name: str
    summary: str
    uses_pytorch: bool
    train_help: CommandHelp
    run_help: CommandHelp
    evaluate_help: CommandHelp

    @property
    def input_fields(self) -> Mapping[str, FieldType]: ...

    @property
    def max_field_lengths(self) -> Mapping[str, int]: ...

    @property
    def train_options(self) -> type[Options]: ...

    @property
    def predict_options(self) -> type[Options]: ...

    @property
    def evaluate_options(self) -> type[Options]: ...

    def get_serve_options(self) -> Sequence[OptionSpec]: ...

    def prepare_evidence(self, results: Sequence[Result]) -> None: ...

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> object: ...

    def run_training(
        self,
        paths: Sequence[StrPath],
        keywords: Mapping[str, object],
        start_time: float,
        show_progress: bool,
    ) -> None: ...

    def start_run(
        self,
        directory: ModelDirectory,
        device: str | None,
        paths: Sequence[str],
        keywords: Mapping[str, object],
        output_path: str | None,
        view_paths: Sequence[str | None],
        as_json: bool,
    ) -> Run: ...

    def run_evaluation(
        self,
        directory: ModelDirectory,
        device: str | None,
        paths: Sequence[StrPath],
        keywords: Mapping[str, object],
    ) -> Metrics: ...

    def create_batch_function(
        self, directory: ModelDirectory, device: str | None, keywords: Mapping[str, object]
    ) -> BatchFunction: ...
