"""Finding what to restore from the trash, and planning it: first the files, then the records, then the sidebar state.

dsh-agent-manager wrote no manifest, so the records of its entries come from its backups. A subagent's catalog row can
also be rebuilt from its own log.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.home import sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home, encode_session_id
from dsh_custodian.logs import events
from dsh_custodian.logs.events import CATALOG, CURRENT_FORMAT, MEMBER, Json
from dsh_custodian.logs.header import list_generations, try_read_directory_header
from dsh_custodian.logs.reader import LenientReader
from dsh_custodian.logs.roster import (
    Roster,
    RosterRow,
    find_free_automatic_name,
    is_automatic_name,
    join_agent_path,
    read_records,
)
from dsh_custodian.planning.agent_tree import AgentNode, get_agent_path, make_trash_matcher
from dsh_custodian.planning.names import describe_entry, format_display_name, quote_conversation
from dsh_custodian.planning.repair_undo import add_grouping_undo, add_rename_undo, add_replacement_undo
from dsh_custodian.planning.resolver import AgentMatcher, SessionResolver
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, trash
from dsh_custodian.state.journal import Change, Move, Rewrite
from dsh_custodian.state.paths import PathCodec, make_unique_name
from dsh_custodian.state.trash import AgentRef, TrashedAgent, TrashEntry, TrashItem
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.host import Residents


def complete_legacy_entry(index: SessionIndex, entry: TrashEntry) -> TrashEntry:
    """Return the entry as a manifest would describe it: topmost agents with their records and their descendants."""
    agents_by_id = {agent.id: agent for agent in entry.agents}
    topmost_agents: dict[str, TrashedAgent] = {}
    for agent in entry.agents:
        if not agent.items:
            path = entry.get_directory(index.home) / encode_session_id(agent.id)
            raise CustodianError("incomplete-entry", "agents.incomplete-entry", path=path)
        topmost = agent
        for _ in agents_by_id:  # bounded, since corrupt headers can form a cycle
            topmost = agents_by_id.get(topmost.parent_id, topmost)
        topmost_agents.setdefault(topmost.id, msgspec.structs.replace(topmost, items=[])).items.extend(agent.items)
    return msgspec.structs.replace(entry, agents=[add_original_records(index, one) for one in topmost_agents.values()])


def add_original_records(index: SessionIndex, agent: TrashedAgent) -> TrashedAgent:
    """Return `agent` with the name, the label and the records that a backup of its parent's log has."""
    name = format_display_name(agent.ref)
    if agent.parent_id not in index.directories:
        raise make_parent_gone_error(index, agent)
    roster = index.get_roster(agent.parent_id)
    tombstone_seqs = {record.event["seq"] for record in roster.tombstones.get(agent.id, [])}
    if not tombstone_seqs:
        # That plugin also trashed children whose parent it could not rewrite. They only need their directory back.
        if row := roster.rows.get(agent.id):
            return _update_from_row(agent, row, [])
        raise CustodianError("records-changed", "agents.records-changed", name=name)
    for copy in backups.find_copies(index.home, agent.parent_id):
        if row := _read_row_from_backup(copy, agent.parent_id, agent.id, tombstone_seqs):
            return _update_from_row(agent, row, [events.line_to_string(record.line) for record in row.records])
    raise CustodianError("no-original-records", "agents.no-original-records", name=name)


def describe_unlisted_agent(index: SessionIndex, node: AgentNode) -> TrashedAgent:
    """Return an unlisted agent with its records: from a backup, or else rebuilt from its own log."""
    agent = _update_from_row(TrashedAgent(node.id, None, "", node.parent_id, [], []), node.row, [])
    try:
        return add_original_records(index, agent)
    except CustodianError:
        if record := _rebuild_catalog_record(index, node):
            return msgspec.structs.replace(agent, records=[record])
        raise


