"""A translation with its evidence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from heedful.evidence import AttentionMap, Axis, Card, Result
from heedful.evidence.maps import MAX_ITEMS, Link
from heedful.formats.document import Unit
from heedful.text.content import Content, format_content
from heedful.text.subwords import PLACEHOLDER_TOKEN, PLACEHOLDER_TOKEN_IDS
from heedful.text.tokens import Sentence
from heedful.text.vocabulary import END_LABEL
from heedful.translation.fuzzy_matches import FuzzyMatch, describe_match
from heedful.translation.markers import MARKER, MarkerTable
from heedful.translation.memory import TranslationMemory
from heedful.translation.message import Block, Message
from heedful.translation.search import Candidate, SegmentTranslator
from heedful.translation.verification import Fault
from heedful.translation.word_attention import WordAttention

type Origin = Literal["memory", "model", "copy", "untranslated"]

LINK_THRESHOLD = 0.5
_MATCH_LEGEND = {
    "source → translation": "The nearest approved segment, and its similarity from 0 to 1.",
    "from match": "1 if the word is also in the approved translation, in the same order.",
}


@dataclass(frozen=True, slots=True)
class TranslatedBlock:
    """`text` has no tags, and the offsets of the candidates' targets index it."""

    text: str
    candidates: list[Candidate]


@dataclass(frozen=True, slots=True)
class Derivation:
    """The segments that a translation consists of. `target` is set if the translation was given."""

    source: Message
    blocks: Mapping[Block, TranslatedBlock]
    target: Message | None = None

    def iter_candidates(self) -> Iterator[Candidate]:
        for block in self.source.blocks:
            yield from self.blocks[block].candidates


@dataclass(frozen=True)
class _Side:
    """The text of one side without its tags, and the offset of each block in its marked text."""

    sentence: Sentence
    word_spans: np.ndarray  # [words, 2], in the marked text
    block_offsets: list[int] = field(default_factory=list)

    @classmethod
    def from_parts(
        cls, parts: Sequence[str | TranslatedBlock | Block], table: MarkerTable
    ) -> _Side:
        texts, offsets, length = [], [], 0
        for part in parts:
            if not isinstance(part, str):
                offsets.append(length)
            texts.append(part if isinstance(part, str) else part.text)
            length += len(texts[-1])
        marked = "".join(texts)
        sentence = Sentence.from_raw_text(table.expand_without_tags(marked))
        spans = np.array(sentence.spans, np.int64).reshape(-1, 2)
        if table:
            widths = np.ones(len(marked), np.int64)
            for match in MARKER.finditer(marked):
                widths[match.start()] = len(table.expand_without_tags(match[0]))
            spans = widths.cumsum().searchsorted(spans - [0, 1], "right") + np.array([0, 1])
        return cls(sentence, spans, offsets)


