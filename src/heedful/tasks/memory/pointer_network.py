"""The default memory network, whose hops point at words and then look for those words again."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from heedful.attention import softmax
from heedful.attention.linear import Linear
from heedful.models.layers import Bidirectional, Dropout
from heedful.models.word_embeddings import apply_convolution
from heedful.tasks.memory.batch import MemoryOutput, StoryBatch, select_rows
from heedful.tasks.memory.published_models import HOP_COUNT

_HEAD_COUNT = 2
_PROPAGATION_STEPS = 2
_POSITION_COUNT = 16  # in a sentence, counted from each end


class PointerMemoryNetwork(nn.Module):
    """Attention hops over sentences, guided by activations on word types.

    First, activation propagates from the question's words to the sentences that contain them, on
    to their other words, and so on. Each hop then reads the sentences with a bidirectional LSTM,
    attends to sentences and to a word in them, and activates every occurrence of that word.
    Activations follow token identity, so what is learned about one name holds for every name.
    """

    def __init__(self, vocab_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.word_embedding = nn.Embedding(vocab_size, hidden_size)
        self.dropout = Dropout(dropout)
        self.position_embedding = nn.Embedding(2 * _POSITION_COUNT, hidden_size)
        self.convolution = Linear(3 * hidden_size, hidden_size)
        self.word_projection = Linear(hidden_size, hidden_size)
        self.sentence_projection = Linear(hidden_size, hidden_size)
        self.role_projection = Linear(hidden_size, hidden_size)
        self.seed_gate = Linear(hidden_size, _HEAD_COUNT)
        self.propagation_gate = Linear(hidden_size, 1)
        self.initial_state_projection = Linear(hidden_size, hidden_size)
        self.memory_projection = Linear(
            (2 + _PROPAGATION_STEPS * _HEAD_COUNT) * hidden_size, hidden_size
        )
        self.hops = nn.ModuleList(_Hop(hidden_size, dropout) for _ in range(HOP_COUNT))
        self.output = nn.Sequential(
            Linear(hidden_size, 2 * hidden_size), nn.ReLU(), Linear(2 * hidden_size, vocab_size)
        )
        self.copy_gate = Linear(hidden_size, HOP_COUNT * _HEAD_COUNT)

    def forward(self, batch: StoryBatch) -> MemoryOutput:
        encodings = self.dropout(self._encode_words(batch.token_ids))
        story_ids = batch.token_ids[batch.story_indices]  # [batch, sentences, words]
        width = int((story_ids > 0).sum(2).max())
        story_ids, question_ids = story_ids[..., :width], batch.token_ids[batch.question_indices]
        question = select_rows(encodings, batch.question_indices)
        words = select_rows(encodings[:, :width], batch.story_indices)

        # A story word receives the role and the seed activation of its occurrences in the question.
        matches = story_ids.flatten(1)[..., None] == question_ids[:, None]
        matches = matches & (question_ids > 0)[:, None]
        question_seeds = (3 * self.seed_gate(question)).sigmoid() * 2
        roles, seeds = (
            (matches.to(values.dtype) @ values).unflatten(1, story_ids.shape[1:])
            for values in (self.role_projection(question), question_seeds)
        )
        gates = (self.propagation_gate(encodings[:, :width]) + 1.5).sigmoid()
        propagated = self._propagate_activations(
            story_ids, seeds, select_rows(gates, batch.story_indices), batch.story_mask.sum(1)
        )
        sentences = select_rows(encodings.sum(1) / 3, batch.story_indices)
        propagated_words = 2 * (propagated.to(words.dtype).mT @ words).flatten(2)
        memories = self.memory_projection(
            torch.cat([sentences, (words * roles).sum(2), propagated_words], -1)
        )

        state = self.initial_state_projection(question.sum(1) / 3)
        words, activations = words + roles, torch.zeros_like(seeds)
        token_distributions, hop_weights = [], []
        for hop in cast(Iterable[_Hop], self.hops):
            active_words = (activations.to(words.dtype).mT @ words).flatten(2)
            memories, state, weights = hop(
                memories, state, active_words, sentences, batch.story_mask
            )
            pointers = hop.attend_words(state, words, story_ids > 0) * weights.mT[:, :, None]
            token_distributions.append(self._sum_by_token(story_ids, pointers))
            activations = _gather_by_token(token_distributions[-1], story_ids)
            hop_weights.append(weights.mean(1))
        copy_scores = (torch.cat(token_distributions, -1) * self.copy_gate(state)[:, None]).sum(-1)
        logits = self.output(self.dropout(state)) + 5 * copy_scores
        return MemoryOutput(logits[:, None], torch.stack(hop_weights, 1)[:, None])

    def _encode_words(self, token_ids: Tensor) -> Tensor:
        mask = (token_ids > 0)[..., None]
        from_start = mask[..., 0].cumsum(1)
        from_end = from_start[:, -1:] - from_start
        positions = self.position_embedding(from_start.clamp_max(_POSITION_COUNT - 1))
        positions = positions + self.position_embedding(
            _POSITION_COUNT + from_end.clamp_max(_POSITION_COUNT - 1)
        )
        embeddings = (self.word_embedding(token_ids) + positions / 2) * mask
        states = apply_convolution(self.convolution, embeddings, 1, 1).relu() * mask
        states = self.word_projection(states) + self.sentence_projection(
            states.sum(1, keepdim=True) / 3
        )
        return states.relu() * mask

    def _sum_by_token(self, token_ids: Tensor, activations: Tensor) -> Tensor:
        """Sum `activations` [*token_ids.shape, heads] to [batch, vocab_size, heads]."""
        activations = activations.flatten(1, -2)
        vocab_size = self.word_embedding.num_embeddings
        totals = activations.new_zeros(len(token_ids), vocab_size, activations.shape[-1])
        indices = token_ids.flatten(1)[..., None].expand_as(activations)
        return totals.scatter_add(1, indices, activations)

    def _propagate_activations(
        self, token_ids: Tensor, seeds: Tensor, gates: Tensor, sentence_counts: Tensor
    ) -> Tensor:
        """Return each word's activation after each step, as [*token_ids.shape, steps * heads].

        A word that occurs in most sentences conducts little, and no message returns to its sender.
        """
        counts = _gather_by_token(self._sum_by_token(token_ids, torch.ones_like(gates)), token_ids)
        specificity = (1 - counts / (sentence_counts[:, None, None, None] + 2)).relu().square()
        gates = gates * (token_ids > 0)[..., None] * specificity
        steps = [seeds * gates]
        for _ in range(_PROPAGATION_STEPS):
            messages = (steps[-1].sum(2, keepdim=True) - steps[-1]) * gates
            received = _gather_by_token(self._sum_by_token(token_ids, messages), token_ids)
            steps.append(2 * (received - messages) * gates)
        return torch.cat(steps[1:], -1).tanh()


def _gather_by_token(totals: Tensor, token_ids: Tensor) -> Tensor:
    """Look up `totals` [batch, vocab_size, heads] at each of `token_ids`."""
    indices = token_ids.flatten(1)[..., None]
    return totals.take_along_dim(indices, 1).unflatten(1, token_ids.shape[1:])


class _Hop(nn.Module):
    def __init__(self, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.active_word_projection = Linear(_HEAD_COUNT * hidden_size, hidden_size, bias=False)
        self.query_projection = Linear(hidden_size, 2 * hidden_size)
        self.lstm = Bidirectional(lambda: nn.LSTM(hidden_size, hidden_size // 2, batch_first=True))
        self.scorer = Linear(hidden_size, _HEAD_COUNT)
        self.word_query_projection = Linear(hidden_size, _HEAD_COUNT * hidden_size)
        self.context_projection = Linear(2 * _HEAD_COUNT * hidden_size, hidden_size)
        self.attention_feedback = Linear(2 * _HEAD_COUNT, hidden_size, bias=False)
        self.norm, self.dropout = nn.LayerNorm(hidden_size), Dropout(dropout)

    def forward(
        self, memories: Tensor, state: Tensor, active_words: Tensor, sentences: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the updated `memories` and `state`, and weights [batch, heads, sentences]."""
        shift, query = self.query_projection(state)[:, None].chunk(2, -1)
        inputs = self.norm(
            memories + shift + self.active_word_projection(active_words) + query * sentences
        )
        outputs = self.lstm(self.dropout(inputs), mask)
        scores = 4 * self.scorer(outputs) + (query * sentences).sum(-1, keepdim=True) / 2
        weights = softmax(scores.mT.where(mask[:, None], -torch.inf))
        contexts = weights @ torch.cat([outputs + inputs / 4, sentences], -1)
        state = state + self.context_projection(contexts.flatten(1))
        feedback = self.attention_feedback(torch.cat([weights, weights.cumsum(-1)], 1).mT)
        return memories + outputs + feedback, state, weights

    def attend_words(self, state: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        """Return [batch, sentences, words, heads]: a distribution over each sentence's words."""
        queries = self.word_query_projection(state).unflatten(1, (-1, _HEAD_COUNT))
        scores = (words.flatten(1, 2) @ queries).unflatten(1, mask.shape[1:])
        return (scores.where(mask[..., None], -1e4) * words.shape[-1] ** -0.5).softmax(2)
