"""Split a block into the sentences, or clauses, that a model translates one at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import sentencex

from heedful.text.tokenizer import Tokenizer
from heedful.text.tokens import Span
from heedful.translation.casing import WORD, CaseStyle
from heedful.translation.language import Language, LanguageText
from heedful.translation.markers import MARKER_RANGE, MarkerTable, SpanKind
from heedful.translation.placeholders import (
    Placeholder,
    compute_unmasked_offsets,
    mask_placeholders,
)
from heedful.translation.retrieval import Match

_MIN_CLAUSE_LIMIT = 40  # tokens; a sentence up to this long is never cut
_WINDOW_LENGTH = 2000  # the splitter's time is quadratic in a text's quotation marks
_TERMINATOR = re.compile("[.!?…।؟۔。！？]")
_FULL_STOP = re.compile(rf"(?<![.\w])([^\W\d_]*+)([{MARKER_RANGE}]?)\.( ?)(?=([^\W\d_]+))")


@dataclass(slots=True)
class Segment:
    """A sentence or clause at `offset` in its block. Placeholder spans index `text`.

    `model_text` is `text` with placeholder tokens and truecased, which `token_ids` encode.
    """

    text: str
    offset: int
    placeholders: list[Placeholder]
    model_text: str = ""
    case_style: CaseStyle = CaseStyle.SENTENCE
    token_ids: list[int] = field(default_factory=list)
    matches: Sequence[Match] = ()  # of a source, the most similar first

    @property
    def masked_text(self) -> str:
        return mask_placeholders(self.text, self.placeholders) if self.placeholders else self.text

    def compute_token_spans(self, tokenizer: Tokenizer) -> np.ndarray:
        """Return [tokens, 2]: the span of each token in `text`."""
        spans = np.array(tokenizer.compute_offsets(self.model_text, self.token_ids), np.int64)
        spans, masked = spans.reshape(-1, 2), self.masked_text
        if len(masked) != len(self.model_text):  # a change of case can change a word's length
            spans = (spans * len(masked) / len(self.model_text)).round().astype(np.int64)
        offsets = compute_unmasked_offsets(self.text, self.placeholders)
        return offsets[spans.clip(0, len(offsets) - 1)]


def has_inner_terminator(text: str) -> bool:
    return bool(_TERMINATOR.search(text, 0, len(text) - 1))


def find_sentences(text: str, language: LanguageText, table: MarkerTable) -> list[Span]:
    """Return the sentences of a block's text. Emoji at their edges stay outside them."""
    ends = {len(text)}
    if has_inner_terminator(text):
        ends |= find_splitter_boundaries(text, language.name)
        for match in _FULL_STOP.finditer(text):
            is_boundary = _judge_full_stop(match, language, table)
            if is_boundary is not None:
                (ends.add if is_boundary else ends.discard)(match.end())
    elif not table:
        return [(0, len(text))]
    spans, start = [], 0
    for next_start in sorted(ends):
        end = next_start
        while start < end and (text[start] == " " or _is_symbol(text, start, table)):
            start += 1
        while start < end and (text[end - 1] == " " or _is_symbol(text, end - 1, table)):
            end -= 1
        if start < end:
            spans.append((start, end))
        start = next_start
    return spans


def _is_symbol(text: str, offset: int, table: MarkerTable) -> bool:
    return table.get_kind(text[offset]) is SpanKind.SYMBOL


def find_splitter_boundaries(text: str, language_name: str) -> set[int]:
    code = language_name.lower().partition("-")[0]
    boundaries: set[int] = set()
    start = 0
    while start < len(text):
        window = text[start : start + _WINDOW_LENGTH]
        starts = [item["start_index"] for item in sentencex.get_sentence_boundaries(code, window)]
        boundaries.update(start + offset for offset in starts[1:])
        is_last = start + len(window) == len(text)
        start += len(window) if is_last or len(starts) < 2 else max(starts[-1], 1)
    return boundaries


