"""Glossaries: source terms with their translations."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from heedful.errors import HeedfulError
from heedful.formats.json_lines import JSON_LINES_EXTENSIONS
from heedful.formats.pair_columns import ColumnSelector
from heedful.formats.parallel import ParallelReader
from heedful.formats.registry import MEMORY_EXTENSIONS
from heedful.formats.tables import XLSX_EXTENSIONS, unescape_formula
from heedful.formats.text_pairs import iter_file_pairs
from heedful.text.content import get_plain_text
from heedful.text.files import StrPath, get_display_name, get_file_extension
from heedful.text.tokens import normalize_whitespace

logger = logging.getLogger(__name__)

GlossarySource = StrPath | Mapping[str, str] | Iterable[tuple[str, str]]


class _Entry(NamedTuple):
    source: str
    target: str
    location: str


def read_glossary(
    terms: GlossarySource | None,
    *,
    source_language: str | None = None,
    target_language: str | None = None,
    require_unique: bool = False,
) -> list[tuple[str, str]]:
    """Return (source, target) terms, in their own case, from pairs, a mapping or a file.

    The languages select columns, or a memory's languages. With `require_unique`, a term with two
    different translations is an error.
    """
    if terms is None:
        return []
    if not isinstance(terms, str | os.PathLike):
        pairs = terms.items() if isinstance(terms, Mapping) else terms
        entries = [
            _Entry(source, target, f"glossary entry {position}")
            for position, (source, target) in enumerate(pairs, 1)
        ]
    elif get_file_extension(terms) in MEMORY_EXTENSIONS:
        entries = _read_memory_entries(terms, source_language, target_language)
    else:
        entries = _read_table_entries(terms, source_language, target_language)
    if require_unique:
        _validate_unique(entries)
    return [(entry.source, entry.target) for entry in entries]


def _read_memory_entries(
    path: StrPath, source_language: str | None, target_language: str | None
) -> list[_Entry]:
    entries = (
        _Entry(
            get_plain_text(pair.unit.source).strip(),
            get_plain_text(pair.target).strip(),
            f"{get_display_name(path)}:{pair.unit.line_number}",
        )
        for pair in ParallelReader([path], source_language, target_language).iter_units()
    )
    return [entry for entry in entries if entry.source and entry.target]


def _read_table_entries(
    path: StrPath, source_language: str | None, target_language: str | None
) -> list[_Entry]:
    name = get_display_name(path)
    selector = ColumnSelector(name, source_language, target_language, is_glossary=True)
    has_quoting = get_file_extension(path) not in XLSX_EXTENSIONS + JSON_LINES_EXTENSIONS
    entries = []
    skipped_lines = []
    for block in iter_file_pairs(path, False, selector):
        rows = zip(block.line_numbers, block.sources, block.targets, strict=True)
        for line_number, source, target in rows:
            source, target = unescape_formula(source.strip()), unescape_formula(target.strip())
            if has_quoting and (_has_open_quote(source) or _has_open_quote(target)):
                raise HeedfulError(
                    f"{name}:{line_number}: a quote is not closed on this line;"
                    " a term cannot contain a line break"
                )
            if source and target and not source.startswith("# "):
                entries.append(_Entry(source, target, f"{name}:{line_number}"))
            elif source or target:
                skipped_lines.append(line_number)
    if skipped_lines and not entries:
        raise HeedfulError(
            f"{name}:{skipped_lines[0]}: expected a term and its translation in adjacent columns"
        )
    if skipped_lines:
        logger.warning(
            "%s: skipped %d row%s without a term and its translation, from line %d",
            name,
            len(skipped_lines),
            "s" * (len(skipped_lines) != 1),
            skipped_lines[0],
        )
    return entries


def _has_open_quote(term: str) -> bool:
    return "\n" in term or (len(term) > 1 and term.rfind('"') == 0)


def _validate_unique(entries: Iterable[_Entry]) -> None:
    first_entries: dict[str, _Entry] = {}
    for entry in entries:
        first_entry = first_entries.setdefault(normalize_whitespace(entry.source), entry)
        if normalize_whitespace(first_entry.target) != normalize_whitespace(entry.target):
            raise HeedfulError(
                f"{entry.location}: {entry.source!r} is translated as {entry.target!r}, but as"
                f" {first_entry.target!r} at {first_entry.location}; keep one translation"
            )
