"""The metrics of `algorithm`."""

from dataclasses import dataclass

import numpy as np

from heedful.tasks.algorithm.codec import ItemCodec
from heedful.tasks.shared.prediction import DataclassMetrics


@dataclass(frozen=True)
class AlgorithmMetrics(DataclassMetrics):
    accuracy: float  # the percentage of exactly correct sequences
    bits_wrong: float  # a percentage of the targets' bits
    sequences: int


def count_bit_errors(logits: np.ndarray, targets: list[str], codec: ItemCodec) -> int:
    """Compare all but the end bit. Every bit of a target beyond the last step is an error."""
    error_count = max(len(targets) - len(logits), 0) * (codec.bit_count - 1)
    for item, row in zip(targets, logits, strict=False):
        error_count += int(((row > 0) != codec.encode_item(item)[: codec.bit_count])[1:].sum())
    return error_count
