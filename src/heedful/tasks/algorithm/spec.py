"""The `algorithm` task: learn a mapping between sequences of items."""

from collections.abc import Iterator, Sequence
from itertools import count
from random import Random

from heedful.tasks.algorithm.options import AlgorithmEvaluateOptions, AlgorithmTrainOptions
from heedful.tasks.algorithm.problems import PROBLEMS
from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options
from heedful.tasks.predictor import require_text
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath, get_display_name, stream_lines
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.algorithm.data import find_problem_name, parse_sequence, read_sequence_pairs
lazy from heedful.tasks.algorithm.metrics import AlgorithmMetrics
lazy from heedful.tasks.algorithm.predictor import AlgorithmPredictor, load_algorithm_predictor
lazy from heedful.tasks.algorithm.training import AlgorithmTrainingModule
lazy from heedful.tasks.shared.prediction import Prediction  # noqa: F401
lazy from heedful.training.context import TrainingContext

_GENERATED_TEST_PAIRS = 1000


class AlgorithmSpec(
    TaskSpec[
        AlgorithmTrainOptions, Options, AlgorithmEvaluateOptions,
        "AlgorithmPredictor", list[str], "Prediction", "AlgorithmMetrics",
    ]
):  # fmt: skip
    name = "algorithm"
    summary = "Learn an algorithm from its inputs and outputs."
    train_options, predict_options = AlgorithmTrainOptions, Options
    evaluate_options = AlgorithmEvaluateOptions
    input_fields = {"text": str}
    max_field_lengths = {"text": 2000}
    train_help = CommandHelp(
        f"DATA is a generated problem ({', '.join(PROBLEMS)}), or files with an input, a tab and"
        " its output on each line.",
        "heedful train algorithm reverse --out reverser --minutes 1",
    )
    run_help = CommandHelp(
        "INPUT has a sequence on each line, with spaces between its items.",
        "heedful run reverser sequences.txt --html path.html",
    )
    evaluate_help = CommandHelp(train_help.formats, "heedful eval reverser reverse --length 128")

    def create_training_module(
        self, context: TrainingContext, options: AlgorithmTrainOptions
    ) -> AlgorithmTrainingModule:
        return AlgorithmTrainingModule(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> AlgorithmPredictor:
        return load_algorithm_predictor(directory, device)

    def parse_input(self, predictor: AlgorithmPredictor, fields: Sequence[object]) -> list[str]:
        return parse_sequence(require_text(fields[0]), predictor.config.input_codec)

    def read_inputs(
        self, predictor: AlgorithmPredictor, paths: Sequence[StrPath], options: Options
    ) -> Iterator[list[list[str]]]:
        codec = predictor.config.input_codec
        for path in paths:
            file_name, line_numbers = get_display_name(path), count(1)
            for lines in stream_lines([path]):
                yield [
                    parse_sequence(line, codec, f"{file_name}:{next(line_numbers)}: ")
                    for line in lines
                ]

    def evaluate_model(
        self,
        predictor: AlgorithmPredictor,
        paths: Sequence[StrPath],
        options: AlgorithmEvaluateOptions,
    ) -> AlgorithmMetrics:
        if not (problem_name := find_problem_name(paths, options.length)):
            codecs = predictor.config.input_codec, predictor.config.output_codec
            return predictor.compute_metrics(read_sequence_pairs(paths, *codecs))
        problem, rng = PROBLEMS[problem_name], Random("test")
        length = options.length or predictor.config.max_length
        return predictor.compute_metrics(
            [problem.generate_pair(rng, length) for _ in range(_GENERATED_TEST_PAIRS)]
        )
