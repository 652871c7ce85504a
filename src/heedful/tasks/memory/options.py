"""The options of `memory`."""

from dataclasses import dataclass

from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import NetworkTrainOptions, architecture_option

DEFAULT_HIDDEN_SIZES = {"pointer": 48, "memn2n": 48, "lstm": 64}  # by architecture


@dataclass(frozen=True, kw_only=True)
class MemoryTrainOptions(NetworkTrainOptions):
    batch_unit = "sentences"

    architecture: str = architecture_option(tuple(DEFAULT_HIDDEN_SIZES))


@dataclass(frozen=True, kw_only=True)
class MemoryPredictOptions(Options):
    question: str | None = declare_option(None, "Ask this of each INPUT, a story.", files_only=True)
