"""Readers of questions with their logical forms, and of entity lists."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.formats.tables import read_records
from heedful.tasks.parse import forms
from heedful.tasks.parse.entities import Entity
from heedful.tasks.parse.options import EntitySource
from heedful.text.files import StrPath
from heedful.text.tokens import normalize_whitespace
from heedful.training.fingerprint import compute_checksum

MAX_TOKENS = 500  # in a question or a form

_EXAMPLE_COLUMNS = {
    "question": ("utterance", "sentence", "text", "source", "input"),
    "form": ("logicalform", "parse", "query", "target", "output"),
}
_ENTITY_COLUMNS = {"name": ("entity",), "type": (), "constant": ()}


class ParseExample(NamedTuple):
    question: str
    form: str


def hash_question(question: str) -> int:
    return compute_checksum([question.lower()])


def read_examples(paths: Sequence[StrPath]) -> list[ParseExample]:
    """Read tables with the columns question and form. A header is optional."""
    examples = []
    for path in paths:
        for location, record in read_records(path, _EXAMPLE_COLUMNS, required_count=2):
            question, form = (normalize_whitespace(record[column]) for column in _EXAMPLE_COLUMNS)
            examples.append(ParseExample(question, form))
            _validate_example(examples[-1], location)
    if not examples:
        raise HeedfulError(f"{join_display_names(paths)}:1: there are no questions")
    return examples


def _validate_example(example: ParseExample, location: str) -> None:
    if not all(example):
        raise HeedfulError(f"{location}the {'form' if example.question else 'question'} is empty")
    form_tokens = forms.tokenize_form(example.form)
    if max(len(form_tokens), len(example.question.split())) > MAX_TOKENS:
        raise HeedfulError(f"{location}more than {MAX_TOKENS} tokens")
    if forms.parse_tree(form_tokens) is None:
        raise HeedfulError(f"{location}the form's brackets do not match")


def read_entities(source: EntitySource) -> list[Entity]:
    entities = []
    for location, row in _iter_entity_rows(source):
        name, type_name, constant, *extra_cells = (*map(normalize_whitespace, row), "", "", "")
        if any(extra_cells) or (any(row) and not name):
            raise HeedfulError(f"{location}expected a name, then an optional type and constant")
        if name:
            type_name = re.sub(r"\W+", "_", type_name.lower()) or "entity"
            entities.append(Entity(type_name, name, constant))
    return entities


def _iter_entity_rows(source: EntitySource) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each row with the prefix for its error messages."""
    if isinstance(source, str | os.PathLike):
        for location, record in read_records(source, _ENTITY_COLUMNS, required_count=1):
            yield location, [record.get(column, "") for column in _ENTITY_COLUMNS]
        return
    for index, row in enumerate(source.items() if isinstance(source, Mapping) else source, 1):
        yield f"entity {index}: ", [row] if isinstance(row, str) else row
