"""The sentences of a passage, for the tasks that read documents."""

import re
from collections.abc import Iterator

from heedful.text.tokens import normalize_whitespace

_SENTENCE_END = re.compile(r"""(?<![.!?…।؟])([.!?…।؟]++)["'”’»«“)\]]*+ |[。！？][」』”）]* ?""")
_PARAGRAPH_BREAK = re.compile(r"\n[^\S\n]*\n|(?<=[.!?])(?<!\b[DM]r\.)(?<!\bMrs\.)[^\S\n]*\n")
_WORD_CHARACTER = re.compile(r"\w")
_TITLES = ("Dr", "Mr", "Mrs", "Ms", "Prof", "St", "Nr", "No")


def split_sentences(text: str) -> list[str]:
    """Split plain text, wrapped or not. In text without any full stop, each line is a sentence."""
    text = text.replace("\r\n", "\n")
    paragraphs = _PARAGRAPH_BREAK.split(text) if re.search(r"[.。।]", text) else text.split("\n")
    return [
        sentence
        for paragraph in filter(None, map(normalize_whitespace, paragraphs))
        for sentence in _iter_sentences(paragraph)
    ]


def _iter_sentences(paragraph: str) -> Iterator[str]:
    """An ambiguous full stop does not end a sentence."""
    start = 0
    for match in _SENTENCE_END.finditer(paragraph):
        word = paragraph[max(match.start() - 20, 0) : match.start()].rpartition(" ")[2]
        next_character = _WORD_CHARACTER.search(paragraph, match.end())
        if not next_character or (match[1] and next_character[0].islower() and word):
            continue
        is_initial_or_ordinal = len(word) == 1 or (word.isdigit() and len(word) < 4)
        if match[1] == "." and (is_initial_or_ordinal or word in _TITLES or "." in word):
            continue
        yield paragraph[start : match.end()].rstrip()
        start = match.end()
    yield paragraph[start:]
