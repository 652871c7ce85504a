"""Construction of a reader network, which maps a `ClozeBatch` to a `ReaderOutput`."""

from torch import nn

from heedful.tasks.read.published_readers import (
    AttentionSumReader,
    AttentiveReader,
    DeepLstmReader,
    FrequencyBaseline,
    WordDistanceBaseline,
)
from heedful.tasks.read.window_reader import WindowReader
from heedful.tasks.shared.word_features import WordFeaturizer
from heedful.tasks.shared.word_model import WordModelConfig


def create_network(config: WordModelConfig, featurizer: WordFeaturizer) -> nn.Module:
    arguments = featurizer.vocab_size, featurizer.frozen_size, config.hidden_size, config.dropout
    match config.architecture:
        case "frequency":
            return FrequencyBaseline()
        case "word-distance":
            return WordDistanceBaseline()
        case "windows":
            return WindowReader(*arguments)
        case "attention-sum":
            return AttentionSumReader(*arguments)
        case "deep-lstm":
            return DeepLstmReader(*arguments)
        case variant:
            return AttentiveReader(*arguments, variant)
