"""The `translate` task."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

from heedful.errors import HeedfulError, UsageError
from heedful.tasks.interface import CommandHelp
from heedful.tasks.spec import TaskSpec
from heedful.tasks.translate.options import (
    TranslateOptions,
    TranslatePredictOptions,
    TranslateTrainOptions,
)
from heedful.text.files import StrPath, get_display_name, stream_batches, stream_lines
lazy from heedful.evidence import Result
lazy from heedful.formats.document import Unit
lazy from heedful.formats.glossary import read_glossary
lazy from heedful.formats.language_tags import to_language_tag
lazy from heedful.formats.parallel import ParallelReader
lazy from heedful.formats.registry import is_document, validate_output_format
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.translate import documents
lazy from heedful.tasks.translate.bitexts import get_suffixes
lazy from heedful.tasks.translate.metrics import TranslateMetrics, compute_metrics
lazy from heedful.tasks.translate.predictor import (
    UNITS_PER_BATCH,
    Translator,
    create_entries,
    create_unit,
    load_translator,
)
lazy from heedful.tasks.translate.preparation import create_training_module
lazy from heedful.text.content import get_plain_text
lazy from heedful.training.context import TrainingContext
lazy from heedful.training.module import Trainable
lazy from heedful.translation.glossary import Glossary
lazy from heedful.translation.results import Translation, compute_evidence

_PARALLEL_FORMATS = (
    "DATA is two line-aligned text files, or any number of memories (TMX, XLIFF), catalogues (PO,"
    " MO), tables (TSV, CSV, JSON lines, XLSX) and directories of them."
)


class TranslateSpec(
    TaskSpec[
        TranslateTrainOptions, TranslatePredictOptions, TranslateOptions,
        "Translator", "Unit", "Translation", "TranslateMetrics",
    ]
):  # fmt: skip
    name = "translate"
    summary = "Translate text, catalogues and documents."
    train_options = TranslateTrainOptions
    predict_options, evaluate_options = TranslatePredictOptions, TranslateOptions
    input_fields = {"text": str}
    train_help = CommandHelp(
        _PARALLEL_FORMATS, "heedful train translate locale/ --out en-de --minutes 10"
    )
    run_help = CommandHelp(
        "INPUT is text with a segment on each line, or documents and directories of them, which"
        " are written in their own format.",
        "heedful run en-de messages.pot -o de.po",
    )
    evaluate_help = CommandHelp(_PARALLEL_FORMATS, "heedful eval en-de test.en test.de")

    def create_training_module(
        self, context: TrainingContext, options: TranslateTrainOptions
    ) -> Trainable:
        return create_training_module(context, options)

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> Translator:
        return load_translator(directory, device)

    def configure_predictor(self, predictor: Translator, options: TranslateOptions) -> Translator:
        pair = predictor.select_direction(options)
        pipeline, (source, target) = (
            predictor.pipelines[pair],
            _get_language_tags(predictor, options),
        )
        if options.glossary is not None:
            terms = read_glossary(
                options.glossary,
                source_language=source,
                target_language=target,
                require_unique=True,
            )
            pipeline = replace(
                pipeline, glossary=Glossary(terms, source or "", options.exact_terms)
            )
        if options.memory_paths:
            reader = ParallelReader(options.memory_paths, source, target)
            pipeline = pipeline.add_memory(reader.iter_units())
        return predictor.with_pipeline(pair, pipeline)

    def parse_input(self, predictor: Translator, fields: Sequence[object]) -> Unit:
        return create_unit(fields[0])

    def read_inputs(
        self, predictor: Translator, paths: Sequence[StrPath], options: TranslatePredictOptions
    ) -> Iterator[list[Unit]]:
        for path, batches in [(path, stream_lines([path], UNITS_PER_BATCH)) for path in paths]:
            line_count = 0
            for lines in batches:
                numbered = enumerate(lines, line_count + 1)
                yield [
                    create_unit(line, get_display_name(path), number) for number, line in numbered
                ]
                line_count += len(lines)

    def predict_batch(
        self, predictor: Translator, inputs: Sequence[Unit], options: TranslatePredictOptions
    ) -> Sequence[Translation]:
        results = predictor.predict_batch(inputs, options)
        documents.report_untranslated(results)
        return results

    def predict_independently(
        self, predictor: Translator, inputs: Sequence[Unit], options: TranslatePredictOptions
    ) -> Sequence[Translation]:
        return predictor.predict_batch(inputs, options)  # the server logs no client's text

    def predict_files(
        self, predictor: Translator, paths: Sequence[StrPath], options: TranslatePredictOptions
    ) -> Iterator[Sequence[Translation]]:
        if not options.score:
            yield from super().predict_files(predictor, paths, options)
            return
        reader = ParallelReader(paths, *_get_language_tags(predictor, options))
        for sources, targets in stream_batches(paths, reader.iter_blocks):
            for entries in batched(create_entries(sources, targets), UNITS_PER_BATCH, strict=False):
                yield predictor.get_pipeline(options).score_units(entries)

    def prepare_evidence(self, results: Sequence[Result]) -> None:
        compute_evidence([result for result in results if isinstance(result, Translation)])

    def format_result(
        self, result: Translation, index: int, options: TranslatePredictOptions
    ) -> str:
        if options.score:
            return f"{result.score:.5f}" if result.pieces else ""
        if options.nbest is None:
            return _format_line(result)
        return "\n".join(
            f"{index} ||| {_format_line(item).replace('|||', '&#124;' * 3)}"
            f" ||| {' '.join(f'{source}-{target}' for source, target in item.links)}"
            f" ||| {item.score:.5f}"
            for item in result.nbest
        )

    def accepts_documents(
        self,
        paths: Sequence[str],
        output_path: str | None,
        as_json: bool,
        options: TranslatePredictOptions,
    ) -> bool:
        are_documents = [
            not options.score and (is_document(path) or Path(path).is_dir()) for path in paths
        ]
        if not any(are_documents):
            validate_output_format(output_path, (".json", ".jsonl") if as_json else ())
            return False
        if not all(are_documents):
            raise UsageError("documents and plain text cannot be translated in one run")
        if options.nbest and not as_json:
            raise UsageError(
                f"a document holds one translation: add --json to {options.format_value('nbest')}"
            )
        return True

    def write_documents(
        self,
        predictor: Translator,
        paths: Sequence[StrPath],
        output_path: StrPath | None,
        as_json: bool,
        options: TranslatePredictOptions,
        summary: documents.TranslationSummary | None = None,
    ) -> Iterator[Sequence[Translation]]:
        pair = predictor.select_direction(options)
        return documents.iter_document_results(
            documents.plan_jobs(paths, output_path),
            (options.source_language or pair[0], options.target_language or pair[1]),
            lambda units: predictor.predict_batch(units, options),
            summary or documents.TranslationSummary(),
            writes_standard_output=not as_json,
        )

    def translate_paths(
        self,
        predictor: Translator,
        input_path: StrPath,
        output_path: StrPath,
        keywords: Mapping[str, object],
    ) -> documents.TranslationSummary:
        options = TranslatePredictOptions.parse(
            keywords, "translate_file", TranslateOptions.get_specs().values()
        )
        predictor, summary = (
            self.configure_predictor(predictor, options),
            documents.TranslationSummary(),
        )
        deque(
            self.write_documents(predictor, [input_path], output_path, False, options, summary), 0
        )
        return summary

    def evaluate_model(
        self, predictor: Translator, paths: Sequence[StrPath], options: TranslateOptions
    ) -> TranslateMetrics:
        suffixes = tuple(get_suffixes(paths))
        if suffixes in predictor.pipelines and not (
            options.source_language or options.target_language
        ):
            options = replace(options, source_language=suffixes[0], target_language=suffixes[1])
        predictor = self.configure_predictor(predictor, options)
        reader = ParallelReader(paths, *_get_language_tags(predictor, options))

        outputs: list[str] = []
        references: list[str] = []
        origins: list[str] = []
        for entries in batched(reader.iter_units(), UNITS_PER_BATCH, strict=False):
            results = predictor.predict_batch([entry.unit for entry in entries], options)
            outputs += (get_plain_text(result.content) for result in results)
            references += (get_plain_text(entry.target) for entry in entries)
            origins += (result.origin for result in results)
        if not references:
            raise HeedfulError(f"{reader.name}:1: there is no reference to score against")
        return compute_metrics(outputs, references, origins, reader.skipped.total())


def _get_language_tags(
    predictor: Translator, options: TranslateOptions
) -> tuple[str | None, str | None]:
    """Return the languages to select in a glossary or a memory."""
    source, target = predictor.select_direction(options)
    return to_language_tag(options.source_language or source), to_language_tag(
        options.target_language or target
    )


def _format_line(result: Translation) -> str:
    """An approved translation may have line breaks, and a blank line gives an empty one."""
    output = result.output
    return "" if output.isspace() else output.replace("\r\n", " ").replace("\n", " ")
