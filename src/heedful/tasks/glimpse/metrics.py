"""The metrics of `glimpse`."""

from dataclasses import dataclass

from heedful.tasks.shared.prediction import DataclassMetrics


@dataclass(frozen=True)
class GlimpseMetrics(DataclassMetrics):
    accuracy: float  # a percentage
    images: int
