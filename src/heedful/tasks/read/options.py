"""The options of `read`."""

from dataclasses import dataclass

from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import WordModelTrainOptions, architecture_option

BASELINES = "frequency", "word-distance"
ARCHITECTURES = (
    "windows",
    "attention-sum",
    "deep-lstm",
    "uniform",
    "attentive",
    "impatient",
    *BASELINES,
)


@dataclass(frozen=True, kw_only=True)
class ReadTrainOptions(WordModelTrainOptions):
    architecture: str = architecture_option(ARCHITECTURES)


@dataclass(frozen=True, kw_only=True)
class ReadPredictOptions(Options):
    question: str | None = declare_option(
        None, "Ask this of each INPUT, a passage. Write the blank as ___.", files_only=True
    )
