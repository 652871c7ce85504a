"""`heedful.align`"""

from collections.abc import Iterable, Sequence

from heedful.alignment.parallel_corpus import ParallelCorpus
from heedful.alignment.results import Alignments
from heedful.formats.glossary import read_glossary
from heedful.tasks.align.options import AlignOptions
from heedful.tasks.align.predictor import create_aligner


def align(
    sources: Iterable[str | Sequence[str]],
    targets: Iterable[str | Sequence[str]],
    **keywords: object,
) -> Alignments:
    """Train on parallel sentences, which are strings or lists of tokens, and link their words.

    The keywords are `method`, `tokenize`, `encoder`, `encoder_pairs`, `glossary`, `threshold`,
    `direction`, `threads` and `device`. The result's `model` is the trained aligner.
    """
    options = AlignOptions.parse(keywords, "align")
    terms = read_glossary(options.glossary)
    corpus = ParallelCorpus.from_sentences(sources, targets, options.tokenize)
    aligner = create_aligner(options).fit(corpus, terms, options.encoder_pairs)
    return aligner.align_corpus(corpus, options.threshold, options.direction)
