"""`heedful.check`"""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain

from heedful.errors import HeedfulError, UsageError
from heedful.formats.document import TranslatedUnit, Unit
from heedful.formats.glossary import GlossarySource, read_glossary
from heedful.formats.language_tags import is_same_language, to_language_tag
from heedful.formats.parallel import ParallelReader
from heedful.quality.checker import Checker, sort_by_risk
from heedful.quality.issues import CheckedPair
from heedful.quality.report import format_summary, write_review_page
from heedful.serialization.model_directory import open_model
from heedful.tasks.predictor import require_text
from heedful.tasks.shared.options import LanguageOptions
from heedful.text.files import StrPath
from heedful.translation.glossary import Glossary
lazy from heedful.models.sentence_encoder import SentenceEncoder
lazy from heedful.tasks.translate.predictor import Translator, load_translator
lazy from heedful.translation.pipeline import TranslationPipeline
lazy from heedful.translation.results import Translation

logger = logging.getLogger(__name__)

_SCORING_BATCH_SIZE = 500


@dataclass(frozen=True, repr=False)
class CheckReport:
    """`pairs` are in the order of the input, which is called `name`."""

    name: str
    pairs: list[CheckedPair]

    def __repr__(self) -> str:
        return format_summary(self.pairs)

    @property
    def worst_first(self) -> list[CheckedPair]:
        return sort_by_risk(self.pairs)

    @property
    def has_faults(self) -> bool:
        return any(pair.has_fault for pair in self.pairs)

    def write_page(self, path: StrPath) -> None:
        write_review_page(path, self.worst_first, f"Review of {self.name}")


def check(
    *text: StrPath | Iterable[str],
    model: StrPath | Translator | None = None,
    encoder: str | None = None,
    glossary: GlossarySource | None = None,
    memory: StrPath | Sequence[StrPath] = (),
    source_language: str | None = None,
    target_language: str | None = None,
    device: str | None = None,
) -> CheckReport:
    """Check `text`: paths of parallel text, or a list of sources and a list of translations.

    `model` is a translator, `encoder` names a multilingual model, and `memory` has correct
    translations. Each adds evidence for the risks.
    """
    name, entries, languages = _read_entries(text, source_language, target_language)
    pipeline, reference = None, []
    if model is not None:
        if isinstance(model, str | os.PathLike):
            model = load_translator(open_model(model, "translate"), device)
        direction = model.select_direction(
            LanguageOptions(source_language=languages[0], target_language=languages[1])
        )
        pipeline = model.pipelines[direction]
        languages = (
            languages[0] or to_language_tag(direction[0]),
            languages[1] or to_language_tag(direction[1]),
        )
    terms = read_glossary(
        glossary, source_language=languages[0], target_language=languages[1], require_unique=True
    )
    if memory_paths := [memory] if isinstance(memory, str | os.PathLike) else list(memory):
        reference.append(ParallelReader(memory_paths, *languages).iter_units())
    for index in pipeline.memory.indexes if pipeline else ():
        reference.append(map(index.get_entry, range(len(index))))
    checker = Checker(
        chain.from_iterable(reference),
        Glossary(terms, languages[0] or ""),
        SentenceEncoder(encoder, device=device) if encoder else None,
    )
    translations = _iter_translations(pipeline, entries) if pipeline else None
    allows_copies = bool(
        languages[0] and languages[1] and is_same_language(languages[0], languages[1])
    )
    return CheckReport(name, checker.check_entries(entries, translations, allows_copies))


def _read_entries(
    text: Sequence[StrPath | Iterable[str]],
    source_language: str | None,
    target_language: str | None,
) -> tuple[str, list[TranslatedUnit], tuple[str | None, str | None]]:
    paths = [item for item in text if isinstance(item, str | os.PathLike)]
    if len(paths) == len(text):
        reader = ParallelReader(paths, source_language, target_language, includes_drafts=True)
        if not (entries := list(reader.iter_units())):
            raise HeedfulError(f"{reader.name}: there is no translation to check")
        return (
            reader.name,
            entries,
            (
                to_language_tag(reader.languages[0]) or source_language,
                to_language_tag(reader.languages[1]) or target_language,
            ),
        )
    if paths or len(text) != 2:
        raise UsageError("give paths, or a list of sources and a list of translations")
    sources, targets = (
        list(map(require_text, side)) for side in text if not isinstance(side, os.PathLike)
    )
    if len(sources) != len(targets):
        raise HeedfulError(f"there are {len(sources)} sources and {len(targets)} translations")
    entries = [
        TranslatedUnit(Unit((source,), "", line_number), (target,))
        for line_number, (source, target) in enumerate(zip(sources, targets, strict=True), 1)
    ]
    return "the translations", entries, (source_language, target_language)


def _iter_translations(
    pipeline: TranslationPipeline, entries: Sequence[TranslatedUnit]
) -> Iterator[Translation | None]:
    """Score in batches. A pair that the model refuses is checked without the model."""
    for batch in batched(entries, _SCORING_BATCH_SIZE, strict=False):
        try:
            yield from pipeline.score_units(batch)
        except HeedfulError as error:
            if len(batch) == 1:
                logger.warning("%s:%d: %s", batch[0].unit.path, batch[0].unit.line_number, error)
                yield None
            else:
                for half in batch[: len(batch) // 2], batch[len(batch) // 2 :]:
                    yield from _iter_translations(pipeline, half)
