"""A pointer from the decoder into the translations of fuzzy matches.

At each step, every token of a match's translation gets a weight from a small network:

    p(token) = (p_model(token) + sum of exp(score) over its positions) / (1 + sum of all exp(score))

The score depends on how much of the preceding text the hypothesis shares, and on whether the source
word that the token translates is also in the input (compare Zhang et al. 2018, arXiv 1804.02559).
The translation model does not read the matches, so they cost no training time, and a segment that
is added later is used at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from heedful.text.subwords import EOS_TOKEN_ID
from heedful.translation.retrieval import Match

_CONTEXT_LENGTH = 6
_MIN_LOG_PROB = -8.0  # a position without any shared context needs this much from the model
_STATIC_FEATURE_COUNT = 14
FEATURE_COUNT = _STATIC_FEATURE_COUNT + 11


class Positions(NamedTuple):
    """The positions that hypotheses can point to at one step."""

    rows: np.ndarray  # the hypothesis
    token_ids: np.ndarray
    features: np.ndarray  # [positions, FEATURE_COUNT]


@dataclass(frozen=True)
class MatchBatch:
    """Arrays [sources, positions] over the matches of each source, each with its end token.

    `token_ids` has _CONTEXT_LENGTH more columns on the left, and is -1 at the padding.
    """

    token_ids: np.ndarray
    features: np.ndarray  # [sources, positions, _STATIC_FEATURE_COUNT]
    occurrences: np.ndarray  # how often the match has the same token earlier
    expected_steps: np.ndarray  # the relative position of the token's source word in the input
    target_lengths: np.ndarray  # [sources]: as the matches predict them

    @classmethod
    def from_matches(
        cls, sources: Sequence[list[int]], matches: Sequence[Sequence[Match]]
    ) -> MatchBatch:
        width = max(max(sum(len(match.target_ids) + 1 for match in row) for row in matches), 1)
        batch = cls(
            np.full((len(sources), _CONTEXT_LENGTH + width), -1, np.int32),
            np.zeros((len(sources), width, _STATIC_FEATURE_COUNT), np.float32),
            np.zeros((len(sources), width), np.int32),
            np.zeros((len(sources), width), np.float32),
            np.ones(len(sources), np.float32),
        )
        batch.token_ids[:, :_CONTEXT_LENGTH] = EOS_TOKEN_ID
        for row, (source, row_matches) in enumerate(zip(sources, matches, strict=True)):
            if row_matches:
                batch._fill_row(row, np.array([*source, EOS_TOKEN_ID]), row_matches)
        return batch

    def _fill_row(self, row: int, query: np.ndarray, matches: Sequence[Match]) -> None:
        end = np.array([EOS_TOKEN_ID])
        sources = np.concatenate([ids for match in matches for ids in (match.source_ids, end)])
        targets = np.concatenate([ids for match in matches for ids in (match.target_ids, end)])
        source_lengths = np.array([len(match.source_ids) + 1 for match in matches])
        target_lengths = np.array([len(match.target_ids) + 1 for match in matches])
        links = np.concatenate(
            [part for match in matches for part in (match.links, [[len(match.source_ids), 1, 255]])]
        )
        match_indices = np.repeat(np.arange(len(matches)), target_lengths)
        starts = (source_lengths.cumsum() - source_lengths)[match_indices] + links[:, 0]
        ends, link_weights = starts + np.maximum(links[:, 1], 1), links[:, 2] / 255

        equals = sources[:, None] == query  # [match source tokens, input tokens]
        bigram_equals = equals & np.roll(equals, (1, 1), (0, 1))
        has_token, has_bigram = equals.any(1), bigram_equals.any(1)
        retained_counts = np.append(0, has_token.cumsum())
        retained_fractions = (retained_counts[ends] - retained_counts[starts]) / (ends - starts)
        retention = np.where(retained_fractions == 1, 1, retained_fractions / 2 - 1) * link_weights
        similarities = np.array([match.similarity for match in matches])
        cells = match_indices * (1 << 20) + targets
        order = np.argsort(cells, kind="stable")
        columns = slice(len(targets))
        self.occurrences[row, order] = np.arange(len(cells)) - cells[order].searchsorted(
            cells[order]
        )
        self.token_ids[row, _CONTEXT_LENGTH:][columns] = targets
        query_positions = (equals * 1 + bigram_equals)[starts].argmax(1)
        self.expected_steps[row, columns] = query_positions / len(query)
        self.target_lengths[row] = len(query) * target_lengths.sum() / source_lengths.sum()
        padded = np.pad(retention, 2)
        retained_votes = np.bincount(targets, np.maximum(retention, 0))[targets]
        self.features[row, columns] = np.stack(
            [
                similarities[match_indices],
                similarities[match_indices] ** 4,
                np.full(len(targets), similarities[0]),
                match_indices == 0,
                retention,
                link_weights,
                has_bigram[starts] * link_weights,
                has_bigram[ends % len(sources)] * link_weights,
                padded[1:-3],
                padded[3:-1],
                padded[:-4] + padded[4:],
                targets == EOS_TOKEN_ID,
                np.log1p(retained_votes),
                np.log1p(np.bincount(targets)[targets]),
            ],
            1,
        )

    def find_positions(
        self, log_probs: np.ndarray, source_indices: np.ndarray, history: np.ndarray
    ) -> Positions:
        """`log_probs` [hypotheses, vocabulary] follow `history` [hypotheses, steps]."""
        token_ids = self.token_ids[source_indices]
        next_ids = token_ids[:, _CONTEXT_LENGTH:]
        tail = np.pad(
            history[:, -_CONTEXT_LENGTH:], ((0, 0), (max(_CONTEXT_LENGTH - history.shape[1], 0), 0))
        )
        token_log_probs = np.take_along_axis(log_probs, next_ids, 1)
        continues = token_ids[:, _CONTEXT_LENGTH - 1 : -1] == tail[:, -1:]
        rows, columns = (
            (continues | (token_log_probs > _MIN_LOG_PROB)) & (next_ids >= 0)
        ).nonzero()
        sources, next_ids = source_indices[rows], next_ids[rows, columns]
        contexts = np.lib.stride_tricks.sliding_window_view(token_ids, _CONTEXT_LENGTH, 1)[
            rows, columns
        ]
        is_shared = (contexts == tail[rows])[:, ::-1]
        shared_lengths = np.where(is_shared.all(1), _CONTEXT_LENGTH, is_shared.argmin(1))
        max_lengths = np.zeros(len(history), np.int64)
        np.maximum.at(max_lengths, rows, shared_lengths)
        surplus = (history[rows] == next_ids[:, None]).sum(1) - self.occurrences[sources, columns]
        log_prob = np.maximum(token_log_probs[rows, columns], -20)
        lead = (
            self.expected_steps[sources, columns] - history.shape[1] / self.target_lengths[sources]
        )
        features = np.empty((len(rows), FEATURE_COUNT), np.float32)
        features[:, :_STATIC_FEATURE_COUNT] = self.features[sources, columns]
        dynamic_features = (
            log_prob / 4,  # LOG_PROB_FEATURE
            np.exp(log_prob),
            shared_lengths > 0,
            shared_lengths > 1,
            shared_lengths / 3,
            (max_lengths[rows] - shared_lengths) / 3,
            is_shared[:, 1:].mean(1) * 2,
            surplus > 0,
            surplus < 0,
            lead.clip(-1, 1) * 2,
            np.full(len(rows), history.shape[1] == 0),
        )
        for column, values in enumerate(dynamic_features, _STATIC_FEATURE_COUNT):
            features[:, column] = values
        return Positions(rows, next_ids, features)


LOG_PROB_FEATURE = _STATIC_FEATURE_COUNT


@dataclass(frozen=True)
class MatchPointer:
    """A network with one hidden layer, and a linear path beside it."""

    hidden_weight: np.ndarray  # [FEATURE_COUNT, hidden]
    hidden_bias: np.ndarray
    output_weight: np.ndarray  # [hidden]
    linear_weight: np.ndarray  # [FEATURE_COUNT]
    output_bias: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> MatchPointer:
        return cls(*(arrays[field.name] for field in fields(cls)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def compute_scores(self, features: np.ndarray) -> np.ndarray:
        """This also runs on PyTorch tensors, for fitting."""
        hidden = (features @ self.hidden_weight + self.hidden_bias).clip(min=0)
        return hidden @ self.output_weight + features @ self.linear_weight + self.output_bias

    def update_log_probs(self, log_probs: np.ndarray, positions: Positions) -> None:
        """Mix the pointer into `log_probs` [hypotheses, vocabulary], in place."""
        weights = np.exp(self.compute_scores(positions.features).clip(max=30))
        cells, cell_indices = np.unique(
            positions.rows * log_probs.shape[1] + positions.token_ids, return_inverse=True
        )
        rows, token_ids = np.divmod(cells, log_probs.shape[1])
        token_weights = np.bincount(cell_indices, weights)
        log_probs[rows, token_ids] = np.log(
            np.exp(log_probs[rows, token_ids]) + token_weights + 1e-30
        )
        log_probs -= np.log1p(np.bincount(rows, token_weights, len(log_probs)), dtype=np.float32)[
            :, None
        ]
