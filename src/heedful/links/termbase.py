"""Extract a termbase: the consistently translated terms of a corpus, best first.

No language data is needed. A candidate is a consistent phrase pair without punctuation, whose edge
words are linked and are not function words. Its termhood is

    log(1 + independent count) * sqrt(p(target | source) * p(source | target)) * noun score

The independent count excludes occurrences within the commonest longer candidate, as C-value does
(Frantzi, Ananiadou and Mima 2000). The noun score rises with how often either side ends a clause or
is capitalised within a sentence.
"""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from heedful.alignment.segmentation import strip_tags
from heedful.links.boundaries import classify_token
from heedful.links.dictionary import Entry
from heedful.links.linked_corpus import LinkedCorpus
from heedful.links.phrase_table import extract_phrase_spans, intern_phrases, validate_max_length
from heedful.text.tokens import compile_pattern, get_unspaced_script

_DEFAULT_MIN_COUNT = 2
_MIN_TRANSLATION_PROBABILITY = 0.5
_MIN_TARGET_LENGTH_LIMIT = 4  # a short source term may have a translation of this many tokens
_STEM_LENGTH, _MAX_SUFFIX_LENGTH = 3, 3
_MAX_COMPARED_TERMS = 32  # among those with the same stems, which keeps the time linear
_MIN_BASE_FORM_RATIO = 0.2  # of a base form's count to that of the commonest inflection
_MAX_FUNCTION_WORD_LENGTH = 4
_MIN_FUNCTION_WORD_COUNT, _MIN_FUNCTION_WORD_FREQUENCY = 5, 5e-4
_MAX_FUNCTION_WORD_FINAL_RATE = 0.05
_NOUN_FINAL_RATE = 0.3
_UNTRANSLATED_FACTOR = 0.5  # a name that stays the same is trivially consistent and capitalised
_WORD_PARTS = r"(?s)((?:&#?\w+;|\p{P})*+)(.*?)((?:&#?\w+;|\p{P}){0,8})"
_TERM_WORD = r"(?=.*\p{L})[\p{L}\p{M}\p{N}]+(?:[-‐‑'’.&/][\p{L}\p{M}\p{N}]+)*"


class _Variant(NamedTuple):
    """One spelling of a candidate, with the numbers of its occurrences."""

    source: str
    target: str
    total_count: int
    medial_count: int  # neither side starts a sentence, so the case is the term's own
    final_count: int  # a side ends a clause


@dataclass(frozen=True)
class _TokenFlags:
    """A boolean for each token of a corpus."""

    is_term_word: np.ndarray
    is_edge_word: np.ndarray  # may be the first or the last word of a term
    is_initial: np.ndarray  # starts a sentence
    is_final: np.ndarray  # punctuation or the end of the text follows


def extract_terms(linked: LinkedCorpus, max_length: int, min_count: int | None) -> list[Entry]:
    """Return one translation for each term of up to `max_length` source tokens, by termhood."""
    validate_max_length(max_length)
    min_count = _DEFAULT_MIN_COUNT if min_count is None else min_count
    variants = list(_iter_variants(linked, max_length))
    totals: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    for variant in variants:
        totals[0][variant.source.casefold()] += variant.total_count
        totals[1][variant.target.casefold()] += variant.total_count
    terms = []
    used_sources: set[str] = set()
    containing_counts: Counter[str] = Counter()
    for group in sorted(_group_inflections(variants), key=_count_occurrences, reverse=True):
        count = _count_occurrences(group)
        if count < min_count:
            break
        sources = {variant.source.casefold() for variant in group}
        targets = {variant.target.casefold() for variant in group}
        forward = count / sum(totals[0][source] for source in sources)
        reverse = count / sum(totals[1][target] for target in targets)
        if forward < _MIN_TRANSLATION_PROBABILITY or not used_sources.isdisjoint(sources):
            continue
        used_sources |= sources
        terms.append((Entry(*_select_base_form(group), count, forward, reverse), group))
        for source in sources:
            for part in source.partition(" ")[2], source.rpartition(" ")[0]:
                containing_counts[part] = max(containing_counts[part], count)

    def compute_termhood(entry: Entry, group: list[_Variant]) -> float:
        independent_count = max(entry.count - containing_counts[entry.source.casefold()], 0)
        consistency = math.sqrt(entry.target_given_source * entry.source_given_target)
        termhood = math.log1p(independent_count) * consistency * _compute_noun_score(group)
        return termhood * (_UNTRANSLATED_FACTOR if entry.source == entry.target else 1)

    terms.sort(key=lambda term: (-compute_termhood(*term), term[0].source))
    return [entry for entry, _ in terms]


def _count_occurrences(group: list[_Variant]) -> int:
    return sum(variant.total_count for variant in group)


def _compute_noun_score(group: list[_Variant]) -> float:
    count = _count_occurrences(group) + 2
    final_rate = (sum(variant.final_count for variant in group) + 0.1) / count
    capital_count = sum(
        variant.medial_count * (variant.source[0].isupper() + variant.target[0].isupper())
        for variant in group
    )
    return min(final_rate / _NOUN_FINAL_RATE, 1) * (1 + capital_count / count)


def _select_base_form(group: list[_Variant]) -> tuple[str, str]:
    """Return each side's shortest common inflection, in the case that it has within a sentence."""
    for side in (0, 1):
        counts: Counter[str] = Counter()
        for variant in group:
            counts[variant[:2][side].casefold()] += variant.total_count
        min_count = _MIN_BASE_FORM_RATIO * max(counts.values())
        base_form = min((form for form in counts if counts[form] >= min_count), key=len)
        group = [variant for variant in group if variant[:2][side].casefold() == base_form]
    return max(group, key=lambda variant: (variant.medial_count, variant.total_count))[:2]


