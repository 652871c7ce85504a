"""A word-level vocabulary."""

import json
from collections.abc import Iterable, Sequence

from heedful.text.subwords import UNK_TOKEN_ID

END_LABEL, UNKNOWN_LABEL = "</s>", "<unk>"
SPECIAL_TOKEN_COUNT = 2


class Vocabulary:
    """Ids 0 and 1 are the end token and the unknown token; the distinct `words` follow in order."""

    def __init__(self, words: Iterable[str]) -> None:
        regular_words = dict.fromkeys(words)
        self.words = [END_LABEL, UNKNOWN_LABEL, *regular_words]
        self.ids = {word: index for index, word in enumerate(regular_words, SPECIAL_TOKEN_COUNT)}

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, words: Sequence[str]) -> list[int]:
        return [self.ids.get(word, UNK_TOKEN_ID) for word in words]

    def to_bytes(self) -> bytes:
        return json.dumps(self.words[SPECIAL_TOKEN_COUNT:]).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Vocabulary:
        return cls(json.loads(content))
