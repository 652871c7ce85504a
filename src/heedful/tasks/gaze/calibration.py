"""Unsupervised calibration of one viewer's raw gaze against saliency.

The method is heedful's own, on the premises of Choi, Oh and Kweon 2016 (arXiv 1601.02852): raw
gaze is consistent though offset, and saliency contains the true regions among false ones.

On each axis, true = 0.5 + gain (raw - 0.5) + offset + noise. The likelihood of a raw point is the
blurred saliency at its true location, times the gains; that Jacobian keeps the calibration from
collapsing to the center. A grid holds the log-posterior of both gains and both offsets, so each
image is one addition to it, and the calibration is the posterior mean.
"""

import numpy as np

from heedful.errors import require_extra
from heedful.tasks.gaze.density import compute_gaussians

with require_extra("images"):
    from scipy.ndimage import gaussian_filter

_NOISE_STD = 0.035  # as a fraction of the width
_OUTLIER_RATE = 0.1  # the fraction of fixations that saliency does not explain
_LIKELIHOOD_EXPONENT = 0.5  # a viewer's successive fixations are not independent
_MAX_POINTS_PER_IMAGE = 30  # that update the posterior
_GAINS, _OFFSETS = map(
    np.ravel, np.meshgrid(np.geomspace(0.7, 1.43, 17), np.linspace(-0.2, 0.2, 27))
)


class GazeCalibration:
    """An online estimate of one viewer's gains and offsets.

    Points are [count, 2]: x and y as fractions of the image's size.
    """

    def __init__(self) -> None:
        log_prior = -0.5 * ((np.log(_GAINS) / 0.2) ** 2 + (_OFFSETS / 0.1) ** 2)
        self._log_posterior = log_prior[:, None] + log_prior  # [vertical, horizontal]

    def correct_points(self, points: np.ndarray) -> np.ndarray:
        """Remove the estimated systematic error from `points`."""
        posterior = np.exp(self._log_posterior - self._log_posterior.max())
        marginals = np.stack([posterior.sum(0), posterior.sum(1)]) / posterior.sum()
        return 0.5 + marginals @ _GAINS * (points - 0.5) + marginals @ _OFFSETS

    def refine_gaze(self, saliency: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Update the estimate with one image, and return the viewer's density over that image."""
        prior = (1 - _OUTLIER_RATE) * saliency / saliency.sum() + _OUTLIER_RATE / saliency.size
        self._update_posterior(prior, points[:: 1 + len(points) // _MAX_POINTS_PER_IMAGE])
        density = np.zeros(prior.shape)
        for point in self.correct_points(points).clip(0, 1):
            posterior = prior * compute_gaussians(point[None], prior.shape, _NOISE_STD)[0]
            density += posterior / posterior.sum()
        return density / density.sum()

    def _update_posterior(self, prior: np.ndarray, points: np.ndarray) -> None:
        margin = prior.shape[1] // 4
        blurred = gaussian_filter(
            np.pad(prior, margin), _NOISE_STD * prior.shape[1], mode="constant"
        )
        log_likelihoods = _LIKELIHOOD_EXPONENT * np.log(blurred + 0.1 * _OUTLIER_RATE / prior.size)
        log_jacobians = _LIKELIHOOD_EXPONENT * np.log(_GAINS)
        for point in points:
            rows, columns = (
                ((0.5 + _GAINS * (coordinate - 0.5) + _OFFSETS) * size + margin)
                .clip(0, size + 2 * margin - 1)
                .astype(int)
                for coordinate, size in zip(point[::-1], prior.shape, strict=True)
            )
            by_column = log_likelihoods[:, columns] + log_jacobians
            self._log_posterior += by_column[rows] + log_jacobians[:, None]
