"""The input and output types of every multiple-choice network."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from heedful.models.word_embeddings import WordBatch
from heedful.tasks.choose.data import ChoiceExample
from heedful.tasks.choose.statements import is_negated
from heedful.tasks.shared.word_features import EncodedSentences, collate_texts


class ChoiceBatch(NamedTuple):
    passage: WordBatch
    question: WordBatch
    options: WordBatch  # each option of a question is one sentence of its row
    statements: WordBatch  # likewise
    is_negated: Tensor  # [batch]

    @classmethod
    def from_examples(
        cls, examples: Sequence[ChoiceExample], encodings: EncodedSentences, device: torch.device
    ) -> Self:
        passage, question, options, statements = (
            collate_texts([[encodings[tokens] for tokens in text] for text in texts], device)
            for texts in zip(*(example.texts for example in examples), strict=True)
        )
        negations = [is_negated(example.question) for example in examples]
        return cls(passage, question, options, statements, torch.tensor(negations, device=device))


class ChoiceOutput(NamedTuple):
    """An option's score does not depend on the other options."""

    scores: Tensor  # [batch, options]
    attention_weights: dict[str, Tensor]  # by map name, each [batch, options, passage sentences]

    def mask_scores(self, batch: ChoiceBatch) -> Tensor:
        """Return the scores, with -inf where a question has fewer options than the batch."""
        return self.scores.where(create_sentence_mask(batch.options).any(2), -torch.inf)


def create_sentence_mask(words: WordBatch) -> Tensor:
    """Return [batch, sentences, words], True where the word belongs to the sentence."""
    indices = torch.arange(words.count_sentences(), device=words.mask.device)
    return (words.sentence_indices[:, None] == indices[:, None]) & words.mask[:, None]


def max_pool_sentences(features: Tensor, words: WordBatch, min_value: float = 0.0) -> Tensor:
    """Pool `features` [batch, words, size] to [batch, sentences, size], at least `min_value`."""
    pooled = features.new_full(
        (len(features), words.count_sentences(), features.shape[2]), min_value
    )
    indices = words.sentence_indices[..., None].expand_as(features)
    return pooled.scatter_reduce(
        1, indices, features.where(words.mask[..., None], min_value), "amax"
    )
