"""Placeholders take protected spans, rare names and glossary terms past a model.

The source has a placeholder token for each. The search must generate as many, and each is filled
from the source placeholder that it attends to.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from heedful.text.subwords import PLACEHOLDER_TOKEN
from heedful.text.tokens import compile_pattern
from heedful.translation.format_specifiers import find_specifiers
from heedful.translation.glossary import Glossary
from heedful.translation.markers import MARKER, MarkerTable
from heedful.translation.word_statistics import WORD_UNIT, WordStatistics

_NAME_SEPARATORS = ("", " ", "-", "'", "’", "/")


class Placeholder(NamedTuple):
    """Stands for `text[start:end]`, and is filled with `replacement`.

    Positional placeholders, such as `%s`, must keep their order.
    """

    start: int
    end: int
    replacement: str
    is_positional: bool = False
    is_term: bool = False

    def shift_span(self, offset: int) -> Placeholder:
        return self._replace(start=self.start + offset, end=self.end + offset)


def find_markers(text: str) -> list[Placeholder]:
    return [Placeholder(*match.span(), match[0]) for match in MARKER.finditer(text)]


def find_placeholders(
    text: str, statistics: WordStatistics, glossary: Glossary, table: MarkerTable
) -> list[Placeholder]:
    """Return the placeholders of `text` in order. The words of a full name share one."""
    if not glossary and not any(map(statistics.has_copied_unit, text.split())):
        return []
    matches = list(compile_pattern(f"{MARKER.pattern}|{WORD_UNIT}").finditer(text))
    units = [table.expand_without_tags(match[0]) if glossary else "" for match in matches]
    placeholders: list[Placeholder] = []
    index, follows_name = 0, False
    while index < len(matches):
        start, end = matches[index].span()
        is_marker = bool(MARKER.match(text, start))
        term = glossary.match_term(units, index) if glossary and units[index] else None
        if term and table.is_word_sequence(text[start : matches[term[0] - 1].end()]):
            index, follows_name = term[0], False
            placeholders.append(Placeholder(start, matches[index - 1].end(), term[1], is_term=True))
            continue
        if is_marker or statistics.is_copied(matches[index][0]):
            if (
                follows_name
                and not is_marker
                and text[placeholders[-1].end : start] in _NAME_SEPARATORS
            ):
                start = placeholders.pop().start
            is_positional = is_marker and bool(
                find_specifiers(table.expand_without_tags(text[start:end]), ["c"])[0]
            )
            placeholders.append(Placeholder(start, end, text[start:end], is_positional))
            follows_name = not is_marker
        index += 1
    return placeholders


def mask_placeholders(text: str, placeholders: Iterable[Placeholder]) -> str:
    parts, cursor = [], 0
    for start, end, *_ in placeholders:
        parts.append(text[cursor:start])
        cursor = end
    return PLACEHOLDER_TOKEN.join([*parts, text[cursor:]])


def compute_unmasked_offsets(text: str, placeholders: Iterable[Placeholder]) -> np.ndarray:
    """Return the offset in `text` of each character of the masked text, and of its end."""
    offsets: list[int] = []
    cursor = 0
    for start, end, *_ in placeholders:
        offsets += range(cursor, start + 1)
        cursor = end
    return np.array([*offsets, *range(cursor, len(text) + 1)])


def fill_placeholders(masked: str, replacements: Iterable[str]) -> tuple[str, list[Placeholder]]:
    """Return `masked` with its placeholder tokens replaced in order, and their spans in it."""
    text, *parts = masked.split(PLACEHOLDER_TOKEN)
    placeholders = []
    for replacement, part in zip(replacements, parts, strict=True):
        placeholders.append(Placeholder(len(text), len(text) + len(replacement), replacement))
        text += replacement + part
    return text, placeholders


def locate_placeholders(
    placeholders: Sequence[Placeholder], target: str
) -> tuple[list[Placeholder], list[Placeholder]]:
    """Return the placeholders whose replacements occur in `target`, and those occurrences."""
    retained: list[Placeholder] = []
    located: list[Placeholder] = []
    for placeholder in sorted(placeholders, key=lambda item: -len(item.replacement)):
        replacement = placeholder.replacement
        starts, start = [], target.find(replacement)
        while start >= 0:
            starts.append(start)
            start = target.find(replacement, start + 1)
        for start in sorted(starts, key=lambda at: _is_inside_word(target, at, len(replacement))):
            retained.append(placeholder)
            located.append(Placeholder(start, start + len(replacement), replacement))
            target = target[:start] + "\0" * len(replacement) + target[start + len(replacement) :]
            break
    return sorted(retained), sorted(located)


def _is_inside_word(text: str, start: int, length: int) -> bool:
    return text[max(start - 1, 0) : start].isalnum() or text[start + length :][:1].isalnum()


def assign_placeholders(weights: np.ndarray) -> list[int]:
    """Return a different column for each row of a square matrix, taking heavy cells first."""
    columns: dict[int, int] = {}
    used_columns = set()
    for cell in np.argsort(-weights, axis=None, kind="stable").tolist():
        row, column = divmod(cell, len(weights))
        if row not in columns and column not in used_columns:
            columns[row] = column
            used_columns.add(column)
    return [columns[row] for row in range(len(weights))]
