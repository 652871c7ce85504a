"""Parallel text as two line-aligned files, or as one file: `|||`, TSV, CSV, JSON lines or XLSX."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat

from heedful.errors import HeedfulError, UsageError
from heedful.formats.delimited import DELIMITER_DECLARATION, SAMPLE_ROWS, RowBlock, parse_delimited
from heedful.formats.json_lines import JSON_LINES_EXTENSIONS
from heedful.formats.pair_columns import ColumnSelector
from heedful.formats.pair_tables import (
    PAIR_SEPARATOR,
    TextPairBlock,
    create_separator_error,
    iter_json_pairs,
    iter_table_pairs,
    split_pair_lines,
)
from heedful.formats.tables import XLSX_EXTENSIONS, open_table
from heedful.text.files import StrPath, get_display_name, get_file_extension, iter_line_blocks


def iter_text_pairs(
    paths: Sequence[StrPath],
    live: bool = False,
    *,
    source_language: str | None = None,
    target_language: str | None = None,
) -> Iterator[TextPairBlock]:
    """Yield the pairs of two line-aligned files, or of one file with both sides.

    The languages select columns or JSON keys by name. With `live`, pairs are yielded as soon as a
    pipe delivers them.
    """
    if len(paths) == 2:
        return _iter_line_aligned_pairs(paths[0], paths[1], live)
    selector = ColumnSelector(get_display_name(paths[0]), source_language, target_language)
    return iter_file_pairs(paths[0], live, selector)


def iter_file_pairs(path: StrPath, live: bool, selector: ColumnSelector) -> Iterator[TextPairBlock]:
    """Yield the pairs of one file, in the format that its extension and first lines indicate."""
    extension = get_file_extension(path)
    if extension in (*JSON_LINES_EXTENSIONS, ".json"):
        return iter_json_pairs(path, live, selector)
    if extension in XLSX_EXTENSIONS:
        return iter_table_pairs(open_table(path)[1], None, selector)
    return _iter_delimited_pairs(iter_line_blocks(path, live), extension == ".csv", selector)


def split_pair(line: str) -> tuple[str, str]:
    """Return the source and the target of one `source ||| target` or tab-separated string."""
    lines = [line.replace("\n", " ")]
    separator = _select_separator(lines) or PAIR_SEPARATOR
    [source], [target] = _split_lines(lines, separator, "the pair", 1)
    return source, target


def _select_separator(lines: list[str]) -> str | None:
    """Return the first `|||` or tab among the leading non-blank lines; `|||` takes precedence."""
    for line in islice(filter(str.strip, lines), SAMPLE_ROWS):
        for separator in PAIR_SEPARATOR, "\t":
            if separator in line:
                return separator
    return None


def _iter_delimited_pairs(
    line_blocks: Iterator[list[str]], is_csv: bool, selector: ColumnSelector
) -> Iterator[TextPairBlock]:
    line_number = 1
    for lines in line_blocks:
        if any(map(str.strip, lines)):
            break
        if not is_csv:
            yield TextPairBlock(
                [""] * len(lines), [""] * len(lines), _get_range(line_number, lines)
            )
        line_number += len(lines)
    else:
        return
    line_blocks = chain([lines], line_blocks)
    if is_csv:  # a CSV cell may contain |||
        sample = islice(filter(str.strip, lines), SAMPLE_ROWS)
        has_separator = all(PAIR_SEPARATOR in line for line in sample)
    else:
        has_separator = _select_separator(lines) != "\t"
    if not has_separator or DELIMITER_DECLARATION.fullmatch(lines[0]):
        delimiter, blocks = parse_delimited(line_blocks, selector.name, is_csv, line_number)
        yield from iter_table_pairs(blocks, delimiter, selector)
    elif selector.is_glossary:  # may have a header and notes
        rows = [line.split(PAIR_SEPARATOR) for line in chain.from_iterable(line_blocks)]
        block = RowBlock(_get_range(line_number, rows), rows)
        yield from iter_table_pairs(iter([block]), PAIR_SEPARATOR, selector)
    else:
        for lines in line_blocks:
            sources, targets = _split_lines(lines, PAIR_SEPARATOR, selector.name, line_number)
            yield TextPairBlock(sources, targets, _get_range(line_number, lines))
            line_number += len(lines)


def _get_range(first_line_number: int, lines: Sequence[object]) -> range:
    return range(first_line_number, first_line_number + len(lines))


def _split_lines(
    lines: list[str], separator: str, name: str, first_line_number: int
) -> tuple[list[str], list[str]]:
    """Split each line at its one `separator`. A blank line is an empty pair. Modifies `lines`."""
    counts = list(map(str.count, lines, repeat(separator)))
    if counts.count(1) != len(lines):
        for index in (index for index, count in enumerate(counts) if count != 1):
            source, has_separator, target = lines[index].partition(separator)
            if not has_separator and source.strip():
                raise create_separator_error(name, first_line_number + index, separator)
            if separator in target.rstrip():
                raise HeedfulError(
                    f"{name}:{first_line_number + index}: more than one"
                    f" {'tab' if separator == '\t' else separator}, so source and target are"
                    " ambiguous; use two files or CSV"
                )
            lines[index] = (source if has_separator else "") + separator + target.rstrip()
    return split_pair_lines(lines, separator)


def _iter_line_aligned_pairs(
    source_path: StrPath, target_path: StrPath, live: bool
) -> Iterator[TextPairBlock]:
    if source_path == target_path == "-":
        raise UsageError("only one of the two files can be standard input")
    source_blocks = iter_line_blocks(source_path, live)
    target_blocks = iter_line_blocks(target_path, live)
    sources: list[str] = []
    targets: list[str] = []
    line_number = 1
    while True:
        sources, targets = sources or next(source_blocks, []), targets or next(target_blocks, [])
        if not (pair_count := min(len(sources), len(targets))):
            break
        line_numbers = range(line_number, line_number + pair_count)
        yield TextPairBlock(sources[:pair_count], targets[:pair_count], line_numbers)
        sources, targets = sources[pair_count:], targets[pair_count:]
        line_number += pair_count
    if sources or targets:
        names = get_display_name(source_path), get_display_name(target_path)
        longer_name, shorter_name = names if sources else reversed(names)
        unpaired_count = sum(map(len, chain([sources, targets], source_blocks, target_blocks)))
        raise HeedfulError(
            f"{longer_name}:{line_number}: no line to pair with: {longer_name} has"
            f" {line_number - 1 + unpaired_count} lines and {shorter_name} has {line_number - 1}"
        )
