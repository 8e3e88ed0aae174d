"""Trash entries: `trash/<timestamp>/` with the moved files, and a manifest that says how to restore them."""

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, TypedDict

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import documents, files
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home, decode_session_id, get_project_key
from dsh_custodian.home.sidebar import ValueEdit
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import Json
from dsh_custodian.logs.header import try_read_directory_header
from dsh_custodian.logs.roster import get_child_id
from dsh_custodian.state.directory_index import DirectoryIndex
from dsh_custodian.state.paths import PathCodec, parse_area, read_creation_time, validate_file_name

MANIFEST_NAME = "manifest.json"
UNREADABLE_KEY = ""  # in the index: the entries whose manifest cannot be read
_MANIFEST_VERSION = 3  # version 1 lacks only optional keys of version 2

# The last three have no usable manifest: dsh-agent-manager wrote none, and a later release wrote a newer one.
EntryKind = Literal["trash", "keep-files", "conversation", "repair", "move", "legacy", "unreadable", "newer"]


class AgentRef(TypedDict):
    id: str
    name: str | None
    label: str
    teammate: bool


class TaskRef(TypedDict):
    id: str
    subject: str


class TrashItem(msgspec.Struct, frozen=True):
    """A session directory, a cache record, or a duplicate of a log."""

    session_id: str = msgspec.field(name="session")
    name: str  # inside the entry
    origin: str  # a stored path

    def __post_init__(self) -> None:
        validate_file_name(self.name)
        if parse_area(self.origin) not in ("sessions", "cache"):
            raise ValueError(f"origin {self.origin!r} is not in the sessions or the cache")

    @property
    def origin_directory(self) -> str | None:
        """The stored path of the session directory that it is or was in. None for a cache record."""
        return "/".join(self.origin.split("/")[:3]) if self.origin.startswith("sessions/") else None

    @property
    def is_session_directory(self) -> bool:
        return self.origin == self.origin_directory


class TrashedAgent(msgspec.Struct, frozen=True):
    """An agent with its descendants. It can be restored without the rest of its entry."""

    id: str
    name: str | None
    label: str
    parent_id: str = msgspec.field(name="parent")
    records: list[str]  # the lines that tombstones replaced in the parent's log
    items: list[TrashItem]
    descendants: list[AgentRef] = []
    released_tasks: list[TaskRef] = msgspec.field(name="tasks", default=[])
    is_teammate: bool = msgspec.field(name="teammate", default=False)

    def __post_init__(self) -> None:
        for record in self.records:  # each goes back into a log
            try:
                child_id = get_child_id(events.parse_event(events.string_to_line(record)))
            except (CorruptLogError, KeyError):
                raise ValueError(f"a record of {self.id} is not a catalog or member event") from None
            if record.find("\n") != len(record) - 1 or child_id != self.id:
                raise ValueError(f"a record of {self.id} is not one line about that agent")

    @property
    def ref(self) -> AgentRef:
        return {"id": self.id, "name": self.name, "label": self.label, "teammate": self.is_teammate}

    def list_descendants(self) -> list[AgentRef]:
        """Return the descendants. A version 1 manifest does not name them, but has their directories."""
        session_ids = [item.session_id for item in self.items if item.is_session_directory]
        return self.descendants or [make_unnamed_ref(id) for id in session_ids if id != self.id]


class RepairedFile(msgspec.Struct, frozen=True):
    session_id: str = msgspec.field(name="session")
    backup: str  # a stored path
    digest: str  # the SHA-256 of the repaired file
    path: str | None = None  # the stored path of that file, if it is not the session's newest log
    size: int | None = None  # of the repaired file, to which a host may append; 0.2.0 did not record it

    def __post_init__(self) -> None:
        if parse_area(self.backup) != "backups":
            raise ValueError(f"backup {self.backup!r} is not in the backups")
        if self.path and parse_area(self.path) not in ("sessions", "storages"):
            raise ValueError(f"path {self.path!r} is not in the sessions or the storages")


