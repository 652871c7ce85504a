"""The configuration of an image classifier, and the construction of its network."""

from dataclasses import dataclass

from torch import nn

from heedful.serialization.schema import declare_field
from heedful.tasks.glimpse.networks import (
    GridClassifier,
    RecurrentAttentionClassifier,
    WindowClassifier,
)
from heedful.tasks.glimpse.options import ARCHITECTURES, MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from heedful.tasks.shared.network_config import NetworkConfig


@dataclass(frozen=True, kw_only=True)
class GlimpseConfig(NetworkConfig):
    architectures = ARCHITECTURES

    image_size: int = declare_field("image_size")
    channel_count: int = declare_field(
        "channel_count"
    )  # 1 if every training image is gray, otherwise 3
    class_names: list[str] = declare_field("class_names")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not MIN_IMAGE_SIZE <= self.image_size <= MAX_IMAGE_SIZE:
            raise ValueError(f"image_size {self.image_size} is out of range")
        if self.channel_count not in (1, 3):
            raise ValueError(f"channel_count must be 1 or 3, not {self.channel_count}")


def create_network(config: GlimpseConfig) -> nn.Module:
    sizes = config.channel_count, len(config.class_names), config.hidden_size
    match config.architecture:
        case "transformer" | "gaussian":
            return WindowClassifier(*sizes, is_gaussian=config.architecture == "gaussian")
        case "recurrent" | "random":
            return RecurrentAttentionClassifier(*sizes, is_random=config.architecture == "random")
        case variant:
            return GridClassifier(*sizes, config.image_size, variant)
