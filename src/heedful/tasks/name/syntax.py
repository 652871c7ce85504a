"""The byte ranges of the definitions and comments in a source file.

tree-sitter parses every language. Its grammars reject some valid code, and its error recovery can
hide definitions, so a tree with errors gets further treatment:

- JSX is parsed again with `|` for each `&`, which the grammar rejects in attributes and text.
- Python is parsed by CPython, which supports all current syntax.
- Function headers that are still not captured are reported, so that they can be counted.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import accumulate
from typing import NamedTuple

import tree_sitter

from heedful.tasks.name.grammars import GRAMMARS

type ByteRange = tuple[int, int]

_PYTHON_NAME = re.compile(rb"(?:async[\s\\]+)?(?:def|class)[\s\\]+([^\s\\(\[:]+)")
_INDENTED_START = re.compile(rb"(?:[ \t]*+(?:#.*)?\r?\n)*+[ \t]")


class Definition(NamedTuple):
    """A function or a class. Offsets are in bytes."""

    start: int  # including any decorators
    end: int
    name_range: ByteRange
    body_start: int | None
    is_class: bool
    has_error: bool = False
    is_override: bool = False


class SourceOutline(NamedTuple):
    definitions: list[Definition]  # ordered by `start`
    comments: list[ByteRange]  # ordered; includes Python's docstrings
    unparsed_offsets: list[int]  # of the function names that a syntax error hides


@cache
def _load_grammar(language: str) -> tuple[tree_sitter.Language, tree_sitter.Query]:
    grammar = GRAMMARS[language]
    compiled = tree_sitter.Language(getattr(import_module(grammar.package), grammar.entry_point)())
    return compiled, tree_sitter.Query(compiled, grammar.query)


def extract_outline(source: bytes, language: str) -> SourceOutline:
    grammar, query = _load_grammar(language)
    root = tree_sitter.Parser(grammar).parse(source).root_node
    if root.has_error and GRAMMARS[language].has_jsx:
        root = tree_sitter.Parser(grammar).parse(source.replace(b"&", b"|")).root_node
    matches = [captures for _, captures in tree_sitter.QueryCursor(query).matches(root)]
    comments = sorted(match["comment"][0].byte_range for match in matches if "comment" in match)
    if root.has_error and language == "python" and (outline := _extract_with_cpython(source)):
        return SourceOutline(outline.definitions, sorted({*comments, *outline.comments}), [])
    override_offsets = {match["override"][0].start_byte for match in matches if "override" in match}
    definitions = []
    for match in matches:
        if "name" in match:
            node, name = (match.get("function") or match["class"])[0], match["name"][0]
            definitions.append(
                Definition(
                    *node.byte_range,
                    name.byte_range,
                    body_start=match["body"][0].start_byte if "body" in match else None,
                    is_class="class" in match,
                    has_error=node.has_error,
                    is_override=name.start_byte in override_offsets,
                )
            )
    # A decorated function matches twice. The match with the decorators starts first.
    by_name_offset: dict[int, Definition] = {}
    for definition in sorted(definitions, key=lambda definition: definition[:2]):
        by_name_offset.setdefault(definition.name_range[0], definition)
    definitions = list(by_name_offset.values())
    class_names = {source[slice(*item.name_range)] for item in definitions if item.is_class}
    unparsed_offsets = [
        start
        for start, end in _find_headers_near_errors(root, source, language)
        if start not in by_name_offset and source[start:end] not in class_names  # a constructor
    ]
    return SourceOutline(definitions, comments, unparsed_offsets)


def _find_headers_near_errors(
    root: tree_sitter.Node, source: bytes, language: str
) -> Iterator[ByteRange]:
    """Yield the name of each function header in the top-level nodes that contain an error."""
    if not root.has_error:
        return
    pattern = re.compile(GRAMMARS[language].header_pattern)
    # One character per byte keeps the offsets; any non-ASCII byte may be part of an identifier.
    text = re.sub(rb"[\x80-\xff]", b"x", source).decode()
    nodes = [root] if root.is_error else root.children
    region_ends = [*(node.start_byte for node in nodes[1:]), len(source)]
    for node, region_end in zip(nodes, region_ends, strict=False):
        for match in pattern.finditer(text, node.start_byte, region_end) if node.has_error else ():
            name_range = match.span(match.lastindex or 0)
            token = node.descendant_for_byte_range(*name_range) or node
            if not any(token_type in token.type for token_type in ("comment", "string")):
                yield name_range


def _extract_with_cpython(source: bytes) -> SourceOutline | None:
    """Return the definitions and docstrings, or None if `source` has a syntax error."""
    prefix = b"if 1:\n" if _INDENTED_START.match(source) else b""  # a method without its class
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse((prefix + source).decode())
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    line_lengths = map(len, (prefix + source).splitlines(keepends=True))
    line_offsets = [0, *accumulate(line_lengths, initial=-len(prefix))]  # by one-based line number

    def get_range(node: ast.stmt | ast.expr) -> ByteRange:
        start = line_offsets[node.lineno] + node.col_offset
        if decorators := getattr(node, "decorator_list", None):
            start = source.rfind(b"@", 0, get_range(decorators[0])[0])
        return start, line_offsets[node.end_lineno or node.lineno] + (node.end_col_offset or 0)

    definitions, docstrings = [], []
    for node in ast.walk(module):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                header = _PYTHON_NAME.match(source, line_offsets[node.lineno] + node.col_offset)
                assert header is not None
                body_start, is_class = get_range(node.body[0])[0], isinstance(node, ast.ClassDef)
                definitions.append(
                    Definition(*get_range(node), header.span(1), body_start, is_class)
                )
            case ast.Expr(value=ast.Constant(value=str())):
                docstrings.append(get_range(node))
    return SourceOutline(sorted(definitions), docstrings, [])
