"""Hash words into the forms that the HMM aligner counts.

A word is stripped of its case, its accents and its surrounding punctuation. It then has a form at
three levels, from coarse to fine: a short prefix, a longer prefix, and the entire word, each a
64-bit hash. Its spelling is a 128-bit set of the letter bigrams in its Latin transliteration, so
that names and cognates are similar across scripts.

Saved models contain these hashes: a change here is a change of format.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from anyascii import anyascii

from heedful.alignment.corpus import update_hash
from heedful.jit import compile_kernel

PREFIX_LENGTHS = (3, 5, 1 << 30)
LEVELS = len(PREFIX_LENGTHS)

_UNCLASSIFIED, _PUNCTUATION, _APOSTROPHE, _IGNORED, _LETTER, _DIGIT = range(6)
_PHONETIC_FOLDING = str.maketrans("cqzyjw", "kksiiv", "h")

# Filled on demand, for each code point: its class, its length in a prefix, and up to six letters of
# transliteration.
_CHARACTER_TABLE = np.zeros((0x110000, 8), np.uint8)


def hash_words(words: Sequence[str], side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return hashes [words, LEVELS], which are salted by `side`, and spellings [words, 2]."""
    folded = unicodedata.normalize("NFKD", "\n".join([*words, ""])).casefold()
    code_points = np.frombuffer(folded.encode("utf-32-le"), np.int32)
    for code_point in set(code_points[_CHARACTER_TABLE[code_points, 0] == _UNCLASSIFIED].tolist()):
        _CHARACTER_TABLE[code_point] = _classify_character(chr(code_point))
    hashes = np.empty((len(words), LEVELS), np.int64)
    spellings = np.zeros((len(words), 2), np.int64)
    _hash_lines(code_points, _CHARACTER_TABLE, np.array(PREFIX_LENGTHS), side, hashes, spellings)
    return hashes, spellings


def _classify_character(character: str) -> list[int]:
    """Return the character's row of `_CHARACTER_TABLE`."""
    category = unicodedata.category(character)
    if "\u0300" <= character <= "\u036f" or category == "Cf":
        character_class = _IGNORED
    elif character in "'’":
        character_class = _APOSTROPHE
    else:
        character_class = {"L": _LETTER, "M": _LETTER, "N": _DIGIT}.get(category[0], _PUNCTUATION)
    if character_class == _DIGIT:
        length = 0
    elif unicodedata.east_asian_width(character) != "W" or "\u1100" <= character <= "\u11ff":
        length = 1
    else:
        length = 2 if character < "\u3100" else 3  # kana; ideographs
    transliteration = anyascii(character).lower().translate(_PHONETIC_FOLDING).encode()[:6]
    return [character_class, length, *transliteration.ljust(6, b"\0")]


@compile_kernel
def _hash_lines(
    text: np.ndarray,
    character_table: np.ndarray,
    prefix_lengths: np.ndarray,
    side: int,
    hashes: np.ndarray,
    spellings: np.ndarray,
) -> None:
    start = 0
    for word in range(len(hashes)):
        # The stem runs from the first letter or digit to the last, after an elision such as l'.
        end, stem_start, stem_last, length = start, -1, -1, 0
        while text[end] != 10:
            if character_table[text[end], 0] >= _LETTER:
                stem_start, stem_last = end if stem_start < 0 else stem_start, end
            end += 1
        if stem_start < 0:
            stem_start, stem_last = start, end - 1
        for offset in range(stem_start, stem_last - 2):
            if character_table[text[offset], 0] == _APOSTROPHE and length <= 2:
                stem_start = offset + 1
            length += character_table[text[offset], 1]
        start = end + 1

        digest, length, previous_letter = update_hash(-1, side), 0, 1
        for level in range(LEVELS):
            hashes[word, level] = digest
        for offset in range(stem_start, stem_last + 1):
            character = text[offset]
            if character_table[character, 0] == _IGNORED:
                continue
            digest = update_hash(digest, character)
            for level in range(LEVELS):
                if length < prefix_lengths[level]:
                    hashes[word, level] = digest
            length += character_table[character, 1]
            for column in range(2, 8):
                letter = character_table[character, column]
                if letter and (letter != previous_letter or 48 <= letter <= 57):
                    bit = update_hash(0, previous_letter << 8 | letter) >> 57 & 127
                    spellings[word, bit >> 6] |= 1 << (bit & 63)
                    previous_letter = letter
        bit = update_hash(0, previous_letter << 8) >> 57 & 127
        spellings[word, bit >> 6] |= 1 << (bit & 63)
