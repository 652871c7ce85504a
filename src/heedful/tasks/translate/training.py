"""What a translator minimises, and how it is validated."""

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from heedful.attention import agreement
from heedful.models.output_layer import SAMPLED_VOCAB_SIZE
from heedful.models.seq2seq import TeacherForcingOutput, select_unpadded
from heedful.serialization.model_directory import serialize_arrays
from heedful.tasks.translate.batches import PairDataset, TranslationBatch
from heedful.tasks.translate.config import Direction, TranslateConfig
from heedful.tasks.translate.languages import POINTER_FILE, get_match_file_name
from heedful.tasks.translate.modeling import TranslationNetwork
from heedful.tasks.translate.pointer_fitting import fit_pointer
from heedful.text.subwords import EOS_TOKEN_ID
from heedful.training.batching import batch_by_length, interleave_batches
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.module import ACCURACY, Loss, ModelArtifacts, TrainingModule, TrainingPhase
from heedful.training.weights import get_device
from heedful.translation.memory import TranslationMemory

_ATTENTION_LOSS_WEIGHT = 0.1
_POSTERIOR_LOSS_WEIGHT = 0.2
_MAX_VALIDATION_PAIRS = 1000
_MAX_PRETRAINED_VALIDATION_PAIRS = 100
_MIN_POINTER_TOKENS = 2000  # of validation targets
_MIN_POINTER_MINUTES = 1.5
_FULL_SOFTMAX_PHASE = TrainingPhase(0.85)
_FERTILITY_PHASE = TrainingPhase(0.7)  # Cohn et al.: it helps only a model that has converged


