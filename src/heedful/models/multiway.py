"""Firat, Cho and Bengio 2016 (arXiv 1601.01073): multilingual translation with shared attention.

For source language n and target language m, with Bahdanau's encoder and decoder:

    h_j = W_n [forward_j; backward_j]            s_0 = init_m(init(h_1))
    query = MLP_m([s_{i-1}; E_m y_{i-1}])        c = attention(query, tanh(h), h)
    s_i = GRU_m(s_{i-1}, [E_m y_{i-1}; A c])

The shared space has `hidden_size` dimensions. The paper's last phase, which fine-tunes only the
shared and output layers, is replaced by learning rate decay.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from heedful.attention import Attention
from heedful.attention.linear import Linear
from heedful.models.rnn_attention import BahdanauModel, GruDecoder, GruEncoder
from heedful.models.seq2seq import DecoderState, Seq2Seq


class _LanguageModules(nn.Module):
    def __init__(
        self, vocab_size: int, hidden_size: int, dropout: float, conditioned: bool
    ) -> None:
        super().__init__()
        self.encoder = GruEncoder(vocab_size, hidden_size, dropout)
        self.projection = Linear(2 * hidden_size, hidden_size)
        self.decoder = GruDecoder(vocab_size, hidden_size, dropout, conditioned)
        self.initial_state_projection = Linear(hidden_size, hidden_size)
        self.query = nn.Sequential(Linear(hidden_size + hidden_size // 2, hidden_size), nn.Tanh())


class MultiwayModel(nn.Module):
    def __init__(
        self,
        vocab_sizes: Sequence[int],
        hidden_size: int,
        attention: Attention,
        dropout: float,
        conditioned: bool,
    ) -> None:
        """`vocab_sizes` has one element per language."""
        super().__init__()
        languages = nn.ModuleList(
            _LanguageModules(vocab_size, hidden_size, dropout, conditioned)
            for vocab_size in vocab_sizes
        )
        self.languages = cast(Sequence[_LanguageModules], languages)
        self.attention = attention
        self.initial_state_projection = Linear(hidden_size, hidden_size)
        self.context_adapter = Linear(hidden_size, 2 * hidden_size)

    def create_direction_model(self, source_index: int, target_index: int) -> Seq2Seq:
        """Return the model for one language pair. It shares this model's parameters."""
        return _DirectionModel(self, self.languages[source_index], self.languages[target_index])


class _DirectionModel(BahdanauModel):
    def __init__(
        self, shared: MultiwayModel, source: _LanguageModules, target: _LanguageModules
    ) -> None:
        initial_state_projection = nn.Sequential(
            shared.initial_state_projection, nn.Tanh(), target.initial_state_projection
        )
        super().__init__(source.encoder, target.decoder, shared.attention, initial_state_projection)
        self.projection = source.projection
        self.query = target.query
        self.context_adapter = shared.context_adapter

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        states = self.encoder(source_ids, source_mask)
        projected = self.projection(states)
        hidden = self.initial_state_projection(projected[:, 0]).tanh()
        conditions = self._compute_initial_conditions(states, source_mask)
        memory = self.attention.remember(projected.tanh(), projected, source_mask)
        return DecoderState((hidden, *conditions), (memory,))

    def _compute_context(
        self, hidden: Tensor, embedding: Tensor, state: DecoderState
    ) -> tuple[Tensor, Tensor, DecoderState]:
        query = self.query(torch.cat([hidden, embedding], -1))
        context, weights, state = state.attend(self.attention, query[:, None])
        return self.context_adapter(context), weights, state
