"""What the host stores about a conversation outside its log: its workspace, pin, archive flag and reminders.

The host keeps these in two files and writes each change before it reports it, so they can be read at any time. It
reads them only at startup, so they are edited here only when no running host has them in memory. Each edit, after a
deletion, a restore or a move, can be repeated.
"""

import json
import os
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, NotRequired, Protocol, TypedDict

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.fs.documents import encode_host_document
from dsh_custodian.home.layout import Home
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.logs.events import Json, get_string, get_value

WORKSPACES = "workspace"
REMINDERS = "schedule"
WORKSPACE_FILE_VERSIONS = (2, 3)
_FIRST_VERSION_WITH_ENVIRONMENTS = 3
_SUPPORTED_VERSIONS = {WORKSPACES: WORKSPACE_FILE_VERSIONS, REMINDERS: (1, 2, 3)}  # those of hosts 0.2.1 to 0.4
_STRUCTURE_ERRORS = (msgspec.ValidationError, LookupError, TypeError, AttributeError)


class SidebarState(TypedDict):
    """Everything that is needed to restore one conversation's row. Manifests and journals store it."""

    workspace: str | None  # its path, which stays the same if the user adds the workspace again
    workspace_id: NotRequired[str | None]  # preferred, since from host 0.4 several workspaces can have one path
    before: str | None  # the conversation that followed it in the workspace
    pinned: bool
    archived: bool
    reminders: dict[str, Json]  # the host's records, by id


class SidebarStores(NamedTuple):
    """The stores that some running host has in memory and has updated. The files of the others are edited here."""

    workspaces: bool
    reminders: bool


class SidebarHost(Protocol):
    """The sidebar calls. Each goes to every running host, and only a failure of the connected one is an error."""

    def remove_from_sidebar(self, conversation_id: str, reminder_ids: Sequence[str]) -> SidebarStores:
        """Remove the row, the workspace membership, the pin and the reminders of a deleted conversation."""

    def add_to_sidebar(self, conversation_id: str, cwd: str | None, state: SidebarState) -> SidebarStores:
        """Show a restored conversation with its saved `state`. `cwd` is from its header, if that is readable."""

    def show_conversation(self, conversation_id: str) -> None:
        """Send the conversation's row to the browsers again."""

    def set_workspaces(self, workspace_ids: Mapping[str, str | None]) -> bool:
        """Put each conversation into its workspace, or into none, and show it. Return False if no host has any."""

    def forget_sidebar_state(self, session_ids: Sequence[str]) -> bool:
        """Remove purged sessions from the workspaces, pins and archive. Return False if no host has workspaces."""


class Workspace(msgspec.Struct, frozen=True):
    id: str
    directory: str
    title: str
    environment_id: str | None  # from host 0.4, as are `other_directories`, which its conversations may write to
    other_directories: tuple[str, ...] = ()


class Sidebar(msgspec.Struct, frozen=True):
    """The content of the workspace file. Each mapping but `workspaces` is keyed by conversation id."""

    archived_ids: frozenset[str] = frozenset()
    pinned_ids: frozenset[str] = frozenset()
    workspace_paths: dict[str, str] = {}
    workspace_ids: dict[str, str] = {}
    successor_ids: dict[str, str] = {}
    workspaces: dict[str, Workspace] = {}  # by their id
    is_initialized: bool = False  # otherwise the host groups the conversations itself at its next start
    has_environments: bool = False


class InvalidFileError(CustodianError):
    """A file has invalid or newer content. Unlike an I/O error, this does not go away."""


def read_sidebar(home: Home) -> Sidebar:
    """Return the workspace file's content. An unreadable file raises, since it does not mean that nothing is pinned."""
    path = _get_path(home, WORKSPACES)
    try:
        return _parse_sidebar(path, files.read_fingerprint(path))
    except OSError:
        raise _make_invalid_file_error(path) from None


