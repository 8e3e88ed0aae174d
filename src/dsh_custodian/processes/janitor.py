"""The janitor: a periodic cycle that closes lingering runners and logs what it did. It terminates nothing else."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from dsh_custodian import text
from dsh_custodian.errors import convert_error
from dsh_custodian.fs import files
from dsh_custodian.fs.files import try_lock
from dsh_custodian.home.layout import Home
from dsh_custodian.messages import Message
from dsh_custodian.platform import process_control
from dsh_custodian.platform.base import HandoverResult, Process, ProcessKey
from dsh_custodian.platform.filesystem import open_private
from dsh_custodian.processes.janitor_state import INITIAL_SELF_TEST_STATE, StatePublisher, StateReport
from dsh_custodian.processes.listing import build_runner_row
from dsh_custodian.processes.origin_cache import OriginCache, get_janitor_directory, update_cache
from dsh_custodian.processes.policy import evaluate_runners
from dsh_custodian.processes.results import CycleResult, JanitorActivity, Reason, RunnerRow
from dsh_custodian.processes.sampling import Sample, Sampler
from dsh_custodian.processes.snapshot import read_process_table
from dsh_custodian.settings import JanitorSettings

LOG_FILE_NAME = "shell-janitor.log"
STARTUP_DELAY_SECONDS = 20

_MAX_LOG_BYTES = 256 * 1024
_REASONS_BY_HANDOVER_RESULT = {
    HandoverResult.CLOSED: Reason.CLOSED,
    HandoverResult.JOB_AMBIGUOUS: Reason.JOB_AMBIGUOUS,
    HandoverResult.PROCESS_EXITED: Reason.PROCESS_EXITED,
    HandoverResult.FAILED: Reason.HANDOVER_FAILED,
}


class Janitor:
    """Closes the lingering runners of the host `host_pid`, or of every host of `home` if that is None."""

    def __init__(self, home: Home, settings: JanitorSettings, host_pid: int | None = None) -> None:
        self._home = home
        self._settings = settings
        self._host_pid = host_pid
        self._sampler = Sampler(home, host_pid)
        self._condition = threading.Condition()  # held for a whole cycle, so that no cycle acts on replaced settings
        self._is_stopped = False
        self._pause_reason: Message | None = None
        self._idle_keys: set[ProcessKey] = set()  # the runners that were idle in the previous sample
        self._host_locks: dict[ProcessKey, BinaryIO] = {}
        self._logged_reasons: set[tuple[ProcessKey, Reason]] = set()
        self._last_logged_error: Message | None = None
        self._cycle_error: Message | None = None
        self._self_test_state = INITIAL_SELF_TEST_STATE
        self._may_run_self_test = True
        self._closed_count = 0
        self._freed_bytes = 0
        self._publisher: StatePublisher | None = None  # stays None for a caller that only runs single cycles

    def configure(self, settings: JanitorSettings, pause_reason: Message | None = None) -> None:
        """Replace the settings. A `pause_reason` names an invalid setting, and pauses until a call without one."""
        with self._condition:
            self._settings = settings
            self._pause_reason = pause_reason
            if settings.dry_run or not self._is_active():
                self._release_host_locks(list(self._host_locks))
            self._publish_state()
            self._condition.notify_all()

    def stop(self) -> None:
        """End the loop after the current cycle, release all locks and withdraw the published state."""
        with self._condition:
            self._is_stopped = True
            self._release_host_locks(list(self._host_locks))
            if self._publisher:
                self._publisher.withdraw_report()
            self._condition.notify_all()

    def start(self) -> None:
        """Call `run_until_stopped` in a daemon thread. The janitor's state is readable as soon as this returns."""
        self._register_in_home()
        threading.Thread(target=self.run_until_stopped, daemon=True).start()

    def run_until_stopped(self, on_cycle: Callable[[CycleResult], None] = lambda result: None) -> None:
        """Run cycles until `stop` is called, passing each result to `on_cycle`. After an error, log it and go on."""
        self._register_in_home()
        is_first_cycle = True
        while self._wait_for_next_cycle(is_first_cycle):
            is_first_cycle = False
            with self._log_errors():
                on_cycle(self.run_cycle())

    def run_cycle(self) -> CycleResult:
        """Take one sample, close the runners that the policy allows, and return the closed and the kept runners."""
        with self._condition:
            self._cycle_error = None
            try:
                rows = self._close_idle_runners()
            except Exception as error:
                self._cycle_error = convert_error(error).text
                raise
            finally:
                self._publish_state()
        closed = [row for row in rows if row["reason"]["code"] == Reason.CLOSED.code]
        kept = [row for row in rows if row not in closed]
        return {"closed": closed, "kept": kept, "freed": sum(row["memory"] for row in closed)}

    def _is_active(self) -> bool:
        return self._settings.enabled and not self._is_stopped and self._pause_reason is None

    def _close_idle_runners(self) -> list[RunnerRow]:
        """Do the work of one cycle, and return a row for every runner, whether closed or kept."""
        if not self._is_active():
            self._idle_keys = set()
            return []
        sample = self._sampler.take_sample(full_scan=False)
        table = sample.snapshot.table
        with self._log_errors():
            sample.store_origins(self._home)
        self._release_host_locks([key for key in self._host_locks if not table.find_by_key(key)])
        self._logged_reasons = {(key, reason) for key, reason in self._logged_reasons if table.find_by_key(key)}
        self._may_run_self_test = True

        runners = [runner for runner in sample.snapshot.runners if self._host_pid in (None, runner.process.parent_pid)]
        minimum_age_seconds = self._settings.idle_minutes * 60
        decisions, self._idle_keys = evaluate_runners(table, runners, self._idle_keys, minimum_age_seconds, os.getpid())
        rows = []
        for runner, keep_reason in decisions:
            reason = keep_reason or self._try_close_runner(sample, runner.process)
            row = build_runner_row(sample, runner, reason)
            if reason is Reason.CLOSED:
                self._closed_count += 1
                self._freed_bytes += row["memory"]
            self._log_reason_once(runner.process, reason, row)
            rows.append(row)
        return rows

    def _try_close_runner(self, sample: Sample, runner: Process) -> Reason:
        """Close `runner` and return `Reason.CLOSED`, or return the reason why it was not closed."""
        host = sample.snapshot.table.by_pid[runner.parent_pid]
        if self._settings.dry_run:
            return Reason.DRY_RUN
        if not self._acquire_host_lock(host):
            return Reason.OTHER_JANITOR
        if not self._ensure_self_test_passed() or sample.job_table is None:
            return Reason.SELF_TEST_FAILED
        return _REASONS_BY_HANDOVER_RESULT[sample.job_table.close_runner(runner, host)]

    def _ensure_self_test_passed(self) -> bool:
        """Return whether the handover self-test has passed, running it at most once per cycle until it does.

        It is retried because a busy machine or a virus scanner can make a single run fail.
        """
        if self._self_test_state != "passed" and self._may_run_self_test:
            self._may_run_self_test = False
            self._self_test_state = "passed" if process_control.run_handover_self_test() else "failed"
        return self._self_test_state == "passed"

    def _acquire_host_lock(self, host: Process) -> bool:
        """Return whether this janitor holds the lock of `host`, acquiring it if it is free.

        The first janitor to act on a host thereby remains the only one until it stops.
        """
        if host.key not in self._host_locks:
            directory = get_janitor_directory(self._home)
            files.make_directory(directory)
            for lock_path in directory.glob("host-*.lock"):
                with suppress(OSError):  # Windows refuses to delete an open file, so only stale locks are deleted
                    lock_path.unlink()
            if lock := try_lock(directory / f"host-{host.pid}-{host.start_ms}.lock"):
                self._host_locks[host.key] = lock
        return host.key in self._host_locks

    def _release_host_locks(self, host_keys: list[ProcessKey]) -> None:
        for key in host_keys:
            self._host_locks.pop(key).close()

    def _register_in_home(self) -> None:
        """Publish the first state, and add the host to the origin cache. Later calls do nothing.

        `ps` then recognizes the host at once, however it is packaged and even if the janitor is disabled.
        """
        with self._condition:
            if self._publisher:
                return
            self._publisher = StatePublisher(self._home)
            self._publish_state()
            with self._log_errors():
                if self._host_pid and (host := read_process_table().by_pid.get(self._host_pid)):
                    update_cache(self._home, OriginCache(set(), {}), OriginCache({host.key}, {}))

    def _publish_state(self) -> None:
        if self._publisher and not self._is_stopped and self._home.root.is_dir():
            report = StateReport(
                activity=self._get_activity(),
                cause=self._pause_reason or self._cycle_error,
                trial=self._self_test_state,
                closed=self._closed_count,
                freed=self._freed_bytes,
            )
            with self._log_errors():
                self._publisher.publish_report(report)

    def _get_activity(self) -> JanitorActivity:
        if self._pause_reason:
            return "paused"
        if not self._settings.enabled:
            return "off"
        if self._cycle_error:
            return "failing"
        if self._settings.dry_run:
            return "dry-run"
        return "trial-failed" if self._self_test_state == "failed" else "working"

    def _wait_for_next_cycle(self, is_first_cycle: bool) -> bool:
        """Wait until the next cycle is due, following any change of settings. Return False if the janitor stops."""
        start_time = time.monotonic()
        with self._condition:
            while not self._is_stopped:
                is_startup_cycle = is_first_cycle and self._settings.reap_on_startup
                delay_seconds = STARTUP_DELAY_SECONDS if is_startup_cycle else self._settings.interval_seconds
                remaining_seconds = start_time + delay_seconds - time.monotonic()
                if remaining_seconds <= 0:
                    return True
                self._condition.wait(min(remaining_seconds, 1))  # Windows delivers Ctrl+C only between waits
        return False

    def _log_reason_once(self, runner: Process, reason: Reason, row: RunnerRow) -> None:
        if (runner.key, reason) not in self._logged_reasons:
            with self._log_errors():
                append_log_line(self._home, describe_runner(row))
                self._logged_reasons.add((runner.key, reason))

    @contextmanager
    def _log_errors(self) -> Iterator[None]:
        """Suppress any exception in the `with` block, and log it unless it equals the last one logged."""
        try:
            yield
        except Exception as error:
            message = convert_error(error).text
            if message != self._last_logged_error:
                self._last_logged_error = message
                with suppress(OSError):
                    append_log_line(self._home, Message("processes.log-fault", cause=message))


