"""Source and target cells of a table or of JSON lines."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from typing import NamedTuple

from heedful.errors import HeedfulError
from heedful.formats.delimited import SAMPLE_ROWS, RowBlock, is_blank_row
from heedful.formats.json_lines import iter_json_blocks
from heedful.formats.pair_columns import ColumnSelector, PairColumns, Row
from heedful.text.files import StrPath

logger = logging.getLogger(__name__)

PAIR_SEPARATOR = "|||"


class TextPairBlock(NamedTuple):
    """Consecutive pairs, the line where each starts, and the languages that a header names."""

    sources: list[str]
    targets: list[str]
    line_numbers: Sequence[int]
    source_language: str | None = None
    target_language: str | None = None


def split_pair_lines(lines: list[str], separator: str) -> tuple[list[str], list[str]]:
    """Split a non-empty list of lines, each of which contains `separator` exactly once."""
    text = "\n".join(lines).replace(f" {separator} ", "\n").replace(separator, "\n")
    cells = text.split("\n")
    return cells[0::2], cells[1::2]


def iter_table_pairs(
    blocks: Iterator[RowBlock], delimiter: str | None, selector: ColumnSelector
) -> Iterator[TextPairBlock]:
    """Yield a table's pairs. `delimiter` is None for a workbook.

    A blank row is an empty pair in TSV, where each line has an output line, and otherwise skipped.
    """
    first_blocks: list[RowBlock] = []
    sample: list[Row] = []
    for block in blocks:
        first_blocks.append(block)
        for row in block.iter_rows():
            sample.append(row)
            if len(sample) >= SAMPLE_ROWS and not is_blank_row(row[1]):
                break
        if len(sample) >= SAMPLE_ROWS or any(len(cells) > 1 for _, cells in sample):
            break
    if delimiter is None:  # a workbook omits trailing empty cells
        width = max((len(cells) for _, cells in sample), default=0)
        sample = [(number, cells + [""] * (width - len(cells))) for number, cells in sample]
    if any(len(cells) > 1 for _, cells in sample):
        columns = selector.select_columns(sample, has_titles=delimiter != "\t")
    elif filled_rows := [row for row in sample if not is_blank_row(row[1])]:
        raise create_separator_error(selector.name, filled_rows[0][0], delimiter)
    else:
        columns = PairColumns(0, 1, 2)
    if columns.leading_row_count:
        logger.info(
            "%s: the header or title ends at line %d; reading columns %d and %d",
            selector.name,
            sample[columns.leading_row_count - 1][0],
            columns.source_index + 1,
            columns.target_index + 1,
        )
    rows_to_drop = columns.leading_row_count
    for block in chain(first_blocks, blocks):
        data_block = block.drop_rows(rows_to_drop) if rows_to_drop else block
        rows_to_drop = max(0, rows_to_drop - len(block.line_numbers))
        pairs = _extract_pairs(data_block, columns, delimiter, selector)
        if pairs.sources:
            yield pairs


def _extract_pairs(
    block: RowBlock, columns: PairColumns, delimiter: str | None, selector: ColumnSelector
) -> TextPairBlock:
    lines = block.lines
    if (
        lines
        and columns.width == 2
        and not columns.header
        and list(map(str.count, lines, repeat("\t"))).count(1) == len(lines)
    ):
        return TextPairBlock(*split_pair_lines(lines, "\t"), block.line_numbers)
    sources, targets, line_numbers = [], [], []
    min_width = max(columns.source_index, columns.target_index) + 1
    # In a comma-separated row, an extra cell may be the rest of an unquoted term.
    allow_extra_cells = (selector.is_glossary and delimiter != ",") or (
        delimiter is None and columns.header is not None
    )
    for line_number, cells in block.iter_rows():
        if cells == columns.header:  # concatenated files
            continue
        if is_blank_row(cells):
            if delimiter != "\t":
                continue
            cells = [""] * min_width
        elif len(cells) < min_width:
            if delimiter is not None and not selector.is_glossary:
                raise create_separator_error(selector.name, line_number, delimiter)
            cells = cells + [""] * (min_width - len(cells))
        elif len(cells) > columns.width and not (
            allow_extra_cells or is_blank_row(cells[columns.width :])
        ):
            quoting = f", or quote each cell that contains {_format_delimiter(delimiter)}"
            raise HeedfulError(
                f"{selector.name}:{line_number}: {len(cells)} cells in a table of {columns.width}"
                f" columns; name all columns in a header{quoting if delimiter else ''}"
            )
        sources.append(cells[columns.source_index])
        targets.append(cells[columns.target_index])
        line_numbers.append(line_number)
    return TextPairBlock(
        sources, targets, line_numbers, columns.source_language, columns.target_language
    )


def _format_delimiter(delimiter: str | None) -> str:
    return {"\t": "tab", PAIR_SEPARATOR: PAIR_SEPARATOR}.get(delimiter or "", repr(delimiter))


def create_separator_error(name: str, line_number: int, delimiter: str | None) -> HeedfulError:
    """Return the error for a row that has a source but no target cell."""
    if delimiter is None:
        return HeedfulError(f"{name}:{line_number}: the sheet has one column; expected two")
    message = f"{name}:{line_number}: no {_format_delimiter(delimiter)} between source and target"
    if line_number == 1 and delimiter in ("\t", PAIR_SEPARATOR):
        message += "; use ||| or a tab, or give CSV or JSON lines the extension .csv or .jsonl"
    return HeedfulError(message)


def iter_json_pairs(path: StrPath, live: bool, selector: ColumnSelector) -> Iterator[TextPairBlock]:
    """Yield the pairs of a JSON lines file. The first object's keys serve as the header."""
    columns = None
    keys: list[str] = []
    for records in filter(None, iter_json_blocks(path, live)):
        if columns is None:
            line_number, first_record = records[0]
            header = list(first_record)
            sample = [
                [record.get(key, "") for key in header]
                for _, record in islice(records, SAMPLE_ROWS)
            ]
            if not (columns := selector.match_header(line_number, header, sample)):
                raise HeedfulError(
                    f"{selector.name}:{line_number}: cannot select a source and a target among the"
                    f" keys {', '.join(header)}; name them `source` and `target` or by their"
                    " languages, or give two keys with --from and --to"
                )
            keys = [header[columns.source_index], header[columns.target_index]]
        for line_number, record in records:
            for key in keys:
                if key not in record:
                    raise HeedfulError(
                        f"{selector.name}:{line_number}: the object has no key {key}"
                    )
        sources, targets = ([record[key] for _, record in records] for key in keys)
        line_numbers = [line_number for line_number, _ in records]
        yield TextPairBlock(
            sources, targets, line_numbers, columns.source_language, columns.target_language
        )
