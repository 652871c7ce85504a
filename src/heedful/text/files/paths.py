"""File names: the display name for messages, and the extension that selects a format."""

import os
from contextlib import suppress
from pathlib import Path
lazy import zipfile

from heedful.text.files.compression import DECOMPRESSORS, list_zip_members

StrPath = str | os.PathLike[str]


def get_display_name(path: StrPath) -> str:
    """Return the name of an input in messages."""
    return "standard input" if path == "-" else os.fspath(path)


def get_file_extension(path: StrPath) -> str:
    """Return the lower-case extension, ignoring a compression suffix.

    For a ZIP archive of one file, this is the extension of that file.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".zip" and Path(path).is_file():
        with (
            suppress(OSError, NotImplementedError, zipfile.BadZipFile),
            zipfile.ZipFile(path) as archive,
        ):
            if len(members := list_zip_members(archive)) == 1:
                return Path(members[0]).suffix.lower()
    return Path(Path(path).stem).suffix.lower() if suffix in DECOMPRESSORS else suffix
