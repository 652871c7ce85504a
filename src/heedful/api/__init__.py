"""`train` and `load`. PyTorch and Numba are imported only when a task needs them."""

import time
from typing import Any, Literal, cast, overload

from heedful.api.registry import get_task, open_task_model
from heedful.errors import report_out_of_memory
from heedful.tasks.shared.options import DeviceOptions
from heedful.text.files import StrPath
lazy from heedful.alignment.aligner import Aligner
lazy from heedful.tasks.algorithm.predictor import AlgorithmPredictor
lazy from heedful.tasks.choose.predictor import MultipleChoicePredictor
lazy from heedful.tasks.gaze.predictor import SaliencyPredictor
lazy from heedful.tasks.glimpse.predictor import ImageClassifier
lazy from heedful.tasks.lm.predictor import TextGenerator
lazy from heedful.tasks.memory.predictor import MemoryQuestionAnswerer
lazy from heedful.tasks.name.predictor import FunctionNamePredictor
lazy from heedful.tasks.parse.predictor import Parser
lazy from heedful.tasks.rank.predictor import Ranker
lazy from heedful.tasks.read.predictor import Reader
lazy from heedful.tasks.translate.predictor import Translator


@overload
def train(
    task: Literal["translate"], *data: StrPath, out: StrPath, **options: object
) -> Translator: ...
@overload
def train(task: Literal["align"], *data: StrPath, out: StrPath, **options: object) -> Aligner: ...
@overload
def train(
    task: Literal["name"], *data: StrPath, out: StrPath, **options: object
) -> FunctionNamePredictor: ...
@overload
def train(
    task: Literal["lm"], *data: StrPath, out: StrPath, **options: object
) -> TextGenerator: ...
@overload
def train(task: Literal["parse"], *data: StrPath, out: StrPath, **options: object) -> Parser: ...
@overload
def train(task: Literal["read"], *data: StrPath, out: StrPath, **options: object) -> Reader: ...
@overload
def train(
    task: Literal["choose"], *data: StrPath, out: StrPath, **options: object
) -> MultipleChoicePredictor: ...
@overload
def train(task: Literal["rank"], *data: StrPath, out: StrPath, **options: object) -> Ranker: ...
@overload
def train(
    task: Literal["memory"], *data: StrPath, out: StrPath, **options: object
) -> MemoryQuestionAnswerer: ...
@overload
def train(
    task: Literal["algorithm"], *data: StrPath, out: StrPath, **options: object
) -> AlgorithmPredictor: ...
@overload
def train(
    task: Literal["glimpse"], *data: StrPath, out: StrPath, **options: object
) -> ImageClassifier: ...
@overload
def train(
    task: Literal["gaze"], *data: StrPath, out: StrPath, **options: object
) -> SaliencyPredictor: ...
@overload
def train(task: str, *data: StrPath, out: StrPath, **options: object) -> object: ...


def train(task: str, *data: StrPath, out: StrPath, **options: object) -> object:
    """Train a model on the files `data`, save it in the directory `out`, and return it.

    The options are those of `heedful train TASK`, and `progress=False` hides the progress bar. With
    neither `minutes` nor `steps`, training stops when validation stops improving.
    """
    start_time, show_progress = time.monotonic(), bool(options.pop("progress", True))
    get_task(task).run_training(data, options | {"out": out}, start_time, show_progress)
    return load(out, device=cast(str | None, options.get("device")))


def load(folder: StrPath, *, device: str | None = None) -> Any:
    """Open a saved model of any task. Its type depends on the directory, so it is not declared."""
    task, directory = open_task_model(folder)
    with report_out_of_memory(f"{folder} does not fit on the device"):
        return task.load_predictor(directory, DeviceOptions(device=device).device)
