"""A conversation that the host accepts, with nearly every event type and spelling that its format has."""

from support.any_format import MODEL, make_conversation, make_message, make_text_blocks
from support.invalid_logs import add_task, compact_last_turn

FAILURE = {"message": "busy", "code": "RATE_LIMIT", "status": 429}
SOURCES = [
    {"kind": "plugin", "plugin": "memo", "form": "snapshot", "sections": [{"name": "n", "text": "t"}]},
    {"kind": "plugin", "plugin": "memo", "form": "notice", "summary": "s"},
    {"kind": "agent-instructions", "form": "instructions", "changes": [{"action": "set", "scope": "s", "path": "p"}]},
    {"kind": "skill-catalog", "form": "catalog", "entries": [{"name": "n", "description": "d"}]},
    {"kind": "subagent-settled", "form": "notice", "summary": "s", "senderSessionId": "x"},
    {"kind": "agent-message", "form": "relay", "senderSessionId": "x"},
]


def make_varied_log(home, name, version, cwd=None):
    log = make_conversation(home, name, version, cwd)
    _add_records(log)
    log.begin_turn("busy")
    _add_step_events(log)
    log.end_turn()
    compact_last_turn(log.add_tool_turn("three"))
    if version == 0:
        _add_legacy_events(log)
    if version < 4:
        _add_turn_interrupted_by_prompt(log)
    else:
        _add_current_events(log)
    return log


def _add_records(log):
    generation = {"sessionFormatVersion": log.version} if log.version else {}
    timer = {"id": "t", "kind": "at", "prompt": "p", "scheduledAt": "2030-01-01T00:00:00.000Z"}
    for kind, data in [
        ("agent-preset/selected", {"agentPreset": "standard"}),
        ("approval/policy", {"policy": "ask"}),
        ("command/run", {"commandId": "c1", "name": "plan", "source": {"kind": "user"}}),
        ("command/done", {"commandId": "c1", "kind": "success", "sourceEventSeq": 0}),
        ("feedback/record", {"text": "good"}),
        ("model/selection", dict(MODEL)),
        ("plan/mode", {"active": False}),
        ("sandbox/mode", {"mode": "workspace-write"}),
        ("schedule/change", {"version": 1, "operation": "create", "schedule": timer}),
        ("schedule/change", {"version": 1, "operation": "delete", "id": "t"}),
        ("session-log-deepseek/delivery-accepted", {"sessionId": log.id, "throughSeq": 3, **generation}),
        ("session/end-seed", {}),
        ("session/title", {"title": "mine", "messageSeqs": [], "source": {"kind": "user"}}),
        ("todo/write", {"todos": [{"content": "x", "status": "pending"}]}),
    ]:
        log.add(kind, data)


def _add_step_events(log):
    for source in SOURCES:
        is_retired = log.version == 4 and source["kind"] == "plugin"
        source = source | {"kind": "plugin:memo"} if is_retired else dict(source)
        log.add("user/message", make_message("user", make_text_blocks("context"), source), surfaceOp="append")
    retry = {**log.at, "retryId": "r", "retry": 1}
    policy = {"provider": MODEL["provider"], "mode": "normal", "policyKey": "k", "maxRetries": 2, "delayMs": 1}
    dispatch = "tool/ptc-dispatch" if log.version >= 3 else "tool/code-dispatch"
    call = {"rootCallId": "root", "parentCallId": "root", "subCallId": "sub", "name": "bash", "arguments": {}}
    for kind, data in [
        ("request/context", {**MODEL, "contextWindow": 1_000_000}),
        ("llm/retry", {**retry, **policy, "failure": dict(FAILURE)}),
        ("llm/retry-started", retry),
        ("approval/asked", {"id": "a", "toolName": "bash"}),
        ("approval/decided", {"id": "a", "outcome": "rejected"}),
        (f"{dispatch}-start", call),
        (dispatch, {**call, "isError": False, "content": make_text_blocks("done")}),
    ]:
        log.add(kind, data)


