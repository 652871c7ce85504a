"""The options of `choose`."""

from dataclasses import dataclass

from heedful.errors import UsageError
from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import WordModelTrainOptions, architecture_option

ARCHITECTURES = "match", "te", "qp", "qap", "sliding-window"


@dataclass(frozen=True, kw_only=True)
class ChooseTrainOptions(WordModelTrainOptions):
    architecture: str = architecture_option(ARCHITECTURES)


@dataclass(frozen=True, kw_only=True)
class ChoosePredictOptions(Options):
    question: str | None = declare_option(
        None, "Ask this of each INPUT, a passage.", files_only=True
    )
    answer_options: tuple[str, ...] = declare_option(
        (),
        "A possible answer to --question; repeat it for each.",
        keyword="option",
        files_only=True,
    )

    def validate(self) -> None:
        super().validate()
        if (self.question is None) != (not self.answer_options):
            raise UsageError(
                f"{self.format_name('question')} and {self.format_name('answer_options')} must be"
                " given together, with one option for each possible answer"
            )
