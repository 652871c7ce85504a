"""What the training text shows about the words of one language."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise

from heedful.serialization.schema import declare_field
from heedful.text.subwords import PLACEHOLDER_TOKEN, WORD_START_MARK
from heedful.text.tokens import CHARACTER, LETTER, compile_pattern
from heedful.translation.casing import WORD, Truecaser
from heedful.translation.markers import MARKER

# A word, a number, or any other single character.
WORD_UNIT = rf"\d+(?:[.,:]\d+)*(?=\p{{Ll}}*(?!{LETTER}))|{LETTER}+|{CHARACTER}"
_MIN_LEARNED_NAME_COUNT = 20  # a name that is less frequent bypasses the model
_MAX_COMPOUND_LENGTH = 48
_MIN_KEPT_FRACTION = 0.3
_MAX_ABBREVIATION_LENGTH = 7


@dataclass
class TokenCounts:
    """Counts of whitespace tokens: all, those that end a line, and those whose case is forced."""

    tokens: Counter[str] = field(default_factory=Counter)
    final_tokens: Counter[str] = field(default_factory=Counter)
    capitalized_tokens: Counter[str] = field(default_factory=Counter)
    repeated_tokens: set[str] = field(default_factory=set)

    def add_lines(self, lines: Iterable[str]) -> None:
        all_tokens, final_tokens, capitalized_tokens = [], [], []
        for line in lines:
            if tokens := line.split():
                all_tokens += tokens
                all_tokens.append("")
                final_tokens.append(tokens[-1])
                is_heading = len(tokens) < 9 and (line.istitle() or line.isupper())
                capitalized_tokens += tokens if is_heading else tokens[:1]
        for previous, token in pairwise(all_tokens):
            if previous[-1:] == ".":
                capitalized_tokens.append(token)
            elif previous == token or (len(token) == len(previous) and token == previous.lower()):
                self.repeated_tokens.add(token.lower())
        self.tokens.update(filter(None, all_tokens))
        self.final_tokens.update(final_tokens)
        self.capitalized_tokens.update(capitalized_tokens)

    def iter_abbreviations(self) -> Iterator[str]:
        """Yield the words that mostly have a full stop, and mostly inside a line."""
        for token, count in self.tokens.items():
            if token[-1] == "." and len(token) <= _MAX_ABBREVIATION_LENGTH:
                word, inner_count = token[:-1], count - self.final_tokens[token]
                if inner_count > self.tokens.get(word, 0) and 2 * inner_count > count:
                    yield word.lstrip("([")


@dataclass(frozen=True)
class WordStatistics:
    """`words` is in lower case, and has all but the rare names and numbers.

    `names` are rare words that translations keep unchanged. `repeatable_words` occur twice in a
    row in real text, as German "die die" does. With `copies_unknown_words`, translations often
    keep a rare word in lower case too, as those of software do.
    """

    words: tuple[str, ...] = declare_field("words")
    names: tuple[str, ...] = declare_field("names")
    abbreviations: tuple[str, ...] = declare_field("abbreviations")
    repeatable_words: tuple[str, ...] = declare_field("repeatable_words", default=())
    truecaser: Truecaser | None = declare_field("truecaser", default=None)
    copies_unknown_words: bool = declare_field("copies_unknown_words", default=False)
    has_open_vocabulary: bool = declare_field("has_open_vocabulary", default=False)

    def open_vocabulary(self) -> WordStatistics:
        """For a pretrained model, which knows other words too, and expects capital initials."""
        truecaser = self.truecaser and replace(self.truecaser, normalizes_initials=False)
        return replace(self, truecaser=truecaser, has_open_vocabulary=True)

    @classmethod
    def fit(cls, counts: TokenCounts, translation_counts: Mapping[str, int]) -> WordStatistics:
        """`translation_counts` counts the whitespace tokens of the other side of the pairs."""
        find_units = compile_pattern(WORD_UNIT).findall
        unit_counts = _count_parts(counts.tokens, find_units)
        translation_unit_counts = _count_parts(translation_counts, find_units)
        lowercase_counts = _count_parts(unit_counts, lambda unit: [unit.lower()], False)
        names = {
            unit
            for unit in unit_counts
            if (count := lowercase_counts[unit.lower()]) < _MIN_LEARNED_NAME_COUNT
            and (
                unit[0].isdigit()
                or (_looks_like_name(unit) and 2 * translation_unit_counts[unit] > count)
            )
        }
        truecaser = Truecaser.fit(
            _count_parts(counts.tokens - counts.capitalized_tokens, WORD.findall),
            _count_parts(counts.tokens, WORD.findall),
        )
        translation_words = {unit.lower() for unit in translation_unit_counts}
        rare_words = [
            word for word, count in lowercase_counts.items() if count == 1 and word.isalpha()
        ]
        kept_count = sum(word in translation_words for word in rare_words)
        return cls(
            tuple(sorted({unit.lower() for unit in unit_counts if unit not in names})),
            tuple(sorted(names)),
            tuple(sorted(counts.iter_abbreviations())),
            tuple(sorted(filter(str.isalpha, counts.repeated_tokens))),
            truecaser,
            not truecaser.capitalizes_nouns
            and kept_count > _MIN_KEPT_FRACTION * len(rare_words) > 10,
        )

    def merge_words(self, other: WordStatistics) -> WordStatistics:
        """Add the words of a fine-tuning text. Known words keep their usual case."""
        new_names = (name for name in other.names if name.lower() not in self.vocabulary)
        truecaser = self.truecaser
        if truecaser and other.truecaser:
            truecaser = truecaser.add_forms(
                form for form in other.truecaser.usual_forms if form.lower() not in self.vocabulary
            )
        return WordStatistics(
            tuple(sorted({*self.words, *other.words})),
            tuple(sorted({*self.names, *new_names})),
            tuple(sorted({*self.abbreviations, *other.abbreviations})),
            tuple(sorted({*self.repeatable_words, *other.repeatable_words})),
            truecaser,
            other.copies_unknown_words,
            self.has_open_vocabulary,
        )

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def _alphabet(self) -> frozenset[str]:
        return frozenset("".join(self.words)) - {PLACEHOLDER_TOKEN, WORD_START_MARK}

    @cached_property
    def has_copied_unit(self) -> Callable[[str], bool]:
        """Whether `is_copied` holds for any unit of a whitespace token."""
        find_units = compile_pattern(WORD_UNIT).findall
        return lru_cache(1 << 16)(lambda token: any(map(self.is_copied, find_units(token))))

    def is_copied(self, unit: str) -> bool:
        """Whether a unit bypasses the model: a marker, a rare name, or an unseen character."""
        lowercase = unit.lower()
        if self.has_open_vocabulary and unit.isalpha():
            return False
        if unit in self._names or MARKER.match(unit) or not self._alphabet.issuperset(lowercase):
            return True
        is_known = lowercase in self.vocabulary or (unit.isupper() and self._is_known_folded(unit))
        if not is_known and self.copies_unknown_words and unit.isalpha():
            is_inflected = len(unit) > 4 and lowercase[:-1] in self.vocabulary
            return not is_inflected and f"{lowercase}s" not in self.vocabulary
        return not is_known and _looks_like_name(unit) and not self._is_compound(lowercase)

    def _is_known_folded(self, unit: str) -> bool:
        return unit.lower().replace("ss", "ß") in self.vocabulary

    def _is_compound(self, word: str) -> bool:
        """Whether `word` consists of known words, with short linking letters or an ending."""
        if len(word) > _MAX_COMPOUND_LENGTH or not word.isalpha():
            return False
        reachable = {0}
        for start in range(len(word)):
            for end in range(start + 3, len(word) + 1) if start in reachable else ():
                if word[start:end] in self.vocabulary and (end - start > 3 or len(word) > 8):
                    reachable.update(range(end, end + (3 if end - start > 4 else 2)))
        return len(word) in reachable


def _count_parts(
    counts: Mapping[str, int], split: Callable[[str], list[str]], keeps_words: bool = True
) -> Counter[str]:
    """With `keeps_words`, `split` is assumed to return an ASCII word whole, which saves time."""
    part_counts: Counter[str] = Counter()
    for token, count in counts.items():
        is_whole = keeps_words and token.isascii() and token.isalpha()
        for part in (token,) if is_whole else split(token):
            part_counts[part] += count
    return part_counts


def _looks_like_name(unit: str) -> bool:
    return unit != unit.lower() or any(map(str.isdigit, unit))
