"""Catalogs that disagree with the directories: sessions that no parent lists, and rows whose session is gone."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from dsh_custodian.doctor.findings import Finding, RepairContext, format_row_name, join_sentences, make_finding
from dsh_custodian.doctor.logs import format_agent_names, list_unlisted_children, plan_replacement
from dsh_custodian.doctor.placement import list_renamed_logs
from dsh_custodian.errors import CustodianError
from dsh_custodian.home import leases
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs import events
from dsh_custodian.logs.events import CATALOG
from dsh_custodian.logs.frames import open_log
from dsh_custodian.logs.header import list_generations
from dsh_custodian.logs.rewrite import Edit, rewrite_log
from dsh_custodian.logs.roster import Roster, derive_catalog_data
from dsh_custodian.messages import Message
from dsh_custodian.planning.agent_tree import AgentTree
from dsh_custodian.planning.removal import plan_move_to_trash, plan_removal
from dsh_custodian.planning.restoration import add_original_records, plan_relisting
from dsh_custodian.state import backups, trash
from dsh_custodian.state.journal import Rewrite
from dsh_custodian.state.paths import get_time_ms
from dsh_custodian.state.trash import TrashedAgent
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.host import Residents

ORPHAN, LEFT_BEHIND, UNLISTED, MISSING_ROW = "orphan", "left-behind", "unlisted", "missing-row"

DANGLING = "dangling-row"


def is_session_lost(index: SessionIndex, residents: Residents, session_id: str) -> bool:
    """Return whether a session has no directory, or one without a log, a renamed log or a backup.

    The result is False for a session that may be in an unreadable project.
    """
    if session_id in residents:
        return False
    directory = index.directories.get(session_id)
    if directory is None:
        return index.is_provably_absent(session_id)
    if list_generations(directory) or list_renamed_logs(directory):
        return False
    # A directory that has disappeared since the listing is being moved or deleted, along with its descendants.
    return os.path.isdir(directory) and not backups.find_copies(index.home, session_id)


def is_being_created(index: SessionIndex, session_id: str) -> bool:
    """Return whether a host holds the lease of a session, as it does between creating the directory and the log.

    Call it after all other checks, since probing a lease can make the host's own attempt fail.
    """
    return session_id in index.directories and leases.is_lease_held(index.directories[session_id])


def check_parent(index: SessionIndex, residents: Residents, session_id: str) -> Iterator[Finding]:
    """Yield a finding if the parent of `session_id` is lost."""
    header = index.get_header(session_id)
    if not header or not header.parent_id or session_id in residents:
        return
    if is_session_lost(index, residents, header.parent_id) and not is_being_created(index, header.parent_id):
        cause = Message("doctor.orphan-of-logless" if header.parent_id in index.directories else "doctor.orphan")
        yield make_finding(index, ORPHAN, session_id, cause, Message("doctor.orphan-repair"), [session_id])


def check_retired_children(index: SessionIndex, roster: Roster) -> Iterator[Finding]:
    """Yield the findings for children that have a tombstone in `roster` and still have a directory."""
    parent_id = roster.session_id
    if leftover_ids := _list_leftover_ids(index, roster):
        cause = Message("doctor.left-behind", n=len(leftover_ids))
        yield make_finding(index, LEFT_BEHIND, parent_id, cause, Message("doctor.left-behind-repair"), leftover_ids)
    for child_id in _list_legacy_unlisted_ids(index, roster):
        cause = Message("doctor.unlisted", agent=_get_retired_name(roster, child_id))
        try:
            _plan_legacy_relisting(index, parent_id, [child_id])
        except CustodianError as error:
            yield make_finding(index, UNLISTED, parent_id, join_sentences([cause, error.text]))
        else:
            yield make_finding(index, UNLISTED, parent_id, cause, Message("doctor.unlisted-repair"), [child_id])


def check_missing_rows(index: SessionIndex, residents: Residents, roster: Roster) -> Iterator[Finding]:
    """Yield a finding for the children that `roster` has no record of, as after a salvage."""
    child_ids = [] if roster.session_id in residents else list_unlisted_children(index, roster)
    # A host that has the parent open may not have flushed the record yet. Probing a lease can disturb a host.
    if child_ids and not leases.is_lease_held(index.directories[roster.session_id]):
        cause = Message("doctor.missing-row", n=len(child_ids), names=format_agent_names(index, child_ids))
        repair = Message("doctor.missing-row-repair")
        yield make_finding(index, MISSING_ROW, roster.session_id, cause, repair, child_ids)


def plan_missing_rows(context: RepairContext) -> Plan | None:
    """Plan to append a catalog record for each unlisted child, derived from its own log."""
    index, session_id = context.index, context.session_id
    child_ids = set(list_unlisted_children(index, index.get_roster(session_id))) & set(context.subjects)
    facts = [fact for fact in index.read_child_facts(session_id) if fact["childId"] in child_ids]
    lines = [
        events.encode_event(
            {"type": events.CATALOG, "seq": seq, "time": get_time_ms(), "data": derive_catalog_data(fact)}
        )
        for seq, fact in enumerate(facts, index.get_scan(session_id).next_seq)
    ]
    return _plan_log_edit(context, [], lines) if lines else None


def plan_orphan_removal(context: RepairContext) -> Plan | None:
    header = context.index.get_header(context.session_id)
    if header and header.parent_id and is_session_lost(context.index, context.residents, header.parent_id):
        return _plan_subtree_removal(context, [context.session_id])
    return None


def plan_leftover_removal(context: RepairContext) -> Plan | None:
    leftover_ids = _list_leftover_ids(context.index, context.index.get_roster(context.session_id))
    return _plan_subtree_removal(context, [child_id for child_id in leftover_ids if child_id in context.subjects])


def plan_unlisted_restoration(context: RepairContext) -> Plan | None:
    """Plan to replace dsh-agent-manager's tombstones of the subjects by the records in its backup."""
    roster = context.index.get_roster(context.session_id)
    child_ids = [id for id in _list_legacy_unlisted_ids(context.index, roster) if id in context.subjects]
    original_lines = {
        events.string_to_line(tombstone): events.string_to_line(record)
        for rewrite in _plan_legacy_relisting(context.index, context.session_id, child_ids)
        for tombstone, record in rewrite.swaps
    }
    edits = [
        Edit(record.line_index, record.position, original_lines[record.line])
        for record in roster.own_records
        if record.line in original_lines
    ]
    return _plan_log_edit(context, edits, []) if edits else None


