"""Delimited text as blocks of rows: CSV, and TSV with or without a spreadsheet's quoting."""

import csv
import importlib.util
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from types import ModuleType

from heedful.errors import HeedfulError
from heedful.text.files import MAX_LINE_BYTES

SAMPLE_ROWS = 100

_DELIMITERS = "\t;,|"  # in order of preference
DELIMITER_DECLARATION = re.compile(r'"?sep=(.)"?[\s;,]*', re.IGNORECASE)
_QUOTED_CELL = re.compile(r'(?<![^\t;,|\n]) *"(?:[^"]++|"")*+(?:"(?![^\t;,|\n])|\Z)')
_NUMBER = re.compile(r"[-+.,\deE]*")


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows of a table, with the line number where each starts.

    Unquoted TSV stays in `lines`, so that a caller can split a whole block at once.
    """

    line_numbers: Sequence[int]
    rows: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def iter_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row."""
        rows = self.rows or (line.split("\t") for line in self.lines)
        return zip(self.line_numbers, rows, strict=True)

    def drop_rows(self, row_count: int) -> RowBlock:
        """Return the block without its first `row_count` rows."""
        return RowBlock(
            self.line_numbers[row_count:], self.rows[row_count:], self.lines[row_count:]
        )


def is_blank_row(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def find_common_width(widths: Iterable[int]) -> int:
    """Return the most frequent of the `widths` above 1, the smallest if tied, or 0 for none."""
    counts = Counter(width for width in widths if width > 1)
    return max(sorted(counts), key=counts.__getitem__, default=0)


def parse_delimited(
    line_blocks: Iterator[list[str]], name: str, is_csv: bool, first_line_number: int = 1
) -> tuple[str, Iterator[RowBlock]]:
    """Return the delimiter and the rows of the file `name`.

    A `sep=` line sets the delimiter. Otherwise it is a tab, or inferred if `is_csv`.
    """
    lines = next(line_blocks, [])
    if lines and (declaration := DELIMITER_DECLARATION.fullmatch(lines[0])):
        delimiter, lines = declaration[1], lines[1:]
        first_line_number += 1
    else:
        delimiter = _select_delimiter(lines) if is_csv else "\t"
    if delimiter in '"\r':
        raise HeedfulError(f"{name}:1: {delimiter!r} cannot be the delimiter")
    line_blocks = chain([lines], line_blocks)
    if delimiter == "\t":
        return delimiter, _iter_tsv_blocks(line_blocks, first_line_number)
    is_padded = delimiter != " " and _has_padding(lines[:SAMPLE_ROWS], delimiter)
    return delimiter, _iter_csv_blocks(line_blocks, first_line_number, name, delimiter, is_padded)


def _select_delimiter(lines: list[str]) -> str:
    """Select the delimiter that splits the most rows into the same number of cells."""
    unquoted_lines = _QUOTED_CELL.sub("", "\n".join(lines)).split("\n")
    sample = list(islice(filter(None, unquoted_lines), SAMPLE_ROWS))

    def count_regular_rows(delimiter: str) -> int:
        widths = [line.count(delimiter) + 1 for line in sample]
        return widths.count(find_common_width(widths))

    delimiter = max(_DELIMITERS, key=count_regular_rows)
    return delimiter if count_regular_rows(delimiter) else ","


def _has_padding(lines: list[str], delimiter: str) -> bool:
    """Return whether a space after `delimiter` is layout, not the start of the cell's text."""
    remainders = [line.partition(delimiter)[2] for line in lines if delimiter in line]
    padded_count = sum(remainder.startswith(" ") for remainder in remainders)
    return 2 * padded_count > len(remainders) or any(f'{delimiter} "' in line for line in lines)


@cache
def _load_csv_parser() -> ModuleType:
    """Load a separate instance of the `csv` parser, since its cell size limit is module state."""
    spec = importlib.util.find_spec(csv.reader.__module__)
    assert spec is not None and spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_LINE_BYTES)
    return parser


class _RowSyntaxError(Exception):
    """The row that starts at `line_index` is not valid CSV."""

    def __init__(self, message: str, line_index: int) -> None:
        super().__init__(message)
        self.line_index = line_index


def _parse_rows(
    lines: list[str], delimiter: str, is_padded: bool = False
) -> tuple[list[list[str]], list[int]]:
    """Return the complete rows, and the line index where each starts and where the last ends.

    The lines after the last index are a row whose quoted cell is still open.
    """
    parser = _load_csv_parser()
    # The extra empty line ends no open cell, so reaching it distinguishes one from a syntax error.
    reader = parser.reader(
        chain((f"{line}\n" for line in lines), ["\n"]),
        delimiter=delimiter,
        skipinitialspace=is_padded,
        strict=True,
    )
    rows: list[list[str]] = []
    boundaries = [0]
    try:
        for row in reader:
            if reader.line_num <= len(lines):
                rows.append(row)
                boundaries.append(reader.line_num)
    except parser.Error as error:
        if reader.line_num <= len(lines):
            raise _RowSyntaxError(str(error), boundaries[-1]) from None
    return rows, boundaries


