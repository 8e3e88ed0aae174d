"""The rules for events that refer to earlier ones by `seq` or by id: the target must exist and be of the right type.

That includes the surface, which is the messages that the model receives after summaries have replaced some, and the
team's records in format 4, of which a single invalid one disables the whole task board.
"""

import json
import marshal
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from dsh_custodian.logs.events import CATALOG, CURRENT_FORMAT, END_SEED, MEMBER, TASK, TEAM_MODE, Json
from dsh_custodian.logs.roster import derive_catalog_data
from dsh_custodian.logs.rows import (
    CHUNK,
    DELIVERY,
    PACKED,
    expand_ranges,
    get_replaced_range,
    get_seq_span,
    make_replace_operation,
)
from dsh_custodian.logs.rules import synthetic
from dsh_custodian.logs.rules.defects import DefectKind, DefectLog
from dsh_custodian.logs.rules.event_schemas import DELIVERED, OWN_TEAM_RULES, QUEUED, SURFACE_TYPES
from dsh_custodian.logs.rules.schema import SchemaError, omit_keys

_ATTEMPT_END_TYPES = frozenset({"step/end", "turn/end", "llm/retry", "llm/retry-started"})
_AGENT_NAME = re.compile(r"(?!lead\Z)[a-z][a-z0-9-]{0,31}")


class SurfaceNode(msgspec.Struct):
    """One message on the surface."""

    seq: int
    event_type: str
    is_prompt: bool
    text_length: int
    images: tuple[Any, ...]  # the `attachment` of each image block, or None for an offloaded image


