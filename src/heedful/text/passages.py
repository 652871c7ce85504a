"""Tokenized passages and questions, and their length limits."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import lru_cache

from heedful.errors import HeedfulError
from heedful.text.sentences import split_sentences
from heedful.text.tokens import Sentence, normalize_nfc

type Tokens = tuple[str, ...]

MAX_PASSAGE_TOKENS = 20_000
MAX_QUESTION_TOKENS = 500  # also the limit of an answer option


@dataclass(frozen=True, eq=False)
class Passage:
    """A text as one tokenized `document`, and the same tokens split into `sentences`."""

    document: Sentence
    sentences: list[Tokens]

    @staticmethod
    @lru_cache(8)  # consecutive questions usually share their passage
    def from_text(text: str, location: str = "") -> Passage:
        validate_token_count("passage", text.split(), location, MAX_PASSAGE_TOKENS)
        sentences = split_sentences(normalize_nfc(text))
        document = Sentence.from_text(" ".join(sentences), True)
        validate_token_count("passage", document.spans, location, MAX_PASSAGE_TOKENS)
        return Passage(document, list(map(tokenize_text, sentences)))


@lru_cache(1 << 15)
def tokenize_text(text: str) -> Tokens:
    return tuple(Sentence.from_text(normalize_nfc(text), True).tokens)


def validate_token_count(
    field_name: str, tokens: Sized, location: str, max_tokens: int = MAX_QUESTION_TOKENS
) -> None:
    """Raise HeedfulError if `tokens` is empty or too long. `location` prefixes the message."""
    if not len(tokens):
        raise HeedfulError(f"{location}the {field_name} is empty")
    if len(tokens) > max_tokens:
        raise HeedfulError(f"{location}the {field_name} has over {max_tokens:,} tokens")
