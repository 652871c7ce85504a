"""Forward-backward for one direction of one pair (Vogel, Ney and Tillmann 1996).

Each observation j, a token of the generated side, links to a state i, a position on the other side,
or to nothing:

    link to i, when the last link was at k:   (jump_j[i - k] + jump_j[uniform] / I) * emission[j, i]
    no link, and the last link stays at k:    null[j]

State 0 is the start of the sentence, and a final jump goes to I + 1, its end. A jump vector has the
distances -7 to 7, then the probability of a uniformly distributed jump, so a step is linear in I.

Matrices have a row for each j and a column for each i, both counted from 1, in rows of
`get_stride(I)` floats. Column 0 and the columns past I hold zeros.
"""

import numpy as np

from heedful.alignment.simd import (
    LANES,
    Pointer,
    Vector,
    offset_pointer,
    reduce_sum,
    simd_fma,
    simd_load,
    simd_splat,
    simd_store,
)
from heedful.jit import compile_helper, compile_inline

MAX_JUMP = 7
UNIFORM_JUMP_LANE = 15


@compile_inline
def get_padded_width(length: int) -> int:
    """Return the number of computed columns: `length + 1`, rounded up to whole vectors."""
    return (length + LANES) & -LANES


@compile_inline
def get_stride(length: int) -> int:
    """An extra vector of zeros lets `_convolve_jumps` read past either end of a row."""
    return get_padded_width(length) + LANES


@compile_inline
def _convolve_jumps(row: Pointer[float], jump: Pointer[float], sign: int, bias: float) -> Vector:
    """For 16 positions p, return `bias` + the sum over d of jump[d] * row[p + sign * d]."""
    sum0, sum1, sum2 = simd_splat(bias), simd_splat(0.0), simd_splat(0.0)
    for distance in range(-MAX_JUMP, MAX_JUMP, 3):
        lane = distance + MAX_JUMP
        sum0 = simd_fma(jump[lane], simd_load(row, sign * distance), sum0)
        sum1 = simd_fma(jump[lane + 1], simd_load(row, sign * (distance + 1)), sum1)
        sum2 = simd_fma(jump[lane + 2], simd_load(row, sign * (distance + 2)), sum2)
    return sum0 + sum1 + sum2


@compile_helper
def run_forward_backward(
    state_count: int,
    observation_count: int,
    emissions: Pointer[float],
    null_weights: Pointer[float],
    jumps: Pointer[float],
    posteriors: Pointer[float],
    alphas: Pointer[float],
    scratch: Pointer[float],
    expected_jumps: Pointer[float],
    should_count_jumps: bool,
) -> Pointer[float]:
    """Fill `posteriors`, and if `should_count_jumps`, a vector of `expected_jumps` for each token.

    Returns the scaling factors: at j, the reciprocal of the weight of token j given its prefix.
    `jumps` has a vector for each j from 1, and one for the end. `alphas` is a workspace matrix.
    """
    width, stride = get_padded_width(state_count), get_stride(state_count)
    uniform = np.float32(1.0 / state_count)
    betas, weighted_betas = offset_pointer(scratch, LANES), offset_pointer(scratch, LANES + stride)
    scales = offset_pointer(scratch, 3 * stride)
    for i in range(-LANES, stride, LANES):
        simd_store(alphas, i, 0.0)
        simd_store(weighted_betas, i, 0.0)
    alphas[0] = 1.0
    scale = scales[0] = np.float32(1.0)
    for j in range(1, observation_count + 1):
        previous, jump = offset_pointer(alphas, (j - 1) * stride), offset_pointer(jumps, j * LANES)
        mass = simd_splat(0.0)
        bias = jump[UNIFORM_JUMP_LANE] * uniform / scale
        for i in range(0, width, LANES):
            transition = _convolve_jumps(offset_pointer(previous, i), jump, -1, bias)
            linked = transition * (simd_load(emissions, j * stride + i) * scale)
            alpha = simd_fma(simd_load(previous, i), null_weights[j] * scale, linked)
            simd_store(posteriors, j * stride + i, linked)
            simd_store(previous, stride + i, alpha)
            mass = mass + alpha
        simd_store(previous, stride + width, 0.0)
        scale = scales[j] = np.float32(1.0) / reduce_sum(mass)

    jump, mass = offset_pointer(jumps, (observation_count + 1) * LANES), simd_splat(0.0)
    weighted_betas[state_count + 1] = 1.0
    for i in range(0, width, LANES):
        final_beta = _convolve_jumps(
            offset_pointer(weighted_betas, i), jump, 1, jump[UNIFORM_JUMP_LANE] * uniform
        )
        simd_store(betas, i, final_beta)
        mass = simd_fma(final_beta, simd_load(alphas, observation_count * stride + i), mass)
    weighted_betas[state_count + 1] = 0.0
    scale = np.float32(1.0) / reduce_sum(mass)
    for i in range(0, width, LANES):
        simd_store(betas, i, simd_load(betas, i) * scale)

    for j in range(observation_count, 0, -1):
        jump, scale, mass = offset_pointer(jumps, j * LANES), scales[j - 1], simd_splat(0.0)
        for i in range(0, width, LANES):
            beta = simd_load(betas, i)
            simd_store(posteriors, j * stride + i, simd_load(posteriors, j * stride + i) * beta)
            weighted_beta = simd_load(emissions, j * stride + i) * scale * beta
            simd_store(weighted_betas, i, weighted_beta)
            mass = mass + weighted_beta
        bias = jump[UNIFORM_JUMP_LANE] * uniform * reduce_sum(mass)
        for i in range(0, width, LANES):
            transition = _convolve_jumps(offset_pointer(weighted_betas, i), jump, 1, bias)
            simd_store(betas, i, simd_fma(simd_load(betas, i), null_weights[j] * scale, transition))
        if should_count_jumps:
            mass = simd_splat(0.0)
            for i in range(state_count + 1):
                destinations = simd_load(weighted_betas, i - MAX_JUMP)
                mass = simd_fma(alphas[(j - 1) * stride + i], destinations, mass)
            simd_store(expected_jumps, (j - 1) * LANES, mass * simd_load(jump, 0))
            expected_jumps[(j - 1) * LANES + UNIFORM_JUMP_LANE] = bias / scale
    return scales
