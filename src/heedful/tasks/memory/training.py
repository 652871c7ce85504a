"""Training a memory network on questions about stories."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful.serialization.schema import encode_config
from heedful.tasks.memory.batch import StoryCollator
from heedful.tasks.memory.data import MAX_SENTENCES, StoryExample, read_examples, tokenize_sentence
from heedful.tasks.memory.modeling import RESTART_BUFFER, MemoryConfig, create_network
from heedful.tasks.memory.options import DEFAULT_HIDDEN_SIZES, MemoryTrainOptions
from heedful.tasks.memory.predictor import VOCABULARY_FILE, MemoryQuestionAnswerer, load_vocabulary
from heedful.tasks.memory.published_models import MEMORY_SIZE
from heedful.tasks.shared.config import read_previous_config
from heedful.text.vocabulary import Vocabulary
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.examples import ExampleTrainingModule
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ACCURACY, ModelArtifacts, TrainingPhase
from heedful.training.splitting import split_train_validation
from heedful.training.weights import get_device

_DEFAULT_DROPOUT = 0.1
_MIN_BATCH_SENTENCES, _MAX_BATCH_SENTENCES = 200, 900
# For memn2n only. The linear start ends at whichever limit comes first.
_EMPTY_MEMORY_RATE = 0.1
_LINEAR_START_FRACTION, _LINEAR_START_EPOCHS = 0.45, 50


class MemoryTrainingModule(ExampleTrainingModule[StoryExample]):
    def __init__(self, context: TrainingContext, options: MemoryTrainOptions) -> None:
        config = read_previous_config(context, MemoryConfig, options) or MemoryConfig(
            architecture=options.architecture,
            hidden_size=options.hidden_size or DEFAULT_HIDDEN_SIZES[options.architecture],
            dropout=options.resolve_dropout(_DEFAULT_DROPOUT),
        )
        examples = read_examples(context.data_paths, "train")
        sentences = dict.fromkeys(
            sentence for example in examples for sentence in (*example.story, example.question)
        )
        checkpoint = context.resume_checkpoint
        vocabulary = (
            load_vocabulary(checkpoint) if checkpoint else _fit_vocabulary(sentences, examples)
        )
        fingerprint = DataFingerprint(
            inputs=compute_fingerprint(sentences),
            labels=compute_fingerprint(
                "\n".join([*example.story, example.question, example.answer, ""])
                for example in examples
            ),
        )
        examples, self.validation_examples = split_train_validation(
            context,
            examples,
            partial(read_examples, split="valid"),
            lambda example: repr((example.file_name, example.story[:2])),
        )
        self.network = create_network(config, len(vocabulary))
        self.predictor = MemoryQuestionAnswerer(self.network, StoryCollator(vocabulary))
        self.is_memn2n = config.architecture == "memn2n"

        # The constant limits the size of a batch of short stories, which are often of one kind.
        max_length = MAX_SENTENCES if config.architecture == "pointer" else MEMORY_SIZE
        lengths = [min(len(example.story), max_length) // 4 * 4 + 10 for example in examples]
        batch_size = min(max(sum(lengths) // 30, _MIN_BATCH_SENTENCES), _MAX_BATCH_SENTENCES)
        learning_rate, weight_decay = (4e-3, 0.05) if self.is_memn2n else (6e-3, 0.1)
        optimizer_config = context.resolve_optimizer_config(
            OptimizerConfig(learning_rate, batch_size, weight_decay)
        )
        epoch_steps = sum(lengths) // optimizer_config.batch_size
        phases = [TrainingPhase()]
        if self.is_memn2n:
            phases.append(TrainingPhase(_LINEAR_START_FRACTION, _LINEAR_START_EPOCHS * epoch_steps))
        settings, files = (
            {"config": encode_config(config)},
            {VOCABULARY_FILE: vocabulary.to_bytes()},
        )
        super().__init__(
            ModelArtifacts(self.network, fingerprint, settings, files),
            optimizer_config,
            ACCURACY,
            steps_per_epoch=3 * epoch_steps,
            min_steps=(_LINEAR_START_EPOCHS + 10) * epoch_steps,
            unit="questions",
            phases=phases,
        )
        self.set_examples(examples, context.seed, lengths)

    def compute_example_loss(self, examples: list[StoryExample]) -> Tensor:
        """Return the cross-entropy, averaged over the restarts."""
        device, empty_memory_rate = get_device(self.network), _EMPTY_MEMORY_RATE * self.is_memn2n
        batch = self.predictor.collator.collate_examples(examples, device, empty_memory_rate)
        is_linear_start = self.is_memn2n and self.phase_index == 0
        output = self.network(batch, linear_start=True) if is_linear_start else self.network(batch)
        targets = torch.tensor(self._encode_answers(examples), device=device)
        targets = targets[:, None].expand(output.logits.shape[:2])
        losses = functional.cross_entropy(output.logits.float().mT, targets, reduction="none")
        return losses.mean(1).sum()

    def compute_validation_metrics(self) -> dict[str, float]:
        """Select the most accurate restart, and return its accuracy."""
        outputs = self.predictor.run_network(self.validation_examples)
        predicted_ids = np.array([probabilities.argmax(-1) for probabilities, _ in outputs])
        is_correct = np.equal(predicted_ids.T, self._encode_answers(self.validation_examples))
        accuracies = 100 * is_correct.mean(1)
        self.network.get_buffer(RESTART_BUFFER).fill_(accuracies.argmax())
        return {"accuracy": float(accuracies.max())}

    def _encode_answers(self, examples: Sequence[StoryExample]) -> list[int]:
        return self.predictor.collator.vocabulary.encode([example.answer for example in examples])


def _fit_vocabulary(sentences: Iterable[str], examples: Sequence[StoryExample]) -> Vocabulary:
    """A whole answer is one token, even if it has several words."""
    words = [word for sentence in sentences for word in tokenize_sentence(sentence)]
    return Vocabulary([*words, *(example.answer for example in examples)])
