"""Stopping work in a running host: named agents, or every turn, goal, background job and agent."""

from typing import NamedTuple, TypedDict

import msgspec

from dsh_custodian import __version__
from dsh_custodian.errors import CustodianError, SkippedItem, describe_skipped
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, SHELL, TOOL, declare_operation
from dsh_custodian.planning import effects
from dsh_custodian.planning.agent_tree import AgentTree, resolve_targets
from dsh_custodian.planning.effects import QueuedMessage
from dsh_custodian.planning.names import describe_agent, describe_conversation, format_display_name
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.processes.listing import list_home_processes
from dsh_custodian.processes.results import LeftoverRow
from dsh_custodian.state.hosts import list_workers
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.state.trash import AgentRef, make_unnamed_ref
from dsh_custodian.text import truncate_text
from dsh_custodian.transaction.consent import ConsentRequest, Effect, PlanResult, require_consent
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import SessionActivity, StopScope, require_capabilities
from dsh_custodian.transaction.runner import BatchResult, merge_results, run_batch

_MAX_LABEL_LENGTH = 80


class StopRequest(ConsentRequest, frozen=True, kw_only=True):
    session: str
    targets: list[str]


class StopResult(PlanResult):
    session: str
    stopped: list[AgentRef]
    inactive: list[AgentRef]
    dropped: list[QueuedMessage]
    processes: list[LeftoverRow]  # that the agents left running


@declare_operation("stop", callers={CLI, SHELL, GUI, TOOL}, writes=True, runs_in_host=True, recovers_first=False)
def stop_agents(context: Context, request: StopRequest) -> StopResult:
    """Interrupt and unload agents with their descendants. Their logs stay, and their queued messages are dropped."""
    host, session_id = context.host, SessionResolver(context.index).resolve_present(request.session)
    context.require_own_session(session_id)
    index, residents = context.get_view(session_id)
    tree, nodes = resolve_targets(index, session_id, request.targets)
    if not host.is_running:
        raise CustodianError("no-host", "transaction.no-host")
    require_capabilities(host, {"stop-agents"})
    members = [member for node in tree.select_topmost(nodes) for member in tree.get_subtree(node)]
    resident_members = [member for member in members if member.id in residents and not member.is_foreign]
    stopped = [member.ref for member in resident_members]
    dropped = effects.list_queued_messages(host, residents, stopped, {id: node.ref for id, node in tree.nodes.items()})
    planned_effects = [*effects.make_stop_effects(stopped, residents), *map(effects.make_drop_effect, dropped)]
    if not request.dry_run:
        require_consent(planned_effects, request.get_agreed_keys())
        host.stop_agents({member.id: member.parent_id for member in resident_members})
    return {
        "dry_run": request.dry_run,
        "effects": planned_effects,
        "session": session_id,
        "stopped": stopped,
        "inactive": [node.ref for node in nodes if node.id not in residents],
        "dropped": dropped,
        "processes": host.list_leftover_processes([member.id for member in members]),
    }


class StopAllRequest(ConsentRequest, frozen=True, kw_only=True):
    session: str | None = None  # None is every conversation
    descendants_only: bool = False  # `session` keeps its turn, its goal, its inbox and its commands


class StoppedJob(TypedDict):
    id: str
    label: str
    owner: AgentRef


class StoppedSession(TypedDict):
    """What was stopped in one conversation, or in the session that the request names."""

    id: str
    title: str
    description: Message  # names the conversation or the agent
    turn: bool  # its own turn was cancelled
    goals: list[str]  # the objectives; a paused goal can be resumed
    agents: list[AgentRef]
    jobs: list[StoppedJob]


class StopAllResult(PlanResult, BatchResult):
    sessions: list[StoppedSession]  # only those in which something was active
    dropped: list[QueuedMessage]
    processes: list[LeftoverRow]  # that the agents left running


class _SessionPlan(NamedTuple):
    stopped: StoppedSession
    member_ids: list[str]  # also those that are not resident, which a message can load at any time
    dropped: list[QueuedMessage]
    effects: list[Effect]


