"""The end-to-end memory network and its LSTM baseline."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from heedful.attention.linear import Linear
from heedful.tasks.memory.batch import MemoryOutput, StoryBatch, select_rows

HOP_COUNT = 3
MEMORY_SIZE = 50  # both networks read only this many of the newest sentences


class EndToEndMemoryNetwork(nn.Module):
    """Sukhbaatar et al. 2015 (arXiv 1503.08895), with adjacent weight tying.

        m_i = sum_j l_j * A x_ij + T_A(i)      p = softmax(u . m_i)      u <- u + sum_i p_i c_i
        l_kj = 1 + 4 (k - (d + 1) / 2) (j - (J + 1) / 2) / (d J), as in the authors' code

    `restart_count` independently initialized copies are computed as one batch.
    """

    def __init__(self, vocab_size: int, hidden_size: int, restart_count: int) -> None:
        super().__init__()
        shape = HOP_COUNT + 1, restart_count, hidden_size
        self.word_embedding = nn.Parameter(0.1 * torch.randn(vocab_size, *shape))
        self.temporal_embedding = nn.Parameter(0.1 * torch.randn(MEMORY_SIZE, *shape))

    def forward(self, batch: StoryBatch, linear_start: bool = False) -> MemoryOutput:
        """With `linear_start`, the hops have no softmax."""
        sentence_tables = self._embed_sentences(batch.token_ids).unbind(1)
        story_indices = batch.story_indices[:, :MEMORY_SIZE]
        mask = batch.story_mask[:, None, :MEMORY_SIZE]
        temporal_tables = self.temporal_embedding[: story_indices.shape[1]].unbind(1)
        memories = [
            select_rows(sentences, story_indices) + temporal_encoding
            for sentences, temporal_encoding in zip(sentence_tables, temporal_tables, strict=True)
        ]
        # The authors' code leaves its unused memories in the softmax, with scores near zero.
        unused_scores = (MEMORY_SIZE + 1 - mask.sum(-1, keepdim=True)).log()
        state, hop_weights = select_rows(sentence_tables[0], batch.question_indices), []
        for keys, values in pairwise(memories):
            scores = (keys * state[:, None]).sum(-1).mT
            if linear_start:
                weights = scores * mask
            else:
                parts = [scores.where(mask, -torch.inf), unused_scores.expand_as(scores[..., :1])]
                weights = torch.cat(parts, -1).softmax(-1)[..., :-1]
            state = state + (weights.mT[..., None] * values).sum(1)
            hop_weights.append(weights)
        logits = torch.einsum("brd,vrd->brv", state, self.word_embedding[:, -1])
        return MemoryOutput(logits, torch.stack(hop_weights, 2))

    def _embed_sentences(self, token_ids: Tensor) -> Tensor:
        """Apply the position encoding. Returns [sentences, hops + 1, restarts, hidden_size]."""
        mask, hidden_size = token_ids > 0, self.word_embedding.shape[-1]
        lengths = mask.sum(1, keepdim=True).clamp_min(1)
        position_weights = 4 * (mask.cumsum(1) - (lengths + 1) / 2) / lengths
        distinct_ids, columns = token_ids.unique(return_inverse=True)
        bags = position_weights.new_zeros(2, len(token_ids), len(distinct_ids))
        bags.scatter_add_(
            2, columns.expand(2, -1, -1), torch.stack([mask, position_weights * mask])
        )
        sums = bags @ self.word_embedding[distinct_ids].flatten(1)
        unweighted_sums, weighted_sums = sums.unflatten(2, self.word_embedding.shape[1:])
        dimensions = torch.arange(hidden_size, device=token_ids.device)
        return unweighted_sums + weighted_sums * (
            (dimensions - (hidden_size - 1) / 2) / hidden_size
        )


class LstmBaseline(nn.Module):
    """An LSTM over the words of the story and then of the question."""

    def __init__(self, vocab_size: int, hidden_size: int) -> None:
        super().__init__()
        self.word_embedding = nn.Embedding(vocab_size, hidden_size)
        self.lstm = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.output = Linear(hidden_size, vocab_size)

    def forward(self, batch: StoryBatch) -> MemoryOutput:
        story_indices = batch.story_indices[:, :MEMORY_SIZE].flip(1)
        rows = torch.cat([story_indices, batch.question_indices[:, None]], 1)
        token_ids = batch.token_ids[rows].flatten(1)
        lengths = (token_ids > 0).sum(1)
        token_ids = token_ids.gather(1, (token_ids == 0).byte().argsort(stable=True))
        bucket_length = 8 + int(lengths.max()) // 8 * 8
        states = self.lstm(self.word_embedding(token_ids[:, :bucket_length]))[0]
        logits = self.output(states[torch.arange(len(states)), lengths - 1])
        weights = states.new_zeros(len(states), 1, 0, batch.story_indices.shape[1])
        return MemoryOutput(logits[:, None], weights)
