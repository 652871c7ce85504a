"""The networks of a translator: one for each direction, or one that all directions share."""

from collections.abc import Sequence

from torch import nn

from heedful import attention
from heedful.attention.linear import Linear
from heedful.models.hard_attention import HardAttentionModel
from heedful.models.multiway import MultiwayModel
from heedful.models.rnn_attention import BahdanauModel, GruDecoder, GruEncoder, LuongModel
from heedful.models.seq2seq import Seq2Seq
from heedful.models.sutskever import SutskeverModel
from heedful.models.transformer import EncoderDecoderModel
from heedful.tasks.translate.config import Direction, TranslateConfig
from heedful.tasks.translate.options import BATCHED_ARCHITECTURES, SCORE_BIASES
lazy from heedful.models.pretrained import resolve_pretrained
lazy from heedful.tasks.translate.pretrained import load_adapted_model

_NORMALIZERS = {
    "softmax": attention.softmax,
    "sparsemax": attention.sparsemax,
    "entmax": attention.entmax15,
}


class TranslationNetwork(nn.Module):
    """`models` has the model of each direction. `core` owns their parameters."""

    def __init__(
        self,
        config: TranslateConfig,
        vocab_sizes: Sequence[int],
        directions: Sequence[Direction],
        language_names: Sequence[str] = (),
    ) -> None:
        super().__init__()
        hidden_size = config.hidden_size
        self.models: dict[Direction, Seq2Seq]
        self.core: nn.Module
        if config.base_model:
            source = resolve_pretrained(config.base_model, config.base_revision)
            self.core = load_adapted_model(source, language_names, config.dropout)
            self.models = {(0, 1): self.core}
        elif config.architecture == "multiway":
            shared = MultiwayModel(
                vocab_sizes,
                hidden_size,
                _create_attention(config, hidden_size),
                config.dropout,
                config.decoder == "conditioned",
            )
            self.models = {pair: shared.create_direction_model(*pair) for pair in directions}
            self.core = shared
        else:
            self.models = {
                (source, target): _create_model(config, (vocab_sizes[source], vocab_sizes[target]))
                for source, target in directions
            }
            self.core = nn.ModuleList(self.models.values())
        value_size = 2 * hidden_size if config.architecture == "bahdanau" else hidden_size
        has_fertility = "global-fertility" in config.biases
        self.fertility = attention.GlobalFertility(value_size) if has_fertility else None

    def train(self, mode: bool = True) -> TranslationNetwork:
        for model in self.models.values():
            model.training = mode
        return super().train(mode)


def _create_model(config: TranslateConfig, vocab_sizes: tuple[int, int]) -> Seq2Seq:
    hidden_size, dropout = config.hidden_size, config.dropout
    if config.architecture == "sutskever":
        return SutskeverModel(vocab_sizes, hidden_size, config.reverse_source, dropout)
    if config.architecture == "luong":
        return LuongModel(vocab_sizes, hidden_size, _create_attention(config, hidden_size), dropout)
    if config.architecture == "bahdanau":
        return BahdanauModel(
            GruEncoder(vocab_sizes[0], hidden_size, dropout),
            GruDecoder(vocab_sizes[1], hidden_size, dropout, config.decoder == "conditioned"),
            _create_attention(config, 2 * hidden_size),
            Linear(hidden_size, hidden_size),
        )
    estimator = config.hard_attention_estimator
    arguments = (
        vocab_sizes,
        hidden_size,
        (config.encoder_layers, config.decoder_layers),
        config.architecture == "lstm",
        _create_attention(config, hidden_size),
        dropout,
        config.guided_alignment or estimator == "variational",
    )
    return (
        HardAttentionModel(estimator, *arguments) if estimator else EncoderDecoderModel(*arguments)
    )


def _create_attention(config: TranslateConfig, key_size: int) -> attention.Attention:
    query_size, normalizer = config.hidden_size, _NORMALIZERS[config.normalizer]
    # A normalised state has a length of sqrt(size); the papers' bounded states need no scaling.
    scale = query_size**-0.5 if config.architecture in BATCHED_ARCHITECTURES else 1.0
    mechanism: attention.Attention
    match config.attention:
        case "additive":
            mechanism = attention.AdditiveAttention(query_size, key_size, normalizer=normalizer)
        case "dot":
            mechanism = attention.DotAttention(scale, normalizer)
        case "local":
            mechanism = attention.LocalAttention(
                query_size, key_size, scale=scale, normalizer=normalizer
            )
        case "recurrent":
            mechanism = attention.RecurrentAttention(query_size, key_size, normalizer=normalizer)
        case _:
            mechanism = attention.GeneralAttention(query_size, key_size, scale, normalizer)
    biases = [name for name in config.biases if name in SCORE_BIASES]
    return attention.BiasedAttention(mechanism, query_size, biases) if biases else mechanism
