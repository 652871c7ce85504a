"""Corrupt some pairs of a clean corpus, and measure how well a score detects them."""

import random

import numpy as np

NOISE_TYPES = ("shuffled", "half-translated", "truncated", "untranslated")


def corrupt_targets(sources, targets, seed, fraction=0.03):
    """Apply each noise type to `fraction` of the pairs. Return the targets and their noise types.

    An intact pair's type is None.
    """
    rng = random.Random(seed)
    noisy_targets, noise_types = [], []
    for source, target in zip(sources, targets, strict=True):
        is_noisy = rng.random() < fraction * len(NOISE_TYPES)
        noise_types.append(rng.choice(NOISE_TYPES) if is_noisy else None)
        source_words, target_words = source.split(), target.split()
        prefix = target_words[: len(target_words) // 2]
        variants = {
            None: target,
            "shuffled": rng.choice(targets),
            "half-translated": " ".join(prefix + source_words[len(source_words) // 2 :]),
            "truncated": " ".join(prefix or target_words),
            "untranslated": source,
        }
        noisy_targets.append(variants[noise_types[-1]])
    return noisy_targets, np.array(noise_types)


def compute_auc(clean_scores, noisy_scores):
    """Return the probability that a clean pair outscores a noisy one. A tie counts as half."""
    clean_scores = np.sort(clean_scores)
    ranks = [clean_scores.searchsorted(noisy_scores, side) for side in ("left", "right")]
    return float(1 - np.mean(ranks) / len(clean_scores))


def compute_aucs(scores, noise_types):
    """Return the AUC for each noise type, then for all."""
    is_clean = np.equal(noise_types, None)
    masks = [noise_types == noise_type for noise_type in NOISE_TYPES] + [~is_clean]
    return [compute_auc(scores[is_clean], scores[mask]) for mask in masks]


def select_translated_pairs(sources, targets):
    """Return the sources and the targets of the pairs that are neither blank nor identical."""
    pairs = [
        (source, target)
        for source, target in zip(sources, targets, strict=True)
        if source.strip() and target.strip() and source != target
    ]
    return [list(side) for side in zip(*pairs, strict=True)]
