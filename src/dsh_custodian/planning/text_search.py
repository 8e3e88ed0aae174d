"""Finding the files that hold a text, and the conversation and agent that each belongs to.

That covers all that the host and we store in a home, and the host's temporary output.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.fs.documents import MAX_DOCUMENT_BYTES
from dsh_custodian.fs.trees import walk_files
from dsh_custodian.home import attachments, roots, temporary_output
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home, decode_session_id
from dsh_custodian.logs.frames import MAGIC, CompressedLogFile
from dsh_custodian.logs.header import find_newest_log, parse_log_version, try_read_directory_header
from dsh_custodian.logs.process_pool import LogJob, ProcessPool
from dsh_custodian.logs.reader import LOG_START
from dsh_custodian.logs.redaction import LogMatches, MatchCounts, ValueRedactor, find_log_matches, search_log
from dsh_custodian.logs.text_pattern import MIN_FRAGMENT_LENGTH, TextPattern
from dsh_custodian.messages import Message
from dsh_custodian.planning.names import describe_agent, describe_conversation
from dsh_custodian.planning.session_locator import SessionLocator
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, trash
from dsh_custodian.state.reference_scanner import list_temp_directories
from dsh_custodian.state.trash import make_unnamed_ref
from dsh_custodian.transaction.context import Context

_CHUNK_BYTES = 1 << 20
_OVERLAP_BYTES = 128 << 10  # more than the longest text with every character escaped
_SPILL_LINE_BREAK = b'"\n"'  # the spill of an @ mention has one JSON string of 64 characters on each line

MAX_TEXT_LENGTH = 8192  # a private key in PEM format has up to 3,300 characters

Area = Literal[
    "log",
    "old-log",
    "trash",
    "backup",
    "cache",
    "reminder",
    "upload",
    "temporary-output",
    "search-index",
    "other-profile",
    "other",
]

_MASK = "********"  # not the replacement, which would suggest that a title is already redacted
_UNMASKED_KEYS = frozenset({"key", "code", "session", "conversation", "entry", "area", "kinds"})


class FoundFile(NamedTuple):
    path: Path
    matches: LogMatches
    is_document: bool = False  # it is valid JSON that the host or we store

    @property
    def io_path(self) -> Path:
        """`path` in the form that Windows needs to open it."""
        return Path(filesystem.to_extended_path_if_long(str(self.path)))

    @property
    def counts(self) -> MatchCounts:
        return self.matches.counts


class TextSearch:
    """One operation keeps one search, which reads no unchanged file twice."""

    def __init__(self, context: Context, pattern: TextPattern, *, collect_edits: bool = False) -> None:
        self.pattern = pattern
        self.unread: dict[str, Message] = {}  # by path: why it was not searched completely
        self._context = context
        self._home = context.home
        self._search_log = partial(search_log, pattern=pattern, collect_edits=collect_edits)
        self._results: dict[str, FoundFile | None] = {}  # by path
        self._fingerprints: dict[str, files.Fingerprint] = {}  # that each file had before it was searched

    @property
    def file_count(self) -> int:
        return len(self._results)

    def search_home(self) -> list[FoundFile]:
        """Return the matching files of the home and of the temporary directories, and report the progress."""
        home = self._home
        if database := roots.find_sqlite_back_end(home):
            self._record_unread(database, Message("search.unread-database"))
        for root in roots.list_inaccessible_roots(home):
            if root != str(home.sessions):  # a new home has no sessions yet
                self._record_unread(root, Message("search.unread-root"))
        found = self.search_paths(_list_home_locations(home), report_progress=True)
        # A log shows where its host kept temporary output, also if that host never ran the plugin.
        logs = [one.path for one in found if is_log_path(one.path)]
        temp_directories = list_temp_directories(home, self._context.reference_scanner.scan_paths(logs).temporary_paths)
        return found + self.search_paths(temporary_output.list_output_roots(temp_directories), report_progress=True)

    def search_paths(self, locations: Iterable[Path | str], *, report_progress: bool = False) -> list[FoundFile]:
        """Return the matching files at or below `locations`, as they are now."""
        stored_files = dict(self._walk_locations(locations))
        fingerprints = {path: files.get_fingerprint(stored_files[path]) for path in sorted(stored_files)}
        new_paths = [path for path in fingerprints if self._fingerprints.get(path) != fingerprints[path]]
        jobs = [LogJob(path, fingerprints[path].size) for path in new_paths if is_log_path(path)]
        with ProcessPool(self._search_log, jobs) as pool:
            for done_count, path in enumerate(new_paths):
                if report_progress:
                    self._context.progress(done_count, len(new_paths))
                self._results[path] = self._search_file(path, pool.take_result(path))
                self._fingerprints[path] = fingerprints[path]
        return [found for path in fingerprints if (found := self._results[path])]

    def _walk_locations(self, locations: Iterable[Path | str]) -> Iterator[tuple[str, os.stat_result]]:
        errors: list[OSError] = []
        excluded_paths = set(map(filesystem.to_extended_path, _list_image_directories(self._home)))
        for location in locations:
            root = filesystem.to_extended_path(str(location))
            for path, status in walk_files(root, errors, excluded_paths, follow_root_link=True):
                if filesystem.is_link(status):
                    self._record_unread(path, Message("search.unread-link"))
                elif status.st_size and not path.endswith(".lock"):  # on Windows a locked file cannot be read
                    yield filesystem.strip_extended_prefix(path), status
        for error in errors:
            self._record_unread(error.filename, error.strerror)

    def _search_file(self, path: str, pooled_matches: LogMatches | None) -> FoundFile | None:
        try:
            if is_log_path(path):
                found = FoundFile(Path(path), pooled_matches or self._search_log(path))
            else:
                with open(filesystem.to_extended_path_if_long(path), "rb", buffering=0) as file:
                    found = self._search_other_file(Path(path), file)
        except FileNotFoundError:
            return None  # a running host has just deleted it
        except OSError as error:
            self._record_unread(path, error.strerror)
            return None
        if found.matches.error:
            self._record_unread(path, found.matches.error.text)
        return found if found.counts.by_kind or found.counts.is_key else None

    def _search_other_file(self, path: Path, file: BinaryIO) -> FoundFile:
        """Search a file without the name of a log: as compressed lines, a stored JSON document, or plain text."""
        if file.read(len(MAGIC)) == MAGIC:  # such as the temporary file of a migration
            return FoundFile(path, find_log_matches(CompressedLogFile(file), self.pattern, collect_edits=False))
        file.seek(0)
        counts, size = _count_text_matches(file, self.pattern), file.tell()
        if counts.by_kind and size <= MAX_DOCUMENT_BYTES and self._is_stored_document(path):
            file.seek(0)
            redactor = ValueRedactor(self.pattern)
            with suppress(ValueError, RecursionError):
                redactor.redact_value(json.loads(file.read()))
                return FoundFile(path, LogMatches(redactor.counts, [], LOG_START, size, None), is_document=True)
        return FoundFile(path, LogMatches(counts, [], LOG_START, size, None))

    def _is_stored_document(self, path: Path) -> bool:
        return path.suffix == ".json" and any(map(path.is_relative_to, (self._home.storages, self._home.state)))

    def _record_unread(self, path: Path | str, cause: Message | str | None) -> None:
        plain_path = filesystem.strip_extended_prefix(str(path))
        self.unread[plain_path] = Message("search.unread", path=plain_path, cause=cause)


def is_log_path(path: Path | str) -> bool:
    return parse_log_version(os.path.basename(path)) is not None


def _count_text_matches(file: BinaryIO, pattern: TextPattern) -> MatchCounts:
    counts, overlap = MatchCounts(), b""
    while chunk := file.read(_CHUNK_BYTES):
        # Without its zero bytes, ASCII in UTF-16 is found too. PowerShell writes such files.
        data = overlap + chunk.replace(_SPILL_LINE_BREAK, b"").replace(b"\0", b"")
        if pattern.may_occur_in(data):
            counted_length = len(overlap.decode(errors="replace"))
            matches = pattern.find_matches(data.decode(errors="replace"))
            counts.add_matches("other", (match for match in matches if match.end > counted_length))
        overlap = data[-_OVERLAP_BYTES:]
    return counts


def _list_home_locations(home: Home) -> list[Path]:
    """Return the directories with stored text, and the files directly in the home. Installed programs are left out."""
    directories = [home.state, home.trash, home.backups, home.storages, home.attachments]
    directories += [home.root / "cache", home.root / "logs"]
    own_files = [path for name in files.list_names(home.root) if (path := home.root / name).is_file()]
    return [home.sessions, *roots.list_other_roots(home), *directories, *own_files]


def _list_image_directories(home: Home) -> Collection[str]:
    return {str(attachments.get_image_directory(home)), str(home.root / "cache" / "attachments")}


class TextLocation(NamedTuple):
    area: Area
    session_id: str | None = None
    entry_name: str | None = None  # of the trash entry that holds the file


class Owner(NamedTuple):
    """The conversation, and the agent in it, to which a file belongs."""

    conversation_id: str
    title: str
    description: Message


def parse_searched_text(text: str) -> str:
    """Return `text` without what a clipboard or a file adds: outer whitespace, a byte-order mark, carriage returns."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").strip()
    if not text:
        raise CustodianError("bad-request", "search.bad-request.empty")
    if len(text) > MAX_TEXT_LENGTH:
        raise CustodianError("bad-request", "search.bad-request.too-long", limit=MAX_TEXT_LENGTH)
    return text


