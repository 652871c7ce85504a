"""Decoders whose attention feeds their recurrence, so that they run one step at a time.

Bahdanau, Cho and Bengio 2015 (arXiv 1409.0473), with the output from s_i as in their main text:

    h_j = [forward GRU_j; backward GRU_j]        s_0 = tanh(W backward GRU_1)
    c_i = attention(s_{i-1}, h)                  s_i = GRU(s_{i-1}, [E y_{i-1}; c_i])
    p(y_i) = softmax(Wo maxout(Uo s_i + Vo E y_{i-1} + Co c_i))

`conditioned` adds the CondDec of Feng, Liu, Li and Zhou 2016 (arXiv 1601.03317), with norms that
are not squared:

    m_i = sigmoid(Wd E y_{i-1} + Ud s_{i-1} + Vd c_i) * m_{i-1}        s_i += tanh(Vh m_i)
    loss += mean_i |m_i - m_{i-1}| + |m_T|

Luong, Pham and Manning 2015 (arXiv 1508.04025), with input feeding and a bidirectional encoder:

    s_i = LSTM(s_{i-1}, [E y_{i-1}; o_{i-1}])    c_i = attention(s_i, h)
    o_i = tanh(Wc [c_i; s_i])                    p(y_i) = softmax(Ws o_i)

Embeddings and the maxout layer have `hidden_size / 2` dimensions. The equations omit dropout.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from heedful.attention import Attention
from heedful.attention.linear import Linear, defer_weight_gradients
from heedful.models.layers import (
    Bidirectional,
    Dropout,
    Embedding,
    Gru,
    GruCell,
    lstm_cell,
    select_last_states,
)
from heedful.models.seq2seq import DecoderOutput, DecoderState, Seq2Seq, TeacherForcingOutput


class GruEncoder(nn.Module):
    def __init__(self, vocab_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.embedding = Embedding(vocab_size, hidden_size // 2)
        self.dropout = Dropout(dropout)
        self.layers = Bidirectional(lambda: Gru(hidden_size // 2, hidden_size))

    def forward(self, source_ids: Tensor, source_mask: Tensor) -> Tensor:
        """Map `source_ids` [batch, length] to states [batch, length, 2 * hidden]."""
        return self.dropout(self.layers(self.dropout(self.embedding(source_ids)), source_mask))


class GruDecoder(nn.Module):
    """The modules of `BahdanauModel`'s decoder, for contexts of size `2 * hidden_size`."""

    def __init__(
        self, vocab_size: int, hidden_size: int, dropout: float, conditioned: bool
    ) -> None:
        super().__init__()
        embedding_size, context_size = hidden_size // 2, 2 * hidden_size
        concatenated_size = hidden_size + embedding_size + context_size
        self.embedding = Embedding(vocab_size, embedding_size)
        self.dropout = Dropout(dropout)
        self.input_projection = Linear(embedding_size, 3 * hidden_size)
        self.context_projection = Linear(context_size, 3 * hidden_size, bias=False)
        self.cell = GruCell(hidden_size)
        self.readout = Linear(concatenated_size, hidden_size)
        self.output = Linear(embedding_size, vocab_size)
        self.conditioned = conditioned
        if conditioned:
            condition_size = hidden_size // 8
            self.initial_condition_projection = Linear(context_size, condition_size)
            self.condition_projection = Linear(condition_size, hidden_size, bias=False)
            self.decay_gate = Linear(concatenated_size, condition_size)
            nn.init.constant_(self.decay_gate.bias, 1.5)


