"""Training a reader on cloze questions."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from heedful.serialization.schema import encode_config
from heedful.tasks.read.cloze import AnonymizedSentence, ClozeExample, collect_sentences
from heedful.tasks.read.data import read_examples
from heedful.tasks.read.modeling import create_network
from heedful.tasks.read.options import BASELINES, ReadTrainOptions
from heedful.tasks.read.predictor import Reader
from heedful.tasks.shared.word_model import create_featurizer, resolve_word_model_config
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.examples import ExampleTrainingModule
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ACCURACY, ModelArtifacts
from heedful.training.splitting import split_train_validation

logger = logging.getLogger(__name__)

_DEFAULT_OPTIMIZER = OptimizerConfig(learning_rate=3e-3, batch_size=9000, weight_decay=0.1)
_DEFAULT_DROPOUT = 0.2
_MAX_VALIDATION_EXAMPLES = 1500
_MIN_BATCHING_LENGTH = 300  # limits the number of short passages in a batch


def create_training_module(
    context: TrainingContext, options: ReadTrainOptions
) -> ReadTrainingModule | ModelArtifacts:
    default_size = 64 if options.architecture == "windows" else 32
    config = resolve_word_model_config(
        context, options, options.architecture, default_size, _DEFAULT_DROPOUT
    )
    examples = read_examples(context.data_paths)
    sentences = collect_sentences(examples)
    featurizer = create_featurizer(context, options, (sentence.tokens for sentence in sentences))
    reader = Reader(create_network(config, featurizer), featurizer)
    artifacts = ModelArtifacts(
        reader.network,
        _compute_data_fingerprint(examples, sentences),
        {"config": encode_config(config)},
        featurizer.serialize_files(),
    )
    if config.architecture in BASELINES:
        return artifacts
    return ReadTrainingModule(context, artifacts, reader, examples)


def _compute_data_fingerprint(
    examples: Sequence[ClozeExample], sentences: Sequence[AnonymizedSentence]
) -> DataFingerprint:
    answer_ids = repr([example.answer_id for example in examples])
    return DataFingerprint(
        inputs=compute_fingerprint(" ".join(sentence.tokens) for sentence in sentences),
        labels=compute_fingerprint([answer_ids, *(item.entity_ids.data for item in sentences)]),
    )


class ReadTrainingModule(ExampleTrainingModule[ClozeExample]):
    def __init__(
        self,
        context: TrainingContext,
        artifacts: ModelArtifacts,
        reader: Reader,
        examples: list[ClozeExample],
    ) -> None:
        examples, self.validation_examples = split_train_validation(
            context,
            examples,
            read_examples,
            lambda example: example.group_key,
            _MAX_VALIDATION_EXAMPLES,
        )
        logger.info("training on %d questions", len(examples))
        lengths = [max(example.token_count, _MIN_BATCHING_LENGTH) for example in examples]
        optimizer_config = context.resolve_optimizer_config(_DEFAULT_OPTIMIZER)
        super().__init__(
            artifacts,
            optimizer_config,
            ACCURACY,
            steps_per_epoch=sum(lengths) // optimizer_config.batch_size // 2,
            unit="questions",
        )
        self.set_examples(examples, context.seed, lengths)
        self.reader = reader
        self.encodings = reader.encode_examples([*examples, *self.validation_examples])

    def compute_example_loss(self, examples: list[ClozeExample]) -> Tensor:
        log_probs, _ = self.reader.run_network(examples, self.encodings)
        targets = torch.tensor([example.answer_id for example in examples], device=log_probs.device)
        return functional.nll_loss(log_probs, targets, reduction="sum")

    def compute_validation_metrics(self) -> dict[str, float]:
        metrics = self.reader.compute_metrics(self.validation_examples, self.encodings)
        return {"accuracy": metrics.accuracy}
