"""Align the sentences of document pairs, with a lexicon that is learned from all of them.

Coarse passes alternate with learning the lexicon until the path is stable. Fine passes then score
every group of up to six sentences near that path, and decode by posterior probability.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heedful.alignment.sentences import weights
from heedful.alignment.sentences.band import Band
from heedful.alignment.sentences.coarse import find_coarse_path
from heedful.alignment.sentences.features import GroupFeatures, SentenceProperties
from heedful.alignment.sentences.lattice import Lattice
from heedful.alignment.sentences.lexicon import learn_lexicons, select_translations
from heedful.alignment.sentences.sides import Side, create_sides
from heedful.text.embeddings import SentenceEmbedder

type Paragraphs = Sequence[Sequence[str]]

_MAX_COARSE_PASSES = 5
_STABLE_FRACTION = 0.9  # of a path's nodes that the previous pass found too
_FINE_PASSES = 2
_FINE_RADIUS = 4


class SentenceGroup(NamedTuple):
    """Sentence indices within a document pair. A sentence without a counterpart is alone."""

    source: range
    target: range
    score: float  # the posterior probability of exactly this group


def align_documents(
    documents: Sequence[tuple[Paragraphs, Paragraphs]], encoder: SentenceEmbedder | None = None
) -> list[list[SentenceGroup]]:
    """Return the groups of each (source, target). They cover every sentence once, in order."""
    groups: list[list[SentenceGroup]] = [[] for _ in documents]
    if not documents:
        return groups
    corners = np.cumsum([[sum(map(len, side)) for side in pair] for pair in documents], 0)
    corners = np.concatenate([[[0, 0]], corners])
    if corners[-1].all():
        path, scores = decode_groups(compute_final_features(documents, encoder))
    else:
        path = np.arange(corners[-1].max() + 1)[:, None] * np.sign(corners[-1])
        scores = np.ones(len(path) - 1)
    for start, end, score in zip(path.tolist(), path[1:].tolist(), scores.tolist(), strict=False):
        side = int(start[0] == end[0])
        document = corners[:, side].searchsorted(start[side], "right") - 1
        source, target = (
            range(first - offset, last - offset) if first < last else range(0)
            for first, last, offset in zip(start, end, corners[document].tolist(), strict=True)
        )
        groups[document].append(SentenceGroup(source, target, score))
    return groups


def compute_final_features(
    documents: Sequence[tuple[Paragraphs, Paragraphs]], encoder: SentenceEmbedder | None
) -> GroupFeatures:
    """Run every pass but the last one's decoding. Both sides must have a sentence."""
    sides = create_sides(
        [
            (_flatten_paragraphs(source), _flatten_paragraphs(target))
            for source, target in documents
        ],
        encoder,
    )
    properties = _create_properties(sides, documents)
    path = _find_stable_path(sides)
    for remaining_passes in reversed(range(_FINE_PASSES)):
        band = Band.from_path(path, _FINE_RADIUS)
        lattice = Lattice(band, (sides[0].document_starts, sides[1].document_starts))
        features = GroupFeatures(
            sides,
            properties,
            lattice,
            learn_lexicons(sides, path),
            _measure_length_ratio(sides, path),
        )
        if remaining_passes:
            path, _ = decode_groups(features)
    return features


def decode_groups(features: GroupFeatures) -> tuple[np.ndarray, np.ndarray]:
    """Return the best path, and the posterior probability of each of its groups."""
    has_encoder = features.sides[0].has_vectors
    feature_weights = weights.ENCODER_WEIGHTS if has_encoder else weights.LEXICAL_WEIGHTS
    feature_weights = feature_weights | weights.PARAGRAPH_WEIGHTS
    lattice = features.lattice
    scores = np.zeros(lattice.predecessors.shape, np.float32)
    for nodes, shape, values in features.iter_features():
        scores[nodes, shape] = sum(feature_weights.get(name, 0) * values[name] for name in values)
    posteriors, _ = lattice.compute_posteriors(scores, feature_weights["gap_opening"])
    return lattice.decode_path(posteriors)


def _flatten_paragraphs(paragraphs: Paragraphs) -> list[str]:
    return [sentence.strip() for paragraph in paragraphs for sentence in paragraph]


def _create_properties(
    sides: tuple[Side, Side], documents: Sequence[tuple[Paragraphs, Paragraphs]]
) -> tuple[SentenceProperties, SentenceProperties]:
    """Paragraphs are ignored in a pair whose sides have very different numbers for their length."""
    flags: tuple[list[bool], list[bool]] = [], []
    for pair in documents:
        mean_lengths = [sum(map(len, side)) / max(len(side), 1) for side in pair]
        are_comparable = max(mean_lengths) < 2 * min(mean_lengths)
        for side_flags, paragraphs in zip(flags, pair, strict=True):
            side_flags.extend(
                are_comparable and position == len(paragraph)
                for paragraph in paragraphs
                for position in range(1, len(paragraph) + 1)
            )
    source, target = map(SentenceProperties, sides, map(np.array, flags), strict=True)
    return source, target


def _find_stable_path(sides: tuple[Side, Side]) -> np.ndarray:
    # Missing text distorts the ratio of total lengths, and split sentences that of mean lengths.
    total_ratio = sides[1].byte_offsets[-1] / sides[0].byte_offsets[-1]
    ratios = total_ratio, total_ratio * len(sides[0]) / len(sides[1])
    translations = select_translations(sides, None)
    results = (find_coarse_path(sides, *translations, ratio) for ratio in ratios)
    path = max(results, key=lambda result: result[1])[0]
    for _ in range(_MAX_COARSE_PASSES - 1):
        previous_keys = path @ [1 << 32, 1]
        translations = select_translations(sides, learn_lexicons(sides, path)[0])
        path, _ = find_coarse_path(sides, *translations, _measure_length_ratio(sides, path))
        if np.isin(path @ [1 << 32, 1], previous_keys).mean() >= _STABLE_FRACTION:
            break
    return path


def _measure_length_ratio(sides: tuple[Side, Side], path: np.ndarray) -> float:
    """Return target bytes for each source byte, in the groups that have both sides."""
    is_match = np.diff(path, axis=0).all(1)
    source_length, target_length = (
        np.diff(side.byte_offsets[indices])[is_match].sum() + 1
        for side, indices in zip(sides, path.T, strict=True)
    )
    return float(target_length / source_length)
