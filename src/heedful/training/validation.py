"""Validation during training, the best weights so far, and the training log."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from heedful.training.distributed import DeviceContext
from heedful.training.module import Trainable
from heedful.training.weights import clone_state_dict

EARLY_STOPPING_MIN_DELTA = 0.05  # percentage points of the selection score


class ScoredWeights(NamedTuple):
    metrics: dict[str, float]
    weights: dict[str, Tensor]


class Validator:
    def __init__(self, module: Trainable, device_context: DeviceContext) -> None:
        self.module, self.device_context = module, device_context
        self.best = ScoredWeights({}, {})

    @contextmanager
    def use_weights(self, weights: Mapping[str, Tensor] | None) -> Iterator[None]:
        """Evaluate with `weights`, or else the network's own. The network is left as it was."""
        network = self.module.artifacts.network
        training_weights = clone_state_dict(network)
        if weights is not None:
            network.load_state_dict(weights)
        network.eval()
        with torch.no_grad():
            yield
        network.train().load_state_dict(training_weights)

    def evaluate_weights(self, weights: Mapping[str, Tensor] | None) -> ScoredWeights:
        with self.use_weights(weights), self.device_context.autocast():
            metrics = self.module.compute_validation_metrics()
            validated_weights = clone_state_dict(self.module.artifacts.network)
        values = self.device_context.all_reduce_max(*map(float, metrics.values()))
        return ScoredWeights(dict(zip(metrics, values, strict=True)), validated_weights)

    def select_best(self, candidate: ScoredWeights) -> ScoredWeights:
        """Return the better of `candidate` and `best`. A tie goes to `candidate`."""
        return candidate if self._compute_gain(candidate) >= 0 else self.best

    def update_best(self, candidate: ScoredWeights, step: int) -> bool:
        """Keep `candidate` if it is the best, and return whether early stopping should wait."""
        has_improved = self._compute_gain(candidate) > EARLY_STOPPING_MIN_DELTA
        is_perfect = self.module.selection_metric.get_score(candidate.metrics) >= 100
        self.best = self.select_best(candidate)
        return has_improved or (step < self.module.min_steps and not is_perfect)

    def _compute_gain(self, candidate: ScoredWeights) -> float:
        if not self.best.weights:
            return torch.inf
        get_score = self.module.selection_metric.get_score
        return get_score(candidate.metrics) - get_score(self.best.metrics)


class TrainingLog:
    """One record for each validation, with the loss and the throughput since the previous one."""

    def __init__(self, unit: str, start_time: float, records: list[dict[str, float]]) -> None:
        self.unit, self.records = unit, records
        self.time_origin = start_time - (records[-1]["seconds"] if records else 0.0)
        self._reset_interval()

    def add_step(self, loss: float, item_count: int) -> None:
        self.loss_sum += loss
        self.item_count += item_count

    def add_record(self, step: int, end_time: float, metrics: Mapping[str, float]) -> None:
        """Record the steps that ended at `end_time`, and the validation that followed them."""
        if self.item_count:
            record = {
                "step": step,
                "seconds": end_time - self.time_origin,
                "loss": self.loss_sum / self.item_count,
                f"{self.unit}_per_second": self.item_count / (end_time - self.interval_start_time),
                **{f"valid_{name}": value for name, value in metrics.items()},
            }
            self.records.append({name: round(value, 4) for name, value in record.items()})
        self._reset_interval()

    def format_status(self, step: int) -> str:
        last_record = self.records[-1] if self.records else {}
        throughput = last_record.get(f"{self.unit}_per_second", 0)
        if self.item_count:
            throughput = self.item_count / (time.monotonic() - self.interval_start_time)
        metrics = {
            name.removeprefix("valid_"): value
            for name, value in last_record.items()
            if name.startswith("valid_")
        }
        status = f"step {step}, {throughput:,.0f} {self.unit}/s"
        return f"{status}; {format_metrics(metrics)}" if metrics else status

    def _reset_interval(self) -> None:
        self.loss_sum, self.item_count = 0.0, 0
        self.interval_start_time = time.monotonic()


def format_metrics(metrics: Mapping[str, float]) -> str:
    return "validation " + ", ".join(f"{name} {value:.1f}" for name, value in metrics.items())
