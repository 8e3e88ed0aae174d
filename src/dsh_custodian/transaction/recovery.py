"""Ending an interrupted change, according to what the logs and the directories hold now."""

import os
from pathlib import Path

import msgspec

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.fs import files, trees
from dsh_custodian.home import roots
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs import events
from dsh_custodian.logs.events import Json
from dsh_custodian.messages import Message
from dsh_custodian.state import journal, pending
from dsh_custodian.state.journal import NO_CONVERSATION, Change, Rewrite
from dsh_custodian.transaction import commit
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import StalePlanError
from dsh_custodian.transaction.leases import LeaseSet, hold_writer_lock
from dsh_custodian.transaction.sweep import run_pending_sweeps

MAX_PLAN_ATTEMPTS = 25


def recover_home(context: Context) -> None:
    """Finish or undo everything that dead writers have left. What fails is reported by the change that it blocks."""
    home = context.home
    has_pending_work = files.list_names(home.journals) or files.list_names(pending.get_sweep_directory(home))
    if not has_pending_work or roots.find_sqlite_back_end(home):
        return
    with hold_writer_lock(home):
        recover_journals(context)
        try:
            context.notices += run_pending_sweeps(context).notes
        except (CustodianError, OSError) as error:
            context.notices.append(Message("transaction.sweep-pending", cause=convert_error(error).text))
    context.refresh_index()


def recover_journals(context: Context) -> dict[str, CustodianError]:
    """Recover every journal, and return the error of each that remains. Requires the writer lock."""
    home = context.home
    for staged_path in home.journals.glob(f"*{files.STAGED_SUFFIX}"):
        staged_path.unlink()  # of a change that never started
    errors = {}
    # A repair that bypassed a blocked journal is stored under NO_CONVERSATION, and that journal may be waiting for it.
    for conversation_id in sorted(journal.list_pending(home), key=lambda id: id != NO_CONVERSATION):
        try:
            with LeaseSet(context.host) as leases:
                recover_change(context, leases, journal.read_journal(home, conversation_id))
        except Exception as error:
            errors[conversation_id] = make_blocked_error(context, conversation_id, error)
    return errors


def make_blocked_error(context: Context, conversation_id: str, cause: Exception) -> CustodianError:
    return CustodianError(
        "unfinished-operation",
        "transaction.unfinished-operation",
        conversation=conversation_id,
        journal=journal.get_journal_path(context.home, conversation_id),
        cause=convert_error(cause).text,
    )


def recover_change(context: Context, leases: LeaseSet, change: Change) -> bool:
    """Roll `change` forward if it was committed and its preconditions hold, else back. Return whether it happened."""
    for _ in range(MAX_PLAN_ATTEMPTS):
        # This comes first: a host that outlived its worker can still commit a staged log, but not a deleted one.
        _delete_staged_files(context.index, change)
        residents = context.host.get_residents(change.conversation_id)
        index = context.index.refresh()
        index.require_all_readable()

        rewrites = [_renumber_swaps(index, rewrite) for rewrite in change.rewrites]
        pending_rewrites = [rewrite for rewrite in rewrites if not commit.is_rewrite_applied(index, rewrite)]
        # A rewrite that only releases tasks proves nothing, since their owners may have finished them.
        is_swapped = any(rewrite.swaps and rewrite not in pending_rewrites for rewrite in rewrites)
        replacements = commit.locate_replacements(change)
        is_committed = change.is_committed or is_swapped or commit.has_replacing_begun(replacements)
        changed_paths = _find_changed_preconditions(change) if is_committed else []
        if changed_paths and not (change.rewrites or change.replacements):
            is_committed = False
        remaining = _without_deletions(change) if changed_paths else change

        # Rolling back touches only the directories that were restored early, so it needs no other lease.
        touched = remaining if is_committed else _select_restored_sessions(change)
        if change.relocation:  # no host can open a session in transit, and one that has arrived is complete
            touched = msgspec.structs.replace(touched, exclusive_sessions=[])
        parent_ids = {id: parent_id for id in touched.removed_ids if (parent_id := index.get_parent_id(id))}
        if not leases.acquire(index, residents, touched, parent_ids):
            continue
        if changed_paths:
            context.notices.append(Message("transaction.kept-changed", paths=list(map(str, changed_paths))))
        if not is_committed:
            commit.roll_back(context.home, change)
            return False
        try:
            commit.swap_logs(
                index, context.host, commit.stage_rewrites(index, context.host, pending_rewrites, leases.live_ids)
            )
        except StalePlanError:
            continue
        if kept_paths := commit.resume_replacing(replacements):
            context.notices.append(Message("transaction.kept-unreplaced", paths=list(map(str, kept_paths))))
        for source, target in remaining.moves_after_commit:
            trees.recover_move(source, target)
        commit.roll_forward(index, context.host, leases, remaining)
        return True
    raise CustodianError("busy", "transaction.busy.changing")


def _delete_staged_files(index: SessionIndex, change: Change) -> None:
    """Delete the staged logs of the rewrites, and the staged cache records. Those of the replacements are needed."""
    records = filter(None, map(index.projections.get_path, (*change.logs, *change.stale_ids)))
    for path in (*(rewrite.log for rewrite in change.rewrites), *map(Path, records)):
        files.get_staged_path(path).unlink(missing_ok=True)


def _find_changed_preconditions(change: Change) -> list[Path]:
    """Return the paths that are no longer as they were planned on. One that the change itself removes may be gone."""
    removed_paths = {*change.deletes, *(source for source, _ in change.moves_after_commit)}
    return [
        path
        for path, signature in change.preconditions
        if (path not in removed_paths or os.path.lexists(path)) and commit.compute_signature(path) != signature
    ]


def _without_deletions(change: Change) -> Change:
    """Return the part of a committed purge that deletes nothing. The sweep stays, since it finds its own evidence."""
    return msgspec.structs.replace(
        change, exclusive_sessions=[], moves_after_commit=[], deletes=change.creates, removed_ids=[]
    )


def _select_restored_sessions(change: Change) -> Change:
    restored_ids = set(change.restored_ids)
    restored = [(session_id, path) for session_id, path in change.exclusive_sessions if session_id in restored_ids]
    return Change(
        change.name, change.conversation_id, exclusive_sessions=restored, moves_before_commit=change.moves_before_commit
    )


def _renumber_swaps(index: SessionIndex, rewrite: Rewrite) -> Rewrite:
    """Return `rewrite` with the current `seq` of each record. A repair may have renumbered the log."""
    if rewrite.session_id not in index.directories:
        return rewrite
    index.require_current_log(rewrite.session_id)
    records = {_encode_without_seq(record.event): record for record in index.get_roster(rewrite.session_id).own_records}
    swaps = []
    for old_text, new_text in rewrite.swaps:
        old_line, new_line = events.string_to_line(old_text), events.string_to_line(new_text)
        new_event = events.parse_event(new_line)
        old_record = records.get(_encode_without_seq(events.parse_event(old_line)))
        if old_record and old_record.line != old_line:
            old_line, new_line = old_record.line, events.encode_event(new_event | {"seq": old_record.event["seq"]})
        elif new_record := records.get(_encode_without_seq(new_event)):
            new_line = new_record.line
        swaps.append((events.line_to_string(old_line), events.line_to_string(new_line)))
    return msgspec.structs.replace(rewrite, swaps=swaps)


def _encode_without_seq(event: Json) -> bytes:
    return events.encode_event(event | {"seq": None})
