"""Encoding of sequence items as bit vectors.

An item is a symbol followed by any numbers, separated by colons: `pop`, `17`, `?3` or `3:17`. Its
type is the symbol, a space and the count of numbers. Its vector has an end-of-sequence bit, a
one-hot type if there are several types, and the binary digits of each number.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Self

import numpy as np

from heedful.errors import HeedfulError
from heedful.serialization.schema import declare_field

_MAX_ITEM_TYPES = 1000
_MAX_LISTED_SYMBOLS = 20
_NUMBER_PATTERN = r"(?:0|[1-9][0-9]{0,8})"
_ITEM_PATTERN = re.compile(rf"([^0-9]*)({_NUMBER_PATTERN}(?::{_NUMBER_PATTERN}){{0,3}})")


def _parse_item(item: str) -> tuple[str, list[int]]:
    """Return the type and the numbers of `item`."""
    match = _ITEM_PATTERN.fullmatch(item)
    numbers = list(map(int, match[2].split(":"))) if match else []
    return f"{match[1] if match else item} {len(numbers)}", numbers


@dataclass(frozen=True, eq=False)
class ItemCodec:
    item_types: list[str] = declare_field("item_types")
    bit_widths: list[int] = declare_field(
        "bit_widths"
    )  # of an item's first number, its second, ...

    @classmethod
    def from_sequences(cls, sequences: Iterable[Sequence[str]]) -> Self:
        parsed_items = list(map(_parse_item, {item for items in sequences for item in items}))
        item_types = sorted({item_type for item_type, _ in parsed_items})
        if len(item_types) > _MAX_ITEM_TYPES:
            raise HeedfulError(
                f"the data has {len(item_types)} different symbols, over the limit of"
                f" {_MAX_ITEM_TYPES}; use the task translate"
            )
        columns = zip_longest(*(numbers for _, numbers in parsed_items), fillvalue=0)
        return cls(item_types, [max(1, max(column).bit_length()) for column in columns])

    @cached_property
    def _digit_offset(self) -> int:
        return 1 + len(self.item_types) if len(self.item_types) > 1 else 1

    @cached_property
    def bit_count(self) -> int:
        return self._digit_offset + sum(self.bit_widths)

    @cached_property
    def vector_size(self) -> int:
        """The bits, then each number as a fraction of its range. Only inputs use the fractions."""
        return self.bit_count + len(self.bit_widths)

    @cached_property
    def encode_item(self) -> Callable[[str], np.ndarray]:
        """Return an item's vector [vector_size], or raise HeedfulError. Results are cached."""
        return lru_cache(1 << 15)(self._compute_vector)

    def encode_batch(
        self, sequences: Sequence[Sequence[str]], extra_steps: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return zero-padded vectors [batch, longest + extra_steps, vector_size] and their mask."""
        lengths = np.array(list(map(len, sequences)))
        mask = np.arange(lengths.max() + extra_steps) < lengths[:, None]
        vectors = np.zeros((*mask.shape, self.vector_size), np.float32)
        if mask.any():
            vectors[mask] = [self.encode_item(item) for items in sequences for item in items]
        return vectors, mask

    def decode_item(self, logits: np.ndarray) -> str:
        offset = self._digit_offset
        type_index = logits[1:offset].argmax() if offset > 1 else 0
        symbol, number_count = self.item_types[type_index].split(" ")
        numbers = []
        for width in self.bit_widths[: int(number_count)]:
            numbers.append(int((logits[offset : offset + width] > 0) @ (1 << np.arange(width))))
            offset += width
        return symbol + ":".join(map(str, numbers))

    def _compute_vector(self, item: str) -> np.ndarray:
        item_type, numbers = _parse_item(item)
        fields = list(zip(numbers, self.bit_widths, strict=False))
        if item_type not in self.item_types or any(number >> width for number, width in fields):
            raise HeedfulError(f"the model cannot read {item!r}; it knows {self._describe_items()}")
        vector, offset = np.zeros(self.vector_size, np.float32), self._digit_offset
        if offset > 1:
            vector[1 + self.item_types.index(item_type)] = 1
        for index, (number, width) in enumerate(fields):
            vector[offset : offset + width] = number >> np.arange(width) & 1
            vector[self.bit_count + index] = number / 2**width
            offset += width
        return vector

    def _describe_items(self) -> str:
        ranges = ":".join(f"0..{2**width - 1}" for width in self.bit_widths)
        symbols = sorted({item_type.split(" ")[0] for item_type in self.item_types} - {""})
        return " and ".join(filter(None, (ranges, ", ".join(symbols[:_MAX_LISTED_SYMBOLS]))))
