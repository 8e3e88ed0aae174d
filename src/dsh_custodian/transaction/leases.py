"""Excluding other writers: the home's writer lock, and the lease of every session that a change touches."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import BinaryIO, Self

from dsh_custodian.errors import CustodianError, is_disk_full
from dsh_custodian.fs import files
from dsh_custodian.home import leases
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.state import hosts
from dsh_custodian.state.journal import Change
from dsh_custodian.transaction.host import Host, Residents, get_required_capabilities, require_capabilities

_WRITER_LOCK_NAME = "writer.lock"
_WRITER_TIMEOUT_SECONDS = 120.0
_UNLOAD_TIMEOUT_SECONDS = 2.0  # a host releases a lease shortly after it has unloaded the session
_POLL_SECONDS = 0.01


@contextmanager
def hold_writer_lock(home: Home) -> Iterator[None]:
    """Exclude every other writer of this product from `home`."""
    with _acquire_writer_lock(home) or nullcontext():
        yield


def is_writer_active(home: Home) -> bool:
    return files.is_locked(home.state / _WRITER_LOCK_NAME)


def _acquire_writer_lock(home: Home) -> BinaryIO | None:
    """Return the lock, or None if the disk is too full to create its file. Deleting must still work then."""
    path = home.state / _WRITER_LOCK_NAME
    deadline = time.monotonic() + _WRITER_TIMEOUT_SECONDS
    try:
        files.make_directory(home.state)
        while not (lock := files.try_lock(path)):
            if time.monotonic() > deadline:
                raise CustodianError("busy", "transaction.busy", seconds=_WRITER_TIMEOUT_SECONDS)
            time.sleep(_POLL_SECONDS)
    except OSError as error:
        if is_disk_full(error) and not path.exists():
            return None
        raise
    return lock


class LeaseSet:
    """The leases of one transaction. They are released when the `with` block ends."""

    def __init__(self, host: Host) -> None:
        self.live_ids: set[str] = set()  # resident sessions whose log the connected host swaps for us
        self.has_stopped_sessions = False
        self._host = host
        self._releases: dict[str, leases.ReleaseLease | None] = {}  # by directory; a missing one needs no lease

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        for release in filter(None, self._releases.values()):
            release()

    def acquire(
        self, index: SessionIndex, residents: Residents, change: Change, agents_to_stop: Mapping[str, str]
    ) -> bool:
        """Acquire the lease of every session that `change` touches, and stop `agents_to_stop` (id to parent id).

        Return True if there was nothing left to acquire or stop. Otherwise time has passed, and the caller plans again.
        """
        require_capabilities(self._host, get_required_capabilities(change, agents_to_stop, residents))
        exclusive = [(session_id, str(directory)) for session_id, directory in change.exclusive_sessions]
        shared = [(id, index.directories[id]) for id in change.shared_ids if id in index.directories]
        missing = [(id, directory) for id, directory in shared + exclusive if directory not in self._releases]
        leases.require_lease_capacity(len(self._releases) + len(missing))

        # Leases come first, so that a refusal leaves everything running.
        current_directories = {str(target): str(source) for source, target in change.moves_before_commit}
        unloaded = [(session_id, directory) for session_id, directory in missing if session_id not in residents]
        for session_id, directory in unloaded:
            if not self._acquire_lease(index.home, change, session_id, directory, current_directories.get(directory)):
                return False

        if self._unload_sessions(residents, change, agents_to_stop):
            return False
        if loaded_id := next((session_id for session_id, _ in exclusive if session_id in residents), None):
            raise CustodianError("session-open", "transaction.session-open.loaded", session=loaded_id)

        live_ids = {session_id for session_id in change.logs if session_id in residents}
        new_live_ids, self.live_ids = live_ids - self.live_ids, live_ids
        for session_id in new_live_ids:
            self._host.prepare_swap(session_id)
        return not unloaded and not new_live_ids

    def _unload_sessions(self, residents: Residents, change: Change, agents_to_stop: Mapping[str, str]) -> bool:
        """Stop the resident agents, and close the resident conversations. Return whether there was any.

        A conversation is closed if `change` deletes it, or if it is its own parent in `agents_to_stop`.
        """
        resident_agents = {id: parent_id for id, parent_id in agents_to_stop.items() if id in residents}
        conversation_ids = {id for id, parent_id in resident_agents.items() if id == parent_id}
        if change.conversation_id in change.removed_ids and change.conversation_id in residents:
            conversation_ids.add(change.conversation_id)
        if subagents := {id: parent_id for id, parent_id in resident_agents.items() if id != parent_id}:
            self._host.stop_agents(subagents)
        for conversation_id in conversation_ids:
            self._host.close_conversation(conversation_id)
        self.has_stopped_sessions |= bool(subagents or conversation_ids)
        return bool(subagents or conversation_ids)

    def _acquire_lease(
        self, home: Home, change: Change, session_id: str, directory: str, current_directory: str | None
    ) -> bool:
        """Acquire the write lease of `session_id`. Return False if the connected host loads the session first."""
        deadline = time.monotonic() + (_UNLOAD_TIMEOUT_SECONDS if self._host.is_running else 0)
        release = None
        if existing := next((path for path in (directory, current_directory) if path and os.path.isdir(path)), None):
            while not (release := leases.try_acquire_lease(directory, existing)):
                if session_id in self._host.get_residents(change.conversation_id):
                    return False
                if time.monotonic() >= deadline:
                    raise _make_held_error(home, session_id, existing)
                time.sleep(_POLL_SECONDS)
        self._releases[directory] = release
        return True


def _make_held_error(home: Home, session_id: str, directory: str) -> CustodianError:
    if holder := hosts.describe_lease_holders(home, [directory]).get(directory):
        return CustodianError("session-open", "findings.session-open.held", session=session_id, holder=holder)
    return CustodianError("session-open", "transaction.session-open", session=session_id)
