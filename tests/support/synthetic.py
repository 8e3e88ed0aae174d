"""Write a synthetic DeepSeek Harness home that the real host accepts.

Frames are laid out as the host writes them: the header alone, then one small batch of
events per frame, checksummed and without a content size. The same seed gives the same bytes.
"""

import argparse
import json
import random
import re
import uuid
from pathlib import Path
from typing import Any

import zstandard

# preset: (events in the big parent, its children, how many of them are teammates, sessions)
PRESETS = {
    "small": (300, 6, 2, 20),
    "typical": (30_000, 200, 8, 500),
    "large": (300_000, 2_000, 8, 5_000),
    "crowded": (300, 2_000, 0, 2_001),
    "chatty": (100_000, 200, 8, 500),
}
# preset: conversations, each with three finished subagents
WIDE_PRESETS = {"wide-500": 500, "wide-5000": 5_000}
# Lines of text in a tool's result. Two give frames of about 400 bytes, the average in real logs.
RESULT_LINES = {"crowded": 2, "chatty": 2}
MODEL = {"provider": "deepseek-official", "model": "deepseek-v4-flash"}
LINE_TEMPLATES = (
    "def {}({}, {}):",
    "    {} = {}.{}()",
    "    if {} is not {}.{}:",
    '        raise {}("{} {}")',
    "# {} {} {}",
)
STEMS = re.findall(r"\w+", "load save parse item node path user index cache value token queue frame state error result")
BLANK_LINE = zstandard.ZstdCompressor(write_checksum=True).compress(b"\n")  # a frame that makes a log unloadable
Json = dict[str, Any]


class Home:
    """The output directories and the random generator that all sessions share."""

    def __init__(self, root: Path, cwd: str, seed: int, result_lines: int) -> None:
        self.root = root
        self.result_lines = result_lines
        self.set_project(cwd)
        self.cache = root / "storages" / "session_projcache" / "sessions"
        self.cache.mkdir(parents=True, exist_ok=True)
        self.random = random.Random(seed)
        self.time = 1_790_000_000_000
        self.zstd = zstandard.ZstdCompressor(write_checksum=True, write_content_size=False)
        names = [f"{a}_{b}" for a in STEMS for b in STEMS]
        self.code = [self.random.choice(LINE_TEMPLATES).format(*self.random.choices(names, k=3)) for _ in range(50_000)]

    def set_project(self, cwd: str) -> None:
        """Make `cwd` the project of the sessions that are saved from now on."""
        self.cwd = cwd
        key = re.sub(r"[/\\:]+", "-", cwd).lstrip("-")
        self.project = self.root / "sessions" / f"--{key}--"

    def make_uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def make_text_blocks(self, lines: int) -> list[Json]:
        """Return one block of code-like text: `lines` lines on average, with a long tail."""
        count = 1 + int(self.random.expovariate(1 / min(lines, self.result_lines)))
        start = self.random.randrange(len(self.code) - count)
        return [{"type": "text", "text": "\n".join(self.code[start : start + count])}]


