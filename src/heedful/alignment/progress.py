"""A progress bar for the stages of an alignment. Outside `open_progress_bar`, nothing is shown."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

lazy from rich import progress
lazy from rich.console import Console

_DELAY_SECONDS = 1.0  # a shorter run shows no bar, and does not import Rich


class _ProgressBar:
    def __init__(self, exit_stack: ExitStack) -> None:
        self._exit_stack, self._start_time = exit_stack, time.monotonic()
        self._bar: progress.Progress | None = None
        self.start_stage("", None)

    def start_stage(self, description: str, pair_count: int | None) -> None:
        self._description, self._pair_count, self._completed_count = description, pair_count, 0
        if self._bar:
            self._bar.remove_task(self._bar.task_ids[0])
            self._bar.add_task(description, total=pair_count)

    def add_completed_pairs(self, pair_count: int) -> None:
        self._completed_count += pair_count
        if self._bar is None and time.monotonic() - self._start_time >= _DELAY_SECONDS:
            self._bar = self._exit_stack.enter_context(
                progress.Progress(
                    "{task.description}",
                    progress.BarColumn(bar_width=16),
                    "{task.completed:,} pairs",
                    progress.TimeRemainingColumn(),
                    console=Console(stderr=True),
                    refresh_per_second=2,
                    transient=True,
                    redirect_stdout=False,
                )
            )
            self._bar.add_task(self._description, total=self._pair_count)
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._completed_count)

    def close(self) -> None:
        self._exit_stack.close()


_current_bar: ContextVar[_ProgressBar | None] = ContextVar("alignment_progress", default=None)


@contextmanager
def open_progress_bar(is_enabled: bool = True) -> Iterator[None]:
    """Show the progress on standard error, if `is_enabled` and that is a terminal."""
    with ExitStack() as exit_stack:
        has_bar = is_enabled and sys.stderr.isatty()
        with _current_bar.set(_ProgressBar(exit_stack) if has_bar else None):
            yield


def close_progress_bar() -> None:
    if bar := _current_bar.get():
        bar.close()
        _current_bar.set(None)


def start_stage(description: str, pair_count: int | None = None) -> None:
    if bar := _current_bar.get():
        bar.start_stage(description, pair_count)


def advance_stage(pair_count: int) -> None:
    if bar := _current_bar.get():
        bar.add_completed_pairs(pair_count)
