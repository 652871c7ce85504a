"""Read a corpus with its inline codes, and write subsets of it and dictionaries."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import batched, pairwise
from pathlib import Path

from heedful.formats.pair_writer import PAIR_EXTENSIONS, open_pair_writer, validate_pair_output
from heedful.formats.parallel import ParallelReader
from heedful.formats.registry import get_format, validate_output_format
from heedful.formats.tables import escape_tsv_field
from heedful.formats.text_pairs import iter_text_pairs
from heedful.links.dictionary import Entry
from heedful.text.content import Content
from heedful.text.files import (
    encode_lines,
    get_file_extension,
    open_atomic_output,
    read_lines,
    write_lines,
)

_LINE_BASED_EXTENSIONS = (".tsv", ".csv", ".jsonl", ".ndjson")


class CorpusFiles:
    """`sources` and `targets` have the plain text of every line, row or unit of `paths`."""

    def __init__(
        self, paths: Sequence[str], source_language: str | None, target_language: str | None
    ) -> None:
        self._paths, self._requested_languages = paths, (source_language, target_language)
        self.reader = ParallelReader(paths, source_language, target_language)
        self.sources: list[str] = []
        self.targets: list[str] = []
        for sources, targets in self.reader.iter_blocks():
            self.sources += sources
            self.targets += targets

    def iter_contents(self) -> Iterator[tuple[Content, Content]]:
        """Yield every pair with its inline codes and its exact whitespace."""
        # A pipe cannot be read twice, and plain text has no codes.
        has_units = not self.reader.is_plain_text and not any(map(_is_stream, self._paths))
        units = self.reader.iter_units()
        for source, target in zip(self.sources, self.targets, strict=True):
            if has_units and source.strip() and target.strip():
                translated = next(units)
                yield translated.unit.source, translated.target
            else:
                yield (source,), (target,)

    def validate_outputs(self, paths: Sequence[str]) -> None:
        """`paths` is one file for both sides, or a source file and a target file."""
        if len(paths) == 2:
            for path in paths:
                validate_output_format(path)
        elif not self._can_copy_lines(paths[0]):
            validate_pair_output(paths[0], self.reader.languages)

    def write_subset(
        self, paths: Sequence[str], indices: Sequence[int], exit_stack: ExitStack
    ) -> None:
        """Write the pairs at `indices`. The files appear when `exit_stack` closes."""
        if len(paths) == 2:
            for path, lines in zip(paths, (self.sources, self.targets), strict=True):
                stream = exit_stack.enter_context(open_atomic_output(path))
                stream.write(encode_lines(lines[index] for index in indices))
        elif self._can_copy_lines(paths[0]):
            header, *records = self._records
            stream = exit_stack.enter_context(open_atomic_output(paths[0]))
            stream.writelines([header, *(records[index] for index in indices)])
        else:
            contents = list(self.iter_contents())
            write_pairs = exit_stack.enter_context(
                open_pair_writer(paths[0], self.reader.languages)
            )
            sources, targets = ([contents[index][side] for index in indices] for side in (0, 1))
            write_pairs(sources, targets)

    def _can_copy_lines(self, output_path: str) -> bool:
        """Whether the input is one line-based file in the format that `output_path` names."""
        input_path = self._paths[0]
        if len(self._paths) > 1 or _is_stream(input_path) or Path(input_path).is_dir():
            return False
        if get_format(output_path) is None:
            return self.reader.is_plain_text
        extension = get_file_extension(output_path)
        return extension in _LINE_BASED_EXTENSIONS and extension == get_file_extension(input_path)

    @cached_property
    def _records(self) -> list[bytes]:
        """The input's header, then each pair's lines with all their columns."""
        source_language, target_language = self._requested_languages
        blocks = iter_text_pairs(
            self._paths, source_language=source_language, target_language=target_language
        )
        starts = [line_number - 1 for block in blocks for line_number in block.line_numbers]
        lines = read_lines(self._paths[0])
        return [encode_lines(lines[start:end]) for start, end in pairwise([0, *starts, len(lines)])]


def write_entries(
    output: str | None, entries: Iterable[Entry], languages: tuple[str | None, str | None]
) -> None:
    """Write a table with counts, or only the pairs if the suffix names another format."""
    if output and get_file_extension(output) in set(PAIR_EXTENSIONS) - {".tsv"}:
        with open_pair_writer(output, languages) as write_pairs:
            for batch in batched(entries, 10_000, strict=False):
                write_pairs([entry.source for entry in batch], [entry.target for entry in batch])
        return
    rows = (
        f"{escape_tsv_field(source)}\t{escape_tsv_field(target)}\t{count}\t{forward:.4g}"
        f"\t{reverse:.4g}"
        for source, target, count, forward, reverse in entries
    )
    write_lines(output, rows)


def _is_stream(path: str) -> bool:
    return path == "-" or not (Path(path).is_file() or Path(path).is_dir())
