"""Normalizing the legacy event shapes that the earliest hosts wrote in format 0. The migration accepts both shapes."""

from dsh_custodian.logs.events import Json
from dsh_custodian.logs.rules.schema import omit_keys


def normalize_row(row: Json, session_id: str) -> Json:
    """Return `row` in the later shape, which the schemas describe. A row already in that shape is returned as is."""
    event_type, data = row["type"], row.get("data")
    if not isinstance(data, dict):
        return row
    if event_type in ("compact/start", "compact/summary", "compact/end", "compact/prune"):
        return row | {"type": event_type.replace("compact/", "compaction/")}
    if event_type == "steering/message":
        message = data.get("message") or omit_keys(data, "turn") | {
            "id": _derive_message_id(row, session_id),
            "role": "user",
        }
        return row | {"type": "user/message", "data": message}
    normalized = _normalize_data(row, data, session_id)
    return row if normalized is data else row | {"data": normalized}


def _normalize_data(row: Json, data: Json, session_id: str) -> Json:
    match row["type"], data:
        case "turn/start", {"trigger": {"kind": str(kind)}} if kind:
            return omit_keys(data, "trigger")
        case "turn/end", {"reason": dict(reason)}:
            ending = _normalize_end_reason(reason)
            return data if ending is reason else data | {"reason": ending}
        case "request/header", {"header": {"messagePrefix": list()}}:
            return data | {"header": omit_keys(data["header"], "messagePrefix")}
        case "user/message", {"content": _, "source": _} if "id" not in data and "role" not in data:
            return data | {"id": _derive_message_id(row, session_id), "role": "user"}
        case "assistant/message", {"content": content, "provenance": dict(origin)} if "message" not in data:
            source = origin | {"kind": "model"}
            message = {
                "id": _derive_message_id(row, session_id),
                "role": "assistant",
                "content": content,
                "source": source,
            }
            return omit_keys(data, "content", "provenance") | {"message": message}
        case "tool/result", {"callId": call, "content": content, "isError": failed} if "message" not in data:
            block = {"type": "tool-result", "toolCallId": call, "content": content, "isError": failed}
            source = {"kind": "tool", "callId": call}
            message = {"id": _derive_message_id(row, session_id), "role": "user", "content": [block], "source": source}
            return omit_keys(data, "callId", "content", "isError") | {"message": message}
    return data


def _normalize_end_reason(reason: Json) -> Json:
    match reason:
        case {"kind": "aborted"} if len(reason) == 1:
            return {"kind": "aborted", "reason": {"kind": "legacy"}}
        case {"kind": "disposed"}:
            return reason | {"kind": "aborted", "reason": {"kind": "disposed"}}
        case {"kind": "error", "step": int(), "failure": failure}:
            return omit_keys(reason, "step", "failure") | {"error": failure}
        case {"kind": "error", "step": int(), "message": message}:
            error = {"message": message, "code": reason.get("code", "UNKNOWN")}
            return omit_keys(reason, "step", "message", "code") | {"error": error}
    return reason


def _derive_message_id(row: Json, session_id: str) -> str:
    """Return the id that the migration assigns. A replacement result has the id of the result that it replaces."""
    match row:
        case {"type": "tool/result", "surfaceOp": {"start": replaced}}:
            return f"legacy-message:{session_id}:{replaced}"
    return f"legacy-message:{session_id}:{row['seq']}"
