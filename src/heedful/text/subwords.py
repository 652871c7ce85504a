"""Subword tokens, learned and applied by SentencePiece."""

import io
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import sentencepiece

from heedful.text.tokens import LETTER, Span, compile_pattern, normalize_nfc

EOS_TOKEN_ID = 0
UNK_TOKEN_ID = 1  # never produced: a character outside the vocabulary is encoded as bytes
PLACEHOLDER_TOKEN = "\ue000"  # replaces text that bypasses a model
PLACEHOLDER_TOKEN_IDS = (2, 3)  # its ids with and without a leading space
FIRST_BYTE_TOKEN_ID = 4
FIRST_LEARNED_TOKEN_ID = FIRST_BYTE_TOKEN_ID + 256
WORD_START_MARK = "\u2581"
NO_BREAK_SPACES = "\u00a0\u202f"

_BREAKING_WHITESPACE = re.compile(rf"\s{{2,}}|[^\S {NO_BREAK_SPACES}]")
_MIN_PARALLEL_BATCH_SIZE = 10_000


class SentencePieceTokenizer:
    """A `Tokenizer`. One id serves to start, end and pad a sequence."""

    bos_token_id = eos_token_id = pad_token_id = EOS_TOKEN_ID
    unk_token_id = UNK_TOKEN_ID

    def __init__(self, serialized_model: bytes) -> None:
        self.serialized_model = serialized_model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=serialized_model)

    @classmethod
    def train(cls, word_counts: Mapping[str, int], vocab_size: int) -> SentencePieceTokenizer:
        """Learn about `vocab_size` byte-pair tokens, or more if the alphabet needs them."""
        model = io.BytesIO()
        alphabet_size = len(set("".join(word_counts)))
        min_vocab_size = -(-(FIRST_LEARNED_TOKEN_ID + alphabet_size * 3 // 2 + 2) // 64) * 64
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in word_counts.items()),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=max(vocab_size, min_vocab_size),
            hard_vocab_limit=False,
            byte_fallback=True,
            character_coverage=1.0 if alphabet_size < 500 else 0.9999,
            normalization_rule_name="identity",
            user_defined_symbols=[WORD_START_MARK + PLACEHOLDER_TOKEN, PLACEHOLDER_TOKEN],
            eos_id=EOS_TOKEN_ID,
            unk_id=UNK_TOKEN_ID,
            bos_id=-1,
            max_sentence_length=1 << 16,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    @cached_property
    def tokens(self) -> list[str]:
        """The text of each id, with a leading space if the token starts a word."""
        pieces = self._processor.id_to_piece(list(range(len(self))))
        return [piece.replace(WORD_START_MARK, " ") for piece in pieces]

    @cached_property
    def continuation_token_ids(self) -> list[int]:
        """The tokens that extend the preceding word, in a script that has spaces."""
        match_letter = compile_pattern(LETTER).match
        return [
            token_id
            for token_id, token in enumerate(self.tokens)
            if token_id < FIRST_LEARNED_TOKEN_ID or match_letter(token)
        ]

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        thread_count = 1 if len(texts) < _MIN_PARALLEL_BATCH_SIZE else -1
        return self._processor.encode(list(texts), num_threads=thread_count)

    def decode_batch(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return [normalize_decoded_text(self._processor.decode(list(ids))) for ids in sequences]

    def compute_offsets(self, text: str, token_ids: Sequence[int]) -> list[Span]:
        return compute_token_offsets(self.tokens, token_ids)


def normalize_decoded_text(text: str) -> str:
    """Return one single-spaced line in NFC, without bytes that form no character."""
    return _BREAKING_WHITESPACE.sub(" ", normalize_nfc(text.replace("\ufffd", ""))).strip()


def compute_token_offsets(tokens: Sequence[str], token_ids: Sequence[int]) -> list[Span]:
    """Return the spans of `token_ids` in the single-spaced text that they encode."""
    spans, end = [], -1
    for token_id in token_ids:
        if FIRST_BYTE_TOKEN_ID <= token_id < FIRST_LEARNED_TOKEN_ID:
            end += (token_id - FIRST_BYTE_TOKEN_ID) & 0xC0 != 0x80  # a UTF-8 lead byte
            spans.append((end - 1, end))
        else:
            end += len(token := tokens[token_id])
            spans.append((end - len(token.lstrip(" ")), end))
    return spans
