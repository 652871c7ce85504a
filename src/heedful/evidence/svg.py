"""Cards as one vector figure, laid out without a browser."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from rich.cells import cell_len, chop_cells

from heedful.evidence import scales
from heedful.evidence.card import Card
from heedful.evidence.direction import estimate_direction, get_axis_direction
from heedful.evidence.legend import build_legend
from heedful.evidence.templates import render_template
from heedful.evidence.terminal import replace_control_characters
from heedful.text.files import StrPath, write_lines
lazy from heedful.evidence.maps import AttentionMap, Axis

_CELL_SIZE, _CHARACTER_WIDTH, _LINE_HEIGHT, _MARGIN = 22, 7.8, 20, 14  # pixels
_IMAGE_SIZE, _IMAGES_PER_ROW = 224, 3
_LINE_LENGTH = 88  # terminal cells
_TEXT_WIDTH = round(_LINE_LENGTH * _CHARACTER_WIDTH)
_MIN_OPACITY = 0.04
_MAX_CANDIDATES = 10


class _Panel(NamedTuple):
    """A block of the figure. `macro` names its macro in `figure.svg`, which takes `arguments`."""

    macro: str
    width: int
    height: int
    arguments: dict[str, object]


class _TextRun(NamedTuple):
    x: float
    y: int
    width: float
    text: str
    opacity: float


def write_figure(path: StrPath, cards: Sequence[Card]) -> None:
    write_lines(path, [render_figure(cards)])


def render_figure(cards: Sequence[Card]) -> str:
    """Return an SVG document with the first map of each card, top to bottom, and a legend."""
    cards = [replace(card, maps=dict([*card.maps.items()][:1])) for card in cards]
    maxima = scales.compute_max_image_weight(cards), scales.compute_max_value(cards)
    panels = [panel for card in cards for panel in _iter_card_panels(card, *maxima)]
    panels += _iter_legend_panels(cards, *maxima)
    offsets = np.cumsum([_MARGIN, *(panel.height + _MARGIN // 2 for panel in panels)]).tolist()
    return render_template(
        "figure.svg",
        panels=zip(offsets, panels, strict=False),
        width=max((panel.width for panel in panels), default=0) + 2 * _MARGIN,
        height=offsets[-1] + _MARGIN,
        margin=_MARGIN,
        cell_size=_CELL_SIZE,
        line_height=_LINE_HEIGHT,
    )


def _iter_card_panels(card: Card, max_image_weight: float, max_value: float) -> Iterator[_Panel]:
    if caption := " · ".join(filter(None, (card.label, card.note, card.answer))):
        yield _lay_out_caption(caption, is_bold=True)
    for attention in card.maps.values():
        if attention.inputs.kind == "image":
            yield _lay_out_images(attention, max_image_weight)
        elif scales.is_self_attention(attention):
            values = np.array(next(iter(attention.values.values())))
            yield _lay_out_text(attention.inputs, _scale_values(values, max_value), is_heat=True)
        elif attention.inputs.kind in ("passage", "code"):
            rows = list(zip(attention.outputs.labels, attention.weights, strict=True))
            # As on the page, a running text of outputs is represented by its last item.
            for label, weights in rows[-1:] if attention.outputs.spans else rows:
                yield _lay_out_caption(label)
                yield _lay_out_text(attention.inputs, scales.compute_opacities(weights))
        else:
            yield _lay_out_matrix(attention)
    for text, score in card.candidates[:_MAX_CANDIDATES]:
        yield _lay_out_caption(f"{score:z.2f}: {text}")


def _scale_values(values: np.ndarray, max_value: float) -> np.ndarray:
    return 0.6 * np.nan_to_num(values / max_value).clip(0, 1)


def _iter_legend_panels(
    cards: Sequence[Card], max_image_weight: float, max_value: float
) -> Iterator[_Panel]:
    maps, panels = [attention for card in cards for attention in card.maps.values()], {}
    negative_ticks = (-1, -0.25) if any(map(scales.has_negative_weights, maps)) else ()
    ticks = np.array([*negative_ticks, *scales.WEIGHT_TICKS])
    for attention in maps:
        is_heat, opacities = True, scales.compute_opacities(ticks)
        if scales.is_self_attention(attention):
            name, labels = next(iter(attention.values)), [f"{max_value * t:.3g}" for t in ticks]
            opacities = _scale_values(ticks, 1)
        elif scales.has_windows(attention):
            continue
        elif attention.inputs.kind == "image":
            name, opacities = "weight of a cell", 0.7 * opacities
            labels = [f"{100 * max_image_weight * tick:.3g}%" for tick in ticks]
        else:
            name, labels, is_heat = "weight", [f"{tick:.0%}" for tick in ticks], False
        arguments = {
            "name": replace_control_characters(name),
            "samples": list(zip(labels, opacities.round(2).tolist(), strict=True)),
            "is_heat": is_heat,
        }
        panels[name] = _Panel("draw_scale", 60 * len(ticks) + 160, _LINE_HEIGHT, arguments)
    yield from panels.values()
    for term, definition in build_legend(cards).items():
        yield _lay_out_caption(f"{term}: {definition}")


def _lay_out_caption(text: str, is_bold: bool = False) -> _Panel:
    lines = [
        replace_control_characters(part)
        for line in textwrap.wrap(text, _LINE_LENGTH)
        for part in chop_cells(line, _LINE_LENGTH)
    ]
    width = round(_CHARACTER_WIDTH * max(map(cell_len, lines), default=0))
    arguments = {
        "lines": lines,
        "is_bold": is_bold,
        "direction": estimate_direction(text),
        "width": width,
    }
    return _Panel("draw_caption", width, _LINE_HEIGHT * len(lines), arguments)


def _lay_out_matrix(attention: AttentionMap) -> _Panel:
    input_labels = list(map(replace_control_characters, attention.inputs.labels))
    output_labels = list(map(replace_control_characters, attention.outputs.labels))
    opacities, links = scales.compute_opacities(attention.weights), list(attention.links)
    if attention.inputs.kind == "sentences":  # long labels are legible only as rows
        input_labels, output_labels = output_labels, input_labels
        opacities, links = opacities.T, [(row, column) for column, row in links]
    elif get_axis_direction(attention.inputs) == "rtl":
        input_labels, opacities = input_labels[::-1], opacities[:, ::-1]
        links = [(len(input_labels) - 1 - column, row) for column, row in links]
    left = round(_CHARACTER_WIDTH * max(map(cell_len, output_labels), default=0)) + _MARGIN
    top = round(0.72 * _CHARACTER_WIDTH * max(map(cell_len, input_labels), default=0)) + _MARGIN
    arguments = {
        "input_labels": input_labels,
        "output_labels": output_labels,
        "cells": _list_visible_cells(opacities),
        "links": links,
        "left": left,
        "top": top,
    }
    width = left + _CELL_SIZE * len(input_labels) + top
    return _Panel("draw_matrix", width, top + _CELL_SIZE * len(output_labels) + _MARGIN, arguments)


def _list_visible_cells(opacities: np.ndarray) -> list[tuple[int, int, float]]:
    rows, columns = (np.abs(opacities) >= _MIN_OPACITY).nonzero()
    values = opacities[rows, columns].astype(float).round(2).tolist()
    return list(zip(rows.tolist(), columns.tolist(), values, strict=True))


def _iter_fragments(axis: Axis, opacities: np.ndarray) -> Iterator[tuple[str, float]]:
    """Yield the whole text of `axis` in order, as (text, opacity). Gaps have opacity 0."""
    spans = axis.spans or (None,) * len(axis)
    items = list(zip(axis.labels, spans, opacities.astype(float).round(2).tolist(), strict=True))
    offset = 0
    for label, span, opacity in items:
        if span:
            yield axis.text[offset : span[0]], 0
            yield label, opacity
            offset = span[1]
    yield axis.text[offset:] + "\n" * (axis.kind == "code"), 0
    for label, span, opacity in items:
        if not span:
            yield " ", 0
            yield label, opacity


def _lay_out_text(axis: Axis, opacities: np.ndarray, is_heat: bool = False) -> _Panel:
    """Wrap the text on a monospaced grid, with each item's opacity as its background."""
    runs, direction = [], get_axis_direction(axis)
    row = column = 0
    for fragment, opacity in _iter_fragments(axis, opacities):
        for token in re.findall(r"\n| +|[^\n ]+", fragment.expandtabs(4).replace("\r", "")):
            if token == "\n":
                row, column = row + 1, 0
                continue
            for text in chop_cells(replace_control_characters(token), _LINE_LENGTH):
                length = cell_len(text)
                if column + length > _LINE_LENGTH and not text.isspace():
                    row, column = row + 1, 0
                if opacity or not text.isspace():
                    start = _LINE_LENGTH - column - length if direction == "rtl" else column
                    x, width = (round(_CHARACTER_WIDTH * cells, 1) for cells in (start, length))
                    runs.append(_TextRun(x, row * _LINE_HEIGHT, width, text, opacity))
                column += length
    arguments = {"runs": runs, "direction": direction, "is_heat": is_heat}
    return _Panel("draw_text", _TEXT_WIDTH, (row + 1) * _LINE_HEIGHT + _MARGIN, arguments)


