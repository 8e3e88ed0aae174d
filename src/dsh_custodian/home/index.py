"""An operation's view of the sessions in a home: directories, tree, summaries and rosters."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.fs import files
from dsh_custodian.fs.trees import compute_size
from dsh_custodian.home.layout import SQLITE_DIRECTORY, Home, decode_session_id, encode_session_id
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.home.summary_cache import CacheKind, FilePrefix, SummaryCache
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError, attribute_corruption, make_damaged_log_error
from dsh_custodian.logs.events import CATALOG, CURRENT_FORMAT, Json
from dsh_custodian.logs.frames import LogFile
from dsh_custodian.logs.header import (
    Generation,
    Header,
    find_newest_log,
    list_generations,
    read_directory_header,
    require_supported_log,
    select_generations,
)
from dsh_custodian.logs.reader import LenientReader
from dsh_custodian.logs.rewrite import Scan, read_scan
from dsh_custodian.logs.roster import Record, Roster, derive_catalog_data, read_records
from dsh_custodian.logs.summary import LogSummary, SessionOverview, find_descriptor, read_summary, summarize_file
from dsh_custodian.messages import Message
from dsh_custodian.platform import filesystem

type HeaderCache = dict[str, Header]  # by directory

_HOST_DELETION_INFIX = "~deleting-"  # in the name of a directory that the host is deleting; no encoded id has it


SUMMARY = CacheKind("summary", LogSummary)
OVERVIEW = CacheKind("overview", SessionOverview)
_SCAN = CacheKind("scan", Scan)
_DESCRIPTOR: CacheKind[Any] = CacheKind("descriptor", object)
_OLD_RECORDS = CacheKind("old-records", list[Record])


def walk_descendants(root_id: str, get_child_ids: Callable[[str], Iterable[str]]) -> dict[str, str]:
    """Return the parent of each descendant of `root_id`, in depth-first order. Corrupt logs may form a cycle."""
    parent_ids: dict[str, str] = {}
    stack = [(root_id, iter(get_child_ids(root_id)))]
    while stack:
        parent_id, child_ids = stack[-1]
        child_id = next(child_ids, None)
        if child_id is None:
            stack.pop()
        elif child_id != root_id and child_id not in parent_ids:
            parent_ids[child_id] = parent_id
            stack.append((child_id, iter(get_child_ids(child_id))))
    return parent_ids


class SessionListing:
    """The session directories of every project at the time of its creation. Headers are read on demand."""

    def __init__(self, home: Home, header_cache: HeaderCache) -> None:
        self.directories: dict[str, str] = {}
        self.duplicate_directories: dict[str, list[str]] = {}  # of the ids that have a log in several projects
        self.project_errors: list[OSError] = []
        self.header_errors: dict[str, CustodianError] = {}
        self._linked_session_ids: set[str] = set()  # links are never followed
        self._has_project = False
        self._has_linked_project = False
        self._shared_headers = header_cache
        self._own_headers: HeaderCache = {}
        self._children: dict[str, list[str]] | None = None
        for project in _list_projects(home):
            try:
                self._add_project(project)
            except NotADirectoryError:
                continue
            except OSError as error:
                self.project_errors.append(error)

    @property
    def children(self) -> dict[str, list[str]]:
        """The ids of each session's children according to their headers, whether or not its catalog lists them."""
        if self._children is None:
            children: dict[str, list[str]] = {}
            for session_id in self.directories:
                if parent_id := self.get_parent_id(session_id):
                    children.setdefault(parent_id, []).append(session_id)
            self._children = children
        return self._children

    def get_header(self, session_id: str) -> Header | None:
        directory = self.directories.get(session_id)
        if directory is None or session_id in self.header_errors:
            return None
        if header := self._shared_headers.get(directory) or self._own_headers.get(directory):
            return header
        try:
            header = read_directory_header(directory)
        except CorruptLogError as error:
            self.header_errors[session_id] = make_damaged_log_error(session_id, error.text)
        except OSError as error:
            self.header_errors[session_id] = convert_error(error)
        if header:
            # An upgrade or a repair may replace any other header, so those do not outlive this listing.
            is_final = header.version == CURRENT_FORMAT and header.id == session_id
            (self._shared_headers if is_final else self._own_headers)[directory] = header
        return header

    def get_parent_id(self, session_id: str) -> str | None:
        """Return the parent that the header names. A user's renamed copy of a directory belongs to no parent."""
        header = self.get_header(session_id)
        return header.parent_id if header and header.id == session_id else None

    def get_descendant_ids(self, session_id: str) -> list[str]:
        return list(walk_descendants(session_id, lambda parent_id: self.children.get(parent_id, ())))

    def is_provably_absent(self, session_id: str) -> bool:
        """Return whether the session cannot be behind a link, in an unreadable project, or on an unmounted root."""
        if not self._has_project or self.project_errors or self._has_linked_project:
            return False
        return session_id not in self.directories and session_id not in self._linked_session_ids

    def update_session(self, session_id: str, directory: str) -> None:
        """Read one session again, after `directory` was moved or its log was replaced."""
        candidates = {directory, *self.duplicate_directories.pop(session_id, [])}
        old_parent_id = self.get_parent_id(session_id)
        if old_parent_id and session_id in self.children.get(old_parent_id, []):
            self.children[old_parent_id].remove(session_id)
            if not self.children[old_parent_id]:
                del self.children[old_parent_id]
        children = self.children
        if session_id in self.directories:
            candidates.add(self.directories.pop(session_id))
        self.header_errors.pop(session_id, None)
        for candidate in sorted(candidates):
            self._shared_headers.pop(candidate, None)
            self._own_headers.pop(candidate, None)
            if os.path.isdir(candidate):
                self._add_session(session_id, candidate)
        if parent_id := self.get_parent_id(session_id):
            children.setdefault(parent_id, []).append(session_id)

    def _add_project(self, project: str) -> None:
        if filesystem.is_link(os.lstat(project)):
            self._has_linked_project = True
            return
        with os.scandir(project) as entries:
            self._has_project = True
            for entry in entries:
                session_id = decode_session_id(entry.name)
                if filesystem.is_link_entry(entry):
                    self._linked_session_ids.add(session_id)
                elif (
                    entry.is_dir() and entry.name != files.TRANSIT_DIRECTORY and _HOST_DELETION_INFIX not in entry.name
                ):
                    self._add_session(session_id, entry.path)

    def _add_session(self, session_id: str, directory: str) -> None:
        if session_id not in self.directories:
            self.directories[session_id] = directory
            return
        candidates = [*self.duplicate_directories.get(session_id, [self.directories[session_id]]), directory]
        with_log = sorted(candidate for candidate in candidates if list_generations(candidate))
        if with_log:
            self.directories[session_id] = with_log[0]
        if len(with_log) > 1:
            self.duplicate_directories[session_id] = with_log


