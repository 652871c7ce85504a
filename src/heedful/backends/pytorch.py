"""Search and scoring with a PyTorch encoder-decoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from heedful.generation.beam_search import beam_search
from heedful.models.seq2seq import Seq2Seq
from heedful.text.subwords import EOS_TOKEN_ID, PLACEHOLDER_TOKEN_IDS, UNK_TOKEN_ID
from heedful.training.batching import map_in_batches, pad_sequences
from heedful.translation.backend import Hypothesis, ScoringOutput, SearchOptions, SearchRequest
from heedful.translation.match_pointer import MatchBatch

_MAX_SEARCH_TOKENS = 40_000  # source tokens times the beam size
_MAX_SCORING_TOKENS = 2000
_PLACEHOLDER_COLUMNS = slice(PLACEHOLDER_TOKEN_IDS[0], PLACEHOLDER_TOKEN_IDS[1] + 1)


@dataclass(frozen=True)
class PyTorchBackend:
    network: Seq2Seq

    def _pad_batch(self, sequences: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        rows = [[*token_ids, EOS_TOKEN_ID] for token_ids in sequences]
        return pad_sequences(rows, self.network.output_bias.device)

    def translate_batch(
        self, requests: Sequence[SearchRequest], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        lengths = [len(request.token_ids) + 1 for request in requests]
        max_tokens = _MAX_SEARCH_TOKENS // options.beam_size
        return map_in_batches(requests, lengths, max_tokens, partial(self._search_batch, options))

    @torch.inference_mode()
    def _search_batch(
        self, options: SearchOptions, requests: list[SearchRequest]
    ) -> list[list[Hypothesis]]:
        sources = [request.token_ids for request in requests]
        source_ids, source_mask = self._pad_batch(sources)
        constraints = _SearchConstraints(
            np.isin(source_ids.cpu().numpy(), PLACEHOLDER_TOKEN_IDS).sum(1),
            np.array([request.min_length for request in requests]),
            np.array([request.max_length for request in requests]),
            options,
            MatchBatch.from_matches(sources, [request.matches for request in requests])
            if options.pointer
            else None,
        )
        beams = beam_search(
            self.network,
            self.network.encode(source_ids, source_mask),
            torch.full_like(source_ids[:, 0], EOS_TOKEN_ID),
            EOS_TOKEN_ID,
            constraints.max_lengths,
            options.beam_size,
            options.pruning_threshold,
            constraints,
        )
        return [[Hypothesis(item.token_ids, item.score) for item in beam] for beam in beams]

    def score_batch(
        self, sources: Sequence[list[int]], targets: Sequence[list[int]]
    ) -> list[ScoringOutput]:
        pairs = list(zip(sources, targets, strict=True))
        lengths = [max(map(len, pair)) + 1 for pair in pairs]
        return map_in_batches(pairs, lengths, _MAX_SCORING_TOKENS, self._iter_scores)

    @torch.inference_mode()
    def _iter_scores(self, pairs: list[tuple[list[int], list[int]]]) -> Iterator[ScoringOutput]:
        sources, targets = zip(*pairs, strict=True)
        state = self.network.encode(*self._pad_batch(sources))
        output = self.network.score_targets(state, *self._pad_batch(targets))
        ends = np.cumsum([len(target) + 1 for target in targets])
        log_probs = np.split(-output.token_losses.cpu().numpy(), ends[:-1])
        tensors = (
            output.decoder_output.attention_weights,
            output.posterior_attention,
            output.hard_positions,
        )
        arrays = [None if tensor is None else tensor.cpu().numpy() for tensor in tensors]
        for row, (source, target) in enumerate(pairs):
            cells = row, slice(len(target) + 1), slice(len(source) + 1)
            attention, posterior_attention, hard_positions = (
                None if array is None else array[cells[: array.ndim]].copy() for array in arrays
            )
            yield ScoringOutput(log_probs[row], attention, posterior_attention, hard_positions)


@dataclass(frozen=True)
class _SearchConstraints:
    """A logits processor. Its arrays have an item for each source."""

    placeholder_counts: np.ndarray
    min_lengths: np.ndarray
    max_lengths: np.ndarray
    options: SearchOptions
    matches: MatchBatch | None

    def __call__(self, log_probs: Tensor, source_indices: np.ndarray, history: np.ndarray) -> None:
        length = history.shape[1]
        if self.matches and self.options.pointer:
            host_log_probs = log_probs.cpu()
            positions = self.matches.find_positions(host_log_probs.numpy(), source_indices, history)
            self.options.pointer.update_log_probs(host_log_probs.numpy(), positions)
            log_probs.copy_(host_log_probs)
        rows = np.flatnonzero(self.placeholder_counts[source_indices])
        generated = history[rows]
        missing_counts = self.placeholder_counts[source_indices[rows]] - (
            (generated == PLACEHOLDER_TOKEN_IDS[0]) | (generated == PLACEHOLDER_TOKEN_IDS[1])
        ).sum(1)
        rows, missing_counts = rows[missing_counts > 0], missing_counts[missing_counts > 0]
        placeholder_log_probs = log_probs[rows, _PLACEHOLDER_COLUMNS] if len(rows) else None
        log_probs[:, UNK_TOKEN_ID : _PLACEHOLDER_COLUMNS.stop] = -torch.inf
        if self.options.suppressed_token_ids:
            log_probs[:, list(self.options.suppressed_token_ids)] = -torch.inf
        if self.options.blocks_repeats and length:
            _block_repeats(log_probs, history)
        if (short_rows := np.flatnonzero(self.min_lengths[source_indices] > length)).size:
            log_probs[short_rows, EOS_TOKEN_ID] = -torch.inf
        if placeholder_log_probs is not None:
            # A hypothesis that would end, or is out of room, must emit a missing placeholder now.
            would_end = (log_probs[rows, EOS_TOKEN_ID] >= log_probs[rows].amax(1)).cpu().numpy()
            is_at_limit = self.max_lengths[source_indices[rows]] - length <= missing_counts
            log_probs[rows[would_end | is_at_limit]] = -torch.inf
            log_probs[rows, EOS_TOKEN_ID] = -torch.inf
            log_probs[rows, _PLACEHOLDER_COLUMNS] = placeholder_log_probs


def _block_repeats(log_probs: Tensor, history: np.ndarray) -> None:
    """Suppress the last token, and each token that has already followed it."""
    rows, columns = (history[:, :-1] == history[:, -1:]).nonzero()
    log_probs[rows, history[rows, columns + 1]] = -torch.inf
    log_probs[np.arange(len(history)), history[:, -1]] = -torch.inf
