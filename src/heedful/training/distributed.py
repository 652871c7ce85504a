"""The device of a training run, and its other processes under `torchrun`."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from heedful.errors import HeedfulError
from heedful.models.devices import disable_tf32, select_device
from heedful.training.fingerprint import compute_checksum


@dataclass(frozen=True)
class DeviceContext:
    device: torch.device
    use_bf16: bool = False
    rank: int = 0
    world_size: int = 1

    def estimate_speed(self) -> float:
        """Return the relative training speed, where two cores with native bf16 are 1.

        It is not measured, so that the same command on the same machine selects the same model.
        """
        cpu_speed = (torch.get_num_threads() / 2) ** 0.7 * (1.0 if self.use_bf16 else 0.5)
        [speed] = self.all_reduce_max(8.0 if self.device.type == "cuda" else cpu_speed)
        return speed * self.world_size**0.7

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bf16)

    def seed_generators(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value over all processes."""
        if self.world_size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def is_equal_on_all_ranks(self, value: str) -> bool:
        checksum = compute_checksum([value])
        maximum, negated_minimum = self.all_reduce_max(checksum, -checksum)
        return maximum == -negated_minimum

    @contextmanager
    def propagate_errors(self) -> Iterator[None]:
        """If the block raises `HeedfulError` in any process, raise one in every process."""
        try:
            yield
        except HeedfulError:
            self.all_reduce_max(self.rank)
            raise
        if (failed_rank := self.all_reduce_max(-1)[0]) >= 0:
            raise HeedfulError(f"training stopped because rank {failed_rank:.0f} failed")


@contextmanager
def create_device_context(device_name: str | None, deterministic: bool) -> Iterator[DeviceContext]:
    """Set PyTorch up for training, and restore the caller's settings and generators afterwards."""
    device = select_device(device_name)
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.enter_context(torch.enable_grad())
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(disable_tf32())
            if deterministic:
                stack.enter_context(_use_deterministic_algorithms())
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            yield DeviceContext(device)
            return
        if not distributed.is_initialized():
            distributed.init_process_group(select_backend(device, device_name))
            stack.callback(distributed.destroy_process_group)
        yield DeviceContext(device, False, distributed.get_rank(), distributed.get_world_size())
        distributed.barrier()  # no process loads the model before rank 0 has saved it


def select_backend(device: torch.device, device_name: str | None) -> str:
    """Return NCCL if each process has its own GPU. It refuses a shared one, which Gloo allows."""
    available_gpu_count = 1 if ":" in (device_name or "") else torch.cuda.device_count()
    has_own_gpu = int(os.environ.get("LOCAL_WORLD_SIZE", "1")) <= available_gpu_count
    return "nccl" if device.type == "cuda" and has_own_gpu else "gloo"


@contextmanager
def _use_deterministic_algorithms() -> Iterator[None]:
    """Prefer deterministic GPU kernels, and silently allow operations that have none."""
    previous_mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*[dD]eterministic")
            yield
    finally:
        torch.set_deterministic_debug_mode(previous_mode)
