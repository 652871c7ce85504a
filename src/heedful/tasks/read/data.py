"""Readers of cloze questions: CNN files, Children's Book Test files, tables and plain articles."""

import logging
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from heedful.errors import HeedfulError, format_option
from heedful.formats.parallel import join_display_names
from heedful.formats.tables import TABLE_EXTENSIONS, read_records
from heedful.tasks.read.cloze import ClozeExample, create_example, generate_examples, parse_example
from heedful.tasks.read.entities import TaggedToken
from heedful.text.files import StrPath, find_files, get_display_name, get_file_extension, read_lines
from heedful.text.tokens import Sentence, normalize_nfc, normalize_whitespace

logger = logging.getLogger(__name__)

_TEXT_EXTENSIONS = (".question", ".txt", ".md")
_COLUMNS = {
    "passage": ("story", "context", "text", "article"),
    "question": ("query",),
    "answer": ("label",),
}


def read_examples(paths: Sequence[StrPath], is_labeled: bool = True) -> list[ClozeExample]:
    """Read files and directories. If `is_labeled`, articles are a source of generated questions."""
    examples: list[ClozeExample] = []
    seen_articles: set[str] = set()
    skipped_articles: Counter[str] = Counter()
    for path in (file for root in paths for file in find_files(root, _TEXT_EXTENSIONS)):
        extension = get_file_extension(path)
        if extension in TABLE_EXTENSIONS:
            examples += _read_table(path, is_labeled)
            continue
        lines, file_name = read_lines(path), get_display_name(path)
        text = "\n".join(lines)
        if extension == ".question" or ("@placeholder" in text and "@entity" in text):
            examples.append(_parse_cnn_file(lines, file_name, is_labeled))
        elif any(map(_is_book_question, lines)):
            examples += _parse_book_file(lines, file_name, is_labeled)
        elif not is_labeled:
            raise HeedfulError(
                f"{file_name}:1: this is plain text; ask about it with {format_option('question')}"
            )
        elif (article := normalize_whitespace(text)) in seen_articles:
            skipped_articles["duplicate"] += 1
        else:
            seen_articles.add(article)
            generated_examples = list(generate_examples(text))
            skipped_articles["too few repeated names"] += not generated_examples
            examples += generated_examples
    if not examples:
        raise HeedfulError(
            f"{join_display_names(paths)}:1: no questions, and no text with enough names to"
            " generate any"
        )
    for reason, article_count in (+skipped_articles).items():
        logger.warning("skipped %d of the articles: %s", article_count, reason)
    return examples


def _read_table(path: StrPath, is_labeled: bool) -> Iterator[ClozeExample]:
    for location, record in read_records(path, _COLUMNS, 3 if is_labeled else 2):
        answer = record["answer"] if is_labeled else None
        yield parse_example(record["passage"], record["question"], answer, location)


def _tag_listed_entities(texts: Sequence[str], entities: Container[str]) -> list[list[TaggedToken]]:
    """Split `texts` at whitespace, and tag the tokens that are in `entities`."""
    return [
        [
            TaggedToken(span, token if token in entities else "")
            for span, token in zip(sentence.spans, sentence.tokens, strict=True)
        ]
        for sentence in map(Sentence.from_text, texts)
    ]


def _parse_cnn_file(lines: Sequence[str], file_name: str, is_labeled: bool) -> ClozeExample:
    """Parse a URL, a passage, a question and an answer, then `@entityN:name` for each entity."""
    fields, location = list(filter(None, map(normalize_whitespace, lines))), f"{file_name}:1: "
    if len(fields) < (4 if is_labeled else 3):
        raise HeedfulError(f"{location}expected a URL, a passage, a question and an answer")
    sentences = [*re.split(r"(?<= [.!?]) ", fields[1]), fields[2]]
    entities = set(re.findall(r"@entity\d+", " ".join(sentences)))
    display_names = dict(field.partition(":")[::2] for field in fields[3:] if ":" in field)
    answer = fields[3] if is_labeled else None
    tagged_sentences = _tag_listed_entities(sentences, entities)
    return create_example(sentences, tagged_sentences, answer, location, display_names)


def _is_book_question(line: str) -> bool:
    return "|" in line.partition("XXXXX")[2].partition("\t")[2]


def _parse_book_file(
    lines: Sequence[str], file_name: str, is_labeled: bool
) -> Iterator[ClozeExample]:
    """Parse numbered sentences. A question is followed by tabs, its answer and its candidates."""
    sentences: list[str] = []
    for line_number, line in enumerate(lines, 1):
        sentence, *fields = re.sub(r"^\s*\d+\s", "", normalize_nfc(line)).rstrip().split("\t")
        if sentence.strip():
            sentences.append(normalize_whitespace(sentence))
        if fields and "|" in fields[-1]:
            tagged_sentences = _tag_listed_entities(sentences, set(fields[-1].split("|")))
            answer = fields[0].strip() if is_labeled else None
            location = f"{file_name}:{line_number}: "
            yield create_example(sentences, tagged_sentences, answer, location)
            sentences = []
    if sentences:
        logger.warning("%s:%d: skipped the last question, which is cut off", file_name, len(lines))
