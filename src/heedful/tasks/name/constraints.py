"""Constrained decoding: a name starts with a letter, is alphanumeric, and has no direct repeat."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from heedful.generation.beam_search import LogitsProcessor
from heedful.tasks.name.subtokens import SELF
from heedful.tasks.shared.copy_vocabulary import CopyVocabulary
from heedful.text.subwords import EOS_TOKEN_ID


class _SubtokenClass(IntEnum):
    INVALID = 0
    NON_INITIAL = 1
    INITIAL = 2


@lru_cache(1 << 16)
def _classify_subtoken(subtoken: str) -> _SubtokenClass:
    if subtoken.isalpha() and subtoken != SELF:
        return _SubtokenClass.INITIAL
    return _SubtokenClass.NON_INITIAL if subtoken.isdecimal() else _SubtokenClass.INVALID


class NameConstraints:
    def __init__(self, vocabulary: CopyVocabulary) -> None:
        self.use_copying = vocabulary.config.use_copying
        self.output_classes = np.array(list(map(_classify_subtoken, vocabulary.output_words)))
        self.output_classes[EOS_TOKEN_ID] = _SubtokenClass.NON_INITIAL

    def create_processor(self, sources: Sequence[Sequence[str]]) -> LogitsProcessor:
        """Return the processor for a batch of `sources`, whose words may be copied."""
        output_size = len(self.output_classes)
        source_classes = np.zeros((len(sources), max(map(len, sources))), np.int8)
        if self.use_copying:
            for row, words in zip(source_classes, sources, strict=True):
                row[: len(words)] = list(map(_classify_subtoken, words))

        def process_logits(log_probs: Tensor, indices: np.ndarray, history: np.ndarray) -> None:
            min_class = _SubtokenClass.NON_INITIAL if history.shape[1] else _SubtokenClass.INITIAL
            penalties = np.where(self.output_classes < min_class, -np.inf, 0)
            log_probs[:, :output_size] += log_probs.new_tensor(penalties)
            if (extended := log_probs[:, output_size:]).numel():
                mask = np.ones(extended.shape, bool)
                mask[:, : source_classes.shape[1]] = source_classes[indices] < min_class
                extended.masked_fill_(torch.as_tensor(mask, device=extended.device), -torch.inf)
            if history.shape[1]:
                log_probs[np.arange(len(log_probs)), history[:, -1]] = -torch.inf

        return process_logits
