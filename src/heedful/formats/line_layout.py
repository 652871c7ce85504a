"""Divide a translation over the lines or cues of its source, in proportion to their lengths."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from heedful.text.content import Content, InlineCode
from heedful.text.tokens import UNSPACED, Span, compile_pattern

_SPACE = re.compile(r"(?<=\S) (?=\S)")
_SPACE_OR_UNSPACED_BOUNDARY = rf"{_SPACE.pattern}|(?<=[{UNSPACED}、。，！？])(?=[{UNSPACED}「（])"
_CLAUSE_PUNCTUATION = frozenset(",;:.!?…、。，！？")
_PUNCTUATION_BONUS = 0.25  # relative to the mean length of a part


def divide_content(
    content: Content, source_lengths: Sequence[int], is_subtitle: bool = False
) -> list[Content]:
    """Return a non-empty part for each of `source_lengths`, or fewer if there are too few words.

    A cut replaces a space. In a subtitle it may also fall inside a script without spaces, and it
    prefers to follow punctuation. A pair of codes may open and close in different parts.
    """
    if len(source_lengths) < 2:
        return [content]
    text = "".join(map(_get_visible_text, content))
    pattern = compile_pattern(_SPACE_OR_UNSPACED_BOUNDARY) if is_subtitle else _SPACE
    candidates = [match.span() for match in pattern.finditer(text)]
    cut_count = min(len(source_lengths) - 1, len(candidates))
    scale = len(text) / max(sum(source_lengths), 1)
    bonus = is_subtitle * _PUNCTUATION_BONUS * len(text) / len(source_lengths)
    cuts: list[Span] = []
    first_index = 0
    for source_offset in accumulate(source_lengths[:cut_count]):
        ideal = source_offset * scale
        last_index = len(candidates) - (cut_count - len(cuts))
        low = bisect_left(candidates, (ideal - bonus,), first_index, last_index)
        high = bisect_left(candidates, (ideal + bonus,), low, last_index)
        _, best_index = min(
            (abs(start - ideal) - bonus * (text[start - 1] in _CLAUSE_PUNCTUATION), index)
            for index in range(max(low - 1, first_index), high + 1)
            for start, _ in [candidates[index]]
        )
        cuts.append(candidates[best_index])
        first_index = best_index + 1
    return _cut_content(content, cuts)


def _get_visible_text(item: str | InlineCode) -> str:
    return item if isinstance(item, str) else "\ufffc" * (item.role == "standalone")


def _cut_content(content: Content, cuts: Sequence[Span]) -> list[Content]:
    parts: list[list[str | InlineCode]] = [[]]
    remaining_cuts, offset = list(reversed(cuts)), 0
    for item in content:
        end = offset + len(_get_visible_text(item))
        if isinstance(item, str):
            position = 0
            while remaining_cuts and remaining_cuts[-1][0] < end:
                cut_start, cut_end = remaining_cuts.pop()
                parts[-1].append(item[position : cut_start - offset])
                parts.append([])
                position = cut_end - offset
            item = item[position:]
        elif item.role == "open" and remaining_cuts and remaining_cuts[-1] == (offset, offset):
            remaining_cuts.pop()
            parts.append([])
        parts[-1].append(item)
        offset = end
    return [tuple(filter(None, part)) for part in parts]
