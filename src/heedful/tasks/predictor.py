"""What a loaded model is: a `Predictor`, with the Python calls of `TaskModel`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, Self, overload

from heedful.errors import UsageError
from heedful.tasks.interface import FieldType
from heedful.text.files import StrPath


class Predictor[InputT, OptionsT, ResultT](Protocol):
    """Inference alone: a predictor opens no file and formats no output."""

    def predict_batch(self, inputs: Sequence[InputT], options: OptionsT, /) -> Sequence[ResultT]:
        """Return the results in the order of `inputs`."""


class ModelSpec[ModelT, ResultT, MetricsT](Protocol):
    """The part of a `TaskSpec` that `TaskModel` delegates to."""

    @property
    def input_fields(self) -> Mapping[str, FieldType]: ...

    def predict_rows(
        self, predictor: ModelT, rows: Sequence[Sequence[object]], keywords: Mapping[str, object]
    ) -> Sequence[ResultT]: ...

    def predict_paths(
        self, predictor: ModelT, paths: Sequence[StrPath], keywords: Mapping[str, object]
    ) -> Iterator[Sequence[ResultT]]: ...

    def evaluate_paths(
        self, predictor: ModelT, paths: Sequence[StrPath], keywords: Mapping[str, object]
    ) -> MetricsT: ...


class TaskModel[ResultT, MetricsT]:
    """The Python interface of a predictor. The task's spec parses the options and reads files."""

    def get_spec(self) -> ModelSpec[Self, ResultT, MetricsT]:
        raise NotImplementedError

    @overload
    def __call__[RowT](self, inputs: list[RowT], /, **options: object) -> list[ResultT]: ...

    @overload
    def __call__(self, /, *fields: object, **options: object) -> ResultT: ...

    def __call__(self, /, *fields: object, **options: object) -> ResultT | list[ResultT]:
        """Return the result for one input's fields, or a list of results for a list of inputs.

        In a list, an input with several fields is a tuple.
        """
        spec = self.get_spec()
        field_types = list(spec.input_fields.values())
        batch_type = Iterable if field_types == [str] else list
        if len(fields) != 1 or isinstance(fields[0], str) or not isinstance(fields[0], batch_type):
            return spec.predict_rows(self, [fields], options)[0]
        inputs = list(fields[0])
        rows = [(value,) for value in inputs] if len(field_types) == 1 else inputs
        return list(spec.predict_rows(self, rows, options))

    def predict_files(self, *paths: StrPath, **options: object) -> list[ResultT]:
        """Return the results that `heedful run` gives for `paths`."""
        batches = self.get_spec().predict_paths(self, paths, options)
        return [result for results in batches for result in results]

    def evaluate(self, *data: StrPath, **options: object) -> MetricsT:
        """Return the metrics that `heedful eval` prints for the files `data`."""
        return self.get_spec().evaluate_paths(self, data, options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def require_text(value: object, field_name: str = "text") -> str:
    """Return `value`, a field of an input, or raise `UsageError` if it is not a string."""
    if not isinstance(value, str):
        raise UsageError(f"{field_name} must be a string, not {type(value).__name__}")
    return value


def require_texts(values: object, field_name: str) -> list[str]:
    """Return `values` as a list, or raise `UsageError` if they are not strings."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise UsageError(f"{field_name} must be a list of strings, not {type(values).__name__}")
    return [require_text(value, f"each of {field_name}") for value in values]
