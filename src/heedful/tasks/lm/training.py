"""Training of a language model, with a sampled softmax.

A batch consists of windows of the text in random order, each decoded from a zero state, so it
depends only on the seed and its index. The softmax is over the batch's own tokens, the most
frequent tokens, and a uniform sample of the others, weighted so that the normaliser is unbiased.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from heedful.models.language_model import LanguageModel
from heedful.models.output_layer import init_bias_from_counts
from heedful.serialization.schema import encode_config
from heedful.tasks.lm.data import encode_stream, iter_text_blocks
from heedful.tasks.lm.metrics import compute_perplexity
from heedful.tasks.lm.modeling import LanguageModelConfig
from heedful.tasks.lm.options import LanguageModelTrainOptions
from heedful.tasks.lm.tokenization import load_tokenizer, serialize_tokenizer, train_tokenizer
from heedful.tasks.shared.config import read_previous_config
from heedful.text.subwords import EOS_TOKEN_ID, UNK_TOKEN_ID
from heedful.training.config import FINE_TUNING_LR_FACTOR, OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import PERPLEXITY, Loss, ModelArtifacts, TrainingModule
from heedful.training.weights import get_device, load_weights

logger = logging.getLogger(__name__)

_WINDOW_LENGTH = 40
_BATCH_TOKENS = 24 * _WINDOW_LENGTH
_FREQUENT_TOKEN_COUNT, _CANDIDATE_COUNT, _MIN_SAMPLE_COUNT = 600, 2048, 256  # in the softmax
_VALIDATION_WINDOW_COUNT, _VALIDATION_WINDOW_LENGTH = 16, 800
_TOKENS_PER_MINUTE = 1.5e6  # at a hidden size of 384, on a device of relative speed 1
_MAX_EPOCHS = 30


class WindowBatch(NamedTuple):
    input_ids: Tensor  # [windows, length]
    targets: Tensor  # [windows, length]: indices into `candidate_ids`
    candidate_ids: np.ndarray
    candidate_weights: np.ndarray
    item_count: int


@dataclass(frozen=True)
class CandidateSampler:
    frequent_ids: np.ndarray
    unk_probs: np.ndarray  # [vocabulary]: the probability of replacing each id by the unknown token

    def create_batch(self, windows: np.ndarray, rng: np.random.Generator) -> WindowBatch:
        """`windows` is [windows, length + 1]."""
        is_replaced = rng.random(windows.shape) < self.unk_probs[windows]
        windows = np.where(is_replaced, np.int64(UNK_TOKEN_ID), windows)
        is_required = np.zeros(len(self.unk_probs), bool)
        is_required[self.frequent_ids] = is_required[windows] = True
        other_ids = np.flatnonzero(~is_required)
        sample_count = max(_CANDIDATE_COUNT - is_required.sum(), _MIN_SAMPLE_COUNT)
        sampled_ids = rng.choice(other_ids, min(sample_count, len(other_ids)), replace=False)
        candidate_ids = np.sort(np.append(np.flatnonzero(is_required), sampled_ids))
        sample_weight = len(other_ids) / max(len(sampled_ids), 1)
        weights = np.where(is_required[candidate_ids], 1, sample_weight).astype(np.float32)
        targets = torch.from_numpy(candidate_ids.searchsorted(windows[:, 1:]))
        input_ids = torch.from_numpy(windows[:, :-1])
        return WindowBatch(input_ids, targets, candidate_ids, weights, targets.numel())


class LanguageModelTrainingModule(TrainingModule[WindowBatch]):
    def __init__(self, context: TrainingContext, options: LanguageModelTrainOptions) -> None:
        previous_config = read_previous_config(context, LanguageModelConfig, options)
        blocks = list(iter_text_blocks(context.data_paths))
        if previous_config and context.previous_model:
            tokenizer = load_tokenizer(context.previous_model, previous_config.use_words)
        else:
            word_counts = Counter[str]()
            for block in blocks:
                word_counts.update(block.split())
            tokenizer = train_tokenizer(word_counts, options.use_words)
        token_ids = encode_stream(blocks, tokenizer)
        if context.validation_paths:
            validation_ids = encode_stream(iter_text_blocks(context.validation_paths), tokenizer)
        else:
            token_ids, validation_ids = _split_stream(token_ids)
        config, optimizer_config = _resolve_config(
            context, options, previous_config, len(token_ids)
        )

        self.network: LanguageModel = config.create_network(len(tokenizer))
        counts = np.bincount(token_ids, minlength=len(tokenizer))
        if context.pretrained_model:
            load_weights(lambda: self.network, context.pretrained_model)
        else:
            init_bias_from_counts(self.network.output_bias, counts)
        # If the text has no unknown word, singletons provide the unknown token's training data.
        unk_probs = (counts == 1) * 0.5 * (config.use_words and not counts[UNK_TOKEN_ID])
        frequent_ids = np.argsort(-counts, kind="stable")[:_FREQUENT_TOKEN_COUNT]
        self.sampler = CandidateSampler(frequent_ids, unk_probs)
        self.seed, self.token_ids = context.seed, token_ids
        self.validation_windows = _select_validation_windows(validation_ids)
        fingerprint = DataFingerprint(
            compute_fingerprint([token_ids.data]), compute_fingerprint([validation_ids.data])
        )
        settings, files = {"config": encode_config(config)}, serialize_tokenizer(tokenizer)
        super().__init__(
            ModelArtifacts(self.network, fingerprint, settings, files),
            optimizer_config,
            PERPLEXITY,
            steps_per_epoch=len(token_ids) // optimizer_config.batch_size,
        )

    def iter_batches(self, start_step: int) -> Iterator[WindowBatch]:
        token_count = len(self.token_ids)
        length = min(_WINDOW_LENGTH, token_count - 1)
        window_count = (token_count - 1) // length
        row_count = max(self.optimizer_config.batch_size // _WINDOW_LENGTH, 1)
        batch_count = max(window_count // row_count, 1)
        for epoch in count(start_step // batch_count):
            rng = np.random.default_rng([self.seed, epoch])
            starts = rng.permutation(window_count)[: batch_count * row_count] * length
            starts += rng.integers(token_count)
            for batch_index in range(max(start_step - epoch * batch_count, 0), batch_count):
                positions = starts[batch_index::batch_count, None] + np.arange(length + 1)
                yield self.sampler.create_batch(
                    self.token_ids.take(positions, mode="wrap"),
                    np.random.default_rng([self.seed, epoch, batch_index]),
                )

    def compute_loss(self, batch: WindowBatch) -> Loss:
        device = batch.input_ids.device
        losses = self.network.compute_sampled_losses(
            batch.input_ids,
            batch.targets,
            torch.as_tensor(batch.candidate_ids, device=device),
            torch.as_tensor(batch.candidate_weights, device=device),
        )
        return Loss(losses.sum())

    def compute_validation_metrics(self) -> dict[str, float]:
        windows = self.validation_windows.to(get_device(self.network))
        loss, uncached_loss = self.network.fit_cache(windows[:, :-1], windows[:, 1:])
        return {
            "perplexity": compute_perplexity(loss),
            "uncached": compute_perplexity(uncached_loss),
        }


def _resolve_config(
    context: TrainingContext,
    options: LanguageModelTrainOptions,
    previous_config: LanguageModelConfig | None,
    token_count: int,
) -> tuple[LanguageModelConfig, OptimizerConfig]:
    """Choose the unspecified hyperparameters from the amount of text and the budget."""
    budget_tokens = float(token_count * _MAX_EPOCHS)
    if context.minutes:
        throughput = _TOKENS_PER_MINUTE * context.device_context.estimate_speed()
        budget_tokens = min(throughput * context.minutes, 3 * budget_tokens)
    elif context.steps:
        budget_tokens = min(budget_tokens, 5e6)
    architecture = previous_config or options
    size_index = np.searchsorted([5e5, 3e6, 2e7, 6e7], min(budget_tokens, 40 * token_count))
    hidden_size = architecture.hidden_size or (128, 256, 384, 512, 768)[size_index]
    epoch_count = budget_tokens / token_count * min(384 / hidden_size, 1.5)
    dropout = float(np.interp(np.log2(epoch_count), [0, 2, 3, 4, 5], [0, 0.1, 0.2, 0.3, 0.4]))
    learning_rate = 4e-3 * (384 / max(hidden_size, 128)) ** 0.5
    if context.pretrained_model:
        learning_rate *= FINE_TUNING_LR_FACTOR
    optimizer_config = context.resolve_optimizer_config(
        OptimizerConfig(learning_rate, _BATCH_TOKENS, weight_decay=0.1 if epoch_count > 2 else 0.0)
    )
    if previous_config and context.resume_checkpoint:
        return previous_config, optimizer_config
    config = LanguageModelConfig(
        hidden_size, options.resolve_dropout(dropout), architecture.rnn_type, architecture.use_words
    )
    return config, optimizer_config


def _split_stream(token_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hold out the end of the text, from the start of a line if one is near."""
    length = min(len(token_ids) // 20, _VALIDATION_WINDOW_COUNT * _VALIDATION_WINDOW_LENGTH)
    if length < 10:
        logger.warning("too little text to hold any out: validating on the training text")
        return token_ids, token_ids
    line_offset = int((token_ids[-length : -length // 2] == EOS_TOKEN_ID).argmax())
    boundary = len(token_ids) - length + line_offset
    return token_ids[: boundary + 1], token_ids[boundary:]


def _select_validation_windows(token_ids: np.ndarray) -> Tensor:
    """Return evenly spaced windows [windows, length + 1]."""
    target_count = len(token_ids) - 1
    length = min(_VALIDATION_WINDOW_LENGTH, target_count)
    window_count = min(target_count // length, _VALIDATION_WINDOW_COUNT)
    starts = np.linspace(0, target_count - length, window_count).astype(int)
    return torch.from_numpy(token_ids[starts[:, None] + np.arange(length + 1)]).long()
