"""Listing and emptying the trash, and deleting the backups that go with it."""

from pathlib import Path
from typing import TypedDict

from dsh_custodian.fs.trees import compute_size
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, WORKER, declare_operation
from dsh_custodian.planning.names import describe_entry, get_entry_conversation_title
from dsh_custodian.planning.purge import EmptyTrashResult, Purger, empty_entries
from dsh_custodian.planning.resolver import resolve_entries
from dsh_custodian.state import backups, journal, trash
from dsh_custodian.state.journal import NO_CONVERSATION, Change
from dsh_custodian.state.paths import get_time_ms, make_unique_name, read_creation_time
from dsh_custodian.state.session_sizes import compute_entries_size
from dsh_custodian.state.trash import AgentRef, EntryKind, TrashEntry
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import ConsentRequest, Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.runner import run_transaction


class TrashAgentRow(AgentRef):
    descendants: list[AgentRef]


class TrashRow(TypedDict):
    name: str
    kind: EntryKind
    title: Message  # what it holds
    created: int
    session: str | None
    conversation_title: str
    batch: str | None  # shared by the entries of one run
    agents: list[TrashAgentRow]
    descendants: list[AgentRef]  # of a whole conversation
    size: int
    location: str


class BackupTotals(TypedDict):
    count: int
    size: int
    location: str


class TrashResult(TypedDict):
    entries: list[TrashRow]  # newest first
    size: int
    location: str
    backups: BackupTotals


class EmptyTrashRequest(ConsentRequest, frozen=True, kw_only=True):
    entries: list[str] | None = None  # names of entries or of batches; None is the whole trash
    older_than: float = 0  # seconds
    backups: bool = False  # also the backups that those entries made; with the whole trash, all backups


class DropBackupsRequest(Request, frozen=True, kw_only=True):
    sessions: list[str]


class DropBackupsResult(TypedDict):
    deleted: list[str]  # paths


@declare_operation("trash", callers={CLI, GUI}, writes=False, runs_in_host=False)
def list_trash(context: Context, request: Request) -> TrashResult:
    index, home = context.index, context.home
    entries = trash.list_entries(home)
    rows = [_make_row(index, entry) for entry in entries]
    all_backups = backups.list_backups(home)
    return {
        "entries": rows,
        "size": compute_entries_size(index, entries),
        "location": str(home.trash),
        "backups": {
            "count": len(all_backups),
            "size": sum(map(compute_size, all_backups)),
            "location": str(home.backups),
        },
    }


@declare_operation(
    "empty-trash", callers={CLI, GUI, WORKER}, writes=True, runs_in_host=True, needs_consent=lambda _request: True
)
def empty_trash(context: Context, request: EmptyTrashRequest) -> EmptyTrashResult:
    """Delete trash entries permanently, with everything else that remains of the sessions in them."""
    home = context.index.home
    cutoff_ms = get_time_ms() - request.older_than * 1000 if request.older_than else float("inf")
    entries = trash.list_entries(home) if request.entries is None else resolve_entries(home, request.entries)
    entries = [entry for entry in entries if entry.created <= cutoff_ms]
    backup_paths = _select_backups(home, request, entries, cutoff_ms) if request.backups else []
    purger = Purger(context)
    result = empty_entries(context, request, purger, entries, backup_paths)
    sweep = purger.finish(dry_run=request.dry_run)
    result["size"] += sweep.freed
    result["kept"] += sweep.notes
    return result


@declare_operation("drop-backups", callers={WORKER}, writes=True, runs_in_host=True)
def drop_backups(context: Context, request: DropBackupsRequest) -> DropBackupsResult:
    """Delete our backups of sessions that the host has deleted permanently. The trash and other backups stay."""

    def plan_dropping(index: SessionIndex, residents: Residents) -> tuple[Plan | None, DropBackupsResult]:
        home = index.home
        entries = trash.find_entries(home, request.sessions)
        stored_ids = {*index.directories, *(id for entry in entries for id in entry.list_session_directories(home))}
        copies = [copy for id in request.sessions if id not in stored_ids for copy in backups.find_copies(home, id)]
        own_copies = [copy for copy in copies if backups.read_metadata(copy.parent)]
        plan = Plan(Change(make_unique_name(home), NO_CONVERSATION, deletes=own_copies), frees_space=True)
        return plan if own_copies else None, {"deleted": [str(copy) for copy in own_copies]}

    result = run_transaction(context, NO_CONVERSATION, plan_dropping)
    context.cache.delete_stale_entries()
    return result


def _make_row(index: SessionIndex, entry: TrashEntry) -> TrashRow:
    home = index.home
    return {
        "name": entry.name,
        "kind": entry.kind,
        "title": describe_entry(entry),
        "created": entry.created,
        "session": entry.conversation_id,
        "conversation_title": get_entry_conversation_title(home, entry),
        "batch": entry.batch,
        "agents": [{**agent.ref, "descendants": agent.list_descendants()} for agent in entry.agents],
        "descendants": entry.descendants,
        "size": compute_entries_size(index, [entry]),
        "location": str(entry.get_directory(home)),
    }


def _select_backups(home: Home, request: EmptyTrashRequest, entries: list[TrashEntry], cutoff_ms: float) -> list[Path]:
    """Return the backups to delete, without those that a remaining entry or an interrupted change needs."""
    emptied_names = {entry.name for entry in entries}
    needed_names = set()
    for entry in trash.list_entries(home):
        if entry.name not in emptied_names and entry.repaired:
            needed_names.add(entry.repaired.backup.split("/")[1])
        elif entry.name not in emptied_names and entry.kind == "legacy":
            needed_names.add(entry.name)  # it has the original records of the entry's agents
    pending_ids = journal.list_pending(home)
    selected = []
    for backup in backups.list_backups(home):
        metadata = backups.read_metadata(backup)
        is_needed = backup.name in needed_names or (metadata is not None and metadata.conversation_id in pending_ids)
        is_requested = request.entries is None or backup.name in emptied_names
        if is_requested and not is_needed and read_creation_time(backup) <= cutoff_ms:
            selected.append(backup)
    return selected
