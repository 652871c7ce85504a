"""Translate documents, and directories of them, into the same format."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from heedful.errors import HeedfulError, UsageError, format_option
from heedful.formats.document import Document, Draft, Unit
from heedful.formats.registry import DOCUMENT_EXTENSIONS, get_format, open_document
from heedful.text.files import (
    StrPath,
    create_directory,
    find_files,
    open_atomic_output,
    validate_output_paths,
)
lazy from heedful.translation.results import Translation

logger = logging.getLogger(__name__)

_MIN_UNITS_PER_BATCH = 2000  # small documents are translated together


@dataclass(frozen=True)
class DocumentJob:
    input_path: StrPath
    output_path: StrPath | None  # None for standard output


@dataclass
class TranslationSummary:
    """Counts of files and of segments. A copied segment has nothing to translate."""

    files: int = 0
    from_memory: int = 0
    drafted: int = 0
    untranslated: int = 0

    def add_results(self, results: Iterable[Translation]) -> None:
        origins = Counter(result.origin for result in results)
        self.from_memory += origins["memory"]
        self.drafted += origins["model"] + origins["copy"]
        self.untranslated += origins["untranslated"]

    def __str__(self) -> str:
        return (
            f"{self.files:,} file{'s' * (self.files != 1)}: {self.from_memory:,} segment"
            f"{'s' * (self.from_memory != 1)} from the memory,"
            f" {self.drafted:,} drafted, {self.untranslated:,} left untranslated"
        )


def report_untranslated(results: Iterable[Translation]) -> None:
    for result in results:
        if result.warning:
            location = f"{result.unit.path}:{result.unit.line_number}"
            logger.warning(
                "%s: %s", location if result.unit.path else repr(result.output[:40]), result.warning
            )


def plan_jobs(paths: Sequence[StrPath], output_path: StrPath | None) -> list[DocumentJob]:
    """Pair each input file with its output, and refuse an output that would destroy an input."""
    output_flag = format_option("output_path", flag="-o")
    is_single_file = len(paths) == 1 and not Path(paths[0]).is_dir()
    if is_single_file and (output_path in (None, "-") or not Path(output_path or "").is_dir()):
        input_format, output_format = get_format(paths[0]), get_format(output_path or "")
        if input_format and input_format.load_writer and output_format not in (None, input_format):
            raise UsageError(
                f"{output_path}: use the suffix of the input's format, {input_format.name}"
            )
        validate_output_paths([output_path], paths)
        return [DocumentJob(paths[0], output_path)]
    if output_path is None or output_path == "-":
        raise UsageError(
            f"several documents need an output directory: give {output_flag} DIRECTORY"
        )
    output_directory, jobs = Path(output_path), []
    if output_directory.exists() and not output_directory.is_dir():
        raise UsageError(f"{output_path} is a file, and the output is a directory")
    for path in map(Path, paths):
        if not path.is_dir():
            jobs.append(DocumentJob(path, output_directory / path.name))
            continue
        if output_directory.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"{output_path} is inside the input {path}; choose another directory")
        if not (files := find_files(path, DOCUMENT_EXTENSIONS, includes_readme=True)):
            raise HeedfulError(
                f"{path}: the directory has no document ({' '.join(DOCUMENT_EXTENSIONS)})"
            )
        root = output_directory / path.resolve().name if len(paths) > 1 else output_directory
        jobs += (DocumentJob(file, root / Path(file).relative_to(path)) for file in files)
    outputs = [Path(job.output_path or "") for job in jobs]
    for output, count in Counter(outputs).most_common(1):
        if count > 1:
            raise UsageError(f"{count} inputs would all be written to {output}")
    validate_output_paths(
        [output for output in outputs if output.exists()], [job.input_path for job in jobs]
    )
    return jobs


def iter_document_results(
    jobs: Sequence[DocumentJob],
    languages: tuple[str, str],
    translate_units: Callable[[Sequence[Unit]], Sequence[Translation]],
    summary: TranslationSummary,
    writes_standard_output: bool = True,
) -> Iterator[Sequence[Translation]]:
    """Translate and write each document, and yield the results. A bad input stops all output."""
    for job in jobs[1:]:
        open_document(job.input_path, *languages)
    for group in _iter_groups(jobs, languages):
        results = translate_units([unit for *_, units in group for unit in units])
        report_untranslated(results)
        drafts = (
            None if result.fault else Draft(result.content, result.origin == "memory")
            for result in results
        )
        for job, document, units in group:
            document.apply_translations([next(drafts) for _ in units])
            if job.output_path not in (None, "-"):
                create_directory(Path(job.output_path or "").parent)
            elif not writes_standard_output:
                continue
            with open_atomic_output(job.output_path) as stream:
                document.save(stream)
        summary.files += len(group)
        summary.add_results(results)
        yield results
    logger.info("%s", summary)


def _iter_groups(
    jobs: Sequence[DocumentJob], languages: tuple[str, str]
) -> Iterator[list[tuple[DocumentJob, Document, Sequence[Unit]]]]:
    group, unit_count = [], 0
    for job in jobs:
        document = open_document(job.input_path, *languages)
        group.append((job, document, units := document.extract_units()))
        unit_count += len(units)
        if unit_count >= _MIN_UNITS_PER_BATCH or job is jobs[-1]:
            yield group
            group, unit_count = [], 0
