"""`AttentionMap`, the type in which every model returns its evidence, and its renderers."""

from heedful.evidence.card import Card
from heedful.evidence.maps import AttentionMap, Axis
from heedful.evidence.page import render_page, write_page
from heedful.evidence.result import Result
from heedful.evidence.svg import write_figure

__all__ = ["AttentionMap", "Axis", "Card", "Result", "render_page", "write_figure", "write_page"]
