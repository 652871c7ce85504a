"""The training loop. It joins the budget, the weight updates, validation and checkpoints."""

import logging
import math
import time

from heedful.errors import HeedfulError, UsageError, format_option
from heedful.serialization.model_directory import ModelDirectory
from heedful.training.budget import (
    Budget,
    EarlyStoppingBudget,
    StepBudget,
    TimeBudget,
    TrainerState,
)
from heedful.training.checkpoint import (
    Checkpoint,
    CheckpointSaver,
    read_tensor_groups,
    read_training_settings,
)
from heedful.training.context import TrainingContext
from heedful.training.interrupts import StopRequest, defer_interrupts
from heedful.training.module import Trainable, TrainingStep
from heedful.training.optimization import AVERAGING_INTERVAL, WeightUpdater
from heedful.training.progress import ProgressReporter, open_progress_reporter
from heedful.training.validation import ScoredWeights, TrainingLog, Validator, format_metrics
from heedful.training.weights import clone_state_dict, restore_state_dict

logger = logging.getLogger(__name__)

_MAX_NONFINITE_STEPS = 5  # consecutive
_REPORT_INTERVAL = 8  # steps
_MIN_SAVE_INTERVAL_RATIO = 20  # the time between periodic saves, relative to one validation


class Trainer:
    def __init__(
        self, module: Trainable, context: TrainingContext, saver: CheckpointSaver, start_time: float
    ) -> None:
        """A budget in minutes counts from `start_time`, by `time.monotonic`."""
        self.module, self.context, self.saver = module, context, saver
        self.updater = WeightUpdater(module, context.device_context, context.seed)
        self.validator = Validator(module, context.device_context)
        self.state = TrainerState()
        if checkpoint := context.resume_checkpoint:
            self._restore_checkpoint(checkpoint)
        self.log = TrainingLog(module.unit, start_time, checkpoint.read_log() if checkpoint else [])
        self.budget = self._create_budget(start_time)
        self.last_save_time = time.monotonic()
        self.nonfinite_step_count = 0

    def train(self, show_progress: bool) -> None:
        """Train and save. After Ctrl-C or SIGTERM, save and then raise `KeyboardInterrupt`."""
        is_rank_zero = self.context.device_context.rank == 0
        with defer_interrupts() as stop_request:
            with open_progress_reporter(show_progress and is_rank_zero) as report_progress:
                is_complete = self._run_loop(stop_request, report_progress)
                has_trained = is_complete or self.state.step > self.budget.first_step
                if has_trained:
                    # This validation is unscheduled, so the checkpoint's best weights ignore it.
                    selected = self.validator.select_best(self._validate_weights())
                    report_progress(1.0, 0, self.log.format_status(self.state.step), False)
                    self._save(selected, is_complete, self._create_final_files(selected))
            if has_trained:
                self._log_save(selected, is_complete)
        if not is_complete:
            raise KeyboardInterrupt

    def _create_budget(self, start_time: float) -> Budget:
        if self.context.minutes:
            reserved_seconds = self.module.estimate_final_seconds()
            return TimeBudget(self.state, self.context.minutes, start_time - reserved_seconds)
        if self.context.steps:
            return StepBudget(self.state, self.module.steps_per_epoch, self.context.steps)
        return EarlyStoppingBudget(self.state, self.module.steps_per_epoch)

    def _run_loop(self, stop_request: StopRequest, report_progress: ProgressReporter) -> bool:
        """Return True when the budget is exhausted, or False when any process is interrupted."""
        state, budget, steps = self.state, self.budget, None
        while True:
            remaining_seconds = budget.update_progress()
            state.progress, should_stop, should_validate = (
                self.context.device_context.all_reduce_max(
                    state.progress,
                    stop_request.signal_number is not None,
                    budget.is_validation_due(),
                )
            )
            if should_validate:
                self._run_periodic_validation()
            if should_stop or state.progress >= 1:
                return state.progress >= 1
            if should_validate or state.step % _REPORT_INTERVAL == 0:
                status = self.log.format_status(state.step)
                report_progress(state.progress, remaining_seconds, status, bool(should_validate))
            phase_index = self._find_phase_index()
            if steps is None or phase_index != self.module.phase_index:
                self.module.phase_index = phase_index
                steps = self.module.iter_steps(state.step)
            self._run_step(next(steps))

    def _find_phase_index(self) -> int:
        return max(
            index
            for index, phase in enumerate(self.module.phases)
            if phase.start_progress <= self.state.progress or phase.start_step <= self.state.step
        )

    def _run_step(self, step: TrainingStep) -> None:
        loss = self.updater.run_step(step, self.state.step, self.budget.compute_lr_factor())
        self.state.step += 1
        if self.budget.averages_weights:
            self.updater.update_average(self.state.step)
        if loss is not None:
            self.log.add_step(loss, step.item_count)
        self.nonfinite_step_count = self.nonfinite_step_count + 1 if loss is None else 0
        if self.nonfinite_step_count == _MAX_NONFINITE_STEPS:
            raise self._create_divergence_error()

    def _validate_weights(self) -> ScoredWeights:
        """Validate the weights that would be saved now, and add a record to the log."""
        start_time = time.monotonic()
        use_average = self.budget.averages_weights and self.state.step >= AVERAGING_INTERVAL
        candidate = self.validator.evaluate_weights(
            self.updater.averaged_weights if use_average else None
        )
        has_finite_step = self.log.item_count or self.log.records
        if not (has_finite_step and all(map(math.isfinite, candidate.metrics.values()))):
            raise self._create_divergence_error()
        self.log.add_record(self.state.step, start_time, candidate.metrics)
        return candidate

    def _run_periodic_validation(self) -> None:
        start_time = time.monotonic()
        has_improved = self.validator.update_best(self._validate_weights(), self.state.step)
        seconds = time.monotonic() - start_time
        self.budget.record_validation(has_improved, seconds)
        is_save_due = time.monotonic() - self.last_save_time > _MIN_SAVE_INTERVAL_RATIO * seconds
        if is_save_due and self.state.progress < 1:
            self._save(self.validator.best, is_complete=False)

    def _create_divergence_error(self) -> HeedfulError:
        return HeedfulError(
            f"training stopped at step {self.state.step}: the loss is no longer finite, and nothing"
            f" since the last checkpoint was saved; try a lower {format_option('learning_rate')}"
        )

    def _create_final_files(self, selected: ScoredWeights) -> dict[str, bytes]:
        if self.saver.writer is None:
            return {}
        with self.validator.use_weights(selected.weights):
            return self.module.create_final_files()

    def _save(
        self,
        selected: ScoredWeights,
        is_complete: bool,
        final_files: dict[str, bytes] | None = None,
    ) -> None:
        self.last_save_time = time.monotonic()
        tensor_groups = {
            "network": self.updater.network.state_dict(),
            "optimizer": self.updater.optimizer.state,
            "average": self.updater.averaged_weights,
            "best": self.validator.best.weights,
        }
        checkpoint = Checkpoint(
            self.state,
            self.module.optimizer_config,
            tensor_groups,
            self.validator.best.metrics,
            self.log.records,
        )
        self.saver.save_model(selected, checkpoint, is_complete, final_files)

    def _log_save(self, selected: ScoredWeights, is_complete: bool) -> None:
        if (writer := self.saver.writer) is None:
            return
        summary = f"after {self.state.step} steps; {format_metrics(selected.metrics)}"
        if is_complete or not writer.keeps_previous_model:
            logger.info("saved %s %s", writer.path, summary)
        else:
            logger.warning(
                "%s keeps its previous model; %s continues this run, which stopped %s",
                writer.path, format_option("resume", True), summary,
            )  # fmt: skip

    def _restore_checkpoint(self, directory: ModelDirectory) -> None:
        settings, total_steps = read_training_settings(directory), self.context.steps
        step = settings.state.step
        if total_steps and total_steps <= step:
            message = (
                f"{directory.path} already has {step} steps, and"
                f" {format_option('steps', total_steps)} is the total"
            )
            if total_steps < step:
                raise UsageError(message)
            logger.warning("%s", message)
        self.state = TrainerState(step) if settings.state.progress >= 1 else settings.state
        groups = read_tensor_groups(directory, self.context.device_context.device)
        restore_state_dict(self.updater.network, groups["network"], directory)
        self.updater.optimizer.state.update(groups["optimizer"])
        self.updater.averaged_weights.update(
            clone_state_dict(self.updater.network) if self.context.minutes else groups["average"]
        )
        self.validator.best = ScoredWeights(settings.best_metrics, dict(groups["best"]))
        logger.info("resuming %s at step %d", directory.path, step)
