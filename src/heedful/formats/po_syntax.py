"""The syntax of PO files: a streaming parser that records offsets, and string literals.

The PO libraries record no offsets, so they rewrap and reorder whatever they save.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NoReturn, TextIO

from heedful.errors import HeedfulError
from heedful.formats.catalog import Message, find_charset
from heedful.formats.encoded_text import validate_decoded
from heedful.text.files import MAX_LINE_BYTES, StrPath, get_display_name

_PAGE_WIDTH = 79
_MIN_CONTINUATION_BYTES = 16
_TOKEN = re.compile(
    r"""[\s\ufeff]*+(?:
        "(?P<string>(?:[^"\\]++|\\.)*+)"
        | (?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\s*\[\s*\d{1,9}\s*\])?|domain)
        | (?P<comment>\#[^\r\n]*)
        | (?P<invalid>.+)
        | \Z
    )""",
    re.VERBOSE,
)
_HEADER_ENTRY = re.compile(rb'(?<![^\r\n])[ \t]*msgid\s*""\s*msgstr((?:\s*"[^\r\n]*")+)')
_ESCAPE = re.compile(r"((?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2})+)|\\(.)")
_ESCAPED_CHARACTERS = dict(zip('ntrabfv\\"', '\n\t\r\a\b\f\v\\"', strict=True))
_ESCAPE_TABLE = {ord(character): f"\\{name}" for name, character in _ESCAPED_CHARACTERS.items()}


@dataclass(slots=True)
class Entry(Message):
    """A message with character offsets into its file.

    `flags_start` is where a new flags line belongs. `flags_end` is the end of the last flags line.
    """

    start: int = -1
    flags_start: int = -1
    flags_end: int = -1
    translations_start: int = -1
    end: int = -1


def find_declared_encoding(data: bytes) -> str:
    match = _HEADER_ENTRY.search(data)
    literals = re.findall(r'"([^\r\n]*)"', match[1].decode("latin-1")) if match else []
    charset = find_charset("".join(literals).replace("\\n", "\n"))
    # An editor that converts a file to UTF-8 leaves its header as it was. Text in a legacy charset
    # is not valid UTF-8 for more than a few characters.
    text = codecs.utf_8_decode(data, "replace")[0]
    is_utf8 = "\ufffd" not in text and len(data) - len(text) >= _MIN_CONTINUATION_BYTES
    return "utf-8" if is_utf8 else charset


def _decode_byte_escapes(escapes: str, encoding: str) -> str:
    values = [
        int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in escapes.split("\\")[1:]
    ]
    byte_encoding = "utf-8" if encoding.startswith("utf") else encoding
    return bytes(value & 0xFF for value in values).decode(byte_encoding, "surrogateescape")


def expand_byte_escapes(text: str, encoding: str) -> str:
    """Replace octal and hexadecimal escapes, which depend on `encoding`, by their characters."""
    return _ESCAPE.sub(
        lambda match: (
            _decode_byte_escapes(match[1], encoding).translate(_ESCAPE_TABLE)
            if match[1]
            else match[0]
        ),
        text,
    )


def format_field(keyword: str, text: str, wrap: bool = True) -> list[str]:
    """Return the lines of `keyword "text"`, broken after newlines and at spaces as gettext does."""
    paragraphs = [line.translate(_ESCAPE_TABLE) for line in re.findall(r"[^\n]*\n|[^\n]+", text)]
    single_line = f'{keyword} "{"".join(paragraphs)}"'
    if len(paragraphs) <= 1 and (not wrap or len(single_line) <= _PAGE_WIDTH):
        return [single_line]
    literals = []
    for paragraph in paragraphs:
        literals.append("")
        for word in re.findall(r"[^ ]+ *| +", paragraph):
            if wrap and literals[-1] and len(literals[-1]) + len(word) > _PAGE_WIDTH - 2:
                literals.append("")
            literals[-1] += word
    return [f'{keyword} ""', *(f'"{literal}"' for literal in literals)]


class EntryParser:
    """Parses the file at `path` from a stream that does not translate line endings."""

    def __init__(self, path: StrPath, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self._line_number = 0
        self._entry = Entry()
        self._fields: dict[str, list[str]] = {}
        self._literals: list[str] | None = None

    def iter_entries(self, stream: TextIO) -> Iterator[Entry]:
        """Yield the entries in file order, except that no obsolete one precedes the header."""
        obsolete_entries = []
        for entry in self._iter_parsed_entries(stream):
            if entry.is_obsolete:
                obsolete_entries.append(entry)
            else:
                yield entry
                yield from obsolete_entries
                obsolete_entries.clear()
        yield from obsolete_entries

    def _iter_parsed_entries(self, stream: TextIO) -> Iterator[Entry]:
        offset = 0
        for line in iter(partial(stream.readline, MAX_LINE_BYTES + 1), ""):
            self._line_number += 1
            if len(line) > MAX_LINE_BYTES:
                self._raise_error(f"the line is longer than {MAX_LINE_BYTES >> 20} MiB")
            for match in _TOKEN.finditer(line):
                if (kind := match.lastgroup) is None:
                    break
                token, start = match[kind], offset + match.start(kind)
                if kind == "string" and self._literals is not None:
                    validate_decoded(token, self._encoding, self._path, self._line_number)
                    self._literals.append(token)
                    self._entry.end = offset + match.end()
                    continue
                if kind in ("string", "invalid"):
                    self._raise_error(f"unexpected text {match[0].strip()[:40]!r}")
                if self._entry.translations_start >= 0 and not token.startswith("msgstr"):
                    yield self._finish_entry()
                if self._entry.start < 0:
                    self._entry.start = start
                if kind == "keyword":
                    self._add_keyword("".join(token.split()), start)
                elif token.startswith("#~") and not self._fields:
                    if re.match(r"#~\s*msgid\b", token):
                        yield Entry(self._line_number, is_obsolete=True)
                    self._entry = Entry()
                else:
                    self._add_comment(token, start)
            offset += len(line)
        if self._fields:
            yield self._finish_entry()

    def _add_comment(self, comment: str, start: int) -> None:
        if comment.startswith(("#,", "#=")):
            self._entry.flags += comment[2:].replace(",", " ").split()
            self._entry.flags_start, self._entry.flags_end = start, start + len(comment)
        elif comment.startswith("#|") and self._entry.flags_start < 0:
            self._entry.flags_start = start

    def _add_keyword(self, keyword: str, start: int) -> None:
        if self._literals == []:
            self._raise_error(f"expected a string before {keyword}")
        self._literals = []
        if keyword == "domain":
            self._entry = Entry()
            return
        if keyword in self._fields or (keyword == "msgctxt" and self._fields):
            self._raise_error(f"unexpected {keyword}; the previous entry has no msgstr")
        self._fields[keyword] = self._literals
        if self._entry.flags_start < 0:
            self._entry.flags_start = start
        if keyword == "msgid":
            self._entry.line_number = self._line_number
        elif keyword.startswith("msgstr") and self._entry.translations_start < 0:
            self._entry.translations_start = start

    def _finish_entry(self) -> Entry:
        entry = self._entry
        line_number = entry.line_number or self._line_number
        if "msgid" not in self._fields or not self._literals:
            self._raise_error("incomplete entry", line_number)
        fields = {
            keyword: self._unescape_literal("".join(literals))
            for keyword, literals in self._fields.items()
        }
        entry.context, entry.singular = fields.pop("msgctxt", None), fields.pop("msgid")
        entry.plural = fields.pop("msgid_plural", None)
        expected_keywords = ["msgstr"]
        if entry.plural is not None:
            expected_keywords = [f"msgstr[{form}]" for form in range(max(len(fields), 1))]
        if list(fields) != expected_keywords:
            self._raise_error(f"expected {', '.join(expected_keywords)} in this entry", line_number)
        entry.translations = list(fields.values())
        self._entry, self._fields, self._literals = Entry(), {}, None
        return entry

    def _unescape_literal(self, literal: str) -> str:
        if "\\" not in literal:
            return literal
        text = _ESCAPE.sub(
            lambda match: (
                _decode_byte_escapes(match[1], self._encoding)
                if match[1]
                else _ESCAPED_CHARACTERS.get(match[2], match[0])
            ),
            literal,
        )
        validate_decoded(
            text.replace("\n", ""), self._encoding, self._path, self._entry.line_number
        )
        return text

    def _raise_error(self, reason: str, line_number: int = 0) -> NoReturn:
        location = f"{get_display_name(self._path)}:{line_number or self._line_number}"
        raise HeedfulError(f"{location}: not a valid PO file: {reason}")
