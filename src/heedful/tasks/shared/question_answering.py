"""What the tasks that answer a question about a passage share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from heedful.tasks.shared.prediction import DataclassMetrics
from heedful.text.files import StrPath, get_display_name, read_text


@dataclass(frozen=True)
class AnswerMetrics(DataclassMetrics):
    accuracy: float  # a percentage
    questions: int

    @classmethod
    def from_credits(cls, credits: Sequence[float]) -> Self:
        """Each of `credits` is 1 for a correct answer, 0 for a wrong one, or a fraction."""
        return cls(100 * fmean(credits), len(credits))


def read_passages(paths: Sequence[StrPath]) -> Iterator[tuple[str, str]]:
    """Yield each file's text, and its location as a prefix for error messages."""
    for path in paths:
        yield read_text(path), f"{get_display_name(path)}:1: "
