"""The correspondence between a Transformers tokenizer's tokens and a text's whole words."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING

import numpy as np

from heedful.evidence import Axis
from heedful.text.tokens import Sentence, Span

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

NO_WORD = -1


@dataclass(frozen=True)
class WordEncoding:
    """`word_indices` [tokens] index `axis`. Special, template and newline tokens have NO_WORD."""

    axis: Axis
    token_ids: np.ndarray
    word_indices: np.ndarray
    token_type_ids: np.ndarray | None = None

    def sum_by_word(self, values: np.ndarray) -> np.ndarray:
        """Reduce `values` [tokens, ...] to [words, ...]."""
        sums = np.zeros((len(self.axis) + 1, *values.shape[1:]))
        np.add.at(sums, self.word_indices, values)
        return sums[:NO_WORD]


def encode_texts(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> WordEncoding:
    """Encode one text or a pair, with special tokens. A pair's axis has a line for each."""
    encoding = tokenizer(*texts, return_special_tokens_mask=True, verbose=False)
    token_spans = np.full((len(encoding["input_ids"]), 2), NO_WORD)
    offsets = [0, len(texts[0]) + 1]
    token_spans[np.logical_not(encoding["special_tokens_mask"])] = np.concatenate(
        [_locate_tokens(tokenizer, text) + offsets[index] for index, text in enumerate(texts)]
    )
    type_ids = np.array(encoding["token_type_ids"]) if "token_type_ids" in encoding else None
    return _group_tokens("\n".join(texts), encoding["input_ids"], token_spans, type_ids)


def encode_chat_message(tokenizer: PreTrainedTokenizerBase, text: str) -> WordEncoding:
    """Encode `text` as a user's message in the tokenizer's chat template."""
    placeholder = "\ue000"
    template = tokenizer.apply_chat_template(
        [{"role": "user", "content": placeholder}], tokenize=False, add_generation_prompt=True
    )
    prefix, _, suffix = template.partition(placeholder)
    prompt = prefix + text + suffix
    token_ids = tokenizer.encode(prompt, add_special_tokens=False, verbose=False)
    return _group_tokens(text, token_ids, _locate_tokens(tokenizer, prompt) - len(prefix))


def decode_output(tokenizer: PreTrainedTokenizerBase, token_ids: list[int]) -> WordEncoding:
    """Decode generated tokens. The axis's text is stripped of outer whitespace."""
    prefixes = [
        tokenizer.decode(token_ids[:length], skip_special_tokens=True).lstrip()
        for length in range(len(token_ids) + 1)
    ]
    text = prefixes[-1].rstrip()
    lengths = [sum(takewhile(bool, map(eq, prefix, text, strict=False))) for prefix in prefixes]
    offsets = np.maximum.accumulate(lengths)
    # A lone space, or the first bytes of a character, belong to the text that follows.
    token_spans = np.stack([offsets[:-1], offsets[1:]], 1)
    for span in token_spans:
        next_text = text[span[0] :]
        span[1] = max(span[1], len(text) - len(next_text.lstrip(" ")) + 1)
    token_spans[np.isin(token_ids, tokenizer.all_special_ids)] = NO_WORD
    return _group_tokens(text, token_ids, token_spans)


def _locate_tokens(tokenizer: PreTrainedTokenizerBase, text: str) -> np.ndarray:
    """Return the span [tokens, 2] of each token of `text`, encoded without special tokens."""
    if tokenizer.is_fast:
        encoding = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return np.array(encoding["offset_mapping"], int).reshape(-1, 2)
    # Other tokenizers report no offsets, so each token gets the span of the word that adds it.
    word_spans = np.array(Sentence.from_raw_text(text).spans or [(0, 0)])
    counts = np.maximum.accumulate([len(tokenizer.tokenize(text[:end])) for _, end in word_spans])
    token_indices = np.arange(len(tokenizer.tokenize(text)))
    return word_spans[counts.searchsorted(token_indices, "right").clip(max=len(word_spans) - 1)]


def _group_tokens(
    text: str,
    token_ids: Sequence[int],
    token_spans: np.ndarray,
    token_type_ids: np.ndarray | None = None,
) -> WordEncoding:
    """Assign each token to a word. Words that share a token, as in Chinese, are merged."""
    is_inside_token = np.zeros(len(text) + 1, bool)
    for start, end in token_spans.clip(0).tolist():
        is_inside_token[start + 1 : end] = True
    spans: list[Span] = []
    for start, end in Sentence.from_raw_text(text).spans:
        if spans and is_inside_token[spans[-1][1] : start + 1].all():
            start = spans.pop()[0]
        spans.append((start, end))
    word_indices = np.searchsorted([end for _, end in spans], token_spans[:, 0], "right")
    for token_index, (start, end) in enumerate(token_spans.tolist()):
        word_index = word_indices[token_index]
        is_space = start >= 0 and not text[start:end].strip(" ")  # it joins the next word
        if word_index == len(spans) or end + is_space <= spans[word_index][0]:
            word_indices[token_index] = NO_WORD
    axis = Axis.of_text(Sentence(text, tuple(spans)))
    return WordEncoding(axis, np.array(token_ids, np.int64), word_indices, token_type_ids)
