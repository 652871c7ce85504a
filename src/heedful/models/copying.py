"""Decoders that can copy a source word (Gu et al. 2016; See, Liu and Manning 2017).

    P(w) = lambda sum_{i: source_i = w} kappa_i + (1 - lambda) generated(w)

Their `source_ids` are [batch, length, channels]. The channels are a word's input id, its output id
and any feature ids. A word outside the output vocabulary has an extended output id: the vocabulary
size plus the position of its first occurrence in the source.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import GeneralAttention, Memory, softmax
from heedful.attention.linear import Linear
from heedful.models.layers import Bidirectional, Dropout, Embedding, FeedForward, run_lstm
from heedful.models.seq2seq import (
    DecoderOutput,
    DecoderState,
    Seq2Seq,
    TeacherForcingOutput,
    select_unpadded,
)
from heedful.text.subwords import UNK_TOKEN_ID

_UNK_PENALTY = 10.0  # on the log-probability of the unknown token, if the target can be copied


def pack_copy_output(copy_weights: Tensor, gate_logits: Tensor) -> Tensor:
    """Concatenate kappa [batch, steps, length] and the logit of lambda [batch, steps, 1]."""
    return torch.cat([copy_weights.float(), gate_logits.float()], -1)


def unpack_copy_output(output: DecoderOutput) -> tuple[Tensor, Tensor]:
    """Return kappa [batch, steps, length] and the logit of lambda [batch, steps]."""
    assert output.auxiliary_output is not None
    return output.auxiliary_output[..., :-1], output.auxiliary_output[..., -1]


class CopyMechanism(Seq2Seq):
    """The base class of copying models.

    The keys of a subclass's first memory are the output ids of the source, and its auxiliary
    output is the result of `pack_copy_output`.
    """

    def replace_extended_ids(self, token_ids: Tensor) -> Tensor:
        return token_ids.where(token_ids < len(self.output_bias), UNK_TOKEN_ID)

    def score_targets(
        self,
        state: DecoderState,
        target_ids: Tensor,
        target_mask: Tensor,
        label_smoothing: float = 0.0,
    ) -> TeacherForcingOutput:
        output = self.decode(target_ids.roll(1, 1), state)
        copy_weights, gate_logits = unpack_copy_output(output)
        labels, gate_logits = self.replace_extended_ids(target_ids), gate_logits[target_mask]
        generation_losses = self.compute_token_losses(
            select_unpadded(output.features, target_mask), labels[target_mask], label_smoothing
        )
        matches = state.memories[0].keys[:, None] == target_ids[..., None]
        copy_probs = (copy_weights * matches).sum(-1)[target_mask]
        penalties = _UNK_PENALTY * (labels != target_ids)[target_mask]
        token_losses = -torch.logaddexp(
            functional.logsigmoid(gate_logits) + (copy_probs + 1e-20).log(),
            functional.logsigmoid(-gate_logits) - generation_losses - penalties,
        )
        return TeacherForcingOutput(output, token_losses, token_losses.sum())

    def compute_next_probabilities(
        self, token_ids: Tensor, state: DecoderState
    ) -> tuple[Tensor, DecoderState]:
        """Return probabilities [hypotheses, vocabulary + source length], and the new state."""
        output = self.decode(token_ids[:, None], state)
        copy_weights, gate_logits = unpack_copy_output(output)
        gate = gate_logits.sigmoid()
        output_ids = state.memories[0].keys[:, None].expand(-1, state.queries_per_source, -1)
        output_ids = state.unfold_hypotheses(output_ids)[:, 0]
        generated = self.compute_logits(output.features[:, 0]).float().softmax(-1).mul_(1 - gate)
        extended = functional.pad(generated, (0, copy_weights.shape[-1]))
        return extended.scatter_add_(1, output_ids, copy_weights[:, 0] * gate), output.state


class PointerGenerator(CopyMechanism):
    """An LSTM encoder and decoder, with one attention for the context and one for copying.

    The decoder's input includes the encoder states at the occurrences of its previous token
    (selective read). Both attentions have a bias for the positions after those occurrences, and a
    coverage bias for words already generated. So the model can copy a span of unknown words, and
    tends to use each word once.
    """

    def __init__(
        self,
        input_vocab_size: int,
        output_vocab_size: int,
        feature_sizes: Sequence[int],
        hidden_size: int,
        dropout: float,
    ) -> None:
        """Ids below `input_vocab_size` have an embedding; those below `output_vocab_size` can be
        generated. `feature_sizes` is the number of distinct ids in each feature channel.
        """
        super().__init__()
        self.embedding = Embedding(input_vocab_size, hidden_size)
        self.dropout = Dropout(dropout)
        self.feature_embeddings = nn.ModuleList(
            Embedding(feature_size, hidden_size, init_std=0.3) for feature_size in feature_sizes
        )
        self.output_bias = nn.Parameter(torch.zeros(output_vocab_size))
        self.encoder = Bidirectional(
            lambda: nn.LSTM(hidden_size, hidden_size // 2, batch_first=True)
        )
        self.initial_state_projection = Linear(hidden_size, 2 * hidden_size)
        self.decoder = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.context_attention = GeneralAttention(hidden_size, hidden_size, hidden_size**-0.5)
        self.copy_attention = GeneralAttention(hidden_size, hidden_size, hidden_size**-0.5)
        self.feed_forward = FeedForward(hidden_size, 2 * hidden_size, dropout)
        self.copy_gate = Linear(hidden_size, 1)
        self.bias_projections = nn.ModuleList(Linear(hidden_size, 2) for _ in range(2))
        self.encoder_norm = nn.LayerNorm(hidden_size)
        self.query_norm = nn.LayerNorm(hidden_size)
        self.output_norm = nn.LayerNorm(hidden_size)
        nn.init.constant_(self.output_norm.weight, 2.0)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight[: len(self.output_bias)]

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        input_ids, output_ids, *feature_ids = source_ids.unbind(-1)
        if self.training:  # word dropout
            is_retained = torch.rand(input_ids.shape, device=input_ids.device) > self.dropout.p / 4
            input_ids = input_ids.where(is_retained, UNK_TOKEN_ID)
        embeddings = self.embedding(input_ids)
        for feature_embedding, channel in zip(self.feature_embeddings, feature_ids, strict=True):
            embeddings = embeddings + feature_embedding(channel)
        embeddings = self.dropout(embeddings)
        states = self.dropout(self.encoder(embeddings, source_mask)).add(embeddings, alpha=0.3)
        states = self.encoder_norm(states)
        pooled = states.masked_fill(~source_mask[..., None], -10).max(1).values - 1.5
        memories = (
            Memory(output_ids, states, source_mask[:, None]),
            self.copy_attention.remember(states, mask=source_mask),
            self.context_attention.remember(states, mask=source_mask),
        )
        hidden, cell = self.initial_state_projection(pooled).tanh().chunk(2, -1)
        coverage = torch.zeros_like(source_mask, dtype=torch.float32)
        return DecoderState((hidden, cell, coverage), memories)

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        (output_ids, source_states, source_mask), copy_memory, context_memory = state.memories
        assert source_mask is not None
        fold, unfold = state.fold_hypotheses, state.unfold_hypotheses
        matches = (fold(input_ids[..., None]) == output_ids[:, None]) & source_mask
        match_weights = matches / matches.sum(-1, keepdim=True).clamp_min(1)
        selective_read = unfold(match_weights.to(source_states.dtype) @ source_states)
        coverage = (state.hidden_states[2][:, None] + unfold(matches).cumsum(1)).clamp_max(1)
        follows_match, folded_coverage = functional.pad(matches[..., :-1], (1, 0)), fold(coverage)

        def compute_weights(head_index: int, query: Tensor, memory: Memory) -> Tensor:
            query = fold(query)
            span_bias, coverage_bias = self.bias_projections[head_index](query).float().chunk(2, -1)
            scores = self.context_attention.score(query, memory.keys)
            scores = scores + (span_bias + 2 * head_index) * follows_match
            scores = scores + (coverage_bias - 2) * folded_coverage
            return softmax(scores.where(source_mask, -torch.inf))

        embeddings = self.dropout(self.embedding(self.replace_extended_ids(input_ids)))
        states, lstm_state = run_lstm(
            self.decoder, embeddings.add(selective_read, alpha=0.5), state.hidden_states[:2]
        )
        states = self.dropout(states) * 3  # an untrained LSTM has small outputs
        weights = compute_weights(0, self.query_norm(states), context_memory)
        context = unfold(weights.to(source_states.dtype) @ source_states)
        features = self.output_norm(self.feed_forward(states + self.dropout(context)))
        copy_weights = unfold(compute_weights(1, features, copy_memory))
        return DecoderOutput(
            features,
            unfold(weights),
            replace(state, hidden_states=(*lstm_state, coverage[:, -1])),
            pack_copy_output(copy_weights, self.copy_gate(features)),
        )