def make_parent_gone_error(index: SessionIndex, agent: TrashedAgent) -> CustodianError:
    """Return the refusal to restore `agent` without its parent. It names the entry that holds the parent."""
    name = format_display_name(agent.ref)
    if entry := SessionResolver(index).find_holding_entry(agent.parent_id):
        contents = describe_entry(entry)
        return CustodianError("parent-gone", "restoring.parent-gone", name=name, contents=contents, entry=entry.name)
    return CustodianError("parent-gone", "agents.parent-gone", name=name)


def _update_from_row(agent: TrashedAgent, row: RosterRow, records: list[str]) -> TrashedAgent:
    is_teammate = agent.is_teammate or row.is_teammate
    return msgspec.structs.replace(agent, name=row.name, label=row.label, is_teammate=is_teammate, records=records)


def _read_row_from_backup(copy: Path, parent_id: str, agent_id: str, seqs: set[int]) -> RosterRow | None:
    """Return the agent's row if the copy has a record for each of `seqs`. The copy may be misframed."""
    path = next((log.path for log in list_generations(str(copy)) if log.version == CURRENT_FORMAT), None)
    if not path or files.is_link_path(path):
        return None
    records = [
        record
        for record in read_records(LenientReader(path))
        if record.event["type"] in (CATALOG, MEMBER) and record.event.get("seq") in seqs
    ]
    row = Roster(parent_id, records, skip_invalid=True).rows.get(agent_id)
    return row if row and len(row.records) == len(seqs) else None


def _rebuild_catalog_record(index: SessionIndex, node: AgentNode) -> str | None:
    """Return a subagent's catalog row. The member records of a teammate cannot be rebuilt."""
    tombstones = [record.event for record in index.get_roster(node.parent_id).tombstones[node.id]]
    header, descriptor = index.get_header(node.id), index.read_descriptor(node.id)
    if [tombstone["data"].get("originalType") for tombstone in tombstones] != [CATALOG] or not (header and descriptor):
        return None
    data = {"version": 0, "childId": node.id, "childCreatedAt": header.created_at}
    data |= {key: descriptor[key] for key in ("mode", "label") if key in descriptor}
    event = {"type": CATALOG, "seq": tombstones[0]["seq"], "time": tombstones[0]["time"], "data": data}
    return events.line_to_string(events.encode_event(event))


def plan_restoration(
    index: SessionIndex, residents: Residents, entry: TrashEntry, conversation_id: str, agent_ids: Collection[str]
) -> tuple[Plan, list[TrashedAgent]]:
    """Plan to restore the agents with `agent_ids`, or the whole entry if there are none. Also return those agents."""
    home = index.home
    _require_same_root(home, entry)
    if entry.kind == "legacy":
        entry = complete_legacy_entry(index, entry)
        agent_ids = {agent.id for agent in entry.agents if any(item.session_id in agent_ids for item in agent.items)}
    agents = assign_free_names(index, [agent for agent in entry.agents if not agent_ids or agent.id in agent_ids])
    items = [*(item for agent in agents for item in agent.items), *(() if agent_ids else entry.items)]
    moves = _plan_moves(index, residents, entry, items)
    rewrites = plan_relisting(index, agents)

    remainder = msgspec.structs.replace(entry, agents=[agent for agent in entry.agents if agent.id not in agent_ids])
    has_remainder = bool(agent_ids and (remainder.agents or remainder.items))
    file_contents, manifest_moves = trash.plan_manifest_updates(home, [remainder] if has_remainder else [])
    codec = PathCodec(home)
    directories = [(item.session_id, codec.decode(item.origin_directory)) for item in items if item.origin_directory]
    change = Change(
        make_unique_name(home),
        conversation_id,
        shared_ids=list(dict.fromkeys(id for rewrite in rewrites for id in index.get_lineage(rewrite.session_id))),
        exclusive_sessions=list(dict.fromkeys(directories)),
        creates=list(file_contents),
        moves_before_commit=moves,
        rewrites=rewrites,
        moves_after_commit=manifest_moves,
        # The entry's directory is deleted only if this leaves it empty, so an unexpected file in it is not lost.
        deletes=[] if has_remainder else [entry.get_directory(home) / trash.MANIFEST_NAME],
        restored_ids=list(dict.fromkeys(item.session_id for item in items)),
        sidebar=_plan_sidebar_update(home, entry),
    )
    plan = Plan(change, file_contents)
    if entry.repaired:
        plan = add_replacement_undo(index, plan, entry.repaired)
    if entry.renamed:
        plan = add_rename_undo(index, plan, entry.renamed)
    if entry.grouped:
        plan = add_grouping_undo(index, plan, entry.grouped)
    return plan, agents


