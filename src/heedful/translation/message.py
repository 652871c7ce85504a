"""Parse a message into the blocks of text to translate and the layout around them."""

import re
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from heedful.text.content import Content
from heedful.text.markup import Element
from heedful.text.subwords import NO_BREAK_SPACES
from heedful.text.tokens import normalize_nfc
from heedful.translation import protected_spans
from heedful.translation.accelerators import Accelerator, is_accelerated, remove_accelerator
from heedful.translation.icu import MAX_DEPTH, iter_choice_arguments
from heedful.translation.markers import MARKER, MARKER_RANGE, MarkerTable, ProtectedSpan, SpanKind

_MIN_WRAPPED_LINE_LENGTH = 40  # a shorter line was not broken for its length
_MAX_ACCELERATED_LENGTH = 200
_LIST_MARK = re.compile(r"[-*+•·–—#|]{1,6}")
_TOKEN = re.compile(
    rf"\s+|[{MARKER_RANGE}]|{_LIST_MARK.pattern}(?= )"
    rf"|[^\s{MARKER_RANGE}]++(?: [^\s{MARKER_RANGE}]++)*+"
)
_WRAPPED_SPAN = re.compile(f"[{MARKER_RANGE}]{{3,}}")
_SPACE_KINDS = (SpanKind.SPACE, SpanKind.LINE_BREAK)


@dataclass(slots=True, eq=False)
class Block:
    """Text that is translated independently of its neighbours.

    `text` is in NFC and single-spaced. It has a marker for each protected span, and no tags or
    accelerator. `spacing` has each (offset, original) where a space replaces other whitespace,
    such as the line break of a wrapped sentence. `original` is the block before these changes.
    """

    text: str
    original: str
    elements: list[Element] = field(default_factory=list)
    spacing: list[tuple[int, str]] = field(default_factory=list)
    accelerator: Accelerator | None = None


type Layout = list[str | Block]


@dataclass(slots=True)
class Message:
    """`choices` has the layout of each ICU plural or select argument by marker, innermost first."""

    table: MarkerTable
    layout: Layout = field(default_factory=list)
    choices: dict[str, Layout] = field(default_factory=dict)

    def iter_parts(self) -> Iterator[str | Block]:
        """Yield the layout, and then the blocks of ICU branches with a space before each."""
        yield from self.layout
        for layout in self.choices.values():
            for part in layout:
                yield from (" ", part) if isinstance(part, Block) else ()

    @property
    def blocks(self) -> list[Block]:
        return [part for part in self.iter_parts() if isinstance(part, Block)]


def parse_message(
    content: Content,
    vocabulary: Container[str],
    syntax: Collection[str] = (),
    table: MarkerTable | None = None,
    keeps_no_break_spaces: bool = False,
) -> Message:
    """`vocabulary` has the language's known words in lower case. Pass a `table` to share it.

    A model reads a no-break space as a space, but learns to write it: `keeps_no_break_spaces`.
    """
    message = Message(MarkerTable() if table is None else table)
    if (
        len(content) == 1
        and isinstance(text := content[0], str)
        and protected_spans.is_plain_text(text)
    ):
        message.layout.append(Block(normalize_nfc(text), text))
        return message
    text = protected_spans.mark_inline_codes(content, message.table)
    text = protected_spans.mark_tags(text, message.table)
    message.layout = _Parser(message, vocabulary, syntax, keeps_no_break_spaces).parse_text(text, 0)
    return message


