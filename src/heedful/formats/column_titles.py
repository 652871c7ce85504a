"""What a column's title says about it: its side of a pair, and its language."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

lazy import babel.core
lazy import babel.localedata

from heedful.formats.language_tags import normalize_tag


class Role(Enum):
    SOURCE = auto()
    TARGET = auto()
    TEXT = auto()  # "term" or "sentence": the source, if no column has that role


@dataclass(frozen=True)
class ColumnTitle:
    """`language` is a BCP 47 tag. `code_length` is 2 or 3 if the title is only a code."""

    role: Role | None = None
    language: str | None = None
    code_length: int = 0


_ROLE_WORDS = {
    Role.SOURCE: "source src original input msgid from front l1 quelle quelltext ausgangstext"
    " ausgangssprache quellsprache origen fuente origine sorgente originale origem bron źródło"
    " оригинал исходный 原文 源文 源语言 원문",
    Role.TARGET: "target tgt trg translation translated output reference msgstr to back l2 ziel"
    " zieltext zielsprache übersetzung cible traduction destino traducción destinazione traduzione"
    " tradução doel vertaling tłumaczenie překlad översättning перевод 译文 翻译 目标语言 訳文"
    " 訳語 翻訳 번역 번역문",
    Role.TEXT: "text term sentence segment string word phrase begriff benennung wort satz terme"
    " texte mot término texto palabra termine testo termo термин текст 术语 用語 용어",
}
_ROLES = {word: role for role, words in _ROLE_WORDS.items() for word in words.split()}
# The languages in which a header may name a language.
_LATIN_LOCALES = (
    "en", "de", "fr", "es", "it", "pt", "nl", "pl", "cs", "sk", "sv", "da", "no", "fi", "tr", "hu",
    "ro", "hr", "ca", "vi", "id",
)  # fmt: skip
_NON_LATIN_LOCALES = (
    "ru", "uk", "bg", "el", "ja", "zh", "zh_Hant", "ko", "th", "hi", "ar", "he", "fa",
)  # fmt: skip
# Country codes that are often written for languages.
_COUNTRY_LANGUAGES = {"jp": "ja", "cn": "zh", "kr": "ko", "cz": "cs", "dk": "da", "ua": "uk"}
_MAX_TITLE_WORDS = 4
_MAX_TITLE_LENGTH = 40
_LANGUAGE_TAG = re.compile(r"([a-z]{2,3})((?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|\d{3}))?)")


def parse_column_title(title: str) -> ColumnTitle:
    """Parse titles such as `Source`, `de-AT`, `Englisch`, `text_en` and `translation.fr`."""
    title = unicodedata.normalize("NFKC", title).strip().rstrip(":*")
    if len(title) > _MAX_TITLE_LENGTH or title.endswith((".", "?", "!")):
        return ColumnTitle()
    parent_key, _, key = title.rpartition(".")
    if parent_key:  # a nested JSON key: the parent counts only for `source.text`
        parsed = parse_column_title(key)
        return parse_column_title(parent_key) if parsed == ColumnTitle(Role.TEXT) else parsed
    words = re.findall(r"[^\s_()\[\]:,-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())
    if not 0 < len(words) <= _MAX_TITLE_WORDS:
        return ColumnTitle()
    if len(words) > 1 and words[0] in _ROLES and words[-1] in ("id", "no"):  # an identifier
        return ColumnTitle()
    roles = {_ROLES[word] for word in words if word in _ROLES}
    if len(roles) > 1:
        roles.discard(Role.TEXT)
    if len(roles) > 1:
        return ColumnTitle()
    role = roles.pop() if roles else None
    language_words = [word for word in words if word not in _ROLES]
    if not language_words or (role and language_words == ["language"] and title[0].isupper()):
        return ColumnTitle(role)
    if tag := _parse_language_code("-".join(language_words)):
        return ColumnTitle(role, normalize_tag(tag), len(title) if len(words) == 1 else 0)
    tag = _parse_language_name(language_words, has_qualifier="(" in title)
    return ColumnTitle(role, normalize_tag(tag)) if tag else ColumnTitle()


def is_major_language(tag: str) -> bool:
    return tag.partition("-")[0] in _LATIN_LOCALES + _NON_LATIN_LOCALES


def _parse_language_code(text: str) -> str | None:
    if not (match := _LANGUAGE_TAG.fullmatch(text)):
        return None
    code, subtags = match.groups()
    code = _COUNTRY_LANGUAGES.get(code, code)
    if len(code) == 3:
        code = babel.core.get_global("language_aliases").get(code, code)
    return code + subtags if babel.localedata.exists(code) else None


def _parse_language_name(words: list[str], has_qualifier: bool) -> str | None:
    """Parse `german`, `brazilian portuguese`, or with `has_qualifier`, `english (us)`."""
    # Each locale takes milliseconds to load, so skip those that are written in another script.
    is_latin = "LATIN" in unicodedata.name(words[0][0], "")
    for locale in _LATIN_LOCALES if is_latin else _NON_LATIN_LOCALES:
        tags = _load_language_names(locale)
        if tag := tags.get(" ".join(words)) or tags.get(" ".join(reversed(words))):
            return tag
        if has_qualifier and (tag := tags.get(words[0])):
            code = _parse_language_code("-".join(words[1:]))
            if code and code.partition("-")[0] == tag:  # `german (de-at)`
                return code
            return _parse_language_code("-".join([tag, *words[1:]])) or tag
    return None


@cache
def _load_language_names(locale: str) -> dict[str, str]:
    names = babel.localedata.load(locale, merge_inherited=False).get("languages", {})
    return {name.lower(): code.lower().replace("_", "-") for code, name in names.items()}
