"""Conversion of points to maps [rows, columns]. A point is (x, y), as fractions of the image."""

import numpy as np

MAP_SHAPE = 48, 64  # of a predicted map, for an image of any size

_DEFAULT_STD = 0.03  # about one degree of visual angle in OSIE
_CHUNK_SIZE = 500  # points


def find_cells(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column of each of `points` [count, 2]."""
    rows, columns = (points[:, ::-1] * shape).astype(int).clip(0, np.subtract(shape, 1)).T
    return rows, columns


def compute_gaussians(points: np.ndarray, shape: tuple[int, ...], std: float) -> np.ndarray:
    """Return unnormalized Gaussians [points, rows, columns]. `std` is a fraction of the width."""
    vertical, horizontal = (
        np.exp(-0.5 * ((np.arange(size) + 0.5 - means[:, None] * size) / (std * shape[1])) ** 2)
        for size, means in zip(shape, points.T[::-1], strict=True)
    )
    return vertical[:, :, None] * horizontal[:, None]


def compute_density(
    points: np.ndarray, shape: tuple[int, ...], std: float = _DEFAULT_STD
) -> np.ndarray:
    """Return the Gaussian kernel density estimate of `points`, which sums to 1."""
    density = np.full(shape, 1e-30)
    for start in range(0, len(points), _CHUNK_SIZE):
        density += compute_gaussians(points[start : start + _CHUNK_SIZE], shape, std).sum(0)
    return density / density.sum()
