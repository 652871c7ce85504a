"""Spatial attention over images [batch, channels, height, width].

A location is (x, y), from -1 at the outer edge of the first pixel to 1 at that of the last. Each
function returns patches of `size` by `size` pixels, with zero padding outside the image.
"""

import torch
from torch import Tensor
from torch.nn import functional


def compute_pixel_centers(count: int, like: Tensor) -> Tensor:
    """Return the coordinates [count] of `count` pixels, with the dtype and device of `like`."""
    return (2 * torch.arange(count, device=like.device, dtype=like.dtype) + 1) / count - 1


def transform(images: Tensor, matrix: Tensor, size: int) -> Tensor:
    """The spatial transformer (Jaderberg et al. 2015), for an affine `matrix` [batch, 2, 3]."""
    centers = compute_pixel_centers(size, matrix)[:, None]
    x_basis, y_basis, offset = matrix[:, None, None].unbind(-1)
    grid = x_basis * centers + y_basis * centers[:, None] + offset
    return functional.grid_sample(images, grid, align_corners=False)


def gaussian_read(
    images: Tensor, location: Tensor, reach: Tensor, spread: Tensor, size: int
) -> Tensor:
    """Apply a grid of Gaussian filters (Gregor et al. 2015, arXiv 1502.04623).

    The grid has its centre at `location` [batch, 2] and a half-width of `reach` [batch]. Each
    filter has the standard deviation `spread` [batch] and sums to one.
    """

    def create_filters(means: Tensor, pixel_count: int) -> Tensor:
        offsets = compute_pixel_centers(pixel_count, location) - means[..., None]
        return (-0.5 * (offsets / spread[:, None, None]) ** 2).softmax(-1)

    means = location[..., None] + reach[:, None, None] * compute_pixel_centers(size, location)
    x_filters = create_filters(means[:, 0], images.shape[3])
    y_filters = create_filters(means[:, 1], images.shape[2])
    return y_filters[:, None] @ images @ x_filters[:, None].mT


def glimpse(images: Tensor, location: Tensor, size: int, scales: int) -> Tensor:
    """Return [batch, scales, channels, size, size]: patches at `location`, doubling in extent.

    As in Mnih et al. 2014 (arXiv 1406.6247). Only the pixels of the patches are read, so the cost
    is independent of the image size. `images` may have any dtype; `location` gets no gradient.
    """
    batch_size, channel_count, height, width = images.shape
    crop_size = size << (scales - 1)
    center = (location.detach() + 1) / 2 * location.new_tensor([width, height])
    corner = (center - crop_size / 2).round().long()
    x, y = (corner[..., None] + torch.arange(crop_size, device=location.device)).unbind(1)
    in_bounds = ((y >= 0) & (y < height))[:, :, None] & ((x >= 0) & (x < width))[:, None]
    indices = y.clamp(0, height - 1)[:, :, None] * width + x.clamp(0, width - 1)[:, None]
    crop = images.flatten(2).gather(
        2, indices.view(batch_size, 1, -1).expand(-1, channel_count, -1)
    )
    crop = crop.view(batch_size, channel_count, crop_size, crop_size).to(location.dtype)
    crop = crop * in_bounds[:, None]
    patches = []
    for scale in range(scales):
        window = slice((crop_size - (size << scale)) // 2, (crop_size + (size << scale)) // 2)
        patches.append(functional.avg_pool2d(crop[..., window, window], 1 << scale))
    return torch.stack(patches, 1)
