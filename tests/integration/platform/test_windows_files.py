"""Permissions, long paths, deletion and memory figures on Windows."""

import ctypes
import errno
import os
import stat
from pathlib import Path

import pytest

from dsh_custodian.fs import files, trees
from dsh_custodian.platform import filesystem
from dsh_custodian.platform.windows import api, processes
from support import live
from support.homes import LEAD


def test_created_directories_inherit_their_permissions(home, monkeypatch):
    """With mode 0o700, Python grants access only to the owner, which in an elevated terminal is Administrators."""
    modes = set()
    mkdir = os.mkdir

    def record_mode(path, mode=0o777, **options):
        modes.add(mode)
        mkdir(path, mode, **options)

    live.prepare_profile(home.root)
    monkeypatch.setattr(os, "mkdir", record_mode)
    home.run_json("install", "--profile", "sdk")
    home.remove("mate")
    home.run_json("restore", "--session", LEAD, "--target", "mate")
    home.remove("peer", flags=["--purge", "--yes"])
    assert modes == {0o777}


def test_read_only_files_and_long_paths_are_measured_and_deleted(tmp_path):
    directory = tmp_path / "attachments" / ("a" * 64) / ("b" * 64)
    attachment = filesystem.to_extended_path(str(directory / ("c" * 200)))
    os.makedirs(os.path.dirname(attachment))
    for path in (attachment, tmp_path / "single"):
        with open(path, "wb") as file:
            file.write(b"12345")
        os.chmod(path, stat.S_IREAD)
    assert trees.compute_size(tmp_path) == 10
    trees.delete_path(tmp_path / "attachments")
    trees.delete_path(tmp_path / "single")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("path", [r"C:\home\sessions", r"\\server\share\sessions"])
def test_strip_extended_prefix_reverses_to_extended_path(path):
    assert filesystem.to_extended_path(path).startswith("\\\\?\\")
    assert filesystem.strip_extended_prefix(filesystem.to_extended_path(path)) == path


def test_delete_retries_while_a_reader_keeps_the_directory_non_empty(tmp_path, monkeypatch):
    pending_errors = [OSError(errno.ENOTEMPTY, "The directory is not empty")] * 3
    rmdir = os.rmdir

    def rmdir_after_errors(path):
        if pending_errors and str(path).endswith(".gone"):
            raise pending_errors.pop()
        rmdir(path)

    (tmp_path / "directory").mkdir()
    monkeypatch.setattr(os, "rmdir", rmdir_after_errors)
    trees.delete_path(tmp_path / "directory")
    assert (pending_errors, os.listdir(tmp_path)) == ([], [])


def test_creating_a_directory_on_a_missing_drive_raises_file_not_found():
    missing = next(drive for drive in ("Q:\\", "R:\\", "S:\\") if not os.path.exists(drive))
    with pytest.raises(FileNotFoundError):
        files.make_directory(Path(missing, "home"))


def test_process_memory_is_the_private_working_set(monkeypatch):
    """Wine does not report it, so the test writes it into the kernel's list at the offset that Windows uses."""
    read_system_information = api.read_system_information

    def read_with_private_pages(information_class):
        buffer, offset = read_system_information(information_class), 0
        while True:
            ctypes.c_int64.from_buffer(buffer, offset + 8).value = 12_288
            next_entry_offset = ctypes.c_uint32.from_buffer(buffer, offset).value
            if not next_entry_offset:
                return buffer
            offset += next_entry_offset

    monkeypatch.setattr(api, "read_system_information", read_with_private_pages)
    assert {process.memory_bytes for process in processes.list_processes()} == {12_288}
