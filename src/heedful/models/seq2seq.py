"""The base class of encoder-decoder models, their incremental state and their outputs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from heedful.attention import Attention, History, Memory
from heedful.attention.linear import apply_linear
from heedful.models.output_layer import cross_entropy, estimate_cross_entropy

_MIN_ACTIVE_SOURCE_FRACTION = 0.7  # below this, finished sources are removed from the memories


@dataclass(frozen=True)
class DecoderState:
    """The state of a decoder between two steps.

    `hidden_states` and `attention_history` have one row per hypothesis, and `memories` one row per
    source. In beam search a source has several hypotheses. They are folded into the query axis of
    the attention, so the memories are never replicated: hypothesis r is element `query_indices[r]`
    of the flattened [sources, queries_per_source] axes.
    """

    hidden_states: tuple[Tensor, ...]
    memories: tuple[Memory, ...]
    attention_history: History = ()
    step: int = 0
    query_indices: Tensor | None = None
    queries_per_source: int = 1

    def fold_hypotheses(self, tensor: Tensor) -> Tensor:
        """Map [hypotheses, 1, size] to [sources, queries_per_source, size], in beam search only."""
        if self.query_indices is None:
            return tensor
        source_count = len(self.memories[0].keys)
        folded = tensor.new_zeros(source_count * self.queries_per_source, *tensor.shape[2:])
        folded.index_copy_(0, self.query_indices, tensor[:, 0])
        return folded.unflatten(0, (source_count, self.queries_per_source))

    def unfold_hypotheses(self, tensor: Tensor) -> Tensor:
        """Invert `fold_hypotheses`."""
        if self.query_indices is None:
            return tensor
        return tensor.flatten(0, 1).index_select(0, self.query_indices)[:, None]

    def attend(self, attention: Attention, query: Tensor) -> tuple[Tensor, Tensor, DecoderState]:
        """Attend to the last memory with `query` [rows, steps, size], for one step or all steps.

        Returns the context, the weights [rows, steps, source length] and the updated state.
        """
        if query.shape[1] > 1:
            return *attention.attend(query, self.memories[-1]), self
        history = tuple(map(self.fold_hypotheses, self.attention_history))
        context, weights, history = attention.step(
            self.fold_hypotheses(query), self.memories[-1], history
        )
        state = self
        if history:
            state = replace(self, attention_history=tuple(map(self.unfold_hypotheses, history)))
        return self.unfold_hypotheses(context), self.unfold_hypotheses(weights), state

    def select_hypotheses(self, parent_indices: Tensor) -> DecoderState:
        """Select the rows `parent_indices`, which may repeat and must be ordered by source."""
        hidden_states, history = (
            tuple(tensor.index_select(0, parent_indices) for tensor in tensors)
            for tensors in (self.hidden_states, self.attention_history)
        )
        memories = self.memories
        if not memories:
            return replace(self, hidden_states=hidden_states)
        source_indices = parent_indices
        if self.query_indices is not None:
            source_indices = self.query_indices[parent_indices] // self.queries_per_source
        rows = torch.arange(len(source_indices), device=source_indices.device)
        ranks = rows - torch.searchsorted(source_indices, source_indices)
        active = source_indices[ranks == 0]
        if len(active) < _MIN_ACTIVE_SOURCE_FRACTION * len(memories[0].keys):
            source_indices = torch.searchsorted(active, source_indices)
            memories = tuple(
                Memory(keys[active], values[active], None if mask is None else mask[active])
                for keys, values, mask in memories
            )
        queries_per_source = int(ranks.max()) + 1
        query_indices = source_indices * queries_per_source + ranks
        return DecoderState(
            hidden_states, memories, history, self.step, query_indices, queries_per_source
        )


class DecoderOutput(NamedTuple):
    features: Tensor  # [batch, steps, size]: the input of the output layer
    attention_weights: Tensor | None  # [batch, steps, source length]
    state: DecoderState
    auxiliary_output: Tensor | None = None  # per-step values for a subclass's `score_targets`


class TeacherForcingOutput(NamedTuple):
    decoder_output: DecoderOutput
    token_losses: Tensor  # [tokens]: the negative log-likelihood of each unpadded target token
    loss: Tensor  # the training objective, summed over the batch
    posterior_attention: Tensor | None = None  # the weights, conditioned on the target tokens
    hard_positions: Tensor | None = None  # [batch, steps]: the positions of hard attention


def select_unpadded(tensor: Tensor, mask: Tensor) -> Tensor:
    """Equivalent to `tensor[mask]` for a `mask` [batch, length], with a faster backward pass."""
    return tensor.flatten(0, 1).index_select(0, mask.flatten().nonzero()[:, 0])


class Seq2Seq(nn.Module):
    """A subclass implements `encode`, `decode`, `output_weight` and `output_bias`.

    Every sequence ends with the end token, which is also the padding and the first decoder input.
    Masks are [batch, length], and False at padding.
    """

    output_bias: Tensor  # [target vocabulary]
    samples_vocabulary = False  # in training, estimate the loss with a sampled softmax

    @property
    def output_weight(self) -> Tensor:
        """[target vocabulary, feature size]"""
        raise NotImplementedError

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        """Return the initial decoder state for `source_ids` [batch, length]."""
        raise NotImplementedError

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        """Decode `input_ids` [batch, steps]: either a single step, or all steps from the start."""
        raise NotImplementedError

    def score_targets(
        self,
        state: DecoderState,
        target_ids: Tensor,
        target_mask: Tensor,
        label_smoothing: float = 0.0,
    ) -> TeacherForcingOutput:
        """Decode `target_ids` [batch, length] with teacher forcing."""
        output = self.decode(target_ids.roll(1, 1), state)
        token_losses = self.compute_token_losses(
            select_unpadded(output.features, target_mask), target_ids[target_mask], label_smoothing
        )
        return TeacherForcingOutput(output, token_losses, token_losses.sum())

    def compute_logits(self, features: Tensor) -> Tensor:
        return apply_linear(features, self.output_weight, self.output_bias)

    def compute_token_losses(
        self, features: Tensor, target_ids: Tensor, label_smoothing: float
    ) -> Tensor:
        """Return the cross-entropy [tokens] of `features` [tokens, size]."""
        if self.training and self.samples_vocabulary:
            return estimate_cross_entropy(
                features, self.output_weight, self.output_bias, target_ids
            )
        return cross_entropy(
            features, self.output_weight, self.output_bias, target_ids, label_smoothing
        )

    def step(self, token_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """Return next-token log-probabilities [hypotheses, vocabulary], and the new state."""
        output = self.decode(token_ids[:, None], state)
        return self.compute_logits(output.features[:, 0]).float().log_softmax(-1), output.state

    def compute_next_probabilities(
        self, token_ids: Tensor, state: DecoderState
    ) -> tuple[Tensor, DecoderState]:
        """Like `step`, with probabilities instead of their logarithms."""
        log_probs, state = self.step(token_ids, state)
        return log_probs.exp_(), state

    def reorder_state(self, state: DecoderState, parent_indices: Tensor) -> DecoderState:
        return state.select_hypotheses(parent_indices)
