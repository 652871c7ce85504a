"""Fit the match pointer on validation pairs, which the translation model has not seen."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from heedful.models.seq2seq import Seq2Seq
from heedful.tasks.translate.batches import PairDataset
from heedful.training.batching import batch_by_length
from heedful.training.optimizer import apply_adamw
from heedful.translation.match_pointer import (
    FEATURE_COUNT,
    LOG_PROB_FEATURE,
    MatchBatch,
    MatchPointer,
)
from heedful.translation.retrieval import Match, MatchIndex

logger = logging.getLogger(__name__)

_HIDDEN_SIZE = 24
_STEP_COUNT = 300
_CHUNK_COUNT = 12  # the last two only measure the gain
_LEARNING_RATE = 0.03
_MIN_RELATIVE_GAIN = 0.1  # in the loss; less does not justify decoding 1.7 times more slowly
_MAX_PAIR_COUNT = 1000


class _Examples(NamedTuple):
    features: Tensor  # [positions, FEATURE_COUNT]
    token_indices: Tensor  # [positions]: the target token that each position is a candidate for
    is_correct: Tensor  # [positions]
    probabilities: Tensor  # [target tokens]: of the correct token, by the model alone


def fit_pointer(model: Seq2Seq, dataset: PairDataset, index: MatchIndex) -> MatchPointer | None:
    """Return None if the matches in `index` do not help to predict the pairs of `dataset`."""
    corpus, matches = dataset.corpus, []
    for pair in range(min(len(corpus), _MAX_PAIR_COUNT)):
        source = corpus.tokens[corpus.starts[2 * pair] : corpus.starts[2 * pair + 1]].tolist()
        # An identical source would be a training pair, on which the model is overconfident.
        matches.append([match for match in index.find_matches(source) if match.similarity < 1])
    features, pairs, token_indices, is_correct, probabilities = map(
        np.concatenate, zip(*_iter_steps(model, dataset, matches), strict=True)
    )
    chunks = []
    for chunk in range(_CHUNK_COUNT):
        is_token = pairs % _CHUNK_COUNT == chunk
        is_position = is_token[token_indices]
        new_indices = (is_token.cumsum() - 1)[token_indices[is_position]]
        arrays = (
            features[is_position],
            new_indices,
            is_correct[is_position],
            probabilities[is_token],
        )
        chunks.append(_Examples(*map(torch.from_numpy, arrays)))
    with torch.enable_grad():
        parameters = _train_parameters(chunks[:-2])
    loss = sum(_compute_loss(parameters, chunk).item() for chunk in chunks[-2:])
    model_loss = -sum((chunk.probabilities + 1e-9).log().sum().item() for chunk in chunks[-2:])
    if loss > (1 - _MIN_RELATIVE_GAIN) * model_loss:
        return None
    logger.info("fuzzy matches lower the validation loss by %.0f%%", 100 * (1 - loss / model_loss))
    return MatchPointer(*(parameter.detach().numpy() for parameter in parameters))


@torch.no_grad()
def _iter_steps(
    model: Seq2Seq, dataset: PairDataset, matches: Sequence[Sequence[Match]]
) -> Iterator[tuple[np.ndarray, ...]]:
    """Present each prefix of each reference as the search presents a hypothesis."""
    device, token_count = model.output_bias.device, 0
    for pairs in batch_by_length(dataset.compute_padded_lengths()[: len(matches)], 2500):
        batch = dataset.create_batch(pairs)
        state = model.encode(batch.source_ids.to(device), batch.source_mask.to(device))
        states = model.decode(batch.target_ids.roll(1, 1).to(device), state).features
        sources = [
            ids[mask][:-1].tolist()
            for ids, mask in zip(batch.source_ids, batch.source_mask, strict=True)
        ]
        match_batch = MatchBatch.from_matches(sources, [matches[pair] for pair in pairs])
        targets, mask = batch.target_ids.numpy(), batch.target_mask.numpy()
        for step in range(mask.sum(1).max()):
            rows = np.flatnonzero(mask[:, step])
            log_probs = (
                model.compute_logits(states[rows, step]).float().log_softmax(-1).cpu().numpy()
            )
            positions = match_batch.find_positions(log_probs, rows, targets[rows, :step])
            labels = targets[rows, step]
            yield (
                positions.features,
                pairs[rows],
                positions.rows + token_count,
                positions.token_ids == labels[positions.rows],
                np.exp(log_probs[np.arange(len(rows)), labels]),
            )
            token_count += len(rows)


def _compute_loss(parameters: Sequence[Tensor], examples: _Examples) -> Tensor:
    pointer = MatchPointer(*cast(Sequence[np.ndarray], parameters))
    scores = cast(Tensor, pointer.compute_scores(cast(np.ndarray, examples.features)))
    weights, indices = scores.clamp(max=30).exp(), examples.token_indices
    totals = torch.ones_like(examples.probabilities).index_add(0, indices, weights)
    correct = examples.probabilities.index_add(0, indices, weights * examples.is_correct)
    return (totals.log() - (correct + 1e-9).log()).sum()


def _train_parameters(chunks: Sequence[_Examples]) -> list[Tensor]:
    """Start from a pointer that only rescales the model's probabilities."""
    generator = torch.Generator().manual_seed(0)
    parameters = [
        torch.randn(FEATURE_COUNT, _HIDDEN_SIZE, generator=generator) * 0.2,
        torch.zeros(_HIDDEN_SIZE),
        torch.randn(_HIDDEN_SIZE, generator=generator) * 0.1,
        torch.eye(FEATURE_COUNT)[LOG_PROB_FEATURE] * 3,
        torch.tensor([-2.0]),
    ]
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    steps = [torch.zeros(()) for _ in parameters]
    for step in range(_STEP_COUNT):
        inputs = [parameter.detach().requires_grad_() for parameter in parameters]
        gradients = torch.autograd.grad(_compute_loss(inputs, chunks[step % len(chunks)]), inputs)
        learning_rate = _LEARNING_RATE * (1 - step / _STEP_COUNT)
        apply_adamw(parameters, list(gradients), means, squares, steps, learning_rate, 0.05)
    return parameters
