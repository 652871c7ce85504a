"""Trains and runs a task on data that needs no download."""

import logging
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

from heedful import api
from heedful.api.registry import open_task_model
from heedful.demo.catalogue import translate_catalogue
from heedful.demo.samples import SAMPLES
from heedful.errors import HeedfulError, validate_choice
from heedful.evidence import Card, write_page
from heedful.text.files import StrPath, create_directory, read_lines, write_lines

logger = logging.getLogger(__name__)

# The content of README.txt. It identifies a directory whose files may be replaced.
_MARKER = "heedful's demo wrote this folder, and replaces its files when it runs again."
_CARD_LABEL = "Unseen in training"


class _Extras(NamedTuple):
    """Additional steps of a task's demo."""

    other_tasks: tuple[str, ...] = ()  # their cards join the page
    run_final_step: Callable[[Path], list[str]] = lambda directory: []  # returns lines to print


_EXTRAS = {"translate": _Extras(("align",), translate_catalogue)}


def run_demo(task_name: str, output_directory: StrPath) -> None:
    """Write `index.html`, and the data and the model in a subdirectory named `task_name`."""
    validate_choice("the task", task_name, SAMPLES)
    root, extras = Path(output_directory), _EXTRAS.get(task_name, _Extras())
    page_path, marker_path = root / "index.html", root / "README.txt"
    if not (marker_path.is_file() and read_lines(marker_path) == [_MARKER]):
        for path in marker_path, page_path, root / task_name:
            if path.exists():
                raise HeedfulError(f"{path} was not written by the demo; choose another --out")
    create_directory(root)
    write_lines(marker_path, [_MARKER])
    cards, lines = _run_task(task_name, root / task_name, _CARD_LABEL)
    write_lines(None, lines)
    for other_task in extras.other_tasks:
        cards += _run_task(other_task, root / task_name / other_task, f"heedful {other_task}")[0]
    write_page(page_path, cards, f"heedful demo {task_name}")
    write_lines(None, [*extras.run_final_step(root / task_name), f"Open {page_path}"])


def _run_task(task_name: str, directory: Path, label: str) -> tuple[list[Card], list[str]]:
    """Train on the task's sample. Return a card and a line of text for each test input."""
    create_directory(directory)
    paths, test_inputs, options = SAMPLES[task_name](directory, Random(1))
    logger.info("heedful train %s %s", task_name, " ".join(map(str, paths[:2])))
    api.train(task_name, *paths, out=directory / "model", overwrite=True, **options)
    task, model_directory = open_task_model(directory / "model")
    rows = [value if isinstance(value, tuple) else (value,) for value in test_inputs]
    results = task.create_batch_function(model_directory, None, {})(rows)
    lines = []
    for row, result in zip(rows, results, strict=True):
        fields = dict(zip(task.input_fields, row, strict=True))
        lines.append(" ".join(f"{fields.get('question', row[0])} -> {result.output}".split()))
    return [result.card(label) for result in results], lines
