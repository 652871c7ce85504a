"""Writing a model directory: exclusively, atomically, and without touching the user's files.

A save has four steps, with an fsync after each, so that a kill or a power loss at any point leaves
either the previous model or the new one:

1. Write the new files, the new manifest and a journal to a staging directory inside the model
   directory. The journal lists the files of the previous manifest and of the new one.
2. Move the new files into the model directory. Their names contain their checksums, so they do not
   replace the previous model's files.
3. Replace `model.json`. This rename is the commit.
4. Delete the journal's files that `model.json` does not list, then the staging directory.

Step 4 is also the rollback after a failure, and the next writer's recovery after a kill.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

lazy import filelock

from heedful.errors import HeedfulError, format_option
from heedful.serialization.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    Manifest,
    add_checksum_suffix,
    is_checksummed_name,
    read_manifest,
)
from heedful.serialization.schema import JsonValue, encode_config
from heedful.text.files import StrPath
from heedful.version import __version__

LOCK_FILE = ".heedful-lock"
STAGING_DIRECTORY = ".heedful-staging"
_JOURNAL_FILE = "journal.txt"


class ModelWriter:
    """Saves into a locked model directory. `open_model_writer` creates it.

    Attributes:
        path: The model directory.
        keeps_previous_model: Whether incomplete saves are stored as pending, so that the
            directory's previous model remains the one that loads.
    """

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self.path = path
        self.keeps_previous_model = False
        self._exit_stack = exit_stack
        self._manifest: Manifest | None = None  # as this writer last read or wrote it

    def save(
        self,
        task: str,
        settings: Mapping[str, JsonValue],
        files: Mapping[str, bytes],
        *,
        is_complete: bool = True,
    ) -> None:
        """Save atomically. `files` maps each logical file name to its content.

        `is_complete` must be false for a periodic checkpoint and for a save after an interrupt.
        """
        with _wrap_write_errors(self.path):
            if not self._holds_lock():  # the directory was moved or deleted during the run
                self._exit_stack.close()
                # If only the lock file was deleted, the model here is still this run's to replace.
                is_unchanged = _read_manifest_if_present(self.path) == self._manifest
                self._acquire_lock(is_unchanged, is_unchanged and not self.keeps_previous_model)
            previous = _read_manifest_if_present(self.path)
            owned_names = _read_journal(self.path)
            owned_names.update(previous.get_disk_names() if previous else ())
            disk_names = {
                file_name: self._choose_disk_name(file_name, content, owned_names)
                for file_name, content in files.items()
            }
            manifest = Manifest(
                FORMAT_VERSION, __version__, task, dict(settings), disk_names, is_complete
            )
            if previous and self.keeps_previous_model and not is_complete:
                manifest = replace(previous, pending=manifest)
            contents = {
                disk_names[file_name]: content
                for file_name, content in files.items()
                if not _has_content(self.path / disk_names[file_name], content)
            }
            try:
                self._commit_save(manifest, contents, owned_names)
            finally:
                _remove_obsolete_files(self.path)
        self._manifest = manifest
        self.keeps_previous_model |= is_complete

    def _acquire_lock(self, overwrite: bool, resume: bool, advice: str = "") -> None:
        path, exit_stack = self.path, self._exit_stack
        if not (path / LOCK_FILE).exists():  # create no lock file in a directory of other files
            validate_output_directory(path, overwrite=True)
        _create_directories(path.resolve(), exit_stack)
        try:
            exit_stack.enter_context(filelock.FileLock(path / LOCK_FILE, blocking=False))
        except filelock.Timeout:
            raise HeedfulError(
                f"{path}: another run is writing a model to this directory; wait for it to finish,"
                " or choose another directory"
            ) from None
        self._lock_stat = (path / LOCK_FILE).stat()
        exit_stack.callback(self._remove_temporary_files)
        validate_output_directory(path, overwrite or resume, advice)
        _remove_obsolete_files(path)
        self._manifest = previous = _read_manifest_if_present(path)
        self.keeps_previous_model = previous is not None and (
            not resume or previous.is_complete or previous.pending is not None
        )

    def _holds_lock(self) -> bool:
        try:
            return os.path.samestat(self._lock_stat, (self.path / LOCK_FILE).stat())
        except FileNotFoundError:
            return False

    def _remove_temporary_files(self) -> None:
        if not self._holds_lock():
            return
        _remove_obsolete_files(self.path)  # in case a save's own cleanup was interrupted
        # Unlinking before unlocking is safe: filelock rejects a lock on an unlinked file.
        with suppress(OSError):  # on Windows, filelock deletes the file after unlocking it
            (self.path / LOCK_FILE).unlink()

    def _choose_disk_name(self, file_name: str, content: bytes, owned_names: set[str]) -> str:
        """Return a checksummed name for `content` that none of the user's files has."""
        disk_name = preferred_name = add_checksum_suffix(file_name, content)
        attempts = count(1)
        while disk_name not in owned_names and (self.path / disk_name).exists(
            follow_symlinks=False
        ):
            disk_name = f"{next(attempts)}-{preferred_name}"
        return disk_name

    def _commit_save(
        self, manifest: Manifest, contents: Mapping[str, bytes], owned_names: set[str]
    ) -> None:
        staging_directory = self.path / STAGING_DIRECTORY
        staging_directory.mkdir(exist_ok=True)
        staged_contents = {
            **contents,
            MANIFEST_FILE: json.dumps(encode_config(manifest), indent=2).encode(),
            _JOURNAL_FILE: "\n".join(sorted({*owned_names, *contents})).encode(),
        }
        for disk_name, content in staged_contents.items():
            with (staging_directory / disk_name).open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
        _sync_directory(staging_directory)
        _sync_directory(self.path)
        for disk_name in contents:
            (staging_directory / disk_name).replace(self.path / disk_name)
        _sync_directory(self.path)
        (staging_directory / MANIFEST_FILE).replace(self.path / MANIFEST_FILE)
        _sync_directory(self.path)