class RenamedPath(msgspec.Struct, frozen=True):
    """A log or a session directory that a repair has renamed. Both paths are stored paths."""

    source: str
    target: str

    def __post_init__(self) -> None:
        for path in (self.source, self.target):
            if parse_area(path) != "sessions":
                raise ValueError(f"path {path!r} is not in the sessions")

    def list_session_ids(self) -> list[str]:
        """Return the session's id before and after the rename. They differ if its directory had the wrong name."""
        return [decode_session_id(path.split("/")[2]) for path in (self.source, self.target)]

    def list_sessions(self, codec: PathCodec) -> list[tuple[str, Path]]:
        """Return the id and the directory of the session before and after the rename, without duplicates."""
        directories = dict.fromkeys("/".join(path.split("/")[:3]) for path in (self.source, self.target))
        return [(decode_session_id(path.name), path) for path in map(codec.decode, directories)]


# For each session, the old and the new value of every location in its log (`logs/locations.py`), in order.
ChangedValues = dict[str, list[tuple[str, str]]]


class MoveRecord(msgspec.Struct, frozen=True):
    """What a move has changed: of one conversation, or of the workspaces and tasks of a renamed project."""

    source: str
    destination: str
    changed_values: ChangedValues = {}
    workspace_id: str | None = None  # that the conversation was in
    successor_id: str | None = None  # the conversation that followed it there
    has_created_workspace: bool = False
    workspace_edits: list[ValueEdit] = []
    task_edits: list[ValueEdit] = []


class TrashEntry(msgspec.Struct, frozen=True, kw_only=True):
    """The manifest of an entry."""

    name: str = ""  # of the entry's directory, which takes precedence over the stored value
    kind: EntryKind
    created: int
    conversation_id: str | None = msgspec.field(name="session")
    batch: str | None = None
    title: str = ""  # of the conversation
    agents: list[TrashedAgent] = []
    items: list[TrashItem] = []  # of a whole conversation, or set aside by a repair
    repaired: RepairedFile | None = None
    renamed: RenamedPath | None = None
    moved: MoveRecord | None = None
    grouped: dict[str, str] = {}  # the id of the workspace that a repair added each conversation to
    descendants: list[AgentRef] = []  # of a whole conversation
    sidebar: Json | None = None  # its `SidebarState`. An invalid one must not prevent restoring the log
    sessions_root: str | None = msgspec.field(name="root", default=None)  # that a whole conversation was in

    def get_directory(self, home: Home) -> Path:
        return home.trash / self.name

    def list_items(self) -> list[TrashItem]:
        return [*(item for agent in self.agents for item in agent.items), *self.items]

    def list_agents(self) -> list[AgentRef]:
        agents = list(self.descendants)
        for agent in self.agents:
            agents += [agent.ref, *agent.list_descendants()]
        return agents

    def list_session_directories(self, home: Home) -> dict[str, Path]:
        """Return the directory of each session that this entry holds, without the duplicates that a repair moved."""
        items = [item for agent in self.agents for item in agent.items] + (self.items if self.kind != "repair" else [])
        names = {item.session_id: item.name for item in reversed(items) if item.is_session_directory}
        directory = self.get_directory(home)
        if self.kind == "legacy":  # which has no item for a directory whose header is corrupt
            return {decode_session_id(path.name): path for path in files.list_directories(directory)}
        return {session_id: directory / name for session_id, name in reversed(names.items())}

    def encode(self) -> bytes:
        return documents.encode_document(_MANIFEST_VERSION, self)


def make_unnamed_ref(session_id: str) -> AgentRef:
    return {"id": session_id, "name": None, "label": "", "teammate": False}


def list_items_of_sessions(index: SessionIndex, session_ids: Sequence[str]) -> list[TrashItem]:
    """Return the directories of these sessions, and their cache records, which hold their first prompts."""
    items = []
    for session_id in session_ids:
        for copy_number, directory in enumerate(index.get_directories(session_id), 1):
            project, name = os.path.split(directory)
            name_in_entry = name if copy_number == 1 else f"{name}.copy-{copy_number}"
            items.append(TrashItem(session_id, name_in_entry, f"sessions/{os.path.basename(project)}/{name}"))
        if (record := index.projections.get_path(session_id)) and os.path.lexists(record):
            items.append(TrashItem(session_id, f"{session_id}.cache.json", f"cache/{session_id}.json"))
    return items


