"""The descendants of one session, and selecting among them: those that a query names, or those that are finished."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.home.index import SessionIndex, walk_descendants
from dsh_custodian.logs.roster import Roster, RosterRow, join_agent_path
from dsh_custodian.messages import Message
from dsh_custodian.planning.names import make_agent_ref
from dsh_custodian.planning.resolver import AgentMatcher
from dsh_custodian.state import trash
from dsh_custodian.state.paths import get_time_ms
from dsh_custodian.state.session_sizes import compute_subtree_sizes
from dsh_custodian.state.trash import AgentRef, TaskRef, TrashedAgent, make_unnamed_ref
from dsh_custodian.text import normalize_text
from dsh_custodian.transaction.host import Residents

# Why the rule excludes an agent.
ExclusionReason = Literal["teammate", "task", "label", "loaded", "unread", "unreadable", "recent", "kept"]


class AgentNode(msgspec.Struct, eq=False):
    row: RosterRow  # without records if the parent's log does not list the agent
    parent_id: str
    depth: int  # 1 for a child of the tree's root
    is_listed: bool  # the host shows it: its parent's log lists it, and so on up to the tree's root
    has_directory: bool
    is_foreign: bool = False  # its row claims a directory whose header names another parent

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def ref(self) -> AgentRef:
        return make_agent_ref(self.row)


class AgentTree:
    """Every descendant of `root_id`. Headers give most of them, and rows give those without a readable header."""

    def __init__(
        self, index: SessionIndex, root_id: str, *, read_all_logs: bool = False, require_root_roster: bool = True
    ) -> None:
        """Unless `read_all_logs` is set, a log is read only if a header or the cache shows that it has children."""
        self.index = index
        self.root_id = root_id
        self.nodes: dict[str, AgentNode] = {}  # each after its parent
        self.roster_errors: dict[str, CustodianError] = {}  # of the sessions whose rows cannot be read
        self._rows: dict[str, dict[str, RosterRow]] = {}
        self._child_ids: dict[str, list[str]] = {}
        self._header_children = index.children  # this reads every header, and so fills `header_errors`
        self._read_all_logs = read_all_logs or bool(index.header_errors)
        if require_root_roster:
            self._rows[root_id] = index.get_roster(root_id).rows

        for agent_id, parent_id in walk_descendants(root_id, self._read_child_ids).items():
            self._add_node(self._rows[parent_id].get(agent_id) or RosterRow(agent_id), parent_id, is_foreign=False)
        for parent_id, rows in self._rows.items():
            for row in rows.values():
                if row.id != root_id and row.id not in self.nodes:
                    self._add_node(row, parent_id, is_foreign=True)

    def list_listed_nodes(self) -> list[AgentNode]:
        return [node for node in self.nodes.values() if node.is_listed]

    def get_subtree(self, node: AgentNode) -> list[AgentNode]:
        """Return `node` and then its descendants."""
        descendant_ids = walk_descendants(node.id, lambda parent_id: self._child_ids.get(parent_id, ()))
        return [node, *(self.nodes[agent_id] for agent_id in descendant_ids)]

    def select_topmost(self, nodes: Iterable[AgentNode]) -> list[AgentNode]:
        """Return `nodes` without duplicates and without the descendants of other members."""
        selected = {node.id: node for node in nodes}
        covered_ids: set[str] = set()
        for node in self.nodes.values():
            if node.parent_id in selected or node.parent_id in covered_ids:
                covered_ids.add(node.id)
        return [node for node in selected.values() if node.id not in covered_ids]

    def get_ancestor_ids(self, nodes: Iterable[AgentNode]) -> list[str]:
        """Return the ancestors of `nodes` below the tree's root."""
        ancestor_ids: dict[str, None] = {}
        for node in nodes:
            while node.parent_id != self.root_id and node.parent_id not in ancestor_ids:
                ancestor_ids[node.parent_id] = None
                node = self.nodes[node.parent_id]
        return list(ancestor_ids)

    def compute_sizes(self) -> dict[str, int]:
        """Return the size of each agent together with its descendants."""
        parent_ids = {node.id: node.parent_id for node in self.nodes.values() if not node.is_foreign}
        return dict.fromkeys(self.nodes, 0) | compute_subtree_sizes(self.index, parent_ids)

    def compute_last_activities(self) -> dict[str, int]:
        """Return the time of the last event of each agent or any of its descendants, or 0 if none has a log."""
        times = {
            id: self.index.get_last_activity([id] if node.has_directory else []) for id, node in self.nodes.items()
        }
        for node in reversed(self.nodes.values()):
            if node.parent_id in times:
                times[node.parent_id] = max(times[node.parent_id], times[node.id])
        return times

    def compute_paths(self) -> dict[str, str | None]:
        """Return the path by which the host addresses each agent, such as `outer/inner`."""
        paths = {self.root_id: get_agent_path(self.index, self.root_id)}
        for node in self.nodes.values():
            paths[node.id] = join_agent_path(paths[node.parent_id], node.row.name)
        return paths

    @cached_property
    def task_board(self) -> Roster | None:
        """The roster that records the tasks of agents at every depth. None if it is unreadable."""
        with suppress(CustodianError, OSError):  # the agents can still be listed and removed
            return self.index.get_roster(_get_team_lineage(self.index, self.root_id)[0])
        return None

    def get_tasks_in_progress(self, agent_id: str) -> list[TaskRef]:
        tasks = self.task_board.get_tasks_in_progress(agent_id) if self.task_board else []
        return [{"id": task["id"], "subject": task["subject"]} for task in tasks]

    def owns_unfinished_task(self, agent_id: str) -> bool:
        tasks = self.task_board.get_owned_tasks(agent_id) if self.task_board else []
        return any(task.get("status") not in ("completed", "deleted") for task in tasks)

    def list_unlisted_nodes(self) -> list[AgentNode]:
        """Return the agents that `--keep-files` has unlisted, named from their trash entry or their descriptor."""
        nodes = [node for node in self.nodes.values() if not node.row.records and self._has_tombstone(node)]
        entries = trash.find_entries(self.index.home, [node.id for node in nodes])
        trashed_agents = {agent.id: agent for entry in reversed(entries) for agent in entry.agents}
        for node in nodes:
            if agent := trashed_agents.get(node.id):
                node.row.name, node.row.label, node.row.is_teammate = agent.name, agent.label, agent.is_teammate
            else:
                node.row.label = str((self.index.read_descriptor(node.id) or {}).get("label", ""))
        return nodes

    def _has_tombstone(self, node: AgentNode) -> bool:
        parent = self.nodes.get(node.parent_id)
        if node.parent_id in self.roster_errors or (parent and not (parent.is_listed and parent.has_directory)):
            return False
        return node.id in self.index.get_roster(node.parent_id).tombstones

    def _read_child_ids(self, parent_id: str) -> list[str]:
        if parent_id not in self._rows:
            self._rows[parent_id] = self._read_rows(parent_id)
        headers = {child_id: self.index.get_header(child_id) for child_id in self._rows[parent_id]}
        row_ids = [id for id, header in headers.items() if header is None or header.parent_id == parent_id]
        return [*row_ids, *self._header_children.get(parent_id, ())]

    def _read_rows(self, session_id: str) -> dict[str, RosterRow]:
        if session_id not in self.index.directories:
            return {}
        # The cache knows the children that have no header: external ones, and those whose directory is gone.
        has_children = session_id in self._header_children or self.index.projections.lists_children(session_id)
        try:
            return self.index.get_roster(session_id).rows if has_children or self._read_all_logs else {}
        except (CustodianError, OSError) as error:
            self.roster_errors[session_id] = convert_error(error)
            return {}

    def _add_node(self, row: RosterRow, parent_id: str, *, is_foreign: bool) -> None:
        parent = self.nodes.get(parent_id)
        self.nodes[row.id] = AgentNode(
            row,
            parent_id,
            depth=parent.depth + 1 if parent else 1,
            is_listed=bool(row.records) and (parent is None or parent.is_listed),
            has_directory=not is_foreign and row.id in self.index.directories,
            is_foreign=is_foreign,
        )
        self._child_ids.setdefault(parent_id, []).append(row.id)


