"""Publishes and reads the state of a home's janitors. Each janitor writes a file that any process can read."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, get_args

import msgspec

from dsh_custodian.fs import files
from dsh_custodian.fs.files import is_locked, try_lock
from dsh_custodian.home.layout import Home
from dsh_custodian.messages import Message, deserialize, serialize
from dsh_custodian.platform.process_control import RUNNERS_LINGER
from dsh_custodian.processes.origin_cache import get_janitor_directory
from dsh_custodian.processes.results import JanitorActivity, JanitorState, SelfTestState

INITIAL_SELF_TEST_STATE: SelfTestState = "untried" if RUNNERS_LINGER else "not-needed"

_VERSION = 1
_ACTIVITIES_BY_URGENCY = get_args(JanitorActivity)


class StateReport(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The state of one janitor. The field names are the stored keys."""

    activity: JanitorActivity
    cause: Message | None  # of a pause or a failure
    trial: SelfTestState
    closed: int  # runners
    freed: int  # bytes


class _StateFile(msgspec.Struct):
    """The schema of state-*.json. `wire` does the encoding, because a report may contain a `Message`."""

    version: int
    report: StateReport


class StatePublisher:
    """Writes one janitor's state file and holds its lock.

    A report is valid only while that lock is held, so readers ignore the report of a janitor that was killed.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = get_janitor_directory(home) / f"state-{os.getpid()}-{os.urandom(4).hex()}.json"
        self._lock: BinaryIO | None = None
        self._last_report: StateReport | None = None

    def publish_report(self, report: StateReport) -> None:
        """Write `report` unless the file already holds it. Files that someone has deleted are created again."""
        if report == self._last_report and self._path.exists():
            return
        if self._lock is None or not _get_lock_path(self._path).exists():
            self.withdraw_report()
            self._delete_stale_reports()
            files.make_directory(self._path.parent)
            self._lock = try_lock(_get_lock_path(self._path))
        files.write_atomically(self._path, serialize({"version": _VERSION, "report": msgspec.structs.asdict(report)}))
        self._last_report = report

    def withdraw_report(self) -> None:
        """Release the lock and delete the state file."""
        if self._lock:
            self._lock.close()
            self._lock = None
            _delete_report(self._path)

    def _delete_stale_reports(self) -> None:
        for path in _list_report_paths(self._home):
            if not is_locked(_get_lock_path(path)):
                _delete_report(path)


def read_janitor_state(home: Home) -> JanitorState:
    """Return the janitor state of `home`. For several janitors, return the most urgent state and the summed totals."""
    reports = _read_live_reports(home)
    if not reports:
        reports = [StateReport("stopped", None, INITIAL_SELF_TEST_STATE, 0, 0)]
    most_urgent = min(reports, key=lambda report: _ACTIVITIES_BY_URGENCY.index(report.activity))
    closed_count = sum(report.closed for report in reports)
    freed_bytes = sum(report.freed for report in reports)
    description = _describe_report(most_urgent)
    if closed_count:
        description = Message("processes.state-with-totals", state=description, n=closed_count, freed=freed_bytes)
    return {
        "state": most_urgent.activity,
        "text": description,
        "trial": most_urgent.trial,
        "closed": closed_count,
        "freed": freed_bytes,
    }


def _describe_report(report: StateReport) -> Message:
    if report.activity == "working":
        keys_by_self_test_state = {
            "not-needed": "processes.state-nothing-to-close",
            "untried": "processes.state-untried",
        }
        return Message(keys_by_self_test_state.get(report.trial, "processes.state-working"))
    messages_by_activity = {
        "stopped": Message("processes.state-stopped"),
        "paused": Message("processes.state-paused", cause=report.cause),
        "failing": Message("processes.state-failing", cause=report.cause),
        "trial-failed": Message("processes.state-trial-failed"),
        "dry-run": Message("processes.state-dry-run"),
        "off": Message("processes.state-off"),
    }
    return messages_by_activity[report.activity]


def _read_live_reports(home: Home) -> list[StateReport]:
    """Return the reports of the running janitors, skipping any that this release cannot read."""
    reports = []
    for path in _list_report_paths(home):
        # Its janitor may delete the file at any moment, or may be another release with another format.
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = msgspec.convert(deserialize(path.read_bytes()), _StateFile)
            if stored.version == _VERSION and is_locked(_get_lock_path(path)):
                _describe_report(stored.report).render()  # raises if `cause` has a key that this release lacks
                reports.append(stored.report)
    return reports


def _list_report_paths(home: Home) -> list[Path]:
    return sorted(get_janitor_directory(home).glob("state-*.json"))


def _get_lock_path(report_path: Path) -> Path:
    return report_path.with_suffix(".lock")


def _delete_report(report_path: Path) -> None:
    for path in (report_path, _get_lock_path(report_path)):
        with suppress(OSError):
            path.unlink()
