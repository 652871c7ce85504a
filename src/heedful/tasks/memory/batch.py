"""The input and output types of every memory network. Sentences are ordered newest first."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from heedful.tasks.memory.data import StoryExample, tokenize_sentence
from heedful.text.subwords import UNK_TOKEN_ID
from heedful.text.vocabulary import Vocabulary

_MAX_EMPTY_MEMORIES = 7  # inserted into one story


class StoryBatch(NamedTuple):
    """Each distinct sentence occurs once. Sentence 0 is empty, and token 0 is padding."""

    token_ids: Tensor  # [distinct sentences, words]
    story_indices: Tensor  # [batch, sentences]: rows of `token_ids`
    story_mask: Tensor  # [batch, sentences]
    question_indices: Tensor  # [batch]: rows of `token_ids`


class MemoryOutput(NamedTuple):
    logits: Tensor  # [batch, restarts, vocab_size]
    attention_weights: Tensor  # [batch, restarts, hops, sentences]


class StoryCollator:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._get_token_ids = lru_cache(1 << 16)(self._encode_sentence)

    def collate_examples(
        self,
        examples: Sequence[StoryExample],
        device: torch.device,
        empty_memory_rate: float = 0.0,
    ) -> StoryBatch:
        """Build a batch, inserting `empty_memory_rate` empty sentences per sentence at random."""
        rows = {"": 0}
        stories = [
            [rows.setdefault(sentence, len(rows)) for sentence in reversed(example.story)]
            for example in examples
        ]
        if empty_memory_rate:
            _insert_empty_memories(stories, empty_memory_rate)
        questions = [rows.setdefault(example.question, len(rows)) for example in examples]
        token_ids, _ = _pad_rows(list(map(self._get_token_ids, rows)), device)
        return StoryBatch(
            token_ids, *_pad_rows(stories, device), torch.tensor(questions, device=device)
        )

    def _encode_sentence(self, sentence: str) -> list[int]:
        if not sentence:
            return []
        return self.vocabulary.encode(tokenize_sentence(sentence)) or [UNK_TOKEN_ID]


def select_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[indices]`, with a faster backward pass."""
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def _insert_empty_memories(stories: list[list[int]], rate: float) -> None:
    rng = np.random.default_rng(int(torch.randint(1 << 31, ())))
    samples = rng.random((len(stories), 1 + _MAX_EMPTY_MEMORIES)).tolist()
    for story, (rounding_offset, *relative_positions) in zip(stories, samples, strict=True):
        for relative_position in relative_positions[: int(rate * len(story) + rounding_offset)]:
            story.insert(int(relative_position * (len(story) + 1)), 0)


def _pad_rows(rows: list[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Pad with 0 to exactly the longest row. Return the values and their mask."""
    width = max(map(len, rows))
    values = np.array([row + [-1] * (width - len(row)) for row in rows])
    return torch.from_numpy(values.clip(0)).to(device), torch.from_numpy(values >= 0).to(device)
