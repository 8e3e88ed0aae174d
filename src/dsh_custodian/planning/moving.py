"""Moving conversations to another project directory, and undoing that.

An undo is a move in the other direction, of the conversation as it is by then, so it loses no later turn.

The copies of its logs in the trash and in our backups follow, so that restoring one never brings back the old
directory, and a backup can still be compared with its log.

The host refuses the whole home over one header that contradicts its project directory. Each session directory
therefore passes through the transit directory of its new project, where no host looks, and gets its new logs there.

Up to host 0.3.0, each write to a workspace drops the members whose header names another directory, such as those that
have yet to follow a rename. So a move and its undo always state the membership, even where it seems not to change.
"""

import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TypedDict

import msgspec
from msgspec.structs import replace

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.home import sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import (
    Home,
    encode_session_id,
    get_project_key,
    is_at_or_below,
    is_local_directory,
    is_local_path,
    is_same_path,
    rebase_path,
    resolve_links,
)
from dsh_custodian.home.sidebar import Membership, Relocation, Sidebar, Workspace
from dsh_custodian.logs.errors import CorruptLogError, attribute_corruption
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.logs.header import list_generations, read_header
from dsh_custodian.logs.locations import Location, LocationScan, iter_edited_log, make_edit, scan_locations
from dsh_custodian.logs.rewrite import Edit, Shift
from dsh_custodian.messages import Message
from dsh_custodian.planning.names import quote_conversation
from dsh_custodian.planning.unloading import add_unloading, run_unloading_transaction
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, trash
from dsh_custodian.state.journal import NO_CONVERSATION, Change, Move, Replacement
from dsh_custodian.state.paths import PathCodec, get_time_ms, make_unique_name
from dsh_custodian.state.trash import ChangedValues, MoveRecord, RenamedPath, RepairedFile, TrashEntry, TrashItem
from dsh_custodian.transaction.commit import Content, Plan, compute_digest, compute_file_digest
from dsh_custodian.transaction.consent import Effect, require_consent
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.runner import PlannedBatchResult, run_transaction

# No environment has this id. A conversation that goes back into no workspace gets it, and so loses the added roots.
_NO_ENVIRONMENT_ID = "00000000-0000-0000-0000-000000000000"


class LocationMapping(msgspec.Struct, frozen=True):
    """The new value of each location in the logs of one conversation."""

    source: str
    destination: str
    environment_id: str | None  # None keeps the environments
    undone_values: ChangedValues = {}  # of the move that this one reverses

    def map_locations(self, session_id: str, locations: Sequence[Location]) -> list[str]:
        """Return the new values. One that the undone move wrote gets its original value, and any other is rebased."""
        undone_pairs = self.undone_values.get(session_id, [])
        values = []
        for index, location in enumerate(locations):
            is_undone = index < len(undone_pairs) and undone_pairs[index][1] == location.value
            values.append(undone_pairs[index][0] if is_undone else self._map_location(location))
        return values

    def _map_location(self, location: Location) -> str:
        if location.kind == "environment":
            return self.environment_id or location.value
        path = rebase_path(location.value, self.source, self.destination) or location.value
        # A missing directory fails every turn if the header names it. If an event does, the host uses the header's.
        is_usable = is_local_directory(path) if location.kind == "header" else is_local_path(path)
        return path if is_usable else self.destination or location.value


class FileChanges(msgspec.Struct):
    replacements: list[Replacement] = []
    contents: list[Content] = []  # one for each replacement
    moves_before_commit: list[Move] = []
    moves_after_commit: list[Move] = []
    cwds: dict[str, str] = {}  # the new one of each moved session
    changed_values: ChangedValues = {}


