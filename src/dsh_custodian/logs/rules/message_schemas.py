"""The host's schemas for a message: its content blocks, its source and its stream."""

import json
import re
from typing import Any

from dsh_custodian.logs.events import CURRENT_FORMAT, Json
from dsh_custodian.logs.rows import PACKED
from dsh_custodian.logs.rules.defects import DefectKind, DefectLog
from dsh_custodian.logs.rules.schema import (
    ANY,
    BOOLEAN,
    COUNT,
    COUNT_OR_NULL,
    MISSING,
    NONEMPTY,
    NOTHING,
    OBJECT,
    POSITIVE,
    STRING,
    TRUE,
    OptionalField,
    Rule,
    SchemaError,
    all_of,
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
from dsh_custodian.logs.rules.synthetic import make_json_block, make_note_message

# Content

_IMAGE = closed_object(
    attachmentId=NONEMPTY,
    mediaType=one_of("image/png", "image/jpeg", "image/webp", "image/gif"),
    bytes=COUNT,
    width=POSITIVE,
    height=POSITIVE,
    name=OptionalField(STRING),
    originalDimensions=OptionalField(closed_object(width=POSITIVE, height=POSITIVE)),
)
_TOOL_CALL = {"type": ANY, "id": NONEMPTY, "name": NONEMPTY}
_STRICT_BLOCKS = {
    "text": closed_object(type=ANY, text=STRING),
    "reasoning": closed_object(type=ANY, text=STRING),
    "image": closed_object(type=ANY, attachment=_IMAGE),
    "file": closed_object(type=ANY, attachment=closed_object(attachmentId=NONEMPTY, name=STRING, bytes=COUNT)),
    "tool-call": closed_object(**_TOOL_CALL, arguments=STRING),
}


_TOOL_CHANGES = ("tool-addition", "tool-removal")
_FORBIDDEN_BLOCK_TYPES = ("tool-result", *_TOOL_CHANGES)  # in format 4, outside a developer message
_CALL_ID = with_default(STRING, "", DefectKind.CALL_ID)  # turns.py replaces an empty id
_STRICT_CALL = closed_object(**_TOOL_CALL | {"id": _CALL_ID}, arguments=STRING)
_UNKNOWN_MODEL = {"kind": "model", "provider": "unknown", "model": "unknown"}


def _build_block_rules(version: int) -> dict[str, Rule]:
    """Return the rule for each block type. From format 3 on, the host also accepts types that are not listed."""
    if version < 3:
        return _STRICT_BLOCKS
    if version == 3:
        return {"text": ANY, "reasoning": ANY, "tool-call": open_object(id=NONEMPTY), "tool-result": NOTHING}
    text = open_object(text=STRING)
    return {"text": text, "reasoning": text, **dict.fromkeys(_FORBIDDEN_BLOCK_TYPES, NOTHING)}


def _build_block_rule(rules: dict[str, Rule], *, is_closed: bool) -> Rule:
    """Return a rule that converts a block to text if it does not satisfy the rule for its type."""
    check_block = tagged_by("type", rules, other=None if is_closed else ANY)

    def coerce_block(value: Any, defects: DefectLog) -> Any:
        try:
            return check_block(value, defects)
        except SchemaError:
            if value is MISSING:
                raise
            defects.add(DefectKind.UNKNOWN_CONTENT)
            return make_json_block(value)

    return typed_like(coerce_block, check_block)


def _build_content_rule(block: Rule) -> Rule:
    """Return a rule for a list of blocks, which wraps a bare string in a text block."""
    check_blocks = list_of(block)

    def coerce_content(value: Any, defects: DefectLog) -> Any:
        if type(value) is str:
            defects.add(DefectKind.UNKNOWN_CONTENT)
            return [{"type": "text", "text": value}]
        return check_blocks(value, defects)

    return typed_like(coerce_content, check_blocks)


# Sources, in formats 0 to 2

_SENDER = {"kind": ANY, "senderSessionId": NONEMPTY}
_RELAY = closed_object(**_SENDER, form=with_default(one_of("relay"), "relay"))
_NOTICE = with_default(one_of("notice"), "notice")
_INSTRUCTIONS = with_default(one_of("instructions"), "instructions")
_CHANGE = closed_object(
    action=one_of("set", "replace", "remove"), scope=STRING, path=STRING, digest=OptionalField(STRING)
)
_REFERENCE = closed_object(
    sessionId=NONEMPTY,
    label=STRING,
    capturedThroughSeq=COUNT_OR_NULL,
    capturedFormatVersion=OptionalField(POSITIVE),
    compacted=BOOLEAN,
    truncated=BOOLEAN,
    **dict.fromkeys(("originalMessages", "retainedMessages", "omittedMessages", "omittedBytes", "inputIndex"), COUNT),
)
_MODEL = closed_object(
    kind=one_of("model"),
    provider=with_default(NONEMPTY, "unknown"),
    model=with_default(NONEMPTY, "unknown"),
    replayState=OptionalField(ANY),
)
_TOOL = closed_object(kind=one_of("tool"), callId=NONEMPTY)
_PLUGIN_FIELDS: dict[str, Rule | OptionalField] = {
    "kind": ANY,
    "plugin": NONEMPTY,
    "form": OptionalField(one_of("instructions", "catalog", "snapshot", "notice", "relay", "recall")),
    "sections": OptionalField(ANY),
    "summary": OptionalField(ANY),
}
_PLUGIN = tagged_by(
    "plugin",
    {
        "compact": closed_object(
            **_PLUGIN_FIELDS, compactionId=OptionalField(NONEMPTY), sourceCommandId=OptionalField(NONEMPTY)
        )
    },
    other=closed_object(**_PLUGIN_FIELDS),
)
# The one field that goes with a form, and with no other.
_FORM_FIELDS = {
    "snapshot": (
        "sections",
        open_object(sections=with_default(list_of(closed_object(name=NONEMPTY, text=STRING)), [])),
    ),
    "notice": ("summary", open_object(summary=with_default(STRING, ""))),
}


def _coerce_plugin_source(source: Any, defects: DefectLog) -> Any:
    """Return a plugin source that has the field of its `form`, and no field of another form."""
    source = _PLUGIN(source, defects)
    if "form" not in source:
        return source
    for form, (field, rule) in _FORM_FIELDS.items():
        if source["form"] == form:
            source = rule(source, defects)
        elif field in source:
            defects.add(DefectKind.EXTRA_FIELD, field)
            source = omit_keys(source, field)
    return source


def _build_source_rules(version: int) -> dict[str, Rule]:
    # Before format 2 a goal's message could carry the change itself.
    change = {"change": OptionalField(OBJECT)} if version < 2 else {}
    return {
        "user": closed_object(kind=ANY, rpcId=OptionalField(NONEMPTY), clientTimeZone=OptionalField(NONEMPTY)),
        "plugin": _coerce_plugin_source,
        "model": _MODEL,
        "tool": _TOOL,
        "agent-instructions": closed_object(
            kind=ANY,
            form=_INSTRUCTIONS,
            changes=with_default(list_of(_CHANGE), []),
            baseline=OptionalField(TRUE),
            baselineIdentity=OptionalField(NONEMPTY),
        ),
        "session-reference": closed_object(
            kind=ANY, form=one_of("recall"), version=one_of(1), references=list_of(_REFERENCE, min_length=1)
        ),
        "team-message": closed_object(
            kind=ANY, teamId=NONEMPTY, messageId=NONEMPTY, senderId=NONEMPTY, senderName=STRING
        ),
        "goal": closed_object(
            kind=ANY, goalId=NONEMPTY, revision=POSITIVE, round=COUNT if change else POSITIVE, **change
        ),
        "skill-invocation": closed_object(kind=ANY, name=NONEMPTY, form=_INSTRUCTIONS),
        "skill-catalog": closed_object(
            kind=ANY,
            form=one_of("catalog"),
            entries=list_of(closed_object(name=NONEMPTY, description=STRING)),
            update=OptionalField(TRUE),
        ),
        "coordinator": _RELAY,
        "subagent-report": _RELAY,
        "agent-message": _RELAY,
        "subagent-settled": closed_object(**_SENDER, form=_NOTICE, summary=with_default(STRING, "")),
        "webhook": closed_object(
            kind=ANY,
            provider=NONEMPTY,
            source=NONEMPTY,
            deliveryId=NONEMPTY,
            ruleId=NONEMPTY,
            form=_NOTICE,
            summary=STRING,
        ),
    }


def _build_user_source_rule(version: int) -> Rule:
    """Return a rule that turns a source that the format does not accept into a plugin's source."""
    rules = _build_source_rules(version)
    if version < 3:
        check_source = tagged_by("kind", rules)
    else:
        plugin = open_object(plugin=STRING) if version == 3 else NOTHING
        check_source = tagged_by("kind", dict.fromkeys(rules, ANY) | {"plugin": plugin}, other=ANY)

    def coerce_source(value: Any, defects: DefectLog) -> Any:
        try:
            return check_source(value, defects)
        except SchemaError:
            defects.add(DefectKind.CUSTOM_SOURCE)
        source = value if isinstance(value, dict) else {}
        name = source.get("plugin" if source.get("kind") == "plugin" else "kind")
        if type(name) is not str or not name:
            name = "unknown"
        if version == CURRENT_FORMAT:
            kind = "compact-checkpoint" if name == "compact" else f"plugin:{name}"
            return omit_keys(source, "plugin") | {"kind": kind}
        # A plugin named like one of the host's own kinds would be expected to have that kind's fields.
        return {"kind": "plugin", "plugin": f"former-{name}" if name in rules else name}

    return typed_like(coerce_source, check_source)


def _coerce_system_sections(message: Any, defects: DefectLog) -> Any:
    """Return a format-4 system message without its section metadata if that does not describe its content."""
    source = message["source"]
    if "sections" not in source and "reset" not in source:
        return message
    if _are_valid_sections(source.get("sections"), message["content"]):
        return message
    defects.add(DefectKind.BAD_VALUE)
    return message | {"source": omit_keys(source, "sections", "reset")}


def _are_valid_sections(sections: Any, content: list[Any]) -> bool:
    """Return whether `sections` have unique names, and refer to distinct text blocks of `content`."""
    if type(sections) is not list or any(block["type"] != "text" for block in content):
        return False
    indexes: list[Any] = []
    for section in sections:
        match section:
            case {"name": str(name), "state": "active", "order": int() | float(), "contentIndex": index} if name:
                indexes.append(index)
            case {"name": str(name), "state": "retired"} if name and "contentIndex" not in section:
                pass
            case _:
                return False
        if type(section.get("noticeIndex", [])) is not list:
            return False
        indexes += section.get("noticeIndex", [])
    if not all(type(index) is int and 0 <= index < len(content) for index in indexes):
        return False
    return len(set(indexes)) == len(indexes) and len({section["name"] for section in sections}) == len(sections)


# Messages and streams

USAGE = closed_object(
    inputTokens=COUNT,
    outputTokens=COUNT,
    **dict.fromkeys(("totalTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens"), OptionalField(COUNT)),
)

# From format 3 on, only the host's token projection checks the usage.
_TOKEN_COUNT = with_default(COUNT_OR_NULL, 0, DefectKind.PROJECTED_VALUE)
PROJECTED_USAGE = open_object(
    inputTokens=_TOKEN_COUNT,
    outputTokens=_TOKEN_COUNT,
    **dict.fromkeys(("cacheReadTokens", "cacheWriteTokens"), OptionalField(_TOKEN_COUNT)),
)


def _coerce_message_id(value: Any, defects: DefectLog) -> Any:
    if type(value) is str and value:
        return value
    defects.add(DefectKind.MESSAGE_ID)
    return defects.generate_id()


_MESSAGE_ID = typed_like(_coerce_message_id, NONEMPTY)


def _unwrap_tool_result(message: Any, defects: DefectLog) -> Any:
    """Return a format-4 tool message for one that is in the shape of format 3, and any other unchanged."""
    match message:
        case {"role": "user", "content": [{"type": "tool-result", **result}]}:
            defects.add(DefectKind.BAD_VALUE)
            return message | result | {"role": "tool"}
    return message


def _serialize_call_field(value: Any, defects: DefectLog) -> Any:
    """Return the name or the arguments of a call block as a string. The host compares them, and measures them."""
    if type(value) is str:
        return value
    defects.add(DefectKind.BAD_VALUE)
    return "" if value is MISSING else json.dumps(value)


_CALL_FIELD = typed_like(_serialize_call_field, STRING)


def _constant(value: str) -> Rule:
    return with_default(one_of(value), value)


class MessageRules:
    """The rules for each kind of message in one format. Formats 0 to 2 reject unknown fields and block types."""

    def __init__(self, version: int) -> None:
        self._version = version
        is_closed = version < 3
        record = closed_object if is_closed else open_object
        block_rules = _build_block_rules(version)
        block = _build_block_rule(block_rules, is_closed=is_closed)
        self.content = _build_content_rule(block)
        user_source = _build_user_source_rule(version)
        self.user = record(id=_MESSAGE_ID, role=_constant("user"), content=self.content, source=user_source)

        self._queued = self.user
        if version == CURRENT_FORMAT:  # the host checks the rest only when it takes the message out of the inbox
            loadable = satisfying(_is_loadable_in_inbox)
            self._queued = all_of(open_object(id=_MESSAGE_ID, source=user_source), loadable)

        call = _STRICT_CALL if is_closed else open_object(id=_CALL_ID, name=_CALL_FIELD, arguments=_CALL_FIELD)
        model_name = with_default(NONEMPTY, "unknown")
        model = open_object(kind=_constant("model"), provider=model_name, model=model_name)
        self.assistant = record(
            id=_MESSAGE_ID,
            role=_constant("assistant"),
            content=_build_content_rule(_build_block_rule(block_rules | {"tool-call": call}, is_closed=is_closed)),
            source=with_default(_MODEL if is_closed else model, _UNKNOWN_MODEL),
        )

        tool_source = with_default(record(kind=_constant("tool"), callId=_CALL_ID), {"kind": "tool", "callId": ""})
        result = {"toolCallId": _CALL_ID, "content": self.content}
        if version == CURRENT_FORMAT:
            fields = result | {"id": _MESSAGE_ID, "role": _constant("tool"), "source": tool_source}
            unwrapped = open_object(**fields, isError=OptionalField(BOOLEAN))
            self.tool = typed_like(all_of(_unwrap_tool_result, unwrapped), unwrapped)
        else:
            wrapper = record(**result, type=one_of("tool-result"), isError=OptionalField(BOOLEAN))
            content = list_of(wrapper, min_length=1, max_length=1)
            self.tool = record(id=_MESSAGE_ID, role=_constant("user"), content=content, source=tool_source)

        markers = dict.fromkeys(("complete", "reset"), OptionalField(TRUE))
        system_source = with_default(open_object(kind=one_of("system-prompt"), **markers), {"kind": "system-prompt"})
        system = open_object(id=_MESSAGE_ID, role=_constant("system"), content=self.content, source=system_source)
        self.system = all_of(system, _coerce_system_sections)

        change = all_of(open_object(toolName=NONEMPTY), satisfying(lambda block: "tool" not in block))
        developer_block = _build_block_rule(block_rules | dict.fromkeys(_TOOL_CHANGES, change), is_closed=False)
        self.developer = open_object(
            id=_MESSAGE_ID, role=_constant("developer"), content=list_of(developer_block), source=user_source
        )

        # The migration replays a stream and compares it with its message, so both must be repaired alike.
        block_type = with_default(one_of(*_STRICT_BLOCKS) if is_closed else STRING, "text", DefectKind.UNKNOWN_CONTENT)
        chunks = {"block-start": open_object(blockType=block_type), "block-end": open_object(block=block)}
        chunks |= dict.fromkeys(("text-delta", "reasoning-delta", "tool-call-delta", "finish"), ANY)
        chunks["usage"] = open_object(usage=USAGE) if is_closed else ANY
        self.chunk = tagged_by("type", chunks)
        records = dict.fromkeys(PACKED, ANY) | {"chunk": open_object(chunk=self.chunk)}
        stream = list_of(tagged_by("type", records, other=ANY))
        if version == CURRENT_FORMAT:
            stream = typed_like(satisfying(_is_valid_stream), _ORDINARY_STREAM)
        self.stream = with_default(stream, [], DefectKind.STREAM)

    def coerce_queued(self, message: Any, defects: DefectLog) -> Any:
        """Return a valid inbox message for `message`. It is never dropped, because later splices count on its index."""
        try:
            return self._queued(message, defects)
        except SchemaError:
            defects.add(DefectKind.UNKNOWN_CONTENT)
            return make_note_message(defects.generate_id(), [make_json_block(message)], self._version)


def _is_loadable_in_inbox(message: Any) -> bool:
    content = message.get("content")
    blocks = [block for block in content if isinstance(block, dict)] if type(content) is list else []
    return message.get("role") != "developer" and all(
        block.get("type") not in _FORBIDDEN_BLOCK_TYPES for block in blocks
    )


_ORDINARY_BLOCK_TYPE = one_of(*_STRICT_BLOCKS)
_ORDINARY_CHUNK = open_object(
    blockType=OptionalField(_ORDINARY_BLOCK_TYPE), block=OptionalField(open_object(type=_ORDINARY_BLOCK_TYPE))
)
_ORDINARY_STREAM = list_of(open_object(chunk=OptionalField(_ORDINARY_CHUNK)))


def _is_valid_stream(stream: Any) -> bool:
    """Return whether a format-4 stream is a list of typed records that carry no forbidden block."""
    if type(stream) is not list:
        return False
    for record in stream:
        match record:
            case {"type": "chunk", "chunk": {"blockType": block_type} | {"block": {"type": block_type}}}:
                if block_type in _FORBIDDEN_BLOCK_TYPES:
                    return False
    return True


# Lone surrogates. The host loads them, but strict providers reject every request with one.

_CONTENT_KEYS = ("content", "arguments", "block")
_CONTAINER_KEYS = ("message", "inserted", "chunk")
# Decoding combines each valid pair into one code point, so any surrogate that remains is a lone one.
_SURROGATE = re.compile("[\ud800-\udfff]")


def replace_lone_surrogates(row: Json) -> Json:
    """Return `row` with U+FFFD for each lone surrogate in its message content, or `row` itself if it has none."""
    data = _replace_in_content(row["data"])
    if data == row["data"]:
        return row
    if "stream" in data:  # the migration compares it with the message
        data["stream"] = _replace_in_strings(data["stream"])
    return row | {"data": data}


def _replace_in_content(value: Any) -> Any:
    if isinstance(value, list):
        return [_replace_in_content(member) for member in value]
    if not isinstance(value, dict):
        return value
    containers = {key: _replace_in_content(value[key]) for key in _CONTAINER_KEYS if key in value}
    return value | containers | {key: _replace_in_strings(value[key]) for key in _CONTENT_KEYS if key in value}


def _replace_in_strings(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [_replace_in_strings(member) for member in value]
    if isinstance(value, dict):
        return {key: _replace_in_strings(member) for key, member in value.items()}
    return value
