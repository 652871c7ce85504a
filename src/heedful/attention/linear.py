"""Faster replacements for `functional.linear` and `nn.Linear`.

On x86, PyTorch dispatches fp32 matrix products to MKL, which on AMD processors runs at half the
speed of the oneDNN library that PyTorch also ships. Large products are dispatched to oneDNN here.
In a recurrent loop, `defer_weight_gradients` also merges the per-step weight gradients into one
product.
"""

import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.autograd import AutogradContext

ROW_MULTIPLE = 32  # oneDNN compiles a kernel per shape, so row counts are padded to a multiple

_HAS_ONEDNN = (
    platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
)
_MIN_ONEDNN_WEIGHT_ELEMENTS = 1 << 14

# The input and the output gradient of each application of one weight.
type _GradientTerms = list[tuple[Tensor, Tensor]]

# Inside `defer_weight_gradients`, maps each weight to its proxy and its gradient terms.
_deferred_weights: ContextVar[dict[Tensor, tuple[Tensor, _GradientTerms]] | None] = ContextVar(
    "deferred_weights", default=None
)


def to_autocast_dtype(tensor: Tensor) -> Tensor:
    """Cast to the autocast dtype if autocast is enabled, so later sums do not promote to fp32."""
    device_type = tensor.device.type
    if (
        torch.amp.is_autocast_available(device_type)
        and torch.is_autocast_enabled(device_type)
        and tensor.dtype != torch.float64
    ):
        return tensor.to(torch.get_autocast_dtype(device_type))
    return tensor


def _should_use_onednn(inputs: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and inputs.is_cpu
        and inputs.dtype == weight.dtype == torch.float32
        and 2 * inputs.numel() >= ROW_MULTIPLE * inputs.shape[-1]
        and weight.numel() >= _MIN_ONEDNN_WEIGHT_ELEMENTS
        and not torch.is_autocast_enabled("cpu")
    )


def _is_tracing() -> bool:
    """Whether `torch.compile` or a `torch.func` transform is active.

    Neither supports the oneDNN operator. PyTorch has no public test for the transforms.
    """
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def multiply_matrices(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs` [rows, in] times the transpose of `weight` [out, in]. Not differentiable.

    This is the only caller of PyTorch's private oneDNN operator.
    """
    if not _should_use_onednn(inputs, weight):
        return functional.linear(inputs, weight, bias)
    row_count = len(inputs)
    if row_count % ROW_MULTIPLE:
        inputs = functional.pad(inputs, (0, 0, 0, -row_count % ROW_MULTIPLE))
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")[:row_count]


class _LinearContext(AutogradContext, Protocol):
    gradient_terms: _GradientTerms | None


class _LinearFunction(torch.autograd.Function):
    """A linear map that, given `gradient_terms`, appends to it instead of computing dL/dW."""

    @staticmethod
    def forward(
        ctx: _LinearContext,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        gradient_terms: _GradientTerms | None,
    ) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.gradient_terms = gradient_terms
        return multiply_matrices(inputs, weight, bias).detach()

    @staticmethod
    def backward(ctx: _LinearContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        creates_graph = torch.is_grad_enabled()
        weight_grad = None
        if ctx.gradient_terms is None or creates_graph:
            weight_grad = grad.T @ inputs if ctx.needs_input_grad[1] else None
        else:
            ctx.gradient_terms.append((inputs.detach(), grad))
        input_grad = grad @ weight if creates_graph else multiply_matrices(grad, weight.T)
        return input_grad, weight_grad, grad.sum(0) if ctx.needs_input_grad[2] else None, None


class _WeightProxyFunction(torch.autograd.Function):
    """The identity on a weight. Its backward runs after that of every use, and sums their terms."""

    @staticmethod
    def forward(ctx: _LinearContext, weight: Tensor, gradient_terms: _GradientTerms) -> Tensor:
        ctx.gradient_terms = gradient_terms
        ctx.set_materialize_grads(False)
        return to_autocast_dtype(weight).detach()

    @staticmethod
    def backward(ctx: _LinearContext, grad: Tensor | None) -> tuple[Tensor | None, None]:
        if ctx.gradient_terms:
            inputs, output_grads = map(torch.cat, zip(*ctx.gradient_terms, strict=True))
            ctx.gradient_terms.clear()
            grad = output_grads.T @ inputs
        return grad, None


@contextmanager
def _track_deferred_weights() -> Iterator[None]:
    token = _deferred_weights.set({})
    try:
        yield
    finally:
        _deferred_weights.reset(token)


def defer_weight_gradients() -> AbstractContextManager[None]:
    """Return a context in which `apply_linear` computes one gradient per weight, for all calls."""
    return nullcontext() if torch.compiler.is_compiling() else _track_deferred_weights()


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Equivalent to `functional.linear`."""
    if _is_tracing():
        return functional.linear(inputs, weight, bias)
    gradient_terms, deferred_weights = None, _deferred_weights.get()
    if deferred_weights is not None and weight.requires_grad and torch.is_grad_enabled():
        if weight not in deferred_weights:
            new_terms: _GradientTerms = []
            deferred_weights[weight] = _WeightProxyFunction.apply(weight, new_terms), new_terms
        weight, gradient_terms = deferred_weights[weight]
        inputs = to_autocast_dtype(inputs)
    elif not _should_use_onednn(inputs, weight):
        return functional.linear(inputs, weight, bias)
    rows = inputs.flatten(0, -2)
    if torch.is_grad_enabled():
        outputs = _LinearFunction.apply(rows, weight, bias, gradient_terms)
    else:
        outputs = multiply_matrices(rows, weight, bias)
    return outputs if inputs.dim() == 2 else outputs.unflatten(0, inputs.shape[:-1])


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return apply_linear(input, self.weight, self.bias)