class LogCache:
    """What one operation has read. Each conversation is planned several times, and its logs are decoded once."""

    def __init__(self) -> None:
        self._scans: dict[tuple[str, files.Fingerprint | None, int | None], LocationScan] = {}
        self._replacements: dict[tuple[str, files.Fingerprint | None, tuple[Edit, ...]], Replacement] = {}

    def get_scan(self, path: str, change_count: int | None = None) -> LocationScan:
        key = (path, files.read_fingerprint(path), change_count)
        if key not in self._scans:
            self._scans[key] = scan_locations(path, change_count)
        return self._scans[key]

    def get_replacement(self, path: str, edits: Sequence[Edit]) -> Replacement:
        """Return the replacement of the log by its edited copy. It keeps every `seq`, and so the cached projections."""
        key = (path, files.read_fingerprint(path), tuple(edits))
        if key not in self._replacements:
            new_digest, new_size = compute_digest(iter_edited_log(path, edits))
            self._replacements[key] = Replacement("", Path(path), compute_file_digest(Path(path)), new_digest, new_size)
        return self._replacements[key]


class LogRelocator:
    """Collects the file changes for one conversation."""

    def __init__(self, index: SessionIndex, cache: LogCache, mapping: LocationMapping) -> None:
        self._index = index
        self._cache = cache
        self._mapping = mapping
        self._codec = PathCodec(index.home)
        self._changes = FileChanges()
        self._edits: dict[str, list[Edit]] = {}  # by log
        self._new_directories: dict[str, str] = {}  # stored paths, by the old stored path of each moved session

    def plan_changes(self, session_ids: Sequence[str]) -> FileChanges:
        """Return the changes for `session_ids`, which start with the conversation. It leaves first and arrives last."""
        for session_id in session_ids:
            self._add_session(session_id)
        self._changes.moves_after_commit.reverse()
        if self._changes.replacements:
            for entry in trash.find_entries(self._index.home, session_ids):
                if entry.kind != "conversation":  # which is another conversation that had the same id
                    self._add_trash_entry(entry)
            for session_id in self._changes.changed_values:
                for copy in backups.find_copies(self._index.home, session_id):
                    if backups.read_metadata(copy.parent):
                        self._add_copies(session_id, [log.path for log in list_generations(str(copy))])
        return self._changes

    def _add_session(self, session_id: str) -> None:
        log_path = self._index.require_log(session_id).path
        directory = Path(log_path).parent
        replacement_count = len(self._changes.replacements)
        with attribute_corruption(session_id):
            summary = self._index.get_summary(session_id)
            scan = self._cache.get_scan(log_path, summary.location_change_count if summary.is_complete else None)
            if scan.error:  # the unreadable part may name the old directory
                raise scan.error
            cwd = self._add_newest_log(session_id, log_path, scan)
        self._add_copies(session_id, [log.path for log in list_generations(str(directory))[1:]])
        if len(self._changes.replacements) == replacement_count:
            return
        new_directory = _get_stored_directory(session_id, cwd)
        target = self._codec.decode(new_directory)
        if os.path.lexists(target) and not filesystem.is_same_file(target, directory):
            raise CustodianError("would-overwrite", "home.would-overwrite", path=target)
        transit_path = target.parent / files.TRANSIT_DIRECTORY / target.name
        self._changes.moves_before_commit.append((directory, transit_path))
        self._changes.moves_after_commit.append((transit_path, target))
        self._changes.cwds[session_id] = cwd
        self._new_directories[self._codec.encode(directory)] = new_directory

    def _add_newest_log(self, session_id: str, path: str, scan: LocationScan) -> str:
        """Add the log that the host uses, and record its values for the undo. Return its new `cwd`."""
        values = self._mapping.map_locations(session_id, scan.locations)
        self._add_log(path, scan.locations, values)
        old_values = (location.value for location in scan.locations)
        self._changes.changed_values[session_id] = list(zip(old_values, values, strict=True))
        return values[0]

    def _add_copies(self, session_id: str, paths: Iterable[str]) -> None:
        """Add older generations or backups, as far as they can be read. They may be corrupt without doing harm."""
        for path in paths:
            with suppress(CorruptLogError):
                if not files.is_link_path(path) and _is_supported(path):
                    locations = self._cache.get_scan(path).locations
                    values = self._mapping.map_locations(session_id, locations)
                    try:
                        self._add_log(path, locations, values)
                    except CorruptLogError:  # an event is in a corrupt frame, and the header is what must not differ
                        self._add_log(path, locations[:1], values[:1])

    def _add_log(self, path: str, locations: Sequence[Location], values: Sequence[str]) -> None:
        pairs = zip(locations, values, strict=True)
        if edits := [make_edit(location, value) for location, value in pairs if value != location.value]:
            self._changes.replacements.append(self._cache.get_replacement(path, edits))
            self._changes.contents.append(partial(iter_edited_log, path, edits))
            self._edits[path] = edits

    def _add_trash_entry(self, entry: TrashEntry) -> None:
        """Add the logs of the entry's agents, and its manifest with the paths and digests that they will have."""
        home = self._index.home
        new_origins = {}
        for session_id, directory in entry.list_session_directories(home).items():
            log_paths = [log.path for log in list_generations(str(directory))]
            with suppress(CorruptLogError):  # it is restored as it is, and the doctor then reports it
                if log_paths and not files.is_link_path(directory) and _is_supported(log_paths[0]):
                    cwd = self._add_newest_log(session_id, log_paths[0], self._cache.get_scan(log_paths[0]))
                    self._add_copies(session_id, log_paths[1:])
                    new_origins[directory.name] = _get_stored_directory(session_id, cwd)

        def relocate_items(items: list[TrashItem]) -> list[TrashItem]:
            return [replace(item, origin=new_origins.get(item.name) or self._relocate(item.origin)) for item in items]

        new_entry = replace(
            entry,
            agents=[replace(agent, items=relocate_items(agent.items)) for agent in entry.agents],
            items=relocate_items(entry.items),
            repaired=entry.repaired and self._relocate_repair(entry.repaired),
            renamed=entry.renamed and RenamedPath(*map(self._relocate, (entry.renamed.source, entry.renamed.target))),
        )
        if new_entry != entry and entry.kind != "legacy":
            path, content = entry.get_directory(home) / trash.MANIFEST_NAME, [new_entry.encode()]
            self._changes.replacements.append(
                Replacement("", path, compute_file_digest(path), *compute_digest(content))
            )
            self._changes.contents.append(lambda: content)

    def _relocate(self, stored_path: str) -> str:
        """Return the path that `stored_path` has after the move."""
        parts = stored_path.split("/")
        directory = "/".join(parts[:3])
        return "/".join([self._new_directories.get(directory, directory), *parts[3:]])

    def _relocate_repair(self, repaired: RepairedFile) -> RepairedFile:
        """Return `repaired` with the digest and the size that the repaired part of the log has after the move."""
        directory = self._index.directories.get(repaired.session_id)
        path = f"{directory}{os.sep}{repaired.backup.rpartition('/')[2]}"
        if path not in self._edits or compute_file_digest(Path(path), repaired.size) != repaired.digest:
            return repaired
        old_size = os.path.getsize(path) if repaired.size is None else repaired.size
        shifts: list[Shift] = []
        for _ in iter_edited_log(path, self._edits[path], shifts):
            pass
        growth = next((shift.total_growth for shift in reversed(shifts) if shift.end.offset <= old_size), 0)
        digest, size = compute_digest(_take_bytes(iter_edited_log(path, self._edits[path]), old_size + growth))
        return replace(repaired, digest=digest, size=size)


