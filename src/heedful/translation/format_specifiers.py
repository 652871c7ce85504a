"""Placeholders that a program substitutes: printf, Python, brace, Qt and template syntaxes."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cache

from heedful.text.tokens import compile_pattern

_WIDTH = r"(?:\*(?:\d+\$)?|\d+)"
_CONVERSION = (
    rf"{_WIDTH}?(?:\.{_WIDTH}?)?(?:<PRI\w+>|(?:hh|ll|[hlLqjzt](?=[diouxXcsfeEgGn]))?[A-Za-z@])"
)
_BRACES = r"\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]{0,200}+\}){0,200}+\}){0,400}+\}"
_DATE_CONVERSIONS = "BHIMYy"
_PRINTF_WIDTH = re.compile(r"(?<=[$)])[-+ #0'\d.]+")
# In these gettext formats a space is a flag, so "% d" is a directive.
_PRINTF_SYNTAXES = frozenset({"c", "objc", "python", "php", "perl", "awk", "ruby", "tcl", "lua"})


@cache
def _build_expression(has_space_flag: bool) -> str:
    flags = f"[-+#0'_^{' ' * has_space_flag}]{{0,4}}"
    return (
        rf"%%|%[A-Z][A-Z0-9_]++%|%\([^()\s]{{1,80}}\){flags}{_CONVERSION}|%\d++\${flags}{_CONVERSION}"
        rf"|%L\d++|(?P<positional>%{flags}{_CONVERSION}|\{{(?:[:!][^{{}}\n]{{0,40}})?\}})"
        rf"|%\d++|[%$#]?{_BRACES}|\$\([\w.-]{{1,80}}\)|\$[A-Za-z_][A-Za-z0-9_]*+\$?|\[X\d++X\]"
    )


def get_specifier_expression(syntax: Collection[str] = ()) -> str:
    """Return a regular expression for one specifier. `syntax` has gettext's format names."""
    return _build_expression(not _PRINTF_SYNTAXES.isdisjoint(syntax))


def find_specifiers(text: str, syntax: Collection[str] = ()) -> tuple[list[str], Counter[str]]:
    """Return the positional specifiers of `text` in order, and the counts of all others.

    A positional specifier, such as `%s` or `{}`, takes its argument by its order in the text.
    """
    positional: list[str] = []
    others: Counter[str] = Counter()
    if any(character in text for character in "%{$["):
        for match in compile_pattern(get_specifier_expression(syntax)).finditer(text):
            if match["positional"]:
                positional.append(match[0])
            else:
                others[match[0]] += 1
    return positional, others


def have_same_arguments(
    source: str, target: str, syntax: Collection[str], may_omit: bool = False
) -> bool:
    """Whether both texts format the same arguments, which `target` may reorder by numbering them.

    With `may_omit`, as for a plural form, `target` may leave arguments out. A date format,
    which extractors flag as a format string too, has no arguments to keep.
    """
    if any(specifier[-1] in _DATE_CONVERSIONS for specifier in find_specifiers(source, syntax)[0]):
        return True
    source_arguments, target_arguments = (
        _list_arguments(text, syntax) for text in (source, target)
    )
    return (
        target_arguments <= source_arguments if may_omit else target_arguments == source_arguments
    )


def _list_arguments(text: str, syntax: Collection[str]) -> set[str]:
    positional, others = find_specifiers(text, syntax)
    numbered = [
        f"%{number}${specifier[1:]}" if specifier[0] == "%" else f"{{{number - 1}{specifier[1:]}"
        for number, specifier in enumerate(positional, 1)
    ]
    is_shell = any(name in syntax for name in ("sh", "perl", "php"))
    named = (name for name in others if name != "%%" and (is_shell or name[0] != "$"))
    return {_PRINTF_WIDTH.sub("", specifier) for specifier in (*numbered, *named)}
