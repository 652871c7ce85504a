"""Cut text with inline codes into parts, and join parts into a segment with valid codes."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count, groupby

from heedful.text.content import Content, InlineCode, get_plain_text
from heedful.text.tokens import get_unspaced_script

_LINE_WHITESPACE = re.compile(r"[^\S\u00a0\u202f]+")


def split_content(content: Content, offsets: Iterable[int]) -> list[Content]:
    """Cut before each of `offsets` in the plain text. Only a closing code stays before a cut."""
    parts: list[list[str | InlineCode]] = [[]]
    remaining, position = sorted(offsets, reverse=True), 0
    for item in content:
        if isinstance(item, InlineCode):
            if remaining and remaining[-1] == position and item.role != "close":
                remaining.pop()
                parts.append([])
            parts[-1].append(item)
            continue
        start = 0
        while remaining and remaining[-1] < position + len(item):
            end = remaining.pop() - position
            parts[-1].append(item[start:end])
            parts.append([])
            start = end
        parts[-1].append(item[start:])
        position += len(item)
    return [tuple(filter(None, part)) for part in parts]


def join_contents(parts: Sequence[Content]) -> Content:
    """Join `parts` with single spaces, and number their codes from 0.

    A code whose partner is in none of `parts` becomes standalone.
    """
    items: list[str | InlineCode] = []
    open_positions: dict[int, int] = {}
    indices, previous_text = count(), ""
    for part in parts:
        last_character = previous_text[-1:]
        if (
            last_character.strip()
            and last_character not in "。！？」』）"
            and not get_unspaced_script(last_character)
        ):
            items.append(" ")
        previous_text = get_plain_text(part)
        for item in part:
            if isinstance(item, str):
                items.append(item)
            elif item.role == "close" and item.index in open_positions:
                position = open_positions.pop(item.index)
                opening = items[position]
                assert isinstance(opening, InlineCode)
                items[position] = replace(opening, role="open")
                items.append(replace(item, index=opening.index))
            else:
                if item.role == "open":
                    open_positions[item.index] = len(items)
                items.append(replace(item, role="standalone", index=next(indices)))
    content: list[str | InlineCode] = []
    for is_text, group in groupby(items, lambda item: isinstance(item, str)):
        run = list(group)
        content += [_LINE_WHITESPACE.sub(" ", "".join(map(str, run)))] if is_text else run
    for position, strip in (0, str.lstrip), (-1, str.rstrip):
        if content and isinstance(edge := content[position], str):
            content[position] = strip(edge)
    return tuple(filter(None, content))


def match_codes_by_markup(source: Content, target: Content) -> Content:
    """Give the nth code of `target` with some markup the index of the nth such code of `source`."""
    candidates: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
    for item in source:
        if isinstance(item, InlineCode):
            candidates[item.role, item.markup].append(item.index)
    new_indices: dict[int, int] = {}
    for item in target:
        if isinstance(item, InlineCode) and item.role != "close":
            queue = candidates[item.role, item.markup]
            new_indices[item.index] = queue.popleft() if queue else len(source) + item.index
    return tuple(
        item if isinstance(item, str) else replace(item, index=new_indices[item.index])
        for item in target
    )
