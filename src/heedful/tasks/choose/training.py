"""Training a multiple-choice model on answered questions."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from heedful.serialization.schema import encode_config
from heedful.tasks.choose.data import ChoiceExample, read_examples
from heedful.tasks.choose.modeling import create_network
from heedful.tasks.choose.options import ChooseTrainOptions
from heedful.tasks.choose.predictor import MultipleChoicePredictor
from heedful.tasks.shared.word_model import create_featurizer, resolve_word_model_config
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.examples import ExampleTrainingModule
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ACCURACY, ModelArtifacts
from heedful.training.splitting import split_train_validation

_DEFAULT_BATCH_TOKENS, _DEFAULT_DROPOUT, _WEIGHT_DECAY = 4000, 0.1, 0.05
_HINGE_MARGIN = 0.2
_QUESTION_TOKEN_ESTIMATE = 30  # added to a passage's length for batching


def _select_defaults(architecture: str, frozen_size: int) -> tuple[int, float]:
    """Return the hidden size and the learning rate."""
    if architecture == "match":
        return 16, 5e-3
    if frozen_size:  # HABCNN keeps every dimension of frozen vectors, and departs from them slowly
        return 8 * math.ceil(frozen_size / 8), 2e-4
    return 128, 1e-3


def create_training_module(
    context: TrainingContext, options: ChooseTrainOptions
) -> ChooseTrainingModule | ModelArtifacts:
    examples = read_examples(context.data_paths)
    sentences = [
        tokens
        for example in examples
        for tokens in (*example.passage.sentences, example.question_tokens)
    ]
    featurizer = create_featurizer(context, options, sentences)
    default_size, _ = _select_defaults(options.architecture, featurizer.frozen_size)
    config = resolve_word_model_config(
        context, options, options.architecture, default_size, _DEFAULT_DROPOUT
    )
    predictor = MultipleChoicePredictor(create_network(config, featurizer), featurizer)
    fingerprint = DataFingerprint(
        inputs=compute_fingerprint(map(repr, sentences)),
        labels=compute_fingerprint(
            repr((example.options, example.answer_index)) for example in examples
        ),
    )
    settings = {"config": encode_config(config)}
    artifacts = ModelArtifacts(
        predictor.network, fingerprint, settings, featurizer.serialize_files()
    )
    if config.architecture == "sliding-window":
        return artifacts
    return ChooseTrainingModule(context, artifacts, predictor, config.architecture, examples)


class ChooseTrainingModule(ExampleTrainingModule[ChoiceExample]):
    def __init__(
        self,
        context: TrainingContext,
        artifacts: ModelArtifacts,
        predictor: MultipleChoicePredictor,
        architecture: str,
        examples: list[ChoiceExample],
    ) -> None:
        examples, self.validation_examples = split_train_validation(
            context, examples, read_examples, lambda example: example.passage.document.text
        )
        self.predictor, self.architecture = predictor, architecture
        self.encodings = predictor.encode_examples([*examples, *self.validation_examples])
        lengths = [example.token_count + _QUESTION_TOKEN_ESTIMATE for example in examples]
        _, learning_rate = _select_defaults(architecture, predictor.featurizer.frozen_size)
        optimizer_config = context.resolve_optimizer_config(
            OptimizerConfig(learning_rate, _DEFAULT_BATCH_TOKENS, _WEIGHT_DECAY)
        )
        epoch_steps = sum(lengths) // optimizer_config.batch_size
        super().__init__(
            artifacts, optimizer_config, ACCURACY, steps_per_epoch=epoch_steps, unit="questions"
        )
        self.set_examples(examples, context.seed, lengths)

    def compute_example_loss(self, examples: list[ChoiceExample]) -> Tensor:
        """Return the cross-entropy, or HABCNN's hinge loss against every wrong option."""
        scores = self.predictor.run_network(examples, self.encodings).scores.float()
        targets = torch.tensor([example.answer_index for example in examples], device=scores.device)
        if self.architecture == "match":
            return functional.cross_entropy(scores, targets, reduction="sum")
        violations = (_HINGE_MARGIN + scores - scores.gather(1, targets[:, None])).relu()
        return (violations.sum(1) - _HINGE_MARGIN).sum()  # without the answer's own term

    def compute_validation_metrics(self) -> dict[str, float]:
        metrics = self.predictor.compute_metrics(self.validation_examples, self.encodings)
        return {"accuracy": metrics.accuracy}
