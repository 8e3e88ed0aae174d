"""Logs that the host rejects. Each case takes a valid conversation, not yet saved, and makes it invalid."""

from typing import NamedTuple

from support.any_format import MODEL, T0, make_message, make_text_blocks

# The first and the last of the old formats that share a rule, and the current format.
STRICT = (0, 2)
OLD = (0, 3)
ALL = (0, 3, 4)


class Case(NamedTuple):
    name: str
    kind: str
    version: int
    corrupt: object


CASES = []


def register_case(kind, versions):
    def register(corrupt):
        CASES.extend(Case(f"{corrupt.__name__}-v{version}", kind, version, corrupt) for version in versions)
        return corrupt

    return register


def clear_turns(log):
    """Forget the turns of the conversation."""
    del log.rows[1:]
    log.seq, log.turn = 1, 0
    return log


def compact_last_turn(log):
    """Replace the last turn's messages with a summary that repeats their markers."""
    first = log.find_last_event("user/message")["seq"]
    shadowed = [row["seq"] for row in log.rows if "surfaceOp" in row and row["seq"] >= first]
    ends = ("startSeq", "endSeq") if log.version >= 3 else ("start", "end")
    summary = make_text_blocks("say-three say-three-result")
    log.add("compaction/start", {"compactionId": "c", "turn": None})
    span = {"shadowedRange": {"start": first, "end": shadowed[-1]}, "shadowedSeqs": shadowed, "shadowedTokenCount": 1}
    log.add("compaction/summary", {"compactionId": "c", "summary": summary, **span, **MODEL})
    source = {"kind": "compact-checkpoint"} if log.version == 4 else {"kind": "plugin", "plugin": "compact"}
    checkpoint = make_message("user", summary, source | {"compactionId": "c"})
    operation = {"op": "replace", ends[0]: first, ends[1]: shadowed[-1]}
    log.add("user/message", checkpoint, surfaceOp=operation, sourceEventSeqs=list(shadowed))
    log.add("compaction/end", {"compactionId": "c", "turn": None})
    return log


@register_case("extra-field", STRICT)
def add_field_in_data(log):
    log.rows[0]["data"]["origin"] = "default"


@register_case("extra-field", OLD)
def add_field_in_envelope_and_header(log):
    log.find_last_event("tool/call")["trace"] = "abc"
    log.header["client"] = "desktop"


@register_case("extra-field", STRICT)
def add_fields_on_plugin_source(log):
    log.add_text_turn("injected", {"kind": "plugin", "plugin": "memo", "form": "catalog", "summary": "s", "rank": 1})


@register_case("extra-field", STRICT)
def add_fields_deep_in_message(log):
    log.begin_turn("three").add_answer({"type": "text", "text": "say-answer", "citations": []})
    log.find_last_event("assistant/message")["data"]["message"]["source"]["region"] = "cn"
    log.end_turn()


@register_case("extra-field", [3])
def add_request_header_of_another_format(log):
    header = log.find_last_event("request/header")["data"]["header"]
    header |= {
        "system": "Be brief.",
        "tools": [{"name": "t", "description": "", "parameters": {}, "deferLoading": True}],
    }


@register_case("bad-value", STRICT)
def add_instructions_without_changes(log):
    log.add_text_turn("rules", {"kind": "agent-instructions", "form": "instructions"})


@register_case("bad-value", STRICT)
def add_null_for_optional_field(log):
    log.find_last_event("assistant/message")["data"]["usage"] = None


@register_case("bad-value", ALL)
def add_fallback_request(log):
    log.find_last_event("request/header")["data"]["reason"] = "fallback"


@register_case("extra-field", ALL)
def add_error_on_good_result(log):
    log.find_last_event("tool/result")["data"]["error"] = {"name": "Warning", "code": "SLOW"}


@register_case("old-descriptor", STRICT)
def set_descriptor_version_2(log):
    log.add("subagent/descriptor", {"version": 2, "mode": "continuable", "provider": "spawn", "label": "old"})


@register_case("old-descriptor", [0])
def set_descriptor_version_1(log):
    log.add("subagent/descriptor", {"version": 1, "provider": "spawn", "label": "old"})


@register_case("custom-source", STRICT)
def add_custom_source(log):
    log.add_text_turn("injected", {"kind": "tool-menu", "form": "catalog", "entries": ["a"]})


@register_case("custom-source", STRICT)
def add_incomplete_source(log):
    log.add_text_turn("relayed", {"kind": "team-message", "senderName": "mate"})


@register_case("unknown-content", STRICT)
def add_custom_block(log):
    log.begin_turn("three").add_answer({"type": "chart", "caption": "say-chart"})
    log.end_turn()


@register_case("unknown-content", OLD)
def add_result_within_result(log):
    block = log.find_last_event("tool/result")["data"]["message"]["content"][0]
    block["content"].append({"type": "tool-result", "toolCallId": "inner", "content": make_text_blocks("say-inner")})


