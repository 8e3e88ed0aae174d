"""The lines of a question about agents: which are moved or stopped, and what they lose."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from dsh_custodian.messages import Message
from dsh_custodian.planning.names import describe_agent, format_display_name
from dsh_custodian.state.trash import AgentRef, TaskRef
from dsh_custodian.transaction.consent import Effect
from dsh_custodian.transaction.host import Host, Residents


class QueuedMessage(TypedDict):
    """A message in the inbox of a session. Unloading the session drops it."""

    id: str
    agent: AgentRef
    sender: Message


def get_move_key(session_id: str) -> str:
    return f"move:{session_id}"


def get_delete_key(session_id: str) -> str:
    return f"delete:{session_id}"


def get_entry_key(entry_name: str) -> str:
    return f"entry:{entry_name}"


def make_move_effect(agent: AgentRef) -> Effect:
    return {"key": get_move_key(agent["id"]), "text": Message("agents.effect-move", agent=describe_agent(agent))}


def make_unlist_effect(agent: AgentRef) -> Effect:
    return {"key": f"unlist:{agent['id']}", "text": Message("agents.effect-unlist", agent=describe_agent(agent))}


def make_release_effect(owner: AgentRef, task: TaskRef) -> Effect:
    text = Message("agents.effect-release", subject=task["subject"], owner=format_display_name(owner))
    return {"key": f"release:{owner['id']}:{task['id']}", "text": text}


def make_stop_effects(agents: Iterable[AgentRef], residents: Residents) -> list[Effect]:
    effects: list[Effect] = []
    for agent in agents:
        if agent["id"] in residents:
            message_key = "agents.effect-stop" if residents[agent["id"]] else "agents.effect-unload"
            effects.append({"key": f"stop:{agent['id']}", "text": Message(message_key, agent=describe_agent(agent))})
    return effects


def make_drop_effect(message: QueuedMessage) -> Effect:
    text = Message("agents.effect-drop", sender=message["sender"], agent=format_display_name(message["agent"]))
    return {"key": f"drop:{message['id']}", "text": text}


def list_queued_messages(
    host: Host, residents: Residents, recipients: Iterable[AgentRef], senders: Mapping[str, AgentRef]
) -> list[QueuedMessage]:
    """Return the messages that wait for `recipients`. A sending session that is not in `senders` is the lead."""
    resident_recipients = {recipient["id"]: recipient for recipient in recipients if recipient["id"] in residents}
    if not resident_recipients:
        return []
    messages: list[QueuedMessage] = []
    for message in host.get_queued_messages(list(resident_recipients)):
        source = message["source"]
        if sender := senders.get(source.get("senderSessionId", "")):
            sender_name = Message("agents.sender", name=format_display_name(sender))
        elif "senderSessionId" in source:
            sender_name = Message("agents.sender.lead")
        else:
            sender_name = Message("agents.sender.user" if source["kind"] == "user" else "agents.sender.host")
        messages.append({"id": message["id"], "agent": resident_recipients[message["session"]], "sender": sender_name})
    return messages
