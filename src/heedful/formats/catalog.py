"""The messages and the header of a gettext catalogue, which PO and MO files share."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from heedful.errors import HeedfulError
from heedful.formats.language_tags import normalize_tag, to_language_tag
from heedful.formats.plural_forms import PluralRule, get_fallback_rule, parse_plural_rule
from heedful.formats.records import NEEDS_REVIEW, LanguageSet, Record, Segment
from heedful.text.files import StrPath, get_display_name


@dataclass(slots=True)
class Message:
    """A catalogue entry. In an MO file, `line_number` is the entry's position."""

    line_number: int = 0
    context: str | None = None
    singular: str = ""
    plural: str | None = None
    translations: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    is_obsolete: bool = False

    @property
    def is_header(self) -> bool:
        return not self.singular and self.context is None and not self.is_obsolete

    @property
    def syntax(self) -> tuple[str, ...]:
        return tuple(
            flag.removesuffix("-format").removeprefix("possible-")
            for flag in self.flags
            if flag.endswith("-format") and not flag.startswith("no-")
        )


def find_charset(header: str) -> str:
    """Return the charset that `header` declares, or "" for none or a template's placeholder."""
    match = re.search(r"(?i)content-type:[^\n]*?charset=\s*([\w.:-]+)", header)
    return match[1] if match and match[1] != "CHARSET" else ""


class Header:
    """The header entry of the catalogue at `path`, which may have none."""

    def __init__(self, message: Message | None, path: StrPath) -> None:
        self.text = message.translations[0] if message and message.is_header else ""
        self._location = f"{get_display_name(path)}:{message.line_number if message else 1}"
        self.source_language = to_language_tag(self.get_field("X-Source-Language")) or ""
        self.target_language = to_language_tag(self.get_field("Language")) or ""
        self.languages = LanguageSet(
            (self.source_language, self.target_language or _find_path_language(path))
        )

    def get_field(self, name: str) -> str:
        match = re.search(f"(?im)^{name}:(.*)", self.text)
        return match[1].strip() if match else ""

    def parse_plural_rule(self) -> PluralRule | None:
        value = self.get_field("Plural-Forms")
        try:
            return parse_plural_rule(value)
        except ValueError as error:
            raise HeedfulError(
                f"{self._location}: invalid Plural-Forms {value[:200]!r}: {error}"
            ) from None


def _find_path_language(path: StrPath) -> str:
    """Return the language of `LANGUAGE/LC_MESSAGES/*` or `po/LANGUAGE.po`, or ""."""
    file_path = Path(path).absolute()
    name = ""
    if file_path.parent.name == "LC_MESSAGES":
        name = file_path.parent.parent.name
    elif file_path.parent.name in ("po", "locale", "locales", "i18n"):
        name = file_path.name.partition(".")[0]
    return normalize_tag(name) if re.fullmatch(r"[a-z]{2}([-_@]\w+)*", name) else ""


def scan_catalog_languages(messages: Iterator[Message], path: StrPath) -> list[LanguageSet]:
    return [Header(next(messages, None), path).languages]


def iter_catalog_records(messages: Iterable[Message], path: StrPath) -> Iterator[Record]:
    """Yield a record for each message, and for each form of a plural message."""
    messages = iter(messages)
    if (first_message := next(messages, None)) is None:
        return
    header = Header(first_message, path)
    for message in chain([first_message], messages):
        if message.is_obsolete:
            yield Record(header.languages, (), message.line_number, "obsolete")
        elif not message.is_header:
            sources = [message.singular]
            if message.plural is not None:
                form_count = len(message.translations)
                rule = header.parse_plural_rule() or get_fallback_rule(
                    header.languages.tags[1], form_count
                )
                sources = [
                    rule.select_source(form, message.singular, message.plural)
                    for form in range(form_count)
                ]
            for form, (source, target) in enumerate(
                zip(sources, message.translations, strict=True)
            ):
                yield Record(
                    header.languages,
                    (Segment.from_text(source), Segment.from_text(target)),
                    message.line_number,
                    NEEDS_REVIEW if target and "fuzzy" in message.flags else "",
                    message.context or "",
                    None if message.plural is None else form,
                    message.syntax,
                )
