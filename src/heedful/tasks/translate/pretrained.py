"""Start a translator from a Hugging Face model: Marian (OPUS-MT), M2M-100, NLLB or T5."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

lazy from babel import Locale

from heedful.errors import HeedfulError, UsageError
from heedful.formats.language_tags import is_same_language, parse_tag, to_language_tag
from heedful.models.adapted_seq2seq import AdaptedSeq2Seq, TokenMapping
from heedful.models.pretrained import PretrainedSource
from heedful.tasks.shared.options import LanguageOptions
from heedful.text.subwords import (
    EOS_TOKEN_ID,
    FIRST_LEARNED_TOKEN_ID,
    PLACEHOLDER_TOKEN,
    PLACEHOLDER_TOKEN_IDS,
    UNK_TOKEN_ID,
    WORD_START_MARK,
    compute_token_offsets,
    normalize_decoded_text,
)
from heedful.text.tokens import Span

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_MODEL_TYPES = ("marian", "m2m_100", "t5", "mt5")
_PLACEHOLDER_TEXT = "X"  # which a pretrained model already copies
_LANGUAGE_TOKEN = re.compile(r"__([a-z]{2,3})__|>>([a-z]{2,3}(?:_\w+)?)<<|([a-z]{3}_[A-Z][a-z]{3})")


class PretrainedTokenizer:
    """A `Tokenizer` that gives one side of a pretrained model heedful's special tokens."""

    bos_token_id = eos_token_id = pad_token_id = EOS_TOKEN_ID
    unk_token_id = UNK_TOKEN_ID

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, vocab_size: int, is_target: bool
    ) -> None:
        self._tokenizer, self._vocab_size = tokenizer, vocab_size
        self._keyword = "text_target" if is_target else "text"
        self._encode_word = lru_cache(1 << 16)(self._encode_uncached)

    def __len__(self) -> int:
        return FIRST_LEARNED_TOKEN_ID + self._vocab_size

    @cached_property
    def tokens(self) -> list[str]:
        pieces = self._tokenizer.convert_ids_to_tokens(
            range(min(len(self._tokenizer), self._vocab_size))
        )
        tokens = ["\ufffd"] * len(self)
        tokens[PLACEHOLDER_TOKEN_IDS[0] : PLACEHOLDER_TOKEN_IDS[1] + 1] = (
            f" {PLACEHOLDER_TOKEN}",
            PLACEHOLDER_TOKEN,
        )
        for token_id, piece in enumerate(pieces, FIRST_LEARNED_TOKEN_ID):
            tokens[token_id] = (piece or "\ufffd").replace(WORD_START_MARK, " ")
        return tokens

    def encode_pretrained(self, text: str) -> list[int]:
        return self._tokenizer(
            **{self._keyword: text}, add_special_tokens=False, split_special_tokens=True
        )["input_ids"]

    def _encode_uncached(self, word: str) -> list[int]:
        first, *others = word.split(PLACEHOLDER_TOKEN)
        token_ids = self._map_ids(self.encode_pretrained(first))
        for part in others:
            token_ids.append(PLACEHOLDER_TOKEN_IDS[bool(token_ids)])
            # A digit before the part keeps it from being encoded as the start of a word.
            prefix, part_ids = (
                self._map_ids(self.encode_pretrained(text)) for text in ("9", f"9{part}")
            )
            is_separate = part_ids[: len(prefix)] == prefix
            token_ids += (
                part_ids[len(prefix) :]
                if is_separate
                else self._map_ids(self.encode_pretrained(part))
            )
        return token_ids

    def _map_ids(self, pretrained_ids: Sequence[int]) -> list[int]:
        unknown_id = self._tokenizer.unk_token_id
        return [
            UNK_TOKEN_ID if index == unknown_id else FIRST_LEARNED_TOKEN_ID + index
            for index in pretrained_ids
        ]

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        return [
            [
                token_id
                for word in text.split()
                for token_id in self._encode_word(word) or [UNK_TOKEN_ID]
            ]
            for text in texts
        ]

    def compute_offsets(self, text: str, token_ids: Sequence[int]) -> list[Span]:
        return compute_token_offsets(self.tokens, token_ids)

    def decode_batch(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return [
            normalize_decoded_text("".join(map(self.tokens.__getitem__, ids))) for ids in sequences
        ]


def load_tokenizers(source: PretrainedSource) -> list[PretrainedTokenizer]:
    """Return the tokenizers of the source and the target language."""
    config = source.load_config()
    if config.model_type not in _MODEL_TYPES or getattr(config, "separate_vocabs", False):
        raise HeedfulError(
            f"{source.name} is a {config.model_type} model; a translator starts from Marian"
            " (with one vocabulary), M2M-100, NLLB or T5"
        )
    tokenizer = source.load_tokenizer()
    if hasattr(tokenizer, "tgt_lang") and not tokenizer.tgt_lang:
        tokenizer.tgt_lang = tokenizer.src_lang  # it only selects a special token, which is unused
    return [
        PretrainedTokenizer(tokenizer, config.vocab_size, is_target) for is_target in (False, True)
    ]


def load_adapted_model(
    source: PretrainedSource, language_names: Sequence[str], dropout: float
) -> AdaptedSeq2Seq:
    model, tokenizer = source.load_model("AutoModelForSeq2SeqLM"), source.load_tokenizer()
    config = model.config
    vocabulary = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    language_ids = {
        match[match.lastindex or 0]: token_id
        for token, token_id in vocabulary.items()
        if (match := _LANGUAGE_TOKEN.fullmatch(token))
    }
    source_prefix, target_prefix = [], [config.decoder_start_token_id]
    if config.model_type == "m2m_100":
        source_id, target_id = (
            _find_language_id(source, language_ids, name) for name in language_names
        )
        source_prefix, target_prefix = [source_id], [*target_prefix, target_id]
    elif config.model_type != "marian":
        names = (
            Locale(parse_tag(_require_tag(name)).language).english_name or name
            for name in language_names
        )
        source_prefix = tokenizer(f"translate {' to '.join(names)}:", add_special_tokens=False)[
            "input_ids"
        ]
    elif language_ids:
        source_prefix = [_find_language_id(source, language_ids, language_names[1])]
    placeholder_ids = (
        vocabulary.get(prefix + _PLACEHOLDER_TEXT, tokenizer.unk_token_id)
        for prefix in (WORD_START_MARK, "")
    )
    mapping = TokenMapping(
        [tokenizer.eos_token_id, tokenizer.unk_token_id, *placeholder_ids],
        [
            index
            for index in {*tokenizer.all_special_ids, *language_ids.values()}
            if index < config.vocab_size
        ]
        + list(range(len(tokenizer), config.vocab_size)),
        source_prefix,
        target_prefix,
    )
    return AdaptedSeq2Seq(model, mapping, dropout)


def _require_tag(name: str) -> str:
    if tag := to_language_tag(name):
        return tag
    flags = map(LanguageOptions.format_name, ("source_language", "target_language"))
    raise UsageError(f"this pretrained model needs the languages: give {' and '.join(flags)}")


def _find_language_id(source: PretrainedSource, language_ids: dict[str, int], name: str) -> int:
    for code, token_id in sorted(language_ids.items()):
        if is_same_language(_require_tag(name), code.replace("_", "-")):
            return token_id
    raise HeedfulError(f"{source.name} does not translate the language {name}")