def plan_relisting(index: SessionIndex, agents: Sequence[TrashedAgent]) -> list[Rewrite]:
    """Return the rewrites that replace the agents' tombstones by their records, the one nearest to the root first."""
    rewrites: dict[str, Rewrite] = {}
    ids_by_name: dict[str, dict[str | None, str]] = {}  # for each parent
    for agent in agents:
        if not agent.records:
            continue
        parent_id = agent.parent_id
        if parent_id not in index.directories:
            raise make_parent_gone_error(index, agent)
        roster = index.get_roster(parent_id)
        if parent_id not in rewrites:
            rewrites[parent_id] = Rewrite(parent_id, Path(index.require_log(parent_id).path), [], [])
            ids_by_name[parent_id] = {row.name: row.id for row in roster.rows.values() if row.name}
        rewrites[parent_id].swaps.extend(_plan_swaps(roster, agent))
        if agent.name and ids_by_name[parent_id].setdefault(agent.name, agent.id) != agent.id:
            raise CustodianError("name-reused", "agents.name-reused", name=agent.name)
    return sorted(rewrites.values(), key=lambda rewrite: len(index.get_lineage(rewrite.session_id)))


def assign_free_names(index: SessionIndex, agents: Sequence[TrashedAgent]) -> list[TrashedAgent]:
    """Return `agents` with a free name in place of each automatic name that a listed sibling now has.

    The host reuses the lowest free number, so this is common. A conflict over a chosen name is refused instead.
    """
    taken_names: dict[str, dict[str | None, str]] = {}  # for each parent, with the id that has the name
    for agent in agents:
        if agent.name and is_automatic_name(agent.name) and agent.parent_id in index.directories:
            if agent.parent_id not in taken_names:
                rows = index.get_roster(agent.parent_id).rows.values()
                taken_names[agent.parent_id] = {row.name: row.id for row in rows}
            taken_names[agent.parent_id].setdefault(agent.name, agent.id)

    renamed_agents = []
    for agent in agents:
        names = taken_names.get(agent.parent_id, {})
        is_taken = bool(agent.name and is_automatic_name(agent.name)) and names.get(agent.name, agent.id) != agent.id
        if is_taken and len(agent.records) == 1:  # a teammate of host 0.2.1 has more records, and a chosen name
            event = events.parse_event(events.string_to_line(agent.records[0]))
            event["data"]["name"] = free_name = find_free_automatic_name(names)
            names[free_name] = agent.id
            record = events.line_to_string(events.encode_event(event))
            agent = msgspec.structs.replace(agent, name=free_name, records=[record])
        renamed_agents.append(agent)
    return renamed_agents


