"""File system quirks that can be simulated on every operating system."""

import io
import os

from dsh_custodian.fs import files
from dsh_custodian.home.roots import locate_home
from dsh_custodian.platform import filesystem
from dsh_custodian.state import journal

OLD_MTIME = 1_600_000_000


def test_rewritten_log_keeps_its_mtime_when_close_updates_mtime(home, monkeypatch):
    """Windows may update the modification time only when the handle is closed."""

    class TouchOnCloseWriter(io.BufferedWriter):
        def close(self):
            was_open = not self.closed
            super().close()
            if was_open:
                os.utime(self.name)

    create = files.create_file
    monkeypatch.setattr(files, "create_file", lambda path: TouchOnCloseWriter(create(path).detach()))
    os.utime(home.get_log_path(), (OLD_MTIME, OLD_MTIME))
    home.remove("peer")
    assert home.get_log_path().stat().st_mtime == OLD_MTIME


def test_directory_listing_ignores_file_manager_metadata(tmp_path):
    home = locate_home(str(tmp_path))
    files.make_directory(home.journals)
    for name in ("one.json", "._one.json", "._two.json", ".DS_Store", "desktop.ini"):
        (home.journals / name).touch()
    assert files.list_names(home.journals) == ["._two.json", "one.json"]
    assert journal.list_pending(home) == ["._two", "one"]


def test_is_same_file_distinguishes_directories_on_a_drive_without_inode_numbers(tmp_path, monkeypatch):
    real_stat = os.stat

    def stat_without_inode(path, **options):
        mode, _, *rest = real_stat(path, **options)
        return os.stat_result([mode, 0, *rest])

    (tmp_path / "one").mkdir()
    (tmp_path / "other").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat_without_inode)
        assert not filesystem.is_same_file(tmp_path / "one", tmp_path / "other")
        assert filesystem.is_same_file(tmp_path / "one", tmp_path / "other" / ".." / "one")
