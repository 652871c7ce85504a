"""Find the spans of a message that must reach its translation unchanged."""

import html
import re
from collections.abc import Callable, Collection
from functools import cache, lru_cache

lazy import regex

from heedful.text.content import Content
from heedful.text.markup import BLOCK_TAG_NAMES, LINE_BREAK_TAG_NAMES, find_tags
from heedful.text.subwords import PLACEHOLDER_TOKEN, WORD_START_MARK
from heedful.text.tokens import LETTER, UNSPACED, compile_pattern
from heedful.translation.accelerators import ACCELERATED_WORD
from heedful.translation.format_specifiers import get_specifier_expression
from heedful.translation.markers import MARKER, MARKER_RANGE, MarkerTable, SpanKind

_RESERVED = re.compile(f"[{PLACEHOLDER_TOKEN}-\ue002{WORD_START_MARK}\ufffd{MARKER_RANGE}]")
# U+200C and U+200D are not here: they are part of the spelling of Persian and Indic words.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_VERBATIM = re.compile(
    r"(`{1,3})[^`\n']{1,300}\1|<!--.{0,2000}?-->|<([%?]).{0,500}?\2>|%[-+#0\d.*$]{0,9}<PRI\w+>",
    re.DOTALL,
)
_CODE_TAG_NAMES = frozenset(
    """code codeph command envar filename kbd pre samp script shortcut style tt
    var""".split()  # noqa: SIM905
)
_UNTRANSLATABLE = re.compile(r"""\stranslate\s*=\s*["']?no\b|\bnotranslate\b""", re.IGNORECASE)

_A = "[A-Za-z0-9_]"
_START = rf"(?<!{LETTER})"
_END = rf"(?!{LETTER})"
_URL_CHARACTER = rf"""[^\s<>"“”„«»‘’()\[\]，。、）」{UNSPACED}{MARKER_RANGE}]"""
_URL_TAIL = rf"(?:{_URL_CHARACTER}|\({_URL_CHARACTER}*+\)|\[{_URL_CHARACTER}*+\])+(?<![.,;:!?'…])"
_PATH_PART = rf"[{LETTER}.~*+%@$-]"
_DIGITS = r"\d++(?:[.,:/'’–−-]\d++|[\u00a0\u202f\u2009 ]\d{3}(?!\d))*+"
_UNITS = (
    r"%(?![A-Za-z(%\d])|[‰\p{Sc}]|°[CFK]?"
    rf"|(?:[kMGT]i?[Bb](?:it)?(?:/s|ps)?|[kmµμ]g|[kcmµμn]m(?:/h|[²³])?|m[lL²³]|[mµμn]s|[kMG]?Hz"
    rf"|[kM]Wh?|mAh|dB|dpi|px|pt|mph|Euro|EUR|USD|GBP|CHF|JPY|[gmlVW]){_END}"
)
_NUMBER = (
    rf"(?:(?<![\w)\]{MARKER_RANGE}])[-+−±])?(?:\p{{Sc}}|#)?{_DIGITS}"
    rf"(?:[\u00a0\u202f\u2009 ]?(?:{_UNITS})|(?=(?:st|nd|rd|th){_END})|[A-Za-z]{_A}*+(?:\.\d++)*)?"
)
_OPTION = rf"--?(?:\[no-\])?[A-Za-z?][A-Za-z0-9_-]*+(?:\[=[^\s\]]*+\]|={_URL_TAIL})?{_END}"
_OPERAND = rf"{LETTER}++(?:\(\)|\[\])?"
_CODE = (
    rf"{_OPERAND}(?:(?:::|->|[<>=!]=|[<>=@]|\\(?![nrt])|&(?!#?\w+;)|\.(?=[\p{{Ll}}\d_]{LETTER})){_OPERAND})+"
    rf"|{LETTER}{{2,}}+(?:\.[a-z]{_END}|(?:\.{LETTER}{{2,}}+){{2,}})|{LETTER}++(?:\(\)|\[\]|\+\+|#)"
    rf"|(?:(?:Ctrl|Alt|Shift|Meta|Cmd|Super)\+)+(?:{_A}++|\S)"
    rf"|(?={LETTER}*?(?:[_\d]|\p{{Ll}}\p{{Lu}})){LETTER}++(?:\.\d++)*"
)
_LITERAL = (
    rf"(?<![A-Za-z0-9+.-])(?:[A-Za-z][A-Za-z0-9+.-]{{0,30}}+://|www\.|mailto:|urn:){_URL_TAIL}"
    rf"|(?<![{LETTER}.+%-])[{LETTER}.+%-]{{1,64}}+@{LETTER}[{LETTER}.-]*{LETTER}"
    rf"|(?<![\w/{MARKER_RANGE}-])(?<![^\s(\[|'\"“„«‘»/,=`{UNSPACED}]){_OPTION}(?:,\s{{1,2}}{_OPTION})*"
    rf"|{_START}(?:[A-Za-z]:|\\)\\[{_PATH_PART}\\]*(?<!\.)"
    rf"|(?<![{_PATH_PART}/)\]{MARKER_RANGE}])(?:(?:~|\.\.?)?/|\*?\.(?![.\d]))[{_PATH_PART}/]*{LETTER}/?"
    rf"|(?<![{_PATH_PART}/])(?:{_PATH_PART}++/)++{_PATH_PART}*\.[a-z]{_A}*+"
    rf"|(?<![{LETTER}-])(?:{LETTER}++-)++{LETTER}++\.[a-z]{{2,}}+(?:\.[a-z]++)*"
    rf"|(?:{_START}{LETTER}++)?<(?:[^\s<>{MARKER_RANGE}]|, ){{1,60}}+>"
    rf"|(?<![^\s(])[:@#][A-Za-z_]{_A}++"
)
_EMOJI = r"(?:(?=[\p{Emoji_Presentation}]|\p{Extended_Pictographic}\ufe0f)\X)++"
# Any other occurrence of a character that has a meaning in some syntax.
_SYNTAX = r"\\[^\s\w]|\\\w?|&&|[%{}<>]|[\x00-\x08\x0e-\x1b\x7f]"