class BahdanauModel(Seq2Seq):
    """With a conditioned decoder, the auxiliary output is m_0 to m_T [batch, steps + 1, size]."""

    def __init__(
        self,
        encoder: GruEncoder,
        decoder: GruDecoder,
        attention: Attention,
        initial_state_projection: nn.Module,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.attention = attention
        self.initial_state_projection = initial_state_projection

    @property
    def output_weight(self) -> Tensor:
        return self.decoder.output.weight

    @property
    def output_bias(self) -> Tensor:  # type: ignore[override]
        return self.decoder.output.bias

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        states = self.encoder(source_ids, source_mask)
        hidden = self.initial_state_projection(states[:, 0].chunk(2, -1)[1]).tanh()
        conditions = self._compute_initial_conditions(states, source_mask)
        memory = self.attention.remember(states, mask=source_mask)
        return DecoderState((hidden, *conditions), (memory,))

    def _compute_initial_conditions(self, states: Tensor, source_mask: Tensor) -> list[Tensor]:
        """Return [m_0], or an empty list if the decoder is not conditioned."""
        if not self.decoder.conditioned:
            return []
        last_states = select_last_states(states, source_mask)
        return [self.decoder.initial_condition_projection(last_states).tanh()]

    def _compute_context(
        self, hidden: Tensor, embedding: Tensor, state: DecoderState
    ) -> tuple[Tensor, Tensor, DecoderState]:
        return state.attend(self.attention, hidden[:, None])

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        decoder = self.decoder
        embeddings = decoder.dropout(decoder.embedding(input_ids))
        hidden, *conditions = state.hidden_states
        step_outputs = []
        with defer_weight_gradients():
            for embedding, projected_input in zip(
                embeddings.unbind(1), decoder.input_projection(embeddings).unbind(1), strict=True
            ):
                context, weights, state = self._compute_context(hidden, embedding, state)
                context, previous_hidden = context.squeeze(1), hidden
                hidden = decoder.cell(projected_input + decoder.context_projection(context), hidden)
                if conditions:
                    gate_input = torch.cat([embedding, previous_hidden, context], -1)
                    conditions.append(conditions[-1] * decoder.decay_gate(gate_input).sigmoid())
                    hidden = hidden + decoder.condition_projection(conditions[-1]).tanh()
                step_outputs.append((hidden, context, weights.squeeze(1)))
        states, contexts, weights = (
            torch.stack(tensors, 1) for tensors in zip(*step_outputs, strict=True)
        )
        readout = decoder.readout(torch.cat([states, embeddings, contexts], -1))
        return DecoderOutput(
            decoder.dropout(torch.maximum(*readout.chunk(2, -1))),
            weights,
            replace(state, hidden_states=(hidden, *conditions[-1:])),
            torch.stack(conditions, 1) if conditions else None,
        )

    def score_targets(
        self,
        state: DecoderState,
        target_ids: Tensor,
        target_mask: Tensor,
        label_smoothing: float = 0.0,
    ) -> TeacherForcingOutput:
        output = super().score_targets(state, target_ids, target_mask, label_smoothing)
        if output.decoder_output.auxiliary_output is None:
            return output
        conditions = output.decoder_output.auxiliary_output.float()
        step_norms = conditions.diff(dim=1).norm(dim=-1)
        decay_loss = (step_norms * target_mask).sum(1) / target_mask.sum(1)
        residual_loss = select_last_states(conditions[:, 1:], target_mask).norm(dim=-1)
        return output._replace(loss=output.loss + (decay_loss + residual_loss).sum())


class LuongModel(Seq2Seq):
    def __init__(
        self, vocab_sizes: tuple[int, int], hidden_size: int, attention: Attention, dropout: float
    ) -> None:
        super().__init__()
        source_vocab_size, target_vocab_size = vocab_sizes
        embedding_size = hidden_size // 2
        self.source_embedding = Embedding(source_vocab_size, embedding_size)
        self.target_embedding = Embedding(target_vocab_size, embedding_size)
        self.encoder = Bidirectional(
            lambda: nn.LSTM(embedding_size, hidden_size // 2, batch_first=True)
        )
        self.input_projection = Linear(embedding_size, 4 * hidden_size)
        self.recurrent_projection = Linear(2 * hidden_size, 4 * hidden_size, bias=False)
        self.attention = attention
        self.feature_projection = Linear(2 * hidden_size, hidden_size, bias=False)
        self.output = Embedding(target_vocab_size, hidden_size)
        self.dropout = Dropout(dropout)
        self.output_bias = nn.Parameter(torch.zeros(target_vocab_size))

    @property
    def output_weight(self) -> Tensor:
        return self.output.weight

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        embeddings = self.dropout(self.source_embedding(source_ids))
        states = self.dropout(self.encoder(embeddings, source_mask))
        forward_states, backward_states = states.chunk(2, -1)
        hidden = torch.cat(
            [select_last_states(forward_states, source_mask), backward_states[:, 0]], -1
        )
        memory = self.attention.remember(states, mask=source_mask)
        return DecoderState((hidden, hidden, torch.zeros_like(hidden)), (memory,))

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        hidden, cell, output = state.hidden_states
        embeddings = self.dropout(self.target_embedding(input_ids))
        step_outputs = []
        with defer_weight_gradients():
            for projected_input in self.input_projection(embeddings).unbind(1):
                gates = projected_input + self.recurrent_projection(torch.cat([hidden, output], -1))
                hidden, cell = lstm_cell(gates, cell)
                context, weights, state = state.attend(self.attention, hidden[:, None])
                output = self.feature_projection(torch.cat([context.squeeze(1), hidden], -1))
                output = self.dropout(output.tanh())
                step_outputs.append((output, weights.squeeze(1)))
        features, weights = (torch.stack(tensors, 1) for tensors in zip(*step_outputs, strict=True))
        state = replace(state, hidden_states=(hidden, cell, output))
        return DecoderOutput(features, weights, state)