def _list_retired_ids(index: SessionIndex, roster: Roster) -> list[str]:
    """Return the children that have a tombstone, no row, and a directory."""
    return [id for id in roster.tombstones if id not in roster.rows and index.get_parent_id(id) == roster.session_id]


def _list_leftover_ids(index: SessionIndex, roster: Roster) -> list[str]:
    """Return the retired children whose directory our removal should have moved."""
    return [
        child_id
        for child_id in _list_retired_ids(index, roster)
        if all(record.event["data"].get("filesKept") is False for record in roster.tombstones[child_id])
    ]


def _list_legacy_unlisted_ids(index: SessionIndex, roster: Roster) -> list[str]:
    """Return the children that dsh-agent-manager retired. Its tombstones do not say whether it kept their files."""
    return [
        child_id
        for child_id in _list_retired_ids(index, roster)
        if any("filesKept" not in record.event["data"] for record in roster.tombstones[child_id])
    ]


def _get_retired_name(roster: Roster, child_id: str) -> str:
    names = (record.event["data"].get("memberName") for record in roster.tombstones[child_id])
    return str(next(filter(None, names), child_id))


def _plan_legacy_relisting(index: SessionIndex, parent_id: str, child_ids: Iterable[str]) -> list[Rewrite]:
    agents = (TrashedAgent(child_id, None, "", parent_id, [], []) for child_id in child_ids)
    return plan_relisting(index, [add_original_records(index, agent) for agent in agents])


def _plan_log_edit(context: RepairContext, edits: Sequence[Edit], appended_lines: Sequence[bytes]) -> Plan:
    scan = context.index.get_scan(context.session_id)

    def iter_new_log() -> Iterator[bytes]:
        with open_log(scan.path) as log:
            yield from rewrite_log(log, scan.end, edits, appended_lines, recover_torn_tail=True)

    return plan_replacement(context, Path(scan.path), iter_new_log)


def _plan_subtree_removal(context: RepairContext, child_ids: Iterable[str]) -> Plan | None:
    """Plan to move `child_ids` and their descendants to the trash, without changing any log."""
    index = context.index
    agents: list[TrashedAgent] = []
    removed_ids: list[str] = []
    for child_id in child_ids:
        if parent_id := index.get_parent_id(child_id):
            subtree_ids = index.get_subtree_ids(child_id)
            label = context.finding["agent"] if child_id == context.session_id else ""
            items = trash.list_items_of_sessions(index, subtree_ids)
            agents.append(TrashedAgent(child_id, None, label, parent_id, [], items))
            removed_ids += subtree_ids
    if not agents:
        return None
    exclusive_sessions = [(session_id, Path(index.require_directory(session_id))) for session_id in removed_ids]
    change = replace(context.make_change(), exclusive_sessions=exclusive_sessions, removed_ids=removed_ids)
    return plan_move_to_trash(index, change, replace(context.make_entry(change), agents=agents))


def list_dangling_ids(index: SessionIndex, residents: Residents, roster: Roster) -> list[str]:
    """Return the children in `roster` that have started, and that are lost according to `index`."""
    child_ids = []
    for row in roster.rows.values():
        if roster.session_id in residents and row.id not in index.directories:
            continue  # a resident parent writes the row before the child's directory exists
        # A teammate that failed to start has neither a directory nor a catalog record.
        has_started = any(record.event["type"] == CATALOG for record in row.records)
        if has_started and row.mode != "external" and is_session_lost(index, residents, row.id):
            child_ids.append(row.id)
    return child_ids


def check_rows(index: SessionIndex, residents: Residents, roster: Roster) -> Iterator[Finding]:
    """Yield one finding for all dangling rows of `roster`. `index` must be newer than the roster."""
    child_ids = [id for id in list_dangling_ids(index, residents, roster) if not is_being_created(index, id)]
    # Probing a lease can make a host's own attempt fail, so it is done only if there is something to report.
    if child_ids and leases.is_lease_held(index.directories[roster.session_id]):
        child_ids = [child_id for child_id in child_ids if child_id in index.directories]
    if child_ids:
        names = [format_row_name(roster.rows[child_id]) for child_id in child_ids]
        cause = Message("doctor.dangling", n=len(child_ids), names=names)
        yield make_finding(index, DANGLING, roster.session_id, cause, Message("doctor.dangling-repair"), child_ids)


def plan_row_removal(context: RepairContext) -> Plan | None:
    """Plan an ordinary removal of the subjects that are still dangling."""
    tree, roster = AgentTree(context.index, context.session_id), context.index.get_roster(context.session_id)
    child_ids = set(list_dangling_ids(context.index, context.residents, roster)) & set(context.subjects)
    nodes = [node for child_id, node in tree.nodes.items() if child_id in child_ids]
    if not nodes:
        return None
    removal = plan_removal(tree, context.residents, nodes, "trash", batch=context.batch)
    return removal.plan._replace(is_repair=True)
