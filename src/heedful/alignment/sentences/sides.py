"""The sentences of one language, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np

from heedful.alignment.corpus import EncodedCorpus, concatenate_ranges, encode_lines
from heedful.alignment.word_hashing import hash_words
from heedful.text.embeddings import SentenceEmbedder
from heedful.text.tokens import join_tokens

MAX_SENTENCE_TOKENS = 400  # later tokens count only towards the sentence's length
_STEM_LEVEL = 1
_ENCODER_BATCH_SIZE = 2000  # sentences whose word vectors are in memory at once


class Tokens(NamedTuple):
    """Sentence i has the tokens from `starts[i]` to `starts[i + 1] - 1`."""

    starts: np.ndarray
    stems: np.ndarray  # both sides share one numbering, so that equal stems have equal ids
    spellings: np.ndarray  # [tokens, 2]


@dataclass(frozen=True)
class Side:
    """The sentences of all documents in one language, concatenated."""

    sentences: list[str]
    document_starts: np.ndarray  # the last item is the sentence count
    words: list[str]
    word_ids: np.ndarray
    tokens: Tokens
    stem_counts: np.ndarray
    sentence_vectors: np.ndarray  # [sentences, hidden_size], or empty without an encoder

    def __len__(self) -> int:
        return len(self.sentences)

    @cached_property
    def byte_offsets(self) -> np.ndarray:
        """Cumulative lengths in UTF-8, which vary less between scripts than characters do."""
        lengths = [len(sentence.encode(errors="replace")) + 1 for sentence in self.sentences]
        return np.append(0.0, np.cumsum(lengths))

    @property
    def has_vectors(self) -> bool:
        return bool(len(self.sentence_vectors))

    @cached_property
    def token_sentences(self) -> np.ndarray:
        return np.arange(len(self)).repeat(np.diff(self.tokens.starts))


def create_sides(
    documents: Sequence[tuple[Sequence[str], Sequence[str]]], encoder: SentenceEmbedder | None
) -> tuple[Side, Side]:
    encoded_sides = []
    for side_documents in zip(*documents, strict=True):
        sentences = [sentence for document in side_documents for sentence in document]
        lines = [
            " ".join(line.split(" ", MAX_SENTENCE_TOKENS)[:MAX_SENTENCE_TOKENS])
            for line in join_tokens(sentences, tokenize=True)
        ]
        vocabulary: dict[str, int] = {}
        word_ids, lengths = encode_lines(lines, vocabulary)
        document_starts = np.cumsum([0, *map(len, side_documents)])
        vectors = _embed_lines(lines, encoder) if encoder else np.zeros(0)
        encoded_sides.append(
            (sentences, document_starts, list(vocabulary), word_ids, lengths, vectors)
        )
    hashes, spellings = hash_words([word for side in encoded_sides for word in side[2]], 0)
    stem_hashes, stems = np.unique(hashes[:, _STEM_LEVEL], return_inverse=True)
    sides, first_word = [], 0
    for sentences, document_starts, words, word_ids, lengths, vectors in encoded_sides:
        starts = np.append(0, lengths.cumsum(dtype=np.int64))
        tokens = Tokens(starts, stems[word_ids + first_word], spellings[word_ids + first_word])
        counts = np.bincount(tokens.stems, minlength=len(stem_hashes))
        sides.append(Side(sentences, document_starts, words, word_ids, tokens, counts, vectors))
        first_word += len(words)
    return sides[0], sides[1]


def _embed_lines(lines: list[str], encoder: SentenceEmbedder) -> np.ndarray:
    vectors = [
        embedding.sentence_vector.astype(np.float32)
        for batch in batched(lines, _ENCODER_BATCH_SIZE, strict=False)
        for embedding in encoder.embed_sentences(list(map(str.split, batch)))
    ]
    return np.array(vectors)


def create_group_corpus(
    sides: tuple[Side, Side], group_starts: np.ndarray, group_ends: np.ndarray
) -> tuple[EncodedCorpus, np.ndarray]:
    """Return a pair for each group [groups, 2], and the index of its first token on each side."""
    starts, ends = (
        np.stack([side.tokens.starts[nodes[:, index]] for index, side in enumerate(sides)], 1)
        for nodes in (group_starts, group_ends)
    )
    lengths = (ends - starts).ravel()
    indices = concatenate_ranges((starts + np.array([0, len(sides[0].word_ids)])).ravel(), lengths)
    word_ids = np.concatenate([side.word_ids for side in sides])[indices]
    words = sides[0].words, sides[1].words
    return EncodedCorpus(word_ids, np.append(0, lengths.cumsum()), words), starts
