"""Writing files atomically, and validating output paths before any work."""

import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, cast
lazy import shutil
lazy import tempfile

from heedful.errors import HeedfulError, UsageError
from heedful.text.files.compression import COMPRESSORS, UNWRITABLE_SUFFIXES
from heedful.text.files.paths import StrPath, get_file_extension

type FileId = tuple[int, int]  # device and inode

_DESCRIPTOR_PATH = re.compile(r"(?:/dev|/proc/(?P<pid>\d+)(?:/task/\d+)?)/fd/(?P<descriptor>\d+)")
_MAX_SYMLINK_DEPTH = 40


@contextmanager
def open_atomic_output(path: StrPath | None) -> Iterator[io.BufferedIOBase]:
    """Open `path` for bytes, compressed as its suffix says. None and `-` are standard output.

    A regular file is replaced only when the block completes, and keeps its owner, group and mode.
    Devices, pipes and open descriptors such as `/dev/stdout` are written directly.
    """
    if path is None or path == "-":
        with _wrap_write_errors("standard output"):
            yield cast(io.BufferedIOBase, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    _validate_compression_suffix(path)
    compress = COMPRESSORS.get(Path(path).suffix.lower())
    with (
        _wrap_write_errors(path),
        _open_destination(Path(path)) as file,
        compress(file) if compress else nullcontext(cast(io.BufferedIOBase, file)) as stream,
    ):
        yield stream


def _open_destination(path: Path) -> AbstractContextManager[IO[bytes]]:
    if match := _match_descriptor_path(path):
        sys.stdout.flush()
        if match["pid"] in (None, str(os.getpid())):
            # Reopening the path would lose the descriptor's offset and its append mode.
            return os.fdopen(int(match["descriptor"]), "wb", closefd=False)
        return path.open("ab")
    status = _get_status(path)
    if status and not stat.S_ISREG(status.st_mode):
        return path.open("wb")
    return _open_replacement(path.resolve(), status)


def _match_descriptor_path(path: Path) -> re.Match[str] | None:
    """Follow symbolic links one at a time, until one names an open file descriptor."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        path = path.parent.resolve() / path.name
        if (match := _DESCRIPTOR_PATH.fullmatch(str(path))) or not path.is_symlink():
            return match
        path = path.parent / path.readlink()
    return None


@contextmanager
def _open_replacement(path: Path, status: os.stat_result | None) -> Iterator[IO[bytes]]:
    """Write a temporary file, then rename it to `path`, whose current status is `status`."""
    temporary_path = path.with_name(f".heedful-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if status else 0o666
    try:
        with open(
            temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)
        ) as file:
            can_rename = not status or _copy_permissions(path, status, temporary_path)
            yield file
            _sync_file(file)
        if can_rename:
            temporary_path.replace(path)
            _sync_directory(path.parent)
        else:
            with temporary_path.open("rb") as content, path.open("wb") as destination:
                shutil.copyfileobj(content, destination)
                _sync_file(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, status: os.stat_result, destination: Path) -> bool:
    """Copy the owner, group, mode and ACL. Return False if this user cannot assign them."""
    current = destination.stat()
    try:
        if (current.st_uid, current.st_gid) != (status.st_uid, status.st_gid):
            os.chown(destination, status.st_uid, status.st_gid)
        shutil.copystat(source, destination)
        os.utime(destination)
    except OSError:
        return False
    return True


def _sync_file(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot sync a directory
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _wrap_write_errors(name: StrPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HeedfulError(f"{name}: cannot write: {error.strerror or error}") from error


def create_directory(path: StrPath) -> None:
    """Create a directory and its parents, unless it exists."""
    with _wrap_write_errors(path):
        Path(path).mkdir(parents=True, exist_ok=True)


def encode_lines(lines: Iterable[str]) -> bytes:
    """Return UTF-8, with LF after each line."""
    return "".join(f"{line}\n" for line in lines).encode()


def write_lines(path: StrPath | None, lines: Iterable[str]) -> None:
    """Write `lines` through `open_atomic_output`."""
    with open_atomic_output(path) as stream:
        stream.writelines(f"{line}\n".encode() for line in lines)


def validate_output_paths(
    outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]
) -> None:
    """Raise an error for an output that cannot be written or that would overwrite another file.

    An output may not be an input, standard input's file, an existing file in an input directory,
    or another output. Files are compared by device and inode. None and `-` are standard output.
    """
    input_ids = {_get_file_id(path) for path in inputs if path is not None and path != "-"}
    input_ids = (input_ids | {_get_stream_id(sys.stdin)}) - {None}
    stream_ids: set[FileId | None] = set()
    replaced_files: list[Path] = []
    for path in outputs:
        if path is None or path == "-" or _match_descriptor_path(Path(path)):
            is_stdout = path is None or path == "-"
            file_id = _get_stream_id(sys.stdout) if is_stdout else _get_file_id(path or "")
            if file_id in input_ids and (is_stdout or Path(path or "").is_file()):
                name = "standard output" if is_stdout else path
                raise UsageError(f"{name} is redirected to an input file; choose another file")
            stream_ids.add(file_id)
            continue
        with _wrap_write_errors(path):
            if not _validate_destination(path):
                continue
            resolved = Path(path).resolve()
            is_input = resolved.exists() and not input_ids.isdisjoint(
                map(_get_file_id, [resolved, *resolved.parents])
            )
            if is_input or any(_is_same_output(resolved, other) for other in replaced_files):
                raise UsageError(f"{path} is also an input or another output; choose another name")
        replaced_files.append(resolved)
    for resolved in replaced_files:
        if _get_file_id(resolved) in stream_ids - {None}:
            raise UsageError(f"{resolved} also receives redirected output; choose another name")


def _validate_destination(path: StrPath) -> bool:
    """Raise an error if `path` is not writable. Return False for a device or a named pipe."""
    _validate_compression_suffix(path)
    if Path(path).is_dir() or os.fspath(path).endswith("/"):
        raise UsageError(f"{path} is a directory, and the output is a file")
    status = _get_status(Path(path))
    if status and not stat.S_ISREG(status.st_mode):
        return False
    directory = Path(path).resolve().parent
    if not directory.is_dir():
        raise HeedfulError(f"{path}: cannot write: there is no directory {Path(path).parent}")
    if not os.access(directory, os.W_OK) or (status and not os.access(path, os.W_OK)):
        raise HeedfulError(f"{path}: cannot write: permission denied")
    return True


def _validate_compression_suffix(path: StrPath) -> None:
    for suffix in Path(path).suffix.lower(), get_file_extension(path):
        if suffix in UNWRITABLE_SUFFIXES:
            raise UsageError(f"{path}: cannot write {suffix}; use {', '.join(COMPRESSORS)}")


def _is_same_output(path: Path, other_path: Path) -> bool:
    """Compare two resolved paths, which need not exist yet."""
    if path.exists() and other_path.exists():
        return path.samefile(other_path)
    if path.name.casefold() != other_path.name.casefold():
        return False
    return path.parent.samefile(other_path.parent) and (
        path.name == other_path.name or _is_case_insensitive(path.parent)
    )


def _is_case_insensitive(directory: Path) -> bool:
    with tempfile.NamedTemporaryFile(prefix=".heedful-", dir=directory) as probe:
        return (directory / Path(probe.name).name.upper()).exists()


def _get_status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _get_file_id(path: StrPath) -> FileId | None:
    with suppress(OSError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return None


def _get_stream_id(stream: IO[str] | None) -> FileId | None:
    """Identify the regular file that a standard stream is redirected to, if any."""
    with suppress(OSError, ValueError):  # the stream is closed, or has no descriptor
        if stream and stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
            return status.st_dev, status.st_ino
    return None
