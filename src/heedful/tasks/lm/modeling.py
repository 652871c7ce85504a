"""The stored configuration of a language model."""

from dataclasses import dataclass

from heedful.errors import validate_choice
from heedful.models.language_model import LanguageModel
from heedful.serialization.schema import declare_field
from heedful.tasks.lm.options import RNN_TYPES


@dataclass(frozen=True)
class LanguageModelConfig:
    hidden_size: int = declare_field("hidden_size")
    dropout: float = declare_field("dropout")
    rnn_type: str = declare_field("rnn_type")
    use_words: bool = declare_field("word_tokens")

    def __post_init__(self) -> None:
        validate_choice("rnn_type", self.rnn_type, RNN_TYPES)
        if self.hidden_size < 2 or not 0 <= self.dropout < 1:
            raise ValueError(f"hidden_size {self.hidden_size} or dropout {self.dropout} is invalid")

    def create_network(self, vocab_size: int) -> LanguageModel:
        return LanguageModel(vocab_size, self.hidden_size, self.rnn_type, self.dropout)
