"""The options of `rank`."""

from dataclasses import dataclass

from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import WordModelTrainOptions, architecture_option

ARCHITECTURES = "match", "ap-cnn", "ap-bilstm", "qa-cnn", "qa-bilstm", "bm25"


@dataclass(frozen=True, kw_only=True)
class RankTrainOptions(WordModelTrainOptions):
    batch_unit = "questions"

    architecture: str = architecture_option(ARCHITECTURES)


@dataclass(frozen=True, kw_only=True)
class RankPredictOptions(Options):
    question: str | None = declare_option(
        None, "Rank the sentences or the FAQ entries of INPUT for this question.", files_only=True
    )
    trec: bool = declare_option(False, "Print a TREC run.", files_only=True)
