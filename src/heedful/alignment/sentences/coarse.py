"""A first alignment in linear time, from lengths and from one translation of each stem.

Rare stems give anchors anywhere in the two documents, so a missing chapter of any length is
skipped. Viterbi search then covers a band of fixed radius around the heaviest chain of anchors.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from heedful.alignment.corpus import concatenate_ranges
from heedful.alignment.sentences.band import Band
from heedful.alignment.sentences.sides import Side
from heedful.jit import compile_kernel

_RADIUS = 150
_MAX_ANCHOR_FREQUENCY = 8  # sentences of a document that have the stem
_MIN_PROBABILITY = 0.15
_LEXICAL_WEIGHT, _ENCODER_WEIGHT = 0.6, 15.0
_SHAPES = np.array([(1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (1, 0), (0, 1)])
_SHAPE_SCORES = np.array([1.0, -1.2, -1.2, -3.0, -3.0, -0.3, -0.3])
_GAP_OPENING_SCORE = -3.5


class _Occurrences(NamedTuple):
    """The distinct (stem, sentence) pairs of a document, sorted."""

    stems: np.ndarray
    sentences: np.ndarray


def find_coarse_path(
    sides: tuple[Side, Side],
    translations: np.ndarray,
    probabilities: np.ndarray,
    length_ratio: float,
) -> tuple[np.ndarray, float]:
    """Return a path through all documents, and its score. `length_ratio` is target / source."""
    corners = np.stack([side.document_starts for side in sides], 1)
    paths, total_score = [corners[:1]], 0.0
    for start, end in pairwise(corners):
        ranges = slice(start[0], end[0]), slice(start[1], end[1])
        band, cell_scores, row_scores = _score_cells(sides, ranges, translations, probabilities)
        source_offsets, target_offsets = (
            side.byte_offsets[indices.start : indices.stop + 1] * length_ratio**exponent
            for side, indices, exponent in zip(sides, ranges, (0.5, -0.5), strict=True)
        )
        best_scores = np.full((band.offsets[-1], 2), -np.inf, np.float32)
        path = np.zeros(((end - start).sum() + 1, 2), np.int64)
        node_count = _run_viterbi(
            band, cell_scores, row_scores, source_offsets, target_offsets, best_scores,
            np.zeros(best_scores.shape, np.int8), path,
        )  # fmt: skip
        paths.append(start + path[:node_count][::-1])
        total_score += float(best_scores[-1].max())
    return np.concatenate(paths), total_score


def _find_occurrences(side: Side, indices: slice) -> _Occurrences:
    tokens = slice(side.tokens.starts[indices.start], side.tokens.starts[indices.stop])
    keys = np.sort(side.tokens.stems[tokens] << 32 | side.token_sentences[tokens] - indices.start)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return _Occurrences(keys >> 32, keys & 0xFFFFFFFF)


def _score_cells(
    sides: tuple[Side, Side],
    ranges: tuple[slice, slice],
    translations: np.ndarray,
    probabilities: np.ndarray,
) -> tuple[Band, np.ndarray, np.ndarray]:
    """Return the band, the evidence for each cell, and each source sentence's cost of a match."""
    source, target = map(_find_occurrences, sides, ranges, strict=True)
    row_count, column_count = (indices.stop - indices.start for indices in ranges)
    is_known = probabilities[source.stems] >= _MIN_PROBABILITY
    stems, rows = source.stems[is_known], source.sentences[is_known]
    starts, ends = (
        target.stems.searchsorted(translations[stems], end) for end in ("left", "right")
    )
    frequencies = np.maximum(
        ends - starts, stems.searchsorted(stems, "right") - stems.searchsorted(stems)
    )
    is_rare = frequencies <= _MAX_ANCHOR_FREQUENCY
    counts = (ends - starts)[is_rare]
    anchors = _chain_anchors(
        rows[is_rare].repeat(counts),
        target.sentences[concatenate_ranges(starts[is_rare], counts)],
        (probabilities[stems] / frequencies)[is_rare].repeat(counts),
        column_count,
    )
    band = Band.from_path(np.array([(0, 0), *anchors, (row_count, column_count)]), _RADIUS)

    # The log-likelihood ratio of a translation's presence, minus that of its absence.
    chance_probabilities = (ends - starts + 0.5) / (column_count + 1)
    is_informative = chance_probabilities < probabilities[stems]
    stems, rows, starts, ends, chance_probabilities = (
        values[is_informative] for values in (stems, rows, starts, ends, chance_probabilities)
    )
    absence_scores = np.log((1 - probabilities[stems]) / (1 - chance_probabilities))
    weights = np.log(probabilities[stems] / chance_probabilities) - absence_scores
    cell_scores = np.zeros(band.offsets[-1], np.float32)
    _add_matches(band, rows, starts, ends, _LEXICAL_WEIGHT * weights, target.sentences, cell_scores)
    if sides[0].has_vectors and row_count and column_count:
        vectors = (
            side.sentence_vectors[indices] for side, indices in zip(sides, ranges, strict=True)
        )
        similarities = compute_band_similarities(band, *vectors)
        cell_scores += _ENCODER_WEIGHT * (similarities - np.median(similarities) - 0.15).clip(-0.1)
    return band, cell_scores, _LEXICAL_WEIGHT * np.bincount(rows, absence_scores, row_count)


