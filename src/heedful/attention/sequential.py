"""Attention conditioned on previous steps, and losses on complete attention matrices.

Cohn et al. 2016 (arXiv 1601.01085) and Feng, Liu, Li and Zhou 2016 (arXiv 1601.03317).
"""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.linear import Linear, defer_weight_gradients
from heedful.attention.normalizers import Normalizer, softmax
from heedful.attention.scores import AdditiveAttention, Attention, History, Memory

BIASES = ("position", "markov", "fertility")


class _SequentialAttention(Attention):
    """Wraps the mechanism `inner`, and processes the queries one step at a time."""

    def __init__(self, inner: Attention) -> None:
        super().__init__(inner.normalizer)
        self.inner = inner

    def prepare_keys(self, keys: Tensor) -> Tensor:
        return self.inner.prepare_keys(keys)

    def attend(self, query: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        keys, values, mask = memory
        history: History = ()
        contexts, rows = [], []
        with defer_weight_gradients():
            for step, step_query in enumerate(query.split(1, 1)):
                step_mask = mask if mask is None or mask.shape[1] == 1 else mask[:, step : step + 1]
                step_memory = Memory(keys, values, step_mask)
                context, weights, history = self.step(step_query, step_memory, history)
                contexts.append(context)
                rows.append(weights)
        return torch.cat(contexts, 1), torch.cat(rows, 1)


class RecurrentAttention(_SequentialAttention):
    """Feng et al.'s RecAtt: score = v . tanh(W query + U previous context + V key)"""

    def __init__(
        self,
        query_size: int,
        key_size: int,
        hidden_size: int | None = None,
        value_size: int | None = None,
        normalizer: Normalizer = softmax,
    ) -> None:
        input_size = query_size + (value_size or key_size)
        super().__init__(
            AdditiveAttention(input_size, key_size, hidden_size or query_size, normalizer)
        )

    def step(
        self, query: Tensor, memory: Memory, history: History = ()
    ) -> tuple[Tensor, Tensor, History]:
        previous_context = (
            history[0] if history else query.new_zeros(*query.shape[:2], memory.values.shape[-1])
        )
        context, weights = self.inner.attend(torch.cat([query, previous_context], -1), memory)
        return context, weights, (context,)


class BiasedAttention(_SequentialAttention):
    """Cohn et al.'s structural biases, for step i and item j of S:

        position   log(1 + i), log(1 + j), log(1 + S)
        markov     the previous step's weights at j - 1, j and j + 1
        fertility  the sum of all previous steps' weights at the same positions

    A linear map of these is added to each prepared key, whose size is `size`. With additive scores
    this is the paper's equation; it also generalises the biases to the other scores.
    """

    def __init__(self, attention: Attention, size: int, biases: Collection[str] = BIASES) -> None:
        super().__init__(attention)
        if not biases or not set(biases) <= set(BIASES):
            raise ValueError(f"biases must be a non-empty subset of {BIASES}, not {biases!r}")
        self.biases = [bias for bias in BIASES if bias in biases]
        self.shift = nn.Linear(3 * len(self.biases), size, bias=False)

    def step(
        self, query: Tensor, memory: Memory, history: History = ()
    ) -> tuple[Tensor, Tensor, History]:
        if not history:
            zeros = query.new_zeros(*query.shape[:2], memory.values.shape[1])
            history = (zeros[..., :1].long(), zeros, zeros)
        step, previous_weights, coverage = history[:3]
        features: list[Tensor] = []
        if "position" in self.biases:
            features += [
                count.log1p().to(previous_weights.dtype).expand_as(previous_weights)
                for count in (step, *memory.compute_positions())
            ]
        for bias, row in (("markov", previous_weights), ("fertility", coverage)):
            if bias in self.biases:
                padded = functional.pad(row, (1, 1))
                features += [padded[..., :-2], row, padded[..., 2:]]
        keys = memory.keys[:, None] + self.shift(torch.stack(features, -1))
        biased_memory = Memory(keys, memory.values, memory.mask)
        context, weights, inner_history = self.inner.step(query, biased_memory, history[3:])
        return context, weights, (step + 1, weights, coverage + weights, *inner_history)


class GlobalFertility(nn.Module):
    """Cohn et al.'s loss: each item's total weight is Gaussian, with moments from its key."""

    MIN_VARIANCE = 0.1  # without it the loss is unbounded below

    def __init__(self, key_size: int, hidden_size: int = 64) -> None:
        super().__init__()
        self.moments = nn.Sequential(
            Linear(key_size, hidden_size), nn.Tanh(), Linear(hidden_size, 2)
        )

    def forward(self, weights: Tensor, keys: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the loss [batch] of `weights` [batch, queries, items], with zero padding rows."""
        mean, log_variance = self.moments(keys).to(weights.dtype).unbind(-1)
        variance = log_variance.exp() + self.MIN_VARIANCE
        losses = (
            (weights.sum(1) - 1 - mean).square() / variance + (2 * torch.pi * variance).log()
        ) / 2
        return (losses if mask is None else losses * mask).sum(-1)


def agreement(forward: Tensor, reverse: Tensor) -> Tensor:
    """Cohn et al.'s symmetry bonus [batch], from [batch, m, n] and [batch, n, m] weights."""
    return (forward * reverse.mT).sum((1, 2))
