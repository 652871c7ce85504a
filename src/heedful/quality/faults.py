"""Definite faults: differences between a source and its translation that rules can decide."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from heedful.formats.document import TranslatedUnit
from heedful.quality.issues import SIDE_NAMES, Issue, IssueKind
from heedful.quality.scanning import ScannedPair, ScannedText
from heedful.text.content import InlineCode
from heedful.text.tokens import Span, compile_pattern, normalize_nfc
from heedful.translation.format_specifiers import find_specifiers, have_same_arguments
from heedful.translation.glossary import Glossary, fold_case
from heedful.translation.markers import MARKER, MarkerTable, SpanKind
from heedful.translation.message import parse_message
from heedful.translation.protected_spans import mark_protected_spans
from heedful.translation.word_statistics import WORD_UNIT

_MAX_SPELLED_NUMBER = 12  # a number up to this is often written as a word
_DIGITS = re.compile(r"\d+")
_GROUPED_DIGITS = re.compile(r"\d{1,3}(?:(?:,\d\d)*[,.'’ \u00a0\u202f\u2009]\d{3})+(?!\d)|\d+")
_MAGNITUDE = re.compile(
    r"\d ?(?:[万萬億亿千百만억천]|(?:lakh|crore|mi|bi|bn|mrd|mld|млн|млрд|тыс|[km]\b))",
    re.IGNORECASE,
)
_AFTERNOON = re.compile(r"(\d\d?)(?:[:.]\d\d)? ?p\.?m\b", re.IGNORECASE)
_NEGATIVE = re.compile(r"[-−]\d")
_MIN_STEM_LENGTH, _MAX_ENDING_LENGTH = 4, 2
_MIN_COPIED_WORD_COUNT = 3
_MIN_SINGLE_WORD_TRANSLATIONS = 10  # a word alone is often the same in both languages


def find_faults(
    entries: Sequence[TranslatedUnit],
    pairs: Sequence[ScannedPair],
    glossary: Glossary,
    allows_copies: bool,
) -> list[list[Issue]]:
    """Return the definite issues of each pair. `allows_copies` is for variants of one language."""
    plural_sources = defaultdict(list)
    for entry, (source, _) in zip(entries, pairs, strict=True):
        if entry.unit.plural_form is not None:
            plural_sources[entry.unit.path, entry.unit.line_number].append(source)
    faults: list[list[Issue]] = []
    for entry, (source, target) in zip(entries, pairs, strict=True):
        if bool(source.text.strip()) != bool(target.text.strip()):
            side = int(bool(target.text.strip()))
            message = f"the {SIDE_NAMES[1 - side]} is empty"
            span = 0, len((source, target)[side].text)
            faults.append([Issue(IssueKind.UNTRANSLATED, message, SIDE_NAMES[side], span)])
            continue
        forms = plural_sources[entry.unit.path, entry.unit.line_number]
        faults.append([
            *_check_placeholders(source, target, forms),
            *_check_tags(source, target),
            *_check_numbers(source, target),
            *_check_terms(source, target, glossary),
        ])  # fmt: skip
    copies = () if allows_copies else _find_copies(pairs)
    for index, issue in (*copies, *_find_inconsistencies(entries, pairs)):
        faults[index].append(issue)
    return faults


def _report_differences(
    kind: IssueKind, pair: ScannedPair, items: Sequence[Sequence[tuple[object, Span]]]
) -> Iterator[Issue]:
    """`items` has the (key, span) pairs of each side. Report those that the other side lacks."""
    for side, predicate in enumerate(("is missing from the translation", "is not in the source")):
        other_counts = Counter(key for key, _ in items[1 - side])
        for key, (start, end) in items[side]:
            other_counts[key] -= 1
            if other_counts[key] < 0:
                message = f"the {kind} {pair[side].text[start:end]} {predicate}"
                yield Issue(kind, message, SIDE_NAMES[side], (start, end))


def _check_placeholders(
    source: ScannedText, target: ScannedText, plural_sources: Sequence[ScannedText]
) -> Iterator[Issue]:
    """A plural form may have the arguments of any source form, and omit them unless it is last."""
    if not source.specifier_spans and not target.specifier_spans:
        return
    syntax = source.syntax
    may_omit = bool(plural_sources) and (source is not plural_sources[-1])
    if any(
        have_same_arguments(form.format_text, target.format_text, syntax, may_omit)
        for form in plural_sources or [source]
    ):
        return
    items = [
        [
            (side.text[slice(*span)], span)
            for span in side.specifier_spans
            if syntax or not _is_percentage(side.text, span)
        ]
        for side in (source, target)
    ]
    if issues := list(_report_differences(IssueKind.PLACEHOLDER, (source, target), items)):
        yield from issues
    elif [key for key, _ in items[0]] != [key for key, _ in items[1]]:
        expected = " ".join(find_specifiers(source.format_text, syntax)[0])
        message = f"unnumbered placeholders must keep the order {expected}"
        yield Issue(
            IssueKind.PLACEHOLDER, message, "target", (items[1][0][1][0], items[1][-1][1][1])
        )


def _is_percentage(text: str, span: Span) -> bool:
    """Whether a percent sign touches a word only by spelling, as in `100%ig`."""
    return text[span[0]] == "%" and text[span[0] - 1 : span[0]].isdigit()


def _check_tags(source: ScannedText, target: ScannedText) -> Iterator[Issue]:
    """Tags are compared by name first, so that one lost tag does not also implicate its partner."""
    pair = source, target
    names = [
        [(key if isinstance(key, InlineCode) else key[:-1], span) for key, span in side.tags]
        for side in pair
    ]
    issues = []
    for issue in _report_differences(IssueKind.TAG, pair, names):
        # A tag without its partner is scanned as text, although it is present.
        markup = pair[SIDE_NAMES.index(issue.side)].text[slice(*issue.span)]
        if source.text.count(markup) != target.text.count(markup):
            issues.append(issue)
    if issues:
        yield from issues
        return
    source_keys = {key for key, _ in source.tags}
    for key, (start, end) in target.tags:
        if key not in source_keys:
            message = f"the tag {target.text[start:end]} is not nested as in the source"
            yield Issue(IssueKind.TAG, message, "target", (start, end))


def _normalize_digits(text: str) -> str:
    return (
        "".join(str(unicodedata.decimal(digit)) for digit in text if digit.isdecimal()).lstrip("0")
        or "0"
    )


def _find_numbers(side: ScannedText) -> Iterator[tuple[str, Span]]:
    """Yield the numbers of the prose, and not the digits of an identifier or a URL."""
    table, cursor = MarkerTable(), 0
    text = MARKER.sub(" ", side.prose)
    for marker in MARKER.findall(
        mark_protected_spans(text, table, side.syntax, lambda word: False)
    ):
        content = table.expand_without_tags(marker)
        if (start := text.find(content, cursor)) >= 0:
            cursor = start + len(content)
            if table.get_kind(marker) is SpanKind.NUMBER:
                yield content, (start, cursor)


def _find_missing_numbers(side: ScannedText, other: ScannedText) -> list[tuple[bool, Span]]:
    """Return the numbers that `other` has in no notation, and whether each could be a word."""
    values = {
        _normalize_digits(digits)
        for pattern in (_DIGITS, _GROUPED_DIGITS)
        for digits in pattern.findall(other.prose)
    }
    values |= {str(int(hour) + 12) for hour in _AFTERNOON.findall(other.prose)}
    values |= {hour for hour in _AFTERNOON.findall(side.prose) if str(int(hour) + 12) in values}
    is_rescaled = _MAGNITUDE.search(side.prose) or _MAGNITUDE.search(other.prose)
    missing = []
    for number, span in _find_numbers(side) if _DIGITS.search(side.prose) else ():
        parts = list(map(_normalize_digits, _GROUPED_DIGITS.findall(number)))
        absent = [part for part in parts if part not in values and (part != "0" or len(parts) == 1)]
        if is_rescaled:  # 1.5 million is 150万
            other_digits = "".join(map(_normalize_digits, _DIGITS.findall(other.prose)))
            absent = [part for part in absent if part.rstrip("0") not in other_digits]
        if absent:
            is_small = all(len(part) < 3 and int(part) <= _MAX_SPELLED_NUMBER for part in absent)
            missing.append((is_small and len(parts) == 1, span))
        elif _NEGATIVE.match(number) and not re.search(r"[-−–]\s?\d|minus", other.prose):
            missing.append((False, span))
    return missing


def _check_numbers(source: ScannedText, target: ScannedText) -> Iterator[Issue]:
    """A number in the target alone may translate a word, so it is reported only as a change."""
    if _DIGITS.search(source.prose) and (missing := _find_missing_numbers(source, target)):
        added = [target.text[slice(*span)] for _, span in _find_missing_numbers(target, source)]
        for is_small, span in missing:
            if added or not is_small:
                predicate = (
                    f"became {' or '.join(added[:3])}"
                    if added
                    else "is missing from the translation"
                )
                yield Issue(
                    IssueKind.NUMBER,
                    f"the number {source.text[slice(*span)]} {predicate}",
                    "source",
                    span,
                )


def _check_terms(source: ScannedText, target: ScannedText, glossary: Glossary) -> Iterator[Issue]:
    """A term's translation may be inflected, and part of a compound."""
    if not glossary:
        return
    matches = list(compile_pattern(WORD_UNIT).finditer(source.prose))
    units = [normalize_nfc(match[0]) for match in matches]
    target_text, index = _fold_diacritics(target.prose), 0
    while index < len(units):
        end, term = glossary.match_term(units, index) or (index + 1, "")
        stems = (
            word[: max(len(word) - _MAX_ENDING_LENGTH, _MIN_STEM_LENGTH)]
            for word in _fold_diacritics(term).split()
        )
        if not all(stem in target_text for stem in stems):
            span = matches[index].start(), matches[end - 1].end()
            message = f'the glossary translates "{source.prose[slice(*span)]}" as "{term}"'
            yield Issue(IssueKind.GLOSSARY, message, "source", span)
        index = end


