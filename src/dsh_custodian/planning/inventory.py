"""Where the content of a session lies: its own files, what the trash and the backups hold of it, and copies of it.

An id can be reused after its session was deleted. The creation time in the header tells such sessions apart, so that
one is never purged together with the other.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import decode_session_id
from dsh_custodian.logs import events
from dsh_custodian.logs.header import Header, find_newest_log, try_read_directory_header
from dsh_custodian.logs.reader import LenientReader
from dsh_custodian.messages import Message
from dsh_custodian.planning.names import describe_agent, describe_conversation, describe_entry_with_origin
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, trash
from dsh_custodian.state.paths import PathCodec
from dsh_custodian.state.trash import TrashEntry, make_unnamed_ref
from dsh_custodian.transaction.context import Context


class SessionContent(msgspec.Struct):
    """Everything in the home that belongs to a set of sessions."""

    # The sessions with their descendants that were removed earlier, each with its name in a question. None is for a
    # session that has only traces outside its directory.
    names: dict[str, Message | None] = {}
    session_directories: dict[str, Path] = {}  # among the sessions, or in the trash
    own_paths: list[Path] = []  # directories among the sessions, and cache records
    trash_paths: list[Path] = []
    backup_paths: list[Path] = []
    revised_entries: list[TrashEntry] = []  # as they are without `trash_paths`
    namesake_entries: list[TrashEntry] = []  # of other sessions that had one of these ids


class Inventory:
    """One operation keeps one inventory, which indexes the home once for all its targets."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._home = context.home

    def locate_content(
        self, index: SessionIndex, named_sessions: Mapping[str, Message], entries: Sequence[TrashEntry] = ()
    ) -> SessionContent:
        """Locate `named_sessions`, which include all their present descendants, and the sessions in `entries`."""
        return _ContentSearch(index, self._backup_children, named_sessions, entries).run()

    def find_copies(self, content: SessionContent) -> dict[str, Message]:
        """Return the forks and the user's own copies of these sessions, by directory. They are not ours to delete."""
        copies = {}
        for session_id, directory in content.session_directories.items():
            for copy in self._renamed_copies.get(session_id, ()):
                copies[copy] = Message("agents.kept-copy", path=filesystem.strip_extended_prefix(copy))
            for fork_directory, name in self._find_forks(session_id, str(directory)):
                copies[fork_directory] = Message("agents.kept-forks", forks=[name])
        return copies

    def describe_mentions(self, session_ids: Iterable[str], excluded_paths: Collection[Path]) -> list[Message]:
        """Name the sessions that quote one of `session_ids` through an @ mention."""
        home, index = self._home, self._context.index
        mentioning_paths = self._context.reference_scanner.scan_home(excluded_paths, is_estimate=True).mentioning_paths
        directories = {Path(path).parent for session_id in session_ids for path in mentioning_paths.get(session_id, ())}
        names = []
        for directory in sorted(directories):
            if directory.is_relative_to(home.trash):
                entries = trash.read_entries(home, directory.relative_to(home.trash).parts[:1])
                names += [Message("agents.in-trash", agent=describe_entry_with_origin(home, one)) for one in entries]
            else:
                conversation_id = index.get_conversation_id(decode_session_id(directory.name))
                names.append(describe_conversation(conversation_id, index.get_title(conversation_id)))
        return [Message("agents.kept-quotes", conversations=list(dict.fromkeys(names)))] if names else []

    @cached_property
    def _backup_children(self) -> dict[str, list[str]]:
        """The absent sessions that have a backup, by their parent."""
        children: dict[str, list[str]] = {}
        for session_id in backups.list_session_ids(self._home):
            if session_id not in self._context.index.directories:
                headers = (try_read_directory_header(str(copy)) for copy in backups.find_copies(self._home, session_id))
                if (header := next(filter(None, headers), None)) and header.parent_id:
                    children.setdefault(header.parent_id, []).append(session_id)
        return children

    @cached_property
    def _renamed_copies(self) -> dict[str, list[str]]:
        """The directories such as `ID - Copy` that a file manager made, by the id in their header."""
        index, copies = self._context.index, dict[str, list[str]]()
        for name, directory in index.directories.items():
            if (header := index.get_header(name)) and header.id != name:
                copies.setdefault(header.id, []).append(directory)
        return copies

    @cached_property
    def _forks(self) -> dict[str, list[tuple[str, Message]]]:
        """The directory and the name of each fork, by the id of its source and by the id of its first message."""
        index = self._context.index
        forks: list[tuple[Header, str, Message]] = []
        for session_id, directory in index.directories.items():
            if (header := index.get_header(session_id)) and header.is_fork:
                forks.append((header, directory, describe_conversation(session_id, index.get_title(session_id))))
        for entry in trash.list_entries(self._home):
            path = entry.list_session_directories(self._home).get(entry.conversation_id or "")
            if path and (header := try_read_directory_header(str(path))) and header.is_fork:
                name = Message("agents.in-trash", agent=describe_conversation(header.id, entry.title))
                forks.append((header, str(path), name))

        forks_by_key: dict[str, list[tuple[str, Message]]] = {}
        for header, directory, name in forks:
            for key in filter(None, (header.parent_session, next(_read_message_ids(directory), None))):
                forks_by_key.setdefault(key, []).append((directory, name))
        return forks_by_key

    def _find_forks(self, session_id: str, directory: str) -> list[tuple[str, Message]]:
        """Return the forks of a session. From host 0.2.2 a fork does not name its source, but keeps the message ids."""
        if not self._forks:
            return []
        # Sessions with the same first message have a common ancestor, of which the source may itself be a fork.
        relatives = self._forks.get(next(_read_message_ids(directory), ""), [])
        own_message_id = _read_first_own_message_id(directory) if relatives else None
        forks = [fork for fork in relatives if own_message_id and own_message_id in _read_message_ids(fork[0])]
        return [*self._forks.get(session_id, []), *forks]


