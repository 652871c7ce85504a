"""Parallel text as arrays of word ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count, filterfalse

import numpy as np

from heedful.alignment.simd import Pointer, offset_pointer
from heedful.jit import compile_inline, compile_kernel

MAX_TOKENS = 4000  # on one side of a pair; a packed link has 12 bits for each position

# The peak memory of training and aligning, in bytes. A word includes its rows of the count table.
_TOKEN_BYTES, _PAIR_BYTES, _WORD_BYTES = 4, 100, 500
_SUBTOKEN_BYTES = 60  # for each character by which tokens exceed _MAX_MEAN_WORD_LENGTH
_MAX_MEAN_WORD_LENGTH = 10  # longer tokens are probably unsegmented text, which will be split
_COPY_PAIRS = 20_000


@dataclass(frozen=True)
class EncodedCorpus:
    """Sentence `2 * pair + side` is `tokens[starts[sentence]:starts[sentence + 1]]`.

    A token is an index into `words[side]`, which holds the words verbatim.
    """

    tokens: np.ndarray
    starts: np.ndarray
    words: tuple[list[str], list[str]]
    # Optional [source, target] matrices of link priors, concatenated, and the offset of each
    # pair's matrix, which is -1 for a pair without one.
    priors: tuple[np.ndarray, np.ndarray] = (np.zeros(0, np.float32), np.zeros(0, np.int64))

    @classmethod
    def from_blocks(cls, blocks: Iterable[tuple[Sequence[str], Sequence[str]]]) -> EncodedCorpus:
        """Encode blocks of source and target lines, whose tokens are separated by whitespace."""
        encoder = CorpusEncoder()
        for sources, targets in blocks:
            encoder.add_lines(sources, targets)
        return encoder.build_corpus()

    def __len__(self) -> int:
        return len(self.starts) // 2

    def get_lengths(self) -> np.ndarray:
        """Return the token counts [pairs, 2]."""
        return np.diff(self.starts).reshape(-1, 2)

    def get_alignable_pairs(self) -> np.ndarray:
        """Return the indices of the pairs that can be aligned."""
        return np.flatnonzero(is_alignable(*self.get_lengths().T))

    def get_sentence(self, pair: int, side: int) -> list[str]:
        start, end = self.starts[2 * pair + side : 2 * pair + side + 2]
        return [self.words[side][token] for token in self.tokens[start:end].tolist()]

    def select_pairs(self, pairs: np.ndarray, swapped: bool = False) -> EncodedCorpus:
        """Return a corpus of `pairs`, with the sides exchanged if `swapped`."""
        source_side, target_side = (1, 0) if swapped else (0, 1)
        sentences = (2 * pairs[:, None] + [source_side, target_side]).ravel()
        lengths = self.starts[sentences + 1] - self.starts[sentences]
        return EncodedCorpus(
            self.tokens[concatenate_ranges(self.starts[sentences], lengths)],
            np.append(0, lengths.cumsum()),
            (self.words[source_side], self.words[target_side]),
        )

    def count_words(self, pairs: np.ndarray) -> list[np.ndarray]:
        """Return, for each side, the number of occurrences of each word in `pairs`."""
        counts = [np.zeros(len(words), np.int64) for words in self.words]
        for side in (0, 1):
            _count_words(self.tokens, self.starts, pairs, side, counts[side])
        return counts

    def get_token_sides(self) -> np.ndarray:
        """Return the side of each token: 0 for source, 1 for target."""
        return np.repeat(np.tile(np.array([0, 1], np.int8), len(self)), np.diff(self.starts))

    def get_joint_ids(self) -> np.ndarray:
        """Return each token's index into `words[0] + words[1]`."""
        return self.tokens + self.get_token_sides() * np.int32(len(self.words[0]))


