"""Conversion of tokenized sentences to the word features of `read`, `choose` and `rank`."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import batched
from typing import NamedTuple, Self

import numpy as np
import snowballstemmer
import torch

from heedful.models.devices import select_device
from heedful.models.pretrained import PretrainedSource, resolve_pretrained
from heedful.models.pretrained_encoders import TextEncoder
from heedful.models.word_embeddings import WORD_SHAPES, WordBatch
from heedful.serialization.model_directory import ModelDirectory, serialize_arrays
from heedful.serialization.schema import declare_field, decode_config, encode_config
from heedful.text.files import StrPath
from heedful.text.passages import Tokens
from heedful.text.vectors import read_vectors
from heedful.text.vocabulary import Vocabulary
from heedful.training.batching import round_to_bucket_length

_METADATA_FILE, _ARRAYS_FILE = "words.json", "words.safetensors"
_MAX_VOCAB_SIZE = 12_000
_HASH_BUCKET_COUNT = 256  # embeddings that out-of-vocabulary words share
_SPECIAL_TOKEN_COUNT = 2  # the ids before a Vocabulary's first word
_IDF_SCALE = 1000  # the IDF is stored as an integer
_MAX_CACHED_WORDS = 500_000
_ENCODER_CHUNK_SIZE = 2000  # sentences
_STEMMER = snowballstemmer.stemmer("english")


class EncodedSentence(NamedTuple):
    features: np.ndarray  # [words, 4]: token id, stem id, IDF times _IDF_SCALE, shape id
    frozen_vectors: np.ndarray  # [words, frozen_size]


type EncodedSentences = Mapping[Tokens, EncodedSentence]


@dataclass(frozen=True)
class _FeaturizerMetadata:
    vocabulary: list[str] = declare_field("vocabulary")
    vector_words: list[str] = declare_field("vector_words")
    encoder: str | None = declare_field("encoder")
    encoder_revision: str | None = declare_field("encoder_revision", default=None)


class CachingEncoder:
    """A frozen text encoder that caches the word vectors of each sentence."""

    def __init__(self, source: PretrainedSource, device: torch.device) -> None:
        self.encoder = TextEncoder(source.name, source.revision, device=device)
        self.clear_cache()

    def clear_cache(self) -> None:
        self._cache: dict[Tokens, np.ndarray] = {}
        self._cached_word_count = 0

    def encode_words(self, sentences: Sequence[Tokens]) -> list[np.ndarray]:
        """Return fp16 [words, hidden_size] for each sentence.

        A word's vector is the sum of its subwords', so the mean over words has the direction of
        the mean over subwords, which sentence encoders are trained on.
        """
        if self._cached_word_count > _MAX_CACHED_WORDS:
            self.clear_cache()
        vectors = self._cache
        uncached = sorted(set(sentences) - vectors.keys(), key=lambda tokens: (len(tokens), tokens))
        for chunk in batched(uncached, _ENCODER_CHUNK_SIZE, strict=False):
            encodings = self.encoder.encode_subwords(chunk)
            for tokens, (hidden_states, word_indices) in zip(chunk, encodings, strict=True):
                sums = hidden_states.new_zeros(len(tokens), self.encoder.hidden_size)
                vectors[tokens] = sums.index_add_(0, word_indices, hidden_states).half().numpy()
                self._cached_word_count += len(tokens)
        return [vectors[tokens] for tokens in sentences]


_load_shared_encoder = cache(CachingEncoder)  # one instance for all the models of a process


def _load_encoder(
    name: str | None, revision: str | None, device: str | torch.device | None
) -> CachingEncoder | None:
    if not name:
        return None
    return _load_shared_encoder(resolve_pretrained(name, revision), select_device(device))


class WordFeaturizer:
    """A vocabulary with each word's IDF, and optionally a frozen encoder or static vectors.

    Attributes:
        vocab_size: The number of token ids, hash buckets included.
        frozen_size: The size of a frozen vector, or 0 without any.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        idf: np.ndarray,
        encoder: CachingEncoder | None = None,
        vector_words: Iterable[str] = (),
        vectors: np.ndarray | None = None,
    ) -> None:
        self.vocabulary, self.idf, self.encoder = vocabulary, idf, encoder
        self._vector_vocabulary, self._vectors = Vocabulary(vector_words), vectors
        self.vocab_size = len(vocabulary) + _HASH_BUCKET_COUNT
        static_size = 0 if vectors is None else vectors.shape[1]
        self.frozen_size = encoder.encoder.hidden_size if encoder else static_size
        self._get_word_features = lru_cache(1 << 17)(self._compute_word_features)

    @classmethod
    def fit(
        cls,
        sentences: Iterable[Tokens],
        encoder_name: str | None,
        vectors_path: StrPath | None,
        device: str | torch.device | None = None,
    ) -> Self:
        """Count document frequencies over the distinct `sentences`.

        At most one of `encoder_name` and `vectors_path` may be set.
        """
        documents = dict.fromkeys(sentences)
        counts = Counter(
            word for tokens in documents for word in dict.fromkeys(map(str.lower, tokens))
        )
        frequent = {word: count for word, count in counts.most_common(_MAX_VOCAB_SIZE) if count > 1}
        frequencies = [1] * _SPECIAL_TOKEN_COUNT + list(frequent.values())
        idf = (_IDF_SCALE * (1 - np.log(frequencies) / np.log(len(documents) + 1))).astype(np.int64)
        if not vectors_path:
            return cls(Vocabulary(frequent), idf, _load_encoder(encoder_name, None, device))
        vector_words, vectors = read_vectors(vectors_path, counts)
        vectors = np.pad(vectors, ((_SPECIAL_TOKEN_COUNT, 0), (0, 0)))
        return cls(Vocabulary(frequent), idf, None, vector_words, vectors)

    @classmethod
    def load(
        cls, model_directory: ModelDirectory, device: str | torch.device | None = None
    ) -> Self:
        with model_directory.wrap_load_errors():
            content = json.loads(model_directory.read_bytes(_METADATA_FILE))
            metadata = decode_config(_FeaturizerMetadata, content)
        arrays = model_directory.read_arrays(_ARRAYS_FILE)
        return cls(
            Vocabulary(metadata.vocabulary),
            arrays["idf"],
            _load_encoder(metadata.encoder, metadata.encoder_revision, device),
            metadata.vector_words,
            arrays.get("vectors"),
        )

    def serialize_files(self) -> dict[str, bytes]:
        """Return the content of each file that `load` reads."""
        source = self.encoder.encoder.source if self.encoder else None
        metadata = _FeaturizerMetadata(
            self.vocabulary.words[_SPECIAL_TOKEN_COUNT:],
            self._vector_vocabulary.words[_SPECIAL_TOKEN_COUNT:],
            source.name if source else None,
            source.revision if source else None,
        )
        arrays = {"idf": self.idf} | ({} if self._vectors is None else {"vectors": self._vectors})
        return {
            _METADATA_FILE: json.dumps(encode_config(metadata)).encode(),
            _ARRAYS_FILE: serialize_arrays(arrays),
        }

    def encode_sentences(self, sentences: Iterable[Tokens]) -> dict[Tokens, EncodedSentence]:
        """Return the features of each distinct sentence. No sentence may be empty."""
        distinct = list(dict.fromkeys(sentences))
        frozen_vectors = (
            self.encoder.encode_words(distinct)
            if self.encoder
            else map(self._get_static_vectors, distinct)
        )
        return {
            tokens: EncodedSentence(np.array(list(map(self._get_word_features, tokens))), vectors)
            for tokens, vectors in zip(distinct, frozen_vectors, strict=True)
        }

    def _get_static_vectors(self, tokens: Tokens) -> np.ndarray:
        if self._vectors is None:
            return np.zeros((len(tokens), 0), np.float16)
        return self._vectors[self._vector_vocabulary.encode([word.lower() for word in tokens])]

    def _compute_word_features(self, word: str) -> tuple[int, int, int, int]:
        vocabulary_id = self.vocabulary.ids.get(word.lower(), 0)
        bucket_id = len(self.vocabulary) + _hash_text(word.lower()) % _HASH_BUCKET_COUNT
        idf = int(self.idf[vocabulary_id]) if any(map(str.isalnum, word)) else 0
        shape_id = WORD_SHAPES.index(_classify_shape(word))
        return vocabulary_id or bucket_id, compute_stem_id(word), idf, shape_id


