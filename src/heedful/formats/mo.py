"""Compiled gettext catalogues (MO), with their system-dependent strings such as `%<PRIu64>`.

The layout is in "The Format of GNU MO Files" in gettext's manual, and in its `gmo.h`.
"""

import struct
from collections.abc import Iterator

from heedful.errors import HeedfulError
from heedful.formats.catalog import (
    Message,
    find_charset,
    iter_catalog_records,
    scan_catalog_languages,
)
from heedful.formats.records import LanguageSet, Record
from heedful.text.files import StrPath, get_display_name, open_input

_BYTE_ORDERS = {b"\xde\x12\x04\x95": "<", b"\x95\x04\x12\xde": ">"}
_END_OF_SEGMENTS = 0xFFFFFFFF
# Strings may overlap, so a small file could otherwise expand without a bound.
_MAX_EXPANSION = 4


def scan_languages(path: StrPath) -> list[LanguageSet]:
    return scan_catalog_languages(_iter_messages(path), path)


def iter_records(path: StrPath) -> Iterator[Record]:
    return iter_catalog_records(_iter_messages(path), path)


def _iter_messages(path: StrPath) -> Iterator[Message]:
    with open_input(path) as stream:
        data = stream.read()
    encoding = "utf-8"
    try:
        for position, (key, value) in enumerate(_StringTables(data).iter_pairs(), 1):
            if not key:
                encoding = find_charset(value.decode("latin-1")) or encoding
            context, has_context, source = key.decode(encoding).rpartition("\x04")
            singular, has_plural, plural = source.partition("\0")
            translation = value.decode(encoding, "strict" if key else "replace")
            yield Message(
                position,
                context if has_context else None,
                singular,
                plural if has_plural else None,
                translation.split("\0") if has_plural else [translation],
            )
    except (ValueError, LookupError, struct.error) as error:
        reason = "it is truncated" if isinstance(error, struct.error) else error
        raise HeedfulError(f"{get_display_name(path)}: not a valid MO file: {reason}") from None


class _StringTables:
    def __init__(self, data: bytes) -> None:
        if data[:4] not in _BYTE_ORDERS:
            raise ValueError("wrong magic number")
        self._data = data
        self._byte_order = _BYTE_ORDERS[data[:4]]
        self._remaining_bytes = _MAX_EXPANSION * len(data)

    def iter_pairs(self) -> Iterator[tuple[bytes, bytes]]:
        revision, count, key_table, value_table = self._read_integers(4, 4)
        if revision >> 16 > 1:
            raise ValueError(f"unknown revision {revision >> 16}")
        for index in range(count):
            yield self._read_string(key_table, index), self._read_string(value_table, index)
        if revision & 0xFFFF:
            _, segment_table, count, key_table, value_table = self._read_integers(28, 5)
            for index in range(count):
                yield (
                    self._read_system_string(key_table, index, segment_table),
                    self._read_system_string(value_table, index, segment_table),
                )

    def _read_integers(self, offset: int, count: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{self._byte_order}{count}I", self._data, offset)

    def _read_bytes(self, offset: int, length: int) -> bytes:
        self._remaining_bytes -= length + 1
        if offset + length > len(self._data) or self._remaining_bytes < 0:
            raise ValueError("a string lies outside the file")
        return self._data[offset : offset + length]

    def _read_string(self, table: int, index: int) -> bytes:
        length, offset = self._read_integers(table + 8 * index, 2)
        return self._read_bytes(offset, length)

    def _read_system_string(self, table: int, index: int, segment_table: int) -> bytes:
        [descriptor] = self._read_integers(table + 4 * index, 1)
        [offset] = self._read_integers(descriptor, 1)
        pieces = []
        while True:
            length, segment_index = self._read_integers(descriptor + 4, 2)
            pieces.append(self._read_bytes(offset, length))
            if segment_index == _END_OF_SEGMENTS:
                return b"".join(pieces).removesuffix(b"\0")
            macro = self._read_string(segment_table, segment_index).removesuffix(b"\0")
            pieces.append(macro if macro == b"I" else b"<%s>" % macro)
            descriptor, offset = descriptor + 8, offset + length