def _group_inflections(variants: Iterable[_Variant]) -> Iterator[list[_Variant]]:
    """Group variants whose words, on both sides, differ only in case, accents and a suffix."""
    groups: defaultdict[tuple[str, ...], list[tuple[list[str], list[_Variant]]]] = defaultdict(list)
    for variant in sorted(variants, key=lambda variant: -variant.total_count):
        words = list(map(_fold_word, [*variant.source.split(), "", *variant.target.split()]))
        candidates = groups[tuple(word[:_STEM_LENGTH] for word in words)]
        for group_words, group in candidates[:_MAX_COMPARED_TERMS]:
            if all(map(_is_inflection, words, group_words, strict=True)):
                group.append(variant)
                break
        else:
            candidates.append((words, [variant]))
    return (group for candidates in groups.values() for _, group in candidates)


@lru_cache(1 << 16)
def _fold_word(word: str) -> str:
    decomposed = unicodedata.normalize("NFD", word.casefold())
    return "".join(character for character in decomposed if not "\u0300" <= character <= "\u036f")


def _is_inflection(word: str, other_word: str) -> bool:
    stem_length = sum(takewhile(bool, map(str.__eq__, word, other_word, strict=False)))
    return all(
        not suffix
        or (
            len(suffix) <= _MAX_SUFFIX_LENGTH
            and not any(char.isdigit() or get_unspaced_script(char) for char in suffix)
        )
        for suffix in (word[stem_length:], other_word[stem_length:])
    )


def _iter_variants(linked: LinkedCorpus, max_length: int) -> Iterator[_Variant]:
    linked, flags = _analyze_tokens(linked)
    spans = extract_phrase_spans(linked, max(max_length, _MIN_TARGET_LENGTH_LIMIT))
    starts, ends = spans[0::2], spans[1::2]
    break_counts = np.append(0, (flags.is_final | ~flags.is_term_word).cumsum())
    is_candidate = flags.is_edge_word[starts] & flags.is_edge_word[ends - 1]
    is_candidate &= break_counts[starts] == break_counts[ends - 1]
    mask = is_candidate.all(0) & (ends[0] - starts[0] <= max_length)
    starts, ends = starts[:, mask], ends[:, mask]
    sources, targets = (intern_phrases(linked, side, starts[side], ends[side]) for side in (0, 1))
    keys, inverse = np.unique(sources.ids << 32 | targets.ids, return_inverse=True)
    is_medial, is_final = ~flags.is_initial[starts].any(0), flags.is_final[ends - 1].any(0)
    counts = [
        np.bincount(indices, minlength=len(keys)).tolist()
        for indices in (inverse, inverse[is_medial], inverse[is_final])
    ]
    for key, *variant_counts in zip(keys.tolist(), *counts, strict=True):
        yield _Variant(sources.texts[key >> 32], targets.texts[key & 0xFFFFFFFF], *variant_counts)


def _analyze_tokens(linked: LinkedCorpus) -> tuple[LinkedCorpus, _TokenFlags]:
    """Return the corpus without the tags and the punctuation around its words, and their flags."""
    corpus, split_word = linked.corpus, compile_pattern(_WORD_PARTS).fullmatch
    vocabulary = corpus.words[0] + corpus.words[1]
    parts = [match.groups() for word in vocabulary if (match := split_word(strip_tags(word)))]
    words = [word for _, word, _ in parts]
    source_count = len(corpus.words[0])
    word_ids: dict[tuple[bool, str], int] = {}
    distinct_ids = [
        word_ids.setdefault((index >= source_count, word), len(word_ids))
        for index, word in enumerate(words)
    ]
    joint_ids = corpus.get_joint_ids()
    token_ids = np.array(distinct_ids, np.int32)[joint_ids]

    def map_to_tokens(values: Iterable[object]) -> np.ndarray:
        return np.fromiter(map(bool, values), bool, len(words))[joint_ids]

    is_first = np.zeros(len(joint_ids) + 1, bool)
    is_first[corpus.starts] = True
    ends_sentence = map_to_tokens(word.endswith((*".!?:。！？",)) for word in vocabulary)
    is_initial = is_first[:-1] | np.roll(ends_sentence, 1)
    is_final = is_first[1:] | map_to_tokens(suffix for _, _, suffix in parts)
    is_final |= np.roll(map_to_tokens(prefix for prefix, _, _ in parts), -1)

    counts = np.bincount(token_ids)
    min_count = max(_MIN_FUNCTION_WORD_COUNT, _MIN_FUNCTION_WORD_FREQUENCY * len(token_ids) / 2)
    is_rarely_final = np.bincount(token_ids, is_final) < _MAX_FUNCTION_WORD_FINAL_RATE * counts
    is_function_word = ((counts >= min_count) & is_rarely_final)[token_ids] & map_to_tokens(
        len(word) <= _MAX_FUNCTION_WORD_LENGTH and classify_token(word) == "word" for word in words
    )
    is_function_word |= map_to_tokens(classify_token(word) == "particle" for word in words)
    is_term_word = map_to_tokens(map(compile_pattern(_TERM_WORD).fullmatch, words))
    is_linked = np.zeros(len(token_ids), bool)
    is_linked[np.concatenate(linked.get_linked_tokens())] = True
    is_edge_word = is_term_word & is_linked & ~is_function_word

    source_words, target_words = (
        [word for is_target, word in word_ids if is_target == side] for side in (0, 1)
    )
    tokens = token_ids - corpus.get_token_sides() * np.int32(len(source_words))
    corpus = replace(corpus, tokens=tokens, words=(source_words, target_words))
    flags = _TokenFlags(is_term_word, is_edge_word, is_initial, is_final)
    return replace(linked, corpus=corpus), flags
