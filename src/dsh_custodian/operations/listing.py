"""Listing the conversations of a home, and the agents of a session. Sizes are bytes, and times are Unix time in ms."""

from collections import Counter
from typing import Literal, TypedDict

from dsh_custodian.errors import CustodianError, ErrorInfo
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import parse_directory_argument
from dsh_custodian.home.sidebar import Sidebar, read_sidebar
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, TOOL, declare_operation
from dsh_custodian.planning.agent_tree import AgentNode, AgentTree, PruneRule, select_finished_agents
from dsh_custodian.planning.conversations import (
    ConversationRow,
    is_idle_for,
    is_same_project,
    list_conversations,
)
from dsh_custodian.planning.names import format_display_name
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.planning.session_locator import SessionLocator
from dsh_custodian.state.paths import get_time_ms
from dsh_custodian.state.trash import AgentRef, TaskRef, TrashEntry
from dsh_custodian.text import normalize_text
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents

AgentState = Literal["running", "waiting", "inactive", "external", "no-files", "unreadable"]


class SessionsRequest(Request, frozen=True, kw_only=True):
    search: str = ""  # in the title, the id, or the name or label of an agent
    agent: str = ""  # in the name or label of an agent
    project: str = ""  # a project's directory or, if it is no such path, a part of one
    since: float | None = None  # seconds
    older_than: float | None = None  # seconds
    with_agents: bool = False
    archived: bool = False
    running: bool = False
    sort: Literal["activity", "size"] = "activity"
    limit: int | None = None


class SessionsTotal(TypedDict):
    """The totals of all matches, regardless of the limit."""

    conversations: int
    children: int
    size: int


class SessionsResult(TypedDict):
    sessions: list[ConversationRow]
    total: SessionsTotal
    problems: list[ErrorInfo]  # what could not be read, so that the list may be incomplete


@declare_operation("sessions", callers={CLI, GUI}, writes=False, runs_in_host=False)
def list_sessions(context: Context, request: SessionsRequest) -> SessionsResult:
    index = context.index
    errors = [
        CustodianError(
            "io-error", "conversations.io-error.left-out", path=str(error.filename), cause=str(error.strerror)
        )
        for error in index.project_errors
    ]
    try:
        sidebar = read_sidebar(context.home)
    except CustodianError as error:
        if request.archived:
            raise
        sidebar = Sidebar()
        errors.append(error)

    rows = _select_by_project(list_conversations(index, sidebar, context.get_all_residents()), request.project.strip())
    rows = [row for row in rows if _matches_request(index, row, request)]
    if request.sort == "size":
        rows.sort(key=lambda row: -row["size"])
    return {
        "sessions": rows if request.limit is None else rows[: max(request.limit, 0)],
        "total": {
            "conversations": len(rows),
            "children": sum(row["children"] for row in rows),
            "size": sum(row["size"] for row in rows),
        },
        "problems": [error.to_info() for error in errors],
    }


def _select_by_project(rows: list[ConversationRow], query: str) -> list[ConversationRow]:
    """Return the rows that `delete` and `prune` select for the path `query`. Text that is no path matches in part."""
    if not query:
        return rows
    directory = parse_directory_argument(query)
    matching_projects = {path for path in {row["project"] for row in rows} if is_same_project(directory, path)}
    is_absolute = directory == parse_directory_argument(query, allow_relative=False)
    if matching_projects or is_absolute or _normalize_path(query).partition("/")[0] in (".", ".."):
        return [row for row in rows if row["project"] in matching_projects]
    return [row for row in rows if _normalize_path(query) in f"{_normalize_path(row['project'])}/"]


def _matches_request(index: SessionIndex, row: ConversationRow, request: SessionsRequest) -> bool:
    if (request.archived and not row["archived"]) or (request.with_agents and not row["children"]):
        return False
    if request.since is not None and row["last_activity"] < get_time_ms() - request.since * 1000:
        return False
    if request.older_than is not None and not is_idle_for(row["last_activity"], request.older_than):
        return False
    if request.running and not row["running"]:
        return False
    # These come last, because they may read logs.
    if request.agent and not _has_agent(index, row, normalize_text(request.agent)):
        return False
    query = normalize_text(request.search)
    return not query or query in normalize_text(f"{row['title']} {row['id']}") or _has_agent(index, row, query)


def _has_agent(index: SessionIndex, row: ConversationRow, query: str) -> bool:
    if not row["children"]:
        return False
    agents = SessionLocator(index, row["id"], include_trash=False).list_descendant_refs(row["id"])
    return any(query in normalize_text(text) for agent in agents for text in (agent["name"] or "", agent["label"]))