class Surface:
    """Takes the surface events in their final order, and repairs what they replace and cite."""

    def __init__(self, version: int, defects: DefectLog) -> None:
        self.seqs: list[int] = []
        self.nodes: dict[int, SurfaceNode] = {}
        self._version = version
        self._defects = defects
        self._has_system_head = False
        # What a replacement of each tool result must repeat. Serialised, it takes a third of the memory.
        self._results: dict[int, bytes] = {}
        self._aliases: dict[int, int] = {}  # the node that stays in place of each disabled replacement

    def process_row(self, row: Json) -> Json:
        """Apply a surface event, and return it repaired or disabled."""
        if row["type"] == "system/message":
            if self.seqs and not self._has_system_head:
                return self._disable(row)
            self._has_system_head = True
        if row["surfaceOp"] == "append":
            self._add_node(row, slice(len(self.seqs), None))
            return self._repair_sources(row, [])
        replaced = self.find_range(*get_replaced_range(row), row)
        if row["type"] == "tool/result":
            return self._replace_result(row, replaced)
        if replaced is None:
            self._defects.add(DefectKind.BAD_REPLACEMENT)
            return self.process_row(omit_keys(row, "sourceEventSeqs") | {"surfaceOp": "append"})
        return self._replace_range(row, replaced)

    def find_range(self, first_seq: int, last_seq: int, row: Json) -> slice | None:
        """Return the indexes of the nodes that `row` may replace, which it names by `first_seq` and `last_seq`.

        If those are not a range on the surface, the result covers the nodes that `row` cites. None if there are none.
        """
        ends = [self._aliases.get(seq, seq) for seq in (first_seq, last_seq)]
        indexes = [self.seqs.index(seq) for seq in ends if seq in self.nodes]
        if len(indexes) < 2 or indexes[0] > indexes[1]:
            cited = row["data"].get("shadowedSeqs") if "surfaceOp" not in row else row.get("sourceEventSeqs")
            cited_seqs = {seq for seq in expand_ranges(cited or []) if type(seq) is int}
            indexes = [index for index, seq in enumerate(self.seqs) if seq in cited_seqs]
            if not indexes:
                return None
        start, stop = indexes[0], indexes[-1] + 1
        if start == 0 and self._has_system_head:
            start, stop = (0, 1) if row["type"] == "system/message" else (1, stop)
        if start < stop and self.nodes[self.seqs[stop - 1]].event_type != "system/message" and stop - start > 1:
            # A synthetic result must leave the surface together with its call.
            while stop < len(self.seqs) and self.seqs[stop] < 0:
                stop += 1
        return slice(start, stop) if start < stop else None

    def offload_images(self, row: Json) -> Json:
        """Apply an `image/offload` event, and return it without the targets that are not images on the surface."""
        targets: dict[int, list[int]] = {}
        for target in row["data"]["targets"]:
            node = self.nodes.get(target["seq"])
            for index in target["imageIndexes"]:
                if node and index < len(node.images) and node.images[index] is not None:
                    node.images = (*node.images[:index], None, *node.images[index + 1 :])
                    targets.setdefault(node.seq, []).append(index)
        valid_targets = [{"seq": seq, "imageIndexes": sorted(indexes)} for seq, indexes in targets.items()]
        if valid_targets == row["data"]["targets"]:
            return row
        if not valid_targets:
            return self._disable(row)
        self._defects.add(DefectKind.BAD_REFERENCE)
        return row | {"data": {"targets": valid_targets}}

    def _disable(self, row: Json) -> Json:
        self._defects.add(DefectKind.INVALID_EVENT, row["type"])
        return synthetic.disable_event(row, self._version)

    def _add_node(self, row: Json, replaced: slice) -> None:
        seq, event_type, data = row["seq"], row["type"], row["data"]
        for replaced_seq in self.seqs[replaced]:
            del self.nodes[replaced_seq]
            self._results.pop(replaced_seq, None)
        self.seqs[replaced] = [seq]
        message = data if event_type == "user/message" else data["message"]
        if event_type == "tool/result":
            fields = omit_keys(data, "meta") | {"message": synthetic.update_result_body(message, content=None)}
            self._results[seq] = marshal.dumps((fields, _hash_meta(data)))
            message = synthetic.get_result_body(message)
        text_length, images = 0, []
        for block in message["content"]:
            if type(text := block.get("text") or block.get("arguments")) is str:
                text_length += len(text)
            elif block.get("type") == "image" and event_type in ("user/message", "tool/result"):
                images.append(None if block.get("offloaded") is True else block.get("attachment") or {})
        is_prompt = event_type == "user/message" and message["source"]["kind"] == "user"
        self.nodes[seq] = SurfaceNode(seq, sys.intern(event_type), is_prompt, text_length, tuple(images))

    def _replace_range(self, row: Json, replaced: slice) -> Json:
        replaced_seqs = self.seqs[replaced]
        ends = (replaced_seqs[0], replaced_seqs[-1])
        if ends != get_replaced_range(row):
            self._defects.add(DefectKind.BAD_REFERENCE)
            row = row | {"surfaceOp": make_replace_operation(*ends, self._version)}
        self._add_node(row, replaced)
        return self._repair_sources(row, replaced_seqs)

    def _replace_result(self, row: Json, replaced: slice | None) -> Json:
        """Apply a shortened copy of one tool result. It may differ from that result only in its content."""
        replaced_seqs = self.seqs[replaced] if replaced else []
        if not replaced or len(replaced_seqs) != 1 or replaced_seqs[0] not in self._results:
            return self._disable(row)
        data = row["data"]
        fields, meta_hash = marshal.loads(self._results[replaced_seqs[0]])
        if meta_hash != _hash_meta(data):
            self._aliases[row["seq"]] = replaced_seqs[0]
            return self._disable(row)
        content = synthetic.get_result_body(data["message"])["content"]
        expected = fields | {"message": synthetic.update_result_body(fields["message"], content=content)}
        expected |= {"meta": data["meta"]} if "meta" in data else {}
        if expected != data:
            self._defects.add(DefectKind.BAD_REFERENCE)
            row = row | {"data": expected}
        return self._replace_range(row, replaced)

    def _repair_sources(self, row: Json, replaced_seqs: list[int]) -> Json:
        """Return the message citing only earlier events, each once, including all of `replaced_seqs`."""
        is_answer = row["type"] == "assistant/message"
        if ("sourceEventSeqs" not in row and not replaced_seqs) or (is_answer and self._version < 2):
            return row
        stored = row.get("sourceEventSeqs", [])
        match stored:
            case [seq] if type(seq) is int and 0 <= seq < row["seq"] and not (is_answer or replaced_seqs):
                return row  # the common case: a result that cites its call
        cited = expand_ranges(stored)
        earlier = [seq for seq in cited if type(seq) is int and 0 <= seq < row["seq"]]
        valid = [] if is_answer else sorted({*earlier, *replaced_seqs})
        # A list that contains a range must be in ascending order.
        if valid and earlier == cited and valid == (sorted(cited) if cited == stored else cited):
            return row
        self._defects.add(DefectKind.BAD_REFERENCE)
        return row | {"sourceEventSeqs": valid} if valid else omit_keys(row, "sourceEventSeqs")


