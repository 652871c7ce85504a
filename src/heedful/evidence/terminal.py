"""An attention map drawn with block characters."""

import re
from collections.abc import Sequence

import numpy as np
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.text import Text

lazy from heedful.evidence.maps import AttentionMap

_BLOCKS = ("· ", "░░", "▒▒", "▓▓", "██")
_NEGATIVE_BLOCKS = ("· ", "- ", "--", "==", "≡≡")  # distinct without colour
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MAX_LABEL_WIDTH = 24
_MAX_IMAGE_ROWS = 40
_MIN_PANEL_ROW_WEIGHT = 0.1  # rows below this are omitted from a panel of a wide map
_MIN_LISTED_WEIGHT = 0.2


def replace_control_characters(text: str) -> str:
    """Replace the characters that control a terminal or are invalid in XML by U+FFFD."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def draw_attention(attention: AttentionMap, stderr: bool = False) -> None:
    """Print a row per output, followed by its heaviest inputs. Wide maps are split into panels."""
    console = Console(stderr=stderr, highlight=False)
    if attention.inputs.kind == "image":
        _draw_image(console, attention)
    else:
        _draw_matrix(console, attention)


def _quantize_weights(weights: np.ndarray) -> np.ndarray:
    """Return indices into `_BLOCKS`."""
    return (np.nan_to_num(weights).clip(0, 1) * 4 + 0.6).astype(int)


def _draw_image(console: Console, attention: AttentionMap) -> None:
    for label, weights in zip(attention.outputs.labels, attention.weights, strict=True):
        grid = _quantize_weights(weights / max(weights.max(), 1e-9)).reshape(attention.inputs.shape)
        stride = 1 + len(grid) // _MAX_IMAGE_ROWS
        lines = ("".join(_BLOCKS[level] for level in row) for row in grid[::stride, ::stride])
        console.print(
            Text("\n".join([replace_control_characters(label), *lines, ""])), no_wrap=True
        )


def _draw_matrix(console: Console, attention: AttentionMap) -> None:
    input_labels = list(map(replace_control_characters, attention.inputs.labels))
    output_labels = list(map(replace_control_characters, attention.outputs.labels))
    label_width = min(max(map(cell_len, output_labels), default=0), _MAX_LABEL_WIDTH)
    column_count = max((console.width - label_width - _MAX_LABEL_WIDTH) // 2, 8)
    for start in range(0, len(input_labels), column_count):
        columns = slice(start, start + column_count)
        console.print(Text(" ".join(input_labels[columns]), "bold"))
        for label, weights in zip(output_labels, attention.weights[:, columns], strict=True):
            if len(input_labels) <= column_count or weights.max() >= _MIN_PANEL_ROW_WEIGHT:
                padded_label = " " * (label_width - cell_len(label)) + label
                line = _format_row(padded_label, weights, input_labels[columns])
                console.print(line, no_wrap=True, overflow="ellipsis")
        console.print()


def _format_row(label: str, weights: np.ndarray, input_labels: Sequence[str]) -> Text:
    line = Text(f"{label} ")
    for level, negative_level in zip(*map(_quantize_weights, (weights, -weights)), strict=True):
        if negative_level:
            line.append(_NEGATIVE_BLOCKS[negative_level], "red")
        else:
            line.append(_BLOCKS[level], "bright_blue" if level else "dim")
    for column in (-weights).argsort(kind="stable")[:2]:
        if weights[column] >= _MIN_LISTED_WEIGHT:
            line.append(f" {input_labels[column]}").append(f" {weights[column]:.2f}", "dim")
    return line
