"""The probability that a function's name does not match its code.

A merely unusual name is improbable too, so the main feature is the likelihood ratio between the
networks and a bigram model of the project's names. A logistic regression combines it with lexical
features. `benchmarks/naming.py DATA fit` fits the weights on projects with 5% of names swapped.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from heedful.tasks.name import subtokens
from heedful.tasks.name.features import NamingInput, ScoredName
from heedful.tasks.name.functions import Function
from heedful.tasks.name.metrics import compute_f1
from heedful.tasks.name.project import MIN_OUTPUT_COUNT, Project
from heedful.text.subwords import EOS_TOKEN_ID, UNK_TOKEN_ID

FEATURE_WEIGHTS = {
    "bias": -5.13,
    "log_likelihood_ratio": -0.3,
    "log_length": 0.43,  # of the function
    "max_idf_in_function": -0.21,  # among the name's subtokens that occur in the function
    "count_not_in_function": 0.75,  # of the name's subtokens
    "max_idf_in_file": -0.95,
    "count_not_in_file": 0.54,
    "log_style_frequency": -0.37,  # of the name's style among the file's functions
    "suggestion_probability": 2.47,  # the total of the suggestions
    "suggestion_f1": -3.1,  # their expected F1 with the name
}
# The values of the suggestion features that maximise the mismatch probability.
UPPER_BOUND_FEATURES = {"suggestion_probability": 1.0, "suggestion_f1": 0.0}

_MODEL_FEATURES = ("log_likelihood_ratio", *UPPER_BOUND_FEATURES)
_BIGRAM_SMOOTHING = 6
_BOUNDARY = ""  # before and after a name


class SubtokenBigramModel:
    """A bigram model of a project's names, interpolated with a unigram model."""

    def __init__(self, project: Project) -> None:
        names = [project.names[label] for label in project.index.labels.tolist()]
        self.unigram_counts = Counter(word for name in names for word in (*name, _BOUNDARY))
        self.bigram_counts = Counter(
            bigram for name in names for bigram in pairwise((_BOUNDARY, *name, _BOUNDARY))
        )
        self.total_count = self.unigram_counts.total()
        rare_counts = (count for count in self.unigram_counts.values() if count < MIN_OUTPUT_COUNT)
        self.unk_probability = (1 + sum(rare_counts)) / self.total_count

    def compute_log_probs(self, name: Sequence[str], target_ids: Sequence[int]) -> np.ndarray:
        """Return the log-probability of each subtoken of `name`, and of its end."""
        bigrams = pairwise((_BOUNDARY, *name, _BOUNDARY))
        return np.log(
            [
                self.unk_probability if token_id == UNK_TOKEN_ID else self._get_probability(*bigram)
                for bigram, token_id in zip(bigrams, (*target_ids, EOS_TOKEN_ID), strict=True)
            ]
        )

    def _get_probability(self, previous_word: str, word: str) -> float:
        """Leave one out: each count may include the name that is being scored."""
        prior_count = _BIGRAM_SMOOTHING * max(self.unigram_counts[word] - 1, 0.3) / self.total_count
        bigram_count = max(self.bigram_counts[previous_word, word] - 1, 0)
        context_count = max(self.unigram_counts[previous_word] - 1, 0)
        return (bigram_count + prior_count) / (context_count + _BIGRAM_SMOOTHING)

    def compute_idf(self, word: str) -> float:
        return -math.log(self.unigram_counts[word] / self.total_count + 3e-4)


class MismatchDetector:
    def __init__(self, project: Project, validation_perplexity: float) -> None:
        self.project, self.bigram_model = project, SubtokenBigramModel(project)
        # Networks trained on few and varied names are overconfident, so their features count less.
        function_count = len(project.index.labels)
        self.model_feature_weight = min(max(function_count / 5000, 2.5 / validation_perplexity), 1)

    def compute_probability(self, features: Mapping[str, float]) -> float:
        logit = sum(
            FEATURE_WEIGHTS[feature]
            * value
            * (self.model_feature_weight if feature in _MODEL_FEATURES else 1)
            for feature, value in features.items()
        )
        return 0.5 + math.tanh(logit / 2) / 2

    def compute_features(
        self, naming_input: NamingInput, log_probs: np.ndarray
    ) -> dict[str, float]:
        """Return all but the suggestion features. `log_probs` are the networks', for the name."""
        tokenized, project = naming_input.tokenized, self.project
        function, name = tokenized.function, tokenized.name_subtokens
        priors = self.bigram_model.compute_log_probs(name, naming_input.example.target_ids)
        in_function = _find_occurring_subtokens(name, function)
        # The name itself is one of the file's identifiers.
        in_file = [word for word in name if function.file.subtoken_counts[word] > 1]
        file_frequencies = project.file_frequencies[project.vocabulary.all_words.encode(in_file)]
        style_counts = function.file.style_counts
        style_count = style_counts[subtokens.get_naming_style(function.name)]
        return {
            "bias": 1.0,
            "log_likelihood_ratio": float((log_probs - priors).clip(-4, 4).sum()),
            "log_length": math.log(len(tokenized.words)),
            "max_idf_in_function": max(map(self.bigram_model.compute_idf, in_function), default=0),
            "count_not_in_function": len(name) - len(in_function),
            "max_idf_in_file": max((-math.log(value) for value in file_frequencies), default=0),
            "count_not_in_file": len(name) - len(in_file),
            "log_style_frequency": math.log((style_count - 0.5) / style_counts.total()),
        }


def compute_suggestion_features(
    name: Sequence[str], suggestions: Sequence[ScoredName]
) -> dict[str, float]:
    total = sum(probability for _, probability in suggestions)
    weighted_f1 = sum(probability * compute_f1(words, name) for words, probability in suggestions)
    return {"suggestion_probability": total, "suggestion_f1": weighted_f1 / (total + 1e-9)}


def _find_occurring_subtokens(name: Sequence[str], function: Function) -> list[str]:
    """Return the subtokens that match the function's text or comment, by prefix or substring."""
    tokens = set(subtokens.IDENTIFIER.findall(f"{function.comment} {function.text}"))
    tokens.discard(function.name.lstrip("#"))
    words = {word for token in tokens for word in subtokens.split_token(token)}
    prefixes, joined_words = {word[:4] for word in words}, " ".join(words)
    return [
        subtoken
        for subtoken in name
        if subtoken[:4] in prefixes
        or (len(subtoken) > 2 and subtoken in joined_words)
        or any(len(word) > 3 and word in subtoken for word in words)
    ]
