"""Separate the pairs of a corpus that are translations from those that are not.

The score is the aligner's pair score with another copy penalty: placeholders, identifiers and words
that the corpus usually leaves untranslated do not count as copied text.
"""

import re
from typing import NamedTuple

import numpy as np

from heedful.alignment.aligner import Aligner
from heedful.alignment.corpus import EncodedCorpus, encode_words
from heedful.alignment.parallel_corpus import ParallelCorpus
from heedful.alignment.results import Alignments
from heedful.errors import UsageError, format_option
from heedful.jit import compile_kernel

DEFAULT_THRESHOLD = 0.25

_COPY_ALLOWANCE = 0.7  # translatable words that a translation may repeat without a penalty
_COPY_PENALTY_SCALE = 1.5
_COPY_SMOOTHING = 0.5  # added to a sentence's number of translatable words
_ACRONYM_TRANSLATABILITY = 0.2
_EDGE_PUNCTUATION = ".,:;!?…\"'()[]«»‹›„“”‚‘’¿¡"
_ACCELERATOR = re.compile("[&_]")
# No digits, and no ASCII symbols but the hyphen and the apostrophe.
_PLAIN_WORD = re.compile(r"[^\W\d_][^\d!-&(-,./:-@\[-`{-~]*")


class FilterResult(NamedTuple):
    """The indices of the pairs, each in one of the two lists, and every pair's score."""

    kept: list[int]
    rejected: list[int]
    scores: np.ndarray


def validate_filter_options(threshold: float | None, keep: float | None) -> None:
    if threshold is not None and keep is not None:
        raise UsageError(
            f"{format_option('threshold')} and {format_option('keep')} are mutually exclusive"
        )
    for keyword, value in ("threshold", threshold), ("keep", keep):
        if value is not None and not 0 <= value <= 1:
            raise UsageError(f"{format_option(keyword)} must be from 0 to 1, not {value}")


def filter_corpus(
    text: ParallelCorpus, aligner: Aligner, threshold: float | None, keep: float | None
) -> FilterResult:
    """Select by `threshold`, or the best fraction `keep`. An untrained `aligner` is trained."""
    validate_filter_options(threshold, keep)
    aligner = aligner if aligner.parameters else aligner.fit(text)
    scores = compute_filter_scores(aligner.align_subtokens(text))
    if keep is None:
        is_kept = scores >= (DEFAULT_THRESHOLD if threshold is None else threshold)
    else:
        is_kept = np.zeros(len(scores), bool)
        is_kept[np.argsort(-scores, kind="stable")[: round(keep * len(scores))]] = True
    return FilterResult(np.flatnonzero(is_kept).tolist(), np.flatnonzero(~is_kept).tolist(), scores)


def compute_filter_scores(alignments: Alignments) -> np.ndarray:
    copy_penalties, scores = compute_copy_penalties(alignments.corpus), [np.zeros(0)]
    for pairs in alignments.iter_pair_batches():
        components = alignments.corpus_aligner.compute_score_components(pairs)
        if any(alignments.model.split_sides):  # many characters of a correct pair have no link
            components = components._replace(coverage=components.coverage.mean(1, keepdims=True))
        scores.append(components._replace(copy_penalties=copy_penalties[pairs]).compute_scores())
    return np.concatenate(scores)


def compute_copy_penalties(corpus: EncodedCorpus) -> np.ndarray:
    """Return [pairs, 2]: from 0 to 1, how much of a sentence's translatable text is copied."""
    words = [word.strip(_EDGE_PUNCTUATION) for words in corpus.words for word in words]
    shared_ids: dict[str, int] = {}
    tokens = encode_words(words, shared_ids)[corpus.get_joint_ids()]
    word_weights = np.fromiter(map(_get_translatability, shared_ids), float, len(shared_ids))
    copied_weights, total_weights = np.zeros((2, len(corpus), 2))
    is_translated = np.zeros(len(corpus), bool)
    _sum_copied_words(
        tokens, corpus.starts, word_weights, np.full((2, len(shared_ids)), -1),
        np.zeros((2, 2, len(shared_ids))), is_translated, copied_weights, total_weights,
    )  # fmt: skip
    excess_weights = np.maximum(copied_weights - _COPY_ALLOWANCE * is_translated[:, None], 0)
    return np.minimum(_COPY_PENALTY_SCALE * excess_weights / (total_weights + _COPY_SMOOTHING), 1)


def _get_translatability(word: str) -> float:
    """Return the probability that a translation changes `word`, given only its spelling."""
    # An underscore in a lower-case word belongs to an identifier, and is otherwise an accelerator.
    word = word.replace("&", "", 1) if word[:1].islower() else _ACCELERATOR.sub("", word, 1)
    if not _PLAIN_WORD.fullmatch(word):
        return 0.0
    return 1.0 if word.istitle() or word[1:] == word[1:].lower() else _ACRONYM_TRANSLATABILITY


@compile_kernel
def _sum_copied_words(
    tokens: np.ndarray,
    starts: np.ndarray,
    word_weights: np.ndarray,
    stamps: np.ndarray,
    counts: np.ndarray,
    is_translated: np.ndarray,
    copied_weights: np.ndarray,
    total_weights: np.ndarray,
) -> None:
    """Sum the weights of each sentence's words, and of those that the other side has too.

    A pair `is_translated` unless its target has every source word. The first pass fills `counts`
    [side, occurrences or copies, word] from those pairs. The second discounts `word_weights` by
    the leave-one-out copy rate. `stamps[side, word]` identifies the word's latest pair and pass.
    """
    for is_counting in (True, False):
        for pair in range(len(is_translated)):
            stamp = 2 * pair + is_counting
            for side in range(2):
                for index in range(starts[2 * pair + side], starts[2 * pair + side + 1]):
                    stamps[side, tokens[index]] = stamp
            for index in range(starts[2 * pair], starts[2 * pair + 1]):
                is_translated[pair] |= stamps[1, tokens[index]] != stamp
            for side in range(2):
                for index in range(starts[2 * pair + side], starts[2 * pair + side + 1]):
                    word = tokens[index]
                    is_copied = stamps[1 - side, word] == stamp
                    if is_counting:
                        counts[side, 0, word] += is_translated[pair]
                        counts[side, 1, word] += is_translated[pair] * is_copied
                        continue
                    occurrences = counts[side, 0, word] - is_translated[pair]
                    copies = counts[side, 1, word] - is_translated[pair] * is_copied
                    weight = word_weights[word] * (1 - copies / (occurrences + 0.5))
                    copied_weights[pair, side] += weight * is_copied
                    total_weights[pair, side] += weight