def read_sidebar_state(home: Home, conversation_id: str) -> SidebarState | None:
    """Return one conversation's state. None if a file is invalid; it is then left unchanged, which keeps the state."""
    workspace_path, reminder_path = _get_path(home, WORKSPACES), _get_path(home, REMINDERS)
    try:
        sidebar = _parse_sidebar(workspace_path, files.read_fingerprint(workspace_path))
        reminders = _parse_reminders(reminder_path, files.read_fingerprint(reminder_path))
    except InvalidFileError:
        return None
    return {
        "workspace": sidebar.workspace_paths.get(conversation_id),
        "workspace_id": sidebar.workspace_ids.get(conversation_id),
        "before": sidebar.successor_ids.get(conversation_id),
        "pinned": conversation_id in sidebar.pinned_ids,
        "archived": conversation_id in sidebar.archived_ids,
        "reminders": reminders.get(conversation_id, {}),
    }


def parse_stored_state(document: object) -> SidebarState | None:
    """Validate a state from one of our documents. None if it is invalid, which must not prevent restoring a log."""
    try:
        state = msgspec.convert(document, SidebarState)
    except msgspec.ValidationError:
        return None
    # The host would drop all its reminders over one record with the wrong id.
    is_valid = all(get_value(reminder, "record", "id") == key for key, reminder in state["reminders"].items())
    return state if is_valid else None


def plan_removal(state: SidebarState | None) -> Json:
    """Return the `sidebar` of a change that deletes a conversation."""
    return {"leaves": True, "reminders": list(state["reminders"]) if state else []}


def plan_restoration(state: SidebarState | None, cwd: str | None) -> Json:
    """Return the `sidebar` of a change that restores a conversation. `cwd` is from its header, if that is readable."""
    return {"leaves": False, "place": state, "cwd": cwd}


def plan_grouping(workspace_ids: Mapping[str, str | None]) -> Json:
    """Return the `sidebar` of a change that puts each conversation into the workspace with that id, or into none."""
    return {"workspaces": dict(workspace_ids)}


def apply_update(home: Home, conversation_id: str, update: Json, host: SidebarHost) -> None:
    """Apply a planned update in the running hosts, and in the files that none has in memory."""
    # The host cannot use an invalid file either, and it must not keep the conversation half deleted.
    with suppress(InvalidFileError):
        if "workspaces" in update:
            if not host.set_workspaces(update["workspaces"]):
                _write_memberships(home, update["workspaces"])
        elif update["leaves"]:
            # The host ignores the id of a missing session, so the workspace file can stay as it is.
            if not host.remove_from_sidebar(conversation_id, update["reminders"]).reminders:
                _delete_reminders(home, update["reminders"])
        elif state := update["place"]:
            updated_stores = host.add_to_sidebar(conversation_id, update["cwd"], state)
            if not updated_stores.reminders:
                _add_reminders(home, state["reminders"])
            if not updated_stores.workspaces:
                _restore_workspace_state(home, conversation_id, state)
        else:
            host.show_conversation(conversation_id)


def forget_sessions(home: Home, session_ids: Collection[str], host: SidebarHost) -> None:
    """Remove the ids of purged sessions from the workspaces, the pins and the archive."""
    path = _get_path(home, WORKSPACES)
    try:
        sidebar = _parse_sidebar(path, files.read_fingerprint(path))
    except InvalidFileError:
        return
    listed_ids = (sidebar.pinned_ids | sidebar.archived_ids).union(sidebar.workspace_ids).intersection(session_ids)
    if not listed_ids or host.forget_sidebar_state(sorted(listed_ids)) or not (document := _read_document(path)):
        return
    global_state = document["global"] or {}
    for key in global_state.keys() & {"pinnedSessionIds", "archivedSessionIds"}:
        global_state[key] = [id for id in global_state[key] if id not in listed_ids]
    for workspace in document["tables"].get("workspaces", {}).values():
        workspace["sessionIds"] = [id for id in workspace["sessionIds"] if id not in listed_ids]
    _write_document(path, document)


