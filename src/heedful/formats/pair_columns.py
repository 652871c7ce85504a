"""Selecting the source and target columns of a table, by its header or by its content."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from heedful.errors import HeedfulError
from heedful.formats.column_titles import ColumnTitle, Role, is_major_language, parse_column_title
from heedful.formats.delimited import find_common_width, is_blank_row
from heedful.formats.language_tags import is_same_language
from heedful.formats.tables import MAX_TITLE_ROWS

type Row = tuple[int, list[str]]  # line number and cells

HEADER_REMEDY = (
    "name two columns `source` and `target` in a header, or name each by its language"
    " and select with --from and --to"
)

_METADATA = re.compile(
    r"[-+]?\d[\d.,:/ TZ+-]*(?:[eE][-+]?\d+)?"  # a number or a timestamp
    r"|(?:https?|ftp)://\S+|CC[- ](?:BY|0).*"  # a URL or a licence
    r"|(?=\S*\d)[A-Za-z\d_.:#/-]+"  # an identifier or a hash
)
_MAX_LABEL_WORDS = 3


@dataclass(frozen=True)
class PairColumns:
    """Column indices, the table's `width`, and the number of rows before the first pair."""

    source_index: int
    target_index: int
    width: int
    leading_row_count: int = 0
    header: list[str] | None = None
    source_language: str | None = None
    target_language: str | None = None


@dataclass(frozen=True)
class ColumnSelector:
    """Selects columns in the file `name`. A glossary's extra columns are notes."""

    name: str
    source_language: str | None = None
    target_language: str | None = None
    is_glossary: bool = False

    def select_columns(self, sample: Sequence[Row], has_titles: bool) -> PairColumns:
        """Select from a table's first rows, of which at least one has several cells.

        With `has_titles`, single cells above a blank row are a title even without a header.
        """
        filled_indices = [index for index, row in enumerate(sample) if not is_blank_row(row[1])]
        is_first_row = True
        for index in filled_indices[: MAX_TITLE_ROWS + 1]:
            line_number, cells = sample[index]
            if _count_filled(cells) < 2 or _is_comment(cells):
                continue
            rows = [cells for _, cells in sample[index + 1 :] if not is_blank_row(cells)]
            follows_gap = index > 0 and is_blank_row(sample[index - 1][1])
            is_wider = all(_count_filled(row[1]) < _count_filled(cells) for row in sample[:index])
            columns = self.match_header(line_number, cells, rows, is_first_row or is_wider)
            if columns and (is_first_row or follows_gap or is_wider):
                return replace(columns, leading_row_count=index + 1)
            if columns:
                raise HeedfulError(
                    f"{self.name}:{line_number}: this row is a header, but the rows above it look"
                    " like pairs; delete them, or insert an empty row before the header"
                )
            is_first_row = False
        return self._select_by_content(sample, _count_title_rows(sample, has_titles))

    def match_header(
        self, line_number: int, cells: list[str], rows: list[list[str]], allow_codes: bool = True
    ) -> PairColumns | None:
        """Return the columns that `cells` names, or None if it is not a header.

        Bare language codes are also words (`es`, `it`), so they count only with `allow_codes`.
        """
        names = [cell.strip().casefold() for cell in cells]
        requested = [
            (name or "").casefold() for name in (self.source_language, self.target_language)
        ]
        if all(requested) and len(set(requested)) == 2 and set(requested) <= set(names):
            indices = [names.index(name) for name in requested]
            titles = [parse_column_title(cell) for cell in cells]
        else:
            # Looking up language names is slow, so a row of sentences must be rejected first.
            if sum(0 < len(name.split()) <= 4 and name[-1] not in ".?!" for name in names) < 2:
                return None
            titles = _parse_header(cells, rows, allow_codes)
            if not (indices := self._select_by_titles(line_number, cells, titles, rows)):
                return None
        source, target = indices
        return PairColumns(
            source, target, len(cells), 0, cells, titles[source].language, titles[target].language
        )

    def _select_by_titles(
        self, line_number: int, cells: list[str], titles: list[ColumnTitle], rows: list[list[str]]
    ) -> list[int]:
        languages = {index: title.language for index, title in enumerate(titles) if title.language}
        sources, targets, texts = (
            [index for index, title in enumerate(titles) if title.role is role] for role in Role
        )
        has_languages = len(set(languages.values())) > 1  # `Deutsch,German` is a translation
        listing = ", ".join(cell.strip() for cell in cells if cell.strip())
        ambiguity = HeedfulError(
            f"{self.name}:{line_number}: cannot select a source and a target among the columns"
            f" {listing}; {HEADER_REMEDY}"
        )
        is_requested = bool(self.source_language or self.target_language)
        if has_languages and (is_requested or not (sources and targets)):
            if not (indices := self._select_by_language(languages)):
                raise ambiguity
            return indices
        sources += texts
        unassigned = [index for index in languages if index not in sources + targets]
        sources, targets = sources or unassigned, targets or unassigned
        if not sources or not targets or sources == targets:
            return []
        if len(targets) > 1 and self.target_language:
            targets = sorted({*targets} & {*_match_language(self.target_language, languages)})
        if len(targets) != 1:
            raise ambiguity
        # Beside a `text` or `term` column, `source` often means provenance.
        source = min(sources, key=lambda index: (_is_label_column(rows, index), index > targets[0]))
        return [source, targets[0]]

    def _select_by_language(self, languages: dict[int, str]) -> list[int]:
        """Return the source and target columns, or [] unless each is unique."""
        sources = _match_language(self.source_language, languages)
        targets = _match_language(self.target_language, languages)
        if not self.source_language:
            sources = [index for index in languages if index not in targets]
            sources = sources if self.target_language else sources[:1]
        if not self.target_language:
            targets = [index for index in languages if index not in sources]
        return sources + targets if len(sources) == len(targets) == 1 and sources != targets else []

    def _select_by_content(self, sample: Sequence[Row], leading_row_count: int) -> PairColumns:
        numbered_rows = [row for row in sample[leading_row_count:] if not is_blank_row(row[1])]
        rows = [cells for _, cells in numbered_rows]
        width = find_common_width(map(len, rows))
        indices = [index for index in range(width) if any(_get_cells(rows, index))]
        if width <= 2 or not indices or indices[-1] < 2:
            return PairColumns(0, 1, 2, leading_row_count)
        header = None
        if _has_unknown_header(rows):
            header = rows.pop(0)
            leading_row_count = sample.index(numbered_rows[0]) + 1
        text_indices = [index for index in indices if not _is_metadata_column(rows, index)]
        if self.is_glossary:
            source = min(text_indices[0] if text_indices else 0, width - 2)
            return PairColumns(source, source + 1, width, leading_row_count, header)
        if len(text_indices) > 2:
            text_indices = [index for index in text_indices if not _is_label_column(rows, index)]
        is_separated_by_empty = len(text_indices) == 2 and text_indices[0] + 1 not in indices
        if len(text_indices) != 2 or is_separated_by_empty:
            raise HeedfulError(
                f"{self.name}:{numbered_rows[0][0]}: cannot tell which 2 of the {width} columns"
                f" are the source and the target; {HEADER_REMEDY}"
            )
        return PairColumns(text_indices[0], text_indices[1], width, leading_row_count, header)


