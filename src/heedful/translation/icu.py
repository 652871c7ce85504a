"""The plural and select arguments of ICU MessageFormat."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heedful.text.tokens import Span

MAX_DEPTH = 8  # arguments that are nested deeper are copied
_ARGUMENT_START = re.compile(r"\{\s*[\w.]+\s*,\s*(?:plural|selectordinal|select)\s*,")
_SELECTOR = re.compile(r"\s*(?:offset:\s*\d+\s+)?(?:=\d+|[\w-]+)\s*\{")
_ARGUMENT_END = re.compile(r"\s*\}")
_BRACE = re.compile(r"''|'[{}][^']{0,200}'|[{}]")  # an apostrophe quotes a brace


class ChoiceArgument(NamedTuple):
    span: Span
    branches: list[Span]  # each without its braces


def iter_choice_arguments(text: str) -> Iterator[ChoiceArgument]:
    """Yield the outermost well-formed plural and select arguments of `text`."""
    starts = list(_ARGUMENT_START.finditer(text)) if "{" in text else []
    closing_offsets = _match_braces(text) if starts else {}
    cursor = 0
    for start in starts:
        if start.start() < cursor:
            continue
        branches, offset = [], start.end()
        while (selector := _SELECTOR.match(text, offset)) and selector.end() - 1 in closing_offsets:
            branches.append((selector.end(), closing_offsets[selector.end() - 1]))
            offset = branches[-1][1] + 1
        if branches and (end := _ARGUMENT_END.match(text, offset)):
            cursor = end.end()
            yield ChoiceArgument((start.start(), cursor), branches)


def remove_choice_syntax(text: str) -> str:
    """Replace each plural or select argument by its branches, one on each line."""
    for _ in range(MAX_DEPTH):
        parts, cursor = [], 0
        for (start, end), branches in iter_choice_arguments(text):
            parts += [text[cursor:start], *(text[slice(*branch)] for branch in branches)]
            cursor = end
        text = "\n".join([*parts, text[cursor:]])
    return text


def _match_braces(text: str) -> dict[int, int]:
    closing_offsets, stack = {}, []
    for match in _BRACE.finditer(text):
        if match[0] == "{":
            stack.append(match.start())
        elif match[0] == "}" and stack:
            closing_offsets[stack.pop()] = match.start()
    return closing_offsets
