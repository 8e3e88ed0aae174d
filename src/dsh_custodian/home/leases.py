"""The host's own write lease on a session. While we hold it, no host can open that session for writing."""

import os
from collections.abc import Callable, Collection, Sequence

from dsh_custodian.errors import CustodianError
from dsh_custodian.logs.header import LEASE_FILE_NAME
from dsh_custodian.platform import session_lease
from dsh_custodian.platform.base import DescriptorLimitError, Process, UnreachableHostError

type ReleaseLease = Callable[[], object]


def try_acquire_lease(directory: str, current_directory: str) -> ReleaseLease | None:
    """Acquire the lease of the session that belongs in `directory` and is now in `current_directory`.

    Return the function that releases it, or None if another process holds it.
    """
    try:
        return session_lease.acquire_lease(
            os.path.join(directory, LEASE_FILE_NAME), os.path.join(current_directory, LEASE_FILE_NAME)
        )
    except UnreachableHostError as error:
        if error.in_other_logon_session:
            raise CustodianError("host-out-of-reach", "files.host-out-of-reach.other-logon", pid=error.pid) from None
        raise CustodianError("host-out-of-reach", "files.host-out-of-reach.unreadable", pid=error.pid) from None


def require_lease_capacity(lease_count: int) -> None:
    """Raise the limit of open files so that `lease_count` leases can be held at once, or refuse."""
    try:
        session_lease.ensure_descriptor_limit(lease_count)
    except DescriptorLimitError as error:
        raise CustodianError(
            "descriptor-limit", "home.descriptor-limit", needed=error.required_count, limit=error.hard_limit
        ) from None


def find_holders(directories: Collection[str], hosts: Sequence[Process]) -> dict[str, list[Process]]:
    """Return, for each of `directories` whose lease is held, those of `hosts` that may be its holder."""
    lease_paths = {os.path.join(directory, LEASE_FILE_NAME): directory for directory in directories}
    return {lease_paths[path]: holders for path, holders in session_lease.find_holders(lease_paths, hosts).items()}


def is_lease_held(directory: str) -> bool:
    """Return whether another process holds the lease, or may hold it.

    The test takes the lease for an instant, which fails a host that opens the session just then. Call it sparingly.
    """
    path = os.path.join(directory, LEASE_FILE_NAME)
    if not session_lease.may_be_held(path):
        return False
    try:
        release = session_lease.acquire_lease(path, path)
    except UnreachableHostError:
        return True
    if release:
        release()
    return release is None
