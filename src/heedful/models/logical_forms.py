"""Dong and Lapata 2016 (arXiv 1601.01280): logical forms as sequences, or top-down as trees.

An LSTM encodes the reversed question and initialises the decoder.

    alpha = softmax_j(0.3 s . h_j)    p = softmax(Wo tanh(W [sum_j alpha_j h_j; s]))

The factor 0.3 is not in the paper: it prevents the attention from saturating early in training.

In seq2tree, a bracketed subtree is a single token at its parent's level. Its children are decoded
from the state that generated that token, which is also an input at every step (parent feeding).
The paper decodes breadth first. No step depends on the children of another subtree, so depth-first
decoding with a stack gives the same probabilities, and its output is a flat token sequence that
ordinary beam search handles.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from heedful.attention import DotAttention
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

_QUERY_SCALE = 0.3


class LogicalFormModel(Seq2Seq):
    depth_changes: Tensor

    def __init__(
        self,
        input_vocab_size: int,
        depth_changes: Sequence[int],
        hidden_size: int,
        tree_decoder: bool,
        use_attention: bool,
        dropout: float,
    ) -> None:
        """`depth_changes` has an element per output token: 1 opens a bracket and -1 closes one."""
        super().__init__()
        output_vocab_size = len(depth_changes)
        self.tree_decoder = tree_decoder
        self.attention = DotAttention() if use_attention else None
        self.dropout = Dropout(dropout)
        self.source_embedding = Embedding(input_vocab_size, hidden_size)
        self.target_embedding = Embedding(output_vocab_size, hidden_size)
        self.encoder = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        if tree_decoder:
            self.input_projection = Linear(hidden_size, 4 * hidden_size)
            self.recurrent_projection = Linear(2 * hidden_size, 4 * hidden_size, bias=False)
        else:
            self.decoder = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.feature_projection = Linear((2 if use_attention else 1) * hidden_size, hidden_size)
        self.output = Embedding(output_vocab_size, hidden_size)
        self.output_bias = nn.Parameter(torch.zeros(output_vocab_size))
        self.register_buffer("depth_changes", torch.tensor(depth_changes).sign(), persistent=False)

    @property
    def output_weight(self) -> Tensor:
        return self.output.weight

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        word_mask, lengths = exclude_eos(source_mask), source_mask.sum(1).cpu()
        embeddings = reverse_sequences(self.dropout(self.source_embedding(source_ids)), word_mask)
        packed, (hidden, cell) = self.encoder(
            pack_padded_sequence(embeddings, lengths, batch_first=True, enforce_sorted=False)
        )
        states, _ = pad_packed_sequence(packed, batch_first=True, total_length=source_ids.shape[1])
        states = reverse_sequences(states, word_mask)
        hidden_states: tuple[Tensor, ...] = hidden[0], cell[0]
        if self.tree_decoder:
            stack = states.new_zeros(len(states), 1, 2 * states.shape[2])
            hidden_states += stack, torch.zeros_like(source_ids[:, 0])
        memories = (self.attention.remember(states, mask=source_mask),) if self.attention else ()
        return DecoderState(hidden_states, memories)

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        embeddings = self.dropout(self.target_embedding(input_ids))
        if self.tree_decoder:
            states, hidden_states = self._decode_tree(
                embeddings, self.depth_changes[input_ids], state.hidden_states
            )
        else:
            states, hidden_states = run_lstm(self.decoder, embeddings, state.hidden_states)
        weights = None
        if self.attention:
            context, weights, state = state.attend(self.attention, _QUERY_SCALE * states)
            states = torch.cat([context, states], -1)
        features = self.dropout(self.feature_projection(states).tanh())
        return DecoderOutput(features, weights, replace(state, hidden_states=tuple(hidden_states)))

    def _decode_tree(
        self, embeddings: Tensor, depth_changes: Tensor, hidden_states: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Like `run_lstm`. `stack[:, d]` is the LSTM state that opened the bracket at depth d."""
        hidden, cell, stack, depth = hidden_states
        projected_inputs = self.input_projection(embeddings).unbind(1)
        depths = torch.cat([depth[:, None], depth[:, None] + depth_changes.cumsum(1)], 1)
        stack = functional.pad(stack, (0, 0, 0, max(int(depths.max()) + 2 - stack.shape[1], 0)))
        stack_indices = depths[:, :, None, None].expand(-1, -1, 1, stack.shape[2]).unbind(1)
        closing_masks = (depth_changes < 0)[..., None].unbind(1)
        outputs = []
        with defer_weight_gradients():
            for step, projected_input in enumerate(projected_inputs):
                lstm_state = torch.cat([hidden, cell], -1).to(stack.dtype)
                stack = stack.scatter(1, stack_indices[step] + 1, lstm_state[:, None])
                parents = stack.gather(1, torch.cat(stack_indices[step : step + 2], 1))
                previous_parent, parent = parents.unbind(1)
                hidden, cell = previous_parent.where(closing_masks[step], lstm_state).chunk(2, -1)
                recurrent_input = torch.cat([hidden, parent[:, : hidden.shape[1]]], -1)
                gates = projected_input + self.recurrent_projection(recurrent_input)
                hidden, cell = lstm_cell(gates, cell)
                outputs.append(hidden)
        return torch.stack(outputs, 1), [hidden, cell, stack, depths[:, -1]]
