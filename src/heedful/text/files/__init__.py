"""File access: text input, atomic output, compression and directory search."""

from heedful.text.files.discovery import find_files
from heedful.text.files.inputs import (
    BLOCK_BYTES,
    MAX_LINE_BYTES,
    iter_line_blocks,
    open_input,
    read_lines,
    read_text,
    stream_batches,
    stream_lines,
)
from heedful.text.files.outputs import (
    create_directory,
    encode_lines,
    open_atomic_output,
    validate_output_paths,
    write_lines,
)
from heedful.text.files.paths import StrPath, get_display_name, get_file_extension

__all__ = [
    "BLOCK_BYTES",
    "MAX_LINE_BYTES",
    "StrPath",
    "create_directory",
    "encode_lines",
    "find_files",
    "get_display_name",
    "get_file_extension",
    "iter_line_blocks",
    "open_atomic_output",
    "open_input",
    "read_lines",
    "read_text",
    "stream_batches",
    "stream_lines",
    "validate_output_paths",
    "write_lines",
]
