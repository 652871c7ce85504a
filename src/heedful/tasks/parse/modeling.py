"""The stored configuration of a parser, and its networks."""

from dataclasses import dataclass

from torch import nn

from heedful.errors import validate_choice
from heedful.models.copying import PointerGenerator
from heedful.models.logical_forms import LogicalFormModel
from heedful.serialization.schema import declare_field
from heedful.tasks.parse.forms import BRACKET_CODES
from heedful.tasks.parse.options import ARCHITECTURES, ATTENTION_TYPES
from heedful.tasks.shared.copy_vocabulary import CopyVocabulary
from heedful.tasks.shared.network_config import NetworkConfig

TABLES_FILE = "tables.safetensors"  # the hashes of the training questions, and the reranker

_ENSEMBLE_SIZE = 3  # of the pointer architecture


def get_bracket_codes(vocabulary: CopyVocabulary) -> list[int]:
    """Return the bracket code of each output token, or 0 if it is not a bracket."""
    return [BRACKET_CODES.get(token, 0) for token in vocabulary.output_words]


@dataclass(frozen=True, kw_only=True)
class ParserConfig(NetworkConfig):
    architectures = ARCHITECTURES

    attention: str = declare_field("attention")

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_choice("attention", self.attention, ATTENTION_TYPES)

    def create_network(self, vocabulary: CopyVocabulary) -> nn.ModuleList:
        input_size, output_size = vocabulary.config.input_size, vocabulary.config.output_size
        if self.architecture == "pointer":
            return nn.ModuleList(
                PointerGenerator(input_size, output_size, (), self.hidden_size, self.dropout)
                for _ in range(_ENSEMBLE_SIZE)
            )
        model = LogicalFormModel(
            input_size,
            get_bracket_codes(vocabulary),
            self.hidden_size,
            tree_decoder=self.architecture == "seq2tree",
            use_attention=self.attention != "none",
            dropout=self.dropout,
        )
        return nn.ModuleList([model])
