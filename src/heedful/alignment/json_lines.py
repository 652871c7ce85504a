"""Format `Alignment.to_json` for a batch of pairs in compiled code, with no object for a pair."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import batched, chain
from typing import cast

import numpy as np

from heedful.alignment.corpus import get_whitespace_width
from heedful.alignment.packed import Links
from heedful.alignment.results import Alignments
from heedful.alignment.simd import Pointer, offset_pointer
from heedful.jit import compile_helper, compile_inline, compile_kernel, map_in_threads

_LITERALS = (
    '{"output": "', '", "score": ', ', "links": [', '], "probabilities": [',
    '], "source": {"text": "', ']}, "target": {"text": "', '", "tokens": [', '], "offsets": [',
    "]}}\n", ", ", "\\u0085", "\\u2028", "\\u2029",
)  # fmt: skip
# The rows of `_FRAGMENTS`: each weight's probability, each ASCII escape, then the literals.
_ESCAPES = 256
(
    _OUTPUT, _SCORE, _LINKS, _PROBABILITIES, _SOURCE, _TARGET, _TOKENS, _OFFSETS, _END, _COMMA,
    _NEXT_LINE, _LINE_SEPARATOR, _PARAGRAPH_SEPARATOR,
) = range(_ESCAPES + 128, _ESCAPES + 128 + len(_LITERALS))  # fmt: skip
_FRAGMENT_WIDTH = 32


def _create_fragment_table(texts: list[str]) -> np.ndarray:
    """Return a row of null-terminated bytes for each of `texts`."""
    return np.array(texts, f"S{_FRAGMENT_WIDTH}").view(np.uint8)


_FRAGMENTS = _create_fragment_table([
    *(str(round(weight / 255, 3)) for weight in range(256)),
    *(json.dumps(chr(code))[1:-1] for code in range(128)),
    *_LITERALS,
])  # fmt: skip


def iter_json_lines(alignments: Alignments) -> Iterator[bytes]:
    """Yield the lines of all pairs. `alignments.texts` must have every pair, as strings."""
    word_lengths = [
        np.array([len(word.encode()) for word in words], np.int32)
        for words in alignments.corpus.words
    ]
    format_batch = partial(_format_batch, alignments, word_lengths)
    results = (
        (pairs, alignments.compute_links(pairs), alignments.compute_scores(pairs))
        for pairs in alignments.iter_pair_batches()
    )
    threads = alignments.model.threads
    for group in batched(results, min(threads, 4), strict=False):
        yield from map_in_threads(format_batch, group, threads)


def _format_batch(
    alignments: Alignments,
    word_lengths: list[np.ndarray],
    batch: tuple[np.ndarray, Links, np.ndarray],
) -> bytes:
    (pairs, links, scores), corpus = batch, alignments.corpus
    sides = (cast(list[str], side[pairs[0] : pairs[-1] + 1]) for side in alignments.texts)
    lines = list(chain.from_iterable(zip(*sides, strict=True)))
    text = np.frombuffer("".join([*lines, "\0\0\0"]).encode(errors="replace"), np.uint8)
    starts = corpus.starts[2 * pairs[0] : 2 * pairs[-1] + 3]
    capacity = 12 * len(text) + 32 * (starts[-1] - starts[0] + len(links.packed)) + 200 * len(pairs)
    output = np.empty(capacity, np.uint8)
    length = _format_pairs(
        text, np.fromiter(map(len, lines), np.int64, len(lines)), corpus.tokens, starts,
        word_lengths[0], word_lengths[1], links.packed, links.starts,
        _create_fragment_table([str(round(score, 5)) for score in scores.tolist()]),
        _FRAGMENTS, output,
    )  # fmt: skip
    return output[:length].tobytes()


@compile_inline
def _write_fragment(fragments: Pointer[int], row: int, output: Pointer[int], end: int) -> int:
    index = row * _FRAGMENT_WIDTH
    while fragments[index]:
        output[end] = fragments[index]
        index, end = index + 1, end + 1
    return end


@compile_inline
def _write_integer(value: int, output: Pointer[int], start: int) -> int:
    end, limit = start + 1, 10
    while value >= limit:
        end, limit = end + 1, limit * 10
    for offset in range(end - 1, start - 1, -1):
        output[offset] = 48 + value % 10
        value //= 10
    return end


@compile_helper
def _write_integer_pair(first: int, second: int, output: Pointer[int], end: int) -> int:
    """Write `[first, second], `."""
    output[end] = 91
    end = _write_integer(first, output, end + 1)
    output[end], output[end + 1] = 44, 32
    end = _write_integer(second, output, end + 2)
    output[end], output[end + 1], output[end + 2] = 93, 44, 32
    return end + 3


@compile_helper
def _write_escaped(
    text: Pointer[int], length: int, fragments: Pointer[int], output: Pointer[int], end: int
) -> int:
    """Write `length` bytes of UTF-8, with quotes and every kind of line break escaped."""
    index = 0
    while index < length:
        byte, row, width = text[index], 0, 1
        if byte < 32 or byte == 34 or byte == 92:
            row = _ESCAPES + byte
        elif byte == 0xC2 and text[index + 1] == 0x85:
            row, width = _NEXT_LINE, 2
        elif byte == 0xE2 and text[index + 1] == 0x80 and text[index + 2] | 1 == 0xA9:
            row, width = _LINE_SEPARATOR + (text[index + 2] & 1), 3
        if row:
            end = _write_fragment(fragments, row, output, end)
        else:
            output[end] = byte
            end += 1
        index += width
    return end


@compile_helper
def _write_tokens(
    text: Pointer[int],
    tokens: Pointer[int],
    token_count: int,
    word_lengths: Pointer[int],
    fragments: Pointer[int],
    output: Pointer[int],
    end: int,
) -> int:
    """Write the tokens, then their offsets. Only whitespace is between them in `text`."""
    for row in (_TOKENS, _OFFSETS):
        end = _write_fragment(fragments, row, output, end)
        position = offset = 0
        for index in range(token_count):
            while get_whitespace_width(offset_pointer(text, position)):
                position += get_whitespace_width(offset_pointer(text, position))
                offset += 1
            token, length = offset_pointer(text, position), word_lengths[tokens[index]]
            position += length
            if row == _TOKENS:
                output[end] = 34
                end = _write_escaped(token, length, fragments, output, end + 1)
                output[end] = 34
                end = _write_fragment(fragments, _COMMA, output, end + 1)
            else:
                start = offset
                for byte_index in range(length):
                    offset += token[byte_index] & 0xC0 != 0x80
                end = _write_integer_pair(start, offset, output, end)
        end -= 2 * (token_count > 0)
    return end


@compile_kernel
def _format_pairs(
    text_bytes: np.ndarray,
    line_lengths: np.ndarray,
    tokens: np.ndarray,
    starts: np.ndarray,
    source_word_lengths: np.ndarray,
    target_word_lengths: np.ndarray,
    links: np.ndarray,
    link_starts: np.ndarray,
    scores: np.ndarray,
    fragment_table: np.ndarray,
    output_bytes: np.ndarray,
) -> int:
    """Return the number of bytes written. `line_lengths` count code points, `*_word_lengths` bytes.

    A list is written with a separator after each item, and the last one is then overwritten.
    """
    text, output = offset_pointer(text_bytes, 0), offset_pointer(output_bytes, 0)
    fragments, end = offset_pointer(fragment_table, 0), 0
    for pair in range(len(link_starts) - 1):
        first_link, last_link = link_starts[pair], link_starts[pair + 1]
        has_links = last_link > first_link
        end = _write_fragment(fragments, _OUTPUT, output, end)
        for index in range(first_link, last_link):
            end = _write_integer(int(links[index]) >> 20, output, end)
            output[end] = 45
            end = _write_integer(int(links[index]) >> 8 & 4095, output, end + 1)
            output[end] = 32
            end += 1
        end = _write_fragment(fragments, _SCORE, output, end - has_links)
        end = _write_fragment(offset_pointer(scores, 0), pair, output, end)
        end = _write_fragment(fragments, _LINKS, output, end)
        for index in range(first_link, last_link):
            link = int(links[index])
            end = _write_integer_pair(link >> 20, link >> 8 & 4095, output, end)
        end = _write_fragment(fragments, _PROBABILITIES, output, end - 2 * has_links)
        for index in range(first_link, last_link):
            end = _write_fragment(fragments, int(links[index]) & 255, output, end)
            end = _write_fragment(fragments, _COMMA, output, end)
        end -= 2 * has_links
        for side in range(2):
            sentence, byte_count = 2 * pair + side, 0
            for _ in range(line_lengths[sentence]):
                lead_byte = text[byte_count]
                byte_count += 1 + (lead_byte >= 0xC0) + (lead_byte >= 0xE0) + (lead_byte >= 0xF0)
            end = _write_fragment(fragments, _SOURCE + side, output, end)
            end = _write_escaped(text, byte_count, fragments, output, end)
            end = _write_tokens(
                text, offset_pointer(tokens, starts[sentence]),
                starts[sentence + 1] - starts[sentence],
                offset_pointer(target_word_lengths if side else source_word_lengths, 0),
                fragments, output, end,
            )  # fmt: skip
            text = offset_pointer(text, byte_count)
        end = _write_fragment(fragments, _END, output, end)
    return end
