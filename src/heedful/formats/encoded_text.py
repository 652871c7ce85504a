"""Text files that declare their own encoding, and edits that leave the rest of a file unchanged."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, cast

from heedful.errors import HeedfulError
from heedful.text.files import StrPath, get_display_name, open_input

_MAX_HEADER_BYTES = 1 << 18
# These codecs keep the byte-order mark as U+FEFF, so encoding the text restores it.
_SIGNATURES = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
_UNDECODED_BYTE = re.compile("[\ud800-\udfff]")


class Edit(NamedTuple):
    """Replace the range from `start` to `end` with `replacement`."""

    start: int
    end: int
    replacement: str


def read_encoding(path: StrPath, find_declared_encoding: Callable[[bytes], str]) -> str:
    with open_input(path) as stream:
        return detect_encoding(stream.read(_MAX_HEADER_BYTES), path, find_declared_encoding)


def detect_encoding(
    data: bytes, path: StrPath, find_declared_encoding: Callable[[bytes], str]
) -> str:
    """Return the codec of the byte-order mark, else the declared one, else UTF-8."""
    header = data[:_MAX_HEADER_BYTES]
    for signature, encoding in _SIGNATURES.items():
        if header.startswith(signature):
            return encoding
    declared = find_declared_encoding(header) or "utf-8"
    try:
        encoding = codecs.lookup(declared).name
        # A declaration that was legible as ASCII is not in UTF-16: the file has been converted.
        if encoding.startswith(("utf-16", "utf-32")):
            return "utf-8"
        if b"<a b>".decode(encoding, "surrogateescape") == "<a b>":
            return encoding
    except LookupError, ValueError:
        pass
    raise HeedfulError(f"{get_display_name(path)}:1: unsupported encoding {declared!r}")


@contextmanager
def open_text(path: StrPath, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open `path` without newline translation. Invalid bytes are left for `validate_decoded`."""
    with open_input(path) as stream:
        try:
            with io.TextIOWrapper(
                cast(BinaryIO, stream), encoding, "surrogateescape", newline=""
            ) as text_stream:
                yield text_stream
        except UnicodeDecodeError as error:
            raise HeedfulError(
                f"{get_display_name(path)}: not valid {encoding}: {error.reason}"
            ) from None


def validate_decoded(text: str, encoding: str, path: StrPath, line_number: int) -> None:
    """Raise HeedfulError if `text`, which starts at `line_number`, has an undecoded byte."""
    if not text.isascii() and (match := _UNDECODED_BYTE.search(text)):
        line_number += text.count("\n", 0, match.start())
        raise HeedfulError(
            f"{get_display_name(path)}:{line_number}: not valid {encoding};"
            " the file must declare the encoding that it is saved in"
        )


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Return `text` with `edits`, whose ranges do not overlap. Insertions keep their order."""
    pieces, position = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        pieces += [text[position : edit.start], edit.replacement]
        position = edit.end
    return "".join([*pieces, text[position:]])


def escape_unencodable(text: str, encoding: str) -> str:
    """Replace each character that `encoding` lacks by a numeric character reference."""
    if encoding.startswith("utf") or text.isascii():
        return text
    # Some codecs encode a character as a similar one, so each is checked by a round trip.
    references = {
        ord(character): f"&#{ord(character)};"
        for character in set(text)
        if character.encode(encoding, "replace").decode(encoding) != character
    }
    return text.translate(references)


class OriginalFile:
    """The bytes of a document, and their text."""

    def __init__(self, path: StrPath, encoding: str) -> None:
        with open_input(path) as stream:
            self.data = stream.read()
        with open_text(path, encoding) as text_stream:
            self.text = text_stream.read()
        self.encoding = encoding
        match = re.search(r"\r\n?|\n", self.text)
        self.newline = match[0] if match else "\n"