class BatchListing:
    """Reuses one listing for a batch over many conversations, which would be quadratic with a listing for each.

    It must never miss a child that was just spawned, in any project. Only a resident session can spawn, and that
    appends to its log. The listing is therefore still valid for a conversation if none of its sessions is resident
    and each of their logs is unchanged since before the listing was made. Otherwise the root is listed again.
    """

    def __init__(self, home: Home, header_cache: HeaderCache) -> None:
        self._home = home
        self._header_cache = header_cache
        self._first_conversation_id: str | None = None
        self._listing: SessionListing | None = None
        self._versions: dict[str, int | None] = {}  # by directory
        self.trusted_absent_ids: set[str] = set()  # not searched for in every project if the listing lacks them

    def create_listing(self) -> SessionListing:
        return SessionListing(self._home, self._header_cache)

    def invalidate_header(self, directory: str) -> None:
        self._header_cache.pop(directory, None)

    def get_listing(self, conversation_id: str, resident_ids: Collection[str]) -> SessionListing:
        """Return a listing that is current for this conversation and its descendants."""
        self._first_conversation_id = self._first_conversation_id or conversation_id
        if self._listing is None and conversation_id == self._first_conversation_id:
            return self.create_listing()  # most operations concern only one conversation
        listing = self._listing or self.create_listing()
        subtree_ids = [conversation_id, *listing.get_descendant_ids(conversation_id)]
        if not any(session_id in resident_ids for session_id in subtree_ids):
            if listing is self._listing and self._is_unchanged(listing, subtree_ids):
                return listing
            self._versions = {directory: _read_version(directory) for directory in listing.directories.values()}
        self._listing = self.create_listing()
        return self._listing

    def record_change(self, listing: SessionListing, changed_sessions: Iterable[tuple[str, str]]) -> None:
        """Update the listing for sessions (id and directory) that we have changed and still hold the leases of."""
        if listing is not self._listing:
            return
        for session_id, directory in changed_sessions:
            listing.update_session(session_id, directory)
            self._versions[directory] = _read_version(directory)

    def _is_unchanged(self, listing: SessionListing, subtree_ids: list[str]) -> bool:
        for session_id in (*subtree_ids, *filter(None, [listing.get_parent_id(subtree_ids[0])])):
            if directory := listing.directories.get(session_id):
                version = _read_version(directory)
                if version is None or version != self._versions.get(directory):
                    return False
            elif session_id not in self.trusted_absent_ids and self._has_directory(session_id):
                return False
        return True

    def _has_directory(self, session_id: str) -> bool:
        name = encode_session_id(session_id)
        return any(os.path.lexists(os.path.join(project, name)) for project in _list_projects(self._home))


