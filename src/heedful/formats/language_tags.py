"""Language tags: BCP 47 (`zh-Hant-TW`) and POSIX locale names (`sr_RS@latin`)."""

import re
from dataclasses import dataclass
from functools import cache

lazy from babel.core import get_global

from heedful.text.files import StrPath, get_file_extension

_TAG_PATTERN = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,8})*", re.IGNORECASE)
_MODIFIER_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl", "shaw": "Shaw", "devanagari": "Deva"}
# Usual suffixes of corpus files that have the form of an ISO 639 code.
_GENERIC_SUFFIXES = frozenset(
    {"txt", "src", "tgt", "trg", "dst", "ref", "hyp", "tok", "bpe", "raw", "in", "out", "dat"}
)


@dataclass(frozen=True, slots=True)
class ParsedTag:
    """The subtags of a language tag. `script` is CLDR's likely script if the tag has none."""

    language: str
    script: str
    region: str
    is_bare: bool
    is_default_region: bool


@cache
def normalize_tag(tag: str) -> str:
    """Return `tag` in BCP 47 spelling: `pt_br.UTF-8` gives `pt-BR`. A placeholder gives ""."""
    locale_name, _, modifier = tag.strip().lower().partition("@")
    language, *subtags = re.split("[-_]", locale_name.partition(".")[0])
    if language in ("und", "mul", "*all*", "language", "ll"):
        return ""
    if modifier in _MODIFIER_SCRIPTS:
        subtags.insert(0, _MODIFIER_SCRIPTS[modifier])
    elif modifier:
        subtags.append(modifier)
    subtags = [
        subtag.upper() if len(subtag) == 2 else subtag.title() if len(subtag) == 4 else subtag
        for subtag in subtags
    ]
    return "-".join([language, *subtags])


def to_language_tag(name: str | None) -> str | None:
    """Return `name` as a normalized tag, or None if it is a label such as `src` or `target`."""
    tag = normalize_tag(name or "")
    return tag if _TAG_PATTERN.fullmatch(tag) and tag not in _GENERIC_SUFFIXES else None


def get_suffix_language(path: StrPath) -> str | None:
    """Return the language that the suffix of `path` names, as in `train.de.gz`."""
    return to_language_tag(get_file_extension(path).removeprefix("."))


@cache
def parse_tag(tag: str) -> ParsedTag:
    """Split `tag`, resolving aliases such as `deu` and `iw`."""
    language, *subtags = normalize_tag(tag).split("-")
    language, *alias_subtags = get_global("language_aliases").get(language, language).split("_")
    language = "nb" if language == "no" else language
    subtags += alias_subtags
    script = next((subtag for subtag in subtags if re.fullmatch("[A-Z][a-z]{3}", subtag)), "")
    region = next((subtag for subtag in subtags if re.fullmatch(r"[A-Z]{2}|\d{3}", subtag)), "")
    likely_subtags = get_global("likely_subtags")
    default_locale = likely_subtags.get(language, "__")
    likely_locale = likely_subtags.get(f"{language}_{region}", default_locale)
    return ParsedTag(
        language,
        script or likely_locale.split("_")[1],
        region,
        is_bare=not subtags,
        is_default_region=region in ("", _get_default_region(language)),
    )


def get_written_language(tag: str) -> tuple[str, str]:
    """Return the language and the script of `tag`, which its regional variants share."""
    parsed = parse_tag(tag)
    return parsed.language, parsed.script


def is_same_language(first_tag: str, second_tag: str) -> bool:
    """Return whether two tags have the same language and script. Their regions may differ."""
    return first_tag == second_tag or (
        get_written_language(first_tag) == get_written_language(second_tag)
    )


def is_right_to_left(tag: str) -> bool:
    return parse_tag(tag).script in ("Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa")


def add_default_region(tag: str) -> str:
    """Return a bare `tag` with its usual region: `de` gives `de-DE`. Return any other as it is."""
    parsed = parse_tag(tag)
    region = _get_default_region(parsed.language)
    return f"{parsed.language}-{region}" if parsed.is_bare and region.isalpha() else tag


def _get_default_region(language: str) -> str:
    # In catalogues `pt` is European Portuguese, although CLDR's likely region is Brazil.
    if language == "pt":
        return "PT"
    return get_global("likely_subtags").get(language, "__").split("_")[2]


def find_language_conflict(
    declared_tags: tuple[str, ...], source_language: str | None, target_language: str | None
) -> str:
    """Describe how a document's (source, target) tags differ from the given ones, or return ""."""
    for side, declared, expected in (
        ("target", declared_tags[1], target_language),
        ("source", declared_tags[0], source_language),
    ):
        if declared and expected and not is_same_language(declared, expected):
            return f"its {side} language is {declared}, but the model's is {expected}"
    return ""