def _plan_moves(index: SessionIndex, residents: Residents, entry: TrashEntry, items: list[TrashItem]) -> list[Move]:
    """Return the moves out of the trash. The topmost directory is last, so that its agents are there when it opens."""
    codec, entry_directory = PathCodec(index.home), entry.get_directory(index.home)
    targets = {os.path.normcase(codec.decode(item.origin)) for item in items}
    moves = []
    for item in reversed(items):
        source, target = entry_directory / item.name, codec.decode(item.origin)
        if item.origin_directory is None:  # a cache record, which the host can do without
            moves += [(source, target)] if source.is_file() and not source.is_symlink() else []
            continue
        if os.path.lexists(target) and not os.path.lexists(source):
            continue  # moved back by hand, as the users of dsh-agent-manager learned to do
        # One id in two directories makes the host refuse the session. A repair's duplicates return to that state.
        existing = index.directories.get(item.session_id) if entry.kind != "repair" or item not in entry.items else None
        is_elsewhere = existing is not None and os.path.normcase(existing) not in targets
        is_loaded = entry.kind == "conversation" and item.session_id in residents
        if os.path.lexists(target) or is_elsewhere or is_loaded:
            raise _make_conflict_error(entry, item, existing if is_elsewhere else target)
        if not os.path.lexists(source):
            raise CustodianError("incomplete-entry", "agents.incomplete-entry", path=source)
        if files.is_link_path(source):
            raise CustodianError("linked-path", "home.linked-path", path=source)
        moves.append((source, target))
    return moves


def _make_conflict_error(entry: TrashEntry, item: TrashItem, existing_path: object) -> CustodianError:
    if entry.kind != "conversation":
        return CustodianError("would-overwrite", "home.would-overwrite", path=existing_path)
    title = quote_conversation(entry.conversation_id or "", entry.title)
    return CustodianError("would-overwrite", "conversations.would-overwrite", title=title, session=item.session_id)


def _plan_swaps(roster: Roster, agent: TrashedAgent) -> list[tuple[str, str]]:
    tombstones = roster.tombstones.get(agent.id, [])
    original_types = [tombstone.event["data"].get("originalType") for tombstone in tombstones]
    originals = [events.parse_event(events.string_to_line(record)) for record in agent.records]
    listed_records = roster.rows[agent.id].records if agent.id in roster.rows else []
    is_listed_again = any(record.event["type"] in original_types for record in listed_records)
    if is_listed_again or original_types != [event["type"] for event in originals]:
        raise CustodianError("records-changed", "agents.records-changed", name=format_display_name(agent.ref))
    swaps = []
    for tombstone, event, record in zip(tombstones, originals, agent.records, strict=True):
        if event["seq"] != tombstone.event["seq"]:  # a migration or a repair has renumbered the log
            record = events.line_to_string(events.encode_event(event | {"seq": tombstone.event["seq"]}))
        swaps.append((events.line_to_string(tombstone.line), record))
    return swaps


def _require_same_root(home: Home, entry: TrashEntry) -> None:
    """Refuse an entry from another profile's root. A root that is missing or empty has moved to the current one."""
    root = home.root / entry.sessions_root if entry.sessions_root else None
    if root and not filesystem.is_same_file(root, home.sessions) and files.list_directories(root):
        title = quote_conversation(entry.conversation_id or "", entry.title)
        raise CustodianError("other-profile", "conversations.other-profile", title=title, root=str(root))


def _plan_sidebar_update(home: Home, entry: TrashEntry) -> Json | None:
    if entry.kind != "conversation":
        return None
    directory = entry.list_session_directories(home).get(entry.conversation_id or "")
    header = try_read_directory_header(str(directory)) if directory else None
    return sidebar.plan_restoration(sidebar.parse_stored_state(entry.sidebar), header.cwd if header else None)


class RemovedAgent(NamedTuple):
    ref: AgentRef
    entry: TrashEntry
    holder: TrashedAgent | None  # itself, or the ancestor that was removed. None if that was its whole conversation

    @property
    def is_nested(self) -> bool:
        return self.holder is None or self.holder.id != self.ref["id"]


