"""Text files as one stream of token ids, with the end token around each non-blank line."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.text.files import StrPath, iter_line_blocks
from heedful.text.tokenizer import Tokenizer
from heedful.text.tokens import normalize_whitespace


def iter_text_blocks(paths: Sequence[StrPath]) -> Iterator[str]:
    """Yield blocks of normalised, non-blank lines, joined by line feeds to save memory."""
    is_empty = True
    for path in paths:
        for lines in iter_line_blocks(path):
            if block := "\n".join(filter(None, map(normalize_whitespace, lines))):
                is_empty = False
                yield block
    if is_empty:
        raise HeedfulError(f"{join_display_names(paths)}:1: there is no text")


def encode_stream(blocks: Iterable[str], tokenizer: Tokenizer) -> np.ndarray:
    arrays, eos_token_id = [np.array([tokenizer.bos_token_id], np.int32)], tokenizer.eos_token_id
    for block in blocks:
        sequences = tokenizer.encode_batch(block.split("\n"))
        token_ids = [token_id for sequence in sequences for token_id in (*sequence, eos_token_id)]
        arrays.append(np.array(token_ids, np.int32))
    return np.concatenate(arrays)
