"""Sutskever, Vinyals and Le 2014 (arXiv 1409.3215): no attention, and a reversed source.

    s_0 = encoder LSTM(x_T ... x_1, end)
    s_i = LSTM(E y_{i-1}, s_{i-1})        p(y_i) = softmax(W s_i)

Unlike the paper, there is one layer instead of four, embeddings have `hidden_size / 2` dimensions,
and dropout is applied.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from heedful.attention.linear import Linear, defer_weight_gradients
from heedful.models.layers import (
    Dropout,
    Embedding,
    exclude_eos,
    lstm_cell,
    reverse_sequences,
    run_lstm,
)
from heedful.models.seq2seq import DecoderOutput, DecoderState, Seq2Seq


class SutskeverModel(Seq2Seq):
    def __init__(
        self, vocab_sizes: tuple[int, int], hidden_size: int, reverse_source: bool, dropout: float
    ) -> None:
        super().__init__()
        source_vocab_size, target_vocab_size = vocab_sizes
        embedding_size = hidden_size // 2
        self.reverse_source = reverse_source
        self.dropout = Dropout(dropout)
        self.source_embedding = Embedding(source_vocab_size, embedding_size)
        self.target_embedding = Embedding(target_vocab_size, embedding_size)
        self.input_projection = Linear(embedding_size, 4 * hidden_size)
        self.recurrent_projection = Linear(hidden_size, 4 * hidden_size, bias=False)
        self.decoder = nn.LSTM(embedding_size, hidden_size, batch_first=True)
        self.output = Embedding(target_vocab_size, hidden_size)
        self.output_bias = nn.Parameter(torch.zeros(target_vocab_size))
        for bias in (self.input_projection.bias, self.decoder.get_parameter("bias_hh_l0")):
            nn.init.ones_(bias.chunk(4)[1].detach())  # the forget gate

    @property
    def output_weight(self) -> Tensor:
        return self.output.weight

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        embeddings = self.dropout(self.source_embedding(source_ids))
        if self.reverse_source:
            embeddings = reverse_sequences(embeddings, exclude_eos(source_mask))
        hidden = cell = embeddings.new_zeros(len(embeddings), self.decoder.hidden_size)
        # `nn.LSTM` returns the cell state only after the padding, so the encoder is unrolled.
        with defer_weight_gradients():
            for projected_input, step_mask in zip(
                self.input_projection(embeddings).unbind(1),
                source_mask[..., None].unbind(1),
                strict=True,
            ):
                gates = projected_input + self.recurrent_projection(hidden)
                next_hidden, next_cell = lstm_cell(gates, cell)
                hidden = next_hidden.where(step_mask, hidden)
                cell = next_cell.where(step_mask, cell)
        return DecoderState((hidden, cell), ())

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        embeddings = self.dropout(self.target_embedding(input_ids))
        outputs, hidden_states = run_lstm(self.decoder, embeddings, state.hidden_states)
        state = replace(state, hidden_states=tuple(hidden_states))
        return DecoderOutput(self.dropout(outputs), None, state)
