"""The explainer for Vision Transformer classifiers, whose input items are image patches."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from heedful.attribution.classifiers import ClassifierExplainer
from heedful.errors import HeedfulError
from heedful.evidence import Axis
from heedful.text.images import ImageInput, encode_data_url, read_image

if TYPE_CHECKING:
    from transformers import BaseImageProcessor, PreTrainedModel
    from transformers.utils import ModelOutput

_MIN_DECODED_SIZE = 1024  # pixels; well above the size that the processor resizes to


class ImageClassifierExplainer(ClassifierExplainer[ImageInput, Tensor]):
    """An encoding is the normalized pixels [channels, height, width]."""

    item_name = "patch"
    masking_description = "A masked patch is filled with the mean colour of the model's input."

    def __init__(self, model: PreTrainedModel, processor: BaseImageProcessor) -> None:
        super().__init__(model)
        self.processor, self.patch_size = processor, getattr(model.config, "patch_size", 0)
        has_stages = hasattr(model.config, "depths") or hasattr(model.config, "hidden_sizes")
        if has_stages or not (self.patch_size and isinstance(self.patch_size, int)):
            raise HeedfulError(
                f"cannot explain {type(model).__name__}: an image classifier must keep one token"
                " for each patch in every layer, as ViT does"
            )

    def encode_input(self, value: ImageInput, location: str) -> tuple[Tensor, Axis, int]:
        image, _ = read_image(value, _MIN_DECODED_SIZE)
        pixels = self.processor(image, return_tensors="np")["pixel_values"][0]
        shape = self._get_grid_shape(pixels.shape)
        pixels = pixels[:, : shape[0] * self.patch_size, : shape[1] * self.patch_size]
        colors = pixels.transpose(1, 2, 0)
        if self.processor.do_normalize:
            colors = colors * self.processor.image_std + self.processor.image_mean
        picture = encode_data_url((255 * colors).round().clip(0, 255).astype(np.uint8))
        axis = Axis(("",) * math.prod(shape), "image", shape=shape, picture=picture)
        return self.to_tensor(pixels), axis, len(axis)

    def _get_grid_shape(self, pixel_shape: Sequence[int]) -> tuple[int, int]:
        return pixel_shape[1] // self.patch_size, pixel_shape[2] // self.patch_size

    def run_model(
        self, encodings: Sequence[Tensor], presences: Sequence[Tensor], **options: bool
    ) -> ModelOutput:
        grids = torch.stack(list(presences)).unflatten(1, self._get_grid_shape(encodings[0].shape))
        masks = grids.repeat_interleave(self.patch_size, 1).repeat_interleave(self.patch_size, 2)
        pixels = torch.stack(list(encodings)) * masks[:, None]
        return self.model(pixel_values=pixels, **options, return_dict=True)

    def sum_by_item(self, encoding: Tensor, token_values: np.ndarray) -> np.ndarray:
        """The class token and any register tokens precede the patches."""
        return token_values[-math.prod(self._get_grid_shape(encoding.shape)) :]
