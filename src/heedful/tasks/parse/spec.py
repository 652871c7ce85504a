"""The `parse` task."""

from collections.abc import Iterator, Sequence

from heedful.tasks.interface import CommandHelp
from heedful.tasks.parse.options import ParsePredictOptions, ParseTrainOptions
from heedful.tasks.predictor import require_text
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath, stream_lines
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.parse.data import read_entities, read_examples
lazy from heedful.tasks.parse.metrics import ParseMetrics, compute_metrics
lazy from heedful.tasks.parse.predictor import Parser
lazy from heedful.tasks.parse.results import ParseResult
lazy from heedful.tasks.parse.training import create_training_module
lazy from heedful.training.context import TrainingContext
lazy from heedful.training.module import Trainable

_DATA_FORMAT = "DATA is tables (TSV, CSV, JSON lines or XLSX) with the columns question and form."


class ParseSpec(
    TaskSpec[
        ParseTrainOptions,
        ParsePredictOptions,
        ParsePredictOptions,
        "Parser",
        str,
        "ParseResult",
        "ParseMetrics",
    ]
):
    name = "parse"
    summary = "A semantic parser from questions to logical forms."
    train_options = ParseTrainOptions
    predict_options = evaluate_options = ParsePredictOptions
    input_fields = {"text": str}
    train_help = CommandHelp(
        _DATA_FORMAT, "heedful train parse questions.tsv --entities cities.csv --out parser"
    )
    run_help = CommandHelp("Each input line is a question.", "heedful run parser questions.txt")
    evaluate_help = CommandHelp(_DATA_FORMAT, "heedful eval parser test.tsv")

    def create_training_module(
        self, context: TrainingContext, options: ParseTrainOptions
    ) -> Trainable:
        return create_training_module(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> Parser:
        return Parser.load(directory, device)

    def configure_predictor(self, predictor: Parser, options: ParsePredictOptions) -> Parser:
        if options.entities is None:
            return predictor
        return predictor.with_entities(read_entities(options.entities))

    def parse_input(self, predictor: Parser, fields: Sequence[object]) -> str:
        return require_text(fields[0])

    def read_inputs(
        self, predictor: Parser, paths: Sequence[StrPath], options: ParsePredictOptions
    ) -> Iterator[list[str]]:
        return stream_lines(paths)

    def format_result(self, result: ParseResult, index: int, options: ParsePredictOptions) -> str:
        return result.output

    def evaluate_model(
        self, predictor: Parser, paths: Sequence[StrPath], options: ParsePredictOptions
    ) -> ParseMetrics:
        parser, examples = self.configure_predictor(predictor, options), read_examples(paths)
        results = parser.predict_batch([example.question for example in examples], options)
        forms = [result.output for result in results]
        return compute_metrics(forms, examples, parser.question_hashes)
