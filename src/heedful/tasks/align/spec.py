"""The `align` task: link the words of parallel text. It needs no PyTorch without an encoder."""

from collections.abc import Iterable, Iterator, Sequence

from heedful.tasks.align.options import AlignEvaluateOptions, AlignPredictOptions, AlignTrainOptions
from heedful.tasks.interface import CommandHelp
from heedful.tasks.predictor import require_text
from heedful.tasks.spec import BaseTaskSpec
from heedful.text.files import StrPath
lazy from heedful.alignment.aer import AlignmentMetrics
lazy from heedful.alignment.aligner import Aligner
lazy from heedful.alignment.progress import open_progress_bar
lazy from heedful.alignment.results import Alignment, Alignments
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.serialization.model_writer import open_model_writer
lazy from heedful.tasks.align.data import open_shards, read_terms, stream_corpora
lazy from heedful.tasks.align.predictor import create_aligner, load_aligner

PARALLEL_FORMATS = (
    "two line-aligned text files; one file with ||| or a tab between the sides; or any number of"
    " tables (TSV, CSV, JSON lines, XLSX), memories and catalogues (TMX, XLIFF, PO, MO), and"
    " directories of them"
)


class AlignSpec(
    BaseTaskSpec[
        AlignTrainOptions, AlignPredictOptions, AlignEvaluateOptions,
        "Aligner", tuple[str, str], "Alignment", "AlignmentMetrics",
    ]
):  # fmt: skip
    name = "align"
    summary = "Link the words of parallel text."
    train_options, predict_options = AlignTrainOptions, AlignPredictOptions
    evaluate_options = AlignEvaluateOptions
    input_fields = {"source": str, "target": str}
    train_help = CommandHelp(
        f"DATA is {PARALLEL_FORMATS}.", "heedful train align train.en train.fr --out aligner"
    )
    run_help = CommandHelp(f"INPUT is {PARALLEL_FORMATS}.", "heedful run aligner test.en test.fr")
    evaluate_help = CommandHelp(
        train_help.formats, "heedful eval aligner test.en test.fr --gold test.links"
    )

    def train_model(
        self,
        paths: Sequence[StrPath],
        options: AlignTrainOptions,
        start_time: float,
        show_progress: bool,
    ) -> None:
        with open_model_writer(options.output_directory, overwrite=options.overwrite) as writer:
            terms, aligner = read_terms(options.glossary, options), create_aligner(options)
            with (
                open_progress_bar(show_progress),
                open_shards(paths, options, aligner.tokenize) as (shards, _),
            ):
                aligner = aligner.fit(shards.sample_for_training(), terms, options.encoder_pairs)
            aligner.write_model(writer)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> Aligner:
        return load_aligner(directory, device)

    def configure_predictor(self, predictor: Aligner, options: AlignPredictOptions) -> Aligner:
        terms = read_terms(options.glossary, options)
        return predictor.fit(None, terms) if terms else predictor

    def parse_input(self, predictor: Aligner, fields: Sequence[object]) -> tuple[str, str]:
        return require_text(fields[0], "source"), require_text(fields[1], "target")

    def predict_files(
        self, predictor: Aligner, paths: Sequence[StrPath], options: AlignPredictOptions
    ) -> Iterator[Alignments]:
        for corpus in stream_corpora(paths, options, predictor.tokenize):
            yield predictor.align_corpus(corpus, options.threshold, options.direction)

    def predict_batch(
        self, predictor: Aligner, inputs: Sequence[tuple[str, str]], options: AlignPredictOptions
    ) -> Alignments:
        return predictor.align(
            [source for source, _ in inputs],
            [target for _, target in inputs],
            threshold=options.threshold,
            direction=options.direction,
        )

    def encode_results(
        self, results: Sequence[Alignment], first_index: int, options: AlignPredictOptions
    ) -> Iterable[bytes]:
        """Format the packed links in compiled code, with no Python object for each pair."""
        assert isinstance(results, Alignments)
        return (links.format_pharaoh() for links in results.iter_link_batches())

    def select_previews(
        self, results: Sequence[Alignment], max_count: int
    ) -> Iterable[tuple[int, Alignment]]:
        assert isinstance(results, Alignments)
        return [(alignment.pair, alignment) for alignment in results.select_previews(max_count)]

    def evaluate_model(
        self, predictor: Aligner, paths: Sequence[StrPath], options: AlignEvaluateOptions
    ) -> AlignmentMetrics:
        with open_shards(paths, options, predictor.tokenize, 0, options.gold_path) as inputs:
            shards, gold_links = inputs
            assert gold_links is not None
            alignments = predictor.align_corpus(
                next(iter(shards)), options.threshold, options.direction
            )
        return alignments.compute_metrics(gold_links)
