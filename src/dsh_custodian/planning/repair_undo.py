"""Planning to undo a repair. It is refused if that would lose the user's later work."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.home import sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import CURRENT_FORMAT, Json
from dsh_custodian.logs.frames import Span, open_log
from dsh_custodian.logs.header import list_generations
from dsh_custodian.logs.reader import LineReader, LogPosition, read_lines
from dsh_custodian.planning.names import quote_conversation
from dsh_custodian.planning.unloading import run_unloading_transaction
from dsh_custodian.state import backups
from dsh_custodian.state.journal import Change, Move, Replacement
from dsh_custodian.state.paths import PathCodec
from dsh_custodian.state.trash import RenamedPath, RepairedFile, TrashEntry
from dsh_custodian.transaction.commit import Plan, compute_digest, compute_file_digest
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.runner import Planner

# What a host appends when it opens a session: a marker, its settings, and the end of an interrupted turn.
_OPENING_TYPES = frozenset(
    {"session/end-seed", "permission/preset", "sandbox/mode", "approval/policy", "team/mode", "step/end", "turn/end"}
)


def run_undo_transaction[Result](
    context: Context, conversation_id: str, entry: TrashEntry, planner: Planner[Result]
) -> Result:
    """Apply the undo of the repair in `entry`, and unload the sessions that have merely been opened since.

    A restore asks no question. It therefore drops no queued message, and unloads no session that has had a turn since
    the repair, which may have left background commands.
    """

    def plan_undo(index: SessionIndex, residents: Residents) -> tuple[Plan | None, Result]:
        plan, result = planner(index, residents)
        for session_id, _ in plan.change.exclusive_sessions if plan else ():
            if session_id in residents and _has_turn_after(index.require_log(session_id).path, entry.created):
                raise CustodianError("session-open", "transaction.session-open.loaded", session=session_id)
        return plan, result

    subtree_ids = context.index.get_subtree_ids(conversation_id)
    agreed_keys = {f"close:{conversation_id}", *(f"stop:{session_id}" for session_id in subtree_ids)}
    return run_unloading_transaction(context, conversation_id, plan_undo, agreed_keys=agreed_keys)


def add_replacement_undo(index: SessionIndex, plan: Plan, repaired: RepairedFile) -> Plan:
    """Return `plan` with the repaired file replaced by its backup. What that discards goes into a new backup."""
    codec, session_id = PathCodec(index.home), repaired.session_id
    backup = codec.decode(repaired.backup)
    if not backup.is_file() or files.is_link_path(backup):
        raise CustodianError("incomplete-entry", "agents.incomplete-entry", path=backup)
    path = codec.decode(repaired.path) if repaired.path else None
    upgraded_paths: list[Path] = []
    if session_id in index.directories:
        log_paths = _list_log_paths(index.require_directory(session_id))
        path = next((log_path for log_path in log_paths if log_path.name == backup.name), None)
        upgraded_paths = log_paths[: log_paths.index(path)] if path else []
    if not path or not path.is_file() or not _is_free_of_later_work(repaired, path, upgraded_paths):
        raise _make_changed_error(index, session_id, backup)

    def read_backup() -> Iterator[bytes]:
        with open_log(str(backup)) as log:
            yield from log.read_raw(Span(0, log.size))

    change = plan.change
    change = replace(
        change,
        moves_before_commit=_plan_upgrade_removal(index, change, upgraded_paths),
        replacements=[Replacement(session_id, path, compute_file_digest(path), *compute_digest(read_backup()))],
        exclusive_sessions=[(session_id, path.parent)] if session_id else [],
    )
    return plan._replace(change=change, replacement_contents=[read_backup])


def add_rename_undo(index: SessionIndex, plan: Plan, renamed: RenamedPath) -> Plan:
    """Return `plan` with the renamed log or directory moved back. It keeps its current content."""
    codec = PathCodec(index.home)
    original_path, current_path = codec.decode(renamed.source), codec.decode(renamed.target)
    if not os.path.lexists(current_path):
        raise CustodianError("incomplete-entry", "agents.incomplete-entry", path=current_path)
    if os.path.lexists(original_path):
        raise CustodianError("would-overwrite", "home.would-overwrite", path=original_path)
    # Under its wrong name, a log could hide a generation that the host has written since.
    log_paths = _list_log_paths(str(current_path.parent)) if current_path.is_file() else [current_path]
    upgraded_paths = log_paths[: log_paths.index(current_path)]
    if not all(_is_unused_upgrade(upgraded_path, current_path) for upgraded_path in upgraded_paths):
        raise _make_changed_error(index, renamed.list_session_ids()[-1], current_path)
    change = replace(
        plan.change,
        exclusive_sessions=renamed.list_sessions(codec),
        moves_before_commit=_plan_upgrade_removal(index, plan.change, upgraded_paths),
        moves_after_commit=[(current_path, original_path)],
    )
    return plan._replace(change=change)


def add_grouping_undo(index: SessionIndex, plan: Plan, workspace_ids: dict[str, str]) -> Plan:
    """Return `plan` with each conversation taken out of the workspace in `workspace_ids`, if it is still there."""
    current_ids = sidebar.read_sidebar(index.home).workspace_ids
    session_ids = [id for id, workspace_id in workspace_ids.items() if current_ids.get(id) == workspace_id]
    return plan._replace(change=replace(plan.change, sidebar=sidebar.plan_grouping(dict.fromkeys(session_ids))))


def _list_log_paths(directory: str) -> list[Path]:
    return [Path(log.path) for log in list_generations(directory)]


def _plan_upgrade_removal(index: SessionIndex, change: Change, upgraded_paths: list[Path]) -> list[Move]:
    """Return the moves of `upgraded_paths` into the backup of `change`.

    They belong before the commit, so that a recovery never moves a generation that a host has continued since.
    """
    return [(log, backups.get_copy_path(index.home, change.name, log)) for log in upgraded_paths]


def _make_changed_error(index: SessionIndex, session_id: str, original_path: Path) -> CustodianError:
    if not session_id:
        return CustodianError("log-changed", "findings.log-changed.file", backup=original_path)
    conversation_id = index.get_conversation_id(session_id)
    title = quote_conversation(conversation_id, index.get_title(conversation_id))
    return CustodianError("log-changed", "findings.log-changed", title=title, backup=original_path)


def _is_free_of_later_work(repaired: RepairedFile, path: Path, upgraded_paths: list[Path]) -> bool:
    """Return whether the file at `path` has at most been opened or upgraded since its repair."""
    size = repaired.size if repaired.session_id else None
    if compute_file_digest(path, size) != repaired.digest:
        return False
    try:
        if size is not None and not _are_opening_events(_read_appended_events(path, size)):
            return False
    except CorruptLogError:
        return False
    return all(_is_unused_upgrade(upgraded_path, path) for upgraded_path in upgraded_paths)


def _read_appended_events(path: Path, offset: int) -> Iterator[Json]:
    with open_log(str(path)) as log:
        for _, lines in LineReader(log, LogPosition(offset, 0)) if offset < log.size else ():
            yield from map(events.parse_leniently, lines)


def _is_unused_upgrade(upgraded_path: Path, old_path: Path) -> bool:
    """Return whether the upgraded log has the same turns as the old one, and nothing later but opening events.

    An upgrade restructures the events, but keeps their times.
    """
    last_time = turn_count = 0
    try:
        for event in map(events.parse_leniently, read_lines(str(old_path))):
            last_time = max(last_time, _get_time(event))
            turn_count += event.get("type") == "turn/start"
        for event in map(events.parse_leniently, read_lines(str(upgraded_path))):
            turn_count -= event.get("type") == "turn/start"
            if event.get("type") == "session" and event.get("version") not in range(CURRENT_FORMAT + 1):
                return False  # a later host's events are not ours to interpret
            if _get_time(event) > last_time and not _are_opening_events([event]):
                return False
    except CorruptLogError:
        return False
    return turn_count == 0


def _has_turn_after(log_path: str, time_ms: int) -> bool:
    log_events = map(events.parse_leniently, read_lines(log_path))
    return any(event.get("type") == "turn/start" and _get_time(event) > time_ms for event in log_events)


def _get_time(event: Json) -> int:
    time = event.get("time")
    return time if isinstance(time, int) else 0


def _are_opening_events(appended_events: Iterable[Json]) -> bool:
    # Any turn begins with `turn/start`, so a `tool/result` without one only closes an interrupted call.
    return all(event.get("type") in (*_OPENING_TYPES, "tool/result", events.CHANGED) for event in appended_events)
