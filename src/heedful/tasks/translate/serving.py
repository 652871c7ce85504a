"""Translators as a server uses them: by language pair, on several threads, in mixed batches."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

from heedful.errors import HeedfulError, UsageError
from heedful.formats.language_tags import normalize_tag, to_language_tag
from heedful.tasks.interface import Task
from heedful.tasks.translate.options import TranslateOptions, TranslatePredictOptions
from heedful.text.files import StrPath, get_file_extension
lazy from heedful.formats.document import TranslatedUnit
lazy from heedful.formats.glossary import read_glossary
lazy from heedful.formats.parallel import ParallelReader
lazy from heedful.serialization.model_directory import ModelDirectory
lazy from heedful.tasks.translate.languages import matches_language
lazy from heedful.tasks.translate.predictor import Translator, create_unit
lazy from heedful.text.tokens import Sentence
lazy from heedful.translation.memory import TranslationMemory
lazy from heedful.translation.pipeline import TranslationPipeline
lazy from heedful.translation.results import Translation, compute_evidence

logger = logging.getLogger(__name__)

_PRIVATE_USE_TAGS = "qaa", "qab"  # only a file that names no languages has this pair
_MAX_DETECTION_LENGTH = 2000  # characters


@runtime_checkable
class TranslationTask(Task, Protocol):
    """A task whose models translate. The server offers them under the translation protocols."""

    def load_predictor(self, directory: ModelDirectory, device: str | None) -> Translator: ...

    def configure_predictor(
        self, predictor: Translator, options: TranslateOptions
    ) -> Translator: ...

    def translate_paths(
        self,
        predictor: Translator,
        input_path: StrPath,
        output_path: StrPath,
        keywords: Mapping[str, object],
    ) -> object: ...


@dataclass(eq=False)
class Direction:
    """A served language pair. All threads share `memory`, which is replaced and never mutated."""

    source: str
    target: str
    pipeline: TranslationPipeline  # with `--memory`, and without the confirmed segments
    load_translator: Callable[[int], Translator]  # the model's instance with the given index
    model_languages: tuple[str, str]
    glossary_path: StrPath | None = None
    memory: TranslationMemory = field(init=False)

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"

    def matches_pair(self, source: str | None, target: str | None) -> bool:
        """Return whether it translates the pair. None matches any language."""
        return matches_language(source, self.source) and matches_language(target, self.target)


class TranslationJob(NamedTuple):
    direction: Direction
    texts: Sequence[str] = ()
    candidate_count: int = 1
    needs_evidence: bool = False


class JobOutput(NamedTuple):
    """`pipeline` may be used only on the thread that ran the job."""

    translations: list[Translation]
    pipeline: TranslationPipeline


class TranslatorSet:
    """The directions of several models. `keywords` are the options of `heedful serve`."""

    def __init__(
        self,
        task: TranslationTask,
        directories: Sequence[ModelDirectory],
        device: str | None,
        keywords: Mapping[str, object],
    ) -> None:
        caller = f"the server of a {task.name} model"
        options = TranslatePredictOptions.parse(keywords, caller, task.get_serve_options())
        self._task, self._instance_count = task, 0
        self.directions: list[Direction] = []
        for directory in directories:
            self._add_model(directory, device, options)
        languages = {name for item in self.directions for name in (item.source, item.target)}
        # A request that names no languages gets the first direction between two languages.
        self.default_direction = self.directions[0] if len(languages) <= 2 else None
        if options.glossary is not None:
            for direction in self._read_by_direction([options.glossary], _read_terms):
                direction.glossary_path = options.glossary
        self._add_memories(options.memory_paths)

    def _add_model(
        self, directory: ModelDirectory, device: str | None, options: TranslateOptions
    ) -> None:
        translators = [self._task.load_predictor(directory, device)]

        def load_translator(index: int) -> Translator:
            if index == len(translators):
                translators.append(self._task.load_predictor(directory, device))
            return translators[index]

        requests = options.source_language, options.target_language
        pairs = [
            pair
            for pair in translators[0].pipelines
            if all(map(matches_language, requests, pair, strict=True))
        ]
        for pair in pairs or [translators[0].select_direction(options)]:
            source, target = (request or name for request, name in zip(requests, pair, strict=True))
            if any((item.source, item.target) == (source, target) for item in self.directions):
                raise UsageError(
                    f"{directory.path}: an earlier model also translates {source} to {target}"
                )
            pipeline = translators[0].pipelines[pair]
            self.directions.append(Direction(source, target, pipeline, load_translator, pair))

    def _add_memories(self, paths: Sequence[StrPath]) -> None:
        entries: defaultdict[Direction, list[TranslatedUnit]] = defaultdict(list)
        # Two text files are one memory. Otherwise, each file may have languages of its own.
        is_one_memory = bool(paths) and (
            len(self.directions) == 1
            or (ParallelReader(paths).is_plain_text and get_file_extension(paths[0]) != ".tsv")
        )
        for group in [paths] if is_one_memory else [[path] for path in paths]:
            for direction, units in self._read_by_direction(group, _read_units).items():
                entries[direction] += units
        for direction in self.directions:
            if entries[direction]:
                direction.pipeline = direction.pipeline.add_memory(entries[direction])
            direction.memory = direction.pipeline.memory

    def _read_by_direction[ContentT](
        self,
        paths: Sequence[StrPath],
        read: Callable[[Sequence[StrPath], str | None, str | None], ContentT],
    ) -> dict[Direction, ContentT]:
        """Return the content of `paths` for each direction whose languages they have."""
        directions = self.directions
        if len(directions) > 1 and not _names_languages(paths, read):
            if not self.default_direction:
                raise UsageError(
                    f"{paths[0]}: the file names no languages, and the server has several pairs;"
                    " add a header row of language codes, or use TMX or TBX"
                )
            directions = [self.default_direction]
        contents, errors = {}, {}
        for direction in directions:
            try:
                tags = map(to_language_tag, (direction.source, direction.target))
                contents[direction] = read(paths, *tags)
            except HeedfulError as error:
                errors[direction] = error
        for direction, cause in errors.items():
            if not contents:
                raise cause
            logger.warning("not used for %s: %s", direction, cause)
        return contents

    def find_direction(self, source: str | None, target: str | None) -> Direction | None:
        """Prefer the exact tags, as between `pt` and `pt-BR`. None stands for any language."""
        if len(self.directions) == 1:
            return self._match_only_direction(source, target)
        candidates = [item for item in self.directions if item.matches_pair(source, target)]
        if not (source and target) and len(candidates) > 1 and not self.default_direction:
            return None
        tags = normalize_tag(target or ""), normalize_tag(source or "")
        return max(
            candidates,
            key=lambda item: (
                normalize_tag(item.target) == tags[0],
                normalize_tag(item.source) == tags[1],
            ),
            default=None,
        )

    def _match_only_direction(self, source: str | None, target: str | None) -> Direction | None:
        """A language that the model's training data did not name matches any code."""
        direction = self.directions[0]
        is_match = direction.matches_pair(
            source if to_language_tag(direction.source) else None,
            target if to_language_tag(direction.target) else None,
        )
        return direction if is_match else None

    def detect_languages(self, text: str) -> dict[str, float]:
        """Return the fraction of the words of `text` that each language knows, highest first."""
        sentence = Sentence.from_raw_text(text[:_MAX_DETECTION_LENGTH])
        words = [sentence.text[start:end] for start, end in sentence.spans]
        words = [word for word in words if word.isalpha()]
        fractions: dict[str, float] = {}
        for item in self.directions:
            translator = item.pipeline.translator
            for name, language in (
                (item.source, translator.source),
                (item.target, translator.target),
            ):
                vocabulary = language.vocabulary
                known_count = sum(
                    word in vocabulary or word.lower() in vocabulary for word in words
                )
                fractions.setdefault(name, known_count / max(len(words), 1))
        return dict(sorted(fractions.items(), key=lambda entry: -entry[1]))

    def create_batch_function(self) -> Callable[[Sequence[TranslationJob]], list[JobOutput]]:
        """Return a function for one thread, with its own instance of each network."""
        pipelines = {}
        for direction in self.directions:
            translator, pair = (
                direction.load_translator(self._instance_count),
                direction.model_languages,
            )
            options = TranslateOptions(
                source_language=direction.source,
                target_language=direction.target,
                glossary=direction.glossary_path,
            )
            translator = translator.with_pipeline(pair, translator.pipelines[pair])
            pipelines[direction] = self._task.configure_predictor(translator, options).pipelines[
                pair
            ]
        self._instance_count += 1
        return partial(_run_jobs, pipelines)