def _write_memberships(home: Home, workspace_ids: Mapping[str, str | None]) -> None:
    path = _get_path(home, WORKSPACES)
    _parse_sidebar(path, files.read_fingerprint(path))  # validates the structure
    if not (document := _read_document(path)):
        return
    for conversation_id, workspace_id in workspace_ids.items():
        _set_membership(document, conversation_id, workspace_id, None)
    _write_document(path, document)


def _set_membership(document: Json, conversation_id: str, workspace_id: str | None, successor_id: str | None) -> None:
    """List a conversation only in the workspace with that id. A new member comes before `successor_id`, or last."""
    for other_id, workspace in document["tables"].get("workspaces", {}).items():
        member_ids = workspace["sessionIds"]
        if other_id != workspace_id:
            workspace["sessionIds"] = [id for id in member_ids if id != conversation_id]
        elif conversation_id not in member_ids:
            index = member_ids.index(successor_id) if successor_id in member_ids else len(member_ids)
            member_ids.insert(index, conversation_id)


def _delete_reminders(home: Home, reminder_ids: Collection[str]) -> None:
    path = _get_path(home, REMINDERS)
    if not reminder_ids or not (document := _read_document(path)):
        return
    tasks = document["tables"].get("tasks", {})
    if not tasks.keys().isdisjoint(reminder_ids):
        document["tables"]["tasks"] = {id: task for id, task in tasks.items() if id not in reminder_ids}
        _write_document(path, document)


def _add_reminders(home: Home, reminders: dict[str, Json]) -> None:
    if not reminders:
        return
    path = _get_path(home, REMINDERS)
    document = _read_document(path) or {"unit": {"name": REMINDERS, "version": 1}, "global": None, "tables": {}}
    tasks = document["tables"].setdefault("tasks", {})
    if reminders.keys() - tasks.keys():
        document["tables"]["tasks"] = reminders | tasks
        document["unit"]["version"] = max(document["unit"]["version"], *map(_get_minimum_version, reminders.values()))
        _write_document(path, document)


def _get_minimum_version(reminder: Json) -> int:
    """Return the first version of the reminder file that can hold `reminder`. Each later one accepts it too."""
    if "target" not in reminder:
        return 1
    return 3 if "destination" in reminder["target"].get("create", {}) else 2


def _restore_workspace_state(home: Home, conversation_id: str, state: SidebarState) -> None:
    path = _get_path(home, WORKSPACES)
    sidebar = _parse_sidebar(path, files.read_fingerprint(path))
    needs_workspace = state["workspace"] is not None and conversation_id not in sidebar.workspace_ids
    current_flags = (conversation_id in sidebar.pinned_ids, conversation_id in sidebar.archived_ids)
    if not needs_workspace and current_flags == (state["pinned"], state["archived"]):
        return
    document = _read_document(path)
    if document is None or not document["global"]:
        return  # the host builds the file from the sessions at startup
    for key, is_set in (("pinnedSessionIds", state["pinned"]), ("archivedSessionIds", state["archived"])):
        other_ids = [id for id in document["global"].get(key, []) if id != conversation_id]
        document["global"][key] = [conversation_id, *other_ids] if is_set else other_ids
    workspaces = document["tables"].get("workspaces", {})
    same_path = (other for other in workspaces.values() if get_workspace_path(document, other) == state["workspace"])
    if needs_workspace and (workspace := workspaces.get(state.get("workspace_id")) or next(same_path, None)):
        member_ids = workspace["sessionIds"]
        member_ids.insert(member_ids.index(state["before"]) if state["before"] in member_ids else 0, conversation_id)
    _write_document(path, document)


def get_workspace_path(document: Json, workspace: Json) -> str:
    """Return the directory of `workspace`. Version 3 has it in an environment, but may still hold older records."""
    if "path" in workspace:
        return msgspec.convert(workspace["path"], str)
    environment = document["tables"]["environments"][workspace["defaultEnvironmentId"]]
    return msgspec.convert(environment["resources"][0]["path"], str)


