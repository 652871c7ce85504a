"""Training of an `Ensemble`. Each model has its own examples, and updates are round-robin."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from heedful.models.output_layer import init_bias_from_counts
from heedful.models.seq2seq import Seq2Seq
from heedful.tasks.shared.copy_vocabulary import CopyExample
from heedful.tasks.shared.pointer_generator import (
    CopyBatch,
    Ensemble,
    collate_examples,
    compute_padded_lengths,
    score_batch,
)
from heedful.text.subwords import EOS_TOKEN_ID
from heedful.training import batching
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.module import Loss, ModelArtifacts, SelectionMetric, TrainingModule

_MIN_STEPS_PER_EPOCH, _MIN_BATCH_TOKENS = 50, 300  # these shrink the default batch on little data


class EnsembleTrainingModule(TrainingModule[CopyBatch]):
    def __init__(
        self,
        context: TrainingContext,
        artifacts: ModelArtifacts,
        default_optimizer: OptimizerConfig,
        training_sets: Sequence[tuple[Seq2Seq, Sequence[CopyExample]]],
        validation_sets: Sequence[tuple[Ensemble, Sequence[CopyExample]]],
    ) -> None:
        """`training_sets` pairs each model in `artifacts.network` with its examples."""
        self.seed = context.seed
        self.training_sets, self.validation_sets = training_sets, validation_sets
        self.lengths = [compute_padded_lengths(examples) for _, examples in training_sets]
        token_count = sum(int(lengths.sum()) for lengths in self.lengths)
        max_tokens = max(token_count // _MIN_STEPS_PER_EPOCH, _MIN_BATCH_TOKENS)
        optimizer_config = context.resolve_optimizer_config(
            replace(default_optimizer, batch_size=min(default_optimizer.batch_size, max_tokens))
        )
        for model, examples in training_sets:
            vocab_size = len(model.output_bias)
            target_ids = [token for _, target in examples for token in (*target, EOS_TOKEN_ID)]
            counts = np.bincount(target_ids, minlength=vocab_size)[:vocab_size]
            init_bias_from_counts(model.output_bias, counts)
        super().__init__(
            artifacts,
            optimizer_config,
            SelectionMetric("likelihood"),
            steps_per_epoch=token_count // optimizer_config.batch_size,
        )

    def iter_batches(self, start_step: int) -> Iterator[CopyBatch]:
        return batching.interleave_batches(self._iter_model_batches, len(self.lengths), start_step)

    def _iter_model_batches(self, model_index: int, skip: int) -> Iterator[CopyBatch]:
        _, examples = self.training_sets[model_index]
        max_tokens, seed = self.optimizer_config.batch_size, self.seed + model_index
        lengths = self.lengths[model_index]
        for indices, _ in batching.iter_shuffled_batches(lengths, max_tokens, seed, skip):
            yield collate_examples([examples[index] for index in indices], model_index)

    def compute_loss(self, batch: CopyBatch) -> Loss:
        output = score_batch(self.training_sets[batch.model_index][0], batch)
        return Loss(output.loss, output.token_losses.detach().sum())

    def compute_validation_metrics(self) -> dict[str, float]:
        """Return the mean probability of the target tokens as a percentage, and the perplexity."""
        log_probs = np.concatenate(
            [
                output.log_probs
                for ensemble, examples in self.validation_sets
                for output in ensemble.score_examples(examples)
            ]
        )
        return {
            "likelihood": 100 * float(np.exp(log_probs).mean()),
            "perplexity": math.exp(-log_probs.mean()),
        }
