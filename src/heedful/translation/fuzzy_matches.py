"""Fuzzy matches in the pipeline: index new entries, attach matches to segments, describe them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Indel

from heedful.formats.document import TranslatedUnit
from heedful.text.content import get_plain_text
from heedful.translation.memory import TranslationMemory
from heedful.translation.retrieval import MatchIndex
from heedful.translation.search import Candidate, SegmentTranslator
from heedful.translation.segment_pairs import iter_training_texts
from heedful.translation.segmentation import Segment
from heedful.translation.word_attention import WordAttention

_MIN_REPORTED_SIMILARITY = 0.5


@dataclass(frozen=True)
class FuzzyMatch:
    """`score` is the similarity of the sources. `output_words` index the output's words."""

    source: str
    target: str
    score: float
    output_words: list[int]


def index_entries(entries: Sequence[TranslatedUnit], translator: SegmentTranslator) -> MatchIndex:
    """Index entries without word links. `attach_matches` links those that are retrieved."""
    languages = translator.source, translator.target
    pairs = [
        (entry_index, *texts)
        for entry_index, entry in enumerate(entries)
        for texts in iter_training_texts(entry, languages)
        if all(texts)
    ]
    sides = (
        language.tokenizer.encode_batch([str(pair[side]) for pair in pairs])
        for side, language in enumerate(languages, 1)
    )
    sequences = [sequence for pair in zip(*sides, strict=True) for sequence in pair]
    token_ids = np.array([token_id for sequence in sequences for token_id in sequence], np.int64)
    offsets = np.cumsum([0, *map(len, sequences)])
    links = np.zeros((len(token_ids), 3), np.uint8)
    return MatchIndex.from_pairs(token_ids, offsets, links, np.array([pair[0] for pair in pairs]))


def attach_matches(
    segments: Sequence[Segment], memory: TranslationMemory, translator: SegmentTranslator
) -> None:
    """Set the `matches` of each segment. A match without links gets them from the attention."""
    if not translator.pointer:
        return
    rows = [memory.find_matches(segment.token_ids) for segment in segments]
    unlinked = [
        (row, rank) for row in rows for rank, match in enumerate(row) if not match.links.any()
    ]
    outputs = translator.backend.score_batch(
        [row[rank].source_ids.tolist() for row, rank in unlinked],
        [row[rank].target_ids.tolist() for row, rank in unlinked],
    )
    for (row, rank), output in zip(unlinked, outputs, strict=True):
        weights = (
            output.attention if output.posterior_attention is None else output.posterior_attention
        )
        if weights is not None:
            weights = weights[:-1, :-1]
            columns = weights.argmax(1), np.ones(len(weights)), 255 * weights.max(1)
            row[rank] = row[rank]._replace(links=np.stack(columns, 1).astype(np.int64))
    for segment, row in zip(segments, rows, strict=True):
        segment.matches = row


def describe_match(
    candidate: Candidate, attention: WordAttention, memory: TranslationMemory
) -> FuzzyMatch | None:
    matches = candidate.source.matches
    if candidate.fault or not matches or matches[0].similarity < _MIN_REPORTED_SIMILARITY:
        return None
    match, token_ids = matches[0], candidate.target.token_ids
    is_new = np.ones(len(token_ids))
    for block in Indel.opcodes(token_ids, match.target_ids.tolist()):
        is_new[block.src_start : block.src_end] = block.tag != "equal"
    new_fractions = is_new @ attention.target_fractions
    words = np.flatnonzero(new_fractions < 0.1 * attention.target_fractions.sum(0))
    entry = memory.indexes[match.part].get_entry(match.entry_index)
    return FuzzyMatch(
        get_plain_text(entry.unit.source),
        get_plain_text(entry.target),
        round(match.similarity, 3),
        (words + attention.first_row).tolist(),
    )
