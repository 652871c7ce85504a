"""The input and output types of every reader network."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from heedful.models.word_embeddings import WordBatch
from heedful.tasks.read.cloze import NO_ENTITY, AnonymizedSentence, ClozeExample
from heedful.tasks.read.entities import BLANK_TOKEN
from heedful.tasks.shared.word_features import EncodedSentences, collate_texts

_ENTITY_IDF = 0.8


class ClozeBatch(NamedTuple):
    """No network sees an entity's name. All its mentions share one negative stem id."""

    passage: WordBatch
    question: WordBatch
    passage_entity_ids: Tensor  # [batch, words]; NO_ENTITY for other words and for padding
    question_entity_ids: Tensor
    blank_positions: Tensor  # [batch]: the index of the blank in the question

    @classmethod
    def from_examples(
        cls, examples: Sequence[ClozeExample], encodings: EncodedSentences, device: torch.device
    ) -> Self:
        passages = [example.passage for example in examples]
        questions = [[example.question] for example in examples]
        passage, passage_entity_ids = _collate_with_entities(passages, encodings, device)
        question, question_entity_ids = _collate_with_entities(questions, encodings, device)
        blank_positions = torch.tensor(
            [example.question.tokens.index(BLANK_TOKEN) for example in examples], device=device
        )
        return cls(passage, question, passage_entity_ids, question_entity_ids, blank_positions)

    def count_entities(self) -> int:
        return int(self.passage_entity_ids.max()) + 1

    def sum_by_entity(self, weights: Tensor) -> Tensor:
        """Sum `weights` [batch, words] over each entity's mentions, to [batch, entities]."""
        totals = weights.new_zeros(len(weights), self.count_entities() + 1)
        return totals.scatter_add(1, self.passage_entity_ids + 1, weights)[:, 1:]


class ReaderOutput(NamedTuple):
    logits: Tensor  # [batch, entities]
    attention_weights: Tensor  # [batch, attention steps, passage words]

    @classmethod
    def from_attention_sum(cls, batch: ClozeBatch, weights: Tensor) -> Self:
        """Score each entity by the sum of its mentions' `weights` [batch, words]."""
        return cls((batch.sum_by_entity(weights.float()) + 1e-20).log(), weights[:, None])

    def compute_log_probs(self, batch: ClozeBatch) -> Tensor:
        """Normalize the logits over the entities that each passage mentions."""
        is_candidate = batch.sum_by_entity(batch.passage.mask.float()) > 0
        return self.logits.float().where(is_candidate, -torch.inf).log_softmax(1)


def select_positions(values: Tensor, positions: Tensor) -> Tensor:
    """Index each row of `values` [batch, length, ...] by that row of `positions` [batch, ...]."""
    rows = torch.arange(len(values), device=values.device)
    return values[rows.view(-1, *[1] * (positions.dim() - 1)), positions]


def _collate_with_entities(
    texts: Sequence[Sequence[AnonymizedSentence]], encodings: EncodedSentences, device: torch.device
) -> tuple[WordBatch, Tensor]:
    words = collate_texts(
        [[encodings[sentence.tokens] for sentence in text] for text in texts], device
    )
    unpadded_ids = np.concatenate([sentence.entity_ids for text in texts for sentence in text])
    entity_ids = torch.full_like(words.token_ids, NO_ENTITY)
    entity_ids[words.mask] = torch.from_numpy(unpadded_ids).to(device)
    is_word = entity_ids == NO_ENTITY
    stem_ids = words.stem_ids.where(is_word, -1 - entity_ids)
    return words._replace(stem_ids=stem_ids, idf=words.idf.where(is_word, _ENTITY_IDF)), entity_ids
