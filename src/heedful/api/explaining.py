"""`heedful.explain`, for Transformers models and for heedful's own text models."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched, starmap
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast, overload

from heedful.api.explain_options import MethodOptions, PretrainedOptions, get_task_option_specs
from heedful.api.registry import open_task_model
from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.attribution.explainer import Method
from heedful.attribution.results import Explanation, explain_examples
from heedful.errors import (
    HeedfulError,
    UsageError,
    format_option,
    report_out_of_memory,
    validate_choice,
)
from heedful.evidence import Result
from heedful.formats.tables import TABLE_EXTENSIONS, read_records
from heedful.serialization.manifest import MANIFEST_FILE
from heedful.tasks.interface import Metrics
from heedful.tasks.options import Options
from heedful.tasks.predictor import TaskModel, require_text
from heedful.tasks.shared.options import DeviceOptions, TrainOptions
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath, get_display_name, get_file_extension, stream_lines
lazy from heedful.attribution.generators import GenerationExplainer
lazy from heedful.attribution.loading import load_explainer
lazy from heedful.attribution.transformer import TransformerExample, TransformerExplainer
lazy from heedful.models.pretrained import wrap_pretrained_errors
lazy from heedful.tasks.choose import masking as choose_masking
lazy from heedful.tasks.lm import masking as lm_masking
lazy from heedful.tasks.memory import masking as memory_masking
lazy from heedful.tasks.name import masking as name_masking
lazy from heedful.tasks.parse import masking as parse_masking
lazy from heedful.tasks.rank import masking as rank_masking
lazy from heedful.tasks.read import masking as read_masking
lazy from heedful.tasks.shared.image_files import find_image_files, require_image
lazy from heedful.tasks.translate import masking as translate_masking

if TYPE_CHECKING:
    from transformers import PreTrainedModel

type AnyTaskSpec = TaskSpec[TrainOptions, Options, Options, object, object, Result, Metrics]

_CHUNK_SIZE = 64  # inputs that are explained and printed together
_GENERATION_CHUNK_SIZE = 4
_UNNAMED_COLUMN = "unnamed"  # the second of a table without a header
_COLUMNS = {
    "text": ("input", "prompt", "sentence", "source", "premise", "sentence1"),
    _UNNAMED_COLUMN: (),
    "pair": ("textpair", "hypothesis", "sentence2"),
    "target": (),
}


class _MaskingModule(Protocol):
    """A task's `masking.py`."""

    EXPLAINER: BlackBoxExplainer

    @property
    def create_example(self) -> Callable[..., BlackBoxExample]:
        """A function of the predictor, one of its inputs, and its result for that input."""


# The lambdas keep the imports lazy.
_MASKING_MODULES: Mapping[str, Callable[[], _MaskingModule]] = {
    "translate": lambda: translate_masking,
    "name": lambda: name_masking,
    "lm": lambda: lm_masking,
    "parse": lambda: parse_masking,
    "read": lambda: read_masking,
    "choose": lambda: choose_masking,
    "rank": lambda: rank_masking,
    "memory": lambda: memory_masking,
}
EXPLAINABLE_TASKS = tuple(_MASKING_MODULES)


class _Request(NamedTuple):
    fields: Sequence[object]
    target: str | None = None
    location: str = ""  # a prefix for error messages


class PretrainedSession:
    """Explains inputs with one Transformers model."""

    def __init__(
        self, model: str | PreTrainedModel, keywords: Mapping[str, object], device: str | None
    ) -> None:
        keywords = dict(keywords)
        preprocessor = keywords.pop("tokenizer", None)
        self.options = options = PretrainedOptions.parse(keywords, "explain")
        explainer = load_explainer(
            model, preprocessor, device, options.max_length, options.use_chat_template
        )
        self.is_generator = isinstance(explainer, GenerationExplainer)
        self.reads_images = explainer.item_name == "patch"
        self.explainer = cast(TransformerExplainer[object, TransformerExample], explainer)

    def explain_rows(self, rows: Iterable[Sequence[object]]) -> Iterator[list[Explanation]]:
        return self._explain_requests(map(_Request, rows))

    def explain_files(self, paths: Sequence[StrPath]) -> Iterator[list[Explanation]]:
        if self.reads_images:
            yield from self.explain_rows((path,) for path in find_image_files(paths))
            return
        for path in paths:
            for requests in _read_requests(path):
                yield from self._explain_requests(requests)

    def _parse_input(self, request: _Request) -> object:
        max_field_count = 1 if self.is_generator or self.reads_images else 2
        if not 1 <= len(request.fields) <= max_field_count:
            raise UsageError(
                f"{request.location}an input has {len(request.fields)} parts; only a text"
                " classifier takes a pair, and no model takes more"
            )
        if self.reads_images:
            return require_image(request.fields[0])
        texts = list(map(require_text, request.fields))
        return texts[0] if self.is_generator else texts

    def _explain_requests(self, requests: Iterable[_Request]) -> Iterator[list[Explanation]]:
        explainer, options = self.explainer, self.options
        method = Method(options.method, options.sample_count, options.layer, options.head)
        chunk_size = _GENERATION_CHUNK_SIZE if self.is_generator else _CHUNK_SIZE
        error_prefix = f"cannot explain {type(explainer.model).__name__}"
        for chunk in batched(requests, chunk_size, strict=False):
            inputs = list(map(self._parse_input, chunk))
            targets = [request.target or options.target for request in chunk]
            with wrap_pretrained_errors(error_prefix), explainer.configure_model():
                examples = explainer.create_examples(
                    inputs, targets, [request.location for request in chunk]
                )
                explanations = explain_examples(explainer, examples, method, options.trial_count)
            yield explanations


