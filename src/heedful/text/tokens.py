"""Word-level tokenization.

A token is a run of characters between Unicode whitespace: exactly what `str.split()` returns.
`tokenize` also splits off punctuation, and splits scripts written without spaces into characters.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import cast

lazy import regex

Span = tuple[int, int]

_WHITESPACE_TOKEN = re.compile(r"\S+")
_KATAKANA = r"\p{Katakana}ーｰ"
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_UNSPACED_SCRIPT_GROUPS = "|".join(rf"(?P<{name}>\p{{{name}}})" for name in _UNSPACED_SCRIPTS)
UNSPACED = "".join(rf"\p{{{name}}}" for name in _UNSPACED_SCRIPTS) + "ーｰ"
LETTER = rf"[[\w]--[{UNSPACED}]]"
CHARACTER = r"(?![\s\x1c-\x1f])(?:\X(?<![\s\x1c-\x1f])|.)"  # a grapheme cluster
_KATAKANA_RUN = rf"[{_KATAKANA}][{_KATAKANA}\p{{M}}]*"
_FINE_TOKEN = rf"{_KATAKANA_RUN}|{LETTER}+(?:(?:[-'’]|(?<=\d)[.,:](?=\d)){LETTER}+)*|{CHARACTER}"
_PLACEHOLDER = r"&#?\w+;|%[-+#\d$.]*[A-Za-z]+|\{\w+\}"


@cache
def compile_pattern(expression: str) -> regex.Pattern[str]:
    """Compile a regular expression that may use Unicode properties and set operations."""
    return regex.compile(expression, regex.VERSION1)


@dataclass(frozen=True)
class Sentence:
    """A text, and the start and end offset of each token, in code points."""

    text: str
    spans: tuple[Span, ...]

    @classmethod
    def from_text(cls, sentence: str | Sequence[str], tokenize: bool = False) -> Sentence:
        """Tokenize a string. A sequence of tokens is kept as it is, and joined with spaces."""
        if isinstance(sentence, str):
            pattern = compile_pattern(_FINE_TOKEN) if tokenize else _WHITESPACE_TOKEN
            return cls(sentence, tuple(match.span() for match in pattern.finditer(sentence)))
        spans, start = [], 0
        for length in map(len, sentence):
            spans.append((start, start + length))
            start += length + 1
        return cls(" ".join(sentence), tuple(spans))

    @classmethod
    def from_substrings(cls, text: str, tokens: Iterable[str]) -> Sentence:
        """Locate `tokens`, which occur in `text` in order."""
        spans, end = [], 0
        for token in tokens:
            start = max(text.find(token, end), end)
            end = start + len(token)
            spans.append((start, end))
        return cls(text, tuple(spans))

    @classmethod
    def from_raw_text(cls, text: str) -> Sentence:
        """Split at whitespace, or with `tokenize` if `text` is written without spaces."""
        has_few_spaces = not text.isascii() and len(text) > 6 * text.count(" ")
        return cls.from_text(
            text, has_few_spaces and bool(compile_pattern(f"[{UNSPACED}]{{2}}").search(text))
        )

    @property
    def tokens(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]


def join_tokens(sentences: Sequence[str | Sequence[str]], tokenize: bool = False) -> list[str]:
    """Return lines whose `split()` has an item for each token of `Sentence.from_text`."""
    if not tokenize and set(map(type, sentences)) == {str}:
        lines = cast(list[str], sentences)
        if "\n" not in "".join(lines):
            return lines
    split_text = compile_pattern(_FINE_TOKEN).findall if tokenize else str.split
    return [
        " ".join(split_text(sentence))
        if isinstance(sentence, str)
        else " ".join("_".join(token.split()) or "_" for token in sentence)
        for sentence in sentences
    ]


def split_subtokens(token: str, split_unspaced: bool = False) -> list[str]:
    """Split `token` at every symbol, and between a lowercase and an uppercase letter.

    Numbers, placeholders and character references stay intact. With `split_unspaced`, scripts
    without spaces are split as `tokenize` splits them.
    """
    if token.isascii() and token.isalpha() and token[1:].islower():
        return [token]
    return _compile_subtoken_pattern(split_unspaced).findall(token)


@cache
def _compile_subtoken_pattern(split_unspaced: bool) -> regex.Pattern[str]:
    letter = LETTER if split_unspaced else r"\w"
    word = rf"{letter}(?:(?!(?<=\p{{Ll}})\p{{Lu}}){letter}|(?<=\d)[.,:]\d)*"
    return compile_pattern(f"{_PLACEHOLDER}|{word}|{_KATAKANA_RUN}|{CHARACTER}")


def normalize_whitespace(text: str) -> str:
    """Return the same tokens in NFC, separated by single spaces."""
    return " ".join(normalize_nfc(text).split())


def normalize_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def is_punctuation(character: str) -> bool:
    return bool(character) and unicodedata.category(character)[0] == "P"


def get_unspaced_script(character: str) -> str | None:
    """Return the name of the character's script, if that script is written without spaces."""
    if character.isascii():
        return None
    match = compile_pattern(_UNSPACED_SCRIPT_GROUPS).match(character)
    return match.lastgroup if match else None