@declare_operation(
    "stop-all",
    callers={CLI, GUI, TOOL},
    writes=True,
    runs_in_host=True,
    needs_consent=lambda request: not request.descendants_only,
    recovers_first=False,
)
def stop_everything(context: Context, request: StopAllRequest) -> StopAllResult:
    """Stop all work without a further model request. Reminders stay, and each conversation can be continued."""
    if request.descendants_only and request.session is None:
        raise CustodianError("bad-request", "requests.bad-request.empty", name="session")
    session_id = None if request.session is None else SessionResolver(context.index).resolve_present(request.session)
    if not context.host.is_running:
        raise CustodianError("no-host", "transaction.no-host")
    if session_id is not None:
        if context.is_open_elsewhere(session_id):
            return stop_everything.forward(context, request, session_id)
        return _stop_in_connected_host(context, request, session_id)

    def stop_elsewhere(conversation_id: str) -> StopAllResult:
        forwarded = msgspec.structs.replace(request, session=conversation_id)
        return stop_everything.forward(context, forwarded, conversation_id)

    total = _stop_in_connected_host(context, request, None)
    resident_ids = context.other_hosts.get_residents().keys() if context.other_hosts else set[str]()
    conversation_ids = set(map(context.index.get_conversation_id, resident_ids & context.index.directories.keys()))
    merge_results(total, run_batch(context, sorted(conversation_ids), stop_elsewhere, dry_run=request.dry_run))
    total["skipped"] += _describe_unreachable_hosts(context)
    return total


def _describe_unreachable_hosts(context: Context) -> list[SkippedItem]:
    """Name each host of the home that does not run this version of the plugin, and so cannot be stopped."""
    reachable_pids = {worker.host_pid for worker in list_workers(context.home) if worker.version == __version__}
    return [
        describe_skipped(NO_CONVERSATION, CustodianError("no-host", "stopping.unreachable-host", pid=host["pid"]))
        for host in list_home_processes(context.home)["hosts"]
        if host["pid"] not in reachable_pids
    ]


def _stop_in_connected_host(context: Context, request: StopAllRequest, session_id: str | None) -> StopAllResult:
    host = context.host
    require_capabilities(host, {"stop-all"})
    activities = host.list_activities()
    host.get_residents("")  # this flushes the log of each child, which gives a new one its directory
    context.refresh_index()
    plans = [
        plan
        for root_id, members in _group_by_root(context.index, activities, session_id).items()
        if (plan := _plan_session(context, root_id, members, descendants_only=request.descendants_only))
    ]
    result: StopAllResult = {
        "dry_run": request.dry_run,
        "effects": [effect for plan in plans for effect in plan.effects],
        "sessions": [plan.stopped for plan in plans],
        "dropped": [message for plan in plans for message in plan.dropped],
        "processes": [],
        "skipped": [],
        "cancelled": False,
    }
    if plans and not request.dry_run:
        require_consent(_list_binding_effects(result), request.get_agreed_keys())
        scope: StopScope = {"session_ids": [id for plan in plans for id in plan.member_ids], "caller": None}
        if request.descendants_only:
            caller = plans[0].stopped
            job_ids = [job["id"] for job in caller["jobs"] if job["owner"]["id"] == caller["id"]]
            scope["caller"] = {"id": caller["id"], "job_ids": job_ids}
        host.stop_trees(scope)
        result["processes"] = host.list_leftover_processes(scope["session_ids"])
    return result


def _group_by_root(
    index: SessionIndex, activities: list[SessionActivity], session_id: str | None
) -> dict[str, list[SessionActivity]]:
    """Return the activities of each conversation, or only those of `session_id` and its descendants."""
    if session_id is not None:
        subtree_ids = set(index.get_subtree_ids(session_id))
        return {session_id: [one for one in activities if one["id"] in subtree_ids or one["parent"] in subtree_ids]}
    groups: dict[str, list[SessionActivity]] = {}
    for activity in activities:
        groups.setdefault(index.get_conversation_id(activity["parent"] or activity["id"]), []).append(activity)
    return groups


