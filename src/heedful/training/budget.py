"""The training budget: progress, the learning-rate schedule, and when to validate and stop.

With a budget in minutes the learning rate is constant, then decays linearly to zero. With a budget
in steps it depends on the step alone, so a run that is resumed with more steps equals one that had
them from the start; weight averaging replaces the decay. With no budget, it decays to zero once
validation stops improving.
"""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from heedful.serialization.schema import declare_field

WARMUP_STEPS = 40
CONSTANT_LR_FRACTION = 0.3  # of a budget in minutes
LR_DECAY_FRACTION = 0.35  # the length of the final decay, relative to the steps before it
MAX_EVALUATIONS_WITHOUT_IMPROVEMENT = 2
_MIN_TIMED_STEPS = 10  # made even if reading the data exhausted the budget
_EXIT_SECONDS = 1.3  # reserved for saving and exiting


@dataclass
class TrainerState:
    """Saved with each checkpoint."""

    step: int = declare_field("step", default=0)
    progress: float = declare_field(
        "progress", default=0.0
    )  # the fraction of the budget that is used
    evaluations_without_improvement: int = declare_field(
        "evaluations_without_improvement", default=0
    )
    decay_start_step: int | None = declare_field("decay_start_step", default=None)


class Budget(ABC):
    """Updates `state.progress`. Training ends when that reaches 1."""

    averages_weights = True

    def __init__(self, state: TrainerState, steps_per_epoch: int) -> None:
        self.state = state
        self.first_step, self.first_progress = state.step, state.progress
        self.loop_start_time = time.monotonic()
        self.validation_interval = min(max(steps_per_epoch, 200), 2000)

    @abstractmethod
    def update_progress(self) -> float | None:
        """Set `state.progress`, and return the remaining seconds if they are known."""

    def is_validation_due(self) -> bool:
        return self.state.step % self.validation_interval == 0 and self.state.step > self.first_step

    def record_validation(self, has_improved: bool, seconds: float) -> None:
        state = self.state
        state.evaluations_without_improvement = (
            0 if has_improved else state.evaluations_without_improvement + 1
        )

    def compute_lr_factor(self) -> float:
        """Return the multiple of the peak learning rate for the current step."""
        factor = self._compute_warmup_factor() * (1 + self.state.step / 1500) ** -0.5
        return factor * (1 - self._compute_decay_progress())

    def _compute_warmup_factor(self) -> float:
        return min((self.state.step + 1) / WARMUP_STEPS, 1.0)

    def _compute_decay_progress(self) -> float:
        start_step = self.state.decay_start_step
        return (self.state.step / start_step - 1) / LR_DECAY_FRACTION if start_step else 0.0


class StepBudget(Budget):
    def __init__(self, state: TrainerState, steps_per_epoch: int, total_steps: int) -> None:
        super().__init__(state, steps_per_epoch)
        self.total_steps = total_steps
        state.decay_start_step = None  # a decay begun without a budget would pass zero

    def update_progress(self) -> float:
        step = self.state.step
        self.state.progress = step / self.total_steps
        step_seconds = (time.monotonic() - self.loop_start_time) / max(step - self.first_step, 1)
        return step_seconds * (self.total_steps - step)


class EarlyStoppingBudget(Budget):
    def update_progress(self) -> None:
        is_decaying = self.state.decay_start_step is not None
        self.state.progress = 0.75 + self._compute_decay_progress() / 4 if is_decaying else 0.0

    def record_validation(self, has_improved: bool, seconds: float) -> None:
        super().record_validation(has_improved, seconds)
        state = self.state
        if state.evaluations_without_improvement >= MAX_EVALUATIONS_WITHOUT_IMPROVEMENT:
            state.decay_start_step = state.decay_start_step or state.step


class TimeBudget(Budget):
    averages_weights = False

    def __init__(self, state: TrainerState, minutes: float, start_time: float) -> None:
        super().__init__(state, 0)
        self.deadline = start_time + 60 * minutes - _EXIT_SECONDS
        self.min_validation_interval = min(minutes * 60 / 8, 60)
        self.last_validation_time, self.validation_seconds = self.loop_start_time, 0.3

    def update_progress(self) -> float:
        now = time.monotonic()
        elapsed_seconds = now - self.loop_start_time
        remaining_seconds = self.deadline - self.validation_seconds - now
        fraction = elapsed_seconds / max(remaining_seconds + elapsed_seconds, 1e-3)
        if self.state.step - self.first_step < _MIN_TIMED_STEPS:
            fraction = 0.0
        self.state.progress = self.first_progress + (1 - self.first_progress) * fraction
        return remaining_seconds

    def is_validation_due(self) -> bool:
        interval = max(self.min_validation_interval, 30 * self.validation_seconds)
        is_near_end = self.state.progress > 0.95  # the final validation follows soon
        return time.monotonic() - self.last_validation_time > interval and not is_near_end

    def record_validation(self, has_improved: bool, seconds: float) -> None:
        super().record_validation(has_improved, seconds)
        self.last_validation_time, self.validation_seconds = time.monotonic(), seconds

    def compute_lr_factor(self) -> float:
        decay_factor = min((1 - self.state.progress) / (1 - CONSTANT_LR_FRACTION), 1.0)
        return self._compute_warmup_factor() * decay_factor