class _ContentSearch:
    """One call of `Inventory.locate_content`."""

    def __init__(
        self,
        index: SessionIndex,
        backup_children: Mapping[str, list[str]],
        named_sessions: Mapping[str, Message],
        emptied_entries: Sequence[TrashEntry],
    ) -> None:
        self._index = index
        self._home = index.home
        self._backup_children = backup_children
        self._named_sessions = named_sessions
        self._emptied_entries = emptied_entries
        self._content = SessionContent()
        self._creation_times: dict[str, int] = {}
        self._namesake_times: dict[str, list[int]] = {}
        self._seen_entry_names = {entry.name for entry in emptied_entries}
        self._related_entries: list[TrashEntry] = []
        self._trashed_directories: dict[str, list[Path]] = {}  # in the related entries
        self._trashed_children: dict[str, dict[str, Message | None]] = {}  # likewise, by parent

    def run(self) -> SessionContent:
        self._add_named_sessions()
        self._add_emptied_entries()
        self._add_removed_descendants()
        self._add_own_files()
        self._add_parts_of_entries()
        for session_id in self._content.names:
            copies = backups.find_copies(self._home, session_id)
            self._content.backup_paths += [copy for copy in copies if self._is_same_session(session_id, copy)]
        return self._content

    def _add_named_sessions(self) -> None:
        self._content.names |= self._named_sessions
        for session_id in self._named_sessions.keys() & self._index.directories.keys():
            self._add_directory(session_id, Path(self._index.directories[session_id]))
        for entry in self._emptied_entries:
            for session_id, directory in entry.list_session_directories(self._home).items():
                self._add_directory(session_id, directory)

    def _add_directory(self, session_id: str, directory: Path) -> None:
        self._content.session_directories.setdefault(session_id, directory)
        if session_id not in self._creation_times and (header := try_read_directory_header(str(directory))):
            self._creation_times[session_id] = header.created_at

    def _add_emptied_entries(self) -> None:
        """Add the sessions that only these entries hold. For a session that is also elsewhere, one copy is deleted."""
        held_names: dict[str, Message | None] = {}
        for entry in self._emptied_entries:
            self._content.trash_paths.append(entry.get_directory(self._home))
            # An agent whose directory was lost before its removal still has traces, and perhaps a backup.
            for agent in entry.list_agents() if entry.kind != "keep-files" else ():
                has_backup = backups.find_copies(self._home, agent["id"])
                name = Message("agents.only-backups", agent=describe_agent(agent)) if has_backup else None
                held_names.setdefault(agent["id"], name)
            held_names |= _name_held_sessions(self._index, entry)
        self._load_related_entries(held_names)
        for session_id, name in held_names.items():
            other_directories = [
                *self._index.get_directories(session_id),
                *self._trashed_directories.get(session_id, ()),
            ]
            if any(self._is_same_session(session_id, directory) for directory in other_directories):
                if session_id not in self._named_sessions:
                    self._content.session_directories.pop(session_id, None)
            else:
                self._content.names.setdefault(session_id, name)

    def _add_removed_descendants(self) -> None:
        """Add the descendants that are only in the trash or the backups, or of which only a record remains."""
        names = self._content.names
        parent_ids = list(names)
        while parent_ids:
            self._load_related_entries(parent_ids)
            children: dict[str, Message | None] = {}
            for parent_id in parent_ids:
                children |= dict.fromkeys(self._list_recorded_children(parent_id))
                for child_id in self._backup_children.get(parent_id, ()):
                    children[child_id] = Message(
                        "agents.only-backups", agent=describe_agent(make_unnamed_ref(child_id))
                    )
                children |= self._trashed_children.get(parent_id, {})
            # A directory among the sessions is deleted only if the caller has named it, and so holds its lease.
            parent_ids = [id for id in children if id not in names and id not in self._index.directories]
            names |= {child_id: children[child_id] for child_id in parent_ids}

    def _list_recorded_children(self, session_id: str) -> list[str]:
        """Return the children that a log has retired or still lists. A row is no claim to a directory in the trash."""
        if session_id not in self._named_sessions or session_id not in self._index.directories:
            return []
        with suppress(CustodianError):  # the log is corrupt
            roster = self._index.get_roster(session_id)
            self._load_related_entries(id for id in roster.rows if id not in self._index.directories)
            return [*roster.tombstones, *(id for id in roster.rows if id not in self._trashed_directories)]
        return []

    def _load_related_entries(self, session_ids: Iterable[str]) -> None:
        names = [path.name for path in trash.get_index(self._home).find(session_ids)]
        new_entries = trash.read_entries(self._home, [name for name in names if name not in self._seen_entry_names])
        self._seen_entry_names.update(names)
        for entry in new_entries:
            if self._belongs_to_namesake(entry):
                self._content.namesake_entries.append(entry)
                continue
            self._related_entries.append(entry)
            for session_id, directory in entry.list_session_directories(self._home).items():
                self._trashed_directories.setdefault(session_id, []).append(directory)
            for agent in entry.agents:
                for member in (agent.ref, *agent.list_descendants()):
                    name = Message("agents.in-trash", agent=describe_agent(member))
                    self._trashed_children.setdefault(agent.parent_id, {})[member["id"]] = name

    def _belongs_to_namesake(self, entry: TrashEntry) -> bool:
        """Return whether `entry` came from an earlier or a later conversation with the same id as a target."""
        conversation_id = entry.conversation_id or ""
        if conversation_id not in self._creation_times:
            return False
        if directory := entry.list_session_directories(self._home).get(conversation_id):
            return not self._is_same_session(conversation_id, directory)
        earlier_times = [time for time in self._list_namesake_times(conversation_id) if time <= entry.created]
        return bool(earlier_times) and max(earlier_times) != self._creation_times[conversation_id]

    def _list_namesake_times(self, conversation_id: str) -> list[int]:
        """Return the creation time of every stored conversation that has this id."""
        if conversation_id not in self._namesake_times:
            entries = trash.find_entries(self._home, [conversation_id])
            trashed = [entry.list_session_directories(self._home).get(conversation_id) for entry in entries]
            directories = [*self._index.get_directories(conversation_id), *filter(None, trashed)]
            headers = filter(None, (try_read_directory_header(str(directory)) for directory in directories))
            self._namesake_times[conversation_id] = [header.created_at for header in headers]
        return self._namesake_times[conversation_id]

    def _is_same_session(self, session_id: str, directory: Path | str) -> bool:
        """Return False only if the header in `directory` shows that it holds another session with this id."""
        header = try_read_directory_header(str(directory)) if session_id in self._creation_times else None
        return header is None or header.created_at == self._creation_times[session_id]

    def _add_own_files(self) -> None:
        index, codec = self._index, PathCodec(self._home)
        session_ids = [id for id in self._content.names if id in self._named_sessions or id not in index.directories]
        self._content.own_paths = [
            codec.decode(item.origin) for item in trash.list_items_of_sessions(index, session_ids)
        ]

    def _add_parts_of_entries(self) -> None:
        content, purged_ids = self._content, self._content.names
        for entry in self._related_entries:
            agents = [agent for agent in entry.agents if agent.id not in purged_ids]
            items = [item for item in entry.items if item.session_id not in purged_ids]
            repaired = entry.repaired if entry.repaired and entry.repaired.session_id not in purged_ids else None
            is_rename_purged = entry.renamed and any(id in purged_ids for id in entry.renamed.list_session_ids())
            is_move_purged = entry.moved and entry.conversation_id in purged_ids
            is_unchanged = (agents, items, repaired) == (entry.agents, entry.items, entry.repaired)
            if is_unchanged and not (is_rename_purged or is_move_purged):
                continue
            directory = entry.get_directory(self._home)
            for session_id, path in entry.list_session_directories(self._home).items():
                if session_id in purged_ids:
                    content.session_directories.setdefault(session_id, path)
            if agents or items or repaired:
                paths = (directory / item.name for item in entry.list_items() if item.session_id in purged_ids)
                content.trash_paths += filter(os.path.lexists, paths)
                content.revised_entries.append(
                    msgspec.structs.replace(entry, agents=agents, items=items, repaired=repaired)
                )
            else:
                content.trash_paths.append(directory)


def _name_held_sessions(index: SessionIndex, entry: TrashEntry) -> dict[str, Message]:
    names = {agent["id"]: describe_agent(agent) for agent in entry.list_agents()}
    if entry.conversation_id:
        names[entry.conversation_id] = describe_conversation(entry.conversation_id, entry.title)
    session_ids = entry.list_session_directories(index.home)
    return {id: names.get(id) or describe_agent(make_unnamed_ref(id)) for id in session_ids}


def _select_events(directory: str, event_types: Collection[str]) -> Iterator[events.Json]:
    with suppress(OSError):
        if path := find_newest_log(directory):
            yield from LenientReader(path).select_events(event_types)


def _read_message_ids(directory: str) -> Iterator[str]:
    return (events.get_string(event, "data", "id") for event in _select_events(directory, [events.USER_MESSAGE]))


def _read_first_own_message_id(directory: str) -> str | None:
    """Return the id of the first message after the inherited events, or None if there is none."""
    message_id = None
    for event in _select_events(directory, [events.USER_MESSAGE, events.END_SEED]):
        if event["type"] == events.USER_MESSAGE:
            message_id = message_id or events.get_string(event, "data", "id")
        elif events.ends_inherited_history(event):
            message_id = None
    return message_id
