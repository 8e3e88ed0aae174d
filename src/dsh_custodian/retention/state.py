"""What automatic clean-up stores in `agent-manager/retention/`. All times are milliseconds since the epoch.

The files hold only hashes, entry names, numbers and codes, so they keep nothing of a purged session. A file that is
missing or invalid makes its count start again, which deletes later and never sooner.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_custodian.fs import documents
from dsh_custodian.home.layout import Home
from dsh_custodian.logs.events import Json
from dsh_custodian.state.paths import DAY_MS
from dsh_custodian.state.restore_log import hash_session_id
from dsh_custodian.state.trash import TrashEntry

_MAX_RUN_COUNT = 20
_ARCHIVE_FILE, _ARCHIVE_VERSION = "archived.json", 1
_HISTORY_FILE, _HISTORY_VERSION = "history.json", 1
_TRASH_FILE, _TRASH_VERSION = "trash-ages.json", 2
_OBSOLETE_CACHE_FILE = "memo.json"  # of release 0.2.0


class RunRecord(msgspec.Struct):
    batch: str  # of its trash entries
    time: int
    is_finished: bool = msgspec.field(name="finished", default=False)
    subagent_count: int = msgspec.field(name="subagents", default=0)  # moved to the trash
    conversation_count: int = msgspec.field(name="conversations", default=0)  # likewise
    entry_count: int = msgspec.field(name="entries", default=0)  # deleted permanently
    freed: int = 0
    failure_codes: list[str] = msgspec.field(name="failures", default=[])

    @property
    def has_changes(self) -> bool:
        return bool(self.subagent_count or self.conversation_count or self.entry_count)


class TrashClock(msgspec.Struct):
    """What the last run knew about the age of the trash."""

    last_run: int = msgspec.field(name="time")
    last_gap: int = 0  # the time of the last run that came more than a day after the one before it
    since: dict[str, int] = {}  # by entry: when it was put into the trash at the earliest
    marked: dict[str, int] = {}  # by entry: when a run first saw that it is due


class DueEntries(NamedTuple):
    entries: list[TrashEntry]  # to delete in this run
    clock: TrashClock  # to store for the next


class _History(msgspec.Struct):
    runs: list[RunRecord]


class _ArchiveTimes(msgspec.Struct):
    since: dict[str, int]  # by the hash of the session id


def read_runs(home: Home) -> list[RunRecord]:
    """Return the last runs, newest first."""
    history = documents.read_optional_document(_get_path(home, _HISTORY_FILE), _History, _HISTORY_VERSION)
    return history.runs if history else []


def record_run(home: Home, run: RunRecord) -> None:
    """Add or update a run. One that has finished without any change or failure is removed again."""
    earlier_runs = [other for other in read_runs(home) if other.batch != run.batch]
    if run.is_finished and earlier_runs and earlier_runs[0].is_finished and not earlier_runs[0].has_changes:
        del earlier_runs[0]  # a failure that repeats every few hours must not displace the runs that can be undone
    is_notable = not run.is_finished or run.has_changes or run.failure_codes
    runs = [run, *earlier_runs] if is_notable else earlier_runs
    documents.write_document(_get_path(home, _HISTORY_FILE), _HISTORY_VERSION, _History(runs[:_MAX_RUN_COUNT]))


def read_archive_times(home: Home, archived_ids: Collection[str], now_ms: int) -> dict[str, int]:
    """Return when each conversation was first seen archived. The host records no such time."""
    stored_times = _read_archive_times(home)
    return {id: min(stored_times.get(hash_session_id(id), now_ms), now_ms) for id in archived_ids}


def write_archive_times(home: Home, archive_times: dict[str, int]) -> None:
    """Store exactly these times, so that archiving a conversation again starts its count again."""
    times_by_hash = {hash_session_id(session_id): time_ms for session_id, time_ms in archive_times.items()}
    if times_by_hash != _read_archive_times(home):
        documents.write_document(_get_path(home, _ARCHIVE_FILE), _ARCHIVE_VERSION, _ArchiveTimes(times_by_hash))


def find_due_entries(home: Home, entries: Collection[TrashEntry], days: int, now_ms: int) -> DueEntries:
    """Return the entries that have been in the trash for `days` calendar days and may be deleted now.

    A clock that has jumped ahead looks like a long time without a run. A run after a gap of more than a day therefore
    only marks entries as due, and a run at least a day later deletes them.
    """
    previous = _read_trash_clock(home, entries, now_ms)
    has_gap = not 0 <= now_ms - previous.last_run <= DAY_MS
    clock = TrashClock(now_ms, now_ms if has_gap else min(previous.last_gap, now_ms))
    due_entries = []
    for entry in entries:
        # An entry that the last run did not see is younger than that run, whatever a wrong clock has written into it.
        since = previous.since.get(entry.name, max(entry.created, previous.last_run))
        clock.since[entry.name] = min(since, now_ms)
        if days and now_ms - since >= days * DAY_MS:
            clock.marked[entry.name] = min(previous.marked.get(entry.name, now_ms), now_ms)
            if now_ms - min(clock.marked[entry.name], clock.last_gap) >= DAY_MS:
                due_entries.append(entry)
    return DueEntries(due_entries, clock)


def has_trash_clock(home: Home) -> bool:
    return _get_path(home, _TRASH_FILE).exists()


def write_trash_clock(home: Home, clock: TrashClock) -> None:
    documents.write_document(_get_path(home, _TRASH_FILE), _TRASH_VERSION, clock)


def delete_obsolete_files(home: Home) -> None:
    """Delete the cache of release 0.2.0, which no purge updates. The next run tries again after a failure."""
    with suppress(OSError):
        _get_path(home, _OBSOLETE_CACHE_FILE).unlink()


def _read_trash_clock(home: Home, entries: Collection[TrashEntry], now_ms: int) -> TrashClock:
    creation_times = {entry.name: entry.created for entry in entries}

    def migrate_version_1(document: Json) -> Json:
        """Version 1 stored counted ages, which understate the calendar days. The entries have their own dates."""
        return document | {"since": {name: creation_times[name] for name in document["ages"] if name in creation_times}}

    path = _get_path(home, _TRASH_FILE)
    if clock := documents.read_optional_document(path, TrashClock, _TRASH_VERSION, {1: migrate_version_1}):
        return clock
    if has_trash_clock(home):
        return TrashClock(now_ms)
    return TrashClock(min(_read_last_change_time(home), now_ms), since=creation_times)


def _read_last_change_time(home: Home) -> int:
    """Return when this product last changed the home, which stands in for the last run before the first one."""
    times = [0]
    for directory in (home.state, home.trash, home.journals):
        with suppress(OSError):
            times.append(os.stat(directory).st_mtime_ns // 1_000_000)
    return max(times)


def _read_archive_times(home: Home) -> dict[str, int]:
    document = documents.read_optional_document(_get_path(home, _ARCHIVE_FILE), _ArchiveTimes, _ARCHIVE_VERSION)
    return document.since if document else {}


def _get_path(home: Home, file_name: str) -> Path:
    return home.state / "retention" / file_name
