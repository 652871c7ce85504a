"""The test of an attribution: mask its top items, and as many random ones (DeYoung et al. 2020)."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from heedful.attribution.explainer import Example, Explainer

_ITEMS_PER_MASKED_ITEM, _MAX_MASKED_COUNT = 5, 40
_SEED = 2
_MIN_ADVANTAGE = 0.005  # in probability; a smaller one does not show in two decimals


@dataclass(frozen=True)
class Faithfulness:
    """The output's probability with nothing, the top items, and random items masked.

    For an output of several words, each tested word has its own top items, and the probabilities
    are means over the tested words.
    """

    probability: float
    top_masked_probability: float
    random_masked_probability: float
    masked_count: int
    input_count: int
    tested_output_count: int
    trial_count: int  # random maskings

    @property
    def comprehensiveness(self) -> float:
        return self.probability - self.top_masked_probability

    @property
    def random_comprehensiveness(self) -> float:
        return self.probability - self.random_masked_probability

    def format_sentence(self, item_name: str) -> str:
        items = item_name + ("es" if item_name.endswith("ch") else "s") * (self.input_count > 1)
        subject = "the output's probability"
        if self.tested_output_count > 1:
            subject = f"an output word's probability (mean of {self.tested_output_count})"
        is_better = self.comprehensiveness - self.random_comprehensiveness >= _MIN_ADVANTAGE
        return (
            f"Masking the top {self.masked_count} of {self.input_count:,} {items} takes {subject}"
            f" from {self.probability:.2f} to {self.top_masked_probability:.2f}; masking"
            f" {self.masked_count} at random, to {self.random_masked_probability:.2f}."
            + ("" if is_better else " In this test the explanation is no better than random.")
        )

    def to_json(self) -> dict[str, float]:
        values = {
            "comprehensiveness": self.comprehensiveness,
            "random_comprehensiveness": self.random_comprehensiveness,
            **asdict(self),
        }
        return {name: round(value, 4) for name, value in values.items()}


def get_masked_count(input_count: int) -> int:
    return min(math.ceil(input_count / _ITEMS_PER_MASKED_ITEM), _MAX_MASKED_COUNT)


def mask_top_items(weights: np.ndarray, masked_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a masking of the largest items of each row of `weights`. Ties are broken at random."""
    ranks = np.lexsort((rng.random(weights.shape), -weights)).argsort(-1)
    return (ranks >= masked_count).astype(np.float32)


def measure_faithfulness[ExampleT: Example](
    explainer: Explainer[ExampleT],
    examples: Sequence[ExampleT],
    attributions: Sequence[np.ndarray],
    trial_count: int,
) -> list[Faithfulness]:
    """Test `trial_count` random maskings, and up to twice as many evenly spaced outputs."""
    tests, maskings = [], []
    for weights in attributions:
        (output_count, input_count), rng = weights.shape, np.random.default_rng(_SEED)
        masked_count = get_masked_count(input_count)
        row_count = min(output_count, 2 * trial_count)
        rows = (2 * np.arange(row_count) + 1) * output_count // (2 * row_count)
        tied_weights = np.zeros((trial_count, input_count))
        sample = mask_top_items(np.concatenate([tied_weights, weights[rows]]), masked_count, rng)
        distinct, inverse = np.unique(sample, axis=0, return_inverse=True)
        tests.append((rows, masked_count, inverse))
        maskings.append(distinct)
    results = []
    for example, (rows, masked_count, inverse), log_probs in zip(
        examples, tests, explainer.score_maskings(examples, maskings), strict=True
    ):
        probabilities = np.exp(log_probs[inverse][:, rows])
        results.append(
            Faithfulness(
                float(np.exp(example.log_probs[rows]).mean()),
                float(probabilities[trial_count:].diagonal().mean()),
                float(probabilities[:trial_count].mean()),
                masked_count,
                len(example.inputs),
                len(rows),
                trial_count,
            )
        )
    return results
