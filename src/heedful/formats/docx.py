"""Word documents (Office Open XML). Only the paragraphs that change are rewritten."""

import copy
import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from itertools import count, islice
from typing import NoReturn

from heedful.errors import HeedfulError
from heedful.formats.document import Draft, Unit
from heedful.formats.docx_paragraphs import ParagraphReader
from heedful.formats.encoded_text import Edit, apply_edits, detect_encoding
from heedful.formats.language_tags import add_default_region, is_same_language
from heedful.formats.spliced_text import read_limited, render_edits, sort_segments
from heedful.formats.xml_tree import iter_text_elements
from heedful.text.files import StrPath, get_display_name

MAX_ARCHIVE_BYTES = 512 << 20
MAX_XML_BYTES = 128 << 20
MAX_MEMBER_COUNT = 20_000
# An archive may expand to either limit, whichever is greater.
MAX_EXPANDED_BYTES = 64 << 20
MAX_EXPANSION_RATIO = 30
_CONTENT_TYPES = "[Content_Types].xml"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
# The root elements of the parts with paragraphs or language settings, in the order of their units.
_ROOTS_BY_CONTENT_TYPE = {
    "main": "document",
    "footnotes": "footnotes",
    "endnotes": "endnotes",
    "header": "hdr",
    "footer": "ftr",
    "comments": "comments",
    "styles": "styles",
}
_CONTENT_TYPE = re.compile(r"(?:wordprocessingml|ms-word)\.(?:\w+\.)*(\w+)\+xml")
_LANGUAGE_ATTRIBUTE = re.compile(r"""(<\w+:lang\s[^<>]*?\b\w+:val=["'])([\w-]+)""")
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


class _Part:
    """An XML member. `view` has one character for each UTF-8 byte, as expat's offsets count."""

    def __init__(self, text: str, encoding: str, display_name: str, root_name: str) -> None:
        self.encoding = encoding
        self.view = text.encode().decode("latin-1")
        reader = ParagraphReader(self.view)
        for paragraph in iter_text_elements(text, display_name, (root_name,), ("p",)):
            reader.read_paragraph(paragraph)
        self.segments = sort_segments(reader.segments)
        self.edits: list[Edit] = []


