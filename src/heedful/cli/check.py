"""`heedful check`"""

import logging
from typing import Annotated

from typer import Exit

from heedful.cli import common
from heedful.cli.align_sentences import Device, Encoder
from heedful.cli.common import declare_option
from heedful.text.files import validate_output_paths, write_lines
lazy from heedful.api import checking
lazy from heedful.formats.registry import validate_output_format
lazy from heedful.quality.report import iter_report_lines

logger = logging.getLogger(__name__)


def check_translations(
    paths: common.Pairs,
    model_directory: Annotated[
        str | None, declare_option("A translator of these languages.", "--model", metavar="MODEL")
    ] = None,
    encoder: Encoder = None,
    glossary_path: Annotated[
        str | None,
        declare_option("Terms with their required translations.", "--glossary", metavar="FILE"),
    ] = None,
    memory_paths: Annotated[
        list[str] | None,
        declare_option(
            "Correct translations to learn from. Repeatable.", "--memory", metavar="DATA"
        ),
    ] = None,
    page_path: Annotated[
        str | None, declare_option("Write a review page.", "--html", metavar="PAGE")
    ] = None,
    as_json: common.Json = False,
    output_path: common.Output = None,
    source_language: common.SourceLanguage = None,
    target_language: common.TargetLanguage = None,
    device: Device = None,
) -> None:
    """Review translations, worst first. Exit with 1 if there is a definite fault."""
    memory_paths = memory_paths or []
    validate_output_format(output_path, (".jsonl", ".ndjson") if as_json else ())
    validate_output_format(page_path, (".html", ".htm"))
    validate_output_paths(
        [output_path, *filter(None, [page_path])],
        [*paths, *memory_paths, glossary_path, model_directory],
    )
    report = checking.check(
        *paths,
        model=model_directory,
        encoder=encoder,
        glossary=glossary_path,
        memory=memory_paths,
        source_language=source_language,
        target_language=target_language,
        device=device,
    )
    if page_path:
        report.write_page(page_path)
    results = report.worst_first
    json_lines = (common.format_json_line(result.to_json()) for result in results)
    write_lines(output_path, json_lines if as_json else iter_report_lines(results))
    logger.info("%s", report)
    if report.has_faults:
        raise Exit(1)
