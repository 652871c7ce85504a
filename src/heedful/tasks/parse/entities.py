"""Entity anonymisation: names and numbers become markers such as `city0`, and are restored.

Dong and Lapata 2016 call this argument identification.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

from heedful.serialization.model_directory import ModelDirectory
from heedful.text.tokens import Sentence, normalize_whitespace

ENTITIES_FILE = "entities.json"

_NUMBER_TYPE = "number"
_ALL_TYPES = ""  # the key of the default naming style
_NUMBER = re.compile(r"\d+(\.\d+)?|\d{1,3}(,\d{3})+(\.\d+)?")
_ESCAPED_QUOTES = {"'": "''", '"': '\\"'}
# A letter case and a word separator. Models store indices into this list.
_NAMING_STYLES = [
    (convert_case, separator)
    for separator in (" ", "_")
    for convert_case in (str, str.lower, str.title, str.upper)
]


class Entity(NamedTuple):
    type_name: str
    name: str  # as in the entity list
    constant: str  # as in logical forms; empty if it is derived from `name`

    def format_constant(self, style_index: int) -> str:
        convert_case, separator = _NAMING_STYLES[style_index]
        return self.constant or convert_case(self.name).replace(" ", separator)


class AnonymizedQuestion(NamedTuple):
    sentence: Sentence  # the original text, in which each entity is one token
    words: list[str]  # lower-cased, with markers for entities
    entities: dict[str, Entity]  # by marker


def _normalize_tokens(sentence: Sentence) -> list[str]:
    return [token.lower().replace("’", "'") for token in sentence.tokens]


def _compile_constant_pattern(constant: str) -> re.Pattern[str]:
    """Match `constant` unless it is part of a word, a `$` variable or a decimal number."""
    return re.compile(rf"(?<![\w$])(?<!\d\.){re.escape(constant)}(?!\w|\.\d)")


@dataclass(frozen=True)
class EntityAnonymizer:
    entities: list[Entity]
    style_indices: dict[str, int]  # the naming style of each type's constants

    @classmethod
    def fit(cls, entities: list[Entity], examples: Iterable[tuple[str, str]]) -> EntityAnonymizer:
        """Select each type's most frequent naming style in the (question, form) `examples`."""
        anonymizer = cls(entities, {})
        votes: dict[str, Counter[int]] = defaultdict(Counter)
        for question, form in examples:
            for entity in anonymizer.anonymize_question(question).entities.values():
                for index in range(len(_NAMING_STYLES)):
                    pattern = _compile_constant_pattern(entity.format_constant(index))
                    is_match = bool(pattern.search(form))
                    votes[entity.type_name][index] += is_match
                    votes[_ALL_TYPES][index] += is_match
        # Ties go to the style that is more frequent over all types, then to the lower index.
        style_indices = {
            type_name: min(counts, key=lambda index: (-counts[index], -votes[_ALL_TYPES][index]))
            for type_name, counts in votes.items()
        }
        return cls(entities, style_indices)

    @classmethod
    def load(cls, directory: ModelDirectory) -> EntityAnonymizer:
        content = json.loads(directory.read_bytes(ENTITIES_FILE))
        return cls([Entity(*row) for row in content["entities"]], content["styles"])

    def to_bytes(self) -> bytes:
        return json.dumps({"entities": self.entities, "styles": self.style_indices}).encode()

    def with_entities(self, entities: Iterable[Entity]) -> EntityAnonymizer:
        return replace(self, entities=[*self.entities, *entities])

    @cached_property
    def _entities_by_tokens(self) -> dict[tuple[str, ...], Entity]:
        """A name with several types gets a compound type, such as `city_state`."""
        groups = defaultdict(list)
        for entity in self.entities:
            groups[tuple(_normalize_tokens(Sentence.from_text(entity.name, True)))].append(entity)
        return {
            tokens: group[-1]._replace(
                type_name="_".join(sorted({entity.type_name for entity in group}))
            )
            for tokens, group in groups.items()
        }

    @cached_property
    def _max_name_length(self) -> int:
        return max(map(len, self._entities_by_tokens), default=1)

    @cached_property
    def marker_pattern(self) -> re.Pattern[str]:
        types = {_NUMBER_TYPE, *(entity.type_name for entity in self._entities_by_tokens.values())}
        return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, types))})\d+(?!\w)")

    def anonymize_question(self, text: str) -> AnonymizedQuestion:
        """Replace entities from left to right, by longest match."""
        sentence = Sentence.from_text(normalize_whitespace(text), True)
        tokens, spans, words, start = _normalize_tokens(sentence), [], [], 0
        markers: dict[Entity, str] = {}
        reserved_words = set(tokens)
        counters: dict[str, Iterator[int]] = defaultdict(count)
        while start < len(tokens):
            length, entity = self._match_entity(tokens, start)
            if entity and entity not in markers:
                candidates = (f"{entity.type_name}{index}" for index in counters[entity.type_name])
                markers[entity] = next(word for word in candidates if word not in reserved_words)
                reserved_words.add(markers[entity])
            words.append(markers[entity] if entity else tokens[start])
            spans.append((sentence.spans[start][0], sentence.spans[start + length - 1][1]))
            start += length
        entities = {marker: entity for entity, marker in markers.items()}
        return AnonymizedQuestion(Sentence(sentence.text, tuple(spans)), words, entities)

    def _match_entity(self, tokens: list[str], start: int) -> tuple[int, Entity | None]:
        """Return the token count and the entity at `start`, or (1, None)."""
        for length in range(min(self._max_name_length, len(tokens) - start), 0, -1):
            if entity := self._entities_by_tokens.get(tuple(tokens[start : start + length])):
                return length, entity
        sign = "-" if tokens[start] == "-" and start + 1 < len(tokens) else ""
        if _NUMBER.fullmatch(digits := tokens[start + len(sign)]):
            return 1 + len(sign), Entity(_NUMBER_TYPE, sign + digits.replace(",", ""), "")
        return 1, None

    def _format_constant(self, entity: Entity) -> str:
        default_index = self.style_indices.get(_ALL_TYPES, 0)
        return entity.format_constant(self.style_indices.get(entity.type_name, default_index))

    def anonymize_form(self, form: str, question: AnonymizedQuestion) -> str:
        longest_first = sorted(question.entities.items(), key=lambda item: -len(item[1].name))
        for marker, entity in longest_first:
            form = _compile_constant_pattern(self._format_constant(entity)).sub(marker, form)
        return form

    def restore_constants(self, form: str, question: AnonymizedQuestion) -> str:
        """Invert `anonymize_form`. After an opening quote, that quote is escaped in a constant."""

        def replace_marker(match: re.Match[str]) -> str:
            if match[0] not in question.entities:
                return match[0]
            constant = self._format_constant(question.entities[match[0]])
            if (quote := form[: match.start()][-1:]) in _ESCAPED_QUOTES:
                return constant.replace(quote, _ESCAPED_QUOTES[quote])
            return constant

        return self.marker_pattern.sub(replace_marker, form)
