"""Truecasing: a model reads and writes each word in its usual case, however the input is typed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from heedful.serialization.schema import declare_field
from heedful.text.subwords import PLACEHOLDER_TOKEN

WORD = re.compile(r"[^\W\d_]+")
_INITIAL_WORD = re.compile(rf"[^\w{PLACEHOLDER_TOKEN}]*([^\W\d_]+)")
_MIN_UPPERCASE_COUNT = 5
_MAX_MINOR_WORD_LENGTH = 3  # title case may leave words this short in lower case


class CaseStyle(Enum):
    UPPER = auto()
    TITLE = auto()
    LOWER = auto()
    SENTENCE = auto()


@dataclass(frozen=True)
class Truecaser:
    """`usual_forms` has the words whose usual form inside a sentence is not their case folding.

    `uppercase_words` are frequent enough in capitals for a model to know them so. Without
    `normalizes_initials`, the model was trained on sentences that start with a capital.
    """

    usual_forms: tuple[str, ...] = declare_field("usual_forms", default=())
    uppercase_words: tuple[str, ...] = declare_field("uppercase_words", default=())
    capitalizes_nouns: bool = declare_field("capitalizes_nouns", default=False)
    normalizes_initials: bool = declare_field("normalizes_initials", default=True)

    @classmethod
    def fit(cls, inner_counts: Mapping[str, int], counts: Mapping[str, int]) -> Truecaser:
        """`inner_counts` counts words where nothing but their spelling decides their case."""
        forms: dict[str, str] = {}
        for word, _ in Counter(inner_counts).most_common():
            forms.setdefault(word.casefold(), word)
        capitalized_count = sum(map(str.istitle, forms.values()))
        capitalizes_nouns = 5 * capitalized_count > 2 * len(forms)
        for word, _ in Counter(counts).most_common():
            is_lowered = word.istitle() and not capitalizes_nouns
            forms.setdefault(word.casefold(), word.lower() if is_lowered else word)
        uppercase_words = (
            word
            for word, count in inner_counts.items()
            if word.isupper() and count >= _MIN_UPPERCASE_COUNT
        )
        usual_forms = (form for folded, form in forms.items() if form != folded)
        return cls(tuple(sorted(usual_forms)), tuple(sorted(uppercase_words)), capitalizes_nouns)

    @classmethod
    def from_tokens(cls, tokens: Iterable[str]) -> Truecaser:
        """For a model without case statistics: its subword vocabulary has the frequent words."""
        words = [token[1:] for token in tokens if token[0] == " " and token[1:].isalpha()]
        counts = {word: 1 + word.islower() for word in words}
        truecaser = cls.fit(counts, counts)
        return cls(truecaser.usual_forms, (), truecaser.capitalizes_nouns, False)

    def add_forms(self, forms: Iterable[str]) -> Truecaser:
        return replace(self, usual_forms=tuple(sorted({*self.usual_forms, *forms})))

    @cached_property
    def _forms(self) -> dict[str, str]:
        return {form.casefold(): form for form in self.usual_forms}

    @cached_property
    def _uppercase_words(self) -> frozenset[str]:
        return frozenset(self.uppercase_words)

    def get_usual_form(self, word: str, vocabulary: frozenset[str]) -> str:
        if form := self._forms.get(word.casefold()):
            return form
        if word.lower() in vocabulary:
            return word.lower()
        return word.capitalize() if self.capitalizes_nouns else word.lower()

    def detect_style(self, text: str, vocabulary: frozenset[str]) -> CaseStyle:
        if text.islower():
            return CaseStyle.LOWER
        words = WORD.findall(text)
        if text.isupper():
            is_usual = all(self.get_usual_form(word, vocabulary) == word for word in words)
            return CaseStyle.SENTENCE if is_usual else CaseStyle.UPPER
        for word in words:
            if len(word) > _MAX_MINOR_WORD_LENGTH and word[0].islower():
                return CaseStyle.SENTENCE
        is_title = any(
            word.istitle() and self.get_usual_form(word, vocabulary).islower() for word in words[1:]
        )
        return CaseStyle.TITLE if is_title else CaseStyle.SENTENCE

    def normalize_case(self, text: str, style: CaseStyle, vocabulary: frozenset[str]) -> str:
        """Return `text` as the model knows it."""

        def replace_word(match: re.Match[str]) -> str:
            word = match[0]
            is_emphasized = len(word) > 1 and word.isupper() and word not in self._uppercase_words
            if style is CaseStyle.UPPER or is_emphasized:
                return self.get_usual_form(word, vocabulary)
            if style is CaseStyle.SENTENCE or (word.isupper() and len(word) > 1):
                return word
            usual_form = self.get_usual_form(word, vocabulary)
            return word if style is CaseStyle.LOWER and not self._is_known(word) else usual_form

        if style is not CaseStyle.SENTENCE or any(map(str.isupper, text.split())):
            text = WORD.sub(replace_word, text)
        if self.normalizes_initials:
            return self.normalize_initial(text, vocabulary)
        is_capitalized = style in (CaseStyle.UPPER, CaseStyle.TITLE) or text.endswith(".")
        return capitalize_initial(text) if is_capitalized else text

    def _is_known(self, word: str) -> bool:
        return self.capitalizes_nouns or word.casefold() in self._forms

    def normalize_initial(self, text: str, vocabulary: frozenset[str]) -> str:
        """Give the first word its usual case."""
        match = _INITIAL_WORD.match(text)
        if not match or not match[1].istitle():
            return text
        usual_form = self.get_usual_form(match[1], vocabulary)
        if usual_form != match[1].lower():
            return text
        return text[: match.start(1)] + usual_form + text[match.end(1) :]


def restore_uppercase_words(source: str, target: str) -> str:
    """Give back its capitals to a word such as `HEAD` that `target` has in another case."""
    uppercase_words = {word for word in source.split() if word.isupper() and len(word) > 1}
    if not uppercase_words:
        return target
    words = set(WORD.findall(" ".join(uppercase_words))).difference(WORD.findall(target))
    return WORD.sub(
        lambda match: (
            match[0].upper() if match[0].upper() in words and len(match[0]) > 1 else match[0]
        ),
        target,
    )


def starts_in_lowercase(text: str) -> bool:
    match = _INITIAL_WORD.match(text)
    return bool(match and match[1][0].islower())


def capitalize_initial(text: str) -> str:
    match = _INITIAL_WORD.match(text)
    if not match or not match[1].islower():
        return text
    start = match.start(1)
    return text[:start] + text[start].title() + text[start + 1 :]
