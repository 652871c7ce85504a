"""Split tokens into the subtokens between which a tag may be inserted."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product

from heedful.links.boundaries import classify_token, is_word
from heedful.links.spans import WeightedLink
from heedful.text.tokens import Sentence, Span, split_subtokens

_MIN_COMPOUND_PART_LENGTH = 3
_MAX_COMPOUND_LENGTH = 40
_MAX_SUBTOKEN_COUNT = 16  # a token with more stays intact, which keeps the link count linear


def split_linked_sentences(
    source: Sentence, target: Sentence, links: Iterable[WeightedLink]
) -> tuple[Sentence, Sentence, list[WeightedLink]]:
    """Split the tokens of both sides with `split_subtokens`, and distribute their links."""
    (source, source_ranges), (target, target_ranges) = map(_split_sentence, (source, target))
    source_tokens, target_tokens = source.tokens, target.tokens

    def iter_cells(rows: range, columns: range) -> Iterator[tuple[int, int]]:
        """Equal subtokens are linked to each other, and the remaining words to all others."""
        copies = [(i, j) for i, j in product(rows, columns) if source_tokens[i] == target_tokens[j]]
        yield from copies
        yield from product(
            _select_words(source_tokens, rows, {i for i, _ in copies}),
            _select_words(target_tokens, columns, {j for _, j in copies}),
        )

    subtoken_links = []
    for source_index, target_index, weight in links:
        rows, columns = source_ranges[source_index], target_ranges[target_index]
        if len(rows) == len(columns) == 1:
            subtoken_links.append((rows.start, columns.start, weight))
        else:
            subtoken_links += [(i, j, weight) for i, j in iter_cells(rows, columns)]
    last_tokens = source_tokens[-1:] + target_tokens[-1:]
    last_cell = len(source_tokens) - 1, len(target_tokens) - 1
    if list(map(classify_token, last_tokens)) == ["symbol"] * 2 and not any(
        i == last_cell[0] or j == last_cell[1] for i, j, _ in subtoken_links
    ):
        subtoken_links.append((*last_cell, 1.0))  # the final punctuation
    return source, target, subtoken_links


def _select_words(tokens: list[str], indices: range, excluded: set[int]) -> list[int]:
    words = [index for index in indices if is_word(tokens[index])] or indices
    return [index for index in words if index not in excluded]


def _split_sentence(sentence: Sentence) -> tuple[Sentence, list[range]]:
    """Return the sentence in subtokens, and the subtoken indices of each token."""
    spans: list[Span] = []
    ranges = []
    for start, end in sentence.spans:
        token, first_index = sentence.text[start:end], len(spans)
        subtokens = split_subtokens(token)
        if 1 < len(subtokens) <= _MAX_SUBTOKEN_COUNT:
            offsets = Sentence.from_substrings(token, subtokens).spans
            spans += [(start + left, start + right) for left, right in offsets]
        else:
            spans.append((start, end))
        ranges.append(range(first_index, len(spans)))
    return Sentence(sentence.text, tuple(spans)), ranges


def find_compounds(sentence: Sentence) -> dict[int, range]:
    """Map each position inside a compound, such as `e-mail` or `a/b`, to the compound's tokens."""
    compounds: dict[int, range] = {}
    kinds, start, stop = list(map(classify_token, sentence.tokens)), 0, 0
    for index, kind in enumerate([*kinds, "edge"]):
        is_attached = 0 < index < len(kinds) and (
            sentence.spans[index - 1][1] == sentence.spans[index][0]
        )
        if not is_attached or kind not in ("word", "joiner", "symbol"):
            compounds |= dict.fromkeys(range(start + 1, stop), range(start, stop))
            start = stop = 0
        if kind == "word":
            start, stop = start if stop else index, index + 1
    return compounds


def split_vocabulary(words: list[str], split_unspaced: bool) -> list[str]:
    """Return `words` with spaces between their subtokens."""
    split_words = [split_subtokens(word, split_unspaced) for word in words]
    if not split_unspaced:
        return list(map(" ".join, split_words))
    counts = Counter(subtoken for subtokens in split_words for subtoken in subtokens)
    compounds = {
        word: _split_compound(word, counts) for word in counts if classify_token(word) == "katakana"
    }
    return [" ".join(compounds.get(part, part) for part in subtokens) for subtokens in split_words]


def _split_compound(word: str, counts: Counter[str]) -> str:
    """Split `word` if its parts' geometric mean count exceeds its own (Koehn and Knight 2003)."""
    if len(word) > _MAX_COMPOUND_LENGTH:
        return word
    offsets = range(_MIN_COMPOUND_PART_LENGTH, len(word) - _MIN_COMPOUND_PART_LENGTH + 1)
    score, offset = max(
        ((counts[word[:offset]] * counts[word[offset:]], offset) for offset in offsets),
        default=(0, 0),
    )
    if score <= counts[word] ** 2:
        return word
    return " ".join(_split_compound(part, counts) for part in (word[:offset], word[offset:]))
