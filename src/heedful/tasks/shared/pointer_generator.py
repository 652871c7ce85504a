"""Inference with an ensemble of word-level encoder-decoders that may copy source words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from heedful.generation.beam_search import Hypothesis, LogitsProcessor, beam_search
from heedful.models.copying import CopyMechanism, unpack_copy_output
from heedful.models.seq2seq import DecoderState, Seq2Seq, TeacherForcingOutput
from heedful.tasks.shared.copy_vocabulary import CopyExample
from heedful.text.subwords import EOS_TOKEN_ID, UNK_TOKEN_ID
from heedful.training import batching

_MAX_INFERENCE_TOKENS = 6000  # per batch


class CopyBatch(NamedTuple):
    source_ids: Tensor  # [batch, source length, channels]
    source_mask: Tensor
    target_ids: Tensor  # [batch, target length]
    target_mask: Tensor
    item_count: int  # target tokens
    model_index: int  # in training, the ensemble's model that this batch updates


class ScoringOutput(NamedTuple):
    """The ensemble's mean for one example. Both axes include the end token."""

    log_probs: np.ndarray  # [target]
    attention_weights: np.ndarray  # [target, source]: alpha; zeros for a model without attention
    copy_weights: np.ndarray  # [target, source]: kappa; zeros for a model without copying
    copy_probs: np.ndarray  # [target]: lambda


def get_models(network: nn.ModuleList) -> list[Seq2Seq]:
    return cast(list[Seq2Seq], list(network))


def compute_padded_lengths(examples: Sequence[CopyExample]) -> np.ndarray:
    lengths = [max(len(source_ids), len(target_ids)) + 1 for source_ids, target_ids in examples]
    return batching.round_to_bucket_length(lengths)


def collate_examples(
    examples: Sequence[CopyExample], model_index: int = 0, device: torch.device | None = None
) -> CopyBatch:
    """Append the end token to both sides of each example, and pad."""
    sources = [example.source_ids for example in examples]
    lengths = np.array([len(source) for source in sources])[:, None]
    positions = np.arange(batching.round_to_bucket_length(lengths.max() + 1))
    source_ids = np.full((len(examples), len(positions), sources[0].shape[1]), EOS_TOKEN_ID)
    source_ids[positions < lengths] = np.concatenate(sources)
    target_ids, target_mask = batching.pad_sequences(
        [[*example.target_ids, EOS_TOKEN_ID] for example in examples], device
    )
    return CopyBatch(
        torch.as_tensor(source_ids, device=device),
        torch.as_tensor(positions <= lengths, device=device),
        target_ids,
        target_mask,
        int(target_mask.sum()),
        model_index,
    )


def _encode_sources(model: Seq2Seq, batch: CopyBatch) -> DecoderState:
    source_ids = batch.source_ids if isinstance(model, CopyMechanism) else batch.source_ids[..., 0]
    return model.encode(source_ids, batch.source_mask)


def score_batch(model: Seq2Seq, batch: CopyBatch) -> TeacherForcingOutput:
    return model.score_targets(_encode_sources(model, batch), batch.target_ids, batch.target_mask)


def _compute_scoring_tensors(model: Seq2Seq, batch: CopyBatch) -> tuple[Tensor, ...]:
    """Return the padded fields of `ScoringOutput`, with probabilities instead of their logs."""
    output, token_losses, *_ = score_batch(model, batch)
    mask = batch.target_mask
    probabilities = token_losses.new_zeros(mask.shape).masked_scatter(mask, (-token_losses).exp())
    zeros = probabilities.new_zeros(*mask.shape, batch.source_ids.shape[1])
    weights = zeros if output.attention_weights is None else output.attention_weights.float()
    if not isinstance(model, CopyMechanism):
        return probabilities, weights, zeros, zeros[..., 0]
    copy_weights, gate_logits = unpack_copy_output(output)
    return probabilities, weights, copy_weights, gate_logits.sigmoid()


