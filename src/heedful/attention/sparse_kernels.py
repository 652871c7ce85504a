"""CPU kernels for sparsemax and 1.5-entmax that do not sort.

Newton's method approaches the threshold from below. The threshold of any subset of a row is a
lower bound, so a long row is viewed as a matrix: its column maxima give a tight bound, and only
the few scores above that bound enter the final iteration.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from heedful.jit import compile_reduction_kernel, map_in_threads

_MIN_PARALLEL_ELEMENTS = 1 << 21

type _RowKernel = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]


def compute_weights(scores: Tensor, alpha: float) -> Tensor:
    """Return alpha-entmax over the last axis, for `alpha` 1.5 or 2."""
    width = scores.shape[-1]
    column_count = min(width, 64 if width < 4096 else 256)
    workspace = scores.new_empty(*scores.shape[:-1], column_count)
    return _run_kernel(_compute_row_weights, scores, workspace, alpha)


def compute_gradient(weights: Tensor, grad: Tensor, alpha: float) -> Tensor:
    """Return the gradient of the scores, from `weights` and their gradient `grad`."""
    return _run_kernel(_compute_row_gradients, weights, grad, alpha)


def _run_kernel(kernel: _RowKernel, inputs: Tensor, auxiliary: Tensor, alpha: float) -> Tensor:
    output = inputs.new_empty(inputs.shape)
    arrays = [
        tensor.detach().contiguous().view(-1, tensor.shape[-1]).numpy()
        for tensor in (inputs, auxiliary, output)
    ]
    thread_count = torch.get_num_threads() if output.numel() > _MIN_PARALLEL_ELEMENTS else 1
    chunks = zip(*(np.array_split(array, thread_count) for array in arrays), strict=True)
    # Passed in the input's dtype, because a literal in a kernel would promote its loops to fp64.
    constants = np.array([0, 1, alpha - 1, 8 * torch.finfo(output.dtype).eps], arrays[0].dtype)
    map_in_threads(
        lambda chunk: kernel(chunk[0], chunk[1], chunk[2], constants), chunks, thread_count
    )
    return output


@compile_reduction_kernel
def _solve_threshold(scores: np.ndarray, tau: float, constants: np.ndarray) -> float:
    """Refine the lower bound `tau` until the weights of `scores` sum to 1."""
    zero, unit, scale, tolerance = constants[0], constants[1], constants[2], constants[3]
    while True:
        support_size, gap_sum, square_sum = zero, zero, zero
        for index in range(len(scores)):
            gap = scores[index] - tau
            gap = gap if gap > zero else zero
            support_size += unit if gap > zero else zero
            gap_sum += gap
            square_sum += gap * gap
        if scale == unit:
            step = (gap_sum - unit) / support_size
        else:
            # Solve for the norm of the gaps, which is nearly linear in tau, unlike its square.
            step = (square_sum - np.sqrt(square_sum)) / gap_sum
        tau += step
        if not step > -tau * tolerance:
            return tau


@compile_reduction_kernel
def _compute_row_weights(
    scores: np.ndarray, workspace: np.ndarray, output: np.ndarray, constants: np.ndarray
) -> None:
    zero, unit, scale = constants[0], constants[1], constants[2]
    width, column_count = scores.shape[1], workspace.shape[1]
    for row_index in range(len(scores)):
        row, output_row, maxima = scores[row_index], output[row_index], workspace[0]
        for index in range(column_count):
            maxima[index] = row[index]
        for start in range(column_count, width, column_count):
            chunk = row[start : start + column_count]
            for index in range(len(chunk)):
                score, maximum = chunk[index], maxima[index]
                maxima[index] = score if (score > maximum) | (score != score) else maximum
        row_max = row[0]
        for maximum in maxima:
            row_max = maximum if (maximum > row_max) | (maximum != maximum) else row_max
        if not math.isfinite(row_max):
            # A fully masked row gives zeros; +inf and NaN give NaN.
            for index in range(width):
                output_row[index] = zero if row_max < 0 else row_max - row_max
            continue
        for index in range(column_count):
            maxima[index] = (maxima[index] - row_max) * scale
        tau = _solve_threshold(maxima, -unit, constants)
        if width > column_count:
            # Collect the scores above the bound, using the output row as a buffer.
            candidate_count = 0
            for column in range(column_count):
                if maxima[column] > tau:
                    for index in range(column, width, column_count):
                        score = (row[index] - row_max) * scale
                        output_row[candidate_count] = score
                        candidate_count += score > tau
            tau = _solve_threshold(output_row[:candidate_count], tau, constants)
        for index in range(width):
            gap = (row[index] - row_max) * scale - tau
            gap = gap if gap > zero else zero
            output_row[index] = gap if scale == unit else gap * gap


@compile_reduction_kernel
def _compute_row_gradients(
    weights: np.ndarray, grads: np.ndarray, output: np.ndarray, constants: np.ndarray
) -> None:
    zero, unit, scale = constants[0], constants[1], constants[2]
    for row_index in range(len(weights)):
        row, row_grads, slopes = weights[row_index], grads[row_index], output[row_index]
        slope_sum, weighted_sum = zero, zero
        for index in range(len(row)):
            weight, grad = row[index], row_grads[index]
            slope = (unit if weight > zero else zero) if scale == unit else np.sqrt(weight)
            slopes[index] = slope
            slope_sum += slope
            weighted_sum += slope * (grad if weight > zero else zero)
        mean_grad = weighted_sum / slope_sum
        for index in range(len(row)):
            slope, grad = slopes[index], row_grads[index]
            slopes[index] = slope * (grad - mean_grad) if slope > zero else zero
