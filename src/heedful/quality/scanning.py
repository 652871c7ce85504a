"""One side of a pair, with its markup located by the translator's scanners."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from heedful.formats.document import TranslatedUnit
from heedful.text.content import Content, InlineCode, format_content
from heedful.text.markup import find_tags
from heedful.text.tokens import Sentence, Span, compile_pattern
from heedful.translation.accelerators import ACCELERATED_WORD, is_accelerated, remove_accelerator
from heedful.translation.format_specifiers import get_specifier_expression
from heedful.translation.icu import iter_choice_arguments

_ENTITY = r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][\w.-]{0,40});"
_TAG_IDENTIFIER = r"""\s(?:id|i|x|rid)\s*=\s*["']?([^\s"'>/]+)"""


class LocatedTag(NamedTuple):
    """`key` equals that of the tag's counterpart. A tuple ends with whether the tag is paired."""

    key: InlineCode | tuple[object, ...]
    span: Span


@dataclass(frozen=True)
class ScannedText:
    """`text` shows inline codes as their markup. The other strings have the same offsets."""

    content: Content
    syntax: Collection[str]
    text: str
    tags: list[LocatedTag]

    @classmethod
    def from_content(cls, content: Content, syntax: Collection[str] = ()) -> Self:
        text, tags, offset = format_content(content), [], 0
        for item in content:
            end = offset + len(item if isinstance(item, str) else item.markup)
            if isinstance(item, InlineCode):
                tags.append(LocatedTag(item, (offset, end)))
            offset = end
        literal_text = _blank_spans(text, (tag.span for tag in tags))
        for tag in find_tags(literal_text) if "<" in literal_text else ():
            identifiers = compile_pattern(_TAG_IDENTIFIER).findall(text[tag.start : tag.end])
            key = tag.name, tag.is_closing, *identifiers, tag.partner is not None
            tags.append(LocatedTag(key, (tag.start, tag.end)))
        return cls(content, syntax, text, tags)

    @cached_property
    def untagged_text(self) -> str:
        return _blank_spans(self.text, (tag.span for tag in self.tags))

    @cached_property
    def format_text(self) -> str:
        """`text` without inline codes, and without the selectors and braces of ICU arguments."""
        spans = [tag.span for tag in self.tags if isinstance(tag.key, InlineCode)]
        text = _blank_spans(self.text, spans)
        while arguments := list(iter_choice_arguments(text)):
            edges = [
                offset
                for (start, end), branches in arguments
                for offset in (start, *(edge for branch in branches for edge in branch), end)
            ]
            text = _blank_spans(text, zip(edges[::2], edges[1::2], strict=True))
        return text

    @cached_property
    def specifier_spans(self) -> list[Span]:
        if not any(character in self.text for character in "%{$["):
            return []
        pattern = compile_pattern(get_specifier_expression(self.syntax))
        return [match.span() for match in pattern.finditer(self.format_text)]

    @cached_property
    def prose(self) -> str:
        """`text` without tags, format specifiers, entities and the marks of accelerators."""
        text = _blank_spans(self.format_text, (tag.span for tag in self.tags))
        text = _blank_spans(text, self.specifier_spans)
        if "&" in text:
            text = compile_pattern(_ENTITY).sub(lambda match: " " * len(match[0]), text)
        if "&" in text or "_" in text or "~" in text:
            text = compile_pattern(ACCELERATED_WORD).sub(lambda match: _remove_mark(match[0]), text)
        return text

    @cached_property
    def words(self) -> Sentence:
        """The words and punctuation of `prose`, which risks are estimated for."""
        return Sentence.from_text(self.prose, tokenize=True)


type ScannedPair = tuple[ScannedText, ScannedText]


def scan_pair(entry: TranslatedUnit) -> ScannedPair:
    source = ScannedText.from_content(entry.unit.source, entry.unit.syntax)
    return source, ScannedText.from_content(entry.target, entry.unit.syntax)


def _remove_mark(word: str) -> str:
    if not is_accelerated(word, ()):
        return word
    pad_word = str.ljust if word[0].isalnum() else str.rjust
    return pad_word(remove_accelerator(word)[0], len(word))


def _blank_spans(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    cursor = 0
    for start, end in sorted(spans):
        parts += text[cursor:start], " " * (end - start)
        cursor = end
    return "".join([*parts, text[cursor:]])