def _get_stored_directory(session_id: str, cwd: str) -> str:
    return f"sessions/{get_project_key(cwd)}/{encode_session_id(session_id)}"


def _is_supported(log_path: str) -> bool:
    return read_header(log_path).version <= CURRENT_FORMAT


def _take_bytes(chunks: Iterable[bytes], byte_count: int) -> Iterator[bytes]:
    for chunk in chunks:
        if byte_count <= 0:
            return
        yield chunk[:byte_count]
        byte_count -= len(chunk)


@dataclass(frozen=True)
class SingleDirectory:
    directory: str

    def get_destination(self, project: str) -> str | None:
        return self.directory


@dataclass(frozen=True)
class ProjectRename:
    old_directory: str  # it may be missing, or a path of another system
    new_directory: str

    def get_destination(self, project: str) -> str | None:
        """Return what the rename makes of `project`, with its links resolved. None if it is not affected."""
        for old_directory in self._old_aliases:
            if destination := rebase_path(project, old_directory, self.new_directory):
                is_moved_already = self._is_nested(old_directory) and is_at_or_below(project, self.new_directory)
                return None if is_moved_already or destination == project else resolve_links(destination)
        return None

    @cached_property
    def _old_aliases(self) -> list[str]:
        """The old directory, and how a workspace stores it: with its links resolved, unless they lead to the new."""
        resolved = resolve_links(self.old_directory)
        return [self.old_directory] if is_same_path(resolved, self.new_directory) else [self.old_directory, resolved]

    def _is_nested(self, old_directory: str) -> bool:
        """Return whether the new directory is strictly below `old_directory`."""
        return is_at_or_below(self.new_directory, old_directory) and not is_same_path(self.new_directory, old_directory)