def get_agent_path(index: SessionIndex, session_id: str) -> str | None:
    """Return a path such as `outer/inner`: empty for a root, and None if a name in it is missing or unreadable."""
    path: str | None = ""
    for parent_id, child_id in pairwise(_get_team_lineage(index, session_id)):
        try:
            row = index.get_roster(parent_id).rows.get(child_id)
        except (CustodianError, OSError):
            return None
        path = join_agent_path(path, row.name if row else None)
    return path


def make_trash_matcher(index: SessionIndex, agents: Sequence[TrashedAgent]) -> AgentMatcher:
    """Return a matcher for removed agents, with the path that each would have if it were restored."""
    parent_paths = {parent_id: get_agent_path(index, parent_id) for parent_id in {agent.parent_id for agent in agents}}
    paths = {agent.id: join_agent_path(parent_paths[agent.parent_id], agent.name) for agent in agents}
    return AgentMatcher((agent.ref for agent in agents), paths)


def resolve_targets(
    index: SessionIndex, session_id: str, queries: Sequence[str], *, for_purge: bool = False
) -> tuple[AgentTree, list[AgentNode]]:
    """Return the agents that `queries` name. Only descendants can be named, which is all that a model may touch.

    A purge reads every log, so that it misses no descendant, and can also name an unlisted agent.
    """
    if not queries or not all(query.strip() for query in queries):
        raise CustodianError("bad-request", "requests.bad-request.empty", name="target")
    for read_all_logs in (True,) if for_purge else (False, True):
        tree = AgentTree(index, session_id, read_all_logs=read_all_logs)
        matcher = AgentMatcher((node.ref for node in tree.list_listed_nodes()), tree.compute_paths())
        matches = {query: matcher.match_one(query) for query in queries}
        if all(matches.values()):
            break
    if for_purge and not all(matches.values()):
        unlisted_matcher = AgentMatcher(node.ref for node in tree.list_unlisted_nodes())
        matches = {query: agent_id or unlisted_matcher.match_one(query) for query, agent_id in matches.items()}

    nodes = {}
    for query, agent_id in matches.items():
        if agent_id is None:
            raise _make_unknown_target_error(tree, matcher, query.strip())
        nodes[agent_id] = tree.nodes[agent_id]
    return tree, list(nodes.values())


