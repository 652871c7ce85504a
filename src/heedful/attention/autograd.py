"""The type of the `ctx` argument of a `torch.autograd.Function`, which PyTorch leaves untyped."""

from typing import Protocol

from torch import Tensor


class AutogradContext(Protocol):
    @property
    def saved_tensors(self) -> tuple[Tensor, ...]: ...

    @property
    def needs_input_grad(self) -> tuple[bool, ...]: ...

    def save_for_backward(self, *tensors: Tensor) -> None: ...

    def set_materialize_grads(self, value: bool) -> None: ...
