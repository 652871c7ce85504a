"""`heedful align`: train an aligner on parallel text and align that text, reading it once."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from heedful.alignment.aligner import Aligner
from heedful.alignment.packed import Links
from heedful.alignment.parallel_corpus import ParallelCorpus
from heedful.alignment.progress import start_stage
from heedful.alignment.results import Alignments
from heedful.errors import UsageError
from heedful.serialization.model_directory import open_model
from heedful.serialization.model_writer import open_model_writer
from heedful.tasks.align.data import open_shards, read_terms, stream_corpora
from heedful.tasks.align.options import AlignCommandOptions
from heedful.tasks.align.predictor import create_aligner, load_aligner
from heedful.tasks.align.spec import AlignSpec

logger = logging.getLogger(__name__)


@contextmanager
def open_alignments(
    paths: Sequence[str], options: AlignCommandOptions, text_count: float
) -> Iterator[Iterable[Alignments]]:
    """Train, and yield the alignments in batches. The first `text_count` pairs keep their text."""
    with ExitStack() as exit_stack:
        with (
            open_model_writer(options.save_directory, overwrite=options.overwrite)
            if options.save_directory
            else nullcontext()
        ) as writer:
            terms, aligner = read_terms(options.glossary, options), _open_aligner(options)
            should_train = options.learn or writer or not options.model_directory
            corpora: Iterable[ParallelCorpus] = stream_corpora(paths, options, aligner.tokenize)
            pair_count = gold_links = None
            if should_train or options.gold_path:
                shards, gold_links = exit_stack.enter_context(
                    open_shards(paths, options, aligner.tokenize, text_count, options.gold_path)
                )
                corpora, pair_count = shards, shards.pair_count
            if should_train:
                aligner = aligner.fit(shards.sample_for_training(), terms, options.encoder_pairs)
            elif terms:
                aligner = aligner.fit(None, terms)
            if writer:
                aligner.write_model(writer)
        start_stage("aligning", pair_count)
        yield _iter_alignments(aligner, corpora, options, gold_links)


def _iter_alignments(
    aligner: Aligner,
    corpora: Iterable[ParallelCorpus],
    options: AlignCommandOptions,
    gold_links: Links | None,
) -> Iterator[Alignments]:
    for corpus in corpora:
        alignments = aligner.align_corpus(corpus, options.threshold, options.direction)
        if gold_links is not None and corpus.first_line_number == 1:
            logger.info("%s", alignments.compute_metrics(gold_links))
        yield alignments


def _open_aligner(options: AlignCommandOptions) -> Aligner:
    if not options.model_directory:
        return create_aligner(options)
    aligner = load_aligner(open_model(options.model_directory, AlignSpec.name), options.device)
    has_conflict = {
        "encoder": options.encoder,
        "method": options.is_explicit("method") and options.method != aligner.method,
        "tokenize": options.tokenize and not aligner.tokenize,
    }
    for name in filter(has_conflict.get, has_conflict):
        raise UsageError(
            f"{options.model_directory} has its own {options.format_name(name)} setting, so it"
            f" cannot take {options.format_value(name)}"
        )
    return replace(aligner, threads=options.threads or aligner.threads)
