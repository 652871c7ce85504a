"""JSON lines: one object on each line, flattened to text values."""

import json
from collections.abc import Iterator

from heedful.errors import HeedfulError
from heedful.text.files import StrPath, get_display_name, iter_line_blocks

JSON_LINES_EXTENSIONS = (".jsonl", ".ndjson")


def iter_json_blocks(
    path: StrPath, live: bool = False
) -> Iterator[list[tuple[int, dict[str, str]]]]:
    """Yield blocks of line numbers and records, skipping blank lines.

    Nested keys are joined (`translation.en`), and list items numbered from 1 (`options1`).
    Null is the empty string.
    """
    name = get_display_name(path)
    first_line_number = 1
    for lines in iter_line_blocks(path, live):
        yield [
            (line_number, _parse_record(line, name, line_number))
            for line_number, line in enumerate(lines, first_line_number)
            if line.strip()
        ]
        first_line_number += len(lines)


def _parse_record(line: str, name: str, line_number: int) -> dict[str, str]:
    try:
        value = json.loads(line)
        if not isinstance(value, dict):
            raise ValueError("found another JSON type")
        record = dict(_iter_leaves("", value))
        if b"\0" in "".join([*record, *record.values()]).encode():  # raises for a lone surrogate
            raise ValueError("a string contains NUL")
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise HeedfulError(
            f"{name}:{line_number}: expected a JSON object on each line ({reason})"
        ) from None
    return record


def _iter_leaves(key_path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _iter_leaves(f"{key_path}.{key}" if key_path else key, child)
    elif isinstance(value, list):
        for position, child in enumerate(value, 1):
            yield from _iter_leaves(f"{key_path}{position}", child)
    else:
        yield key_path, "" if value is None else str(value)
