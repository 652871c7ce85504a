"""The configuration of an algorithm learner, and the construction of its network."""

from dataclasses import dataclass

import torch
from torch import nn

from heedful.errors import validate_choice
from heedful.serialization.schema import declare_field
from heedful.tasks.algorithm.codec import ItemCodec
from heedful.tasks.algorithm.networks import LstmNetwork, NeuralTuringMachine, TreeMemoryNetwork
from heedful.tasks.algorithm.options import DEFAULT_HIDDEN_SIZES
from heedful.tasks.algorithm.problems import PROBLEMS
from heedful.tasks.shared.network_config import NetworkConfig

CURRICULUM_BUFFER = "curriculum_state"  # a buffer, so that the checkpoint includes it


@dataclass(frozen=True, kw_only=True)
class AlgorithmConfig(NetworkConfig):
    architectures = tuple(DEFAULT_HIDDEN_SIZES)

    problem_name: str | None = declare_field("problem")  # None for a model of files
    max_length: int = declare_field("max_length")  # of an input in training
    max_length_ratio: float = declare_field(
        "max_length_ratio"
    )  # of an output to its input, in training
    hard_attention_estimator: str | None = declare_field("hard_attention_estimator", default=None)
    input_codec: ItemCodec = declare_field("input_codec")
    output_codec: ItemCodec = declare_field("output_codec")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.problem_name:
            validate_choice("problem", self.problem_name, PROBLEMS)

    @property
    def is_online(self) -> bool:
        return PROBLEMS[self.problem_name].is_online if self.problem_name else False

    @property
    def is_tree(self) -> bool:
        return self.architecture in ("ham", "dham")

    @property
    def accesses_per_output(self) -> int:
        if self.problem_name and self.is_tree:
            return PROBLEMS[self.problem_name].accesses_per_output
        return 1


def create_network(config: AlgorithmConfig) -> nn.Module:
    sizes = config.input_codec.vector_size, config.output_codec.bit_count, config.hidden_size
    network: nn.Module
    if config.architecture == "ntm":
        network = NeuralTuringMachine(*sizes, config.is_online)
    elif config.is_tree:
        network = TreeMemoryNetwork(
            *sizes,
            config.is_online,
            config.accesses_per_output,
            is_hard=config.architecture == "ham",
            join_noise=PROBLEMS[config.problem_name].join_noise if config.problem_name else 0.0,
        )
    else:
        network = LstmNetwork(*sizes, config.is_online, config.architecture == "attention")
    network.register_buffer(CURRICULUM_BUFFER, torch.zeros(3))
    return network
