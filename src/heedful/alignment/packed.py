"""The links of many pairs in two arrays, and their Pharaoh format (`0-0 1-2`).

A link is 32 bits: the source position (12), the target position (12), and a weight (8), which is
its probability in 255ths.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from heedful.alignment.corpus import MAX_TOKENS
from heedful.errors import HeedfulError
from heedful.jit import compile_helper, compile_kernel
from heedful.text.files import StrPath, get_display_name, iter_line_blocks

type Link = tuple[int, int]

SURE_WEIGHT, POSSIBLE_WEIGHT = 255, 127


@dataclass(frozen=True, eq=False)
class Links(Sequence[list[Link]]):
    """For each pair, a list of (source position, target position), in ascending order."""

    packed: np.ndarray  # uint32
    starts: np.ndarray  # pair p has packed[starts[p]:starts[p + 1]]

    @classmethod
    def from_columns(
        cls,
        pair_count: int,
        pairs: np.ndarray,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | int,
    ) -> Links:
        """The arrays have an item for each link, in any order. A duplicate keeps its top weight."""
        keys = np.sort(pairs.astype(np.int64) << 32 | sources << 20 | targets << 8 | weights)
        keys = keys[np.diff(keys >> 8, append=-1) != 0]
        return cls(keys.astype(np.uint32), np.searchsorted(keys >> 32, np.arange(pair_count + 1)))

    @classmethod
    def from_links(cls, links: Iterable[Iterable[Link]]) -> Links:
        if isinstance(links, Links):
            return links
        rows = [list(row) for row in links]
        positions = np.array([link for row in rows for link in row], np.int64).reshape(-1, 2)
        if len(invalid := positions[(positions < 0) | (positions >= MAX_TOKENS)]):
            raise HeedfulError(
                f"a link's positions must be from 0 to {MAX_TOKENS - 1}, not {invalid[0]}"
            )
        pairs = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        return cls.from_columns(len(rows), pairs, positions[:, 0], positions[:, 1], SURE_WEIGHT)

    @classmethod
    def from_batches(cls, batches: Sequence[Links]) -> Links:
        if len(batches) == 1:
            return batches[0]
        link_counts = np.concatenate([[0], *(np.diff(batch.starts) for batch in batches)])
        packed = np.concatenate([np.zeros(0, np.uint32), *(batch.packed for batch in batches)])
        return cls(packed, link_counts.cumsum())

    @classmethod
    def read(cls, path: StrPath, one_based: bool = False) -> Links:
        """Read `i-j` links, and `i?j` or `ipj` as possible ones. Other `|||` fields are skipped."""
        batches: list[Links] = []
        base = int(one_based)
        for lines in iter_line_blocks(path):
            text = "\n".join([*lines, ""])
            if "|||" in text:
                text = "\n".join([*map(_extract_links_field, lines), ""])
            columns = np.empty((4, len(text) // 4 + 1), np.int64)
            link_count = _parse_pharaoh(np.frombuffer(text.encode(), np.uint8), base, columns)
            if link_count < 0:
                line_number = sum(map(len, batches)) - link_count
                raise HeedfulError(
                    f"{get_display_name(path)}:{line_number}: expected links such as"
                    f" '{base}-{base} 2-3', with positions from {base} to"
                    f" {MAX_TOKENS - 1 + base}; found {lines[-link_count - 1][:60]!r}"
                )
            batches.append(cls.from_columns(len(lines), *columns[:, :link_count]))
        return cls.from_batches(batches)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @overload
    def __getitem__(self, index: int) -> list[Link]: ...

    @overload
    def __getitem__(self, index: slice) -> list[list[Link]]: ...

    def __getitem__(self, index: int | slice) -> list[Link] | list[list[Link]]:
        if isinstance(index, slice):
            return [self[pair] for pair in range(len(self))[index]]
        return [(link >> 20, link >> 8 & 4095) for link in self._get_row(index).tolist()]

    def __iter__(self) -> Iterator[list[Link]]:
        return (self[pair] for pair in range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:5])[:-1] + (", ...]" if len(self) > 5 else "]")

    def get_probabilities(self, pair: int) -> list[float]:
        return [round((link & 255) / 255, 3) for link in self._get_row(pair).tolist()]

    def get_weighted_links(self, pair: int) -> list[tuple[int, int, float]]:
        """Return (source position, target position, probability) for each link of `pair`."""
        row = self._get_row(pair).tolist()
        return [(link >> 20, link >> 8 & 4095, (link & 255) / 255) for link in row]

    def _get_row(self, pair: int) -> np.ndarray:
        pair = range(len(self))[pair]
        return self.packed[self.starts[pair] : self.starts[pair + 1]]

    def slice_pairs(self, start: int, stop: int) -> Links:
        starts = self.starts[start : stop + 1]
        return Links(self.packed[starts[0] : starts[-1]], starts - starts[0])

    def apply_mask(self, mask: np.ndarray) -> Links:
        """Return the links for which `mask`, with an item for each link, is true."""
        return Links(self.packed[mask], np.concatenate([[0], mask.cumsum()])[self.starts])

    def restrict_direction(self, direction: str) -> Links:
        """Keep the best link of each target token for "forward", or source token for "reverse"."""
        if direction == "both":
            return self
        pairs, sources, targets, weights = self.get_columns()
        tokens = pairs << 12 | (targets if direction == "forward" else sources)
        order = np.argsort(tokens << 8 | 255 - weights, kind="stable")
        mask = np.zeros(len(order), bool)
        mask[order[np.diff(tokens[order], prepend=-1) != 0]] = True
        return self.apply_mask(mask)

    def get_columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return each link's pair, source position, target position and weight."""
        packed = self.packed.astype(np.int64)
        pairs = np.repeat(np.arange(len(self)), np.diff(self.starts))
        return pairs, packed >> 20, packed >> 8 & 4095, packed & 255

    def format_pharaoh(self) -> bytes:
        """Return a line of links for each pair."""
        text = np.empty(10 * len(self.packed) + len(self), np.uint8)
        return text[: _format_pharaoh(self.packed, self.starts, text)].tobytes()


