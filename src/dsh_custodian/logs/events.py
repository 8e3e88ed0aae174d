"""Event types, and the conversion of single events to and from lines."""

import json
from typing import Any

import msgspec

from dsh_custodian.logs.errors import CorruptLogError, LogLimitError

Json = dict[str, Any]

CURRENT_FORMAT = 4

ASSISTANT_MESSAGE = "assistant/message"
CATALOG = "subagent/catalog"
DESCRIPTOR = "subagent/descriptor"
END_SEED = "session/end-seed"
INBOX = "agent/inbox/spliced"
MEMBER = "team/member"
TASK = "team/task"
TEAM_MODE = "team/mode"
TITLE = "session/title"
TODOS = "todo/write"
TOOL_RESULT = "tool/result"
TURN_END = "turn/end"
TURN_START = "turn/start"
USER_MESSAGE = "user/message"
ENVIRONMENT_CHANGE = "environment/change"  # from host 0.4
DIRECTORY_CHANGES = ("working-directory/change", "workspace-root/change")  # up to host 0.2.2, and from 0.3
LOCATION_CHANGES = (*DIRECTORY_CHANGES, ENVIRONMENT_CHANGE)

# Our own types: the tombstone of a removed agent's record, dsh-agent-manager's tombstone, and an empty marker.
RETIRED = "plugin:agent-manager/retired"
LEGACY_RETIRED = "agent-manager/retired"
CHANGED = "plugin:agent-manager/changed"

# The event types of hosts 0.2.1 to 0.4, by namespace. A host loads an unknown type only if it is marked ignorable.
_HOST_EVENTS = {
    "action-cards": "decision",
    "agent": "inbox/spliced",
    "agent-preset": "selected",
    "approval": "asked decided policy",
    "assistant": "attempt message",
    "command": "done run",
    "compaction": "end prune start summary",
    "deliverables": "presented",
    "developer": "message",
    "environment": "change",
    "feedback": "message-delete message-put record",
    "goal": "change",
    "hook": "invoked result",
    "image": "offload",
    "job": "registered settled",
    "llm": "retry retry-started",
    "model": "selection",
    "permission": "preset",
    "plan": "mode",
    "request": "context header",
    "sandbox": "mode",
    "schedule": "change",
    "session": "end-seed title title-llm-request",
    "session-log-deepseek": "delivery-accepted",
    "step": "end start",
    "subagent": "catalog descriptor model-selection-policy",
    "system": "message",
    "team": "member message/delivered message/queued mode task",
    "todo": "write",
    "tool": "call ptc-dispatch ptc-dispatch-start result",
    "tool-workflow": "agent-end agent-start run-end run-start",
    "turn": "end start",
    "user": "message",
    "web": "deepseek-search-llm-request",
    "working-directory": "change",
    "workspace": "changes",
    "workspace-root": "change",
}
HOST_NAMESPACES = frozenset(_HOST_EVENTS)
HOST_TYPES = frozenset(f"{namespace}/{name}" for namespace, names in _HOST_EVENTS.items() for name in names.split())


def parse_json(line: bytes) -> Any:
    """Return the JSON value on `line`. It accepts exactly what the host accepts."""
    try:
        return msgspec.json.decode(line)
    except ValueError:  # msgspec also rejects lone surrogates and invalid UTF-8, which the host accepts
        return json.loads(line.decode(errors="replace"), parse_constant=_reject_constant)


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_event(line: bytes, line_index: int = 0) -> Json:
    """Return the event on `line`, with a valid `type` and `seq`. `line_index` is for the error message."""
    try:
        event = parse_json(line)
    except RecursionError:
        raise LogLimitError("corruption.too-deep", line=line_index + 1) from None
    except ValueError:
        raise CorruptLogError(
            "corruption.not-json" if line.strip() else "corruption.blank-line", line=line_index + 1
        ) from None
    if not (isinstance(event, dict) and isinstance(event.get("type"), str) and type(event.get("seq")) is int):
        raise CorruptLogError("corruption.not-an-event", line=line_index + 1)
    return event


def parse_leniently(line: bytes) -> Json:
    """Return the JSON object on `line`, or an empty one if the line holds anything else."""
    try:
        event = parse_json(line)
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}


def encode_event(event: Json) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode() + b"\n"


def line_to_string(line: bytes) -> str:
    """Return `line` as a string that JSON can store, and that `string_to_line` converts back exactly."""
    return line.decode(errors="surrogateescape")


def string_to_line(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def ends_inherited_history(event: Json) -> bool:
    """Return whether `event` marks the end of the events that a fork copied from its source."""
    return event.get("type") == END_SEED and get_value(event, "data", "inherited") is True


def get_value(value: object, *keys: str) -> Any:
    """Return `value[key][key]...`, or None if the JSON has another structure."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def get_string(value: object, *keys: str) -> str:
    """Return the string at `keys`, or "" if there is none."""
    result = get_value(value, *keys)
    return result if isinstance(result, str) else ""


def get_integer(value: object, *keys: str) -> int:
    """Return the integer at `keys`, or 0 if there is none."""
    result = get_value(value, *keys)
    return result if isinstance(result, int) else 0


def get_list(value: object, *keys: str) -> list[Any]:
    """Return the list at `keys`, or an empty one if there is none."""
    result = get_value(value, *keys)
    return result if isinstance(result, list) else []
