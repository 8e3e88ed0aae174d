"""Removing agents with their descendants: those that the user names, or the finished ones that a rule selects.

They go to the trash, are deleted permanently, or leave only their parent's list.
"""

from collections import Counter
from typing import TypedDict

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, SHELL, TOOL, WORKER, declare_operation
from dsh_custodian.planning import effects
from dsh_custodian.planning.agent_tree import (
    AgentTree,
    ExclusionReason,
    PruneRule,
    resolve_targets,
    select_finished_agents,
)
from dsh_custodian.planning.conversations import is_same_project
from dsh_custodian.planning.effects import QueuedMessage, get_delete_key, get_move_key
from dsh_custodian.planning.names import describe_conversation
from dsh_custodian.planning.purge import Purger
from dsh_custodian.planning.removal import RemovalMode, RemovalPlan, RemovalSummary, plan_removal
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.processes.results import LeftoverRow
from dsh_custodian.state.paths import make_unique_name
from dsh_custodian.state.trash import AgentRef
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import ConsentRequest, Effect, strip_version
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.runner import PlannedBatchResult, run_planned_batch, run_transaction
from dsh_custodian.transaction.upgrade import UPGRADE_WARNING

DEFAULT_MIN_IDLE_SECONDS = 7 * 86400


class RemoveRequest(ConsentRequest, frozen=True, kw_only=True):
    session: str
    targets: list[str]
    mode: RemovalMode = "trash"


class RemoveResult(RemovalSummary):
    stopped: list[AgentRef]
    dropped: list[QueuedMessage]
    processes: list[LeftoverRow]  # that the agents left running


@declare_operation(
    "remove",
    callers={CLI, SHELL, GUI, TOOL},
    writes=True,
    runs_in_host=True,
    needs_consent=lambda request: request.mode == "purge",
)
def remove_agents(context: Context, request: RemoveRequest) -> RemoveResult:
    """Resolve the targets and plan. `run_transaction` checks the consent, stops them, plans again and applies."""
    session_id = SessionResolver(context.index).resolve_present(request.session)
    context.require_own_session(session_id)
    purger = Purger(context)
    # The last plan sees every agent stopped, so these are collected from all the plans.
    stopped: dict[str, AgentRef] = {}
    dropped: dict[str, QueuedMessage] = {}

    def plan_remove(index: SessionIndex, residents: Residents) -> tuple[Plan, RemovalPlan]:
        tree, nodes = resolve_targets(index, session_id, request.targets, for_purge=request.mode == "purge")
        removal = plan_removal(tree, residents, nodes, request.mode, purger=purger, dry_run=request.dry_run)
        members = [member for member in removal.members if not member.is_foreign]
        agents = [member.ref for member in members]
        senders = {agent_id: node.ref for agent_id, node in tree.nodes.items()}
        messages = effects.list_queued_messages(context.host, residents, agents, senders)
        stopped.update({agent["id"]: agent for agent in agents if agent["id"] in residents})
        dropped.update({message["id"]: message for message in messages})
        stop_effects = [*effects.make_stop_effects(agents, residents), *map(effects.make_drop_effect, messages)]
        removal.summary["effects"][:0] = stop_effects
        agents_to_stop = {member.id: member.parent_id for member in members}
        return removal.plan._replace(agents_to_stop=agents_to_stop, effects=removal.summary["effects"]), removal

    conversation_id = context.index.get_conversation_id(session_id)
    removal = run_transaction(
        context, conversation_id, plan_remove, dry_run=request.dry_run, agreed_keys=request.get_agreed_keys()
    )
    sweep = purger.finish(dry_run=request.dry_run)
    member_ids = [member.id for member in removal.members]
    return {
        **removal.summary,
        "freed": removal.summary["freed"] + sweep.freed,
        "kept": [*sweep.notes, *removal.summary["kept"]],
        "stopped": list(stopped.values()),
        "dropped": list(dropped.values()),
        "processes": [] if request.dry_run else context.host.list_leftover_processes(member_ids),
    }


class PruneRequest(ConsentRequest, frozen=True, kw_only=True):
    session: str | None = None  # None is every conversation
    conversations: list[str] | None = None  # without `session`: only the conversations with these ids
    project: str | None = None  # the absolute path of a directory
    older_than: float = DEFAULT_MIN_IDLE_SECONDS  # seconds since the last activity
    keep: int = 0
    label: str = "*"
    teammates: bool = False
    purge: bool = False
    batch: str | None = None  # to make this a part of a larger run


class PrunedSession(RemovalSummary):
    title: str
    members: list[AgentRef]  # the agents and all their descendants


class ExclusionCount(TypedDict):
    reason: ExclusionReason
    count: int
    text: Message


class PruneResult(PlannedBatchResult):
    batch: str | None  # what `restore` takes to undo the whole run
    removals: list[PrunedSession]
    old_format: int  # conversations that only a running host can upgrade
    excluded: list[ExclusionCount]  # the agents that the rule left out
    size: int
    freed: int  # only a purge frees space


