"""The sufficient statistics of the HMM aligner: its vocabulary, link counts and jump counts."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from heedful.alignment.corpus import EncodedCorpus, is_alignable
from heedful.alignment.em_kernels import (
    SCORE,
    TRAIN_JUMPS,
    FeaturizedCorpus,
    compute_links,
    compute_workspace_size,
)
from heedful.alignment.emissions import CLASS_COUNT
from heedful.alignment.hmm import MAX_JUMP, UNIFORM_JUMP_LANE
from heedful.alignment.packed import Links
from heedful.alignment.simd import LANES
from heedful.alignment.table import (
    CountTable,
    add_entries,
    compute_row_sizes,
    create_table,
    get_entries,
)
from heedful.alignment.word_hashing import LEVELS, hash_words
from heedful.jit import map_in_threads

_JUMP_SHAPE = (2, 2, CLASS_COUNT, LANES)
_MIN_COST_PER_THREAD = 40_000  # in matrix cells
_THREAD_WORKSPACE = threading.local()


@dataclass
class HmmStatistics:
    hashes: list[np.ndarray]  # for each level, the hashes of its forms in ascending order
    form_ids: list[np.ndarray]  # for each level, the id of each of those forms
    table: CountTable
    jump_counts: np.ndarray
    jumps: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.estimate_jumps()

    @classmethod
    def create_empty(cls) -> HmmStatistics:
        return cls(
            [np.zeros(0, np.int64)] * LEVELS,
            [np.zeros(0, np.int32)] * LEVELS,
            create_table(np.zeros((LEVELS, 1), np.int32)),
            np.zeros(_JUMP_SHAPE, np.float32),
        )

    def estimate_jumps(self) -> None:
        """Set P(jump | previous class) and P(jump | class) / P(jump), smoothed towards P(jump)."""
        prior = 0.5 ** np.abs(np.arange(LANES) - MAX_JUMP - 1.0)
        prior[MAX_JUMP], prior[UNIFORM_JUMP_LANE] = 0.3, 0.3
        counts = np.maximum(self.jump_counts, 0)
        marginal = _normalize_rows(
            counts[:, :1].sum(2, keepdims=True) + 20 * _normalize_rows(prior)
        )
        ratios = _normalize_rows(counts + 100 * marginal) / marginal
        # The exponent flattens the distribution, which EM makes too sharp.
        ratios[:, :1] *= _normalize_rows(marginal**0.75)
        self.jumps = ratios.astype(np.float32)

    def extend_vocabulary(
        self, corpora: Sequence[EncodedCorpus]
    ) -> tuple[HmmStatistics, list[FeaturizedCorpus]]:
        """Return a copy that also has the forms of `corpora`, and each corpus featurized for it."""
        corpus_hashes, spellings = zip(*map(_hash_vocabulary, corpora), strict=True)
        new_hashes = np.concatenate(corpus_hashes)
        word_counts = np.concatenate(
            [
                counts
                for corpus in corpora
                for counts in corpus.count_words(corpus.get_alignable_pairs())
            ]
        )
        hashes, form_ids, id_maps = [], [], []
        forms = np.zeros(new_hashes.shape, np.int32)
        frequencies = np.zeros((LEVELS, 1 + len(new_hashes) + len(self.hashes[-1])))
        for level, old_ids in enumerate(self.form_ids):
            weights = np.concatenate([self.table.marginals[level, old_ids, 0], word_counts])
            merged_hashes = np.concatenate([self.hashes[level], new_hashes[:, level]])
            unique_hashes, inverse = np.unique(merged_hashes, return_inverse=True)
            totals = np.bincount(inverse, weights, len(unique_hashes))
            ids = np.zeros(len(unique_hashes), np.int32)
            ids[np.argsort(-totals, kind="stable")] = np.arange(1, len(unique_hashes) + 1)
            frequencies[level, ids] = np.maximum(totals, 1)
            forms[:, level] = ids[inverse[len(old_ids) :]]
            id_maps.append(np.zeros(len(old_ids) + 1, np.int32))
            id_maps[level][old_ids] = ids[inverse[: len(old_ids)]]
            hashes.append(unique_hashes)
            form_ids.append(ids)

        table = create_table(compute_row_sizes(frequencies[:, : 1 + max(map(len, hashes))]))
        for level, id_map in enumerate(id_maps):
            table.marginals[level, id_map] = self.table.marginals[level, : len(id_map)]
            form_pairs, counts = get_entries(self.table, level)
            add_entries(table, level, id_map[form_pairs], counts)
        class_map = np.full(CLASS_COUNT, CLASS_COUNT - 1)
        frequent_ids = id_maps[-1][: CLASS_COUNT - 1]
        class_map[: len(frequent_ids)] = np.minimum(frequent_ids, CLASS_COUNT - 1)
        jump_counts = np.zeros(_JUMP_SHAPE, np.float32)
        np.add.at(np.moveaxis(jump_counts, 2, 0), class_map, np.moveaxis(self.jump_counts, 2, 0))

        corpus_forms = np.split(forms, np.cumsum(list(map(len, spellings)))[:-1])
        featurized = map(_attach_features, corpora, corpus_forms, spellings, strict=True)
        return HmmStatistics(hashes, form_ids, table, jump_counts), list(featurized)

    def featurize_corpus(self, corpus: EncodedCorpus) -> FeaturizedCorpus:
        """Look up the form ids of `corpus`. An unseen form gets id 0."""
        hashes, spellings = _hash_vocabulary(corpus)
        forms = np.zeros(hashes.shape, np.int32)
        for level, vocabulary in enumerate(self.hashes):
            indices = np.minimum(vocabulary.searchsorted(hashes[:, level]), len(vocabulary) - 1)
            is_present = vocabulary[indices] == hashes[:, level]
            forms[:, level] = self.form_ids[level][indices] * is_present
        return _attach_features(corpus, forms, spellings)

    def compute_links(
        self, corpus: FeaturizedCorpus, pairs: np.ndarray, mode: int, threshold: float, threads: int
    ) -> tuple[Links, np.ndarray]:
        """Return the links of `pairs`, and for TRAIN_JUMPS and SCORE a vector for each token."""
        target_starts = corpus.starts[2 * pairs + 1]
        source_lengths = target_starts - corpus.starts[2 * pairs]
        target_lengths = corpus.starts[2 * pairs + 2] - target_starts
        mask = is_alignable(source_lengths, target_lengths)
        source_lengths, target_lengths = source_lengths * mask, target_lengths * mask
        cell_counts, token_counts = source_lengths * target_lengths, source_lengths + target_lengths
        token_starts = np.concatenate([[0], token_counts.cumsum()])
        output_count = token_starts[-1] if mode in (TRAIN_JUMPS, SCORE) else 0
        token_outputs = np.empty((output_count, LANES), np.float32)
        vocab_size = max(len(self.hashes[0]) / 2, 1.0)

        def compute_chunk(chunk: slice) -> Links:
            # A token's posteriors sum to at most 1, which bounds how many exceed the threshold.
            token_count = token_starts[chunk.stop] - token_starts[chunk.start]
            max_links = int(min(cell_counts[chunk].sum(), token_count / threshold)) + 1
            floats, ints, links = _get_workspace(
                *compute_workspace_size(source_lengths[chunk], target_lengths[chunk]), max_links
            )
            link_starts = np.zeros(chunk.stop - chunk.start + 1, np.int64)
            compute_links(
                corpus, self.table, self.jumps, vocab_size, pairs[chunk], mode, threshold, floats,
                ints, links, link_starts, token_outputs[token_starts[chunk.start] :],
            )  # fmt: skip
            return Links(links[: link_starts[-1]].copy(), link_starts)

        cumulative_costs = (cell_counts + 8 * token_counts + 1).cumsum()
        total_cost = int(cumulative_costs[-1:].sum())
        chunk_count = min(threads, 1 + total_cost // _MIN_COST_PER_THREAD)
        quantiles = cumulative_costs.searchsorted(total_cost * np.arange(chunk_count) / chunk_count)
        boundaries = sorted({0, *quantiles, len(pairs)})
        chunks = map(slice, boundaries, boundaries[1:], strict=False)
        return Links.from_batches(map_in_threads(compute_chunk, chunks, threads)), token_outputs

    def to_arrays(self) -> dict[str, np.ndarray]:
        rows = self.table.rows
        arrays = {
            "row_sizes": (rows[..., 1] + 1) * (rows[..., 0] > 0),
            "usage": self.table.marginals,
            "jump_counts": self.jump_counts,
        }
        for level in range(LEVELS):
            arrays[f"hashes.{level}"] = self.hashes[level]
            arrays[f"numbers.{level}"] = self.form_ids[level]
            arrays[f"pairs.{level}"], arrays[f"counts.{level}"] = get_entries(self.table, level)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> HmmStatistics:
        """Kernels check no bounds, so every index is validated here."""
        hashes, form_ids, form_pairs, counts = (
            [arrays[f"{key}.{level}"] for level in range(LEVELS)]
            for key in ("hashes", "numbers", "pairs", "counts")
        )
        row_sizes = arrays["row_sizes"]
        if (
            len(row_sizes) != LEVELS
            or row_sizes.min() < 0
            or row_sizes.sum() >= 1 << 27
            or any(((ids < 1) | (ids >= row_sizes.shape[1])).any() for ids in form_ids + form_pairs)
            or any(form_pairs[level].shape != (len(counts[level]), 2) for level in range(LEVELS))
        ):
            raise ValueError("the count table is inconsistent with the vocabulary")
        table = create_table(row_sizes)
        table.marginals[:] = arrays["usage"]
        for level in range(LEVELS):
            add_entries(table, level, form_pairs[level], counts[level])
        return cls(hashes, form_ids, table, arrays["jump_counts"].reshape(_JUMP_SHAPE))


def _normalize_rows(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)


def _hash_vocabulary(corpus: EncodedCorpus) -> tuple[np.ndarray, np.ndarray]:
    hashes, spellings = zip(*map(hash_words, corpus.words, (0, 1), strict=True), strict=True)
    return np.concatenate(hashes), np.concatenate(spellings)


def _attach_features(
    corpus: EncodedCorpus, forms: np.ndarray, spellings: np.ndarray
) -> FeaturizedCorpus:
    return FeaturizedCorpus(
        corpus.tokens, corpus.starts, len(corpus.words[0]), forms, spellings, *corpus.priors
    )


def _get_workspace(*lengths: int) -> list[np.ndarray]:
    """Return this thread's float, integer and link buffers, reused to avoid page faults."""
    buffers = _THREAD_WORKSPACE.__dict__
    for dtype, length in zip(("float32", "int64", "uint32"), lengths, strict=True):
        if not length <= len(buffers.get(dtype, ())) <= max(length, 1 << 23):
            buffer = np.empty(length + LANES, dtype)
            buffers[dtype] = buffer[-buffer.ctypes.data % 64 // buffer.itemsize :][:length]
    return list(buffers.values())
