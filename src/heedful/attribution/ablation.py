"""Attribution by a linear regression from random maskings to the log-odds of each output.

This is the surrogate model of LIME and ContextCite, with two changes that reduce the number of
maskings. They come in complementary pairs, which cancels pairwise interactions between items. And
a cheaper attribution, if there is one, sets the mean and the variance of a Gaussian prior.
"""

from collections.abc import Sequence

import numpy as np

from heedful.attribution.explainer import Example, Explainer, compute_log_odds
from heedful.attribution.faithfulness import get_masked_count

_SEED = 1
# The regression's targets have unit variance, and its features are -1 or 1.
_NOISE_VARIANCE = 0.25
_PRIOR_MEAN_SCALE = 0.7
_UNIFORM_VARIANCE_FRACTION = 0.3  # the rest is proportional to the squared prior attribution


def sample_half_maskings(item_count: int, sample_count: int) -> np.ndarray:
    """Return [sample_count, item_count]: maskings of about half, each with its complement.

    With four items or more, each masks more items than the faithfulness test does.
    """
    rng, pair_count = np.random.default_rng(_SEED), -(-sample_count // 2)
    ranks = rng.random((pair_count, item_count)).argsort(1)
    min_count = get_masked_count(item_count) + 1 if item_count >= 4 else 0
    counts = rng.binomial(item_count, 0.5, (pair_count, 1))
    halves = ranks < counts.clip(min_count, item_count - min_count)
    return np.stack([halves, ~halves], 1).reshape(-1, item_count)[:sample_count].astype(np.float32)


def fit_effects(maskings: np.ndarray, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
    """Return the posterior mean [items] of the change in the score from keeping each item.

    `maskings` is [samples, items] and `scores` is [samples]. The scale of `prior` is ignored.
    """
    features = 2 * (maskings - maskings.mean(0, dtype=float))
    item_count = features.shape[1]
    direction, variances = np.zeros(item_count), np.full(item_count, 1 / item_count)
    if prior is not None and prior.any():
        direction = prior / np.linalg.norm(prior)
        variances += (1 - _UNIFORM_VARIANCE_FRACTION) * (direction**2 - variances)
    mean = _PRIOR_MEAN_SCALE * scores.std() * direction
    covariance = variances[:, None] * features.T + np.outer(direction, features @ direction)
    kernel = features @ covariance + _NOISE_VARIANCE * np.eye(len(features))
    residuals = scores - scores.mean() - features @ mean
    return 2 * (mean + covariance @ np.linalg.solve(kernel, residuals))


def compute_ablation[ExampleT: Example](
    explainer: Explainer[ExampleT],
    examples: Sequence[ExampleT],
    sample_count: int,
    priors: Sequence[np.ndarray] | None = None,
) -> list[np.ndarray]:
    """Return [outputs, inputs] for each example. Each of `priors` has the same shape."""
    samples = [
        np.unique(sample_half_maskings(len(example.inputs), sample_count), axis=0)
        for example in examples
    ]
    attributions = []
    for index, log_probs in enumerate(explainer.score_maskings(examples, samples)):
        rows = [
            fit_effects(samples[index], scores, priors[index][row] if priors else None)
            for row, scores in enumerate(compute_log_odds(log_probs).T)
        ]
        attributions.append(np.stack(rows))
    return attributions
