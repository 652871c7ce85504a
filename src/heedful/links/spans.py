"""Map spans of source tokens to spans of target tokens through word links."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from heedful.errors import HeedfulError

type WeightedLink = tuple[int, int, float]  # the source index, the target index, the probability

_MIN_CONFIDENT_PROBABILITY = 0.45  # one direction can link a word to only one of several tokens
_SEARCH_RADIUS = 12  # tokens or links examined around a position, which keeps the time linear


def validate_links(
    links: Iterable[tuple[int, int] | WeightedLink], source_length: int, target_length: int
) -> list[WeightedLink]:
    """Return `links` in ascending order. A link without a probability gets 1."""
    weighted_links = sorted({(link[0], link[1], (*link, 1.0)[2]) for link in links})
    for source_index, target_index, _ in weighted_links:
        if not (0 <= source_index < source_length and 0 <= target_index < target_length):
            raise HeedfulError(
                f"the link {source_index}-{target_index} is outside its pair, which has"
                f" {source_length} and {target_length} tokens"
            )
    return weighted_links


class LinkIndex:
    """The confident links of one sentence pair, sorted for range queries.

    In the methods, `bounds` is the range of target tokens to choose from, and `occupied` has a
    byte for each target token, which is 1 if the token is unavailable.
    """

    def __init__(self, links: Iterable[WeightedLink], target_length: int) -> None:
        self.links = sorted(link[:2] for link in links if link[2] >= _MIN_CONFIDENT_PROBABILITY)
        self.is_linked = [False] * target_length
        for _, target_index in self.links:
            self.is_linked[target_index] = True

    def _find_first_link(self, source_index: int) -> int:
        return bisect_left(self.links, (source_index, 0))

    def find_position_after(self, source_index: int, bounds: range) -> int | None:
        """Return the position after the counterpart of the text before `source_index`."""
        stop = self._find_first_link(source_index)
        candidates = reversed(self.links[max(stop - _SEARCH_RADIUS, 0) : stop])
        return next((index + 1 for _, index in candidates if index in bounds), None)

    def find_position_before(self, source_index: int, bounds: range) -> int | None:
        """Return the position before the counterpart of the text from `source_index` on."""
        start = self._find_first_link(source_index)
        candidates = self.links[start : start + _SEARCH_RADIUS]
        return next((index for _, index in candidates if index in bounds), None)

    def estimate_span(
        self,
        source_span: range,
        source_bounds: range,
        bounds: range,
        occupied: bytearray,
        is_word: Sequence[bool],
    ) -> range:
        """Return a non-empty target span for a source span that has no usable link.

        It has the same relative position, within the counterparts of the neighbouring source
        tokens. Available words are preferred, and among them unlinked ones.
        """
        length = min(len(source_span), len(bounds))
        fraction = (source_span.start - source_bounds.start) / max(
            len(source_bounds) - len(source_span), 1
        )
        expected = bounds.start + round(fraction * (len(bounds) - length))
        lower = self.find_position_after(source_span.start, bounds) or bounds.start
        upper = self.find_position_before(source_span.stop, bounds)
        upper = bounds.stop if upper is None else upper
        if lower < upper:
            expected = max(lower, min(expected, upper - length))
        expected = max(bounds.start, min(expected, bounds.stop - 1))
        start = min(
            range(
                max(expected - _SEARCH_RADIUS, bounds.start),
                min(expected + _SEARCH_RADIUS + 1, bounds.stop),
            ),
            key=lambda index: (
                occupied[index],
                not is_word[index],
                self.is_linked[index],
                abs(index - expected),
            ),
        )
        stop = start + 1

        def is_available(index: int) -> bool:
            return (
                index in bounds
                and is_word[index]
                and not occupied[index]
                and self.is_linked[index] <= self.is_linked[start]
            )

        for _ in range(min(length - 1, _SEARCH_RADIUS)):
            if is_available(stop):
                stop += 1
            elif is_available(start - 1):
                start -= 1
        return range(start, stop)


def mark_occupied(occupied: bytearray, span: range, value: bool = True) -> None:
    occupied[span.start : span.stop] = bytes([value]) * len(span)


def separate_spans(
    spans: Sequence[range], min_lengths: Sequence[int], bounds: range
) -> list[range]:
    """Shift and resize sorted `spans` until they are disjoint and have their `min_lengths`.

    Spans that already comply are unchanged. `sum(min_lengths)` must not exceed `len(bounds)`.
    """
    starts, lower = [], bounds.start
    for span, min_length in zip(spans, min_lengths, strict=True):
        starts.append(max(span.start, lower))
        lower = starts[-1] + min_length
    separated, upper = [], bounds.stop
    for span, start, min_length in zip(spans[::-1], starts[::-1], min_lengths[::-1], strict=True):
        start = min(start, upper - min_length)
        separated.append(range(start, min(max(span.stop, start + min_length), upper)))
        upper = start
    return separated[::-1]