def mask_text[Value](value: Value, text: str) -> Value:
    """Return a result or a message without `text` and its fragments, which titles, labels and file names can hold.

    A text that is too short to be redacted is not masked, since that would make most titles unreadable.
    """
    pattern = TextPattern(text, match_fragments=True)

    def mask_value(value: Any) -> Any:
        if isinstance(value, Message):
            return Message(value.key, **{name: mask_value(parameter) for name, parameter in value.params.items()})
        if isinstance(value, dict):
            return {key: member if key in _UNMASKED_KEYS else mask_value(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(mask_value, value))
        return pattern.replace_matches(str(value), _MASK) if isinstance(value, str | Path) else value

    return mask_value(value) if len(text) >= MIN_FRAGMENT_LENGTH else value


class TextLocator:
    """Describes the files of one search. It reads the names of each conversation once."""

    def __init__(self, index: SessionIndex) -> None:
        self._index = index
        self._home = index.home
        self._locators: dict[str, SessionLocator] = {}

    def locate_file(self, path: Path) -> TextLocation:
        home = self._home
        if names := _list_names_below(path, home.sessions):
            return _locate_session_file(path, names)
        if names := _list_names_below(path, home.trash):
            return TextLocation("trash", self._find_trashed_session(names), names[0])
        if names := _list_names_below(path, home.backups):
            return TextLocation("backup", decode_session_id(names[1]) if len(names) > 2 else None)
        if path.parent == home.projection_cache:
            return TextLocation("cache", path.name.partition(".")[0])
        if path.is_relative_to(home.root / "cache" / "session-search") or path.name.startswith("search.sqlite"):
            return TextLocation("search-index")
        if path == self._index.projections.legacy_path or path.parent == home.summary_cache.parent:
            return TextLocation("cache")
        if path == home.storages / "schedule.json":
            return TextLocation("reminder")
        if path.is_relative_to(home.attachments):
            return TextLocation("upload")
        if any(map(path.is_relative_to, self.other_roots)):
            return TextLocation("other-profile")
        if temporary_output.is_below_root(path):
            return TextLocation("temporary-output", self._spill_owners.get(path.parent.name))
        return TextLocation("other")

    def find_owner(self, location: TextLocation) -> Owner | None:
        """Return the owner of a file at `location`, or None if it is shared or its owner is unknown."""
        entries = trash.read_entries(self._home, [location.entry_name] if location.entry_name else [])
        session_id = location.session_id or next((entry.conversation_id for entry in entries), None)
        if not session_id:
            return None
        if session_id not in self._index.directories and not entries:
            entries = trash.find_entries(self._home, [session_id])
        ancestor_id = next((entry.conversation_id for entry in entries), None) or self._find_ancestor(session_id)
        conversation_id = self._index.get_conversation_id(ancestor_id)
        title = self._index.get_title(conversation_id) or next((entry.title for entry in entries), "")
        description = describe_conversation(conversation_id, title)
        if session_id != conversation_id:
            agent = self._describe_agent(conversation_id, session_id)
            description = Message("agents.entry-from", title=agent, conversation=description)
        return Owner(conversation_id, title, description)

    @cached_property
    def other_roots(self) -> list[Path]:
        return roots.list_other_roots(self._home)

    @cached_property
    def _spill_owners(self) -> dict[str, str]:
        return {temporary_output.get_spill_directory_name(id): id for id in self._index.directories}

    def _find_trashed_session(self, names: tuple[str, ...]) -> str | None:
        """Return the session of the file with these `names` below the trash. A manifest has none."""
        items = (item for entry in trash.read_entries(self._home, names[:1]) for item in entry.list_items())
        session_id = next((item.session_id for item in items if (item.name,) == names[1:2]), None)
        return session_id or (decode_session_id(names[1]) if len(names) > 2 else None)

    def _find_ancestor(self, session_id: str) -> str:
        """Return `session_id`, or its parent if only a backup of it remains."""
        copies = [] if session_id in self._index.directories else backups.find_copies(self._home, session_id)
        headers = filter(None, (try_read_directory_header(str(copy)) for copy in copies))
        return next((header.parent_id for header in headers), None) or session_id

    def _describe_agent(self, conversation_id: str, session_id: str) -> Message:
        with suppress(CustodianError, OSError):  # a name is not worth failing for
            if conversation_id not in self._locators:
                self._locators[conversation_id] = SessionLocator(self._index, conversation_id, include_trash=True)
            locator = self._locators[conversation_id]
            if session := locator.sessions.get(session_id):
                return describe_agent(locator.get_ref(session))
        return describe_agent(make_unnamed_ref(session_id))


def _locate_session_file(path: Path, names: tuple[str, ...]) -> TextLocation:
    session_id = decode_session_id(names[1]) if len(names) > 2 else None
    if len(names) != 3 or not is_log_path(path):
        return TextLocation("other", session_id)
    newest_log = find_newest_log(filesystem.to_extended_path_if_long(str(path.parent))) or ""
    return TextLocation("log" if Path(newest_log).name == path.name else "old-log", session_id)


def _list_names_below(path: Path, directory: Path) -> tuple[str, ...]:
    return path.relative_to(directory).parts if path.is_relative_to(directory) else ()
