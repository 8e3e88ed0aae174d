"""Small conversations in log formats 0 to 4 that the real host reads.

Every prompt and real tool result is `say-<word>`, so a test can check that each one reaches the model afterwards.
`home` is the path of a home.
"""

import copy
import json
import re
import uuid
from pathlib import Path

import zstandard

from dsh_custodian.home.layout import get_project_key

T0 = 1_780_000_000_000
MODEL = {"provider": "deepseek-official", "model": "deepseek-v4-flash"}


def make_work_directory(home):
    path = Path(home).resolve().parent / "cwd"
    path.mkdir(parents=True, exist_ok=True)
    return str(path)


def encode_rows(rows):
    lines = [json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows]
    # A lone surrogate becomes its JSON escape, as in the host.
    return zstandard.ZstdCompressor(write_checksum=True).compress("".join(lines).encode(errors="backslashreplace"))


def write_log(home, header, rows, batch=4):
    generation = f".v{header['version']}" if header["version"] else ""
    path = Path(home, "sessions", get_project_key(header["cwd"]), header["id"], f"session{generation}.jsonl.zstd")
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = [encode_rows(rows[start : start + batch]) for start in range(0, len(rows), batch)]
    path.write_bytes(encode_rows([header]) + b"".join(frames))
    path.chmod(0o600)
    return path


def read_log(path):
    """Return the header and the rows of a log."""
    with open(path, "rb") as file:
        data = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read()
    header, *rows = (json.loads(line) for line in data.split(b"\n") if line)
    return header, rows


def make_text_blocks(text):
    return [{"type": "text", "text": text}]


def make_message(role, content, source):
    return {"id": str(uuid.uuid4()), "role": role, "content": content, "source": source}


def find_markers(value):
    """Return every `say-<word>` marker in some JSON, such as the rows of a log or a request to the model."""
    return set(re.findall(r"say-[\w-]+", json.dumps(value)))


