"""Results and metrics for the tasks that choose among candidates."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from heedful.evidence import AttentionMap, Card, Result

AttentionMaps = dict[str, AttentionMap]
PREDICTION_BATCH_SIZE = 500  # inputs of a file that are predicted and printed together


@dataclass(eq=False, repr=False)
class Prediction(Result):
    """`candidates` are (text, score), best first. A page shows `question` before the output."""

    candidates: list[tuple[str, float]]
    build_maps: Callable[[], AttentionMaps]
    question: str = ""

    @classmethod
    def from_scores(
        cls,
        labels: Sequence[str],
        scores: ArrayLike,
        build_maps: Callable[[], AttentionMaps],
        question: str = "",
    ) -> Prediction:
        """Sort `labels` by score. Ties keep their order, and surplus scores are padding."""
        values = np.asarray(scores)[: len(labels)]
        order = np.argsort(-values, kind="stable")
        return cls([(labels[index], float(values[index])) for index in order], build_maps, question)

    @property
    def output(self) -> str:
        return self.candidates[0][0]

    @property
    def score(self) -> float:
        return self.candidates[0][1]

    def _build_maps(self) -> AttentionMaps:
        return self.build_maps()

    def to_json(self) -> dict[str, object]:
        candidates = [{"text": text, "score": round(score, 5)} for text, score in self.candidates]
        return super().to_json() | {"candidates": candidates}

    def card(self, label: str = "") -> Card:
        answer = " → ".join(filter(None, (self.question, self.output)))
        return replace(super().card(label), answer=answer, candidates=self.candidates)


@dataclass(frozen=True)
class DataclassMetrics:
    """Metrics that are a subclass's fields. None is omitted, and a dict prints as a table."""

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __str__(self) -> str:
        values = self.to_json()
        tables = [value for value in values.values() if isinstance(value, dict)]
        summary = ", ".join(_format_scalars(values))
        return "\n".join([summary, *(line for table in tables for line in _format_scalars(table))])


def _format_scalars(values: Mapping[str, object]) -> list[str]:
    return [
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
        if not isinstance(value, dict)
    ]


def compute_percentage(is_correct: Iterable[bool]) -> float:
    return 100 * float(np.mean(list(is_correct)))
