"""From the tokens of a markup language to a unit's content, and from its draft back to tokens."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from heedful.formats.line_layout import divide_content
from heedful.formats.spliced_text import LETTER, LINE_ENDING, RangeCopier
from heedful.text.content import Content, InlineCode

# Named groups of a pattern for `tokenize_text`: irregular whitespace, and template expressions.
SPACE_PATTERN = r"(?P<space>[ \t\n\r\f]{2,}|[\t\n\r\f])"
TEMPLATE_PATTERN = (
    r"(?P<boundary>\{%(?:[^%{]|%(?!\})|\{(?!%))*+%\}|\{\{[<%#/][^{}]*+\}\})"
    r"|(?P<standalone>\{\{\{?[^{}]*+\}\}\}?)"
)
_DRAFT_WHITESPACE = re.compile(r"[\0-\x20\x7f-\x9f\u2028\u2029\ufffe\uffff]+")
_IRREGULAR_DRAFT_WHITESPACE = re.compile(r"[\0-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]|  ")
_NOTE_MARK_NAMES = ("a", "sub", "sup")
_MAX_NOTE_MARK_TOKENS = 8
_EDGE_ROLES = ("space", "break", "anchor")

type Role = Literal["text", "space", "break", "open", "close", "standalone", "anchor", "boundary"]
_ROLES_BY_NAME: Mapping[str, Role] = {
    role: role for role in ("space", "standalone", "anchor", "boundary")
}


class Token(NamedTuple):
    """A range of the file. `value` is the decoded text, or the name of a tag.

    A `space` is insignificant whitespace, and a `break` is a hard line break. A `standalone` token
    stands for a word. An `anchor` does not: anchors keep their order, and those at the edges of a
    run stay outside it. No run crosses a `boundary`.
    """

    role: Role
    start: int
    end: int
    value: str = ""


def merge_text(items: Iterable[str | InlineCode]) -> Content:
    """Join adjacent strings, and drop empty ones."""
    content: list[str | InlineCode] = []
    for item_type, group in groupby(filter(None, items), type):
        members = list(group)
        content += ["".join(map(str, members))] if item_type is str else members
    return tuple(content)


def tokenize_text(
    markup: str, offset: int, pattern: re.Pattern[str], decode: Callable[[str], str]
) -> list[Token]:
    """Split character data at `offset`. A group of `pattern` is named after a role, or `ROLE_x`."""
    tokens: list[Token] = []

    def add_text(start: int, end: int) -> None:
        if start < end and markup[start] == " ":
            tokens.append(Token("space", offset + start, offset + (start := start + 1)))
        text_end = end - (markup[end - 1 : end] == " ")
        if start < text_end:
            value = decode(markup[start:text_end])
            tokens.append(Token("text", offset + start, offset + text_end, value))
        if start < text_end < end:
            tokens.append(Token("space", offset + text_end, offset + end))

    position = 0
    for match in pattern.finditer(markup):
        add_text(position, match.start())
        role = _ROLES_BY_NAME[str(match.lastgroup).partition("_")[0]]
        tokens.append(Token(role, offset + match.start(), offset + match.end(), "x"))
        position = match.end()
    add_text(position, len(markup))
    return tokens


@dataclass(slots=True)
class InlineRun:
    """The text of one block. `line_lengths` has one more item than `soft_breaks`."""

    start: int
    end: int
    content: Content = ()
    codes: dict[InlineCode, Token] = field(default_factory=dict)
    hard_breaks: list[Token] = field(default_factory=list)
    soft_breaks: list[Token] = field(default_factory=list)
    line_lengths: list[int] = field(default_factory=lambda: [0])

    def normalize_draft(self, target: Content) -> Content:
        """Collapse whitespace and control characters, keeping as many breaks as the source has."""
        remaining_breaks = len(self.hard_breaks)

        def replace_whitespace(match: re.Match[str]) -> str:
            nonlocal remaining_breaks
            break_count = min(match[0].count("\n"), remaining_breaks)
            remaining_breaks -= break_count
            return "\n" * break_count or " "

        items = [
            _DRAFT_WHITESPACE.sub(replace_whitespace, item)
            if isinstance(item, str) and _IRREGULAR_DRAFT_WHITESPACE.search(item)
            else item
            for item in target
        ]
        if isinstance(items[0], str):
            items[0] = items[0].lstrip(" \n")
        if isinstance(items[-1], str):
            items[-1] = items[-1].rstrip(" \n")
        anchors = (code for code, token in self.codes.items() if token.role == "anchor")
        return merge_text(
            item if isinstance(item, str) or self.codes[item].role != "anchor" else next(anchors)
            for item in self._unnest_links(items)
        )

    def _unnest_links(self, items: list[str | InlineCode]) -> Iterator[str | InlineCode]:
        """Move a link that a draft has inside another link to the end of that link."""
        depth = 0
        nested_codes: list[InlineCode] = []
        for item in items:
            if isinstance(item, str) or item.role == "standalone" or self.codes[item].value != "a":
                yield item
                continue
            depth += item.role == "open"
            if depth > 1:
                nested_codes.append(item)
            else:
                yield item
                yield from sorted(nested_codes, key=lambda code: code.index)
                nested_codes.clear()
            depth -= item.role == "close"

    def resolve_draft(self, target: Content) -> list[str | Token]:
        """Return the literal text of a draft, with the tokens of its codes and line breaks."""
        pieces: list[str | Token] = []
        hard_breaks, soft_breaks = iter(self.hard_breaks), iter(self.soft_breaks)
        for line in divide_content(self.normalize_draft(target), self.line_lengths):
            if pieces:
                pieces.append(next(soft_breaks))
            for item in line:
                if not isinstance(item, str):
                    pieces.append(self.codes[item])
                    continue
                for index, text in enumerate(item.split("\n")):
                    pieces += [next(hard_breaks), text] if index else [text]
        return [piece for piece in pieces if piece != ""]

    def render_draft(
        self, target: Content, copy: RangeCopier, escape: Callable[[str], str] = str
    ) -> str:
        """Return the markup of a draft, in a format whose escapes do not depend on context."""
        return "".join(
            escape(piece) if isinstance(piece, str) else copy(piece.start, piece.end)
            for piece in self.resolve_draft(target)
        )


def pair_tokens(tokens: Sequence[Token]) -> list[Token]:
    """Turn unpaired tags, and pairs that enclose nothing but anchors, into anchors.

    A footnote's mark becomes one standalone token.
    """
    paired: list[Token] = []
    open_indices: list[int] = []
    open_counts: Counter[str] = Counter()
    last_content_index = -1
    for token in tokens:
        if token.role == "open":
            open_indices.append(len(paired))
            open_counts[token.value] += 1
        elif token.role == "close" and not open_counts[token.value]:
            token = token._replace(role="anchor")
        elif token.role == "close":
            while (opening := paired[index := open_indices.pop()]).value != token.value:
                open_counts[opening.value] -= 1
                paired[index] = opening._replace(role="anchor")
            open_counts[token.value] -= 1
            if last_content_index < index:
                del paired[index:]
                token = Token("anchor", opening.start, token.end, token.value)
            elif token.value in _NOTE_MARK_NAMES and _is_note_mark(
                paired[index : index + _MAX_NOTE_MARK_TOKENS]
            ):
                del paired[index:]
                token = Token("standalone", opening.start, token.end, token.value)
                last_content_index = index
        elif token.role != "anchor":
            last_content_index = len(paired)
        paired.append(token)
    for index in open_indices:
        paired[index] = paired[index]._replace(role="anchor")
    return paired


def _is_note_mark(tokens: Sequence[Token]) -> bool:
    """Return whether the content of a pair is a mark without letters or spaces, such as `[12]`."""
    roles = {token.role for token in tokens}
    is_unbroken = len(tokens) < _MAX_NOTE_MARK_TOKENS and roles.isdisjoint(("space", "break"))
    has_mark = "text" in roles or any(token.value in _NOTE_MARK_NAMES for token in tokens[1:])
    return is_unbroken and has_mark and not has_letters(tokens)


def has_letters(tokens: Sequence[Token]) -> bool:
    return any(token.role == "text" and LETTER.search(token.value) for token in tokens)


def build_run(text: str, tokens: Sequence[Token]) -> InlineRun:
    """Return the run of `tokens`, which have letters and come from `pair_tokens`."""
    first, last = 0, len(tokens) - 1
    while tokens[first].role in _EDGE_ROLES:
        first += 1
    while tokens[last].role in _EDGE_ROLES:
        last -= 1
    run = InlineRun(tokens[first].start, tokens[last].end)
    items: list[str | InlineCode] = []
    open_indices: list[int] = []
    code_count, follows_space = 0, False
    for position in range(first, last + 1):
        role, start, end, value = token = tokens[position]
        if role == "text":
            items.append(value)
            run.line_lengths[-1] += len(value)
            follows_space = False
        elif role == "space":
            if follows_space or tokens[position + 1].role == "break":
                continue
            items.append(" ")
            follows_space = True
            if run.line_lengths[-1] and LINE_ENDING.search(text, start, end):
                run.soft_breaks.append(token)
                run.line_lengths.append(0)
        elif role == "break":
            items.append("\n")
            follows_space = True
            following = tokens[position + 1]
            run.hard_breaks.append(
                token._replace(end=following.end) if following.role == "space" else token
            )
        else:
            if role == "close":
                code = InlineCode("close", open_indices.pop(), f"</{value}>")
            elif role == "open":
                code = InlineCode("open", code_count, f"<{value}>")
                open_indices.append(code_count)
            else:
                code = InlineCode("standalone", code_count, f"<{value}/>")
                run.line_lengths[-1] += 1
                follows_space = False
            code_count += role != "close"
            run.codes[code] = token
            items.append(code)
    if len(run.line_lengths) > 1 and not run.line_lengths[-1]:
        del run.line_lengths[-1], run.soft_breaks[-1]
    run.content = merge_text(items)
    return run
