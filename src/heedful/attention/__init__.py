"""Attention mechanisms for any PyTorch model. Each returns its weights with its output.

`heedful.attention.scores` documents their common calling convention.
"""

from heedful.attention import hard, memory, visual
from heedful.attention.memory import TreeMemory, TuringHead
from heedful.attention.normalizers import entmax, entmax15, softmax, sparsemax, sparsemax_loss
from heedful.attention.pooling import AttentivePooling, top_pooling
from heedful.attention.scores import (
    AdditiveAttention,
    Attention,
    DotAttention,
    GeneralAttention,
    History,
    LocalAttention,
    Memory,
    MultiHeadAttention,
)
from heedful.attention.sequential import (
    BiasedAttention,
    GlobalFertility,
    RecurrentAttention,
    agreement,
)

__all__ = [
    "AdditiveAttention", "Attention", "AttentivePooling", "BiasedAttention", "DotAttention",
    "GeneralAttention", "GlobalFertility", "History", "LocalAttention", "Memory",
    "MultiHeadAttention", "RecurrentAttention", "TreeMemory", "TuringHead", "agreement", "entmax",
    "entmax15", "hard", "memory", "softmax", "sparsemax", "sparsemax_loss", "top_pooling", "visual",
]  # fmt: skip
