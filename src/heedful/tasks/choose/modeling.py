"""Construction of a multiple-choice network, which maps a `ChoiceBatch` to a `ChoiceOutput`."""

from torch import nn

from heedful.tasks.choose.coverage_matcher import CoverageMatcher
from heedful.tasks.choose.published_models import HierarchicalAttentionCnn, SlidingWindowBaseline
from heedful.tasks.shared.word_features import WordFeaturizer
from heedful.tasks.shared.word_model import WordModelConfig


def create_network(config: WordModelConfig, featurizer: WordFeaturizer) -> nn.Module:
    match config.architecture:
        case "sliding-window":
            return SlidingWindowBaseline()
        case "match":
            return CoverageMatcher(config.hidden_size)
        case variant:
            input_sizes = featurizer.vocab_size, featurizer.frozen_size
            return HierarchicalAttentionCnn(
                *input_sizes, config.hidden_size, config.dropout, variant
            )
