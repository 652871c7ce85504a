"""The file formats by suffix, with the reader and the writer of each."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from heedful.errors import HeedfulError, UsageError
from heedful.formats.language_tags import to_language_tag
from heedful.text.files import StrPath, get_display_name, get_file_extension
lazy from heedful.formats import (
    docx,
    html_document,
    json_messages,
    markdown,
    mo,
    plain_text,
    po,
    subtitles,
    tbx,
    tmx,
    xliff,
    xliff_document,
    yaml_messages,
)
lazy from heedful.formats.document import Document
lazy from heedful.formats.records import LanguageSet, Record

type DocumentType = Callable[[StrPath, str | None, str | None], Document]


class MemoryReader(Protocol):
    """A module that reads a bilingual or multilingual format."""

    def scan_languages(self, path: StrPath) -> Iterable[LanguageSet]:
        """Return the distinct `languages` of the records, in order of appearance."""

    def iter_records(self, path: StrPath) -> Iterator[Record]:
        """Stream the units of the file, approved or not."""


@dataclass(frozen=True, slots=True)
class FileFormat:
    """`extensions` are separated by spaces. The functions defer imports until a format is used."""

    name: str
    extensions: str
    load_reader: Callable[[], MemoryReader] | None = None
    load_writer: Callable[[], DocumentType] | None = None


FORMATS = (
    FileFormat("PO", ".po .pot", lambda: po, lambda: po.PoDocument),
    FileFormat(
        "XLIFF",
        ".xlf .xliff .sdlxliff .mqxliff .mxliff",
        lambda: xliff,
        lambda: xliff_document.XliffDocument,
    ),
    FileFormat("TMX", ".tmx", lambda: tmx),
    FileFormat("MO", ".mo .gmo", lambda: mo),
    FileFormat("TBX", ".tbx", lambda: tbx),
    FileFormat("HTML", ".html .htm .xhtml", None, lambda: html_document.HtmlDocument),
    FileFormat("XML", ".xml .dita .ditamap .svg .stringsdict .plist .ttml .ttx"),
    FileFormat("Markdown", ".md .markdown", None, lambda: markdown.MarkdownDocument),
    FileFormat("MDX", ".mdx"),
    FileFormat("reStructuredText", ".rst"),
    FileFormat("AsciiDoc", ".adoc .asciidoc"),
    FileFormat("LaTeX", ".tex"),
    FileFormat("SRT", ".srt", None, lambda: subtitles.SrtDocument),
    FileFormat("WebVTT", ".vtt", None, lambda: subtitles.WebVttDocument),
    FileFormat("SubStation Alpha", ".ass .ssa"),
    FileFormat("DOCX", ".docx .docm .dotx", None, lambda: docx.DocxDocument),
    FileFormat("XLSX", ".xlsx .xlsm"),
    FileFormat("PPTX", ".pptx"),
    FileFormat("Office 97", ".doc .xls .ppt"),
    FileFormat("OpenDocument", ".odt .ods .odp"),
    FileFormat("RTF", ".rtf"),
    FileFormat("PDF", ".pdf"),
    FileFormat("EPUB", ".epub"),
    FileFormat("IDML", ".idml"),
    FileFormat("CSV", ".csv"),
    FileFormat("TSV", ".tsv"),
    FileFormat("JSON", ".json .arb", None, lambda: json_messages.JsonDocument),
    FileFormat("Xcode string catalog", ".xcstrings"),
    FileFormat("Jupyter notebook", ".ipynb"),
    FileFormat("JSON Lines", ".jsonl .ndjson"),
    FileFormat("YAML", ".yaml .yml", None, lambda: yaml_messages.YamlDocument),
    FileFormat("TOML", ".toml"),
    FileFormat("INI", ".ini"),
    FileFormat("RESX", ".resx .resw"),
    FileFormat("Qt TS", ".ts .qm"),
    FileFormat("Java properties", ".properties"),
    FileFormat("Apple strings", ".strings"),
    FileFormat("Fluent", ".ftl"),
    FileFormat("ZIP", ".zip .mqxlz .xlz .sdlppx .sdlrpx"),
    FileFormat("SDLTM", ".sdltm"),
)
_FORMATS_BY_EXTENSION = {
    extension: file_format
    for file_format in FORMATS
    for extension in file_format.extensions.split()
}
MEMORY_EXTENSIONS = tuple(key for key, value in _FORMATS_BY_EXTENSION.items() if value.load_reader)
# Plain text is a document only on request: elsewhere it has one segment on each line.
_PLAIN_TEXT = FileFormat("plain text", ".txt", None, lambda: plain_text.PlainTextDocument)
_DOCUMENT_FORMATS_BY_EXTENSION = _FORMATS_BY_EXTENSION | {".txt": _PLAIN_TEXT}
DOCUMENT_EXTENSIONS = tuple(
    key for key, value in _DOCUMENT_FORMATS_BY_EXTENSION.items() if value.load_writer
)


def get_format(path: StrPath) -> FileFormat | None:
    """Return the format that the suffix of `path` names, under any compression."""
    return _FORMATS_BY_EXTENSION.get(get_file_extension(path))


def is_document(path: StrPath) -> bool:
    """Return whether `path` has a structured format, writable or not, rather than plain lines."""
    return get_format(path) is not None


def validate_seekable(path: StrPath) -> None:
    """Refuse a named pipe: memories and documents are read more than once."""
    if Path(path).is_fifo():
        raise HeedfulError(f"{get_display_name(path)}: this format cannot be read from a pipe")


def open_document(
    path: StrPath, source_language: str | None = None, target_language: str | None = None
) -> Document:
    """Parse `path` for translation between the given languages, either of which may be unknown."""
    file_format = _DOCUMENT_FORMATS_BY_EXTENSION.get(get_file_extension(path))
    if file_format is None or file_format.load_writer is None:
        writable_names = ", ".join(entry.name for entry in FORMATS if entry.load_writer)
        raise HeedfulError(
            f"{get_display_name(path)}: cannot translate"
            f" {file_format.name if file_format else 'such'} files;"
            f" the supported formats are {writable_names} and plain text"
        )
    validate_seekable(path)
    return file_format.load_writer()(
        path, to_language_tag(source_language), to_language_tag(target_language)
    )


def validate_output_format(path: StrPath | None, writable_extensions: Collection[str] = ()) -> None:
    """Raise UsageError if the suffix of `path` names a format outside `writable_extensions`."""
    if path is None or get_file_extension(path) in writable_extensions:
        return
    if file_format := get_format(path):
        raise UsageError(
            f"{get_display_name(path)}: this output cannot be written as {file_format.name};"
            f" use the suffix {' or '.join([*writable_extensions, '.txt'])}"
        )
