"""Word-level perplexity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from heedful.tasks.lm.data import encode_stream
from heedful.tasks.lm.tokenization import WordTokenizer
from heedful.tasks.shared.prediction import DataclassMetrics
from heedful.text.tokens import Sentence
lazy from heedful.tasks.lm.predictor import TextGenerator

_MAX_LOSS = 700  # `math.exp` overflows soon above this


@dataclass(frozen=True)
class LanguageModelMetrics(DataclassMetrics):
    """Perplexities are per word. The end of a line counts as a word."""

    perplexity: float
    perplexity_without_cache: float
    words: int
    unknown: int

    def __str__(self) -> str:
        return (
            f"perplexity {self.perplexity:.2f}, or {self.perplexity_without_cache:.2f} without the"
            f" cache; {self.words} words, {self.unknown} of them unknown"
        )


def compute_perplexity(mean_loss: float) -> float:
    return math.exp(min(mean_loss, _MAX_LOSS))


def compute_metrics(generator: TextGenerator, blocks: Sequence[str]) -> LanguageModelMetrics:
    """Score `blocks` as one stream: the hidden state and the cache persist across lines."""
    tokenizer = generator.tokenizer
    target_ids = encode_stream(blocks, tokenizer)[1:]
    word_count = len(target_ids)
    if not isinstance(tokenizer, WordTokenizer):
        lines = (line for block in blocks for line in block.split("\n"))
        word_count = sum(len(Sentence.from_raw_text(line).spans) + 1 for line in lines)
    scores = generator.score_stream(target_ids)
    return LanguageModelMetrics(
        compute_perplexity(-scores.log_probs.sum(dtype=float) / word_count),
        compute_perplexity(-scores.uncached_log_probs.sum(dtype=float) / word_count),
        word_count,
        int((target_ids == tokenizer.unk_token_id).sum()),
    )