@register_case("call-id", ALL)
def add_call_without_id(log):
    log.begin_turn("three").add_answer({"type": "tool-call", "id": "", "name": "bash", "arguments": "{}"})
    log.call_id = ""
    log.call_seq = log.add("tool/call", {**log.at, "callId": "", "name": "bash", "arguments": "{}"})
    log.add_result("say-nameless").end_turn()


@register_case("call-id", ALL)
def add_two_calls_with_one_id(log):
    log.begin_turn("three").call()
    content = log.find_last_event("assistant/message")["data"]["message"]["content"]
    content.append(dict(content[0]))
    log.add_result("say-first").end_turn()


@register_case("unknown-event", [0])
@register_case("unflagged-event", [3, 4])
def add_plugin_event(log):
    log.begin_turn("three").add("meter/tick", {"amount": 1})
    log.end_turn()


@register_case("unknown-event", STRICT)
def add_ignorable_plugin_event(log):
    log.add("meter/tick", {"amount": 1}, ignorable=True)


@register_case("unknown-event", [0])
def add_retired_event(log):
    log.add("mode/set", {"mode": "plan"})


@register_case("invalid-event", STRICT)
def add_incomplete_record(log):
    log.add("todo/write", {"todos": [{"content": "x", "status": "cancelled"}]})


@register_case("invalid-event", ALL)
def add_records_that_pair_with_nothing(log):
    log.add("command/done", {"commandId": "lost", "kind": "success"})
    log.add("llm/retry-started", {**log.at, "retryId": "lost", "retry": 1})
    log.add("request/context", dict(MODEL))
    log.add("turn/end", {"turn": log.turn, "reason": {"kind": "completed"}})


@register_case("invalid-event", ALL)
def add_delivery_of_another_session(log):
    generation = {"sessionFormatVersion": log.version} if log.version else {}
    log.add("session-log-deepseek/delivery-accepted", {"sessionId": "other", "throughSeq": 1, **generation})


@register_case("invalid-event", [3])
def add_catalog_that_contradicts_child(log):
    entry = {"version": 0, "childId": log.child_log.id, "childCreatedAt": T0, "mode": "continuable", "label": "renamed"}
    log.add("subagent/catalog", entry)


@register_case("too-early", ALL)
def add_message_before_first_step(log):
    markers = clear_turns(log).add(
        "user/message", make_message("user", make_text_blocks("say-early"), {"kind": "user"}), surfaceOp="append"
    )
    log.add("session/title", {"title": "early", "messageSeqs": [markers], "source": {"kind": "fallback"}})
    compact_last_turn(log.add_tool_turn("one").add_tool_turn("three"))


@register_case("too-early", STRICT)
def add_message_and_no_step_at_all(log):
    clear_turns(log).add(
        "user/message", make_message("user", make_text_blocks("say-early"), {"kind": "user"}), surfaceOp="append"
    )


@register_case("too-early", [0, 1])
def add_message_before_end_of_seed(log):
    clear_turns(log).add(
        "user/message", make_message("user", make_text_blocks("say-early"), {"kind": "user"}), surfaceOp="append"
    )
    log.header |= {"parentSession": "session-source", "seedLength": log.seq}
    log.add_tool_turn("one")


@register_case("too-early", ALL)
def add_request_between_turns(log):
    system = {"system": "Be kind."} if log.version < 3 else {}
    log.add("request/header", {"header": {"config": dict(MODEL), **system}, "reason": "resume"})


@register_case("left-open", ALL)
def add_turn_without_end(log):
    log.begin_turn("three").call()


@register_case("left-open", ALL)
def add_call_that_never_started_and_was_compacted(log):
    log.begin_turn("three").add_answer({"type": "tool-call", "id": "never", "name": "bash", "arguments": "{}"})
    log.add("step/end", log.at)
    log.step += 1
    log.add("step/start", log.at)
    compact_last_turn(log.end_turn())


@register_case("left-open", ALL)
def add_result_of_call_that_was_not_recorded(log):
    log.begin_turn("three").call()
    log.rows.pop()
    log.seq, log.call_seq = log.seq - 1, 0
    log.add_result("say-unrecorded").end_turn()


@register_case("left-open", ALL)
def add_compaction_without_end(log):
    log.add("compaction/start", {"compactionId": "c", "turn": None})


@register_case("numbering", ALL)
def repeat_turn_number(log):
    log.turn -= 1
    log.add_tool_turn("again")


@register_case("stray-result", ALL)
def add_result_after_its_step(log):
    log.begin_turn("three").call().add("step/end", log.at)
    log.add_result("say-late").end_turn()


@register_case("bad-reference", ALL)
def add_title_of_no_prompt(log):
    log.find_last_event("session/title")["data"]["messageSeqs"] = [0]


@register_case("inbox", ALL)
def add_prompt_taken_from_empty_inbox(log):
    log.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []})


@register_case("bad-reference", [0, 1])
def add_answer_that_cites_half_its_stream(log):
    answer = log.find_last_event("assistant/message")
    answer["sourceEventSeqs"] = [answer["seq"] - 1]