def _hash_meta(data: Json) -> int:
    """Return a hash of a result's `meta`, which can be as large as its content."""
    return hash(json.dumps(data["meta"], sort_keys=True)) if "meta" in data else 0


class TeamRecords:
    """Takes the team records of one log in order, and repairs those of the session's own team."""

    def __init__(self, session_id: str, defects: DefectLog, emit: Callable[[Json], None]) -> None:
        self._session_id = session_id
        self._defects = defects
        self._emit = emit
        self._members: dict[str, Json] = {}  # by name
        self._tasks: dict[str, Json] = {}
        self._message_targets: dict[str, str | None] = {}  # by message id; None once delivered

    def process_row(self, row: Json) -> None:
        """Emit the rows to write in place of a team record."""
        data = row["data"]
        team_id = data.get("teamId")
        # An upgrade keeps records of version 1, which no host reads.
        if data.get("version") == 1 or (team_id and type(team_id) is str and team_id != self._session_id):
            self._emit(row)
            return
        schema_defects = DefectLog()
        try:
            coerced = OWN_TEAM_RULES[row["type"]](data, schema_defects)
        except SchemaError:
            self._emit(self._disable(row))
            return
        if schema_defects.pending:
            self._defects.add(DefectKind.TASK_HISTORY)
            row = row | {"data": coerced}
        if row["type"] == MEMBER:
            self._apply_member(row)
        elif row["type"] == TASK:
            self._emit(self._apply_task(row))
        elif row["type"] == TEAM_MODE:
            self._emit(row)
        else:
            self._emit(self._apply_message(row))

    def _disable(self, row: Json) -> Json:
        self._defects.add(DefectKind.TEAM_RECORD, row["type"])
        return synthetic.disable_event(row, CURRENT_FORMAT)

    def _apply_member(self, row: Json) -> None:
        """Emit a member record. Each member has one in the phase `provisioning`, and then at most one other."""
        member = row["data"]["member"]
        previous = self._members.get(member["name"])
        if previous is None and member["phase"] != "provisioning":
            self._defects.add(DefectKind.TASK_HISTORY)
            data = row["data"] | {"member": omit_keys(member, "error") | {"phase": "provisioning"}}
            self._emit(synthetic.make_event(MEMBER, data, row["time"]))
        elif previous is not None:
            is_same_member = all(previous[key] == member[key] for key in ("id", "provider", "context"))
            if not (is_same_member and previous["phase"] == "provisioning" != member["phase"]):
                self._emit(self._disable(row))
                return
        self._members[member["name"]] = member
        self._emit(row)

    def _apply_task(self, row: Json) -> Json:
        """Return a task record with the next revision, and only blockers that exist. It is a complete snapshot."""
        task = row["data"]["task"]
        repaired = task | {"revision": self._tasks.get(task["id"], {"revision": 0})["revision"] + 1}
        if task["status"] != "deleted":
            blocker_ids = [id_ for id_ in dict.fromkeys(task["blockedBy"]) if id_ in self._tasks and id_ != task["id"]]
            repaired["blockedBy"] = [id_ for id_ in blocker_ids if self._tasks[id_]["status"] != "deleted"]
        if "ownerId" not in task:
            repaired.pop("ownerName", None)
        self._tasks[task["id"]] = repaired
        if repaired == task:
            return row
        self._defects.add(DefectKind.TASK_HISTORY)
        return row | {"data": row["data"] | {"task": repaired}}

    def _apply_message(self, row: Json) -> Json:
        """Return the record of a message, which is queued once and then delivered at most once."""
        data = row["data"]
        if row["type"] == QUEUED and data["message"]["id"] not in self._message_targets:
            self._message_targets[data["message"]["id"]] = data["message"]["targetId"]
        elif row["type"] == DELIVERED and self._message_targets.get(data["messageId"]) == data["targetId"]:
            self._message_targets[data["messageId"]] = None
        else:
            return self._disable(row)
        return row


