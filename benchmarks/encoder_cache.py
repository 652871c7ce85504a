"""LaBSE's embeddings, stored in the work directory so that each sentence is encoded once."""

import shelve
from functools import cached_property
from itertools import batched

lazy from heedful.models.sentence_encoder import SentenceEncoder

ENCODER_NAME = "sentence-transformers/LaBSE"


class CachedEncoder:
    def __init__(self, work_directory):
        self._path = work_directory / "embeddings.sqlite"

    @cached_property
    def _encoder(self):
        return SentenceEncoder(ENCODER_NAME)

    def embed_sentences(self, sentences):
        keys = [" ".join(words) for words in sentences]
        with shelve.open(self._path) as cache:
            missing_keys = sorted({key for key in keys if key not in cache}, key=len)
            for batch in batched(missing_keys, 1000, strict=False):
                embeddings = self._encoder.embed_sentences([key.split() for key in batch])
                cache.update(zip(batch, embeddings, strict=True))
            return [cache[key] for key in keys]
