"""Tables with named columns, in any supported format, and safe TSV output."""

import re
from collections.abc import Iterator, Mapping, Sequence

from heedful.errors import HeedfulError
from heedful.formats.delimited import RowBlock, is_blank_row, parse_delimited
from heedful.formats.json_lines import JSON_LINES_EXTENSIONS, iter_json_blocks
from heedful.text.files import StrPath, get_display_name, get_file_extension, iter_line_blocks
from heedful.text.tokens import normalize_nfc
lazy from heedful.formats.xlsx import read_xlsx_rows

XLSX_EXTENSIONS = (".xlsx", ".xlsm")
TABLE_EXTENSIONS = (".csv", ".tsv", *JSON_LINES_EXTENSIONS, *XLSX_EXTENSIONS)
MAX_TITLE_ROWS = 5

type ColumnAliases = Mapping[str, Sequence[str]]

_FORMULA = re.compile(r"[=+\-@].")
_SINGLE_QUOTE = re.compile(r"(?<!\w)'|'(?!\w)")


def open_table(path: StrPath) -> tuple[str | None, Iterator[RowBlock]]:
    """Return the delimiter, None for a workbook, and the rows of a CSV, TSV or XLSX file."""
    extension = get_file_extension(path)
    if extension in XLSX_EXTENSIONS:
        rows = read_xlsx_rows(path)
        return None, iter([RowBlock(range(1, len(rows) + 1), rows)])
    return parse_delimited(iter_line_blocks(path), get_display_name(path), extension == ".csv")


def _iter_rows(path: StrPath) -> Iterator[tuple[int, list[str]]]:
    if get_file_extension(path) in JSON_LINES_EXTENSIONS:
        for records in iter_json_blocks(path):
            yield from ((line_number, list(record.values())) for line_number, record in records)
    else:
        for block in open_table(path)[1]:
            yield from block.iter_rows()


def read_rows(path: StrPath) -> list[list[str]]:
    """Return a table's rows. Empty rows are inserted so that the row at line N has index N - 1."""
    rows: list[list[str]] = []
    for line_number, cells in _iter_rows(path):
        rows += [[] for _ in range(line_number - 1 - len(rows))]
        rows.append(cells)
    return rows


def read_records(
    path: StrPath, columns: ColumnAliases, required_count: int
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's location, as the prefix `file:line: `, and its cells by column name.

    `columns` maps each name to its aliases, and the first `required_count` names must be present.
    A header may list them in any order, under at most `MAX_TITLE_ROWS` rows. Without a header,
    the cells are in the order of `columns`.
    """
    name = get_display_name(path)
    required_names = list(columns)[:required_count]
    for header, rows in _iter_sections(path, columns, required_count):
        column_indices = _match_columns(header, columns)
        for line_number, cells in rows:
            location = f"{name}:{line_number}: "
            record = {
                column: normalize_nfc(cells[index]).strip()
                for column, index in column_indices.items()
                if index < len(cells)
            }
            if missing := [column for column in required_names if column not in record]:
                raise HeedfulError(
                    f"{location}no {missing[0]}; the columns are {', '.join(columns)}"
                )
            if not is_blank_row(cells[len(header) :]):
                raise HeedfulError(f"{location}too many cells; the columns are {', '.join(header)}")
            yield location, record


def _iter_sections(
    path: StrPath, columns: ColumnAliases, required_count: int
) -> Iterator[tuple[list[str], list[tuple[int, list[str]]]]]:
    """Yield headers with their numbered rows: one for a table, one for each JSON object."""
    if get_file_extension(path) in JSON_LINES_EXTENSIONS:
        for records in iter_json_blocks(path):
            for line_number, record in records:
                yield list(record), [(line_number, list(record.values()))]
        return
    rows = [
        (line_number, cells) for line_number, cells in _iter_rows(path) if not is_blank_row(cells)
    ]
    header = list(columns)
    for index, (_, cells) in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        matched_names = _match_columns(cells, columns).keys()
        min_matches = 2 if index else min(required_count, 2)
        if len(matched_names) >= min_matches and not matched_names.isdisjoint(list(columns)[:2]):
            header = cells
            rows = [row for row in rows[index + 1 :] if row[1] != header]  # concatenated files
            break
    if get_file_extension(path) in XLSX_EXTENSIONS:  # a workbook omits trailing empty cells
        width = max(len(cells) for _, cells in [(0, []), *rows])
        width = width if header == list(columns) else len(header)
        rows = [(line_number, cells + [""] * (width - len(cells))) for line_number, cells in rows]
    yield header, rows


def _match_columns(header: Sequence[str], columns: ColumnAliases) -> dict[str, int]:
    """Map column names to indices in `header`, ignoring case and punctuation."""
    titles = [re.sub(r"[\W_]", "", title.lower()) for title in header]
    return {
        column: titles.index(alias)
        for column, aliases in columns.items()
        for alias in reversed((column, *aliases))  # the earliest alias takes precedence
        if alias in titles
    }


def escape_tsv_field(text: str) -> str:
    """Return `text` as one TSV field that a spreadsheet does not evaluate as a formula."""
    text = " ".join(text.split())
    if _FORMULA.match(text):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if '"' in text else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe before a formula, unless it opens a quotation, as in `'-v' is set`."""
    is_escaped = text.startswith("'") and _FORMULA.match(text, 1)
    return text[1:] if is_escaped and len(_SINGLE_QUOTE.findall(text)) % 2 else text
