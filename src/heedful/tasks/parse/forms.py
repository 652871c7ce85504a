"""Logical forms in lambda calculus, Prolog or s-expressions: tokens, brackets and spacing."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, pairwise

# An opening bracket has a positive code, and its closing bracket the negation.
BRACKET_CODES = {"(": 1, ")": -1, "[": 2, "]": -2, "{": 3, "}": -3}
PUNCTUATION = {*BRACKET_CODES, ",", ";"}

_NEGATION = "\\+"
_TOKEN = re.compile(
    r"""'(?:[^']|'')*'(?!\w)|"(?:\\.|[^"\\])*"|[()\[\]{},;]|\\\+|[^\s()\[\]{},;]+"""
)
_COMMUTATIVE_OPERATOR = re.compile(r"(?i)_?(and|or)(:\S*)?")

type Tree = list[str | Tree]  # the opening bracket, then the children


def tokenize_form(form: str) -> list[str]:
    """Split into brackets, commas, semicolons, quoted strings and symbols."""
    return _TOKEN.findall(form)


def parse_tree(tokens: Iterable[str]) -> Tree | None:
    """Return the tree under an implicit pair of parentheses, or None for unbalanced brackets."""
    stack: list[tuple[int, Tree]] = [(0, ["("])]
    for token in tokens:
        code = BRACKET_CODES.get(token, 0)
        if code > 0:
            stack.append((code, [token]))
        elif not code:
            stack[-1][1].append(token)
        elif stack[-1][0] == -code:
            _, subtree = stack.pop()
            stack[-1][1].append(subtree)
        else:
            return None
    return stack[0][1] if len(stack) == 1 else None


def canonicalize_form(tokens: Sequence[str]) -> str:
    """Return a string that is invariant to the order of the operands of `and` and `or`.

    These are `(and a b)`, `and(a, b)`, and Prolog's `a, b` and `a; b` outside an argument list.
    """
    tree = parse_tree(tokens)
    return " ".join(tokens) if tree is None else _format_canonical_tree(tree, None)


def _format_canonical_tree(tree: Tree, previous_sibling: str | Tree | None) -> str:
    bracket, *children = tree
    texts = [
        child if isinstance(child, str) else _format_canonical_tree(child, previous)
        for previous, child in zip([None, *children], children, strict=False)
    ]
    if "," not in children and ";" not in children:
        operator = children[0] if children else None
        if isinstance(operator, str) and _COMMUTATIVE_OPERATOR.fullmatch(operator):
            texts[1:] = sorted(texts[1:])
        return f"{bracket}{' '.join(texts)})"
    is_ordered = bracket != "(" or (
        isinstance(previous_sibling, str)
        and previous_sibling not in (",", ";", _NEGATION)
        and not _COMMUTATIVE_OPERATOR.fullmatch(previous_sibling)
    )

    def join_operands(separator: str, operands: Iterable[str]) -> str:
        return separator.join(operands if is_ordered else sorted(operands))

    disjuncts = (
        join_operands(",", map(" ".join, _split_tokens(disjunct, ",")))
        for disjunct in _split_tokens(texts, ";")
    )
    return f"{bracket}{join_operands(';', disjuncts)})"


def _split_tokens(tokens: list[str], separator: str) -> list[list[str]]:
    groups = groupby(tokens, separator.__eq__)
    return [list(group) for is_separator, group in groups if not is_separator]


def _classify_pair(left: str, right: str) -> str:
    """Return the classes of two adjacent tokens, such as "word (" or ") ,"."""
    return " ".join(
        token if token in PUNCTUATION or token == _NEGATION else "word" for token in (left, right)
    )


def find_unspaced_pairs(forms: Iterable[str]) -> list[str]:
    """Return the classes of adjacent tokens that mostly have no space between them in `forms`."""
    votes: Counter[str] = Counter()
    for form in forms:
        for left, right in pairwise(_TOKEN.finditer(form)):
            votes[_classify_pair(left[0], right[0])] += 1 if left.end() == right.start() else -1
    return sorted(pair for pair, vote in votes.items() if vote > 0 and pair != "word word")


def compute_separators(tokens: Sequence[str], unspaced_pairs: Collection[str]) -> list[str]:
    """Return the whitespace before each token."""
    separators = [" " * (_classify_pair(*pair) not in unspaced_pairs) for pair in pairwise(tokens)]
    return ["", *separators][: len(tokens)]
