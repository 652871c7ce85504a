"""Recursive search for a directory's input files."""

import logging
import re
from collections import Counter
from collections.abc import Container
from pathlib import Path

from heedful.errors import HeedfulError
from heedful.text.files.paths import StrPath, get_file_extension

logger = logging.getLogger(__name__)

# README.md, readme.de.txt and LICENSE-MIT.txt, but not license_plate.jpg or license_terms.txt.
_PROJECT_DOCUMENT = re.compile(
    r"(?:(?i:readme|licen[sc]e)(?:\.[\w-]+)?|(?:README|LICEN[SC]E)[-_].*)\.(?i:txt|md|rst)"
)


def find_files(
    path: StrPath,
    extensions: Container[str],
    skipped: Counter[str] | None = None,
    *,
    includes_readme: bool = False,
) -> list[StrPath]:
    """Return the files with one of `extensions` under the directory `path`, in natural order.

    If `path` is not a directory, return `[path]`. Other entries are counted by reason in
    `skipped`, or in one warning if it is None. A skipped directory counts as one entry.
    """
    if not Path(path).is_dir():
        return [path]
    skip_counts: Counter[str] = Counter()
    files: list[StrPath] = []
    for directory, subdirectories, file_names in Path(path).walk(on_error=_raise_listing_error):
        skip_counts.update("hidden" for name in subdirectories if _is_hidden(name))
        subdirectories[:] = [name for name in subdirectories if not _is_hidden(name)]
        for name in file_names:
            if reason := _get_skip_reason(directory / name, extensions, includes_readme):
                skip_counts[reason] += 1
            else:
                files.append(directory / name)
    if skipped is not None:
        skipped.update(skip_counts)
    elif skip_counts:
        total = skip_counts.total()
        reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(skip_counts.items()))
        logger.warning("%s: skipped %d file%s: %s", path, total, "s" * (total != 1), reasons)
    return sorted(files, key=_get_natural_sort_key)


def _raise_listing_error(error: OSError) -> None:
    raise HeedfulError(f"{error.filename}: {error.strerror}") from error


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _get_skip_reason(path: Path, extensions: Container[str], includes_readme: bool) -> str | None:
    if _is_hidden(path.name):
        return "hidden"
    if not path.is_file():
        return "linked directory" if path.is_dir() else "broken link or special file"
    if not includes_readme and _PROJECT_DOCUMENT.fullmatch(path.name):
        return "README or LICENSE"
    if (extension := get_file_extension(path)) not in extensions:
        return f"with the extension {extension}" if extension else "without an extension"
    return None


def _get_natural_sort_key(path: StrPath) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(path)), str(path)
