"""Checking a whole home, or one session and its descendants. It writes nothing."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dsh_custodian.doctor import catalogs, host_files, leftovers, logs, placement
from dsh_custodian.doctor.continuation import ContinuationChecker
from dsh_custodian.doctor.findings import UNREADABLE, Diagnosis, Finding, join_sentences, make_finding
from dsh_custodian.doctor.log_checker import CheckedLog, LogChecker
from dsh_custodian.errors import CustodianError, SkippedItem, convert_error
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.logs.header import list_generations
from dsh_custodian.logs.host_validator import HostValidator
from dsh_custodian.logs.roster import Roster
from dsh_custodian.logs.validator import LogStatus
from dsh_custodian.messages import Message
from dsh_custodian.state import hosts, journal
from dsh_custodian.state.hosts import get_known_event_types
from dsh_custodian.state.paths import get_time_ms
from dsh_custodian.transaction.host import Host, Residents
from dsh_custodian.transaction.leases import is_writer_active

OPEN_ELSEWHERE = "open-elsewhere"

# The host's result for a log that passed our rules, or the reason why there is none.
LogOutcome = Literal["accepted", "refused", "too-large", "unavailable", "newer", "unread"]


@dataclass
class _SessionReport:
    """The result for one session."""

    outcome: LogOutcome = "unread"
    is_old_format: bool = False
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


class HomeChecker:
    """Runs every check. After `invalidate`, the next run reads only the conversations that have changed."""

    def __init__(self, index: SessionIndex, host: Host, session_id: str | None) -> None:
        self.index = index
        host_validator = HostValidator(host) if host.is_running else None
        self.log_checker = LogChecker(host_validator, get_known_event_types(index.home))
        self.default_container = placement.detect_default_container(index)
        self._continuation_checker = ContinuationChecker(index.home)
        self._host = host
        self._session_id = session_id
        self._reports: dict[str, _SessionReport] = {}
        self._leading_findings: list[Finding] = []  # about the home, listed before those of the sessions
        self._trailing_findings: list[Finding] = []
        self._home_warnings: list[Finding] = []
        self._rosters_to_recheck: list[Roster] = []  # they may have dangling rows
        self._checked_at = 0
        self._has_pending_journal = False  # if so, logs and directories may contradict each other

    @property
    def findings(self) -> list[Finding]:
        session_findings = [finding for report in self._reports.values() for finding in report.findings]
        return [*self._leading_findings, *session_findings, *self._trailing_findings]

    def run_checks(self, residents: Residents, progress: Callable[[int, int], None]) -> None:
        """Check everything in scope. `residents` are the sessions that any reachable host has loaded."""
        index, home = self.index, self.index.home
        session_ids = self._list_session_ids()
        # The journal and the staged files of an active writer are not findings.
        pending_ids, is_writing = journal.list_pending(home), is_writer_active(home)
        self._has_pending_journal = bool(pending_ids)
        self._leading_findings = [
            make_finding(index, UNREADABLE, None, convert_error(error).text) for error in index.project_errors
        ]
        for conversation_id in leftovers.list_abandoned(home, lambda: journal.list_pending(home)):
            if not self._session_id or conversation_id == index.get_conversation_id(self._session_id):
                self._leading_findings.append(leftovers.report_journal(index, conversation_id))

        self._check_sessions(residents, session_ids, progress)

        self._trailing_findings, self._home_warnings = [], []
        if not (pending_ids or is_writing):
            directories: list[Path | str] = [index.directories[session_id] for session_id in session_ids]
            home_directories = [] if self._session_id else [home.projection_cache, home.journals, home.storages]
            self._trailing_findings += leftovers.check_staged_files(index, [*directories, *home_directories])
            if not self._session_id:
                self._trailing_findings += leftovers.check_unowned_records(index, residents)
        if not self._session_id:
            self._leading_findings += host_files.check_startup_files(index)
            self._leading_findings += host_files.check_sessions_root(index)
            self._trailing_findings += host_files.check_workspace_file(index)
        self._trailing_findings += placement.check_projects(index, session_ids)
        self._trailing_findings += host_files.check_ungrouped(index, self._session_id)
        if not is_writing:
            self._home_warnings += self._report_held_conversations(session_ids)
        self._checked_at = get_time_ms()

    def invalidate(self, conversation_ids: Collection[str | None]) -> None:
        """Discard the reports of these conversations, and every report that has a finding."""
        valid_reports = {}
        if not self._has_pending_journal:
            for session_id, report in self._reports.items():
                if not report.findings and self.index.get_conversation_id(session_id) not in conversation_ids:
                    valid_reports[session_id] = report
        self._reports = valid_reports
        self.index = self.index.refresh()

    def list_old_format_ids(self, conversation_ids: Collection[str | None]) -> list[str]:
        """Return the checked sessions of these conversations whose log is in an old format."""
        old_ids = (session_id for session_id, report in self._reports.items() if report.is_old_format)
        return [session_id for session_id in old_ids if self.index.get_conversation_id(session_id) in conversation_ids]

    def get_diagnosis(
        self, repaired: Sequence[Finding] = (), skipped: Sequence[SkippedItem] = (), batch: str | None = None
    ) -> Diagnosis:
        reports = self._reports.values()
        outcomes = [report.outcome for report in reports]
        checked_count = len(outcomes) - outcomes.count("newer") - outcomes.count("unread")
        return {
            "session": self._session_id,
            "checked_at": self._checked_at,
            "checked": checked_count,
            "unverified": outcomes.count("too-large") + outcomes.count("unavailable"),
            "old_formats": sum(report.is_old_format and report.outcome != "refused" for report in reports),
            "other_formats": outcomes.count("newer"),
            "summary": self._make_summary(checked_count, outcomes),
            "findings": self.findings,
            "warnings": [*(warning for report in reports for warning in report.warnings), *self._home_warnings],
            "mended": list(repaired),
            "skipped": list(skipped),
            "batch": batch,
        }

    def _make_summary(self, checked_count: int, outcomes: list[LogOutcome]) -> Message:
        caveats = []
        if count := outcomes.count("unavailable"):
            caveats.append(
                Message("doctor.host-cannot-validate" if self._host.is_running else "doctor.no-host", n=count)
            )
        if count := outcomes.count("too-large"):
            caveats.append(Message("doctor.too-large-to-validate", n=count))
        if count := outcomes.count("newer"):
            caveats.append(Message("doctor.newer-logs", n=count))
        if findings := self.findings:
            summary = Message("doctor.summary-findings", checked=checked_count, n=len(findings))
        elif caveats:
            summary = Message("doctor.summary-nothing-found", checked=checked_count)
        else:
            summary = Message("doctor.summary-well", checked=checked_count)
        return join_sentences([summary, *caveats])

    def _list_session_ids(self) -> list[str]:
        if not self._session_id:
            return list(self.index.directories)
        if self._session_id not in self.index.directories:
            return []  # a repair has moved it
        return self.index.get_subtree_ids(self._session_id)

    def _report_held_conversations(self, session_ids: list[str]) -> Iterator[Finding]:
        """Yield a warning for each of these conversations that is held by a host other than the connected one."""
        index, own_residents = self.index, self._host.get_residents("")
        conversation_ids = {
            index.directories[id]: id
            for id in session_ids
            if id in index.directories and id not in own_residents and not index.get_parent_id(id)
        }
        for directory, holder in hosts.describe_lease_holders(index.home, conversation_ids).items():
            cause = Message("findings.open-elsewhere", holder=holder)
            yield make_finding(index, OPEN_ELSEWHERE, conversation_ids[directory], cause)

    def _check_sessions(
        self, residents: Residents, session_ids: list[str], progress: Callable[[int, int], None]
    ) -> None:
        index, cached_reports, self._reports = self.index, self._reports, {}

        def iter_unchecked_ids() -> Iterator[str]:
            for session_id in session_ids:
                progress(0, len(session_ids))  # prefetching reads every log, so it must be possible to pause or cancel
                if session_id not in cached_reports:
                    yield session_id

        with self.log_checker.prefetch(index, iter_unchecked_ids()):
            for done_count, session_id in enumerate(session_ids):
                progress(done_count, len(session_ids))
                self._reports[session_id] = cached_reports.get(session_id) or self._check_session(residents, session_id)
        self._recheck_rosters(residents)
        for session_id, report in self._reports.items():
            if report.findings and not os.path.lexists(index.directories[session_id]):
                self._reports[session_id] = _SessionReport()  # deleted concurrently, which may be what we found

    def _check_session(self, residents: Residents, session_id: str) -> _SessionReport:
        index, report = self.index, _SessionReport()
        try:
            report.findings += placement.check_placement(index, session_id, self.default_container)
            if report.findings:
                return report
            try:
                self._check_log(residents, session_id, report)
            except CustodianError as error:
                report.findings.append(make_finding(index, UNREADABLE, session_id, error.text))
            if not self._has_pending_journal:
                report.findings += catalogs.check_parent(index, residents, session_id)
        except FileNotFoundError:
            return _SessionReport()  # deleted concurrently
        except Exception as error:  # one log must not prevent checking the others
            report.findings.append(make_finding(index, UNREADABLE, session_id, convert_error(error).text))
        return report

    def _check_log(self, residents: Residents, session_id: str, report: _SessionReport) -> None:
        index = self.index
        if not list_generations(index.directories[session_id]):
            if session_id not in residents and (missing := logs.report_missing(index, self.log_checker, session_id)):
                report.findings.append(missing)
            return
        cached_child_ids = leftovers.read_cached_child_ids(index.projections, session_id)
        checked = self.log_checker.check_log(index, session_id)
        status, version = checked.inspection.status, checked.options.version
        report.is_old_format = version < CURRENT_FORMAT
        report.findings += filter(None, [logs.report_log(index, checked)])
        report.warnings += logs.list_warnings(index, checked)
        if status == LogStatus.VALID:
            report.outcome = checked.host_result.state
        else:
            report.outcome = "refused" if report.findings else "newer"
        obstacles = logs.report_obstacles(index, self.log_checker, self._continuation_checker, checked)
        report.findings += [finding for finding, _ in obstacles]
        # A log in an older format does not list its children.
        has_roster = status in (LogStatus.VALID, LogStatus.REPAIRABLE) and version == CURRENT_FORMAT
        if has_roster and not self._has_pending_journal:
            self._check_roster(residents, checked, cached_child_ids, report)

    def _check_roster(
        self, residents: Residents, checked: CheckedLog, cached_child_ids: set[str], report: _SessionReport
    ) -> None:
        index, session_id = self.index, checked.options.session_id
        try:
            roster = index.adopt_roster(Roster(session_id, checked.inspection.facts.records))
        except CorruptLogError as error:
            cause = Message("doctor.bad-records", cause=error.text)
            report.findings.append(make_finding(index, logs.DAMAGED, session_id, cause))
            return
        report.findings += leftovers.check_stale_rows(index, roster, cached_child_ids)
        report.findings += catalogs.check_retired_children(index, roster)
        report.findings += catalogs.check_missing_rows(index, residents, roster)
        if catalogs.list_dangling_ids(index, residents, roster):
            self._rosters_to_recheck.append(roster)

    def _recheck_rosters(self, residents: Residents) -> None:
        """Report dangling rows against a new index, since a host may have spawned a child during the check."""
        rosters, self._rosters_to_recheck = self._rosters_to_recheck, []
        if rosters:
            self.index = self.index.refresh()
        for roster in rosters:
            if roster.session_id in self.index.directories:
                self._reports[roster.session_id].findings += catalogs.check_rows(self.index, residents, roster)
