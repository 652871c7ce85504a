"""Project the tags or labels of a whole corpus, with given links or with an aligner's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from heedful.alignment.aligner import Aligner
from heedful.alignment.parallel_corpus import ParallelCorpus
from heedful.alignment.segmentation import split_tokens
from heedful.links.linked_corpus import LinkedCorpus
from heedful.links.projection import Projection, project_sentence_labels, project_tags
from heedful.links.subtokens import split_vocabulary
from heedful.text.markup import Element, find_tags
from heedful.text.tokens import Sentence

MIN_LINK_PROBABILITY = 0.02

type Markup = tuple[str, list[Element]]  # a result of `split_markup`


def remove_source_tags(target: str, elements: Sequence[Element]) -> str:
    """Return `target` without the tags that it shares with its source, which are inserted anew."""
    source_tags = {tag for element in elements for tag in (element.opening, element.closing)}
    parts, cursor = [], 0
    for tag in find_tags(target) if source_tags else ():
        if target[tag.start : tag.end] in source_tags:
            parts.append(target[cursor : tag.start])
            cursor = tag.end
    return "".join([*parts, target[cursor:]])


def align_tokens(text: ParallelCorpus, aligner: Aligner) -> LinkedCorpus:
    """Return `text` with its weak links too. An untrained `aligner` is trained on it."""
    aligner = aligner if aligner.parameters else aligner.fit(text)
    return LinkedCorpus(text.corpus, aligner.align_corpus(text, MIN_LINK_PROBABILITY, "both").links)


def align_subtokens(text: ParallelCorpus, aligner: Aligner) -> LinkedCorpus:
    """Like `align_tokens`, but with the tokens split wherever a tag may be inserted."""
    is_unspaced = [
        is_split or is_unsegmented
        for is_split, is_unsegmented in zip(
            aligner.split_sides, text.unsegmented_sides, strict=True
        )
    ]
    subtokens = split_tokens(
        text.corpus, lambda words, side: split_vocabulary(words, is_unspaced[side])
    )
    return align_tokens(
        ParallelCorpus(subtokens.corpus, ((), ()), text.name),
        replace(aligner, split_sides=(False, False)),
    )


def iter_tag_projections(
    sources: Sequence[Markup], targets: Sequence[str], linked: LinkedCorpus
) -> Iterator[Projection[str]]:
    for pair, ((text, elements), target) in enumerate(zip(sources, targets, strict=True)):
        if not elements:
            yield Projection(target, [])
            continue
        yield project_tags(
            Sentence.from_substrings(text, linked.corpus.get_sentence(pair, 0)),
            elements,
            Sentence.from_substrings(target, linked.corpus.get_sentence(pair, 1)),
            linked.links.get_weighted_links(pair),
        )


def iter_label_projections(
    label_lines: Sequence[str], linked: LinkedCorpus
) -> Iterator[Projection[str]]:
    for pair, line in enumerate(label_lines):
        source, target = (
            Sentence.from_text(linked.corpus.get_sentence(pair, side)) for side in (0, 1)
        )
        links = linked.links.get_weighted_links(pair)
        projection = project_sentence_labels(source, line.split(), target, links)
        yield Projection(" ".join(projection.output), projection.unplaced)
