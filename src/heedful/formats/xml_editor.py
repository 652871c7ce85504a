"""Edit the elements of an XML file in place, leaving every other byte as it is."""

import re
from collections.abc import Mapping
from io import BufferedIOBase

from heedful.errors import HeedfulError
from heedful.formats.encoded_text import (
    Edit,
    OriginalFile,
    apply_edits,
    escape_unencodable,
    read_encoding,
)
from heedful.formats.xml_tree import Element, find_declared_encoding, quote_attribute
from heedful.text.files import StrPath, get_display_name

_ATTRIBUTE = re.compile(r"""\s+([^\s=<>/]+)\s*=\s*("[^"]*"|'[^']*')""", re.ASCII)
_START_TAG = re.compile(rf"<[^\s/>]+(?:{_ATTRIBUTE.pattern})*(?P<ending>\s*/?>)", re.ASCII)


class XmlEditor:
    """Collects edits of elements that `iter_elements` has parsed from `path`."""

    def __init__(self, path: StrPath) -> None:
        self._name = get_display_name(path)
        self._file = OriginalFile(path, read_encoding(path, find_declared_encoding))
        # One character for each UTF-8 byte, because expat's offsets count those.
        self._text = self._file.text.encode("utf-8", "surrogateescape").decode("latin-1")
        self._edits: list[Edit] = []

    def discard_edits(self) -> None:
        self._edits.clear()

    def set_attributes(self, element: Element, attributes: Mapping[str, str | None]) -> None:
        """Add or replace `attributes`. The value None removes one."""
        tag = self._match_start_tag(element)
        end = tag.start("ending")
        existing = {match[1]: match for match in _ATTRIBUTE.finditer(self._text, tag.start(), end)}
        for name, value in attributes.items():
            match = existing.get(name)
            if value is None:
                if match:
                    self._add_edit(*match.span(), "")
            elif match:
                self._add_edit(*match.span(2), quote_attribute(value))
            else:
                self._add_edit(end, end, f" {name}={quote_attribute(value)}")

    def replace_content(self, element: Element, content: str) -> None:
        tag = self._match_start_tag(element)
        if tag["ending"].endswith("/>"):
            self._add_edit(*tag.span("ending"), f">{content}{element.format_end_tag()}")
        else:
            self._add_edit(tag.end(), element.content_end, content)

    def insert_before(self, element: Element, markup: str) -> None:
        start = self._match_start_tag(element).start()
        self._add_edit(start, start, markup)

    def insert_after(self, element: Element, markup: str) -> None:
        tag = self._match_start_tag(element)
        is_empty = tag["ending"].endswith("/>")
        end = tag.end() if is_empty else self._text.index(">", element.content_end) + 1
        self._add_edit(end, end, markup)

    def get_indentation(self, element: Element) -> str:
        """Return a newline and the indentation of `element`, or "" if it starts no line."""
        preceding_text = self._text[max(element.start - 200, 0) : element.start]
        match = re.search(r"\n[ \t]*\Z", preceding_text)
        return match[0] if match else ""

    def save(self, stream: BufferedIOBase) -> None:
        if self._edits:
            text = apply_edits(self._text, self._edits).encode("latin-1").decode()
            stream.write(text.encode(self._file.encoding))
        else:
            stream.write(self._file.data)

    def _match_start_tag(self, element: Element) -> re.Match[str]:
        if match := _START_TAG.match(self._text, element.start):
            return match
        raise HeedfulError(
            f"{self._name}:{element.line_number}: cannot edit <{element.qualified_name}>,"
            " which is defined in an entity"
        )

    def _add_edit(self, start: int, end: int, replacement: str) -> None:
        replacement = escape_unencodable(replacement, self._file.encoding)
        replacement = replacement.replace("\n", self._file.newline)
        self._edits.append(Edit(start, end, replacement.encode().decode("latin-1")))
