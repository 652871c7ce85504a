"""Classifiers of square uint8 images [batch, channels, size, size].

All have about the same number of parameters: 60,000 at a `hidden_size` of 16. A location is (x, y),
each from -1 to 1.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import hard, visual
from heedful.attention.linear import Linear

_WINDOW_SIZE = 24  # of WindowClassifier's patch, in pixels
_GLIMPSE_COUNT, _GLIMPSE_SIZE, _GLIMPSE_SCALES = 6, 12, 3
_LOCATION_STD = 0.12


class ClassifierOutput(NamedTuple):
    logits: Tensor  # [batch, classes]
    cell_weights: Tensor | None = None  # [batch, rows, columns]
    boxes: Tensor | None = None  # [batch, windows, 4]: x, y, half the width and half the height
    glimpse_logits: Tensor | None = None  # [batch, glimpses, classes]: after each glimpse
    # For REINFORCE, in training only: the sampled actions' log-probabilities, and their baseline.
    policy: tuple[Tensor, Tensor] | None = None


def _create_convolutions(channel_counts: list[int], strides: list[int]) -> nn.Sequential:
    layers = nn.Sequential()
    for (in_channels, out_channels), stride in zip(pairwise(channel_counts), strides, strict=True):
        layers.append(nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False))
        layers.extend([nn.GroupNorm(1, out_channels), nn.ReLU()])
    return layers


class GridClassifier(nn.Module):
    """Convolutions compute a grid of features, and `variant` selects how it is pooled.

    `soft` takes the attention's weighted average and `hard` one sampled cell (Xu et al. 2015). The
    baselines have no attention: `pooled` takes each feature's maximum, and `conv` passes the whole
    grid to a dense layer.
    """

    def __init__(
        self, channel_count: int, class_count: int, hidden_size: int, image_size: int, variant: str
    ) -> None:
        super().__init__()
        self.variant, is_dense = variant, variant == "conv"
        feature_size = (3 if is_dense else 4) * hidden_size
        cell_count = math.ceil(image_size / 16) ** 2 if is_dense else 1
        self.backbone = _create_convolutions(
            [channel_count, hidden_size, 2 * hidden_size, 3 * hidden_size, feature_size],
            [2, 2, 2, 2 if is_dense else 1],
        )
        self.scorer = Linear(feature_size, 1)
        mlp_size = max(min(hidden_size * 48 // cell_count, 8 * hidden_size), class_count)
        self.output = nn.Sequential(
            Linear(feature_size * cell_count, mlp_size),
            # With so many inputs, a narrow layer's ReLUs die unless it is normalized.
            nn.Sequential(nn.LayerNorm(mlp_size), nn.ReLU()) if is_dense else nn.ReLU(),
            Linear(mlp_size, class_count),
        )

    def forward(self, images: Tensor) -> ClassifierOutput:
        features = self.backbone(images.float() / 255)
        cells = features.flatten(2).mT
        if self.variant == "conv":
            return ClassifierOutput(self.output(cells.flatten(1)))
        if self.variant == "pooled":
            return ClassifierOutput(self.output(cells.amax(1)))
        weights = (3 * self.scorer(cells)).float().mT.softmax(-1)
        cell_weights = weights.view(-1, *features.shape[2:])
        expectation = (weights.to(cells.dtype) @ cells)[:, 0]
        if self.variant == "soft":
            return ClassifierOutput(self.output(expectation), cell_weights)
        cell_index = hard.sample(weights) if self.training else weights.argmax(-1)
        selected_cell = hard.read(cells, cell_index)[:, 0]
        if not self.training:
            one_hot = torch.zeros_like(weights[:, 0]).scatter(1, cell_index, 1)
            return ClassifierOutput(self.output(selected_cell), one_hot.view(cell_weights.shape))
        # As in the paper, the expectation replaces the sample half of the time.
        uses_sample = torch.rand_like(weights[:, 0, :1]) < 0.5
        log_probs = weights[:, 0].gather(1, cell_index).clamp_min(1e-12).log() * uses_sample
        logits = self.output(selected_cell.where(uses_sample, expectation))
        baseline_logits = self.output(expectation).detach()
        return ClassifierOutput(logits, cell_weights, policy=(log_probs, baseline_logits))


class WindowClassifier(nn.Module):
    """A localization network finds a window, which a spatial transformer or Gaussian filters read.

    The window's center is the expected location under an attention over that network's cells.
    """

    def __init__(
        self, channel_count: int, class_count: int, hidden_size: int, is_gaussian: bool
    ) -> None:
        super().__init__()
        self.is_gaussian = is_gaussian
        self.localizer = _create_convolutions(
            [channel_count, hidden_size // 2, hidden_size, hidden_size], [2, 2, 1]
        )
        self.scorer = Linear(hidden_size, 1)
        self.shape_projection = Linear(hidden_size, 4)
        for parameter in self.shape_projection.parameters():
            nn.init.zeros_(parameter)
        self.backbone = _create_convolutions(
            [channel_count, hidden_size, 2 * hidden_size, 3 * hidden_size], [2, 2, 2]
        )
        self.output = nn.Sequential(
            nn.Flatten(),
            Linear(3 * hidden_size * (_WINDOW_SIZE // 8) ** 2, 6 * hidden_size),
            nn.ReLU(),
            Linear(6 * hidden_size, class_count),
        )

    def forward(self, images: Tensor) -> ClassifierOutput:
        images = images.float() / 255
        features = self.localizer(functional.adaptive_avg_pool2d(images, 30))
        cells = features.flatten(2).mT
        weights = self.scorer(cells).float().softmax(1)
        coordinates = visual.compute_pixel_centers(features.shape[2], weights)
        center = (weights * torch.cartesian_prod(coordinates, coordinates).flip(1)).sum(1)
        shape = self.shape_projection((weights * cells).sum(1)).float() / 4
        scale, ratio = shape[:, 0].tanh().exp(), shape[:, 1].tanh().exp()
        half_width = half_height = 0.6 * scale
        with torch.autocast(images.device.type, enabled=False):
            if self.is_gaussian:
                filter_std = half_width / _WINDOW_SIZE * ratio
                patch = visual.gaussian_read(images, center, half_width, filter_std, _WINDOW_SIZE)
            else:
                half_height = half_width * ratio
                x_row = [half_width, shape[:, 2], center[:, 0]]
                y_row = [shape[:, 3], half_height, center[:, 1]]
                matrix = torch.stack(x_row + y_row, 1).view(-1, 2, 3)
                patch = visual.transform(images, matrix, _WINDOW_SIZE)
        boxes = torch.column_stack([center, half_width, half_height])[:, None]
        return ClassifierOutput(self.output(self.backbone(patch)), boxes=boxes)


class RecurrentAttentionClassifier(nn.Module):
    """The recurrent attention model (Mnih et al. 2014, arXiv 1406.6247).

        g = ReLU(W_1 encode(glimpse) + W_2 ReLU(W_b l))      h = ReLU(W_h h + W_g g)
        next l ~ Normal(W_l h, sigma^2)

    Unlike in the paper, the glimpse encoder is convolutional, layers are normalized, the first
    glimpse is at the center, and every glimpse is followed by a prediction, so that each move has
    its own reward. If `is_random`, locations are uniform in training and fixed at inference.
    """

    random_locations: Tensor

    def __init__(
        self, channel_count: int, class_count: int, hidden_size: int, is_random: bool
    ) -> None:
        super().__init__()
        self.is_random, state_size = is_random, 6 * hidden_size
        self.glimpse_encoder = nn.Sequential(
            _create_convolutions(
                [channel_count * _GLIMPSE_SCALES, hidden_size, 2 * hidden_size], [2, 2]
            ),
            nn.Flatten(),
            Linear(2 * hidden_size * (_GLIMPSE_SIZE // 4) ** 2, state_size),
            nn.LayerNorm(state_size),
        )
        self.location_encoder = nn.Sequential(
            Linear(2, state_size // 4), nn.ReLU(), Linear(state_size // 4, state_size)
        )
        self.recurrence, self.norm = Linear(2 * state_size, state_size), nn.LayerNorm(state_size)
        self.location_head, self.baseline_head = Linear(state_size, 2), Linear(state_size, 1)
        self.output = Linear(state_size, class_count)
        with torch.no_grad():
            self.location_head.weight.mul_(0.1)
        self.register_buffer("random_locations", 1.4 * torch.rand(_GLIMPSE_COUNT, 2) - 0.7)

    def forward(self, images: Tensor) -> ClassifierOutput:
        state = self.random_locations.new_zeros(len(images), self.recurrence.out_features)
        locations, states, log_probs = [state[:, :2]], [], []
        for step in range(_GLIMPSE_COUNT):
            patches = visual.glimpse(images, locations[-1], _GLIMPSE_SIZE, _GLIMPSE_SCALES)
            features = self.glimpse_encoder(patches.flatten(1, 2) / 255)
            features = (features + self.location_encoder(locations[-1])).relu()
            state = self.norm(self.recurrence(torch.cat([state, features], 1))).relu()
            states.append(state)
            location = mean = self._compute_location_mean(state, step)
            if self.training:
                location = mean.detach() + _LOCATION_STD * torch.randn_like(mean)
            log_probs.append(-0.5 * ((location - mean) / _LOCATION_STD).square().sum(1))
            locations.append(location.clamp(-1, 1))
        half_size = _GLIMPSE_SIZE / images.shape[2]
        boxes = functional.pad(torch.stack(locations[:-1], 1), (0, 2), value=half_size)
        glimpse_logits, policy = self.output(torch.stack(states, 1)), None
        if self.training and not self.is_random:
            baselines = self.baseline_head(torch.stack(states[:-1], 1).detach())[..., 0] / 4
            policy = torch.stack(log_probs[:-1], 1), baselines
        return ClassifierOutput(glimpse_logits[:, -1], None, boxes, glimpse_logits, policy)

    def _compute_location_mean(self, state: Tensor, step: int) -> Tensor:
        if not self.is_random:
            return self.location_head(state).float().tanh()
        if self.training:
            return 1.4 * torch.rand(len(state), 2, device=state.device) - 0.7
        return self.random_locations[step].expand(len(state), -1)
