"""Multiple-choice questions, and their readers for MCTest's files and for tables."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Self

from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.formats.tables import read_records, read_rows
from heedful.tasks.choose.statements import create_statement
from heedful.text.files import StrPath, get_display_name, get_file_extension, read_lines
from heedful.text.passages import Passage, Tokens, tokenize_text, validate_token_count
from heedful.text.tokens import normalize_whitespace

_MAX_OPTIONS = 100
_OPTION_LETTERS = tuple("abcdefgh")
_MCTEST_LETTERS = _OPTION_LETTERS[:4]
_MCTEST_QUESTION_TYPE = re.compile("^(one|multiple): ")
_MCTEST_STORY_CELLS = 3  # an id, properties and the story
_MCTEST_QUESTION_CELLS = 1 + len(_MCTEST_LETTERS)


def _create_option_aliases(letter: str) -> tuple[str, ...]:
    number = ord(letter) - ord("a") + 1
    prefixes = "option", "options", "choice", "choices"
    return f"option{letter}", *(f"{prefix}{number}" for prefix in prefixes)


_EXCESS_OPTION_COLUMN = "no further option"  # column I, which is read only to refuse it
_COLUMNS = {
    "passage": ("story", "context", "text", "article"),
    "question": (),
    **{letter: _create_option_aliases(letter) for letter in _OPTION_LETTERS},
    "answer": ("label", "correct"),
    _EXCESS_OPTION_COLUMN: ("i", *_create_option_aliases("i")),
}


@dataclass(frozen=True, eq=False)
class ChoiceExample:
    passage: Passage
    question: str
    options: Sequence[str]
    answer_index: int = -1  # -1 if the example is unlabeled

    @classmethod
    def from_text(
        cls, passage: str, question: str, options: Sequence[str], location: str = ""
    ) -> Self:
        if not 2 <= len(options) <= _MAX_OPTIONS:
            raise HeedfulError(
                f"{location}a question has 2 to {_MAX_OPTIONS} options, not {len(options)}"
            )
        example = cls(
            Passage.from_text(passage, location),
            normalize_whitespace(question),
            list(map(normalize_whitespace, options)),
        )
        validate_token_count("question", example.question_tokens, location)
        for tokens in example.option_tokens:
            validate_token_count("option", tokens, location)
        return example

    @cached_property
    def question_tokens(self) -> Tokens:
        return tokenize_text(self.question)

    @cached_property
    def option_tokens(self) -> list[Tokens]:
        return list(map(tokenize_text, self.options))

    @cached_property
    def statement_tokens(self) -> list[Tokens]:
        return [tokenize_text(create_statement(self.question, option)) for option in self.options]

    @property
    def token_count(self) -> int:
        """The length of the passage."""
        return len(self.passage.document.spans)

    @property
    def texts(self) -> tuple[list[Tokens], ...]:
        """The sentences of the passage, the question, the options and the statements."""
        return (
            self.passage.sentences,
            [self.question_tokens],
            self.option_tokens,
            self.statement_tokens,
        )


def collect_sentences(examples: Sequence[ChoiceExample]) -> Iterator[Tokens]:
    return (tokens for example in examples for text in example.texts for tokens in text)


def read_examples(paths: Sequence[StrPath], is_labeled: bool = True) -> list[ChoiceExample]:
    examples: list[ChoiceExample] = []
    for path in paths:
        rows = [] if path == "-" else read_rows(path)  # standard input can be read only once
        if any(map(_is_mctest_row, rows[:5])):
            examples += _parse_mctest(path, rows, is_labeled)
        else:
            examples += _read_table(path, is_labeled)
    if not examples:
        raise HeedfulError(f"{join_display_names(paths)}:1: there are no questions")
    return examples


def _read_table(path: StrPath, is_labeled: bool) -> Iterator[ChoiceExample]:
    for location, record in read_records(path, _COLUMNS, 4):
        options = [record.get(letter, "") for letter in _OPTION_LETTERS]
        if options[-1] and record.get(_EXCESS_OPTION_COLUMN):
            raise HeedfulError(f"{location}a table has at most {len(options)} options, A to H")
        while options and not options[-1]:
            options.pop()
        if is_labeled and "answer" not in record:
            raise HeedfulError(
                f"{location}no answer; the header is passage, question, A, B, ..., answer"
            )
        example = ChoiceExample.from_text(record["passage"], record["question"], options, location)
        if is_labeled:
            answer_index = _find_answer_index(record["answer"], example.options, location)
            example = replace(example, answer_index=answer_index)
        yield example


def _find_answer_index(answer: str, options: Sequence[str], location: str) -> int:
    """Match `answer` with an option's text, then with that text in any case, then with a letter."""
    answer = normalize_whitespace(answer)
    if answer in options:
        return options.index(answer)
    for labels in [option.lower() for option in options], _OPTION_LETTERS[: len(options)]:
        if answer.lower() in labels:
            return labels.index(answer.lower())
    raise HeedfulError(f"{location}the answer is an option or its letter, not {answer[:40]!r}")


def _is_mctest_row(cells: Sequence[str]) -> bool:
    question_cells = cells[_MCTEST_STORY_CELLS:]
    return bool(question_cells and _MCTEST_QUESTION_TYPE.match(question_cells[0]))


def _parse_mctest(
    path: StrPath, rows: Sequence[Sequence[str]], is_labeled: bool
) -> Iterator[ChoiceExample]:
    stories = [
        _parse_mctest_story(row, f"{get_display_name(path)}:{line_number}: ")
        for line_number, row in enumerate(rows, 1)
        if any(map(str.strip, row))
    ]
    if not is_labeled:
        yield from (example for story in stories for example in story)
        return
    extension = re.escape(get_file_extension(path))
    answer_path = re.sub(rf"(?i){extension}(\.\w+)?$", "", os.fspath(path)) + ".ans"
    answer_lines = [
        (line_number, line.lower().split())
        for line_number, line in enumerate(read_lines(answer_path), 1)
        if line.strip()
    ]
    if len(answer_lines) != len(stories):
        raise HeedfulError(
            f"{answer_path}:{len(answer_lines)}: {len(answer_lines)} lines of answers for"
            f" {len(stories)} stories"
        )
    for story, (line_number, letters) in zip(stories, answer_lines, strict=True):
        if len(letters) < len(story) or not set(letters[: len(story)]) <= set(_MCTEST_LETTERS):
            raise HeedfulError(
                f"{answer_path}:{line_number}: expected A, B, C or D for each question"
            )
        for example, letter in zip(story, letters, strict=False):
            yield replace(example, answer_index=_MCTEST_LETTERS.index(letter))


def _parse_mctest_story(row: Sequence[str], location: str) -> list[ChoiceExample]:
    cells = "\t".join(row).rstrip().split("\t")
    question_cells = cells[_MCTEST_STORY_CELLS:]
    if not question_cells or len(question_cells) % _MCTEST_QUESTION_CELLS:
        raise HeedfulError(
            f"{location}expected an id, properties, a story, and questions with four options"
        )
    story = re.sub(r"(\\newline){2,}", "\n\n", cells[_MCTEST_STORY_CELLS - 1])
    story = re.sub(r"\\newline|\\tab", " ", story)
    return [
        ChoiceExample.from_text(story, _MCTEST_QUESTION_TYPE.sub("", question), options, location)
        for question, *options in batched(question_cells, _MCTEST_QUESTION_CELLS, strict=True)
    ]
