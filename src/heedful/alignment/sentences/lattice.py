"""Forward-backward and decoding over the candidate groups in a band.

An edge (node, shape) is the group of `SHAPES[shape]` sentences that ends at the node. State 1 means
that the previous edge was a gap: a sentence without a counterpart.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heedful.alignment.sentences.band import Band
from heedful.alignment.sentences.word_evidence import MAX_RUN_LENGTH
from heedful.jit import compile_helper, compile_kernel

GAP_SHAPE_COUNT = 2
_MATCH_SHAPES = tuple(
    (source_count, target_count)
    for source_count in range(1, MAX_RUN_LENGTH + 1)
    for target_count in range(1, MAX_RUN_LENGTH + 2 - source_count)
)
SHAPES = ((1, 0), (0, 1), *_MATCH_SHAPES)


@dataclass(frozen=True)
class Lattice:
    band: Band
    document_starts: tuple[np.ndarray, np.ndarray]

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.band.get_nodes()

    @cached_property
    def predecessors(self) -> np.ndarray:
        """[nodes, shapes]: the node where each edge starts, or -1 if there is no such edge."""
        (rows, columns), (source_starts, target_starts) = self.nodes, self.document_starts
        documents = source_starts.searchsorted(rows - 1, "right") - 1
        is_same_document = documents == target_starts.searchsorted(columns - 1, "right") - 1
        max_heights = (rows - source_starts[documents]) * is_same_document
        max_widths = columns - target_starts[documents]
        predecessors = np.empty((len(rows), len(SHAPES)), np.int32)
        for shape, (height, width) in enumerate(SHAPES):
            is_valid = (shape < GAP_SHAPE_COUNT) | (height <= max_heights) & (width <= max_widths)
            starts = self.band.find_nodes(rows - height, columns - width)
            predecessors[:, shape] = np.where(is_valid, starts, -1)
        return predecessors

    def compute_posteriors(
        self, scores: np.ndarray, gap_opening_score: float
    ) -> tuple[np.ndarray, float]:
        """Return the probability of each edge [nodes, shapes], and the log partition function."""
        alphas, betas = np.full((2, len(scores), 2), -np.inf)
        posteriors = np.zeros_like(scores)
        log_partition = _run_forward_backward(
            self.predecessors, scores, gap_opening_score, alphas, betas, posteriors
        )
        return posteriors, log_partition

    def decode_path(self, posteriors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the path with the most sentences in correct groups, and each group's posterior."""
        gains = posteriors * np.sum(SHAPES, 1, np.float32)
        # Adjacent gaps can be ordered in many ways, so a gap has the sum for its sentence.
        posteriors = posteriors.copy()
        for shape, indices in enumerate(self.nodes):
            gains[:, shape] = posteriors[:, shape] = np.bincount(indices, posteriors[:, shape])[
                indices
            ]
        best_shapes = np.zeros(len(gains), np.int8)
        _maximize_gains(self.predecessors, gains, np.zeros(len(gains)), best_shapes)
        path_nodes = [len(gains) - 1]
        while node := path_nodes[-1]:
            path_nodes.append(int(self.predecessors[node, best_shapes[node]]))
        nodes = np.array(path_nodes[::-1])
        path = np.stack([indices[nodes] for indices in self.nodes], 1)
        return path, np.minimum(posteriors[nodes[1:], best_shapes[nodes[1:]]], 1)


@compile_helper
def _add_logs(first: float, second: float) -> float:
    high, low = max(first, second), min(first, second)
    return high + math.log1p(math.exp(low - high)) if low > high - 30 else high


@compile_kernel
def _run_forward_backward(
    predecessors: np.ndarray,
    scores: np.ndarray,
    gap_opening_score: float,
    alphas: np.ndarray,
    betas: np.ndarray,
    posteriors: np.ndarray,
) -> float:
    """`alphas[node, state]` and `betas[node, state]` are indexed by the state of the next edge."""
    for node in range(len(scores)):
        after_match, after_gap = -np.inf if node else 0.0, -np.inf
        for shape in range(scores.shape[1]):
            previous = predecessors[node, shape]
            if previous >= 0 and shape < GAP_SHAPE_COUNT:
                after_gap = _add_logs(after_gap, alphas[previous, 1] + scores[node, shape])
            elif previous >= 0:
                after_match = _add_logs(after_match, alphas[previous, 0] + scores[node, shape])
        alphas[node, 0] = _add_logs(after_match, after_gap)
        alphas[node, 1] = _add_logs(after_match + gap_opening_score, after_gap)
    betas[-1, 0] = 0.0
    for node in range(len(scores) - 1, 0, -1):
        after_match = _add_logs(betas[node, 0], betas[node, 1] + gap_opening_score)
        after_gap = _add_logs(betas[node, 0], betas[node, 1])
        for shape in range(scores.shape[1]):
            previous, state = predecessors[node, shape], int(shape < GAP_SHAPE_COUNT)
            if previous >= 0:
                beta = scores[node, shape] + (after_gap if state else after_match)
                betas[previous, state] = _add_logs(betas[previous, state], beta)
                posteriors[node, shape] = math.exp(alphas[previous, state] + beta - alphas[-1, 0])
    return alphas[-1, 0]


@compile_kernel
def _maximize_gains(
    predecessors: np.ndarray, gains: np.ndarray, totals: np.ndarray, best_shapes: np.ndarray
) -> None:
    for node in range(1, len(gains)):
        totals[node] = -np.inf
        for shape in range(gains.shape[1]):
            previous = predecessors[node, shape]
            if previous >= 0 and totals[previous] + gains[node, shape] > totals[node]:
                totals[node], best_shapes[node] = totals[previous] + gains[node, shape], shape
