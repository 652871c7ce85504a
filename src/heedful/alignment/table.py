"""A hash table of link counts for pairs of word forms. Both directions share one count.

The forms of a level have ids from 1, by descending frequency over both sides; id 0 is an unseen
form. A pair's count is stored in the row of its rarer form, so rows are short and a sentence
touches few cache lines. A row's size is fixed by its form's frequency. A bucket is one cache line:
eight keys, then eight counts, of which the last stays 0 and is the result of every miss. A
full bucket evicts its smallest count, so memory depends only on the vocabulary.
"""

from typing import NamedTuple

import numpy as np

from heedful.alignment.simd import Pointer, compare_keys, count_trailing_zeros, offset_pointer
from heedful.jit import compile_inline, compile_kernel

_MAX_BUCKETS = 1 << 23  # 512 MB


class CountTable(NamedTuple):
    rows: np.ndarray  # [LEVELS, forms, 2]: the first bucket, and the number of buckets minus 1
    keys: np.ndarray  # [buckets * 16] int32
    counts: np.ndarray  # the same memory, as float32
    # [LEVELS, forms, 2]: each form's token count and link count. For form 0, the number of tokens
    # on both sides and on the source side.
    marginals: np.ndarray


def compute_row_sizes(frequencies: np.ndarray) -> np.ndarray:
    """Return the number of buckets for forms with `frequencies` [LEVELS, forms]."""
    # A form co-occurs with fewer forms than it has tokens, and its row holds only commoner forms.
    sizes = np.minimum(0.3 * frequencies**0.6, np.arange(frequencies.shape[1]) / 4)
    sizes *= min(1.0, _MAX_BUCKETS / (1.5 * sizes.sum() + 1))
    return (1 << np.ceil(np.log2(np.maximum(sizes, 1))).astype(np.int32)) * (frequencies > 0)


def create_table(row_sizes: np.ndarray) -> CountTable:
    """Bucket 0 stays empty, and is the row of every form whose row size is 0."""
    first_buckets = (1 + row_sizes.cumsum().reshape(row_sizes.shape) - row_sizes) * (row_sizes > 0)
    rows = np.stack([first_buckets, np.maximum(row_sizes - 1, 0)], -1).astype(np.int32)
    buffer = np.zeros(16 * (int(row_sizes.sum()) + 2), np.int32)
    keys = buffer[-buffer.ctypes.data // 4 % 16 :][: len(buffer) - 16]
    return CountTable(rows, keys, keys.view(np.float32), np.zeros((*row_sizes.shape, 2)))


def get_entries(table: CountTable, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of form ids [entries, 2] at `level`, and their counts."""
    forms = np.flatnonzero(table.rows[level, :, 0])
    bucket_forms = np.repeat(forms, table.rows[level, forms, 1] + 1)
    first_bucket = table.rows[level, forms[0], 0] if len(forms) else 0
    buckets = slice(first_bucket, first_bucket + len(bucket_forms))
    keys = table.keys.reshape(-1, 16)[buckets, :7]
    counts = table.counts.reshape(-1, 16)[buckets, 8:15]
    is_used = counts > 0
    form_pairs = np.stack([bucket_forms[is_used.nonzero()[0]], keys[is_used]], 1)
    return form_pairs.astype(np.int32), counts[is_used]


@compile_inline
def _locate_bucket(rows: Pointer[int], form: int, other_form: int) -> tuple[int, int]:
    """Return the offset of the pair's bucket, and its key."""
    row, key = (form, other_form) if form > other_form else (other_form, form)
    return 16 * (rows[2 * row] + (key & rows[2 * row + 1])), key


@compile_inline
def get_count(
    rows: Pointer[int], keys: Pointer[int], counts: Pointer[float], form: int, other_form: int
) -> float:
    bucket, key = _locate_bucket(rows, form, other_form)
    return counts[bucket + 8 + count_trailing_zeros(compare_keys(keys, bucket, key) | 128)]


@compile_inline
def add_count(
    rows: Pointer[int],
    keys: Pointer[int],
    counts: Pointer[float],
    form: int,
    other_form: int,
    amount: float,
) -> None:
    bucket, key = _locate_bucket(rows, form, other_form)
    bucket_counts = offset_pointer(counts, bucket + 8)
    slot = count_trailing_zeros(compare_keys(keys, bucket, key) | 128)
    if slot < 7:
        amount += bucket_counts[slot]
        bucket_counts[slot] = amount if amount > 0 else 0
    elif amount > 0:
        slot = 0
        for candidate in range(1, 7):
            slot = candidate if bucket_counts[candidate] < bucket_counts[slot] else slot
        if amount > bucket_counts[slot]:
            keys[bucket + slot], bucket_counts[slot] = key, amount


@compile_kernel
def add_entries(table: CountTable, level: int, form_pairs: np.ndarray, amounts: np.ndarray) -> None:
    rows = offset_pointer(table.rows, 2 * level * table.rows.shape[1])
    keys, counts = offset_pointer(table.keys, 0), offset_pointer(table.counts, 0)
    for index in range(len(form_pairs)):
        form, other_form = form_pairs[index, 0], form_pairs[index, 1]
        add_count(rows, keys, counts, form, other_form, np.float64(amounts[index]))
