"""Monolingual documents, which are written by splicing drafts into their original text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from operator import attrgetter
from typing import NoReturn

from heedful.errors import HeedfulError
from heedful.formats.document import Draft, Unit
from heedful.formats.encoded_text import Edit, apply_edits, detect_encoding
from heedful.text.content import Content, get_plain_text
from heedful.text.files import StrPath, get_display_name, open_input

MAX_TEXT_BYTES = 32 << 20
LETTER = re.compile(r"[^\W\d_]")
LINE_ENDING = re.compile(r"\r\n?|\n")

# Returns the original text from `start` to `end`, with the drafts of any segments nested in it.
type RangeCopier = Callable[[int, int], str]


@dataclass(slots=True, eq=False)
class Segment:
    """A unit's range in the text, and the function that returns the markup of its translation.

    A segment may lie inside an inline code of another, as an `alt` attribute does in a paragraph.
    """

    start: int
    end: int
    content: Content
    render: Callable[[Content, RangeCopier], str]
    context: str = ""


def sort_segments(segments: Iterable[Segment]) -> list[Segment]:
    """Return `segments` in document order, each before those that it contains."""
    return sorted(segments, key=lambda segment: (segment.start, -segment.end))


def render_edits(
    text: str,
    segments: Sequence[Segment],
    drafts: Sequence[Draft | None],
    language_edits: Iterable[Edit] = (),
) -> list[Edit]:
    """Return disjoint edits for the drafts that are neither blank nor equal to their sources.

    `language_edits` are included only if there is such a draft.
    """
    targets = {
        segment: draft.target
        for segment, draft in zip(segments, drafts, strict=True)
        if draft and draft.target != segment.content and get_plain_text(draft.target).strip()
    }
    if not targets:
        return []
    changes: list[Segment | Edit] = [*targets, *language_edits]
    changes.sort(key=lambda change: (change.start, -change.end))
    edits: list[Edit] = []  # in descending order
    for change in reversed(changes):
        nested_edits = []
        while edits and edits[-1].start < change.end:
            nested_edits.append(edits.pop())
        if isinstance(change, Segment):
            markup = change.render(targets[change], partial(_copy_range, text, nested_edits))
            change = Edit(change.start, change.end, markup)
        edits.append(change)
    return edits


def _copy_range(text: str, edits: Sequence[Edit], start: int, end: int) -> str:
    if not edits:
        return text[start:end]
    first, last = (bisect_left(edits, offset, key=attrgetter("start")) for offset in (start, end))
    shifted = (Edit(edit.start - start, edit.end - start, edit[2]) for edit in edits[first:last])
    return apply_edits(text[start:end], shifted)


def read_limited(path: StrPath, max_bytes: int) -> bytes:
    """Return the bytes of `path`, decompressed. More than `max_bytes` is an error."""
    blocks, byte_count = [], 0
    with open_input(path) as stream:
        while block := stream.read(1 << 20):
            blocks.append(block)
            if (byte_count := byte_count + len(block)) > max_bytes:
                raise HeedfulError(
                    f"{get_display_name(path)}: the document is larger than {max_bytes >> 20} MiB;"
                    " split it"
                )
    return b"".join(blocks)


class TextDocument:
    """The `Document` protocol for a text format. A subclass defines `find_segments`.

    `text` has no byte-order mark. `language_edits` update the file's language declarations.
    """

    def __init__(
        self, path: StrPath, source_language: str | None, target_language: str | None
    ) -> None:
        self.name = get_display_name(path)
        self.source_language, self.target_language = source_language, target_language
        self._data = read_limited(path, MAX_TEXT_BYTES)
        self.encoding = detect_encoding(self._data, path, self.find_declared_encoding)
        try:
            text = self._data.decode(self.encoding)
        except UnicodeDecodeError as error:
            self.text = self._data[: error.start].decode(self.encoding, "replace")
            self.raise_error(len(self.text), f"not valid {self.encoding}; save the file as UTF-8")
        self.text = text.removeprefix("\ufeff")
        self.byte_order_mark = "\ufeff" * (len(text) - len(self.text))
        if (offset := self.text.find("\0")) >= 0:
            self.raise_error(offset, "a NUL character: the file is binary, or UTF-16 without a BOM")
        self.language_edits: list[Edit] = []
        self._edits: list[Edit] = []
        self._segments = sort_segments(self.find_segments())

    def find_declared_encoding(self, header: bytes) -> str:
        return ""

    def find_segments(self) -> Iterable[Segment]:
        raise NotImplementedError

    def raise_error(self, offset: int, reason: str) -> NoReturn:
        line_number = len(LINE_ENDING.findall(self.text, 0, offset)) + 1
        raise HeedfulError(f"{self.name}:{line_number}: {reason}") from None

    def iter_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the offset of each line, and the line without its ending."""
        for match in re.finditer(r"(?!\Z)([^\r\n]*)(?:\r\n?|\n)?", self.text):
            yield match.start(), match[1]

    def extract_units(self) -> Sequence[Unit]:
        units, line_number, offset = [], 1, 0
        newline = "\n" if "\n" in self.text else "\r"
        for segment in self._segments:
            line_number += self.text.count(newline, offset, offset := segment.start)
            units.append(Unit(segment.content, self.name, line_number, segment.context))
        return units

    def apply_translations(self, drafts: Sequence[Draft | None]) -> None:
        self._edits = render_edits(self.text, self._segments, drafts, self.language_edits)

    def save(self, stream: BufferedIOBase) -> None:
        if self._edits:
            text = self.byte_order_mark + apply_edits(self.text, self._edits)
            stream.write(text.encode(self.encoding))
        else:
            stream.write(self._data)