class CorpusEncoder:
    """Builds an `EncodedCorpus` block by block."""

    def __init__(self) -> None:
        self.pair_bytes = 0  # `estimate_bytes` without the vocabulary
        self._word_ids: tuple[dict[str, int], dict[str, int]] = {}, {}
        self._tokens, self._lengths = bytearray(), [np.zeros(1, np.int32)]

    def add_lines(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Add lines whose tokens are separated by whitespace."""
        source_tokens, source_lengths = encode_lines(sources, self._word_ids[0])
        target_tokens, target_lengths = encode_lines(targets, self._word_ids[1])
        lengths = np.stack([source_lengths, target_lengths], 1).ravel()
        tokens = np.empty(len(source_tokens) + len(target_tokens), np.int32)
        _interleave_sides(source_tokens, target_tokens, lengths, tokens)
        self._append_block(tokens, lengths, [sum(map(len, lines)) for lines in (sources, targets)])

    def add_pairs(self, corpus: EncodedCorpus, pairs: np.ndarray) -> None:
        """Add `pairs` of a corpus that has its own vocabulary."""
        id_maps = [np.zeros(len(words), np.int32) for words in corpus.words]
        word_lengths = np.array([len(word) + 1 for words in corpus.words for word in words])
        for side, counts in enumerate(corpus.count_words(pairs)):
            words = list(compress(corpus.words[side], counts.tolist()))
            id_maps[side][counts > 0] = encode_words(words, self._word_ids[side])
        id_map = np.concatenate(id_maps)
        for start in range(0, len(pairs), _COPY_PAIRS):
            block = corpus.select_pairs(pairs[start : start + _COPY_PAIRS])
            ids, lengths = block.get_joint_ids(), np.diff(block.starts).astype(np.int32)
            character_counts = np.bincount(block.get_token_sides(), word_lengths[ids], 2)
            self._append_block(id_map[ids], lengths, character_counts.astype(int).tolist())

    def _append_block(
        self, tokens: np.ndarray, lengths: np.ndarray, character_counts: list[int]
    ) -> None:
        self._tokens += tokens.data
        self._lengths.append(lengths)
        self.pair_bytes += _TOKEN_BYTES * len(tokens) + _PAIR_BYTES * len(lengths) // 2
        for side, character_count in enumerate(character_counts):
            excess = character_count - _MAX_MEAN_WORD_LENGTH * int(lengths[side::2].sum())
            self.pair_bytes += _SUBTOKEN_BYTES * max(excess, 0)

    def estimate_bytes(self) -> int:
        """Return the memory needed to train on the pairs so far."""
        return self.pair_bytes + _WORD_BYTES * sum(map(len, self._word_ids))

    def build_corpus(self) -> EncodedCorpus:
        starts = np.cumsum(np.concatenate(self._lengths), dtype=np.int64)
        words = list(self._word_ids[0]), list(self._word_ids[1])
        return EncodedCorpus(np.frombuffer(self._tokens, np.int32), starts, words)


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each of `starts` and `lengths`."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def is_alignable(source_lengths: np.ndarray, target_lengths: np.ndarray) -> np.ndarray:
    is_non_empty = np.minimum(source_lengths, target_lengths) > 0
    return is_non_empty & (np.maximum(source_lengths, target_lengths) <= MAX_TOKENS)


def encode_words(words: Sequence[str], word_ids: dict[str, int]) -> np.ndarray:
    """Return the id of each of `words`, adding new ones to `word_ids`."""
    new_words = dict.fromkeys(filterfalse(word_ids.__contains__, words))
    word_ids.update(zip(new_words, count(len(word_ids))))
    return np.fromiter(map(word_ids.__getitem__, words), np.int32, len(words))


def encode_lines(lines: Sequence[str], word_ids: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the token ids of `lines` and each line's length, adding new words to `word_ids`."""
    text = np.frombuffer("\n".join([*lines, "\0\0"]).encode(errors="replace"), np.uint8)
    tokens, lengths = np.empty(len(text) // 2, np.int32), np.zeros(len(lines), np.int32)
    word_bytes, table_bits = np.empty(len(text), np.uint8), min(len(text).bit_length(), 16)
    byte_count = -1
    while byte_count < 0:
        hash_table = np.zeros((1 << table_bits, 2), np.int64)
        byte_count = _split_lines(text, hash_table, tokens, lengths, word_bytes)
        table_bits += 2
    words = word_bytes[:byte_count].tobytes().decode().split()
    return encode_words(words, word_ids)[tokens[: lengths.sum()]], lengths


@compile_inline
def update_hash(digest: int, value: int) -> int:
    """One step of a 64-bit hash, whose high bits mix best. Only unsigned products may overflow."""
    rotated = np.uint64(digest) << np.uint64(5) | np.uint64(digest) >> np.uint64(59)
    product = (rotated ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(product)  # type: ignore[return-value]  # Numba's int


@compile_inline
def get_whitespace_width(text: Pointer[int]) -> int:
    """Return the byte length of the UTF-8 character at `text` if `str.isspace` holds, else 0."""
    lead_byte = text[0]
    if lead_byte <= 32:
        return 1 if lead_byte >= 28 or 9 <= lead_byte <= 13 else 0
    if lead_byte == 0xC2:
        return 2 if text[1] == 0x85 or text[1] == 0xA0 else 0
    if lead_byte < 0xE1 or lead_byte > 0xE3:
        return 0
    code = (lead_byte & 15) << 12 | (text[1] & 63) << 6 | text[2] & 63
    if 0x2000 <= code <= 0x200A or 0x2028 <= code <= 0x2029:
        return 3
    return 3 if code == 0x1680 or code == 0x202F or code == 0x205F or code == 0x3000 else 0


@compile_kernel
def _split_lines(
    text: np.ndarray,
    hash_table: np.ndarray,
    tokens: np.ndarray,
    lengths: np.ndarray,
    word_bytes: np.ndarray,
) -> int:
    """Assign ids to tokens in order of first appearance, and copy each new word to `word_bytes`.

    Returns the number of bytes copied, or -1 if `hash_table` is too small.
    """
    position = line = token_count = line_start = word_count = byte_count = 0
    mask = len(hash_table) - 1
    while line < len(lengths):
        start, digest = position, -1
        while True:
            whitespace_width = get_whitespace_width(offset_pointer(text, position))
            if whitespace_width:
                break
            digest = update_hash(digest, offset_pointer(text, position)[0])
            position += 1
        if position > start:
            slot = digest >> 32 & mask
            while hash_table[slot, 1] and hash_table[slot, 0] != digest:
                slot = (slot + 1) & mask
            if not hash_table[slot, 1]:
                word_count += 1
                if 2 * word_count > mask:
                    return -1
                hash_table[slot, 0], hash_table[slot, 1] = digest, word_count
                for offset in range(start, position):
                    word_bytes[byte_count] = text[offset]
                    byte_count += 1
                word_bytes[byte_count] = 32
                byte_count += 1
            tokens[token_count] = hash_table[slot, 1] - 1
            token_count += 1
        if text[position] == 10:
            lengths[line], line_start = token_count - line_start, token_count
            line += 1
        position += whitespace_width
    return byte_count


@compile_kernel
def _interleave_sides(
    source_tokens: np.ndarray, target_tokens: np.ndarray, lengths: np.ndarray, output: np.ndarray
) -> None:
    current, opposite = offset_pointer(source_tokens, 0), offset_pointer(target_tokens, 0)
    destination = offset_pointer(output, 0)
    for length in lengths:
        for index in range(length):
            destination[index] = current[index]
        current, opposite = opposite, offset_pointer(current, length)
        destination = offset_pointer(destination, length)


@compile_kernel
def _count_words(
    tokens: np.ndarray, starts: np.ndarray, pairs: np.ndarray, side: int, counts: np.ndarray
) -> None:
    for pair in pairs:
        for index in range(starts[2 * pair + side], starts[2 * pair + side + 1]):
            counts[tokens[index]] += 1
