"""Portable file operations: long paths, permissions and ownership, syncing, deletion, file locks and socket files."""

import errno
import io
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

SCRIPT_SUFFIX = ".cmd" if sys.platform == "win32" else ""  # lets a shell run a script by its bare name
ABSOLUTE_PATH_PREFIX_PATTERN = r"[A-Za-z]:[\\/]" if sys.platform == "win32" else "/"

_LONG_DIRECTORY_LENGTH = 130  # characters
_EXTENDED_PREFIX = "\\\\?\\"
_EXTENDED_UNC_PREFIX = "\\\\?\\UNC\\"
_UNC_PREFIX = "\\\\"
_RETRY_TIMEOUT_SECONDS = 2.0
_RETRY_INTERVAL_SECONDS = 0.02
# The errors with which a file system, such as a network mount, reports that it does not support a kind of sync.
_SYNC_UNSUPPORTED_ERRNOS = {errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.ENOTTY, errno.EBADF}


def to_extended_path(path: str) -> str:
    """Return `path` in Windows' extended-length form, which lifts the limit of 260 characters for it and below it.

    Other systems get `path` unchanged.
    """
    if sys.platform != "win32" or path.startswith(_EXTENDED_PREFIX):
        return path
    path = os.path.abspath(path)  # Windows does not normalize an extended-length path
    if path.startswith(_UNC_PREFIX):
        return _EXTENDED_UNC_PREFIX + path.removeprefix(_UNC_PREFIX)
    return _EXTENDED_PREFIX + path


def to_extended_path_if_long(directory: str) -> str:
    """Apply `to_extended_path` to the absolute path `directory` if paths below it might exceed Windows' limit.

    A short path is returned unchanged, because users read these paths in messages. Call `to_extended_path` instead
    where the paths below `directory` can have any length.
    """
    if len(directory) < _LONG_DIRECTORY_LENGTH:
        return directory
    return to_extended_path(directory)


def strip_extended_prefix(path: str) -> str:
    """Return `path` in its ordinary form. This reverses `to_extended_path`."""
    if sys.platform != "win32":
        return path
    if path.startswith(_EXTENDED_UNC_PREFIX):
        return _UNC_PREFIX + path.removeprefix(_EXTENDED_UNC_PREFIX)
    return path.removeprefix(_EXTENDED_PREFIX)


def is_same_file(first_path: Path | str, second_path: Path | str) -> bool:
    """Return whether both paths resolve to one file or directory, regardless of letter case, links and short names."""
    try:
        if os.path.normcase(os.path.realpath(first_path)) == os.path.normcase(os.path.realpath(second_path)):
            return True
        first_stat = os.stat(first_path)
        # Some network and virtual drives report inode number 0 for every file.
        return first_stat.st_ino != 0 and os.path.samestat(first_stat, os.stat(second_path))
    except (OSError, ValueError):
        return False


def create_private_directory(path: Path) -> None:
    """Create the directory `path` so that the owner of its parent can use it, whichever user this process runs as."""
    if sys.platform == "win32":
        # Inherit the parent's permissions, as the host's directories do. With mode 0o700, Python 3.12.4 and later
        # would grant access only to the directory's owner, which in an elevated terminal is Administrators.
        os.mkdir(path)
    else:
        os.mkdir(path, 0o700)
        if _is_root():
            copy_ownership(path, os.stat(path.parent))


def open_private(path: Path | str, flags: int) -> int:
    """Open `path` and return its descriptor, for use as the `opener` of `open`.

    A newly created file is accessible only to the owner of its directory, whichever user this process runs as.
    """
    if sys.platform == "win32":
        return os.open(path, flags)
    flags |= os.O_NOFOLLOW
    is_created_by_root = _is_root() and not os.path.lexists(path)
    descriptor = os.open(path, flags, 0o600)
    if is_created_by_root:
        with suppress(OSError):  # for the reasons given in `copy_ownership`
            parent_stat = os.stat(Path(path).parent)
            os.fchown(descriptor, parent_stat.st_uid, parent_stat.st_gid)
    return descriptor


def has_group_or_other_permissions(path: Path) -> bool:
    """Return whether the POSIX mode of `path` grants anything to its group or to others. False on Windows."""
    return sys.platform != "win32" and bool(path.stat().st_mode & 0o077)


def copy_ownership(path: Path, reference_stat: os.stat_result) -> None:
    """Set the uid and gid of `path` from `reference_stat` when running as root, so the home's owner can read it."""
    if sys.platform != "win32" and _is_root():
        with suppress(OSError):  # some file systems have no ownership, and some deny root its privileges
            os.chown(path, reference_stat.st_uid, reference_stat.st_gid, follow_symlinks=False)


def get_change_time_ns(status: os.stat_result) -> int:
    """Return the change time, or on Windows the creation time: there `stat` and `fstat` disagree on `st_ctime`."""
    if sys.platform == "win32":
        return status.st_birthtime_ns
    return status.st_ctime_ns


def _is_root() -> bool:
    return sys.platform != "win32" and os.geteuid() == 0


