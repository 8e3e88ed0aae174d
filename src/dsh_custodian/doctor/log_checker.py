"""Checking the logs of a home: with our validator, and with the running host, which has the last word.

The check of a corrupt log also chooses how to keep the most of it: what is left, a backup, or an older generation.
"""

import errno
import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs.files import Fingerprint, get_fingerprint
from dsh_custodian.home.index import SUMMARY, SessionIndex
from dsh_custodian.home.layout import decode_session_id, is_in_project
from dsh_custodian.home.summary_cache import CacheKind
from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.events import CURRENT_FORMAT, HOST_TYPES
from dsh_custodian.logs.header import list_generations, try_read_directory_header
from dsh_custodian.logs.host_validator import ACCEPTED, CHECK_LIMIT, TOO_LARGE, HostResult, HostValidator
from dsh_custodian.logs.process_pool import LogJob, ProcessPool
from dsh_custodian.logs.repair.edits import StoredLog, TruncatedLog
from dsh_custodian.logs.repair.recovery import RecoveredLog
from dsh_custodian.logs.repair.salvage import SalvagedLog
from dsh_custodian.logs.rows import LineSource
from dsh_custodian.logs.rules.defects import RUNTIME_KINDS, Defect, DefectKind
from dsh_custodian.logs.validator import (
    Inspection,
    LogFacts,
    LogStatus,
    ValidationOptions,
    inspect_and_summarize,
    inspect_log,
    inspect_source,
    read_checked_header,
)
from dsh_custodian.messages import Message
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups

# Returns whether an inspection has a source, and no running host rejects it.
IsUsable = Callable[[Inspection, ValidationOptions], bool]

_NO_HOST = HostResult("unavailable")
_MAX_ERROR_LENGTH = 300
_FIRST_FORMAT_WITH_CATALOG = 3
_MAX_HELD_RECORDS = 20  # a result with more roster records stays in memory only until the next such result


@dataclass(frozen=True)
class Salvage:
    """A valid log to take the place of a corrupt or missing one."""

    origin: Literal["remains", "beginning", "backup", "generation"]
    path: str
    version: int
    inspection: Inspection
    kept_turn_count: int  # of whole turns
    lost_turn_count: int = 0  # of those lost wholly or in part
    is_loss_bounded: bool = True  # if False, more turns than `lost_turn_count` may be lost
    patched_row_count: int = 0  # rows that a backup supplied


@dataclass(frozen=True)
class SalvageOptions:
    """The possible salvages of one log."""

    best: Salvage | None = None
    backup: Salvage | None = None  # the newest valid one
    readable_event_count: int = 0
    newer: Inspection | None = None  # set instead if what follows the corrupt part shows that a later host wrote it


def find_salvages(
    path: str, options: ValidationOptions, backup_paths: Sequence[str], is_usable: IsUsable
) -> SalvageOptions:
    """Return the salvages of the log at `path`. The best loses the fewest turns, and then keeps the most."""
    recovered = RecoveredLog(path, options.version, backup_paths)
    try:
        header, has_header = read_checked_header(recovered, options), True
    except CorruptLogError:
        header, has_header = {"version": options.version}, False  # enough to count the turns
    remains = SalvagedLog(recovered, header, backup_paths)
    own = None
    if has_header:
        inspection = inspect_source(remains, options)
        if inspection.status == LogStatus.TOO_NEW:
            return SalvageOptions(newer=inspection)
        if is_usable(inspection, options):
            own = Salvage(
                "remains", path, options.version, inspection, remains.kept_turn_count, remains.lost_turn_count
            )
        elif beginning := _find_longest_beginning(remains, options, is_usable):
            kept_count = max(beginning.facts.turn_count - remains.lost_turn_count, 0)
            lost_count = _count_started_turns(remains) - kept_count
            own = Salvage("beginning", path, options.version, beginning, kept_count, lost_count)
    if own:
        own = replace(own, patched_row_count=remains.patched_row_count)
    backup = find_newest_valid_backup(backup_paths, options, is_usable)
    copies = [copy for copy in (backup, *_iter_valid_generations(path, options, is_usable)) if copy]
    candidates = [*([own] if own else []), *(_count_lost_turns(copy, remains) for copy in copies)]
    best = min(candidates, key=lambda salvage: (salvage.lost_turn_count, -salvage.kept_turn_count), default=None)
    if best:
        best = replace(best, is_loss_bounded=remains.is_loss_bounded)
    return SalvageOptions(best, backup, own.inspection.facts.event_count if own else 0)