class Log:
    """A conversation as one writer sees it."""

    def __init__(self, home, name, version=4, parent=None, cwd=None):
        self.home, self.version = home, version
        self.rows, self.seq, self.turn, self.step = [], 0, 0, 0
        self.id = name if parent else f"session-{name}"
        self.header = {"type": "session", "version": version, "id": self.id, "createdAt": T0}
        self.header |= {"cwd": str(cwd or make_work_directory(home)), "delegationDepth": 0}
        if version >= 2:
            self.header["isSeeded"] = False
        if parent:
            self.header |= {"parentSession": parent, "origin": "subagent", "delegationDepth": 1}
        else:
            self.add("permission/preset", {"preset": "workspace-write"})

    def add(self, event_type, data, **envelope):
        self.rows.append({"type": event_type, "seq": self.seq, "time": T0 + self.seq, "data": data, **envelope})
        self.seq += 1
        return self.seq - 1

    def find_last_event(self, event_type):
        return next(row for row in reversed(self.rows) if row["type"] == event_type)

    @property
    def at(self):
        return {"turn": self.turn, "step": self.step}

    def begin_turn(self, word, source=None):
        """Open a turn and its first step, with a prompt that went through the inbox."""
        prompt = make_message("user", make_text_blocks(f"say-{word}"), source or {"kind": "user"})
        self.turn, self.step = self.turn + 1, 1
        self.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [copy.deepcopy(prompt)]})
        self.add("turn/start", {"turn": self.turn})
        self.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []})
        self.add("step/start", self.at)
        if self.turn == 1 and self.version >= 3:
            self._add_system_prompt()
        prompt_seq = self.add("user/message", prompt, surfaceOp="append")
        if self.turn == 1:
            system = {"system": "Be brief."} if self.version < 3 else {}
            self.add("request/header", {"header": {"config": dict(MODEL), **system}, "reason": "initial"})
        if not source:
            self.add(
                "session/title", {"title": f"about {word}", "messageSeqs": [prompt_seq], "source": {"kind": "fallback"}}
            )
        if self.version == 4:
            delivery = {"sessionId": self.id, "sessionFormatVersion": 4, "throughSeq": self.seq - 1}
            self.add("session-log-deepseek/delivery-accepted", delivery)
        return self

    def _add_system_prompt(self):
        source = {"kind": "system-prompt"}
        if self.version == 3:
            source = {"kind": "plugin", "plugin": "@deepseek-ai/dsh-system-prompt"}
        prompt = make_message("system", make_text_blocks("Be brief."), source)
        self.add("system/message", {**self.at, "message": prompt}, surfaceOp="append")

    def add_answer(self, block):
        reason = {"kind": "tool-calls" if block["type"] == "tool-call" else "stop"}
        start = {"type": "block-start", "index": 0, "blockType": block["type"]}
        ending = [{"type": "block-end", "index": 0, "block": dict(block)}, {"type": "finish", "reason": reason}]
        data = {**self.at, "message": make_message("assistant", [block], {"kind": "model", **MODEL})}
        if self.version >= 2:
            stream = [{"type": "chunk", "time": T0 + self.seq, "chunk": chunk} for chunk in (start, *ending)]
            return self.add("assistant/message", {**data, "stream": stream}, surfaceOp="append")
        first = self.add("assistant/chunk", {**self.at, "chunk": start})
        if block["type"] == "text":
            self._add_packed_text(list(block["text"]))
        for chunk in ending:
            self.add("assistant/chunk", {**self.at, "chunk": chunk})
        return self.add("assistant/message", data, sourceEventSeqs=[[first, self.seq - 1]], surfaceOp="append")

    def _add_packed_text(self, pieces):
        data = {**self.at, "index": 0, "dt": [1] * (len(pieces) - 1), "texts": pieces}
        self.rows.append({"type": "text-chunks", "seq0": self.seq, "time0": T0 + self.seq, "data": data})
        self.seq += len(pieces)

    def call(self, name="bash"):
        self.call_id = f"call_{uuid.uuid4().hex[:8]}"
        self.add_answer({"type": "tool-call", "id": self.call_id, "name": name, "arguments": "{}"})
        self.call_seq = self.add("tool/call", {**self.at, "callId": self.call_id, "name": name, "arguments": "{}"})
        return self

    def add_result(self, content, **error):
        source, failed = {"kind": "tool", "callId": self.call_id}, bool(error)
        result_fields = {"toolCallId": self.call_id, "isError": failed}
        if self.version == 4:
            reply = make_message("tool", make_text_blocks(content), source) | result_fields
        else:
            reply = make_message(
                "user", [{"type": "tool-result", "content": make_text_blocks(content), **result_fields}], source
            )
        if failed:
            reply["id"] = f"interrupted-tool-result-{self.call_id}-{self.seq}"
        data = {**self.at, "message": reply, **error}
        self.add("tool/result", data, sourceEventSeqs=[self.call_seq], surfaceOp="append")
        self.add("step/end", self.at)
        if not failed:
            self.step += 1
            self.add("step/start", self.at)
        return self

    def end_turn(self):
        self.add_answer(make_text_blocks("ok")[0])
        self.add("step/end", self.at)
        self.add("turn/end", {"turn": self.turn, "reason": {"kind": "completed"}})
        return self

    def add_text_turn(self, word, source=None):
        return self.begin_turn(word, source).end_turn()

    def add_tool_turn(self, word):
        return self.begin_turn(word).call().add_result(f"say-{word}-result").end_turn()

    def recover(self):
        """Append the four rows that a second host writes when it opens a log during a tool call."""
        self.add_result("Outcome unknown.", error={"name": "ToolOutcomeUnknownError", "code": "TOOL_OUTCOME_UNKNOWN"})
        self.add("turn/end", {"turn": self.turn, "reason": {"kind": "interrupted"}})
        return self.reopen()

    def reopen(self):
        self.add("session/end-seed", {})
        return self

    def copy_writer(self):
        """Return a second writer with the same state, appending to the same file."""
        return copy.copy(self)

    def spawn_child(self, label, descriptor=3, name=None):
        """Spend one turn on starting a continuable subagent, and write its log."""
        name = name or str(uuid.uuid5(uuid.NAMESPACE_OID, self.id + label))
        child = Log(self.home, name, self.version, self.id, self.header["cwd"])
        child.header["delegationDepth"] = self.header["delegationDepth"] + 1
        about = {"mode": "continuable", "label": label}
        child.add("subagent/descriptor", {"version": descriptor, "provider": "spawn", **about})
        child.add_text_turn("child").save()
        self.begin_turn(f"spawn-{label}").call("subagent")
        if self.version == 4:  # before format 4 the host derives this row from the child's log
            self.add("subagent/catalog", {"version": 0, "childId": child.id, "childCreatedAt": T0, **about})
        self.add_result(f"started subagent {child.id}").end_turn()
        return child

    def save(self):
        self.path = write_log(self.home, self.header, self.rows)
        return self.id


def make_conversation(home, name, version, cwd=None):
    """Return a valid, unsaved conversation whose `child_log` is a subagent labelled `helper`."""
    log = Log(home, name, version, cwd=cwd).add_tool_turn("one")
    log.child_log = log.spawn_child("helper")
    return log.add_text_turn("two")