def _judge_full_stop(
    match: re.Match[str], language: LanguageText, table: MarkerTable
) -> bool | None:
    """Decide by the training text whether a full stop ends a sentence; None if it cannot."""
    word, marker, space, next_word = match.groups()
    if word in language.abbreviations and not marker:
        return False
    starts_sentence = next_word.istitle() and language.is_lowercase_word(next_word)
    if marker:
        is_number = table.get_kind(marker) is SpanKind.NUMBER
        is_ordinal = is_number and len(table.expand_without_tags(marker)) < 3
        is_noun = language.truecaser.capitalizes_nouns and not starts_sentence
        return not (is_ordinal and (is_noun or next_word.islower())) and bool(
            space or starts_sentence
        )
    if not space:  # "runs.The" joins two sentences, and "Account.Name" is an identifier
        return (
            len(word) > 1
            and next_word.istitle()
            and not (word.istitle() and language.is_lowercase_word(word))
        )
    is_full_word = len(word) > 2 and word.lower() in language.vocabulary and word != "etc"
    return True if is_full_word and (next_word.islower() or starts_sentence) else None


def create_segments(
    text: str, spans: Sequence[Span], placeholders: Sequence[Placeholder], offset: int = 0
) -> list[Segment]:
    """Return a segment for each span, except that spans which share a placeholder are joined."""
    segments, start, remaining = [], None, list(reversed(placeholders))
    for span_start, end in spans:
        if start is None:
            start, contained = span_start, []
        while remaining and remaining[-1].end <= end:
            if (placeholder := remaining.pop()).start >= start:
                contained.append(placeholder.shift_span(-start))
        if not remaining or remaining[-1].start >= end:
            segments.append(Segment(text[start:end], offset + start, contained))
            start = None
    return segments


def normalize_source(segment: Segment, language: LanguageText) -> Segment:
    """Set `case_style` and `model_text`."""
    masked = segment.masked_text
    segment.case_style = language.detect_case_style(masked)
    segment.model_text = language.normalize_source(masked, segment.case_style)
    return segment


def encode_segments(segments: Sequence[Segment], tokenizer: Tokenizer) -> None:
    sequences = tokenizer.encode_batch([segment.model_text for segment in segments])
    for segment, token_ids in zip(segments, sequences, strict=True):
        segment.token_ids = token_ids


def split_segment(segment: Segment, spans: Sequence[Span], language: Language) -> list[Segment]:
    """Return the encoded parts of `segment` at `spans`."""
    parts = create_segments(segment.text, spans, segment.placeholders, segment.offset)
    encode_segments([normalize_source(part, language) for part in parts], language.tokenizer)
    return parts


def iter_clauses(segment: Segment, language: Language) -> Iterator[Segment]:
    """Yield `segment`, or its clauses if it is far longer than the sentences of training."""
    limit = max(language.max_token_count * 5 // 4, _MIN_CLAUSE_LIMIT)
    if len(segment.token_ids) <= limit:
        yield segment
        return
    text, token_spans = segment.text, segment.compute_token_spans(language.tokenizer)
    # Prefer a cut after punctuation, then one at a space, then one near half the limit.
    scores = np.array(
        [
            (text[end : end + 1] == " ") + 2 * (text[end - 1] in ",;:.!?，、；")
            for _, end in token_spans
        ]
    )
    spans, first = [], 0
    while len(token_spans) - first > limit:
        indices = np.arange(first + limit // 4, first + limit * 3 // 4)
        last = indices[(scores[indices] - abs(indices - indices.mean()) / limit).argmax()]
        spans.append((int(token_spans[first, 0]), int(token_spans[last, 1])))
        first = last + 1
        while first < len(token_spans) - 1 and token_spans[first, 0] < token_spans[last, 1]:
            first += 1  # the remaining bytes of one character
    yield from split_segment(segment, [*spans, (int(token_spans[first, 0]), len(text))], language)


def find_phrases(segment: Segment) -> list[Span]:
    """Return the runs of words between placeholders and punctuation."""
    text = list(segment.text)
    for start, end, *_ in segment.placeholders:
        text[start:end] = "\0" * (end - start)
    phrase = rf"{WORD.pattern}(?:[^\0,;:.!?()\[\]\"“”„«»，、；。]*[^\W_])?"
    return [match.span() for match in re.finditer(phrase, "".join(text))]


def split_into_phrases(
    segment: Segment, spans: Sequence[Span], language: Language
) -> list[Segment]:
    """Return the phrases at `spans` and the placeholders between them, each as a segment."""
    placeholder_spans = [(item.start, item.end) for item in segment.placeholders]
    return split_segment(segment, sorted([*spans, *placeholder_spans]), language)
