"""Project inline markup and BIO labels from a source to its translation through word links."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, groupby, pairwise
from math import ceil
from operator import itemgetter

from heedful.errors import HeedfulError
from heedful.links.boundaries import is_word
from heedful.links.span_selection import SpanSelector
from heedful.links.spans import (
    LinkIndex,
    WeightedLink,
    mark_occupied,
    separate_spans,
    validate_links,
)
from heedful.links.subtokens import find_compounds, split_linked_sentences
from heedful.text.markup import Element, insert_tags
from heedful.text.tokens import Sentence, Span, is_punctuation

_ROOT = -1  # the index of a virtual element around the whole sentence
_MAX_LINKED_DEPTH = 32  # deeper pairs are projected by position, which keeps the time linear

type PairLinks = Iterable[tuple[int, int] | WeightedLink]


@dataclass(frozen=True)
class Projection[T]:
    """`unplaced` lists the tags or labels that cover source words but no target word."""

    output: T
    unplaced: list[str]


def project_labels(labels: Sequence[str], length: int, links: PairLinks) -> Projection[list[str]]:
    """Return BIO labels for a target of `length` tokens, given one for each source token."""
    source, target = (Sentence.from_text(["a"] * count) for count in (len(labels), length))
    return project_sentence_labels(source, labels, target, links)


def project_sentence_labels(
    source: Sentence, labels: Sequence[str], target: Sentence, links: PairLinks
) -> Projection[list[str]]:
    """Like `project_labels`, but spans also follow the words' case and punctuation."""
    if len(labels) != len(source.spans):
        raise HeedfulError(f"{len(labels)} labels for {len(source.spans)} tokens")
    length = len(target.spans)
    selector = SpanSelector(source, target, validate_links(links, len(labels), length))
    entities: list[tuple[str, range]] = []
    for index, (previous, label) in enumerate(pairwise(["O", *labels])):
        if label == "O":
            continue
        if label[:2] not in ("B-", "I-", "B", "I"):
            raise HeedfulError(f"{label!r} is not a BIO label, such as O, B-PER or I-PER")
        is_continuation = label[0] == "I" and previous != "O" and previous[1:] == label[1:]
        start = entities.pop()[1].start if is_continuation else index
        entities.append((label[1:], range(start, index + 1)))
    output, unplaced, occupied = ["O"] * length, [], bytearray(length)
    for suffix, source_span in sorted(entities, key=lambda entity: len(entity[1])):
        if span := selector.select_span(source_span, range(length), occupied):
            output[span.start : span.stop] = [f"B{suffix}"] + [f"I{suffix}"] * (len(span) - 1)
            mark_occupied(occupied, span)
        else:
            unplaced.append(f"B{suffix} at token {source_span.start}")
    return Projection(output, unplaced)


def project_tags(
    source: Sentence, elements: Sequence[Element], target: Sentence, links: PairLinks
) -> Projection[str]:
    """Insert `elements`, whose offsets index `source.text`, into `target.text`.

    A link may have its probability as a third item, and then weak links help too. Every tag is
    output once, at a word boundary; a hyphen is one. A pair around words is empty only if the
    target has no tokens. Nesting is preserved, except that sibling pairs that outnumber the
    target's tokens share tokens by nesting. A standalone tag keeps the whitespace that
    `source.text` has on each side of it.
    """
    weighted_links = validate_links(links, len(source.spans), len(target.spans))
    if not elements:
        return Projection(target.text, [])
    source, target, weighted_links = split_linked_sentences(source, target, weighted_links)
    projector = _TagProjector(source, elements, target, weighted_links)
    unplaced = [
        element.opening
        for index, element in enumerate(elements)
        if projector.source_spans[index] and not target.spans
    ]
    return Projection(insert_tags(target.text, projector.iter_tags()), unplaced)


