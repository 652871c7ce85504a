"""Inline tags in plain text, such as <b> or <g id="1">."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

_ATTRIBUTE = r"""\s+[^\s<>"'=/]+(?:\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s<>"']+?(?=/?>|\s)))?"""
_TAG = re.compile(rf"<(/?)([A-Za-z][\w:.-]*+|\d++)((?:{_ATTRIBUTE})*+)\s*(/?)>")
BLOCK_TAG_NAMES = frozenset(
    """address article aside blockquote body caption dd div dl dt figcaption figure footer h1 h2 h3
    h4 h5 h6 head header hr html item li list main nav ol option p para pre qt script section style
    table tbody td tfoot th thead title tr ul""".split()  # noqa: SIM905
)
LINE_BREAK_TAG_NAMES = frozenset({"br", "nl", "lb"})
# Without a partner or an attribute, any other name in angle brackets is text, as in `<file>`.
_UNPAIRED_TAG_NAMES = LINE_BREAK_TAG_NAMES | {"hr", "p", "li", "td", "tr", "qt", "html", "wbr"}


@dataclass(slots=True)
class Tag:
    """A tag at `text[start:end]`. `partner` is the index of the tag that it pairs with."""

    start: int
    end: int
    name: str  # in lower case
    is_closing: bool
    partner: int | None = None


@dataclass(frozen=True)
class Element:
    """A pair of tags around `text[start:end]`, or a standalone tag at `start`."""

    opening: str
    closing: str  # empty for a standalone tag
    start: int
    end: int
    parent: int | None  # the index of the enclosing pair


def find_tags(text: str) -> list[Tag]:
    """Return the tags of `text`. Only properly nested tags are partners.

    Something in angle brackets is a tag if it has a partner, a slash or an attribute with a value.
    So `List<String>` and `a<b and c>d` contain none.
    """
    matches = list(_TAG.finditer(text))
    tags = [Tag(*match.span(), match[2].lower(), bool(match[1])) for match in matches]
    stack: list[int] = []
    open_counts: Counter[str] = Counter()
    for index, (tag, match) in enumerate(zip(tags, matches, strict=True)):
        if not tag.is_closing and not match[4]:
            stack.append(index)
            open_counts[tag.name] += 1
        while tag.is_closing and tag.partner is None and open_counts[tag.name]:
            opening_index = stack.pop()
            open_counts[tags[opening_index].name] -= 1
            if tags[opening_index].name == tag.name:
                tag.partner, tags[opening_index].partner = opening_index, index
    new_indices: dict[int, int] = {}
    for index, (tag, match) in enumerate(zip(tags, matches, strict=True)):
        has_tag_syntax = match[1] or match[4] or "=" in match[3]
        is_known = tag.name in _UNPAIRED_TAG_NAMES and not match[3]
        if tag.partner is not None or has_tag_syntax or is_known:
            new_indices[index] = len(new_indices)
    for tag in tags:
        tag.partner = None if tag.partner is None else new_indices[tag.partner]
    return [tags[index] for index in new_indices]


def split_markup(line: str) -> tuple[str, list[Element]]:
    """Return `line` without its tags, and its elements in the order in which they open.

    A block tag or a line break between two words leaves a space.
    """
    tags = find_tags(line)
    parts, offsets = [], []
    cursor = length = 0
    last_character = ""
    for tag in tags:
        part, cursor = line[cursor : tag.start], tag.end
        last_character = part[-1:] or last_character
        is_separator = tag.name in BLOCK_TAG_NAMES or tag.name in LINE_BREAK_TAG_NAMES
        if is_separator and last_character.strip() and line[cursor : cursor + 1].strip():
            part, last_character = f"{part} ", " "
        parts.append(part)
        length += len(part)
        offsets.append(length)

    elements: list[Element] = []
    parents: list[int | None] = [None]
    for index, tag in enumerate(tags):
        markup, start = line[tag.start : tag.end], offsets[index]
        if tag.partner is None:
            elements.append(Element(markup, "", start, start, parents[-1]))
        elif tag.is_closing:
            parents.pop()
        else:
            closing = line[tags[tag.partner].start : tags[tag.partner].end]
            elements.append(Element(markup, closing, start, offsets[tag.partner], parents[-1]))
            parents.append(len(elements) - 1)
    return "".join([*parts, line[cursor:]]), elements


def insert_tags(text: str, tags: Iterable[tuple[int, str]]) -> str:
    """Insert each (offset, tag) into `text`, in the given order."""
    parts, cursor = [], 0
    for offset, tag in tags:
        parts += [text[cursor:offset], tag]
        cursor = max(cursor, offset)
    return "".join([*parts, text[cursor:]])
