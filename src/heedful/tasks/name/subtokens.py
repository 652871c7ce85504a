"""Subtokenisation: `parseHTTPHeader` and `parse_http_header` both give parse, http and header."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from heedful.tasks.name.grammars import GRAMMARS
from heedful.text.tokens import Span, compile_pattern

SELF = "SELF"  # replaces a function's own name; every other subtoken is lower-case
IDENTIFIER = re.compile(r"[\w$]+")

_TOKEN = re.compile(r"[\w$]+|\\[nrt]|[=!<>]==?|&&|\|\||\+\+|--|[-=]>|\S")
_SUBTOKEN = r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{L}--\p{Lu}]+|\p{N}+"


class NamingStyle(NamedTuple):
    is_private: bool
    has_inner_underscore: bool
    has_capitals: bool


def get_naming_style(name: str) -> NamingStyle:
    return NamingStyle(name[0] in "_#", "_" in name.strip("_"), not name.islower())


def is_identifier(name: str) -> bool:
    """Whether `name` is an identifier with at least one letter."""
    return bool(IDENTIFIER.fullmatch(name.removeprefix("#"))) and any(map(str.isalpha, name))


@lru_cache(1 << 17)
def split_token(token: str) -> tuple[str, ...]:
    return tuple(token[start:end].lower() for start, end in _find_subtoken_spans(token))


def _find_subtoken_spans(token: str) -> list[Span]:
    """An operator or an escape sequence is a single subtoken."""
    matches = () if token[0] == "\\" else compile_pattern(_SUBTOKEN).finditer(token)
    return [match.span() for match in matches] or [(0, len(token))]


@lru_cache(64)
def get_boundary_ids(subtoken_count: int) -> tuple[int, ...]:
    """Return, for each subtoken of one token, 1 if it is the first plus 2 if it is the last."""
    return (3,) if subtoken_count == 1 else (1, *[0] * (subtoken_count - 2), 2)


def split_code(code: str, function_name: str) -> tuple[list[str], list[int]]:
    """Return the subtokens of `code`, with `SELF` for `function_name`, and their boundary ids."""
    masked_tokens = function_name.removeprefix("#"), SELF
    subtokens: list[str] = []
    boundary_ids: list[int] = []
    for token in _TOKEN.findall(code):
        token_subtokens = (SELF,) if token in masked_tokens else split_token(token)
        subtokens += token_subtokens
        boundary_ids += get_boundary_ids(len(token_subtokens))
    return subtokens, boundary_ids


def compute_offsets(code: str, function_name: str, start: int, end: int) -> list[Span]:
    """Return the span in `code` of each subtoken that `split_code` gives for `code[start:end]`."""
    masked_tokens, spans = (function_name.removeprefix("#"), SELF), []
    for match in _TOKEN.finditer(code, start, end):
        if match[0] in masked_tokens:
            spans.append(match.span())
        else:
            offset, token_spans = match.start(), _find_subtoken_spans(match[0])
            spans += [(offset + left, offset + right) for left, right in token_spans]
    return spans


def join_subtokens(subtokens: Sequence[str], language: str, current_name: str = "") -> str:
    """Return a name in the case convention of `language`.

    It keeps the private prefix of `current_name`, and the initial capital of a JSX component.
    """
    stem = current_name.lstrip("_#$")
    prefix = current_name.removesuffix(stem)
    if GRAMMARS[language].uses_snake_case:
        return prefix + re.sub(r"_(?=\d)", "", "_".join(subtokens))
    lowercase_count = 0 if stem[:1].isupper() and language != "java" else 1
    capitalized = (subtoken.capitalize() for subtoken in subtokens[lowercase_count:])
    return prefix + "".join([*subtokens[:lowercase_count], *capitalized])
