"""The `lm` task."""

from collections.abc import Iterator, Sequence

from heedful.tasks.interface import CommandHelp
from heedful.tasks.lm.options import GenerationOptions, LanguageModelTrainOptions
from heedful.tasks.options import Options
from heedful.tasks.predictor import require_text
from heedful.tasks.spec import TaskSpec
from heedful.text.files import StrPath, stream_lines
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.lm.data import iter_text_blocks
lazy from heedful.tasks.lm.metrics import LanguageModelMetrics, compute_metrics
lazy from heedful.tasks.lm.predictor import Prompt, TextGenerator
lazy from heedful.tasks.lm.results import GenerationResult
lazy from heedful.tasks.lm.training import LanguageModelTrainingModule
lazy from heedful.training.context import TrainingContext


class LanguageModelSpec(
    TaskSpec[
        LanguageModelTrainOptions,
        GenerationOptions,
        Options,
        "TextGenerator",
        "Prompt",
        "GenerationResult",
        "LanguageModelMetrics",
    ]
):
    name = "lm"
    summary = "A language model that continues and scores text."
    train_options = LanguageModelTrainOptions
    predict_options = GenerationOptions
    evaluate_options = Options
    input_fields = {"text": str}
    max_field_lengths = {"text": 20_000}
    train_help = CommandHelp(
        "DATA is text files, with a sentence or a paragraph on each line.",
        "heedful train lm train.en --out english --minutes 10",
    )
    run_help = CommandHelp(
        "Each input line is a prompt to continue, or a text to score.",
        "heedful run english prompts.txt --temperature 0.5",
    )
    evaluate_help = CommandHelp(
        "DATA is text files, which are scored as one stream.", "heedful eval english test.en"
    )

    def create_training_module(
        self, context: TrainingContext, options: LanguageModelTrainOptions
    ) -> LanguageModelTrainingModule:
        return LanguageModelTrainingModule(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> TextGenerator:
        return TextGenerator.load(directory, device)

    def parse_input(self, predictor: TextGenerator, fields: Sequence[object]) -> Prompt:
        return Prompt(require_text(fields[0]))

    def read_inputs(
        self, predictor: TextGenerator, paths: Sequence[StrPath], options: GenerationOptions
    ) -> Iterator[list[Prompt]]:
        line_count = 0
        for lines in stream_lines(paths):
            yield [Prompt(line, index) for index, line in enumerate(lines, line_count)]
            line_count += len(lines)

    def predict_independently(
        self, predictor: TextGenerator, inputs: Sequence[Prompt], options: GenerationOptions
    ) -> Sequence[GenerationResult]:
        return predictor.predict_batch([Prompt(prompt.text, 0) for prompt in inputs], options)

    def format_result(
        self, result: GenerationResult, index: int, options: GenerationOptions
    ) -> str:
        if result.text and options.vector:
            return " ".join(f"{value:.5f}" for value in result.vector)
        return f"{result.surprisal:.3f}" if result.text and options.score else result.output

    def evaluate_model(
        self, predictor: TextGenerator, paths: Sequence[StrPath], options: Options
    ) -> LanguageModelMetrics:
        return compute_metrics(predictor, list(iter_text_blocks(paths)))
