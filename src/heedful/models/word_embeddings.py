"""The input batch, embedding layer and word-matching functions of `read`, `choose` and `rank`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.linear import Linear
from heedful.models.layers import Dropout, Embedding

WORD_SHAPES = ("other", "lower case", "capitalized", "number", "year")


class WordBatch(NamedTuple):
    """The features of a batch of padded texts. Each is [batch, words], unless noted."""

    token_ids: Tensor
    stem_ids: Tensor  # equal for equal stems, also outside the vocabulary
    idf: Tensor  # the inverse document frequency, scaled to [0, 1]
    shape_ids: Tensor  # indices into WORD_SHAPES
    frozen_vectors: Tensor  # [batch, words, frozen_size]; frozen_size is 0 without pretraining
    sentence_indices: Tensor
    mask: Tensor  # False at the padding

    def normalize_vectors(self) -> Tensor:
        """Return `frozen_vectors` with unit length."""
        return functional.normalize(self.frozen_vectors, dim=-1)

    def mean_pool(self) -> Tensor:
        """Return each text's mean frozen vector with unit length, as [batch, frozen_size]."""
        return functional.normalize(self.frozen_vectors.sum(1), dim=-1)

    def mean_pool_sentences(self) -> Tensor:
        """Return `mean_pool` of each sentence, as [batch, sentences, frozen_size]."""
        return functional.normalize(sum_by_sentence(self.frozen_vectors, self), dim=-1)

    def count_sentences(self) -> int:
        """Return the largest number of sentences in a text."""
        return int(self.sentence_indices.max()) + 1


class WordEmbedding(nn.Module):
    """Learned embeddings or, if `frozen_size` is not 0, a learned projection of frozen vectors."""

    def __init__(self, vocab_size: int, frozen_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.layer = (
            Linear(frozen_size, hidden_size) if frozen_size else Embedding(vocab_size, hidden_size)
        )
        self.dropout = Dropout(dropout)

    def forward(self, words: WordBatch) -> Tensor:
        """Return [batch, words, hidden_size], with zeros at the padding."""
        if frozen_size := words.frozen_vectors.shape[-1]:
            embeddings = self.layer(self.dropout(words.normalize_vectors() * frozen_size**0.5))
        else:
            embeddings = self.dropout(self.layer(words.token_ids))
        return embeddings * words.mask[..., None]


def match_stems(queries: WordBatch, keys: WordBatch) -> Tensor:
    """Return [batch, query words, key words], True where two words have the same stem."""
    is_equal = queries.stem_ids[..., None] == keys.stem_ids[:, None]
    return is_equal & queries.mask[..., None] & keys.mask[:, None]


def compute_cosine_similarity(queries: WordBatch, keys: WordBatch) -> Tensor:
    """Return [batch, query words, key words] for the frozen vectors, or zeros without any."""
    return queries.normalize_vectors() @ keys.normalize_vectors().mT


def sum_by_sentence(features: Tensor, words: WordBatch) -> Tensor:
    """Sum `features` [batch, words, size], zero at the padding, to [batch, sentences, size]."""
    sums = features.new_zeros(len(features), words.count_sentences(), features.shape[2])
    return sums.scatter_add(1, words.sentence_indices[..., None].expand_as(features), features)


def apply_convolution(
    layer: nn.Linear, features: Tensor, left_padding: int, right_padding: int
) -> Tensor:
    """Apply `layer` to each window of the zero-padded `features` [batch, words, size]."""
    padded = functional.pad(features, (0, 0, left_padding, right_padding))
    kernel_size = layer.in_features // features.shape[2]
    length = padded.shape[1] - kernel_size + 1
    return layer(torch.cat([padded[:, start : start + length] for start in range(kernel_size)], -1))


def masked_max_pool(features: Tensor, mask: Tensor) -> Tensor:
    """Return the maximum of `features` [batch, words, size] over the words where `mask` is True."""
    return features.where(mask[..., None], -1e4).amax(1)
