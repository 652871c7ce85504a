"""The E-step and the counting of expectation maximisation.

Two HMMs, one for each direction, are trained by agreement (Liang, Taskar and Klein 2006): a link
is counted by the product of its two posteriors, and reported by their mean. A pair's result depends
only on the pair and the model, never on the batch or the thread.
"""

from typing import NamedTuple

import numpy as np

from heedful.alignment.corpus import MAX_TOKENS
from heedful.alignment.emissions import (
    CLASS_COUNT,
    FLOAT_ROWS,
    INT_ROWS,
    JUMP_ROW,
    NULL_ROW,
    SentenceFeatures,
    compute_emissions,
    gather_features,
    get_word_class,
)
from heedful.alignment.hmm import get_padded_width, get_stride, run_forward_backward
from heedful.alignment.simd import (
    LANES,
    Pointer,
    compare_greater,
    count_trailing_zeros,
    offset_pointer,
    reduce_sum,
    simd_load,
    simd_splat,
    simd_sqrt,
    simd_store,
)
from heedful.alignment.table import CountTable, add_count
from heedful.alignment.word_hashing import LEVELS
from heedful.jit import compile_helper, compile_kernel

# The modes of `compute_links`. TRAIN_LEXICAL is Model 1 with a diagonal prior; the others are HMMs.
TRAIN_LEXICAL, TRAIN_HMM, TRAIN_JUMPS, DECODE, SCORE = range(5)


class FeaturizedCorpus(NamedTuple):
    """An `EncodedCorpus` with the form ids of one model."""

    tokens: np.ndarray
    starts: np.ndarray
    target_offset: int  # the row of the first target word in `forms` and `spellings`
    forms: np.ndarray  # [words, LEVELS]
    spellings: np.ndarray  # [words, 2]
    priors: np.ndarray
    prior_starts: np.ndarray


def compute_workspace_size(
    source_lengths: np.ndarray, target_lengths: np.ndarray
) -> tuple[int, int]:
    """Return the numbers of floats and of integers that `compute_links` needs for these pairs."""
    rows, columns = source_lengths + 2 * LANES, target_lengths + 2 * LANES
    float_counts = 5 * rows * columns + (FLOAT_ROWS + 4) * (rows + columns)
    return int(float_counts.max()), int(INT_ROWS * (rows + columns).max())


@compile_helper
def _transpose_matrix(
    matrix: Pointer[float], row_count: int, column_count: int, output: Pointer[float]
) -> None:
    stride, output_stride = get_stride(column_count), get_stride(row_count)
    for j in range(1, column_count + 1):
        row = offset_pointer(output, j * output_stride)
        simd_store(row, get_padded_width(row_count) - LANES, 0.0)
        row[0] = 0.0
        for i in range(1, row_count + 1):
            row[i] = matrix[i * stride + j]


@compile_helper
def _compute_posteriors(
    state_count: int,
    observed: SentenceFeatures,
    emissions: Pointer[float],
    mode: int,
    posteriors: Pointer[float],
    alphas: Pointer[float],
    scratch: Pointer[float],
    token_outputs: Pointer[float],
) -> None:
    """Fill `posteriors` for the links from each `observed` token to the `state_count` others."""
    null_weights = offset_pointer(observed.floats, NULL_ROW * get_stride(observed.length))
    stride, width = get_stride(state_count), get_padded_width(state_count)
    if mode != TRAIN_LEXICAL:
        jumps = offset_pointer(observed.floats, JUMP_ROW * get_stride(observed.length))
        scales = run_forward_backward(
            state_count, observed.length, emissions, null_weights, jumps, posteriors, alphas,
            scratch, token_outputs, mode == TRAIN_JUMPS,
        )  # fmt: skip
        if mode == SCORE:
            for j in range(observed.length):
                token_outputs[j * LANES] = 1 / scales[j + 1]
        return
    for j in range(1, observed.length + 1):
        mass = simd_splat(0.0)
        for offset in range(j * stride, j * stride + width, LANES):
            mass = mass + simd_load(emissions, offset)
        scale = 1.0 / (reduce_sum(mass) + null_weights[j] * state_count)
        for offset in range(j * stride, j * stride + width, LANES):
            simd_store(posteriors, offset, simd_load(emissions, offset) * scale)


