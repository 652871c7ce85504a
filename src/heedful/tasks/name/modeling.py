"""The stored configuration of a naming model, and its networks."""

from dataclasses import dataclass

from torch import nn

from heedful.attention import AdditiveAttention
from heedful.attention.linear import Linear
from heedful.models.convolutional import ConvolutionalAttentionModel
from heedful.models.copying import PointerGenerator
from heedful.models.rnn_attention import BahdanauModel, GruDecoder, GruEncoder
from heedful.serialization.schema import declare_field
from heedful.tasks.name.features import FEATURE_SIZES
from heedful.tasks.name.options import ARCHITECTURES
from heedful.tasks.shared.copy_vocabulary import CopyVocabularyConfig
from heedful.tasks.shared.network_config import NetworkConfig

FOLD_COUNT = 3  # the pointer has one model per fold, which is not trained on that fold


@dataclass(frozen=True, kw_only=True)
class NamingConfig(NetworkConfig):
    architectures = ARCHITECTURES

    body_only: bool = declare_field("body_only")

    def create_network(self, vocabulary: CopyVocabularyConfig) -> nn.ModuleList:
        """Return the ensemble's models. `tfidf` has none."""
        hidden_size, dropout = self.hidden_size, self.dropout
        input_size, output_size = vocabulary.input_size, vocabulary.output_size
        match self.architecture:
            case "pointer":
                return nn.ModuleList(
                    PointerGenerator(input_size, output_size, FEATURE_SIZES, hidden_size, dropout)
                    for _ in range(FOLD_COUNT)
                )
            case "bahdanau":
                model: nn.Module = BahdanauModel(
                    GruEncoder(input_size, hidden_size, dropout),
                    GruDecoder(output_size, hidden_size, dropout, conditioned=False),
                    AdditiveAttention(hidden_size, 2 * hidden_size),
                    Linear(hidden_size, hidden_size),
                )
            case "conv" | "copy":
                use_copying = self.architecture == "copy"
                model = ConvolutionalAttentionModel(input_size, hidden_size, use_copying, dropout)
            case _:
                return nn.ModuleList()
        return nn.ModuleList([model])
