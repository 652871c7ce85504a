"""Hold a corpus of any size in bounded memory.

The corpus is encoded in shards, each with its own vocabulary. If there are several, they are kept
in a temporary file, and the aligner is trained on as many evenly spaced pairs as fit in memory.
"""

import logging
import math
import pickle
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from tempfile import TemporaryFile, gettempdir
from typing import IO, Self

import numpy as np

from heedful.alignment.corpus import CorpusEncoder
from heedful.alignment.parallel_corpus import ParallelCorpus, SentenceBlocks, Sentences
from heedful.alignment.progress import advance_stage, start_stage
from heedful.errors import HeedfulError
from heedful.text.tokens import join_tokens

logger = logging.getLogger(__name__)

# Limits on `CorpusEncoder.estimate_bytes`.
MAX_SHARD_BYTES = 450_000_000
MAX_TRAINING_BYTES = 900_000_000
_STRING_BYTES = 80  # the overhead of a retained line


class ShardedCorpus:
    """A context manager. Iterate over it for a `ParallelCorpus` of each shard, in order."""

    def __init__(self) -> None:
        self.pair_count = 0
        self._file: IO[bytes] | None = None
        self._single_shard: ParallelCorpus | None = None
        self._shard_count = self._pair_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._file:
            with suppress(OSError):  # a failed write was reported, and closing repeats it
                self._file.close()

    def read_blocks(
        self,
        blocks: SentenceBlocks,
        tokenize: bool,
        name: str,
        text_count: float = 0,
        min_pair_count: int = 0,
    ) -> None:
        """Retain the text of the first `text_count` pairs, and `min_pair_count` in one shard."""
        start_stage("reading")
        encoder, text_bytes = CorpusEncoder(), 0
        texts: tuple[list[Sentences], list[Sentences]] = [], []

        def create_shard() -> ParallelCorpus:
            sources, targets = (list(chain.from_iterable(side)) for side in texts)
            self._pair_bytes += encoder.pair_bytes
            self._shard_count += 1
            corpus = encoder.build_corpus()
            line_number = self.pair_count - len(corpus) + 1
            return ParallelCorpus(corpus, (sources, targets), name, line_number, not tokenize)

        for block in blocks:
            is_full = encoder.estimate_bytes() + text_bytes > MAX_SHARD_BYTES
            if is_full and self.pair_count >= min_pair_count:
                self._write_shard(create_shard())
                encoder, text_bytes, texts = CorpusEncoder(), 0, ([], [])
            if self.pair_count < text_count:
                for side, sentences in zip(texts, block, strict=True):
                    side.append(sentences)
                    text_bytes += _STRING_BYTES * len(sentences) + 2 * sum(map(len, sentences))
            encoder.add_lines(join_tokens(block[0], tokenize), join_tokens(block[1], tokenize))
            self.pair_count += len(block[0])
            advance_stage(len(block[0]))
        if self._file:
            self._write_shard(create_shard())
        else:
            self._single_shard = create_shard()

    def _write_shard(self, shard: ParallelCorpus) -> None:
        try:
            self._file = self._file or TemporaryFile()  # noqa: SIM115
            pickle.dump(shard, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise HeedfulError(
                f"{shard.name} needs temporary space in {gettempdir()}: {error.strerror};"
                " set TMPDIR to another directory"
            ) from error

    def __iter__(self) -> Iterator[ParallelCorpus]:
        if self._single_shard:
            yield self._single_shard
        elif self._file:
            self._file.seek(0)
            for _ in range(self._shard_count):
                yield pickle.load(self._file)  # the file has no name, and only this object wrote it

    def sample_for_training(self) -> ParallelCorpus:
        """Return all pairs, or if they exceed MAX_TRAINING_BYTES an evenly spaced sample."""
        if self._single_shard:
            return self._single_shard
        fraction = min(1.0, 0.7 * MAX_TRAINING_BYTES / self._pair_bytes)
        while True:  # the size of a sample's vocabulary is not known in advance
            start_stage("sampling", self.pair_count)
            encoder, pair_count = CorpusEncoder(), 0
            for shard in self:
                name, is_raw_text = shard.name, shard.is_raw_text
                pairs = np.arange(math.ceil(len(shard.corpus) * fraction)) / fraction
                encoder.add_pairs(shard.corpus, pairs[pairs < len(shard.corpus)].astype(np.int64))
                pair_count += len(shard.corpus)
                advance_stage(len(shard.corpus))
                del shard  # before the next one is loaded
                if encoder.estimate_bytes() > MAX_TRAINING_BYTES:
                    break
            else:
                break
            fraction *= 0.8 * math.sqrt(pair_count / self.pair_count)
        corpus = encoder.build_corpus()
        if len(corpus) < self.pair_count:
            logger.info("training on %d of %d pairs", len(corpus), self.pair_count)
        # The shards warn of long pairs, with the right line numbers.
        return ParallelCorpus(corpus, ((), ()), name, is_raw_text=is_raw_text, has_warned=True)