def _add_current_events(log):
    add_task(log)
    add_task(log, revision=2, status="completed")
    log.begin_turn("tools")
    tool = {"name": "t", "description": "d", "parameters": {"type": "object"}}
    header_seq = log.add("request/header", {"header": {"config": dict(MODEL), "tools": [tool]}, "reason": "change"})
    addition = make_message("developer", [{"type": "tool-addition", "toolName": "t"}], {"kind": "tool-changes"})
    log.add("developer/message", {**log.at, "message": addition, "headerSeq": header_seq}, surfaceOp="append")
    usage = {"inputTokens": 2, "outputTokens": 1}
    stream = [{"type": "chunk", "time": 0, "chunk": {"type": "usage", "usage": dict(usage)}}]
    log.add("assistant/attempt", {**log.at, "stream": stream})
    log.call().add_result("a long result").find_last_event("assistant/message")["data"]["usage"] = usage
    result = log.find_last_event("tool/result")
    shortened = result["data"] | {"message": result["data"]["message"] | {"content": make_text_blocks("short")}}
    shadowed = {"shadowedRange": {"start": result["seq"], "end": result["seq"]}, "shadowedSeqs": [result["seq"]]}
    log.add("compaction/prune", shadowed | {"shadowedTokenCount": 1})
    operation = {"op": "replace", "startSeq": result["seq"], "endSeq": result["seq"]}
    log.add("tool/result", shortened, surfaceOp=operation, sourceEventSeqs=[result["seq"]])
    image = {"attachmentId": "sha256:" + "0" * 64, "mediaType": "image/png", "bytes": 1, "width": 1, "height": 1}
    prompt = make_message("user", [{"type": "image", "attachment": image}], {"kind": "user"})
    seq = log.add("user/message", prompt, surfaceOp="append")
    log.add("image/offload", {"targets": [{"seq": seq, "imageIndexes": [0]}]})
    log.end_turn()


def _add_legacy_events(log):
    log.turn, log.step = log.turn + 1, 1
    log.add("turn/start", {"turn": log.turn, "trigger": {"kind": "message"}})
    log.add("step/start", log.at)
    log.add("user/message", {"content": make_text_blocks("say-flat"), "source": {"kind": "user"}}, surfaceOp="append")
    steering = {"turn": log.turn, "content": make_text_blocks("say-steer"), "source": {"kind": "user"}}
    log.add("steering/message", steering, surfaceOp="append")
    header = {"config": dict(MODEL), "system": "Be brief.", "messagePrefix": []}
    log.add("request/header", {"header": header, "reason": "change"})
    call = {"name": "bash", "arguments": "{}"}
    content = [{"type": "tool-call", "id": "flat", **call}]
    log.add("assistant/message", {**log.at, "content": content, "provenance": dict(MODEL)}, surfaceOp="append")
    log.add("tool/call", {**log.at, "callId": "flat", **call})
    result = {"callId": "flat", "content": make_text_blocks("say-flat-result"), "isError": False}
    log.add("tool/result", {**log.at, **result}, surfaceOp="append")
    log.add("step/end", log.at)
    log.add("compact/start", {"turn": log.turn})
    log.add("compact/end", {"turn": log.turn, "error": "too short"})
    log.add("turn/end", {"turn": log.turn, "reason": {"kind": "error", "step": 1, "message": "failed"}})


def _add_turn_interrupted_by_prompt(log):
    """Old hosts began the next turn without ending this one, and the migration knows that."""
    log.add_text_turn("cut-short")
    log.rows.pop()
    log.seq -= 1
    prompt = make_message("user", make_text_blocks("say-next"), {"kind": "user"})
    log.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [prompt]})
    log.turn, log.step = log.turn + 1, 1
    log.add("turn/start", {"turn": log.turn})
    log.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []})
    log.add("step/start", log.at)
    log.add("user/message", prompt, surfaceOp="append")
    log.end_turn()
