"""The options of `name`."""

from dataclasses import dataclass

from heedful.errors import UsageError
from heedful.tasks.name.grammars import GRAMMARS
from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import NetworkTrainOptions, architecture_option

ARCHITECTURES = ("pointer", "copy", "conv", "bahdanau", "tfidf")
DEFAULT_THRESHOLD = 0.55


@dataclass(frozen=True, kw_only=True)
class NameTrainOptions(NetworkTrainOptions):
    architecture: str = architecture_option(ARCHITECTURES)
    body_only: bool = declare_option(False, "Omit the signature, comment and class from the input.")


@dataclass(frozen=True, kw_only=True)
class NameEvaluateOptions(Options):
    language: str | None = declare_option(
        None, "The language of standard input. Default: the model's most frequent.",
        choices=tuple(GRAMMARS),
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class NamePredictOptions(NameEvaluateOptions):
    check: bool = declare_option(
        False, "Report only probably wrong names, and exit with 1 if there are any.",
        files_only=True,
    )  # fmt: skip
    threshold: float = declare_option(
        DEFAULT_THRESHOLD, "With --check, the minimum probability that a reported name is wrong.",
        minimum=0, maximum=1, metavar="P", files_only=True,
    )  # fmt: skip

    def validate(self) -> None:
        super().validate()
        if self.is_explicit("threshold") and not self.check:
            raise UsageError(
                f"{self.format_value('threshold')} requires {self.format_name('check', True)}"
            )
