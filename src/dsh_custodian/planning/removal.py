"""Planning the removal of agents: tombstones replace their records in the parent's log, and their files go."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.worktrees import find_worktrees
from dsh_custodian.logs.events import CURRENT_FORMAT, line_to_string
from dsh_custodian.logs.roster import make_tombstone
from dsh_custodian.messages import Message
from dsh_custodian.planning import effects
from dsh_custodian.planning.agent_tree import AgentNode, AgentTree
from dsh_custodian.planning.names import describe_agent
from dsh_custodian.planning.purge import Purge, Purger, make_purge_effects
from dsh_custodian.state import trash
from dsh_custodian.state.journal import Change, Rewrite
from dsh_custodian.state.paths import PathCodec, get_time_ms, make_unique_name
from dsh_custodian.state.session_sizes import compute_sessions_size
from dsh_custodian.state.trash import AgentRef, TaskRef, TrashedAgent, TrashEntry
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import PlanResult
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.upgrade import UPGRADE_WARNING

RemovalMode = Literal["trash", "purge", "keep-files"]


class RemovedAgent(AgentRef):
    parent: str
    records: int
    descendants: list[str]
    tasks: list[TaskRef]  # released
    size: int


class RemovalSummary(PlanResult):
    """The removal of some agents from one session."""

    session: str
    mode: RemovalMode
    agents: list[RemovedAgent]
    agent_count: int  # with their descendants, which for a purge include those that were removed earlier
    size: int
    freed: int  # only a purge frees space
    entry: str | None  # what `restore` takes
    backup: str | None
    deleted: list[str]  # the backups and the parts of the trash that a purge also deletes
    kept: list[Message]  # what stays, and why


class RemovalPlan(NamedTuple):
    plan: Plan
    members: list[AgentNode]  # the named agents and all their descendants
    summary: RemovalSummary


class _Subtree(NamedTuple):
    """A named agent with its descendants."""

    members: list[AgentNode]  # the agent first
    tasks: list[TaskRef]  # in progress, of any member

    @property
    def directory_ids(self) -> list[str]:
        return [member.id for member in self.members if member.has_directory]


def plan_removal(
    tree: AgentTree,
    residents: Residents,
    nodes: list[AgentNode],
    mode: RemovalMode,
    *,
    batch: str | None = None,
    purger: Purger | None = None,
    dry_run: bool = False,
) -> RemovalPlan:
    """Plan to remove `nodes` with their descendants. The mode `purge` requires `purger`."""
    index = tree.index
    nodes = sorted(tree.select_topmost(nodes), key=lambda node: node.depth)
    for node in nodes:
        if node.row.phase == "provisioning" and node.parent_id in residents:  # its last record is yet to be written
            raise CustodianError("still-provisioning", "agents.still-provisioning", name=node.row.name)
    subtrees = [_get_subtree(tree, node) for node in nodes]
    members = [member for subtree in subtrees for member in subtree.members]
    directory_ids = [member.id for member in members if member.has_directory]
    task_owners = [member.ref for member in members if tree.get_tasks_in_progress(member.id)]
    lineage = index.get_lineage(tree.root_id)
    change = Change(
        make_unique_name(index.home),
        lineage[0],
        shared_ids=lineage + tree.get_ancestor_ids(nodes),
        exclusive_sessions=[(id, Path(index.require_directory(id))) for id in directory_ids],
        rewrites=_plan_rewrites(tree, nodes, task_owners, files_kept=mode == "keep-files"),
        removed_ids=[] if mode == "keep-files" else directory_ids,
    )

    purge = None
    if mode == "purge":
        assert purger is not None, "mode 'purge' requires a purger"
        names = {member.id: describe_agent(member.ref) for member in members if not member.is_foreign}
        purge = purger.plan_purge(index, tree.root_id, names)
        plan = purge.add_to_plan(index, Plan(change, effects=make_purge_effects(index, residents, purge.names)))
    else:
        make_effect = effects.make_move_effect if mode == "trash" else effects.make_unlist_effect
        plan = plan_move_to_trash(index, change, _make_entry(index, change, subtrees, mode, batch))
        plan = plan._replace(effects=[make_effect(member.ref) for member in members])
    releases = [
        effects.make_release_effect(owner, task)
        for owner in task_owners
        for task in tree.get_tasks_in_progress(owner["id"])
    ]
    plan = plan._replace(effects=[*plan.effects, *releases])
    return RemovalPlan(plan, members, _summarize(tree, subtrees, plan, mode, purge, dry_run=dry_run))


def plan_move_to_trash(index: SessionIndex, change: Change, entry: TrashEntry) -> Plan:
    """Return `change` followed by creating `entry` and moving every item that it lists into it."""
    codec, directory = PathCodec(index.home), entry.get_directory(index.home)
    manifest_path = directory / trash.MANIFEST_NAME
    moves = [(codec.decode(item.origin), directory / item.name) for item in entry.list_items()]
    change = msgspec.structs.replace(change, creates=[manifest_path], moves_after_commit=moves)
    return Plan(change, {manifest_path: entry.encode()})


def _get_subtree(tree: AgentTree, node: AgentNode) -> _Subtree:
    members = [member for member in tree.get_subtree(node) if member is node or not member.is_foreign]
    return _Subtree(members, [task for member in members for task in tree.get_tasks_in_progress(member.id)])


def _plan_rewrites(
    tree: AgentTree, nodes: list[AgentNode], task_owners: list[AgentRef], *, files_kept: bool
) -> list[Rewrite]:
    """Return the tombstones for each parent's log, and the task releases for the log that holds the task board.

    A rewrite that only releases tasks comes last, since it cannot commit a change.
    """
    rewrites: dict[str, Rewrite] = {}

    def get_rewrite(session_id: str) -> Rewrite:
        if session_id not in rewrites:
            rewrites[session_id] = Rewrite(session_id, Path(tree.index.require_log(session_id).path), [], [])
        return rewrites[session_id]

    for node in nodes:
        for record in node.row.records:  # an agent that `--keep-files` has unlisted has none
            tombstone = make_tombstone(record, files_kept=files_kept)
            get_rewrite(node.parent_id).swaps.append((line_to_string(record.line), line_to_string(tombstone)))
    if rewrites and task_owners and tree.task_board:
        get_rewrite(tree.task_board.session_id).released_owner_ids.extend(owner["id"] for owner in task_owners)
    return list(rewrites.values())


def _make_entry(
    index: SessionIndex,
    change: Change,
    subtrees: list[_Subtree],
    kind: Literal["trash", "keep-files"],
    batch: str | None,
) -> TrashEntry:
    agents = []
    for subtree in subtrees:
        node, *descendants = subtree.members
        agent = TrashedAgent(
            id=node.id,
            name=node.row.name,
            label=node.row.label,
            parent_id=node.parent_id,
            records=[line_to_string(record.line) for record in node.row.records],
            items=trash.list_items_of_sessions(index, subtree.directory_ids) if kind == "trash" else [],
            descendants=[descendant.ref for descendant in descendants],
            released_tasks=subtree.tasks,
            is_teammate=node.row.is_teammate,
        )
        agents.append(agent)
    return TrashEntry(
        name=change.name,
        kind=kind,
        created=get_time_ms(),
        conversation_id=change.conversation_id,
        batch=batch,
        title=index.get_title(change.conversation_id),
        agents=agents,
    )


def _summarize(
    tree: AgentTree, subtrees: Sequence[_Subtree], plan: Plan, mode: RemovalMode, purge: Purge | None, *, dry_run: bool
) -> RemovalSummary:
    index, change = tree.index, plan.change
    agents: list[RemovedAgent] = []
    for subtree in subtrees:
        node = subtree.members[0]
        agents.append(
            {
                **node.ref,
                "parent": node.parent_id,
                "records": len(node.row.records),
                "descendants": [id for id in subtree.directory_ids if id != node.id],
                "tasks": subtree.tasks,
                "size": compute_sessions_size(index, subtree.directory_ids),
            }
        )
    worktrees = find_worktrees(index, [session_id for session_id, _ in change.exclusive_sessions])
    kept = [Message("conversations.note-worktree", path=path) for path in worktrees]
    if any(index.require_log(rewrite.session_id).version < CURRENT_FORMAT for rewrite in change.rewrites):
        kept.append(UPGRADE_WARNING)
    member_count = sum(len(subtree.members) for subtree in subtrees)
    return {
        "dry_run": dry_run,
        "effects": list(plan.effects),
        "session": tree.root_id,
        "mode": mode,
        "agents": agents,
        "agent_count": max(sum(map(bool, purge.names.values())), member_count) if purge else member_count,
        "size": sum(agent["size"] for agent in agents),
        "freed": purge.freed if purge else 0,
        "entry": None if dry_run or purge else change.name,
        "backup": None if dry_run or purge or not change.rewrites else str(index.home.backups / change.name),
        "deleted": [str(path) for path in purge.copy_paths] if purge else [],
        "kept": [*kept, Message("agents.kept-mentions")] if purge else kept,
    }
