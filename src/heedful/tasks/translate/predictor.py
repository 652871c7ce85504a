"""A trained translator."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from typing import overload

from heedful.errors import HeedfulError, UsageError
from heedful.formats.document import TranslatedUnit, Unit
from heedful.formats.language_tags import to_language_tag
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.predictor import TaskModel, require_text
from heedful.tasks.shared.options import LanguageOptions
from heedful.tasks.translate.config import TranslateConfig
from heedful.tasks.translate.languages import (
    load_languages,
    load_memory,
    load_pointer,
    matches_language,
)
from heedful.tasks.translate.metrics import TranslateMetrics
from heedful.tasks.translate.options import TranslateOptions, TranslatePredictOptions
from heedful.text.files import StrPath
from heedful.translation.pipeline import TranslationPipeline
from heedful.translation.results import Translation
from heedful.translation.search import SegmentTranslator
lazy from heedful.backends.pytorch import PyTorchBackend
lazy from heedful.tasks.translate.documents import TranslationSummary
lazy from heedful.tasks.translate.modeling import TranslationNetwork
lazy from heedful.tasks.translate.spec import TranslateSpec
lazy from heedful.training.weights import load_for_inference

UNITS_PER_BATCH = 2000

type LanguagePair = tuple[str, str]


def create_unit(text: object, path: str = "", line_number: int = 0) -> Unit:
    return Unit((require_text(text),) if text != "" else (), path, line_number)


@dataclass(frozen=True, repr=False)
class Translator(TaskModel[Translation, TranslateMetrics]):
    """Call it on a text, or on a list of them."""

    languages: list[str]
    pipelines: Mapping[LanguagePair, TranslationPipeline] = field(compare=False)

    def __repr__(self) -> str:
        return f"Translator({', '.join(self.languages)})"

    def get_spec(self) -> TranslateSpec:
        return TranslateSpec()

    def select_direction(self, options: LanguageOptions) -> LanguagePair:
        requests = options.source_language, options.target_language

        def accepts_request(request: str | None, name: str) -> bool:
            is_unnamed = len(self.pipelines) == 1 and not to_language_tag(name)
            return matches_language(request, name) or (is_unnamed and request not in self.languages)

        pairs = [
            pair
            for pair in self.pipelines
            if all(map(accepts_request, requests, pair, strict=True))
        ]
        if not pairs or (len(pairs) > 1 and len(self.languages) > 2):
            flags = map(options.format_name, ("source_language", "target_language"))
            directions = ", ".join(" to ".join(pair) for pair in self.pipelines)
            raise UsageError(
                f"choose with {' and '.join(flags)} among what the model translates: {directions}"
            )
        return pairs[0]

    def get_pipeline(self, options: LanguageOptions) -> TranslationPipeline:
        return self.pipelines[self.select_direction(options)]

    def with_pipeline(self, pair: LanguagePair, pipeline: TranslationPipeline) -> Translator:
        """Return a translator of one direction, which shares this one's network."""
        return replace(self, languages=list(pair), pipelines={pair: pipeline})

    def predict_batch(
        self, inputs: Sequence[Unit], options: TranslateOptions, /
    ) -> list[Translation]:
        pipeline = self.get_pipeline(options)
        count = options.nbest if isinstance(options, TranslatePredictOptions) else None
        return [
            result
            for units in batched(inputs, UNITS_PER_BATCH, strict=False)
            for result in pipeline.translate_units(units, options.beam_size, count or 1)
        ]

    @overload
    def score(self, text: str, translation: str, **options: object) -> Translation: ...  # type: ignore[overload-overlap]

    @overload
    def score(
        self, text: Iterable[str], translation: Iterable[str], **options: object
    ) -> list[Translation]: ...

    def score(
        self, text: str | Iterable[str], translation: str | Iterable[str], **options: object
    ) -> Translation | list[Translation]:
        """Return the result that has `translation` as its output; or a list, for two lists."""
        if isinstance(text, str) != isinstance(translation, str):
            raise UsageError("give one text and one translation, or two lists")
        sources, targets = (
            [side] if isinstance(side, str) else list(side) for side in (text, translation)
        )
        if len(sources) != len(targets):
            raise HeedfulError(f"there are {len(sources)} sources and {len(targets)} translations")
        parsed = TranslatePredictOptions.parse(options | {"score": True}, "score")
        pipeline = self.get_spec().configure_predictor(self, parsed).get_pipeline(parsed)
        results = pipeline.score_units(create_entries(sources, targets))
        return results[0] if isinstance(text, str) else results

    def translate_file(
        self, input_path: StrPath, output_path: StrPath, **options: object
    ) -> TranslationSummary:
        """Translate a document, or a directory of them, into the same format."""
        return self.get_spec().translate_paths(self, input_path, output_path, options)


def create_entries(sources: Iterable[str], targets: Iterable[str]) -> list[TranslatedUnit]:
    return [
        TranslatedUnit(create_unit(source), create_unit(target).source)
        for source, target in zip(sources, targets, strict=True)
    ]


def load_translator(directory: ModelDirectory, device: str | None) -> Translator:
    languages = load_languages(directory)
    config = directory.read_config(TranslateConfig, "config")
    directions = directory.read_config(list[tuple[int, int]], "directions")
    names = [language.name for language in languages]
    vocab_sizes = [len(language.tokenizer) for language in languages]
    network = load_for_inference(
        partial(TranslationNetwork, config, vocab_sizes, directions, names), directory, device
    )
    pipelines = {
        (languages[source].name, languages[target].name): TranslationPipeline(
            SegmentTranslator(
                PyTorchBackend(model), languages[source], languages[target], load_pointer(directory)
            ),
            load_memory(directory, (source, target)),
        )
        for (source, target), model in network.models.items()
    }
    return Translator(names, pipelines)
