"""`heedful.align_sentences`"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from heedful.alignment.sentences.aligner import SentenceGroup, align_documents
from heedful.errors import HeedfulError, UsageError, format_option
from heedful.formats.document import Unit
from heedful.formats.document_pairs import infer_languages, pair_files, read_units
from heedful.formats.pair_writer import open_pair_writer
from heedful.tasks.predictor import require_text
from heedful.text.content import Content, get_plain_text
from heedful.text.content_slices import join_contents, match_codes_by_markup, split_content
from heedful.text.files import StrPath, get_display_name
lazy from heedful.models.sentence_encoder import SentenceEncoder
lazy from heedful.translation.segmentation import find_splitter_boundaries, has_inner_terminator

type Languages = tuple[str | None, str | None]

_MIN_COPIED_WORD_COUNT = 5  # a shorter sentence may be a name or a title


@dataclass(frozen=True, slots=True)
class SentencePair:
    """Sentences that translate each other, or one sentence with no indices on the other side.

    The indices count a document's sentences from 0. `score` is the probability of this grouping.
    """

    source_indices: tuple[int, ...]
    target_indices: tuple[int, ...]
    score: float
    source_path: str
    target_path: str
    source_content: Content = field(repr=False)
    target_content: Content = field(repr=False)

    @property
    def source(self) -> str:
        return get_plain_text(self.source_content)

    @property
    def target(self) -> str:
        return get_plain_text(self.target_content)

    @property
    def is_copy(self) -> bool:
        """Whether the target document has this passage untranslated."""
        word_count = sum(map(str.isalpha, self.source.split()))
        return self.source == self.target and word_count >= _MIN_COPIED_WORD_COUNT


@dataclass(frozen=True, repr=False)
class SentenceAlignment:
    """`groups` has every sentence, and `pairs` the groups that belong in a translation memory."""

    groups: list[SentencePair]
    pairs: list[SentencePair]
    languages: Languages
    unpaired_files: list[StrPath]

    def __repr__(self) -> str:
        source_count = sum(not group.target_indices for group in self.groups)
        target_count = sum(not group.source_indices for group in self.groups)
        copy_count = sum(group.is_copy for group in self.groups)
        rejected_count = (
            len(self.groups) - len(self.pairs) - source_count - target_count - copy_count
        )
        return (
            f"{len(self.pairs):,} pair{'s' * (len(self.pairs) != 1)}; left out: {source_count:,}"
            f" source and {target_count:,} target sentences without a counterpart,"
            f" {copy_count:,} untranslated, {rejected_count:,} below the threshold"
        )

    def save(self, path: StrPath | None) -> None:
        """Write `pairs` with their scores, in the format that the suffix of `path` names."""
        with open_pair_writer(path, self.languages, has_scores=True) as write_pairs:
            write_pairs(
                [pair.source_content for pair in self.pairs],
                [pair.target_content for pair in self.pairs],
                [pair.score for pair in self.pairs],
            )


@dataclass(frozen=True)
class _Document:
    """`indices[k]` is the user's index of `sentences[k]`: blank lines are counted but not kept."""

    name: str
    paragraphs: list[list[str]]
    sentences: list[Content]
    indices: list[int]
    keys: list[str]  # for a file of messages, the key of each

    @classmethod
    def from_units(
        cls, name: str, units: Sequence[Unit], language: str | None, is_split: bool
    ) -> _Document:
        document, index = cls(name, [], [], [], [unit.context for unit in units]), 0
        for unit in units:
            text, parts = get_plain_text(unit.source), [unit.source]
            if not is_split and has_inner_terminator(text):
                offsets = find_splitter_boundaries(text.replace("\n", " "), language or "en")
                parts = split_content(unit.source, offsets)
            if not is_split or not text.strip() or not document.paragraphs:
                document.paragraphs.append([])
            for part in parts:
                if part_text := get_plain_text(part).strip():
                    document.paragraphs[-1].append(part_text)
                    document.sentences.append(part)
                    document.indices.append(index)
                index += is_split or bool(part_text)
        return document


def resolve_languages(source: StrPath, target: StrPath, requested: Languages) -> Languages:
    inferred = infer_languages(source, target)
    return requested[0] or inferred[0], requested[1] or inferred[1]