class _TagProjector:
    """Elements are identified by index. A `range` counts tokens, and a `Span` code points."""

    def __init__(
        self,
        source: Sentence,
        elements: Sequence[Element],
        target: Sentence,
        links: list[WeightedLink],
    ) -> None:
        self.source, self.elements, self.target = source, elements, target
        self.link_index = LinkIndex(links, len(target.spans))
        self.selector = SpanSelector(source, target, links)
        self.is_word = list(map(is_word, target.tokens))
        self.occupied = bytearray(len(target.spans))
        # The last item of each of these lists belongs to _ROOT.
        self.source_spans = [*map(self._find_source_span, elements), range(len(source.spans))]
        self.children: list[list[int]] = [[] for _ in self.source_spans]
        self.min_lengths = [0] * len(self.source_spans)
        parents = [_ROOT if element.parent is None else element.parent for element in elements]
        for index, parent in enumerate(parents):
            self.children[parent].append(index)
        for index in reversed(range(len(elements))):
            if self.source_spans[index]:
                self.min_lengths[index] = max(self.min_lengths[index], 1)
                self.min_lengths[parents[index]] += self.min_lengths[index]

    @cached_property
    def compounds(self) -> dict[int, range]:
        return find_compounds(self.target)

    def _find_source_span(self, element: Element) -> range:
        """Return the tokens that `element` overlaps, or an empty range at the next token."""
        start = bisect_right(self.source.spans, element.start, key=itemgetter(1))
        stop = bisect_left(self.source.spans, element.end, key=itemgetter(0))
        return range(start, max(start, stop) if element.start < element.end else start)

    def iter_tags(self) -> Iterator[tuple[int, str]]:
        """Yield (offset, text) in output order: depth first, on an explicit stack."""
        stack: list[tuple[int, str] | tuple[int, range, Span, int]] = [
            (_ROOT, range(len(self.target.spans)), (0, len(self.target.text)), 0)
        ]
        while stack:
            item = stack.pop()
            if len(item) == 2:
                yield item
            else:
                stack += reversed(list(self._iter_children(*item)))

    def _iter_children(
        self, parent: int, bounds: range, limits: Span, depth: int
    ) -> Iterator[tuple[int, str] | tuple[int, range, Span, int]]:
        """Yield the tags of `parent`'s children, and between them the arguments to expand each."""
        spans = self._assign_spans(parent, bounds, depth)
        located, cursor = [], limits[0]
        for index in sorted(
            spans, key=lambda index: (spans[index].start, spans[index].stop, index)
        ):
            start, end = self._find_offsets(index, spans[index], bounds)
            start = min(max(start, cursor), limits[1])
            cursor = min(max(end, start), limits[1])
            located.append((index, (start, cursor)))
        for (start, end), group in groupby(located, itemgetter(1)):
            indices = [index for index, _ in group]
            for previous, child in pairwise([None, *indices, None]):
                if start == end and self._needs_space(previous, child, start, limits):
                    yield start, " "
                if child is not None:
                    yield start, self.elements[child].opening
                    if self.children[child]:
                        yield child, spans[child], (start, end), depth + 1
                    yield end, self.elements[child].closing

    def _assign_spans(self, parent: int, bounds: range, depth: int) -> dict[int, range]:
        """Return disjoint target spans within `bounds` for the children of `parent`."""
        pairs = [index for index in self.children[parent] if self.source_spans[index] and bounds]
        spans: dict[int, range] = {}
        for index in sorted(pairs, key=lambda index: len(self.source_spans[index])):
            spans[index] = self._select_span(index, parent, bounds, depth)
            mark_occupied(self.occupied, spans[index])
        for span in spans.values():
            mark_occupied(self.occupied, span, False)
        standalone = [index for index in self.children[parent] if index not in spans]

        pairs.sort(key=lambda index: (spans[index].start, index))
        if len(pairs) > len(bounds):
            groups = list(batched(pairs, ceil(len(pairs) / len(bounds)), strict=False))
            pairs = [group[0] for group in groups]
            for group in groups:
                for outer, inner in pairwise(group):
                    self.children[outer].append(inner)
        min_lengths = [self.min_lengths[index] for index in pairs]
        if sum(min_lengths) > len(bounds):
            min_lengths = [1] * len(pairs)
        separated = separate_spans([spans[index] for index in pairs], min_lengths, bounds)
        spans = dict(zip(pairs, separated, strict=True))

        for index in standalone:
            position = self._select_position(index, parent, bounds)
            sibling = bisect_left(separated, position, key=lambda span: span.start) - 1
            if sibling >= 0 and position in separated[sibling]:
                span = separated[sibling]
                position = span.stop if self._is_suffix(index) else span.start
            spans[index] = range(position, position)
        return spans

    def _select_span(self, index: int, parent: int, bounds: range, depth: int) -> range:
        source_span, source_bounds = self.source_spans[index], self.source_spans[parent]
        if source_span == source_bounds or depth >= _MAX_LINKED_DEPTH:
            start, stop = (
                (position - source_bounds.start) * len(bounds) // len(source_bounds)
                for position in (source_span.start, source_span.stop)
            )
            return bounds[start : max(stop, start + 1)]
        span = self.selector.select_span(source_span, bounds, self.occupied)
        has_word = any(self.is_word[position] for position in span)
        if has_word or (span and not self.selector.has_source_word(source_span)):
            return span
        if source_span.stop < source_bounds.stop and not self.selector.has_source_word(
            source_bounds[-1:]
        ):
            source_bounds = source_bounds[:-1]  # final punctuation does not count as a position
        span = self.link_index.estimate_span(
            source_span, source_bounds, bounds, self.occupied, self.is_word
        )
        return self.selector.expand_to_words(span, bounds, self.occupied)

    def _get_neighbors(self, index: int) -> tuple[str, str]:
        """Return the source characters before and after an element, or "" at the text's edges."""
        element, text = self.elements[index], self.source.text
        return text[max(element.start - 1, 0) : element.start], text[element.end : element.end + 1]

    def _is_suffix(self, index: int) -> bool:
        """Whether a standalone tag is attached to the text before it, and not to the text after."""
        before, after = self._get_neighbors(index)
        return bool(before.strip()) and not (is_punctuation(before) and after.isalnum())

    def _select_position(self, index: int, parent: int, bounds: range) -> int:
        """Return the target token before which a standalone tag is inserted."""
        source_index, source_bounds = self.source_spans[index].start, self.source_spans[parent]
        is_suffix = self._is_suffix(index)
        if is_suffix:
            offset = self.elements[index].start
            source_index = bisect_left(self.source.spans, offset, key=itemgetter(0))
        if source_index <= source_bounds.start:
            return bounds.start
        if source_index >= source_bounds.stop:
            return bounds.stop
        after = self.link_index.find_position_after(source_index, bounds)
        before = self.link_index.find_position_before(source_index, bounds)
        candidates = (after, before) if is_suffix else (before, after)
        next_character = self._get_neighbors(index)[1]
        if not is_suffix and is_punctuation(next_character):
            candidates = (before, bounds.stop)
        fraction = (source_index - source_bounds.start) / len(source_bounds)
        position = next(
            (position for position in candidates if position is not None),
            bounds.start + round(fraction * len(bounds)),
        )
        if not all(map(str.strip, self._get_neighbors(index))) and position in self.compounds:
            position = (
                self.compounds[position].stop if is_suffix else self.compounds[position].start
            )
        # A tag that is attached to a word stays attached to one.
        if is_suffix:
            return min(max(position, bounds.start + 1), bounds.stop)
        return max(min(position, bounds.stop - next_character.isalnum()), bounds.start)

    def _find_offsets(self, index: int, span: range, bounds: range) -> Span:
        """Return the offsets of an element's tags."""
        spans, element = self.target.spans, self.elements[index]
        if span:  # whitespace at an edge of the source's content stays inside too
            start, end = spans[span[0]][0], spans[span[-1]][1]
            has_leading = self.source.text[element.start].isspace()
            has_trailing = self.source.text[element.end - 1].isspace()
            return (
                start - (has_leading and self.target.text[start - 1 : start].isspace()),
                end + (has_trailing and self.target.text[end : end + 1].isspace()),
            )
        if not bounds:
            return 0, 0
        position = span.start
        if position == bounds.stop or (position > bounds.start and self._is_suffix(index)):
            return spans[position - 1][1], spans[position - 1][1]
        return spans[position][0], spans[position][0]

    def _needs_space(self, left: int | None, right: int | None, offset: int, limits: Span) -> bool:
        """Whether to insert a space between two standalone tags; None is the target's text."""
        if left is not None and right is not None:
            return self.elements[left].end != self.elements[right].start and (
                self._get_neighbors(left)[1].isspace() and self._get_neighbors(right)[0].isspace()
            )
        if right is not None:
            has_space = self._get_neighbors(right)[0].isspace()
            return has_space and offset > limits[0] and not self.target.text[offset - 1].isspace()
        has_space = left is not None and self._get_neighbors(left)[1].isspace()
        return has_space and offset < limits[1] and not self.target.text[offset].isspace()
