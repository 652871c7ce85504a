"""Read the parallel texts of a training run, and name their languages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched, combinations

from heedful.errors import HeedfulError, UsageError, format_option
from heedful.formats.document import TranslatedUnit
from heedful.formats.language_tags import to_language_tag
from heedful.formats.parallel import ParallelReader
from heedful.formats.registry import is_document
from heedful.tasks.translate.config import Direction
from heedful.tasks.translate.languages import matches_language
from heedful.text.files import StrPath, get_file_extension

_DEFAULT_NAMES = "source", "target"


@dataclass(frozen=True)
class Bitext:
    name: str  # for messages
    language_names: tuple[str, str]
    entries: list[TranslatedUnit]

    def reverse_entries(self) -> list[TranslatedUnit]:
        return [
            TranslatedUnit(replace(entry.unit, source=entry.target), entry.unit.source)
            for entry in self.entries
        ]

    def find_direction(self, names: Sequence[str], is_multiway: bool) -> Direction:
        """Return the indices of this text's languages among a model's `names`."""
        source, target = self.language_names
        if is_multiway and source in names and target in names:
            return names.index(source), names.index(target)
        if not is_multiway and list(self.language_names) == names[::-1]:
            raise UsageError(
                f"the model translates {' to '.join(names)}: give the files in that order"
            )
        conflicts = (
            to_language_tag(own) and to_language_tag(name) and not matches_language(own, name)
            for own, name in zip(self.language_names, names, strict=False)
        )
        if is_multiway or any(conflicts):
            raise UsageError(
                f"the model's languages are {', '.join(names)}, not {source} and {target}"
            )
        return 0, 1


def get_suffixes(paths: Sequence[StrPath]) -> list[str]:
    return [get_file_extension(path).removeprefix(".") for path in paths]


def read_bitexts(
    paths: Sequence[StrPath],
    source_language: str | None,
    target_language: str | None,
    is_multiway: bool,
) -> list[Bitext]:
    """For a multi-way model, files in different languages are all parallel to each other.

    If a language occurs twice, the files are pairs.
    """
    if not is_multiway:
        return [_read_bitext(paths, source_language, target_language)]
    suffixes = get_suffixes(paths)
    pairs = list(combinations(paths, 2))
    if len(set(suffixes)) < len(suffixes):
        pairs = [(pair[0], pair[-1]) for pair in batched(paths, 2, strict=False)]
    is_unnamed = {"", "txt"} & set(suffixes) or any(map(is_document, paths))
    if is_unnamed or not pairs or any(len(set(get_suffixes(pair))) < 2 for pair in pairs):
        raise UsageError(
            f"{format_option('arch', 'multiway')} takes files whose suffixes name their languages:"
            " parallel ones, as in train.en train.de train.fr, or pairs, as in a.en a.de b.en b.fr"
        )
    if len({frozenset(get_suffixes(pair)) for pair in pairs}) < len(pairs):
        raise UsageError("two pairs of files have the same languages; join them into one pair")
    return [_read_bitext(pair, None, None) for pair in pairs]


def _read_bitext(
    paths: Sequence[StrPath], source_language: str | None, target_language: str | None
) -> Bitext:
    reader = ParallelReader(paths, source_language, target_language)
    entries = list(reader.iter_units())
    if not entries:
        raise HeedfulError(
            f"{reader.name}:1: nothing to learn from: no pair has text on both sides"
        )
    suffixes = get_suffixes(paths)
    are_named = reader.is_plain_text and len(paths) == len(set(filter(None, suffixes))) == 2
    if are_named and not (source_language or target_language):
        return Bitext(reader.name, (suffixes[0], suffixes[1]), entries)
    source, target = reader.languages
    if not source and get_file_extension(entries[0].unit.path) in (".po", ".mo", ".gmo"):
        source = "en"  # gettext's convention
    return Bitext(reader.name, (source or _DEFAULT_NAMES[0], target or _DEFAULT_NAMES[1]), entries)
