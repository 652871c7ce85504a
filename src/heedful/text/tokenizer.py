"""The contract between text and token ids."""

from collections.abc import Sequence
from typing import Protocol

from heedful.text.tokens import Span


class Tokenizer(Protocol):
    @property
    def bos_token_id(self) -> int:
        """The first input of a decoder."""

    @property
    def eos_token_id(self) -> int:
        """The last token of a sequence."""

    @property
    def pad_token_id(self) -> int:
        """The token that fills a batch's rows to one length."""

    @property
    def unk_token_id(self) -> int:
        """The token of text outside the vocabulary."""

    @property
    def tokens(self) -> Sequence[str]:
        """The text of each id."""

    def __len__(self) -> int:
        """Return the vocabulary size."""

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token ids of each text, without special tokens."""

    def compute_offsets(self, text: str, token_ids: Sequence[int]) -> list[Span]:
        """Return the span in `text` of each of its `token_ids`, without a leading space."""

    def decode_batch(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        """Return the text of each sequence of token ids."""
