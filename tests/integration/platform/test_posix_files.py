"""Ownership, syncing and deletion on Linux and macOS."""

import errno
import fcntl
import os
import stat
import sys

import pytest

from dsh_custodian.fs import files, trees
from dsh_custodian.home.roots import locate_home
from dsh_custodian.platform import filesystem
from dsh_custodian.processes.janitor import Janitor
from support import live
from support.homes import LEAD
from support.processes import NO_MINIMUM_AGE

OWNER_ID = 4321


@pytest.fixture
def get_owner(monkeypatch):
    """Run the test as root, and provide a function that returns the uid of a path.

    Without root privileges, root is simulated: `chown` records the new owner, and `stat` reports it.
    """
    if os.geteuid() == 0:
        return lambda path: path.lstat().st_uid
    uid_by_inode = {}
    real_stat = os.stat

    def chown(path, uid, gid, **_):
        uid_by_inode[real_stat(path).st_ino] = uid

    def stat_with_recorded_owner(path, **options):
        result = real_stat(path, **options)
        fields = [*result[:4], uid_by_inode.get(result.st_ino, result.st_uid), *result[5:]]
        return os.stat_result(fields, result.__reduce__()[1][1])

    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "chown", chown)
    monkeypatch.setattr(os, "fchown", chown)
    monkeypatch.setattr(os, "stat", stat_with_recorded_owner)
    monkeypatch.setattr(
        os, "lstat", lambda path, **options: stat_with_recorded_owner(path, follow_symlinks=False, **options)
    )
    return lambda path: os.lstat(path).st_uid


def chown_tree(root):
    for path in (root, *root.rglob("*")):
        os.chown(path, OWNER_ID, OWNER_ID, follow_symlinks=False)


def simulate_two_volumes(monkeypatch):
    """Make renames and hard links between `agent-manager` and the rest of the home fail with EXDEV."""

    def restrict_to_one_volume(move):
        def move_within_volume(source, target):
            if ("agent-manager" in str(source)) != ("agent-manager" in str(target)):
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            move(source, target)

        return move_within_volume

    monkeypatch.setattr(os, "replace", restrict_to_one_volume(os.replace))
    monkeypatch.setattr(os, "link", restrict_to_one_volume(os.link))


@pytest.mark.parametrize("volume_count", [1, 2])
def test_files_written_as_root_belong_to_the_home_owner(home, get_owner, monkeypatch, volume_count):
    (home.get_directory("peer") / "session.lock").unlink()
    chown_tree(home.root)
    if volume_count == 2:
        simulate_two_volumes(monkeypatch)

    def find_paths_with_wrong_owner():
        return [path for path in home.root.rglob("*") if get_owner(path) != OWNER_ID]

    home.remove("mate", "peer")
    assert find_paths_with_wrong_owner() == []
    home.run_json("restore", "--session", LEAD, "--target", "mate")
    home.run_json("delete", LEAD, "--yes")
    assert find_paths_with_wrong_owner() == []
    home.run_json("restore", "--session", LEAD)
    home.run_json("clean", "--trash", "--yes")
    janitor = Janitor(locate_home(str(home.root)), NO_MINIMUM_AGE, os.getpid())
    janitor.start()
    assert find_paths_with_wrong_owner() == []
    janitor.stop()


def test_bundle_installed_as_root_belongs_to_the_home_owner(empty_home, get_owner):
    live.prepare_profile(empty_home.root)
    chown_tree(empty_home.root)
    empty_home.run_json("install", "--profile", "sdk")
    assert [path for path in empty_home.root.rglob("*") if get_owner(path) != OWNER_ID] == []


def fail_directory_fsync(monkeypatch, error_number):
    real_fsync = os.fsync

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(error_number, os.strerror(error_number))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("error_number", [errno.EINVAL, errno.ENOTSUP])
def test_remove_completes_on_a_mount_without_directory_sync(home, monkeypatch, error_number):
    fail_directory_fsync(monkeypatch, error_number)
    home.remove("mate")
    assert "mate" not in home.list_agents()
    assert home.read_files("agent-manager/journal") == {}


def test_sync_directory_propagates_io_errors(tmp_path, monkeypatch):
    fail_directory_fsync(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        filesystem.sync_directory(tmp_path)


@pytest.mark.parametrize("error_number", [None, errno.ENOTSUP, errno.EIO])
def test_atomic_write_requests_a_full_sync_on_macos(tmp_path, monkeypatch, error_number):
    synced = []

    def record_full_sync(descriptor, command):
        assert command == fcntl.F_FULLFSYNC
        synced.append("directory" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file")
        if error_number:
            raise OSError(error_number, os.strerror(error_number))

    with monkeypatch.context() as macos:
        macos.setattr(sys, "platform", "darwin")
        macos.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        macos.setattr(fcntl, "fcntl", record_full_sync)
        if error_number == errno.EIO:
            with pytest.raises(OSError, match=os.strerror(errno.EIO)):
                files.write_atomically(tmp_path / "note", b"text")
        else:
            files.write_atomically(tmp_path / "note", b"text")
    assert synced == (["file"] if error_number == errno.EIO else ["file", "directory"])


def test_deleting_a_directory_keeps_the_targets_of_its_links(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "file").touch()
    (tmp_path / "deleted").mkdir()
    (tmp_path / "deleted" / "link").symlink_to(tmp_path / "kept")
    trees.delete_path(tmp_path / "deleted")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "kept"]
