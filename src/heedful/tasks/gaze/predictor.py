"""A trained saliency model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from heedful.evidence import AttentionMap
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.gaze.calibration import GazeCalibration
from heedful.tasks.gaze.data import SaliencyInput
from heedful.tasks.gaze.density import MAP_SHAPE, compute_density
from heedful.tasks.gaze.metrics import GazeMetrics
from heedful.tasks.gaze.modeling import FeatureExtractor, GazeConfig, ReadoutNetwork
from heedful.tasks.gaze.options import GazePredictOptions
from heedful.tasks.gaze.spec import GazeSpec
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.prediction import AttentionMaps, Prediction
from heedful.text.files import StrPath
from heedful.training.weights import get_device, load_for_inference


@dataclass(eq=False, repr=False)
class SaliencyPrediction(Prediction):
    """`output` is the most probable point, in the image's pixels. `density` sums to 1."""

    density: np.ndarray = field(kw_only=True)  # of MAP_SHAPE
    image_size: tuple[int, int] = field(kw_only=True)
    viewer: str = field(kw_only=True)  # empty unless gaze was refined

    @property
    def score_description(self) -> str:
        return "The probability that a fixation falls in the map's most probable cell."


@dataclass(frozen=True, repr=False)
class SaliencyPredictor(TaskModel[SaliencyPrediction, GazeMetrics]):
    """Call it on a path, bytes, an array or a Pillow image, or on a list of them."""

    feature_extractor: FeatureExtractor
    network: ReadoutNetwork

    def get_spec(self) -> GazeSpec:
        return GazeSpec()

    def predict_batch(
        self, inputs: Sequence[SaliencyInput], options: GazePredictOptions
    ) -> list[SaliencyPrediction]:
        return [
            _create_prediction(image, "", {"saliency": saliency})
            for image, saliency in zip(inputs, self._iter_saliency_maps(inputs), strict=True)
        ]

    def refine_batch(
        self, inputs: Sequence[SaliencyInput], calibrations: dict[str, GazeCalibration]
    ) -> list[SaliencyPrediction]:
        """Return a result for each viewer of each image, and update `calibrations` by viewer."""
        predictions = []
        for image, saliency in zip(inputs, self._iter_saliency_maps(inputs), strict=True):
            for viewer, points in image.fixations.items():
                if viewer not in calibrations:
                    calibrations[viewer] = GazeCalibration()
                densities = {
                    "attention": calibrations[viewer].refine_gaze(saliency, points),
                    "saliency": saliency,
                    "rough": compute_density(points, MAP_SHAPE),
                }
                predictions.append(_create_prediction(image, viewer, densities))
        return predictions

    def refine(self, *data: StrPath) -> list[SaliencyPrediction]:
        """Return each viewer's attention maps, for images and a file of uncalibrated gaze."""
        return self.get_spec().refine_files(self, data)

    def compute_log_probs(self, features: Sequence[Tensor]) -> Tensor:
        return self.network(torch.stack(list(features)).to(get_device(self.network)).float())

    def _iter_saliency_maps(self, inputs: Sequence[SaliencyInput]) -> Iterator[np.ndarray]:
        for features in self.feature_extractor.iter_features([image.pixels for image in inputs]):
            yield self.compute_log_probs([features])[0].exp().cpu().numpy().astype(float)


def _create_prediction(
    image: SaliencyInput, viewer: str, densities: Mapping[str, np.ndarray]
) -> SaliencyPrediction:
    """The first of `densities` is the prediction, and the map has a row for each."""
    density = next(iter(densities.values()))
    cell_center = np.add(np.unravel_index(density.argmax(), MAP_SHAPE), 0.5) / MAP_SHAPE
    point_x, point_y = (cell_center[::-1] * image.image_size).astype(int)
    return SaliencyPrediction(
        [(f"{point_x} {point_y}", float(density.max()))],
        partial(_build_maps, image.encode_preview, densities),
        image.display_name,
        density=density,
        image_size=image.image_size,
        viewer=viewer,
    )


def _build_maps(
    encode_preview: Callable[[], str], densities: Mapping[str, np.ndarray]
) -> AttentionMaps:
    grids = np.stack([density / density.max() for density in densities.values()])
    return {"attention": AttentionMap.from_image_grids(grids, encode_preview(), list(densities))}


def load_saliency_predictor(directory: ModelDirectory, device: str | None) -> SaliencyPredictor:
    config = directory.read_config(GazeConfig, "config")
    network = load_for_inference(partial(ReadoutNetwork, config), directory, device)
    return SaliencyPredictor(FeatureExtractor.from_config(config, device), network)
