"""Constrained decoding: a form is non-empty, balanced, and has only its question's markers."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from heedful.generation.beam_search import LogitsProcessor
from heedful.tasks.parse.modeling import get_bracket_codes
from heedful.tasks.shared.copy_vocabulary import CopyVocabulary
from heedful.text.subwords import EOS_TOKEN_ID, UNK_TOKEN_ID


def create_form_processor(
    vocabulary: CopyVocabulary,
    marker_pattern: re.Pattern[str],
    questions: Sequence[Sequence[str]],
    max_length: int,
) -> LogitsProcessor:
    """Return the processor for a batch of anonymised `questions`."""
    output_size = vocabulary.config.output_size
    required_markers = {
        token_id: set(matches)
        for token_id, token in enumerate(vocabulary.output_words)
        if (matches := marker_pattern.findall(token))
    }
    bracket_codes = np.array(get_bracket_codes(vocabulary) + [0] * max(map(len, questions)))
    suppressed_mask = np.ones((len(questions), len(bracket_codes)), bool)
    for row, words in zip(suppressed_mask, questions, strict=True):
        row[:output_size] = False
        row[UNK_TOKEN_ID] = True
        word_set = set(words)
        for token_id, markers in required_markers.items():
            row[token_id] = not markers <= word_set
        row[output_size:][: len(words)] = [not word.replace("_", "").isalnum() for word in words]

    def process_logits(log_probs: Tensor, source_indices: np.ndarray, history: np.ndarray) -> None:
        codes = bracket_codes[np.pad(history, ((0, 0), (1, 0)))]
        depths = np.sign(codes).cumsum(1)
        depth, remaining_length = depths[:, -1:], max_length - history.shape[1]
        open_positions = ((codes > 0) & (depths == depth)) * np.arange(codes.shape[1])
        closing_code = -np.take_along_axis(codes, open_positions.max(1, keepdims=True), 1)
        is_invalid = (
            suppressed_mask[source_indices]
            | ((bracket_codes < 0) & (bracket_codes != closing_code))
            | (depth + np.sign(bracket_codes) >= remaining_length)
        )
        is_invalid[:, EOS_TOKEN_ID] = (depth[:, 0] > 0) | (not history.shape[1])
        mask = np.ones(log_probs.shape, bool)
        mask[:, : len(bracket_codes)] = is_invalid[:, : log_probs.shape[1]]
        log_probs.masked_fill_(torch.as_tensor(mask, device=log_probs.device), -torch.inf)

    return process_logits
