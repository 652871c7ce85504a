"""From a task's training options to a saved model."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from heedful.errors import HeedfulError, report_out_of_memory
from heedful.models.devices import has_native_bf16
from heedful.serialization.model_directory import (
    CHECKPOINT_FILE,
    ModelDirectory,
    open_checkpoint,
    open_model,
)
from heedful.serialization.model_writer import ModelWriter, open_model_writer
from heedful.tasks.shared.options import FineTuneOptions, TrainOptions
from heedful.text.files import StrPath
from heedful.training.checkpoint import (
    CheckpointSaver,
    read_training_settings,
    verify_training_data,
)
from heedful.training.context import TrainingContext
from heedful.training.distributed import DeviceContext, create_device_context
from heedful.training.module import ModelArtifacts, Trainable
from heedful.training.trainer import Trainer
from heedful.training.validation import ScoredWeights

logger = logging.getLogger(__name__)

_DEFAULT_SEED = 1


def train_network(
    task: str,
    create_module: Callable[[TrainingContext], Trainable | ModelArtifacts],
    paths: Sequence[StrPath],
    options: TrainOptions,
    start_time: float,
    show_progress: bool,
) -> None:
    """Lock the output directory, build the task's training module, train it and save it."""
    advice = f"use a smaller {options.format_name('batch_size')} or a smaller model"
    with (
        report_out_of_memory(advice),
        create_device_context(options.device, deterministic=not options.minutes) as device_context,
        ExitStack() as stack,
    ):
        with device_context.propagate_errors():
            writer = None if device_context.rank else stack.enter_context(_open_writer(options))
            checkpoint = open_checkpoint(options.output_directory, task) if options.resume else None
        _verify_checkpoint_is_shared(checkpoint, device_context, options)
        seed, precision = options.seed, options.precision
        if checkpoint:
            settings = read_training_settings(checkpoint)
            seed, precision = (
                settings.seed if seed is None else seed,
                precision or settings.precision,
            )
        use_bf16 = precision == "bf16" if precision else has_native_bf16(device_context.device)
        pretrained_path = options.heedful_model if isinstance(options, FineTuneOptions) else None
        context = TrainingContext(
            data_paths=paths,
            validation_paths=options.validation_paths,
            device_context=replace(device_context, use_bf16=use_bf16),
            seed=_DEFAULT_SEED if seed is None else seed,
            minutes=options.minutes,
            steps=options.steps,
            resume_checkpoint=checkpoint,
            pretrained_model=None if pretrained_path is None else open_model(pretrained_path, task),
            learning_rate=options.learning_rate,
            batch_size=options.batch_size,
        )
        device_context.seed_generators(context.seed)
        module = create_module(context)
        artifacts = module.artifacts if isinstance(module, Trainable) else module
        if not device_context.is_equal_on_all_ranks(repr(artifacts.fingerprint)):
            raise HeedfulError("the processes read different training data; give each the same")
        if checkpoint:
            verify_training_data(checkpoint, artifacts.fingerprint)
        saver = CheckpointSaver(writer, task, artifacts, context.seed, precision)
        if isinstance(module, Trainable):
            Trainer(module, context, saver, start_time).train(show_progress)
        else:
            saver.save_model(ScoredWeights({}, artifacts.network.state_dict()), None, True)
            logger.info("saved %s", options.output_directory)


def _open_writer(options: TrainOptions) -> AbstractContextManager[ModelWriter]:
    return open_model_writer(
        options.output_directory,
        overwrite=options.overwrite,
        resume=options.resume,
        advice=f"{options.format_name('resume', True)} continues it, and ",
    )


def _verify_checkpoint_is_shared(
    checkpoint: ModelDirectory | None, device_context: DeviceContext, options: TrainOptions
) -> None:
    """Processes that resumed from different states would diverge without an error."""
    checksummed_name = checkpoint.files.get(CHECKPOINT_FILE, "") if checkpoint else ""
    if not device_context.is_equal_on_all_ranks(checksummed_name):
        raise HeedfulError(
            f"{options.output_directory}: the processes do not all have the same checkpoint; copy"
            " rank 0's directory to every machine, or use a shared file system"
        )
    if options.resume and not checkpoint:
        logger.warning(
            "%s has no checkpoint yet, so training starts from the beginning",
            options.output_directory,
        )