@compile_helper
def _flag_copied_tokens(
    similarities: Pointer[float],
    source_length: int,
    target_length: int,
    token_outputs: Pointer[float],
) -> None:
    for token in range(source_length + target_length):
        token_outputs[token * LANES + 1] = 0.0
    for i in range(source_length):
        for j in range(target_length):
            if similarities[(i + 1) * get_stride(target_length) + j + 1] == 1:
                token_outputs[i * LANES + 1] = token_outputs[(source_length + j) * LANES + 1] = 1.0


@compile_kernel
def compute_links(
    corpus: FeaturizedCorpus,
    table: CountTable,
    jumps: np.ndarray,
    vocab_size: float,
    pairs: np.ndarray,
    mode: int,
    threshold: float,
    floats: np.ndarray,
    ints: np.ndarray,
    links: np.ndarray,
    link_starts: np.ndarray,
    token_outputs: np.ndarray,
) -> None:
    """Pack the links of `pairs` whose posterior exceeds `threshold` into `links`.

    `token_outputs` receives a vector for each token. For TRAIN_JUMPS it is the expected jumps. For
    SCORE it is the token's likelihood ratio, then whether the other side has the same spelling.
    SCORE subtracts 1 from every count, which approximates leave-one-out.
    """
    link_count = token_count = 0
    for index in range(len(pairs)):
        pair = pairs[index]
        source_start, target_start = corpus.starts[2 * pair], corpus.starts[2 * pair + 1]
        source_length = target_start - source_start
        target_length = corpus.starts[2 * pair + 2] - target_start
        link_starts[index + 1] = link_count
        if min(source_length, target_length) == 0 or max(source_length, target_length) > MAX_TOKENS:
            continue
        source_stride, stride = get_stride(source_length), get_stride(target_length)
        source = SentenceFeatures(source_length, offset_pointer(floats, 0), offset_pointer(ints, 0))
        target = SentenceFeatures(
            target_length,
            offset_pointer(floats, FLOAT_ROWS * source_stride),
            offset_pointer(ints, INT_ROWS * source_stride),
        )
        scratch = offset_pointer(target.floats, FLOAT_ROWS * stride)
        matrix_size = source_stride * stride
        forward = offset_pointer(scratch, 4 * (source_stride + stride))
        reverse = offset_pointer(forward, matrix_size)
        temporary = offset_pointer(forward, 2 * matrix_size)
        similarities = offset_pointer(forward, 3 * matrix_size)
        alphas = offset_pointer(forward, 4 * matrix_size)

        for side in range(2):
            first_word = side * corpus.target_offset
            gather_features(
                target if side else source,
                offset_pointer(corpus.tokens, target_start if side else source_start),
                offset_pointer(corpus.forms, first_word * LEVELS),
                offset_pointer(corpus.spellings, 2 * first_word),
                table.marginals,
                vocab_size,
                offset_pointer(jumps, side * 2 * CLASS_COUNT * LANES),
            )
        diagonal_tension = 0.0
        if mode == TRAIN_LEXICAL:
            # Long sentences need a sharper diagonal for an initial posterior to pass the threshold.
            diagonal_tension = 4.0 * max(1.0, (source_length + target_length) / 80) ** 2
        compute_emissions(
            source, target, table.rows, offset_pointer(table.keys, 0),
            offset_pointer(table.counts, 0), diagonal_tension, np.float64(mode == SCORE), forward,
            reverse, temporary, similarities,
        )  # fmt: skip
        if len(corpus.prior_starts) and corpus.prior_starts[pair] >= 0:
            prior = offset_pointer(corpus.priors, corpus.prior_starts[pair])
            for i in range(source_length):
                for j in range(target_length):
                    forward[(i + 1) * stride + j + 1] *= prior[i * target_length + j]
                    reverse[(i + 1) * stride + j + 1] *= prior[i * target_length + j]

        source_outputs = offset_pointer(token_outputs, token_count * LANES)
        target_outputs = offset_pointer(source_outputs, source_length * LANES)
        token_count += source_length + target_length
        if mode == SCORE:
            _flag_copied_tokens(similarities, source_length, target_length, source_outputs)
        # Each matrix is reused as soon as its contents have been consumed.
        reverse_posteriors, transposed, forward_posteriors = similarities, reverse, forward
        _compute_posteriors(
            target_length,
            source,
            reverse,
            mode,
            reverse_posteriors,
            alphas,
            scratch,
            source_outputs,
        )
        _transpose_matrix(forward, source_length, target_length, temporary)
        _compute_posteriors(
            source_length, target, temporary, mode, transposed, alphas, scratch, target_outputs
        )
        _transpose_matrix(transposed, target_length, source_length, forward_posteriors)

        for i in range(source_length):
            for j in range(0, get_padded_width(target_length), LANES):
                forward_posterior = simd_load(forward_posteriors, (i + 1) * stride + j)
                reverse_posterior = simd_load(reverse_posteriors, (i + 1) * stride + j)
                if mode == DECODE:
                    posterior = (forward_posterior + reverse_posterior) * 0.5
                elif mode == TRAIN_LEXICAL:  # the product of flat posteriors would be pruned
                    posterior = simd_sqrt(forward_posterior * reverse_posterior)
                else:
                    posterior = forward_posterior * reverse_posterior
                simd_store(scratch, 0, posterior)
                mask = compare_greater(posterior, threshold)
                while mask:
                    lane = count_trailing_zeros(mask)
                    mask &= mask - 1
                    weight = int(scratch[lane] * 255 + 0.5)
                    links[link_count] = i << 20 | (j + lane - 1) << 8 | weight
                    link_count += 1
        link_starts[index + 1] = link_count


