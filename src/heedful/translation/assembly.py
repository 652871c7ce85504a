"""Put the tags, whitespace and accelerator of a source block into its translation."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import pairwise

from heedful.links.projection import project_tags
from heedful.text.content import Content
from heedful.text.tokens import Sentence
from heedful.translation.accelerators import insert_accelerator
from heedful.translation.markers import MARKER_RANGE, MarkerTable, SpanKind
from heedful.translation.message import Block, Layout, Message

_QUOTING_APOSTROPHE = re.compile(rf"(?<=[^\W\d_])'(?=[{MARKER_RANGE}]|$)")


def restore_block(
    block: Block, target: str, links: Iterable[tuple[int, int]], table: MarkerTable
) -> str:
    """`links` join the words of `block.text` and `target`. They are read only if there are tags."""
    if block.elements:
        source = Sentence.from_raw_text(block.text)
        target = project_tags(source, block.elements, Sentence.from_raw_text(target), links).output
        target = _close_gaps_between_tags(block, target, table)
    if block.spacing:
        target = _restore_spacing(block, target)
    if block.accelerator:
        target = insert_accelerator(target, block.accelerator)
    return target


def _close_gaps_between_tags(block: Block, target: str, table: MarkerTable) -> str:
    adjacent = {
        first + second
        for first, second in pairwise(block.original)
        if table.get_kind(first) is SpanKind.CLOSING_TAG
    }
    return re.sub(
        f"(?<=([{MARKER_RANGE}])) (?=([{MARKER_RANGE}]))",
        lambda match: "" if match[1] + match[2] in adjacent else " ",
        target,
    )


def _restore_spacing(block: Block, target: str) -> str:
    """Put each irregular space at the same relative position, replacing the nearest space."""
    spaces = [match.span() for match in re.finditer(" ", target)]
    if len(spaces) < len(block.spacing) and not any(map(str.islower, target)):
        spaces = [(offset, offset) for offset in range(1, len(target))]  # an unspaced script
    parts, cursor, first_free = [], 0, 0
    for number, (offset, original) in enumerate(block.spacing):
        start = end = len(target)
        if first_free < len(spaces):
            ideal = offset * len(target) / len(block.text)
            last_free = max(len(spaces) - (len(block.spacing) - number), first_free)
            index = bisect_left(spaces, (ideal,), first_free, last_free)
            if index > first_free and ideal - spaces[index - 1][0] < spaces[index][0] - ideal:
                index -= 1
            (start, end), first_free = spaces[index], index + 1
        elif original.strip(" "):  # keep a line break, but not at the message's edge
            start = end = max(cursor, len(target) - 1)
        else:
            continue
        parts += [target[cursor:start], original]
        cursor = end
    return "".join([*parts, target[cursor:]])


def assemble_message(message: Message, targets: Mapping[Block, str]) -> Content:
    """Return the message with `targets` in place of its blocks. Other blocks stay as they are."""

    def join_layout(layout: Layout) -> str:
        return "".join(part if isinstance(part, str) else get_target(part) for part in layout)

    def get_target(block: Block) -> str:
        target = targets.get(block, block.original)
        if message.choices and not _QUOTING_APOSTROPHE.search(block.original):
            return _QUOTING_APOSTROPHE.sub("''", target)  # in ICU, '{ would quote the brace
        return target

    for marker, layout in message.choices.items():
        message.table[marker].content = join_layout(layout)
    return message.table.expand_markers(join_layout(message.layout))
