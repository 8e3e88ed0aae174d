"""Private and durable writes, directory listings, file fingerprints and file locks.

A synced file survives a power failure. Windows and some network mounts cannot sync a directory, so there a rename is
only as durable as the file system makes it.
"""

import os
import stat
from pathlib import Path
from typing import BinaryIO, NamedTuple

from dsh_custodian.platform import filesystem

STAGED_SUFFIX = ".custodian-stage"
# Holds what is partly copied or partly deleted. The host does not look below this level.
TRANSIT_DIRECTORY = ".custodian-transit"

_FILE_MANAGER_METADATA = {".DS_Store", "desktop.ini", "Thumbs.db"}
_APPLE_DOUBLE_PREFIX = "._"  # on a non-Apple volume, macOS stores the attributes of NAME in ._NAME


class Fingerprint(NamedTuple):
    """The identity and version of a file. It changes when the file is appended to, replaced or given a hard link.

    The change time is included because a log rewrite keeps the modification time, may keep the size, and may reuse
    the inode number.
    """

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int
    link_count: int


def get_fingerprint(status: os.stat_result) -> Fingerprint:
    changed_ns = filesystem.get_change_time_ns(status)
    return Fingerprint(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed_ns, status.st_nlink)


def read_fingerprint(path: Path | str) -> Fingerprint | None:
    """Return the fingerprint of a file or directory, or None if it does not exist."""
    try:
        return get_fingerprint(os.stat(path))
    except FileNotFoundError:
        return None


def make_directory(path: Path) -> None:
    """Create a private directory and its parents. Use it for everything in a home, since it sets the ownership."""
    if path.is_dir():
        return
    if path.parent != path:  # on Windows the drive itself may not exist
        make_directory(path.parent)
    try:
        filesystem.create_private_directory(path)
    except FileExistsError:
        if not path.is_dir():
            raise
    filesystem.sync_directory(path.parent)


def create_file(path: Path) -> BinaryIO:
    """Open a new file that only its owner can read. An existing file or link is unlinked, never written through."""
    remove_file(path)
    return open(path, "xb", opener=filesystem.open_private)


def remove_file(path: Path) -> None:
    """Remove one file or link if it exists."""
    try:
        filesystem.retry_if_locked(lambda: filesystem.remove_file(path))
    except FileNotFoundError:
        return


def copy_attributes(reference_stat: os.stat_result, path: Path) -> None:
    """Set the owner, mode and times of `path`. The file must be closed, since Windows may set its time on closing."""
    filesystem.copy_ownership(path, reference_stat)
    filesystem.retry_if_locked(lambda: os.utime(path, ns=(reference_stat.st_atime_ns, reference_stat.st_mtime_ns)))
    os.chmod(path, stat.S_IMODE(reference_stat.st_mode))


def sync_file(file: BinaryIO) -> None:
    file.flush()
    filesystem.sync_file(file.fileno())


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` over `target`, and sync the directory."""
    filesystem.retry_if_locked(lambda: os.replace(source, target))
    filesystem.sync_directory(target.parent)


def get_staged_path(path: Path) -> Path:
    """Return the temporary name under which the next content of `path` is written. The host ignores such files."""
    return path.with_name(path.name + STAGED_SUFFIX)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the content of `path`, so that a reader or a crash sees either the old or the new content."""
    make_directory(path.parent)
    staged_path = get_staged_path(path)
    try:
        with create_file(staged_path) as file:
            file.write(data)
            sync_file(file)
        replace_file(staged_path, path)
    except BaseException:
        staged_path.unlink(missing_ok=True)
        raise


def is_link_path(path: Path | str) -> bool:
    """Return whether `path` is a symbolic link or a junction. False if it does not exist."""
    return os.path.lexists(path) and filesystem.is_link(os.lstat(path))


def list_names(directory: Path | str) -> list[str]:
    """Return the sorted names in `directory`, without the metadata files of Finder and Explorer.

    A directory that does not exist is empty. One that cannot be read raises `OSError`.
    """
    try:
        names = set(os.listdir(directory))
    except FileNotFoundError:
        return []
    apple_double_names = {_APPLE_DOUBLE_PREFIX + name for name in names}
    return sorted(names - apple_double_names - _FILE_MANAGER_METADATA)


def list_directory_names(directory: Path | str) -> list[str]:
    """Return the sorted names of the subdirectories of `directory`, without links and the transit directory."""
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry in entries if not filesystem.is_link_entry(entry) and entry.is_dir()]
    except FileNotFoundError:
        return []
    return sorted(name for name in names if name != TRANSIT_DIRECTORY)


def list_directories(directory: Path) -> list[Path]:
    return [directory / name for name in list_directory_names(directory)]


def try_lock(path: Path | str) -> BinaryIO | None:
    """Take a kernel lock on `path`, creating the file if needed. Return None if it is already locked.

    Closing the returned file releases the lock, and so does the end of the process.
    """
    file = filesystem.LockFile(path)
    try:
        if file.try_lock():
            return file
    except OSError:
        file.close()
        raise
    file.close()
    return None


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    lock = try_lock(path)
    if lock:
        lock.close()
    return lock is None
