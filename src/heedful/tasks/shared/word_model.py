"""The stored configuration of the tasks that use a `WordFeaturizer`."""

from collections.abc import Iterable
from dataclasses import dataclass

from heedful.serialization.schema import declare_field
from heedful.tasks.shared.config import read_previous_config
from heedful.tasks.shared.options import WordModelTrainOptions
from heedful.tasks.shared.word_features import WordFeaturizer
from heedful.text.passages import Tokens
lazy from heedful.training.context import TrainingContext


@dataclass(frozen=True)
class WordModelConfig:
    architecture: str = declare_field("architecture")
    hidden_size: int = declare_field("hidden_size")
    dropout: float = declare_field("dropout")
    encoder: str | None = declare_field(
        "encoder"
    )  # as the user named it; the featurizer resolves it

    def __post_init__(self) -> None:
        if self.hidden_size < 1 or not 0 <= self.dropout < 1:
            raise ValueError("hidden_size must be positive, and dropout from 0 to below 1")


def resolve_word_model_config(
    context: TrainingContext,
    options: WordModelTrainOptions,
    architecture: str,
    default_hidden_size: int,
    default_dropout: float,
) -> WordModelConfig:
    return read_previous_config(context, WordModelConfig, options) or WordModelConfig(
        architecture,
        options.hidden_size or default_hidden_size,
        options.resolve_dropout(default_dropout),
        options.encoder,
    )


def create_featurizer(
    context: TrainingContext, options: WordModelTrainOptions, sentences: Iterable[Tokens]
) -> WordFeaturizer:
    """Return the resumed run's featurizer, or fit one to `sentences`."""
    device = context.device_context.device
    if context.resume_checkpoint:
        return WordFeaturizer.load(context.resume_checkpoint, device)
    return WordFeaturizer.fit(sentences, options.encoder, options.vectors, device)
