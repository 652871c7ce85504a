"""Select one language pair among the units of translation memories."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from heedful.errors import HeedfulError
from heedful.formats.language_tags import (
    get_written_language,
    is_same_language,
    normalize_tag,
    parse_tag,
)
from heedful.formats.records import LanguageSet

logger = logging.getLogger(__name__)

type IndexPair = tuple[int, int]


@dataclass(frozen=True, slots=True)
class LanguageSelection:
    """The selected languages, and the source and target index in each set that has both."""

    languages: tuple[str | None, str | None]
    indices: dict[LanguageSet, IndexPair]


def select_languages(
    language_sets: Sequence[LanguageSet],
    source_language: str | None,
    target_language: str | None,
    input_name: str,
) -> LanguageSelection:
    """Resolve the requested languages against `language_sets`, which are in order of appearance.

    Raises HeedfulError, listing the languages, if several pairs match or none does.
    """
    tags = list(dict.fromkeys(tag for entry in language_sets for tag in entry.tags if tag))
    source_tags = _match_tags(source_language, tags, any_region=True)
    target_tags = _match_tags(target_language, tags, any_region=False)
    if source_tags and target_tags:  # Two variants of one language, such as en-US and en-GB.
        source_tags = source_tags - target_tags or source_tags
        target_tags = target_tags - source_tags or target_tags
    declared_sources = [
        entry.tags[entry.source_index] for entry in language_sets if entry.source_index is not None
    ]
    undeclared_tags = [
        tag for entry in language_sets if entry.source_index is None for tag in entry.tags
    ]
    default_source = next(filter(None, declared_sources + undeclared_tags), "")
    candidates = {
        entry: _find_index_pairs(entry, source_tags, target_tags, default_source)
        for entry in language_sets
    }
    _orient_catalogues(candidates, source_language, target_language)
    pairs = [
        (entry.tags[source_index], entry.tags[target_index])
        for entry, index_pairs in candidates.items()
        for source_index, target_index in index_pairs
    ]
    sources = list(dict.fromkeys(source for source, _ in pairs if source))
    targets = list(dict.fromkeys(target for _, target in pairs if target))
    is_requested = source_language or target_language
    if not pairs and (is_requested or any(len(entry.tags) > 1 for entry in language_sets)) and tags:
        raise HeedfulError(
            f"{input_name}: no unit from {source_language or 'any language'} to"
            f" {target_language or 'any language'}; the languages are {', '.join(sorted(tags))}"
        )
    if (
        _has_several_languages(sources)
        or _has_several_languages(targets)
        or (not target_language and _has_several_regions(targets))
        or _has_opposite_directions(candidates, pairs)
    ):
        directions = sorted({f"{source or '?'} to {target or '?'}" for source, target in pairs})
        raise HeedfulError(
            f"{input_name}: several language pairs ({', '.join(directions)});"
            " choose one with --from and --to (source_language and target_language in Python)"
        )
    for variants in (sources, targets):
        if len(variants) > 1:
            logger.info("%s: reading %s as one language", input_name, ", ".join(variants))
    return LanguageSelection(
        (_merge_tags(sources) or source_language, _merge_tags(targets) or target_language),
        {entry: index_pairs[0] for entry, index_pairs in candidates.items() if index_pairs},
    )


def _match_tags(requested: str | None, tags: Sequence[str], any_region: bool) -> set[str] | None:
    """Return the closest matches of `requested` among `tags`, or None if nothing is requested.

    With `any_region`, a bare tag matches every region even if the bare tag itself occurs.
    """
    if not requested:
        return None
    parsed = parse_tag(requested)
    variants = {tag for tag in tags if is_same_language(tag, requested)}
    if parsed.is_bare and not any(parse_tag(tag).is_bare for tag in variants):
        return {tag for tag in tags if parse_tag(tag).language == parsed.language}
    if not parsed.region and (any_region or requested not in tags):
        return variants
    same_region = {
        tag
        for tag in variants
        if parse_tag(tag).region == parsed.region
        or (parsed.is_default_region and parse_tag(tag).is_default_region)
    }
    # A variant subtag, as in ca-valencia, is selected only if it is requested or has no rival.
    plain_tags = {tag for tag in same_region if len(tag.rpartition("-")[2]) <= 4}
    if len(requested.rpartition("-")[2]) > 4 and requested in tags:
        return {requested}
    regionless = {tag for tag in variants if not parse_tag(tag).region}
    return plain_tags or same_region or regionless or variants


def _find_index_pairs(
    entry: LanguageSet,
    source_tags: Collection[str] | None,
    target_tags: Collection[str] | None,
    default_source: str,
) -> list[IndexPair]:
    """Return the possible (source, target) indices of `entry`, the declared direction first."""

    def find_indices(accepted_tags: Collection[str] | None) -> list[int]:
        return [
            index
            for index, tag in enumerate(entry.tags)
            if accepted_tags is None or not tag or tag in accepted_tags
        ]

    declared_index = entry.source_index
    if declared_index is None:
        declared_index = _find_language_index(entry.tags, default_source)
    source_indices, target_indices = find_indices(source_tags), find_indices(target_tags)
    if source_tags is None:
        is_reversed = (
            target_tags is not None
            and declared_index is not None
            and entry.tags[declared_index] in {*target_tags, ""}
            and all(index == declared_index for index in target_indices)
            and any(tag in target_tags for tag in entry.tags)
        )
        if not is_reversed:
            source_indices = [] if declared_index is None else [declared_index]
    index_pairs = [
        (source_index, target_index)
        for source_index in source_indices
        for target_index in target_indices
        if source_index != target_index
        and (entry.tags[source_index] != entry.tags[target_index] or len(entry.tags) == 2)
    ]
    return sorted(index_pairs, key=lambda index_pair: index_pair[0] != declared_index)


@lru_cache(maxsize=1024)
def create_language_set(tags: tuple[str, ...], source_language: str) -> LanguageSet:
    """Return the languages of a multilingual unit whose file declares `source_language`."""
    tags, source_language = tuple(map(normalize_tag, tags)), normalize_tag(source_language)
    return LanguageSet(
        tags, _find_language_index(tags, source_language) if source_language else None
    )


def _find_language_index(tags: Sequence[str], language: str) -> int | None:
    """Return the index of `language` in `tags`, else that of a regional variant, else None."""
    if language in tags:
        return tags.index(language)
    return next((index for index, tag in enumerate(tags) if is_same_language(tag, language)), None)


def _orient_catalogues(
    candidates: dict[LanguageSet, list[IndexPair]],
    source_language: str | None,
    target_language: str | None,
) -> None:
    """Give one direction to the sets that declare no source language, as PO files usually do.

    Such a set matches forwards or in reverse by its target language alone. If both occur, the
    sources are taken to be English, as gettext's convention is.
    """
    catalogues = [entry for entry in candidates if len(entry.tags) == 2 and not entry.tags[0]]
    directions = {pair for entry in catalogues if entry.tags[1] for pair in candidates[entry][:1]}
    if len(directions) == 2:
        if source_language and is_same_language(source_language, "en"):
            directions = {(0, 1)}
        elif source_language and (not target_language or is_same_language(target_language, "en")):
            directions = {(1, 0)}
    for entry in catalogues:
        index_pairs = candidates[entry][:1] if entry.tags[1] else [(0, 1), (1, 0)]
        candidates[entry] = [pair for pair in index_pairs if pair in (directions or {(0, 1)})]


def _has_several_languages(tags: Collection[str]) -> bool:
    return len(tags) > 1 and len(set(map(get_written_language, tags))) > 1


def _has_several_regions(tags: Collection[str]) -> bool:
    return len(tags) > 1 and len({parse_tag(tag).region for tag in tags} - {""}) > 1


def _has_opposite_directions(
    candidates: dict[LanguageSet, list[IndexPair]], pairs: Collection[tuple[str, str]]
) -> bool:
    catalogue_directions = {
        pair for entry, indices in candidates.items() for pair in indices if not entry.tags[0]
    }
    distinct_pairs = set(pairs)
    return {(0, 1), (1, 0)} <= catalogue_directions or any(
        source != target and (target, source) in distinct_pairs for source, target in distinct_pairs
    )


def _merge_tags(variants: Sequence[str]) -> str | None:
    """Return a tag for regional variants of one language: their only tag, or one with no region."""
    if len(variants) < 2:
        return variants[0] if variants else None
    language, script = get_written_language(variants[0])
    return language if is_same_language(language, variants[0]) else f"{language}-{script}"
