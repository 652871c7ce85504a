"""Reading files as lines of text.

Text is UTF-8, or UTF-16 with a byte-order mark. Lines end in LF or CRLF. A lone CR is whitespace,
except in a file whose lines end in CR.
"""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import cast

import webencodings

from heedful.errors import HeedfulError
from heedful.text.files.compression import DECOMPRESSION_ERRORS, DECOMPRESSORS
from heedful.text.files.paths import StrPath, get_display_name
from heedful.text.tokens import normalize_nfc

BLOCK_BYTES = 1 << 21
MAX_LINE_BYTES = 1 << 24

# A file's lines end in CR if its start has more than this many lone CRs for each LF.
_CR_TO_LF_RATIO = 8
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")
_BINARY_MESSAGE = (
    "not a text file: it contains NUL or other control bytes; expected UTF-8, or UTF-16 with a"
    " byte-order mark. A compressed file or an Excel workbook needs its extension"
    " (.gz, .bz2, .xz, .zst, .zip, .xlsx); export any other format as text"
)


class _InvalidTextError(Exception):
    """Invalid content that follows `preceding_text` in the current chunk."""

    def __init__(self, message: str, preceding_text: str) -> None:
        super().__init__(message)
        self.preceding_text = preceding_text


@contextmanager
def open_input(path: StrPath) -> Iterator[io.BufferedIOBase]:
    """Open a file, a compressed file or `-` as bytes. Read errors become `HeedfulError`."""
    try:
        if path == "-":
            yield cast(io.BufferedIOBase, sys.stdin.buffer)
            return
        decompress = DECOMPRESSORS.get(Path(path).suffix.lower())
        with (
            Path(path).open("rb") as file,
            decompress(file) if decompress else nullcontext(file) as stream,
        ):
            yield stream
    except DECOMPRESSION_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise HeedfulError(f"{get_display_name(path)}: {reason}") from error


def iter_line_blocks(
    path: StrPath, live: bool = False, max_line_bytes: int = MAX_LINE_BYTES
) -> Iterator[list[str]]:
    """Yield a file's lines in non-empty blocks. With `live`, yield as soon as a pipe has a line.

    A line of more than `max_line_bytes` bytes of UTF-8 is an error, raised without reading the
    rest of that line. `max_line_bytes` must be at least `2 * BLOCK_BYTES`.
    """
    line_count = 0
    fragments: list[str] = []  # the line that continues in the next chunk
    fragment_bytes = 0
    with open_input(path) as stream:
        try:
            for text in _normalize_line_ends(_iter_decoded_chunks(stream, live)):
                lines = text.split("\n")
                fragments.append(lines[0])
                fragment_bytes += len(lines[0].encode())
                if fragment_bytes > max_line_bytes:
                    limit = f"{max_line_bytes / (1 << 20):g} MiB"
                    raise _InvalidTextError(f"the line is longer than the limit of {limit}", "")
                if len(lines) == 1:
                    continue
                # Concatenated files have byte-order marks at the start of any line.
                if "\ufeff" in text:
                    lines[1:-1] = [line.removeprefix("\ufeff") for line in lines[1:-1]]
                lines[0] = "".join(fragments).removeprefix("\ufeff")
                fragments = [lines.pop()]
                fragment_bytes = len(fragments[0].encode())
                line_count += len(lines)
                yield lines
        except _InvalidTextError as error:
            line_end = "\r" if _has_cr_line_ends(error.preceding_text) else "\n"
            line_number = line_count + error.preceding_text.count(line_end) + 1
            raise HeedfulError(f"{get_display_name(path)}:{line_number}: {error}") from None
    if last_line := "".join(fragments).removeprefix("\ufeff"):
        yield [last_line]


def _iter_decoded_chunks(stream: io.BufferedIOBase, live: bool) -> Iterator[str]:
    read_chunk = stream.read1 if live else stream.read
    chunk = read_chunk(BLOCK_BYTES)
    if chunk in (b"\xff", b"\xfe"):  # a pipe delivered half of a byte-order mark
        chunk += stream.read(1)
    _, encoding = webencodings.decode(chunk[:3], webencodings.UTF8)
    decoder = codecs.getincrementaldecoder(encoding.name)()
    while True:
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            is_binary = _CONTROL_CHARACTER.search(chunk.decode(encoding.name, "replace"))
            raise _InvalidTextError(
                _BINARY_MESSAGE
                if is_binary
                else f"not {encoding.name.upper()}; save the file as UTF-8",
                error.object[: error.start].decode(encoding.name),
            ) from None
        if "\0" in text:
            raise _InvalidTextError(_BINARY_MESSAGE, text.partition("\0")[0])
        if not chunk:
            return
        yield text
        chunk = read_chunk(BLOCK_BYTES)


def _has_cr_line_ends(text: str) -> bool:
    if "\r" not in text:
        return False
    text = text.rstrip()
    lone_cr_count = text.count("\r") - text.count("\r\n") - text.count("\r\r\n")
    return lone_cr_count > _CR_TO_LF_RATIO * text.count("\n")


def _normalize_line_ends(chunks: Iterator[str]) -> Iterator[str]:
    """Yield the same text with LF line ends."""
    start = ""
    for chunk in chunks:
        start += chunk
        # On a pipe, a first line that contains CR is ambiguous until more text arrives.
        if len(start) >= BLOCK_BYTES // 4 or ("\n" in start and not _has_cr_line_ends(start)):
            break
    has_cr_line_ends = _has_cr_line_ends(start)
    pending_cr = ""  # may be the first half of a CRLF
    for chunk in chain([start], chunks):
        text = pending_cr + chunk
        if "\r" in text:
            pending_cr = "\r" if text.endswith("\r") else ""
            text = text.removesuffix("\r").replace("\r\n", "\n")
            if has_cr_line_ends:
                text = text.replace("\r", "\n")
        yield text
    if pending_cr:
        yield "\n"


def stream_batches[Batch](
    paths: Sequence[StrPath], iter_batches: Callable[[bool], Iterator[Batch]]
) -> Iterator[Batch]:
    """Return `iter_batches(live)`, with `live` true if any of `paths` is a pipe.

    Regular files are read twice, so that invalid input is reported before there is any output.
    """
    if not all(path != "-" and Path(path).is_file() for path in paths):
        return iter_batches(True)
    for _ in iter_batches(False):
        pass
    return iter_batches(False)


def stream_lines(paths: Sequence[StrPath], batch_size: int = 2000) -> Iterator[list[str]]:
    """Yield the lines of `paths` in batches of at most `batch_size`. See `stream_batches`."""

    def iter_blocks(live: bool) -> Iterator[list[str]]:
        return chain.from_iterable(iter_line_blocks(path, live) for path in paths)

    for lines in stream_batches(paths, iter_blocks):
        for start in range(0, len(lines), batch_size):
            yield lines[start : start + batch_size]


def read_lines(path: StrPath) -> list[str]:
    """Return a file's lines, without line ends."""
    return list(chain.from_iterable(iter_line_blocks(path)))


def read_text(path: StrPath) -> str:
    """Return a file's text in NFC, with LF after each line."""
    return normalize_nfc("".join(f"{line}\n" for line in read_lines(path)))