class DocxDocument:
    """A unit's `line_number` is its ordinal in the document, which has no lines."""

    def __init__(
        self, path: StrPath, source_language: str | None, target_language: str | None
    ) -> None:
        self._name = get_display_name(path)
        self._source_language, self._target_language = source_language, target_language
        self._data = read_limited(path, MAX_ARCHIVE_BYTES)
        if self._data.startswith(_OLE_SIGNATURE):
            self._raise_error("the file is encrypted or in the .doc format; save it as plain DOCX")
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(self._data))
            self._validate_archive()
            self._parts = self._read_parts()
        except _ARCHIVE_ERRORS as error:
            self._raise_error(f"not a valid DOCX file: {error or 'the archive is truncated'}")

    def _raise_error(self, reason: str) -> NoReturn:
        raise HeedfulError(f"{self._name}: {reason}") from None

    def _validate_archive(self) -> None:
        """`zipfile` stops inflating at a member's declared size, so those sizes can be trusted."""
        members = self._archive.infolist()
        if len(members) > MAX_MEMBER_COUNT:
            self._raise_error(f"the archive has more than {MAX_MEMBER_COUNT:,} members")
        limit = max(MAX_EXPANDED_BYTES, MAX_EXPANSION_RATIO * len(self._data))
        limit = min(limit, 2 * MAX_ARCHIVE_BYTES)
        if (byte_count := sum(member.file_size for member in members)) > limit:
            self._raise_error(
                f"the archive expands to {byte_count >> 20:,} MiB; the limit for its size is"
                f" {limit >> 20:,} MiB"
            )
        for member in members:
            is_encrypted = member.flag_bits & 1
            if is_encrypted or member.compress_type > zipfile.ZIP_DEFLATED:
                self._raise_error(f"{member.filename} is encrypted, or not compressed by Deflate")
        if len(set(self._archive.namelist())) < len(members):
            self._raise_error("the archive has two members of the same name")
        if damaged_name := self._archive.testzip():
            self._raise_error(f"not a valid DOCX file: {damaged_name} is damaged")

    def _read_parts(self) -> dict[str, _Part]:
        members = {member.filename.lower(): member for member in self._archive.infolist()}
        if _CONTENT_TYPES.lower() not in members:
            self._raise_error(f"not a valid DOCX file: it has no {_CONTENT_TYPES}")
        text, _ = self._read_text(members[_CONTENT_TYPES.lower()])
        kinds: dict[zipfile.ZipInfo, str] = {}
        display_name = f"{self._name}/{_CONTENT_TYPES}"
        for entry in iter_text_elements(text, display_name, ("Types",), ("Override", "Default")):
            match = _CONTENT_TYPE.search(entry.get_attribute("ContentType"))
            # The Open XML SDK declares the main part's type as the default for all XML members.
            part_name = entry.get_attribute("PartName", "word/document.xml").lower().lstrip("/")
            if match and match[1] in _ROOTS_BY_CONTENT_TYPE and part_name in members:
                kinds[members[part_name]] = match[1]
        if "main" not in kinds.values():
            self._raise_error("not a valid DOCX file: it has no main document")
        if sum(member.file_size for member in kinds) > MAX_XML_BYTES:
            self._raise_error(f"its XML is larger than {MAX_XML_BYTES >> 20} MiB; split it")
        return {
            member.filename: _Part(
                *self._read_text(member), f"{self._name}/{member.filename}", root_name
            )
            for kind, root_name in _ROOTS_BY_CONTENT_TYPE.items()
            for member in kinds
            if kinds[member] == kind
        }

    def _read_text(self, member: zipfile.ZipInfo) -> tuple[str, str]:
        """Return the text and the encoding of an XML member, which is UTF-8 or UTF-16."""
        if member.file_size > MAX_XML_BYTES:
            self._raise_error(f"{member.filename} is larger than {MAX_XML_BYTES >> 20} MiB")
        with self._archive.open(member) as stream:
            data = stream.read(member.file_size)
        encoding = detect_encoding(data, self._name, lambda header: "")
        text = data.decode(encoding)
        if "<!ENTITY" in text:
            self._raise_error(f"{member.filename} declares entities, which DOCX does not allow")
        return text, encoding

    def extract_units(self) -> Sequence[Unit]:
        ordinals = count(1)
        return [
            Unit(segment.content, self._name, next(ordinals))
            for part in self._parts.values()
            for segment in part.segments
        ]

    def apply_translations(self, drafts: Sequence[Draft | None]) -> None:
        remaining = iter(drafts)
        for part in self._parts.values():
            part_drafts = list(islice(remaining, len(part.segments)))
            part.edits = render_edits(part.view, part.segments, part_drafts)

    def save(self, stream: io.BufferedIOBase) -> None:
        if not any(part.edits for part in self._parts.values()):
            stream.write(self._data)
            return
        buffer = io.BytesIO()  # `stream` may be a pipe or a compressor
        with zipfile.ZipFile(buffer, "w") as output:
            for member in self._archive.infolist():
                output_member = copy.copy(member)
                output_member.extra = b""
                if part := self._parts.get(member.filename):
                    output.writestr(output_member, self._encode_part(part), compresslevel=3)
                else:
                    with (
                        self._archive.open(member) as source,
                        output.open(output_member, "w") as target,
                    ):
                        shutil.copyfileobj(source, target)
        stream.write(buffer.getbuffer())

    def _encode_part(self, part: _Part) -> bytes:
        view = _LANGUAGE_ATTRIBUTE.sub(self._replace_language, apply_edits(part.view, part.edits))
        data = view.encode("latin-1")
        return data if part.encoding == "utf-8" else data.decode().encode(part.encoding)

    def _replace_language(self, match: re.Match[str]) -> str:
        """Make Word proofread the translation in the target language."""
        source, target = self._source_language, self._target_language
        if source and target and is_same_language(match[2], source):
            return match[1] + add_default_region(target)
        return match[0]
