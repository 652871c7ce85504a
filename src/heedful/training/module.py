"""What a task gives the trainer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor, nn

from heedful.serialization.schema import JsonValue
from heedful.training.config import OptimizerConfig
from heedful.training.fingerprint import DataFingerprint


@dataclass(frozen=True)
class ModelArtifacts:
    """What is saved of a model, apart from the trainer's state."""

    network: nn.Module
    fingerprint: DataFingerprint
    settings: Mapping[str, JsonValue]  # the model's configuration is under "config"
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class SelectionMetric:
    """The validation metric that selects the saved weights.

    If higher is better it is a percentage. Otherwise it is positive, and compared by its ratio.
    """

    name: str
    higher_is_better: bool = True

    def get_score(self, metrics: Mapping[str, float]) -> float:
        """Return the metric on a scale of percentage points, where higher is better."""
        value = metrics[self.name]
        return value if self.higher_is_better else -20 * math.log(value)


ACCURACY = SelectionMetric("accuracy")
PERPLEXITY = SelectionMetric("perplexity", higher_is_better=False)


@dataclass(frozen=True)
class TrainingPhase:
    """A phase starts at a fraction of the budget, or at `start_step` if that comes first."""

    start_progress: float = 0.0
    start_step: float = math.inf


class Loss(NamedTuple):
    """Sums over the rows of a batch."""

    total: Tensor  # what is minimised
    reported: Tensor | None = None  # the part that the log shows; default: `total`


class Batch(Protocol):
    """A `NamedTuple` with at least one tensor. Every tensor has a row for each example."""

    @property
    def item_count(self) -> int:
        """The tokens or examples in the whole batch, by which the loss is divided."""

    def __iter__(self) -> Iterator[object]: ...


@dataclass(frozen=True)
class TrainingStep:
    """A batch with its type erased. `compute_loss` takes this process's rows and device."""

    row_count: int
    item_count: int
    compute_loss: Callable[[slice, torch.device], Loss]


class Trainable(ABC):
    """The trainer's view of a `TrainingModule`, without its batch type."""

    def __init__(
        self,
        artifacts: ModelArtifacts,
        optimizer_config: OptimizerConfig,
        selection_metric: SelectionMetric,
        *,
        steps_per_epoch: int,
        min_steps: int = 0,
        unit: str = "tokens",
        phases: Sequence[TrainingPhase] = (TrainingPhase(),),
    ) -> None:
        """`unit` is what `item_count` counts. Early stopping does not begin before `min_steps`."""
        self.artifacts, self.optimizer_config = artifacts, optimizer_config
        self.selection_metric, self.unit = selection_metric, unit
        self.steps_per_epoch, self.min_steps = steps_per_epoch, min_steps
        self.phases = phases
        self.phase_index = 0  # the trainer sets it, then calls `iter_batches` again

    def estimate_final_seconds(self) -> float:
        """Return the time that a budget must reserve for `create_final_files`."""
        return 0.0

    def create_final_files(self) -> dict[str, bytes]:
        """Return more files for the last save. The network has its selected weights."""
        return {}

    @abstractmethod
    def iter_steps(self, start_step: int) -> Iterator[TrainingStep]: ...

    @abstractmethod
    def compute_validation_metrics(self) -> dict[str, float]:
        """Return metrics that include the selection metric. Gradients and dropout are off.

        Buffers that this method fits are saved with the weights that it scored.
        """


class TrainingModule[BatchT: Batch](Trainable):
    """A network with its data, its loss and its validation."""

    @abstractmethod
    def iter_batches(self, start_step: int) -> Iterator[BatchT]:
        """Yield endless batches from `start_step` on, the same in every process and every run."""

    @abstractmethod
    def compute_loss(self, batch: BatchT) -> Loss:
        """Sum over the rows of `batch`, which under `torchrun` are this process's shard."""

    def iter_steps(self, start_step: int) -> Iterator[TrainingStep]:
        for batch in self.iter_batches(start_step):
            row_count = next(len(value) for value in batch if isinstance(value, Tensor))
            yield TrainingStep(
                row_count, batch.item_count, partial(self._compute_shard_loss, batch)
            )

    def _compute_shard_loss(self, batch: BatchT, rows: slice, device: torch.device) -> Loss:
        values = (value[rows].to(device) if isinstance(value, Tensor) else value for value in batch)
        return self.compute_loss(cast(Callable[..., BatchT], type(batch))(*values))
