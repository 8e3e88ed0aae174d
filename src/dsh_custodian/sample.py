"""A small home for `demo`, in the host's own format: one conversation with a team and some subagents."""

import json
import uuid

from dsh_custodian.fs import files
from dsh_custodian.home.layout import Home, get_project_key
from dsh_custodian.logs import events
from dsh_custodian.logs.events import CATALOG, CURRENT_FORMAT, MEMBER, TASK, Json
from dsh_custodian.logs.frames import CompressedLogFile
from dsh_custodian.logs.header import DEFAULT_LOG_NAME
from dsh_custodian.state.paths import PathCodec, get_time_ms

CONVERSATION = "session-3f2a9c1e-5b7d-4e80-a6c2-d41f08b3e957"
TEAMMATE = "dft-runner"


class _SessionBuilder:
    """Collects the lines of one session log."""

    def __init__(self, home: Home, session_id: str, parent: "_SessionBuilder | None" = None) -> None:
        self.home, self.id, self.created_ms = home, session_id, get_time_ms()
        self.depth: int = parent.depth + 1 if parent else 0
        header = {
            "type": "session",
            "version": CURRENT_FORMAT,
            "id": session_id,
            "createdAt": self.created_ms,
            "cwd": str(home.root),
        }
        parent_fields = {"parentSession": parent.id, "origin": "subagent"} if parent else {}
        self.lines = [events.encode_event(header | parent_fields | {"isSeeded": False, "delegationDepth": self.depth})]

    def append_event(self, event_type: str, data: Json) -> None:
        self.lines.append(
            events.encode_event({"type": event_type, "seq": len(self.lines) - 1, "time": self.created_ms, "data": data})
        )

    def spawn_child(self, label: str, name: str | None = None) -> "_SessionBuilder":
        """Write a child session and record it in this log. A child with a `name` is a teammate."""
        child = _SessionBuilder(self.home, str(uuid.uuid4()), self)
        child.append_event(
            "subagent/descriptor", {"version": 3, "mode": "continuable", "provider": "spawn", "label": label}
        )
        child.write_log()
        catalog_entry = {"version": 0, "childId": child.id, "childCreatedAt": child.created_ms}
        self.append_event(CATALOG, catalog_entry | {"mode": "continuable", "label": label})
        member = {"id": child.id, "name": name, "description": label, "provider": "spawn", "context": "fresh"}
        for phase in ("provisioning", "active") if name else ():
            self.append_event(MEMBER, {"version": 2, "teamId": self.id, "member": member | {"phase": phase}})
        self.write_log()
        return child

    def write_log(self) -> None:
        directory = PathCodec(self.home).decode(f"sessions/{get_project_key(str(self.home.root))}/{self.id}")
        frames = b"".join(chunk for line in self.lines for chunk in CompressedLogFile.encode([line]))
        files.write_atomically(directory / DEFAULT_LOG_NAME, frames)


def build_home(home: Home) -> None:
    """Write the conversation, its five agents and its cached title into `home`."""
    conversation = _SessionBuilder(home, CONVERSATION)
    teammate = conversation.spawn_child("run the DFT jobs", TEAMMATE)
    teammate.spawn_child("检查收敛性")
    conversation.spawn_child("整理文献", "librarian")
    conversation.spawn_child("review the parser").spawn_child("write a failing test")
    task: Json = {"id": "task-1", "revision": 1, "subject": "Relax the slab", "description": "To 0.01 eV/Å."}
    task |= {"status": "in_progress", "ownerId": teammate.id, "blockedBy": [], "writeScopes": []}
    conversation.append_event(TASK, {"version": 2, "teamId": conversation.id, "task": task})
    conversation.write_log()
    identity = {
        "formatVersion": CURRENT_FORMAT,
        "createdAt": conversation.created_ms,
        "cwd": str(home.root),
        "isSeeded": False,
    }
    record = {"identity": identity, "rows": {"title": {"ver": 1, "seq": 0, "val": "催化剂筛选 catalyst screening"}}}
    files.write_atomically(
        home.projection_cache / f"{conversation.id}.json", json.dumps({"version": 7, "record": record}).encode()
    )
