"""Incremental EM for the HMM aligner.

Counts are updated after each block of pairs, and a block's own counts are subtracted before it is
realigned, which stops rare words from reinforcing their initial links. A bounded sample gets
several epochs. The remainder of a large corpus gets one, which skips pairs whose words are all
frequent already. So time is at most linear in the corpus, and its links are not held in memory.
"""

import numpy as np

from heedful.alignment.corpus import EncodedCorpus
from heedful.alignment.em_kernels import (
    TRAIN_HMM,
    TRAIN_JUMPS,
    TRAIN_LEXICAL,
    FeaturizedCorpus,
    count_jumps,
    count_links,
)
from heedful.alignment.packed import SURE_WEIGHT, Links
from heedful.alignment.progress import advance_stage, start_stage
from heedful.alignment.statistics import HmmStatistics
from heedful.alignment.word_hashing import LEVELS
from heedful.jit import compile_kernel, map_in_threads

SAMPLE_TOKENS = 500_000
SAMPLE_BLOCKS = 32
BLOCK_TOKENS = 100_000
MIN_WORD_COUNT = 8  # outside the sample, a pair is used only if it has a rarer word
MIN_POSTERIOR = 0.02  # smaller posteriors are not counted
GLOSSARY_PSEUDO_COUNT = 30.0


def sample_evenly(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of `pairs`, evenly spaced."""
    return pairs if len(pairs) <= count else pairs[np.arange(count) * len(pairs) // count]


def train_on_corpus(
    statistics: HmmStatistics, corpus: EncodedCorpus, featurized: FeaturizedCorpus, threads: int
) -> None:
    """Add `corpus` to `statistics`. If some pairs have priors, those are the sample."""
    pairs, pair_lengths = corpus.get_alignable_pairs(), corpus.get_lengths().sum(1)
    token_count = int(pair_lengths[pairs].sum())
    if len(featurized.prior_starts):
        sample = pairs[featurized.prior_starts[pairs] >= 0]
    else:
        sample = sample_evenly(pairs, max(len(pairs) * SAMPLE_TOKENS // token_count, SAMPLE_BLOCKS))
    remainder = np.setdiff1d(pairs, sample, assume_unique=True)
    sample_token_count = int(pair_lengths[sample].sum())
    sample_blocks = _split_round_robin(sample, min(SAMPLE_BLOCKS, len(sample)))
    contributions: dict[int, tuple[Links, np.ndarray]] = {}
    hmm_epochs = 2 if token_count < 4 * sample_token_count else 1
    start_stage("training", len(pairs))

    def train_on_block(block: np.ndarray, mode: int) -> tuple[Links, np.ndarray]:
        links, expected_jumps = statistics.compute_links(
            featurized, block, mode, MIN_POSTERIOR, threads
        )
        _add_links(statistics, featurized, block, links, 1.0, threads)
        return links, expected_jumps

    def run_sample_epoch(mode: int) -> None:
        for index, block in enumerate(sample_blocks):
            if index in contributions:
                links, jump_counts = contributions[index]
                _add_links(statistics, featurized, block, links, -1.0, threads)
                statistics.jump_counts -= jump_counts
            links, expected_jumps = train_on_block(block, mode)
            jump_counts = np.zeros_like(statistics.jump_counts)
            if mode == TRAIN_JUMPS:
                count_jumps(featurized, block, expected_jumps, jump_counts)
                statistics.jump_counts += jump_counts
                if index % 8 == 7 or index == len(sample_blocks) - 1:
                    statistics.estimate_jumps()
            contributions[index] = links, jump_counts

    for mode in [TRAIN_LEXICAL] * 2 + [TRAIN_JUMPS] * hmm_epochs:
        run_sample_epoch(mode)
    advance_stage(len(sample))
    source_counts, target_counts = corpus.count_words(sample)
    block_count = min(len(remainder), max(8, (token_count - sample_token_count) // BLOCK_TOKENS))
    for block in _split_round_robin(remainder, block_count):
        selected_count = _select_rare_word_pairs(
            corpus.tokens, corpus.starts, block, source_counts, target_counts
        )
        train_on_block(block[:selected_count], TRAIN_HMM)
        advance_stage(len(block))
    for _ in range(hmm_epochs):
        run_sample_epoch(TRAIN_JUMPS)


def train_on_glossary(
    statistics: HmmStatistics, glossary: EncodedCorpus, featurized: FeaturizedCorpus
) -> None:
    """Add pseudo-counts for each entry, with its words linked uniformly to the other side."""
    entries = glossary.get_alignable_pairs()
    lengths = glossary.get_lengths()[entries]
    cells = [(entry, *cell) for entry, shape in enumerate(lengths) for cell in np.ndindex(*shape)]
    entry_indices, sources, targets = np.array(cells, np.int64).reshape(-1, 3).T
    weights = SURE_WEIGHT // lengths.max(1)[entry_indices]
    links = Links.from_columns(len(entries), entry_indices, sources, targets, weights)
    _add_links(statistics, featurized, entries, links, GLOSSARY_PSEUDO_COUNT, 1)


@compile_kernel
def _select_rare_word_pairs(
    tokens: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    source_counts: np.ndarray,
    target_counts: np.ndarray,
) -> int:
    """Move the pairs with a word below MIN_WORD_COUNT to the front, and return their number.

    The words of those pairs are added to the counts.
    """
    selected_count = 0
    for pair in pairs:
        start, target_start, end = starts[2 * pair], starts[2 * pair + 1], starts[2 * pair + 2]
        has_rare_word = False
        for index in range(start, end):
            counts = source_counts if index < target_start else target_counts
            has_rare_word |= counts[tokens[index]] < MIN_WORD_COUNT
        if has_rare_word:
            for index in range(start, end):
                (source_counts if index < target_start else target_counts)[tokens[index]] += 1
            pairs[selected_count] = pair
            selected_count += 1
    return selected_count


def _split_round_robin(pairs: np.ndarray, block_count: int) -> list[np.ndarray]:
    """Adjacent pairs share rare words, so they go to different blocks to inform each other."""
    return [pairs[offset::block_count].copy() for offset in range(block_count)]


def _add_links(
    statistics: HmmStatistics,
    corpus: FeaturizedCorpus,
    pairs: np.ndarray,
    links: Links,
    multiplier: float,
    threads: int,
) -> None:
    def count_level(level: int) -> None:
        count_links(corpus, statistics.table, level, pairs, links.packed, links.starts, multiplier)

    is_parallel = threads > 1 and len(links.packed) > 5000
    map_in_threads(count_level, range(LEVELS), LEVELS if is_parallel else 1)
