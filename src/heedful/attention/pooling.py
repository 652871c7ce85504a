"""Pooling of a sequence into one vector, conditioned on another sequence or a query."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.linear import Linear
from heedful.attention.normalizers import softmax


class AttentivePooling(nn.Module):
    """Two-way attentive pooling (dos Santos, Tan, Xiang and Zhou 2016, arXiv 1602.03609).

    G = tanh(Q U A^T)        r_q = softmax(row maxima of G) Q        r_a likewise, by columns
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.bilinear = Linear(size, size, bias=False)
        self.bilinear.weight.data = torch.eye(size) * 2 / size

    def forward(
        self, first: Tensor, second: Tensor, first_mask: Tensor, second_mask: Tensor
    ) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor], Tensor]:
        """Pool two sequences [batch, items, size], whose masks are False at padding.

        Returns both pooled vectors [batch, size], both weights [batch, items], and G.
        """
        affinities = (self.bilinear(first) @ second.mT).tanh()
        affinities = affinities.where(first_mask[..., None] & second_mask[:, None], -1)
        first_weights = softmax(affinities.amax(2).where(first_mask, -torch.inf))
        second_weights = softmax(affinities.amax(1).where(second_mask, -torch.inf))
        first_pooled = (first_weights[..., None] * first).sum(1)
        second_pooled = (second_weights[..., None] * second).sum(1)
        return (first_pooled, second_pooled), (first_weights, second_weights), affinities


def top_pooling(query: Tensor, items: Tensor, mask: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Max-pool the `k` items most similar to each query by cosine (Yin, Ebert and Schütze 2016).

    `query` is [batch, queries, size] and `items` is [batch, items, size]. Returns the pooled
    vectors [batch, queries, size], and weights [batch, queries, items] that are 1 where selected.
    """
    cosines = functional.normalize(query, dim=-1) @ functional.normalize(items, dim=-1).mT
    top_k = cosines.where(mask[:, None], -torch.inf).topk(min(k, items.shape[1]))
    indices = top_k.indices.where(top_k.values.isfinite(), top_k.indices[..., :1])
    pooled = items[:, None].take_along_dim(indices[..., None], 2).amax(2)
    return pooled, torch.zeros_like(cosines).scatter(2, indices, 1)
