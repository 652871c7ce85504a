"""Segment a message together with a given translation, for training and for scoring."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from heedful.formats.document import TranslatedUnit
from heedful.text.content import Content
from heedful.text.subwords import PLACEHOLDER_TOKEN
from heedful.text.tokens import Span, normalize_nfc
from heedful.translation.language import LanguageText
from heedful.translation.markers import MARKER, MarkerTable
from heedful.translation.message import Block, Message, parse_message
from heedful.translation.placeholders import (
    Placeholder,
    fill_placeholders,
    find_markers,
    locate_placeholders,
)
from heedful.translation.protected_spans import is_plain_text
from heedful.translation.segmentation import (
    Segment,
    create_segments,
    find_sentences,
    has_inner_terminator,
    normalize_source,
)

_MAX_SENTENCE_LENGTH_RATIO = 2.5  # relative to that of the whole pair


@dataclass(frozen=True, slots=True)
class BlockPair:
    source: Block
    target: Block
    segments: list[tuple[Segment, Segment]]


def parse_pair(
    entry: TranslatedUnit, source_language: LanguageText, target_language: LanguageText
) -> tuple[Message, Message]:
    """Return both sides with one table of markers, and with equally many blocks."""
    syntax = entry.unit.syntax
    source = parse_message(entry.unit.source, source_language.vocabulary, syntax)
    target = parse_message(
        entry.target, target_language.vocabulary, syntax, source.table, keeps_no_break_spaces=True
    )
    if len(source.blocks) == len(target.blocks):
        return source, target
    return _join_blocks(source), _join_blocks(target)


def _join_blocks(message: Message) -> Message:
    parts = (part if isinstance(part, str) else part.text for part in message.iter_parts())
    text = " ".join(message.table.remove_tags("".join(parts)).split())
    return Message(message.table, [Block(text, text)])


def iter_block_pairs(
    source: Message,
    target: Message,
    languages: tuple[LanguageText, LanguageText],
    find_source_placeholders: Callable[[str], list[Placeholder]] = find_markers,
) -> Iterator[BlockPair]:
    """Pair the sentences of each block if both sides have equally many; else keep it whole."""
    for source_block, target_block in zip(source.blocks, target.blocks, strict=True):
        source_text, target_text = source_block.text, target_block.text
        placeholders = find_source_placeholders(source_text)
        source_spans = find_sentences(source_text, languages[0], source.table)
        sources = create_segments(source_text, source_spans, placeholders)
        target_spans = [(0, len(target_text))]
        if len(sources) > 1 or source_spans != [(0, len(source_text))]:
            target_spans = find_sentences(target_text, languages[1], source.table)
        if not _are_parallel(sources, target_spans):
            sources, target_spans = [Segment(source_text, 0, placeholders)], [(0, len(target_text))]
        segments = [
            pair_segment(segment, target_text[start:end], start, languages)
            for segment, (start, end) in zip(sources, target_spans, strict=True)
        ]
        yield BlockPair(source_block, target_block, segments)


def _are_parallel(sources: list[Segment], target_spans: list[Span]) -> bool:
    if len(sources) != len(target_spans) or len(sources) < 2:
        return len(sources) == len(target_spans) == 1
    ratios = [
        (end - start + 8) / (len(source.text) + 8)
        for source, (start, end) in zip(sources, target_spans, strict=True)
    ]
    return max(ratios) < _MAX_SENTENCE_LENGTH_RATIO * min(ratios)


def pair_segment(
    source: Segment, text: str, offset: int, languages: tuple[LanguageText, LanguageText]
) -> tuple[Segment, Segment]:
    """Return `source` and its translation `text`, with placeholders for what both contain.

    Protected spans count as such even where they differ, as `<file>` and `<Datei>` do.
    """
    target = Segment(text, offset, find_markers(text))
    if others := [item for item in source.placeholders if not MARKER.fullmatch(item.replacement)]:
        retained, located = locate_placeholders(others, text)
        source.placeholders = sorted({*source.placeholders}.difference(others).union(retained))
        target.placeholders = sorted(target.placeholders + located)
    normalize_source(source, languages[0])
    target.model_text = languages[1].normalize_target(target.masked_text, source.case_style)
    return source, target


def iter_training_texts(
    entry: TranslatedUnit, languages: tuple[LanguageText, LanguageText]
) -> Iterator[tuple[str, str]]:
    """Yield the sentence pairs of `entry` as a model reads and writes them."""
    sides = entry.unit.source, entry.target
    if all(map(_is_plain_sentence, sides)):  # skip the parser in the usual case
        source_text, target_text = (normalize_nfc(str(side[0])) for side in sides)
        segments = pair_segment(Segment(source_text, 0, []), target_text, 0, languages)
        yield segments[0].model_text, segments[1].model_text
        return
    source, target = parse_pair(entry, *languages)
    for pair in iter_block_pairs(source, target, languages):
        for source_segment, target_segment in pair.segments:
            yield _balance_placeholders(source_segment, target_segment, source.table)


def _is_plain_sentence(content: Content) -> bool:
    text = content[0] if len(content) == 1 else None
    return isinstance(text, str) and is_plain_text(text) and not has_inner_terminator(text)


def _balance_placeholders(source: Segment, target: Segment, table: MarkerTable) -> tuple[str, str]:
    """Return the model texts of a pair, with equally many placeholder tokens.

    If one side has more protected spans, those without a counterpart stay text.
    """
    if len(source.placeholders) == len(target.placeholders):
        return source.model_text, target.model_text
    shared = locate_placeholders(source.placeholders, target.text)
    source_text, target_text = (
        _unmask_other_spans(segment, placeholders, table)
        for segment, placeholders in zip((source, target), shared, strict=True)
    )
    return source_text, target_text


def _unmask_other_spans(segment: Segment, retained: list[Placeholder], table: MarkerTable) -> str:
    retained_starts = {placeholder.start for placeholder in retained}
    replacements = (
        PLACEHOLDER_TOKEN
        if item.start in retained_starts
        else table.expand_without_tags(item.replacement)
        for item in segment.placeholders
    )
    return " ".join(filter(None, fill_placeholders(segment.model_text, replacements)[0].split(" ")))