type MoveTarget = SingleDirectory | ProjectRename


class MovedItem(TypedDict):
    """A conversation, or a workspace of which one directory has changed."""

    id: str
    title: str
    source: str
    destination: str


class MoveResult(PlannedBatchResult):
    moved: list[MovedItem]
    workspaces: list[MovedItem]
    tasks: int  # scheduled tasks that now start their conversations in the new directory
    batch: str | None  # `restore` takes it to undo the whole move


def make_empty_result(*, dry_run: bool) -> MoveResult:
    return {
        "dry_run": dry_run,
        "effects": [],
        "moved": [],
        "workspaces": [],
        "tasks": 0,
        "skipped": [],
        "cancelled": False,
        "kept": [],
        "batch": None,
    }


@dataclass
class Mover:
    """Moves the conversations of one operation, each in its own transaction."""

    context: Context
    target: MoveTarget
    batch: str
    agreed_keys: Collection[str] | None
    _cache: LogCache = field(default_factory=LogCache)
    _created_directories: set[str] = field(default_factory=set)  # of the workspaces that a host has made for us
    _sidebar_before_rename: Sidebar = field(default_factory=Sidebar)

    def move_conversation(self, conversation_id: str, *, dry_run: bool) -> MoveResult:
        losses: dict[str, Message] = {}  # of every plan, since the last sees the conversation closed

        def plan_move(index: SessionIndex, residents: Residents) -> tuple[Plan | None, MoveResult]:
            plan, result = self._plan_move(index, residents, conversation_id, dry_run=dry_run)
            if plan and not dry_run and self._create_workspace_in_host(plan):
                plan, result = self._plan_move(index, residents, conversation_id, dry_run=dry_run)
            for effect in result["effects"]:
                action, _, subject_id = effect["key"].partition(":")
                if action == "drop" or (action == "stop" and residents[subject_id]):
                    losses[effect["key"]] = effect["text"]
            return plan, result

        result = run_unloading_transaction(
            self.context, conversation_id, plan_move, dry_run=dry_run, agreed_keys=self.agreed_keys, stop_turns=True
        )
        if not dry_run:
            result["kept"] += [Message("conversations.note-dropped", effect=text) for text in losses.values()]
        return result

    def move_workspaces(self, rename: ProjectRename, *, dry_run: bool) -> MoveResult:
        """Change the directories of the workspaces and tasks. It comes first, so their conversations stay in them."""

        def plan_move(index: SessionIndex, residents: Residents) -> tuple[Plan | None, MoveResult]:
            self._sidebar_before_rename = sidebar.read_sidebar(index.home)
            return self._plan_workspace_move(index.home, rename, dry_run=dry_run)

        return run_transaction(self.context, NO_CONVERSATION, plan_move, dry_run=dry_run, agreed_keys=self.agreed_keys)

    def _plan_move(
        self, index: SessionIndex, residents: Residents, conversation_id: str, *, dry_run: bool
    ) -> tuple[Plan | None, MoveResult]:
        result = make_empty_result(dry_run=dry_run)
        source = _read_project(index, conversation_id)
        index.prefetch_summaries(index.get_subtree_ids(conversation_id))
        title = index.get_title(conversation_id)
        name = quote_conversation(conversation_id, title)
        destination = self.target.get_destination(source)
        if destination is None:
            return None, result  # it has left the project in the meantime
        if not is_local_directory(destination):
            raise CustodianError("bad-request", "move.bad-request.no-directory", path=destination)

        state = sidebar.read_sidebar(index.home)
        grouping = state if conversation_id in state.workspace_ids else self._sidebar_before_rename
        old_workspace = state.workspaces.get(grouping.workspace_ids.get(conversation_id, ""))
        workspace = self._select_workspace(state, old_workspace, source, destination)
        is_new_workspace = workspace is not None and workspace.id not in state.workspaces
        mapping = LocationMapping(source, destination, workspace.environment_id if workspace else None)
        changes = LogRelocator(index, self._cache, mapping).plan_changes(index.get_subtree_ids(conversation_id))
        if not changes.replacements:
            result["kept"].append(Message("move.already-there", title=name, path=destination))
            return None, result

        record = MoveRecord(
            source,
            destination,
            changed_values=changes.changed_values,
            workspace_id=old_workspace.id if old_workspace else None,
            successor_id=grouping.successor_ids.get(conversation_id),
            has_created_workspace=is_new_workspace or destination in self._created_directories,
        )
        follow_up = Relocation(new_workspace=workspace if is_new_workspace else None)
        if workspace:
            member_ids = (id for id, owner_id in state.workspace_ids.items() if owner_id == workspace.id)
            successor_id = record.successor_id if workspace == old_workspace else next(member_ids, None)
            membership = Membership(conversation_id, workspace.id, workspace.directory, successor_id)
            follow_up = replace(follow_up, membership=membership)
        agent_count = len(index.get_descendant_ids(conversation_id))
        text = Message("move.effect", title=name, n=agent_count, source=source or "-", destination=destination)
        plan = _make_plan(index, conversation_id, changes, follow_up)
        plan = plan._replace(effects=[_make_effect(f"relocate:{conversation_id}", source, destination, text)])
        plan = add_unloading(self.context.host, index, residents, self._add_entry(plan, record, title), stop_turns=True)
        result["effects"] = list(plan.effects)
        result["moved"].append({"id": conversation_id, "title": title, "source": source, "destination": destination})
        return plan, result

    def _select_workspace(
        self, state: Sidebar, current: Workspace | None, source: str, destination: str
    ) -> Workspace | None:
        """Return the workspace that a conversation has after its move. It may be one that does not exist yet."""
        for workspace in (current, *state.workspaces.values()):
            if workspace and is_same_path(workspace.directory, destination):
                return workspace
        is_grouped_by_project = current is not None and is_same_path(current.directory, resolve_links(source))
        if not state.is_initialized or (isinstance(self.target, ProjectRename) and not is_grouped_by_project):
            return current
        return sidebar.make_workspace(destination, has_environment=state.has_environments)

    def _create_workspace_in_host(self, plan: Plan) -> bool:
        """Have a running host create the new workspace now, if the logs need the environment id that it chooses."""
        workspace = plan.change.relocation.new_workspace if plan.change.relocation else None
        if not workspace or not workspace.environment_id:
            return False
        require_consent(plan.effects, self.agreed_keys)
        if not self.context.host.create_workspace(workspace.directory):
            return False
        self._created_directories.add(workspace.directory)
        return True

    def _plan_workspace_move(
        self, home: Home, rename: ProjectRename, *, dry_run: bool
    ) -> tuple[Plan | None, MoveResult]:
        result, workspaces = make_empty_result(dry_run=dry_run), sidebar.read_sidebar(home).workspaces
        workspace_ids = {workspace.directory: id for id, workspace in reversed(workspaces.items())}

        def rebase_if_present(path: str) -> str | None:
            destination = rename.get_destination(path)
            return destination if destination and is_local_directory(destination) else None

        def get_task_value(key: str, value: str) -> str | None:
            if key == "cwd":
                return rebase_if_present(value)
            # The conversations of a workspace join the one that exists at its new directory, and so do its tasks.
            return (
                workspace_ids.get(rebase_if_present(workspaces[value].directory) or "") if value in workspaces else None
            )

        record = MoveRecord(
            rename.old_directory,
            rename.new_directory,
            workspace_edits=sidebar.plan_workspace_edits(home, rebase_if_present),
            task_edits=sidebar.plan_task_edits(home, get_task_value),
        )
        for edit in record.workspace_edits:
            title = workspaces[edit.id].title
            text = Message("move.effect-workspace", title=title, source=edit.old, destination=edit.new)
            result["effects"].append(_make_effect(f"relocate-workspace:{edit.id}", edit.old, edit.new, text))
            result["workspaces"].append({"id": edit.id, "title": title, "source": edit.old, "destination": edit.new})
        if record.task_edits:
            text = Message("move.effect-tasks", n=len(record.task_edits), destination=record.destination)
            result["effects"].append(_make_effect("relocate-tasks", record.source, record.destination, text))
            result["tasks"] = len(record.task_edits)
        follow_up = Relocation(workspace_edits=record.workspace_edits, task_edits=record.task_edits)
        plan = Plan(Change(make_unique_name(home), NO_CONVERSATION, relocation=follow_up), effects=result["effects"])
        return self._add_entry(plan, record, "") if result["effects"] else None, result

    def _add_entry(self, plan: Plan, record: MoveRecord, title: str) -> Plan:
        """Return `plan` with the trash entry by which `restore` undoes it."""
        entry = TrashEntry(
            name=plan.change.name,
            kind="move",
            created=get_time_ms(),
            conversation_id=plan.change.conversation_id,
            batch=self.batch,
            title=title,
            moved=record,
        )
        path = entry.get_directory(self.context.home) / trash.MANIFEST_NAME
        return plan._replace(change=replace(plan.change, creates=[path]), file_contents={path: entry.encode()})


