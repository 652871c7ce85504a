"""The split of data into training and validation examples that share no group.

A group is whatever must not leak: a question, a file, a sentence. `group_hashes` is an integer
array [examples], or [examples, keys] if an example belongs to several groups.
"""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from heedful.text.files import StrPath
from heedful.training.fingerprint import compute_checksum
lazy from heedful.training.context import TrainingContext

logger = logging.getLogger(__name__)


def select_groups(group_hashes: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices of a tenth of the groups, or of fewer for about `max_count` examples."""
    groups = np.unique(group_hashes)
    group_count = min(len(groups) // 10, max(len(groups) * max_count // len(group_hashes), 1))
    return np.flatnonzero(np.isin(group_hashes, groups[:group_count]))


def select_rarest(group_hashes: np.ndarray, count: int) -> np.ndarray:
    """Return the sorted indices of the `count` examples whose groups are smallest."""
    columns = group_hashes.reshape(len(group_hashes), -1).T
    groupings = [np.unique(column, return_inverse=True, return_counts=True) for column in columns]
    group_sizes = np.max([sizes[group_indices] for _, group_indices, sizes in groupings], 0)
    shuffled = np.random.default_rng(0).permutation(len(group_sizes))
    return np.sort(shuffled[np.argsort(group_sizes[shuffled], kind="stable")][:count])


def split_indices(
    group_hashes: np.ndarray,
    validation_indices: np.ndarray,
    fallback_count: int,
    min_training_fraction: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return training and validation indices. Training omits every validation example's groups.

    If a side would be empty, or training would keep less than `min_training_fraction`, warn and
    return all examples for training and the first `fallback_count` for validation.
    """
    is_leaking = np.isin(group_hashes, group_hashes[validation_indices])
    training_indices = np.flatnonzero(~is_leaking.reshape(len(group_hashes), -1).any(1))
    min_training_count = max(min_training_fraction * len(group_hashes), 1)
    if len(validation_indices) and len(training_indices) >= min_training_count:
        return training_indices, validation_indices
    logger.warning("too few distinct examples to hold any out: validating on the training data")
    indices = np.arange(len(group_hashes))
    return indices, indices[:fallback_count]


def split_train_validation[ExampleT](
    context: TrainingContext,
    examples: Sequence[ExampleT],
    read_examples: Callable[[Sequence[StrPath]], list[ExampleT]],
    get_group: Callable[[ExampleT], str | bytes],
    max_count: int = 2000,
) -> tuple[list[ExampleT], list[ExampleT]]:
    """Return the training examples, and those of `--valid` or else of `select_groups`."""
    if context.validation_paths:
        return list(examples), read_examples(context.validation_paths)
    group_hashes = np.array([compute_checksum([get_group(example)]) for example in examples])
    training_indices, validation_indices = split_indices(
        group_hashes, select_groups(group_hashes, max_count), max_count
    )
    return (
        [examples[index] for index in training_indices],
        [examples[index] for index in validation_indices],
    )