@contextmanager
def open_model_writer(
    output_directory: StrPath, *, overwrite: bool = False, resume: bool = False, advice: str = ""
) -> Iterator[ModelWriter]:
    """Validate, create and lock `output_directory`. Enter this before the work that it will save.

    An existing model is refused unless `overwrite` or `resume` is set; `advice` precedes the
    mention of `--overwrite` in that message. The operating system releases the lock if the process
    dies. Directories that were created here are removed if nothing is saved.
    """
    with ExitStack() as exit_stack:
        writer = ModelWriter(Path(output_directory), exit_stack)
        with _wrap_write_errors(writer.path):
            writer._acquire_lock(overwrite, resume, advice)
        yield writer


def save_model(
    output_directory: StrPath,
    task: str,
    settings: Mapping[str, JsonValue],
    files: Mapping[str, bytes],
    *,
    overwrite: bool,
) -> None:
    """Lock `output_directory` and save one complete model in it."""
    with open_model_writer(output_directory, overwrite=overwrite) as writer:
        writer.save(task, settings, files)


def validate_output_directory(output_directory: StrPath, overwrite: bool, advice: str = "") -> None:
    """Raise `HeedfulError` if a model cannot or must not be written to `output_directory`."""
    path = Path(output_directory)
    if path.is_file() or (path.is_dir() and _has_permanent_entries(path)):
        try:
            read_manifest(path)
        except HeedfulError:
            raise HeedfulError(f"{path} exists and is not a model; choose another name") from None
        if not overwrite:
            option = format_option("overwrite", True)
            raise HeedfulError(f"{path} already holds a model; {advice}{option} replaces it")
    ancestor = next(parent for parent in (path, *path.resolve().parents) if parent.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise HeedfulError(f"{path}: cannot write in {ancestor}")


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HeedfulError(f"{path}: cannot write the model: {error.strerror}") from error


def _create_directories(path: Path, exit_stack: ExitStack) -> None:
    """Create `path` and its missing parents; `exit_stack` removes those that are left empty."""
    missing_directories = list(takewhile(lambda parent: not parent.exists(), (path, *path.parents)))
    for directory in reversed(missing_directories):
        exit_stack.callback(_remove_directory_if_empty, directory)
        directory.mkdir(exist_ok=True)
        _sync_directory(directory.parent)


def _remove_directory_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _has_permanent_entries(path: Path) -> bool:
    """Return whether `path` contains anything but the leftovers of a killed first save."""
    temporary_names = {LOCK_FILE, STAGING_DIRECTORY, *_read_journal(path)}
    return any(entry.name not in temporary_names for entry in path.iterdir())


def _has_content(file_path: Path, content: bytes) -> bool:
    return file_path.is_file() and file_path.read_bytes() == content


def _read_manifest_if_present(path: Path) -> Manifest | None:
    return read_manifest(path) if (path / MANIFEST_FILE).exists() else None


def _read_journal(path: Path) -> set[str]:
    try:
        journal = (path / STAGING_DIRECTORY / _JOURNAL_FILE).read_bytes()
    except FileNotFoundError:
        return set()
    return set(filter(is_checksummed_name, journal.decode(errors="replace").splitlines()))


def _remove_obsolete_files(path: Path) -> None:
    """Delete the journal's files that the manifest does not list, then the staging directory.

    If that fails, as it does on Windows for an open file, the journal remains for the next save.
    """
    if not (path / STAGING_DIRECTORY).exists():
        return
    manifest = _read_manifest_if_present(path)
    with suppress(OSError):
        _sync_directory(path)  # the manifest must be durable before any file is deleted
        for disk_name in _read_journal(path) - (manifest.get_disk_names() if manifest else set()):
            (path / disk_name).unlink(missing_ok=True)
        _sync_directory(path)
        shutil.rmtree(path / STAGING_DIRECTORY)


def _sync_directory(directory: Path) -> None:
    if os.name == "nt":  # Windows cannot open a directory
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
