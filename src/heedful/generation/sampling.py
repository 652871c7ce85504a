"""Nucleus sampling (Holtzman et al. 2020), as a logits processor for a search of beam size 1."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from heedful.generation.beam_search import LogitsProcessor


def create_sampler(
    rngs: Sequence[np.random.Generator], temperature: float, top_p: float
) -> LogitsProcessor:
    """Return a processor that samples one token per hypothesis and suppresses all others.

    Tokens are sampled from the smallest set whose probability reaches `top_p`. `rngs` has one
    generator per source, so a sample does not depend on its batch. `temperature` 0 is greedy.
    """

    def sample_tokens(log_probs: Tensor, source_indices: np.ndarray, history: np.ndarray) -> None:
        if not temperature:
            return
        logits = (log_probs - log_probs.amax(1, keepdim=True)) / temperature
        probabilities = logits.softmax(1).cpu().numpy()
        ascending = np.sort(probabilities, 1)
        tail_sizes = (ascending.cumsum(1) <= 1 - top_p).sum(1, keepdims=True)
        cutoffs = np.take_along_axis(ascending, tail_sizes.clip(max=ascending.shape[1] - 1), 1)
        cumulative = (probabilities * (probabilities >= cutoffs)).cumsum(1, float)
        quantiles = np.array([rngs[index].random() for index in source_indices]) * cumulative[:, -1]
        sampled = np.arange(len(source_indices)), (cumulative <= quantiles[:, None]).sum(1)
        sampled_log_probs = log_probs[sampled]
        log_probs.fill_(-torch.inf)[sampled] = sampled_log_probs

    return sample_tokens