def find_newest_valid_backup(paths: Sequence[str], options: ValidationOptions, is_usable: IsUsable) -> Salvage | None:
    """Return the first of `paths` that is valid or repairable."""
    for path in paths:
        with suppress(OSError):
            if is_usable(inspection := inspect_log(path, options), options):
                return Salvage("backup", path, options.version, inspection, inspection.facts.turn_count)
    return None


def _iter_valid_generations(path: str, options: ValidationOptions, is_usable: IsUsable) -> Iterator[Salvage]:
    """Yield the generation before the one at `path`, if it is valid or repairable."""
    for version, older_path in list_generations(os.path.dirname(path))[1:2]:
        if not os.path.islink(older_path):
            salvage = find_newest_valid_backup([older_path], replace(options, version=version), is_usable)
            yield from [replace(salvage, origin="generation")] if salvage else []


def _count_started_turns(remains: SalvagedLog) -> int:
    return max(len(remains.turn_start_times), remains.kept_turn_count + remains.lost_turn_count)


def _count_lost_turns(copy: Salvage, remains: SalvagedLog) -> Salvage:
    """Return `copy` with the number of the corrupt log's turns that it lacks. The two histories may have diverged."""
    shared_count = 0
    for turn, time in enumerate(copy.inspection.facts.turn_start_times[: copy.kept_turn_count], 1):
        if remains.turn_start_times.get(turn, time) != time:
            break
        shared_count = turn
    return replace(copy, lost_turn_count=max(_count_started_turns(remains) - shared_count, 0))


def _find_longest_beginning(source: LineSource, options: ValidationOptions, is_usable: IsUsable) -> Inspection | None:
    """Bisect for the longest usable beginning of a log that no repair makes valid. A fork keeps all it inherited."""
    usable_count = rejected_count = 0
    for rejected_count, line in enumerate(source.iter_lines()):
        if b'"session/end-seed"' in line[:64] and b'"inherited":true' in line:
            usable_count = rejected_count
    longest = inspect_source(TruncatedLog(source, usable_count), options)
    if not is_usable(longest, options):
        return None
    while rejected_count - usable_count > 1:
        row_count = (usable_count + rejected_count) // 2
        inspection = inspect_source(TruncatedLog(source, row_count), options)
        if is_usable(inspection, options):
            usable_count, longest = row_count, inspection
        else:
            rejected_count = row_count
    return longest


@dataclass(frozen=True)
class CheckedLog:
    """The newest log of a session, after both checks."""

    path: str
    options: ValidationOptions
    inspection: Inspection
    host_result: HostResult = _NO_HOST  # for `inspection.source`
    salvages: SalvageOptions = SalvageOptions()  # of a corrupt log
    is_from_cache: bool = False  # if so, a repairable log has no `inspection.source`


class _CachedResult(msgspec.Struct, array_like=True):
    """What the summary cache keeps of a `CheckedLog`. It depends on nothing but the log and `inputs_digest`."""

    inputs_digest: str
    facts: LogFacts
    defects: list[Defect]
    uses_later_features: bool
    is_source_stored: bool  # `facts` describe the stored log, and not a repair
    host_result: HostResult


# Two kinds, so that checks with and without a running host do not evict each other's results.
_OFFLINE_RESULT = CacheKind("validation", _CachedResult)
_HOSTED_RESULT = CacheKind("host-validation", _CachedResult)


class _Target(NamedTuple):
    """One version of a log, and what it is validated against."""

    path: str
    fingerprint: Fingerprint
    options: ValidationOptions


