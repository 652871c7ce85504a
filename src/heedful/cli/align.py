"""`heedful align`"""

import math
import sys
from collections.abc import Iterable
from typing import cast

from typer import Context

from heedful.cli.output import OutputOptions, ResultWriter
from heedful.cli.parsing import collect_specs, format_task_help, parse_arguments
from heedful.tasks.interface import CommandHelp, ResultBatch
from heedful.text.files import validate_output_paths
lazy from heedful.alignment.json_lines import iter_json_lines
lazy from heedful.alignment.progress import close_progress_bar, open_progress_bar
lazy from heedful.alignment.results import Alignments
lazy from heedful.tasks.align.command import open_alignments
lazy from heedful.tasks.align.options import AlignCommandOptions, AlignPredictOptions
lazy from heedful.tasks.align.spec import PARALLEL_FORMATS, AlignSpec


class _AlignmentWriter(ResultWriter):
    def _encode_batch(self, batch: ResultBatch) -> Iterable[bytes]:
        if self.options.as_json:
            return iter_json_lines(cast("Alignments", batch.results))
        return super()._encode_batch(batch)


def align(context: Context) -> None:
    """Link the words of parallel text, and print a line of links for each pair."""
    example = "heedful align train.en train.fr -o links.txt"
    arguments = parse_arguments(
        context,
        ["TEXT..."],
        collect_specs(OutputOptions, AlignCommandOptions),
        format_task_help(CommandHelp(f"TEXT is {PARALLEL_FORMATS}.", example)),
    )
    paths, output_options = arguments.positionals, arguments.create_options(OutputOptions)
    options = arguments.create_options(AlignCommandOptions)
    validate_output_paths(
        output_options.iter_paths("output"),
        [*paths, *options.iter_paths("input"), options.save_directory],
    )
    # A page skips pairs that cannot be aligned, so it needs the text of more pairs than it shows.
    needs_all_text = output_options.as_json or output_options.show
    text_count = math.inf if needs_all_text else 2 * output_options.get_preview_limit()
    spec = AlignSpec()
    with open_progress_bar(), open_alignments(paths, options, text_count) as all_alignments:
        if output_options.show or (sys.stdout.isatty() and not output_options.output_path):
            close_progress_bar()  # the results are about to appear on the terminal
        batches = (
            spec.create_result_batch(alignments, AlignPredictOptions())
            for alignments in all_alignments
        )
        _AlignmentWriter(spec, output_options).write_results(batches)