class TranslateTrainingModule(TrainingModule[TranslationBatch]):
    def __init__(
        self,
        artifacts: ModelArtifacts,
        network: TranslationNetwork,
        config: TranslateConfig,
        optimizer_config: OptimizerConfig,
        datasets: Mapping[Direction, PairDataset],
        validation_datasets: Mapping[Direction, PairDataset],
        context: TrainingContext,
        memories: Mapping[Direction, TranslationMemory],
    ) -> None:
        token_count = sum(int(data.compute_padded_lengths().sum()) for data in datasets.values())
        # The output layer is half the arithmetic, unless the vocabulary is small.
        self.samples_vocabulary = (
            bool(context.minutes)
            and context.device_context.device.type == "cpu"
            and len(next(iter(network.models.values())).output_bias) >= 2 * SAMPLED_VOCAB_SIZE
            and not (config.label_smoothing or network.fertility)
        )
        last_phase = _FERTILITY_PHASE if network.fertility else _FULL_SOFTMAX_PHASE
        has_phases = network.fertility or self.samples_vocabulary
        super().__init__(
            artifacts,
            optimizer_config,
            ACCURACY,
            steps_per_epoch=token_count // optimizer_config.batch_size,
            phases=[TrainingPhase(), last_phase] if has_phases else [TrainingPhase()],
        )
        self.network, self.config, self.seed = network, config, context.seed
        self.datasets, self.validation_datasets = list(datasets.values()), validation_datasets

        self.memory = memories.get((0, 1)) if len(network.models) == 1 else None
        validation_corpus = next(iter(validation_datasets.values())).corpus
        has_enough_pairs = validation_corpus.get_lengths()[:, 1].sum() >= _MIN_POINTER_TOKENS
        has_time = (context.minutes or math.inf) >= _MIN_POINTER_MINUTES
        self.fits_pointer = bool(self.memory) and has_enough_pairs and has_time

    def estimate_final_seconds(self) -> float:
        seconds = 3 + len(self.datasets[0].corpus.tokens) / 2e6
        if self.config.base_model:
            seconds += len(self.validation_datasets[0, 1].corpus.tokens) / 2000
        return self.fits_pointer * seconds

    def create_final_files(self) -> dict[str, bytes]:
        """Return the index of fuzzy matches and their pointer, if matches help on this text."""
        if not self.memory or not (self.fits_pointer or POINTER_FILE in self.artifacts.files):
            return {}
        index, files = self.datasets[0].create_match_index(), {}
        model, dataset = self.network.models[0, 1], self.validation_datasets[0, 1]
        if self.fits_pointer and (pointer := fit_pointer(model, dataset, index)):
            files[POINTER_FILE] = serialize_arrays(pointer.to_arrays())
        if files or POINTER_FILE in self.artifacts.files:
            name = get_match_file_name(len(self.memory.indexes) - 1)
            files[name] = serialize_arrays(index.to_arrays())
        return files

    def iter_batches(self, start_step: int) -> Iterator[TranslationBatch]:
        def create_stream(index: int, skip: int) -> Iterator[TranslationBatch]:
            return self.datasets[index].iter_batches(
                self.optimizer_config.batch_size, self.seed + index, skip
            )

        return interleave_batches(create_stream, len(self.datasets), start_step)

    def compute_loss(self, batch: TranslationBatch) -> Loss:
        config, model = self.config, self.network.models[batch.direction]
        model.samples_vocabulary = self.samples_vocabulary and not self.phase_index
        state = model.encode(batch.source_ids, batch.source_mask)
        output = model.score_targets(
            state, batch.target_ids, batch.target_mask, config.label_smoothing
        )
        total, weights = output.loss, output.decoder_output.attention_weights
        if config.guided_alignment:
            total = total + _compute_alignment_loss(output, batch)
        fertility = self.network.fertility if self.phase_index else None
        if weights is not None and (fertility or "symmetry" in config.biases):
            is_source_token = batch.source_ids != EOS_TOKEN_ID
            is_target_token = batch.target_ids != EOS_TOKEN_ID
            weights = weights.float() * is_target_token[..., None] * is_source_token[:, None]
            if fertility:
                values = state.memories[-1].values
                total = total + fertility(weights, values, is_source_token).sum()
            if "symmetry" in config.biases:
                total = total + self._compute_symmetry_loss(batch, weights)
        return Loss(total, output.token_losses.detach().sum())

    def _compute_symmetry_loss(self, batch: TranslationBatch, weights: Tensor) -> Tensor:
        """Return the loss of the reverse direction, less the agreement of the two attentions."""
        model = self.network.models[batch.direction[1], batch.direction[0]]
        state = model.encode(batch.target_ids, batch.target_mask)
        output = model.score_targets(
            state, batch.source_ids, batch.source_mask, self.config.label_smoothing
        )
        reverse_weights = output.decoder_output.attention_weights
        assert reverse_weights is not None
        return output.loss - agreement(weights, reverse_weights.float()).sum()

    def compute_validation_metrics(self) -> dict[str, float]:
        """Return the percentage of correctly predicted next tokens, and their perplexity."""
        device = get_device(self.network)
        correct_count = total_loss = token_count = 0.0
        max_pairs = max(_MAX_VALIDATION_PAIRS // len(self.validation_datasets), 200)
        max_pairs = _MAX_PRETRAINED_VALIDATION_PAIRS if self.config.base_model else max_pairs
        for direction, dataset in self.validation_datasets.items():
            model, lengths = self.network.models[direction], dataset.compute_padded_lengths()
            stride = -(-len(lengths) // max_pairs)
            for pair_indices in batch_by_length(lengths[::stride], 2500):
                batch = dataset.create_batch(pair_indices * stride)
                source_ids, source_mask, target_ids, target_mask = (
                    item.to(device) for item in batch[:4]
                )
                output = model.decode(target_ids.roll(1, 1), model.encode(source_ids, source_mask))
                logits = model.compute_logits(select_unpadded(output.features, target_mask)).float()
                labels = target_ids[target_mask, None]
                correct_count += (
                    (logits.gather(1, labels) >= logits.amax(1, keepdim=True)).sum().item()
                )
                total_loss -= torch.log_softmax(logits, 1).gather(1, labels).sum().item()
                token_count += len(labels)
        return {
            "accuracy": 100 * correct_count / token_count,
            "perplexity": math.exp(min(total_loss / token_count, 700)),
        }


def _compute_alignment_loss(output: TeacherForcingOutput, batch: TranslationBatch) -> Tensor:
    """Cross-entropy with the aligner's links. In the posterior, no link means the end token."""

    def compute_cross_entropy(
        weights: Tensor | None, mask: Tensor, token_weights: Tensor
    ) -> Tensor:
        assert weights is not None
        return -(((weights.float() * mask).sum(-1) + 1e-4).log() * token_weights).sum()

    attention, posterior = output.decoder_output.attention_weights, output.posterior_attention
    total = _ATTENTION_LOSS_WEIGHT * compute_cross_entropy(
        attention, batch.links, batch.link_probabilities
    )
    if posterior is None:
        return total
    is_end = (batch.source_mask & (batch.source_ids == EOS_TOKEN_ID))[:, None]
    null_probabilities = (1 - batch.link_probabilities) * batch.target_mask
    linked_loss = compute_cross_entropy(posterior, batch.links, batch.link_probabilities)
    return total + _POSTERIOR_LOSS_WEIGHT * (
        linked_loss + compute_cross_entropy(posterior, is_end, null_probabilities)
    )