def plan_manifest_updates(
    home: Home, entries: Iterable[TrashEntry]
) -> tuple[dict[Path, bytes], list[tuple[Path, Path]]]:
    """Return the files to create and the moves to make, so that each manifest describes its revised entry."""
    file_contents = {
        entry.get_directory(home) / "manifest.next.json": entry.encode() for entry in entries if entry.kind != "legacy"
    }
    return file_contents, [(path, path.with_name(MANIFEST_NAME)) for path in file_contents]


def read_entry(home: Home, name: str) -> TrashEntry:
    """Read one entry. Raises if its manifest is invalid, unreadable or newer."""
    try:
        entry = documents.read_document(
            home.trash / name / MANIFEST_NAME, TrashEntry, _MANIFEST_VERSION, {2: _migrate_version_2}
        )
    except FileNotFoundError:
        return _read_legacy_entry(home, name)
    return msgspec.structs.replace(entry, name=name)


def read_entries(home: Home, names: Iterable[str]) -> list[TrashEntry]:
    """Read those of the entries that exist. One without a usable manifest gets the kind `unreadable` or `newer`."""
    entries = []
    for name in names:
        try:
            entry = _read_or_describe_entry(home, name)
            # The directory of an emptied entry remains while another program has it open.
            if entry.kind != "legacy" or files.list_names(home.trash / name):
                entries.append(entry)
        except FileNotFoundError:
            continue  # restored or emptied concurrently
    return entries


def list_entries(home: Home) -> list[TrashEntry]:
    """Return all entries, newest first."""
    return read_entries(home, reversed(files.list_directory_names(home.trash)))


def find_entries(home: Home, session_ids: Iterable[str]) -> list[TrashEntry]:
    """Return the entries that hold or refer to any of these sessions, newest first."""
    return read_entries(home, (directory.name for directory in get_index(home).find(session_ids)))


@lru_cache(maxsize=4)
def get_index(home: Home) -> DirectoryIndex:
    """Return the index from session ids to entries."""
    return DirectoryIndex(home.trash, partial(_read_session_ids, home))


def _migrate_version_2(manifest: Json) -> Json:
    """Add `teammate` to every agent. Up to version 2 only teammates had a name."""
    for owner in (manifest, *manifest["agents"]):
        for agent in (*owner.get("agents", []), *owner.get("descendants", [])):
            agent.setdefault("teammate", bool(agent["name"]))
    return manifest


def _read_session_ids(home: Home, directory: Path) -> set[str]:
    session_ids: set[str] = set()
    for entry in read_entries(home, [directory.name]):
        if entry.kind in ("unreadable", "newer"):
            return {UNREADABLE_KEY}
        session_ids.update(item.session_id for item in entry.list_items())
        session_ids.update(agent["id"] for agent in entry.list_agents())
        session_ids.update(agent.parent_id for agent in entry.agents)
        session_ids.add(entry.conversation_id or "")
        session_ids.add(entry.repaired.session_id if entry.repaired else "")
        session_ids.update(entry.renamed.list_session_ids() if entry.renamed else ())
    return session_ids - {UNREADABLE_KEY}


def _read_or_describe_entry(home: Home, name: str) -> TrashEntry:
    try:
        return read_entry(home, name)
    except (CustodianError, OSError) as error:
        kind: EntryKind = "newer" if isinstance(error, documents.NewerDocumentError) else "unreadable"
        return TrashEntry(name=name, kind=kind, created=read_creation_time(home.trash / name), conversation_id=None)


def _read_legacy_entry(home: Home, name: str) -> TrashEntry:
    """Describe an entry of dsh-agent-manager. It has no manifest, so the headers give the parents and the origins."""
    agents = []
    for directory in files.list_directories(home.trash / name):
        session_id = decode_session_id(directory.name)
        header = try_read_directory_header(os.fspath(directory))
        items = []
        if header and header.id == session_id:
            origin = PathCodec(home).encode(home.sessions / get_project_key(header.cwd) / directory.name)
            items.append(TrashItem(session_id, directory.name, origin))
        agents.append(TrashedAgent(session_id, None, "", (header and header.parent_id) or "", [], items))
    agent_ids = {agent.id for agent in agents}
    parent_id = next((agent.parent_id for agent in agents if agent.parent_id not in {"", *agent_ids}), None)
    created = read_creation_time(home.trash / name)
    return TrashEntry(name=name, kind="legacy", created=created, conversation_id=parent_id, agents=agents)
