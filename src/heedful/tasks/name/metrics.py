"""Subtoken F1 and exact match of suggested names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heedful.tasks.name import subtokens
from heedful.tasks.name.results import FunctionNamePrediction
from heedful.tasks.shared.prediction import DataclassMetrics


@dataclass(frozen=True)
class NamingMetrics(DataclassMetrics):
    """Percentages, averaged over functions. "At 5" takes the best of five suggestions."""

    f1: float
    f1_at_5: float
    exact: float
    exact_at_5: float
    functions: int

    def __str__(self) -> str:
        return (
            f"F1 {self.f1:.1f} at rank 1, {self.f1_at_5:.1f} at rank 5; exact {self.exact:.1f} and"
            f" {self.exact_at_5:.1f}; {self.functions} functions"
        )


def compute_f1(predicted: Sequence[str], expected: Sequence[str]) -> float:
    return 2 * (Counter(predicted) & Counter(expected)).total() / (len(predicted) + len(expected))


def compute_metrics(predictions: Sequence[FunctionNamePrediction]) -> NamingMetrics:
    rows = []
    for prediction in predictions:
        expected = list(subtokens.split_token(prediction.name))
        names = [name for name, _ in prediction.scored_names]
        f1_scores = [compute_f1(name, expected) for name in names] or [0.0]
        rows.append((f1_scores[0], max(f1_scores), expected in names[:1], expected in names))
    f1, f1_at_5, exact, exact_at_5 = (100 * np.mean(rows, 0)).tolist()
    return NamingMetrics(f1, f1_at_5, exact, exact_at_5, len(rows))
