"""Select the target span that best corresponds to a source span.

A span's score is the sum of a score for each of its tokens and for its two boundaries. A token
gains by the link probability that it receives from inside the source span, and loses by that from
outside. The weights are those of a log-linear model of tag spans in German and Japanese, rounded.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from math import inf, sqrt

from heedful.links.boundaries import (
    Boundary,
    classify_token,
    find_enclosures,
    is_word,
    score_boundary,
)
from heedful.links.spans import WeightedLink
from heedful.text.tokens import Sentence

_INSIDE_WEIGHT = 1.2
_FRACTION_WEIGHT = 3.7  # for the fraction of a source token's probability mass that a token has
_OUTSIDE_WEIGHT, _OUTSIDE_ROOT_WEIGHT = -3.7, 1.5
_WORD_SCORE, _SHORT_WORD_SCORE = -1.2, -0.3  # characters of unspaced scripts count as short words
_PUNCTUATION_SCORE, _PUNCTUATION_OUTSIDE_WEIGHT = 0.7, -0.9
_SEPARATOR_SCORE = -2.4  # for one of `_SEPARATORS` that the source span does not have
_SEPARATORS = frozenset(".。,、:;")
_MIN_SOURCE_MASS = 0.2  # limits the fractions of a source token that is mostly unlinked
_BOUNDARY_RADIUS = 4  # the greatest distance, in tokens, from a boundary to a linked token


class SpanSelector:
    """In the methods, `bounds` and `occupied` are as in `LinkIndex`."""

    def __init__(self, source: Sentence, target: Sentence, links: Sequence[WeightedLink]) -> None:
        self._source, self._target, self._links = source, target, sorted(links)
        self._source_tokens, self._tokens = source.tokens, target.tokens
        self._source_masses = [0.0] * len(source.spans)
        self._target_masses = [0.0] * len(target.spans)
        for source_index, target_index, probability in links:
            self._source_masses[source_index] += probability
            self._target_masses[target_index] += probability
        self._enclosures = find_enclosures(self._tokens)
        scores = (self._score_token(index, 0, 0, frozenset()) for index in range(len(target.spans)))
        self._cumulative_scores = list(accumulate(scores, initial=0.0))

    def _score_token(
        self, index: int, inside_mass: float, fraction: float, source_tokens: frozenset[str]
    ) -> float:
        token = self._tokens[index]
        outside_mass = min(max(self._target_masses[index] - inside_mass, 0), 1)
        if classify_token(token) == "joiner":
            return _PUNCTUATION_OUTSIDE_WEIGHT * outside_mass
        if not is_word(token):
            is_extra = token in _SEPARATORS and token not in source_tokens
            score = _PUNCTUATION_SCORE + _PUNCTUATION_OUTSIDE_WEIGHT * outside_mass
            return score + _SEPARATOR_SCORE * is_extra
        is_short = classify_token(token) in ("character", "particle") or (
            len(token) <= 3 and token.islower()
        )
        return (
            (_SHORT_WORD_SCORE if is_short else _WORD_SCORE)
            + _INSIDE_WEIGHT * min(inside_mass, 1)
            + _FRACTION_WEIGHT * min(fraction, 1)
            + _OUTSIDE_WEIGHT * outside_mass
            + _OUTSIDE_ROOT_WEIGHT * sqrt(outside_mass)
        )

    def select_span(self, source_span: range, bounds: range, occupied: bytearray) -> range:
        """Return the best balanced span with a linked token, or an empty one if there is none.

        This is Kadane's maximum-subarray algorithm with a best start for each enclosure. It visits
        only the tokens near links, so its time is linear in the links of `source_span`.
        """
        inside_masses: defaultdict[int, float] = defaultdict(float)
        fractions: defaultdict[int, float] = defaultdict(float)
        first_link, last_link = (
            bisect_left(self._links, (index,)) for index in (source_span.start, source_span.stop)
        )
        for source_index, index, probability in self._links[first_link:last_link]:
            if index in bounds and not occupied[index]:
                inside_masses[index] += probability
                source_mass = max(self._source_masses[source_index], _MIN_SOURCE_MASS)
                fractions[index] += probability / source_mass
        candidates = {
            index
            for linked_index in inside_masses
            for index in range(linked_index - _BOUNDARY_RADIUS, linked_index + _BOUNDARY_RADIUS + 1)
            if index in bounds and not occupied[index]
        }
        source_tokens = frozenset(self._source_tokens[source_span.start : source_span.stop])
        source_start = Boundary.from_indices(self._source, source_span[0], source_span[0] - 1)
        source_stop = Boundary.from_indices(self._source, source_span[-1], source_span.stop)

        # For each enclosure, (score, index) of the best start. A start is pending until a linked
        # token follows it.
        starts: dict[int, tuple[float, int]] = {}
        pending_starts: list[tuple[float, int]] = []
        best_score, best_span, prefix_score, position = -inf, range(0), 0.0, 0
        for index in sorted(candidates):
            if occupied.find(1, position, index) >= 0:
                starts, pending_starts = {}, []
            prefix_score += self._cumulative_scores[index] - self._cumulative_scores[position]
            boundary = Boundary.from_indices(self._target, index, index - 1)
            score = score_boundary(source_start, boundary, is_start=True) - prefix_score
            pending_starts.append((score, index))
            if index in fractions:
                while pending_starts:
                    start = pending_starts.pop()
                    enclosure = self._enclosures[start[1]]
                    starts[enclosure] = max(start, starts.get(enclosure, start))
            inside_mass, fraction = inside_masses.get(index, 0), fractions.get(index, 0)
            prefix_score += self._score_token(index, inside_mass, fraction, source_tokens)
            position = index + 1
            if self._enclosures[position] in starts:
                score, start_index = starts[self._enclosures[position]]
                boundary = Boundary.from_indices(self._target, index, position)
                score += prefix_score + score_boundary(source_stop, boundary, is_start=False)
                if score > best_score:
                    best_score, best_span = score, range(start_index, position)
        return best_span

    def has_source_word(self, source_span: range) -> bool:
        return any(is_word(self._source_tokens[index]) for index in source_span)

    def expand_to_words(self, span: range, bounds: range, occupied: bytearray) -> range:
        """Extend a span that was chosen without links, so that it does not end inside a word."""

        def continues_word(inner_index: int, outer_index: int) -> bool:
            if outer_index not in bounds or occupied[outer_index]:
                return False
            boundary = Boundary.from_indices(self._target, inner_index, outer_index)
            is_unlinked = self._target_masses[outer_index] < _MIN_SOURCE_MASS
            return boundary.is_within_word or (is_unlinked and boundary.is_between_characters)

        start, stop = span.start, span.stop
        for _ in range(_BOUNDARY_RADIUS):
            start -= continues_word(start, start - 1)
            stop += continues_word(stop - 1, stop)
        return range(start, stop)
