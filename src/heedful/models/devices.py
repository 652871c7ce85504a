"""Device selection and floating-point precision."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter

import numpy as np
import torch
from torch import nn

from heedful.errors import HeedfulError, UsageError, format_option

_CUDNN_MODULES = nn.RNNBase, nn.Conv1d, nn.Conv2d


def select_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device `name`. The default is this process's GPU if there is one, or the CPU."""
    name = str(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    if not (match := re.fullmatch(r"cpu|cuda(?::(\d+))?", name)):
        raise UsageError(f"{format_option('device', name)}: expected cpu, cuda or cuda:N")
    if name == "cpu":
        # After a block this large is freed, glibc reuses smaller ones instead of mapping each anew.
        np.empty(31 << 20, np.uint8)
        return torch.device("cpu")
    gpu_count = torch.cuda.device_count()
    if match[1] is None and gpu_count:
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % gpu_count)
    if int(match[1] or 0) >= gpu_count:
        raise HeedfulError(
            f"{format_option('device', name)}: no such device; PyTorch finds {gpu_count} GPUs"
        )
    return torch.device(name)


def has_native_bf16(device: torch.device) -> bool:
    """Return whether bf16 is faster than fp32. Emulated bf16 is many times slower."""
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        and _onednn_allows_bf16()
    )


def _onednn_allows_bf16() -> bool:
    """Private, but no public call reflects ONEDNN_MAX_CPU_ISA, under which bf16 is emulated."""
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Run cuDNN in fp32. TF32 rounds to 10 bits, so a score would depend on its batch."""
    backends = attrgetter("conv", "rnn")(torch.backends.cudnn)
    with ExitStack() as stack:
        for backend in backends:
            stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        yield


def move_network[NetworkT: nn.Module](network: NetworkT, device: torch.device) -> NetworkT:
    """Move `network` for inference. On a GPU, TF32 is disabled only while its layers run."""
    if device.type == "cuda":
        for module in network.modules():
            if isinstance(module, _CUDNN_MODULES):
                module.forward = disable_tf32()(module.forward)  # type: ignore[method-assign]
    return network.to(device)
