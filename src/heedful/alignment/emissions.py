"""Emission weights between the words of one sentence pair.

An emission is the ratio p(f | e) / p(f). It backs off from the word to its prefixes:

    r = (count(e, f) * N / (n(f) + 1) + s * r_coarser) / (n(e) + s),   s = BACKOFF_WEIGHTS[level]

where n counts tokens and N is the size of a side. Words with similar spellings get a pseudo-count
of up to 1 at the coarsest level. A word's null weight follows how often it was unlinked.
"""

from typing import NamedTuple

import numpy as np

from heedful.alignment.hmm import get_padded_width, get_stride
from heedful.alignment.simd import (
    LANES,
    Pointer,
    compare_greater,
    count_set_bits,
    count_trailing_zeros,
    offset_pointer,
    simd_fma,
    simd_load,
    simd_max,
    simd_splat,
    simd_store,
)
from heedful.alignment.table import get_count
from heedful.alignment.word_hashing import LEVELS
from heedful.jit import compile_helper, compile_inline

BACKOFF_WEIGHTS = (4.0, 10.0, 20.0)
EMISSION_SMOOTHING = 0.05  # added to every emission
NULL_WEIGHT = 0.07
MIN_LOOKUP_EMISSION = 0.1  # a finer level is looked up only above this coarser emission
MIN_SIMILARITY = 0.4  # the Dice coefficient of letter bigrams above which spellings count

# Jumps depend on the classes of a token and of its predecessor. Each of the most frequent words is
# a class, class 0 is the sentence boundary, and the last class is every other word.
CLASS_COUNT = 128

# The rows of `SentenceFeatures`: `get_stride(length)` items each, with token k in column k + 1.
_NORMALIZER_ROW, _INVERSE_FREQUENCY_ROW = 0, LEVELS  # one row for each level
_PRIOR_ROW, NULL_ROW, _POSITION_ROW, JUMP_ROW = range(2 * LEVELS, 2 * LEVELS + 4)
FLOAT_ROWS = JUMP_ROW + LANES
_LOW_BITS_ROW, _HIGH_BITS_ROW, _BIT_COUNT_ROW, INT_ROWS = range(LEVELS, LEVELS + 4)


class SentenceFeatures(NamedTuple):
    length: int
    floats: Pointer[float]
    ints: Pointer[int]  # the first LEVELS rows are form ids


@compile_inline
def get_word_class(form: int) -> int:
    return form if 0 < form < CLASS_COUNT else CLASS_COUNT - 1


@compile_helper
def gather_features(
    features: SentenceFeatures,
    tokens: Pointer[int],
    forms: Pointer[int],
    spellings: Pointer[int],
    marginals: np.ndarray,
    vocab_size: float,
    jumps: Pointer[float],
) -> None:
    """Fill the rows of `features` with each token's statistics."""
    length, floats, ints = features
    stride = get_stride(length)
    for offset in range(0, JUMP_ROW * stride, LANES):
        simd_store(floats, offset, 0.0)
    side_token_count, previous_class = marginals[0, 0, 0] / 2 + 1, 0
    for column in range(1, length + 1):
        word, form, null_rate = tokens[column - 1], 0, 0.3
        for level in range(LEVELS):
            form = ints[level * stride + column] = forms[word * LEVELS + level]
            marginal = offset_pointer(marginals, 2 * (level * marginals.shape[1] + form))
            frequency = marginal[0] if form else 0.0
            floats[(_NORMALIZER_ROW + level) * stride + column] = frequency + BACKOFF_WEIGHTS[level]
            floats[(_INVERSE_FREQUENCY_ROW + level) * stride + column] = frequency
            if level != 1:
                null_rate = (max(frequency - marginal[1], 0.0) + 2 * null_rate) / (frequency + 2)
        floats[NULL_ROW * stride + column] = NULL_WEIGHT * (null_rate + 0.02)
        floats[_POSITION_ROW * stride + column] = (column - 0.5) / length
        low_bits = ints[_LOW_BITS_ROW * stride + column] = spellings[2 * word]
        high_bits = ints[_HIGH_BITS_ROW * stride + column] = spellings[2 * word + 1]
        bit_count = count_set_bits(low_bits) + count_set_bits(high_bits)
        ints[_BIT_COUNT_ROW * stride + column] = bit_count
        word_class = get_word_class(form)
        jump = simd_load(jumps, previous_class * LANES)
        jump = jump * simd_load(jumps, (CLASS_COUNT + word_class) * LANES)
        simd_store(floats, JUMP_ROW * stride + column * LANES, jump)
        previous_class = word_class
    final_jump = simd_load(jumps, previous_class * LANES) * simd_load(jumps, CLASS_COUNT * LANES)
    simd_store(floats, JUMP_ROW * stride + (length + 1) * LANES, final_jump)
    for column in range(0, get_padded_width(length), LANES):
        for level in range(LEVELS):
            offset = (_NORMALIZER_ROW + level) * stride + column
            simd_store(floats, offset, 1.0 / simd_max(simd_load(floats, offset), 1.0))
            offset = (_INVERSE_FREQUENCY_ROW + level) * stride + column
            simd_store(floats, offset, side_token_count / (simd_load(floats, offset) + 1.0))
        inverse_frequency = simd_load(floats, _INVERSE_FREQUENCY_ROW * stride + column)
        prior = simd_fma(inverse_frequency, 1.0 / vocab_size, 1.0)
        simd_store(floats, _PRIOR_ROW * stride + column, prior)


