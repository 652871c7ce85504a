"""Streaming XML on expat, with the offsets that a writer needs to edit a file in place.

No external entity or DTD is fetched, and expat bounds the expansion of internal entities.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn
from xml.parsers import expat

from heedful.errors import HeedfulError
from heedful.formats.encoded_text import open_text, read_encoding, validate_decoded
from heedful.text.files import MAX_LINE_BYTES, StrPath, get_display_name

MAX_DEPTH = 200
INVALID_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
_CHUNK_LENGTH = 1 << 16
_TEXT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_ATTRIBUTE_ESCAPES = _TEXT_ESCAPES | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


@dataclass(slots=True, eq=False)
class Element:
    """An element. `name` is `qualified_name` without its prefix.

    `start` is the offset of the start tag in the file as UTF-8. `content_end` is that of the end
    tag, or the offset after an empty-element tag.
    """

    name: str
    qualified_name: str
    attributes: dict[str, str]
    parent: Element | None
    children: list[str | Element]
    line_number: int
    start: int
    content_end: int = -1

    def get_attribute(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def get_extension(self, local_name: str) -> str:
        """Return the attribute `PREFIX:local_name`, whatever its prefix, or ""."""
        suffix = f":{local_name}"
        return next((value for name, value in self.attributes.items() if name.endswith(suffix)), "")

    def find_children(self, name: str) -> list[Element]:
        return [
            child for child in self.children if not isinstance(child, str) and child.name == name
        ]

    def find_child(self, name: str) -> Element | None:
        for child in self.children:
            if not isinstance(child, str) and child.name == name:
                return child
        return None

    def iter_ancestors(self) -> Iterator[Element]:
        """Yield this element, then its ancestors up to the root."""
        element: Element | None = self
        while element:
            yield element
            element = element.parent

    def get_text(self) -> str:
        return "".join(
            child if isinstance(child, str) else child.get_text() for child in self.children
        )

    def format_start_tag(self) -> str:
        return format_tag(self.qualified_name, self.attributes)

    def format_end_tag(self) -> str:
        return f"</{self.qualified_name}>"

    def format_xml(self) -> str:
        if not self.children:
            return self.format_start_tag()[:-1] + "/>"
        content = "".join(
            escape_text(child) if isinstance(child, str) else child.format_xml()
            for child in self.children
        )
        return self.format_start_tag() + content + self.format_end_tag()


def escape_text(text: str) -> str:
    """Escape character data. A control character that XML forbids becomes a space."""
    return INVALID_CHARACTER.sub(" ", text).translate(_TEXT_ESCAPES)


def quote_attribute(value: str) -> str:
    return f'"{INVALID_CHARACTER.sub(" ", value).translate(_ATTRIBUTE_ESCAPES)}"'


def format_tag(name: str, attributes: Mapping[str, str]) -> str:
    pairs = "".join(f" {key}={quote_attribute(value)}" for key, value in attributes.items())
    return f"<{name}{pairs}>"


def find_declared_encoding(data: bytes) -> str:
    match = re.match(rb"""<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""", data)
    return match[1].decode() if match else ""


def iter_elements(
    path: StrPath, root_names: Sequence[str], names: Collection[str], with_text: bool = True
) -> Iterator[Element]:
    """Yield each element named in `names` with its subtree. Its ancestors have no children."""
    encoding = read_encoding(path, find_declared_encoding)
    with open_text(path, encoding) as stream:
        builder = _SubtreeBuilder(path, root_names, names, with_text)
        yield from builder.iter_subtrees(iter(partial(stream.read, _CHUNK_LENGTH), ""), encoding)


def iter_text_elements(
    text: str, display_name: str, root_names: Sequence[str], names: Collection[str]
) -> Iterator[Element]:
    """Like `iter_elements`, for XML that is already decoded."""
    chunks = (text[start : start + _CHUNK_LENGTH] for start in range(0, len(text), _CHUNK_LENGTH))
    return _SubtreeBuilder(display_name, root_names, names, True).iter_subtrees(chunks, "utf-8")


class _SubtreeBuilder:
    def __init__(
        self, path: StrPath, root_names: Sequence[str], names: Collection[str], with_text: bool
    ) -> None:
        self._path, self._root_names, self._names = path, root_names, names
        self._with_text = with_text
        self._stack: list[Element] = []
        self._subtree_root: Element | None = None
        self._subtrees: list[Element] = []
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.specified_attributes = True
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.SkippedEntityHandler = self._reject_undeclared_entity
        parser.ExternalEntityRefHandler = self._reject_external_entity

    def iter_subtrees(self, chunks: Iterable[str], encoding: str) -> Iterator[Element]:
        line_number, byte_count = 1, 0
        try:
            for chunk in chunks:
                validate_decoded(chunk, encoding, self._path, line_number)
                line_number += chunk.count("\n")
                self._parser.Parse(data := chunk.encode(), False)
                byte_count += len(data)
                if (root := self._subtree_root) and byte_count - root.start > MAX_LINE_BYTES:
                    self._raise_error(f"<{root.name}> is larger than {MAX_LINE_BYTES >> 20} MiB")
                yield from self._subtrees
                self._subtrees.clear()
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            self._raise_error(f"not valid XML: {expat.ErrorString(error.code)}")
        yield from self._subtrees

    def _start_element(self, qualified_name: str, attributes: dict[str, str]) -> None:
        stack, parser = self._stack, self._parser
        name = qualified_name.rpartition(":")[2]
        if not stack and name not in self._root_names:
            self._raise_error(
                f"the root element is <{qualified_name}>, not <{self._root_names[0]}>"
            )
        if len(stack) >= MAX_DEPTH:
            self._raise_error(f"elements are nested more than {MAX_DEPTH} deep")
        parent = stack[-1] if stack else None
        element = Element(
            name,
            qualified_name,
            attributes,
            parent,
            [],
            parser.CurrentLineNumber,
            parser.CurrentByteIndex,
        )
        if self._subtree_root:
            stack[-1].children.append(element)
        elif name in self._names:
            self._subtree_root = element
            if self._with_text:
                parser.CharacterDataHandler = self._add_text
        stack.append(element)

    def _end_element(self, qualified_name: str) -> None:
        element = self._stack.pop()
        element.content_end = self._parser.CurrentByteIndex
        if element is self._subtree_root:
            self._subtrees.append(element)
            self._subtree_root = None
            self._parser.CharacterDataHandler = None
        elif self._subtree_root:
            element.parent = None  # Without a cycle, a subtree is freed as soon as it is consumed.

    def _add_text(self, text: str) -> None:
        self._stack[-1].children.append(text)

    def _reject_undeclared_entity(self, name: str, is_parameter_entity: bool) -> None:
        if not is_parameter_entity:
            self._raise_error(f"the entity &{name}; is not declared in the file")

    def _reject_external_entity(self, *identifiers: str | None) -> NoReturn:
        self._raise_error("external entities are not read")

    def _raise_error(self, reason: str) -> NoReturn:
        location = f"{get_display_name(self._path)}:{self._parser.CurrentLineNumber}"
        raise HeedfulError(f"{location}: {reason}") from None