def _parse_header(cells: list[str], rows: list[list[str]], allow_codes: bool) -> list[ColumnTitle]:
    """Parse each title, and discard language codes that are more likely words or identifiers."""
    titles = [parse_column_title(cell) for cell in cells]
    for index, title in enumerate(titles):
        is_identifier = cells[index].strip().lower() == "id" and (
            sum(bool(other.role or other.language) for other in titles) > 2
            and all(len(cell.split()) < 2 for cell in _get_cells(rows, index))
        )
        if title.code_length and (
            not allow_codes
            or is_identifier
            or (len(cells) > 2 and _is_metadata_column(rows, index))
        ):
            titles[index] = ColumnTitle()
    if any(title.role for title in titles):
        return titles
    # Codes come in pairs of equal length, one of a major language. `cat,es` and `my,mi` are terms.
    for code_length in 2, 3:
        codes = [title.language or "" for title in titles if title.code_length == code_length]
        has_tag = any("-" in (title.language or "") for title in titles)
        if not has_tag and (len(codes) < 2 or not any(map(is_major_language, codes))):
            titles = [
                ColumnTitle() if title.code_length == code_length else title for title in titles
            ]
    return titles


def _has_unknown_header(rows: list[list[str]]) -> bool:
    """Return whether the first row is short titles, one of them above numbers or URLs."""
    first_row, *other_rows = rows
    return all(
        len(cell.split()) <= _MAX_LABEL_WORDS and not _METADATA.fullmatch(cell.strip())
        for cell in first_row
    ) and any(
        cell.strip()
        and len(_get_cells(other_rows, index)) > 1
        and _is_metadata_column(other_rows, index)
        for index, cell in enumerate(first_row)
    )


def _match_language(requested: str | None, languages: dict[int, str]) -> list[int]:
    """Return the columns with the requested tag, or else those in a regional variant of it."""
    if not requested:
        return []
    tag = parse_column_title(requested).language or requested
    return [index for index, language in languages.items() if language == tag] or [
        index for index, language in languages.items() if is_same_language(language, tag)
    ]


def _count_title_rows(sample: Sequence[Row], has_titles: bool) -> int:
    """Count the leading comments and, with `has_titles`, single cells that end in a blank row."""
    title_row_count = 0
    width = find_common_width(len(cells) for _, cells in sample)
    for index, (_, cells) in enumerate(sample):
        if is_blank_row(cells):
            title_row_count = index + 1 if has_titles else title_row_count
        elif cells[0].startswith("#") and len(cells) != width:
            title_row_count = index + 1
        elif not has_titles or _count_filled(cells) > 1 or index > MAX_TITLE_ROWS:
            break
    return title_row_count


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ")


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _get_cells(rows: list[list[str]], index: int) -> list[str]:
    """Return the non-empty cells of a column."""
    return [cell for row in rows if index < len(row) and (cell := row[index].strip())]


def _is_metadata_column(rows: list[list[str]], index: int) -> bool:
    cells = _get_cells(rows, index)
    return bool(cells) and all(map(_METADATA.fullmatch, cells))


def _is_label_column(rows: list[list[str]], index: int) -> bool:
    """Return whether a column is mostly empty, or repeats a few short values."""
    cells = _get_cells(rows, index)
    is_short = all(len(cell.split()) <= _MAX_LABEL_WORDS for cell in cells)
    is_repetitive = len(cells) > 1 and len(set(cells)) <= max(1, len(cells) // 2)
    return 2 * len(cells) < len(rows) or (is_short and is_repetitive)
