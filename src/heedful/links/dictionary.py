"""A bilingual dictionary, counted from links."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from heedful.links.linked_corpus import LinkedCorpus
from heedful.text.tokens import is_punctuation, normalize_nfc

NULL_WORD = "<eps>"
_ENTRY_BATCH_SIZE = 10_000


class Entry(NamedTuple):
    source: str
    target: str
    count: int  # type: ignore[assignment]  # shadows tuple.count
    target_given_source: float
    source_given_target: float

    def format_fast_align(self) -> str:
        return f"{self.source}\t{self.target}\t{math.log(self.target_given_source):.6g}"


class Occurrences(NamedTuple):
    """One side of the pairs to count: occurrence k is `texts[ids[k]]`. `texts` may repeat."""

    ids: np.ndarray
    texts: Sequence[str]


def count_pairs(sources: Occurrences, targets: Occurrences, min_count: int) -> Iterator[Entry]:
    """Yield an entry for each distinct pair, sorted by source, descending count and target."""
    (source_ids, source_texts), (target_ids, target_texts) = map(_sort_texts, (sources, targets))
    source_totals, target_totals = np.bincount(source_ids), np.bincount(target_ids)
    keys, counts = np.unique(source_ids << 32 | target_ids, return_counts=True)
    keys, counts = keys[counts >= min_count], counts[counts >= min_count]
    order = np.argsort((keys >> 32 << 32) - counts, kind="stable")
    for start in range(0, len(order), _ENTRY_BATCH_SIZE):
        indices = order[start : start + _ENTRY_BATCH_SIZE]
        source_ids, target_ids = np.divmod(keys[indices], 1 << 32)
        columns = (
            source_texts[source_ids],
            target_texts[target_ids],
            counts[indices],
            counts[indices] / source_totals[source_ids],
            counts[indices] / target_totals[target_ids],
        )
        yield from map(Entry, *(column.tolist() for column in columns), strict=True)


def _sort_texts(occurrences: Occurrences) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids and the texts, with the texts distinct and in ascending order."""
    texts = occurrences.texts
    order = sorted(range(len(texts)), key=texts.__getitem__)
    sorted_texts = np.array(texts, object)[order]
    is_distinct = np.ones(len(texts), bool)
    is_distinct[1:] = sorted_texts[1:] != sorted_texts[:-1]
    ranks = np.empty(len(texts), np.int64)
    ranks[order] = is_distinct.cumsum() - 1
    return ranks[occurrences.ids], sorted_texts[is_distinct]


def _normalize_word(word: str) -> str:
    """Return `word` in lower case and without surrounding punctuation, unless that is all of it."""
    delimiters = "".join(filter(lambda char: is_punctuation(char) or char.isspace(), word))
    return (word.strip(delimiters) or word).lower()


def count_word_pairs(
    linked: LinkedCorpus, min_count: int, verbatim: bool, include_null: bool = False
) -> Iterator[Entry]:
    """With `include_null`, an unlinked target word counts as a translation of NULL_WORD."""
    corpus = linked.corpus
    source_words, target_words = (
        [normalize_nfc(word if verbatim else _normalize_word(word)) for word in words]
        for words in corpus.words
    )
    source_tokens, target_tokens = linked.get_linked_tokens()
    source_ids, target_ids = corpus.tokens[source_tokens], corpus.tokens[target_tokens]
    if include_null:
        is_unlinked = corpus.get_token_sides() == 1
        is_unlinked[target_tokens] = False
        source_ids = np.append(source_ids, np.full(is_unlinked.sum(), len(source_words)))
        target_ids = np.append(target_ids, corpus.tokens[is_unlinked])
        source_words.append(NULL_WORD)
    return count_pairs(
        Occurrences(source_ids, source_words), Occurrences(target_ids, target_words), min_count
    )