class RelationshipRepairer:
    """Takes rows in their final order with their stored numbers, and passes each to `emit`, repaired or disabled."""

    def __init__(
        self, header: Json, children: Sequence[Json], defects: DefectLog, emit: Callable[[Json], None]
    ) -> None:
        self.surface = Surface(header["version"], defects)
        self.has_seed_marker = False
        self._header = header
        self._version: int = header["version"]
        self._children = {fact["childId"]: fact for fact in children}
        self._defects = defects
        self._emit = emit
        self._team = TeamRecords(header["id"], defects, emit)
        self._prompt_seqs: set[int] = set()
        self._chunk_ranges: list[list[int]] = []  # the first and last seqs of the current attempt, in formats 0 and 1
        self._is_stream_finished = False
        self._provider = None
        self._defined_tools: dict[int, frozenset[str]] = {}  # by the seq of each request header
        self._last_retries: dict[tuple[object, ...], Json] = {}  # in this turn, by step, provider and policy
        self._scheduled_retries: set[tuple[object, int]] = set()
        self._retry_ids: set[str] = set()
        self._command_ids: set[str] = set()
        self._command_seqs: set[int] = set()
        self._dispatch_roots: dict[str, str] = {}  # by sub-call id
        self._open_dispatches: dict[str, list[Json]] = {}  # the data of each unsettled start, by its stored id
        self._child_ids: set[str] = set()
        self._child_names: set[str] = set()
        self._compaction: Json | None = None
        self._has_summary = False
        self._is_compaction_abandoned = False  # a turn began or ended while it was open
        # Each handler returns the row, possibly repaired, or None to have it disabled.
        self._handlers: dict[str, Callable[[Json], Json | None]] = {
            **dict.fromkeys(SURFACE_TYPES, self._apply_message),
            **dict.fromkeys(("turn/start", "turn/end"), self._apply_turn_boundary),
            **dict.fromkeys(("tool/code-dispatch-start", "tool/ptc-dispatch-start"), self._start_dispatch),
            **dict.fromkeys(("tool/code-dispatch", "tool/ptc-dispatch"), self._end_dispatch),
            "command/run": self._start_command,
            "command/done": self._end_command,
            "compaction/start": self._start_compaction,
            "compaction/prune": self._repair_shadowed_range,
            "compaction/summary": self._apply_summary,
            "compaction/end": self._end_compaction,
            "image/offload": self.surface.offload_images,
            "llm/retry": self._schedule_retry,
            "llm/retry-started": self._start_retry,
            "request/header": self._apply_request_header,
            "session/title": self._repair_title,
            "session/title-llm-request": lambda row: row if self._cites_prompts(row) else None,
            DELIVERY: self._check_delivery,
            CATALOG: self._add_child,
            END_SEED: self._end_seed,
        }

    def process_row(self, row: Json) -> None:
        """Emit the rows to write in place of `row`."""
        event_type = row["type"]
        if self._version < 2:
            row = self._track_stream(row)
        if event_type == "compaction/start":
            self._abandon_compaction(row["time"])
        if self._version == CURRENT_FORMAT and event_type in OWN_TEAM_RULES:
            self._team.process_row(row)
        elif event_type not in self._handlers:
            self._emit(row)
        elif repaired := self._handlers[event_type](row):
            self._emit(repaired)
        else:
            self._defects.add(DefectKind.INVALID_EVENT, event_type)
            self._emit(synthetic.disable_event(row, self._version))

    def finish(self) -> None:
        """Emit the rows that the log needs at its end."""
        if self._is_compaction_abandoned:
            self._abandon_compaction(self._header["createdAt"])

    # Messages

    def _apply_message(self, row: Json) -> Json:
        if row["type"] == "developer/message":
            row = self._repair_tool_additions(row)
        elif row["type"] == "user/message":
            if row["surfaceOp"] != "append":
                row = self._repair_checkpoint(row)
            if row["data"]["source"]["kind"] == "user":
                self._prompt_seqs.add(row["seq"])
        return self.surface.process_row(row)

    def _track_stream(self, row: Json) -> Json:
        """Return `row`. In formats 0 and 1 an answer must cite exactly the chunks of its last attempt, or none."""
        event_type = row["type"]
        if event_type == CHUNK or event_type in PACKED:
            if self._is_stream_finished:
                self._chunk_ranges = []
            first_seq, count = get_seq_span(row)
            self._chunk_ranges.append([first_seq, first_seq + count - 1])
            self._is_stream_finished = event_type == CHUNK and row["data"]["chunk"]["type"] == "finish"
        elif event_type in _ATTEMPT_END_TYPES:
            self._chunk_ranges = []
        elif event_type == "assistant/message":
            ranges, self._chunk_ranges = self._chunk_ranges, []
            cited = row.get("sourceEventSeqs")
            if cited not in ([], ranges) and expand_ranges(cited or []) != expand_ranges(ranges):
                self._defects.add(DefectKind.BAD_REFERENCE)
                return row | {"sourceEventSeqs": []}
        return row

    def _apply_request_header(self, row: Json) -> Json:
        header = row["data"]["header"]
        self._provider = header["config"]["provider"]
        if self._version == CURRENT_FORMAT:
            tools = header.get("tools", ())
            names = [tool.get("name") for tool in tools]
            self._defined_tools[row["seq"]] = frozenset(
                name
                for name, tool in zip(names, tools, strict=True)
                if type(name) is type(tool.get("description")) is str
                and type(tool.get("parameters")) is dict
                and names.count(name) == 1
            )
        return row

    def _repair_tool_additions(self, row: Json) -> Json:
        """Return a developer message that adds only tools defined by the request header that it cites."""
        data = row["data"]
        header_seq, content = data.get("headerSeq"), data["message"]["content"]
        defined = self._defined_tools.get(header_seq, ()) if type(header_seq) is int else ()
        valid_content = [
            synthetic.make_json_block(block)
            if block["type"] == "tool-addition" and block["toolName"] not in defined
            else block
            for block in content
        ]
        has_additions = any(block["type"] == "tool-addition" for block in valid_content)
        if valid_content == content and has_additions == ("headerSeq" in data):
            return row
        self._defects.add(DefectKind.BAD_REFERENCE)
        data = data | {"message": data["message"] | {"content": valid_content}}
        return row | {"data": data if has_additions else omit_keys(data, "headerSeq")}

    def _cites_prompts(self, row: Json) -> bool:
        cited = row["data"]["messageSeqs"]
        return 0 < len(cited) == len(self._prompt_seqs.intersection(cited))

    def _repair_title(self, row: Json) -> Json:
        """Return a title that cites the prompts that it was generated from, or else is marked as the user's."""
        data = row["data"]
        is_from_user = data["source"].get("kind") == "user"
        if not data["messageSeqs"] if is_from_user else self._cites_prompts(row):
            return row
        self._defects.add(DefectKind.BAD_REFERENCE)
        return row | {"data": data | {"messageSeqs": [], "source": {"kind": "user"}}}

    # Compaction

    def _apply_turn_boundary(self, row: Json) -> Json:
        self._is_compaction_abandoned = self._compaction is not None
        self._last_retries = {}
        return row

    def _start_compaction(self, row: Json) -> Json:
        self._compaction, self._has_summary = row["data"], False
        return row

    def _abandon_compaction(self, time: int) -> None:
        """Emit the marker of a reopened log if a compaction is open. The host then accepts that it never ends."""
        if self._compaction is not None:
            self._defects.add(DefectKind.LEFT_OPEN)
            self._compaction, self._is_compaction_abandoned = None, False
            self._emit(synthetic.make_event(END_SEED, {}, time))

    def _belongs_to_compaction(self, data: Json) -> bool:
        if self._compaction is None or self._is_compaction_abandoned:
            return False
        if data.get("sourceCommandId") != self._compaction.get("sourceCommandId"):
            return False
        if self._version == 0 and "compactionId" not in data:
            return True  # the migration generates the id
        return data.get("compactionId") == self._compaction.get("compactionId")

    def _apply_summary(self, row: Json) -> Json | None:
        if self._has_summary or not self._belongs_to_compaction(row["data"]):
            return None
        repaired = self._repair_shadowed_range(row)
        self._has_summary = repaired is not None
        return repaired

    def _end_compaction(self, row: Json) -> Json | None:
        if not self._belongs_to_compaction(row["data"]) or not (self._has_summary or "error" in row["data"]):
            return None
        self._compaction = None
        return row

    def _repair_checkpoint(self, row: Json) -> Json:
        """Return a summary message. Outside its compaction it replaces the same messages, but as a plugin's."""
        source = row["data"]["source"]
        is_checkpoint = source["kind"] == "compact-checkpoint" or source.get("plugin") == "compact"
        if not is_checkpoint or self._belongs_to_compaction(source):
            return row
        self._defects.add(DefectKind.BAD_REFERENCE)
        return row | {"data": row["data"] | {"source": synthetic.make_plugin_source("former-compact", self._version)}}

    def _repair_shadowed_range(self, row: Json) -> Json | None:
        data = row["data"]
        shadowed = self.surface.find_range(data["shadowedRange"]["start"], data["shadowedRange"]["end"], row)
        if shadowed is None:
            return None
        seqs = self.surface.seqs[shadowed]
        expected = data | {"shadowedRange": {"start": seqs[0], "end": seqs[-1]}, "shadowedSeqs": seqs}
        if expected == data:
            return row
        self._defects.add(DefectKind.BAD_REFERENCE)
        return row | {"data": expected}

    # Commands, retries and sub-calls

    def _start_command(self, row: Json) -> Json | None:
        if row["data"]["commandId"] in self._command_ids:
            return None
        self._command_ids.add(row["data"]["commandId"])
        self._command_seqs.add(row["seq"])
        return row

    def _end_command(self, row: Json) -> Json | None:
        data = row["data"]
        self._command_seqs.add(row["seq"])
        if "sourceEventSeq" in data:
            source_seq = data["sourceEventSeq"]
            if data.get("kind") != "success" or source_seq > row["seq"] or source_seq in self._command_seqs:
                return None
        return row if data["commandId"] in self._command_ids else None

    def _schedule_retry(self, row: Json) -> Json | None:
        """Return a retry that is the next attempt of its chain, or the first of a chain with an unused id."""
        data = row["data"]
        chain_key = (data["step"], data["provider"], data.get("policyKey"))
        previous = self._last_retries.get(chain_key, {"retry": 0})
        retry_id = data.get("retryId", previous.get("retryId"))  # format 0 may have none
        if data["provider"] != self._provider or data["retry"] != previous["retry"] + 1:
            return None
        if previous.get("retryId", retry_id) != retry_id or (data["retry"] == 1 and retry_id in self._retry_ids):
            return None
        self._last_retries[chain_key] = data
        self._scheduled_retries.add((retry_id, data["retry"]))
        if retry_id is not None:
            self._retry_ids.add(retry_id)
        return row

    def _start_retry(self, row: Json) -> Json | None:
        retry = (row["data"]["retryId"], row["data"]["retry"])
        if retry not in self._scheduled_retries:
            return None
        self._scheduled_retries.remove(retry)
        return row

    def _start_dispatch(self, row: Json) -> Json | None:
        """Return the start of a sub-call, with a new id if its id has been used."""
        data = row["data"]
        root_id, parent_id, stored_id = data["rootCallId"], data["parentCallId"], data["subCallId"]
        if parent_id != root_id and self._dispatch_roots.get(parent_id) != root_id:
            return None
        if stored_id in self._dispatch_roots:
            self._defects.add(DefectKind.CALL_ID)
            data = data | {"subCallId": self._defects.generate_id()}
            row = row | {"data": data}
        self._dispatch_roots[data["subCallId"]] = root_id
        self._open_dispatches.setdefault(stored_id, []).append(data)
        return row

    def _end_dispatch(self, row: Json) -> Json | None:
        data = row["data"]
        starts = self._open_dispatches.get(data["subCallId"], [])
        for start in starts:
            if all(start.get(key) == data.get(key) for key in ("rootCallId", "parentCallId", "name", "arguments")):
                starts.remove(start)
                is_renamed = start["subCallId"] != data["subCallId"]
                return row | {"data": data | {"subCallId": start["subCallId"]}} if is_renamed else row
        return None

    # Inheritance and children

    def _end_seed(self, row: Json) -> Json:
        self._compaction, self._is_compaction_abandoned = None, False
        if row["data"].get("inherited") is True:
            self.has_seed_marker = True
            self._child_ids, self._child_names = set(), set()
        return row

    def _may_be_inherited(self, row: Json) -> bool:
        """Return whether a fork may have copied `row`. A fork of a fork has several markers, so the time decides."""
        if self._header.get("isSeeded") is True:
            return not self.has_seed_marker or row["time"] <= self._header["createdAt"]
        return bool(row["seq"] < self._header.get("seedLength", 0))

    def _check_delivery(self, row: Json) -> Json | None:
        data = row["data"]
        delivered_version = data.get("sessionFormatVersion", 0)
        if delivered_version != self._version:
            return row if delivered_version < self._version or self._version == CURRENT_FORMAT else None
        is_own = data["sessionId"] == self._header["id"]
        return row if data["throughSeq"] < row["seq"] and (is_own or self._may_be_inherited(row)) else None

    def _add_child(self, row: Json) -> Json | None:
        """Return a catalog record with an unused id and name. The migration derives a disabled one from the child."""
        data = row["data"]
        child_id = data["childId"]
        if child_id in self._child_ids:
            return None
        if (fact := self._children.get(child_id)) and not self._may_be_inherited(row):
            keys = ("childCreatedAt", "mode", "label") if fact["descriptor"] else ("childCreatedAt",)
            expected = derive_catalog_data(fact)
            if any(data.get(key) != expected.get(key) for key in keys):
                return None
        self._child_ids.add(child_id)
        if data["version"] != 3:
            return row
        name = data.get("name")
        if type(name) is not str or name in self._child_names or not _AGENT_NAME.fullmatch(name):
            self._defects.add(DefectKind.AGENT_NAME)
            name = self._defects.generate_id()
            row = row | {"data": data | {"name": name}}
        self._child_names.add(name)
        return row
