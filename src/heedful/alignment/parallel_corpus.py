"""The input of an aligner: an encoded corpus, with the text and the name that results need."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from heedful.alignment.corpus import MAX_TOKENS, EncodedCorpus
from heedful.alignment.segmentation import (
    MAX_WORD_LENGTH,
    SubtokenCorpus,
    measure_unspaced_length,
    split_unspaced_sides,
    strip_vocabulary_tags,
)
from heedful.errors import HeedfulError, UsageError, format_option
from heedful.text.tokens import join_tokens

logger = logging.getLogger(__name__)

type Sentences = Sequence[str | Sequence[str]]
type SentenceBlocks = Iterable[tuple[Sentences, Sentences]]

TOO_LONG_WARNING = f"more than {MAX_TOKENS} tokens on a side; the pair gets no links"
_BLOCK_PAIRS = 20_000


def iter_sentence_blocks(
    sources: Iterable[str | Sequence[str]], targets: Iterable[str | Sequence[str]]
) -> SentenceBlocks:
    if isinstance(sources, str) or isinstance(targets, str):
        raise UsageError("sources and targets must be lists of sentences, not single strings")
    source_list, target_list = list(sources), list(targets)
    if len(source_list) != len(target_list):
        raise HeedfulError(f"there are {len(source_list)} sources and {len(target_list)} targets")
    return [
        (source_list[start : start + _BLOCK_PAIRS], target_list[start : start + _BLOCK_PAIRS])
        for start in range(0, len(source_list), _BLOCK_PAIRS)
    ]


@dataclass
class ParallelCorpus:
    """`corpus` has the tokens that link indices count, and `texts` the first pairs verbatim.

    Unless `is_raw_text`, the tokens are final: no side is considered unsegmented.
    """

    corpus: EncodedCorpus
    texts: tuple[Sentences, Sentences]
    name: str
    first_line_number: int = 1
    is_raw_text: bool = False
    subtokens: dict[tuple[bool, ...], SubtokenCorpus] = field(default_factory=dict)
    priors: tuple[np.ndarray, np.ndarray] | None = None  # cached by `Aligner.fit`
    has_warned: bool = False

    @classmethod
    def read(
        cls,
        blocks: SentenceBlocks,
        tokenize: bool,
        name: str = "the text",
        keep: float = math.inf,
        line: int = 1,
    ) -> ParallelCorpus:
        """Encode `blocks`, and retain the text of at least the first `keep` pairs.

        `line` is the line number of the first pair, for messages.
        """
        sources: list[str | Sequence[str]] = []
        targets: list[str | Sequence[str]] = []

        def tokenize_block(block: tuple[Sentences, Sentences]) -> tuple[list[str], list[str]]:
            if len(sources) < keep:
                sources.extend(block[0])
                targets.extend(block[1])
            return join_tokens(block[0], tokenize), join_tokens(block[1], tokenize)

        corpus = EncodedCorpus.from_blocks(map(tokenize_block, blocks))
        return cls(corpus, (sources, targets), name, line, is_raw_text=not tokenize)

    @classmethod
    def from_sentences(
        cls,
        sources: Iterable[str | Sequence[str]],
        targets: Iterable[str | Sequence[str]],
        tokenize: bool = False,
    ) -> ParallelCorpus:
        return cls.read(iter_sentence_blocks(sources, targets), tokenize)

    @cached_property
    def unspaced_lengths(self) -> list[float]:
        """For each side, the mean length of its tokens in scripts without spaces."""
        return [
            measure_unspaced_length(self.corpus, side) if self.is_raw_text else 0.0
            for side in (0, 1)
        ]

    @property
    def unsegmented_sides(self) -> tuple[bool, bool]:
        source_length, target_length = self.unspaced_lengths
        return source_length > MAX_WORD_LENGTH, target_length > MAX_WORD_LENGTH

    def get_subtokens(self, sides: tuple[bool, bool], ignores_tags: bool) -> SubtokenCorpus:
        """Return the corpus with the tokens of `sides` split. It is computed once."""
        key = *sides, ignores_tags
        if key not in self.subtokens:
            corpus = strip_vocabulary_tags(self.corpus) if ignores_tags else self.corpus
            self.subtokens[key] = split_unspaced_sides(corpus, sides)
        return self.subtokens[key]

    def warn_unsegmented(self) -> None:
        logger.warning(
            "%s: the text has no spaces between words, so link indices count whole sentences or"
            " phrases; use %s to count characters",
            self.name,
            format_option("tokenize", True),
        )

    def warn_too_long(self, aligned_corpus: EncodedCorpus) -> None:
        """Log, once, the pairs that exceed MAX_TOKENS in `corpus` or its subtokens."""
        if not self.has_warned:
            self.has_warned = True
            for pair in np.flatnonzero(aligned_corpus.get_lengths().max(1) > MAX_TOKENS).tolist():
                line_number = pair + self.first_line_number
                logger.warning("%s:%d: %s", self.name, line_number, TOO_LONG_WARNING)
