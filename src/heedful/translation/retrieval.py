"""Fuzzy matches: the approved segments whose sources are most like a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

MATCH_COUNT = 8
_NEAREST_COUNT = 3  # the other matches are chosen to cover the rest of the source
_CANDIDATE_COUNT = 40
_MAX_POSTINGS = 4000  # read for one query, rarest first, whatever the size of the memory
_COVERED_WEIGHT = 0.3
_MAX_MATCH_LENGTH = 150  # tokens


class Match(NamedTuple):
    """`links` is [target tokens, 3]: the linked source word's start and length, and its weight."""

    similarity: float
    source_ids: np.ndarray
    target_ids: np.ndarray
    links: np.ndarray
    entry_index: int
    part: int = 0  # the index of the memory that has the entry


def _compute_keys(token_ids: np.ndarray, previous_ids: np.ndarray) -> np.ndarray:
    """Return a key for each token, and then one for each bigram."""
    token_ids = token_ids.astype(np.int64)
    bigrams = (previous_ids.astype(np.int64) + 1) * 100_003 + token_ids
    return np.concatenate([token_ids, bigrams]) & 0x7FFFFFFF


@dataclass(frozen=True)
class MatchIndex:
    """Tokenised segment pairs, and an inverted index of their source tokens and bigrams.

    Side `s` of pair `p` is `token_ids[offsets[2 * p + s]:offsets[2 * p + s + 1]]`, and `links` has
    a row for each of those tokens. `entry_indices` has each pair's entry in the memory. The pairs
    with `keys[k]` are `postings[key_offsets[k]:key_offsets[k + 1]]`.
    """

    token_ids: np.ndarray
    offsets: np.ndarray
    links: np.ndarray
    entry_indices: np.ndarray
    keys: np.ndarray
    key_offsets: np.ndarray
    postings: np.ndarray

    @classmethod
    def from_pairs(
        cls,
        token_ids: np.ndarray,
        offsets: np.ndarray,
        links: np.ndarray,
        entry_indices: np.ndarray,
    ) -> MatchIndex:
        lengths = np.diff(offsets)
        is_indexed = np.repeat(lengths.reshape(-1, 2).max(1, initial=0) <= _MAX_MATCH_LENGTH, 2)
        is_indexed[1::2] = False
        positions = np.flatnonzero(np.repeat(is_indexed, lengths))
        pairs = np.repeat(np.arange(len(lengths)) // 2, lengths)[positions]
        previous_ids = np.where(positions == offsets[2 * pairs], 0, token_ids[positions - 1])
        cells = np.sort(_compute_keys(token_ids[positions], previous_ids) << 32 | np.tile(pairs, 2))
        cells = cells[np.diff(cells, prepend=-1) != 0]
        key_offsets = np.flatnonzero(np.diff(cells >> 32, prepend=-1))
        return cls(
            token_ids.astype(np.min_scalar_type(token_ids.max(initial=0))),
            offsets,
            links.clip(0, 255).astype(np.uint8),
            entry_indices.astype(np.int32),
            (cells[key_offsets] >> 32).astype(np.int32),
            np.append(key_offsets, len(cells)).astype(np.int32),
            cells.astype(np.int32),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> MatchIndex:
        return cls(*(arrays[field.name] for field in fields(cls)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def find_matches(self, token_ids: Sequence[int]) -> list[Match]:
        """Return up to MATCH_COUNT matches, the most similar first."""
        if not len(self.keys) or len(token_ids) > _MAX_MATCH_LENGTH:
            return []
        query = np.array(token_ids)
        keys = np.unique(_compute_keys(query, np.append(0, query[:-1]))).astype(np.int32)
        slots = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        slots = slots[self.keys[slots] == keys]
        if not len(slots):
            return []
        counts = self.key_offsets[slots + 1] - self.key_offsets[slots]
        order = np.argsort(counts, kind="stable")
        order = order[: max(counts[order].cumsum().searchsorted(_MAX_POSTINGS), 1)]
        weights = np.log1p(len(self.entry_indices) / counts[order])
        ends, counts = self.key_offsets[slots[order] + 1], counts[order].clip(max=_MAX_POSTINGS)
        key_indices = np.repeat(np.arange(len(counts)), counts)
        postings = self.postings[
            np.repeat(ends - counts.cumsum(), counts) + np.arange(len(key_indices))
        ]
        pairs, pair_indices = np.unique(postings, return_inverse=True)
        lengths = self.offsets[2 * pairs + 1] - self.offsets[2 * pairs]
        scores = np.bincount(pair_indices, weights[key_indices]) / np.sqrt(lengths + len(query))
        top = np.argsort(-scores, kind="stable")[:_CANDIDATE_COUNT]
        ranks = np.full(len(pairs), len(top))
        ranks[top] = np.arange(len(top))
        has_key = np.zeros((len(top) + 1, len(counts)))
        has_key[ranks[pair_indices], key_indices] = 1
        return self._select_matches(list(token_ids), pairs[top].tolist(), has_key[:-1], weights)

    def _select_matches(
        self, query: list[int], pairs: list[int], has_key: np.ndarray, weights: np.ndarray
    ) -> list[Match]:
        sources = [
            self.token_ids[self.offsets[2 * pair] : self.offsets[2 * pair + 1]] for pair in pairs
        ]
        similarities = np.array(
            [Indel.normalized_similarity(query, ids.tolist()) for ids in sources]
        )
        matches, is_free = [], np.ones(len(pairs))
        for rank in range(min(MATCH_COUNT, len(pairs))):
            gains = (
                similarities if rank < _NEAREST_COUNT else has_key @ weights * (0.5 + similarities)
            )
            best = int(((gains + 1) * is_free).argmax())
            is_free[best] = 0
            weights = weights * np.where(has_key[best], _COVERED_WEIGHT, 1)
            target = slice(*self.offsets[2 * pairs[best] + 1 : 2 * pairs[best] + 3])
            matches.append(
                Match(
                    float(similarities[best]),
                    sources[best],
                    self.token_ids[target],
                    self.links[target],
                    int(self.entry_indices[pairs[best]]),
                )
            )
        return matches