# A batch asks once for each conversation, so the last result is kept while the file is unchanged.
@lru_cache(maxsize=1)
def _parse_sidebar(path: Path, _fingerprint: files.Fingerprint | None) -> Sidebar:
    document = _read_document(path)
    if document is None:
        return Sidebar()
    try:
        global_state = document["global"] or {}
        sidebar = Sidebar(
            archived_ids=msgspec.convert(global_state.get("archivedSessionIds", []), frozenset[str]),
            pinned_ids=msgspec.convert(global_state.get("pinnedSessionIds", []), frozenset[str]),
            is_initialized=bool(global_state.get("initialized")) and "workspaceIds" in global_state,
            has_environments=document["unit"]["version"] >= _FIRST_VERSION_WITH_ENVIRONMENTS,
        )
        for workspace_id, workspace in document["tables"].get("workspaces", {}).items():
            member_ids = msgspec.convert(workspace["sessionIds"], list[str])
            sidebar.workspace_paths.update(dict.fromkeys(member_ids, get_workspace_path(document, workspace)))
            sidebar.workspaces[workspace_id] = _parse_workspace(document, workspace_id, workspace)
            sidebar.workspace_ids.update(dict.fromkeys(member_ids, workspace_id))
            sidebar.successor_ids.update(pairwise(member_ids))
    except _STRUCTURE_ERRORS:
        raise _make_invalid_file_error(path) from None
    return sidebar


def _parse_workspace(document: Json, workspace_id: str, workspace: Json) -> Workspace:
    directory, title = get_workspace_path(document, workspace), get_string(workspace, "title")
    if "path" in workspace:
        return Workspace(workspace_id, directory, title, None)
    environment_id = workspace["defaultEnvironmentId"]
    resources = document["tables"]["environments"][environment_id]["resources"][1:]
    return Workspace(workspace_id, directory, title, environment_id, tuple(resource["path"] for resource in resources))


@lru_cache(maxsize=1)
def _parse_reminders(path: Path, _fingerprint: files.Fingerprint | None) -> dict[str, dict[str, Json]]:
    """Return the reminders of each conversation."""
    document = _read_document(path)
    reminders: dict[str, dict[str, Json]] = {}
    try:
        for reminder_id, reminder in (document["tables"].get("tasks", {}) if document else {}).items():
            # From version 2 the session is in `target`. A task that starts a new session each time has none.
            if conversation_id := reminder.get("target", reminder).get("sessionId"):
                reminders.setdefault(conversation_id, {})[reminder_id] = reminder
    except _STRUCTURE_ERRORS:
        raise _make_invalid_file_error(path) from None
    return reminders


def _get_path(home: Home, unit_name: str) -> Path:
    return home.storages / f"{unit_name}.json"


def _read_document(path: Path) -> Json | None:
    try:
        document: Json = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError):
        raise _make_invalid_file_error(path) from None
    version, supported_versions = get_value(document, "unit", "version"), _SUPPORTED_VERSIONS[path.stem]
    if isinstance(version, int) and version > max(supported_versions):
        raise InvalidFileError(
            "sidebar-unreadable", "conversations.sidebar-unreadable.newer", path=str(path), version=version
        )
    if version not in supported_versions or not isinstance(document.get("tables"), dict):
        raise _make_invalid_file_error(path)
    document.setdefault("global", None)
    return document


def _write_document(path: Path, document: Json) -> None:
    files.write_atomically(path, encode_host_document(document))


def _make_invalid_file_error(path: Path) -> CustodianError:
    return InvalidFileError("sidebar-unreadable", "conversations.sidebar-unreadable", path=str(path))


class ValueEdit(msgspec.Struct, frozen=True):
    """A value to replace in the workspace or the task with this id, if it still has that value."""

    id: str
    old: str
    new: str


