"""AdamW, and optionally Muon (Jordan et al. 2024) for the weight matrices of linear layers.

The classes of `torch.optim` import the compiler, which adds over half to PyTorch's import time,
so `apply_adamw` calls the functional form.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from heedful.training.config import OptimizerConfig

MAX_GRADIENT_NORM = 1.0
_MOMENTUM = 0.9
_MUON_UPDATE_RMS = 0.3  # Adam's update has a root mean square of at most 1
_MUON_MIN_DIMENSION = 16
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
_NEWTON_SCHULZ_STEPS = 4


class Optimizer:
    """`state` maps `exp_avg.NAME`, `exp_avg_sq.NAME` and `step.NAME` to a parameter's tensors."""

    def __init__(self, network: nn.Module, config: OptimizerConfig, use_bf16: bool) -> None:
        self.parameters: dict[str, Tensor] = dict(network.named_parameters())
        self.weight_decay = config.weight_decay
        self.muon_dtype = torch.bfloat16 if use_bf16 else torch.float32
        self.state: dict[str, Tensor] = {}
        self.adamw_names: list[str] = []
        self.muon_names_by_shape: dict[torch.Size, list[str]] = defaultdict(list)
        linear_weight_names = {
            f"{module_name}.weight"
            for module_name, module in network.named_modules()
            if config.use_muon and isinstance(module, nn.Linear)
        }
        for name, parameter in self.parameters.items():
            self.state[f"exp_avg.{name}"] = torch.zeros_like(parameter)
            if name in linear_weight_names and min(parameter.shape) >= _MUON_MIN_DIMENSION:
                self.muon_names_by_shape[parameter.shape].append(name)
            else:
                self.adamw_names.append(name)
                self.state[f"exp_avg_sq.{name}"] = torch.zeros_like(parameter)
                self.state[f"step.{name}"] = parameter.new_zeros(())

    @torch.no_grad()
    def step(self, learning_rate: float) -> bool:
        """Apply and clear the gradients. If one is not finite, update nothing and return False."""
        gradients = {
            name: parameter.grad
            for name, parameter in self.parameters.items()
            if parameter.grad is not None
        }
        gradient_norm = nn.utils.get_total_norm(list(gradients.values()), foreach=True)
        for parameter in self.parameters.values():
            parameter.grad = None
        if not gradient_norm.isfinite():
            return False
        if names := [name for name in self.adamw_names if name in gradients]:
            self._apply_adamw(names, gradients, gradient_norm, learning_rate)
        for group_names in self.muon_names_by_shape.values():
            if names := [name for name in group_names if name in gradients]:
                self._apply_muon(names, gradients, learning_rate)
        return True

    def _apply_adamw(
        self,
        names: list[str],
        gradients: dict[str, Tensor],
        gradient_norm: Tensor,
        learning_rate: float,
    ) -> None:
        exp_avgs, exp_avg_sqs, steps = (
            [self.state[f"{prefix}.{name}"] for name in names]
            for prefix in ("exp_avg", "exp_avg_sq", "step")
        )
        apply_adamw(
            [self.parameters[name] for name in names], [gradients[name] for name in names],
            exp_avgs, exp_avg_sqs, steps, learning_rate, self.weight_decay,
            (gradient_norm / MAX_GRADIENT_NORM).clamp_min(1),
        )  # fmt: skip

    def _apply_muon(
        self, names: list[str], gradients: dict[str, Tensor], learning_rate: float
    ) -> None:
        """Update matrices of one shape together, with Nesterov momentum."""
        weights = [self.parameters[name] for name in names]
        updates = weights[0].new_empty(len(weights), *weights[0].shape, dtype=self.muon_dtype)
        for update, name in zip(updates, names, strict=True):
            momentum = self.state[f"exp_avg.{name}"].lerp_(gradients[name], 1 - _MOMENTUM)
            update.copy_(gradients[name].lerp_(momentum, _MOMENTUM))
        for weight, update in zip(weights, orthogonalize_updates(updates).float(), strict=True):
            weight.mul_(1 - learning_rate * self.weight_decay).add_(
                update, alpha=-learning_rate * _MUON_UPDATE_RMS * max(weight.shape) ** 0.5
            )


def apply_adamw(
    parameters: list[Tensor],
    gradients: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    steps: list[Tensor],
    learning_rate: float,
    weight_decay: float,
    gradient_divisor: Tensor | None = None,
) -> None:
    adam(
        parameters, gradients, exp_avgs, exp_avg_sqs, [], steps, fused=True,
        grad_scale=gradient_divisor, amsgrad=False, beta1=_MOMENTUM, beta2=0.98, lr=learning_rate,
        weight_decay=weight_decay, eps=1e-9, maximize=False, decoupled_weight_decay=True,
    )  # fmt: skip


def orthogonalize_updates(updates: Tensor) -> Tensor:
    """Bring the singular values of each matrix of `updates` [count, rows, columns] near 1."""
    is_tall = updates.shape[1] > updates.shape[2]
    gram = updates.mT @ updates if is_tall else updates @ updates.mT
    # The norm of a tiny gradient underflows; without this floor, the iteration would diverge.
    gram_norm = gram.float().norm(dim=(1, 2), keepdim=True) + 1e-16
    gram = gram * (1 / gram_norm).to(updates.dtype)
    updates = updates * gram_norm.rsqrt().to(updates.dtype)
    constant, linear, quadratic = _NEWTON_SCHULZ_COEFFICIENTS
    for iteration in range(_NEWTON_SCHULZ_STEPS):
        if iteration:
            gram = updates.mT @ updates if is_tall else updates @ updates.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=linear, alpha=quadratic)
        polynomial.diagonal(dim1=1, dim2=2).add_(constant)
        updates = updates @ polynomial if is_tall else polynomial @ updates
    return updates