@cache
def _compile_scanner(specifier_expression: str) -> regex.Pattern[str]:
    return compile_pattern(
        rf"(?P<entity>&(?:#\d{{1,7}}|#[xX][0-9a-fA-F]{{1,6}}|[A-Za-z][\w.-]{{0,40}});)"
        rf"|(?P<escape>(?<![A-Za-z]:)\\[nrt])|{specifier_expression}|{_LITERAL}"
        rf"|(?P<accelerated>{ACCELERATED_WORD})"
        rf"|(?P<number>{_START}{_NUMBER}(?:(?:, {_NUMBER}){{2,}})?)"
        rf"|{_START}(?:{_CODE})|(?P<emoji>{_EMOJI})|{_SYNTAX}"
    )


# A word without any of these contains no protected span, and starts none.
_TRIGGER = re.compile(
    rf"[^\w.,;:!?'\"()“”„«»‘’…、。「」（）{MARKER_RANGE}-]|[\d_]|[.:]\w|\(\)|(?<!\w)-|[^\W\dA-Z][A-ZÀ-Þ]"
)
_WORD_CACHE_SIZE = 1 << 17
_MAX_CACHED_LENGTH = 100
_ADJACENT_MARKERS = re.compile(
    f"[{MARKER_RANGE}](?:(?:[-.:/=+*|@#_,]{{0,3}}|x)[{MARKER_RANGE}]|[a-zA-Z]{{1,2}}(?![^\\W_]))+"
)
_GROUP_KINDS = {
    "accelerated": SpanKind.ACCELERATED_WORD,
    "escape": SpanKind.LINE_BREAK,
    "number": SpanKind.NUMBER,
    "emoji": SpanKind.SYMBOL,
}
_WORD_KINDS = (SpanKind.LITERAL, SpanKind.NUMBER, SpanKind.SYMBOL)


@lru_cache(_WORD_CACHE_SIZE)
def _is_plain_word(word: str) -> bool:
    return bool(word) and not _TRIGGER.search(word)


def is_plain_text(text: str) -> bool:
    """Return True only if `text` is single-spaced words without a span to protect."""
    return all(map(_is_plain_word, text.split(" "))) and (text.isascii() or not MARKER.search(text))


def mark_inline_codes(content: Content, table: MarkerTable) -> str:
    """Return `content` as text with markers for its codes, and without invisible characters."""
    closing_codes = {
        item.index: item for item in content if not isinstance(item, str) and item.role == "close"
    }
    parts, closing_markers = [], {}
    for item in content:
        if isinstance(item, str):
            text = _RESERVED.sub(
                lambda match: table.add_span(SpanKind.LITERAL, match[0], True), item
            )
            parts.append(_INVISIBLE.sub("", text))
        elif item.role == "open" and item.index in closing_codes:
            opening, closing_markers[item.index] = table.add_pair(item, closing_codes[item.index])
            parts.append(opening)
        else:
            marker = closing_markers.pop(item.index, None) if item.role == "close" else None
            parts.append(marker or table.add_span(SpanKind.STANDALONE_TAG, item))
    return "".join(parts)


