"""The functions of one source file, or of one JSON file of Allamanis et al.'s data set."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import PurePath
from typing import NamedTuple

from heedful.errors import HeedfulError
from heedful.tasks.name import subtokens
from heedful.tasks.name.grammars import GRAMMARS
from heedful.tasks.name.syntax import ByteRange, Definition, extract_outline

# The reasons for skipping a function.
SYNTAX_ERROR = "a syntax error"
EMPTY_BODY = "no body"
RESERVED_NAME = "a name that the language dictates"
INVALID_NAME = "a name that is not an identifier"

_MAX_TOTAL_BYTES = 20_000_000  # of a file's definitions; nested ones count once per level
_EMPTY_BODY = re.compile(r"[\s{};]*+((pass|\.\.\.|raise NotImplementedError.*)\s*)?")
_OVERRIDE_MODIFIER = re.compile(r"@(\w+\.)?[Oo]verride\b|\boverride\s")
_TYPE_ARGUMENTS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
_COMMENT_GAP = re.compile(rb"[ \t]*\n?[\w \t]{0,80}")  # before a function, such as `export const`
_DATASET_MARKERS = ("<id>", "</id>", "<SENTENCE_START>", "<SENTENCE_END/>")


@dataclass(frozen=True, eq=False)
class SourceFile:
    text: str
    style_counts: Counter[subtokens.NamingStyle] = field(default_factory=Counter)  # of functions

    @cached_property
    def subtoken_counts(self) -> Counter[str]:
        """The number of distinct identifiers that contain each subtoken."""
        tokens = set(subtokens.IDENTIFIER.findall(self.text))
        return Counter(word for token in tokens for word in set(subtokens.split_token(token)))


@dataclass(frozen=True, slots=True)
class Function:
    path: str
    line: int
    column: int
    name: str
    language: str
    scope: str  # the enclosing class, or else the module
    text: str
    code: str  # `text` with its comments replaced by spaces
    body_start: int  # an offset in `text` and `code`
    declares_override: bool  # by a modifier, by its position or by a call on `super`
    comment: str  # the comment before the function, or else the first one inside it
    file: SourceFile


class SkippedFunction(NamedTuple):
    line: int
    reason: str


@dataclass
class ClassHierarchy:
    """The base classes and the method names of each class, by unqualified name."""

    parents: dict[str, list[str]] = field(default_factory=dict)
    methods: dict[str, list[str]] = field(default_factory=dict)

    def __or__(self, other: ClassHierarchy) -> ClassHierarchy:
        return ClassHierarchy(self.parents | other.parents, self.methods | other.methods)

    def is_override(self, function: Function) -> bool:
        visited, pending = {function.scope}, list(self.parents.get(function.scope, ()))
        while pending and not function.declares_override:
            if (parent := pending.pop()) not in visited:
                if function.name in self.methods.get(parent, ()):
                    return True
                visited.add(parent)
                pending += self.parents.get(parent, ())
        return function.declares_override


def get_module_name(path: str) -> str:
    file_path = PurePath(path)
    return file_path.parent.name if file_path.stem in ("__init__", "index") else file_path.stem


class _SourceText:
    """Text lookups by byte offset."""

    def __init__(self, source: bytes, comments: list[ByteRange]) -> None:
        self.source, self.comments = source, comments
        self.line_starts = [0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]

    def get_text(self, start: int, end: int) -> str:
        return self.source[start:end].decode()

    def get_line_number(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def get_line_prefix(self, offset: int) -> str:
        return self.get_text(self.line_starts[self.get_line_number(offset) - 1], offset)

    def get_code(self, start: int, end: int) -> str:
        """Return the text with its comments replaced by spaces."""
        segments: list[str] = []
        indices = slice(bisect_left(self.comments, (start,)), bisect_left(self.comments, (end,)))
        for comment_start, comment_end in self.comments[indices]:
            if comment_start >= start:
                comment_length = len(self.get_text(comment_start, comment_end))
                segments += self.get_text(start, comment_start), " " * comment_length
                start = comment_end
        return "".join([*segments, self.get_text(start, end)])

    def find_comment(self, start: int, end: int) -> str:
        """Return the comment just before `start`, or else the first one before `end`."""
        index = bisect_left(self.comments, (start,))
        if index and _COMMENT_GAP.fullmatch(self.source, self.comments[index - 1][1], start):
            return self.get_text(*self.comments[index - 1])
        if index < len(self.comments) and self.comments[index][0] < end:
            return self.get_text(*self.comments[index])
        return ""


def extract_functions(
    text: str, language: str, path: str, hierarchy: ClassHierarchy
) -> tuple[list[Function], list[SkippedFunction]]:
    """Return the functions to name and the skipped ones, and add the classes to `hierarchy`."""
    encoded = text.encode(errors="replace")
    definitions, comments, unparsed_offsets = extract_outline(encoded, language)
    if sum(definition.end - definition.start for definition in definitions) > _MAX_TOTAL_BYTES:
        raise HeedfulError(f"{path}:1: its functions are nested too deeply")
    source, file, module = _SourceText(encoded, comments), SourceFile(text), get_module_name(path)
    functions = []
    skipped = [
        SkippedFunction(source.get_line_number(offset), SYNTAX_ERROR) for offset in unparsed_offsets
    ]
    enclosing_classes: list[tuple[int, str]] = []  # the end offset and the name of each
    for definition in definitions:
        start, end, (name_start, name_end) = definition[:3]
        name, line = source.get_text(name_start, name_end), source.get_line_number(name_start)
        body_start = end if definition.body_start is None else definition.body_start
        enclosing_classes = [entry for entry in enclosing_classes if entry[0] > start]
        if definition.is_class:
            parents = _find_base_classes(source.get_code(name_end, body_start))
            hierarchy.parents.setdefault(name, []).extend(parents)
            enclosing_classes.append((end, name))
            continue
        scope = enclosing_classes[-1][1] if enclosing_classes else module
        if enclosing_classes:
            hierarchy.methods.setdefault(scope, []).append(name)
        signature, body = source.get_code(start, body_start), source.get_code(body_start, end)
        if reason := _find_skip_reason(definition, name, body, language):
            skipped.append(SkippedFunction(line, reason))
            continue
        line_prefix = source.get_line_prefix(start)
        indent = line_prefix.removesuffix(line_prefix.lstrip())
        declares_override = (
            definition.is_override
            or bool(_OVERRIDE_MODIFIER.search(signature))
            or f"super.{name}(" in body
            or f"super().{name}(" in body
        )
        file.style_counts[subtokens.get_naming_style(name)] += 1
        functions.append(
            Function(
                path=path,
                line=line,
                column=len(source.get_line_prefix(name_start)) + 1,
                name=name,
                language=language,
                scope=scope,
                text=indent + source.get_text(start, end),
                code=indent + signature + body,
                body_start=len(indent + signature),
                declares_override=declares_override,
                comment=source.find_comment(start, end),
                file=file,
            )
        )
    return functions, sorted(skipped)


def _find_base_classes(class_header: str) -> list[str]:
    for _ in range(3):
        class_header = _TYPE_ARGUMENTS.sub("", class_header)
    return subtokens.IDENTIFIER.findall(class_header)


def _find_skip_reason(definition: Definition, name: str, body: str, language: str) -> str | None:
    if definition.has_error:
        return SYNTAX_ERROR
    if not subtokens.is_identifier(name):
        return INVALID_NAME
    if re.fullmatch(GRAMMARS[language].reserved_names, name):
        return RESERVED_NAME
    return EMPTY_BODY if _EMPTY_BODY.fullmatch(body) else None


def extract_first_function(text: str, language: str) -> Function:
    """Return the first function in `text`, or raise `HeedfulError` with the reason for none."""
    functions, skipped = extract_functions(text, language, "<text>", ClassHierarchy())
    for line, reason in skipped:
        if not functions or (reason == SYNTAX_ERROR and line < functions[0].line):
            raise HeedfulError(f"the {language} function at line {line} of the text has {reason}")
    if not functions:
        raise HeedfulError(f"no {language} function with a body in {text[:60]!r}")
    return functions[0]


def parse_dataset_json(text: str, path: str) -> tuple[list[Function], list[SkippedFunction]]:
    """Parse a list of objects with the subtokens `name` and `tokens`. Lines are list positions."""
    try:
        entries = [
            (
                entry.get("filename", path).split(":")[0],
                subtokens.join_subtokens(entry["name"], "java"),
                " ".join(entry["tokens"]),
            )
            for entry in json.loads(text)
        ]
    except json.JSONDecodeError as error:
        raise HeedfulError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
    except AttributeError, KeyError, TypeError, RecursionError:
        raise HeedfulError(f"{path}:1: expected a list of objects with name and tokens") from None
    functions, skipped = [], []
    for line, (file_path, name, body) in enumerate(entries, 1):
        tokens = (token for token in body.split() if token not in _DATASET_MARKERS)
        code = re.sub("(?i)%self%", subtokens.SELF, " ".join(tokens))
        if not (code and subtokens.is_identifier(name)):
            skipped.append(SkippedFunction(line, INVALID_NAME if code else EMPTY_BODY))
            continue
        file = SourceFile(f"{name} {code}", Counter([subtokens.get_naming_style(name)]))
        functions.append(
            Function(
                path=file_path, line=line, column=1, name=name, language="java",
                scope=get_module_name(file_path), text=code, code=code, body_start=0,
                declares_override=False, comment="", file=file,
            )
        )  # fmt: skip
    return functions, skipped
