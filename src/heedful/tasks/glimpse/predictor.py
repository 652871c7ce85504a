"""A trained image classifier."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from heedful.evidence import AttentionMap
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.glimpse.data import ClassifierInput
from heedful.tasks.glimpse.metrics import GlimpseMetrics
from heedful.tasks.glimpse.modeling import GlimpseConfig, create_network
from heedful.tasks.glimpse.spec import GlimpseSpec
from heedful.tasks.options import Options
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.prediction import AttentionMaps, Prediction
from heedful.tasks.shared.probability import ProbabilityPrediction
from heedful.training.batching import map_in_batches
from heedful.training.weights import get_device, load_for_inference

_MAX_BATCH_PIXELS = 1 << 19
_BOX_GRID_SIZE = 20  # cells on a side of the map that shows windows


@dataclass(frozen=True, repr=False)
class ImageClassifier(TaskModel[Prediction, GlimpseMetrics]):
    """Call it on a path, bytes, an array or a Pillow image, or on a list of them."""

    config: GlimpseConfig
    network: nn.Module

    def get_spec(self) -> GlimpseSpec:
        return GlimpseSpec()

    def predict_batch(
        self, inputs: Sequence[ClassifierInput], options: Options
    ) -> list[Prediction]:
        all_probabilities = self.compute_probabilities([image.pixels for image in inputs])
        return [
            ProbabilityPrediction.from_scores(
                self.config.class_names,
                probabilities,
                partial(self._build_maps, image),
                image.display_name,
            )
            for image, probabilities in zip(inputs, all_probabilities, strict=True)
        ]

    def collate_images(self, images: Sequence[np.ndarray]) -> Tensor:
        """Stack [size, size, channels] arrays to uint8 [batch, channel_count, size, size]."""
        batch = torch.from_numpy(np.stack(images)).to(get_device(self.network)).permute(0, 3, 1, 2)
        if batch.shape[1] == self.config.channel_count:
            return batch
        return batch.float().mean(1, keepdim=True).round().byte()

    @torch.no_grad()
    def compute_probabilities(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        def process_batch(batch: list[np.ndarray]) -> np.ndarray:
            return self.network(self.collate_images(batch)).logits.float().softmax(1).cpu().numpy()

        pixel_counts = [self.config.image_size**2] * len(images)
        return map_in_batches(images, pixel_counts, _MAX_BATCH_PIXELS, process_batch)

    @torch.no_grad()
    def _build_maps(self, image: ClassifierInput) -> AttentionMaps:
        output, preview = self.network(self.collate_images([image.pixels])), image.encode_preview()
        if output.boxes is not None:
            return {"attention": _create_box_map(output.boxes[0].cpu().numpy(), preview)}
        grids = np.zeros((0, 1, 1))  # a baseline has no attention
        if output.cell_weights is not None:
            grids = output.cell_weights.cpu().numpy()
        # A cell's receptive field is centered on its top left corner, so the four half-size cells
        # around that corner share its weight.
        grids = np.pad(grids.repeat(2, 1).repeat(2, 2) / 4, ((0, 0), (0, 1), (0, 1)))
        visible = slice(1, 1 + math.ceil(self.config.image_size / 4))
        step_labels = ["attention"] * len(grids)
        return {
            "attention": AttentionMap.from_image_grids(
                grids[:, visible, visible], preview, step_labels
            )
        }


def _create_box_map(boxes: np.ndarray, preview: str) -> AttentionMap:
    """`boxes` is [windows, 4]: x, y, half the width and half the height, in the range -1 to 1."""
    center_x, center_y, half_widths, half_heights = boxes.T
    cell_centers = (2 * np.arange(_BOX_GRID_SIZE) + 1) / _BOX_GRID_SIZE - 1
    covers_row = abs(cell_centers - center_y[:, None]) <= half_heights[:, None]
    covers_column = abs(cell_centers - center_x[:, None]) <= half_widths[:, None]
    fractions = {
        "x": ((center_x + 1) / 2).tolist(),
        "y": ((center_y + 1) / 2).tolist(),
        "width": half_widths.tolist(),
        "height": half_heights.tolist(),
    }
    step_labels = [f"look {index + 1}" for index in range(len(boxes))]
    grids = (covers_row[:, :, None] & covers_column[:, None]).astype(float)
    return AttentionMap.from_image_grids(grids, preview, step_labels, fractions)


def load_image_classifier(directory: ModelDirectory, device: str | None) -> ImageClassifier:
    config = directory.read_config(GlimpseConfig, "config")
    network = load_for_inference(partial(create_network, config), directory, device)
    return ImageClassifier(config, network)
