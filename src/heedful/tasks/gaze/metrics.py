"""Metrics of how well a saliency map [rows, columns] predicts fixations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from heedful.tasks.gaze.data import FixationExample
from heedful.tasks.gaze.density import compute_density, find_cells
from heedful.tasks.shared.prediction import DataclassMetrics

_EVALUATION_SHAPE = 192, 256
_NEGATIVE_IMAGE_RADIUS = 100  # images on each side whose points are the shuffled AUC's negatives


@dataclass(frozen=True, kw_only=True)
class GazeMetrics(DataclassMetrics):
    """Means over the images. The `viewers_` metrics score each viewer by the others' density."""

    auc: float
    nss: float
    cc: float
    sim: float
    sauc: float | None = None  # requires several images
    viewers_auc: float | None = None  # requires several viewers
    viewers_nss: float | None = None
    images: int


def compute_gaze_metrics(
    examples: Sequence[FixationExample], saliency_maps: Iterable[np.ndarray]
) -> GazeMetrics:
    """Every example must have a fixation inside its image."""
    values = defaultdict(list)
    point_sets = [example.collect_points() for example in examples]
    for index, (points, coarse_map) in enumerate(zip(point_sets, saliency_maps, strict=True)):
        saliency = functional.interpolate(
            torch.tensor(coarse_map)[None, None], _EVALUATION_SHAPE, mode="bilinear"
        )[0, 0].numpy()
        reference = compute_density(points, _EVALUATION_SHAPE)
        values["auc"].append(compute_auc_judd(saliency, points))
        values["nss"].append(compute_nss(saliency, points))
        values["cc"].append(compute_correlation(saliency, reference))
        values["sim"].append(compute_similarity(saliency, reference))
        negatives = point_sets[max(index - _NEGATIVE_IMAGE_RADIUS, 0) : index]
        negatives += point_sets[index + 1 : index + 1 + _NEGATIVE_IMAGE_RADIUS]
        if negatives:
            values["sauc"].append(compute_shuffled_auc(saliency, points, np.concatenate(negatives)))
        viewers = examples[index].fixations.values()
        densities = [compute_density(viewer, _EVALUATION_SHAPE) * len(viewer) for viewer in viewers]
        total_density = sum(densities)
        for viewer_points, density in zip(viewers, densities, strict=True):
            if len(viewers) > 1 and len(viewer_points):
                leave_one_out = total_density - density
                values["viewers_auc"].append(compute_auc_judd(leave_one_out, viewer_points))
                values["viewers_nss"].append(compute_nss(leave_one_out, viewer_points))
    means = {metric: float(np.mean(scores)) for metric, scores in values.items()}
    return GazeMetrics(**means, images=len(examples))


def compute_auc_judd(saliency: np.ndarray, points: np.ndarray) -> float:
    """The thresholds are the values at the fixated cells, and all other cells are negatives."""
    is_fixated = np.zeros(saliency.shape, bool)
    is_fixated[find_cells(points, saliency.shape)] = True
    thresholds = np.unique(saliency[is_fixated])[::-1]
    true_positive_rates, false_positive_rates = (
        np.r_[0, 1 - np.sort(values).searchsorted(thresholds) / max(len(values), 1), 1]
        for values in (saliency[is_fixated], saliency[~is_fixated])
    )
    return float(np.trapezoid(true_positive_rates, false_positive_rates))


def compute_shuffled_auc(
    saliency: np.ndarray, points: np.ndarray, negative_points: np.ndarray
) -> float:
    """The negatives are the fixations of other images, so a center bias scores 0.5."""
    positives = saliency[find_cells(points, saliency.shape)]
    negatives = np.sort(saliency[find_cells(negative_points, saliency.shape)])
    doubled_ranks = negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
    return float(doubled_ranks.mean() / 2 / len(negatives))


def compute_nss(saliency: np.ndarray, points: np.ndarray) -> float:
    """Normalized scanpath saliency: the mean z-score at the fixations."""
    return float(_compute_z_scores(saliency)[find_cells(points, saliency.shape)].mean())


def compute_correlation(saliency: np.ndarray, reference: np.ndarray) -> float:
    return float((_compute_z_scores(saliency) * _compute_z_scores(reference)).mean())


def compute_similarity(saliency: np.ndarray, reference: np.ndarray) -> float:
    """The histogram intersection of the two maps."""
    shifted_maps = (values - values.min() + 1e-30 for values in (saliency, reference))
    return float(np.minimum(*(values / values.sum() for values in shifted_maps)).sum())


def _compute_z_scores(saliency: np.ndarray) -> np.ndarray:
    """A constant map gives zeros."""
    return (saliency - saliency.mean()) / saliency.std() if np.ptp(saliency) else 0 * saliency
