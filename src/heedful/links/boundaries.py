"""Score the positions at which a projected span may start or stop."""

from functools import lru_cache
from typing import NamedTuple
from unicodedata import category

from heedful.text.tokens import Sentence, get_unspaced_script

_LABEL_BRACKETS = frozenset("[]［］「」『』【】《》")  # Chinese and Japanese put UI labels in these
_PATH_SYMBOLS = frozenset("/\\_=@#%&")
_WORD_KINDS = frozenset({"word", "particle", "character", "katakana"})
_ENCLOSURE_KINDS = frozenset({"quote", "bracket", "label_bracket"})
_SCRIPT_KINDS = {None: "word", "Hiragana": "particle", "Katakana": "katakana"}
_SHORT_WORD_LENGTH = 3  # lowercase words up to this length are mostly function words

# For a span whose outermost token is of this kind, where that of the source span is a word.
_INNER_KIND_SCORES = {
    "label_bracket": 1.5, "quote": -1.2, "bracket": -2.4, "joiner": -3.1, "symbol": -3.3,
}  # fmt: skip
# For a boundary between two adjacent tokens of this kind.
_SPLIT_SCORES = {"word": -20.0, "character": -4.8, "katakana": -3.0, "particle": -2.8}


@lru_cache(4096)
def classify_token(token: str) -> str:
    """Return one of `_WORD_KINDS` or `_ENCLOSURE_KINDS`, "joiner", "symbol", or "edge" for ""."""
    if not token:
        return "edge"
    if letter := next((char for char in token if category(char)[0] in "LNC"), None):
        return _SCRIPT_KINDS.get(get_unspaced_script(letter), "character")
    if token[0] in _LABEL_BRACKETS:
        return "label_bracket"
    if token[0] in '"„‚' or (category(token[0]) in ("Pi", "Pf") and token != "’"):
        return "quote"
    if category(token[0]) in ("Ps", "Pe"):
        return "bracket"
    return "joiner" if token[0] in "-‐‑'’" else "symbol"


def is_word(token: str) -> bool:
    return classify_token(token) in _WORD_KINDS


def find_enclosures(tokens: list[str]) -> list[int]:
    """For each position, return the index of the innermost bracket or quote that encloses it.

    It is -1 outside all pairs. A span is balanced if both of its ends have the same value.
    """
    is_paired = [False] * len(tokens)
    stack: list[int] = []
    closings = set()
    for index, token in enumerate(tokens):
        kind = classify_token(token)
        if kind not in _ENCLOSURE_KINDS:
            continue
        opening_kind = classify_token(tokens[stack[-1]]) if stack else None
        is_closing = kind != "quote" and category(token[0]) == "Pe"
        if is_closing and opening_kind == "quote":
            stack.pop()  # an inch mark, or a quotation that is not closed
            opening_kind = classify_token(tokens[stack[-1]]) if stack else None
        if kind == opening_kind == "quote":  # “ closes „ in German, but it does not close itself
            is_closing = token != tokens[stack[-1]] or category(token[0]) in ("Po", "Pf")
        if is_closing and kind == opening_kind:
            is_paired[stack.pop()] = True
            closings.add(index)
        elif not is_closing:
            stack.append(index)
    enclosures, stack = [-1], [-1]
    for index in range(len(tokens)):
        if is_paired[index]:
            stack.append(index)
        elif index in closings:
            stack.pop()
        enclosures.append(stack[-1])
    return enclosures


class Boundary(NamedTuple):
    """One end of a span: its outermost token, and the adjacent token outside it, if any."""

    inner: str
    outer: str
    has_space: bool

    @property
    def is_within_word(self) -> bool:
        """Whether letters of a script with spaces are directly on both sides."""
        return not self.has_space and (
            classify_token(self.inner) == classify_token(self.outer) == "word"
        )

    @property
    def is_between_characters(self) -> bool:
        """Whether characters of Han, Thai or a similar script are directly on both sides."""
        return not self.has_space and (
            classify_token(self.inner) == classify_token(self.outer) == "character"
        )

    @classmethod
    def from_indices(cls, sentence: Sentence, inner_index: int, outer_index: int) -> Boundary:
        inner_start, inner_end = sentence.spans[inner_index]
        inner = sentence.text[inner_start:inner_end]
        if not 0 <= outer_index < len(sentence.spans):
            return cls(inner, "", True)
        outer_start, outer_end = sentence.spans[outer_index]
        has_space = inner_end != outer_start and outer_end != inner_start
        return cls(inner, sentence.text[outer_start:outer_end], has_space)


def score_boundary(source: Boundary, target: Boundary, is_start: bool) -> float:
    """Return how well `target` ends the counterpart of a span that ends at `source`."""
    return (
        _score_inner_token(source, target, is_start)
        + _score_outer_token(source, target, is_start)
        + (0 if target.has_space else _score_split(source, target, is_start))
    )


def _score_inner_token(source: Boundary, target: Boundary, is_start: bool) -> float:
    kind, score = classify_token(target.inner), 1.4 * (target.inner == source.inner)
    if not is_word(source.inner):
        score -= 2.0 * (kind in _WORD_KINDS)
    elif kind == "quote" and classify_token(source.outer) in _ENCLOSURE_KINDS:
        score += _INNER_KIND_SCORES["bracket"]
    else:
        score += _INNER_KIND_SCORES.get(kind, 0)
    if kind == "particle":
        score -= 2.5
    if is_start and source.outer and source.inner[:1].isupper() and target.inner[:1].islower():
        score -= 3.0
    if target.inner.islower() and len(target.inner) <= _SHORT_WORD_LENGTH < len(source.inner):
        score -= 2.8
    return score


def _score_outer_token(source: Boundary, target: Boundary, is_start: bool) -> float:
    kind = classify_token(target.outer)
    score = 0.9 * (kind not in _WORD_KINDS and kind == classify_token(source.outer))
    if kind in ("quote", "bracket"):
        score += 0.7
    elif not is_start and kind in ("edge", "symbol"):
        score -= 1.1  # offsets the tendency of a clause's last word to take stray probability
    elif not is_start and target.outer[:1].isupper() and not source.outer[:1].isupper():
        score -= 1.5
    return score


def _score_split(source: Boundary, target: Boundary, is_start: bool) -> float:
    """Score a boundary at which the target has no space."""
    inner, outer = classify_token(target.inner), classify_token(target.outer)
    if source.is_within_word and target.is_within_word:  # as in <b>File</b><b>Save</b>
        return 0.9
    if inner in _WORD_KINDS and outer in _WORD_KINDS:
        return _SPLIT_SCORES[inner] if inner == outer else -2.3
    if is_start and "joiner" in (inner, outer):
        return -1.2
    return -1.4 if source.has_space and target.outer in _PATH_SYMBOLS else 0.0