def _iter_csv_blocks(
    line_blocks: Iterator[list[str]], line_number: int, name: str, delimiter: str, is_padded: bool
) -> Iterator[RowBlock]:
    remedy = 'close the quote, or put the cell in quotes and write each " in it as ""'
    lines: list[str] = []
    for block in line_blocks:
        lines += block
        try:
            rows, boundaries = _parse_rows(lines, delimiter, is_padded)
        except _RowSyntaxError as error:
            raise HeedfulError(
                f"{name}:{line_number + error.line_index}: not a CSV row ({error}); {remedy}"
            ) from None
        yield RowBlock([line_number + index for index in boundaries[:-1]], rows)
        line_number += boundaries[-1]
        lines = lines[boundaries[-1] :]
        if sum(map(len, lines)) > MAX_LINE_BYTES:
            break
    if lines:
        raise HeedfulError(
            f"{name}:{line_number}: a quote is not closed before the end of the file"
            f" or the row limit of {MAX_LINE_BYTES >> 20} MiB; {remedy}"
        )


def _iter_tsv_blocks(line_blocks: Iterator[list[str]], line_number: int) -> Iterator[RowBlock]:
    """Yield rows. Spreadsheets quote cells, whereas other programs write quotes as plain text.

    Quotes are syntax until a block contradicts that; from that block on they are text.
    """
    lines: list[str] = []
    is_quoted = False
    for block in line_blocks:
        lines += block
        text = "\n".join(lines)
        if '"' in text:
            if not is_quoted and not (text.startswith('"') or '\t"' in text or '\n"' in text):
                break  # a spreadsheet would have quoted the cell that contains the quote
            parsed = _parse_quoted_tsv(lines, is_quoted)
            if parsed is None:
                break
            rows, boundaries, is_quoted = parsed
            yield RowBlock([line_number + index for index in boundaries[:-1]], rows)
            line_count = boundaries[-1]
        else:
            line_count = len(lines)
            yield RowBlock(range(line_number, line_number + line_count), lines=lines)
        line_number += line_count
        lines = lines[line_count:]
        if sum(map(len, lines)) > MAX_LINE_BYTES:
            break
    for block in chain([lines], line_blocks):
        yield RowBlock(range(line_number, line_number + len(block)), lines=block)
        line_number += len(block)


def _parse_quoted_tsv(
    lines: list[str], is_quoted: bool
) -> tuple[list[list[str]], list[int], bool] | None:
    """Return `_parse_rows` and the new value of `is_quoted`, or None if the quotes are text."""
    try:
        rows, boundaries = _parse_rows(lines, "\t")
    except _RowSyntaxError:
        return None
    open_lines = lines[boundaries[-1] :]
    if _are_separate_rows(open_lines):
        return None
    width = find_common_width(map(len, rows))
    quoted_cells: list[str] = []
    unquoted_cells: list[str] = []
    for row, start, end in zip(rows, boundaries, boundaries[1:], strict=False):
        has_tab = any("\t" in cell for cell in row)
        if has_tab and (len(row) != width or _are_separate_rows(lines[start:end])):
            return None
        if has_tab or end - start > 1:
            is_quoted = True
            continue
        for cell, raw_cell in zip(row, lines[start].split("\t"), strict=False):
            (quoted_cells if raw_cell.startswith('"') else unquoted_cells).append(cell)
    if quoted_cells and not is_quoted:
        if not _is_spreadsheet_quoting(quoted_cells, unquoted_cells, len(rows)):
            return None
        is_quoted = True
    return rows, boundaries, is_quoted


def _are_separate_rows(lines: list[str]) -> bool:
    """Return whether several lines have the same, non-zero number of tabs."""
    tab_counts = [line.count("\t") for line in lines if line]
    return len(tab_counts) > 1 and min(tab_counts) == max(tab_counts) > 0


def _is_spreadsheet_quoting(
    quoted_cells: list[str], unquoted_cells: list[str], row_count: int
) -> bool:
    """Return whether a writer's rule explains which cells are quoted."""
    if any('"' in cell for cell in quoted_cells):  # written as a doubled quote
        return True
    if row_count > 1 and all(map(_NUMBER.fullmatch, unquoted_cells)):  # all text is quoted
        return True
    # Excel quotes exactly the cells that contain a quote or the locale's list separator.
    return any(
        all(separator in cell for cell in quoted_cells)
        and not any(separator in cell or '"' in cell for cell in unquoted_cells)
        for separator in ",;"
    )
