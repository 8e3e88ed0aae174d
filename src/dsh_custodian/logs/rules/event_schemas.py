"""The host's schema for each event type in each format: what a row must satisfy by itself."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from dsh_custodian.logs.events import CURRENT_FORMAT, DIRECTORY_CHANGES, HOST_TYPES, MEMBER, TASK, TEAM_MODE
from dsh_custodian.logs.rows import DELIVERY
from dsh_custodian.logs.rules.defects import DefectKind, DefectLog
from dsh_custodian.logs.rules.message_schemas import PROJECTED_USAGE, USAGE, MessageRules
from dsh_custodian.logs.rules.schema import (
    ANY,
    ARRAY,
    BOOLEAN,
    COUNT,
    COUNT_OR_NULL,
    INTEGER,
    NONEMPTY,
    NONNEGATIVE,
    NOTHING,
    NUMBER,
    OBJECT,
    POSITIVE,
    STRING,
    TRUE,
    OptionalField,
    Rule,
    all_of,
    build_valid_type,
    closed_object,
    list_of,
    omit_keys,
    one_of,
    open_object,
    satisfying,
    tagged_by,
    typed_like,
    with_default,
)
from dsh_custodian.logs.rules.synthetic import get_result_body

Fields = dict[str, Rule | OptionalField]

QUEUED, DELIVERED = "team/message/queued", "team/message/delivered"
SURFACE_TYPES = frozenset({"system/message", "developer/message", "user/message", "assistant/message", "tool/result"})

_TURN = with_default(COUNT, 0, DefectKind.NUMBERING)  # turns.py sets the correct number
_POSITION: Fields = {"turn": _TURN, "step": _TURN}
_TURN_OR_NULL = with_default(COUNT_OR_NULL, None, DefectKind.NUMBERING)
_ROUTE = closed_object(provider=NONEMPTY, model=NONEMPTY)
_FAILURE = closed_object(
    message=with_default(NONEMPTY, "unknown"),
    code=with_default(NONEMPTY, "UNKNOWN"),
    status=OptionalField(one_of(*range(100, 600))),
    providerRetryAfterMs=OptionalField(satisfying(lambda value: type(value) in (int, float) and value > 0)),
    requestId=OptionalField(NONEMPTY),
)
_KIND_ONLY = closed_object(kind=ANY)
_ABORT = tagged_by(
    "kind",
    {
        "hook": closed_object(kind=ANY, reason=STRING),
        **dict.fromkeys(("user", "parent", "disposed", "legacy"), _KIND_ONLY),
    },
)
_END_REASONS = {
    **dict.fromkeys(("completed", "blocked", "max-tokens", "interrupted"), _KIND_ONLY),
    "aborted": closed_object(kind=ANY, reason=with_default(_ABORT, {"kind": "legacy"})),
    "error": closed_object(kind=ANY, error=with_default(_FAILURE, {"message": "unknown", "code": "UNKNOWN"})),
}
_CONFIG = closed_object(
    provider=NONEMPTY,
    model=NONEMPTY,
    reasoningEffort=OptionalField(NONEMPTY),
    temperature=OptionalField(NUMBER),
    maxTokens=OptionalField(POSITIVE),
    stop=OptionalField(list_of(STRING)),
)
_DEFAULTS = closed_object(reasoningEffort=OptionalField(TRUE), maxTokens=OptionalField(TRUE))
_REQUEST: Fields = {
    "reason": with_default(one_of("initial", "resume", "change", "series"), "change"),
    "startsSeries": OptionalField(TRUE),
}
_SHADOWED: Fields = {
    "shadowedRange": closed_object(start=COUNT, end=COUNT),
    "shadowedSeqs": list_of(COUNT, min_length=1),
}
_DISPATCH: Fields = {"rootCallId": NONEMPTY, "parentCallId": NONEMPTY, "subCallId": NONEMPTY}
_GOAL = closed_object(
    id=NONEMPTY,
    revision=POSITIVE,
    objective=NONEMPTY,
    phase=one_of("active", "paused", "blocked", "complete"),
    maxGoalRounds=POSITIVE,
    blockedReason=OptionalField(closed_object(code=NONEMPTY, message=NONEMPTY)),
)
_GOAL_CHANGE: Fields = {"kind": one_of("goal/change"), "version": one_of(1), "operation": ANY}
_GOAL_UPDATE = closed_object(**_GOAL_CHANGE, goal=_GOAL, roundsStarted=COUNT, createdAt=COUNT, updatedAt=COUNT)
_TIMER: Fields = {"id": NONEMPTY, "kind": ANY, "prompt": NONEMPTY, "scheduledAt": NONEMPTY}
_SCHEDULES = {
    "after": closed_object(**_TIMER, afterSeconds=POSITIVE),
    "at": closed_object(**_TIMER),
    "every": closed_object(**_TIMER, everySeconds=satisfying(lambda value: type(value) is int and value >= 300)),
}
_SCHEDULE_CHANGE: Fields = {"version": one_of(1), "operation": ANY}
_DESCRIPTOR: Fields = {
    "version": with_default(one_of(3), 3, DefectKind.OLD_DESCRIPTOR),
    "provider": NONEMPTY,
    "mode": ANY,
}
_DESCRIPTORS = {
    "one-shot": closed_object(**_DESCRIPTOR, label=OptionalField(STRING)),
    "continuable": closed_object(
        **_DESCRIPTOR,
        label=with_default(NONEMPTY, "subagent"),
        toolFilter=OptionalField(
            all_of(
                closed_object(allow=OptionalField(list_of(NONEMPTY)), deny=OptionalField(list_of(NONEMPTY))),
                satisfying(bool),
            )
        ),
        **dict.fromkeys(("agentProvider", "agentModel", "agentReasoningEffort", "persona"), OptionalField(NONEMPTY)),
    ),
}
_CATALOG_ROW: Fields = {"childId": STRING, "childCreatedAt": COUNT}
_CATALOG_ROWS = {
    "continuable": open_object(**_CATALOG_ROW, version=one_of(0, 1), label=STRING),
    "one-shot": open_object(**_CATALOG_ROW, version=one_of(0, 1), label=OptionalField(STRING)),
    "unknown": open_object(**_CATALOG_ROW, version=one_of(1), label=OptionalField(STRING)),
    "external": open_object(**_CATALOG_ROW, version=one_of(2), label=OptionalField(STRING)),
}

# From format 3 on, the host loads these settings unchecked. It cannot resume while an invalid one is in effect.
SETTING_RULES = {
    **dict.fromkeys(DIRECTORY_CHANGES, open_object(cwd=NONEMPTY)),
    "model/selection": open_object(provider=NONEMPTY, model=NONEMPTY),
    "plan/mode": open_object(active=BOOLEAN),
    "request/context": open_object(contextWindow=OptionalField(POSITIVE)),
    "session/title": open_object(title=NONEMPTY),
    "todo/write": open_object(todos=list_of(open_object(content=STRING, status=STRING))),
}
_SHADOWED_TOKENS = with_default(COUNT_OR_NULL, 0, DefectKind.PROJECTED_VALUE)
_USAGE_CHUNK = tagged_by("type", {"usage": open_object(usage=PROJECTED_USAGE)}, other=ANY)
_USAGE_STREAM = list_of(tagged_by("type", {"chunk": open_object(chunk=_USAGE_CHUNK)}, other=ANY))


def _coerce_descriptor(data: Any, defects: DefectLog) -> Any:
    """Return a version-3 subagent descriptor. Version 1 has no `mode`, because every subagent was continuable."""
    data = open_object(mode=with_default(ANY, "continuable", DefectKind.OLD_DESCRIPTOR))(data, defects)
    data = tagged_by("mode", _DESCRIPTORS)(data, defects)
    if ("agentProvider" in data) != ("agentModel" in data):
        defects.add(DefectKind.BAD_VALUE)
        return omit_keys(data, "agentProvider", "agentModel")
    return data


def _drop_unset_defaults(header: Any, defects: DefectLog) -> Any:
    """Return a request header whose `adapterDefaults` names only settings that its `config` has."""
    unset = header.get("adapterDefaults", {}).keys() - header["config"].keys()
    if not unset:
        return header
    defects.add(DefectKind.BAD_VALUE)
    return header | {"adapterDefaults": omit_keys(header["adapterDefaults"], *unset)}


def _drop_retired_header_fields(version: int, header: Any, defects: DefectLog) -> Any:
    """Return a request header of format 3 or 4 without empty collections, `system` or an invalid `deferLoading`."""
    retired = [name for name in ("tools", "adapterDefaults") if header.get(name) in ([], {})]
    retired += ["system"] if "system" in header else []
    if retired:
        defects.add(DefectKind.EXTRA_FIELD, *retired)
        header = omit_keys(header, *retired)

    def is_invalid(tool: Any) -> bool:
        return "deferLoading" in tool and not (version == CURRENT_FORMAT and tool["deferLoading"] is True)

    if any(map(is_invalid, header.get("tools", ()))):
        defects.add(DefectKind.EXTRA_FIELD, "deferLoading")
        tools = [omit_keys(tool, "deferLoading") if is_invalid(tool) else tool for tool in header["tools"]]
        header = header | {"tools": tools}
    return header


def _drop_error_of_success(data: Any, defects: DefectLog) -> Any:
    """Return the data of a tool result without `error` unless its message is marked as an error."""
    if "error" not in data or get_result_body(data["message"]).get("isError") is True:
        return data
    defects.add(DefectKind.EXTRA_FIELD, "error")
    return omit_keys(data, "error")


def _build_result_rule(build_object: Callable[..., Rule], error: Rule) -> Rule:
    """Return the rule for the data of a tool result, of which `build_object` has every field but `error`."""
    rule = all_of(build_object(error=OptionalField(error)), _drop_error_of_success)
    return typed_like(rule, build_object(error=OptionalField(NOTHING)))


def _coerce_delta_times(row: Any, defects: DefectLog) -> Any:
    """Return a packed row with one `dt` entry between each two deltas."""
    data = row["data"]
    interval_count = len(data.get("texts") or data["args"]) - 1
    if len(data["dt"]) == interval_count:
        return row
    defects.add(DefectKind.BAD_VALUE)
    return row | {"data": data | {"dt": [0] * interval_count}}


def _build_team_rules(record_version: int, content: Rule) -> dict[str, Rule]:
    """Return the rule for the `data` of each team record. Formats 0 to 2 have version 1, and format 4 has version 2."""
    record = partial(closed_object, version=one_of(record_version), teamId=NONEMPTY)
    member = closed_object(
        id=NONEMPTY,
        name=STRING,
        description=STRING,
        provider=STRING,
        context=one_of("fresh", "fork"),
        phase=one_of("provisioning", "active", "failed"),
        error=OptionalField(STRING),
    )
    task = closed_object(
        id=NONEMPTY,
        revision=POSITIVE,
        subject=STRING,
        description=STRING,
        status=one_of("pending", "in_progress", "completed", "deleted"),
        blockedBy=list_of(NONEMPTY),
        writeScopes=list_of(STRING),
        ownerId=OptionalField(NONEMPTY),
        **({"ownerName": OptionalField(NONEMPTY)} if record_version == 2 else {}),
    )
    message = closed_object(
        id=NONEMPTY,
        senderId=NONEMPTY,
        senderName=STRING,
        targetId=NONEMPTY,
        content=content,
        **({"delivery": one_of("quiet", "wakeup")} if record_version == 1 else {}),
    )
    return {
        MEMBER: record(member=member),
        TASK: record(task=task),
        QUEUED: record(message=message),
        DELIVERED: record(messageId=NONEMPTY, targetId=NONEMPTY),
    }


# In format 4 only the team projection checks these, and only those of the session's own team: see relationships.py.
OWN_TEAM_RULES = _build_team_rules(2, ARRAY) | {TEAM_MODE: open_object(enabled=BOOLEAN)}


def _build_splice_fields(messages: MessageRules) -> Fields:
    return {
        "target": one_of("next-turn", "next-step"),
        "start": with_default(COUNT, 0),
        "inserted": with_default(list_of(messages.coerce_queued), []),
        "removedCount": OptionalField(COUNT),
    }


def _build_title_request_rule(messages: MessageRules, version: int) -> Rule:
    """Return the rule for the `messages` of a title request: one user message with one text block."""
    source = open_object(kind=one_of("plugin"), plugin=one_of("dsh-session-title-llm"))
    if version == CURRENT_FORMAT:
        source = open_object(kind=one_of("dsh-session-title-llm"))
    one_text = satisfying(lambda content: [block["type"] for block in content] == ["text"])
    message = all_of(messages.user, open_object(source=source, content=one_text))
    return list_of(message, min_length=1, max_length=1)


def _build_closed_rules(version: int) -> dict[str, Rule]:
    """Return the rule for the `data` of each event type of format 0, 1 or 2."""
    messages = MessageRules(version)
    late_id = OptionalField(NONEMPTY) if version == 0 else NONEMPTY  # the migration from format 0 generates these
    compaction: Fields = {"compactionId": late_id, "sourceCommandId": OptionalField(NONEMPTY)}
    tool = closed_object(name=NONEMPTY, description=with_default(STRING, ""), parameters=OBJECT)
    header = closed_object(
        config=_CONFIG,
        adapterDefaults=OptionalField(_DEFAULTS),
        system=OptionalField(STRING),
        tools=OptionalField(list_of(tool)),
    )
    stream = {"stream": messages.stream} if version == 2 else {}
    generation = {"sessionFormatVersion": OptionalField(COUNT)} if version > 0 else {}
    table = {
        "agent-preset/selected": closed_object(agentPreset=STRING),
        "agent/inbox/spliced": closed_object(
            **_build_splice_fields(messages), outcome=OptionalField(one_of("canceled"))
        ),
        "approval/asked": closed_object(
            id=NONEMPTY, toolName=NONEMPTY, callId=OptionalField(NONEMPTY), reason=OptionalField(STRING)
        ),
        "approval/decided": closed_object(
            id=NONEMPTY, outcome=one_of("allowed-once", "rejected", "cancelled", "unavailable")
        ),
        "approval/policy": closed_object(policy=one_of("ask", "never"), source=OptionalField(one_of("delegation"))),
        "assistant/message": closed_object(
            **_POSITION,
            **stream,
            message=messages.assistant,
            usage=OptionalField(USAGE),
            interrupted=OptionalField(TRUE),
        ),
        "command/done": closed_object(
            commandId=NONEMPTY,
            kind=one_of("success", "error"),
            text=OptionalField(STRING),
            sourceEventSeq=OptionalField(COUNT),
        ),
        "command/run": closed_object(
            commandId=NONEMPTY, name=NONEMPTY, source=closed_object(kind=one_of("user")), args=OptionalField(STRING)
        ),
        "compaction/end": closed_object(**compaction, turn=_TURN_OR_NULL, error=OptionalField(STRING)),
        "compaction/prune": closed_object(**_SHADOWED, shadowedTokenCount=with_default(COUNT, 0)),
        "compaction/start": closed_object(**compaction, turn=_TURN_OR_NULL),
        "compaction/summary": closed_object(
            **compaction,
            **_SHADOWED,
            shadowedTokenCount=with_default(COUNT, 0),
            summary=messages.content,
            provider=with_default(NONEMPTY, "unknown"),
            model=with_default(NONEMPTY, "unknown"),
            maxTokens=OptionalField(COUNT),
            usage=OptionalField(USAGE),
            rawOutput=OptionalField(messages.content),
            llmStreamCall=OptionalField(TRUE),
        ),
        "feedback/record": closed_object(text=NONEMPTY),
        "goal/change": tagged_by(
            "operation",
            dict.fromkeys(("create", "edit", "pause", "resume", "complete", "block"), _GOAL_UPDATE)
            | {
                "clear": closed_object(
                    **_GOAL_CHANGE, cleared=closed_object(id=NONEMPTY, revision=POSITIVE), clearedAt=COUNT
                )
            },
        ),
        "hook/invoked": closed_object(
            turn=COUNT,
            point=NONEMPTY,
            dialect=one_of("claude-code", "codex"),
            handlerId=NONEMPTY,
            matcher=OptionalField(STRING),
        ),
        "hook/result": closed_object(
            turn=COUNT,
            point=NONEMPTY,
            handlerId=NONEMPTY,
            decision=NONEMPTY,
            durationMs=NONNEGATIVE,
            exitCode=OptionalField(INTEGER),
            stderrSummary=OptionalField(STRING),
        ),
        "llm/retry": all_of(
            closed_object(
                **_POSITION,
                retryId=late_id,
                provider=NONEMPTY,
                mode=one_of("normal", "always"),
                policyKey=NONEMPTY,
                retry=POSITIVE,
                delayMs=satisfying(lambda value: type(value) in (int, float) and 0 <= value < 2**31),
                failure=_FAILURE,
                maxRetries=OptionalField(POSITIVE),
            ),
            satisfying(lambda data: (data["mode"] == "normal") == ("maxRetries" in data)),
            satisfying(lambda data: data["retry"] <= data.get("maxRetries", data["retry"])),
        ),
        "llm/retry-started": closed_object(**_POSITION, retryId=NONEMPTY, retry=POSITIVE),
        "model/selection": closed_object(provider=NONEMPTY, model=NONEMPTY, reasoningEffort=OptionalField(NONEMPTY)),
        "permission/preset": closed_object(preset=NONEMPTY),
        "plan/mode": closed_object(active=BOOLEAN),
        "request/context": closed_object(provider=NONEMPTY, model=NONEMPTY, contextWindow=OptionalField(POSITIVE)),
        "request/header": closed_object(**_REQUEST, header=all_of(header, _drop_unset_defaults)),
        "sandbox/mode": closed_object(
            mode=one_of("read-only", "workspace-write", "danger-full-access"),
            source=OptionalField(one_of("delegation")),
        ),
        "schedule/change": tagged_by(
            "operation",
            {
                "create": closed_object(**_SCHEDULE_CHANGE, schedule=tagged_by("kind", _SCHEDULES)),
                "delete": closed_object(**_SCHEDULE_CHANGE, id=NONEMPTY),
                "dispatch": closed_object(**_SCHEDULE_CHANGE, id=NONEMPTY, acceptedAt=OptionalField(NONEMPTY)),
            },
        ),
        DELIVERY: closed_object(**generation, sessionId=NONEMPTY, throughSeq=COUNT),
        "session/end-seed": closed_object(inherited=OptionalField(TRUE)) if version == 2 else closed_object(),
        "session/title": closed_object(
            title=NONEMPTY,
            messageSeqs=with_default(list_of(COUNT), []),
            source=with_default(
                tagged_by(
                    "kind",
                    {
                        "provider": closed_object(kind=ANY, provider=NONEMPTY, model=OptionalField(_ROUTE)),
                        "fallback": _KIND_ONLY,
                        "user": _KIND_ONLY,
                    },
                ),
                {"kind": "fallback"},
            ),
        ),
        "session/title-llm-request": closed_object(
            titleProvider=NONEMPTY,
            messageSeqs=list_of(COUNT, min_length=1),
            route=_ROUTE,
            system=STRING,
            messages=_build_title_request_rule(messages, version),
            maxTokens=POSITIVE,
        ),
        "step/end": closed_object(**_POSITION),
        "step/start": closed_object(**_POSITION),
        "subagent/descriptor": _coerce_descriptor,
        "subagent/model-selection-policy": closed_object(allowedModels=list_of(_ROUTE, min_length=1)),
        **_build_team_rules(1, messages.content),
        "todo/write": closed_object(
            todos=list_of(closed_object(content=STRING, status=one_of("pending", "in_progress", "completed")))
        ),
        "tool-workflow/agent-end": closed_object(
            runId=NONEMPTY, seq=POSITIVE, outcome=one_of("completed", "failed", "cancelled")
        ),
        "tool-workflow/agent-start": closed_object(
            runId=NONEMPTY, seq=POSITIVE, label=STRING, childId=NONEMPTY, phase=OptionalField(STRING)
        ),
        "tool-workflow/run-end": closed_object(runId=NONEMPTY, stopReason=one_of("completed", "cancelled", "error")),
        "tool-workflow/run-start": closed_object(runId=NONEMPTY, name=NONEMPTY),
        "tool/call": closed_object(
            **_POSITION, callId=with_default(STRING, "", DefectKind.CALL_ID), name=NONEMPTY, arguments=STRING
        ),
        "tool/code-dispatch": closed_object(
            **_DISPATCH, name=NONEMPTY, arguments=ANY, isError=BOOLEAN, content=messages.content
        ),
        "tool/code-dispatch-start": closed_object(**_DISPATCH, name=NONEMPTY, arguments=ANY),
        "tool/result": _build_result_rule(
            partial(closed_object, **_POSITION, message=messages.tool, meta=OptionalField(ANY)),
            error=closed_object(name=NONEMPTY, code=NONEMPTY),
        ),
        "turn/end": closed_object(
            turn=_TURN, reason=with_default(tagged_by("kind", _END_REASONS, other=ANY), {"kind": "interrupted"})
        ),
        "turn/start": closed_object(turn=_TURN),
        "user/message": messages.user,
        "web/deepseek-search-llm-request": closed_object(
            endpoint=NONEMPTY,
            apiVersion=NONEMPTY,
            body=closed_object(model=NONEMPTY, max_tokens=POSITIVE, messages=ARRAY, tools=ARRAY),
        ),
    }
    if version < 2:
        return table | {"assistant/chunk": open_object(**_POSITION, chunk=messages.chunk)}
    feedback = closed_object(
        messageId=STRING,
        rating=one_of("positive", "negative"),
        version=STRING,
        createdAt=COUNT,
        updatedAt=COUNT,
        note=OptionalField(STRING),
    )
    return table | {
        "assistant/attempt": closed_object(**_POSITION, stream=messages.stream),
        "feedback/message-delete": closed_object(sessionId=STRING, messageId=STRING),
        "feedback/message-put": closed_object(sessionId=STRING, item=feedback),
    }


def _build_open_rules(version: int) -> dict[str, Rule]:
    """Return the rules for the event types that formats 3 and 4 share. They allow unknown fields."""
    messages = MessageRules(version)
    config = open_object(provider=NONEMPTY, model=NONEMPTY, reasoningEffort=OptionalField(NONEMPTY))
    header = all_of(
        open_object(config=config, adapterDefaults=OptionalField(_DEFAULTS), tools=OptionalField(list_of(OBJECT))),
        _drop_unset_defaults,
        partial(_drop_retired_header_fields, version),
    )
    end_reason = with_default(open_object(kind=NONEMPTY), {"kind": "completed"}, DefectKind.END_REASON)
    title_request = _build_title_request_rule(messages, version)
    attempt_stream = all_of(messages.stream, with_default(_USAGE_STREAM, [], DefectKind.PROJECTED_VALUE))
    return {
        "agent/inbox/spliced": open_object(**_build_splice_fields(messages)),
        "assistant/attempt": open_object(**_POSITION, stream=attempt_stream),
        "assistant/message": open_object(
            **_POSITION,
            message=messages.assistant,
            stream=messages.stream,
            usage=OptionalField(PROJECTED_USAGE, DefectKind.PROJECTED_VALUE),
        ),
        "command/done": open_object(commandId=NONEMPTY, sourceEventSeq=OptionalField(COUNT)),
        "command/run": open_object(commandId=NONEMPTY),
        "compaction/end": open_object(compactionId=NONEMPTY, turn=_TURN_OR_NULL),
        "compaction/prune": open_object(**_SHADOWED, shadowedTokenCount=_SHADOWED_TOKENS),
        "compaction/start": open_object(compactionId=NONEMPTY, turn=_TURN_OR_NULL),
        "compaction/summary": open_object(
            **_SHADOWED,
            shadowedTokenCount=_SHADOWED_TOKENS,
            summary=messages.content,
            rawOutput=OptionalField(messages.content),
        ),
        "image/offload": closed_object(
            targets=list_of(closed_object(seq=COUNT, imageIndexes=list_of(COUNT, min_length=1)), min_length=1)
        ),
        "llm/retry": open_object(
            **_POSITION, retryId=NONEMPTY, retry=COUNT, provider=STRING, policyKey=OptionalField(STRING)
        ),
        "llm/retry-started": open_object(**_POSITION, retryId=NONEMPTY, retry=COUNT),
        "request/context": OBJECT,
        "request/header": open_object(**_REQUEST, header=header),
        DELIVERY: open_object(sessionId=NONEMPTY, throughSeq=COUNT, sessionFormatVersion=OptionalField(COUNT)),
        "session/end-seed": OBJECT,
        "session/title": open_object(
            messageSeqs=with_default(list_of(COUNT), []),
            source=with_default(OBJECT, {}),
        ),
        "session/title-llm-request": open_object(messageSeqs=list_of(COUNT, min_length=1), messages=title_request),
        "step/end": _with_default_position(open_object(**_POSITION)),
        "step/start": _with_default_position(open_object(**_POSITION)),
        "tool/call": open_object(**_POSITION, callId=with_default(STRING, "", DefectKind.CALL_ID)),
        "tool/ptc-dispatch": open_object(**_DISPATCH, content=messages.content),
        "tool/ptc-dispatch-start": open_object(**_DISPATCH),
        "tool/result": _build_result_rule(partial(open_object, **_POSITION, message=messages.tool), error=OBJECT),
        "turn/end": open_object(turn=_TURN, reason=end_reason),
        "turn/start": open_object(turn=_TURN),
        "user/message": messages.user,
    }


def _with_default_position(rule: Rule) -> Rule:
    return with_default(rule, {"turn": 0, "step": 0}, DefectKind.NUMBERING)


def _build_format_3_rules() -> dict[str, Rule]:
    unchecked_types = _build_closed_rules(2).keys() - {"tool/code-dispatch", "tool/code-dispatch-start"}
    unchecked_types |= {"deliverables/presented", "workspace/changes"}
    source = open_object(kind=one_of("plugin"), plugin=NONEMPTY)
    system = closed_object(id=NONEMPTY, role=one_of("system"), content=list_of(OBJECT), source=source)
    return {
        **dict.fromkeys(unchecked_types, ANY),
        **_build_open_rules(3),
        "subagent/catalog": tagged_by("mode", _CATALOG_ROWS),
        "system/message": closed_object(**_POSITION, message=system),
    }


def _build_format_4_rules() -> dict[str, Rule]:
    messages = MessageRules(CURRENT_FORMAT)
    # From host 0.2.2 on, a catalog record has version 3 and a name. relationships.py checks the name.
    # The host's catalog projection rejects any other field.
    record = partial(closed_object, **_CATALOG_ROW, mode=ANY, label=OptionalField(STRING))
    named = OptionalField(ANY)
    catalog_rows = {
        "continuable": record(version=one_of(0, 1, 3), label=STRING, name=named),
        "one-shot": record(version=one_of(0, 1)),
        "unknown": record(version=one_of(1)),
        "external": record(version=one_of(2, 3), name=named),
    }
    return {
        **dict.fromkeys(HOST_TYPES, OBJECT),
        **_build_open_rules(CURRENT_FORMAT),
        "developer/message": open_object(**_POSITION, message=messages.developer),
        "subagent/catalog": tagged_by("mode", catalog_rows),
        "system/message": open_object(**_POSITION, message=messages.system),
    }


_ENVELOPE: Fields = {"type": ANY, "seq": INTEGER, "time": with_default(INTEGER, 0), "ignorable": OptionalField(TRUE)}
_OPAQUE: Fields = {
    "data": with_default(ANY, {}),
    "surfaceOp": OptionalField(ANY),
    "sourceEventSeqs": OptionalField(ARRAY),
}

# From format 3 on, a host loads an event of a type that it does not know if the event is marked ignorable.
IGNORABLE_ROW = closed_object(
    **_ENVELOPE | {"ignorable": with_default(TRUE, True, DefectKind.UNFLAGGED_EVENT)}, **_OPAQUE
)

_PACKED_ENVELOPE: Fields = {"type": ANY, "seq0": INTEGER, "time0": with_default(INTEGER, 0)}
_PACKED_DATA: Fields = {**_POSITION, "index": with_default(COUNT, 0), "dt": with_default(ARRAY, [])}
_DELTAS = list_of(STRING, min_length=1)
_PACKED_TEXT = closed_object(**_PACKED_ENVELOPE, data=closed_object(**_PACKED_DATA, texts=_DELTAS))
_PACKED_CALL = closed_object(
    **_PACKED_ENVELOPE,
    data=closed_object(**_PACKED_DATA, id=with_default(NONEMPTY, "unknown"), name=OptionalField(STRING), args=_DELTAS),
)
# The rules for the packed rows of formats 0 and 1, apart from the length of `dt`.
PACKED_ROWS = {"text-chunks": _PACKED_TEXT, "reasoning-chunks": _PACKED_TEXT, "tool-call-chunks": _PACKED_CALL}


def _build_surface_operation_rule(version: int) -> Rule:
    """Return the rule for `surfaceOp`. `Surface` resolves a replacement whose range is unusable."""
    ends = ("startSeq", "endSeq") if version >= 3 else ("start", "end")
    bound = with_default(COUNT, 0, DefectKind.BAD_REFERENCE)
    replacement = closed_object(op=with_default(one_of("replace"), "replace"), **dict.fromkeys(ends, bound))

    def coerce_operation(value: Any, defects: DefectLog) -> Any:
        return value if value == "append" else replacement(value, defects)

    return with_default(typed_like(coerce_operation, one_of("append")), "append")


@cache
def get_row_rules(version: int) -> dict[str, Rule]:
    """Return the rule for a whole row of each event type that format `version` has."""
    if version < 3:
        data_rules = _build_closed_rules(version)
    else:
        data_rules = _build_format_3_rules() if version == 3 else _build_format_4_rules()
    surface: Fields = {"surfaceOp": _build_surface_operation_rule(version), "sourceEventSeqs": OptionalField(ARRAY)}
    rules = {
        event_type: closed_object(**_ENVELOPE, **(surface if event_type in SURFACE_TYPES else {}), data=rule)
        for event_type, rule in data_rules.items()
    }
    if version < 2:
        rules |= {event_type: all_of(rule, _coerce_delta_times) for event_type, rule in PACKED_ROWS.items()}
    return rules


@cache
def get_valid_row_type(version: int, event_type: str) -> Any:
    """Return the valid type of the rule for `event_type`, which format `version` must have."""
    return build_valid_type(get_row_rules(version)[event_type])


@cache
def get_header_rule(version: int) -> Rule:
    seed: Fields = {"seedLength": OptionalField(COUNT)} if version < 2 else {"isSeeded": with_default(BOOLEAN, False)}
    return closed_object(
        **seed,
        **dict.fromkeys(("version", "id"), ANY),
        **dict.fromkeys(("cwd", "parentSession", "agentPreset"), OptionalField(STRING)),
        type=with_default(one_of("session"), "session"),
        createdAt=with_default(COUNT, 0),
        origin=OptionalField(one_of("subagent", "side", "rewind") if version == CURRENT_FORMAT else one_of("subagent")),
        delegationDepth=with_default(COUNT, 0),
    )
