"""The colour scales of pages and figures. Equal values get equal colours in every card."""

from collections.abc import Iterable

import numpy as np

lazy from heedful.evidence.card import Card
lazy from heedful.evidence.maps import AttentionMap

WEIGHT_TICKS = (0.01, 0.05, 0.25, 0.5, 1.0)  # the legend's samples, as fractions of the maximum


def compute_opacities(weights: np.ndarray, max_weight: float = 1.0) -> np.ndarray:
    """Map weights to opacities of the same sign. The square root keeps small weights visible."""
    fractions = (np.nan_to_num(weights) / max_weight).clip(-1, 1)
    return np.copysign(np.sqrt(np.abs(fractions)), fractions)


def has_negative_weights(attention: AttentionMap) -> bool:
    return bool((attention.weights < 0).any())


def compute_max_image_weight(cards: Iterable[Card]) -> float:
    """Return the top of the scale for images, whose many cells each have little weight."""
    maxima = (
        np.abs(np.nan_to_num(attention.weights)).max(initial=0)
        for card in cards
        for attention in card.maps.values()
        if attention.inputs.kind == "image"
    )
    return float(max(maxima, default=0)) or 1.0


def is_self_attention(attention: AttentionMap) -> bool:
    """Return whether the map is one text, which is coloured by the first of its `values`."""
    return attention.inputs is attention.outputs and bool(attention.values)


def has_windows(attention: AttentionMap) -> bool:
    """Return whether an image map is drawn as rectangles instead of a heat map."""
    return {"x", "y", "width", "height"} <= attention.values.keys()


def compute_max_value(cards: Iterable[Card]) -> float:
    """Return the top of the scale for the values that colour self-attention maps."""
    maxima = (
        np.nan_to_num(next(iter(attention.values.values())), posinf=0).max(initial=0)
        for card in cards
        for attention in card.maps.values()
        if is_self_attention(attention)
    )
    return float(np.ceil(max(maxima, default=0))) or 1.0
