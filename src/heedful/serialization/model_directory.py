"""Reading a model directory: `model.json`, safetensors files and task-specific data, but no code.

`model_writer` writes it.
"""

import json
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path

lazy import numpy as np
lazy import safetensors.numpy

from heedful.errors import HeedfulError
from heedful.serialization.manifest import (
    MANIFEST_FILE,
    DamagedModelError,
    Manifest,
    read_manifest,
    verify_checksum,
)
from heedful.serialization.schema import SchemaError, decode_config
from heedful.text.files import StrPath
lazy from heedful.serialization.migration import load_migration

WEIGHTS_FILE = "weights.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_FILE = "log.jsonl"
ALIGNER_TASK = "align"


class ModelDirectory:
    """One saved model, presented in format 2 whichever format it was saved in.

    Its files are opened at once and read on demand, so a concurrent save that deletes them does
    not affect this object. They are closed when it is garbage-collected.

    Attributes:
        path: The directory.
        task: The name of the model's task.
        settings: The unvalidated settings; `read_config` validates them.
        files: The name in the directory of each logical file name.
    """

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.task = path, manifest.task
        self.settings, self.files = manifest.settings, manifest.files
        self._migration = None
        if manifest.format_version == 1:
            self._migration = migration = load_migration(manifest.task, manifest.settings)
            self._format1_names = {migration.migrate_file_name(name): name for name in self.files}
            self.settings = migration.migrate_settings(manifest.settings)
            self.files = {new: self.files[old] for new, old in self._format1_names.items()}
        self._read_lock = threading.Lock()
        self._streams: dict[str, FileIO] = {}
        self._open_errors: dict[str, OSError] = {}
        exit_stack = ExitStack()
        weakref.finalize(self, exit_stack.close)
        for file_name, disk_name in self.files.items():
            try:
                self._streams[file_name] = exit_stack.enter_context(FileIO(path / disk_name))
            except OSError as error:  # reported only if the file is needed
                self._open_errors[file_name] = error.with_traceback(None)

    def read_config[T](self, config_type: type[T], key_path: str) -> T:
        """Decode the setting at the dotted `key_path` as `config_type`; see `decode_config`."""
        value: object = self.settings
        with self.wrap_load_errors():
            for key in key_path.split("."):
                if not (isinstance(value, Mapping) and key in value):
                    raise SchemaError(f"settings.{key_path} is missing")
                value = value[key]
            return decode_config(config_type, value, f"settings.{key_path}")

    def read_bytes(self, file_name: str) -> bytes:
        """Return the content of the logical file `file_name`, after verifying its checksum."""
        if file_name not in self.files:
            raise self._create_missing_file_error(
                file_name, f"{MANIFEST_FILE} lists no {file_name}"
            )
        disk_name = self.files[file_name]
        try:
            if file_name in self._open_errors:
                raise self._open_errors[file_name]
            with self._read_lock:
                self._streams[file_name].seek(0)
                content = self._streams[file_name].readall()
        except FileNotFoundError:
            raise self._create_missing_file_error(file_name, f"{disk_name} is missing") from None
        except OSError as error:
            raise HeedfulError(f"{self.path / disk_name}: cannot read: {error.strerror}") from error
        if not verify_checksum(disk_name, content):
            raise DamagedModelError(self.path, f"{disk_name} is truncated or has been modified")
        if self._migration:
            return self._migration.migrate_file_content(self._format1_names[file_name], content)
        return content

    def read_arrays(self, file_name: str) -> dict[str, np.ndarray]:
        """Return the arrays in the safetensors file `file_name`."""
        with self.wrap_load_errors():
            return safetensors.numpy.load(self.read_bytes(file_name))

    def read_log(self) -> list[dict[str, float]]:
        """Return the training log: one record for each validation."""
        if LOG_FILE not in self.files:
            return []
        return [json.loads(line) for line in self.read_bytes(LOG_FILE).splitlines()]

    @contextmanager
    def wrap_load_errors(self) -> Iterator[None]:
        """Report a schema violation or a malformed safetensors file as `DamagedModelError`."""
        try:
            yield
        except SchemaError as error:
            key_path, _, problem = str(error).partition(" ")
            if self._migration and key_path.startswith("settings."):  # name the key in the file
                key_path = key_path.removeprefix("settings.")
                key_path = f"settings.{self._migration.format1_paths.get(key_path, key_path)}"
            reason = f"in {MANIFEST_FILE}, {key_path} {problem}"
            raise DamagedModelError(self.path, reason) from error
        except safetensors.SafetensorError as error:
            raise DamagedModelError(self.path, str(error)) from error

    def _create_missing_file_error(self, file_name: str, reason: str) -> HeedfulError:
        if file_name == CHECKPOINT_FILE:
            return HeedfulError(
                f"{self.path}: the checkpoint has been deleted ({reason}), so training cannot"
                " resume; the model itself does not need it"
            )
        return DamagedModelError(self.path, reason)


def serialize_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Return `arrays` as the content of a safetensors file."""
    return safetensors.numpy.save(
        {array_name: np.asarray(array, order="C") for array_name, array in arrays.items()}
    )


def open_model(model_directory: StrPath, task: str | None = None) -> ModelDirectory:
    """Open the model in `model_directory`. If `task` is given, refuse a model of another task."""
    return _open_snapshot(Path(model_directory), task, prefer_pending=False)


def open_checkpoint(model_directory: StrPath, task: str) -> ModelDirectory | None:
    """Open the save that `--resume` continues from, or return None if there is no model yet.

    That is the unfinished run that is replacing the model, if there is one, or else the model.
    """
    if not Path(model_directory, MANIFEST_FILE).exists():
        return None
    return _open_snapshot(Path(model_directory), task, prefer_pending=True)


def _open_snapshot(path: Path, task: str | None, prefer_pending: bool) -> ModelDirectory:
    manifest = read_manifest(path)
    while True:
        selected = manifest.pending if prefer_pending and manifest.pending else manifest
        model = ModelDirectory(path, selected)
        # A save deletes files only after replacing the manifest, so an unchanged manifest means
        # that a file which could not be opened is really unavailable.
        if not model._open_errors or (latest := read_manifest(path)) == manifest:
            break
        manifest = latest
    if task is not None and model.task != task:
        description = "a model" if selected is manifest else "an unfinished training run"
        raise HeedfulError(f"{path}: this is {description} for {model.task}, not for {task}")
    return model
