"""The contract between the translation pipeline and the library that runs a network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from heedful.translation.match_pointer import MatchPointer
from heedful.translation.retrieval import Match


@dataclass(frozen=True, slots=True)
class SearchRequest:
    """A source without its end token, and the lengths that its translation may have.

    The translation must have as many placeholder tokens as the source.
    """

    token_ids: list[int]
    min_length: int
    max_length: int
    matches: Sequence[Match] = ()


@dataclass(frozen=True, slots=True)
class SearchOptions:
    beam_size: int
    pruning_threshold: float = math.inf  # in log-probability, below the best hypothesis
    suppressed_token_ids: Sequence[int] = ()
    blocks_repeats: bool = False  # forbid a token or a bigram that the hypothesis already has
    pointer: MatchPointer | None = None  # applied to the matches of each request


class Hypothesis(NamedTuple):
    token_ids: list[int]  # without the end token
    score: float  # the mean log-probability of the tokens and the end token


class ScoringOutput(NamedTuple):
    """The result of teacher forcing on one pair. Both axes include the end token."""

    log_probs: np.ndarray  # [target tokens]
    attention: np.ndarray | None  # [target tokens, source tokens]
    posterior_attention: np.ndarray | None  # the same, conditioned on each target token
    hard_positions: np.ndarray | None  # [target tokens]: the source token that was read


class TranslationBackend(Protocol):
    """One direction of a model. A result does not depend on the other items of its batch."""

    def translate_batch(
        self, requests: Sequence[SearchRequest], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        """Return the hypotheses of each request, best first."""

    def score_batch(
        self, sources: Sequence[list[int]], targets: Sequence[list[int]]
    ) -> list[ScoringOutput]:
        """Score each target given its source. Neither has its end token."""
