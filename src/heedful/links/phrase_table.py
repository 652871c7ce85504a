"""Phrase extraction (Koehn, Och and Marcu 2003).

A source span and a target span are consistent if they share a link, and neither has a link to a
token outside the other.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from heedful.alignment.corpus import MAX_TOKENS
from heedful.errors import UsageError, format_option
from heedful.jit import compile_kernel
from heedful.links.dictionary import Entry, Occurrences, count_pairs
from heedful.links.linked_corpus import LinkedCorpus
from heedful.text.tokens import normalize_nfc


def count_phrase_pairs(linked: LinkedCorpus, max_length: int, min_count: int) -> Iterator[Entry]:
    validate_max_length(max_length)
    spans = extract_phrase_spans(linked, max_length)
    sources, targets = (intern_phrases(linked, side, *spans[2 * side :][:2]) for side in (0, 1))
    return count_pairs(sources, targets, min_count)


def validate_max_length(max_length: int) -> None:
    if max_length < 1:
        raise UsageError(f"{format_option('max_length')} must be at least 1, not {max_length}")


def extract_phrase_spans(linked: LinkedCorpus, max_length: int) -> np.ndarray:
    """Return [4, span pairs]: the source's start and end and the target's, as token indices."""
    corpus, links = linked.corpus, linked.links
    partner_ranges = np.empty((4, corpus.get_lengths().max(initial=0)), np.int64)
    arguments = corpus.starts, links.packed, links.starts, min(max_length, MAX_TOKENS)
    span_count = _extract_spans(*arguments, partner_ranges, np.empty((4, 0), np.int64))
    spans = np.empty((4, span_count), np.int64)
    _extract_spans(*arguments, partner_ranges, spans)
    return spans


def intern_phrases(
    linked: LinkedCorpus, side: int, starts: np.ndarray, ends: np.ndarray
) -> Occurrences:
    """Identify the phrases `tokens[start:end]`, building each text once from its prefix."""
    tokens = linked.corpus.tokens
    words = [normalize_nfc(word) for word in linked.corpus.words[side]]
    suffixes = np.array([[f" {word}", word] for word in words], object).ravel()
    texts, ids = np.array(words, object), tokens[starts].astype(np.int64)
    indices = np.arange(len(ids))
    for offset in count(1):
        indices = indices[starts[indices] + offset < ends[indices]]
        if not len(indices):
            break
        positions = starts[indices] + offset
        suffix_ids = 2 * tokens[positions]
        if linked.is_continuation is not None:
            suffix_ids += linked.is_continuation[positions]
        keys, inverse = np.unique(ids[indices] << 32 | suffix_ids, return_inverse=True)
        ids[indices] = len(texts) + inverse
        texts = np.append(texts, texts[keys >> 32] + suffixes[keys & 0xFFFFFFFF])
    return Occurrences(ids, texts.tolist())


@compile_kernel
def _extract_spans(
    sentence_starts: np.ndarray,
    links: np.ndarray,
    link_starts: np.ndarray,
    max_length: int,
    partner_ranges: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Return the number of consistent span pairs, and fill `spans` unless it is empty."""
    min_target, max_target = partner_ranges[0], partner_ranges[1]  # for each source token
    min_source, max_source = partner_ranges[2], partner_ranges[3]  # for each target token
    span_count = 0
    for pair in range(len(link_starts) - 1):
        source_offset, target_offset = sentence_starts[2 * pair], sentence_starts[2 * pair + 1]
        source_length = target_offset - source_offset
        target_length = sentence_starts[2 * pair + 2] - target_offset
        for i in range(source_length):
            min_target[i], max_target[i] = target_length, -1
        for j in range(target_length):
            min_source[j], max_source[j] = source_length, -1
        for index in range(link_starts[pair], link_starts[pair + 1]):
            i, j = int(links[index]) >> 20, int(links[index]) >> 8 & 4095
            min_target[i], max_target[i] = min(min_target[i], j), max(max_target[i], j)
            min_source[j], max_source[j] = min(min_source[j], i), max(max_source[j], i)
        for source_start in range(source_length):
            lowest, highest = target_length, -1  # the target tokens linked to the source span
            for i in range(source_start, min(source_start + max_length, source_length)):
                lowest, highest = min(lowest, min_target[i]), max(highest, max_target[i])
                if highest - lowest >= max_length:
                    break
                is_consistent = highest >= 0
                for j in range(lowest, highest + 1):
                    is_consistent &= min_source[j] >= source_start and max_source[j] <= i
                if not is_consistent:
                    continue
                # The target span may extend over unlinked tokens at each end.
                for target_start in range(lowest, max(highest - max_length, -1), -1):
                    if target_start < lowest and max_source[target_start] >= 0:
                        break
                    for j in range(highest, min(target_start + max_length, target_length)):
                        if j > highest and max_source[j] >= 0:
                            break
                        if spans.shape[1]:
                            spans[0, span_count] = source_offset + source_start
                            spans[1, span_count] = source_offset + i + 1
                            spans[2, span_count] = target_offset + target_start
                            spans[3, span_count] = target_offset + j + 1
                        span_count += 1
    return span_count
