"""Uploaded documents: their limits, their translation, and the store of their downloads."""

import asyncio
import io
import secrets
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path, PurePosixPath

from starlette.exceptions import HTTPException

from heedful.cancellation import raise_if_cancelled
from heedful.errors import HeedfulError
from heedful.formats.document import Document, Draft
from heedful.formats.registry import DOCUMENT_EXTENSIONS, open_document
from heedful.server import limits
from heedful.tasks.translate.documents import TranslationSummary
from heedful.tasks.translate.serving import Direction
from heedful.text.content import get_plain_text
from heedful.translation.pipeline import TranslationPipeline

_UNITS_PER_BATCH = 500
_MAX_NAME_LENGTH = 150
_BYTES_PER_DOWNLOAD = 4096  # charged beside the content, so that the count is bounded too


@dataclass(frozen=True)
class NamedFile:
    name: str
    content: bytes

    @classmethod
    def from_upload(cls, file_name: str, content: bytes) -> NamedFile:
        """Keep only the last component of `file_name`. Reject a format that cannot be written."""
        name = PurePosixPath(file_name.replace("\\", "/")).name[-_MAX_NAME_LENGTH:]
        file = cls("".join(filter(str.isprintable, name)), content)
        if file.extension not in DOCUMENT_EXTENSIONS:
            raise HTTPException(
                400, f"cannot translate {file.name!r}; use one of {' '.join(DOCUMENT_EXTENSIONS)}"
            )
        return file

    @property
    def extension(self) -> str:
        return PurePosixPath(self.name).suffix.lower()


def _validate_size(file: NamedFile) -> None:
    """Parsing cannot be cancelled and takes many times the markup's size in memory."""
    markup_size = len(file.content)
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError):
        if file.extension.startswith(".do"):  # the Word formats are archives
            members = zipfile.ZipFile(io.BytesIO(file.content)).infolist()
            if sum(member.file_size for member in members) > limits.MAX_EXPANDED_BYTES:
                raise HeedfulError(
                    f"{file.name}: the archive expands to over {limits.MAX_EXPANDED_BYTES:,} bytes"
                )
            markup_size = sum(item.file_size for item in members if "/media/" not in item.filename)
    if markup_size > limits.MAX_MARKUP_BYTES:
        raise HeedfulError(
            f"{file.name}: {markup_size:,} bytes of text and markup exceed the server's limit of"
            f" {limits.MAX_MARKUP_BYTES:,}; translate it with heedful run"
        )


def _open_file(file: NamedFile, path: Path, direction: Direction) -> Document:
    raise_if_cancelled()
    _validate_size(file)
    path.write_bytes(file.content)
    try:
        return open_document(path, direction.source, direction.target)
    except HeedfulError as error:
        raise HeedfulError(str(error).replace(str(path), file.name)) from None


def translate_files(
    files: Sequence[NamedFile], direction: Direction, pipeline: TranslationPipeline
) -> tuple[list[bytes], TranslationSummary]:
    """Return the translated content of each file. Call it on the thread that owns `pipeline`."""
    with tempfile.TemporaryDirectory(prefix="heedful-") as directory:
        documents = [
            _open_file(file, Path(directory, f"{index}{file.extension}"), direction)
            for index, file in enumerate(files)
        ]
        units_by_document = [document.extract_units() for document in documents]
        units = [unit for document_units in units_by_document for unit in document_units]
        length = sum(len(get_plain_text(unit.source)) for unit in units)
        if length > limits.MAX_DOCUMENT_LENGTH:
            raise HeedfulError(
                f"{files[0].name}: {length:,} characters to translate exceed the server's limit of"
                f" {limits.MAX_DOCUMENT_LENGTH:,}; translate it with heedful run"
            )
        drafts: list[Draft | None] = []
        summary = TranslationSummary(files=len(files))
        for batch in batched(units, _UNITS_PER_BATCH, strict=False):
            raise_if_cancelled()
            results = pipeline.translate_units(batch)
            summary.add_results(results)
            drafts += (
                None if result.fault else Draft(result.content, result.origin == "memory")
                for result in results
            )
        remaining_drafts, contents = iter(drafts), []
        for document, document_units in zip(documents, units_by_document, strict=True):
            document.apply_translations([next(remaining_drafts) for _ in document_units])
            document.save(stream := io.BytesIO())
            contents.append(stream.getvalue())
    return contents, summary


class DownloadStore:
    """Holds translated files in memory, each under a random token, until they expire."""

    def __init__(self) -> None:
        self._files: dict[str, NamedFile] = {}
        self._byte_count = 0

    def add_file(self, file: NamedFile) -> str:
        """Return the token of `file`. Call it in the event loop."""
        byte_count = len(file.content) + _BYTES_PER_DOWNLOAD
        if self._byte_count + byte_count > limits.MAX_DOWNLOAD_BYTES:
            raise HTTPException(
                503, f"the translated files exceed {limits.MAX_DOWNLOAD_BYTES:,} bytes"
            )
        token = secrets.token_urlsafe(32)
        self._files[token] = file
        self._byte_count += byte_count
        asyncio.get_running_loop().call_later(
            limits.DOWNLOAD_LIFETIME, self._remove_file, token, byte_count
        )
        return token

    def _remove_file(self, token: str, byte_count: int) -> None:
        del self._files[token]
        self._byte_count -= byte_count

    def get_file(self, token: str) -> NamedFile:
        if token not in self._files:
            raise HTTPException(404, "there is no such file, or it has expired")
        return self._files[token]
