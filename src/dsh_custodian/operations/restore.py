"""Restoring from the trash: an entry, all entries of one run, some agents, or a conversation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, TypedDict

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.operations import CLI, GUI, SHELL, TOOL, declare_operation
from dsh_custodian.planning.agent_tree import AgentTree
from dsh_custodian.planning.moving import MovedItem, undo_move
from dsh_custodian.planning.repair_undo import run_undo_transaction
from dsh_custodian.planning.resolver import AgentMatcher, SessionResolver, require_at_most_one, resolve_entries
from dsh_custodian.planning.restoration import (
    RemovedAgent,
    RemovedAgents,
    assign_free_names,
    describe_unlisted_agent,
    plan_relisting,
    plan_restoration,
)
from dsh_custodian.state import restore_log, trash
from dsh_custodian.state.journal import NO_CONVERSATION, Change
from dsh_custodian.state.paths import PathCodec, make_unique_name
from dsh_custodian.state.trash import AgentRef, TaskRef, TrashedAgent, TrashEntry
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Host, Residents
from dsh_custodian.transaction.runner import BatchResult, merge_results, run_batch, run_transaction

_DEFAULT_TEAM_MEMBER_LIMIT = 8


class RestoreRequest(Request, frozen=True, kw_only=True):
    entry: str | None = None  # or the name of a batch
    entries: list[str] = []  # instead of `entry`: several entries or batches, each restored whole
    session: str | None = None  # without targets: the deleted conversation
    targets: list[str] = []  # ids in the entry, or anything that names an agent of the session
    last: bool = False  # instead of all these: the newest run that is still in the trash


class RestoredConversation(TypedDict):
    id: str
    title: str


class RenamedAgent(TypedDict):
    id: str
    old_name: str  # an automatic one, which another agent now has
    name: str


class OverfullTeam(TypedDict):
    session: str  # of its lead
    teammates: int
    limit: int
    assumed: bool  # no host is running, so `limit` is the host's default


class RestoreResult(BatchResult):
    entries: list[str]
    conversations: list[RestoredConversation]
    agents: list[AgentRef]
    nested: list[AgentRef]  # those of the targets that came back with an ancestor
    overfull_teams: list[OverfullTeam]
    renamed: list[RenamedAgent]
    released_tasks: list[TaskRef]  # that their removal released, and that stay released
    files: list[str]  # put back by undoing a repair
    undone_moves: list[MovedItem]  # each back to its `destination`; the id is empty for workspaces and tasks
    undone_repairs: list[RestoredConversation]  # the conversation of each; its id is empty for the home as a whole


class ListRemovedRequest(Request, frozen=True, kw_only=True):
    session: str  # an id


class RemovedAgentRow(AgentRef):
    removed: int  # when, in milliseconds since the epoch
    holder: AgentRef | None  # the ancestor with which it was removed, and with which it comes back


class ListRemovedResult(TypedDict):
    agents: list[RemovedAgentRow]


class _EntryPart(NamedTuple):
    entry: TrashEntry
    agent_ids: list[str]  # empty for the whole entry
    nested_agents: list[AgentRef]  # that the user named, and that come back with an ancestor


# A part of a trash entry, or an unlisted agent that has no entry any more.
type _Item = _EntryPart | TrashedAgent


@declare_operation("restore", callers={CLI, SHELL, GUI, TOOL}, writes=True, runs_in_host=True)
def restore_from_trash(context: Context, request: RestoreRequest) -> RestoreResult:
    items = _resolve_items(context.index, request)
    if context.shell_session_id is not None:
        for item in items:
            for parent_id in _list_changed_sessions(item):
                context.require_own_session(parent_id)

    def restore_item(item: _Item) -> RestoreResult:
        result = _restore_part(context, item) if isinstance(item, _EntryPart) else _relist_agent(context, item)
        result["nested"] = item.nested_agents if isinstance(item, _EntryPart) else []
        restored_ids = [*(one["id"] for one in result["conversations"]), *(one["id"] for one in result["agents"])]
        restore_log.record_restored(context.home, restored_ids)
        return result

    total = _make_empty_result()
    merge_results(
        total, run_batch(context, items, restore_item, get_session_id=_get_session_id, raise_errors=len(items) == 1)
    )
    # An agent whose directory and records were in two entries is restored once, and the second entry has its name.
    total["agents"] = list({agent["id"]: agent for agent in total["agents"]}.values())
    total["overfull_teams"] = list({team["session"]: team for team in total["overfull_teams"]}.values())
    return total


@declare_operation("list-removed", callers={TOOL}, writes=False, runs_in_host=False)
def list_removed_agents(context: Context, request: ListRemovedRequest) -> ListRemovedResult:
    """Return the descendants of a session that it can restore, the most recently removed first."""
    rows: list[RemovedAgentRow] = []
    for agent in RemovedAgents(context.index, request.session).list_all():
        holder = agent.holder.ref if agent.holder and agent.is_nested else None
        rows.append({**agent.ref, "removed": agent.entry.created, "holder": holder})
    return {"agents": rows}


def _resolve_items(index: SessionIndex, request: RestoreRequest) -> list[_Item]:
    _require_one_selector(request)
    if request.last or request.entries:
        names = [_find_last_run(index.home)] if request.last else request.entries
        return _resolve_entry_parts(index.home, names, [])
    resolver, query = SessionResolver(index), request.entry or request.session or ""
    if request.entry is not None:
        try:
            return _resolve_entry_parts(index.home, [query], request.targets)
        except CustodianError as error:
            if error.code != "not-in-trash":  # otherwise it may name a deleted conversation or an agent
                raise
    elif request.targets:
        return _resolve_agents(index, resolver.resolve(query), request.targets)
    if entry := resolver.find_deleted_conversation(query):
        return [_EntryPart(entry, request.targets, [])]
    if not request.targets and (items := _resolve_agent_of_any_conversation(index, query)):
        return items
    raise CustodianError("not-in-trash", "agents.not-in-trash", query=query.strip())


def _resolve_entry_parts(home: Home, queries: Sequence[str], agent_ids: list[str]) -> list[_Item]:
    """Return the named entries, newest first, except that each move starts with its workspaces.

    A host may drop a conversation that returns to its directory before its workspace does.
    """
    parts: list[_Item] = []
    for _, entries in groupby(resolve_entries(home, queries), key=lambda entry: entry.batch):
        ordered = sorted(entries, key=lambda entry: (entry.kind, entry.conversation_id) != ("move", NO_CONVERSATION))
        parts += [_EntryPart(entry, agent_ids, []) for entry in ordered]
    return parts


def _require_one_selector(request: RestoreRequest) -> None:
    is_given = {
        "last": request.last,
        "entries": bool(request.entries),
        "targets": bool(request.targets) and (request.last or bool(request.entries)),
        "entry": request.entry is not None,
        "session": request.session is not None,
    }
    field_names = [name for name in is_given if is_given[name]]
    if len(field_names) != 1:
        first, second = field_names[:2] or ("entry", "session")
        raise CustodianError("bad-request", "requests.bad-request.conflict", first=first, second=second)


def _find_last_run(home: Home) -> str:
    """Return the batch of the newest entry, or that entry if it has none."""
    newest_entry = max(trash.list_entries(home), key=lambda entry: entry.created, default=None)
    if newest_entry is None:
        raise CustodianError("not-in-trash", "restoring.not-in-trash.empty")
    return newest_entry.batch or newest_entry.name


def _resolve_agents(index: SessionIndex, session_id: str, queries: Sequence[str]) -> list[_Item]:
    """Return the newest match of each query among the removed descendants of `session_id`."""
    removed_agents = RemovedAgents(index, session_id)
    matches = {query: next(removed_agents.find_matches(query), None) for query in queries}
    unlisted_agents = [_resolve_unlisted_agent(index, session_id, query) for query in matches if not matches[query]]
    return [*_group_by_entry(removed_agents, filter(None, matches.values())), *unlisted_agents]


def _resolve_agent_of_any_conversation(index: SessionIndex, query: str) -> list[_Item]:
    """Return the newest match of `query` in the whole trash. Refuse a name that occurs in several conversations."""
    removed_agents = RemovedAgents(index, None)
    newest_matches: dict[str | None, RemovedAgent] = {}
    for match in removed_agents.find_matches(query):
        newest_matches.setdefault(match.entry.conversation_id, match)
    require_at_most_one(query, [match.ref["id"] for match in newest_matches.values()])
    return [*_group_by_entry(removed_agents, newest_matches.values())]


def _group_by_entry(removed_agents: RemovedAgents, matches: Iterable[RemovedAgent]) -> list[_EntryPart]:
    """Return the parts that hold `matches`, newest first. A nested agent comes back with the ancestor that took it."""
    parts: dict[str, _EntryPart] = {}

    def get_part(entry: TrashEntry) -> _EntryPart:
        return parts.setdefault(entry.name, _EntryPart(entry, [], []))

    for match in matches:
        part = get_part(match.entry)
        if match.is_nested:
            part.nested_agents.append(match.ref)
        if match.holder:
            part.agent_ids.append(match.holder.id)
            stored_agent = next(agent for agent in match.entry.agents if agent.id == match.holder.id)
            if found := removed_agents.find_older_records(match.entry, stored_agent):
                get_part(found[0]).agent_ids.append(stored_agent.id)
    return [parts[name] for name in sorted(parts, reverse=True)]


def _resolve_unlisted_agent(index: SessionIndex, session_id: str, query: str) -> TrashedAgent:
    if session_id in index.directories:
        tree = AgentTree(index, session_id)
        if agent_id := AgentMatcher(node.ref for node in tree.list_unlisted_nodes()).match_one(query):
            return describe_unlisted_agent(index, tree.nodes[agent_id])
    raise CustodianError("not-in-trash", "agents.not-in-trash", query=query)


def _get_session_id(item: _Item) -> str:
    return item.entry.conversation_id or "" if isinstance(item, _EntryPart) else item.parent_id


def _list_changed_sessions(item: _Item) -> list[str | None]:
    """Return the sessions that restoring `item` adds agents to. None stands for any other change to the home."""
    if isinstance(item, TrashedAgent):
        return [item.parent_id]
    if item.entry.kind not in ("trash", "keep-files", "legacy"):
        return [None]
    return [agent.parent_id for agent in item.entry.agents if not item.agent_ids or agent.id in item.agent_ids]


def _restore_part(context: Context, part: _EntryPart) -> RestoreResult:
    name, session_id = part.entry.name, part.entry.conversation_id
    if session_id and context.is_open_elsewhere(session_id):
        return restore_from_trash.forward(context, RestoreRequest(entry=name, targets=part.agent_ids), session_id)
    if session_id and part.entry.kind == "conversation":
        context.index.trust_absence(session_id)
    conversation_id = context.index.get_conversation_id(session_id or NO_CONVERSATION)
    if part.entry.kind == "move":
        result = _make_empty_result()
        result["entries"], result["undone_moves"] = [name], [undo_move(context, name, conversation_id)]
        return result

    def plan_part(index: SessionIndex, residents: Residents) -> tuple[Plan, RestoreResult]:
        entry = trash.read_entry(index.home, name) if part.entry.get_directory(index.home).is_dir() else None
        if entry is None or set(part.agent_ids) - {agent.id for agent in entry.agents}:
            raise CustodianError("not-in-trash", "agents.not-in-trash.gone")
        plan, agents = plan_restoration(index, residents, entry, conversation_id, set(part.agent_ids))
        result = _describe_agents(entry.agents, agents)
        result["entries"] = [name]
        result["overfull_teams"] = _find_overfull_teams(context.host, index, agents)
        if entry.kind == "conversation":
            result["conversations"] = [{"id": entry.conversation_id or "", "title": entry.title}]
        if entry.kind == "repair":
            result["files"] = [str(PathCodec(index.home).decode(item.origin)) for item in entry.items]
            repaired_id = "" if conversation_id == NO_CONVERSATION else conversation_id
            result["undone_repairs"] = [{"id": repaired_id, "title": entry.title}]
        if entry.renamed:
            result["files"].append(str(PathCodec(index.home).decode(entry.renamed.source)))
        result["files"] += [str(replacement.log) for replacement in plan.change.replacements]
        return plan, result

    if part.entry.kind == "repair":
        return run_undo_transaction(context, conversation_id, part.entry, plan_part)
    return run_transaction(context, conversation_id, plan_part)


def _relist_agent(context: Context, agent: TrashedAgent) -> RestoreResult:
    lineage = context.index.get_lineage(agent.parent_id)

    def plan_relist(index: SessionIndex, residents: Residents) -> tuple[Plan, RestoreResult]:
        agents = assign_free_names(index, [agent])
        change = Change(
            make_unique_name(index.home), lineage[0], shared_ids=lineage, rewrites=plan_relisting(index, agents)
        )
        result = _describe_agents([agent], agents)
        result["overfull_teams"] = _find_overfull_teams(context.host, index, agents)
        return Plan(change), result

    return run_transaction(context, lineage[0], plan_relist)


def _find_overfull_teams(host: Host, index: SessionIndex, agents: list[TrashedAgent]) -> list[OverfullTeam]:
    """Return the teams that have more teammates than seats with `agents`. The host then refuses only a new one."""
    # Only the teammates of host 0.2.1 take seats, and only they have member records beside their catalog row.
    added_counts = Counter(agent.parent_id for agent in agents if agent.is_teammate and len(agent.records) > 1)
    limit = host.get_team_member_limit() if host.is_running and added_counts else _DEFAULT_TEAM_MEMBER_LIMIT
    teams: list[OverfullTeam] = []
    for lead_id, added_count in added_counts.items():
        count = added_count + sum(row.is_teammate for row in index.get_roster(lead_id).rows.values())
        if limit and count > limit:
            teams.append({"session": lead_id, "teammates": count, "limit": limit, "assumed": not host.is_running})
    return teams


def _describe_agents(removed_agents: Iterable[TrashedAgent], restored_agents: list[TrashedAgent]) -> RestoreResult:
    result, old_names = _make_empty_result(), {agent.id: agent.name for agent in removed_agents}
    for agent in restored_agents:
        result["agents"].append(agent.ref)
        result["released_tasks"] += agent.released_tasks
        if (old_name := old_names.get(agent.id)) and agent.name and agent.name != old_name:
            result["renamed"].append({"id": agent.id, "old_name": old_name, "name": agent.name})
    return result


def _make_empty_result() -> RestoreResult:
    return {
        "entries": [],
        "conversations": [],
        "agents": [],
        "nested": [],
        "overfull_teams": [],
        "renamed": [],
        "released_tasks": [],
        "files": [],
        "undone_moves": [],
        "undone_repairs": [],
        "skipped": [],
        "cancelled": False,
    }
