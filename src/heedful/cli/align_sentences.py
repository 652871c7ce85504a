"""`heedful align-sentences`"""

import logging
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated

from typer import Argument

from heedful.cli.common import declare_option
from heedful.text.files import validate_output_paths, write_lines
lazy from heedful.api import sentence_alignment
lazy from heedful.formats.pair_writer import validate_pair_output
lazy from heedful.formats.registry import validate_output_format

logger = logging.getLogger(__name__)

Encoder = Annotated[
    str | None,
    declare_option(
        "A multilingual encoder, such as sentence-transformers/LaBSE.", "--encoder", metavar="NAME"
    ),
]
Device = Annotated[
    str | None,
    declare_option(
        "cpu, cuda or cuda:N. Default: a GPU if there is one.", "--device", metavar="NAME"
    ),
]


def align_sentences(
    source: Annotated[str, Argument(metavar="SOURCE", help="A document, or a directory of them.")],
    target: Annotated[str, Argument(metavar="TARGET", help="Its translation.")],
    output_path: Annotated[
        str | None,
        declare_option(
            "A .tmx, .tsv, .csv or .jsonl file. Default: TSV on standard output.",
            "-o",
            "--output",
            metavar="PAIRS",
        ),
    ] = None,
    encoder: Encoder = None,
    is_segmented: Annotated[
        bool, declare_option("Each line is a sentence already.", "--segmented")
    ] = False,
    prints_indices: Annotated[
        bool, declare_option("Print sentence indices from 0, as in [0]:[0, 1].", "--indices")
    ] = False,
    threshold: Annotated[
        float, declare_option("Leave out pairs with a lower score (default 0).", metavar="SCORE")
    ] = 0.0,
    source_language: Annotated[
        str | None, declare_option("The source language.", "--from", metavar="LANGUAGE")
    ] = None,
    target_language: Annotated[
        str | None, declare_option("The target language.", "--to", metavar="LANGUAGE")
    ] = None,
    device: Device = None,
) -> None:
    """Turn two translated documents, or two directories, into a translation memory."""
    validate_output_paths([output_path], [source, target])
    if prints_indices:
        validate_output_format(output_path)
    else:
        requested = source_language, target_language
        validate_pair_output(
            output_path, sentence_alignment.resolve_languages(source, target, requested)
        )
    alignment = sentence_alignment.align_sentences(
        source,
        target,
        encoder=encoder,
        segmented=is_segmented,
        threshold=threshold,
        source_language=source_language,
        target_language=target_language,
        device=device,
    )
    if prints_indices:
        write_lines(output_path, _iter_index_lines(alignment, Path(source).is_dir()))
    else:
        alignment.save(output_path)
    logger.info("%s", alignment)


def _iter_index_lines(
    alignment: sentence_alignment.SentenceAlignment, names_files: bool
) -> Iterator[str]:
    for paths, groups in groupby(
        alignment.groups, lambda group: (group.source_path, group.target_path)
    ):
        if names_files:
            yield f"# {paths[0]}\t{paths[1]}"
        for group in groups:
            yield f"{list(group.source_indices)}:{list(group.target_indices)}"