def undo_move(context: Context, entry_name: str, conversation_id: str) -> MovedItem:
    """Undo the move that the trash entry `entry_name` records, and return what has moved back."""
    cache = LogCache()

    def plan_undo(index: SessionIndex, residents: Residents) -> tuple[Plan, MovedItem]:
        entry = next(iter(trash.read_entries(index.home, [entry_name])), None)
        if entry is None or entry.moved is None:
            raise CustodianError("not-in-trash", "agents.not-in-trash.gone")
        if conversation_id == NO_CONVERSATION:
            plan = _plan_workspace_undo(index.home, entry.moved)
        else:
            plan = _plan_conversation_undo(index, cache, conversation_id, entry.title, entry.moved)
        manifest_path = entry.get_directory(index.home) / trash.MANIFEST_NAME
        item: MovedItem = {
            "id": "" if conversation_id == NO_CONVERSATION else conversation_id,
            "title": entry.title,
            "source": entry.moved.destination,
            "destination": entry.moved.source,
        }
        return plan._replace(change=replace(plan.change, deletes=[manifest_path])), item

    # A restore asks no question, so it may unload the conversation but must drop no queued message.
    subtree_ids = context.index.get_subtree_ids(conversation_id)
    agreed_keys = {f"close:{conversation_id}", *(f"stop:{session_id}" for session_id in subtree_ids)}
    return run_unloading_transaction(context, conversation_id, plan_undo, agreed_keys=agreed_keys)