@register_case("bad-reference", ALL)
def add_summary_that_omits_message(log):
    compact_last_turn(log.add_tool_turn("three")).find_last_event("user/message")["sourceEventSeqs"].pop()


@register_case("extra-field", [4])
def add_field_in_envelope(log):
    log.find_last_event("tool/call")["trace"] = "abc"


@register_case("left-open", [4])
def add_step_that_ended_with_unanswered_call(log):
    log.begin_turn("three").call().add("step/end", log.at)
    log.add("turn/end", {"turn": log.turn, "reason": {"kind": "error", "error": {"message": "x", "code": "UNKNOWN"}}})


@register_case("left-open", [4])
def add_late_first_system_prompt(log):
    first = log.find_last_event("system/message")
    log.begin_turn("three").add("system/message", first["data"] | log.at, surfaceOp="append")
    first |= {"type": "plan/mode", "data": {"active": False}}
    del first["surfaceOp"]
    log.end_turn()


@register_case("message-id", [3, 4])
def add_message_without_id(log):
    source = {"kind": "plugin:hint"} if log.version == 4 else {"kind": "plugin", "plugin": "hint"}
    log.begin_turn("three").add(
        "user/message", {"role": "user", "content": make_text_blocks("say-hint"), "source": source}, surfaceOp="append"
    )
    log.end_turn()


@register_case("call-id", [4])
def reuse_sub_call_id(log):
    log.begin_turn("three").call("run_code")
    call = {"rootCallId": log.call_id, "parentCallId": log.call_id, "subCallId": "1", "name": "bash", "arguments": {}}
    for _ in range(2):
        log.add("tool/ptc-dispatch-start", call)
        log.add("tool/ptc-dispatch", call | {"isError": False, "content": make_text_blocks("done")})
    log.add_result("say-three-result").end_turn()


@register_case("stream", [4])
def add_answer_without_stream(log):
    del log.find_last_event("assistant/message")["data"]["stream"]


@register_case("projected-value", [3, 4])
def add_usage_without_token_counts(log):
    log.find_last_event("assistant/message")["data"]["usage"] = {"prompt_tokens": 5}


@register_case("projected-value", [4])
def add_settings_that_no_projection_can_read(log):
    log.add("plan/mode", {"active": "no"})
    log.add("model/selection", {"provider": MODEL["provider"]})


@register_case("custom-source", [4])
def add_source_of_format_3(log):
    log.add_text_turn("three", {"kind": "plugin", "plugin": "memo"})


@register_case("bad-value", [4])
def add_result_of_format_3(log):
    result = log.find_last_event("tool/result")["data"]["message"]
    body = {key: result.pop(key) for key in ("toolCallId", "isError", "content")}
    result |= {"role": "user", "content": [{"type": "tool-result", **body}]}


@register_case("invalid-event", [4])
def add_retry_that_skips_attempt(log):
    retry = {"retryId": "r", "retry": 2, "provider": MODEL["provider"], "policyKey": "k"}
    log.begin_turn("three").add("llm/retry", log.at | retry)
    log.end_turn()


@register_case("invalid-event", [4])
def add_offload_of_no_image(log):
    log.add("image/offload", {"targets": [{"seq": log.find_last_event("user/message")["seq"], "imageIndexes": [0]}]})


@register_case("bad-replacement", [2, 4])
def add_summary_of_messages_that_are_not_there(log):
    ends = ("startSeq", "endSeq") if log.version >= 3 else ("start", "end")
    operation = {"op": "replace", ends[0]: 0, ends[1]: 1}
    log.add(
        "user/message", make_message("user", make_text_blocks("say-summary"), {"kind": "user"}), surfaceOp=operation
    )


@register_case("rewind-marker", ALL)
def add_answer_that_withdraws_turn(log):
    log.begin_turn("").end_turn()  # nothing in it that must reach the model
    first, last = log.find_last_event("user/message")["seq"], log.find_last_event("assistant/message")["seq"]
    ends = ("startSeq", "endSeq") if log.version >= 3 else ("start", "end")
    marker = make_message("assistant", [], {"kind": "model", "provider": "rewind", "model": "marker"})
    data = {"turn": log.turn, "step": 0, "message": marker} | ({"stream": []} if log.version >= 2 else {})
    operation = {"op": "replace", ends[0]: first, ends[1]: last}
    log.add("assistant/message", data, surfaceOp=operation, sourceEventSeqs=[first, last])


def add_task(log, **fields):
    task = {"id": "task-1", "revision": 1, "subject": "s", "description": "d", "status": "pending"}
    log.add("team/task", {"version": 2, "teamId": log.id, "task": task | {"blockedBy": [], "writeScopes": []} | fields})


@register_case("task-history", [4])
def add_task_that_skips_revision(log):
    add_task(log)
    add_task(log, revision=3, blockedBy=["task-9"])


@register_case("team-record", [4])
def add_task_with_unknown_status(log):
    add_task(log, status="parked")
