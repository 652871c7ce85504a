"""Normalisers that map scores to weights: softmax and its sparse generalisations.

alpha-entmax (Peters, Niculae and Martins 2019) is the distribution p that maximises

    p . scores + sum_j (p_j - p_j^alpha) / (alpha (alpha - 1))

which is p = max((alpha - 1) scores - tau, 0)^(1 / (alpha - 1)) for the threshold tau that makes it
sum to one. alpha = 1 is softmax, and alpha = 2 is sparsemax (Martins and Astudillo 2016).

In every function, a score of -inf gets weight zero, and a row that is entirely -inf gives zeros
with finite gradients.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from heedful.attention.autograd import AutogradContext
from heedful.errors import validate_choice
lazy from heedful.attention import sparse_kernels

Normalizer = Callable[[Tensor], Tensor]


def softmax(scores: Tensor, dim: int = -1) -> Tensor:
    """`torch.softmax`, except that a fully masked row gives zeros instead of NaN."""
    if not scores.numel():
        return scores.clone()
    min_value = torch.finfo(scores.dtype).min
    return scores.clamp_min(min_value).softmax(dim) * (scores.amax(dim, keepdim=True) > -torch.inf)


def sparsemax(scores: Tensor, dim: int = -1) -> Tensor:
    """The Euclidean projection of `scores` onto the probability simplex."""
    return entmax(scores, 2.0, dim)


def entmax15(scores: Tensor, dim: int = -1) -> Tensor:
    """`entmax` with alpha = 1.5."""
    return entmax(scores, 1.5, dim)


def entmax(scores: Tensor, alpha: float = 1.5, dim: int = -1) -> Tensor:
    """alpha-entmax for `alpha` >= 1. A larger `alpha` gives sparser weights."""
    if not 1 <= alpha < torch.inf:
        raise ValueError(f"alpha must be at least 1, not {alpha}")
    if alpha == 1 or not scores.numel():
        return softmax(scores, dim)
    promoted = scores.to(torch.promote_types(scores.dtype, torch.float32))
    weights = _EntmaxFunction.apply(promoted.movedim(dim, -1), float(alpha)).movedim(-1, dim)
    return weights.to(scores.dtype) if scores.is_floating_point() else weights


def _has_kernel(tensor: Tensor, alpha: float) -> bool:
    return not torch.compiler.is_compiling() and tensor.is_cpu and alpha in (1.5, 2.0)


class _EntmaxContext(AutogradContext, Protocol):
    alpha: float


class _EntmaxFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: _EntmaxContext, scores: Tensor, alpha: float) -> Tensor:
        if _has_kernel(scores, alpha):
            weights = sparse_kernels.compute_weights(scores, alpha)
        else:
            weights = _solve_by_bisection(scores, alpha)
        ctx.save_for_backward(weights)
        ctx.alpha = alpha
        return weights

    @staticmethod
    def backward(ctx: _EntmaxContext, grad: Tensor) -> tuple[Tensor, None]:
        [weights] = ctx.saved_tensors
        if _has_kernel(weights, ctx.alpha) and not torch.is_grad_enabled():
            return sparse_kernels.compute_gradient(weights, grad, ctx.alpha), None
        support = weights > 0
        slopes = torch.where(support, weights, 1) ** (2 - ctx.alpha) * support
        grad = torch.where(support, grad, 0) * slopes
        slope_sums = slopes.sum(-1, keepdim=True).clamp_min(torch.finfo(slopes.dtype).tiny)
        return grad - slopes * (grad.sum(-1, keepdim=True) / slope_sums), None


def _solve_by_bisection(scores: Tensor, alpha: float) -> Tensor:
    """Bisect on (tau + 1) / (alpha - 1), which stays well conditioned as alpha approaches 1."""
    max_scores = scores.amax(-1, keepdim=True).clamp_min(torch.finfo(scores.dtype).min)
    scores, power = scores - max_scores, alpha - 1

    def compute_weights(threshold: Tensor) -> Tensor:
        return ((power * (scores - threshold)).clamp_min(-1).log1p() / power).exp()

    lower_bound, step = torch.zeros_like(max_scores), (1 - scores.shape[-1] ** -power) / power
    for _ in range(56 if scores.dtype == torch.float64 else 26):
        step /= 2
        midpoint = lower_bound + step
        is_below_root = compute_weights(midpoint).sum(-1, keepdim=True) >= 1
        lower_bound = torch.where(is_below_root, midpoint, lower_bound)
    weights = compute_weights(lower_bound)
    return weights / weights.sum(-1, keepdim=True).clamp_min(0.5)


def sparsemax_loss(
    scores: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """The loss whose gradient is sparsemax(scores) - target, for `scores` [..., classes].

    `target` holds class indices [...] or distributions [..., classes]. Labels equal to
    `ignore_index` and all-zero distributions have zero loss, and are excluded from the mean.
    """
    validate_choice("reduction", reduction, ("mean", "sum", "none"))
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    if target.shape == scores.shape:
        target = target.to(scores.dtype)
    else:
        is_labeled = (target != ignore_index)[..., None]
        class_indices = target[..., None].long() * is_labeled
        target = torch.zeros_like(scores).scatter(-1, class_indices, is_labeled.to(scores.dtype))
    has_target = target.sum(-1, keepdim=True) > 0
    weights = torch.where(has_target, sparsemax(scores.detach()), 0)
    error = weights - target
    shifted = torch.where(error != 0, scores - scores.detach().amax(-1, keepdim=True), 0)
    losses = (error * shifted + (target.square() - weights.square()) / 2).sum(-1)
    if reduction == "none":
        return losses
    return losses.sum() / (has_target.sum().clamp_min(1) if reduction == "mean" else 1)