def _plan_workspace_undo(home: Home, record: MoveRecord) -> Plan:
    workspaces = sidebar.read_sidebar(home).workspaces
    for edit in record.workspace_edits:
        workspace = workspaces.get(edit.id)
        if workspace and not {edit.old, edit.new} & {workspace.directory, *workspace.other_directories}:
            raise CustodianError("log-changed", "move.log-changed", title=workspace.title, path=workspace.directory)
    follow_up = Relocation(
        workspace_edits=sidebar.invert_edits(record.workspace_edits),
        task_edits=sidebar.invert_edits(record.task_edits),
    )
    return Plan(Change(make_unique_name(home), NO_CONVERSATION, relocation=follow_up))


def _plan_conversation_undo(
    index: SessionIndex, cache: LogCache, conversation_id: str, title: str, record: MoveRecord
) -> Plan:
    index.prefetch_summaries(index.get_subtree_ids(conversation_id))
    name = quote_conversation(conversation_id, index.get_title(conversation_id) or title)
    if conversation_id not in index.directories:
        raise CustodianError("unknown-session", "move.unknown-session", title=name)
    if (project := _read_project(index, conversation_id)) != record.destination:
        raise CustodianError("log-changed", "move.log-changed", title=name, path=project)
    state = sidebar.read_sidebar(index.home)
    current_id, workspace = state.workspace_ids.get(conversation_id), state.workspaces.get(record.workspace_id or "")
    environment_id = None
    if current_id != record.workspace_id:
        environment_id = (workspace and workspace.environment_id) or _NO_ENVIRONMENT_ID
    directory = resolve_links(record.source) if record.workspace_id else None
    membership = Membership(conversation_id, record.workspace_id, directory, record.successor_id)
    mapping = LocationMapping(record.destination, record.source, environment_id, record.changed_values)
    changes = LogRelocator(index, cache, mapping).plan_changes(index.get_subtree_ids(conversation_id))
    discarded_directory = record.destination if record.has_created_workspace else None
    follow_up = Relocation(membership=membership, discarded_directory=discarded_directory)
    return _make_plan(index, conversation_id, changes, follow_up)