class _Parser:
    """A token is a run of whitespace, a marker, or single-spaced words."""

    def __init__(
        self,
        message: Message,
        vocabulary: Container[str],
        syntax: Collection[str],
        keeps_no_break_spaces: bool,
    ) -> None:
        self.keeps_no_break_spaces = keeps_no_break_spaces
        self.message, self.table, self.syntax = message, message.table, syntax
        self.is_accelerated = partial(is_accelerated, vocabulary=vocabulary)

    def parse_text(self, text: str, depth: int) -> Layout:
        if depth < MAX_DEPTH:
            text = self._mark_choices(text, depth)
        text = protected_spans.mark_protected_spans(
            text, self.table, self.syntax, self.is_accelerated
        )
        tokens = self._tokenize_text(_WRAPPED_SPAN.sub(self._merge_wrapped_spans, text))
        is_boundary = self._find_boundaries(tokens)
        layout: Layout = []
        for is_literal, indices in groupby(range(len(tokens)), is_boundary.__getitem__):
            run = [tokens[index] for index in indices]
            layout += ["".join(run)] if is_literal else self._split_edges(run)
        return [part for part in layout if part]

    def _mark_choices(self, text: str, depth: int) -> str:
        parts, cursor = [], 0
        for (start, end), branches in iter_choice_arguments(text):
            parts.append(text[cursor:start])
            layout: Layout = []
            cursor = start
            for branch_start, branch_end in branches:
                layout.append(text[cursor:branch_start])
                layout += self.parse_text(text[branch_start:branch_end], depth + 1)
                cursor = branch_end
            layout.append(text[cursor:end])
            marker = self.table.add_unique(ProtectedSpan(SpanKind.LITERAL, text[start:end]))
            self.message.choices[marker] = layout
            parts.append(marker)
            cursor = end
        text = "".join([*parts, text[cursor:]])
        return text.replace("#", self.table.add_span(SpanKind.NUMBER, "#")) if depth else text

    def _merge_wrapped_spans(self, match: re.Match[str]) -> str:
        """Make one span of a pair of tags around nothing but a span, as in `<b>%s</b>`."""
        stack: list[str] = []
        for marker in match[0]:
            stack.append(marker)
            is_wrapped = len(stack) > 2 and self.table[marker].partner == stack[-3]
            is_inline = is_wrapped and self.table[marker].kind is SpanKind.CLOSING_TAG
            if is_inline and self.table[stack[-2]].kind in (SpanKind.LITERAL, SpanKind.NUMBER):
                stack[-3:] = [self.table.add_span(SpanKind.LITERAL, "".join(stack[-3:]))]
        return "".join(stack)

    def _is_space(self, token: str) -> bool:
        return token[0].isspace() or self.table.get_kind(token[0]) in _SPACE_KINDS

    def _tokenize_text(self, text: str) -> list[str]:
        tokens: list[str] = []
        for is_space, group in groupby(_TOKEN.findall(text), self._is_space):
            run = list(group)
            tokens += ["".join(run)] if is_space else run
        return tokens

    def _find_boundaries(self, tokens: list[str]) -> list[bool]:
        """Mark block tags, hard line breaks, column gaps, and pairs of tags that cross any."""
        is_boundary, line_length, has_words = [], 0, False
        has_line_breaks = "\n" in "".join(tokens)
        for index, token in enumerate(tokens):
            is_end = self.table.get_kind(token[0]) is SpanKind.BOUNDARY
            if token != " " and self._is_space(token) and 0 < index < len(tokens) - 1:
                is_end = self._is_hard_space(tokens, index, line_length, has_words)
            is_boundary.append(is_end)
            has_words = not is_end and (has_words or any(map(str.isalpha, token)))
            if has_line_breaks:
                line_length += len(self.table.expand_without_tags(token))
                line_length *= "\n" not in token
        self._mark_crossing_pairs(tokens, is_boundary)
        return is_boundary

    def _mark_crossing_pairs(self, tokens: list[str], is_boundary: list[bool]) -> None:
        """Make a boundary of each paired tag that does not nest properly within one block."""
        open_indices: list[int] = []
        for index, token in enumerate(tokens):
            kind = self.table.get_kind(token[0])
            if kind is SpanKind.OPENING_TAG:
                open_indices.append(index)
            elif kind is SpanKind.CLOSING_TAG:
                is_boundary[index] = (
                    not open_indices or tokens[open_indices[-1]] != self.table[token].partner
                )
                if not is_boundary[index]:
                    open_indices.pop()
            while open_indices and (is_boundary[index] or index == len(tokens) - 1):
                is_boundary[open_indices.pop()] = True

    def _is_hard_space(
        self, tokens: list[str], index: int, line_length: int, has_words: bool
    ) -> bool:
        before, space, after = tokens[index - 1][-1], tokens[index], tokens[index + 1][0]
        marker_breaks = [self.table.get_kind(character) for character in space]
        break_count = marker_breaks.count(SpanKind.LINE_BREAK) + max(map(space.count, "\r\n"))
        if not break_count:
            is_column_gap = "\t" in space or space.count(" ") > 2
            return is_column_gap or ("  " in space and not (has_words and before not in ".:!?"))
        is_wrapped = line_length >= _MIN_WRAPPED_LINE_LENGTH or "\n" not in space
        next_gap = "".join(tokens[index + 2 : index + 3])
        is_table_row = " " not in tokens[index + 1] and "  " in next_gap and "\n" not in next_gap
        continues = has_words and after.islower() and before not in ".:!?;" and not is_table_row
        return not (break_count == 1 and is_wrapped and continues)

    def _split_edges(self, tokens: list[str]) -> Layout:
        """Separate the whitespace, list marks and enclosing tags at the edges of a block."""
        start, end = 0, len(tokens)
        while start < end:
            first, last = tokens[start], tokens[end - 1]
            is_list_mark = _LIST_MARK.fullmatch(first) and tokens[start + 1 : start + 2] == [" "]
            if self._is_space(first) or is_list_mark:
                start += 1
            elif self._is_space(last):
                end -= 1
            elif self.table.get_kind(first[0]) and self.table[first].partner == last:
                start, end = start + 1, end - 1
            else:
                break
        block = self._build_block(tokens[start:end])
        return ["".join(tokens[:start]), block, "".join(tokens[end:])]

    def _build_block(self, tokens: list[str]) -> Block | str:
        """Return a block, or the tokens as they are if they contain nothing to translate."""
        block = Block("", "".join(tokens))
        kinds = [self.table.get_kind(token[0]) for token in tokens]
        has_accelerator = (
            kinds.count(SpanKind.ACCELERATED_WORD) == 1
            and len(block.original) <= _MAX_ACCELERATED_LENGTH
        )
        parts: list[str] = []
        open_elements: list[int] = []
        length, space, pending_tags = 0, "", []
        for index, (token, kind) in enumerate(zip(tokens, kinds, strict=True)):
            if self._is_space(token):
                space += token
                continue
            if kind is SpanKind.OPENING_TAG:
                is_adjacent = index and kinds[index - 1] is SpanKind.CLOSING_TAG
                if is_adjacent and "".join(tokens[index + 1 : index + 2])[:1].isupper():
                    space = " "  # as between the items of a menu path
                pending_tags.append(token)
                continue
            if kind is SpanKind.STANDALONE_TAG and self._touches_word(tokens, index):
                pending_tags.append(token)
                continue
            if kind is SpanKind.SYMBOL and parts and parts[-1][-1:].isalpha() and not pending_tags:
                self._open_elements(block, [token], length, open_elements, space)
                space = ""  # an emoji follows its word, and is no part of the sentence
                continue
            if kind is SpanKind.ACCELERATED_WORD and has_accelerator:
                token, block.accelerator = remove_accelerator(str(self.table[token].content))
            is_closing = kind is SpanKind.CLOSING_TAG
            if space and length and token and not is_closing:
                is_no_break = len(space) == 1 and space in NO_BREAK_SPACES
                if space != " " and not is_no_break:
                    block.spacing.append((length, space))
                parts.append(space if is_no_break and self.keeps_no_break_spaces else " ")
                length += 1
            space = space if is_closing or not token else ""
            self._open_elements(block, pending_tags, length, open_elements)
            if is_closing:
                element = block.elements[element_index := open_elements.pop()]
                block.elements[element_index] = Element(
                    element.opening, token, element.start, length, element.parent
                )
            else:
                parts.append(normalize_nfc(token))
                length += len(parts[-1])
        self._open_elements(block, pending_tags, length, open_elements)
        block.text = "".join(parts)
        return block if any(map(str.isalpha, block.text)) else block.original

    def _open_elements(
        self,
        block: Block,
        markers: list[str],
        offset: int,
        open_elements: list[int],
        prefix: str = "",
    ) -> None:
        for marker in markers:
            parent = open_elements[-1] if open_elements else None
            if self.table[marker].kind is SpanKind.OPENING_TAG:
                open_elements.append(len(block.elements))
            block.elements.append(Element(prefix + marker, "", offset, offset, parent))
        markers.clear()

    def _touches_word(self, tokens: list[str], index: int) -> bool:
        """A standalone tag that touches a word is formatting. Any other stands for a word."""
        neighbors = "".join(tokens[max(index - 1, 0) : index])[-1:]
        neighbors += "".join(tokens[index + 1 : index + 2])[:1]
        return any(
            character.lower() != character.upper() and not MARKER.match(character)
            for character in neighbors
        )