def _extract_links_field(line: str) -> str:
    """fast_align writes `links ||| score`, or `source ||| target ||| links ||| score`."""
    fields = line.split("|||")
    return fields[2] if len(fields) > 2 else fields[0]


@compile_helper
def _write_decimal(value: int, text: np.ndarray, start: int) -> int:
    """Write `value`, which is below 10,000, at `text[start]`, and return its end offset."""
    offset = end = start + 1 + (value > 9) + (value > 99) + (value > 999)
    while True:
        offset -= 1
        text[offset] = 48 + value % 10
        value //= 10
        if not value:
            return end


@compile_kernel
def _format_pharaoh(packed: np.ndarray, starts: np.ndarray, text: np.ndarray) -> int:
    end = 0
    for pair in range(len(starts) - 1):
        for index in range(starts[pair], starts[pair + 1]):
            end = _write_decimal(packed[index] >> 20, text, end)
            text[end] = 45
            end = _write_decimal(packed[index] >> 8 & 4095, text, end + 1)
            text[end] = 32
            end += 1
        end += starts[pair] == starts[pair + 1]
        text[end - 1] = 10
    return end


@compile_kernel
def _parse_pharaoh(text: np.ndarray, base: int, columns: np.ndarray) -> int:
    """Return the number of links, or the negated number of the first malformed line."""
    link_count = line = weight = 0
    source = value = -1
    for byte in text:
        if 48 <= byte <= 57:
            value = 10 * max(value, 0) + byte - 48
            if value >= MAX_TOKENS + base:
                return -line - 1
        elif (byte == 45 or byte == 63 or byte | 32 == 112) and source < 0 and value >= base:
            source, value, weight = value, -1, SURE_WEIGHT if byte == 45 else POSSIBLE_WEIGHT
        elif byte > 32 or (source >= 0 and value < base) or (source < 0 <= value):
            return -line - 1
        else:
            if source >= 0:
                columns[0, link_count], columns[1, link_count] = line, source - base
                columns[2, link_count], columns[3, link_count] = value - base, weight
                link_count += 1
            source = value = -1
            line += byte == 10
    return link_count