class Membership(msgspec.Struct, frozen=True):
    """The workspace that a conversation goes into: the one with that id, else the one at `directory`, else none."""

    conversation_id: str
    workspace_id: str | None
    directory: str | None
    successor_id: str | None  # the conversation to put it before; without that one it comes last


class Relocation(msgspec.Struct, frozen=True):
    """The part of a move that comes after its commit. The fields are in the order in which they are applied."""

    new_workspace: Workspace | None = None
    cwds: dict[str, str] = {}  # of the header of each moved session
    workspace_edits: list[ValueEdit] = []  # of their directories
    task_edits: list[ValueEdit] = []  # of the directory or the workspace in which they start a conversation
    membership: Membership | None = None
    discarded_directory: str | None = None  # its workspace is deleted if that has no conversation


class RelocationHost(Protocol):
    def create_workspace(self, directory: str) -> bool:
        """Add a workspace at `directory` unless there is one. Return False if no host has workspaces."""

    def apply_relocation(self, relocation: Relocation) -> SidebarStores:
        """Apply all of `relocation` but `new_workspace` in every running host, and show the moved conversation."""


def make_workspace(directory: str, *, has_environment: bool) -> Workspace:
    """Return a workspace for `directory` with new ids, and with the title that the host would give it."""
    environment_id = str(uuid.uuid4()) if has_environment else None
    return Workspace(str(uuid.uuid4()), directory, os.path.basename(directory) or directory, environment_id)


def plan_workspace_edits(home: Home, rebase: Callable[[str], str | None]) -> list[ValueEdit]:
    """Return an edit for each directory of a workspace for which `rebase` gives another.

    Where the new main directory is a workspace already there is none, since hosts before 0.4 refuse two on one path.
    """
    workspaces = read_sidebar(home).workspaces.values()
    main_directories = {workspace.directory for workspace in workspaces}
    edits = []
    for workspace in workspaces:
        directories = {workspace.directory, *workspace.other_directories}
        for directory in (workspace.directory, *workspace.other_directories):
            is_main = directory == workspace.directory
            new_directory = rebase(directory)
            if new_directory and new_directory not in directories | (main_directories if is_main else set()):
                edits.append(ValueEdit(workspace.id, directory, new_directory))
                directories.add(new_directory)
                main_directories |= {new_directory} if is_main else set()
    return edits


def plan_task_edits(home: Home, get_new_value: Callable[[str, str], str | None]) -> list[ValueEdit]:
    """Return an edit for each task for whose key (`cwd` or `workspaceId`) and value `get_new_value` gives another."""
    return [
        ValueEdit(task_id, fields[key], new_value)
        for task_id, fields, key in _iter_task_destinations(_read_document(_get_path(home, REMINDERS)))
        if (new_value := get_new_value(key, fields[key]))
    ]


def invert_edits(edits: Sequence[ValueEdit]) -> list[ValueEdit]:
    return [ValueEdit(edit.id, edit.new, edit.old) for edit in reversed(edits)]


def apply_relocation(home: Home, relocation: Relocation, host: RelocationHost) -> None:
    new_workspace = relocation.new_workspace
    needs_new_record = new_workspace is not None and not host.create_workspace(new_workspace.directory)
    updated_stores = host.apply_relocation(relocation)
    cache = ProjectionCache(home)
    for session_id, cwd in relocation.cwds.items():  # also beside a host, which may never have seen the record
        cache.set_cwd(session_id, cwd)
    # The host cannot use an invalid file either, and it must not keep the conversation half moved.
    with suppress(InvalidFileError):
        if not updated_stores.workspaces:
            _edit_workspace_file(home, relocation, new_workspace if needs_new_record else None)
    with suppress(InvalidFileError):
        if relocation.task_edits and not updated_stores.reminders:
            _edit_reminder_file(home, relocation.task_edits)