class Log:
    """One session, built a turn at a time."""

    def __init__(self, home: Home, parent: str | None = None, label: str = "") -> None:
        self.home, self.created = home, home.time
        self.id = home.make_uuid() if parent else f"session-{home.make_uuid()}"
        self.seq = self.turns = self.frames = 0
        self.body = bytearray()
        header = {"type": "session", "version": 4, "id": self.id, "createdAt": self.created, "cwd": home.cwd}
        parent_fields = {"parentSession": parent, "origin": "subagent"} if parent else {}
        self.batch: list[Json] = [{**header, **parent_fields, "isSeeded": False, "delegationDepth": int(bool(parent))}]
        self.flush()
        if parent:
            self.add("subagent/descriptor", {"version": 3, "mode": "continuable", "provider": "spawn", "label": label})
        self.add("sandbox/mode", {"mode": "workspace-write"})
        self.flush()
        self.turns_start = len(self.body)

    def add(self, event_type: str, data: Json, **extra: Any) -> None:
        self.home.time += self.home.random.randrange(400)
        self.batch.append({"type": event_type, "seq": self.seq, "time": self.home.time, "data": data, **extra})
        self.seq += 1

    def flush(self) -> None:
        text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in self.batch)
        stream = self.home.zstd.compressobj()  # size unknown, so the frame declares the host's 2 MiB window
        self.body += stream.compress(text.encode()) + stream.flush()
        self.frames += 1
        self.batch.clear()

    def add_assistant_message(self, position: Json, content: list[Json], finish: str) -> None:
        """Append an assistant message, with the stream record that the host keeps beside it."""
        chunks: list[Json] = []
        for index, block in enumerate(content):
            chunks.append({"type": "block-start", "index": index, "blockType": block["type"]})
            chunks.append({"type": "block-end", "index": index, "block": block})
        chunks.append({"type": "finish", "reason": {"kind": finish}})
        stream = [{"type": "chunk", "time": self.home.time, "chunk": chunk} for chunk in chunks]
        source = {"kind": "model", **MODEL}
        message = {"role": "assistant", "content": content, "source": source, "id": self.home.make_uuid()}
        self.add("assistant/message", {**position, "message": message, "stream": stream}, surfaceOp="append")

    def add_tool_call(self, position: Json) -> None:
        """Append a tool call and its result, which the host flushes separately."""
        home = self.home
        call = f"call_{home.random.getrandbits(48):012x}"
        request = {"name": "read", "arguments": json.dumps({"file_path": f"src/{home.random.choice(STEMS)}.py"})}
        self.add_assistant_message(
            position, [*home.make_text_blocks(8), {"type": "tool-call", "id": call, **request}], "tool-calls"
        )
        self.add("tool/call", {**position, "callId": call, **request})
        self.flush()
        source = {"kind": "tool", "callId": call}
        message = {
            "role": "tool",
            "source": source,
            "toolCallId": call,
            "content": home.make_text_blocks(home.result_lines),
        }
        result = {**position, "message": {**message, "isError": False, "id": home.make_uuid()}}
        self.add("tool/result", result, sourceEventSeqs=[self.seq - 1], surfaceOp="append")

    def add_turn(self) -> None:
        self.turns += 1
        self.add("turn/start", {"turn": self.turns})
        calls = self.home.random.randint(2, 10)
        for step in range(1, calls + 2):
            position = {"turn": self.turns, "step": step}
            self.add("step/start", position)
            if step == 1:
                prompt = {"content": self.home.make_text_blocks(4), "source": {"kind": "user"}, "role": "user"}
                self.add("user/message", {**prompt, "id": self.home.make_uuid()}, surfaceOp="append")
            if step <= calls:
                self.add_tool_call(position)
            else:
                self.add_assistant_message(position, self.home.make_text_blocks(20), "stop")
            self.add("step/end", position)
            if step > calls:
                self.add("turn/end", {"turn": self.turns, "reason": {"kind": "completed"}})
            if step > calls or self.home.random.random() < 0.8:
                self.flush()

    def grow(self, events: int) -> "Log":
        while self.seq < events:
            self.add_turn()
        return self

    def repeat(self, model: "Log") -> "Log":
        """Take all the turns of a log of the same kind, which is far quicker than making new ones."""
        self.body += model.body[model.turns_start :]
        self.seq, self.turns = model.seq, model.turns
        return self

    def add_catalog_row(self, child: "Log", label: str) -> None:
        entry = {"version": 0, "childId": child.id, "childCreatedAt": child.created}
        self.add("subagent/catalog", {**entry, "mode": "continuable", "label": label})

    def spawn(self, label: str, teammate: str | None = None, model: "Log | None" = None) -> None:
        """Write a child session and record it here, on the roster too if it is a teammate."""
        child = Log(self.home, self.id, label)
        member = {"id": child.id, "name": teammate, "description": label, "provider": "spawn", "context": "fresh"}
        team = {"version": 2, "teamId": self.id}
        if teammate:
            self.add("team/member", {**team, "member": {**member, "phase": "provisioning"}})
            self.flush()
        self.add_catalog_row(child, label)
        if teammate:
            self.add("team/member", {**team, "member": {**member, "phase": "active"}})
        self.flush()
        if model:
            child.repeat(model).save()
        else:
            child.grow(self.home.random.randint(10, 120)).save()

    def save(self) -> Path:
        path = self.home.project / self.id / "session.v4.jsonl.zstd"
        path.parent.mkdir(mode=0o700, parents=True)
        path.with_name("session.lock").touch()
        path.touch(mode=0o600)
        path.write_bytes(self.body)
        identity = {"formatVersion": 4, "createdAt": self.created, "cwd": self.home.cwd, "isSeeded": False}
        rows = {"title": {"ver": 1, "seq": self.seq - 1, "val": " ".join(self.home.random.sample(STEMS, 3))}}
        record = {"identity": {**identity, "inheritedEventCount": 0}, "rows": rows}
        (self.home.cache / f"{self.id}.json").write_text(json.dumps({"version": 7, "record": record}))
        return path