class RemovedAgents:
    """The agents in the trash that descend from `session_id`, or all of them if that is None."""

    def __init__(self, index: SessionIndex, session_id: str | None) -> None:
        self._index = index
        self._session_id = session_id
        self._parent_ids = set(index.get_subtree_ids(session_id)) if session_id else set()
        self._entries = self._find_entries() if session_id else trash.list_entries(index.home)

    def list_all(self) -> list[RemovedAgent]:
        """Return the agents, the most recently removed first and each before its descendants."""
        return [agent for agents in self._agents_by_entry.values() for agent in agents]

    def find_matches(self, query: str) -> Iterator[RemovedAgent]:
        """Yield at most one match for each entry, newest first. Agents that were removed by name rank higher."""
        for agents in self._agents_by_entry.values():
            holders = {one.ref["id"]: one.holder for one in agents if one.holder and not one.is_nested}
            if agent_id := make_trash_matcher(self._index, list(holders.values())).match_one(query):
                yield next(agent for agent in agents if agent.ref["id"] == agent_id)
        for agents in self._agents_by_entry.values():
            nested_agents = {agent.ref["id"]: agent for agent in agents if agent.is_nested}
            paths = self._read_paths(agents) if nested_agents and "/" in query else {}
            if agent_id := AgentMatcher((agent.ref for agent in nested_agents.values()), paths).match_one(query):
                yield nested_agents[agent_id]

    def find_older_records(self, entry: TrashEntry, agent: TrashedAgent) -> tuple[TrashEntry, TrashedAgent] | None:
        """Return the entry of the agent's removal, if the doctor has moved only its directory into `entry` since."""
        if agent.records or entry.kind == "legacy":
            return None
        older_entries = (other for other in self._entries if other.name < entry.name)
        matches = ((other, one) for other in older_entries for one in other.agents if one.id == agent.id)
        return next((match for match in matches if match[1].records), None)

    def _find_entries(self) -> list[TrashEntry]:
        """Return the entries in scope. An agent can be the parent of one that was removed before it."""
        while True:
            entries = trash.find_entries(self._index.home, self._parent_ids)
            holders = [agent for entry in entries for agent in entry.agents if agent.parent_id in self._parent_ids]
            removed_ids = {ref["id"] for holder in holders for ref in (holder.ref, *holder.list_descendants())}
            if removed_ids <= self._parent_ids:
                return entries
            self._parent_ids |= removed_ids

    @cached_property
    def _agents_by_entry(self) -> dict[str, list[RemovedAgent]]:
        return {entry.name: list(self._list_agents_of(entry)) for entry in self._entries}

    def _list_agents_of(self, entry: TrashEntry) -> Iterator[RemovedAgent]:
        is_wholly_in_scope = self._session_id in (None, entry.conversation_id)
        for agent in entry.agents:
            if is_wholly_in_scope or agent.parent_id in self._parent_ids:
                holder = self._add_name(entry, agent)
                yield from (RemovedAgent(ref, entry, holder) for ref in (holder.ref, *holder.list_descendants()))
        if is_wholly_in_scope:
            yield from (RemovedAgent(ref, entry, None) for ref in entry.descendants)

    def _add_name(self, entry: TrashEntry, agent: TrashedAgent) -> TrashedAgent:
        """Return `agent` with its name and label, for an entry that does not store them."""
        if entry.kind == "legacy":
            with suppress(CustodianError):  # it can still be named by its id, and restoring it reports the error
                return add_original_records(self._index, agent)
        found = self.find_older_records(entry, agent)
        return found[1] if found else agent

    def _read_paths(self, agents: Sequence[RemovedAgent]) -> dict[str, str | None]:
        """Return the path of each agent of one entry. Only its header names the parent of a nested agent."""
        entry = agents[0].entry
        directories = entry.list_session_directories(self._index.home)
        paths: dict[str, str | None] = {entry.conversation_id or "": ""} if entry.kind == "conversation" else {}
        for agent in agents:
            agent_id = agent.ref["id"]
            if agent.holder and not agent.is_nested:
                parent_path = get_agent_path(self._index, agent.holder.parent_id)
            else:
                header = try_read_directory_header(str(directories[agent_id])) if agent_id in directories else None
                parent_path = paths.get(header.parent_id or "") if header else None
            paths[agent_id] = join_agent_path(parent_path, agent.ref["name"])
        return paths
