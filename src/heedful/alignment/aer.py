"""Alignment error rate (Och and Ney 2003): 1 - (|A & S| + |A & P|) / (|A| + |S|)."""

from dataclasses import asdict, dataclass

import numpy as np

from heedful.alignment.packed import SURE_WEIGHT, Links
from heedful.errors import HeedfulError


@dataclass(frozen=True)
class AlignmentMetrics:
    """Percentages, micro-averaged over the gold pairs."""

    aer: float
    precision: float
    recall: float
    pairs: int

    def to_json(self) -> dict[str, float]:
        return asdict(self)

    def __str__(self) -> str:
        return (
            f"AER {self.aer:.2f}  precision {self.precision:.2f}  recall {self.recall:.2f}"
            f"  on {self.pairs} pairs"
        )


def compute_alignment_metrics(links: Links, gold: Links) -> AlignmentMetrics:
    """`gold` may cover only the first pairs. Its sure links are also possible ones."""
    if len(gold) > len(links):
        raise HeedfulError(f"the gold links have {len(gold)} lines, for only {len(links)} pairs")
    predicted, possible = _get_link_keys(links.slice_pairs(0, len(gold))), _get_link_keys(gold)
    sure = possible[gold.packed & 255 == SURE_WEIGHT]
    if not len(sure):
        raise HeedfulError("the gold links have no sure link to score against")
    sure_count, possible_count = (int(np.isin(predicted, keys).sum()) for keys in (sure, possible))
    return AlignmentMetrics(
        aer=100 * (1 - (sure_count + possible_count) / (len(predicted) + len(sure))),
        precision=100 * possible_count / max(len(predicted), 1),
        recall=100 * sure_count / len(sure),
        pairs=len(gold),
    )


def find_out_of_bounds_links(links: Links, lengths: np.ndarray) -> np.ndarray:
    """Return the indices into `links.packed` that exceed the sentence `lengths` [pairs, 2]."""
    pairs, sources, targets, _ = links.get_columns()
    return np.flatnonzero((sources >= lengths[pairs, 0]) | (targets >= lengths[pairs, 1]))


def validate_link_bounds(links: Links, lengths: np.ndarray, links_name: str) -> None:
    if len(links) > len(lengths):
        raise HeedfulError(f"{links_name} has {len(links)} lines, for only {len(lengths)} pairs")
    if len(indices := find_out_of_bounds_links(links, lengths)):
        pair, source, target, _ = (column[indices[0]] for column in links.get_columns())
        raise HeedfulError(
            f"{links_name}:{pair + 1}: the link {source}-{target} is outside its pair, which"
            f" has {lengths[pair, 0]} and {lengths[pair, 1]} tokens; do the links count"
            " from 1, have the target first, or index other tokens?"
        )


def _get_link_keys(links: Links) -> np.ndarray:
    return links.get_columns()[0] << 24 | links.packed >> 8
