"""Encoder-decoders whose attention does not feed a recurrence, so all steps are batched.

With `recurrent`, each side starts with an LSTM, as in Luong, Pham and Manning 2015. Otherwise
position encodings and self-attention replace it, which gives the pre-norm Transformer (Vaswani et
al. 2017). In both, the decoder's last cross-attention has a single head, whose weights are the
model's evidence.

The embedding of a source subword includes the output embeddings of its translations in a lexicon,
and is added to the values of that head. So an untrained model already prefers a translation of the
subword that it attends to.

Attention weights are a prior, computed before the target token is generated. The posterior
attention applies Bayes' rule: it multiplies them by a learned compatibility between each source
subword and the target subword.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import Attention, Memory, MultiHeadAttention
from heedful.attention.linear import Linear, to_autocast_dtype
from heedful.models.layers import (
    Bidirectional,
    Dropout,
    Embedding,
    FeedForward,
    add_position_encoding,
    exclude_eos,
    run_lstm,
)
from heedful.models.seq2seq import DecoderOutput, DecoderState, Seq2Seq, TeacherForcingOutput

LEXICON_WIDTH = 3  # translations per source subword
HEAD_COUNT = 4


class _AttentionLayer(nn.Module):
    """The modules of a pre-norm residual attention block."""

    def __init__(self, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden_size)
        self.dropout = Dropout(dropout)
        self.attention = MultiHeadAttention(hidden_size, HEAD_COUNT)


class EncoderDecoderModel(Seq2Seq):
    lexicon_token_ids: Tensor  # [source vocabulary, LEXICON_WIDTH]: target ids
    lexicon_weights: Tensor  # [source vocabulary, LEXICON_WIDTH]

    def __init__(
        self,
        vocab_sizes: tuple[int, int],
        hidden_size: int,
        layer_counts: tuple[int, int],
        recurrent: bool,
        cross_attention: Attention,
        dropout: float,
        posterior_attention: bool,
    ) -> None:
        """`layer_counts` is the number of attention layers in the encoder and in the decoder."""
        super().__init__()
        source_vocab_size, target_vocab_size = vocab_sizes
        encoder_layer_count, decoder_layer_count = layer_counts
        self.recurrent = recurrent
        self.dropout = Dropout(dropout)
        self.source_embedding = Embedding(source_vocab_size, hidden_size, init_std=0.25)
        self.target_embedding = Embedding(target_vocab_size, hidden_size)
        self.output_bias = nn.Parameter(torch.zeros(target_vocab_size))
        lexicon_shape = source_vocab_size, LEXICON_WIDTH
        self.register_buffer("lexicon_token_ids", torch.zeros(lexicon_shape, dtype=torch.long))
        self.register_buffer("lexicon_weights", torch.zeros(lexicon_shape))

        def create_attention_layers(count: int) -> Sequence[_AttentionLayer]:
            layers = nn.ModuleList(_AttentionLayer(hidden_size, dropout) for _ in range(count))
            return cast(Sequence[_AttentionLayer], layers)

        def create_feed_forward_layers(count: int) -> nn.ModuleList:
            intermediate_size = hidden_size if recurrent else 2 * hidden_size
            return nn.ModuleList(
                FeedForward(hidden_size, intermediate_size, dropout) for _ in range(count)
            )

        if recurrent:
            self.encoder = Bidirectional(
                lambda: nn.LSTM(hidden_size, hidden_size // 2, batch_first=True)
            )
            self.initial_state_projection = Linear(hidden_size, 2 * hidden_size)
            self.decoder = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.encoder_attention_layers = create_attention_layers(encoder_layer_count)
        self.encoder_feed_forward_layers = create_feed_forward_layers(encoder_layer_count)
        self.self_attention_layers = create_attention_layers(
            0 if recurrent else decoder_layer_count
        )
        self.cross_attention_layers = create_attention_layers(decoder_layer_count - 1)
        self.decoder_feed_forward_layers = create_feed_forward_layers(decoder_layer_count)
        self.cross_attention = cross_attention
        self.value_projection = Linear(hidden_size, hidden_size, bias=False)
        self.encoder_norm = nn.LayerNorm(hidden_size)
        self.query_norm = nn.LayerNorm(hidden_size)
        self.output_norm = nn.LayerNorm(hidden_size)
        nn.init.constant_(self.output_norm.weight, 2.0)
        self.posterior_projection = (
            Linear(hidden_size, hidden_size) if posterior_attention else None
        )
        if posterior_attention:
            self.neighbor_weights = nn.Parameter(torch.tensor([1.0, 1, 0, 0, 1, 1, -1]) / 10)

    @property
    def output_weight(self) -> Tensor:
        return self.target_embedding.weight

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        translations = functional.embedding(self.lexicon_token_ids[source_ids], self.output_weight)
        translation_weights = self.lexicon_weights[source_ids] * translations.shape[-1] ** 0.5
        embeddings = to_autocast_dtype((translations * translation_weights[..., None]).sum(-2))
        embeddings = self.dropout(embeddings + self.source_embedding(source_ids))
        if self.recurrent:
            states = self.dropout(self.encoder(embeddings, source_mask)).add(embeddings, alpha=0.25)
        else:
            states = add_position_encoding(embeddings, 0)
        for layer, feed_forward in zip(
            self.encoder_attention_layers, self.encoder_feed_forward_layers, strict=True
        ):
            normalized = layer.norm(states)
            context, _ = layer.attention(normalized, normalized, mask=source_mask)
            states = feed_forward(states + layer.dropout(context))
        states = self.encoder_norm(states)
        memories = [
            layer.attention.remember(states, mask=source_mask)
            for layer in self.cross_attention_layers
        ]
        values = self.value_projection(states).add(embeddings, alpha=0.5)
        memories.append(self.cross_attention.remember(states, values, source_mask))
        if not self.recurrent:
            return DecoderState((), tuple(memories))
        pooling_weights = (source_mask / source_mask.sum(1, keepdim=True)).to(states.dtype)
        initial_state = self.initial_state_projection((pooling_weights[:, None] @ states)[:, 0])
        return DecoderState(initial_state.tanh().chunk(2, -1), tuple(memories))

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        query, state = self.compute_query(input_ids, state)
        context, weights, state = state.attend(self.cross_attention, self.query_norm(query))
        return DecoderOutput(self.project_output(query, context), weights, state, query)

    def compute_query(self, input_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """Run the decoder up to its last cross-attention. Returns [batch, steps, hidden]."""
        states = self.dropout(self.target_embedding(input_ids))
        hidden_states: list[Tensor] = []
        if self.recurrent:
            states, hidden_states = run_lstm(self.decoder, states, state.hidden_states)
            states = self.dropout(states) * 3  # an untrained LSTM has small outputs
        else:
            states = add_position_encoding(states, state.step)
        for layer_index, feed_forward in enumerate(self.decoder_feed_forward_layers):
            if not self.recurrent:
                states, key_values = self._apply_self_attention(states, layer_index, state)
                hidden_states += key_values
            if layer_index < len(self.cross_attention_layers):
                layer = self.cross_attention_layers[layer_index]
                query = state.fold_hypotheses(layer.norm(states))
                context, _ = layer.attention.attend(query, state.memories[layer_index])
                states = feed_forward(states + self.dropout(state.unfold_hypotheses(context)))
        next_step = state.step + input_ids.shape[1]
        return states, replace(state, hidden_states=tuple(hidden_states), step=next_step)

    def project_output(self, query: Tensor, context: Tensor) -> Tensor:
        """Run the decoder after its last cross-attention, up to the output layer."""
        return self.output_norm(self.decoder_feed_forward_layers[-1](query + self.dropout(context)))

    def score_targets(
        self,
        state: DecoderState,
        target_ids: Tensor,
        target_mask: Tensor,
        label_smoothing: float = 0.0,
    ) -> TeacherForcingOutput:
        output = super().score_targets(state, target_ids, target_mask, label_smoothing)
        posterior = self.compute_posterior_attention(output.decoder_output, target_ids, target_mask)
        return output._replace(posterior_attention=posterior)

    def compute_posterior_attention(
        self, output: DecoderOutput, target_ids: Tensor, target_mask: Tensor
    ) -> Tensor | None:
        """Return [batch, steps, source length], or None if the model has no posterior attention."""
        queries, prior = output.auxiliary_output, output.attention_weights
        if self.posterior_projection is None or queries is None or prior is None:
            return None
        _, values, source_mask = output.state.memories[-1]
        assert source_mask is not None
        next_queries = functional.pad(queries[:, 1:] * target_mask[:, 1:, None], (0, 0, 0, 1))
        targets = self.posterior_projection(next_queries) + self.target_embedding(target_ids)
        compatibility = targets @ values.mT * (2 * values.shape[-1] ** -0.5)
        scores = (compatibility + (prior.float() + 1e-3).log()).where(source_mask, -torch.inf)
        # Rescore each link from its six neighbours in the adjacent target rows, and from the
        # weight that other target tokens put on its source subword.
        token_mask = exclude_eos(source_mask)
        links = scores.detach().softmax(-1) * (token_mask & target_mask[..., None])
        padded, (row_count, column_count) = functional.pad(links, (1, 1, 1, 1)), links.shape[1:]
        neighbors = [
            padded[:, row : row + row_count, column : column + column_count]
            for row in (0, 2)
            for column in range(3)
        ]
        features = torch.stack([*neighbors, links.sum(1, keepdim=True) - links], -1)
        return (scores + (features * (10 * self.neighbor_weights)).sum(-1) * token_mask).softmax(-1)

    def _apply_self_attention(
        self, states: Tensor, layer_index: int, state: DecoderState
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the new states, and the layer's keys and values for all steps so far."""
        layer = self.self_attention_layers[layer_index]
        normalized = layer.norm(states)
        keys, values, _ = layer.attention.remember(normalized)
        if state.step:
            past_keys, past_values = state.hidden_states[2 * layer_index : 2 * layer_index + 2]
            keys, values = torch.cat([past_keys, keys], 2), torch.cat([past_values, values], 2)
        mask = states.new_ones(states.shape[1], keys.shape[2], dtype=torch.bool).tril(state.step)
        context, _ = layer.attention.attend(normalized, Memory(keys, values, mask))
        return states + layer.dropout(context), [keys, values]