@compile_helper
def compute_emissions(
    source: SentenceFeatures,
    target: SentenceFeatures,
    table_rows: np.ndarray,
    keys: Pointer[int],
    counts: Pointer[float],
    diagonal_tension: float,
    discount: float,
    forward: Pointer[float],
    reverse: Pointer[float],
    pair_counts: Pointer[float],
    similarities: Pointer[float],
) -> None:
    """Fill the emissions `forward` and `reverse`, each with a row for a source token.

    `discount` is subtracted from every count. `similarities` receives the spellings' similarities,
    from 0 to 1, and `pair_counts` is a workspace.
    """
    source_stride, stride = get_stride(source.length), get_stride(target.length)
    width = get_padded_width(target.length)
    target_low_bits = offset_pointer(target.ints, _LOW_BITS_ROW * stride)
    target_high_bits = offset_pointer(target.ints, _HIGH_BITS_ROW * stride)
    target_bit_counts = offset_pointer(target.ints, _BIT_COUNT_ROW * stride)
    for i in range(1, source.length + 1):
        for matrix in (similarities, pair_counts):
            simd_store(matrix, i * stride + width - LANES, 0.0)
            matrix[i * stride] = 0.0
        low_bits = source.ints[_LOW_BITS_ROW * source_stride + i]
        high_bits = source.ints[_HIGH_BITS_ROW * source_stride + i]
        bit_count = source.ints[_BIT_COUNT_ROW * source_stride + i]
        row = offset_pointer(similarities, i * stride)
        for j in range(1, target.length + 1):
            overlap = count_set_bits(low_bits & target_low_bits[j])
            overlap += count_set_bits(high_bits & target_high_bits[j])
            row[j] = np.float32(2 * overlap) / np.float32(bit_count + target_bit_counts[j])

    for level in range(LEVELS):
        level_rows = offset_pointer(table_rows, 2 * level * table_rows.shape[1])
        target_forms = offset_pointer(target.ints, level * stride)
        for i in range(1, source.length + 1):
            form = source.ints[level * source_stride + i]
            row = offset_pointer(pair_counts, i * stride)
            if level == 0:
                for j in range(1, target.length + 1):
                    row[j] = get_count(level_rows, keys, counts, form, target_forms[j])
                continue
            # Lookups are memory-bound, so they are skipped where the coarser level is negligible.
            for j in range(0, width, LANES):
                coarser = simd_load(forward, i * stride + j) + simd_load(reverse, i * stride + j)
                mask = compare_greater(simd_load(row, j), 0.0)
                mask &= compare_greater(coarser, MIN_LOOKUP_EMISSION)
                simd_store(row, j, 0.0)
                while mask:
                    column = j + count_trailing_zeros(mask)
                    mask &= mask - 1
                    row[column] = get_count(level_rows, keys, counts, form, target_forms[column])
        backoff_weight = BACKOFF_WEIGHTS[level]
        normalizer_row, frequency_row = _NORMALIZER_ROW + level, _INVERSE_FREQUENCY_ROW + level
        for j in range(0, width, LANES):
            target_normalizer = simd_load(target.floats, normalizer_row * stride + j)
            target_idf = simd_load(target.floats, frequency_row * stride + j)
            for i in range(1, source.length + 1):
                offset = i * stride + j
                count = simd_max(simd_load(pair_counts, offset) - discount, 0.0)
                if level == 0:
                    bonus = simd_max(simd_load(similarities, offset) - MIN_SIMILARITY, 0.0)
                    bonus = bonus * (1 / (1 - MIN_SIMILARITY))
                    count = simd_fma(bonus, bonus, count)
                    forward_ratio = simd_load(target.floats, _PRIOR_ROW * stride + j)
                    reverse_ratio = simd_splat(source.floats[_PRIOR_ROW * source_stride + i])
                else:
                    forward_ratio = simd_load(forward, offset)
                    reverse_ratio = simd_load(reverse, offset)
                source_normalizer = source.floats[normalizer_row * source_stride + i]
                source_idf = source.floats[frequency_row * source_stride + i]
                forward_ratio = simd_fma(count, target_idf, forward_ratio * backoff_weight)
                reverse_ratio = simd_fma(count, source_idf, reverse_ratio * backoff_weight)
                simd_store(forward, offset, forward_ratio * source_normalizer)
                simd_store(reverse, offset, reverse_ratio * target_normalizer)

    for j in range(0, width, LANES):
        position = simd_load(target.floats, _POSITION_ROW * stride + j)
        is_token = position / (position + 1e-20)
        for i in range(1, source.length + 1):
            offset, weight = i * stride + j, is_token
            if diagonal_tension:
                distance = position - source.floats[_POSITION_ROW * source_stride + i]
                distance = simd_max(distance, 0.0 - distance)
                weight = is_token / simd_fma(distance, diagonal_tension, 1.0)
            simd_store(forward, offset, (simd_load(forward, offset) + EMISSION_SMOOTHING) * weight)
            simd_store(reverse, offset, (simd_load(reverse, offset) + EMISSION_SMOOTHING) * weight)