@compile_kernel
def count_links(
    corpus: FeaturizedCorpus,
    table: CountTable,
    level: int,
    pairs: np.ndarray,
    links: np.ndarray,
    link_starts: np.ndarray,
    multiplier: float,
) -> None:
    """Add the tokens and links of `pairs` to one level's counts. A `multiplier` of -1 undoes it."""
    rows = offset_pointer(table.rows, 2 * level * table.rows.shape[1])
    marginals = offset_pointer(table.marginals, 2 * level * table.rows.shape[1])
    keys, counts = offset_pointer(table.keys, 0), offset_pointer(table.counts, 0)
    source_forms = offset_pointer(corpus.forms, level)
    target_forms = offset_pointer(corpus.forms, corpus.target_offset * LEVELS + level)
    for index in range(len(pairs)):
        starts = offset_pointer(corpus.starts, 2 * pairs[index])
        source_tokens = offset_pointer(corpus.tokens, starts[0])
        target_tokens = offset_pointer(corpus.tokens, starts[1])
        for i in range(starts[1] - starts[0]):
            marginals[2 * source_forms[source_tokens[i] * LEVELS]] += multiplier
        for j in range(starts[2] - starts[1]):
            marginals[2 * target_forms[target_tokens[j] * LEVELS]] += multiplier
        marginals[0] += multiplier * (starts[2] - starts[0])
        marginals[1] += multiplier * (starts[1] - starts[0])
        for link_index in range(link_starts[index], link_starts[index + 1]):
            link = offset_pointer(links, link_index)[0]
            source_form = source_forms[source_tokens[link >> 20] * LEVELS]
            target_form = target_forms[target_tokens[link >> 8 & 4095] * LEVELS]
            amount = multiplier * (link & 255) / 256  # a binary fraction subtracts exactly
            add_count(rows, keys, counts, source_form, target_form, amount)
            marginals[2 * source_form + 1] += amount
            marginals[2 * target_form + 1] += amount


@compile_kernel
def count_jumps(
    corpus: FeaturizedCorpus, pairs: np.ndarray, expected_jumps: np.ndarray, counts: np.ndarray
) -> None:
    """Add to `counts` [side, 0 for the previous token's class or 1 for its own, class, jump]."""
    token_count = 0
    for index in range(2 * len(pairs)):
        side, previous_class = index & 1, 0
        sentence = 2 * pairs[index >> 1] + side
        side_counts = offset_pointer(counts, side * 2 * CLASS_COUNT * LANES)
        for token in range(corpus.starts[sentence], corpus.starts[sentence + 1]):
            word = corpus.tokens[token] + side * corpus.target_offset
            word_class = get_word_class(corpus.forms[word, LEVELS - 1])
            jump = simd_load(expected_jumps, token_count * LANES)
            for row in (previous_class, CLASS_COUNT + word_class):
                simd_store(side_counts, row * LANES, simd_load(side_counts, row * LANES) + jump)
            previous_class, token_count = word_class, token_count + 1