class Translation(Result):
    """`origin` says where `output` came from, and `nbest` lists it with its alternatives.

    The score and the attention are computed when they are first read.
    """

    def __init__(
        self,
        translator: SegmentTranslator,
        unit: Unit,
        content: Content,
        origin: Origin,
        derive: Callable[[], Derivation],
        fault: Fault | None = None,
        memory: TranslationMemory | None = None,
    ) -> None:
        self.translator, self._derive, self._memory = translator, derive, memory
        self.unit, self.content, self.origin, self.fault = unit, content, origin, fault
        self.alternatives: list[Translation] = []

    @cached_property
    def derivation(self) -> Derivation:
        return self._derive()

    @property
    def nbest(self) -> list[Translation]:
        return [self, *self.alternatives]

    @property
    def output(self) -> str:
        return format_content(self.content)

    @property
    def warning(self) -> str | None:
        return f"left untranslated: {self.fault}" if self.fault else None

    @property
    def score_description(self) -> str:
        return "The mean log-probability of the output's subwords. 0 is certain; higher is better."

    @cached_property
    def _candidates(self) -> list[Candidate]:
        return list(self.derivation.iter_candidates())

    def _get_scored_candidates(self) -> list[Candidate]:
        self.translator.score_candidates(self._candidates)
        return self._candidates

    @property
    def score(self) -> float:
        """The mean log-probability of the subwords, with the end token of each sentence."""
        self.translator.score_candidates([item for item in self._candidates if item.score is None])
        lengths = [len(candidate.target.token_ids) + 1 for candidate in self._candidates]
        scores = [candidate.score or 0.0 for candidate in self._candidates]
        return float(np.dot(scores, lengths)) / max(sum(lengths), 1)

    @property
    def pieces(self) -> list[str]:
        tokens, pieces = self.translator.target.tokenizer.tokens, []
        expand = self.derivation.source.table.expand_without_tags
        for candidate in self._get_scored_candidates():
            replacements = (expand(item.replacement) for item in candidate.target.placeholders)
            pieces += [
                tokens[token_id].replace(PLACEHOLDER_TOKEN, next(replacements, ""))
                if token_id in PLACEHOLDER_TOKEN_IDS
                else tokens[token_id]
                for token_id in candidate.target.token_ids
            ]
            pieces.append(END_LABEL)
        return pieces

    @property
    def log_probabilities(self) -> list[float]:
        """One for each of `pieces`. Their mean is `score`."""
        outputs = (candidate.scoring for candidate in self._get_scored_candidates())
        return [value for output in outputs if output for value in output.log_probs.tolist()]

    @cached_property
    def _sides(self) -> tuple[_Side, _Side]:
        source, blocks, target = (
            self.derivation.source,
            self.derivation.blocks,
            self.derivation.target,
        )
        source_parts = list(source.iter_parts())
        target_parts = (
            list(target.iter_parts())
            if target
            else [part if isinstance(part, str) else blocks[part] for part in source_parts]
        )
        return _Side.from_parts(source_parts, source.table), _Side.from_parts(
            target_parts, source.table
        )

    @property
    def source(self) -> Sentence:
        return self._sides[0].sentence

    @property
    def target(self) -> Sentence:
        return self._sides[1].sentence

    @cached_property
    def word_attentions(self) -> list[WordAttention]:
        self._get_scored_candidates()
        source, target = self._sides
        word_spans = source.word_spans, target.word_spans
        return [
            WordAttention.from_candidate(
                candidate, self.translator, (offsets[0], offsets[1]), word_spans
            )
            for block, *offsets in zip(
                self.derivation.source.blocks,
                source.block_offsets,
                target.block_offsets,
                strict=True,
            )
            for candidate in self.derivation.blocks[block].candidates
        ]

    @cached_property
    def links(self) -> list[Link]:
        """(source word, target word), where the weight of `attention` is high."""
        parts = self.word_attentions
        return sorted({link for part in parts for link in part.find_links(LINK_THRESHOLD)})

    @cached_property
    def matches(self) -> list[FuzzyMatch]:
        """The nearest approved segment of each sentence that has a close one."""
        results = []
        for candidate, part in zip(self._candidates, self.word_attentions, strict=True):
            if self._memory and (match := describe_match(candidate, part, self._memory)):
                results.append(match)
        return results

    def card(self, label: str = "") -> Card:
        card = super().card(label)
        notes = {"memory": "from the memory", "untranslated": self.warning}
        candidates = [(f"{match.source} → {match.target}", match.score) for match in self.matches]
        note = ", ".join(filter(None, (card.note, notes.get(self.origin))))
        return replace(
            card,
            note=note,
            candidates=candidates,
            legend={**card.legend, **(_MATCH_LEGEND if candidates else {})},
        )

    @property
    def has_maps(self) -> bool:
        return max(len(self.source.spans), len(self.target.spans)) <= MAX_ITEMS

    def _build_maps(self) -> dict[str, AttentionMap]:
        inputs = Axis.of_text(self.source, [END_LABEL], language=self.translator.source.name)
        outputs = Axis.of_text(self.target, language=self.translator.target.name)
        log_probs = np.zeros(len(outputs))
        for part in self.word_attentions:
            log_probs[part.rows] += part.compute_log_probs()
        values = {"probability": np.exp(log_probs).tolist()}
        if self.matches:
            matched = {index for match in self.matches for index in match.output_words}
            values["from match"] = [float(index in matched) for index in range(len(outputs))]
        empty_map = AttentionMap(
            np.zeros((len(outputs), len(inputs)), np.float32),
            inputs,
            outputs,
            self.links,
            values,
        )

        def create_map(is_posterior: bool) -> AttentionMap:
            weights = empty_map.weights.copy()
            for part in self.word_attentions:
                part_weights = part.compute_weights(is_posterior)
                weights[part.rows, part.columns] = part_weights[:, :-1]
                weights[part.rows, -1] = part_weights[:, -1]
            return replace(empty_map, weights=weights)

        scorings = [part.scoring for part in self.word_attentions]
        if any(
            item.posterior_attention is not None and item.hard_positions is None
            for item in scorings
        ):
            return {"attention": create_map(True), "before writing": create_map(False)}
        return {"attention": create_map(False)}

    def to_json(self) -> dict[str, object]:
        record = {
            **super().to_json(),
            "origin": self.origin,
            "links": self.links,
            "pieces": self.pieces,
            "log_probabilities": [round(value, 5) for value in self.log_probabilities],
        }
        if self.unit.path:
            record |= {"path": self.unit.path, "line": self.unit.line_number}
        if self.matches:
            record["matches"] = [asdict(match) for match in self.matches]
        if self.fault:
            record["warning"] = self.warning
        if self.alternatives:
            record["nbest"] = [dict(record), *(other.to_json() for other in self.alternatives)]
        return record


def compute_evidence(results: Sequence[Translation]) -> None:
    """Score results of one translator in batches, which is faster than on demand for each."""
    candidates = [
        item for result in results for option in result.nbest for item in option._candidates
    ]
    if candidates:
        results[0].translator.score_candidates(candidates)
