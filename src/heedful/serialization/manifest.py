"""`model.json`: the task, the settings, and the content-addressed name of each stored file."""

import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from heedful.errors import HeedfulError
from heedful.serialization.schema import JsonObject, SchemaError, declare_field, decode_config
from heedful.version import __version__

FORMAT_VERSION = 2
MANIFEST_FILE = "model.json"

_CHECKSUMMED_NAME = re.compile(r"[\w.-]+-([0-9a-f]{8})(\.\w+)?")


class DamagedModelError(HeedfulError):
    """A file of the model is missing, fails its checksum, or violates the schema."""

    def __init__(self, model_directory: Path, reason: str) -> None:
        super().__init__(model_directory, reason)

    def __str__(self) -> str:
        return f"{self.args[0]}: the model is damaged: {self.args[1]}"


@dataclass(frozen=True)
class Manifest:
    """One saved model. `files` maps each logical file name to its name in the directory.

    `is_complete` is false for a save that training was to continue from. `pending` is the latest
    save of an unfinished run that will replace this model when it completes.
    """

    format_version: int = declare_field("format")
    heedful_version: str = declare_field("heedful")
    task: str = declare_field("task")
    settings: JsonObject = declare_field("settings")
    files: dict[str, str] = declare_field("files")
    is_complete: bool = declare_field("complete", default=True)
    pending: Manifest | None = declare_field("pending", default=None)

    def __post_init__(self) -> None:
        if self.format_version < 1:
            raise ValueError(f"format must be at least 1, not {self.format_version}")
        for disk_name in self.files.values():
            if not is_checksummed_name(disk_name):
                raise ValueError(f"files lists {disk_name!r}, not a file name with a checksum")

    def get_disk_names(self) -> set[str]:
        """Return the names of all files that this model and its pending replacement use."""
        return {*self.files.values(), *(self.pending.get_disk_names() if self.pending else ())}


def read_manifest(model_directory: Path) -> Manifest:
    """Read and validate the manifest in `model_directory`, without migrating it."""
    manifest_path = model_directory / MANIFEST_FILE
    try:
        document = json.loads(manifest_path.read_bytes())
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        reason = f"it has no {MANIFEST_FILE}" if model_directory.exists() else "no such directory"
        raise HeedfulError(f"{model_directory}: not a heedful model: {reason}") from None
    except OSError as error:
        raise HeedfulError(f"{manifest_path}: cannot read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise DamagedModelError(model_directory, f"{MANIFEST_FILE} is not JSON: {error}") from error
    if not (isinstance(document, dict) and "heedful" in document):
        raise HeedfulError(
            f'{model_directory}: not a heedful model: its {MANIFEST_FILE} has no "heedful" key'
        )
    if isinstance(document.get("format"), int) and document["format"] > FORMAT_VERSION:
        raise HeedfulError(
            f"{model_directory}: saved by heedful {document['heedful']} in a newer format than"
            f" heedful {__version__} reads; upgrade heedful"
        )
    try:
        return decode_config(Manifest, document)
    except SchemaError as error:
        raise DamagedModelError(model_directory, f"in {MANIFEST_FILE}, {error}") from error


def add_checksum_suffix(file_name: str, content: bytes) -> str:
    """Insert the CRC-32 of `content` before the extension: `log.jsonl` to `log-0f19d496.jsonl`."""
    return f"{Path(file_name).stem}-{zlib.crc32(content):08x}{Path(file_name).suffix}"


def is_checksummed_name(disk_name: str) -> bool:
    """Return whether `disk_name` has a checksum suffix and no directory component."""
    return _CHECKSUMMED_NAME.fullmatch(disk_name) is not None


def verify_checksum(disk_name: str, content: bytes) -> bool:
    """Return whether `content` has the checksum that `disk_name` contains."""
    match = _CHECKSUMMED_NAME.fullmatch(disk_name)
    return match is not None and int(match[1], 16) == zlib.crc32(content)
