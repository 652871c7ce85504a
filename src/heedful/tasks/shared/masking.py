"""Masking for the tasks that choose among candidates, and for the pointer generator."""

from collections.abc import Sequence

import numpy as np

from heedful.attribution.black_box import BlackBoxExample, ScoringFunction
from heedful.evidence import Axis, Result
from heedful.text.passages import Tokens

_MASK_TOKEN = "\ufffd"  # in no vocabulary
MASKED_WORD_DESCRIPTION = "A masked word is replaced by an unknown word."


def mask_tokens(tokens: Tokens, masking: Sequence[bool] | np.ndarray) -> Tokens:
    pairs = zip(tokens, masking, strict=True)
    return tuple(token if is_kept else _MASK_TOKEN for token, is_kept in pairs)


def compute_softmax_log_probs(scores: np.ndarray, index: int) -> np.ndarray:
    """Return [count, 1]: the log-probability of the column `index` of `scores` [count, options]."""
    scores = scores.astype(float)
    return scores[:, [index]] - np.logaddexp.reduce(scores, 1, keepdims=True)


def create_choice_example(
    result: Result, weights: np.ndarray, score_maskings: ScoringFunction
) -> BlackBoxExample:
    """The one output is the chosen candidate, whose attention is the mean row of `weights`."""
    attention_weights = weights.sum(0, keepdims=True) / max(len(weights), 1)
    inputs, outputs = result.attention.inputs, Axis((result.output,))
    return BlackBoxExample.from_attention(
        inputs, outputs, result.output, attention_weights, score_maskings
    )


def create_sequence_example(result: Result, score_maskings: ScoringFunction) -> BlackBoxExample:
    """The outputs are those of the result's attention map."""
    attention = result.attention
    return BlackBoxExample.from_attention(
        attention.inputs, attention.outputs, result.output, attention.weights, score_maskings
    )
