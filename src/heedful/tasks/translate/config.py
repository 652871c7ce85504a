"""The stored configuration of a translator, and how it follows from the data and the budget."""

from dataclasses import dataclass, replace

import numpy as np

from heedful.serialization.schema import declare_field
from heedful.tasks.translate.options import (
    BATCHED_ARCHITECTURES,
    SCORE_BIASES,
    TranslateTrainOptions,
)
from heedful.training.config import FINE_TUNING_LR_FACTOR, OptimizerConfig
lazy from heedful.training.context import TrainingContext

type Direction = tuple[int, int]  # the indices of a source and a target language

_TOKENS_PER_MINUTE = 1.4e6  # of the lstm at size 192, on a device of speed 1
_MAX_EPOCH_COUNT = 45  # which a run without a budget is assumed to make
_SMALL_CORPUS_TOKEN_COUNT = 100_000
_RELATIVE_COSTS = {"lstm": 1.0, "transformer": 1.7}
_STEPWISE_COST = 2.5
_MIN_TRANSFORMER_PAIR_LENGTH = 10  # target tokens, on average
_GPU_SPEEDUP = 10  # with the large batches of a translator
_MIN_LARGE_MODEL_CAPACITY = 2.5e7
_ADAPTER_OPTIMIZER = OptimizerConfig(learning_rate=3e-3, batch_size=600)


@dataclass(frozen=True)
class TranslateConfig:
    architecture: str = declare_field("architecture")
    hidden_size: int = declare_field("hidden_size")
    dropout: float = declare_field("dropout")
    vocab_size: int = declare_field(
        "vocab_size"
    )  # of a target; a source has more, which cost nothing
    encoder_layers: int = declare_field("encoder_layers")
    decoder_layers: int = declare_field("decoder_layers")
    attention: str | None = declare_field("attention", default="general")
    biases: tuple[str, ...] = declare_field("biases", default=())
    decoder: str | None = declare_field("decoder", default=None)
    normalizer: str = declare_field("normalizer", default="softmax")
    hard_attention_estimator: str | None = declare_field("hard_attention_estimator", default=None)
    reverse_source: bool = declare_field("reverse_source", default=True)
    guided_alignment: bool = declare_field("guided_alignment", default=True)
    label_smoothing: float = declare_field("label_smoothing", default=0.0)
    keeps_memory: bool = declare_field("keeps_memory", default=True)
    base_model: str | None = declare_field("base_model", default=None)  # from Hugging Face
    base_revision: str | None = declare_field("base_revision", default=None)

    @property
    def is_bidirectional(self) -> bool:
        return self.architecture == "multiway" or "symmetry" in self.biases


def create_adapter_config(
    options: TranslateTrainOptions, name: str, revision: str
) -> TranslateConfig:
    """The sizes of a pretrained network are its own, so they are 0 here."""
    return TranslateConfig(
        "pretrained", 0, 0.0, 0, 0, 0, attention=None, guided_alignment=False,
        keeps_memory=options.keeps_memory, base_model=name, base_revision=revision,
    )  # fmt: skip


def resolve_config(
    context: TrainingContext,
    options: TranslateTrainOptions,
    previous: TranslateConfig | None,
    token_count: int,
    word_count: int,
    pair_count: int,
) -> tuple[TranslateConfig, OptimizerConfig]:
    """Size a model for targets of about `token_count` subwords and `word_count` distinct words.

    A budget in steps does not affect the result, so that a run can be resumed for more steps.
    """
    if previous and previous.base_model:
        dropout = previous.dropout if context.resume_checkpoint else options.resolve_dropout(0.1)
        return replace(previous, dropout=dropout), _ADAPTER_OPTIMIZER
    work = float(token_count * _MAX_EPOCH_COUNT)  # in tokens of the lstm at size 192
    is_small = token_count <= _SMALL_CORPUS_TOKEN_COUNT
    is_gpu = context.device_context.device.type == "cuda"
    if context.minutes:
        speed = context.device_context.estimate_speed() * (_GPU_SPEEDUP if is_gpu else 1)
        budget = _TOKENS_PER_MINUTE * speed * max(context.minutes - 0.08, 0.02)
        work = min(budget, work) if is_small else budget
    elif context.steps:
        work = min(work, 2e6)
    # On short strings from a corpus that is read many times, the lstm's speed is worth more.
    has_short_pairs = (
        token_count < _MIN_TRANSFORMER_PAIR_LENGTH * pair_count and work > 8 * token_count
    )
    suits_transformer = work > 4e6 and not is_small and not has_short_pairs
    architecture = previous.architecture if previous else options.implied_architecture
    architecture = architecture or ("transformer" if suits_transformer else "lstm")
    work /= _RELATIVE_COSTS.get(architecture, _STEPWISE_COST)
    capacity = min(work, 25 * token_count)
    hidden_size = previous.hidden_size if previous else options.hidden_size
    # A GPU's step takes as long for a small network and batch as for a large one.
    is_large = is_gpu and architecture == "transformer" and capacity > _MIN_LARGE_MODEL_CAPACITY
    hidden_size = hidden_size or (512 if is_large else None)
    hidden_size = (
        hidden_size or (128, 192, 256, 384)[np.searchsorted([3e5, 2.5e7, 1.5e8], capacity)]
    )
    epoch_count = work / token_count * (1 if is_large else min(192 / hidden_size, 1.5))
    dropout = options.resolve_dropout(
        np.interp(np.log2(epoch_count), [1, 2, 3, 4, 5], [0, 0.08, 0.16, 0.24, 0.3])
    )
    label_smoothing = 0.1 if epoch_count > 5 else 0.0
    learning_rate = round(3.2e-3 * (192 / max(hidden_size, 32)) ** 0.5, 5)
    optimizer_config = OptimizerConfig(
        learning_rate * (FINE_TUNING_LR_FACTOR if context.pretrained_model else 1),
        batch_size=100
        * round(np.clip(min(work**0.5, token_count / 30), 500, 8000 if is_large else 2000) / 100),
        weight_decay=0.1 if epoch_count > 3 else 0.0,
        use_muon=architecture == "transformer",
    )
    if previous and context.resume_checkpoint:
        return previous, optimizer_config
    if previous:
        keeps_memory = options.keeps_memory
        return replace(
            previous, dropout=dropout, label_smoothing=label_smoothing, keeps_memory=keeps_memory
        ), optimizer_config
    vocab_size = np.clip(min(6 * min(token_count, work) ** 0.5, 26 * word_count**0.5), 512, 8192)
    layer_counts = (
        ((3, 2) if capacity > 7e6 else (2, 2)) if architecture == "transformer" else (0, 1)
    )
    layer_counts = (4, 3) if is_large else layer_counts
    is_additive = architecture in ("bahdanau", "multiway") or set(options.biases) & set(
        SCORE_BIASES
    )
    attention = options.attention or ("additive" if is_additive else "general")
    is_guided = options.guided_alignment
    config = TranslateConfig(
        architecture,
        hidden_size,
        dropout,
        options.vocab_size or 64 * round(vocab_size / 64),
        *layer_counts,
        attention=None if architecture == "sutskever" else attention,
        biases=options.biases,
        decoder=options.decoder,
        normalizer=options.normalizer,
        hard_attention_estimator=options.hard_attention_estimator,
        reverse_source=options.reverse_source,
        guided_alignment=architecture in BATCHED_ARCHITECTURES if is_guided is None else is_guided,
        label_smoothing=label_smoothing,
        keeps_memory=options.keeps_memory,
    )
    return config, optimizer_config
