"""Training an algorithm learner on a generated problem or on files of sequences."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from heedful.attention import hard
from heedful.errors import UsageError
from heedful.serialization.schema import encode_config
from heedful.tasks.algorithm.codec import ItemCodec
from heedful.tasks.algorithm.curriculum import CurriculumState, create_pair_sampler
from heedful.tasks.algorithm.data import find_problem_name, read_sequence_pairs
from heedful.tasks.algorithm.modeling import CURRICULUM_BUFFER, AlgorithmConfig, create_network
from heedful.tasks.algorithm.networks import Targets
from heedful.tasks.algorithm.options import DEFAULT_HIDDEN_SIZES, AlgorithmTrainOptions
from heedful.tasks.algorithm.predictor import AlgorithmPredictor
from heedful.tasks.algorithm.problems import POP_ITEM, PROBLEMS, PairGenerator, SequencePair
from heedful.tasks.shared.config import read_previous_config
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.examples import IndexBatch
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import Loss, ModelArtifacts, SelectionMetric, TrainingModule
from heedful.training.splitting import split_train_validation
from heedful.training.weights import get_device

_BATCH_SIZE, _VARIATIONAL_BATCH_ROWS = 32, 64
_LEARNING_RATES = {"ntm": 8e-3, "ham": 6e-3, "dham": 6e-3, "lstm": 4e-3, "attention": 4e-3}
_MAX_VALIDATION_PAIRS = 500
_MIN_TARGET_PROBABILITY = 0.4  # for an output that was sampled from the posterior to count as right
# REINFORCE. The baseline of a rollout is the mean return of the rollouts of the same input.
_ROLLOUT_COUNT = 4
_DISCOUNT = 0.97
_POLICY_LOSS_WEIGHT = 10
_ENTROPY_COEFFICIENT = 0.05  # at the start of a curriculum level
_ENTROPY_DECAY_STEPS = 1000  # in which the coefficient falls by a factor of e


class _Dataset(NamedTuple):
    pairs: list[SequencePair]  # all of a file's, or a sample of a problem's
    validation_pairs: list[SequencePair]
    sample_pair: PairGenerator
    max_length: int


def _read_dataset(context: TrainingContext) -> _Dataset:
    pairs = read_sequence_pairs(context.data_paths)
    training_pairs, validation_pairs = split_train_validation(
        context, pairs, read_sequence_pairs, repr, _MAX_VALIDATION_PAIRS
    )
    max_length = max(len(inputs) for inputs, _ in training_pairs)
    return _Dataset(pairs, validation_pairs, create_pair_sampler(training_pairs), max_length)


def _generate_dataset(
    context: TrainingContext, problem_name: str, max_length: int | None
) -> _Dataset:
    """Half of the generated validation inputs are longer than any in training."""
    problem, rng = PROBLEMS[problem_name], Random(0)
    max_length = max_length or problem.default_length
    pairs = [problem.generate_pair(rng, max(max_length, 8)) for _ in range(300)]
    if context.validation_paths:
        validation_pairs = read_sequence_pairs(context.validation_paths)
    else:
        lengths = [max_length] * 100 + [min(2 * max_length, 256)] * 100
        validation_pairs = [problem.generate_pair(rng, length) for length in lengths]
    return _Dataset(pairs, validation_pairs, problem.generate_pair, max_length)


def _create_config(
    options: AlgorithmTrainOptions, problem_name: str | None, dataset: _Dataset
) -> AlgorithmConfig:
    default = PROBLEMS[problem_name].default_architecture if problem_name else "attention"
    architecture = options.architecture or default
    if options.hard_attention_estimator and architecture != "ham":
        raise UsageError(
            f"{options.format_value('hard_attention_estimator')} requires"
            f" {options.format_name('architecture', 'ham')}, not {architecture}"
        )
    input_sequences, output_sequences = zip(*dataset.pairs, *dataset.validation_pairs, strict=True)
    return AlgorithmConfig(
        architecture=architecture,
        hidden_size=options.hidden_size or DEFAULT_HIDDEN_SIZES[architecture],
        problem_name=problem_name,
        max_length=dataset.max_length,
        max_length_ratio=max(len(outputs) / len(inputs) for inputs, outputs in dataset.pairs),
        hard_attention_estimator=options.hard_attention_estimator,
        input_codec=ItemCodec.from_sequences(input_sequences),
        output_codec=ItemCodec.from_sequences(output_sequences),
    )


class AlgorithmTrainingModule(TrainingModule[IndexBatch]):
    """A batch has only example numbers, which seed the pairs that `compute_loss` samples."""

    def __init__(self, context: TrainingContext, options: AlgorithmTrainOptions) -> None:
        previous_config = read_previous_config(context, AlgorithmConfig, options)
        if problem_name := find_problem_name(context.data_paths, options.max_length):
            max_length = (previous_config or options).max_length
            self.dataset = _generate_dataset(context, problem_name, max_length)
        else:
            self.dataset = _read_dataset(context)
        config = previous_config or _create_config(options, problem_name, self.dataset)
        self.config, self.network, self.seed = config, create_network(config), context.seed

        is_hard = config.architecture == "ham"
        self.is_variational = is_hard and config.hard_attention_estimator != "reinforce"
        has_latent_accesses = config.is_online or config.accesses_per_output > 1
        self.uses_reinforce = is_hard and (not self.is_variational or has_latent_accesses)
        self.rollout_count = _ROLLOUT_COUNT if self.uses_reinforce else 1
        batch_size = _BATCH_SIZE
        if self.is_variational:
            batch_size = _VARIATIONAL_BATCH_ROWS // self.rollout_count
        fingerprint = DataFingerprint(
            compute_fingerprint([problem_name or repr(self.dataset.pairs)])
        )
        super().__init__(
            ModelArtifacts(self.network, fingerprint, {"config": encode_config(config)}),
            context.resolve_optimizer_config(
                OptimizerConfig(_LEARNING_RATES[config.architecture], batch_size, use_muon=True)
            ),
            SelectionMetric("bits_and_sequences"),
            steps_per_epoch=400,
            min_steps=6000,
            unit="sequences",
        )

    def iter_batches(self, start_step: int) -> Iterator[IndexBatch]:
        batch_size = self.optimizer_config.batch_size
        for step in count(start_step):
            yield IndexBatch(torch.arange(batch_size) + batch_size * step, batch_size)

    def compute_loss(self, batch: IndexBatch) -> Loss:
        curriculum_buffer = self.network.get_buffer(CURRICULUM_BUFFER)
        curriculum, first_index = (
            CurriculumState(*curriculum_buffer.tolist()),
            int(batch.indices[0]),
        )
        step_rng = Random(f"{self.seed} {first_index // batch.item_count}")  # the same on each rank
        min_length, max_length = curriculum.sample_length_range(self.config, step_rng)
        shard_rng = Random(f"{self.seed} {first_index}")
        pairs = [
            self.dataset.sample_pair(shard_rng, shard_rng.randint(min_length, max_length))
            for _ in range(len(batch.indices))
        ]
        inputs, input_mask, targets = self._collate_pairs(pairs)
        extra_arguments = [targets] if self.is_variational else []
        with torch.autocast(inputs.device.type, enabled=False):
            output = self.network(inputs, input_mask, targets.bits.shape[1], *extra_arguments)

        batch_accuracy = None
        if max_length == curriculum.get_max_length(self.config):
            is_correct = ((output.logits > 0) == targets.bits).all(-1)
            if self.is_variational:
                is_correct &= output.target_probabilities > _MIN_TARGET_PROBABILITY
            batch_accuracy = (is_correct | ~targets.mask).all(-1).float().mean().item()
        curriculum_buffer.copy_(torch.tensor(curriculum.advance_step(self.config, batch_accuracy)))

        bit_losses = functional.binary_cross_entropy_with_logits(
            output.logits, targets.bits, reduction="none"
        )
        loss = (bit_losses.sum(-1) * targets.mask).sum() / self.rollout_count
        if output.policy is None:
            return Loss(loss)
        log_probs, entropies = (
            values.unflatten(1, (targets.bits.shape[1], -1)) for values in output.policy
        )
        is_from_posterior = torch.zeros_like(log_probs, dtype=torch.bool)
        is_from_posterior[..., -1] = targets.mask & self.is_variational
        loss = loss - (log_probs * is_from_posterior).sum() / self.rollout_count
        if not self.uses_reinforce:
            return Loss(loss)
        if self.is_variational:
            rewards = output.target_probabilities
        else:
            rewards = (-bit_losses.detach()).exp().mean(-1)
        policy_loss = _compute_policy_loss(
            (log_probs * ~is_from_posterior).sum(-1),
            (entropies * ~is_from_posterior).sum(-1),
            rewards,
            targets.mask,
            _ENTROPY_COEFFICIENT * math.exp(-curriculum.steps_at_level / _ENTROPY_DECAY_STEPS),
        )
        return Loss(loss + policy_loss, loss.detach())

    def compute_validation_metrics(self) -> dict[str, float]:
        predictor = AlgorithmPredictor(self.config, self.network)
        metrics = predictor.compute_metrics(self.dataset.validation_pairs)
        mean_accuracy = (metrics.accuracy + (100 - metrics.bits_wrong)) / 2
        return {"bits_and_sequences": mean_accuracy, "accuracy": metrics.accuracy}

    def _collate_pairs(self, pairs: Sequence[SequencePair]) -> tuple[Tensor, Tensor, Targets]:
        """Return the inputs, their mask and the targets, with a row for each rollout."""
        input_sequences, output_sequences = zip(*pairs, strict=True)
        input_codec, output_codec = self.config.input_codec, self.config.output_codec
        inputs, input_mask = map(torch.from_numpy, input_codec.encode_batch(input_sequences))
        outputs, output_mask = map(torch.from_numpy, output_codec.encode_batch(output_sequences, 1))
        bits = outputs[..., : output_codec.bit_count]
        if self.config.is_online:  # the outputs are at the steps of the pops
            is_scored = torch.zeros_like(input_mask)
            is_pop = [item == POP_ITEM for items in input_sequences for item in items]
            is_scored[input_mask] = torch.tensor(is_pop)
            bits = bits.take_along_dim((is_scored.cumsum(1) - 1).clamp_min(0)[..., None], 1)
        else:  # one step with the end bit follows the outputs
            bits[..., 0] = ~output_mask
            is_scored = functional.pad(output_mask[:, :-1], (1, 0), value=True)
        inputs, input_mask, bits, is_scored = (
            tensor.to(get_device(self.network)).repeat_interleave(self.rollout_count, 0)
            for tensor in (inputs, input_mask, bits, is_scored)
        )
        return inputs, input_mask, Targets(bits, is_scored)


def _compute_policy_loss(
    log_probs: Tensor, entropies: Tensor, rewards: Tensor, mask: Tensor, entropy_coefficient: float
) -> Tensor:
    """Return REINFORCE's loss for the accesses before each output. All are [rollouts, steps]."""
    returns = hard.compute_returns(rewards * mask, _DISCOUNT).unflatten(0, (-1, _ROLLOUT_COUNT))
    advantages = (returns - returns.mean(1, keepdim=True)).flatten(0, 1)
    precedes_reward = mask.flip(1).cumsum(1).flip(1) > 0
    objective = (advantages * log_probs + entropy_coefficient * entropies) * precedes_reward
    return -_POLICY_LOSS_WEIGHT * objective.sum() / _ROLLOUT_COUNT
