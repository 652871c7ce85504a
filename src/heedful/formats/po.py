"""gettext PO and POT files: read as a translation memory, and filled as a document."""

import logging
import re
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from itertools import islice

from heedful.errors import HeedfulError
from heedful.formats.catalog import (
    Header,
    find_charset,
    iter_catalog_records,
    scan_catalog_languages,
)
from heedful.formats.document import Draft, Unit
from heedful.formats.encoded_text import Edit, OriginalFile, apply_edits, open_text, read_encoding
from heedful.formats.language_tags import find_language_conflict
from heedful.formats.plural_forms import get_language_rule, has_compatible_arguments
from heedful.formats.po_syntax import (
    Entry,
    EntryParser,
    expand_byte_escapes,
    find_declared_encoding,
    format_field,
)
from heedful.formats.records import LanguageSet, Record
from heedful.text.content import format_content
from heedful.text.files import StrPath, get_display_name

logger = logging.getLogger(__name__)

MEMORY_COMMENT = "# heedful: from the translation memory"


def scan_languages(path: StrPath) -> list[LanguageSet]:
    return scan_catalog_languages(_iter_entries(path), path)


def iter_records(path: StrPath) -> Iterator[Record]:
    return iter_catalog_records(_iter_entries(path), path)


def _iter_entries(path: StrPath) -> Iterator[Entry]:
    encoding = read_encoding(path, find_declared_encoding)
    with open_text(path, encoding) as stream:
        yield from EntryParser(path, encoding).iter_entries(stream)


