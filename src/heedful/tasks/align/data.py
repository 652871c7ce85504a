"""Parallel text and gold links for the aligner."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from heedful.alignment.aer import validate_link_bounds
from heedful.alignment.packed import Links
from heedful.alignment.parallel_corpus import ParallelCorpus
from heedful.alignment.shards import ShardedCorpus
from heedful.formats.glossary import GlossarySource, read_glossary
from heedful.formats.parallel import iter_pair_blocks, join_display_names
from heedful.tasks.shared.options import LanguageOptions
from heedful.text.files import StrPath, stream_batches

type PairBlock = tuple[list[str], list[str]]


def _iter_blocks(
    paths: Sequence[StrPath], languages: LanguageOptions, live: bool = False
) -> Iterator[PairBlock]:
    return iter_pair_blocks(
        paths,
        live,
        source_language=languages.source_language,
        target_language=languages.target_language,
    )


@contextmanager
def open_shards(
    paths: Sequence[StrPath],
    languages: LanguageOptions,
    tokenize: bool,
    text_count: float = 0,
    gold_path: str | None = None,
) -> Iterator[tuple[ShardedCorpus, Links | None]]:
    """Yield all pairs, and the gold links if any, which the first shard covers.

    The first `text_count` pairs, at least, keep their original text.
    """
    gold_links = Links.read(gold_path) if gold_path else None
    with ShardedCorpus() as shards:
        blocks, name = _iter_blocks(paths, languages), join_display_names(paths)
        shards.read_blocks(blocks, tokenize, name, text_count, len(gold_links or ()))
        if gold_path and gold_links is not None:
            validate_link_bounds(gold_links, next(iter(shards)).corpus.get_lengths(), gold_path)
        yield shards, gold_links


def stream_corpora(
    paths: Sequence[StrPath], languages: LanguageOptions, tokenize: bool
) -> Iterator[ParallelCorpus]:
    """Yield a corpus for each block of pairs, as soon as a pipe delivers it."""
    line_number, display_name = 1, join_display_names(paths)
    for block in stream_batches(paths, partial(_iter_blocks, paths, languages)):
        yield ParallelCorpus.read([block], tokenize, display_name, line=line_number)
        line_number += len(block[0])


def read_terms(
    glossary: GlossarySource | None, languages: LanguageOptions
) -> list[tuple[str, str]]:
    return read_glossary(
        glossary,
        source_language=languages.source_language,
        target_language=languages.target_language,
    )
