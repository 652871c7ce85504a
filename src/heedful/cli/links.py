"""The `heedful links` commands."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Annotated

from typer import Argument, Typer

from heedful.cli import common
from heedful.cli.common import declare_option
from heedful.errors import HeedfulError, UsageError, validate_choice
from heedful.text.files import (
    get_display_name,
    open_atomic_output,
    read_lines,
    validate_output_paths,
    write_lines,
)
lazy from heedful.alignment.aer import compute_alignment_metrics
lazy from heedful.alignment.aligner import Aligner
lazy from heedful.alignment.packed import Links
lazy from heedful.alignment.parallel_corpus import ParallelCorpus, iter_sentence_blocks
lazy from heedful.alignment.symmetrize import symmetrize_links
lazy from heedful.formats.pair_writer import PAIR_EXTENSIONS, validate_pair_output
lazy from heedful.formats.parallel import ParallelReader
lazy from heedful.formats.registry import validate_output_format
lazy from heedful.links.corpus_files import CorpusFiles, write_entries
lazy from heedful.links.corpus_projection import (
    align_subtokens,
    align_tokens,
    iter_label_projections,
    iter_tag_projections,
    remove_source_tags,
)
lazy from heedful.links.dictionary import Entry, count_word_pairs
lazy from heedful.links.filtering import filter_corpus, validate_filter_options
lazy from heedful.links.linked_corpus import LinkedCorpus, read_linked_corpus
lazy from heedful.links.phrase_table import count_phrase_pairs
lazy from heedful.links.projection import Projection
lazy from heedful.links.termbase import extract_terms
lazy from heedful.serialization.model_directory import ALIGNER_TASK, open_model
lazy from heedful.tasks.align.options import AlignerOptions
lazy from heedful.tasks.align.predictor import create_aligner, load_aligner
lazy from heedful.text.content import format_content
lazy from heedful.text.markup import split_markup

logger = logging.getLogger(__name__)

app = Typer(
    help="Work with links, from heedful or any other aligner.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

LinksPath = Annotated[
    str | None,
    declare_option(
        "The text's links; without them it is aligned first.", "--links", metavar="FILE"
    ),
]
ModelPath = Annotated[
    str | None, declare_option("Use a saved aligner.", "--model", metavar="MODEL")
]
MinCount = Annotated[
    int | None,
    declare_option("Omit entries with a lower count (default 1; 2 with --terms).", metavar="N"),
]
Terms = Annotated[
    bool,
    declare_option(
        "A termbase: one translation a term, by termhood, with inflections merged.", "--terms"
    ),
]
Limit = Annotated[int | None, declare_option("Write only the first N entries.", metavar="N")]


@app.command("symmetrize")
def symmetrize_files(
    forward_path: Annotated[str, Argument(metavar="FORWARD")],
    reverse_path: Annotated[
        str, Argument(metavar="REVERSE", help="Also with the source position first.")
    ],
    method: Annotated[
        str,
        declare_option(
            "intersect, union, grow-diag, grow-diag-final or grow-diag-final-and (default).",
            metavar="NAME",
        ),
    ] = "grow-diag-final-and",
    output: common.Output = None,
) -> None:
    """Combine the links of two directions."""
    validate_output_paths([output], [forward_path, reverse_path])
    validate_output_format(output)
    forward, reverse = Links.read(forward_path), Links.read(reverse_path)
    _validate_line_counts((forward_path, len(forward)), (reverse_path, len(reverse)))
    with open_atomic_output(output) as stream:
        stream.write(symmetrize_links(forward, reverse, method).format_pharaoh())


@app.command("score")
def score_links(
    links_path: Annotated[str, Argument(metavar="LINKS")],
    gold_path: Annotated[
        str, Argument(metavar="GOLD", help="i-j is sure; i?j or ipj is possible.")
    ],
    one_based: Annotated[bool, declare_option("GOLD counts from 1.", "--one-based")] = False,
    links_one_based: Annotated[
        bool, declare_option("LINKS count from 1.", "--links-one-based")
    ] = False,
    json: common.Json = False,
) -> None:
    """Print AER, precision and recall against gold links, which may cover only the first lines."""
    links, gold = Links.read(links_path, links_one_based), Links.read(gold_path, one_based)
    if len(gold) > len(links):
        _validate_line_counts((gold_path, len(gold)), (links_path, len(links)))
    if len(gold.packed) > 30 and min(positions.min() for positions in gold.get_columns()[1:3]) > 0:
        raise HeedfulError(
            f"{get_display_name(gold_path)}:1: no link has position 0; if positions count from 1,"
            " use --one-based"
        )
    metrics = compute_alignment_metrics(links, gold)
    write_lines(None, [common.format_json_line(metrics.to_json()) if json else str(metrics)])


@app.command("lexicon")
def extract_lexicon(
    paths: common.Pairs,
    links_path: LinksPath = None,
    min_count: MinCount = None,
    terms: Terms = False,
    limit: Limit = None,
    table_format: Annotated[
        str,
        declare_option("tsv (default), or fast_align for its table.", "--format", metavar="NAME"),
    ] = "tsv",
    verbatim: Annotated[
        bool, declare_option("Keep letter case and attached punctuation.", "--verbatim")
    ] = False,
    tokenize: common.Tokenize = False,
    source_language: common.SourceLanguage = None,
    target_language: common.TargetLanguage = None,
    output: common.Output = None,
) -> None:
    """Print a dictionary: source, target, count, p(target | source), p(source | target)."""
    table_format = table_format.replace("-", "_")
    validate_choice("--format", table_format, ("tsv", "fast_align"))
    _validate_limit(limit)
    if terms and (verbatim or table_format == "fast_align"):
        raise UsageError("--terms does not support --verbatim or --format fast_align")
    if table_format == "fast_align":
        validate_output_format(output, (".tsv",))
    reader, linked = _read_words(
        paths, links_path, tokenize, source_language, target_language, output
    )
    if table_format == "fast_align":
        entries = count_word_pairs(linked, min_count or 1, verbatim=True, include_null=True)
        write_lines(output, map(Entry.format_fast_align, islice(entries, limit)))
    elif terms:
        write_entries(output, extract_terms(linked, 1, min_count)[:limit], reader.languages)
    else:
        entries = count_word_pairs(linked, min_count or 1, verbatim)
        write_entries(output, islice(entries, limit), reader.languages)


@app.command("phrases")
def extract_phrases(
    paths: common.Pairs,
    links_path: LinksPath = None,
    max_length: Annotated[int, declare_option("Tokens on a side (default 4).", metavar="N")] = 4,
    min_count: MinCount = None,
    terms: Terms = False,
    limit: Limit = None,
    tokenize: common.Tokenize = False,
    source_language: common.SourceLanguage = None,
    target_language: common.TargetLanguage = None,
    output: common.Output = None,
) -> None:
    """Print the phrase pairs that are consistent with the links, in the columns of lexicon."""
    _validate_limit(limit)
    reader, linked = _read_words(
        paths, links_path, tokenize, source_language, target_language, output
    )
    if terms:
        entries: Iterable[Entry] = extract_terms(linked, max_length, min_count)
    else:
        entries = count_phrase_pairs(linked, max_length, min_count or 1)
    write_entries(output, islice(entries, limit), reader.languages)


@app.command("filter")
def filter_pairs(
    paths: common.Pairs,
    kept_paths: Annotated[
        list[str],
        declare_option(
            "Write good pairs here; twice for a source and a target.", "--kept", metavar="FILE"
        ),
    ],
    rejected_paths: Annotated[
        list[str],
        declare_option("Write the other pairs here, likewise.", "--rejected", metavar="FILE"),
    ],
    threshold: Annotated[
        float | None, declare_option("The lowest score to keep (default 0.25).", metavar="SCORE")
    ] = None,
    keep: Annotated[
        float | None, declare_option("Or the fraction of the pairs to keep.", metavar="FRACTION")
    ] = None,
    scores_path: Annotated[
        str | None, declare_option("Write each pair's score here.", "--scores", metavar="FILE")
    ] = None,
    model_path: ModelPath = None,
    tokenize: common.Tokenize = False,
    source_language: common.SourceLanguage = None,
    target_language: common.TargetLanguage = None,
) -> None:
    """Split a corpus into the pairs that are likely translations and the others."""
    if len(kept_paths) != len(rejected_paths) or len(kept_paths) > 2:
        raise UsageError(
            "give --kept and --rejected once each, or twice for a source and a target file"
        )
    validate_filter_options(threshold, keep)
    validate_output_paths([*kept_paths, *rejected_paths, scores_path], [*paths, model_path])
    validate_output_format(scores_path, (".tsv", ".csv"))
    aligner = _create_aligner(model_path, tokenize)
    files = CorpusFiles(paths, source_language, target_language)
    files.validate_outputs(kept_paths)
    files.validate_outputs(rejected_paths)
    blocks = iter_sentence_blocks(files.sources, files.targets)
    text = ParallelCorpus.read(blocks, aligner.tokenize, files.reader.name, keep=0)
    result = filter_corpus(text, aligner, threshold, keep)
    with ExitStack() as exit_stack:  # no file appears unless all were written
        files.write_subset(kept_paths, result.kept, exit_stack)
        files.write_subset(rejected_paths, result.rejected, exit_stack)
        if scores_path:
            write_lines(scores_path, (f"{score:.4f}" for score in result.scores))
    logger.info("kept %d pairs and rejected %d", len(result.kept), len(result.rejected))


@app.command("project")
def project_annotations(
    paths: common.Pairs,
    links_path: LinksPath = None,
    labels_path: Annotated[
        str | None,
        declare_option(
            "Project these BIO labels, a line for each source.", "--labels", metavar="FILE"
        ),
    ] = None,
    model_path: ModelPath = None,
    encoder: Annotated[
        str | None,
        declare_option("Align with this Hugging Face encoder as a prior.", metavar="NAME"),
    ] = None,
    device: Annotated[str | None, declare_option("Run the encoder here.", metavar="DEVICE")] = None,
    tokenize: common.Tokenize = False,
    source_language: common.SourceLanguage = None,
    target_language: common.TargetLanguage = None,
    output: common.Output = None,
) -> None:
    """Print each target with the source's inline tags, or the target's BIO labels."""
    if sum(map(bool, (links_path, model_path, encoder))) > 1:
        raise UsageError("--links, --model and --encoder are mutually exclusive")
    validate_output_paths([output], [*paths, links_path, labels_path, model_path])
    validate_output_format(output)
    files = CorpusFiles(paths, source_language, target_language)
    if labels_path:
        label_lines = read_lines(labels_path)
        _validate_line_counts((labels_path, len(label_lines)), (paths[0], len(files.sources)))
        sources, targets = files.sources, files.targets
    else:
        markup = [
            split_markup(format_content(source).replace("\n", " "))
            for source, _ in files.iter_contents()
        ]
        sources = [text for text, _ in markup]
        targets = [
            remove_source_tags(target, elements)
            for target, (_, elements) in zip(files.targets, markup, strict=True)
        ]

    blocks, input_name = iter_sentence_blocks(sources, targets), files.reader.name
    if links_path:
        links, links_name = Links.read(links_path), get_display_name(links_path)
        linked = read_linked_corpus(blocks, links, tokenize, input_name, links_name)
    else:
        aligner = _create_aligner(model_path, tokenize, encoder, device)
        text = ParallelCorpus.read(blocks, aligner.tokenize, input_name, keep=0)
        linked = align_tokens(text, aligner) if labels_path else align_subtokens(text, aligner)
    if labels_path:
        projections = iter_label_projections(label_lines, linked)
        input_name = get_display_name(labels_path)
    else:
        projections = iter_tag_projections(markup, targets, linked)
    write_lines(output, _collect_outputs(projections, input_name))


def _collect_outputs(projections: Iterable[Projection[str]], input_name: str) -> list[str]:
    """Log what was not projected, and add the line number to an error."""
    lines: list[str] = []
    try:
        for projection in projections:
            lines.append(projection.output)
            for annotation in projection.unplaced:
                logger.warning(
                    "%s:%d: %s has no words in the target", input_name, len(lines), annotation
                )
    except HeedfulError as error:
        raise HeedfulError(f"{input_name}:{len(lines) + 1}: {error}") from None
    return lines


def _create_aligner(
    model_path: str | None, tokenize: bool, encoder: str | None = None, device: str | None = None
) -> Aligner:
    if model_path:
        return load_aligner(open_model(model_path, ALIGNER_TASK), device)
    return create_aligner(AlignerOptions(tokenize=tokenize, encoder=encoder, device=device))


def _read_words(
    paths: Sequence[str],
    links_path: str | None,
    tokenize: bool,
    source_language: str | None,
    target_language: str | None,
    output: str | None,
) -> tuple[ParallelReader, LinkedCorpus]:
    validate_output_paths([output], [*paths, links_path])
    validate_output_format(output, PAIR_EXTENSIONS)
    reader = ParallelReader(paths, source_language, target_language)
    links, links_name = Links.read(links_path) if links_path else None, links_path or ""
    linked = read_linked_corpus(
        reader.iter_blocks(), links, tokenize, reader.name, get_display_name(links_name)
    )
    validate_pair_output(output, reader.languages)
    return reader, linked


def _validate_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise UsageError(f"--limit must be at least 1, not {limit}")


def _validate_line_counts(*files: tuple[str, int]) -> None:
    (shorter_path, min_count), (longer_path, max_count) = sorted(files, key=lambda file: file[1])
    if min_count != max_count:
        shorter_name, longer_name = get_display_name(shorter_path), get_display_name(longer_path)
        raise HeedfulError(
            f"{longer_name}:{min_count + 1}: no line to pair with: {longer_name} has {max_count}"
            f" lines and {shorter_name} has {min_count}"
        )
