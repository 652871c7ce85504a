"""Questions about stories, from files in bAbI's format or in plain text."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.text.files import StrPath, find_files, get_display_name, read_lines
from heedful.text.sentences import split_sentences
from heedful.text.tokens import normalize_whitespace

logger = logging.getLogger(__name__)

type Split = Literal["train", "valid", "test"]

MAX_SENTENCES, MAX_SENTENCE_WORDS = 1000, 200

_NUMBERED_LINE = re.compile(r"\s*([0-9]{1,9})\s+(.*)")
_SPLIT_SUFFIX = re.compile(r"_(train|valid|test)\.")


@dataclass(frozen=True, eq=False)
class StoryExample:
    story: tuple[str, ...]
    question: str
    answer: str = ""
    support_indices: tuple[int, ...] = ()  # of the supporting sentences; for evaluation only
    file_name: str = ""


def tokenize_sentence(sentence: str) -> list[str]:
    return re.findall(r"\w+", sentence.lower())


def parse_example(passage: str, question: str, location: str = "") -> StoryExample:
    example = StoryExample(tuple(split_sentences(passage)), normalize_whitespace(question))
    _validate_example(example, location)
    return example


def read_examples(
    paths: Sequence[StrPath], split: Split, is_labeled: bool = True
) -> list[StoryExample]:
    """Read files and directories. If a directory has files named for `split`, read only those."""
    examples = [
        example
        for root in paths
        for path in _find_split_files(root, split)
        for example in _read_file(path, is_labeled)
    ]
    if not examples:
        raise HeedfulError(f"{join_display_names(paths)}:1: there are no questions")
    return examples


def _find_split_files(root: StrPath, split: Split) -> list[StrPath]:
    paths = find_files(root, (".txt",))
    split_paths = [path for path in paths if f"_{split}." in Path(path).name]
    if not split_paths:
        matches = (_SPLIT_SUFFIX.search(Path(path).name) for path in paths)
        if len(other_splits := {match[1] for match in matches if match}) > 1:
            raise HeedfulError(
                f"{root}: no file is named *_{split}.txt, and the splits"
                f" {' and '.join(sorted(other_splits))} would be mixed; name the files to read"
            )
        return paths
    if skipped_paths := set(paths) - set(split_paths):
        are_other_splits = all(_SPLIT_SUFFIX.search(Path(path).name) for path in skipped_paths)
        logger.log(
            logging.INFO if are_other_splits else logging.WARNING,
            "%s: skipped %d of %d files: not named *_%s.txt",
            *(root, len(skipped_paths), len(paths), split),
        )
    return split_paths


def _read_file(path: StrPath, is_labeled: bool) -> Iterator[StoryExample]:
    """Parse numbered lines, where 1 starts a story. Without numbers, a blank line does."""
    display_name, file_name = get_display_name(path), Path(path).name
    sentences: dict[str, str] = {}  # by sentence id
    for line_number, line in enumerate(read_lines(path), 1):
        match = _NUMBERED_LINE.fullmatch(line)
        sentence_id, content = match.groups() if match else (f"line {line_number}", line)
        if sentence_id == "1" or (not line.strip() and not any(map(str.isdigit, sentences))):
            sentences = {}
        text, answer, support_field, *_ = *map(normalize_whitespace, content.split("\t")), "", ""
        if not answer and not text.endswith("?"):
            if text:
                sentences[sentence_id] = text
            continue
        location = f"{display_name}:{line_number}: "
        if is_labeled and not answer:
            raise HeedfulError(f"{location}expected a tab and the answer after the question")
        if not is_labeled and not text:
            continue
        story = list(sentences.values())
        if not is_labeled and not match:  # plain text may have several sentences on a line
            *story, text = (
                sentence for paragraph in (*story, text) for sentence in split_sentences(paragraph)
            )
        support_ids = support_field.split()
        support_indices = tuple(index for index, key in enumerate(sentences) if key in support_ids)
        example = StoryExample(tuple(story), text, answer.lower(), support_indices, file_name)
        _validate_example(example, location)
        yield example


def _validate_example(example: StoryExample, location: str) -> None:
    if not example.story or not example.question:
        raise HeedfulError(f"{location}the {'question' if example.story else 'story'} is empty")
    word_count = 1 + max(text.count(" ") for text in (*example.story, example.question))
    if len(example.story) > MAX_SENTENCES or word_count > MAX_SENTENCE_WORDS:
        raise HeedfulError(
            f"{location}a story has at most {MAX_SENTENCES} sentences of {MAX_SENTENCE_WORDS}"
            f" words; this one has {len(example.story)} of up to {word_count}"
        )