def _normalize_path(path: str) -> str:
    return normalize_text(path).replace("\\", "/")


class ListRequest(Request, frozen=True, kw_only=True):
    session: str


class Agent(AgentRef):
    path: str | None  # by which the host addresses it, such as outer/inner
    parent: str
    depth: int  # 1 for the session's own children
    state: AgentState
    phase: str | None  # of a teammate of host 0.2.1: provisioning, active or failed
    mode: str  # continuable, one-shot, external or unknown
    running: bool  # in a turn
    resident: bool  # loaded in a host, where it occupies a slot
    size: int  # with its descendants
    last_activity: int | None  # None if it has no directory
    descendants: int
    tasks: list[TaskRef]  # in progress
    problem: Message | None  # why its own log cannot be read


class TrashLocation(TypedDict):
    entry: str
    name: str
    targets: list[str]  # what `restore` takes together with the entry


class ListResult(TypedDict):
    session: str
    title: str
    teammates: list[Agent]
    subagents: list[Agent]  # each after its parent, which may be a teammate
    removed: TrashLocation | None  # if the session itself is in the trash


class FinishedResult(TypedDict):
    ids: list[str]


@declare_operation("list", callers={CLI, GUI, TOOL}, writes=False, runs_in_host=True)
def list_agents(context: Context, request: ListRequest) -> ListResult:
    """Return the agents that the host lists below a session, at every depth."""
    resolver = SessionResolver(context.index)
    if request.session not in context.index.directories and (entry := resolver.find_holding_entry(request.session)):
        location = _locate_in_entry(entry, request.session)
        return {"session": request.session, "title": "", "teammates": [], "subagents": [], "removed": location}
    session_id = resolver.resolve_present(request.session)
    index, residents = context.get_view(session_id)
    tree = AgentTree(index, session_id)
    nodes, paths = tree.list_listed_nodes(), tree.compute_paths()
    sizes, times = tree.compute_sizes(), tree.compute_last_activities()
    descendant_counts: Counter[str] = Counter()
    for node in reversed(nodes):
        descendant_counts[node.parent_id] += 1 + descendant_counts[node.id]
    agents = [
        _describe_node(
            tree, node, residents, sizes[node.id], times[node.id], paths[node.id], descendant_counts[node.id]
        )
        for node in nodes
    ]
    return {
        "session": session_id,
        "title": index.get_title(session_id),
        "teammates": [agent for agent in agents if agent["teammate"]],
        "subagents": [agent for agent in agents if not agent["teammate"]],
        "removed": None,
    }


@declare_operation("finished", callers={GUI}, writes=False, runs_in_host=True)
def list_finished_agents(context: Context, request: ListRequest) -> FinishedResult:
    """Return the subagents that `prune` would take regardless of their age."""
    session_id = SessionResolver(context.index).resolve_present(request.session)
    index, residents = context.get_view(session_id)
    selection = select_finished_agents(AgentTree(index, session_id), residents, PruneRule())
    return {"ids": [node.id for node in selection.nodes]}


def _describe_node(
    tree: AgentTree,
    node: AgentNode,
    residents: Residents,
    size: int,
    last_activity: int,
    path: str | None,
    descendant_count: int,
) -> Agent:
    error = tree.roster_errors.get(node.id) or tree.index.header_errors.get(node.id)
    state: AgentState
    if node.id in residents:
        state = "running" if residents[node.id] else "waiting"
    elif error:
        state = "unreadable"
    elif node.row.mode == "external":
        state = "external"
    else:
        state = "inactive" if last_activity else "no-files"
    return {
        **node.ref,
        "path": path,
        "parent": node.parent_id,
        "depth": node.depth,
        "state": state,
        "phase": node.row.phase,
        "mode": node.row.mode,
        "running": state == "running",
        "resident": node.id in residents,
        "size": size,
        "last_activity": last_activity or None,
        "descendants": descendant_count,
        "tasks": tree.get_tasks_in_progress(node.id),
        "problem": error.text if error else None,
    }


def _locate_in_entry(entry: TrashEntry, session_id: str) -> TrashLocation:
    names = (format_display_name(agent) for agent in entry.list_agents() if agent["id"] == session_id)
    holder_ids = [agent.id for agent in entry.agents if any(item.session_id == session_id for item in agent.items)]
    return {"entry": entry.name, "name": next(names, entry.title), "targets": holder_ids}
