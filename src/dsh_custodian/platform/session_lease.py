"""Acquires the host's write lease on a session.

On Linux and macOS the lease is a lock on a file in the session's directory. On Windows it is a named semaphore.
"""

import os
import sys
from collections.abc import Callable, Collection, Sequence

from dsh_custodian.platform import process_info
from dsh_custodian.platform.base import DescriptorLimitError, Process
from dsh_custodian.platform.filesystem import LockFile

if sys.platform == "win32":
    from dsh_custodian.platform.windows import lease as windows_lease
else:
    import resource

_NON_LEASE_DESCRIPTOR_COUNT = 64


def acquire_lease(lease_path: str, current_path: str) -> Callable[[], object] | None:
    """Acquire a session's lease and return the function that releases it. Return None if it is already held.

    `lease_path` is the lease file's path while the session is where the host expects it. `current_path` is where that
    file is now, and differs once the session's directory has been moved. A semaphore is named after the first, whereas
    a file lock moves with its file.

    Raises `UnreachableHostError` on Windows if a running host might ignore the lease.
    """
    if sys.platform == "win32":
        return windows_lease.acquire_semaphores(lease_path)
    return _acquire_file_lock(current_path)


def _acquire_file_lock(path: str) -> Callable[[], object] | None:
    while True:
        lock_file = LockFile(path)
        try:
            is_acquired = lock_file.try_lock()
            if is_acquired and os.path.samestat(os.fstat(lock_file.fileno()), os.stat(path)):
                return lock_file.close
        except OSError:
            lock_file.close()
            raise
        lock_file.close()
        if not is_acquired:
            return None
        # The file was replaced between opening and locking, so lock its replacement.


def may_be_held(lease_path: str) -> bool:
    """Return False if the lease is certainly free. On Windows no file shows that, so the result is always True."""
    return sys.platform == "win32" or os.path.exists(lease_path)


def find_holders(lease_paths: Collection[str], hosts: Sequence[Process]) -> dict[str, list[Process]]:
    """Return, for each of `lease_paths` that is held, those of `hosts` that may be its holder.

    The holder of a file lock has that file open. A semaphore has no owner, so on Windows every host is a candidate.
    """
    if sys.platform == "win32":
        return {path: list(hosts) for path in windows_lease.select_held_paths(lease_paths)}
    hosts_by_path = {path: host for host in hosts for path in process_info.read_open_paths(host)}
    holders = {path: hosts_by_path.get(os.path.realpath(path)) for path in lease_paths}
    return {path: [host] for path, host in holders.items() if host}


def ensure_descriptor_limit(lease_count: int) -> None:
    """Raise the limit on open files so that `lease_count` leases can be held at once, or raise `DescriptorLimitError`.

    Each lease keeps a file open. Windows allows enough handles without this.
    """
    if sys.platform != "win32":
        required_count = lease_count + _NON_LEASE_DESCRIPTOR_COUNT
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft_limit == resource.RLIM_INFINITY or soft_limit >= required_count:
            return
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (required_count, hard_limit))
        except (ValueError, OSError):
            raise DescriptorLimitError(required_count, hard_limit) from None