@declare_operation(
    "prune",
    callers={CLI, SHELL, GUI, WORKER},
    writes=True,
    runs_in_host=True,
    needs_consent=lambda request: request.purge,
)
def prune_agents(context: Context, request: PruneRequest) -> PruneResult:
    index = context.index
    session_id = None if request.session is None else SessionResolver(index).resolve_present(request.session)
    context.require_own_session(session_id)
    request = msgspec.structs.replace(request, batch=request.batch or f"prune-{make_unique_name(context.home)}")
    if session_id is None:
        session_ids = sorted({index.get_conversation_id(id) for id in index.children if id in index.directories})
        if request.conversations is not None:
            session_ids = sorted(set(session_ids).intersection(request.conversations))
    else:
        session_ids = [session_id]
    if request.project is not None:
        session_ids = [id for id in session_ids if is_same_project(request.project, _get_project(index, id))]

    pruner, total = _SessionPruner(context, request), _make_empty_result(request.dry_run)
    run_planned_batch(context, request, session_ids, pruner.prune_session, total, raise_errors=session_id is not None)
    sweep = pruner.purger.finish(dry_run=request.dry_run)
    total["freed"] += sweep.freed
    total["kept"] += sweep.notes
    total["batch"] = request.batch if total["removals"] and not (request.dry_run or request.purge) else None
    exclusion_counts: Counter[ExclusionReason] = Counter()
    for exclusion in total["excluded"]:
        exclusion_counts[exclusion["reason"]] += exclusion["count"]
    total["excluded"] = _describe_exclusions(exclusion_counts)
    return total


class _SessionPruner:
    def __init__(self, context: Context, request: PruneRequest) -> None:
        self.purger = Purger(context)
        self._context = context
        self._request = request
        self._rule = PruneRule(request.older_than, request.keep, request.label, request.teammates)
        self._agreed_keys = request.get_agreed_keys()
        self._agreed_subjects = None if request.agreed is None else frozenset(map(strip_version, request.agreed))

    def prune_session(self, session_id: str, dry_run: bool) -> PruneResult:
        context = self._context
        try:
            if context.is_open_elsewhere(session_id):
                forwarded = msgspec.structs.replace(self._request, session=session_id, dry_run=dry_run)
                return prune_agents.forward(context, forwarded, session_id)
            return run_transaction(
                context,
                context.index.get_conversation_id(session_id),
                lambda index, residents: self._plan_pruning(index, residents, session_id, dry_run=dry_run),
                dry_run=dry_run,
                agreed_keys=self._agreed_keys,
            )
        except CustodianError as error:
            if error.code != "old-format" or self._request.session is not None:
                raise
        return _make_empty_result(dry_run) | {"old_format": 1}

    def _plan_pruning(
        self, index: SessionIndex, residents: Residents, session_id: str, *, dry_run: bool
    ) -> tuple[Plan | None, PruneResult]:
        """Plan to remove the finished agents. None is stopped: one that has woken up is no longer finished."""
        request, result = self._request, _make_empty_result(dry_run)
        tree = AgentTree(index, session_id, read_all_logs=request.purge)
        nodes, exclusion_counts = select_finished_agents(tree, residents, self._rule)
        result["excluded"] = _describe_exclusions(exclusion_counts)
        if self._agreed_subjects is not None:  # an agent that has finished since the question waits for the next run
            get_key = get_delete_key if request.purge else get_move_key
            nodes = [node for node in nodes if get_key(node.id) in self._agreed_subjects]
        if not nodes:
            return None, result

        plan, members, summary = plan_removal(
            tree,
            residents,
            nodes,
            "purge" if request.purge else "trash",
            batch=request.batch,
            purger=self.purger,
            dry_run=dry_run,
        )
        title = index.get_title(session_id)
        conversation = describe_conversation(session_id, title)
        result["effects"] = [_add_origin(effect, conversation) for effect in plan.effects]
        result["removals"] = [{**summary, "title": title, "members": [member.ref for member in members]}]
        result["size"], result["freed"] = summary["size"], summary["freed"]
        result["kept"] = [note for note in summary["kept"] if request.purge or note == UPGRADE_WARNING]
        return plan, result


def _get_project(index: SessionIndex, session_id: str) -> str:
    header = index.get_header(index.get_conversation_id(session_id))
    return header.cwd if header else ""


def _add_origin(effect: Effect, conversation: Message) -> Effect:
    if effect["key"] == "traces":  # one line for all conversations
        return effect
    return {"key": effect["key"], "text": Message("agents.entry-from", title=effect["text"], conversation=conversation)}


def _describe_exclusions(counts: Counter[ExclusionReason]) -> list[ExclusionCount]:
    return [
        {"reason": reason, "count": count, "text": Message(f"agents.excluded-{reason}", n=count)}
        for reason, count in counts.most_common()
    ]


def _make_empty_result(dry_run: bool) -> PruneResult:
    return {
        "dry_run": dry_run,
        "effects": [],
        "batch": None,
        "removals": [],
        "skipped": [],
        "cancelled": False,
        "old_format": 0,
        "excluded": [],
        "size": 0,
        "freed": 0,
        "kept": [],
    }
