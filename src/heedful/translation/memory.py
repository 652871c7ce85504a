"""The translation memory: approved translations, found by their exact source."""

import json
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from heedful.formats.document import TranslatedUnit, Unit
from heedful.text.content import Content, InlineCode, get_plain_text
from heedful.text.tokens import normalize_nfc, normalize_whitespace
from heedful.translation.format_specifiers import have_same_arguments
from heedful.translation.retrieval import MATCH_COUNT, Match, MatchIndex

_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _hash_source(text: str) -> int:
    content = normalize_whitespace(text).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def _encode_content(content: Content) -> list[str | tuple[str, int]]:
    return [item if isinstance(item, str) else (item.role, item.index) for item in content]


@dataclass(frozen=True)
class MemoryIndex:
    """Entry `i` is the JSON array `records[offsets[i]:offsets[i + 1]]`.

    `hashes` has the sorted hashes of the sources, and `entry_indices` the entry of each. So opening
    a memory parses nothing, and a lookup parses only the entries that it finds.
    """

    records: np.ndarray
    offsets: np.ndarray
    hashes: np.ndarray
    entry_indices: np.ndarray

    @classmethod
    def from_units(cls, entries: Iterable[TranslatedUnit]) -> MemoryIndex:
        records, offsets, hashes = bytearray(), array("q", [0]), array("Q")
        for entry in entries:
            unit = entry.unit
            sides = _encode_content(unit.source), _encode_content(entry.target)
            record = _encode_json([*sides, unit.context, unit.plural_form])
            records += record.encode(errors="surrogatepass")
            offsets.append(len(records))
            hashes.append(_hash_source(get_plain_text(unit.source)))
        order = np.argsort(hash_array := np.array(hashes, np.uint64), kind="stable")
        return cls(np.frombuffer(records, np.uint8), np.array(offsets), hash_array[order], order)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> MemoryIndex:
        return cls(arrays["records"], arrays["offsets"], arrays["hashes"], arrays["entry_indices"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "records": self.records,
            "offsets": self.offsets,
            "hashes": self.hashes,
            "entry_indices": self.entry_indices,
        }

    def __len__(self) -> int:
        return len(self.hashes)

    def get_entry(self, index: int) -> TranslatedUnit:
        record = self.records[self.offsets[index] : self.offsets[index + 1]].tobytes()
        *sides, context, plural_form = json.loads(record.decode(errors="surrogatepass"))
        source, target = (
            tuple(item if isinstance(item, str) else InlineCode(*item) for item in side)
            for side in sides
        )
        return TranslatedUnit(Unit(source, "", 0, context, plural_form), target)

    def iter_entries(self, source_hash: int) -> Iterator[TranslatedUnit]:
        """Yield the entries whose source has this hash, oldest first."""
        position = int(self.hashes.searchsorted(np.uint64(source_hash)))
        while position < len(self.hashes) and self.hashes[position] == source_hash:
            yield self.get_entry(self.entry_indices[position])
            position += 1


@dataclass(frozen=True)
class TranslationMemory:
    """A later index takes precedence over an earlier one."""

    indexes: tuple[MemoryIndex, ...] = ()
    match_indexes: tuple[MatchIndex | None, ...] = ()  # for each index, if matches are used

    def __bool__(self) -> bool:
        return any(self.indexes)

    def add_index(
        self, index: MemoryIndex, match_index: MatchIndex | None = None
    ) -> TranslationMemory:
        return TranslationMemory((*self.indexes, index), (*self.match_indexes, match_index))

    def find_matches(self, token_ids: Sequence[int]) -> list[Match]:
        """Return the fuzzy matches of a tokenised segment, the most similar first."""
        parts = [
            [match._replace(part=part) for match in index.find_matches(token_ids)]
            for part, index in enumerate(self.match_indexes)
            if index
        ]
        if len(parts) == 1:
            return parts[0]
        matches = (match for part in reversed(parts) for match in part)
        return sorted(matches, key=lambda match: -match.similarity)[:MATCH_COUNT]

    def find_translation(self, unit: Unit) -> Content | None:
        """Return the approved translation of `unit`, with the unit's own codes and edge whitespace.

        Among several, prefer the same context, the latest index, the most frequent, the latest.
        """
        source_hash, ranks = _hash_source(get_plain_text(unit.source)), {}
        for index_number, index in enumerate(self.indexes):
            counts: Counter[tuple[object, ...]] = Counter()
            for position, entry in enumerate(index.iter_entries(source_hash)):
                if target := _adapt_translation(entry, unit):
                    similarity = (
                        entry.unit.plural_form == unit.plural_form,
                        bool(unit.context) and entry.unit.context == unit.context,
                        index_number,
                        entry.unit.source == unit.source,
                        entry.unit.context == unit.context,
                    )
                    counts[similarity, target] += 1
                    ranks[similarity, counts[similarity, target], position] = target
        return ranks[max(ranks)] if ranks else None


def _adapt_translation(entry: TranslatedUnit, unit: Unit) -> Content | None:
    """Return the entry's target as a translation of `unit`, or None if it cannot be one."""
    forms = entry.unit.plural_form, unit.plural_form
    if None not in forms and forms[0] != forms[1]:
        return None
    source_text, stored_text = get_plain_text(unit.source), get_plain_text(entry.unit.source)
    if _normalize_source(source_text) != _normalize_source(stored_text):
        return None
    codes = {item: item for item in unit.source if not isinstance(item, str)}
    target: Content = (get_plain_text(entry.target),)
    if codes:
        target_codes = Counter(item for item in entry.target if not isinstance(item, str))
        if _strip_edges(entry.unit.source) != _strip_edges(unit.source):
            return None
        if target_codes != Counter(list(codes)):
            return None
        target = tuple(item if isinstance(item, str) else codes[item] for item in entry.target)
    may_omit = unit.plural_form is not None and forms[0] == forms[1]
    if unit.syntax and not have_same_arguments(
        source_text, get_plain_text(target), unit.syntax, may_omit
    ):
        return None
    if _get_edges(unit.source) == _get_edges(entry.unit.source):
        return target
    leading, trailing = _get_edges(unit.source)
    items = list(_strip_edges(target))
    items[:1] = [leading + items[0]] if isinstance(items[0], str) else [leading, items[0]]
    items[-1:] = [items[-1] + trailing] if isinstance(items[-1], str) else [items[-1], trailing]
    return tuple(filter(None, items))


def _normalize_source(text: str) -> str:
    """Only the whitespace at the edges and the kind of a space may differ in an exact match."""
    return normalize_nfc(text).strip().replace("\u00a0", " ").replace("\r\n", "\n")


def _get_edges(content: Content) -> tuple[str, str]:
    first, last = (item if isinstance(item, str) else "" for item in (content[0], content[-1]))
    return first.removesuffix(first.lstrip()), last.removeprefix(last.rstrip())


def _strip_edges(content: Content) -> Content:
    items = list(content)
    if isinstance(items[0], str):
        items[0] = items[0].lstrip()
    if isinstance(items[-1], str):
        items[-1] = items[-1].rstrip()
    return tuple(filter(None, items))
