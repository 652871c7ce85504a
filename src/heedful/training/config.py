"""The optimiser's settings, as they are stored under "optimizer"."""

from dataclasses import dataclass

from heedful.serialization.schema import declare_field

FINE_TUNING_LR_FACTOR = 0.4  # times the task's usual learning rate


@dataclass(frozen=True)
class OptimizerConfig:
    learning_rate: float = declare_field("learning_rate")
    batch_size: int = declare_field("batch_size")  # in the task's unit: tokens or examples
    weight_decay: float = declare_field("weight_decay", default=0.0)
    use_muon: bool = declare_field("muon", default=False)