def append_log_line(home: Home, message: Message) -> None:
    """Append `message` to the janitor's log, rotating the file when it is full.

    The log is always in English, like other logs that are attached to bug reports.
    """
    path = home.root / LOG_FILE_NAME
    timestamp = time.strftime("%Y-%m-%dT%H:%M:%S%z")
    line = f"{timestamp} {text.escape_unprintable(message.render('en'))}\n".encode()
    with suppress(OSError):  # the log does not exist yet, or a viewer has it open on Windows
        if path.stat().st_size + len(line) > _MAX_LOG_BYTES:
            path.replace(f"{path}.1")
    with open(path, "ab", opener=open_private) as file:
        file.write(line)


def describe_runner(row: RunnerRow) -> Message:
    """Return the line that says whether the runner in `row` was closed or kept, and why."""
    host = row["host"] or Message("processes.log-no-host")
    job = Message("processes.log-job", pids=row["members"]) if row["members"] else ""
    runner = Message("processes.log-runner", pid=row["pid"], host=host, age=row["age"], job=job)
    code = row["reason"]["code"]
    explanation = row["reason"]["message"]
    if code == Reason.CLOSED.code:
        return Message("processes.log-closed", runner=runner, memory=row["memory"], why=explanation)
    return Message("processes.log-kept", runner=runner, memory=row["memory"], code=code, why=explanation)
