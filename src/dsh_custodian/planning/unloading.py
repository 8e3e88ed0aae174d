"""Changing sessions that the connected host has loaded, by unloading them first."""

from collections.abc import Collection
from contextlib import suppress

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.messages import Message
from dsh_custodian.planning.effects import list_queued_messages, make_drop_effect, make_stop_effects
from dsh_custodian.planning.names import quote_conversation
from dsh_custodian.state.trash import AgentRef
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import Effect
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Host, Residents
from dsh_custodian.transaction.runner import Planner, run_transaction


def run_unloading_transaction[Result](
    context: Context,
    conversation_id: str,
    planner: Planner[Result],
    *,
    dry_run: bool = False,
    agreed_keys: Collection[str] | None = None,
    bypass_journal: bool = False,
    stop_turns: bool = False,
) -> Result:
    """Like `run_transaction`, but unload the resident sessions that the plan needs exclusively, instead of refusing.

    The host drops the row of a conversation that it closes, so the row is sent again, even if the change fails.
    """
    closed_ids: set[str] = set()

    def plan_with_unloading(index: SessionIndex, residents: Residents) -> tuple[Plan | None, Result]:
        plan, result = planner(index, residents)
        if not plan:
            return None, result
        plan = add_unloading(context.host, index, residents, plan, stop_turns=stop_turns)
        if not dry_run:
            closed_ids.update(id for id, parent_id in plan.agents_to_stop.items() if id == parent_id)
        return plan, result

    try:
        return run_transaction(
            context,
            conversation_id,
            plan_with_unloading,
            dry_run=dry_run,
            agreed_keys=agreed_keys,
            bypass_journal=bypass_journal,
        )
    finally:
        with suppress(CustodianError):  # a host that has exited shows them at its next start
            for closed_id in closed_ids:
                context.host.show_conversation(closed_id)


def add_unloading(
    host: Host, index: SessionIndex, residents: Residents, plan: Plan, *, stop_turns: bool = False
) -> Plan:
    """Return `plan` with its resident exclusive sessions and their descendants unloaded, and with the effects of that.

    A planner calls this itself if its result must list those effects. A second call adds nothing. A running turn
    is refused, unless `stop_turns` is set.
    """
    root_ids = [session_id for session_id, _ in plan.change.exclusive_sessions if session_id in residents]
    resident_ids = [id for root_id in root_ids for id in index.get_subtree_ids(root_id) if id in residents]
    parent_ids = {id: index.get_parent_id(id) or id for id in resident_ids}  # a conversation is its own parent
    _require_unloadable(host, index, residents, parent_ids, stop_turns)
    effects = {one["key"]: one for one in (*plan.effects, *_make_unload_effects(host, index, residents, parent_ids))}
    return plan._replace(agents_to_stop={**plan.agents_to_stop, **parent_ids}, effects=list(effects.values()))


def _make_unload_effects(
    host: Host, index: SessionIndex, residents: Residents, parent_ids: dict[str, str]
) -> list[Effect]:
    """Return what unloading the keys of `parent_ids` closes and drops."""
    effects: list[Effect] = []
    agents: dict[str, AgentRef] = {}
    conversations: list[AgentRef] = []
    for session_id, parent_id in parent_ids.items():
        if session_id == parent_id:
            conversations.append(_make_ref(session_id, index.get_title(session_id)))
            text = Message("conversations.effect-close", title=_quote_title(index, session_id))
            effects.append({"key": f"close:{session_id}", "text": text})
            if residents[session_id]:
                text = Message("conversations.effect-stop", title=_quote_title(index, session_id))
                effects.append({"key": f"stop:{session_id}", "text": text})
        else:
            agents[session_id] = _make_ref(session_id, str((index.read_descriptor(session_id) or {}).get("label", "")))
    messages = list_queued_messages(host, residents, [*conversations, *agents.values()], agents)
    return [*effects, *make_stop_effects(agents.values(), residents), *map(make_drop_effect, messages)]


def _require_unloadable(
    host: Host, index: SessionIndex, residents: Residents, parent_ids: dict[str, str], stop_turns: bool
) -> None:
    for session_id, parent_id in parent_ids.items():
        title = _quote_title(index, index.get_conversation_id(session_id))
        if residents[session_id] and not stop_turns:
            raise CustodianError("session-open", "findings.session-open.running", title=title)
        if session_id == parent_id and not host.get_close_options(session_id)["can_close"]:
            raise CustodianError("session-open", "conversations.session-open.cannot-close", title=title)


def _make_ref(session_id: str, label: str) -> AgentRef:
    return {"id": session_id, "name": None, "label": label, "teammate": False}


def _quote_title(index: SessionIndex, conversation_id: str) -> Message:
    return quote_conversation(conversation_id, index.get_title(conversation_id))
