"""The contract between a pretrained multilingual encoder and code that imports no PyTorch."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np


class SentenceEmbedding(NamedTuple):
    """Unit vectors in float16."""

    sentence_vector: np.ndarray  # [hidden_size]
    word_vectors: np.ndarray  # [words, hidden_size]


class SentenceEmbedder(Protocol):
    def embed_sentences(self, sentences: Sequence[Sequence[str]]) -> list[SentenceEmbedding]:
        """Embed lists of words. A sentence without words has a zero vector."""
