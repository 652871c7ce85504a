"""The stored settings that `memory`, `algorithm`, `glimpse` and `gaze` have in common."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from heedful.errors import validate_choice
from heedful.serialization.schema import declare_field


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """A subclass lists its `architectures`, and adds its own fields."""

    architectures: ClassVar[Collection[str]]

    architecture: str = declare_field("architecture")
    hidden_size: int = declare_field("hidden_size")
    dropout: float = declare_field("dropout", default=0.0)

    def __post_init__(self) -> None:
        validate_choice("architecture", self.architecture, self.architectures)
        if self.hidden_size < 1 or not 0 <= self.dropout < 1:
            raise ValueError(f"hidden_size {self.hidden_size} or dropout {self.dropout} is invalid")
