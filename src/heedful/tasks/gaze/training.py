"""Training a saliency model on fixations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from heedful.models.pretrained_encoders import ImageEncoder
from heedful.serialization.schema import encode_config
from heedful.tasks.gaze.data import FixationExample, iter_input_batches, read_examples
from heedful.tasks.gaze.density import MAP_SHAPE, compute_density
from heedful.tasks.gaze.modeling import FeatureExtractor, GazeConfig, ReadoutNetwork
from heedful.tasks.gaze.options import DEFAULT_ENCODER, GazeTrainOptions
from heedful.tasks.gaze.predictor import SaliencyPredictor
from heedful.tasks.shared.config import read_previous_config
from heedful.training.batching import map_in_batches
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.examples import ExampleTrainingModule
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import PERPLEXITY, ModelArtifacts
from heedful.training.splitting import split_train_validation

_READOUT_OPTIMIZER = OptimizerConfig(learning_rate=2e-3, batch_size=8, weight_decay=0.1)
_BASELINE_OPTIMIZER = OptimizerConfig(learning_rate=2e-2, batch_size=8)
_DEFAULT_HIDDEN_SIZE, _DEFAULT_READOUT_DROPOUT = 32, 0.2
_MAX_VALIDATION_IMAGES = 100
_TARGET_STD = 0.01  # of the Gaussian at each fixation, as a fraction of the width


class FeaturizedImage(NamedTuple):
    file_name: str
    pixel_checksum: str
    features: Tensor
    target_density: Tensor


class GazeTrainingModule(ExampleTrainingModule[FeaturizedImage]):
    def __init__(self, context: TrainingContext, options: GazeTrainOptions) -> None:
        if options.encoder and Path(options.encoder).is_dir():  # as the configuration stores it
            options = replace(options, encoder=str(Path(options.encoder).resolve()))
        previous_config = read_previous_config(context, GazeConfig, options)
        examples = read_examples(context.data_paths)
        extractor = _create_extractor(options, previous_config, context.device_context.device)
        featurize = partial(_featurize_examples, extractor)
        images = featurize(examples)
        fingerprint = DataFingerprint(
            inputs=compute_fingerprint(example.collect_points().tobytes() for example in examples),
            labels=compute_fingerprint(
                f"{image.pixel_checksum} {len(example.collect_points())} "
                for image, example in zip(images, examples, strict=True)
            ),
        )
        images, self.validation_images = split_train_validation(
            context,
            images,
            lambda paths: featurize(read_examples(paths)),
            lambda image: image.file_name,
            _MAX_VALIDATION_IMAGES,
        )
        source = extractor.encoder.source if extractor.encoder else None
        config = previous_config or GazeConfig(
            architecture=options.architecture,
            hidden_size=options.hidden_size or _DEFAULT_HIDDEN_SIZE,
            dropout=options.resolve_dropout(_DEFAULT_READOUT_DROPOUT if source else 0),
            feature_count=len(images[0].features),
            encoder=source.name if source else None,
        )
        config = replace(config, encoder_revision=source.revision if source else None)
        self.predictor = SaliencyPredictor(extractor, ReadoutNetwork(config))
        optimizer_config = context.resolve_optimizer_config(
            _READOUT_OPTIMIZER if source else _BASELINE_OPTIMIZER
        )
        super().__init__(
            ModelArtifacts(self.predictor.network, fingerprint, {"config": encode_config(config)}),
            optimizer_config,
            PERPLEXITY,
            steps_per_epoch=len(images) // optimizer_config.batch_size,
            unit="images",
        )
        self.set_examples(images, context.seed)

    def compute_example_loss(self, examples: list[FeaturizedImage]) -> Tensor:
        return self._compute_cross_entropies(examples).sum()

    def compute_validation_metrics(self) -> dict[str, float]:
        losses = map_in_batches(
            self.validation_images,
            [1] * len(self.validation_images),
            self.optimizer_config.batch_size,
            lambda batch: self._compute_cross_entropies(batch).tolist(),
        )
        return {"perplexity": float(np.exp(np.mean(losses)))}

    def _compute_cross_entropies(self, images: Sequence[FeaturizedImage]) -> Tensor:
        log_probs = self.predictor.compute_log_probs([image.features for image in images])
        targets = torch.stack([image.target_density for image in images]).to(log_probs.device)
        return -(log_probs * targets).sum((1, 2))


def _create_extractor(
    options: GazeTrainOptions, previous_config: GazeConfig | None, device: torch.device
) -> FeatureExtractor:
    if previous_config:
        return FeatureExtractor.from_config(previous_config, device)
    if options.architecture != "readout":
        return FeatureExtractor(options.architecture, None)
    return FeatureExtractor(
        "readout", ImageEncoder(options.encoder or DEFAULT_ENCODER, device=device)
    )


def _featurize_examples(
    extractor: FeatureExtractor, examples: Sequence[FixationExample]
) -> list[FeaturizedImage]:
    checksums: list[str] = []
    features: list[Tensor] = []
    for inputs in iter_input_batches(examples):
        checksums += [compute_fingerprint([image.pixels.tobytes()]) for image in inputs]
        features += extractor.iter_features(image.pixels for image in inputs)
    return [
        FeaturizedImage(
            Path(example.display_name).name,
            checksum,
            image_features,
            torch.from_numpy(
                compute_density(example.collect_points(), MAP_SHAPE, _TARGET_STD)
            ).float(),
        )
        for example, checksum, image_features in zip(examples, checksums, features, strict=True)
    ]
