"""Checks that every generated translation must pass before it is output."""

import re
from collections import Counter
from collections.abc import Collection, Container, Sequence
from enum import StrEnum

from heedful.text.content import Content, get_plain_text
from heedful.text.markup import find_tags
from heedful.text.subwords import PLACEHOLDER_TOKEN
from heedful.translation.format_specifiers import find_specifiers
from heedful.translation.icu import remove_choice_syntax
from heedful.translation.language import Language
from heedful.translation.segmentation import Segment

# Characters that programs interpret. A translation may not have more of one than its source.
SYNTAX_CHARACTERS = "%{}<>\\&_~$`|#"
MIN_LENGTH_RATIO = 0.4  # of the length that the training text predicts
MIN_CHECKED_TOKEN_COUNT = 7
_MAX_LENGTH_RATIO = 2.5
_FORBIDDEN = re.compile(rf"[{re.escape(SYNTAX_CHARACTERS)}\x00-\x1f\x7f\U000f0000-\U0010ffff]")
_WORD = re.compile(rf"[^\W_]+|{PLACEHOLDER_TOKEN}")
_REPEATED_LETTERS = re.compile(
    r"([^\W\d_])\1{3}|([^\W\d_]{2,3})\2\2|([^\W\d_]{4,20})-?\3|([^\w\s.])\4{3}"
)
_REPEATED_WORD = re.compile(r"(?<![\w-])([^\W\d_]+)[ -]\1(?![\w-])")
_DETACHED_PLACEHOLDER = re.compile(rf"(?:\w{{4}}\.|[。!?]) ?{PLACEHOLDER_TOKEN}")
_INNER_FULL_STOP = re.compile(r"[.。!?].")
_MAX_PHRASE_LENGTH = 12


class Fault(StrEnum):
    EMPTY = "the model's translation is empty"
    LOOP = "the model repeats itself"
    TOO_SHORT = "the model leaves text out"
    TOO_LONG = "the model adds text"
    SYNTAX = "the model writes characters that a program would interpret"
    PLACEHOLDERS = "the model changes the placeholders"
    ORDER = "the model changes the order of unnumbered placeholders"
    TAGS = "the tags cannot be kept"


def find_segment_fault(
    source: Segment, target: Segment, source_language: Language, target_language: Language
) -> Fault | None:
    source_text, target_text = source.model_text.lower(), target.model_text.lower()
    if target_text.count(PLACEHOLDER_TOKEN) != len(source.placeholders):
        return Fault.PLACEHOLDERS
    if _DETACHED_PLACEHOLDER.search(target_text) and not _INNER_FULL_STOP.search(source_text):
        return Fault.PLACEHOLDERS  # the search appended it to a finished sentence
    if not any(map(str.isalpha, target_text)):
        return Fault.EMPTY
    if _FORBIDDEN.search(target_text):
        source_counts = Counter(_FORBIDDEN.findall(source_text))
        if not Counter(_FORBIDDEN.findall(target_text)) <= source_counts:
            return Fault.SYNTAX
    if has_loop(target_text, source_text, target_language.repeatable_words):
        return Fault.LOOP
    ratios = [
        len(target.token_ids) / target_language.mean_token_count
        / (len(source.token_ids) / source_language.mean_token_count)
    ]  # fmt: skip
    if source_language.mean_character_count and target_language.mean_character_count:
        expected_ratio = target_language.mean_character_count / source_language.mean_character_count
        ratios.append(len(target_text) / len(source_text) / expected_ratio)
    if len(source.token_ids) >= MIN_CHECKED_TOKEN_COUNT and max(ratios) < MIN_LENGTH_RATIO:
        return Fault.TOO_SHORT
    if len(target.token_ids) >= MIN_CHECKED_TOKEN_COUNT and min(ratios) > _MAX_LENGTH_RATIO:
        return Fault.TOO_LONG
    return None


def has_loop(target: str, source: str, repeatable_words: Container[str]) -> bool:
    """Whether `target` repeats letters, a word or a phrase, and `source` gives no reason to."""
    if _REPEATED_LETTERS.search(target) and not _REPEATED_LETTERS.search(source):
        return True
    words = _WORD.findall(target)
    if len(set(words)) == len(words):
        return False
    source_words = _WORD.findall(source)
    if _count_consecutive_repeats(words, 1) > 1 + _count_consecutive_repeats(source_words, 1):
        return True
    is_doubled = any(word not in repeatable_words for word in _REPEATED_WORD.findall(target))
    if is_doubled and not _count_consecutive_repeats(source_words, 1):
        return True
    if _count_consecutive_repeats(words, 2) > _count_consecutive_repeats(source_words, 1):
        return True
    return _count_ngram_repeats(words, 4) > _count_ngram_repeats(source_words, 1)


def _count_consecutive_repeats(words: Sequence[str], min_length: int) -> int:
    """Return the most times that a phrase of at least `min_length` words follows itself."""
    max_count = 0
    for length in range(min_length, min(len(words) // 2, _MAX_PHRASE_LENGTH) + 1):
        run_length = 0
        for previous, word in zip(words, words[length:], strict=False):
            run_length = run_length + 1 if previous == word else 0
            if run_length >= length and word != PLACEHOLDER_TOKEN:
                max_count = max(max_count, run_length // length)
    return max_count


def _count_ngram_repeats(words: Sequence[str], order: int) -> int:
    """Return how often the most frequent n-gram occurs after its first time."""
    ngrams = zip(*(words[start:] for start in range(order)), strict=False)
    return max(Counter(ngrams).values(), default=1) - 1


def find_message_fault(
    source: Content, target: Content, syntax: Collection[str], has_choices: bool
) -> Fault | None:
    """Scan the finished translation again, since joining its parts can form new syntax."""
    codes = [
        Counter(item for item in side if not isinstance(item, str)) for side in (source, target)
    ]
    source_text, target_text = get_plain_text(source), get_plain_text(target)
    if codes[0] != codes[1] or _count_tags(source_text) != _count_tags(target_text):
        return Fault.TAGS
    if has_choices:  # the text of ICU branches is in braces too
        source_text, target_text = map(remove_choice_syntax, (source_text, target_text))
    if find_specifiers(source_text, syntax) != find_specifiers(target_text, syntax):
        return Fault.PLACEHOLDERS
    return None


def _count_tags(text: str) -> Counter[tuple[str, bool]]:
    tags = find_tags(text) if "<" in text else []
    return Counter((text[tag.start : tag.end], tag.partner is None) for tag in tags)
