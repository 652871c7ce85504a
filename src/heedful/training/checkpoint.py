"""Saving a model with the trainer's state, and restoring that state for `--resume`."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from heedful.errors import HeedfulError, format_option
from heedful.serialization.model_directory import (
    CHECKPOINT_FILE,
    LOG_FILE,
    WEIGHTS_FILE,
    ModelDirectory,
)
from heedful.serialization.model_writer import ModelWriter
from heedful.serialization.schema import JsonValue, declare_field, encode_config
from heedful.training.budget import TrainerState
from heedful.training.config import OptimizerConfig
from heedful.training.fingerprint import DataFingerprint
from heedful.training.module import ModelArtifacts
from heedful.training.validation import ScoredWeights
from heedful.training.weights import read_tensors, serialize_tensors

type TensorGroups = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True)
class TrainingSettings:
    """Stored under "training". `validation_metrics` are those of the saved weights."""

    seed: int = declare_field("seed")
    input_fingerprint: str = declare_field("input_fingerprint")
    state: TrainerState = declare_field("state")
    best_metrics: dict[str, float] = declare_field("best_metrics")
    validation_metrics: dict[str, float] = declare_field("validation_metrics")
    label_fingerprint: str | None = declare_field(
        "label_fingerprint", default=None
    )  # not in format 1
    precision: str | None = declare_field("precision", default=None)  # if the user chose one


@dataclass(frozen=True)
class Checkpoint:
    """The trainer's part of a save."""

    state: TrainerState
    optimizer_config: OptimizerConfig
    tensor_groups: TensorGroups
    best_metrics: dict[str, float]
    log_records: Sequence[Mapping[str, float]]


def read_training_settings(directory: ModelDirectory) -> TrainingSettings:
    return directory.read_config(TrainingSettings, "training")


def verify_training_data(directory: ModelDirectory, fingerprint: DataFingerprint) -> None:
    settings = read_training_settings(directory)
    has_same_labels = settings.label_fingerprint in (None, fingerprint.labels)
    if settings.input_fingerprint != fingerprint.inputs or not has_same_labels:
        raise HeedfulError(
            f"{directory.path} was trained on other data or labels, so"
            f" {format_option('resume', True)} cannot continue it"
        )


def read_tensor_groups(directory: ModelDirectory, device: torch.device) -> TensorGroups:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in read_tensors(directory, CHECKPOINT_FILE).items():
        group_name, _, tensor_name = key.partition("/")
        groups[group_name][tensor_name] = tensor.to(device, copy=True)
    return groups


@dataclass(frozen=True)
class CheckpointSaver:
    """`writer` is None in every process but rank 0, which alone saves."""

    writer: ModelWriter | None
    task: str
    artifacts: ModelArtifacts
    seed: int
    precision: str | None

    def save_model(
        self,
        selected: ScoredWeights,
        checkpoint: Checkpoint | None,
        is_complete: bool,
        final_files: Mapping[str, bytes] | None = None,
    ) -> None:
        """Save the `selected` weights. A model that was not trained has no `checkpoint`."""
        if self.writer is None:
            return
        training_settings = TrainingSettings(
            seed=self.seed,
            input_fingerprint=self.artifacts.fingerprint.inputs,
            label_fingerprint=self.artifacts.fingerprint.labels,
            precision=self.precision,
            state=checkpoint.state if checkpoint else TrainerState(),
            best_metrics=checkpoint.best_metrics if checkpoint else {},
            validation_metrics=selected.metrics,
        )
        settings: dict[str, JsonValue] = {
            **self.artifacts.settings, "training": encode_config(training_settings)
        }  # fmt: skip
        files = {
            **self.artifacts.files,
            **(final_files or {}),
            WEIGHTS_FILE: serialize_tensors(selected.weights),
        }
        if checkpoint:
            settings["optimizer"] = encode_config(checkpoint.optimizer_config)
            files[CHECKPOINT_FILE] = serialize_tensors(
                {
                    f"{group_name}/{tensor_name}": tensor
                    for group_name, tensors in checkpoint.tensor_groups.items()
                    for tensor_name, tensor in tensors.items()
                }
            )
            log_lines = (f"{json.dumps(record)}\n" for record in checkpoint.log_records)
            files[LOG_FILE] = "".join(log_lines).encode()
        self.writer.save(self.task, settings, files, is_complete=is_complete)
