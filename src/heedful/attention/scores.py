"""Attention mechanisms that score every key against a query.

All have the same batch-first signature:

    context, weights = attention(query, keys, values, mask)

    query    [batch, queries, query size], or [batch, query size] for one query
    keys     [batch, items, key size]
    values   [batch, items, value size]; defaults to the keys
    mask     [batch, items] or [batch, queries, items]; True means attend, False means masked
    context  [batch, queries, value size]
    weights  [batch, queries, items]; zeros for a fully masked query

An incremental decoder calls `remember` once per set of keys, then `step` for each query.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from heedful.attention.linear import Linear
from heedful.attention.normalizers import Normalizer, softmax

History = tuple[Tensor, ...]  # each [batch, queries, size]; empty before the first step


class Memory(NamedTuple):
    """Keys and values preprocessed for one mechanism. `mask` is [batch, 1 or queries, items]."""

    keys: Tensor
    values: Tensor
    mask: Tensor | None

    def compute_positions(self) -> tuple[Tensor, Tensor]:
        """Return each item's zero-based position and the item count, ignoring masked items."""
        mask = self.mask
        if mask is None:
            mask = self.values.new_ones(1, 1, self.values.shape[1], dtype=torch.bool)
        return (mask.cumsum(-1) - 1).clamp_min(0), mask.sum(-1, keepdim=True)


class Attention(nn.Module):
    """Base class. A subclass overrides `score`, and `prepare_keys` for work shared by queries."""

    def __init__(self, normalizer: Normalizer = softmax) -> None:
        super().__init__()
        self.normalizer = normalizer

    def prepare_keys(self, keys: Tensor) -> Tensor:
        return keys

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        """Return [batch, queries, items], from prepared `keys` [batch, (queries,) items, size]."""
        raise NotImplementedError

    def remember(
        self, keys: Tensor, values: Tensor | None = None, mask: Tensor | None = None
    ) -> Memory:
        """Preprocess `keys`, `values` and `mask` for `attend` and `step`."""
        if mask is not None and mask.dtype != torch.bool:
            raise TypeError(f"mask must be boolean, with True for attend, not {mask.dtype}")
        mask = mask[:, None] if mask is not None and mask.dim() == 2 else mask
        return Memory(self.prepare_keys(keys), keys if values is None else values, mask)

    def compute_weights(self, query: Tensor, memory: Memory) -> Tensor:
        scores = self.score(query, memory.keys)
        if memory.mask is not None:
            scores = torch.where(memory.mask, scores, -torch.inf)
        return self.normalizer(scores)

    def attend(self, query: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Return the context and weights. The query axis holds consecutive decoder steps from 0."""
        weights = self.compute_weights(query, memory)
        return weights @ memory.values, weights

    def step(
        self, query: Tensor, memory: Memory, history: History = ()
    ) -> tuple[Tensor, Tensor, History]:
        """Return the context, the weights and the `history` to pass to the next step.

        The query axis holds independent hypotheses at the same decoder step, as in a beam.
        """
        return *self.attend(query, memory), ()

    def forward(
        self, query: Tensor, keys: Tensor, values: Tensor | None = None, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        memory = self.remember(keys, values, mask)
        if query.dim() == 3:
            return self.attend(query, memory)
        context, weights = self.attend(query[:, None], memory)
        return context.squeeze(-2), weights.squeeze(-2)


class DotAttention(Attention):
    """score = scale * query . key (Luong, Pham and Manning 2015)"""

    def __init__(self, scale: float = 1.0, normalizer: Normalizer = softmax) -> None:
        super().__init__(normalizer)
        self.scale = scale

    def prepare_keys(self, keys: Tensor) -> Tensor:
        return keys * self.scale

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return query @ keys.mT if keys.dim() == 3 else (query[:, :, None] * keys).sum(-1)


class GeneralAttention(DotAttention):
    """score = scale * query . (W key) (Luong, Pham and Manning 2015)"""

    def __init__(
        self, query_size: int, key_size: int, scale: float = 1.0, normalizer: Normalizer = softmax
    ) -> None:
        super().__init__(scale, normalizer)
        self.key = Linear(key_size, query_size, bias=False)

    def prepare_keys(self, keys: Tensor) -> Tensor:
        return super().prepare_keys(self.key(keys))


class LocalAttention(GeneralAttention):
    """Luong, Pham and Manning's local-p: general scores, in a window around a predicted position.

        centre = length * sigmoid(v . tanh(W query))
        weight = normalised over |j - centre| <= window, times exp(-2 (j - centre)^2 / window^2)

    As in the paper, the weights are not renormalised, so they sum to less than one.
    """

    def __init__(
        self,
        query_size: int,
        key_size: int,
        window: int = 10,
        scale: float = 1.0,
        normalizer: Normalizer = softmax,
    ) -> None:
        super().__init__(query_size, key_size, scale, normalizer)
        self.window = window
        self.centre = nn.Sequential(
            Linear(query_size, query_size, False), nn.Tanh(), Linear(query_size, 1, False)
        )

    def compute_weights(self, query: Tensor, memory: Memory) -> Tensor:
        positions, length = memory.compute_positions()
        logit = self.centre(query)
        relative_center = logit.to(torch.promote_types(logit.dtype, torch.float32)).sigmoid()
        distance = (positions - length * relative_center) / self.window
        in_window = distance.abs() <= 1
        mask = in_window if memory.mask is None else in_window & memory.mask
        weights = super().compute_weights(query, Memory(memory.keys, memory.values, mask))
        return weights * (-2 * distance.square()).exp().to(weights.dtype)


class AdditiveAttention(Attention):
    """score = v . tanh(W query + U key) (Bahdanau, Cho and Bengio 2015, appendix A.1.2)"""

    def __init__(
        self,
        query_size: int,
        key_size: int,
        hidden_size: int | None = None,
        normalizer: Normalizer = softmax,
    ) -> None:
        super().__init__(normalizer)
        hidden_size = hidden_size or query_size
        self.query = Linear(query_size, hidden_size, bias=False)
        self.key = Linear(key_size, hidden_size)
        self.v = nn.Parameter(torch.randn(hidden_size) * hidden_size**-0.5)

    def prepare_keys(self, keys: Tensor) -> Tensor:
        return self.key(keys)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        keys = keys[:, None] if keys.dim() == 3 else keys
        hidden = (self.query(query)[:, :, None] + keys).tanh_()
        return hidden @ self.v.to(hidden.dtype)


class MultiHeadAttention(Attention):
    """Scaled dot products in several heads (Vaswani et al. 2017, section 3.2).

    The weights are [batch, heads, queries, items], and the context has the query's size.
    """

    def __init__(self, size: int, heads: int, normalizer: Normalizer = softmax) -> None:
        super().__init__(normalizer)
        if size % heads:
            raise ValueError(f"size ({size}) must be divisible by heads ({heads})")
        self.heads = heads
        self.query, self.key, self.value, self.out = (Linear(size, size, False) for _ in range(4))

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous()

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return self._split_heads(self.query(query)) @ keys.mT * keys.shape[-1] ** -0.5

    def remember(
        self, keys: Tensor, values: Tensor | None = None, mask: Tensor | None = None
    ) -> Memory:
        keys, values, mask = super().remember(keys, values, mask)
        mask = None if mask is None else mask[:, None]
        return Memory(
            self._split_heads(self.key(keys)), self._split_heads(self.value(values)), mask
        )

    def attend(self, query: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        context, weights = super().attend(query, memory)
        return self.out(context.transpose(1, 2).flatten(2)), weights