class LogChecker:
    """Checks logs. Each result stays in memory until its file changes, because a repair asks for it several times."""

    def __init__(self, host_validator: HostValidator | None, recorded_types: Collection[str]) -> None:
        self._host_validator = host_validator
        host_types = host_validator.get_event_types() if host_validator else None
        self._is_host_running = host_types is not None
        self._recorded_types = tuple(sorted({*recorded_types, *(host_types or ())} - HOST_TYPES))
        self._validator_id = host_validator.get_validator_id() if host_validator else None
        self._cache_kind = _HOSTED_RESULT if host_validator else _OFFLINE_RESULT
        self._results: dict[str, tuple[_Target, CheckedLog]] = {}  # by path
        self._large_result_path = ""
        self._pool = ProcessPool(inspect_and_summarize, ())
        self._pooled_targets: dict[str, _Target] = {}

    @contextmanager
    def prefetch(self, index: SessionIndex, session_ids: Iterable[str], *, use_cache: bool = True) -> Iterator[None]:
        """Inspect the logs of `session_ids` on other cores while the caller checks them in that order."""
        jobs = []
        for session_id in session_ids:
            with suppress(OSError, CustodianError):  # `check_log` reports it
                target = self._locate_log(index, session_id)
                if not self._find_result(index, target, use_cache=use_cache):
                    arguments = (target.options, _needs_summary(index, target))
                    jobs.append(LogJob(target.path, target.fingerprint.size, arguments))
                    self._pooled_targets[target.path] = target
        self._pool = ProcessPool(inspect_and_summarize, jobs)
        with self._pool:
            try:
                yield
            finally:
                self._pooled_targets.clear()

    def check_log(self, index: SessionIndex, session_id: str, *, use_cache: bool = True) -> CheckedLog:
        """Return the result for the newest log of a session, which must have one. A repair must not `use_cache`."""
        target = self._locate_log(index, session_id)
        path, fingerprint, options = target
        reply = self._pool.take_result(path)  # even if it is stale: Windows cannot replace a file that is being read
        if self._pooled_targets.get(path) != target:
            reply = None
        if not reply and (checked := self._find_result(index, target, use_cache=use_cache)):
            return checked
        inspection, summary = reply or inspect_and_summarize(path, options, _needs_summary(index, target))
        if summary:
            index.cache.put(SUMMARY, path, summary, fingerprint)
        if inspection.status == LogStatus.CORRUPT and (backup_paths := _list_backup_paths(index, path)):
            inspection = inspect_log(path, options, backup_paths)
        checked = self._consult_host(CheckedLog(path, options, inspection))
        if checked.inspection.status == LogStatus.CORRUPT:
            checked = self._add_salvages(checked, _list_backup_paths(index, path))
        self._hold_result(target, checked)
        self._cache_result(index, target, checked)
        return checked

    def find_valid_backup(self, index: SessionIndex, session_id: str) -> Salvage | None:
        """Return the newest usable backup of a session whose log is missing."""
        for copy in _find_copies(index, index.directories[session_id]):
            for version, path in list_generations(str(copy))[:1]:
                options = ValidationOptions(session_id, version, (), self._recorded_types, self._is_host_running)
                if not os.path.islink(path) and (backup := find_newest_valid_backup([path], options, self.is_usable)):
                    return backup
        return None

    def is_usable(self, inspection: Inspection, options: ValidationOptions) -> bool:
        """Return whether `inspection` has a valid log that the running host, if any, does not reject."""
        return inspection.source is not None and self._validate_in_host(inspection, options).state != "refused"

    def _find_result(self, index: SessionIndex, target: _Target, *, use_cache: bool) -> CheckedLog | None:
        """Return the result for `target` from memory or, with `use_cache`, from the summary cache."""
        held_target, checked = self._results.get(target.path, (None, None))
        if checked and held_target == target and (use_cache or not checked.is_from_cache):
            return checked
        # A failing disk changes bytes without changing the fingerprint, and that is what a check must find.
        cached = index.cache.get(self._cache_kind, target.path, verify=True) if use_cache else None
        if not cached or cached.inputs_digest != self._compute_inputs_digest(target.options):
            return None
        inspection = Inspection(
            LogStatus.REPAIRABLE if cached.defects else LogStatus.VALID,
            source=StoredLog(target.path) if cached.is_source_stored else None,
            facts=cached.facts,
            defects=cached.defects,
            uses_later_features=cached.uses_later_features,
        )
        checked = CheckedLog(target.path, target.options, inspection, cached.host_result, is_from_cache=True)
        self._hold_result(target, checked)
        return checked

    def _hold_result(self, target: _Target, checked: CheckedLog) -> None:
        if len(checked.inspection.facts.records) > _MAX_HELD_RECORDS:
            self._results.pop(self._large_result_path, None)
            self._large_result_path = target.path
        self._results[target.path] = target, checked

    def _cache_result(self, index: SessionIndex, target: _Target, checked: CheckedLog) -> None:
        """Store `checked`, unless it depends on the backups, or on the state that the host was in."""
        inspection = checked.inspection
        if inspection.status not in (LogStatus.VALID, LogStatus.REPAIRABLE) or inspection.problems:
            return
        if self._host_validator and checked.host_result != ACCEPTED and inspection.facts.text_size <= CHECK_LIMIT:
            return
        cached = _CachedResult(
            self._compute_inputs_digest(target.options),
            inspection.facts,
            list(inspection.defects),
            inspection.uses_later_features,
            inspection.source == StoredLog(target.path),
            checked.host_result,
        )
        index.cache.put(self._cache_kind, target.path, cached, target.fingerprint)

    def _compute_inputs_digest(self, options: ValidationOptions) -> str:
        return hashlib.sha256(ascii((options, self._validator_id)).encode()).hexdigest()

    def _locate_log(self, index: SessionIndex, session_id: str) -> _Target:
        """Return the newest log of a session."""
        directory = index.require_directory(session_id)
        if not (generations := list_generations(directory)):  # deleted since the caller listed it
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), directory)
        version, path = generations[0]
        status = os.lstat(path)
        if filesystem.is_link(status):
            raise CustodianError("linked-path", "home.linked-path", path=path)
        if (header := index.get_header(session_id)) and header.version > CURRENT_FORMAT:
            version = max(version, header.version)
        # The host's migration reads the children's logs. Our rules only compare them with an old log's own catalog.
        needs_children = version < CURRENT_FORMAT and (self._host_validator or version >= _FIRST_FORMAT_WITH_CATALOG)
        children = index.read_child_facts(session_id) if needs_children else []
        options = ValidationOptions(session_id, version, children, self._recorded_types, self._is_host_running)
        return _Target(path, get_fingerprint(status), options)

    def _validate_in_host(self, inspection: Inspection, options: ValidationOptions) -> HostResult:
        if not self._host_validator or not inspection.source:
            return _NO_HOST
        if inspection.facts.text_size > CHECK_LIMIT:
            return TOO_LARGE
        return self._host_validator.validate_lines(inspection.source.iter_lines(), options.children)

    def _consult_host(self, checked: CheckedLog) -> CheckedLog:
        """Return `checked` with the running host's result, which overrides ours where the two disagree."""
        inspection, options = checked.inspection, checked.options
        if not self._host_validator or not inspection.source:
            return checked
        if inspection.status == LogStatus.REPAIRABLE and _is_decided_by_host(checked):
            stored = replace(inspection, source=StoredLog(checked.path))
            if self._validate_in_host(stored, options) == ACCEPTED:
                # This host is more lenient than our rules. The facts describe the repair, so no source goes with them.
                accepted = replace(inspection, status=LogStatus.VALID, source=None, defects=())
                return replace(checked, inspection=accepted, host_result=ACCEPTED)
        result = self._validate_in_host(inspection, options)
        if result.state == "refused" and inspection.uses_later_features:
            inspection = Inspection(LogStatus.TOO_NEW, Message("doctor.newer-than-host"))
        elif result.state == "refused":
            cause = Message("doctor.host-refuses", error=result.error[:_MAX_ERROR_LENGTH])
            inspection = Inspection(LogStatus.CORRUPT, cause)
        return replace(checked, inspection=inspection, host_result=result)

    def _add_salvages(self, checked: CheckedLog, backup_paths: list[str]) -> CheckedLog:
        def is_usable(inspection: Inspection, options: ValidationOptions) -> bool:
            # A running host that is older than the log rejects all of it, which is no reason to cut it short.
            return self.is_usable(inspection, options) or bool(inspection.source and inspection.uses_later_features)

        try:
            salvages = find_salvages(checked.path, checked.options, backup_paths, is_usable)
        except CorruptLogError as corruption:
            if not isinstance(corruption, LogLimitError):
                raise
            return replace(checked, inspection=Inspection(LogStatus.OVER_LIMIT, corruption.text))
        return replace(checked, inspection=salvages.newer or checked.inspection, salvages=salvages)


