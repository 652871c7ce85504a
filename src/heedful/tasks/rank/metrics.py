"""Mean average precision and mean reciprocal rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heedful.tasks.shared.prediction import DataclassMetrics


@dataclass(frozen=True)
class RankMetrics(DataclassMetrics):
    map: float
    mrr: float
    questions: int


def compute_rank_metrics(ranked_labels: Sequence[Sequence[int]]) -> RankMetrics:
    """Each item of `ranked_labels` has one question's labels in ranked order, with a 1 in it."""
    positive_ranks = [1 + np.flatnonzero(labels) for labels in ranked_labels]
    average_precisions = [(np.arange(1, len(ranks) + 1) / ranks).mean() for ranks in positive_ranks]
    reciprocal_ranks = [1 / ranks[0] for ranks in positive_ranks]
    return RankMetrics(
        float(np.mean(average_precisions)), float(np.mean(reciprocal_ranks)), len(ranked_labels)
    )
