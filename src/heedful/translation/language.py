"""One language of a translation model."""

from dataclasses import dataclass
from functools import cached_property

from heedful.text.subwords import NO_BREAK_SPACES
from heedful.text.tokenizer import Tokenizer
from heedful.translation.casing import CaseStyle, Truecaser
from heedful.translation.word_statistics import WordStatistics


@dataclass(frozen=True)
class LanguageText:
    """The text rules of a language, which training needs before it has a tokenizer."""

    name: str
    statistics: WordStatistics
    truecaser: Truecaser

    @property
    def vocabulary(self) -> frozenset[str]:
        return self.statistics.vocabulary

    @cached_property
    def abbreviations(self) -> frozenset[str]:
        return frozenset(self.statistics.abbreviations)

    @cached_property
    def repeatable_words(self) -> frozenset[str]:
        return frozenset(self.statistics.repeatable_words)

    def is_lowercase_word(self, word: str) -> bool:
        """Whether `word` is known, and has a capital only at the start of a sentence."""
        usual_form = self.truecaser.get_usual_form(word, self.vocabulary)
        return usual_form.islower() and usual_form in self.vocabulary

    def detect_case_style(self, text: str) -> CaseStyle:
        return self.truecaser.detect_style(text, self.vocabulary)

    def normalize_source(self, text: str, style: CaseStyle) -> str:
        return self.truecaser.normalize_case(text, style, self.vocabulary)

    def normalize_target(self, text: str, source_style: CaseStyle) -> str:
        """Remove the capitals of `text` that follow from those of its source."""
        if source_style is CaseStyle.UPPER and text.isupper():
            return self.normalize_source(text, source_style)
        if self.truecaser.normalizes_initials:
            return self.truecaser.normalize_initial(text, self.vocabulary)
        return text


@dataclass(frozen=True)
class Language(LanguageText):
    """Lengths are those of training sentences: in tokens, and in characters if known."""

    tokenizer: Tokenizer
    max_token_count: int
    mean_token_count: float
    mean_character_count: float | None

    @cached_property
    def unknown_spaces(self) -> dict[int, str]:
        """A `str.translate` table that replaces the no-break spaces that no token contains."""
        alphabet = "".join(self.tokenizer.tokens)
        return {ord(space): " " for space in NO_BREAK_SPACES if space not in alphabet}
