"""Confirmed segments: who may write them, their TMX file, and their index."""

import asyncio
import hmac
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from fastapi import Request
from filelock import FileLock
from starlette.exceptions import HTTPException

from heedful.errors import HeedfulError, UsageError, format_option
from heedful.formats import tmx
from heedful.formats.document import TranslatedUnit, Unit
from heedful.formats.language_tags import to_language_tag
from heedful.formats.records import match_inline_codes
from heedful.formats.xml_tree import INVALID_CHARACTER, find_declared_encoding
from heedful.server import limits
from heedful.server.origins import is_local_request
from heedful.tasks.translate.serving import Direction, TranslatorSet
from heedful.text.content import get_plain_text
from heedful.text.files import StrPath, open_atomic_output, validate_output_paths
from heedful.text.tokens import normalize_nfc

logger = logging.getLogger(__name__)

_BODY_END = b"</body>"
_MAX_RECENT_COUNT = 200
_LOCK_TIMEOUT = 10  # seconds


class _ConfirmedIndex:
    """The latest translation of each source, as a direction's memory.

    Recent entries have an index of their own, so that a confirmation does not reindex all entries.
    """

    def __init__(self, direction: Direction) -> None:
        self._direction, self._older_pipeline = direction, direction.pipeline
        self._older: dict[str, TranslatedUnit] = {}
        self._recent: dict[str, TranslatedUnit] = {}

    def add_entry(self, entry: TranslatedUnit) -> None:
        self._recent[normalize_nfc(get_plain_text(entry.unit.source)).strip()] = entry

    def publish_memory(self) -> None:
        if len(self._recent) > _MAX_RECENT_COUNT or self._recent.keys() & self._older.keys():
            self._older, self._recent = self._older | self._recent, {}
            self._older_pipeline = self._direction.pipeline.add_memory(self._older.values())
        pipeline = self._older_pipeline
        if self._recent:
            pipeline = pipeline.add_memory(self._recent.values())
        self._direction.memory = pipeline.memory


class ConfirmedMemory:
    """A TMX file that only grows. Its other units, properties and comments stay as they are."""

    def __init__(self, path: StrPath, translators: TranslatorSet) -> None:
        self._path, self._translators = Path(path), translators
        if self._path.suffix.lower() != ".tmx":
            raise UsageError(f"{format_option('write_memory', path)}: use the suffix .tmx")
        validate_output_paths([path], [])
        self._indexes = {item: _ConfirmedIndex(item) for item in translators.directions}
        self._executor = ThreadPoolExecutor(1, "heedful-memory")
        if self._read_content():
            self._load_entries()

    def _read_content(self) -> bytes:
        content = self._path.read_bytes() if self._path.exists() else b""
        encoding = find_declared_encoding(content[:200]).lower()
        if content and (_BODY_END not in content or encoding not in ("", "utf-8", "utf8")):
            raise HeedfulError(
                f"{self._path}: segments can be added only to a complete TMX file in UTF-8; read"
                f" this one with {format_option('memory')}, and write to a new one"
            )
        return content

    def _load_entries(self) -> None:
        """Two variants of a unit serve one direction: in file order if a model has that one."""
        unused_count = 0
        for record in tmx.iter_records(self._path):
            variants = zip(record.languages.tags, record.segments, strict=True)
            is_used = False
            for pair in combinations([item for item in variants if item[1].has_text], 2):
                for (source_tag, source), (target_tag, target) in pair, pair[::-1]:
                    if direction := self._translators.find_direction(source_tag, target_tag):
                        unit = Unit(source.content, "", 0, record.context)
                        entry = TranslatedUnit(unit, match_inline_codes(source, target))
                        self._indexes[direction].add_entry(entry)
                        is_used = True
                        break
            unused_count += not is_used
        if unused_count:
            logger.warning("%s: %d units have no served language pair", self._path, unused_count)
        for index in self._indexes.values():
            index.publish_memory()

    async def confirm_segment(self, direction: Direction, source: str, target: str) -> None:
        """Return once the segment is on the disk, and the next request will see it."""
        if not source.strip() or not target.strip():
            raise HeedfulError("a confirmed segment needs a source and a translation")
        if match := INVALID_CHARACTER.search(source + target):
            raise HeedfulError(f"TMX cannot store the character U+{ord(match[0]):04X}")
        entry = TranslatedUnit(Unit((source,), "", 0), (target,))
        await asyncio.wrap_future(self._executor.submit(self._save_entry, direction, entry))

    def _save_entry(self, direction: Direction, entry: TranslatedUnit) -> None:
        tags = (
            to_language_tag(direction.source) or direction.source,
            to_language_tag(direction.target) or direction.target,
        )
        # The file is read under the lock, so that two servers keep each other's units.
        with FileLock(f"{self._path.resolve()}.lock", _LOCK_TIMEOUT):
            content = self._read_content() or (tmx.format_header(tags) + tmx.FOOTER).encode()
            if len(content) > limits.MAX_MEMORY_FILE_BYTES:
                raise HeedfulError(
                    f"the memory file has over {limits.MAX_MEMORY_FILE_BYTES:,} bytes; restart the"
                    " server with that file as --memory, and a new one as --write-memory"
                )
            body, *ending = content.rpartition(_BODY_END)
            unit = tmx.format_pair([entry.unit.source, entry.target], tags).encode()
            with open_atomic_output(self._path) as stream:
                stream.writelines([body, unit, *ending])
        self._indexes[direction].add_entry(entry)
        self._indexes[direction].publish_memory()


@dataclass(frozen=True)
class WriteAccess:
    """`has_host_names` means that the server is meant to be reached from other machines."""

    memory: ConfirmedMemory | None
    api_key: str | None
    has_host_names: bool

    def authorize_request(self, request: Request, api_key: str) -> ConfirmedMemory:
        """Return the memory, or raise 403."""
        if self.memory is None:
            raise HTTPException(
                403, "writing is off: start the server with --write-memory FILE.tmx"
            )
        if self.api_key:
            if not hmac.compare_digest(api_key.encode(), self.api_key.encode()):
                raise HTTPException(403, "api_key is missing or invalid")
        elif self.has_host_names or not is_local_request(request):
            raise HTTPException(
                403, "writing from another machine needs a key: start the server with --api-key"
            )
        return self.memory
