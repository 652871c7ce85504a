"""Parallel text from line-aligned files, tables, translation memories and directories of them."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path

from heedful.errors import HeedfulError, UsageError
from heedful.formats.language_tags import get_suffix_language, is_same_language, normalize_tag
from heedful.formats.records import (
    NEEDS_REVIEW,
    UNTRANSLATED,
    LanguageSet,
    Record,
    Segment,
    match_inline_codes,
)
from heedful.formats.registry import MEMORY_EXTENSIONS, MemoryReader, get_format, validate_seekable
from heedful.formats.tables import TABLE_EXTENSIONS, unescape_formula
from heedful.formats.text_pairs import TextPairBlock, iter_text_pairs
from heedful.text.files import StrPath, find_files, get_display_name, get_file_extension
lazy from heedful.formats.document import TranslatedUnit, Unit
lazy from heedful.formats.language_selection import LanguageSelection, select_languages

logger = logging.getLogger(__name__)

type Block = tuple[list[str], list[str]]

_UNITS_PER_BLOCK = 4096
_OTHER_LANGUAGE = "in another language"
_CLOSING_QUOTE = re.compile(r"'(?!\w)")
_NO_SEGMENT = Segment.from_text("")
_PAIR_EXTENSIONS = frozenset({*MEMORY_EXTENSIONS, *TABLE_EXTENSIONS})


class ParallelReader:
    """Streams the pairs of `paths` from `source_language` to `target_language`.

    `paths` are two line-aligned text files, or any number of memories, tables and directories.
    After a pass, `languages` has the source and target tags, each None if unknown, and `skipped`
    counts the skipped units and files by reason. The counts are logged after the first pass.
    With `includes_drafts`, units that need review and rows with an empty side are not skipped.
    """

    def __init__(
        self,
        paths: Sequence[StrPath],
        source_language: str | None = None,
        target_language: str | None = None,
        *,
        includes_drafts: bool = False,
    ) -> None:
        self._includes_drafts = includes_drafts
        self.name = join_display_names(paths)
        self._requested = tuple(
            normalize_tag(tag or "") or None for tag in (source_language, target_language)
        )
        self.languages: tuple[str | None, str | None] = (self._requested[0], self._requested[1])
        self.skipped: Counter[str] = Counter()
        self._skipped_files: Counter[str] = Counter()
        self._is_logged = False
        text_count = sum(
            get_file_extension(path) not in _PAIR_EXTENSIONS and not Path(path).is_dir()
            for path in paths
        )
        if not paths or text_count > 2 or (text_count == 2 and len(paths) > 2):
            raise UsageError(
                "parallel text is a source file and a target file, or any number of memories,"
                f" tables and directories; {text_count} text files were given"
            )
        self._is_line_aligned = text_count == 2
        if self._is_line_aligned:
            self._files = self._orient_text_files(paths)
        else:
            self._files = [file for path in paths for file in self._find_pair_files(path)]
        self.is_plain_text = all(
            get_file_extension(file) not in _PAIR_EXTENSIONS - {".tsv"} for file in self._files
        )

    def iter_units(self) -> Iterator[TranslatedUnit]:
        """Yield the units that have an approved translation, with their exact text."""
        for path, reader in self._iter_inputs():
            name = get_display_name(path)
            if reader:
                for record, source, target in self._iter_memory_pairs(path, reader):
                    if target is not _NO_SEGMENT:
                        unit = Unit(
                            source.content,
                            name,
                            record.line_number,
                            record.context,
                            record.plural_form,
                            record.syntax,
                        )
                        yield TranslatedUnit(unit, match_inline_codes(source, target))
                continue
            for block in self._iter_text_blocks(path, live=False):
                for source_text, target_text, line_number in zip(
                    block.sources, block.targets, block.line_numbers, strict=True
                ):
                    if self._includes_drafts or (source_text.strip() and target_text.strip()):
                        yield TranslatedUnit(
                            Unit((source_text,), name, line_number), (target_text,)
                        )
                    else:
                        self.skipped["with an empty side"] += 1

    def iter_blocks(self, live: bool = False) -> Iterator[Block]:
        """Yield sources and targets as lines of plain text: a pair for each line, row or unit.

        A skipped unit has an empty target. With `live`, a pipe's lines are yielded as they arrive.
        """
        for path, reader in self._iter_inputs():
            if reader:
                pairs = (
                    (_join_lines(source.plain_text), _join_lines(target.plain_text))
                    for _, source, target in self._iter_memory_pairs(path, reader)
                )
                for batch in batched(pairs, _UNITS_PER_BLOCK, strict=False):
                    yield [source for source, _ in batch], [target for _, target in batch]
                continue
            for block in self._iter_text_blocks(path, live):
                if self._is_line_aligned:
                    yield block.sources, block.targets
                else:
                    yield _join_cell_lines(block.sources), _join_cell_lines(block.targets)

    def _orient_text_files(self, paths: Sequence[StrPath]) -> list[StrPath]:
        """Set `languages` from the suffixes, and swap `paths` if the reverse is requested."""
        first_tag, second_tag = map(get_suffix_language, paths)
        if not first_tag or not second_tag or first_tag == second_tag:
            return list(paths)

        def matches_request(*tags: str) -> bool:
            return all(
                not requested or is_same_language(requested, tag)
                for requested, tag in zip(self._requested, tags, strict=True)
            )

        files = list(paths)
        if not matches_request(first_tag, second_tag) and matches_request(second_tag, first_tag):
            files, first_tag, second_tag = files[::-1], second_tag, first_tag
        self.languages = (self._requested[0] or first_tag, self._requested[1] or second_tag)
        return files

    def _find_pair_files(self, path: StrPath) -> list[StrPath]:
        if not Path(path).is_dir():
            return [path]
        skip_counts: Counter[str] = Counter()
        candidates = find_files(path, _PAIR_EXTENSIONS, skip_counts)
        candidate_paths = set(map(Path, candidates))
        files = []
        for file in candidates:
            extension = get_file_extension(file)
            if extension == ".pot":
                skip_counts["template"] += 1
            elif extension in (".mo", ".gmo") and Path(file).with_suffix(".po") in candidate_paths:
                skip_counts["compiled from a PO file beside it"] += 1
            else:
                files.append(file)
        if not files:
            raise HeedfulError(
                f"{path}: the directory has no translation memory, catalogue or table"
                f" ({' '.join(sorted(_PAIR_EXTENSIONS - {'.pot'}))})"
            )
        self._skipped_files.update({f"files: {key}": count for key, count in skip_counts.items()})
        return files

    @cached_property
    def _language_sets(self) -> dict[StrPath, list[LanguageSet]]:
        """The languages of each memory, and of each table that names them among several files."""
        language_sets: dict[StrPath, list[LanguageSet]] = {}
        for path in () if self._is_line_aligned else self._files:
            if reader := _get_memory_reader(path):
                validate_seekable(path)
                language_sets[path] = list(reader.scan_languages(path))
            elif len(self._files) > 1 and Path(path).is_file():
                block = next(self._open_text_pairs([path], live=False), None)
                if block and block.source_language and block.target_language:
                    tags = map(normalize_tag, (block.source_language, block.target_language))
                    language_sets[path] = [LanguageSet(tuple(tags))]
        return language_sets

    @cached_property
    def _selection(self) -> LanguageSelection:
        language_sets = [entry for entries in self._language_sets.values() for entry in entries]
        source_language, target_language = self._requested
        return select_languages(
            list(dict.fromkeys(language_sets)), source_language, target_language, self.name
        )

    def _iter_inputs(self) -> Iterator[tuple[StrPath, MemoryReader | None]]:
        """Yield each file with the selected languages, and its reader if it is a memory."""
        self.skipped = self._skipped_files.copy()
        if self._language_sets:
            self.languages = self._selection.languages
        for path in self._files[:1] if self._is_line_aligned else self._files:
            language_sets = self._language_sets.get(path, [])
            is_selected = not language_sets or any(
                entry in self._selection.indices for entry in language_sets
            )
            if is_selected or len(self._files) == 1:
                yield path, _get_memory_reader(path)
            else:
                self.skipped[f"files: {_OTHER_LANGUAGE}"] += 1
        if self.skipped and not self._is_logged:
            counts = (_format_count(reason, count) for reason, count in self.skipped.most_common())
            logger.warning("%s: skipped %s", self.name, ", ".join(counts))
        self._is_logged = True

    def _iter_memory_pairs(
        self, path: StrPath, reader: MemoryReader
    ) -> Iterator[tuple[Record, Segment, Segment]]:
        """Yield each record with its source and its target, which is `_NO_SEGMENT` if skipped."""
        selected_indices = self._selection.indices
        for record in reader.iter_records(path):
            if not record.segments:
                self.skipped[record.skip_reason or "without text"] += 1
                continue
            source = target = _NO_SEGMENT
            reason = _OTHER_LANGUAGE if len(record.segments) > 1 else UNTRANSLATED
            if indices := selected_indices.get(record.languages):
                source, target = record.segments[indices[0]], record.segments[indices[1]]
                reason = record.skip_reason
                if self._includes_drafts and reason == NEEDS_REVIEW:
                    reason = ""
                if not reason and not (source.has_text and target.has_text):
                    reason = UNTRANSLATED if source.has_text or target.has_text else "without text"
            if reason:
                self.skipped[reason] += 1
            yield record, source, _NO_SEGMENT if reason else target

    def _open_text_pairs(self, paths: Sequence[StrPath], live: bool) -> Iterator[TextPairBlock]:
        source_language, target_language = self._requested
        return iter_text_pairs(
            paths, live, source_language=source_language, target_language=target_language
        )

    def _iter_text_blocks(self, path: StrPath, live: bool) -> Iterator[TextPairBlock]:
        for block in self._open_text_pairs(self._files if self._is_line_aligned else [path], live):
            self.languages = (
                self.languages[0] or block.source_language,
                self.languages[1] or block.target_language,
            )
            if get_file_extension(path) in (".csv", ".tsv"):
                block = block._replace(
                    sources=_unescape_cells(block.sources), targets=_unescape_cells(block.targets)
                )
            yield block


def _get_memory_reader(path: StrPath) -> MemoryReader | None:
    file_format = get_format(path)
    return file_format.load_reader() if file_format and file_format.load_reader else None


def _format_count(reason: str, count: int) -> str:
    noun = "file" if reason.startswith("files: ") else "unit"
    return f"{count:,} {noun}{'s' * (count != 1)} ({reason.removeprefix('files: ')})"


def _join_lines(text: str) -> str:
    if "\n" in text or "\r" in text:
        return " ".join(filter(None, map(str.strip, re.split("[\n\r]", text))))
    return text.strip()


def _unescape_cells(cells: list[str]) -> list[str]:
    """Undo the formula escaping of written tables, except in a quotation such as `'-v' is`."""
    return [
        unescape_formula(cell) if cell[:1] == "'" and not _CLOSING_QUOTE.search(cell, 2) else cell
        for cell in cells
    ]


def _join_cell_lines(cells: list[str]) -> list[str]:
    if "\n" not in "".join(cells):
        return cells
    return [_join_lines(cell) if "\n" in cell else cell for cell in cells]


def iter_pair_blocks(
    paths: Sequence[StrPath],
    live: bool = False,
    *,
    source_language: str | None = None,
    target_language: str | None = None,
) -> Iterator[Block]:
    """Return `ParallelReader.iter_blocks` for `paths`."""
    return ParallelReader(paths, source_language, target_language).iter_blocks(live)


def read_pairs(
    paths: Sequence[StrPath],
    *,
    source_language: str | None = None,
    target_language: str | None = None,
) -> Block:
    """Return all the sources and all the targets of `paths`, as `iter_pair_blocks` gives them."""
    sources: list[str] = []
    targets: list[str] = []
    reader = ParallelReader(paths, source_language, target_language)
    for block_sources, block_targets in reader.iter_blocks():
        sources += block_sources
        targets += block_targets
    return sources, targets


def join_display_names(paths: Sequence[StrPath]) -> str:
    if len(paths) > 3:
        return f"{get_display_name(paths[0])} and {len(paths) - 1} other files"
    return " and ".join(map(get_display_name, paths))
