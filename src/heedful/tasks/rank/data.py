"""Questions with their candidate answers, from tables and documents."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.formats.tables import TABLE_EXTENSIONS, read_records
from heedful.text.files import StrPath, find_files, get_display_name, get_file_extension, read_text
from heedful.text.passages import Tokens, tokenize_text, validate_token_count
from heedful.text.sentences import split_sentences
from heedful.text.tokens import normalize_whitespace

MAX_CANDIDATE_TOKENS = 2000
_COLUMN_ALIASES = {
    "question": ("query", "q"),
    "candidate": ("sentence", "answer", "passage", "text", "candidates"),
    "label": ("relevance", "relevant", "correct"),
    "questionid": ("qid", "queryid"),
    "candidateid": ("sentenceid", "answerid", "docid"),
}
_LABEL = re.compile(r"(1(?:[.,]0+)?(?:e\+0+)?|true|yes)|0(?:[.,]0+)?(?:e\+0+)?|false|no", re.I)


@dataclass(frozen=True, eq=False)
class RankingExample:
    question: str
    candidates: Sequence[str]
    labels: Sequence[int] = ()
    question_id: str = ""
    candidate_ids: Sequence[str] = ()

    @classmethod
    def from_text(
        cls, question: str, candidates: Iterable[str], location: str = ""
    ) -> RankingExample:
        """Normalize and validate the texts. `location` prefixes error messages."""
        example = cls(normalize_whitespace(question), list(map(normalize_whitespace, candidates)))
        validate_token_count("question", example.question_tokens, location)
        if not example.candidates:
            raise HeedfulError(f"{location}the list of candidates is empty")
        for tokens in example.candidate_tokens:
            validate_token_count("candidate", tokens, location, MAX_CANDIDATE_TOKENS)
        return example

    @cached_property
    def question_tokens(self) -> Tokens:
        return tokenize_text(self.question)

    @cached_property
    def candidate_tokens(self) -> list[Tokens]:
        return list(map(tokenize_text, self.candidates))


def collect_sentences(examples: Iterable[RankingExample]) -> list[Tokens]:
    return [
        tokens
        for example in examples
        for tokens in (example.question_tokens, *example.candidate_tokens)
    ]


def read_examples(paths: Sequence[StrPath], is_labelled: bool = True) -> list[RankingExample]:
    """Group each file's rows by question and question id, wherever the rows are.

    If `is_labelled`, omit questions that have no positive candidate.
    """
    examples = [example for path in paths for example in _read_table(path, is_labelled)]
    if is_labelled:
        examples = [example for example in examples if any(example.labels)]
    if not examples:
        requirement = "a candidate with label 1" if is_labelled else "a candidate"
        raise HeedfulError(f"{join_display_names(paths)}:1: no question has {requirement}")
    return examples


def _read_table(path: StrPath, is_labelled: bool) -> Iterable[RankingExample]:
    rows_by_question = defaultdict(list)
    for location, row in read_records(path, _COLUMN_ALIASES, 2 + is_labelled):
        question = normalize_whitespace(row["question"])
        candidate = normalize_whitespace(row["candidate"])
        validate_token_count("question", question.split(), location)
        validate_token_count("candidate", candidate.split(), location, MAX_CANDIDATE_TOKENS)
        label_match = _LABEL.fullmatch(row["label"] if is_labelled else "0")
        if label_match is None:
            raise HeedfulError(f"{location}a label is 1 or 0, not {row['label'][:40]!r}")
        rows_by_question[row.get("questionid", ""), question].append(
            (candidate, int(bool(label_match[1])), row.get("candidateid", ""))
        )
    for (question_id, question), rows in rows_by_question.items():
        candidates, labels, candidate_ids = zip(*rows, strict=True)
        yield RankingExample(question, candidates, labels, question_id, candidate_ids)


def read_candidates(paths: Sequence[StrPath], question: str) -> RankingExample:
    """Read the sentences of documents, or the entries of an FAQ table, as candidates."""
    candidates = []
    for path in (file for root in paths for file in find_files(root, (".txt", ".md"))):
        if get_file_extension(path) in TABLE_EXTENSIONS:
            columns = {name: _COLUMN_ALIASES[name] for name in ("question", "candidate")}
            candidates += [" ".join(row.values()) for _, row in read_records(path, columns, 1)]
        else:
            candidates += split_sentences(read_text(path))
    location = f"{get_display_name(paths[0])}: "
    return RankingExample.from_text(question, filter(str.strip, candidates), location)
