"""Training pairs as the model sees them: first as word indices, then as subword ids.

Tokenisation is done once for each distinct word.
"""

import logging
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from heedful.alignment.corpus import EncodedCorpus, concatenate_ranges
from heedful.errors import HeedfulError
from heedful.tasks.translate.bitexts import Bitext
from heedful.text.subwords import NO_BREAK_SPACES
from heedful.text.tokenizer import Tokenizer
from heedful.training.splitting import select_rarest, split_indices
from heedful.translation.language import LanguageText
from heedful.translation.segment_pairs import iter_training_texts

logger = logging.getLogger(__name__)

MAX_WORDS = 200  # on one side of a training pair
MAX_TOKENS = 400
_MAX_VALIDATION_COUNT = 500
_CHUNK_SIZE = 20_000  # pairs
_ESCAPED_SPACES = "\ue001\ue002"  # a corpus splits words at any whitespace
_UNESCAPE_SPACES = str.maketrans(_ESCAPED_SPACES, NO_BREAK_SPACES)


@dataclass(frozen=True)
class CorpusSplit:
    """The pairs `pair_indices` of a corpus of words. `entry_indices` has the entry of each."""

    corpus: EncodedCorpus
    pair_indices: np.ndarray
    bitext: Bitext
    entry_indices: Sequence[int]

    @classmethod
    def from_bitext(
        cls, bitext: Bitext, languages: tuple[LanguageText, LanguageText]
    ) -> CorpusSplit:
        entry_indices: list[int] = []

        def iter_blocks() -> Iterator[tuple[list[str], list[str]]]:
            for entries in batched(enumerate(bitext.entries), _CHUNK_SIZE, strict=False):
                sources, targets = [], []
                for entry_index, entry in entries:
                    for source, target in iter_training_texts(entry, languages):
                        entry_indices.append(entry_index)
                        sources.append(source)
                        for space, escape in zip(NO_BREAK_SPACES, _ESCAPED_SPACES, strict=True):
                            target = target.replace(space, escape)
                        targets.append(target)
                yield sources, targets

        corpus = EncodedCorpus.from_blocks(iter_blocks())
        corpus.words[1][:] = (word.translate(_UNESCAPE_SPACES) for word in corpus.words[1])
        lengths = corpus.get_lengths()
        split = cls(corpus, np.flatnonzero(lengths.min(1, initial=1)), bitext, entry_indices)
        return split._keep_pairs(
            lengths[split.pair_indices].max(1, initial=0) <= MAX_WORDS, f"{MAX_WORDS} words"
        )

    def _keep_pairs(self, fits: np.ndarray, limit: str) -> CorpusSplit:
        if not fits.any():
            raise HeedfulError(
                f"{self.bitext.name}:1: nothing to learn from: no pair has words on both sides,"
                f" and at most {limit}"
            )
        if len(omitted := self.pair_indices[~fits]):
            unit = self.bitext.entries[self.entry_indices[omitted[0]]].unit
            logger.warning(
                "left out of training %d pair%s with more than %s on a side; the first is at %s:%d",
                len(omitted), "s" * (len(omitted) > 1), limit, unit.path, unit.line_number,
            )  # fmt: skip
        return self.select_pairs(fits)

    def select_pairs(self, selection: np.ndarray) -> CorpusSplit:
        return replace(self, pair_indices=self.pair_indices[selection])

    def count_words(self, side: int) -> Counter[str]:
        counts = self.corpus.count_words(self.pair_indices)[side].tolist()
        return +Counter(dict(zip(self.corpus.words[side], counts, strict=True)))

    def _iter_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield word indices, the target's after all the source's, and each sentence's length."""
        for pairs in np.array_split(self.pair_indices, 1 + len(self.pair_indices) // _CHUNK_SIZE):
            sentences = (2 * pairs[:, None] + [0, 1]).ravel()
            starts = self.corpus.starts[sentences]
            lengths = self.corpus.starts[sentences + 1] - starts
            offsets = np.repeat((sentences & 1) * len(self.corpus.words[0]), lengths)
            yield self.corpus.tokens[concatenate_ranges(starts, lengths)] + offsets, lengths

    def _sum_by_sentence(self, word_values: np.ndarray) -> np.ndarray:
        """Return [pairs, 2], from a value for each word of the source and then of the target."""
        sums = [
            np.add.reduceat(word_values[word_indices], lengths.cumsum() - lengths)
            for word_indices, lengths in self._iter_chunks()
        ]
        return np.concatenate(sums).reshape(-1, 2)

    def hash_sentences(self) -> np.ndarray:
        """Return [pairs, 2]. Sentences that differ only in case or punctuation hash equally."""
        words = (
            "".join(filter(str.isalnum, word)).lower()
            for side in self.corpus.words
            for word in side
        )
        return self._sum_by_sentence(
            np.array([zlib.crc32(word.encode()) for word in words], np.uint64) ** 3
        )

    def tokenize_pairs(self, tokenizers: Sequence[Tokenizer]) -> tuple[EncodedCorpus, np.ndarray]:
        """Return a corpus whose tokens are subword ids, and the entry of each of its pairs."""
        encoded = [
            token_ids
            for words, tokenizer in zip(self.corpus.words, tokenizers, strict=True)
            for token_ids in tokenizer.encode_batch(words)
        ]
        counts = np.array([len(token_ids) for token_ids in encoded])
        starts = counts.cumsum() - counts
        flat_ids = np.array([token_id for token_ids in encoded for token_id in token_ids], np.int32)
        lengths = self._sum_by_sentence(counts)
        fits = lengths.max(1) <= MAX_TOKENS
        tokens = [
            flat_ids[concatenate_ranges(starts[word_indices], counts[word_indices])]
            for word_indices, _ in self._keep_pairs(fits, f"{MAX_TOKENS} subwords")._iter_chunks()
        ]
        source_tokens, target_tokens = (
            ["_".join(token.split()) or "_" for token in tokenizer.tokens]
            for tokenizer in tokenizers
        )
        corpus = EncodedCorpus(
            np.concatenate(tokens),
            np.append(0, lengths[fits].cumsum()),
            (source_tokens, target_tokens),
        )
        return corpus, np.array(self.entry_indices)[self.pair_indices[fits]]


def hold_out_pairs(splits: Sequence[CorpusSplit]) -> tuple[list[CorpusSplit], list[CorpusSplit]]:
    """Return pairs to train on, and pairs to validate on that share no sentence with them."""
    hashes = [split.hash_sentences() for split in splits]
    starts = np.cumsum([0, *map(len, hashes)])
    selected = [
        start + select_rarest(split_hashes, min(_MAX_VALIDATION_COUNT, len(split_hashes) // 20))
        for start, split_hashes in zip(starts, hashes, strict=False)
    ]
    validation_indices = np.concatenate(selected) if all(map(len, selected)) else np.zeros(0, int)
    sides = split_indices(np.concatenate(hashes), validation_indices, int(starts[-1]), 0.5)
    training, validation = (
        [
            split.select_pairs(indices[(start <= indices) & (indices < end)] - start)
            for split, start, end in zip(splits, starts, starts[1:], strict=False)
        ]
        for indices in sides
    )
    if len(sides[1]) < starts[-1]:
        logger.info("held out %d pairs for validation", len(sides[1]))
    return training, validation
