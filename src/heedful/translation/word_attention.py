"""Attention between words, from attention between the subword tokens of a segment."""

from dataclasses import dataclass

import numpy as np

from heedful.text.subwords import PLACEHOLDER_TOKEN_IDS
from heedful.translation.backend import ScoringOutput
from heedful.translation.search import Candidate, SegmentTranslator

_PUNCTUATION_WEIGHT = 0.01  # of a token without letters, in the mean over a target word


@dataclass(frozen=True)
class WordAttention:
    """One segment's rectangle of a map. The fractions are [tokens, words] of each side."""

    first_column: int
    first_row: int
    source_fractions: np.ndarray
    target_fractions: np.ndarray
    scoring: ScoringOutput

    @classmethod
    def from_candidate(
        cls,
        candidate: Candidate,
        translator: SegmentTranslator,
        offsets: tuple[int, int],
        word_spans: tuple[np.ndarray, np.ndarray],
    ) -> WordAttention:
        """`offsets` are those of the candidate's blocks in the texts that `word_spans` index."""
        assert candidate.scoring is not None
        (first_column, source_fractions), (first_row, target_fractions) = (
            _compute_fractions(
                segment.compute_token_spans(language.tokenizer) + segment.offset + offset, spans
            )
            for segment, language, offset, spans in zip(
                (candidate.source, candidate.target),
                (translator.source, translator.target),
                offsets,
                word_spans,
                strict=True,
            )
        )
        tokens = translator.target.tokenizer.tokens
        is_word = [
            token_id in PLACEHOLDER_TOKEN_IDS or any(map(str.isalnum, tokens[token_id]))
            for token_id in candidate.target.token_ids
        ]
        target_fractions *= np.where(is_word, 1, _PUNCTUATION_WEIGHT)[:, None]
        return cls(first_column, first_row, source_fractions, target_fractions, candidate.scoring)

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.target_fractions.shape[1])

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + self.source_fractions.shape[1])

    def _sum_source_words(self, weights: np.ndarray) -> np.ndarray:
        """The last column stays that of the end token."""
        return np.concatenate([weights[:-1, :-1] @ self.source_fractions, weights[:-1, -1:]], 1)

    def compute_weights(self, is_posterior: bool) -> np.ndarray:
        """Sum over the tokens of a source word, and average over those of a target word."""
        weights = self.scoring.attention
        if is_posterior and self.scoring.posterior_attention is not None:
            weights = self.scoring.posterior_attention
        if weights is None:
            shape = len(self.target_fractions) + 1, len(self.source_fractions) + 1
            weights = np.zeros(shape, np.float32)
        averaging = self.target_fractions / np.maximum(self.target_fractions.sum(0), 1e-9)
        return averaging.T @ self._sum_source_words(weights)

    def compute_log_probs(self) -> np.ndarray:
        """Return the log-probability of each target word."""
        return (self.target_fractions > 0).T @ self.scoring.log_probs[:-1]

    def find_links(self, threshold: float) -> list[tuple[int, int]]:
        """Return (source word, target word) where hard attention read, or the weight is high."""
        if self.scoring.hard_positions is not None:
            one_hot = np.eye(len(self.source_fractions) + 1)[self.scoring.hard_positions]
            is_linked = self.target_fractions.T @ self._sum_source_words(one_hot) > 0
        elif self.scoring.posterior_attention is not None:
            is_linked = self.compute_weights(True) >= threshold
        else:
            weights = self.compute_weights(False)
            is_linked = (weights == weights.max(1, keepdims=True)) & (weights > 0)
        rows, columns = is_linked[:, :-1].nonzero()
        columns, rows = columns + self.first_column, rows + self.first_row
        return list(zip(columns.tolist(), rows.tolist(), strict=True))


def _compute_fractions(token_spans: np.ndarray, word_spans: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the first word that the tokens overlap, and each token's fraction in each word."""
    if not len(token_spans):
        return 0, np.zeros((0, 0), np.float32)
    starts = token_spans[:, 0]
    ends = np.maximum(token_spans[:, 1], starts + 1)  # a lone space belongs to the next word
    first = word_spans[:, 1].searchsorted(starts[0], "right")
    words = word_spans[first : word_spans[:, 0].searchsorted(ends[-1])]
    overlaps = (starts[:, None] < words[:, 1]) & (ends[:, None] > words[:, 0])
    fractions = overlaps / np.maximum(overlaps.sum(1, keepdims=True), 1)
    return int(first), fractions.astype(np.float32)
