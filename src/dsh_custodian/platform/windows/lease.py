"""The session lease on Windows: a semaphore that the host names after the path of the lease file.

A junction, a `subst` drive or a short name gives one directory several path aliases, and the host uses whichever alias
it was given. So this module finds the aliases that running hosts use, and acquires the semaphore of each.
"""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from dsh_custodian.platform import process_info
from dsh_custodian.platform.base import Process, UnreachableHostError
from dsh_custodian.platform.filesystem import is_same_file, strip_extended_prefix
from dsh_custodian.platform.windows import api, processes

assert sys.platform == "win32"

_WAIT_OBJECT_0 = 0
# One change acquires hundreds of leases. A host needs longer than this to start and open a conversation.
_ALIAS_CACHE_SECONDS = 1.0
_ENVIRONMENT_TIMEOUT_SECONDS = 3.0  # a process has no readable environment while it starts or exits
_POLL_INTERVAL_SECONDS = 0.05


class _CachedAliases(NamedTuple):
    sessions_root: str
    aliases: set[str]
    monotonic_time: float


_cached_aliases: _CachedAliases | None = None


def acquire_semaphores(lease_path: str) -> Callable[[], object] | None:
    """Acquire the semaphore of every alias of `lease_path`, and return the function that releases them all.

    Return None if one of them is already held. `lease_path` need not exist.
    """
    lease_path = strip_extended_prefix(lease_path)
    project_directory = os.path.dirname(os.path.dirname(lease_path))
    sessions_root = os.path.dirname(project_directory)
    relative_path = lease_path.removeprefix(sessions_root).lstrip("\\")
    names = {_get_semaphore_name(os.path.join(alias, relative_path)) for alias in get_root_aliases(sessions_root)}
    with ExitStack() as stack:
        for name in sorted(names):
            try:
                semaphore = api.create_semaphore(None, 1, 1, name)
            except PermissionError:  # an elevated host created it, and it exists only while it is held
                return None
            stack.callback(api.close_handle, semaphore)
            if api.wait_for_object(semaphore, 0) != _WAIT_OBJECT_0:
                return None
            stack.callback(api.release_semaphore, semaphore, 1, None)
        return stack.pop_all().close


def select_held_paths(lease_paths: Iterable[str]) -> list[str]:
    """Return those of `lease_paths` that are known to be held. Each free one is acquired for an instant."""
    held_paths = []
    with suppress(UnreachableHostError):
        for path in lease_paths:
            if release := acquire_semaphores(path):
                release()
            else:
                held_paths.append(path)
    return held_paths


def _get_semaphore_name(lease_path: str) -> str:
    # Node encodes a lone surrogate as U+FFFD.
    well_formed_path = lease_path.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    digest = hashlib.sha256(well_formed_path.lower().encode()).hexdigest()
    return f"Local\\dsh-session-lock-{digest}"


def get_root_aliases(sessions_root: str) -> set[str]:
    """Return the paths by which hosts may refer to `sessions_root`. The result is cached briefly.

    Raises `UnreachableHostError` if a running host might ignore a lease under all of these paths.
    """
    global _cached_aliases
    cached = _cached_aliases
    if (
        cached is None
        or cached.sessions_root != sessions_root
        or time.monotonic() - cached.monotonic_time > _ALIAS_CACHE_SECONDS
    ):
        cached = _cached_aliases = _CachedAliases(sessions_root, _find_root_aliases(sessions_root), time.monotonic())
    return cached.aliases


def _find_root_aliases(sessions_root: str) -> set[str]:
    aliases = {sessions_root, os.path.realpath(sessions_root)}
    # Cover a host that starts, with our DSH_HOME or with the default, while we hold the lease.
    for home in (os.environ.get("DSH_HOME", "").strip(), "~/.dsh"):
        if home and (alias := _find_alias_in_home(os.path.abspath(os.path.expanduser(home)), sessions_root)):
            aliases.add(alias)

    logon_sessions = processes.read_logon_sessions()
    own_logon_session = logon_sessions[os.getpid()]
    for host in filter(process_info.may_be_host, processes.list_processes()):
        shares_logon_session = logon_sessions.get(host.pid, own_logon_session) == own_logon_session
        host_home = _wait_for_host_home(host, shares_logon_session)
        if host_home is None:
            continue
        alias = _find_alias_in_home(host_home, sessions_root)
        if alias is None and not os.path.exists(host_home):
            # An elevated terminal does not see the user's `subst` and network drives, so this may still be our home.
            alias = os.path.join(host_home, "sessions")
        if alias is None:
            continue
        if not shares_logon_session:
            # Each logon session has its own namespace for semaphores.
            raise UnreachableHostError(host.pid, in_other_logon_session=True)
        aliases.add(alias)
    return aliases


def _find_alias_in_home(home: str, sessions_root: str) -> str | None:
    """Return the path of `sessions_root` for a host whose home is `home`, or None if it lies outside that home."""
    default_root = os.path.join(home, "sessions")
    if is_same_file(default_root, sessions_root):
        return default_root
    for path in (Path(sessions_root), Path(os.path.realpath(sessions_root))):
        for ancestor in path.parents:
            if is_same_file(home, ancestor):
                return os.path.join(home, path.relative_to(ancestor))
    return None


def _wait_for_host_home(host: Process, shares_logon_session: bool) -> str | None:
    """Return the home of `host`, or None if `host` has exited or belongs to another user.

    Raises `UnreachableHostError` if its environment stays unreadable.
    """
    deadline = time.monotonic() + _ENVIRONMENT_TIMEOUT_SECONDS
    while (home := process_info.read_host_home(host)) is None:
        has_exited = host.key not in {process.key for process in processes.list_processes()}
        # An elevated host may hide even its user, so any host in our logon session counts as ours.
        if has_exited or not (shares_logon_session or processes.is_owned_by_current_user(host)):
            return None
        if time.monotonic() > deadline:
            raise UnreachableHostError(host.pid, in_other_logon_session=False)
        time.sleep(_POLL_INTERVAL_SECONDS)
    return home
