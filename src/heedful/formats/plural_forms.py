"""gettext's `Plural-Forms`: how many forms a language has, and the source of each."""

import gettext
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

lazy from translate.lang.data import languages as language_table

from heedful.formats.language_tags import parse_tag

MAX_PLURAL_FORMS = 100
_SAMPLE_SIZE = 1001
# msgfmt demands every format argument in a form that this many of the sampled counts select.
_MIN_FREQUENT_COUNT = 5
_DIRECTIVE = re.compile(
    r"%%|%(?:\(\w+\)|\d+\$|<\w+>)?[-+ #0']?[\d*]*(?:\.[\d*]+)?(?:[hlLqjzt]*[a-zA-Z@]|<\w+>)"
    r"|%\d+|\{[^{}\s]*\}|\$\w+"
)


@dataclass(frozen=True, slots=True)
class PluralRule:
    """`singular_form` is the form for n = 1. It may serve other counts: 21 and 31 in Russian."""

    header_value: str
    form_count: int
    singular_form: int
    is_singular_frequent: bool

    def select_source(self, form: int, singular: str, plural: str) -> str:
        """Return the source text of plural form `form`."""
        if form != self.singular_form or self.form_count == 1:
            return plural
        # "One file" cannot be the source of a form that is also shown for 21.
        if self.is_singular_frequent and _find_directives(singular) != _find_directives(plural):
            return plural
        return singular


def _find_directives(text: str) -> list[str]:
    return [directive for directive in _DIRECTIVE.findall(text) if directive != "%%"]


def has_compatible_arguments(singular: str, plural: str, syntax: Collection[str]) -> bool:
    """Return whether `singular` can be formatted with the arguments of `plural`."""
    singular_directives, plural_directives = _find_directives(singular), _find_directives(plural)
    if "qt" in syntax:
        return set(singular_directives) == set(plural_directives)
    if all(re.match(r"%[(<]|%\d+$|\{\w|\$", directive) for directive in plural_directives):
        return set(singular_directives) <= set(plural_directives)
    if any("$" in directive for directive in plural_directives):  # Numbered, as in %2$s.
        singular_directives.sort()
        plural_directives.sort()
    # printf ignores trailing arguments, but Python's % operator rejects them.
    argument_count = len(plural_directives if "python" in syntax else singular_directives)
    return singular_directives == plural_directives[:argument_count]


@cache
def parse_plural_rule(header_value: str) -> PluralRule | None:
    """Return the rule of a `Plural-Forms` value, or None if it is empty or a template's.

    Raises ValueError if it is invalid.
    """
    if not header_value or "INTEGER" in header_value or "EXPRESSION" in header_value:
        return None
    count_match = re.search(r"nplurals\s*=\s*(\d{1,9})", header_value)
    expression_match = re.search(r"\bplural\s*=\s*([^;]+)", header_value)
    if not count_match or not expression_match:
        raise ValueError("expected nplurals=COUNT; plural=EXPRESSION;")
    form_count = int(count_match[1])
    try:
        select_form = gettext.c2py(expression_match[1].strip())
        forms = [select_form(count) for count in range(_SAMPLE_SIZE)]
    except (ArithmeticError, SyntaxError) as error:
        raise ValueError(str(error)) from None
    if not 0 <= min(forms) <= max(forms) < form_count <= MAX_PLURAL_FORMS:
        raise ValueError(f"the expression does not fit nplurals={form_count}")
    is_frequent = Counter(forms)[forms[1]] >= _MIN_FREQUENT_COUNT
    return PluralRule(header_value, form_count, forms[1], is_frequent)


def get_language_rule(language: str) -> PluralRule | None:
    """Return the customary rule of `language`, or None if it is unknown."""
    parsed = parse_tag(language)
    names = [f"{parsed.language}_{parsed.region}", parsed.language]
    names += [name for name in language_table if name.startswith(f"{parsed.language}_")]
    for name in names:
        if name in language_table:
            _, form_count, expression = language_table[name]
            return parse_plural_rule(f"nplurals={form_count}; plural={expression};")
    return None


def get_fallback_rule(language: str, form_count: int) -> PluralRule:
    """Return a rule for an entry with `form_count` forms in a catalogue that declares none."""
    rule = get_language_rule(language) if language else None
    if rule and rule.form_count == form_count:
        return rule
    return PluralRule("", form_count, singular_form=0, is_singular_frequent=False)