def _edit_workspace_file(home: Home, relocation: Relocation, new_workspace: Workspace | None) -> None:
    membership = relocation.membership
    if membership and read_sidebar(home).workspace_ids.get(membership.conversation_id) == membership.workspace_id:
        membership = None  # a rename of many conversations must not write the file for each
    if not (new_workspace or relocation.workspace_edits or membership or relocation.discarded_directory):
        return
    if not read_sidebar(home).is_initialized or not (document := _read_document(_get_path(home, WORKSPACES))):
        return  # the host builds the file from the headers at its next start
    workspaces = document["tables"].setdefault("workspaces", {})
    if new_workspace and not _find_workspace_id(document, new_workspace.directory):
        _add_workspace(document, new_workspace)
    for edit in relocation.workspace_edits:
        _replace_directory(document, edit)
    if membership:
        is_known = membership.workspace_id in workspaces
        workspace_id = membership.workspace_id if is_known else _find_workspace_id(document, membership.directory)
        _set_membership(document, membership.conversation_id, workspace_id, membership.successor_id)
    discarded_id = _find_workspace_id(document, relocation.discarded_directory)
    if discarded_id and not workspaces[discarded_id]["sessionIds"]:
        document["tables"].get("environments", {}).pop(workspaces.pop(discarded_id).get("defaultEnvironmentId"), None)
        document["global"]["workspaceIds"] = [id for id in document["global"]["workspaceIds"] if id != discarded_id]
    _write_document(_get_path(home, WORKSPACES), document)


def _find_workspace_id(document: Json, directory: str | None) -> str | None:
    workspaces = document["tables"]["workspaces"].items()
    return next((id for id, record in workspaces if get_workspace_path(document, record) == directory), None)


def _add_workspace(document: Json, workspace: Workspace) -> None:
    """Add `workspace`. Version 3 of the file also accepts a record of version 2, which has no environment."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    times = {"createdAt": now, "updatedAt": now}
    location = {"path": workspace.directory}
    if workspace.environment_id:
        environment = {"resources": [{"kind": "dir", **location}], **times}
        document["tables"].setdefault("environments", {})[workspace.environment_id] = environment
        location = {"defaultEnvironmentId": workspace.environment_id}
    document["tables"]["workspaces"][workspace.id] = {**location, "title": workspace.title, "sessionIds": [], **times}
    document["global"]["workspaceIds"] = [workspace.id, *document["global"]["workspaceIds"]]


def _replace_directory(document: Json, edit: ValueEdit) -> None:
    """Apply `edit`, unless the host would refuse the result for having one directory twice."""
    workspace = document["tables"]["workspaces"].get(edit.id)
    if workspace is None:
        return
    if "path" in workspace:
        if workspace["path"] == edit.old and not _find_workspace_id(document, edit.new):
            workspace["path"] = edit.new
        return
    resources = document["tables"]["environments"][workspace["defaultEnvironmentId"]]["resources"]
    paths = [resource["path"] for resource in resources]
    if edit.old in paths and edit.new not in paths:
        resources[paths.index(edit.old)]["path"] = edit.new


def _edit_reminder_file(home: Home, edits: Sequence[ValueEdit]) -> None:
    document = _read_document(_get_path(home, REMINDERS))
    new_values = {(edit.id, edit.old): edit.new for edit in edits}
    for task_id, fields, key in _iter_task_destinations(document):
        fields[key] = new_values.get((task_id, fields[key]), fields[key])
    if document:
        _write_document(_get_path(home, REMINDERS), document)


def _iter_task_destinations(document: Json | None) -> Iterator[tuple[str, Json, str]]:
    """Yield the id of each task that starts conversations, with the object and the key that say where."""
    for task_id, task in (get_value(document, "tables", "tasks") or {}).items():
        fields = get_value(task, "target", "create", "destination") or get_value(task, "target", "create")
        for key in ("cwd", "workspaceId"):
            if isinstance(get_value(fields, key), str):
                yield task_id, fields, key
