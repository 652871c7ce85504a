"""The `rank` task: order the candidate answers to a question."""

from collections.abc import Iterable, Sequence
from itertools import batched

from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options
from heedful.tasks.predictor import require_text, require_texts
from heedful.tasks.rank.options import RankPredictOptions, RankTrainOptions
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath
lazy from heedful.formats.tables import escape_tsv_field
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.rank.data import RankingExample, read_candidates, read_examples
lazy from heedful.tasks.rank.metrics import RankMetrics
lazy from heedful.tasks.rank.predictor import Ranker, Ranking, load_ranker
lazy from heedful.tasks.rank.training import create_training_module
lazy from heedful.tasks.shared.prediction import PREDICTION_BATCH_SIZE
lazy from heedful.text.sentences import split_sentences
lazy from heedful.training.context import TrainingContext
lazy from heedful.training.module import ModelArtifacts, Trainable

_TABLE_FORMAT = "tables (TSV, CSV, JSON lines or XLSX) with the columns question and candidate"


class RankSpec(
    TaskSpec[
        RankTrainOptions, RankPredictOptions, Options,
        "Ranker", "RankingExample", "Ranking", "RankMetrics",
    ]
):  # fmt: skip
    name = "rank"
    summary = "Order the candidate answers to a question."
    train_options, predict_options, evaluate_options = RankTrainOptions, RankPredictOptions, Options
    input_fields = {"question": str, "candidates": list[str]}
    max_field_lengths = {"question": 1000}
    train_help = CommandHelp(
        f"DATA is {_TABLE_FORMAT}, and a label of 1 or 0.",
        "heedful train rank candidates.tsv --out ranker --minutes 1",
    )
    run_help = CommandHelp(
        f"INPUT is {_TABLE_FORMAT}. With --question it is documents, directories of them, or an"
        " FAQ table.",
        'heedful run ranker manual.txt --question "When does the cellar flood?"',
    )
    evaluate_help = CommandHelp(train_help.formats, "heedful eval ranker test.tsv")

    def create_training_module(
        self, context: TrainingContext, options: RankTrainOptions
    ) -> Trainable | ModelArtifacts:
        return create_training_module(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> Ranker:
        return load_ranker(directory, device)

    def parse_input(self, predictor: Ranker, fields: Sequence[object]) -> RankingExample:
        question, candidates = fields
        if isinstance(candidates, str):
            candidates = split_sentences(candidates)
        return RankingExample.from_text(
            require_text(question, "question"), require_texts(candidates, "candidates")
        )

    def read_inputs(
        self, predictor: Ranker, paths: Sequence[StrPath], options: RankPredictOptions
    ) -> Iterable[Sequence[RankingExample]]:
        if options.question is not None:
            return [[read_candidates(paths, options.question)]]
        return batched(read_examples(paths, is_labelled=False), PREDICTION_BATCH_SIZE, strict=False)

    def format_result(self, result: Ranking, index: int, options: RankPredictOptions) -> str:
        """Return a line for each candidate."""
        if options.trec:
            return _format_trec_run(result, index)
        question = escape_tsv_field(result.question)
        return "\n".join(
            f"{question}\t{rank}\t{score:.4f}\t{escape_tsv_field(text)}"
            for rank, (text, score) in enumerate(result.candidates, 1)
        )

    def evaluate_model(
        self, predictor: Ranker, paths: Sequence[StrPath], options: Options
    ) -> RankMetrics:
        return predictor.compute_metrics(read_examples(paths))


def _format_trec_run(result: Ranking, index: int) -> str:
    """A TREC scorer sorts by the score column, so that column is the negated rank."""
    example, lines = result.example, []
    question_id = "_".join(example.question_id.split()) or f"Q{index + 1}"
    for rank, candidate_index in enumerate(result.order, 1):
        raw_id = example.candidate_ids[candidate_index] if example.candidate_ids else ""
        candidate_id = "_".join(raw_id.split()) or f"{question_id}-{candidate_index}"
        lines.append(f"{question_id} Q0 {candidate_id} {rank} {-rank} heedful")
    return "\n".join(lines)
