"""The protocols that an alignment method implements."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self

import numpy as np

from heedful.alignment.corpus import EncodedCorpus
from heedful.alignment.packed import Link, Links
from heedful.evidence import AttentionMap, Axis
from heedful.text.tokens import Sentence

DIRECTIONS = ("both", "forward", "reverse")


class ScoreComponents(NamedTuple):
    """What the confidence in a batch of pairs is computed from."""

    coverage: np.ndarray  # [pairs, 2]: how well the other side explains the tokens, from 0 to 1
    copy_penalties: np.ndarray  # [pairs, 2]: 0 for a translation, 1 for a copy of the other side
    length_factors: np.ndarray  # [pairs]: 1 for the expected length ratio, 0 if not alignable

    def compute_scores(self) -> np.ndarray:
        """Return the worse side's coverage, with penalties for copying and for the length ratio."""
        return (self.coverage * (1 - self.copy_penalties) ** 2).min(1) * self.length_factors


class CorpusAligner(Protocol):
    """A trained model, bound to one corpus."""

    def compute_links(self, pairs: np.ndarray, threshold: float | None, direction: str) -> Links:
        """`pairs` are consecutive indices. "forward" links a target token at most once."""

    def compute_score_components(self, pairs: np.ndarray) -> ScoreComponents: ...

    def build_maps(
        self, pair: int, source: Sentence, target: Sentence, links: list[Link]
    ) -> dict[str, AttentionMap]:
        """By default, one map with the probability of every link."""
        _, columns, rows, link_weights = self.compute_links(
            np.array([pair]), 0, "both"
        ).get_columns()
        weights = np.zeros((len(target.spans), len(source.spans)), np.float32)
        weights[rows, columns] = link_weights / 255
        return {"links": AttentionMap(weights, Axis.of_text(source), Axis.of_text(target), links)}


class AlignmentModel(Protocol):
    @classmethod
    def learn(
        cls,
        corpus: EncodedCorpus,
        glossary: EncodedCorpus | None,
        initial_model: Self | None,
        threads: int,
    ) -> Self:
        """Train a new model, which continues from `initial_model` if there is one."""

    def bind_corpus(self, corpus: EncodedCorpus, threads: int) -> CorpusAligner: ...

    def to_arrays(self) -> dict[str, np.ndarray]: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...
