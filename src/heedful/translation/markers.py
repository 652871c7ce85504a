"""Text in which one private-use character, a marker, replaces each span that is not translated.

Later steps then treat a span as one indivisible character, and need no offsets to track it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from heedful.errors import HeedfulError
from heedful.text.content import Content, InlineCode

MARKER_RANGE = "\U000f0000-\U0010fffd"
MARKER = re.compile(f"[{MARKER_RANGE}]")
_FIRST_MARKER, _MAX_MARKER_COUNT = 0xF0000, 0x1FFFE


class SpanKind(Enum):
    LITERAL = auto()  # stands for a word: a format specifier, a URL, code
    NUMBER = auto()
    SYMBOL = auto()  # an emoji, which may also stand between sentences
    ACCELERATED_WORD = auto()  # a word that may contain a keyboard accelerator
    OPENING_TAG = auto()
    CLOSING_TAG = auto()
    STANDALONE_TAG = auto()
    SPACE = auto()  # an entity for whitespace
    LINE_BREAK = auto()  # a tag or an escape sequence for one
    BOUNDARY = auto()  # a block tag, which no sentence crosses


_TAG_KINDS = (SpanKind.OPENING_TAG, SpanKind.CLOSING_TAG, SpanKind.STANDALONE_TAG)
_SEPARATOR_KINDS = (SpanKind.SPACE, SpanKind.LINE_BREAK, SpanKind.BOUNDARY)


@dataclass(slots=True)
class ProtectedSpan:
    """`content` may contain markers. `partner` is the marker of a paired tag's other half."""

    kind: SpanKind
    content: str | InlineCode
    partner: str = ""
    is_raw: bool = False  # `content` is the user's own private-use character


class MarkerTable:
    """The spans of one message, or of a message and its translation."""

    def __init__(self) -> None:
        self._spans: list[ProtectedSpan] = []
        self._markers: dict[tuple[SpanKind, str | InlineCode], str] = {}

    def __getitem__(self, marker: str) -> ProtectedSpan:
        return self._spans[ord(marker) - _FIRST_MARKER]

    def __bool__(self) -> bool:
        return bool(self._spans)

    def get_kind(self, character: str) -> SpanKind | None:
        """Return the kind of a marker's span, or None for any other character."""
        return self[character].kind if "\U000f0000" <= character <= "\U0010fffd" else None

    def add_unique(self, span: ProtectedSpan) -> str:
        if len(self._spans) == _MAX_MARKER_COUNT:
            raise HeedfulError(
                f"a segment has more than {_MAX_MARKER_COUNT:,} tags and placeholders; split it"
            )
        self._spans.append(span)
        return chr(_FIRST_MARKER + len(self._spans) - 1)

    def add_span(self, kind: SpanKind, content: str | InlineCode, is_raw: bool = False) -> str:
        """Return a marker for `content`. Equal spans share their marker."""
        if (kind, content) not in self._markers:
            span = ProtectedSpan(kind, content, is_raw=is_raw)
            self._markers[kind, content] = self.add_unique(span)
        return self._markers[kind, content]

    def add_pair(self, opening: str | InlineCode, closing: str | InlineCode) -> tuple[str, str]:
        first = self.add_unique(ProtectedSpan(SpanKind.OPENING_TAG, opening))
        second = self.add_unique(ProtectedSpan(SpanKind.CLOSING_TAG, closing, first))
        self[first].partner = second
        return first, second

    def is_word_sequence(self, text: str) -> bool:
        """Whether each marker of `text` is a plain identifier, such as `GitHub` or `IPv6`."""
        spans = (self[marker] for marker in MARKER.findall(text))
        return all(isinstance(span.content, str) and span.content.isalnum() for span in spans)

    def remove_tags(self, text: str) -> str:
        """Remove the markers of tags, and replace those of separators by a space."""

        def replace_marker(match: re.Match[str]) -> str:
            kind = self[match[0]].kind
            return " " if kind in _SEPARATOR_KINDS else "" if kind in _TAG_KINDS else match[0]

        return MARKER.sub(replace_marker, text)

    def _iter_items(self, text: str, with_tags: bool) -> Iterator[str | InlineCode]:
        cursor = 0
        for match in MARKER.finditer(text):
            yield text[cursor : match.start()]
            span, cursor = self[match[0]], match.end()
            if not with_tags and span.kind in _SEPARATOR_KINDS:
                yield " "
            elif not with_tags and span.kind in _TAG_KINDS:
                continue
            elif isinstance(span.content, InlineCode) or span.is_raw:
                yield span.content
            else:
                yield from self._iter_items(span.content, with_tags)
        yield text[cursor:]

    def expand_markers(self, text: str) -> Content:
        """Return `text` with each marker replaced by its span."""
        content: list[str | InlineCode] = []
        items = filter(None, self._iter_items(text, True))
        for is_text, group in groupby(items, lambda item: isinstance(item, str)):
            run = list(group)
            content += ["".join(map(str, run))] if is_text else run
        return tuple(content)

    def expand_without_tags(self, text: str) -> str:
        if text.isascii() or not MARKER.search(text):
            return text
        return "".join(item for item in self._iter_items(text, False) if isinstance(item, str))
