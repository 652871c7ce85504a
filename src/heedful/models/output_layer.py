"""The output projection fused with cross-entropy: the largest product in a small model."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful.attention.autograd import AutogradContext
from heedful.attention.linear import ROW_MULTIPLE, multiply_matrices, to_autocast_dtype

SAMPLED_VOCAB_SIZE = 2048  # the same for each batch, so that the products keep their shape
_FREQUENT_TOKEN_COUNT = 768
_MIN_RANDOM_TOKEN_COUNT = 256


class _CrossEntropyFunction(torch.autograd.Function):
    """Converts the probabilities to the logits' gradient in place, without a full log-softmax."""

    @staticmethod
    def forward(
        ctx: AutogradContext,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        target_ids: Tensor,
        label_smoothing: float,
    ) -> Tensor:
        dtype, rows = features.dtype, torch.arange(len(features), device=features.device)
        weight, uniform_prob = weight.to(dtype), label_smoothing / len(weight)
        features = functional.pad(features, (0, 0, 0, -len(features) % ROW_MULTIPLE))
        logit_grads = multiply_matrices(features, weight, bias.to(dtype)).softmax(-1)
        target_probs = logit_grads[rows, target_ids].to(bias.dtype)
        if label_smoothing:
            logit_grads -= uniform_prob
        target_grads = target_probs - (1 - label_smoothing) - uniform_prob
        logit_grads[rows, target_ids] = target_grads.to(dtype)
        ctx.save_for_backward(features, weight, logit_grads)
        return -target_probs.clamp_min(1e-30).log()

    @staticmethod
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, logit_grads = ctx.saved_tensors
        scale = functional.pad(grad.to(features.dtype), (0, len(features) - len(grad)))[:, None]
        feature_grad = (multiply_matrices(logit_grads, weight.T) * scale)[: len(grad)]
        weight_grad = logit_grads.T @ (features * scale) if ctx.needs_input_grad[1] else None
        return feature_grad, weight_grad, (scale.T @ logit_grads)[0], None, None


def cross_entropy(
    features: Tensor, weight: Tensor, bias: Tensor, target_ids: Tensor, label_smoothing: float = 0.0
) -> Tensor:
    """Return the loss [tokens] of `features` [tokens, size] under `weight` [vocabulary, size].

    `label_smoothing` affects only the gradient: the value is the negative log-likelihood.
    """
    features = to_autocast_dtype(features)
    with torch.autocast(features.device.type, enabled=False):
        return _CrossEntropyFunction.apply(features, weight, bias, target_ids, label_smoothing)


def estimate_cross_entropy(
    features: Tensor, weight: Tensor, bias: Tensor, target_ids: Tensor
) -> Tensor:
    """Estimate `cross_entropy` from part of the vocabulary (Jean et al. 2015, arXiv 1412.2007).

    The targets and the likeliest tokens are exact, and a uniform sample stands for all others.
    """
    is_exact = torch.zeros_like(bias, dtype=torch.bool)
    mean_logits = bias + weight @ features.detach().mean(0).to(weight.dtype)
    is_exact[mean_logits.topk(_FREQUENT_TOKEN_COUNT).indices] = is_exact[target_ids] = True
    exact_ids, other_ids = is_exact.nonzero()[:, 0], (~is_exact).nonzero()[:, 0]
    random_count = max(SAMPLED_VOCAB_SIZE - len(exact_ids), _MIN_RANDOM_TOKEN_COUNT)
    random_ids = other_ids[torch.randperm(len(other_ids))[:random_count]]
    token_ids = torch.cat([exact_ids, random_ids])
    log_weight = math.log(max(len(other_ids), 1) / max(len(random_ids), 1))
    sampled_bias = bias[token_ids] + log_weight * ~is_exact[token_ids]
    sampled_targets = is_exact.cumsum(0)[target_ids] - 1
    return cross_entropy(features, weight.index_select(0, token_ids), sampled_bias, sampled_targets)


def init_bias_from_counts(bias: Tensor, counts: np.ndarray) -> None:
    """Set the output `bias` to the smoothed unigram log-probabilities of the token `counts`."""
    bias.detach().copy_(torch.from_numpy(np.log((counts + 0.1) / (counts + 0.1).sum())))