def sync_file(descriptor: int) -> None:
    """Flush the file behind `descriptor` to permanent storage."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        # On macOS, `fsync` leaves the data in the drive's cache, where a power failure loses it.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _SYNC_UNSUPPORTED_ERRNOS:
                raise


def sync_directory(path: Path) -> None:
    """Flush the entries of the directory `path` to permanent storage.

    This does nothing on Windows and on some network mounts, which cannot sync a directory.
    """
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_file(descriptor)
    except OSError as error:
        if error.errno not in _SYNC_UNSUPPORTED_ERRNOS:
            raise
    finally:
        os.close(descriptor)


def retry_if_locked(action: Callable[[], object]) -> None:
    """Call `action`. On Windows, retry for up to two seconds while it fails because a file is in use.

    A reader or a virus scanner briefly blocks renames and deletions there.
    """
    deadline = time.monotonic() + _RETRY_TIMEOUT_SECONDS
    while True:
        try:
            action()
            return
        except OSError as error:
            # A deleted file keeps its name until the last reader closes it, so its directory gives ENOTEMPTY.
            is_transient = isinstance(error, PermissionError) or error.errno == errno.ENOTEMPTY
            if sys.platform != "win32" or not is_transient or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_INTERVAL_SECONDS)


def remove_file(path: Path | str) -> None:
    """Delete the file `path`, even if it is read-only.

    The host's attachments are read-only, and Windows refuses to delete such a file until the attribute is cleared.
    """
    try:
        os.unlink(path)
    except PermissionError:
        if sys.platform != "win32" or is_link(os.lstat(path)):
            raise
        os.chmod(path, stat.S_IWRITE)
        os.unlink(path)


def remove_tree(path: Path) -> None:
    """Delete a file, a link, or a directory with its contents. Links are never followed."""
    path_stat = path.lstat()
    if is_link(path_stat) or not stat.S_ISDIR(path_stat.st_mode):
        remove_file(path)
    elif sys.platform == "win32":
        # `shutil.rmtree` would fail at the first read-only file.
        for name in os.listdir(path):
            remove_tree(path / name)
        if not path_stat.st_mode & stat.S_IWRITE:
            os.chmod(path, stat.S_IWRITE)
        os.rmdir(path)
    else:
        shutil.rmtree(path)


def publish_exclusively(staged_path: Path, target_path: Path) -> None:
    """Make the complete file `staged_path` appear at `target_path`, or raise `FileExistsError` if that exists.

    `staged_path` may still exist afterwards.
    """
    if sys.platform == "win32":
        os.rename(staged_path, target_path)
    else:
        os.link(staged_path, target_path)


def is_link(lstat_result: os.stat_result) -> bool:
    """Return whether `lstat_result` describes a symbolic link or a Windows junction."""
    if sys.platform == "win32" and lstat_result.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return stat.S_ISLNK(lstat_result.st_mode)


def is_link_entry(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` is a symbolic link or a Windows junction, from the data that `os.scandir` has cached."""
    if sys.platform == "win32":
        return is_link(entry.stat(follow_symlinks=False))
    return entry.is_symlink()


class LockFile(io.FileIO):
    """A file that carries a kernel lock. Closing the file releases the lock, and so does the exit of the process."""

    _is_locked = False

    def __init__(self, path: Path | str) -> None:
        # Locking needs no write access, so a process with read-only access can still test whether a holder is alive.
        super().__init__(open_private(path, os.O_RDONLY | os.O_CREAT))

    def try_lock(self) -> bool:
        """Try to acquire the exclusive lock without blocking, and return whether this object holds it."""
        if sys.platform == "win32":
            with suppress(OSError):  # EACCES on Windows, but no errno at all under Wine
                msvcrt.locking(self.fileno(), msvcrt.LK_NBLCK, 1)
                self._is_locked = True
        else:
            with suppress(BlockingIOError):
                fcntl.flock(self.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._is_locked = True
        return self._is_locked

    def close(self) -> None:
        if sys.platform == "win32" and self._is_locked:
            # Unlock explicitly, because Windows may delay releasing the locks of a closed file.
            with suppress(OSError):
                msvcrt.locking(self.fileno(), msvcrt.LK_UNLCK, 1)
        self._is_locked = False
        super().close()


class SocketAddress(NamedTuple):
    name: str  # in the form that `multiprocessing.connection` takes
    directory: str | None  # created to hold the socket; None for a named pipe


def create_socket_address() -> SocketAddress:
    """Return a random address: a named pipe on Windows, and elsewhere a socket path in a new private directory."""
    if sys.platform == "win32":
        return SocketAddress(rf"\\.\pipe\dsh-custodian-{os.urandom(16).hex()}", None)
    # A path under the home or under a long TMPDIR could exceed the maximum length of a socket address.
    directory = f"/tmp/dsh-custodian-{os.urandom(8).hex()}"
    os.mkdir(directory, 0o700)
    return SocketAddress(f"{directory}/worker", directory)
