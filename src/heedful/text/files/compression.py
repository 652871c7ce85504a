"""Compression formats, selected by a file's suffix."""

import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import AbstractContextManager, contextmanager
from typing import IO, cast
lazy import bz2
lazy import zipfile

type StreamWrapper = Callable[[IO[bytes]], AbstractContextManager[io.BufferedIOBase]]

DECOMPRESSION_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError)


def list_zip_members(archive: zipfile.ZipFile) -> list[str]:
    """Return the archive's file names, without directories and macOS metadata."""
    return [
        name
        for name in archive.namelist()
        if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX/")
    ]


@contextmanager
def _open_zip_member(stream: IO[bytes]) -> Iterator[io.BufferedIOBase]:
    try:
        with zipfile.ZipFile(stream) as archive:
            members = list_zip_members(archive)
            if len(members) != 1:
                raise OSError(f"the archive contains {len(members)} files, not 1; extract it first")
            try:
                member = archive.open(members[0])
            except RuntimeError as error:  # encryption, or an unsupported compression method
                raise OSError(f"{error}; extract the archive first") from error
            with member:
                yield cast(io.BufferedIOBase, member)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise OSError(error) from error


DECOMPRESSORS: dict[str, StreamWrapper] = {
    ".gz": lambda stream: gzip.GzipFile(fileobj=stream, mode="rb"),
    ".bz2": lambda stream: bz2.BZ2File(stream),
    ".xz": lzma.LZMAFile,
    ".lzma": lzma.LZMAFile,
    ".zst": zstd.ZstdFile,
    ".zip": _open_zip_member,
}
COMPRESSORS: dict[str, StreamWrapper] = {
    # The header has no file name or timestamp, so equal content gives equal bytes.
    ".gz": lambda stream: gzip.GzipFile(filename="", fileobj=stream, mode="wb", mtime=0),
    ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
    ".xz": lambda stream: lzma.LZMAFile(stream, "wb"),  # noqa: SIM115 (the caller closes it)
    ".zst": lambda stream: zstd.ZstdFile(stream, "wb"),
}
UNWRITABLE_SUFFIXES = frozenset(
    {".zip", ".7z", ".rar", ".tar", ".tgz", ".tbz2", ".txz", ".lzma", ".lz", ".lz4", ".lzo"}
    | {".gzip", ".bzip2", ".bz", ".zstd"}
)