def _make_plan(index: SessionIndex, conversation_id: str, changes: FileChanges, follow_up: Relocation) -> Plan:
    """Return the plan of a move or its undo. It makes no backup, since the trash entry has every value that changes."""
    subtree_ids = index.get_subtree_ids(conversation_id)
    change = Change(
        make_unique_name(index.home),
        conversation_id,
        exclusive_sessions=[(session_id, Path(index.directories[session_id])) for session_id in subtree_ids],
        moves_before_commit=changes.moves_before_commit,
        replacements=changes.replacements,
        moves_after_commit=changes.moves_after_commit,
        relocation=replace(follow_up, cwds=changes.cwds),
    )
    return Plan(change, replacement_contents=changes.contents, backs_up_replaced_files=False)


def _read_project(index: SessionIndex, conversation_id: str) -> str:
    """Return the `cwd` in the conversation's newest log, and not one that a worker has cached."""
    if conversation_id not in index.directories:
        raise CustodianError("unknown-session", "home.unknown-session.gone")
    with attribute_corruption(conversation_id):
        return read_header(index.require_log(conversation_id).path).cwd


def _make_effect(key: str, source: str, destination: str, text: Message) -> Effect:
    """Return an effect whose key changes with either directory, so that the user is then asked again."""
    return {"key": f"{key}:{zlib.crc32(ascii((source, destination)).encode()):x}", "text": text}
