"""What has outlived its purpose: the journals and staged files of interrupted operations, and stale cache records."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from dsh_custodian.doctor.findings import Finding, RepairContext, make_finding
from dsh_custodian.fs import files
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.logs.roster import Roster
from dsh_custodian.messages import Message
from dsh_custodian.planning.disk_usage import select_absent_ids
from dsh_custodian.planning.removal import plan_move_to_trash
from dsh_custodian.state import journal, trash
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.leases import is_writer_active

INTERRUPTED, STAGED_FILES = "interrupted", "stray-drafts"


STALE_ROWS, UNOWNED = "ghost-rows", "unowned-cache"


def list_abandoned(home: Home, list_names: Callable[[], Iterable[str]]) -> list[str]:
    """Return the names that are listed both before and after a moment without a writer.

    A batch releases the writer lock between its changes, so one test of the lock says nothing about a listing.
    """
    names = set(list_names())
    if not names or is_writer_active(home):
        return []
    return [name for name in list_names() if name in names]


def report_journal(index: SessionIndex, conversation_id: str) -> Finding:
    session_id = None if conversation_id == NO_CONVERSATION else conversation_id
    cause, repair = Message("doctor.interrupted"), Message("doctor.interrupted-repair")
    return make_finding(index, INTERRUPTED, session_id, cause, repair)


def check_staged_files(index: SessionIndex, directories: Sequence[Path | str]) -> Iterator[Finding]:
    if paths := list_abandoned(index.home, lambda: _list_staged_files(directories)):
        cause = Message("doctor.temporary-files", n=len(paths))
        yield make_finding(index, STAGED_FILES, None, cause, Message("doctor.temporary-files-repair"), paths)


def plan_staged_file_deletion(context: RepairContext) -> Plan | None:
    """Plan to delete the subjects that still exist, unless a pending journal may need them."""
    existing_paths = set(_list_staged_files({os.path.dirname(subject) for subject in context.subjects}))
    paths = [Path(subject) for subject in context.subjects if subject in existing_paths]
    if not paths or journal.list_pending(context.index.home):
        return None
    return Plan(replace(context.make_change(), deletes=paths))


def _list_staged_files(directories: Iterable[Path | str]) -> list[str]:
    paths: list[str] = []
    for directory in directories:
        with suppress(OSError):
            names = files.list_names(directory)
            paths += [os.path.join(directory, name) for name in names if name.endswith(files.STAGED_SUFFIX)]
    return paths


def read_cached_child_ids(cache: ProjectionCache, session_id: str) -> set[str]:
    """Return the children in the cached catalog and team of `session_id`.

    Call it before reading the log. The host flushes the log first, so the log is then at least as new as the result.
    """
    document = cache.read_document(session_id)
    rows = document["record"]["rows"] if document else {}
    # The catalog is cached as a chain of chunks, whose structure is private to the host.
    child_ids = set(re.findall(r'"childId": "([^"\\]+)"', json.dumps(rows.get("subagentCatalog"))))
    with suppress(KeyError, TypeError):
        child_ids |= {str(member["id"]) for member in rows["agentTeam"]["val"]["members"]}
    return child_ids


def check_stale_rows(index: SessionIndex, roster: Roster, cached_child_ids: set[str]) -> Iterator[Finding]:
    if stale_ids := sorted(cached_child_ids - roster.rows.keys()):
        cause = Message("doctor.stale-rows", n=len(stale_ids))
        yield make_finding(index, STALE_ROWS, roster.session_id, cause, Message("doctor.stale-rows-repair"), stale_ids)


def plan_invalidation(context: RepairContext) -> Plan:
    """Plan to drop the cached roster of the session, which the host then rebuilds from the log."""
    return Plan(replace(context.make_change(), shared_ids=[context.session_id], stale_ids=[context.session_id]))


def check_unowned_records(index: SessionIndex, residents: Residents) -> Iterator[Finding]:
    if session_ids := _select_unowned_ids(index, residents, index.projections.list_session_ids()):
        cause = Message("doctor.unowned", n=len(session_ids))
        yield make_finding(index, UNOWNED, None, cause, Message("doctor.unowned-repair"), session_ids)


def plan_unowned_removal(context: RepairContext) -> Plan | None:
    session_ids = _select_unowned_ids(context.index, context.residents, context.subjects)
    items = trash.list_items_of_sessions(context.index, session_ids)
    if not items:
        return None
    change = replace(context.make_change(), removed_ids=session_ids)
    return plan_move_to_trash(context.index, change, replace(context.make_entry(change), items=items))


def _select_unowned_ids(index: SessionIndex, residents: Residents, cached_ids: Iterable[str]) -> list[str]:
    return [id for id in select_absent_ids(index, residents, cached_ids) if index.projections.get_path(id)]
