"""An encoder-decoder whose last cross-attention selects exactly one source position.

The position does not feed the recurrence, so each step has its own reward and marginalisation. At
inference, the model selects the most probable position. The gradient estimators are:

    reinforce    Xu et al. 2015: a moving-average baseline, an entropy bonus, and the expected
                 context instead of the sample for half of the sentences. The reward has weight 1,
                 not their 0.1, because it is per token and not per sentence.
    variational  Deng et al. 2018: positions are sampled from the posterior attention, and the
                 baseline is the log-likelihood under soft attention.
    exact        The marginal likelihood over all positions.
"""

import torch
from torch import Tensor

from heedful.attention import Attention, hard
from heedful.models.seq2seq import (
    DecoderOutput,
    DecoderState,
    TeacherForcingOutput,
    select_unpadded,
)
from heedful.models.transformer import EncoderDecoderModel

ESTIMATORS = ("reinforce", "variational", "exact")
_ENTROPY_COEFFICIENT = 0.02
_BASELINE_DECAY = 0.9


class HardAttentionModel(EncoderDecoderModel):
    baseline: Tensor  # the moving average of the REINFORCE reward

    def __init__(
        self,
        estimator: str,
        vocab_sizes: tuple[int, int],
        hidden_size: int,
        layer_counts: tuple[int, int],
        recurrent: bool,
        cross_attention: Attention,
        dropout: float,
        posterior_attention: bool,
    ) -> None:
        super().__init__(
            vocab_sizes, hidden_size, layer_counts, recurrent, cross_attention, dropout,
            posterior_attention,
        )  # fmt: skip
        self.estimator = estimator
        self.register_buffer("baseline", torch.tensor(-6.0))

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        query, state = self.compute_query(input_ids, state)
        _, weights, state = state.attend(self.cross_attention, self.query_norm(query))
        positions = state.fold_hypotheses(weights).argmax(-1)
        context = state.unfold_hypotheses(hard.read(state.memories[-1].values, positions))
        return DecoderOutput(self.project_output(query, context), weights, state, query)

    def score_targets(
        self,
        state: DecoderState,
        target_ids: Tensor,
        target_mask: Tensor,
        label_smoothing: float = 0.0,
    ) -> TeacherForcingOutput:
        if self.training:
            return self._compute_surrogate_loss(state, target_ids, target_mask, label_smoothing)
        output = super().score_targets(state, target_ids, target_mask)
        assert output.decoder_output.attention_weights is not None
        return output._replace(hard_positions=output.decoder_output.attention_weights.argmax(-1))

    def _compute_surrogate_loss(
        self, state: DecoderState, target_ids: Tensor, target_mask: Tensor, label_smoothing: float
    ) -> TeacherForcingOutput:
        query, state = self.compute_query(target_ids.roll(1, 1), state)
        soft_context, weights, state = state.attend(self.cross_attention, self.query_norm(query))
        output = DecoderOutput(query, weights, state, query)
        posterior = self.compute_posterior_attention(output, target_ids, target_mask)
        values = state.memories[-1].values
        # From here on, there is one row per unpadded target token.
        queries, prior = select_unpadded(query, target_mask), select_unpadded(weights, target_mask)
        labels, source_indices = target_ids[target_mask], target_mask.nonzero()[:, 0]

        def compute_likelihood(context: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
            features = self.project_output(queries[rows], context)
            return -self.compute_token_losses(features, labels[rows], label_smoothing)

        def gather_values(positions: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
            indices = source_indices[rows] * values.shape[1] + positions
            return values.flatten(0, 1).index_select(0, indices)

        if self.estimator == "exact":
            rows, positions = prior.nonzero(as_tuple=True)
            likelihoods = compute_likelihood(gather_values(positions, rows), rows)
            dense = likelihoods.new_zeros(prior.shape).index_put((rows, positions), likelihoods)
            losses = hard.exact_loss(prior, dense)
            return TeacherForcingOutput(output, losses, losses.sum(), posterior)
        soft_context = select_unpadded(soft_context, target_mask)
        if self.estimator == "variational":
            assert posterior is not None
            proposal = select_unpadded(posterior, target_mask)
            positions = hard.sample(proposal)
            reward = compute_likelihood(gather_values(positions))
            baseline = compute_likelihood(soft_context)
            losses = hard.variational_loss(prior, proposal, positions, reward, baseline)
            # Soft attention is trained too, so that it remains an accurate baseline.
            return TeacherForcingOutput(output, -reward, (losses - baseline / 10).sum(), posterior)
        positions = hard.sample(prior)
        is_sampled = (torch.rand(len(target_ids), device=query.device) < 0.5)[source_indices]
        context = torch.where(is_sampled[:, None], gather_values(positions), soft_context)
        reward = compute_likelihood(context)
        losses = hard.reinforce_loss(
            prior, positions, reward, self.baseline, entropy_scale=_ENTROPY_COEFFICIENT
        )
        if is_sampled.any():
            self.baseline.lerp_(reward.detach()[is_sampled].mean(), 1 - _BASELINE_DECAY)
        loss = torch.where(is_sampled, losses, -reward).sum()
        return TeacherForcingOutput(output, -reward, loss, posterior)