class PoDocument:
    """Fills the entries that have no translation, and marks them fuzzy."""

    def __init__(
        self, path: StrPath, source_language: str | None, target_language: str | None
    ) -> None:
        self._name = get_display_name(path)
        entries = list(_iter_entries(path))
        self._file = OriginalFile(path, read_encoding(path, find_declared_encoding))
        self._header_entry = next((entry for entry in entries if entry.is_header), None)
        self._header = Header(self._header_entry, path)
        declared_tags = self._header.languages.tags
        if conflict := find_language_conflict(declared_tags, source_language, target_language):
            raise HeedfulError(f"{self._name}: {conflict}")
        self._language = declared_tags[1] or target_language or ""
        empty_entries = [
            entry for entry in entries if entry.singular and not any(entry.translations)
        ]
        self._rule = None
        if any(entry.plural is not None for entry in empty_entries):
            self._rule = self._header.parse_plural_rule() or get_language_rule(self._language)
            if self._rule is None:
                logger.warning(
                    "%s: plural entries are left untranslated: the header has no Plural-Forms,"
                    " and no Language with a known plural rule",
                    self._name,
                )
        self._pending = [(entry, self._create_units(entry)) for entry in empty_entries]
        self._edits: list[Edit] = []
        self._has_filled_plural = False

    def _create_units(self, entry: Entry) -> list[Unit]:
        sources = [entry.singular] if entry.plural is None else []
        if entry.plural and self._rule:
            # msgfmt checks the format arguments of every form against msgid_plural.
            is_usable = not entry.syntax or has_compatible_arguments(
                entry.singular, entry.plural, entry.syntax
            )
            singular = entry.singular if is_usable else entry.plural
            sources = [
                self._rule.select_source(form, singular, entry.plural)
                for form in range(self._rule.form_count)
            ]
        return [
            Unit(
                (source,),
                self._name,
                entry.line_number,
                entry.context or "",
                None if entry.plural is None else form,
                entry.syntax,
            )
            for form, source in enumerate(sources)
        ]

    def extract_units(self) -> Sequence[Unit]:
        return [unit for _, units in self._pending for unit in units]

    def apply_translations(self, drafts: Sequence[Draft | None]) -> None:
        if len(drafts) != (unit_count := len(self.extract_units())):
            raise ValueError(f"expected {unit_count} drafts, got {len(drafts)}")
        self._edits, self._has_filled_plural = [], False
        remaining_drafts = iter(drafts)
        for entry, units in self._pending:
            forms = [
                draft for draft in islice(remaining_drafts, len(units)) if draft and draft.target
            ]
            if forms and len(forms) == len(units):
                self._edits += self._fill_entry(entry, forms)
                self._has_filled_plural |= entry.plural is not None

    def _fill_entry(self, entry: Entry, forms: Sequence[Draft]) -> Iterator[Edit]:
        if all(draft.is_from_memory for draft in forms):
            yield self._insert_line(entry.start, MEMORY_COMMENT)
        if entry.flags_end < 0:
            yield self._insert_line(entry.flags_start, "#, fuzzy")
        elif "fuzzy" not in entry.flags:
            position = entry.flags_start + len("#,")
            has_flags = bool(self._file.text[position : entry.flags_end].strip())
            yield Edit(position, position, " fuzzy," if has_flags else " fuzzy")
        lines = []
        for form, draft in enumerate(forms):
            keyword = "msgstr" if entry.plural is None else f"msgstr[{form}]"
            # gettext ends a string at NUL, and reserves U+0004 as its context separator.
            text = re.sub("[\0\x04]", "", format_content(draft.target))
            lines += format_field(keyword, text, wrap="no-wrap" not in entry.flags)
        yield Edit(entry.translations_start, entry.end, self._file.newline.join(lines))

    def _insert_line(self, position: int, line: str) -> Edit:
        return Edit(position, position, line + self._file.newline)

    def save(self, stream: BufferedIOBase) -> None:
        if not self._edits:
            stream.write(self._file.data)
            return
        encoding = self._file.encoding
        new_text = "".join(edit.replacement for edit in self._edits)
        needs_utf8 = new_text.encode(encoding, "replace").decode(encoding) != new_text
        text = apply_edits(self._file.text, [*self._update_header(needs_utf8), *self._edits])
        if needs_utf8:
            logger.info("%s: saved as UTF-8: %s cannot encode the text", self._name, encoding)
            text, encoding = expand_byte_escapes(text, encoding), "utf-8"
        stream.write(text.encode(encoding, "surrogateescape"))

    def _update_header(self, needs_utf8: bool) -> Iterator[Edit]:
        """Yield an edit if the header lacks a field that the new translations depend on."""
        fields = {}
        charset = find_charset(self._header.text)
        is_mislabeled = self._file.encoding == "utf-8" and charset.lower() not in ("utf-8", "utf8")
        if needs_utf8 or not charset or is_mislabeled:
            fields["Content-Type"] = "text/plain; charset=UTF-8"
        declared_rule = self._header.get_field("Plural-Forms")
        is_template = "INTEGER" in declared_rule or "EXPRESSION" in declared_rule
        if is_template or (self._has_filled_plural and not declared_rule):
            rule = self._rule or get_language_rule(self._language)
            fields["Plural-Forms"] = rule.header_value if rule else ""
        if not fields:
            return
        if self._language and not self._header.target_language:
            fields["Language"] = self._language.replace("-", "_")
        text = self._header.text
        if self._header_entry is None:
            text = "MIME-Version: 1.0\nContent-Transfer-Encoding: 8bit\n"
        for name, value in fields.items():
            line = f"{name}: {value}\n" if value else ""
            if match := re.search(f"(?im)^{name}:.*\n?", text):
                text = text[: match.start()] + line + text[match.end() :]
            else:
                text += line if text.endswith("\n") or not text else f"\n{line}"
        newline = self._file.newline
        msgstr = newline.join(format_field("msgstr", text))
        if self._header_entry:
            yield Edit(self._header_entry.translations_start, self._header_entry.end, msgstr)
        else:
            position = int(self._file.text.startswith("\ufeff"))
            yield self._insert_line(position, f'msgid ""{newline}{msgstr}{newline}')