def _plan_session(
    context: Context, root_id: str, activities: list[SessionActivity], *, descendants_only: bool
) -> _SessionPlan | None:
    """Describe what stopping `root_id` does. Return None if nothing in it is active."""
    if descendants_only:
        activities = [_reduce_to_workflows(one) if one["id"] == root_id else one for one in activities]
    active = [one for one in activities if _is_active(one, root_id)]
    if not active:
        return None

    index, _ = context.take_snapshot(root_id)
    title = index.get_title(root_id)
    agent_refs = {id: node.ref for id, node in AgentTree(index, root_id, require_root_roster=False).nodes.items()}
    refs = {one["id"]: make_unnamed_ref(one["id"]) for one in activities} | agent_refs
    refs[root_id], description = _describe_root(index, root_id, title)
    stopped: StoppedSession = {
        "id": root_id,
        "title": title,
        "description": description,
        "turn": any(one["id"] == root_id and one["running"] for one in active),
        "goals": [one["goal"] for one in active if one["goal"]],
        "agents": [refs[one["id"]] for one in active if one["id"] != root_id],
        "jobs": [
            {"id": job["id"], "label": job["label"], "owner": refs[one["id"]]} for one in active for job in one["jobs"]
        ],
    }
    member_ids = [id for id in refs if id != root_id or not descendants_only]
    residents = {one["id"]: one["running"] for one in activities}
    dropped = effects.list_queued_messages(context.host, residents, (refs[id] for id in member_ids), agent_refs)
    planned_effects = [
        *_make_session_effects(stopped),
        *effects.make_stop_effects(stopped["agents"], residents),
        *map(_make_job_effect, stopped["jobs"]),
        *map(effects.make_drop_effect, dropped),
    ]
    return _SessionPlan(stopped, member_ids, dropped, planned_effects)


def _is_active(activity: SessionActivity, root_id: str) -> bool:
    """Return whether a stop changes the session. An idle subagent below the root is unloaded."""
    is_unloaded = activity["subagent"] and activity["id"] != root_id
    return is_unloaded or activity["running"] or bool(activity["goal"] or activity["jobs"])


def _describe_root(index: SessionIndex, root_id: str, title: str) -> tuple[AgentRef, Message]:
    """Return how the session `root_id` is named as an owner or a recipient, and how as the scope of a stop."""
    parent_id = index.get_parent_id(root_id)
    if parent_id and (node := AgentTree(index, parent_id, require_root_roster=False).nodes.get(root_id)):
        return node.ref, describe_agent(node.ref)
    return {**make_unnamed_ref(root_id), "label": title}, describe_conversation(root_id, title)


def _reduce_to_workflows(activity: SessionActivity) -> SessionActivity:
    """Return the caller's activity with only its workflows, which would replace each agent that is stopped."""
    jobs = [job for job in activity["jobs"] if job["kind"] == "workflow"]
    return {**activity, "running": False, "goal": None, "jobs": jobs}


def _list_binding_effects(plan: StopAllResult) -> list[Effect]:
    """Return the effects that need the user's consent one by one: each conversation, and each prompt of the user's.

    The line of a conversation covers whatever starts in it later. A fan-out changes faster than anyone can answer, so
    asking again for each new agent would never stop it.
    """
    prompts = [message for message in plan["dropped"] if message["sender"] == Message("agents.sender.user")]
    return [*map(_make_scope_effect, plan["sessions"]), *map(effects.make_drop_effect, prompts)]


def _make_scope_effect(stopped: StoppedSession) -> Effect:
    text = Message("stopping.effect-all", scope=stopped["description"])
    return {"key": f"stop-all:{stopped['id']}", "text": text}


def _make_session_effects(stopped: StoppedSession) -> list[Effect]:
    session_effects = [_make_scope_effect(stopped)]
    if stopped["turn"]:
        session_effects.append({"key": f"cancel:{stopped['id']}", "text": Message("stopping.effect-turn")})
    for goal_index, objective in enumerate(stopped["goals"]):
        text = Message("stopping.effect-goal", objective=truncate_text(objective, _MAX_LABEL_LENGTH))
        session_effects.append({"key": f"pause:{stopped['id']}:{goal_index}", "text": text})
    return session_effects


def _make_job_effect(job: StoppedJob) -> Effect:
    label, owner = truncate_text(job["label"], _MAX_LABEL_LENGTH), format_display_name(job["owner"])
    return {"key": f"kill:{job['id']}", "text": Message("stopping.effect-job", label=label, owner=owner)}