def _get_team_lineage(index: SessionIndex, session_id: str) -> list[str]:
    """Return the lineage from the session that holds the task board: a side conversation, else the conversation."""
    lineage = index.get_lineage(session_id)
    header = index.get_header(lineage[1]) if len(lineage) > 1 else None
    return lineage[1:] if header and header.is_side else lineage


def _make_unknown_target_error(tree: AgentTree, matcher: AgentMatcher, query: str) -> CustodianError:
    index, lineage = tree.index, tree.index.get_lineage(tree.root_id)
    leads = [make_unnamed_ref(alias) for id in lineage for alias in (id, id.removeprefix("session-"))]
    if normalize_text(query) == "lead" or AgentMatcher(leads).match(query):
        return CustodianError("target-is-lead", "agents.target-is-lead", query=query)
    if AgentMatcher(map(make_agent_ref, index.get_roster(tree.root_id).inherited_rows.values())).match(query):
        return CustodianError("inherited-target", "agents.inherited-target", query=query)
    parent_ids = {tree.root_id, *tree.nodes}
    for entry in trash.find_entries(index.home, parent_ids):
        if make_trash_matcher(index, [agent for agent in entry.agents if agent.parent_id in parent_ids]).match(query):
            return CustodianError("unknown-target", "agents.unknown-target.removed", query=query, entry=entry.name)
    if suggestions := matcher.suggest(query):
        quoted = [Message("agents.quoted", name=name) for name in suggestions]
        return CustodianError("unknown-target", "agents.unknown-target.near", query=query, near=quoted)
    # An unreadable log may well list the agent.
    roster_errors = (error for parent_id, error in tree.roster_errors.items() if parent_id in index.children)
    return next(roster_errors, CustodianError("unknown-target", "agents.unknown-target", query=query))


