"""Hard attention: gradient estimators for attending to a single position.

Xu et al. 2015 (arXiv 1502.03044) and Deng et al. 2018 (arXiv 1807.03756). `weights` [..., items]
is a distribution over positions, and a `likelihood` is log p(output | selected position). Each
loss has the shape [...] and is a surrogate: its gradient, not its value, is the estimator.
"""

import torch
from torch import Tensor


def _compute_clamped_log(weights: Tensor) -> Tensor:
    weights = weights.to(torch.promote_types(weights.dtype, torch.float32))
    return weights.clamp_min(torch.finfo(weights.dtype).tiny).log()


def sample(weights: Tensor) -> Tensor:
    """Sample a position [...] from each row of `weights`, by the Gumbel-max trick."""
    log_weights = _compute_clamped_log(weights.detach())
    return (log_weights - torch.empty_like(log_weights).exponential_().log()).argmax(-1)


def read(values: Tensor, positions: Tensor) -> Tensor:
    """Gather `values` [batch, items, size] at `positions` [batch, queries].

    Returns [batch, queries, size].
    """
    return values.gather(1, positions[..., None].expand(-1, -1, values.shape[-1]))


def exact_loss(weights: Tensor, likelihoods: Tensor) -> Tensor:
    """-log sum_j weight_j p(output | j), from `likelihoods` [..., items] for every position."""
    joint_log_probs = _compute_clamped_log(weights) + likelihoods
    return -torch.where(weights > 0, joint_log_probs, -1e30).logsumexp(-1)


def reinforce_loss(
    weights: Tensor,
    positions: Tensor,
    likelihood: Tensor,
    baseline: Tensor | float,
    reward_scale: float = 1.0,
    entropy_scale: float = 0.0,
) -> Tensor:
    """Policy gradient for the bound E[likelihood], with `positions` sampled from `weights`."""
    log_weights = _compute_clamped_log(weights)
    advantage = (likelihood - baseline).detach()
    entropy = -(weights * log_weights).sum(-1)
    sample_log_probs = log_weights.gather(-1, positions[..., None])[..., 0]
    return -likelihood - reward_scale * advantage * sample_log_probs - entropy_scale * entropy


def variational_loss(
    weights: Tensor,
    proposal: Tensor,
    positions: Tensor,
    likelihood: Tensor,
    baseline: Tensor | float,
) -> Tensor:
    """Surrogate for E[likelihood] - KL(proposal || weights), with `positions` from `proposal`."""
    log_ratios = _compute_clamped_log(proposal) - _compute_clamped_log(weights)
    divergence = (proposal * log_ratios).sum(-1)
    return reinforce_loss(proposal, positions, likelihood, baseline) + divergence


def compute_returns(rewards: Tensor, discount: float) -> Tensor:
    """Return the discounted sum of `rewards` [..., steps] from each step onwards."""
    steps = torch.arange(rewards.shape[-1], device=rewards.device)
    discounts = (discount ** (steps[:, None] - steps).clamp_min(0)).tril()
    return (rewards[..., None] * discounts).sum(-2)
