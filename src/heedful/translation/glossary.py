"""Find the terms of a glossary in text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from heedful.text.tokens import compile_pattern, normalize_nfc, normalize_whitespace
from heedful.translation.word_statistics import WORD_UNIT

_MIN_INFLECTED_LENGTH = 3
_MIN_COMPOUND_PART_LENGTH = 5
# (ending of an inflected form, ending of its term). These are the regular endings of nouns.
_PLURAL_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"))
_ENDINGS = {
    "en": _PLURAL_ENDINGS,
    "de": (*((ending, "") for ending in ("s", "es", "e", "n", "en", "er", "ern", "nen", "em")),),
    "fr": (("s", ""), ("x", ""), ("aux", "al"), ("e", ""), ("es", "")),
    "es": (("s", ""), ("es", ""), ("ces", "z"), ("ones", "ón")),
    "pt": (("s", ""), ("es", ""), ("ões", "ão"), ("ais", "al"), ("ns", "m")),
    "it": (("i", "o"), ("i", "e"), ("e", "a")),
    "nl": (("s", ""), ("en", ""), ("e", "")),
}
_UNNAMED_ENDINGS = (*_PLURAL_ENDINGS, ("n", ""), ("en", ""))


def fold_case(text: str) -> str:
    """Unicode case folding, in which the Turkish dotted and dotless i also equal i."""
    return text.casefold().replace("i\u0307", "i").replace("ı", "i")


class Glossary:
    """Terms match whole words in any case and with a regular ending. An acronym keeps its case."""

    def __init__(
        self, entries: Iterable[tuple[str, str]] = (), language: str = "", is_exact: bool = False
    ) -> None:
        """Unless `is_exact`, a translation may inflect a term: see `contains_term`."""
        self.is_exact = is_exact
        self._endings = _ENDINGS.get(language.lower().partition("-")[0], _UNNAMED_ENDINGS)
        self._entries: dict[tuple[str, ...], dict[tuple[str, ...], str]] = {}
        for source, target in entries:
            units = tuple(compile_pattern(WORD_UNIT).findall(normalize_nfc(source)))
            if units and target.strip():
                spellings = self._entries.setdefault(tuple(map(fold_case, units)), {})
                spellings[units] = normalize_whitespace(target)
        self._prefixes = {
            key[:length] for key in self._entries for length in range(1, len(key) + 1)
        }

    def __bool__(self) -> bool:
        return bool(self._entries)

    def match_term(self, units: Sequence[str], start: int) -> tuple[int, str] | None:
        """Return the end index and the translation of the longest term at `units[start]`."""
        prefixes: list[tuple[str, ...]] = [()]
        result = None
        for end in range(start + 1, len(units) + 1):
            keys = (
                (*prefix, base) for prefix in prefixes for base in self._iter_bases(units[end - 1])
            )
            prefixes = [key for key in keys if key in self._prefixes]
            if not prefixes:
                break
            for key in reversed(prefixes):  # the uninflected reading comes first, and so wins
                if target := self._select_target(self._entries.get(key, {}), units[start:end]):
                    result = end, target
        return result

    def _iter_bases(self, unit: str) -> Iterator[str]:
        yield (folded := fold_case(unit))
        for ending, base_ending in self._endings:
            if folded.endswith(ending) and len(folded) - len(ending) >= _MIN_INFLECTED_LENGTH:
                yield folded.removesuffix(ending) + base_ending

    @staticmethod
    def _select_target(spellings: dict[tuple[str, ...], str], units: Sequence[str]) -> str | None:
        """Prefer the entry whose case is nearest to that of `units`."""
        best: tuple[int, str] | None = None
        for spelling, target in spellings.items():
            pairs = list(zip(spelling, units, strict=True))
            if all(unit.startswith(part) for part, unit in pairs if _is_acronym(part)):
                similarity = sum(unit[0] == part[0] for part, unit in pairs) + (
                    list(spelling) == list(units)
                )
                if best is None or similarity > best[0]:
                    best = similarity, target
        return best[1] if best else None


def contains_term(text: str, term: str) -> bool:
    """Whether `text` has `term`, perhaps with endings or in a compound. Names keep their case."""
    if not all(word[1:].islower() or len(word) == 1 for word in term.split()):
        return term in text
    stems = (re.sub(r"(?<=\w{4})[aeioаеоыя]$", "", word) for word in fold_case(term).split())
    expression = r"\w{0,3}[ -]".join(map(re.escape, stems))
    if len(term) < _MIN_COMPOUND_PART_LENGTH:
        expression = rf"(?<!\w){expression}\w{{0,2}}(?!\w)"
    return bool(re.search(expression, fold_case(text)))


def _is_acronym(unit: str) -> bool:
    return 1 < len(unit) < 7 and unit.isupper()
