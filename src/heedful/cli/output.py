"""Where the results of `run` and `align` go: lines, JSON, a page, a figure or the terminal."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from heedful.cli.common import format_json_line
from heedful.tasks.interface import ResultBatch
from heedful.tasks.options import Options, declare_option
from heedful.text.files import encode_lines, open_atomic_output
lazy from heedful.evidence import Result, write_figure, write_page
lazy from heedful.evidence.page import PAGE_LIMIT
lazy from heedful.evidence.terminal import draw_attention

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class JsonOptions(Options):
    as_json: bool = declare_option(False, "Print JSON, an object on each line.", keyword="json")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(JsonOptions):
    output_path: str | None = declare_option(
        None, "Write here, not to standard output.", keyword="output", short_flag="-o",
        path="output",
    )  # fmt: skip
    html_path: str | None = declare_option(
        None, "Write a page of the first 50 results.", keyword="html", metavar="PAGE", path="output"
    )
    svg_path: str | None = declare_option(
        None, "Write a figure of the first 50 results.", keyword="svg", path="output"
    )
    show: bool = declare_option(False, "Draw each result in the terminal.")

    def get_preview_limit(self) -> int:
        return PAGE_LIMIT if self.html_path or self.svg_path else 0


class ResultSource(Protocol):
    """What `ResultWriter` needs of a task."""

    name: str

    def prepare_evidence(self, results: Sequence[Result]) -> None: ...


class ResultWriter:
    def __init__(
        self, task: ResultSource, options: OutputOptions, writes_documents: bool = False
    ) -> None:
        """With `writes_documents` the task writes `output_path`, and no plain line is printed."""
        self.task, self.options, self.writes_documents = task, options, writes_documents
        self.result_count = 0
        self.previews: list[tuple[int, Result]] = []  # each with its one-based line number

    def write_results(self, batches: Iterable[ResultBatch]) -> None:
        """Write and flush each batch as it arrives, then write the page and the figure."""
        options = self.options
        with open_atomic_output(None if self.writes_documents else options.output_path) as stream:
            for batch in batches:
                if options.as_json or options.show:
                    self.task.prepare_evidence(batch.results)
                stream.writelines(self._encode_batch(batch))
                stream.flush()
                if options.show:
                    for _, result in self._select_drawable(enumerate(batch.results)):
                        draw_attention(result.attention, stderr=True)
                if capacity := options.get_preview_limit() - len(self.previews):
                    drawable_results = self._select_drawable(batch.select_previews(capacity))
                    self.previews += islice(drawable_results, capacity)
                self.result_count += len(batch.results)
        self.task.prepare_evidence([result for _, result in self.previews])
        cards = [result.card(f"line {line_number}") for line_number, result in self.previews]
        if options.html_path:
            write_page(options.html_path, cards, f"heedful {self.task.name}", self.result_count)
        if options.svg_path and cards:
            write_figure(options.svg_path, cards)

    def _encode_batch(self, batch: ResultBatch) -> Iterable[bytes]:
        if self.options.as_json:
            return (encode_lines([format_json_line(result.to_json())]) for result in batch.results)
        return () if self.writes_documents else batch.encode_lines(self.result_count)

    def _select_drawable(
        self, indexed_results: Iterable[tuple[int, Result]]
    ) -> Iterator[tuple[int, Result]]:
        for index, result in indexed_results:
            line_number = self.result_count + index + 1
            if result.output and result.has_maps:
                yield line_number, result
            elif result.output:
                logger.warning("line %d is too long to draw", line_number)
