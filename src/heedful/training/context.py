"""What a task is told about a training run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heedful.serialization.model_directory import ModelDirectory
from heedful.serialization.schema import JsonValue, decode_config, encode_config
from heedful.text.files import StrPath
from heedful.training.config import OptimizerConfig
lazy from heedful.training.distributed import DeviceContext


@dataclass(frozen=True)
class TrainingContext:
    data_paths: Sequence[StrPath]
    validation_paths: Sequence[StrPath]
    device_context: DeviceContext
    seed: int
    minutes: float | None = None
    steps: int | None = None
    resume_checkpoint: ModelDirectory | None = None  # its settings and files must be reused
    pretrained_model: ModelDirectory | None = None  # the model to fine-tune
    learning_rate: float | None = None
    batch_size: int | None = None

    @property
    def previous_model(self) -> ModelDirectory | None:
        """The model whose configuration and vocabulary this run inherits."""
        return self.resume_checkpoint or self.pretrained_model

    def resolve_optimizer_config(self, default: OptimizerConfig) -> OptimizerConfig:
        """Override the task's `default` with a resumed run's settings, then with the user's."""
        config, checkpoint = default, self.resume_checkpoint
        if checkpoint and "optimizer" in checkpoint.settings:
            stored_values = checkpoint.read_config(dict[str, JsonValue], "optimizer")
            values = encode_config(default) | stored_values
            with checkpoint.wrap_load_errors():
                config = decode_config(OptimizerConfig, values, "settings.optimizer")
        return replace(
            config,
            learning_rate=self.learning_rate or config.learning_rate,
            batch_size=self.batch_size or config.batch_size,
        )