class Ensemble:
    """One or more models whose next-token probabilities are averaged."""

    def __init__(self, models: Sequence[Seq2Seq]) -> None:
        self.models = models

    def _map_batches[ResultT](
        self,
        examples: Sequence[CopyExample],
        process_batch: Callable[[CopyBatch, list[int]], Iterable[ResultT]],
    ) -> list[ResultT]:
        """Call `process_batch` with each batch and the indices of its examples."""
        device = self.models[0].output_bias.device

        def collate_and_process(indices: list[int]) -> Iterable[ResultT]:
            batch = collate_examples([examples[index] for index in indices], device=device)
            return process_batch(batch, indices)

        lengths = compute_padded_lengths(examples)
        return batching.map_in_batches(
            range(len(examples)), lengths, _MAX_INFERENCE_TOKENS, collate_and_process
        )

    @torch.no_grad()
    def score_examples(self, examples: Sequence[CopyExample]) -> list[ScoringOutput]:
        def iter_outputs(batch: CopyBatch, indices: list[int]) -> Iterator[ScoringOutput]:
            model_outputs = [_compute_scoring_tensors(model, batch) for model in self.models]
            means = [torch.stack(tensors).mean(0) for tensors in zip(*model_outputs, strict=True)]
            for index, row in zip(indices, batching.iter_rows(*means), strict=True):
                probabilities, weights, copy_weights, copy_probs = row
                source, target = (slice(len(side) + 1) for side in examples[index])
                yield ScoringOutput(
                    np.log(probabilities[target] + 1e-30),
                    weights[target, source],
                    copy_weights[target, source],
                    copy_probs[target],
                )

        return self._map_batches(examples, iter_outputs)

    @torch.inference_mode()
    def generate_hypotheses(
        self,
        examples: Sequence[CopyExample],
        beam_size: int,
        pruning_threshold: float,
        max_length: int,
        create_processor: Callable[[list[int]], LogitsProcessor],
    ) -> list[list[Hypothesis]]:
        """Run beam search. `create_processor` is given the indices of each batch's examples."""

        def search_batch(batch: CopyBatch, indices: list[int]) -> list[list[Hypothesis]]:
            return beam_search(
                self,
                [_encode_sources(model, batch) for model in self.models],
                torch.full_like(batch.target_ids[:, 0], EOS_TOKEN_ID),
                EOS_TOKEN_ID,
                np.full(len(indices), max_length),
                beam_size,
                pruning_threshold,
                create_processor(indices),
            )

        return self._map_batches(examples, search_batch)

    def step(
        self, token_ids: Tensor, states: list[DecoderState]
    ) -> tuple[Tensor, list[DecoderState]]:
        outputs = [
            model.compute_next_probabilities(token_ids, state)
            for model, state in zip(self.models, states, strict=True)
        ]
        mean = outputs[0][0]
        for model_count, (probabilities, _) in enumerate(outputs[1:], 2):
            mean.lerp_(probabilities, 1 / model_count)
        return mean.log_(), [state for _, state in outputs]

    def reorder_state(
        self, states: list[DecoderState], parent_indices: Tensor
    ) -> list[DecoderState]:
        return [state.select_hypotheses(parent_indices) for state in states]


class HypothesisScorer(NamedTuple):
    """Scores one generated sequence on demand."""

    ensemble: Ensemble
    example: CopyExample
    token_ids: list[int]

    def __call__(self) -> ScoringOutput:
        return self.ensemble.score_examples([self.example._replace(target_ids=self.token_ids)])[0]

    def score_maskings(self, maskings: np.ndarray) -> np.ndarray:
        """Return log-probabilities [count, target] for `maskings` [count, source].

        A masked word is read as unknown, and cannot be copied. The end token is omitted.
        """
        source_ids = np.repeat(self.example.source_ids[None], len(maskings), 0)
        source_ids[~maskings, :2] = UNK_TOKEN_ID
        examples = [CopyExample(rows, self.token_ids) for rows in source_ids]
        return np.array([item.log_probs[:-1] for item in self.ensemble.score_examples(examples)])