@lru_cache(1 << 17)
def compute_stem_id(word: str) -> int:
    """Hash the English stem of `word`, without a possessive suffix."""
    return _hash_text(_STEMMER.stemWord(re.sub(r"['’]s$", "", word.lower())[:40]))


def _hash_text(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _classify_shape(word: str) -> str:
    if word[0].isdigit():
        return "year" if re.fullmatch(r"(1\d|20)\d\ds?", word) else "number"
    if word[0].isupper():
        return "capitalized"
    return "lower case" if word[0].isalpha() else "other"


def collate_texts(texts: Sequence[Sequence[EncodedSentence]], device: torch.device) -> WordBatch:
    """Concatenate the sentences of each text, and pad the texts to one length."""
    lengths = np.array([sum(len(sentence.features) for sentence in text) for text in texts])
    mask = np.arange(round_to_bucket_length(lengths.max())) < lengths[:, None]
    sentences = [sentence for text in texts for sentence in text]
    indices = np.repeat(
        [index for text in texts for index in range(len(text))],
        [len(sentence.features) for sentence in sentences],
    )
    features = np.zeros((*mask.shape, 5), np.int64)
    features[mask] = np.column_stack(
        [np.concatenate([sentence.features for sentence in sentences]), indices]
    )
    vectors = np.zeros((*mask.shape, sentences[0].frozen_vectors.shape[1]), np.float16)
    if vectors.size:
        vectors[mask] = np.concatenate([sentence.frozen_vectors for sentence in sentences])
    token_ids, stem_ids, idf, shape_ids, sentence_indices = (
        torch.from_numpy(features).to(device).unbind(-1)
    )
    return WordBatch(
        token_ids,
        stem_ids,
        idf / _IDF_SCALE,
        shape_ids,
        torch.from_numpy(vectors).to(device).float(),
        sentence_indices,
        torch.from_numpy(mask).to(device),
    )
