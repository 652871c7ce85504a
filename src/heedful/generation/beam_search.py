"""Batched beam search.

Hypotheses compete only with those of the same source, so a result does not depend on its batch.
Finished and pruned hypotheses are removed from the batch immediately.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful.cancellation import raise_if_cancelled

# Called with the log-probabilities [hypotheses, vocabulary], the source index of each hypothesis
# [hypotheses] and its token history [hypotheses, steps]. It modifies the log-probabilities in
# place, and suppresses a token by setting it to -inf.
LogitsProcessor = Callable[[Tensor, np.ndarray, np.ndarray], None]

_GROUP_SIZE = 32
_MAX_SELECTIVE_THRESHOLD = 6  # up to this pruning threshold, few tokens pass even without `topk`


class Decoder[State](Protocol):
    def step(self, token_ids: Tensor, state: State, /) -> tuple[Tensor, State]:
        """Return next-token log-probabilities [hypotheses, vocabulary], and the new state."""

    def reorder_state(self, state: State, parent_indices: Tensor, /) -> State:
        """Return the state of the hypotheses `parent_indices`, which may repeat or omit rows."""


@dataclass(frozen=True)
class Hypothesis:
    token_ids: list[int]  # without the end token
    score: float  # the mean log-probability per token, including the end token

    @property
    def total_log_prob(self) -> float:
        return self.score * (len(self.token_ids) + 1)


def beam_search[State](
    decoder: Decoder[State],
    state: State,
    start_token_ids: Tensor,
    eos_token_id: int,
    max_lengths: np.ndarray,
    beam_size: int,
    pruning_threshold: float = np.inf,
    logits_processor: LogitsProcessor | None = None,
) -> list[list[Hypothesis]]:
    """Return up to `beam_size` hypotheses for each source, by descending score.

    `start_token_ids` [sources] is the first decoder input, and `max_lengths` [sources] limits the
    number of tokens before the end token. A hypothesis is pruned when its log-probability is more
    than `pruning_threshold` below that of its source's best hypothesis.
    """
    source_count, device = len(max_lengths), start_token_ids.device
    finished: list[list[Hypothesis]] = [[] for _ in range(source_count)]
    beam_capacities = np.full(source_count, beam_size)
    best_finished_scores = np.full(source_count, -np.inf)
    source_indices, totals = np.arange(source_count), np.zeros(source_count)
    history, input_ids = np.zeros((source_count, 0), np.int64), start_token_ids
    while True:
        raise_if_cancelled()
        log_probs, state = decoder.step(input_ids, state)
        length = history.shape[1] + 1
        if logits_processor:
            logits_processor(log_probs, source_indices, history)
        if (rows_at_limit := np.flatnonzero(max_lengths[source_indices] < length)).size:
            eos_log_probs = log_probs[rows_at_limit, eos_token_id]
            log_probs[rows_at_limit] = -torch.inf
            log_probs[rows_at_limit, eos_token_id] = eos_log_probs

        parents, token_ids, token_log_probs = _find_candidates(
            log_probs, beam_size, pruning_threshold
        )
        totals, source_indices = totals[parents] + token_log_probs, source_indices[parents]
        order = np.lexsort((-totals, source_indices))
        parents, token_ids = parents[order], token_ids[order]
        totals, source_indices = totals[order], source_indices[order]
        best_rows = source_indices.searchsorted(source_indices)
        ranks = np.arange(len(source_indices)) - best_rows
        # For pruning, extrapolate a finished hypothesis to the current step: `score * length`.
        best_totals = np.maximum(totals[best_rows], best_finished_scores[source_indices] * length)
        is_selected = ranks < beam_capacities[source_indices]
        is_selected &= totals >= best_totals - pruning_threshold

        finished_rows = np.flatnonzero(is_selected & (token_ids == eos_token_id))
        finished_sources, scores = source_indices[finished_rows], totals[finished_rows] / length
        sequences = history[parents[finished_rows]].tolist()
        for source_index, sequence, score in zip(
            finished_sources.tolist(), sequences, scores.tolist(), strict=True
        ):
            finished[source_index].append(Hypothesis(sequence, score))
        np.subtract.at(beam_capacities, finished_sources, 1)
        np.maximum.at(best_finished_scores, finished_sources, scores)

        is_active = is_selected & (token_ids != eos_token_id)
        if not is_active.any():
            return [sorted(beam, key=lambda hypothesis: -hypothesis.score) for beam in finished]
        parents, token_ids = parents[is_active], token_ids[is_active]
        totals, source_indices = totals[is_active], source_indices[is_active]
        history = np.concatenate([history[parents], token_ids[:, None]], 1)
        input_ids = torch.from_numpy(token_ids).to(device)
        state = decoder.reorder_state(state, torch.from_numpy(parents).to(device))


def _find_candidates(
    log_probs: Tensor, beam_size: int, pruning_threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, token ids and log-probabilities of the candidate continuations.

    They include each row's top `beam_size` tokens within `pruning_threshold` of its maximum. `topk`
    is slow on long rows, so each row is viewed as [_GROUP_SIZE, groups], and only the groups whose
    maximum reaches the cutoff are searched.
    """
    if padding := -log_probs.shape[1] % _GROUP_SIZE:
        log_probs = functional.pad(log_probs, (0, padding), value=-torch.inf)
    grouped = log_probs.unflatten(1, (_GROUP_SIZE, -1))
    group_maxima, group_count = grouped.amax(1), grouped.shape[2]
    cutoffs = group_maxima.amax(1, keepdim=True) - pruning_threshold
    cutoffs = cutoffs.clamp_min(torch.finfo(log_probs.dtype).min)
    if beam_size <= group_count and (
        beam_size == 1 or pruning_threshold > _MAX_SELECTIVE_THRESHOLD
    ):
        cutoffs = cutoffs.maximum(group_maxima.topk(beam_size).values[:, -1:])
    rows, groups = (group_maxima >= cutoffs).nonzero(as_tuple=True)
    group_values = grouped[rows, :, groups]
    matches, offsets = (group_values >= cutoffs[rows]).nonzero(as_tuple=True)
    return (
        rows[matches].cpu().numpy(),
        (offsets * group_count + groups[matches]).cpu().numpy(),
        group_values[matches, offsets].cpu().numpy(),
    )
