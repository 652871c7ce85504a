"""Give a DOCX paragraph's formatting inline codes, and write a draft back as runs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from heedful.formats.inline_runs import merge_text
from heedful.formats.spliced_text import LETTER, RangeCopier
from heedful.formats.xml_tree import escape_text
from heedful.text.content import Content, InlineCode

_SPECIAL_CHARACTER = re.compile("([\n\t\u2011])")
_CHARACTER_ELEMENTS = {"\n": "br", "\t": "tab", "\u2011": "noBreakHyphen"}

# Literal XML, and ranges of the part.
type Markup = list[str | tuple[int, int]]


@dataclass(frozen=True, slots=True)
class RunFormat:
    """`opening` is a run's start tag and properties. Runs with equal keys look the same."""

    opening: str
    key: str
    is_code: bool = False


@dataclass(slots=True)
class Node:
    """A piece of a paragraph. An `object` stands for a word, and an `anchor` does not.

    `markup` is the whole node, or what precedes the `children` of a group. `text` is the text of a
    run, a field's instruction, or the id of a range.
    """

    kind: Literal["text", "break", "object", "anchor", "group"]
    name: str
    markup: Markup
    text: str = ""
    run_format: RunFormat | None = None
    closing: Sequence[str | tuple[int, int]] = ()
    children: Sequence[Node] = ()

    def iter_markup(self) -> Iterator[str | tuple[int, int]]:
        yield from self.markup
        for child in self.children:
            yield from child.iter_markup()
        yield from self.closing


def has_letters(nodes: Sequence[Node]) -> bool:
    for node in nodes:
        if (node.kind == "text" and LETTER.search(node.text)) or has_letters(node.children):
            return True
    return False


def _find_main_format(nodes: Sequence[Node], default: RunFormat) -> RunFormat:
    """Return the format of most of the text that lies directly among `nodes`."""
    lengths: Counter[str] = Counter()
    formats: dict[str, RunFormat] = {}
    for node in nodes:
        if node.kind == "text" and node.run_format:
            lengths[node.run_format.key] += len(node.text)
            formats.setdefault(node.run_format.key, node.run_format)
    # Unformatted text is the main format even if it is the shorter part of a sentence.
    return formats.get("") or (formats[lengths.most_common(1)[0][0]] if formats else default)


class ParagraphLayout:
    """`content` has a pair of codes for each group, and for each stretch in a secondary format."""

    __slots__ = ("_breaks", "_codes", "_edges", "_formats", "_main_format", "_prefix", "content")

    def __init__(self, nodes: Sequence[Node], namespace_prefix: str) -> None:
        self._prefix = namespace_prefix
        self._codes: dict[InlineCode, Sequence[str | tuple[int, int]]] = {}
        self._formats: dict[int, RunFormat] = {}
        self._breaks: list[Node] = []
        indices = [index for index, node in enumerate(nodes) if node.kind != "anchor"]
        start, end = indices[0], indices[-1] + 1
        self._edges = [
            [piece for node in edge for piece in node.markup]
            for edge in (nodes[:start], nodes[end:])
        ]
        self._main_format = _find_main_format(nodes, RunFormat(f"<{namespace_prefix}r>", ""))
        items: list[str | InlineCode] = []
        self._add_nodes(items, nodes[start:end], self._main_format)
        self.content = merge_text(items)

    def _create_code(
        self, name: str, markup: Markup, run_format: RunFormat | None = None
    ) -> InlineCode:
        """Return an opening code if it has a `run_format` for its text, else a standalone code."""
        index = len(self._formats)
        self._formats[index] = run_format or self._main_format
        code = InlineCode("open", index, f"<{name}>")
        code = code if run_format else InlineCode("standalone", index, f"<{name}/>")
        self._codes[code] = markup
        return code

    def _close_code(
        self, opening: InlineCode, markup: Sequence[str | tuple[int, int]]
    ) -> InlineCode:
        code = InlineCode("close", opening.index, f"</{opening.markup[1:]}")
        self._codes[code] = markup
        return code

    def _add_nodes(
        self, items: list[str | InlineCode], nodes: Sequence[Node], main_format: RunFormat
    ) -> None:
        for (kind, _), group in groupby(nodes, _get_merge_key):
            members = list(group)
            first = members[0]
            if kind == "text":
                text = "".join(node.text for node in members)
                if (
                    not first.run_format
                    or first.run_format.key == main_format.key
                    or text in ("", " ")
                ):
                    items.append(text)
                else:
                    opening = self._create_code("r", [], first.run_format)
                    items += [opening, text, self._close_code(opening, ())]
            elif kind == "break":
                self._breaks += members
                items += (node.text for node in members)
            elif kind == "group" and has_letters(first.children):
                group_format = _find_main_format(first.children, main_format)
                items.append(opening := self._create_code(first.name, first.markup, group_format))
                self._add_nodes(items, first.children, group_format)
                items.append(self._close_code(opening, first.closing))
            else:
                markup = [piece for node in members for piece in node.iter_markup()]
                items.append(self._create_code(first.name, markup))

    def render_draft(self, target: Content, copy: RangeCopier) -> str:
        pieces = list(self._edges[0])
        formats = [self._main_format]
        breaks = {
            character: [node for node in reversed(self._breaks) if node.text == character]
            for character in ("\n\t" if self._breaks else "")
        }
        for item in target:
            if isinstance(item, str):
                for text in filter(None, _SPECIAL_CHARACTER.split(item)):
                    is_source_break = breaks.get(text)
                    pieces += (
                        breaks[text].pop().markup
                        if is_source_break
                        else [self._render_run(text, formats[-1])]
                    )
                continue
            pieces += self._codes[item]
            if item.role == "open":
                formats.append(self._formats[item.index])
            elif item.role == "close":
                formats.pop()
        pieces += self._edges[1]
        return "".join(piece if isinstance(piece, str) else copy(*piece) for piece in pieces)

    def _render_run(self, text: str, run_format: RunFormat) -> str:
        prefix = self._prefix
        if text in _CHARACTER_ELEMENTS:
            content = f"<{prefix}{_CHARACTER_ELEMENTS[text]}/>"
        else:
            view = escape_text(text).encode().decode("latin-1")
            content = f'<{prefix}t xml:space="preserve">{view}</{prefix}t>'
        return f"{run_format.opening}{content}</{prefix}r>"


def _get_merge_key(node: Node) -> tuple[str, str | int]:
    """Adjacent nodes with equal keys form one stretch of text, or one code."""
    if node.kind == "text" and node.run_format:
        return node.kind, node.run_format.key
    return node.kind, id(node) if node.kind == "group" else ""
