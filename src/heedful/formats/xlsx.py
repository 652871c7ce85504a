"""The table of an Excel workbook."""

import io
import logging
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from datetime import datetime, time

import openpyxl
from openpyxl.utils.escape import unescape

from heedful.errors import HeedfulError
from heedful.text.files import StrPath, get_display_name, open_input

logger = logging.getLogger(__name__)

MAX_WORKBOOK_BYTES = 1 << 28  # uncompressed
MAX_CELL_COUNT = 20_000_000  # including the empty cells before a row's last one


def read_xlsx_rows(path: StrPath) -> list[list[str]]:
    """Return the rows of the workbook's one table, from row 1, without empty leading columns.

    Hidden sheets, and sheets of notes in a single column, are skipped with a warning.
    """
    name = get_display_name(path)
    with open_input(path) as stream:
        content = stream.read(MAX_WORKBOOK_BYTES + 1)
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            sheets, hidden_titles = _read_sheets(content, name)
    except HeedfulError:
        raise
    except Exception as error:  # openpyxl has no exception type for malformed content
        raise HeedfulError(
            f"{name}: not a readable XLSX workbook ({error}); save it as .xlsx without a password"
        ) from error
    table_titles = [
        title for title, rows in sheets.items() if any(len(row) - row.count("") > 1 for row in rows)
    ] or list(sheets)
    if len(table_titles) > 1:
        raise HeedfulError(
            f"{name}: several sheets have a table ({', '.join(table_titles)});"
            " save the one to read as a separate file"
        )
    if skipped_titles := [title for title in sheets if title not in table_titles] + hidden_titles:
        logger.warning(
            "%s: skipped %d hidden or single-column sheets: %s",
            name,
            len(skipped_titles),
            ", ".join(skipped_titles),
        )
    if not table_titles:
        return []
    rows = sheets[table_titles[0]]
    first_column = min(row.index(next(filter(None, row))) for row in rows if row)
    return [row[first_column:] for row in rows]


def _read_sheets(content: bytes, name: str) -> tuple[dict[str, list[list[str]]], list[str]]:
    """Return the rows of each visible, non-empty sheet by title, and the hidden sheets' titles."""
    if len(content) > MAX_WORKBOOK_BYTES or _get_uncompressed_size(content) > MAX_WORKBOOK_BYTES:
        raise HeedfulError(
            f"{name}: the uncompressed workbook is larger than the limit of"
            f" {MAX_WORKBOOK_BYTES >> 20} MiB; save it as CSV"
        )
    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    sheets, hidden_titles = {}, []
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            hidden_titles.append(sheet.title)
            continue
        sheet.reset_dimensions()  # some programs record a range that omits data
        if any(rows := _format_rows(sheet.iter_rows(values_only=True), name)):
            sheets[sheet.title] = rows
    return sheets, hidden_titles


def _get_uncompressed_size(content: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return sum(member.file_size for member in archive.infolist())


def _format_rows(value_rows: Iterable[Sequence[object]], name: str) -> list[list[str]]:
    rows = []
    cell_count = 0
    for values in value_rows:
        cell_count += len(values) or 10  # an empty row takes as much memory as ten empty cells
        if cell_count > MAX_CELL_COUNT:
            raise HeedfulError(
                f"{name}: a sheet has more than {MAX_CELL_COUNT:,} cells; save it as CSV"
            )
        row = ["" if value is None else _format_cell(value) for value in values]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _format_cell(value: object) -> str:
    match value:
        case str():
            # `_xHHHH_` escapes are UTF-16 code units: join surrogate pairs, reject lone ones.
            text = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16")
            return text.replace("\r\n", "\n").replace("\0", "")
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"  # Excel's precision
        case datetime() if value.time() == time.min:
            return value.date().isoformat()
        case _:
            return str(value)
