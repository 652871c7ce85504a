"""Atomic output, and the validation of output paths."""

import bz2
import gzip
import lzma
import os
import sys
from compression import zstd

import pytest

from heedful.errors import HeedfulError, UsageError
from heedful.text.files import open_atomic_output, outputs, validate_output_paths, write_lines

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing an owner requires root")


@pytest.mark.parametrize("template", ["/dev/fd/{}", "/proc/self/fd/{}"])
@pytest.mark.parametrize("use_symlink", [False, True])
def test_descriptor_output_appends(write_file, tmp_path, template, use_symlink):
    log_path = write_file("log", ["earlier"])
    with log_path.open("a") as log_file:
        path = template.format(log_file.fileno())
        if not os.path.lexists(path):
            pytest.skip("there is no /proc")
        if use_symlink:
            (tmp_path / "link").symlink_to(path)
            path = tmp_path / "link"
        validate_output_paths([path], [])
        write_lines(path, ["output"])
        log_file.write("later\n")
        with pytest.raises(UsageError, match="redirected to an input"):
            validate_output_paths([path], [log_path])
    assert log_path.read_text() == "earlier\noutput\nlater\n"


def test_dev_stdout_keeps_earlier_output(capfd):
    os.write(1, b"earlier\n")
    write_lines("/dev/stdout", ["output"])
    assert capfd.readouterr().out == "earlier\noutput\n"


def test_redirected_streams_are_compared_with_files(write_file, monkeypatch):
    path = write_file("corpus", ["a ||| b"])
    with path.open() as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", file)
        with pytest.raises(UsageError, match="also an input"):
            validate_output_paths([path], ["-"])
    with path.open("a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        with pytest.raises(UsageError, match="standard output is redirected to an input"):
            validate_output_paths([None], [path])
        with pytest.raises(UsageError, match="also receives redirected output"):
            validate_output_paths([None, path], [])


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_another_name_of_an_input_or_output_is_refused(write_file, tmp_path, create_link):
    path, alias = write_file("corpus", ["a"]), tmp_path / "alias"
    create_link(path, alias)
    for output_paths, input_paths in ([alias], [path]), ([alias, path], []), ([path], [tmp_path]):
        with pytest.raises(UsageError, match="also an input or another output"):
            validate_output_paths(output_paths, input_paths)
    validate_output_paths([tmp_path / "new", "/dev/null", "/dev/null"], [tmp_path, "/dev/null"])


def test_new_outputs_that_differ_in_case_follow_the_file_system(write_file, tmp_path, monkeypatch):
    write_file("probe", [])
    assert outputs._is_case_insensitive(tmp_path) == (tmp_path / "PROBE").exists()
    paths = [tmp_path / "kept", tmp_path / "KEPT"]
    monkeypatch.setattr(outputs, "_is_case_insensitive", lambda directory: False)
    validate_output_paths(paths, [])
    monkeypatch.setattr(outputs, "_is_case_insensitive", lambda directory: True)
    with pytest.raises(UsageError, match="another output"):
        validate_output_paths(paths, [])


@requires_root
@pytest.mark.parametrize("can_change_owner", [True, False])
def test_existing_file_keeps_owner_group_and_mode(write_file, monkeypatch, can_change_owner):
    path = write_file("shared", ["a longer previous content"])
    os.chown(path, 1234, 5678)
    path.chmod(0o660)

    def deny_chown(*arguments):
        raise PermissionError

    if not can_change_owner:
        monkeypatch.setattr(os, "chown", deny_chown)
    write_lines(path, ["new"])
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o660)
    assert (path.read_text(), list(path.parent.iterdir())) == ("new\n", [path])


def test_symbolic_link_is_written_through(write_file, tmp_path):
    path = write_file("file", ["old"])
    path.chmod(0o640)
    (tmp_path / "link").symlink_to("file")
    write_lines(tmp_path / "link", ["new"])
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new\n", 0o640)


def test_long_file_names(tmp_path):
    write_lines(tmp_path / ("n" * 255), ["a"])
    assert (tmp_path / ("n" * 255)).read_text() == "a\n"
    with pytest.raises(HeedfulError, match="cannot write"):
        validate_output_paths([tmp_path / ("n" * 256)], [])


@pytest.mark.parametrize(
    ("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".XZ", lzma), (".zst", zstd)]
)
def test_output_is_compressed_by_suffix(tmp_path, suffix, module):
    write_lines(tmp_path / f"a{suffix}", ["é"])
    content = (tmp_path / f"a{suffix}").read_bytes()
    assert module.decompress(content).decode() == "é\n"
    if module is gzip:
        assert content[3:8] == bytes(5)  # RFC 1952: no FNAME flag, and MTIME 0


@pytest.mark.parametrize("name", ["a.zip", "a.7z", "a.tar.gz", "a.lz4"])
def test_unwritable_compression_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match=r"use \.gz"):
        validate_output_paths([tmp_path / name], [])
    with pytest.raises(UsageError, match=r"use \.gz"):
        write_lines(tmp_path / name, [])
    assert not list(tmp_path.iterdir())


def test_complete_content_is_synced_before_the_rename(write_file, monkeypatch):
    path = write_file("a.gz", b"old")
    observations = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: observations.append((os.fstat(fd).st_size, path.read_bytes()))
    )
    write_lines(path, ["new"])
    assert observations[0] == (path.stat().st_size, b"old")
    assert observations[1][1] == path.read_bytes()


@pytest.mark.parametrize("name", ["a", "a.gz"])
def test_interrupt_keeps_the_old_file_and_no_temporary_file(write_file, tmp_path, name):
    path = write_file(name, b"old")
    with pytest.raises(KeyboardInterrupt), open_atomic_output(path) as stream:
        stream.write(b"partial")
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
