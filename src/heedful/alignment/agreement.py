"""The default method: two HMMs trained by agreement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from heedful.alignment.corpus import EncodedCorpus, is_alignable
from heedful.alignment.em_kernels import DECODE, SCORE, FeaturizedCorpus
from heedful.alignment.method import CorpusAligner, ScoreComponents
from heedful.alignment.packed import Links
from heedful.alignment.statistics import HmmStatistics
from heedful.alignment.training import MIN_POSTERIOR, train_on_corpus, train_on_glossary

DEFAULT_THRESHOLD = 0.5
DIRECTIONAL_THRESHOLD = 0.3
ENCODER_THRESHOLD = 0.35  # with a sharp prior, a link of only one direction is often correct
_MIN_THRESHOLD = 0.5 / 255  # smaller probabilities round to a weight of 0
_EXPECTED_COPY_FRACTION = 0.15  # names, numbers and punctuation are equal in a correct pair


@dataclass(frozen=True)
class AgreementModel:
    statistics: HmmStatistics

    @classmethod
    def learn(
        cls,
        corpus: EncodedCorpus,
        glossary: EncodedCorpus | None,
        initial_model: Self | None,
        threads: int,
    ) -> Self:
        statistics = initial_model.statistics if initial_model else HmmStatistics.create_empty()
        corpora = [corpus, glossary] if glossary else [corpus]
        statistics, featurized = statistics.extend_vocabulary(corpora)
        if glossary:
            train_on_glossary(statistics, glossary, featurized[1])
        if len(corpus.get_alignable_pairs()):
            train_on_corpus(statistics, corpus, featurized[0], threads)
        return cls(statistics)

    def bind_corpus(self, corpus: EncodedCorpus, threads: int) -> CorpusAligner:
        return _HmmCorpusAligner(self.statistics, self.statistics.featurize_corpus(corpus), threads)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.statistics.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(HmmStatistics.from_arrays(arrays))


@dataclass(frozen=True)
class _HmmCorpusAligner(CorpusAligner):
    statistics: HmmStatistics
    corpus: FeaturizedCorpus
    threads: int

    def compute_links(self, pairs: np.ndarray, threshold: float | None, direction: str) -> Links:
        if threshold is None:
            symmetric = ENCODER_THRESHOLD if len(self.corpus.prior_starts) else DEFAULT_THRESHOLD
            threshold = symmetric if direction == "both" else DIRECTIONAL_THRESHOLD
        threshold = max(threshold, _MIN_THRESHOLD)
        links, _ = self.statistics.compute_links(
            self.corpus, pairs, DECODE, threshold, self.threads
        )
        return links.restrict_direction(direction)

    def compute_score_components(self, pairs: np.ndarray) -> ScoreComponents:
        links, token_outputs = self.statistics.compute_links(
            self.corpus, pairs, SCORE, MIN_POSTERIOR, self.threads
        )
        likelihood_ratios, is_copied = token_outputs[:, 0], token_outputs[:, 1]
        lengths = np.diff(self.corpus.starts[2 * pairs[:, None] + np.arange(3)])
        mask = is_alignable(*lengths.T)
        lengths = lengths * mask[:, None]
        sentence_indices = np.repeat(np.arange(lengths.size), lengths.ravel())

        def average_by_sentence(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(sentence_indices, values, lengths.size).reshape(-1, 2)
            return sums / np.maximum(lengths, 1)

        link_pairs, _, _, weights = links.get_columns()
        link_mass = np.bincount(link_pairs, weights / 255, len(pairs))[:, None]
        likelihoods = average_by_sentence(likelihood_ratios / (likelihood_ratios + 0.3))
        coverage = (likelihoods + link_mass / np.maximum(lengths, 1)) / 2
        excess_copies = np.maximum(average_by_sentence(is_copied) - _EXPECTED_COPY_FRACTION, 0)
        copy_penalties = excess_copies / (1 - _EXPECTED_COPY_FRACTION)
        token_count, source_token_count = self.statistics.table.marginals[0, 0]
        expected_lengths = lengths[:, 1] * source_token_count / (token_count - source_token_count)
        length_ratios = (lengths[:, 0] + 2) / (expected_lengths + 2)
        length_factors = np.minimum(length_ratios, 1 / length_ratios) ** 0.7
        return ScoreComponents(coverage, copy_penalties, length_factors * mask)