def _fold_diacritics(text: str) -> str:
    """Inflection may add an umlaut, as in `Entwurf` and `Entwürfe`."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", fold_case(text))).replace(
        "-", " "
    )


def _get_comparable_words(side: ScannedText) -> tuple[str, ...]:
    return tuple(fold_case(normalize_nfc(word)) for word in side.words.tokens if word[0].isalnum())


def _find_copies(pairs: Sequence[ScannedPair]) -> Iterator[tuple[int, Issue]]:
    """A copy is a fault if it is a phrase of ordinary words, or if other pairs translate them."""
    words = [
        (_get_comparable_words(source), _get_comparable_words(target)) for source, target in pairs
    ]
    source_counts = Counter(
        word for source, target in words if source != target for word in set(source)
    )
    target_vocabulary = {word for source, target in words if source != target for word in target}
    for index, ((source, target), (source_words, target_words)) in enumerate(
        zip(pairs, words, strict=True)
    ):
        if source_words and source_words == target_words:
            blocks = parse_message(source.content, (), source.syntax).blocks
            text_words = [
                word
                for block in blocks
                for word in compile_pattern(WORD_UNIT).findall(block.text)
                if word.isalpha()
            ]
            ordinary_words = [
                word
                for word in text_words
                if word == word.lower() and word not in target_vocabulary
            ]
            is_phrase = len(text_words) >= _MIN_COPIED_WORD_COUNT and len(ordinary_words) >= 2
            min_count = _MIN_SINGLE_WORD_TRANSLATIONS if len(text_words) == 1 else 2
            is_translated_elsewhere = len("".join(text_words)) > 3 and all(
                source_counts[word] >= min_count and word not in target_vocabulary
                for word in map(fold_case, text_words)
            )
            if is_phrase or is_translated_elsewhere:
                message = "the translation is a copy of the source"
                yield index, Issue(IssueKind.UNTRANSLATED, message, "target", (0, len(target.text)))


def _find_inconsistencies(
    entries: Sequence[TranslatedUnit], pairs: Sequence[ScannedPair]
) -> Iterator[tuple[int, Issue]]:
    """Report each translation of a source and context but the most frequent, or the first."""
    groups: defaultdict[object, dict[str, list[int]]] = defaultdict(dict)
    for index, (entry, (source, target)) in enumerate(zip(entries, pairs, strict=True)):
        if source.text.strip() and (variant := "".join(_get_comparable_words(target))):
            key = source.text.strip(), entry.unit.context, entry.unit.plural_form
            groups[key].setdefault(variant, []).append(index)
    for variants in groups.values():
        usual, *others = sorted(variants.values(), key=len, reverse=True)
        unit = entries[usual[0]].unit
        location = f"{unit.path}:{unit.line_number}" if unit.path else f"pair {usual[0] + 1}"
        message = f'{location} translates this source as "{pairs[usual[0]][1].text}"'
        for index in (index for indices in others for index in indices):
            yield (
                index,
                Issue(IssueKind.INCONSISTENT, message, "target", (0, len(pairs[index][1].text))),
            )
