"""Deciding whether a backup or an old generation of a log is redundant.

A copy is redundant only if its replacement exists, is valid, and contains every event of the copy.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dsh_custodian.fs import files
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home, decode_session_id
from dsh_custodian.home.summary_cache import CacheKind
from dsh_custodian.logs.containment import contains_all_events
from dsh_custodian.logs.header import find_newest_log, list_generations
from dsh_custodian.logs.validator import LogStatus, validate_log
from dsh_custodian.state import backups, journal, trash
from dsh_custodian.state.paths import DAY_MS, get_time_ms, read_creation_time

_BACKUP_LIFETIME_MS = 7 * DAY_MS
_NOT_REPLACED_BY = CacheKind("not-replaced-by", files.Fingerprint)  # for a copy: a log that lacks some of its events


class RedundancyChecker:
    """One operation keeps one checker, which validates and compares no unchanged file twice."""

    def __init__(self, home: Home, *, is_estimate: bool = False) -> None:
        """For an estimate, on which nothing is deleted, a log that is as our last rewrite left it is not read."""
        self._home = home
        self.is_estimate = is_estimate
        self._statuses: dict[tuple[str, files.Fingerprint | None], LogStatus] = {}
        self._containments: dict[tuple[files.Fingerprint | None, files.Fingerprint | None], bool] = {}

    def is_redundant(self, session_id: str, copy_path: str, replacement_path: str | None) -> bool:
        """Return whether the log at `replacement_path` is valid and contains every event of the one at `copy_path`."""
        if replacement_path is None or self._get_status(session_id, replacement_path) != LogStatus.VALID:
            return False
        return self._contains(replacement_path, copy_path)

    def find_current_log(self, index: SessionIndex, session_id: str) -> str | None:
        """Return the log that a session's backups are copies of: among the sessions, or else in the trash."""
        directories = index.get_directories(session_id)
        for entry in () if directories else trash.find_entries(self._home, [session_id]):
            directories += filter(None, [str(entry.list_session_directories(self._home).get(session_id, ""))])
        with suppress(OSError):
            return find_newest_log(directories[0]) if len(directories) == 1 else None
        return None

    def split_routine_copies(
        self, index: SessionIndex, session_id: str, *, only_expired: bool = False
    ) -> tuple[list[Path], list[Path]]:
        """Return the session's routine backup copies that are redundant, and those that are still needed."""
        pending_ids = journal.list_pending(self._home)  # an interrupted change may still want its backup
        redundant, needed = list[Path](), list[Path]()
        for copy in backups.find_copies(self._home, session_id):
            metadata = backups.read_metadata(copy.parent)
            if metadata is None or metadata.is_repair or metadata.conversation_id in pending_ids:
                continue
            if not only_expired or _get_age_ms(copy) > _BACKUP_LIFETIME_MS:
                (redundant if self._is_copy_redundant(index, session_id, copy) else needed).append(copy)
        return redundant, needed

    def exclude_last_valid_copies(self, index: SessionIndex, paths: Iterable[Path]) -> tuple[list[Path], int]:
        """Return these backups and copies without any last valid copy of a log, and how many were excluded."""
        deletable: list[Path] = []
        excluded_count = 0
        for path in filter(os.path.isdir, dict.fromkeys(paths)):
            copies = files.list_directories(path) if path.parent == self._home.backups else [path]
            others = [
                copy for copy in copies if copy != self._find_last_valid_copy(index, decode_session_id(copy.name))
            ]
            deletable += [path] if others == copies else others
            excluded_count += len(copies) - len(others)
        return deletable, excluded_count

    def _find_last_valid_copy(self, index: SessionIndex, session_id: str) -> Path | None:
        """Return the newest usable copy of a session whose own log is corrupt, missing or lacks its events."""
        current_log = self.find_current_log(index, session_id)
        usable = (LogStatus.VALID, LogStatus.REPAIRABLE)
        current_status = self._get_status(session_id, current_log) if current_log else None
        for copy in sorted(backups.find_copies(self._home, session_id), key=_get_age_ms):
            copy_log = find_newest_log(str(copy))
            # What a repair replaced is older than the repaired log, which has every event that could be kept.
            is_repaired = (
                current_status == LogStatus.VALID
                and (metadata := backups.read_metadata(copy.parent))
                and metadata.is_repair
            )
            if copy_log and not is_repaired and self._get_status(session_id, copy_log) in usable:
                return (
                    None if current_log and current_status in usable and self._contains(current_log, copy_log) else copy
                )
        return None

    def _is_copy_redundant(self, index: SessionIndex, session_id: str, copy: Path) -> bool:
        current_log = self.find_current_log(index, session_id)
        if current_log is None:
            return False
        try:
            fingerprint = files.get_fingerprint(os.stat(current_log))
            copy_logs = [generation.path for generation in list_generations(str(copy))]
            # A rewrite keeps the time of the log, and any other writer changes it.
            if self.is_estimate and {os.stat(log).st_mtime_ns for log in copy_logs} == {fingerprint.modified_ns}:
                return True
            for log in copy_logs:
                # Only the answer that deletes nothing is kept from one operation to the next.
                if index.cache.get(_NOT_REPLACED_BY, log) == fingerprint:
                    return False
                if not self.is_redundant(session_id, log, current_log):
                    index.cache.put(_NOT_REPLACED_BY, log, fingerprint, files.read_fingerprint(log))
                    return False
        except OSError:
            return False
        return True

    def _get_status(self, session_id: str, path: str) -> LogStatus:
        try:
            key = (path, files.read_fingerprint(path))
            if key not in self._statuses:
                self._statuses[key] = validate_log(path, session_id).status
        except OSError:
            return LogStatus.CORRUPT
        return self._statuses[key]

    def _contains(self, replacement_path: str, copy_path: str) -> bool:
        try:
            key = (files.read_fingerprint(replacement_path), files.read_fingerprint(copy_path))
        except OSError:
            return False
        if key not in self._containments:
            self._containments[key] = contains_all_events(replacement_path, copy_path)
        return self._containments[key]


def _get_age_ms(copy: Path) -> float:
    """Return the age of a copy. One that is dated in the future was made by a wrong clock, and counts as the oldest."""
    age_ms = get_time_ms() - read_creation_time(copy.parent)
    return float("inf") if age_ms < -DAY_MS else age_ms
