"""The tasks, by name. A task's modules are imported when it is first used."""

from collections.abc import Callable, Mapping, Sequence
from typing import Never, Protocol

from heedful.errors import HeedfulError, validate_choice
from heedful.serialization.model_directory import ModelDirectory, open_model
from heedful.tasks.interface import Task
from heedful.tasks.options import Options
from heedful.tasks.predictor import Predictor
from heedful.text.files import StrPath
lazy from heedful.tasks.algorithm.spec import AlgorithmSpec
lazy from heedful.tasks.align.spec import AlignSpec
lazy from heedful.tasks.choose.spec import ChooseSpec
lazy from heedful.tasks.gaze.spec import GazeSpec
lazy from heedful.tasks.glimpse.spec import GlimpseSpec
lazy from heedful.tasks.lm.spec import LanguageModelSpec
lazy from heedful.tasks.memory.spec import MemorySpec
lazy from heedful.tasks.name.spec import NameSpec
lazy from heedful.tasks.parse.spec import ParseSpec
lazy from heedful.tasks.rank.spec import RankSpec
lazy from heedful.tasks.read.spec import ReadSpec
lazy from heedful.tasks.translate.spec import TranslateSpec


class _PredictorSpec[InputT, OptionsT: Options, ResultT](Task, Protocol):
    """A spec whose predictor accepts its inputs and options, and returns its results."""

    @property
    def predict_options(self) -> type[OptionsT]: ...

    def load_predictor(
        self, directory: ModelDirectory, device: str | None
    ) -> Predictor[InputT, OptionsT, ResultT]: ...

    def parse_input(self, predictor: Never, fields: Sequence[object]) -> InputT: ...

    def format_result(self, result: ResultT, index: int, options: OptionsT) -> str: ...


def _check_types[InputT, OptionsT: Options, ResultT](
    spec: _PredictorSpec[InputT, OptionsT, ResultT],
) -> Task:
    """Return `spec`. The annotation makes mypy check it against its predictor."""
    return spec


# The lambdas keep the imports lazy.
TASKS: Mapping[str, Callable[[], Task]] = {
    "translate": lambda: _check_types(TranslateSpec()),
    "align": lambda: AlignSpec(),
    "name": lambda: _check_types(NameSpec()),
    "lm": lambda: _check_types(LanguageModelSpec()),
    "parse": lambda: _check_types(ParseSpec()),
    "read": lambda: _check_types(ReadSpec()),
    "choose": lambda: _check_types(ChooseSpec()),
    "rank": lambda: _check_types(RankSpec()),
    "memory": lambda: _check_types(MemorySpec()),
    "algorithm": lambda: _check_types(AlgorithmSpec()),
    "glimpse": lambda: _check_types(GlimpseSpec()),
    "gaze": lambda: _check_types(GazeSpec()),
}


def get_task(task_name: str) -> Task:
    validate_choice("the task", task_name, TASKS)
    return TASKS[task_name]()


def open_task_model(model_directory: StrPath) -> tuple[Task, ModelDirectory]:
    """Open a model directory and return its task, without loading the model."""
    directory = open_model(model_directory)
    if directory.task not in TASKS:
        raise HeedfulError(
            f"{model_directory}: this version has no task {directory.task!r}; upgrade heedful"
        )
    return get_task(directory.task), directory
