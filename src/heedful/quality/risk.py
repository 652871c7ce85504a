"""Logistic models that turn word features into the risk of each word and of each pair.

The links give a logit, and an encoder or a translation model adds a correction to it.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from heedful.alignment.corpus import EncodedCorpus
from heedful.quality.link_evidence import Features

# By level ("source", "target" or "pair"), then by kind of evidence, then by feature.
type RiskWeights = Mapping[str, Mapping[str, Mapping[str, float]]]

_CONTEXT_FEATURES = ("unlinked", "log_ratio", "word_distance", "surprisal")
_MAXIMIZED_FEATURES = (
    "unlinked_surprise", "ratio_drop", "absence", "unlinked_absence", "word_distance", "surprisal",
    "unattended",
)  # fmt: skip
_AVERAGED_FEATURES = (
    "unlinked", "log_ratio", "unlinked_rate", "unlinked_surprise", "absence", "rarity", "is_copied",
    "is_repeated", "word_distance", "unmatched", "sentence_distance", "surprisal", "unattended",
    "max_piece_surprisal",
)  # fmt: skip


@cache
def load_weights() -> RiskWeights:
    """Return the packaged weights. `benchmarks/checking.py fit` refits all of them."""
    return json.loads(files("heedful.quality").joinpath("assets/weights.json").read_bytes())


def add_context_features(corpus: EncodedCorpus, features: Features) -> Features:
    """Return `features` with their means over the adjacent words and over the pair."""
    lengths = np.diff(corpus.starts)
    sentences, positions = np.arange(len(lengths)).repeat(lengths), np.arange(len(corpus.tokens))
    previous = np.maximum(positions - 1, corpus.starts[sentences])
    following = np.minimum(positions + 1, corpus.starts[sentences + 1] - 1)
    results = features | {"bias": np.ones(len(positions))}
    for name in features.keys() & set(_CONTEXT_FEATURES):
        values = features[name]
        means = np.bincount(sentences // 2, values, len(corpus)) / corpus.get_lengths().sum(1).clip(
            1
        )
        results[f"adjacent_{name}"] = (values[previous] + values[following]) / 2
        results[f"pair_{name}"] = means[sentences // 2]
    return results


def compute_pair_features(corpus: EncodedCorpus, features: Features) -> Features:
    lengths = np.diff(corpus.starts)
    sentences = np.arange(len(lengths)).repeat(lengths)
    by_sentence = {}
    for name in features.keys() & set(_AVERAGED_FEATURES):
        by_sentence[f"mean_{name}"] = np.bincount(
            sentences, features[name], len(lengths)
        ) / lengths.clip(1)
    for name in features.keys() & set(_MAXIMIZED_FEATURES):
        by_sentence[f"max_{name}"] = np.zeros(len(lengths))
        np.maximum.at(by_sentence[f"max_{name}"], sentences, features[name].astype(float))
    by_sentence["unlinked_count"] = np.log1p(
        np.bincount(sentences, features["unlinked"] * features["is_word"], len(lengths))
    )
    byte_counts = np.bincount(sentences, np.exp(features["log_length"]), len(lengths)) + 5
    log_ratios = np.log(byte_counts[1::2] / byte_counts[::2])
    log_ratios -= np.median(log_ratios)
    return {
        "bias": np.ones(len(corpus)),
        "log_length": np.log1p(corpus.get_lengths().mean(1)),
        "is_shorter": 3 * (-log_ratios).clip(0, 1.5),
        "is_longer": 3 * log_ratios.clip(0, 1.5),
    } | {
        f"{side}_{name}": values[index::2]
        for name, values in by_sentence.items()
        for index, side in enumerate(("source", "target"))
    }


def compute_logits(features: Features, weights: Mapping[str, Mapping[str, float]]) -> np.ndarray:
    """Sum over each kind of evidence whose features are all present."""
    logits = np.zeros(len(features["bias"]))
    for evidence_weights in weights.values():
        if evidence_weights.keys() <= features.keys():
            for name, weight in evidence_weights.items():
                logits += weight * features[name]
    return logits


def estimate_risks(corpus: EncodedCorpus, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Return the risk of each pair and of each token of `corpus`."""
    weights, word_features = load_weights(), add_context_features(corpus, features)
    word_logits = np.where(
        corpus.get_token_sides(),
        compute_logits(word_features, weights["target"]),
        compute_logits(word_features, weights["source"]),
    )
    pair_logits = compute_logits(compute_pair_features(corpus, features), weights["pair"])
    return 0.5 + 0.5 * np.tanh(pair_logits / 2), 0.5 + 0.5 * np.tanh(word_logits / 2)
