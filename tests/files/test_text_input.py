"""Decoding, decompression, line ends, the line limit and directory search."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tracemalloc
import zipfile
from collections import Counter
from compression import zstd
from contextlib import suppress
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.text.files import (
    MAX_LINE_BYTES,
    find_files,
    get_file_extension,
    inputs,
    iter_line_blocks,
    read_lines,
)

LINES = ["Grüße aus Köln", "", "𝄞 上 a\x85b\u2028c\fd", "last"]
TEXT = "".join(f"{line}\n" for line in LINES)


def create_zip(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


COMPRESSORS = {
    ".gz": gzip.compress,
    ".BZ2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
    ".zip": lambda content: create_zip({"d/": b"", "d/a.csv": content, "__MACOSX/._a": b"\0"}),
}


class ChunkedPipe(io.RawIOBase):
    """Delivers one of `chunks` for each read."""

    def __init__(self, chunks):
        self.chunks = iter(chunks)

    def readable(self):
        return True

    def readinto(self, buffer):
        chunk = next(self.chunks, b"")
        buffer[: len(chunk)] = chunk
        return len(chunk)


def patch_stdin(chunks):
    return mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BufferedReader(ChunkedPipe(chunks))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last_line_end", ["", "\n", "\r\n"])
def test_encodings_and_line_ends(write_file, encoding, line_end, last_line_end):
    content = f"\ufeff{line_end.join(LINES)}{last_line_end}".encode(encoding)
    assert read_lines(write_file("a.txt", content)) == LINES


def test_lone_cr_is_whitespace_in_a_file_with_lf_line_ends(write_file):
    assert read_lines(write_file("a", b"a\rb\rc\nd\re\n")) == ["a\rb\rc", "d\re"]
    assert read_lines(write_file("b", b"a\r\r\n" * 20)) == ["a\r"] * 20


def test_concatenated_files_lose_their_byte_order_marks(write_file):
    assert read_lines(write_file("a", TEXT.encode("utf-8-sig") * 3)) == LINES * 3


@given(
    st.lists(st.text("aé上𝄞 \t\u2028", max_size=4), min_size=1, max_size=8),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 7),
)
def test_chunk_boundaries_do_not_change_the_lines(lines, line_end, encoding, chunk_bytes):
    lines = ["first", *lines, "last"]
    content = "".join(line + line_end for line in lines).encode(encoding)
    chunks = [content[start : start + chunk_bytes] for start in range(0, len(content), chunk_bytes)]
    with patch_stdin(chunks):
        assert [line for block in iter_line_blocks("-", live=True) for line in block] == lines


def test_a_live_line_is_yielded_before_the_next_read():
    chunks = iter([b"a\n", b"b\n"])
    with patch_stdin(chunks):
        assert next(iter_line_blocks("-", live=True)) == ["a"]
    assert list(chunks) == [b"b\n"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_input(write_file, suffix):
    content = COMPRESSORS[suffix](TEXT.encode("utf-16"))
    path = write_file("a.zip" if suffix == ".zip" else f"a.CSV{suffix}", content)
    assert (read_lines(path), get_file_extension(path)) == (LINES, ".csv")
    with pytest.raises(HeedfulError, match="truncated"):
        read_lines(write_file(f"truncated{suffix}", content[:-9]))


@given(st.sampled_from(list(COMPRESSORS)), st.integers(0, 999), st.integers(0, 255))
def test_corrupt_archives_raise_only_heedful_errors(tmp_path_factory, suffix, position, value):
    content = bytearray(COMPRESSORS[suffix](TEXT.encode()))
    content[position % len(content)] = value
    path = tmp_path_factory.getbasetemp() / f"corrupt{suffix}"
    path.write_bytes(content)
    with suppress(HeedfulError):
        get_file_extension(path)
        read_lines(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"a\nb\n\xe9t\xe9\n", "a.txt:3: not UTF-8; save"),
        ("a.txt", b"a\rb\r\xe9t\xe9\r", "a.txt:3: not UTF-8; save"),
        ("a.txt", b"a\nb\xc3", "a.txt:2: not UTF-8"),
        ("a.txt", "a\nb".encode("utf-16")[:-1], "a.txt:2: not UTF-16"),
        ("a.txt", "ab\n".encode("utf-16-le"), "a.txt:1: not a text file.*byte-order mark"),
        ("a.txt", gzip.compress(b"a\n"), "a.txt:1: not a text file.*needs its extension"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a.png:1: not a text file"),
        ("a.zip", create_zip({"a": "", "b": ""}), "a.zip: the archive contains 2 files"),
    ],
    ids=range(8),
)
def test_invalid_input_is_reported_with_its_cause(write_file, name, content, message):
    with pytest.raises(HeedfulError, match=message):
        read_lines(write_file(name, content))


def test_line_limit_counts_bytes(write_file):
    line = "é" * (MAX_LINE_BYTES // 2)
    assert read_lines(write_file("a", ["x", line])) == ["x", line]
    with pytest.raises(HeedfulError, match=r"a:2: the line is longer than the limit of 16 MiB"):
        read_lines(write_file("a", ["x", f"{line}."]))


def test_oversized_compressed_line_is_refused_in_bounded_memory(write_file):
    path = write_file("a.gz", gzip.compress(b"ok\n") + gzip.compress(b"a " * (1 << 19)) * 1024)
    tracemalloc.start()
    try:
        with pytest.raises(HeedfulError, match=r"a\.gz:2: the line is longer"):
            read_lines(path)
        assert tracemalloc.get_traced_memory()[1] < MAX_LINE_BYTES + 8 * inputs.BLOCK_BYTES
    finally:
        tracemalloc.stop()


def test_find_files_counts_what_it_skips(tmp_path, caplog):
    expected = ["a/2.txt.gz", "a/10.TXT", "license_plate_1.jpg", "license_terms.txt", "readme.jpg"]
    others = [".git/x.txt", "a/._2.txt", "README.txt", "LICENSE-MIT.txt", "a/b.gif", "Makefile"]
    for name in expected + others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("a")
    skipped = Counter()
    files = find_files(tmp_path, (".txt", ".jpg"), skipped)
    assert [os.path.relpath(file, tmp_path) for file in files] == expected
    assert skipped == {
        "hidden": 2,
        "README or LICENSE": 2,
        "with the extension .gif": 1,
        "without an extension": 1,
        "linked directory": 1,
    }
    assert not caplog.text
    assert find_files(tmp_path, (".txt", ".jpg")) == files
    assert "skipped 7 files" in caplog.text
