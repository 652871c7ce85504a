"""Training an image classifier."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful.attention import hard
from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.serialization.schema import encode_config
from heedful.tasks.glimpse.data import ImageExample, find_labeled_examples, read_square_image
from heedful.tasks.glimpse.modeling import GlimpseConfig, create_network
from heedful.tasks.glimpse.options import (
    MAX_DEFAULT_IMAGE_SIZE,
    MIN_IMAGE_SIZE,
    GlimpseTrainOptions,
)
from heedful.tasks.glimpse.predictor import ImageClassifier
from heedful.tasks.shared.config import read_previous_config
from heedful.tasks.shared.prediction import compute_percentage
from heedful.text.images import read_image
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.examples import ExampleTrainingModule
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ACCURACY, ModelArtifacts
from heedful.training.splitting import split_train_validation

_DEFAULT_OPTIMIZER = OptimizerConfig(learning_rate=4e-3, batch_size=64, weight_decay=0.05)
_DEFAULT_HIDDEN_SIZE = 16
_MAX_VALIDATION_IMAGES = 1000
_POLICY_LOSS_WEIGHTS = {"hard": 0.3, "recurrent": 1.0}  # of REINFORCE, by architecture
_DISCOUNT = 0.5


class LabeledImage(NamedTuple):
    pixels: np.ndarray
    label: str


class GlimpseTrainingModule(ExampleTrainingModule[LabeledImage]):
    def __init__(self, context: TrainingContext, options: GlimpseTrainOptions) -> None:
        previous_config = read_previous_config(context, GlimpseConfig, options)
        examples = find_labeled_examples(context.data_paths)
        class_names = sorted({example.label for example in examples})
        if len(class_names) < 2:
            raise HeedfulError(f"{join_display_names(context.data_paths)}: there is only one class")
        if previous_config and previous_config.class_names != class_names:
            raise HeedfulError(
                f"{join_display_names(context.data_paths)}: the classes are not those of the"
                " checkpoint, so training cannot resume on this data"
            )
        image_size = (previous_config or options).image_size or _select_image_size(examples)
        images = _load_images(examples, image_size)
        has_color = any((pixels[..., :2] != pixels[..., 1:]).any() for pixels, _ in images)
        if not has_color:
            images = [LabeledImage(pixels[..., :1].copy(), label) for pixels, label in images]
        fingerprint = DataFingerprint(
            inputs=compute_fingerprint(image.pixels.tobytes() for image in images),
            labels=compute_fingerprint(repr(image.label) for image in images),
        )
        images, self.validation_images = split_train_validation(
            context,
            images,
            lambda paths: _load_images(find_labeled_examples(paths), image_size),
            lambda image: compute_fingerprint([image.pixels.tobytes()]),
            _MAX_VALIDATION_IMAGES,
        )
        config = previous_config or GlimpseConfig(
            architecture=options.architecture,
            hidden_size=options.hidden_size or _DEFAULT_HIDDEN_SIZE,
            image_size=image_size,
            channel_count=3 if has_color else 1,
            class_names=class_names,
        )
        self.config, self.classifier = config, ImageClassifier(config, create_network(config))
        self.class_ids = {class_name: index for index, class_name in enumerate(class_names)}
        optimizer_config = context.resolve_optimizer_config(_DEFAULT_OPTIMIZER)
        super().__init__(
            ModelArtifacts(self.classifier.network, fingerprint, {"config": encode_config(config)}),
            optimizer_config,
            ACCURACY,
            steps_per_epoch=2 * len(images) // optimizer_config.batch_size,
            min_steps=1000,
            unit="images",
        )
        self.set_examples(images, context.seed)

    def compute_example_loss(self, examples: list[LabeledImage]) -> Tensor:
        """Return the cross-entropy under a random translation, with REINFORCE's gradient."""
        max_shift = self.config.image_size // 15
        shift_x, shift_y = torch.randint(-max_shift, max_shift + 1, (2,)).tolist()
        images = self.classifier.collate_images([example.pixels for example in examples])
        images = functional.pad(images, (shift_x, -shift_x, shift_y, -shift_y))
        output = self.classifier.network(images)
        class_ids = [self.class_ids[example.label] for example in examples]
        targets = torch.tensor(class_ids, device=images.device)
        logits = output.logits if output.glimpse_logits is None else output.glimpse_logits
        losses = _compute_cross_entropy(logits, targets)
        loss = losses.mean(1).sum()
        if output.policy is None:
            return loss
        log_probs, baselines = (values.float() for values in output.policy)
        if self.config.architecture == "hard":  # the baseline is the loss of soft attention
            advantages = _compute_cross_entropy(baselines, targets) - losses
            baseline_loss = losses.new_zeros(())
        else:  # a move's reward is the increase in the correct class's probability
            rewards = (-losses.detach()).exp().diff()
            advantages = hard.compute_returns(rewards, _DISCOUNT) - baselines
            baseline_loss = advantages.square().sum()
        policy_weight = _POLICY_LOSS_WEIGHTS[self.config.architecture]
        surrogate_loss = baseline_loss - policy_weight * (advantages.detach() * log_probs).sum()
        return loss + surrogate_loss - surrogate_loss.detach()

    def compute_validation_metrics(self) -> dict[str, float]:
        images, labels = zip(*self.validation_images, strict=True)
        probabilities = self.classifier.compute_probabilities(images)
        is_correct = (
            self.config.class_names[row.argmax()] == label
            for row, label in zip(probabilities, labels, strict=True)
        )
        return {"accuracy": compute_percentage(is_correct)}


def _select_image_size(examples: Sequence[ImageExample]) -> int:
    """Return the median longer side of about 20 of the images, within the default limits."""
    sample = examples[:: 1 + len(examples) // 20]
    longer_sides = [max(read_image(example.source, 1)[1]) for example in sample]
    return int(np.clip(np.median(longer_sides), MIN_IMAGE_SIZE, MAX_DEFAULT_IMAGE_SIZE))


def _load_images(examples: Sequence[ImageExample], image_size: int) -> list[LabeledImage]:
    return [
        LabeledImage(read_square_image(example.source, image_size), example.label)
        for example in examples
    ]


def _compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return [batch, glimpses], from `logits` [batch, glimpses, classes] or [batch, classes]."""
    log_probs = logits.float().reshape(len(targets), -1, logits.shape[-1]).log_softmax(-1)
    return -log_probs.take_along_dim(targets[:, None, None], -1)[..., 0]
