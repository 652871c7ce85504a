"""Conversion between networks and the safetensors files of a model directory."""

from collections.abc import Callable, Mapping
from itertools import chain

import safetensors.torch
import torch
from torch import Tensor, nn

from heedful.models.devices import move_network, select_device
from heedful.serialization.manifest import MANIFEST_FILE, DamagedModelError
from heedful.serialization.model_directory import WEIGHTS_FILE, ModelDirectory

_MAX_REPORTED_MISMATCHES = 4


def serialize_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Return `tensors` as the content of a safetensors file."""
    # safetensors rejects tensors that share storage, as tied weights do, or are not contiguous.
    return safetensors.torch.save(
        {
            tensor_name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            for tensor_name, tensor in tensors.items()
        }
    )


def read_tensors(model_directory: ModelDirectory, file_name: str) -> dict[str, Tensor]:
    """Return the tensors in the safetensors file `file_name`, on the CPU."""
    with model_directory.wrap_load_errors():
        return safetensors.torch.load(model_directory.read_bytes(file_name))


def restore_state_dict(
    network: nn.Module, tensors: Mapping[str, Tensor], model_directory: ModelDirectory
) -> None:
    """Load `tensors` into `network`. A name or shape mismatch means that the model is damaged."""
    expected_shapes = {key: list(tensor.shape) for key, tensor in network.state_dict().items()}
    actual_shapes = {key: list(tensor.shape) for key, tensor in tensors.items()}
    if mismatches := [
        f"{key} is {actual_shapes.get(key, 'absent')},"
        f" expected {expected_shapes.get(key, 'absent')}"
        for key in sorted(expected_shapes | actual_shapes)
        if expected_shapes.get(key) != actual_shapes.get(key)
    ]:
        raise DamagedModelError(
            model_directory.path,
            f"{len(mismatches)} tensors do not match the settings in {MANIFEST_FILE}:"
            f" {'; '.join(mismatches[:_MAX_REPORTED_MISMATCHES])}",
        )
    network.load_state_dict(tensors)


def load_weights[N: nn.Module](
    build_network: Callable[[], N], model_directory: ModelDirectory
) -> N:
    """Build a network and load its saved weights, preserving the caller's random state."""
    with torch.random.fork_rng([]):
        network = build_network()
    restore_state_dict(network, read_tensors(model_directory, WEIGHTS_FILE), model_directory)
    return network


def load_for_inference[N: nn.Module](
    build_network: Callable[[], N],
    model_directory: ModelDirectory,
    device: str | torch.device | None = None,
) -> N:
    """Load a network in evaluation mode, without gradients, on `device` or the default one."""
    network = load_weights(build_network, model_directory)
    return move_network(network, select_device(device)).eval().requires_grad_(False)


def clone_state_dict(network: nn.Module) -> dict[str, Tensor]:
    """Return a copy of `network`'s parameters and buffers that later updates do not affect."""
    return {key: tensor.clone() for key, tensor in network.state_dict().items()}


def get_device(network: nn.Module) -> torch.device:
    """Return the device of `network`'s tensors, or the CPU if it has none."""
    return next(chain(network.parameters(), network.buffers()), torch.empty(0)).device
