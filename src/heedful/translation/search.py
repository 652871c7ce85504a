"""Translate segments: search, verify, and retry under constraints what fails."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heedful.text.subwords import (
    FIRST_BYTE_TOKEN_ID,
    FIRST_LEARNED_TOKEN_ID,
    PLACEHOLDER_TOKEN,
    PLACEHOLDER_TOKEN_IDS,
)
from heedful.text.tokens import LETTER, compile_pattern
from heedful.translation.backend import (
    Hypothesis,
    ScoringOutput,
    SearchOptions,
    SearchRequest,
    TranslationBackend,
)
from heedful.translation.casing import (
    CaseStyle,
    capitalize_initial,
    restore_uppercase_words,
    starts_in_lowercase,
)
from heedful.translation.language import Language
from heedful.translation.match_pointer import MatchPointer
from heedful.translation.placeholders import assign_placeholders, fill_placeholders
from heedful.translation.segmentation import Segment
from heedful.translation.verification import (
    MIN_CHECKED_TOKEN_COUNT,
    MIN_LENGTH_RATIO,
    SYNTAX_CHARACTERS,
    Fault,
    find_segment_fault,
)

DEFAULT_BEAM_SIZE = 5
_PRUNING_THRESHOLD = 1.6  # of the default search, in log-probability
_RETRY_BEAM_SIZE = 8
_RETRY_MIN_LENGTH_RATIO = 1.5 * MIN_LENGTH_RATIO
_JOINED_PLACEHOLDER = (
    rf"(?<=[{LETTER}{PLACEHOLDER_TOKEN}])(?={PLACEHOLDER_TOKEN})"
    rf"|(?<={PLACEHOLDER_TOKEN})(?={LETTER})"
)


@dataclass(slots=True)
class Candidate:
    """A translation of a segment. `target.offset` is its offset in the translated block.

    `score` is None for text that no search produced, until the pair is scored.
    """

    source: Segment
    target: Segment
    score: float | None = None
    scoring: ScoringOutput | None = None
    fault: Fault | None = None  # if set, `target` is a copy of `source`
    is_from_memory: bool = False

    @classmethod
    def copy_source(cls, source: Segment, fault: Fault | None = None) -> Candidate:
        """Return `source` with only its placeholders replaced. No model reads this pair."""
        replacements = [placeholder.replacement for placeholder in source.placeholders]
        text, placeholders = fill_placeholders(source.masked_text, replacements)
        return cls(source, Segment(text, 0, placeholders, source.masked_text), fault=fault)


@dataclass(frozen=True)
class SegmentTranslator:
    backend: TranslationBackend
    source: Language
    target: Language
    pointer: MatchPointer | None = None

    def score_candidates(self, candidates: Sequence[Candidate]) -> None:
        """Set the `scoring` and the `score` of each candidate that has no `scoring`."""
        pending = [candidate for candidate in candidates if candidate.scoring is None]
        unencoded = [item.target for item in pending if not item.target.token_ids]
        encoded = self.target.tokenizer.encode_batch([target.model_text for target in unencoded])
        for target, token_ids in zip(unencoded, encoded, strict=True):
            target.token_ids = token_ids
        outputs = self.backend.score_batch(
            [candidate.source.token_ids for candidate in pending],
            [candidate.target.token_ids for candidate in pending],
        )
        for candidate, output in zip(pending, outputs, strict=True):
            candidate.scoring = output
            if candidate.score is None:
                candidate.score = float(output.log_probs.mean())

    def translate_segments(
        self, sources: Sequence[Segment], beam_size: int, count: int
    ) -> list[list[Candidate]]:
        """Return up to `count` verified candidates for each source, best first.

        A source without any gets one candidate that has a `fault`.
        """
        prunes = beam_size <= DEFAULT_BEAM_SIZE and count == 1
        options = SearchOptions(
            max(beam_size, count + 2 * (count > 1)),
            _PRUNING_THRESHOLD if prunes else np.inf,
            pointer=self.pointer,
        )
        retry_options = SearchOptions(_RETRY_BEAM_SIZE, np.inf, self._syntax_token_ids, True)
        results = [
            [Candidate.copy_source(source)] if _is_copied(source) else [] for source in sources
        ]
        pending = [index for index, candidates in enumerate(results) if not candidates]
        faults: dict[int, Fault] = {}
        for attempt in (options, retry_options):
            requests = [self._create_request(sources[index], attempt) for index in pending]
            hypotheses = self.backend.translate_batch(requests, attempt)
            ranked = self._rank_candidates([sources[index] for index in pending], hypotheses, count)
            for index, outcome in zip(pending, ranked, strict=True):
                if isinstance(outcome, Fault):
                    faults.setdefault(index, outcome)
                else:
                    results[index] = outcome
            pending = [index for index in pending if not results[index]]
        for index in pending:
            results[index] = [Candidate.copy_source(sources[index], faults[index])]
        return results

    @cached_property
    def _syntax_token_ids(self) -> list[int]:
        search = re.compile(f"[{re.escape(SYNTAX_CHARACTERS)}]").search
        return [
            token_id
            for token_id, token in enumerate(self.target.tokenizer.tokens)
            if FIRST_BYTE_TOKEN_ID <= token_id < FIRST_LEARNED_TOKEN_ID
            or (token_id >= FIRST_LEARNED_TOKEN_ID and search(token))
        ]

    def _create_request(self, source: Segment, options: SearchOptions) -> SearchRequest:
        length = len(source.token_ids)
        ratio = self.target.mean_token_count / self.source.mean_token_count
        is_bounded = options.blocks_repeats and length >= MIN_CHECKED_TOKEN_COUNT
        min_length = int(_RETRY_MIN_LENGTH_RATIO * ratio * length) if is_bounded else 1
        max_length = int(2 * max(ratio, 1) * length) + 8
        return SearchRequest(source.token_ids, max(min_length, 1), max_length, source.matches)

    def _rank_candidates(
        self, sources: Sequence[Segment], beams: Sequence[Sequence[Hypothesis]], count: int
    ) -> list[list[Candidate] | Fault]:
        """Verify the hypotheses of each source in order, until `count` have passed."""
        results: list[dict[str, Candidate]] = [{} for _ in sources]
        faults: dict[int, Fault] = {}
        for rank in range(max(map(len, beams), default=0)):
            indices = [
                index
                for index, beam in enumerate(beams)
                if rank < len(beam) and len(results[index]) < count
            ]
            candidates = self._create_candidates(
                [sources[index] for index in indices], [beams[index][rank] for index in indices]
            )
            for index, candidate in zip(indices, candidates, strict=True):
                if candidate.fault:
                    faults.setdefault(index, candidate.fault)
                else:
                    results[index].setdefault(candidate.target.text, candidate)
        if count > 1:
            self.score_candidates([item for result in results for item in result.values()])
        return [
            (
                list(result.values())
                if self.pointer
                else sorted(result.values(), key=lambda item: -(item.score or 0))
            )
            or faults.get(index, Fault.EMPTY)
            for index, result in enumerate(results)
        ]

    def _create_candidates(
        self, sources: Sequence[Segment], hypotheses: Sequence[Hypothesis]
    ) -> list[Candidate]:
        tokenizer = self.target.tokenizer
        decoded = tokenizer.decode_batch([hypothesis.token_ids for hypothesis in hypotheses])
        texts = list(map(self._restore_case, sources, decoded, strict=True))
        model_texts = [
            self.target.normalize_target(text, source.case_style)
            for source, text in zip(sources, texts, strict=True)
        ]
        candidates = []
        for source, hypothesis, model_text, token_ids in zip(
            sources, hypotheses, model_texts, tokenizer.encode_batch(model_texts), strict=True
        ):
            # A score is the model's alone, for the tokenizer's own encoding of the text.
            is_exact = token_ids == hypothesis.token_ids and not source.matches
            score = hypothesis.score if is_exact else None
            target = Segment("", 0, [], model_text, token_ids=token_ids)
            fault = find_segment_fault(source, target, self.source, self.target)
            candidates.append(Candidate(source, target, score, fault=fault))
        self.score_candidates(
            [item for item in candidates if not item.fault and _needs_assignment(item.source)]
        )
        for candidate, text in zip(candidates, texts, strict=True):
            if not candidate.fault:
                _fill_target(candidate, text)
        return candidates

    def _restore_case(self, source: Segment, text: str) -> str:
        if text == source.model_text:  # the model keeps the text, so its typography stays too
            return source.masked_text
        if PLACEHOLDER_TOKEN in text:
            text = _separate_placeholders(source, text)
        if source.case_style is not CaseStyle.UPPER:
            text = restore_uppercase_words(source.text, text)
        if starts_in_lowercase(source.text):
            return self.target.truecaser.normalize_initial(text, self.target.vocabulary)
        return capitalize_initial(text) if self.target.truecaser.normalizes_initials else text


def _is_copied(source: Segment) -> bool:
    return not any(map(str.isalpha, source.model_text))


def _separate_placeholders(source: Segment, text: str) -> str:
    """Keep letters from extending a URL or a variable's name, unless the source joins them too."""
    joined = compile_pattern(_JOINED_PLACEHOLDER)
    return text if joined.search(source.model_text) else joined.sub(" ", text)


def _needs_assignment(source: Segment) -> bool:
    return len({placeholder.replacement for placeholder in source.placeholders}) > 1


def _fill_target(candidate: Candidate, masked_text: str) -> None:
    """Fill each placeholder from the source placeholder that it attends to."""
    source, target, scoring = candidate.source, candidate.target, candidate.scoring
    order = list(range(len(source.placeholders)))
    if scoring and scoring.attention is not None and masked_text != source.masked_text:
        weights = (
            scoring.attention
            if scoring.posterior_attention is None
            else scoring.posterior_attention
        )
        rows, columns = (
            np.flatnonzero(np.isin(side.token_ids, PLACEHOLDER_TOKEN_IDS))
            for side in (target, source)
        )
        order = assign_placeholders(weights[np.ix_(rows, columns)])
    positional = [index for index in order if source.placeholders[index].is_positional]
    if positional != sorted(positional):
        candidate.fault = Fault.ORDER
    if source.case_style is CaseStyle.UPPER:
        masked_text = masked_text.upper()
    replacements = (source.placeholders[index].replacement for index in order)
    target.text, target.placeholders = fill_placeholders(masked_text, replacements)
