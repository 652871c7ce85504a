"""Pair the files of two translated directories, and read a document's text in one language."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from heedful.errors import HeedfulError, UsageError
from heedful.formats.column_titles import is_major_language
from heedful.formats.document import Unit
from heedful.formats.language_tags import to_language_tag
from heedful.formats.parallel import ParallelReader
from heedful.formats.plain_text import PlainTextDocument
from heedful.formats.registry import DOCUMENT_EXTENSIONS, get_format, open_document
from heedful.text.files import StrPath, find_files, get_file_extension, read_lines

logger = logging.getLogger(__name__)

_MAX_LISTED_FILES = 5
_TRAILING_TAG = re.compile(r"(?:^|[._-])([a-z]{2}(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3}))?)$")


def _split_language(path: Path) -> tuple[str, str | None]:
    """Return `path` without its extension and trailing language, as in `guide.de.html`."""
    stem, extension = path.as_posix(), get_file_extension(path)
    if extension in DOCUMENT_EXTENSIONS:
        stem = stem[: stem.lower().rindex(extension)]
    match = _TRAILING_TAG.search(stem.rpartition("/")[2])
    if match and is_major_language(tag := to_language_tag(match[1]) or ""):
        return stem.removesuffix(match[0]), tag
    return stem, None


def infer_languages(source: StrPath, target: StrPath) -> tuple[str | None, str | None]:
    """Return the languages that end two names, or their parents' names, if these differ."""
    paths = Path(source).absolute(), Path(target).absolute()
    for candidates in paths, [path.parent for path in paths]:
        (_, source_tag), (_, target_tag) = map(_split_language, candidates)
        if source_tag and target_tag and source_tag != target_tag:
            return source_tag, target_tag
    return None, None


def pair_files(
    source: StrPath, target: StrPath, languages: Collection[str | None]
) -> tuple[list[tuple[StrPath, StrPath]], list[StrPath]]:
    """Return the pairs of files, and the files without a partner.

    Files pair by relative path; failing that, by that path without its extension and language.
    """
    if Path(source).is_dir() != Path(target).is_dir():
        directory, other = (source, target) if Path(source).is_dir() else (target, source)
        if not Path(other).exists():
            raise HeedfulError(f"{other}: no such file or directory")
        raise UsageError(f"{directory} is a directory and {other} is not; give two of one kind")
    if source == target or (
        Path(source).exists() and Path(source).resolve() == Path(target).resolve()
    ):
        raise UsageError(f"{source} is both the source and the target")
    if not Path(source).is_dir():
        return [(source, target)], []
    roots = Path(source).resolve(), Path(target).resolve()
    files = []
    for directory, root, other_root in zip((source, target), roots, roots[::-1], strict=True):
        extensions = {*DOCUMENT_EXTENSIONS, *(f".{tag.lower()}" for tag in languages if tag)}
        relative_paths = (
            Path(file).relative_to(directory)
            for file in find_files(directory, extensions, includes_readme=True)
        )
        is_parent = other_root.is_relative_to(root)  # as `docs` is of `docs/de`
        files.append([
            path for path in relative_paths
            if not (is_parent and (root / path).is_relative_to(other_root))
        ])  # fmt: skip
    partners = {path: path for path in set(files[0]) & set(files[1])}
    candidates: defaultdict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, paths in enumerate(files):
        for path in paths:
            if path not in partners:
                candidates[_split_language(path)[0]][side].append(path)
    unpaired: list[StrPath] = []
    for sources, targets in candidates.values():
        if len(sources) == len(targets) == 1:
            partners[sources[0]] = targets[0]
        else:
            unpaired += [Path(source, path) for path in sources]
            unpaired += [Path(target, path) for path in targets]
    if not partners:
        raise HeedfulError(f"{source} and {target} have no documents with the same relative path")
    if unpaired:
        names = ", ".join(map(str, unpaired[:_MAX_LISTED_FILES]))
        suffix = ", ..." * (len(unpaired) > _MAX_LISTED_FILES)
        logger.warning("files without a partner: %d (%s%s)", len(unpaired), names, suffix)
    return [
        (Path(source, path), Path(target, partners[path])) for path in files[0] if path in partners
    ], unpaired


def read_units(path: StrPath, is_target: bool, is_segmented: bool) -> list[Unit]:
    """Return the text of a document. With `is_segmented`, each line of plain text is a unit.

    A bilingual file gives its sources; as the target, it gives its translations if it has any.
    """
    file_format = get_format(path)
    if file_format is None and is_segmented:
        lines = enumerate(read_lines(path), 1)
        return [Unit((line,), str(path), line_number) for line_number, line in lines]
    if file_format is None:
        return list(PlainTextDocument(path, None, None).extract_units())
    if file_format.load_reader and not file_format.load_writer:
        raise HeedfulError(f"{path}: a {file_format.name} file is aligned already")
    units = list(open_document(path).extract_units())
    if file_format.load_reader:
        entries = list(ParallelReader([path]).iter_units())
        if is_target and entries:
            return [
                Unit(entry.target, entry.unit.path, entry.unit.line_number, entry.unit.context)
                for entry in entries
            ]
        units += (entry.unit for entry in entries)
        units.sort(key=lambda unit: unit.line_number)
    elif len(
        root_keys := {unit.context.partition(".")[0] for unit in units}
    ) == 1 and is_major_language(root_keys.pop()):
        # A Rails locale file has its language as the root key.
        units = [replace(unit, context=unit.context.partition(".")[2]) for unit in units]
    return units
