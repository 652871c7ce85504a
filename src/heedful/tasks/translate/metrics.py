"""BLEU and chrF as sacreBLEU computes them, with bootstrap confidence intervals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import batched

import numpy as np
lazy from sacrebleu.metrics import BLEU, CHRF

from heedful.text.tokens import UNSPACED, compile_pattern, normalize_whitespace

_RESAMPLE_COUNT, _SEED = 1000, 12345
_MAX_RESAMPLED_BLOCKS = 2000  # more lines are resampled in blocks, so that time stays linear
_MIN_UNSPACED_FRACTION = 0.15  # of the letters
_CHUNK_SIZE = 2000  # lines


@dataclass(frozen=True)
class TranslateMetrics:
    """Scores are percentages. An interval is half the width of the 95% confidence interval."""

    bleu: float
    bleu_interval: float
    bleu_signature: str
    chrf: float
    chrf_interval: float
    chrf_signature: str
    segments: int
    from_memory: int
    untranslated: int
    skipped: int  # pairs without a reference

    def to_json(self) -> dict[str, object]:
        return asdict(self)

    def __str__(self) -> str:
        return (
            f"BLEU {self.bleu:.2f} ± {self.bleu_interval:.2f}  {self.bleu_signature}\n"
            f"chrF {self.chrf:.2f} ± {self.chrf_interval:.2f}  {self.chrf_signature}\n"
            f"{self.segments:,} segments: {self.from_memory:,} from the memory,"
            f" {self.untranslated:,} left untranslated; {self.skipped:,} skipped"
        )


def compute_metrics(
    outputs: Sequence[str], references: Sequence[str], origins: Sequence[str], skipped_count: int
) -> TranslateMetrics:
    outputs, references = ([*map(normalize_whitespace, lines)] for lines in (outputs, references))
    bleu = BLEU(force=True, tokenize=_select_tokenizer("".join(references[:_CHUNK_SIZE])))
    return TranslateMetrics(
        *_score_corpus(bleu, outputs, references),
        *_score_corpus(CHRF(), outputs, references),
        len(outputs),
        origins.count("memory"),
        origins.count("untranslated"),
        skipped_count,
    )


def _select_tokenizer(text: str) -> str:
    """sacreBLEU's default splits at spaces, which suits no script that is written without them."""
    unspaced_count, han_count, kana_count = (
        len(compile_pattern(expression).findall(text))
        for expression in (f"[{UNSPACED}]", r"\p{Han}", r"[\p{Hiragana}\p{Katakana}]")
    )
    is_segmented = (
        len(compile_pattern(f"[{UNSPACED}] (?=[{UNSPACED}])").findall(text)) * 4 > unspaced_count
    )
    if unspaced_count <= _MIN_UNSPACED_FRACTION * sum(map(str.isalpha, text)) or is_segmented:
        return "13a"
    return "zh" if 2 * han_count > unspaced_count and 20 * kana_count < han_count else "char"


def _score_corpus(
    metric: BLEU | CHRF, outputs: Sequence[str], references: Sequence[str]
) -> tuple[float, float, str]:
    """Return the score, its interval and its signature.

    This is the one use of sacreBLEU's private methods: its own bootstrap takes 80 KB for each line.
    """
    chunks = [
        np.array(metric._extract_corpus_statistics(output_chunk, [reference_chunk]))
        for output_chunk, reference_chunk in zip(
            batched(outputs, _CHUNK_SIZE, strict=False),
            batched(references, _CHUNK_SIZE, strict=False),
            strict=True,
        )
    ]
    rng = np.random.default_rng(_SEED)
    statistics = rng.permutation(np.concatenate(chunks))
    block_count = min(len(statistics), _MAX_RESAMPLED_BLOCKS)
    blocks = np.add.reduceat(statistics, np.arange(block_count) * len(statistics) // block_count)
    counts = rng.multinomial(block_count, np.full(block_count, 1 / block_count), _RESAMPLE_COUNT)
    totals = [statistics.sum(0), *(counts @ blocks)]
    score, *resampled = (metric._compute_score_from_stats(row.tolist()).score for row in totals)
    lower, upper = np.percentile(resampled, [2.5, 97.5])
    signature = metric.get_signature()
    signature.update("bs", _RESAMPLE_COUNT)
    signature.update("seed", _SEED)
    return score, float(upper - lower) / 2, str(signature)
