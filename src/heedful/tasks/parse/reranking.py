"""Reranking of logical forms by P(question | form) under IBM Model 1.

A decoder's most common error is to omit part of the question, which barely lowers its own score.
The reverse model's probability falls for each question word that the form does not explain.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heedful.tasks.parse.forms import PUNCTUATION
from heedful.text.subwords import EOS_TOKEN_ID
from heedful.text.vocabulary import Vocabulary
lazy from heedful.alignment.corpus import EncodedCorpus
lazy from heedful.alignment.ibm1 import Ibm1

_MIN_PROBABILITY = 1e-4
_NULL_TOKEN_ID = EOS_TOKEN_ID


def _encode_content_tokens(vocabulary: Vocabulary, tokens: Sequence[str]) -> list[int]:
    return vocabulary.encode([token for token in tokens if token not in PUNCTUATION])


class LexicalReranker(NamedTuple):
    """A sparse translation table."""

    pair_keys: np.ndarray  # sorted; question word id << 32 | form token id
    probabilities: np.ndarray  # T(question word | form token)

    @classmethod
    def train(
        cls, vocabulary: Vocabulary, pairs: Sequence[tuple[Sequence[str], Sequence[str]]]
    ) -> LexicalReranker:
        """`pairs` has the tokens of each question and of its form."""
        questions, forms = (
            [" ".join(map(str, _encode_content_tokens(vocabulary, tokens))) for tokens in side]
            for side in zip(*pairs, strict=True)
        )
        corpus = EncodedCorpus.from_blocks([(questions, forms)])
        model = Ibm1.learn(corpus, None, None, 1, logged=False)
        word_ids, token_ids = (np.array([_NULL_TOKEN_ID, *map(int, side)]) for side in model.words)
        row_offsets, columns, probabilities = model.rows[0]
        pair_keys = np.repeat(word_ids, np.diff(row_offsets)) << 32 | token_ids[columns]
        return cls(np.sort(pair_keys), probabilities[pair_keys.argsort()].astype(np.float32))

    def score(self, vocabulary: Vocabulary, question: Sequence[str], form: Sequence[str]) -> float:
        """Return the sum over the question's words of log max_token T(word | token)."""
        word_ids = np.array(_encode_content_tokens(vocabulary, question), np.int64)
        keys = word_ids[:, None] << 32 | [_NULL_TOKEN_ID, *_encode_content_tokens(vocabulary, form)]
        indices = self.pair_keys.searchsorted(keys).clip(max=len(self.pair_keys) - 1)
        probabilities = self.probabilities[indices] * (self.pair_keys[indices] == keys)
        return float(np.log(probabilities.max(1) + _MIN_PROBABILITY).sum())