def align_sentences(
    source: StrPath | Iterable[str],
    target: StrPath | Iterable[str],
    *,
    encoder: str | None = None,
    segmented: bool = False,
    threshold: float = 0.0,
    source_language: str | None = None,
    target_language: str | None = None,
    device: str | None = None,
) -> SentenceAlignment:
    """Align two documents, two directories of documents, or two lists of sentences.

    With `segmented`, each line of a text file is a sentence. `encoder` names a multilingual model.
    Pairs whose score is below `threshold` are left out of the result's `pairs`.
    """
    if not 0 <= threshold <= 1:
        raise UsageError(f"{format_option('threshold')} must be from 0 to 1, not {threshold}")
    languages: Languages = source_language, target_language
    unpaired_files: list[StrPath] = []
    if isinstance(source, str | os.PathLike) and isinstance(target, str | os.PathLike):
        languages = resolve_languages(source, target, languages)
        paths, unpaired_files = pair_files(source, target, languages)
        documents = [_read_documents(pair, languages, segmented) for pair in paths]
        for side, path in enumerate((source, target)):
            if not any(pair[side].sentences for pair in documents):
                raise HeedfulError(f"{get_display_name(path)}: there is no text to align")
    elif isinstance(source, str | os.PathLike) or isinstance(target, str | os.PathLike):
        raise UsageError("give two paths, or two lists of sentences")
    else:
        units = [[Unit((require_text(text),), "", 0) for text in side] for side in (source, target)]
        documents = [[_Document.from_units("", side, None, True) for side in units]]
    results = iter(
        align_documents(
            [
                (pair[0].paragraphs, pair[1].paragraphs)
                for pair in documents
                if not _share_keys(*(side.keys for side in pair))
            ],
            SentenceEncoder(encoder, device=device) if encoder else None,
        )
    )
    groups = [
        _create_pair(group, *pair)
        for pair in documents
        for group in (
            _match_keys(*pair) if _share_keys(pair[0].keys, pair[1].keys) else next(results)
        )
    ]
    pairs = [
        group
        for group in groups
        if group.source_indices
        and group.target_indices
        and not group.is_copy
        and group.score >= threshold
    ]
    return SentenceAlignment(groups, pairs, languages, unpaired_files)


def _read_documents(
    paths: tuple[StrPath, StrPath], languages: Languages, is_segmented: bool
) -> list[_Document]:
    units = [read_units(path, bool(side), is_segmented) for side, path in enumerate(paths)]
    has_keys = _share_keys(*([unit.context for unit in side] for side in units))
    if has_keys:
        units = [[unit for unit in side if get_plain_text(unit.source).strip()] for side in units]
    return [
        _Document.from_units(get_display_name(path), side, language, is_segmented or has_keys)
        for path, side, language in zip(paths, units, languages, strict=True)
    ]


def _share_keys(source_keys: list[str], target_keys: list[str]) -> bool:
    """Whether both sides are messages with unique keys, of which most are on the other side."""
    source_set, target_set = set(source_keys) - {""}, set(target_keys) - {""}
    are_unique = len(source_set) == len(source_keys) and len(target_set) == len(target_keys)
    return are_unique and 2 * len(source_set & target_set) > min(len(source_set), len(target_set))


def _match_keys(source: _Document, target: _Document) -> list[SentenceGroup]:
    target_ranges = {key: range(index, index + 1) for index, key in enumerate(target.keys)}
    groups = [
        SentenceGroup(range(index, index + 1), target_ranges.pop(key, range(0)), 1.0)
        for index, key in enumerate(source.keys)
    ]
    return groups + [SentenceGroup(range(0), indices, 1.0) for indices in target_ranges.values()]


def _create_pair(group: SentenceGroup, source: _Document, target: _Document) -> SentencePair:
    source_content = join_contents([source.sentences[index] for index in group.source])
    target_content = join_contents([target.sentences[index] for index in group.target])
    return SentencePair(
        tuple(source.indices[index] for index in group.source),
        tuple(target.indices[index] for index in group.target),
        group.score,
        source.name,
        target.name,
        source_content,
        match_codes_by_markup(source_content, target_content),
    )
