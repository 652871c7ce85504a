"""Word vectors in the text formats of GloVe, word2vec and fastText."""

import re
from collections.abc import Container
from itertools import chain

import numpy as np

from heedful.errors import HeedfulError
from heedful.text.files import StrPath, get_display_name, iter_line_blocks
from heedful.text.tokens import normalize_nfc

_FREQUENT_WORD_COUNT = 50_000  # these formats list words by decreasing frequency
_MAX_MAGNITUDE = 6e4  # vectors are stored as float16
_HEADER = re.compile(r"\s*[0-9]+\s+([0-9]{1,9})\s*")  # word count and dimension
_NUMBER = re.compile(r"[-+]?[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?")


def read_vectors(path: StrPath, vocabulary: Container[str]) -> tuple[list[str], np.ndarray]:
    """Return lower-case words and their float16 vectors [word_count, dimension].

    The words are the file's most frequent, and those in `vocabulary`. Only an ASCII space or a tab
    ends a word. An entry that contains whitespace can match no token, and is omitted.
    """
    vectors: dict[str, np.ndarray] = {}
    dimension = 0
    for line_number, line in enumerate(chain.from_iterable(iter_line_blocks(path)), 1):
        if not line or line.isspace():
            continue
        if not dimension and (header := _HEADER.fullmatch(line)):
            dimension = int(header[1])
            continue
        word, _, remainder = line.replace("\t", " ").partition(" ")
        dimension = dimension or len(remainder.split())
        word = normalize_nfc(word).lower()
        if word in vectors or (len(vectors) >= _FREQUENT_WORD_COUNT and word not in vocabulary):
            continue
        fields = remainder.split()
        vector = _parse_vector(fields, dimension)
        if vector is None:
            raise HeedfulError(
                f"{get_display_name(path)}:{line_number}:"
                f" expected a word and {dimension or 'some'} numbers"
            )
        if len(fields) == dimension and word.split() == [word]:
            vectors[word] = vector
    if not vectors:
        raise HeedfulError(f"{get_display_name(path)}:1: there are no vectors")
    return list(vectors), np.stack(list(vectors.values()))


def _parse_vector(fields: list[str], dimension: int) -> np.ndarray | None:
    """Parse the last `dimension` fields. Earlier ones continue the word, as in `. . .`."""
    if not 0 < dimension <= len(fields) or any(map(_NUMBER.fullmatch, fields[:-dimension])):
        return None
    try:
        vector = np.array(fields[-dimension:], np.float64)
    except ValueError:
        return None
    is_in_range = abs(vector).max() < _MAX_MAGNITUDE  # false for NaN
    return vector.astype(np.float32).astype(np.float16) if is_in_range else None
