"""From units of text to verified translations, for the command, Python and the server."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from heedful.errors import HeedfulError
from heedful.formats.document import TranslatedUnit, Unit
from heedful.text.content import Content, get_plain_text
from heedful.text.tokens import Sentence
from heedful.translation import segmentation
from heedful.translation.assembly import assemble_message, restore_block
from heedful.translation.derivations import Alternatives, select_derivations
from heedful.translation.fuzzy_matches import attach_matches, index_entries
from heedful.translation.glossary import Glossary, contains_term
from heedful.translation.markers import MARKER, MarkerTable
from heedful.translation.memory import MemoryIndex, TranslationMemory
from heedful.translation.message import Block, parse_message
from heedful.translation.placeholders import Placeholder, find_placeholders
from heedful.translation.results import (
    Derivation,
    Origin,
    TranslatedBlock,
    Translation,
    compute_evidence,
)
from heedful.translation.search import DEFAULT_BEAM_SIZE, Candidate, SegmentTranslator
from heedful.translation.segment_pairs import iter_block_pairs, pair_segment, parse_pair
from heedful.translation.segmentation import Segment
from heedful.translation.verification import find_message_fault
from heedful.translation.word_attention import WordAttention

MAX_SCORED_TOKENS = 2000  # on one side of a pair that cannot be scored sentence by sentence
_TAG_LINK_THRESHOLD = 0.25


@dataclass(frozen=True)
class TranslationPipeline:
    translator: SegmentTranslator
    memory: TranslationMemory = field(default_factory=TranslationMemory)
    glossary: Glossary = field(default_factory=Glossary)

    def translate_units(
        self, units: Sequence[Unit], beam_size: int = DEFAULT_BEAM_SIZE, count: int = 1
    ) -> list[Translation]:
        """Return a translation of each unit, with up to `count - 1` alternatives."""
        approved = [self._find_approved(unit) for unit in units]
        pending = [
            unit for unit, result in zip(units, approved, strict=True) if count > 1 or not result
        ]
        drafts = iter(self._generate_translations(pending, beam_size, count))
        results = []
        for result in approved:
            best, *others = ([result] if result else []) + (
                next(drafts) if count > 1 or not result else []
            )
            others = [
                other for other in others if other.content != best.content and not other.fault
            ]
            if others:
                compute_evidence([best, *others])
                best.alternatives = sorted(others, key=lambda other: -other.score)[: count - 1]
            results.append(best)
        return results

    def add_memory(self, entries: Iterable[TranslatedUnit]) -> TranslationPipeline:
        """Return a pipeline that also has these approved translations, with precedence."""
        entries, match_index = list(entries), None
        if self.translator.pointer and entries:
            match_index = index_entries(entries, self.translator)
        return replace(
            self, memory=self.memory.add_index(MemoryIndex.from_units(entries), match_index)
        )

    def score_units(self, entries: Sequence[TranslatedUnit]) -> list[Translation]:
        """Return the results that have the given translations as their outputs."""
        results = [self._create_given(entry, "model") for entry in entries]
        compute_evidence(results)
        return results

    def _find_placeholders(self, text: str, table: MarkerTable) -> list[Placeholder]:
        return find_placeholders(text, self.translator.source.statistics, self.glossary, table)

    def _has_terms(self, source: Segment, translation: str) -> bool:
        has_term = operator.contains if self.glossary.is_exact else contains_term
        return all(
            has_term(translation, item.replacement) for item in source.placeholders if item.is_term
        )

    def _find_approved(self, unit: Unit) -> Translation | None:
        """The glossary takes precedence: an approved translation must contain its terms."""
        target = self.memory.find_translation(unit) if self.memory and unit.source else None
        if target is None:
            return None
        if self.glossary:
            message = parse_message(unit.source, self.translator.source.vocabulary, unit.syntax)
            for block in message.blocks:
                segment = Segment(block.text, 0, self._find_placeholders(block.text, message.table))
                if not self._has_terms(segment, get_plain_text(target)):
                    return None
        return self._create_given(TranslatedUnit(unit, target), "memory")

    def _create_given(self, entry: TranslatedUnit, origin: Origin) -> Translation:
        derive = partial(self._derive_given, entry, origin == "memory")
        return Translation(self.translator, entry.unit, entry.target, origin, derive)

    def _derive_given(self, entry: TranslatedUnit, truncates: bool) -> Derivation:
        languages = self.translator.source, self.translator.target
        source, target = parse_pair(entry, *languages)
        find = partial(self._find_placeholders, table=source.table)
        blocks = {}
        for pair in iter_block_pairs(source, target, languages, find):
            for segments, language in zip(zip(*pair.segments, strict=True), languages, strict=True):
                for segment in segments:
                    segment.model_text = segment.model_text.translate(language.unknown_spaces)
                segmentation.encode_segments(segments, language.tokenizer)
                for segment in segments:
                    if len(segment.token_ids) > MAX_SCORED_TOKENS and not truncates:
                        raise HeedfulError(
                            f"cannot score {get_plain_text(entry.unit.source)[:40]!r}...: a side"
                            f" has more than {MAX_SCORED_TOKENS} subwords, and the two do not"
                            " split into the same number of sentences"
                        )
                    del segment.token_ids[MAX_SCORED_TOKENS:]
            candidates = [Candidate(*segments) for segments in pair.segments]
            blocks[pair.source] = TranslatedBlock(pair.target.text, candidates)
        return Derivation(source, blocks, target)

    def _generate_translations(
        self, units: Sequence[Unit], beam_size: int, count: int
    ) -> list[list[Translation]]:
        language = self.translator.source
        messages = [parse_message(unit.source, language.vocabulary, unit.syntax) for unit in units]
        blocks = [(block, message.table) for message in messages for block in message.blocks]
        sentences = [self._split_block(block, table) for block, table in blocks]
        segmentation.encode_segments(
            [item for items in sentences for item in items], language.tokenizer
        )
        alternatives: dict[Block, list[Alternatives]] = {}
        searched: list[tuple[Segment, Alternatives]] = []
        inflected: list[tuple[Segment, Alternatives, MarkerTable]] = []
        inflects_terms = self.glossary and not self.glossary.is_exact and count == 1
        for (block, table), segments in zip(blocks, sentences, strict=True):
            alternatives[block] = []
            for sentence in segments:
                if count == 1 and (approved := self._find_approved_sentence(sentence, table)):
                    alternatives[block].append([[approved]])
                    continue
                for clause in segmentation.iter_clauses(sentence, language):
                    alternatives[block].append([])
                    if inflects_terms and any(item.is_term for item in clause.placeholders):
                        inflected.append((clause, alternatives[block][-1], table))
                    else:
                        searched.append((clause, alternatives[block][-1]))
        searched += self._search_inflected_terms(inflected, beam_size)
        attach_matches([segment for segment, _ in searched], self.memory, self.translator)
        self._search_segments(searched, beam_size, count)
        derivations = [select_derivations(message, alternatives, count) for message in messages]
        self.translator.score_candidates(
            [
                candidate
                for options in derivations
                for derivation in options
                for block, translated in derivation.blocks.items()
                for candidate in (translated.candidates if block.elements else ())
            ]
        )
        return [
            [self._assemble_translation(unit, derivation) for derivation in options]
            for unit, options in zip(units, derivations, strict=True)
        ]

    def _split_block(self, block: Block, table: MarkerTable) -> list[Segment]:
        language = self.translator.source
        spans = segmentation.find_sentences(block.text, language, table)
        placeholders = self._find_placeholders(block.text, table)
        segments = segmentation.create_segments(block.text, spans, placeholders)
        return [segmentation.normalize_source(segment, language) for segment in segments]

    def _find_approved_sentence(self, sentence: Segment, table: MarkerTable) -> Candidate | None:
        """Look up one sentence of a longer unit, or a unit without its tags and accelerator."""
        if not self.memory:
            return None
        approved = self._find_approved(Unit((table.expand_without_tags(sentence.text),), "", 0))
        if approved is None:
            return None
        languages = self.translator.source, self.translator.target
        layout = parse_message(approved.content, languages[1].vocabulary, (), table, True).layout
        block = layout[0]
        if len(layout) > 1 or isinstance(block, str) or block.text != block.original:
            return None
        if sorted(MARKER.findall(block.text)) != sorted(MARKER.findall(sentence.text)):
            return None
        source, target = pair_segment(replace(sentence), block.text, 0, languages)
        segmentation.encode_segments([source], languages[0].tokenizer)
        return Candidate(source, target, is_from_memory=True)

    def _search_inflected_terms(
        self, items: Sequence[tuple[Segment, Alternatives, MarkerTable]], beam_size: int
    ) -> list[tuple[Segment, Alternatives]]:
        """Let the model translate the terms itself. Return the segments where it used others."""
        language, sources = self.translator.source, []
        for segment, _, table in items:
            placeholders = find_placeholders(segment.text, language.statistics, Glossary(), table)
            sources.append(
                segmentation.normalize_source(replace(segment, placeholders=placeholders), language)
            )
        segmentation.encode_segments(sources, language.tokenizer)
        attach_matches(sources, self.memory, self.translator)
        results = self.translator.translate_segments(sources, beam_size, 1)
        for (segment, alternatives, table), (candidate, *_) in zip(items, results, strict=True):
            if not candidate.fault and self._has_terms(
                segment, table.expand_without_tags(candidate.target.text)
            ):
                alternatives.append([candidate])
        return [(segment, alternatives) for segment, alternatives, _ in items if not alternatives]

    def _search_segments(
        self, searched: Sequence[tuple[Segment, Alternatives]], beam_size: int, count: int
    ) -> None:
        """Fill each list of alternatives. A segment that fails is tried again phrase by phrase."""
        translate = self.translator.translate_segments
        failed = []
        results = translate([segment for segment, _ in searched], beam_size, count)
        for (segment, alternatives), candidates in zip(searched, results, strict=True):
            alternatives += ([candidate] for candidate in candidates)
            spans = segmentation.find_phrases(segment) if candidates[0].fault else []
            if spans and spans != [(0, len(segment.text))]:
                failed.append(
                    (
                        segmentation.split_into_phrases(segment, spans, self.translator.source),
                        alternatives,
                    )
                )
        phrase_results = iter(
            translate([item for phrases, _ in failed for item in phrases], beam_size, 1)
        )
        for phrases, alternatives in failed:
            candidates = [next(phrase_results)[0] for _ in phrases]
            if not any(candidate.fault for candidate in candidates):
                alternatives[:] = [candidates]

    def _assemble_translation(self, unit: Unit, derivation: Derivation) -> Translation:
        message, targets = derivation.source, {}
        for block, translated in derivation.blocks.items():
            if translated.text != block.text and not all(
                item.fault for item in translated.candidates
            ):
                links = self._iter_block_links(block, translated)
                targets[block] = restore_block(block, translated.text, links, message.table)
        candidates = list(derivation.iter_candidates())
        fault = next((candidate.fault for candidate in candidates if candidate.fault), None)
        content: Content = assemble_message(message, targets) if targets else unit.source
        if message.table and (
            message_fault := find_message_fault(
                unit.source, content, unit.syntax, bool(message.choices)
            )
        ):
            untranslated = self._create_given(TranslatedUnit(unit, unit.source), "untranslated")
            untranslated.fault = message_fault
            return untranslated
        origin: Origin = "model"
        if fault or not candidates:
            origin = "untranslated" if fault else "copy"
        elif all(candidate.is_from_memory for candidate in candidates):
            origin = "memory"
        return Translation(
            self.translator, unit, content, origin, lambda: derivation, fault, self.memory
        )

    def _iter_block_links(
        self, block: Block, translated: TranslatedBlock
    ) -> Iterator[tuple[int, int]]:
        source_spans, target_spans = (
            np.array(Sentence.from_raw_text(text).spans, np.int64).reshape(-1, 2)
            for text in (block.text, translated.text)
        )
        for candidate in translated.candidates:
            yield from WordAttention.from_candidate(
                candidate, self.translator, (0, 0), (source_spans, target_spans)
            ).find_links(_TAG_LINK_THRESHOLD)
