"""A page of learning curves."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from heedful.evidence.templates import render_template
from heedful.text.files import StrPath, write_lines

_DIRECTION_PATTERNS = {
    "lower is better": r"loss|perplexity|uncached|error|entropy|aer",
    "higher is better": (
        r"accuracy|likelihood|map|mrr|bits_and_sequences|merit|score|bleu|chrf|f1|per_second"
    ),
}
_TICK_COUNT = 4


class _Point(NamedTuple):
    """`x` and `y` are percentages of the chart's size, from its top left corner."""

    x: float
    y: float
    step: float
    value: float


class _Chart(NamedTuple):
    title: str
    direction: str
    points: list[_Point]
    ticks: list[tuple[float, str]]  # (y, label)


def write_curves(path: StrPath, records: Sequence[Mapping[str, float]], title: str) -> None:
    """Write a chart for each metric of a training log, against the step."""
    step_count = records[-1]["step"]
    series: dict[str, dict[float, float]] = {}
    for record in records:
        for name, value in record.items():
            if name not in ("step", "seconds") and math.isfinite(value):
                series.setdefault(name, {})[record["step"]] = value
    page = render_template(
        "curves.html",
        title=title,
        charts=[_build_chart(name, values, step_count) for name, values in series.items()],
        step_count=step_count,
        seconds=records[-1]["seconds"],
    )
    write_lines(path, [page])


def _describe_direction(metric_name: str) -> str:
    for description, pattern in _DIRECTION_PATTERNS.items():
        if re.search(rf"(^|_)({pattern})(_|$)", metric_name):
            return description
    return ""


def _build_chart(name: str, values_by_step: Mapping[float, float], step_count: float) -> _Chart:
    minimum, maximum = min(values_by_step.values()), max(values_by_step.values())
    bounds = minimum - 0.02 * abs(minimum), maximum + 0.02 * abs(maximum) + 1e-9

    def compute_y(value: float) -> float:
        return round(float(np.interp(value, bounds, (100, 0))), 2)

    points = [
        _Point(round(100 * step / max(step_count, 1), 2), compute_y(value), step, value)
        for step, value in values_by_step.items()
    ]
    ticks = [
        (compute_y(value), f"{value:,.0f}" if value > 999 else f"{value:.3g}")
        for value in np.linspace(*bounds, _TICK_COUNT)
    ]
    title = name.replace("valid_", "validation_").replace("_", " ")
    return _Chart(title, _describe_direction(name), points, ticks)