class PruneRule(NamedTuple):
    min_idle_seconds: float = 0
    keep_count: int = 0  # of the most recently active matches
    label_pattern: str = "*"
    include_teammates: bool = False


class Selection(NamedTuple):
    nodes: list[AgentNode]
    exclusion_counts: Counter[ExclusionReason]


def select_finished_agents(
    tree: AgentTree, residents: Residents, rule: PruneRule, protected_ids: Collection[str] = ()
) -> Selection:
    """Return the agents whose whole subtree is finished and matches `rule`. `protected_ids` count as just active."""
    exclusion_counts: Counter[ExclusionReason] = Counter()
    candidates = []
    for node in tree.list_listed_nodes():
        if reason := _get_row_exclusion(tree, node, rule):
            exclusion_counts[reason] += 1
        else:
            candidates.append(node)

    states = _compute_subtree_states(tree, residents, candidates, rule)
    idle_since: dict[AgentNode, int] = {}
    for node in candidates:
        state = states[node.id]
        if isinstance(state, int):
            idle_since[node] = state
        else:
            exclusion_counts[state] += 1

    newest_nodes = sorted(idle_since, key=idle_since.__getitem__)[::-1][: rule.keep_count]
    kept_ids = {*(node.id for node in newest_nodes), *tree.get_ancestor_ids(newest_nodes)}
    protected_nodes = tree.select_topmost(tree.nodes[id] for id in protected_ids if id in tree.nodes)
    recent_ids = {member.id for node in protected_nodes for member in tree.get_subtree(node)}
    recent_ids.update(tree.get_ancestor_ids(protected_nodes))
    cutoff_ms = get_time_ms() - rule.min_idle_seconds * 1000
    selected = []
    for node, time_ms in idle_since.items():
        if node.id in kept_ids:
            exclusion_counts["kept"] += 1
        elif node.id in recent_ids or (rule.min_idle_seconds and time_ms > cutoff_ms):
            exclusion_counts["recent"] += 1
        else:
            selected.append(node)
    return Selection(selected, exclusion_counts)


def _get_row_exclusion(tree: AgentTree, node: AgentNode, rule: PruneRule) -> ExclusionReason | None:
    row, pattern = node.row, normalize_text(rule.label_pattern)
    if row.is_teammate and not rule.include_teammates:
        return "teammate"
    if row.phase == "provisioning":
        return "loaded"
    if tree.owns_unfinished_task(node.id):
        return "task"
    is_match = any(fnmatchcase(normalize_text(text), pattern) for text in (row.label, row.name) if text is not None)
    return None if is_match else "label"


def _compute_subtree_states(
    tree: AgentTree, residents: Residents, candidates: list[AgentNode], rule: PruneRule
) -> dict[str, int | ExclusionReason]:
    """Return for each candidate the time of the last event in its subtree, or why that subtree is not finished."""
    members = [member for node in tree.select_topmost(candidates) for member in tree.get_subtree(node)]
    states = {member.id: _get_own_state(tree, residents, member, rule) for member in members}
    for member in reversed(members):
        own_state, parent_state = states[member.id], states.get(member.parent_id)
        if isinstance(parent_state, int) and isinstance(own_state, int):
            states[member.parent_id] = max(parent_state, own_state)
        elif isinstance(parent_state, int) or (parent_state is not None and own_state == "loaded"):
            states[member.parent_id] = own_state
    return states


def _get_own_state(tree: AgentTree, residents: Residents, node: AgentNode, rule: PruneRule) -> int | ExclusionReason:
    if node.id in residents:
        return "loaded"
    if tree.owns_unfinished_task(node.id):
        return "task"
    if node.row.is_teammate and not rule.include_teammates:
        return "teammate"
    if not node.has_directory:
        return int(node.row.records[-1].event["time"])
    summary = tree.index.get_summary(node.id)
    if not summary.is_complete or node.id in tree.index.duplicate_directories:
        return "unreadable"
    if summary.unread_count:
        return "unread"
    return summary.last_activity
