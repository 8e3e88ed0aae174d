"""Synthetic events, which a repair inserts or puts in place of an invalid one, in the shape of each format.

An inserted event has a unique negative `seq` until the engine numbers it, so that other events can refer to it.
"""

import json
from itertools import count

from dsh_custodian.logs.events import CURRENT_FORMAT, END_SEED, Json

PRODUCER = "dsh-custodian"
SET_ASIDE = "plugin:agent-manager/set-aside"

# The host accepts a result for a call that never started only with exactly this text and this error.
NOT_STARTED_TEXT = (
    "The tool call was interrupted before the Harness recorded it as started. Retry it if it is still needed."
)
NOT_STARTED_ERROR = {"name": "ToolNotStartedError", "code": "TOOL_NOT_STARTED"}
_UNKNOWN_OUTCOME_TEXT = "No result of this tool call was recorded. It may or may not have had its effect."
_UNKNOWN_OUTCOME_ERROR = {"name": "ToolOutcomeUnknownError", "code": "TOOL_OUTCOME_UNKNOWN"}

_unused_seqs = count(-1, -1)


def make_event(event_type: str, data: Json, time: int) -> Json:
    return {"type": event_type, "seq": next(_unused_seqs), "time": time, "data": data}


def disable_event(row: Json, version: int) -> Json:
    """Return an event without effect that has the `seq` of `row`, and holds all of `row` as its data."""
    envelope = {"seq": row["seq"] if "seq" in row else row["seq0"], "time": _get_time(row)}
    if version == CURRENT_FORMAT:
        return {"type": SET_ASIDE, **envelope, "ignorable": True, "data": {"event": row}}
    # Formats 0 to 2 have no ignorable events. The model never receives a hook's result.
    data = {"turn": 0, "point": "set-aside", "handlerId": PRODUCER, "decision": "pass", "durationMs": 0}
    data["stderrSummary"] = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
    return {"type": "hook/result", **envelope, "data": data}


def make_text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def make_json_block(value: object) -> Json:
    """Return a text block with `value` as JSON, so that the model still receives a value that the host rejects."""
    return make_text_block(json.dumps(value, ensure_ascii=False))


def make_plugin_source(plugin: str, version: int) -> Json:
    return {"kind": f"plugin:{plugin}"} if version == CURRENT_FORMAT else {"kind": "plugin", "plugin": plugin}


def make_note_message(message_id: str, content: list[Json], version: int) -> Json:
    """Return a user-role message whose source is this product."""
    return {"id": message_id, "role": "user", "content": content, "source": make_plugin_source(PRODUCER, version)}


def convert_to_note(row: Json, version: int, content: list[Json] | None = None) -> Json:
    """Return a note with the `seq` of `row` that gives the model `content`, or else the data of `row` as JSON."""
    blocks = content or [make_json_block(row.get("data"))]
    message = make_note_message(f"{PRODUCER}-note-{_get_time(row)}-{row['seq']}", blocks, version)
    return {"type": "user/message", "seq": row["seq"], "time": _get_time(row), "data": message, "surfaceOp": "append"}


def is_note(row: Json, version: int) -> bool:
    return bool(row["type"] == "user/message" and row["data"]["source"] == make_plugin_source(PRODUCER, version))


def make_empty_system_message(position: Json, time: int, version: int) -> Json:
    """Return the empty system prompt with which the host's own migration begins a surface."""
    source = {"kind": "system-prompt"}
    if version < CURRENT_FORMAT:
        source = make_plugin_source("@deepseek-ai/dsh-system-prompt", version)
    message = {"id": f"{PRODUCER}-system-{time}", "role": "system", "content": [], "source": source}
    return make_event("system/message", position | {"message": message}, time) | {"surfaceOp": "append"}


def make_interrupted_result(call_id: str, position: Json, time: int, version: int, *, was_started: bool) -> Json:
    """Return the error result for a tool call that has none."""
    text = _UNKNOWN_OUTCOME_TEXT if was_started else NOT_STARTED_TEXT
    body = {"toolCallId": call_id, "content": [make_text_block(text)], "isError": True}
    message: Json = {"id": make_interrupted_result_id(call_id), "source": {"kind": "tool", "callId": call_id}}
    if version == CURRENT_FORMAT:
        message |= {"role": "tool", **body}
    else:
        message |= {"role": "user", "content": [{"type": "tool-result", **body}]}
    data = position | {"message": message, "error": _UNKNOWN_OUTCOME_ERROR if was_started else NOT_STARTED_ERROR}
    return make_event("tool/result", data, time) | {"surfaceOp": "append"}


def make_interrupted_result_id(call_id: str) -> str:
    """Return a message id in the form that the host requires: it ends in a number, which may be any."""
    return f"interrupted-tool-result-{call_id}-0"


def get_result_body(message: Json) -> Json:
    """Return the object with the `toolCallId`, `content` and `isError` of a tool result's message, in any format."""
    body: Json = message if message["role"] == "tool" else message["content"][0]
    return body


def update_result_body(message: Json, **fields: object) -> Json:
    """Return a copy of a tool result's message with `fields` set in its body."""
    if message["role"] == "tool":
        return message | fields
    return message | {"content": [message["content"][0] | fields]}


def is_recovery_event(row: Json) -> bool:
    """Return whether `row` is of a kind that a host appends to close a turn that it finds open."""
    match row:
        case {"type": "tool/result", "data": {"error": {"code": code}}}:
            return code in (_UNKNOWN_OUTCOME_ERROR["code"], NOT_STARTED_ERROR["code"])
        case {"type": "turn/end", "data": {"reason": reason}}:
            return bool(reason == {"kind": "interrupted"})
        case {"type": event_type, "data": dict(data)}:
            return event_type == "step/end" or (event_type == END_SEED and not data.get("inherited"))
    return False


def _get_time(row: Json) -> int:
    time = row.get("time")
    return time if type(time) is int and abs(time) < 2**53 else 0
