"""The tokenizers of a language model: whole words, or learned subwords."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from heedful.serialization.model_directory import ModelDirectory
from heedful.text.subwords import EOS_TOKEN_ID, UNK_TOKEN_ID, SentencePieceTokenizer
from heedful.text.tokens import Sentence, Span
from heedful.text.vocabulary import UNKNOWN_LABEL, Vocabulary

_MAX_WORD_COUNT = 50_000
_WORDS_FILE, _SUBWORDS_FILE = "words.json", "subwords.model"


class WordTokenizer:
    """A `Tokenizer` that splits at whitespace."""

    bos_token_id = eos_token_id = pad_token_id = EOS_TOKEN_ID
    unk_token_id = UNK_TOKEN_ID

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.tokens = vocabulary.words

    def __len__(self) -> int:
        return len(self.vocabulary)

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.vocabulary.encode(text.split()) for text in texts]

    def compute_offsets(self, text: str, token_ids: Sequence[int]) -> list[Span]:
        return list(Sentence.from_text(text).spans)

    def decode_batch(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return [" ".join(self.tokens[token_id] for token_id in ids) for ids in sequences]


def train_tokenizer(
    word_counts: Counter[str], use_words: bool
) -> WordTokenizer | SentencePieceTokenizer:
    if use_words:
        words = [word for word, _ in word_counts.most_common(_MAX_WORD_COUNT)]
        return WordTokenizer(Vocabulary(word for word in words if word != UNKNOWN_LABEL))
    vocab_size = 64 * round(np.clip(8 * word_counts.total() ** 0.5, 512, 8192) / 64)
    return SentencePieceTokenizer.train(word_counts, vocab_size)


def serialize_tokenizer(tokenizer: WordTokenizer | SentencePieceTokenizer) -> dict[str, bytes]:
    if isinstance(tokenizer, WordTokenizer):
        return {_WORDS_FILE: tokenizer.vocabulary.to_bytes()}
    return {_SUBWORDS_FILE: tokenizer.serialized_model}


def load_tokenizer(
    directory: ModelDirectory, use_words: bool
) -> WordTokenizer | SentencePieceTokenizer:
    if use_words:
        return WordTokenizer(Vocabulary.from_bytes(directory.read_bytes(_WORDS_FILE)))
    return SentencePieceTokenizer(directory.read_bytes(_SUBWORDS_FILE))
