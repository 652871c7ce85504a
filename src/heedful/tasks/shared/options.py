"""Option declarations that several tasks share."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from heedful.tasks.options import Options, declare_option, required_option
from heedful.text.files import StrPath


def architecture_option(architectures: Collection[str]) -> str:
    """Declare `--arch`. The first of `architectures` is the default."""
    default = next(iter(architectures))
    return declare_option(default, "The architecture.", keyword="arch", choices=architectures)


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    device: str | None = declare_option(
        None, "cpu, cuda or cuda:N. Default: a GPU if there is one.", metavar="NAME"
    )


@dataclass(frozen=True, kw_only=True)
class LanguageOptions(Options):
    source_language: str | None = declare_option(
        None, "The source language, if there are several.", keyword="source", flag="--from",
        metavar="LANGUAGE", serve=True,
    )  # fmt: skip
    target_language: str | None = declare_option(
        None, "The target language, if there are several.", keyword="target", flag="--to",
        metavar="LANGUAGE", serve=True,
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class SaveOptions(DeviceOptions):
    """The training options of every task, the aligner included."""

    output_directory: StrPath = required_option(
        "The directory to save the model in.", keyword="out", metavar="MODEL"
    )
    overwrite: bool = declare_option(False, "Replace the model in that directory.")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(SaveOptions):
    """The options of the trainer."""

    batch_unit: ClassVar[str] = "tokens"

    validation_paths: tuple[StrPath, ...] = declare_option(
        (), "Validation data; repeat it to mirror DATA.", keyword="valid", metavar="DATA",
        path="input",
    )  # fmt: skip
    minutes: float | None = declare_option(
        None, "A time budget for the whole command. Default: until validation stops improving.",
        above=0,
    )  # fmt: skip
    steps: int | None = declare_option(
        None, "A budget in updates, those of a resumed run included.", minimum=1
    )
    seed: int | None = declare_option(
        None, "The random seed. Default: 1, or that of the resumed run.", minimum=0, below=2**32
    )
    resume: bool = declare_option(False, "Continue from the checkpoint in the model's directory.")
    precision: str | None = declare_option(
        None, "Default: bf16 on a CPU that has it natively, otherwise fp32.",
        choices=("fp32", "bf16"),
    )  # fmt: skip
    learning_rate: float | None = declare_option(
        None, "The peak learning rate. Default: chosen by the task.", above=0, metavar="RATE"
    )
    batch_size: int | None = declare_option(
        None, "The {batch_unit} in a batch. Default: chosen by the task.", minimum=1,
        maximum=10**7,
    )  # fmt: skip

    def validate(self) -> None:
        super().validate()
        self.reject_together("minutes", "steps")


@dataclass(frozen=True, kw_only=True)
class FineTuneOptions(TrainOptions):
    """Adds `--init`. The model is then `TrainingContext.pretrained_model`."""

    pretrained_model: StrPath | None = declare_option(
        None, "Fine-tune this model on DATA.", keyword="init", metavar="MODEL"
    )

    @property
    def heedful_model(self) -> StrPath | None:
        """`pretrained_model`, unless it is of another kind that the task loads itself."""
        return self.pretrained_model


@dataclass(frozen=True, kw_only=True)
class HiddenSizeOptions(TrainOptions):
    hidden_size: int | None = declare_option(
        None, "The size of the hidden states. Default: follows the data and the budget.",
        keyword="size", minimum=8, maximum=4096, multiple_of=8,
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class NetworkTrainOptions(HiddenSizeOptions):
    dropout: float | None = declare_option(
        None, "The dropout probability. Default: follows the data and the budget.", minimum=0,
        below=1, metavar="P",
    )  # fmt: skip

    def resolve_dropout(self, default: float) -> float:
        return round(float(default), 2) if self.dropout is None else self.dropout


@dataclass(frozen=True, kw_only=True)
class WordModelTrainOptions(NetworkTrainOptions):
    """The options of the tasks that read words, with or without frozen features."""

    encoder: str | None = declare_option(
        None, "A Hugging Face encoder or its directory, for frozen features.", metavar="NAME"
    )
    vectors: StrPath | None = declare_option(
        None, "Word vectors in GloVe's or word2vec's text format.", path="input"
    )

    def validate(self) -> None:
        super().validate()
        self.reject_together("encoder", "vectors")
