"""Training progress: a bar in a terminal or a notebook, and log lines anywhere else."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

logger = logging.getLogger(__name__)

# Arguments: the progress, the remaining seconds if known, the status, whether to log a line.
type ProgressReporter = Callable[[float, float | None, str, bool], None]


def format_remaining_time(seconds: float | None) -> str:
    if seconds is None:
        return "until it stops improving"
    return "{}:{:02d} left".format(*divmod(max(round(seconds), 0), 60))


@contextmanager
def open_progress_reporter(is_enabled: bool) -> Iterator[ProgressReporter]:
    console = Console(stderr=True)
    shows_bar = is_enabled and (console.is_terminal or console.is_jupyter)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False)
    task_id = bar.add_task("", total=None)

    def report_progress(
        progress: float, remaining_seconds: float | None, status: str, should_log: bool
    ) -> None:
        text = f"{format_remaining_time(remaining_seconds)}, {status}"
        if shows_bar:
            total = None if remaining_seconds is None else 1
            bar.update(task_id, completed=progress, total=total, description=text)
        elif is_enabled and should_log:
            logger.info("%s", text)

    with bar if shows_bar else nullcontext():
        yield report_progress
