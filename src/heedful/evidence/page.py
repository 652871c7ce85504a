"""A self-contained HTML page of attention maps."""

import base64
import html
from collections.abc import Sequence

import numpy as np

from heedful.evidence import scales
from heedful.evidence.card import Card
from heedful.evidence.direction import estimate_direction, get_axis_direction
from heedful.evidence.legend import build_legend
from heedful.evidence.templates import render_template
from heedful.text.files import StrPath, write_lines
lazy from heedful.evidence.maps import AttentionMap, Axis

PAGE_LIMIT = 50  # cards on a command's page or figure
_MAX_CANDIDATES = 100  # per card


def render_page(
    cards: Sequence[Card], title: str = "Attention", total: int | None = None, bare: bool = False
) -> str:
    """Return the HTML. `total` counts all examples, if `cards` has only the first of them.

    `bare` omits the header, for embedding.
    """
    return render_template(
        "page.html",
        report=serialize_cards(cards),
        card_count=len(cards),
        total=total or len(cards),
        title=title,
        bare=bare,
    )


def write_page(
    path: StrPath, cards: Sequence[Card], title: str = "Attention", total: int | None = None
) -> None:
    write_lines(path, [render_page(cards, title, total)])


def render_notebook_frame(card: Card) -> str:
    """Return an iframe, which isolates the page's styles from the notebook's."""
    page = html.escape(render_page([card], bare=True))
    return f'<iframe srcdoc="{page}" style="width:100%;height:36rem;border:0"></iframe>'


def serialize_cards(cards: Sequence[Card]) -> dict[str, object]:
    """Return the argument of the page script's `renderReport`."""
    max_image_weight = scales.compute_max_image_weight(cards)
    return {
        "cards": [_serialize_card(card, max_image_weight) for card in cards],
        "legend": list(build_legend(cards).items()),
        "scales": {
            "ticks": scales.WEIGHT_TICKS,
            "maxImageWeight": max_image_weight,
            "maxValue": scales.compute_max_value(cards),
        },
    }


def _serialize_text(text: str) -> dict[str, str]:
    return {"text": text, "direction": estimate_direction(text)}


def _serialize_card(card: Card, max_image_weight: float) -> dict[str, object]:
    return {
        "label": card.label,
        "note": card.note,
        "answer": _serialize_text(card.answer),
        "candidates": [
            _serialize_text(text) | {"score": f"{score:z.2f}"}
            for text, score in card.candidates[:_MAX_CANDIDATES]
        ],
        "candidateCount": len(card.candidates),
        "maps": [
            _serialize_map(name, attention, max_image_weight)
            for name, attention in card.maps.items()
        ],
    }


def _serialize_axis(axis: Axis) -> dict[str, object]:
    record = axis.to_json() | {"direction": get_axis_direction(axis), "picture": axis.picture}
    if axis.kind == "sentences":
        record["labelDirections"] = list(map(estimate_direction, axis.labels))
    return record


def _serialize_map(
    name: str, attention: AttentionMap, max_image_weight: float
) -> dict[str, object]:
    max_weight = max_image_weight if attention.inputs.kind == "image" else 1.0
    opacities = scales.compute_opacities(attention.weights, max_weight)
    return {
        "name": name,
        "inputs": _serialize_axis(attention.inputs),
        "outputs": _serialize_axis(attention.outputs),
        "opacities": base64.b64encode(
            (255 * np.abs(opacities)).round().astype(np.uint8).tobytes()
        ).decode(),
        "negativeBits": base64.b64encode(np.packbits(opacities < 0).tobytes()).decode()
        if scales.has_negative_weights(attention)
        else "",
        "isSelfAttention": scales.is_self_attention(attention),
        "hasWindows": scales.has_windows(attention),
        "links": list(attention.links),
        "values": [
            (value_name, [f"{value:.2f}" for value in values])
            for value_name, values in attention.values.items()
        ],
    }
