"""Saliency: a readout network over fixed features, a learned blur and a learned center prior."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.visual import compute_pixel_centers
from heedful.cancellation import raise_if_cancelled
from heedful.models.pretrained_encoders import ImageEncoder
from heedful.serialization.schema import declare_field
from heedful.tasks.gaze.density import MAP_SHAPE
from heedful.tasks.gaze.options import ARCHITECTURES
from heedful.tasks.shared.network_config import NetworkConfig

_SPECTRAL_FEATURE_COUNT = 3
_FEATURE_BATCH_SIZE = 4


@dataclass(frozen=True, kw_only=True)
class GazeConfig(NetworkConfig):
    architectures = ARCHITECTURES

    feature_count: int = declare_field("feature_count")
    encoder: str | None = declare_field("encoder")
    encoder_revision: str | None = declare_field("encoder_revision", default=None)
    use_imagenet_normalization: bool = declare_field("imagenet_normalization", default=False)


@dataclass(frozen=True)
class FeatureExtractor:
    """The part of a saliency model that is not trained."""

    architecture: str
    encoder: ImageEncoder | None

    @classmethod
    def from_config(cls, config: GazeConfig, device: str | torch.device | None) -> FeatureExtractor:
        if not config.encoder:
            return cls(config.architecture, None)
        encoder = ImageEncoder(
            config.encoder,
            config.encoder_revision,
            use_imagenet_normalization=config.use_imagenet_normalization,
            device=device,
        )
        return cls(config.architecture, encoder)

    def iter_features(self, images: Iterable[np.ndarray]) -> Iterator[Tensor]:
        """Map each uint8 [height, width, 3] image to fp16 [feature_count, rows, columns]."""
        for batch in batched(images, _FEATURE_BATCH_SIZE, strict=False):
            raise_if_cancelled()
            yield from self._compute_features(np.stack(batch))

    def _compute_features(self, images: np.ndarray) -> Tensor:
        if self.encoder:
            feature_maps = self.encoder.compute_feature_maps(images)
            resized_maps = (
                functional.interpolate(feature_map, feature_maps[0].shape[2:], mode="bilinear")
                for feature_map in feature_maps
            )
            scaled_maps = [
                functional.normalize(maps) * maps.shape[1] ** 0.5 for maps in resized_maps
            ]
            return torch.cat(scaled_maps, 1).half()
        pixels = torch.from_numpy(images).permute(0, 3, 1, 2)
        if self.architecture == "spectral":
            return _compute_spectral_residual(pixels / 255).half()
        return pixels[:, :0].half()


def _apply_gaussian_blur(maps: Tensor, std: Tensor | float) -> Tensor:
    """Blur `maps` [..., rows, columns]. `std` is a fraction of the width."""
    vertical, horizontal = (
        (-0.5 * ((indices[:, None] - indices) / (std * maps.shape[-1])) ** 2).softmax(1)
        for indices in (torch.arange(size, device=maps.device) for size in maps.shape[-2:])
    )
    return vertical @ maps @ horizontal.T


def _compute_spectral_residual(images: Tensor) -> Tensor:
    """Hou and Zhang 2007, as a log-density for brightness and for two opponent colors."""
    red, green, blue = functional.adaptive_avg_pool2d(images, MAP_SHAPE).unbind(1)
    channels = torch.stack([red + green + blue, red - green, red + green - 2 * blue], 1)
    spectrum = torch.fft.fft2(channels)
    log_amplitudes = functional.pad((spectrum.abs() + 1e-2).log(), (1, 1, 1, 1), "circular")
    residual = spectrum / functional.avg_pool2d(log_amplitudes, 3, 1).exp()
    maps = _apply_gaussian_blur(torch.fft.ifft2(residual).abs().square(), 0.02) + 1e-9
    return (maps / maps.mean((2, 3), keepdim=True)).log1p()


class ReadoutNetwork(nn.Module):
    """Returns log-probabilities [batch, *MAP_SHAPE]. Without features, only the center prior."""

    def __init__(self, config: GazeConfig) -> None:
        super().__init__()
        self.dropout, self.layers = nn.Dropout2d(config.dropout), nn.Sequential()
        if config.feature_count > _SPECTRAL_FEATURE_COUNT:
            self.layers = nn.Sequential(
                nn.Conv2d(config.feature_count, config.hidden_size, 1),
                nn.ReLU(),
                nn.Conv2d(config.hidden_size, config.hidden_size, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(config.hidden_size, 4, 1),
                nn.PixelShuffle(2),
            )
        elif config.feature_count:
            self.layers = nn.Sequential(nn.Conv2d(config.feature_count, 1, 1))
        # The rows are the prior's mean and its precision, and the columns are x and y.
        self.center_prior = nn.Parameter(torch.tensor([[0.0, 0.0], [0.3, 0.3]]))
        self.log_blur_scale = nn.Parameter(torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        column_logits, row_logits = (
            -5 * precision * (compute_pixel_centers(size, mean) - mean) ** 2
            for mean, precision, size in zip(*self.center_prior, MAP_SHAPE[::-1], strict=True)
        )
        logits = (row_logits[:, None] + column_logits).expand(len(features), -1, -1)
        if self.layers:
            maps = self.layers(self.dropout(features)).float()
            maps = functional.interpolate(maps, MAP_SHAPE, mode="bilinear")[:, 0]
            logits = logits + _apply_gaussian_blur(maps, 0.012 * (3 * self.log_blur_scale).exp())
        return logits.flatten(1).float().log_softmax(1).view(logits.shape)