def compute_band_similarities(
    band: Band, source_vectors: np.ndarray, target_vectors: np.ndarray
) -> np.ndarray:
    """Return the dot product for each cell of `band`, and 0 for the nodes that start no cell."""
    similarities = np.zeros(band.offsets[-1], np.float32)
    for vector, start, end, offset in zip(source_vectors, *band, strict=False):
        products = target_vectors[start:end] @ vector
        similarities[offset : offset + len(products)] = products
    return similarities


def _chain_anchors(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, column_count: int
) -> np.ndarray:
    """Return the heaviest chain of cells [cells, 2] that ascends strictly on both sides."""
    keys, indices = np.unique(rows << 32 | column_count - columns, return_inverse=True)
    rows, columns = keys >> 32, column_count - (keys & 0xFFFFFFFF)
    totals, predecessors = (
        np.bincount(indices, weights).astype(float),
        np.empty(len(keys), np.int64),
    )
    _link_anchors(columns, totals, predecessors, np.full(column_count + 1, -1))
    chain, index = [], int(totals.argmax()) if len(keys) else -1
    while index >= 0:
        chain.append(index)
        index = predecessors[index]
    return np.stack([rows, columns], 1)[chain[::-1]]


@compile_kernel
def _link_anchors(
    columns: np.ndarray, totals: np.ndarray, predecessors: np.ndarray, fenwick_tree: np.ndarray
) -> None:
    """Replace each weight in `totals` by that of the heaviest chain that ends at the anchor."""
    for anchor in range(len(columns)):
        best, position = -1, columns[anchor]
        while position:
            candidate = fenwick_tree[position]
            if candidate >= 0 and (best < 0 or totals[candidate] > totals[best]):
                best = candidate
            position &= position - 1
        predecessors[anchor], position = best, columns[anchor] + 1
        totals[anchor] += totals[best] if best >= 0 else 0.0
        while position < len(fenwick_tree):
            if fenwick_tree[position] < 0 or totals[anchor] > totals[fenwick_tree[position]]:
                fenwick_tree[position] = anchor
            position += position & -position


@compile_kernel
def _add_matches(
    band: Band,
    rows: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    cell_scores: np.ndarray,
) -> None:
    """Add each of `weights` to its row, at those of `columns[start:end]` that are in `band`."""
    for index in range(len(rows)):
        row, low, high = rows[index], starts[index], ends[index]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if columns[middle] < band.starts[row] else (low, middle)
        while low < ends[index] and columns[low] < band.ends[row]:
            cell_scores[band.offsets[row] + columns[low] - band.starts[row]] += weights[index]
            low += 1


@compile_kernel
def _run_viterbi(
    band: Band,
    cell_scores: np.ndarray,
    row_scores: np.ndarray,
    source_offsets: np.ndarray,
    target_offsets: np.ndarray,
    best_scores: np.ndarray,
    backpointers: np.ndarray,
    path: np.ndarray,
) -> int:
    """Fill `path` backwards, without (0, 0), and return its length. State 1 is inside a gap."""
    starts, ends, offsets = band
    best_scores[0, 0] = 0.0
    for i in range(len(starts)):
        for j in range(starts[i], ends[i]):
            node = offsets[i] + j - starts[i]
            for shape in range(len(_SHAPES)):
                first_i, first_j = i - _SHAPES[shape, 0], j - _SHAPES[shape, 1]
                if first_i < 0 or not starts[first_i] <= first_j < ends[first_i]:
                    continue
                score, state = _SHAPE_SCORES[shape], int(first_i == i or first_j == j)
                if not state:
                    source_length = source_offsets[i] - source_offsets[first_i]
                    target_length = target_offsets[j] - target_offsets[first_j]
                    deviation = abs(source_length - target_length)
                    score -= 0.9 * deviation / math.sqrt(source_length + target_length)
                    for row in range(first_i, i):
                        score += row_scores[row]
                        for column in range(max(first_j, starts[row]), min(j, ends[row])):
                            score += cell_scores[offsets[row] + column - starts[row]]
                previous = offsets[first_i] + first_j - starts[first_i]
                after_match = best_scores[previous, 0] + state * _GAP_OPENING_SCORE
                score += max(after_match, best_scores[previous, 1])
                if score > best_scores[node, state]:
                    best_scores[node, state] = score
                    backpointers[node, state] = 2 * shape + (best_scores[previous, 1] > after_match)
    i, j, node_count = len(starts) - 1, ends[-1] - 1, 0
    state = int(best_scores[-1, 1] > best_scores[-1, 0])
    while i or j:
        path[node_count, 0], path[node_count, 1] = i, j
        backpointer = backpointers[offsets[i] + j - starts[i], state]
        i, j = i - _SHAPES[backpointer >> 1, 0], j - _SHAPES[backpointer >> 1, 1]
        state, node_count = backpointer & 1, node_count + 1
    return node_count
