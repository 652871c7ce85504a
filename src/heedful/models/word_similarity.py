"""Link priors for the word aligner, from the similarities of a pretrained multilingual encoder."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn import functional

from heedful.models.devices import select_device
from heedful.models.pretrained_encoders import SubwordStates, TextEncoder

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

_TEMPERATURE = 0.01
_PRIOR_SCALE, _PRIOR_SMOOTHING = 8.0, 1e-6  # a prior multiplies a link's weight, not the null's
_LAYER_COUNT_BY_VOCAB_SIZE = {501153: 6}  # LaBSE. Other encoders run two thirds of their layers.
_BATCH_SIZE = 2000  # pairs whose hidden states are in memory at once


class WordSimilarity:
    """Implements `heedful.alignment.aligner.PriorEncoder`."""

    def __init__(self, name: str, revision: str | None = None, device: str | None = None) -> None:
        self._encoder = TextEncoder(
            name, revision, select_layer_count=_select_layer_count, device=select_device(device)
        )
        self.name, self.revision = self._encoder.source.name, self._encoder.source.revision

    def compute_priors(
        self, sources: list[list[str]], targets: list[list[str]]
    ) -> Iterator[np.ndarray]:
        for start in range(0, len(sources), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            states = self._encoder.encode_subwords(sources[batch] + targets[batch])
            pair_count = len(states) // 2
            yield from map(_compute_prior, states[:pair_count], states[pair_count:], strict=True)


def _select_layer_count(config: PreTrainedConfig) -> int:
    default = max(config.num_hidden_layers * 2 // 3, 1)
    return _LAYER_COUNT_BY_VOCAB_SIZE.get(config.vocab_size, default)


def _compute_prior(source: SubwordStates, target: SubwordStates) -> np.ndarray:
    """A word pair gets the maximum, over its subwords, of the two softmaxes' geometric mean."""
    source_vectors = functional.normalize(source.hidden_states)
    logits = source_vectors @ functional.normalize(target.hidden_states).T / _TEMPERATURE
    subword_weights = (logits.softmax(0) * logits.softmax(1)).sqrt().flatten()
    row_count, column_count = int(source.word_indices[-1]) + 1, int(target.word_indices[-1]) + 1
    cells = (source.word_indices[:, None] * column_count + target.word_indices).flatten()
    weights = torch.zeros(row_count * column_count)
    weights.scatter_reduce_(0, cells, subword_weights, "amax")
    return _PRIOR_SCALE * (weights.view(row_count, column_count).numpy() + _PRIOR_SMOOTHING)