def _needs_summary(index: SessionIndex, target: _Target) -> bool:
    return index.cache.get(SUMMARY, target.path) is None


def _is_decided_by_host(checked: CheckedLog) -> bool:
    """Return whether the host's format validation covers everything that we found in a log."""
    kinds = {defect.kind for defect in checked.inspection.defects}
    # In format 4, some blocks fail only in a request, and some fields only in a projection.
    late_kinds = (
        {DefectKind.UNKNOWN_CONTENT, DefectKind.EXTRA_FIELD} if checked.options.version == CURRENT_FORMAT else set()
    )
    return not (checked.inspection.problems or kinds & (RUNTIME_KINDS | late_kinds))


def _find_copies(index: SessionIndex, directory: str) -> list[Path]:
    """Return the backups of the session in `directory`, without another tool's from before a move."""
    copies = backups.find_copies(index.home, decode_session_id(os.path.basename(directory)))
    headers = {copy: try_read_directory_header(str(copy)) for copy in copies}
    return [copy for copy, header in headers.items() if not header or is_in_project(directory, header.cwd)]


def _list_backup_paths(index: SessionIndex, log_path: str) -> list[str]:
    """Return the backups of a log that are in its format, newest first."""
    directory, name = os.path.split(log_path)
    copies = (copy / name for copy in _find_copies(index, directory))
    return [str(copy) for copy in copies if copy.is_file() and not copy.is_symlink()]