def _list_projects(home: Home) -> list[str]:
    paths = (os.path.join(home.sessions, name) for name in files.list_names(home.sessions) if name != SQLITE_DIRECTORY)
    return [filesystem.to_extended_path_if_long(path) for path in paths]


def _read_version(directory: str) -> int | None:
    """Return a number that changes with any log in `directory`, or None if that is missing or unreadable."""
    try:
        fingerprints = tuple(files.read_fingerprint(log.path) for log in list_generations(directory))
    except OSError:
        return None
    return hash(fingerprints) if fingerprints or os.path.isdir(directory) else None


class DirectoryContent(msgspec.Struct, frozen=True):
    file_names: list[str]
    newest_log: str | None


class SessionIndex:
    """A snapshot of the sessions. Each fact is read on first use, and then stays as it was."""

    def __init__(
        self,
        home: Home,
        cache: SummaryCache | None = None,
        batch_listing: BatchListing | None = None,
        listing: SessionListing | None = None,
        *,
        verify_cache: bool = False,
    ) -> None:
        """With `verify_cache`, a cached value is used only after its log's checksum has been compared."""
        if not home.root.is_dir():
            raise CustodianError("no-home", "home.no-home", root=home.root)
        self.home = home
        self.cache = cache or SummaryCache(home)
        self.projections = ProjectionCache(home)
        self._batch_listing = batch_listing or BatchListing(home, {})
        self._lazy_listing = listing
        self._verify_cache = verify_cache
        self._directory_contents: dict[str, DirectoryContent] = {}
        self._summaries: dict[str, LogSummary] = {}
        self._conversation_ids: dict[str, str] = {}
        self._scans: dict[str, Scan] = {}
        self._rosters: dict[str, Roster] = {}

    def refresh(self, *, verify_cache: bool = True) -> "SessionIndex":
        """Return a new snapshot of the whole home."""
        return SessionIndex(self.home, self.cache, self._batch_listing, verify_cache=verify_cache)

    def refresh_conversation(
        self, conversation_id: str, resident_ids: Collection[str], *, verify_cache: bool = True
    ) -> "SessionIndex":
        """Return a new snapshot of one conversation, cheap enough to take for each of thousands.

        What it says about other conversations may be as old as the operation.
        """
        listing = self._batch_listing.get_listing(conversation_id, resident_ids)
        return SessionIndex(self.home, self.cache, self._batch_listing, listing, verify_cache=verify_cache)

    def trust_absence(self, conversation_id: str) -> None:
        """Let `refresh_conversation` rely on the operation's listing for a deleted conversation that is being restored.

        Searching every project for each would be quadratic. A restore deletes nothing, and checks its own target paths.
        """
        self._batch_listing.trusted_absent_ids.add(conversation_id)

    def record_change(self, changed_sessions: Iterable[tuple[str, Path]]) -> None:
        """Tell `refresh_conversation` of sessions that we have changed and still hold the leases of."""
        changed = [(session_id, os.fspath(directory)) for session_id, directory in changed_sessions]
        self._batch_listing.record_change(self._listing, changed)

    @property
    def _listing(self) -> SessionListing:
        if self._lazy_listing is None:
            self._lazy_listing = self._batch_listing.create_listing()
        return self._lazy_listing

    @property
    def directories(self) -> dict[str, str]:
        """The directory of each session."""
        return self._listing.directories

    @property
    def duplicate_directories(self) -> dict[str, list[str]]:
        """All directories of each session that has a log in several projects."""
        return self._listing.duplicate_directories

    @property
    def project_errors(self) -> list[OSError]:
        """The errors of the project directories that could not be listed."""
        return self._listing.project_errors

    @property
    def header_errors(self) -> dict[str, CustodianError]:
        """The errors of the headers that were requested and could not be read."""
        return self._listing.header_errors

    @property
    def children(self) -> dict[str, list[str]]:
        """The ids of each session's children according to their headers, whether or not its catalog lists them."""
        return self._listing.children

    def require_all_readable(self) -> None:
        """Raise if a project could not be listed, since a session that a change must include could be in it."""
        if self.project_errors:
            raise self.project_errors[0]

    def is_provably_absent(self, session_id: str) -> bool:
        return self._listing.is_provably_absent(session_id)

    def get_header(self, session_id: str) -> Header | None:
        return self._listing.get_header(session_id)

    def get_parent_id(self, session_id: str) -> str | None:
        return self._listing.get_parent_id(session_id)

    def get_descendant_ids(self, session_id: str) -> list[str]:
        """Return the descendants that headers name, each after its parent."""
        return self._listing.get_descendant_ids(session_id)

    def get_subtree_ids(self, session_id: str) -> list[str]:
        return [session_id, *self.get_descendant_ids(session_id)]

    def get_lineage(self, session_id: str) -> list[str]:
        """Return the ids from the conversation down to `session_id`, as far as their directories exist."""
        ancestors = {session_id: None}
        parent_id = self.get_parent_id(session_id)
        while parent_id in self.directories and parent_id not in ancestors:
            ancestors[parent_id] = None
            parent_id = self.get_parent_id(parent_id)
        return list(reversed(ancestors))

    def get_conversation_id(self, session_id: str) -> str:
        """Return the topmost ancestor of `session_id` that has a directory, or `session_id` itself."""
        path: dict[str, None] = {}
        current_id = session_id
        while current_id not in self._conversation_ids:
            path[current_id] = None
            parent_id = self.get_parent_id(current_id)
            if parent_id is None or parent_id not in self.directories or parent_id in path:
                self._conversation_ids[current_id] = current_id
            else:
                current_id = parent_id
        self._conversation_ids |= dict.fromkeys(path, self._conversation_ids[current_id])
        return self._conversation_ids[session_id]

    def list_conversation_ids(self) -> list[str]:
        """Return the sessions without a parent, and those whose header is unreadable, which may be conversations."""
        headers = {session_id: self.get_header(session_id) for session_id in self.directories}
        return [
            session_id
            for session_id, header in headers.items()
            if session_id in self.header_errors or (header and not header.parent_id)
        ]

    def get_directories(self, session_id: str) -> list[str]:
        """Return the directories of a session: one, unless the session is missing or duplicated."""
        if session_id in self.duplicate_directories:
            return self.duplicate_directories[session_id]
        return [self.directories[session_id]] if session_id in self.directories else []

    def require_directory(self, session_id: str) -> str:
        """Return the directory of a session that must have exactly one."""
        if session_id in self.duplicate_directories:
            raise make_damaged_log_error(session_id, Message("corruption.two-projects"))
        return self.directories[session_id]

    def require_log(self, session_id: str) -> Generation:
        """Return the log that the host uses, in the current format or an older one."""
        with attribute_corruption(session_id):
            return require_supported_log(session_id, self.require_directory(session_id))

    def require_current_log(self, session_id: str) -> str:
        """Return the path of a log that may be rewritten, which must be in the current format."""
        version, path = self.require_log(session_id)
        if version < CURRENT_FORMAT:
            raise CustodianError("old-format", "home.old-format", session=session_id, version=version)
        return path

    def get_summary(self, session_id: str) -> LogSummary:
        """Return the summary of the session's newest log, which is empty if there is none."""
        if session_id not in self._summaries:
            directory = self.directories.get(session_id)
            self._summaries[session_id] = self.read_summary(directory) if directory else LogSummary()
        return self._summaries[session_id]

    def prefetch_summaries(self, session_ids: Iterable[str]) -> None:
        """Prepare `get_summary` for many sessions. The logs that have never been read are read on several cores."""
        paths: list[str] = []
        for session_id in session_ids:
            if session_id not in self._summaries and (directory := self.directories.get(session_id)):
                with suppress(OSError):  # `read_summary` handles it
                    paths += filter(None, [self.get_directory_content(directory).newest_log])
        if len(uncached_paths := self.cache.prefetch(SUMMARY, paths)) > 1:
            from dsh_custodian.logs.process_pool import LogJob, ProcessPool  # slow to import

            jobs = [LogJob(path, compute_size(path)) for path in uncached_paths]
            with ProcessPool(summarize_file, jobs) as pool:
                for path in uncached_paths:
                    if result := pool.take_result(path):
                        self.cache.put(SUMMARY, path, *result)

    def get_directory_content(self, directory: str) -> DirectoryContent:
        """Return what a session directory held when this snapshot first asked. Raises `OSError`."""
        if directory not in self._directory_contents:
            file_names = os.listdir(directory)
            generations = select_generations(directory, file_names)
            newest_log = generations[0].path if generations else None
            self._directory_contents[directory] = DirectoryContent(file_names, newest_log)
        return self._directory_contents[directory]

    def read_summary(self, directory: str) -> LogSummary:
        """Return the summary of the newest log in any session directory, also one in the trash."""
        path = None
        try:
            path = self.get_directory_content(directory).newest_log
            return self.cache.read(SUMMARY, path, read_summary, verify=self._verify_cache) if path else LogSummary()
        except OSError:
            with suppress(OSError):  # a log that cannot be opened has only its file time
                return LogSummary(last_activity=os.stat(path or directory).st_mtime_ns // 1_000_000)
        return LogSummary()

    def get_last_activity(self, session_ids: Iterable[str]) -> int:
        """Return the time of the last event in any of `session_ids` in milliseconds, or 0 if none has a log."""
        return max((self.get_summary(session_id).last_activity for session_id in session_ids), default=0)

    def is_blank(self, session_id: str) -> bool:
        """Return whether the session has neither a prompt nor an agent. The host hides such a conversation."""
        return session_id not in self.children and self.get_summary(session_id).is_blank

    def get_title(self, session_id: str) -> str:
        """Return the title in the log, else the one that the host has cached, else ""."""
        return self.get_summary(session_id).title or self.projections.read_title(session_id)

    def read_descriptor(self, session_id: str) -> Json | None:
        with suppress(KeyError, OSError):
            if path := find_newest_log(self.directories[session_id]):
                descriptor: Json | None = self.cache.read(_DESCRIPTOR, path, find_descriptor, verify=self._verify_cache)
                return descriptor
        return None

    def get_scan(self, session_id: str) -> Scan:
        """Return the scan of a log in the current format. A change is staged from the scan that it was planned on."""
        if session_id not in self._scans:
            path = self.require_current_log(session_id)
            with attribute_corruption(session_id):
                fingerprint = files.get_fingerprint(os.stat(path))
                scan = self.cache.read(_SCAN, path, read_scan, verify=self._verify_cache)
            # The file may have been copied or moved since it was scanned, without a change to its content.
            is_same_size = scan.fingerprint.size == fingerprint.size
            self._scans[session_id] = scan._replace(path=path, fingerprint=fingerprint) if is_same_size else scan
        return self._scans[session_id]

    def get_roster(self, session_id: str) -> Roster:
        """Return the roster of a session. For an old format it is what an upgrade would produce, and read-only."""
        if session_id not in self._rosters:
            version, path = self.require_log(session_id)
            with attribute_corruption(session_id):
                if version == CURRENT_FORMAT:
                    self._rosters[session_id] = Roster(session_id, self.get_scan(session_id).records)
                else:
                    self._rosters[session_id] = self._derive_old_roster(session_id, path)
        return self._rosters[session_id]

    def adopt_roster(self, roster: Roster) -> Roster:
        """Use `roster`, which the caller has read, and forget all others, for a caller that reads every log in turn."""
        self._rosters = {roster.session_id: roster}
        return roster

    def invalidate_header(self, directory: str) -> None:
        """Make later snapshots, also those of other operations, read the header in `directory` again."""
        self._batch_listing.invalidate_header(directory)

    def invalidate_roster(self, session_id: str) -> None:
        """Make the next `get_roster` and `get_scan` read the log as it is then."""
        self._scans.pop(session_id, None)
        self._rosters.pop(session_id, None)
        self._summaries.pop(session_id, None)
        self._directory_contents.pop(self.directories.get(session_id, ""), None)

    def record_rewrite(self, session_id: str, old_scan: Scan, new_scan: Scan) -> None:
        """Keep what is cached about a log whose roster records we have replaced, so that it is not decoded again."""
        path, end = old_scan.path, new_scan.end
        prefixes = FilePrefix(old_scan.end.offset, old_scan.checksum), FilePrefix(end.offset, new_scan.checksum)
        self.cache.carry_over(_SCAN, path, *prefixes, lambda _: new_scan)
        self.cache.carry_over(SUMMARY, path, *prefixes, lambda summary: replace(summary, end=end))
        self.cache.carry_over(OVERVIEW, path, *prefixes, lambda overview: replace(overview, end=end))
        self.invalidate_roster(session_id)

    def read_child_facts(self, session_id: str) -> list[Json]:
        """Return what the host's migration of an old log takes from each child's log, oldest child first."""
        facts = []
        for child_id in self.children.get(session_id, ()):
            if header := self.get_header(child_id):
                descriptor = _select_migratable_fields(self.read_descriptor(child_id) or {})
                fact = {"childId": child_id, "childCreatedAt": header.created_at}
                facts.append(fact | {"descriptorCount": 1 if descriptor else 0, "descriptor": descriptor})
        return sorted(facts, key=lambda fact: (fact["childCreatedAt"], fact["childId"]))

    def _derive_old_roster(self, session_id: str, path: str) -> Roster:
        """Return the stored roster plus a catalog row for each child, since an old log need not list its children."""
        records = self.cache.read(_OLD_RECORDS, path, _read_old_records, verify=self._verify_cache)
        stored_rows = Roster(session_id, records).rows
        for fact in self.read_child_facts(session_id):
            row = stored_rows.get(fact["childId"])
            if row is None or all(record.event["type"] != CATALOG for record in row.records):
                event = {"type": CATALOG, "seq": -1, "time": fact["childCreatedAt"], "data": derive_catalog_data(fact)}
                records.append(Record(event, events.encode_event(event)))
        return Roster(session_id, records)


def _read_old_records(log: LogFile, _earlier: list[Record] | None) -> list[Record]:
    reader = LenientReader(log)
    records = read_records(reader)
    if reader.error:
        raise reader.error
    return records


def _select_migratable_fields(descriptor: Json) -> Json | None:
    """Return the fields of a descriptor that the host's migration reads, or None if it would reject them."""
    version, provider, label = descriptor.get("version"), descriptor.get("provider"), descriptor.get("label")
    mode = "continuable" if version == 1 else descriptor.get("mode")
    if version not in (1, 2, 3) or mode not in ("continuable", "one-shot") or not isinstance(provider, str):
        return None
    fields = {"version": version, "provider": provider, "mode": mode}
    if mode == "continuable" or "label" in descriptor:
        return fields | {"label": label} if isinstance(label, str) else None
    return fields