def _parse_record(location: str, record: Mapping[str, str]) -> _Request:
    """Without a header, a second column is ignored if it is a numeric label."""
    if record.get(_UNNAMED_COLUMN, "").strip("-.0123456789") or (
        _UNNAMED_COLUMN in record and record.get("pair")
    ):
        raise HeedfulError(
            f"{location}a table of several columns needs a header with text, and optionally pair"
            " and target"
        )
    fields = [record["text"], *filter(None, [record.get("pair")])]
    return _Request(fields, record.get("target"), location)


def _read_requests(path: StrPath) -> Iterator[list[_Request]]:
    """A table has an input in each row, and any other file has one on each line."""
    if get_file_extension(path) in TABLE_EXTENSIONS:
        yield list(starmap(_parse_record, read_records(path, _COLUMNS, 1)))
        return
    line_count, file_name = 0, get_display_name(path)
    for lines in stream_lines([path]):
        numbered_lines = enumerate(lines, line_count + 1)
        yield [_Request([line], None, f"{file_name}:{number}: ") for number, line in numbered_lines]
        line_count += len(lines)


class TaskSession:
    """Explains inputs with one of heedful's own models."""

    def __init__(self, predictor: object, keywords: Mapping[str, object]) -> None:
        spec = cast(TaskModel[Result, Metrics], predictor).get_spec()
        self.spec = cast(AnyTaskSpec, spec)
        validate_explainable(self.spec.name)
        self.masking = _MASKING_MODULES[self.spec.name]()
        caller = f"explain for a {self.spec.name} model"
        task_keywords = dict(keywords)
        method_keywords = {
            option.keyword: task_keywords.pop(option.keyword, None)
            for option in MethodOptions.get_specs().values()
        }
        self.options = MethodOptions.parse(method_keywords, caller)
        method_names = "auto", *self.masking.EXPLAINER.method_names
        validate_choice(
            f"{format_option('method')} of a {self.spec.name} model",
            self.options.method,
            method_names,
        )
        self.task_options = self.spec.predict_options.parse(
            task_keywords, caller, get_task_option_specs(self.spec)
        )
        self.predictor = self.spec.configure_predictor(predictor, self.task_options)

    def explain_rows(self, rows: Sequence[Sequence[object]]) -> Iterator[list[Explanation]]:
        return self._explain_inputs(self.spec.parse_rows(self.predictor, rows))

    def explain_files(self, paths: Sequence[StrPath]) -> Iterator[list[Explanation]]:
        for inputs in self.spec.read_inputs(self.predictor, paths, self.task_options):
            yield from self._explain_inputs(inputs)

    def _explain_inputs(self, inputs: Sequence[object]) -> Iterator[list[Explanation]]:
        results = (
            self.spec.predict_batch(self.predictor, inputs, self.task_options) if inputs else []
        )
        method = Method(self.options.method, self.options.sample_count)
        for chunk in batched(zip(inputs, results, strict=True), _CHUNK_SIZE, strict=False):
            examples = [self.masking.create_example(self.predictor, *pair) for pair in chunk]
            yield explain_examples(
                self.masking.EXPLAINER, examples, method, self.options.trial_count
            )


def validate_explainable(task_name: str) -> None:
    if task_name not in EXPLAINABLE_TASKS:
        raise UsageError(
            f"cannot explain a model of the task {task_name}; explain takes models of"
            f" {', '.join(EXPLAINABLE_TASKS)}"
        )


def is_task_model(path: StrPath) -> bool:
    return Path(path, MANIFEST_FILE).is_file() and not Path(path, "config.json").exists()


def open_session(model: object, keywords: Mapping[str, object]) -> PretrainedSession | TaskSession:
    keywords = dict(keywords)
    device = DeviceOptions.parse({"device": keywords.pop("device", None)}, "explain").device
    if isinstance(model, str | os.PathLike):
        if not is_task_model(model):
            return PretrainedSession(os.fspath(model), keywords, device)
        task, directory = open_task_model(model)
        validate_explainable(task.name)
        return TaskSession(task.load_predictor(directory, device), keywords)
    if device:
        raise UsageError("device does not apply to a loaded model, which stays where it is")
    if isinstance(model, TaskModel):
        return TaskSession(model, keywords)
    if not hasattr(model, "set_attn_implementation"):
        raise UsageError(
            "model must be a name, a directory, a Transformers model or a heedful text model, not"
            f" {type(model).__name__}"
        )
    return PretrainedSession(model, keywords, None)


@overload
def explain[RowT](model: object, inputs: list[RowT], /, **options: object) -> list[Explanation]: ...  # type: ignore[overload-overlap]
@overload
def explain(model: object, /, *fields: object, **options: object) -> Explanation: ...


def explain(
    model: object, /, *fields: object, **options: object
) -> Explanation | list[Explanation]:
    """Return which words or patches a model's output depends on, and how faithful that is.

    Args:
        model: A Hugging Face name, a directory or a loaded model.
        fields: The parts of one input: a text, a pair of texts or an image. For a list of inputs,
            in which one with several parts is a tuple, the result is a list.
        options: Those of `heedful explain`. `tokenizer` is a loaded Transformers model's tokenizer
            or image processor.
    """
    with report_out_of_memory("use a shorter input or a smaller model"):
        session = open_session(model, options)
        if len(fields) != 1 or not isinstance(fields[0], list):
            return next(session.explain_rows([fields]))[0]
        rows = [row if isinstance(row, tuple) else (row,) for row in fields[0]]
        return [explanation for chunk in session.explain_rows(rows) for explanation in chunk]