def generate_wide_home(conversations: int, root: Path, seed: int = 0, cwd: str = "/tmp") -> list[str]:
    """Fill `root` with conversations of three children each, and return their ids."""
    home = Home(root, cwd, seed, result_lines=20)
    models = range(min(conversations, 40))
    parents = [Log(home).grow(home.random.randint(10, 240)) for _ in models]
    children = [Log(home, "model").grow(home.random.randint(10, 120)) for _ in models]
    ids = []
    for _ in range(conversations):
        parent = Log(home).repeat(home.random.choice(parents))
        for n in range(3):
            parent.spawn(f"job-{n}", model=home.random.choice(children))
        parent.save()
        ids.append(parent.id)
    return ids


def generate_deep_home(depth: int, root: Path, seed: int = 0, cwd: str = "/tmp") -> str:
    """Fill `root` with one conversation whose agents `level-1` to `level-<depth>` form a chain. Return its id."""
    home = Home(root, cwd, seed, result_lines=2)
    conversation = parent = Log(home).grow(5)
    for level in range(1, depth + 1):
        child = Log(home, parent.id, f"level-{level}").grow(5)
        parent.add_catalog_row(child, f"level-{level}")
        parent.flush()
        parent.save()
        parent = child
    parent.save()
    return conversation.id


def generate_home(preset: str, root: Path, seed: int = 0, cwd: str = "/tmp") -> Json:
    """Fill `root` and return a description of it. `cwd` must be a plain ASCII path."""
    if preset in WIDE_PRESETS:
        return {"conversations": generate_wide_home(WIDE_PRESETS[preset], root, seed, cwd)}
    events, children, teammates, sessions = PRESETS[preset]
    home = Home(root, cwd, seed, RESULT_LINES.get(preset, 165))
    parent = Log(home)
    for n in range(children):
        parent.grow(events * n // children)
        if n < teammates:
            parent.spawn(f"role {n}", f"mate-{n}")
        else:
            parent.spawn(f"job-{n - teammates}")
    log = parent.grow(events).save()
    for _ in range(sessions - children - 1):
        Log(home).grow(home.random.randint(10, 240)).save()
    names = {"parent": parent.id, "teammate": "mate-0", "subagent": "job-0", "log": str(log)}
    return {**names, "events": parent.seq, "frames": parent.frames, "children": children, "sessions": sessions}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=[*PRESETS, *WIDE_PRESETS])
    parser.add_argument("home", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cwd", default="/tmp", help="the project directory that the sessions name")
    args = parser.parse_args()
    print(json.dumps(generate_home(args.preset, args.home, args.seed, args.cwd)))
