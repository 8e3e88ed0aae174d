"""The turn state machine of every format (turns, steps, tool calls and the inbox), and the repair of what violates it.

The state is immutable, so that the search for interleaved writers can follow several hypotheses at once.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from dsh_custodian.logs.events import CURRENT_FORMAT, END_SEED, INBOX, Json
from dsh_custodian.logs.rows import CHUNK, FORKED_RESULT_PREFIX, PACKED, list_references
from dsh_custodian.logs.rules import synthetic
from dsh_custodian.logs.rules.defects import DefectKind, DefectLog

# The events, other than answers and tool calls, that are valid only in an open step.
STEP_TYPES = frozenset({CHUNK, *PACKED, "system/message", "developer/message", "assistant/attempt"})


# The events, other than those of a step, that are valid only in an open turn.
_TURN_TYPES = frozenset(
    {
        "turn/end",
        "request/context",
        "llm/retry",
        "tool/code-dispatch",
        "tool/code-dispatch-start",
        "tool/ptc-dispatch",
        "tool/ptc-dispatch-start",
    }
)
_WITHDRAWAL_TEXT = "Earlier messages were withdrawn here."


class PendingCall(NamedTuple):
    """A tool call that has no result yet."""

    id: str
    seq: int | None  # of its `tool/call` event; None while only the answer has requested it


class TurnState(msgspec.Struct, frozen=True):
    turn: int = 0  # the open turn, or else the last
    step: int = 0
    in_turn: bool = False
    in_step: bool = False
    calls: tuple[PendingCall, ...] = ()
    next_turn_inbox: tuple[str, ...] = ()  # the ids of the queued messages
    next_step_inbox: tuple[str, ...] = ()

    @property
    def position(self) -> Json:
        return {"turn": self.turn, "step": self.step}

    def get_inbox(self, target: str) -> tuple[str, ...]:
        return self.next_turn_inbox if target == "next-turn" else self.next_step_inbox

    def is_in_step_of(self, data: Json) -> bool:
        """Return whether a step is open, and `data` names it."""
        return self.in_step and data["turn"] == self.turn and data["step"] == self.step


def advance_state(state: TurnState, row: Json) -> tuple[TurnState, bool]:
    """Return the state after `row`, and whether the host allows `row` in `state`. A malformed row is not allowed."""
    event_type = row["type"]
    try:
        if event_type in STEP_TYPES:
            return state, state.is_in_step_of(row["data"])
        transition = _TRANSITIONS.get(event_type)
        return transition(state, row) if transition else (state, True)
    except (KeyError, TypeError, AttributeError):
        return state, False


def make_closing_events(state: TurnState, time: int, version: int) -> list[Json]:
    """Return the synthetic events that answer the pending calls of `state`, and end its open step and turn."""
    closing_events = [
        synthetic.make_interrupted_result(call.id, state.position, time, version, was_started=call.seq is not None)
        for call in state.calls
    ]
    if state.in_step:
        closing_events.append(synthetic.make_event("step/end", state.position, time))
    if state.in_turn:
        data = {"turn": state.turn, "reason": {"kind": "interrupted"}}
        closing_events.append(synthetic.make_event("turn/end", data, time))
    return closing_events


def _apply_turn_boundary(state: TurnState, row: Json) -> tuple[TurnState, bool]:
    turn, is_start = _require_integer(row["data"]["turn"]), row["type"] == "turn/start"
    if is_start:
        is_allowed = not state.in_turn and turn == state.turn + 1
    else:
        is_allowed = state.in_turn and not state.in_step and turn == state.turn
    return replace(state, turn=turn, step=0, in_turn=is_start, in_step=False, calls=()), is_allowed


def _apply_step_boundary(state: TurnState, row: Json) -> tuple[TurnState, bool]:
    data = row["data"]
    step, is_start = _require_integer(data["step"]), row["type"] == "step/start"
    if is_start:
        is_allowed = state.in_turn and not state.in_step and data["turn"] == state.turn and step == state.step + 1
    else:
        is_allowed = state.is_in_step_of(data) and not state.calls
    return replace(state, step=step, in_step=is_start, calls=()), is_allowed


def _apply_answer(state: TurnState, row: Json) -> tuple[TurnState, bool]:
    content = row["data"]["message"]["content"]
    requested = [PendingCall(str(block["id"]), None) for block in content if block["type"] == "tool-call"]
    return replace(state, calls=(*state.calls, *requested)), state.is_in_step_of(row["data"])


def _apply_call(state: TurnState, row: Json) -> tuple[TurnState, bool]:
    requested = PendingCall(row["data"]["callId"], None)
    calls = tuple(PendingCall(call.id, row["seq"]) if call == requested else call for call in state.calls)
    return replace(state, calls=calls), state.is_in_step_of(row["data"]) and requested in state.calls


def _apply_result(state: TurnState, row: Json) -> tuple[TurnState, bool]:
    if row.get("surfaceOp") != "append":
        return state, state.in_turn
    call_id = row["data"]["message"]["source"]["callId"]
    calls = tuple(call for call in state.calls if call.id != call_id)
    return replace(state, calls=calls), state.is_in_step_of(row["data"]) and calls != state.calls


def _apply_splice(state: TurnState, row: Json) -> tuple[TurnState, bool]:
    data = row["data"]
    inbox = state.get_inbox(data["target"])
    start = data["start"]
    end = start + data.get("removedCount", 0)
    spliced = (*inbox[:start], *(str(message["id"]) for message in data["inserted"]), *inbox[end:])
    if data["target"] == "next-turn":
        state = replace(state, next_turn_inbox=spliced)
    else:
        state = replace(state, next_step_inbox=spliced)
    queued_ids = state.next_turn_inbox + state.next_step_inbox
    return state, 0 <= start <= end <= len(inbox) and len(set(queued_ids)) == len(queued_ids)


def _require_integer(value: object) -> int:
    if not isinstance(value, int):
        raise TypeError(f"expected int, got {type(value).__name__}")
    return value


_TRANSITIONS = {
    "turn/start": _apply_turn_boundary,
    "turn/end": _apply_turn_boundary,
    "step/start": _apply_step_boundary,
    "step/end": _apply_step_boundary,
    "assistant/message": _apply_answer,
    "tool/call": _apply_call,
    "tool/result": _apply_result,
    INBOX: _apply_splice,
}


class TurnRepairer:
    """Takes rows that satisfy their schemas, and passes rows to `emit` in an order that the host accepts.

    From format 3 on, a system message is valid only if the first message is one too. With `add_system_head`, an empty
    one is inserted where it is missing.
    """

    def __init__(
        self, version: int, defects: DefectLog, emit: Callable[[Json], None], *, add_system_head: bool
    ) -> None:
        self.state = TurnState()
        self._version = version
        self._defects = defects
        self._emit = emit
        self._needs_system_head = add_system_head and version >= 3
        self._has_had_step = False
        self._follows_new_prompt = False
        self._time = 0
        self._system_prompt = ""  # of the last request header, in formats 0 to 2
        self._retry_position: Json = {}
        self._call_blocks: dict[str, Json] = {}  # each pending call's block as it was stored, by its unique id
        self._deferred: dict[int, Json] = {}  # rows that wait for the next valid position, by seq

    def process_row(self, row: Json) -> None:
        """Emit the rows to write in place of `row`."""
        event_type = row["type"]
        self._time = row.get("time", self._time)
        if event_type == "assistant/message" and row["surfaceOp"] != "append":
            row = self._convert_rewind_marker(row)
        if self.state.calls and synthetic.is_note(row, self._version):
            self._deferred[row["seq"]] = row  # providers reject a message between a call and its result
            return
        if (self._deferred or event_type in ("user/message", "request/header")) and self._is_too_early(row):
            self._defects.add(DefectKind.TOO_EARLY)
            self._deferred[row["seq"]] = row
            return
        if event_type == END_SEED and row["data"].get("inherited") is True:
            self.flush_deferred()
        self._place_row(row)
        data = row["data"]
        self._follows_new_prompt = event_type == INBOX and data["target"] == "next-turn" and bool(data["inserted"])

    def flush_deferred(self) -> None:
        """Emit the deferred rows in a step of their own, because no stored step follows in time."""
        if self._deferred:
            was_in_turn = self.state.in_turn
            self._open_step()
            if was_in_turn:
                self._close_step()
            else:
                self._close_turn()

    def _convert_rewind_marker(self, row: Json) -> Json:
        """Return a note for an answer that replaces other messages. The host lets no answer do that."""
        self._defects.add(DefectKind.REWIND_MARKER)
        blocks = [block for block in row["data"]["message"]["content"] if block["type"] == "text"]
        note = synthetic.convert_to_note(row, self._version, blocks or [synthetic.make_text_block(_WITHDRAWAL_TEXT)])
        return note | {key: row[key] for key in ("surfaceOp", "sourceEventSeqs") if key in row}

    def _is_too_early(self, row: Json) -> bool:
        if row["type"] == "user/message" and not self._has_had_step:
            return True  # the system prompt must be the first message, and it needs a step
        if row["type"] == "request/header" and not self.state.in_step:
            changes_prompt = row["data"]["header"].get("system", "") != self._system_prompt
            if changes_prompt or not self.state.in_turn:
                return True
        if not self._deferred:
            return False
        return any(seq in self._deferred for seq in list_references(row, self._version))

    def _place_row(self, row: Json) -> None:
        event_type, state = row["type"], self.state
        if event_type in ("user/message", "assistant/message", "developer/message"):
            self._prepare_for_message(row)
        if event_type in STEP_TYPES:
            if event_type == "system/message":
                self._needs_system_head = False
            if not self.state.in_step:
                self._open_step()
            self._emit(self._set_position(row, self.state.position))
        elif event_type == "assistant/message":
            self._emit(self._apply(self._set_position(self._register_calls(row), self.state.position)))
        elif event_type == "tool/call":
            self._emit(self._start_call(row))
        elif event_type == "tool/result":
            self._end_call(row)
        elif event_type == "turn/start":
            self._open_turn(row)
        elif event_type == "step/start":
            self._close_step()
            self._open_step(row)
        elif (event_type == "step/end" and not state.in_step) or (event_type in _TURN_TYPES and not state.in_turn):
            self._emit(self._disable(row))
        elif event_type == "step/end":
            self._close_step(row)
        elif event_type == "turn/end":
            self._close_turn(row)
        elif event_type == INBOX:
            self._emit(self._apply_splice(row))
        elif event_type == "llm/retry":
            self._retry_position = state.position
            self._emit(self._set_position(row, state.position))
        elif event_type == "llm/retry-started":
            self._emit(self._set_position(row, self._retry_position))
        elif event_type in ("compaction/start", "compaction/end"):
            self._emit(self._set_position(row, {"turn": state.turn if state.in_turn else None}))
        else:
            if event_type == "request/header":
                self._system_prompt = row["data"]["header"].get("system", "")
            self._emit(row)

    def _prepare_for_message(self, row: Json) -> None:
        """Emit what must precede a message: its step, the system head, and the deferred rows."""
        if row["type"] != "user/message" and not self.state.in_step:
            self._open_step()
        if not self.state.in_step:
            return
        if self._needs_system_head:
            self._needs_system_head = False
            self._defects.add(DefectKind.LEFT_OPEN)
            self._emit(synthetic.make_empty_system_message(self.state.position, self._time, self._version))
        if self._deferred and not self.state.calls:
            self._place_deferred()

    def _apply(self, row: Json) -> Json:
        """Advance the state by `row`, which has been made valid, and return it."""
        self.state, _ = advance_state(self.state, row)
        return row

    def _set_position(self, row: Json, position: Json) -> Json:
        if position.items() <= row["data"].items():
            return row
        self._defects.add(DefectKind.NUMBERING)
        return row | {"data": row["data"] | position}

    def _insert(self, event_type: str, data: Json) -> Json:
        if not self._deferred:
            self._defects.add(DefectKind.LEFT_OPEN)
        return synthetic.make_event(event_type, data, self._time)

    def _disable(self, row: Json) -> Json:
        self._defects.add(DefectKind.INVALID_EVENT, row["type"])
        return synthetic.disable_event(row, self._version)

    def _open_turn(self, row: Json) -> None:
        state = self.state
        # The migration itself ends a turn that a new prompt interrupted between two steps.
        is_ended_by_migration = (
            self._version < CURRENT_FORMAT
            and self._follows_new_prompt
            and not state.in_step
            and row["data"]["turn"] == state.turn + 1
        )
        if state.in_turn and not is_ended_by_migration:
            self._close_turn()
        self._emit(self._apply(self._set_position(row, {"turn": state.turn + 1})))

    def _open_step(self, row: Json | None = None) -> None:
        if self.state.in_step:
            return
        if not self.state.in_turn:
            self._open_turn(self._insert("turn/start", {"turn": self.state.turn + 1}))
        # From format 3 on, the first step begins with the system prompt, and the deferred rows follow that.
        is_system_prompt_due = self._version >= 3 and not self._has_had_step
        self._has_had_step = True
        position = {"turn": self.state.turn, "step": self.state.step + 1}
        self._emit(self._apply(self._set_position(row, position) if row else self._insert("step/start", position)))
        if self._deferred and not is_system_prompt_due:
            self._place_deferred()

    def _place_deferred(self) -> None:
        deferred, self._deferred = self._deferred, {}
        for row in deferred.values():
            self._place_row(row)

    def _close_step(self, row: Json | None = None) -> None:
        if not self.state.in_step:
            return
        if self.state.calls:
            self._defects.add(DefectKind.LEFT_OPEN)
            for result in make_closing_events(self.state, self._time, self._version)[: len(self.state.calls)]:
                self._emit(self._apply(result))
        self._call_blocks.clear()
        if self._deferred:
            self._place_deferred()
        position = self.state.position
        self._emit(self._apply(self._set_position(row, position) if row else self._insert("step/end", position)))

    def _close_turn(self, row: Json | None = None) -> None:
        self._close_step()
        position = {"turn": self.state.turn}
        if row:
            self._emit(self._apply(self._set_position(row, position)))
        else:
            self._emit(self._apply(self._insert("turn/end", position | {"reason": {"kind": "interrupted"}})))

    def _apply_splice(self, row: Json) -> Json:
        """Return the splice, limited to the length of the inbox, and without messages that are already queued."""
        next_state, is_allowed = advance_state(self.state, row)
        if is_allowed:
            self.state = next_state
            return row
        self._defects.add(DefectKind.INBOX)
        data = row["data"]
        inbox = self.state.get_inbox(data["target"])
        start = min(data["start"], len(inbox))
        removed_ids = inbox[start : start + data.get("removedCount", 0)]
        queued_ids = {*self.state.next_turn_inbox, *self.state.next_step_inbox} - set(removed_ids)
        inserted = {message["id"]: message for message in data["inserted"] if message["id"] not in queued_ids}
        splice = {"start": start, "removedCount": len(removed_ids), "inserted": list(inserted.values())}
        return self._apply(row | {"data": data | splice})

    def _register_calls(self, row: Json) -> Json:
        """Return the answer with a new id for each call whose id is empty or already pending."""
        message = row["data"]["message"]
        content, has_new_ids = [], False
        for block in message["content"]:
            if block["type"] == "tool-call":
                is_usable = block["id"] and block["id"] not in self._call_blocks
                call_id = block["id"] if is_usable else self._defects.generate_id()
                self._call_blocks[call_id] = block
                if not is_usable:
                    block, has_new_ids = block | {"id": call_id}, True
            content.append(block)
        if not has_new_ids:
            return row
        self._defects.add(DefectKind.CALL_ID)
        data = row["data"] | {"message": message | {"content": content}}
        # The migration compares a message with its stream, which still has the old ids.
        if self._version < 2:
            return row | {"data": data, "sourceEventSeqs": []}
        return row | {"data": data | {"stream": []}}

    def _get_call_fields(self, call_id: str) -> Json:
        """Return the fields in which a `tool/call` must agree with the answer that requested it."""
        block = self._call_blocks[call_id]
        return {"callId": call_id} | {key: block[key] for key in ("name", "arguments") if key in block}

    def _start_call(self, row: Json) -> Json:
        data = row["data"]
        for call_id, call_seq in self.state.calls:
            if call_seq is None and self._call_blocks[call_id]["id"] == data["callId"]:
                break
        else:
            return self._disable(row)
        block = self._call_blocks[call_id]
        if (data["callId"], data.get("name"), data.get("arguments")) != (
            call_id,
            block.get("name"),
            block.get("arguments"),
        ):
            fields = self._get_call_fields(call_id)
            self._defects.add(DefectKind.BAD_VALUE if call_id == data["callId"] else DefectKind.CALL_ID)
            row = row | {"data": {key: data[key] for key in data if key not in ("name", "arguments")} | fields}
        return self._apply(self._set_position(row, self.state.position))

    def _find_answered_call(self, row: Json) -> PendingCall | None:
        """Return the pending call that a result answers: by its stored id, and then by the event that it cites."""
        message = row["data"]["message"]
        stored_ids = (message["source"]["callId"], synthetic.get_result_body(message)["toolCallId"])
        calls = [call for call in self.state.calls if self._call_blocks[call.id]["id"] in stored_ids]
        if len(calls) == 1:
            return calls[0]
        sources = row.get("sourceEventSeqs", ())
        cited_calls = [call for call in calls or self.state.calls if call.seq is not None and call.seq in sources]
        return next(iter(cited_calls or calls), None)

    def _end_call(self, row: Json) -> None:
        if row["surfaceOp"] != "append":  # a shortened copy of an earlier result, which `Surface` checks
            self._emit(row if self.state.in_turn else self._disable(row))
            return
        call = self._find_answered_call(row)
        if call is None:
            self._defects.add(DefectKind.STRAY_RESULT)
            content = synthetic.get_result_body(row["data"]["message"])["content"]
            self.process_row(synthetic.convert_to_note(row, self._version, content))
            return
        row = self._set_result_ids(row, call.id)
        if call.seq is None and not _is_not_started_result(row):
            self._emit(self._apply(self._insert("tool/call", self.state.position | self._get_call_fields(call.id))))
        del self._call_blocks[call.id]
        self._emit(self._apply(self._set_position(row, self.state.position)))

    def _set_result_ids(self, row: Json, call_id: str) -> Json:
        """Return the result with `call_id` in both of its places, and a message id that suits its error code."""
        data = row["data"]
        message = data["message"]
        if not message["source"]["callId"] == synthetic.get_result_body(message)["toolCallId"] == call_id:
            self._defects.add(DefectKind.CALL_ID)
            message = synthetic.update_result_body(message, toolCallId=call_id)
            message = message | {"source": message["source"] | {"callId": call_id}}
            row = row | {"data": data | {"message": message}}
        if "error" not in data or data["error"].get("code") != synthetic.NOT_STARTED_ERROR["code"]:
            return row
        if self._version == CURRENT_FORMAT:
            is_valid = not message["id"].startswith(FORKED_RESULT_PREFIX) or _is_forked_result(row)
        else:
            is_valid = _has_interrupted_result_id(message)
        if is_valid:
            return row
        self._defects.add(DefectKind.BAD_VALUE)
        return row | {"data": data | {"message": message | {"id": synthetic.make_interrupted_result_id(call_id)}}}


def _has_interrupted_result_id(message: Json) -> bool:
    call_id = re.escape(message["source"]["callId"])
    return re.fullmatch(rf"interrupted-tool-result-{call_id}-(0|[1-9][0-9]*)", message["id"]) is not None


def _get_not_started_text(row: Json) -> str | None:
    """Return the only text of a result that has the host's not-started error and cites no call."""
    data = row["data"]
    if "sourceEventSeqs" in row or not synthetic.NOT_STARTED_ERROR.items() <= data.get("error", {}).items():
        return None
    match synthetic.get_result_body(data["message"])["content"]:
        case [{"type": "text", "text": str(text)}]:
            return text
    return None


def _is_forked_result(row: Json) -> bool:
    """Return whether `row` is the result with which a format-4 fork answers an unstarted call."""
    message = row["data"]["message"]
    expected_id = f"{FORKED_RESULT_PREFIX}{message['source']['callId']}-{row['seq']}"
    return bool(message["id"] == expected_id and _get_not_started_text(row) is not None)


def _is_not_started_result(row: Json) -> bool:
    """Return whether the host accepts `row` for a call that has no `tool/call` event."""
    if _has_interrupted_result_id(row["data"]["message"]):
        return _get_not_started_text(row) == synthetic.NOT_STARTED_TEXT
    return _is_forked_result(row)
