"""The length curriculum: inputs start short, and double in length whenever accuracy is high."""

from bisect import bisect
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from heedful.tasks.algorithm.modeling import AlgorithmConfig
from heedful.tasks.algorithm.networks import count_leaves
from heedful.tasks.algorithm.problems import PairGenerator, SequencePair

_INITIAL_LENGTH = 4
_ACCURACY_UPDATE_RATE = 0.1
# The accuracy, or the number of steps, beyond which the next level starts.
_PROMOTION_THRESHOLDS = 0.7, 500
_SLOW_PROMOTION_THRESHOLDS = 0.9, 2500  # for a Turing machine, and for REINFORCE alone


class CurriculumState(NamedTuple):
    level: float
    steps_at_level: float
    accuracy: float  # a moving average over the batches of the level's maximum length

    def get_max_length(self, config: AlgorithmConfig) -> int:
        return min(_INITIAL_LENGTH << int(self.level), config.max_length)

    def sample_length_range(self, config: AlgorithmConfig, rng: Random) -> tuple[int, int]:
        """Return one batch's inclusive bounds. Half of the batches revisit shorter lengths."""
        max_length = self.get_max_length(config)
        if rng.random() >= 0.5:
            max_length = max(max_length >> rng.randint(1, 2), 2)
        min_length = count_leaves(max_length) // 2 + 1 if config.is_tree else max_length // 2
        return min(max(min_length, 1), max_length), max_length

    def advance_step(
        self, config: AlgorithmConfig, batch_accuracy: float | None
    ) -> CurriculumState:
        """`batch_accuracy` is None after a batch of shorter inputs."""
        accuracy = self.accuracy
        if batch_accuracy is not None:
            accuracy += _ACCURACY_UPDATE_RATE * (batch_accuracy - accuracy)
        is_slow = config.architecture == "ntm" or config.hard_attention_estimator == "reinforce"
        min_accuracy, max_steps = _SLOW_PROMOTION_THRESHOLDS if is_slow else _PROMOTION_THRESHOLDS
        has_next_level = self.get_max_length(config) < config.max_length
        if has_next_level and (accuracy > min_accuracy or self.steps_at_level > max_steps):
            return CurriculumState(self.level + 1, 0, 0)
        return CurriculumState(self.level, self.steps_at_level + 1, accuracy)


def create_pair_sampler(pairs: Sequence[SequencePair]) -> PairGenerator:
    """Return a sampler of the `pairs` near a length, or of the shortest tenth if none is."""
    sorted_pairs = sorted(pairs, key=lambda pair: len(pair[0]))
    lengths = [len(inputs) for inputs, _ in sorted_pairs]

    def sample_pair(rng: Random, length: int) -> SequencePair:
        end = max(bisect(lengths, length), 1 + len(pairs) // 10)
        return sorted_pairs[rng.randrange(min(bisect(lengths, length // 2), end // 2), end)]

    return sample_pair
