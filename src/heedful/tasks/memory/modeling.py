"""Construction of a memory network, which maps a `StoryBatch` to a `MemoryOutput`."""

from dataclasses import dataclass

import torch
from torch import nn

from heedful.tasks.memory.options import DEFAULT_HIDDEN_SIZES
from heedful.tasks.memory.pointer_network import PointerMemoryNetwork
from heedful.tasks.memory.published_models import EndToEndMemoryNetwork, LstmBaseline
from heedful.tasks.shared.network_config import NetworkConfig

RESTART_BUFFER = "selected_restart"  # the index of the restart that validation selected

_RESTART_COUNT = 2  # of memn2n; the other networks have one


@dataclass(frozen=True, kw_only=True)
class MemoryConfig(NetworkConfig):
    architectures = tuple(DEFAULT_HIDDEN_SIZES)


def create_network(config: MemoryConfig, vocab_size: int) -> nn.Module:
    network: nn.Module
    match config.architecture:
        case "memn2n":
            network = EndToEndMemoryNetwork(vocab_size, config.hidden_size, _RESTART_COUNT)
        case "lstm":
            network = LstmBaseline(vocab_size, config.hidden_size)
        case _:
            network = PointerMemoryNetwork(vocab_size, config.hidden_size, config.dropout)
    network.register_buffer(RESTART_BUFFER, torch.zeros((), dtype=torch.long))
    return network
