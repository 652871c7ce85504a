"""The features of a candidate group, for a conditional random field over alignment paths."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from heedful.alignment.sentences.band import Band
from heedful.alignment.sentences.coarse import compute_band_similarities
from heedful.alignment.sentences.lattice import GAP_SHAPE_COUNT, SHAPES, Lattice
from heedful.alignment.sentences.lexicon import Lexicon
from heedful.alignment.sentences.sides import Side
from heedful.alignment.sentences.word_evidence import (
    MAX_RUN_LENGTH,
    RunEvidence,
    compute_word_evidence,
)

type Features = dict[str, np.ndarray | float]

_CLOSING_MARKS = " \"'”’»«“)]」』）"
_ENDING_CLASSES = (".。।۔…", "?？؟", "!！", ":：", ";；؛,，、")
_FIRST_CLAUSE_ENDING, _NO_ENDING = 3, len(_ENDING_CLASSES)
_ENDINGS = {mark: index for index, marks in enumerate(_ENDING_CLASSES) for mark in marks}


class SentenceProperties:
    """Arrays with an item for each sentence. A paragraph ends where `ends_paragraph` is set."""

    def __init__(self, side: Side, ends_paragraph: np.ndarray) -> None:
        self.ends_paragraph = ends_paragraph
        self.endings = np.array(
            [_ENDINGS.get(text.rstrip(_CLOSING_MARKS)[-1:], _NO_ENDING) for text in side.sentences]
        )
        self.starts_lowercase = np.array([text[:1].islower() for text in side.sentences])
        letter_counts = np.array([sum(map(str.isalpha, text)) for text in side.sentences])
        self.has_no_words = letter_counts < 3
        self.is_short = np.exp(-np.diff(side.byte_offsets) / 30)


@dataclass(frozen=True)
class GroupFeatures:
    sides: tuple[Side, Side]
    properties: tuple[SentenceProperties, SentenceProperties]
    lattice: Lattice
    lexicons: tuple[Lexicon, Lexicon]
    length_ratio: float

    def iter_features(self) -> Iterator[tuple[np.ndarray, int, Features]]:
        """For each shape, yield the nodes where such an edge ends, the shape and the features."""
        for shape, counts in enumerate(SHAPES):
            nodes = np.flatnonzero(self.lattice.predecessors[:, shape] >= 0)
            ends = self.lattice.nodes[0][nodes], self.lattice.nodes[1][nodes]
            if shape < GAP_SHAPE_COUNT:
                yield nodes, shape, self._describe_gaps(self.properties[shape], ends[shape] - 1)
            elif len(nodes):
                features = self._describe_lengths(ends, counts)
                features |= self._describe_boundaries(ends, counts)
                yield nodes, shape, features | self._describe_content(ends, counts)

    @staticmethod
    def _describe_gaps(properties: SentenceProperties, sentences: np.ndarray) -> Features:
        return {
            "gap": 1.0,
            "gap_is_short": properties.is_short[sentences],
            "gap_has_no_words": properties.has_no_words[sentences],
            "gap_has_no_ending": properties.endings[sentences] == _NO_ENDING,
        }

    def _describe_lengths(
        self, ends: tuple[np.ndarray, np.ndarray], counts: tuple[int, int]
    ) -> Features:
        source_lengths, target_lengths = (
            (side.byte_offsets[end] - side.byte_offsets[end - count]) * self.length_ratio**exponent
            for side, end, count, exponent in zip(
                self.sides, ends, counts, (0.5, -0.5), strict=True
            )
        )
        variances = 3.4 * (source_lengths + target_lengths)  # Gale and Church 1993
        return {
            "match": 1.0,
            "merged_sentences": sum(counts) - 2.0,
            "merged_on_both_sides": min(counts) - 1.0,
            "length_deviation": np.log1p((source_lengths - target_lengths) ** 2 / variances / 2),
        }

    def _describe_boundaries(
        self, ends: tuple[np.ndarray, np.ndarray], counts: tuple[int, int]
    ) -> Features:
        source, target = self.properties
        rows, columns = ends[0] - 1, ends[1] - 1
        features: Features = {
            "endings_differ": source.endings[rows] != target.endings[columns],
            "one_ending_is_missing": (source.endings[rows] == _NO_ENDING)
            != (target.endings[columns] == _NO_ENDING),
            "one_paragraph_ends": source.ends_paragraph[rows] != target.ends_paragraph[columns],
        }
        for properties, end, count in zip(self.properties, ends, counts, strict=True):
            for sentences in (end - distance for distance in range(2, count + 1)):
                endings = properties.endings[sentences]
                for name, values in {
                    "merged_after_clause": (endings >= _FIRST_CLAUSE_ENDING)
                    & (endings < _NO_ENDING),
                    "merged_before_lowercase": properties.starts_lowercase[sentences + 1],
                    "merged_paragraphs": properties.ends_paragraph[sentences],
                }.items():
                    features[name] = features.get(name, 0.0) + values
        return features

    def _describe_content(
        self, ends: tuple[np.ndarray, np.ndarray], counts: tuple[int, int]
    ) -> Features:
        token_counts = sum(
            side.tokens.starts[end] - side.tokens.starts[end - count]
            for side, end, count in zip(self.sides, ends, counts, strict=True)
        )
        forward, reverse = self._word_evidence
        evidence = forward.get_evidence(*ends, *counts)
        evidence += reverse.get_evidence(ends[1], ends[0], counts[1], counts[0])
        features: Features = {
            "token_count": token_counts / 10,
            "lexicon": evidence[:, 0] / 5,
            "lexicon_by_length": evidence[:, 0] / np.sqrt(token_counts + 1),
            "lexicon_coverage": evidence[:, 1] / 2,
        }
        if self.sides[0].has_vectors:
            similarities = self._compute_group_similarities(ends, counts)
            features["sentence_similarity"] = 5 * similarities
            features["sentence_similarity_by_size"] = 2.5 * sum(counts) * similarities
        return features

    @cached_property
    def _bands(self) -> tuple[Band, Band]:
        band = self.lattice.band
        return band.add_margin(MAX_RUN_LENGTH), band.transpose_axes().add_margin(MAX_RUN_LENGTH)

    @cached_property
    def _word_evidence(self) -> list[RunEvidence]:
        arguments = self._bands, self.sides, self.sides[::-1], self.lexicons
        return list(map(compute_word_evidence, *arguments, strict=True))

    @cached_property
    def _weighted_vectors(self) -> list[np.ndarray]:
        """Their sum approximates the vector of a run, which saves encoding every run."""
        return [
            side.sentence_vectors * np.diff(side.byte_offsets)[:, None].astype(np.float32) ** 0.5
            for side in self.sides
        ]

    @cached_property
    def _cell_products(self) -> np.ndarray:
        return compute_band_similarities(self._bands[0], *self._weighted_vectors)

    @cached_property
    def _run_norms(self) -> list[np.ndarray]:
        """For each side, [length - 1, end]: the norm of the sum of a run's weighted vectors."""
        norms = [np.ones((MAX_RUN_LENGTH, len(side) + 1)) for side in self.sides]
        for side_norms, vectors in zip(norms, self._weighted_vectors, strict=True):
            sums = np.zeros_like(vectors)
            for shift in range(min(MAX_RUN_LENGTH, len(vectors))):
                sums[shift:] += vectors[: len(vectors) - shift]
                side_norms[shift, 1:] = np.linalg.norm(sums, axis=1) + 1e-6
        return norms

    def _compute_group_similarities(
        self, ends: tuple[np.ndarray, np.ndarray], counts: tuple[int, int]
    ) -> np.ndarray:
        products = sum(
            self._cell_products[self._bands[0].find_nodes(ends[0] - 1 - row, ends[1] - 1 - column)]
            for row, column in product(*map(range, counts))
        )
        source_norms, target_norms = self._run_norms
        return (
            products / source_norms[counts[0] - 1, ends[0]] / target_norms[counts[1] - 1, ends[1]]
            - 0.5
        )