def _read_terms(paths: Sequence[StrPath], source: str | None, target: str | None) -> object:
    return read_glossary(
        paths[0], source_language=source, target_language=target, require_unique=True
    )


def _read_units(
    paths: Sequence[StrPath], source: str | None, target: str | None
) -> list[TranslatedUnit]:
    return list(ParallelReader(paths, source, target).iter_units())


def _names_languages(
    paths: Sequence[StrPath], read: Callable[[Sequence[StrPath], str, str], object]
) -> bool:
    with suppress(HeedfulError):
        return not read(paths, *_PRIVATE_USE_TAGS)
    return True


def _run_jobs(
    pipelines: Mapping[Direction, TranslationPipeline], jobs: Sequence[TranslationJob]
) -> list[JobOutput]:
    """Translate the texts of all jobs that share a direction and a count in one call."""
    groups: defaultdict[tuple[Direction, int], list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        groups[job.direction, job.candidate_count].append(index)
    outputs = {}
    for (direction, count), indices in groups.items():
        pipeline = replace(pipelines[direction], memory=direction.memory)
        units = [create_unit(text) for index in indices for text in jobs[index].texts]
        results = iter(pipeline.translate_units(units, count=count))
        with_evidence = []
        for index in indices:
            translations = [next(results) for _ in jobs[index].texts]
            outputs[index] = JobOutput(translations, pipeline)
            with_evidence += translations if jobs[index].needs_evidence else []
        compute_evidence(with_evidence)
    return [outputs[index] for index in range(len(jobs))]
