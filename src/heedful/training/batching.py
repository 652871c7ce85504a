"""Batches of examples of similar length."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count, cycle, islice
from typing import overload

import numpy as np
lazy import torch
lazy from torch import Tensor

from heedful.cancellation import batch_token_limit, raise_if_cancelled

type Lengths = Sequence[int] | np.ndarray

_SORT_POOL_SIZE = 50_000  # examples that are sorted together


@overload
def round_to_bucket_length(lengths: int | np.integer) -> int: ...
@overload
def round_to_bucket_length(lengths: Lengths) -> np.ndarray: ...


def round_to_bucket_length(lengths: int | np.integer | Lengths) -> int | np.ndarray:
    """Round up to one of a few lengths, because oneDNN compiles a kernel for each shape."""
    lengths = np.asarray(lengths)
    bucket_widths = 1 << np.maximum(np.frexp(lengths)[1] - 4, 0)
    return np.maximum(-(-lengths // bucket_widths) * bucket_widths, 8)


def split_by_token_count(lengths: np.ndarray, max_tokens: int) -> list[slice]:
    """Split ascending `lengths` into slices of at most `max_tokens`, padding included."""
    slices, start = [], 0
    while start < len(lengths):
        window = lengths[start : start + max_tokens]
        row_count = max(1, int((window * np.arange(1, len(window) + 1) <= max_tokens).sum()))
        slices.append(slice(start, start + row_count))
        start += row_count
    return slices


def batch_by_length(lengths: Lengths, max_tokens: int) -> list[np.ndarray]:
    """Return the indices of each batch, shortest first."""
    order = np.argsort(lengths, kind="stable")
    return [order[rows] for rows in split_by_token_count(np.asarray(lengths)[order], max_tokens)]


def map_in_batches[ExampleT, ResultT](
    examples: Sequence[ExampleT],
    lengths: Lengths,
    max_tokens: int,
    process_batch: Callable[[list[ExampleT]], Iterable[ResultT]],
    group_keys: Sequence[Hashable] | None = None,
) -> list[ResultT]:
    """Batch `examples` by length, process each batch, and return the results in input order.

    Only examples with equal `group_keys` share a batch. The server may lower `max_tokens`.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index in range(len(examples)):
        groups[None if group_keys is None else group_keys[index]].append(index)
    results: dict[int, ResultT] = {}
    length_array, max_tokens = np.asarray(lengths), min(max_tokens, batch_token_limit.get())
    for group_indices in map(np.array, groups.values()):
        for rows in batch_by_length(length_array[group_indices], max_tokens):
            raise_if_cancelled()
            indices = group_indices[rows].tolist()
            batch_results = process_batch([examples[index] for index in indices])
            results.update(zip(indices, batch_results, strict=True))
    return [results[index] for index in range(len(examples))]


def iter_rows(*tensors: Tensor) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield, for each example of a batch, its row of each tensor as a float array."""
    return zip(*(tensor.detach().float().cpu().numpy() for tensor in tensors), strict=True)


def iter_shuffled_batches(
    lengths: np.ndarray, max_tokens: int, seed: int, skip: int = 0
) -> Iterator[tuple[np.ndarray, np.random.Generator]]:
    """Yield endless batches of indices after the first `skip`, each with a random generator.

    Both depend only on `seed` and the batch's index.
    """
    batch_count = 0
    for epoch in count():
        rng = np.random.default_rng([seed, epoch])
        pool_count = 1 + len(lengths) // _SORT_POOL_SIZE
        for pool in np.array_split(rng.permutation(len(lengths)), pool_count):
            batches = batch_by_length(lengths[pool], max_tokens)
            for batch_index in rng.permutation(len(batches)):
                batch_count += 1
                if batch_count > skip:
                    batch_rng = np.random.default_rng([seed, epoch, batch_count])
                    yield pool[batches[batch_index]], batch_rng


def interleave_batches[BatchT](
    create_stream: Callable[[int, int], Iterator[BatchT]], stream_count: int, skip: int
) -> Iterator[BatchT]:
    """Yield from each `create_stream(index, skip)` in round-robin order, after `skip` in total."""
    streams = [
        create_stream(index, (skip + stream_count - 1 - index) // stream_count)
        for index in range(stream_count)
    ]
    return map(next, islice(cycle(streams), skip % stream_count, None))


def pad_sequences(
    rows: Sequence[Sequence[int]], device: torch.device | None
) -> tuple[Tensor, Tensor]:
    """Return ids [rows, length], padded with 0, and a mask that is False at the padding."""
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(round_to_bucket_length(lengths.max())) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = [token for row in rows for token in row]
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)
