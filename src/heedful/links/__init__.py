"""Operations on word links, from heedful or from another aligner.

`links` is always a list of (source position, target position) for each pair, such as
`heedful.align(...).links` or `read(path)`.
"""

from collections.abc import Iterable

lazy import numpy as np

from heedful.links.projection import PairLinks, Projection, project_labels, project_tags
from heedful.text.markup import split_markup
from heedful.text.tokens import Sentence
lazy from heedful.alignment.aer import AlignmentMetrics, compute_alignment_metrics
lazy from heedful.alignment.aligner import Aligner
lazy from heedful.alignment.packed import POSSIBLE_WEIGHT, Link, Links
lazy from heedful.alignment.parallel_corpus import ParallelCorpus, Sentences, iter_sentence_blocks
lazy from heedful.alignment.symmetrize import symmetrize_links
lazy from heedful.links.dictionary import Entry, count_word_pairs
lazy from heedful.links.filtering import FilterResult, filter_corpus
lazy from heedful.links.linked_corpus import read_linked_corpus
lazy from heedful.links.phrase_table import count_phrase_pairs
lazy from heedful.links.termbase import extract_terms
lazy from heedful.text.files import StrPath

__all__ = [
    "AlignmentMetrics", "Entry", "FilterResult", "Projection", "filter", "lexicon", "phrases",
    "project", "project_labels", "read", "score", "symmetrize",
]  # fmt: skip

type CorpusLinks = Iterable[Iterable[Link]]


def read(path: StrPath, one_based: bool = False) -> Links:
    """Read a file with a line of Pharaoh links for each pair."""
    return Links.read(path, one_based)


def symmetrize(
    forward: CorpusLinks, reverse: CorpusLinks, method: str = "grow-diag-final-and"
) -> Links:
    """Combine two directions, both with the source position first."""
    return symmetrize_links(Links.from_links(forward), Links.from_links(reverse), method)


def score(
    links: CorpusLinks, gold: CorpusLinks, possible: CorpusLinks | None = None
) -> AlignmentMetrics:
    """Return AER, precision and recall. `gold` from `read` includes its possible links."""
    gold_links = Links.from_links(gold)
    if possible is not None:
        *positions, weights = Links.from_links(possible).get_columns()
        possible_columns = *positions, np.full_like(weights, POSSIBLE_WEIGHT)
        columns = map(np.concatenate, zip(gold_links.get_columns(), possible_columns, strict=True))
        gold_links = Links.from_columns(len(gold_links), *columns)
    return compute_alignment_metrics(Links.from_links(links), gold_links)


def lexicon(
    sources: Sentences,
    targets: Sentences,
    links: CorpusLinks | None = None,
    *,
    min_count: int | None = None,
    verbatim: bool = False,
    terms: bool = False,
    tokenize: bool = False,
) -> list[Entry]:
    """Return a dictionary of words: in lower case and without punctuation, unless `verbatim`.

    With `terms`, return a termbase: a translation for each term, in its own case, best first.
    """
    linked = read_linked_corpus(iter_sentence_blocks(sources, targets), links, tokenize)
    if terms:
        return extract_terms(linked, 1, min_count)
    return list(count_word_pairs(linked, min_count or 1, verbatim))


def phrases(
    sources: Sentences,
    targets: Sentences,
    links: CorpusLinks | None = None,
    *,
    max_length: int = 4,
    min_count: int | None = None,
    terms: bool = False,
    tokenize: bool = False,
) -> list[Entry]:
    """Return every pair of phrases of up to `max_length` tokens that is consistent with `links`.

    With `terms`, return a termbase, as `lexicon` does.
    """
    linked = read_linked_corpus(iter_sentence_blocks(sources, targets), links, tokenize)
    if terms:
        return extract_terms(linked, max_length, min_count)
    return list(count_phrase_pairs(linked, max_length, min_count or 1))


def filter(
    sources: Sentences,
    targets: Sentences,
    *,
    threshold: float | None = None,
    keep: float | None = None,
    model: Aligner | None = None,
) -> FilterResult:
    """Keep the pairs that score at least `threshold`, or the best fraction `keep` of them."""
    aligner = model or Aligner()
    text = ParallelCorpus.from_sentences(sources, targets, aligner.tokenize)
    return filter_corpus(text, aligner, threshold, keep)


def project(source: str, target: str, links: PairLinks, tokenize: bool = False) -> Projection[str]:
    """Return `target` with the tags of `source`. `links` count the source's tokens without tags.

    A link may have its probability as a third item.
    """
    text, elements = split_markup(source)
    return project_tags(
        Sentence.from_text(text, tokenize), elements, Sentence.from_text(target, tokenize), links
    )
