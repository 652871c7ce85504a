"""Check pairs for definite faults, and estimate the risk that their meaning differs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from heedful.formats.document import TranslatedUnit
from heedful.quality.faults import find_faults
from heedful.quality.issues import SIDE_NAMES, CheckedPair, Issue, IssueKind
from heedful.quality.link_evidence import LinkEvidence, LinkScorer
from heedful.quality.neural_evidence import compute_encoder_features, compute_model_features
from heedful.quality.risk import estimate_risks
from heedful.quality.scanning import ScannedPair, ScannedText, scan_pair
from heedful.text.embeddings import SentenceEmbedder
from heedful.text.tokens import Sentence, Span, normalize_nfc
from heedful.translation.glossary import Glossary
lazy from heedful.translation.results import Translation

MIN_REPORTED_RISK = 0.5
_MAX_ESTIMATED_RISK = 0.9999
_MIN_WORD_RISK = 0.5
_MAX_SPANS_PER_SIDE = 2
_MAX_REFERENCE_PAIRS = 200_000


class Checker:
    """`reference` has correct translations, from which the usual links of each word are learned."""

    def __init__(
        self,
        reference: Iterable[TranslatedUnit] = (),
        glossary: Glossary | None = None,
        encoder: SentenceEmbedder | None = None,
    ) -> None:
        self._glossary, self._encoder = glossary or Glossary(), encoder
        pairs = map(scan_pair, islice(reference, _MAX_REFERENCE_PAIRS))
        self._link_scorer = LinkScorer(*_format_lines(pairs))

    def compute_evidence(
        self, pairs: Sequence[ScannedPair], translations: Iterable[Translation | None] | None = None
    ) -> LinkEvidence:
        evidence = self._link_scorer.compute_evidence(*_format_lines(pairs))
        if self._encoder:
            evidence.features.update(compute_encoder_features(pairs, self._encoder))
        if translations is not None:
            evidence.features.update(compute_model_features(pairs, translations))
        return evidence

    def check_entries(
        self,
        entries: Sequence[TranslatedUnit],
        translations: Iterable[Translation | None] | None = None,
        allows_copies: bool = False,
    ) -> list[CheckedPair]:
        """Return results in the order of `entries`. `translations` are a model's scores of them."""
        if not entries:
            return []
        pairs = list(map(scan_pair, entries))
        faults = find_faults(entries, pairs, self._glossary, allows_copies)
        evidence = self.compute_evidence(pairs, translations)
        pair_risks, word_risks = estimate_risks(evidence.corpus, evidence.features)
        starts, results = evidence.corpus.starts, []
        for index, (entry, pair, issues) in enumerate(zip(entries, pairs, faults, strict=True)):
            side_risks = [
                word_risks[starts[side] : starts[side + 1]] for side in (2 * index, 2 * index + 1)
            ]
            risk = min(round(float(pair_risks[index]), 4), _MAX_ESTIMATED_RISK)
            if not (pair[0].words.spans or pair[1].words.spans):
                risk = 0.0
            source_risks, target_risks = (
                _pool_by_token(side, risks, [issue.span for issue in issues if issue.side == name])
                for side, risks, name in zip(pair, side_risks, SIDE_NAMES, strict=True)
            )
            if issues:
                risk = 1.0
            elif risk >= MIN_REPORTED_RISK:
                issues = _describe_risky_words(pair, side_risks)
            unit = entry.unit
            results.append(
                CheckedPair(
                    index + 1, unit.path, unit.line_number, unit.context, pair[0].text,
                    pair[1].text, risk, source_risks, target_risks, issues,
                )
            )  # fmt: skip
        return results

    def check_drafts(self, drafts: Sequence[Translation]) -> list[CheckedPair]:
        """Check a translator's own results, whose scores it has already."""
        return self.check_entries(
            [TranslatedUnit(draft.unit, draft.content) for draft in drafts], drafts
        )


def sort_by_risk(results: Iterable[CheckedPair]) -> list[CheckedPair]:
    """Return the worst first. Among definite faults, that is the pair with the most."""
    return sorted(
        results, key=lambda result: (-result.risk, -len(result.issues) * result.has_fault)
    )


def _format_lines(pairs: Iterable[ScannedPair]) -> tuple[list[str], list[str]]:
    lines = [normalize_nfc(" ".join(side.words.tokens)).lower() for pair in pairs for side in pair]
    return lines[::2], lines[1::2]


def _pool_by_token(
    side: ScannedText, word_risks: np.ndarray, fault_spans: list[Span]
) -> list[float]:
    """Return the highest risk within each whitespace token, which is 1 in a definite fault."""
    starts, ends = np.array(Sentence.from_text(side.text).spans, np.int64).reshape(-1, 2).T
    risks = np.zeros(len(starts))
    np.maximum.at(
        risks,
        starts.searchsorted([start for start, _ in side.words.spans], "right") - 1,
        word_risks,
    )
    for start, end in fault_spans:
        risks[ends.searchsorted(start, "right") : starts.searchsorted(end)] = 1
    return risks.round(4).tolist()


def _iter_risky_spans(
    side: ScannedText, risks: np.ndarray, threshold: float
) -> Iterator[tuple[float, Span]]:
    for is_risky, group in groupby(range(len(risks)), lambda index: risks[index] >= threshold):
        if is_risky:
            indices = list(group)
            yield (
                float(risks[indices].max()),
                (side.words.spans[indices[0]][0], side.words.spans[indices[-1]][1]),
            )


def _describe_risky_words(pair: ScannedPair, word_risks: Sequence[np.ndarray]) -> list[Issue]:
    """Name the riskiest runs of words. One run on each side is a mistranslation."""
    threshold = min(_MIN_WORD_RISK, 0.9 * max(risks.max(initial=0) for risks in word_risks))
    source_spans, target_spans = (
        [
            span
            for _, span in sorted(_iter_risky_spans(side, risks, threshold), reverse=True)[
                :_MAX_SPANS_PER_SIDE
            ]
        ]
        for side, risks in zip(pair, word_risks, strict=True)
    )
    sources = [pair[0].text[start:end] for start, end in source_spans]
    targets = [pair[1].text[start:end] for start, end in target_spans]
    if len(sources) == len(targets) == 1:
        message = f'"{targets[0]}" may be a wrong translation of "{sources[0]}"'
        return [Issue(IssueKind.MISTRANSLATION, message, "target", target_spans[0])]
    return [
        Issue(
            IssueKind.OMISSION,
            f'"{text}" may have no counterpart in the translation',
            "source",
            span,
        )
        for text, span in zip(sources, source_spans, strict=True)
    ] + [
        Issue(IssueKind.ADDITION, f'"{text}" may have no counterpart in the source', "target", span)
        for text, span in zip(targets, target_spans, strict=True)
    ]