def _lay_out_images(attention: AttentionMap, max_weight: float) -> _Panel:
    row_count, column_count = attention.inputs.shape
    image_height = round(_IMAGE_SIZE * row_count / column_count)
    step_x, step_y = _IMAGE_SIZE + _MARGIN, image_height + _LINE_HEIGHT + _MARGIN
    opacities = scales.compute_opacities(attention.weights, max_weight)
    steps = []
    for index, label in enumerate(attention.outputs.labels):
        step: dict[str, object] = {
            "label": replace_control_characters(label),
            "x": index % _IMAGES_PER_ROW * step_x,
            "y": index // _IMAGES_PER_ROW * step_y,
        }
        if scales.has_windows(attention):
            step["windows"] = [
                {name: float(values[past]) for name, values in attention.values.items()}
                for past in range(index + 1)
            ]
        else:
            step["cells"] = _list_visible_cells(opacities[index].reshape(row_count, column_count))
        steps.append(step)
    arguments = {
        "steps": steps,
        "image_url": attention.inputs.picture,
        "width": _IMAGE_SIZE,
        "height": image_height,
        "shape": attention.inputs.shape,
    }
    width = step_x * min(len(steps), _IMAGES_PER_ROW)
    return _Panel("draw_images", width, step_y * -(-len(steps) // _IMAGES_PER_ROW), arguments)
