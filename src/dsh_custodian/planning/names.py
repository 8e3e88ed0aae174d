"""The display names of agents, conversations and trash entries."""

from collections import Counter
from collections.abc import Iterable

from dsh_custodian.home.layout import Home
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.logs.roster import RosterRow, is_automatic_name
from dsh_custodian.messages import Message
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.state.trash import AgentRef, TrashEntry
from dsh_custodian.text import truncate_text

_MAX_NAME_LENGTH = 60
_SHORT_ID_LENGTH = 8


def make_agent_ref(row: RosterRow) -> AgentRef:
    return {"id": row.id, "name": row.name, "label": row.label, "teammate": row.is_teammate}


def shorten_id(session_id: str) -> str:
    return session_id.removeprefix("session-")[:_SHORT_ID_LENGTH]


def format_display_name(agent: AgentRef) -> str:
    """Return the name, else the label, else the short id. A label says more than an automatic name."""
    name, label = agent["name"], truncate_text(agent["label"], _MAX_NAME_LENGTH)
    if name and label and is_automatic_name(name):
        return label
    return name or label or shorten_id(agent["id"])


def format_distinct_names(agents: Iterable[AgentRef]) -> list[str]:
    """Return the display names, with the short id where two are equal."""
    names = [(format_display_name(agent), agent["id"]) for agent in agents]
    counts = Counter(name for name, _ in names)
    return [name if counts[name] == 1 else f"{name} ({shorten_id(agent_id)})" for name, agent_id in names]


def describe_agent(agent: AgentRef, *, full_id: bool = False) -> Message:
    """Return the kind, name and id of an agent. A result has the full id, which a script or a model may use."""
    agent_id = agent["id"] if full_id else shorten_id(agent["id"])
    if agent["teammate"]:
        return Message("agents.teammate", name=format_display_name(agent), id=agent_id)
    if agent["name"] or agent["label"]:
        return Message("agents.subagent", name=format_display_name(agent), id=agent_id)
    return Message("agents.unnamed", id=agent_id)


def describe_conversation(conversation_id: str, title: str) -> Message:
    if title:
        return Message("agents.conversation", title=truncate_text(title, _MAX_NAME_LENGTH))
    return Message("agents.conversation.untitled", id=shorten_id(conversation_id))


def quote_conversation(conversation_id: str, title: str) -> Message:
    """Return the quoted title alone, for a sentence that is already about conversations."""
    if title:
        return Message("conversations.quoted", title=truncate_text(title, _MAX_NAME_LENGTH))
    return describe_conversation(conversation_id, title)


def describe_entry(entry: TrashEntry) -> Message:
    """Return what a trash entry holds."""
    if entry.agents:
        return Message("agents.entry-agents", names=format_distinct_names(agent.ref for agent in entry.agents))
    if entry.kind == "conversation":
        return Message("agents.entry-conversation", title=entry.title or shorten_id(entry.conversation_id or ""))
    if entry.moved:
        return Message("move.entry", source=entry.moved.source or "-", destination=entry.moved.destination)
    if entry.kind == "repair":
        return Message("agents.entry-repair")
    return Message("agents.entry-newer" if entry.kind == "newer" else "agents.entry-unreadable")


def get_entry_conversation_title(home: Home, entry: TrashEntry) -> str:
    """Return the current title of the entry's conversation, else the one that it had."""
    return ProjectionCache(home).read_title(entry.conversation_id or "") or entry.title


def describe_entry_with_origin(home: Home, entry: TrashEntry, *, count_only: bool = False) -> Message:
    """Return what a trash entry holds and the conversation that it came from. `count_only` omits the agents' names."""
    if entry.kind == "conversation" or entry.conversation_id in (None, NO_CONVERSATION):
        return describe_entry(entry)
    conversation = describe_conversation(entry.conversation_id or "", get_entry_conversation_title(home, entry))
    title = Message("agents.entry-count", n=len(entry.agents)) if count_only and entry.agents else describe_entry(entry)
    return Message("agents.entry-from", title=title, conversation=conversation)
