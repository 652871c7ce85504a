"""Attention models that show their evidence. Each name is imported when it is first used."""

from heedful.errors import HeedfulError, UsageError
from heedful.version import __version__
lazy from heedful import attention, links
lazy from heedful.api import load, train
lazy from heedful.api.aligning import align
lazy from heedful.api.checking import check
lazy from heedful.api.explaining import explain
lazy from heedful.api.sentence_alignment import align_sentences
lazy from heedful.evidence import AttentionMap, write_page

__all__ = [
    "AttentionMap", "HeedfulError", "UsageError", "__version__", "align", "align_sentences",
    "attention", "check", "explain", "links", "load", "train", "write_page",
]  # fmt: skip