def mark_tags(text: str, table: MarkerTable) -> str:
    """Replace tags by markers. Code in backticks or in an element such as <code> is one span."""
    if "<" in text or "`" in text:
        text = _VERBATIM.sub(lambda match: table.add_span(SpanKind.LITERAL, match[0]), text)
    if "<" not in text:
        return text
    tags, parts, cursor = find_tags(text), [], 0
    closing_markers: dict[int, str] = {}
    for index, tag in enumerate(tags):
        if tag.start < cursor:
            continue
        parts.append(text[cursor : tag.start])
        markup, cursor = text[tag.start : tag.end], tag.end
        partner = None if tag.partner is None else tags[tag.partner]
        is_block = tag.name in BLOCK_TAG_NAMES
        if index in closing_markers:
            parts.append(closing_markers[index])
        elif partner and (tag.name in _CODE_TAG_NAMES or _UNTRANSLATABLE.search(markup)):
            cursor = partner.end
            opening, closing = table.add_pair(markup, text[partner.start : cursor])
            element = opening + text[tag.end : partner.start] + closing
            parts.append(
                table.add_span(SpanKind.BOUNDARY if is_block else SpanKind.LITERAL, element)
            )
        elif partner and tag.partner is not None:
            pair = table.add_pair(markup, text[partner.start : partner.end])
            for marker in pair if is_block else ():
                table[marker].kind = SpanKind.BOUNDARY
            parts.append(pair[0])
            closing_markers[tag.partner] = pair[1]
        elif tag.name in LINE_BREAK_TAG_NAMES:
            parts.append(table.add_span(SpanKind.LINE_BREAK, markup))
        else:
            is_boundary = is_block and not tag.name.isdigit()
            kind = SpanKind.BOUNDARY if is_boundary else SpanKind.STANDALONE_TAG
            parts.append(table.add_span(kind, markup))
    return "".join([*parts, text[cursor:]])


def mark_protected_spans(
    text: str, table: MarkerTable, syntax: Collection[str], is_accelerated: Callable[[str], bool]
) -> str:
    """Replace format specifiers, URLs, paths, options, entities, code and numbers by markers."""

    def mark_region(region: str) -> str:
        find_spans = _find_cached_spans if len(region) <= _MAX_CACHED_LENGTH else _find_spans
        parts: list[str] = []
        cursor = 0
        for start, end, group_name in find_spans(region, expression):
            content, kind = region[start:end], _GROUP_KINDS.get(group_name, SpanKind.LITERAL)
            if kind is SpanKind.ACCELERATED_WORD and not is_accelerated(content):
                kind = SpanKind.LITERAL
            is_entity = group_name == "entity"
            marker = (
                _mark_entity(region, start, end, table)
                if is_entity
                else table.add_span(kind, content)
            )
            parts += region[cursor:start], marker
            cursor = end
        return "".join([*parts, region[cursor:]])

    def merge_markers(match: re.Match[str]) -> str:
        kinds = set(map(table.get_kind, match[0])) - {None}
        is_ordinal = kinds == {SpanKind.NUMBER} and match[0][1:].isalpha()
        if is_ordinal or not kinds.issubset(_WORD_KINDS):
            return match[0]
        return table.add_span(SpanKind.LITERAL, match[0])

    expression = get_specifier_expression(syntax)
    if "{" in text:  # braces may enclose any words
        return _ADJACENT_MARKERS.sub(merge_markers, mark_region(text))
    # The scanner is slow, so it reads only the runs of suspect words, and the word after each.
    words = text.split(" ")
    is_plain = [*map(_is_plain_word, words), True, False]
    parts: list[str] = []
    cursor = 0
    while (start := is_plain.index(False, cursor)) < len(words):
        end = is_plain.index(True, start)
        end += words[end - 1][-1:].isdigit() or words[end - 1][-1:] in ("%", ",")
        parts += [*words[cursor:start], mark_region(" ".join(words[start:end]))]
        cursor = end
    return _ADJACENT_MARKERS.sub(merge_markers, " ".join([*parts, *words[cursor:]]))


def _find_spans(text: str, specifier_expression: str) -> list[tuple[int, int, str]]:
    matches = _compile_scanner(specifier_expression).finditer(text)
    return [(match.start(), match.end(), match.lastgroup or "") for match in matches]


_find_cached_spans = lru_cache(_WORD_CACHE_SIZE)(_find_spans)


def _mark_entity(text: str, start: int, end: int, table: MarkerTable) -> str:
    """An entity that is part of a word's spelling is decoded, and any other is kept."""
    character = html.unescape(text[start:end])
    before, after = text[max(start - 1, 0) : start], text[end : end + 1]
    is_inner = before.isalpha() and after.isalpha()
    if _INVISIBLE.fullmatch(character) and is_inner:
        return ""
    is_letter = len(character) == 1 and character.isalpha() and (before + after).strip()
    if is_letter or (character in ("'", "’") and is_inner):
        return character
    return table.add_span(
        SpanKind.SPACE if character.isspace() else SpanKind.LITERAL, text[start:end]
    )
