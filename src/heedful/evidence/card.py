"""One example on a page or in a figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

lazy from heedful.evidence.maps import AttentionMap


@dataclass(frozen=True)
class Card:
    """The maps of one example, by name, with its captions.

    `candidates` are the (text, score) alternatives, best first. `legend` defines terms that the
    card uses, and overrides the standard definitions.
    """

    maps: Mapping[str, AttentionMap]
    label: str = ""
    note: str = ""
    answer: str = ""
    candidates: Sequence[tuple[str, float]] = ()
    legend: Mapping[str, str] = field(default_factory=dict)
