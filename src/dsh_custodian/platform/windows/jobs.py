"""Reads the Jobs that other processes hold, hands a runner's Job over to its host, and self-tests that handover.

A Job terminates its members when its last handle closes. A copy of the handle left open in this process would keep
them alive after the host exits, so every function closes the handles that it opens.
"""

import ctypes
import os
import struct
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from dsh_custodian.platform.base import HandoverResult, JobMembers, Process
from dsh_custodian.platform.windows import api, processes

assert sys.platform == "win32"

_SYSTEM_EXTENDED_HANDLE_INFORMATION = 64
_HANDLE_LIST_HEADER = struct.Struct("PP")
_HANDLE_ENTRY = struct.Struct("PPPIHHII")  # SYSTEM_HANDLE_TABLE_ENTRY_INFO_EX
_JOB_PROCESS_ID_LIST = 3
_PROCESS_ID_LIST_HEADER = struct.Struct("II")
_ERROR_MORE_DATA = 234
_JOB_EXTENDED_LIMIT_INFORMATION = 9
_EXTENDED_LIMIT_SIZE = 144 if struct.calcsize("P") == 8 else 112
_KILL_ON_JOB_CLOSE = 0x2000

_SELF_TEST_EXIT_TIMEOUT_SECONDS = 10
_SELF_TEST_SURVIVAL_SECONDS = 0.3  # how long the Job's member must outlive the runner


class JobTable:
    """The Job handles that `owners` hold at construction. Listing the machine's handles is slow, so it is done once."""

    def __init__(self, owners: Collection[Process]) -> None:
        self._job_handles_by_pid: dict[int, list[int]] = {owner.pid: [] for owner in owners}
        # The object type number of a Job differs between Windows builds, so read it from a Job of our own.
        with api.closing_handle(api.create_job(None, None)) as reference_job:
            handle_types = _read_handle_types({os.getpid(), *self._job_handles_by_pid})
        job_type = handle_types.get((os.getpid(), reference_job))
        for (pid, handle), object_type in handle_types.items():
            if pid in self._job_handles_by_pid and object_type == job_type:
                self._job_handles_by_pid[pid].append(handle)

    def read_jobs(self, owner: Process) -> list[JobMembers] | None:
        """Return the members of each Job that `owner` holds, or None if any of its Jobs is unreadable."""
        try:
            with (
                api.open_process(owner, api.PROCESS_DUP_HANDLE) as owner_handle,
                self._open_jobs(owner, owner_handle) as jobs,
            ):
                return [_read_job_members(job) for job in jobs]
        except OSError:
            return None

    def close_runner(self, runner: Process, host: Process) -> HandoverResult:
        """Hand the Job of `runner` over to `host`, verify that `host` holds it, and only then terminate `runner`."""
        try:
            with (
                api.open_process(host, api.PROCESS_DUP_HANDLE) as host_handle,
                api.open_process(runner, api.PROCESS_DUP_HANDLE | api.PROCESS_TERMINATE) as runner_handle,
                self._open_jobs(runner, runner_handle) as jobs,
            ):
                if len(jobs) != 1:
                    return HandoverResult.JOB_AMBIGUOUS
                member_pids = _read_job_members(jobs[0])
                if runner.pid in member_pids or os.getpid() in member_pids:
                    return HandoverResult.JOB_AMBIGUOUS
                if member_pids and not self._hand_over_job(jobs[0], host, host_handle):
                    return HandoverResult.FAILED
                api.terminate_process(runner_handle, 0)  # the host treats any other exit status as a failure
                return HandoverResult.CLOSED
        except ProcessLookupError:
            return HandoverResult.PROCESS_EXITED
        except OSError:
            return HandoverResult.FAILED

    def _hand_over_job(self, job: int, host: Process, host_handle: int) -> bool:
        """Give `host` a handle to `job`, and return whether it verifiably holds one."""
        # The host already has one if a janitor was interrupted between the handover and the termination.
        if any(_refers_to_job(host_handle, handle, job) for handle in self._job_handles_by_pid[host.pid]):
            return True
        handle_in_host = api.duplicate_handle(api.CURRENT_PROCESS, job, host_handle)
        return _refers_to_job(host_handle, handle_in_host, job) and api.is_running(host_handle)

    @contextmanager
    def _open_jobs(self, owner: Process, owner_handle: int) -> Iterator[list[int]]:
        """Yield local copies of the Job handles of `owner`, and close them afterwards."""
        with ExitStack() as stack:
            copies = []
            for handle in self._job_handles_by_pid[owner.pid]:
                copy = api.duplicate_handle(owner_handle, handle, api.CURRENT_PROCESS)
                copies.append(stack.enter_context(api.closing_handle(copy)))
            yield copies


def _read_handle_types(pids: set[int]) -> dict[tuple[int, int], int]:
    """Return the object type number of every handle that the processes in `pids` hold, keyed by (pid, handle)."""
    buffer = api.read_system_information(_SYSTEM_EXTENDED_HANDLE_INFORMATION)
    entry_count, _ = _HANDLE_LIST_HEADER.unpack_from(buffer)
    end_offset = _HANDLE_LIST_HEADER.size + entry_count * _HANDLE_ENTRY.size
    entries = _HANDLE_ENTRY.iter_unpack(memoryview(buffer)[_HANDLE_LIST_HEADER.size : end_offset])
    return {(pid, handle): object_type for _, pid, handle, _, _, object_type, _, _ in entries if pid in pids}


def _refers_to_job(process_handle: int, remote_handle: int, job: int) -> bool:
    """Return whether `remote_handle`, a handle in another process, refers to the same object as our handle `job`."""
    with (
        suppress(OSError),
        api.closing_handle(api.duplicate_handle(process_handle, remote_handle, api.CURRENT_PROCESS)) as copy,
    ):
        return bool(api.are_same_object(copy, job))
    return False


def _read_job_members(job: int, capacity: int = 256) -> JobMembers:
    """Return the pids in `job`. `capacity` is the number of pids to allocate for, and grows until all fit."""
    buffer = ctypes.create_string_buffer(_PROCESS_ID_LIST_HEADER.size + struct.calcsize(f"{capacity}P"))
    try:
        api.query_job(job, _JOB_PROCESS_ID_LIST, buffer, len(buffer), None)
    except OSError as error:
        if error.winerror != _ERROR_MORE_DATA:
            raise
        return _read_job_members(job, capacity * 4)
    _, pid_count = _PROCESS_ID_LIST_HEADER.unpack_from(buffer)
    return frozenset(struct.unpack_from(f"{pid_count}P", buffer, _PROCESS_ID_LIST_HEADER.size))


def run_handover_self_test() -> bool:
    """Return whether, after a handover, a Job's member outlives the runner and still exits with the host.

    The test uses child processes of our own, so that it can run before any of the user's depend on the handover.
    """
    with (
        suppress(OSError, LookupError),
        _spawn_idle_process() as (host_child, host),
        _spawn_idle_process() as (runner_child, runner),
        _spawn_idle_process() as (member_child, member),
    ):
        create_runner_job(runner, [member])
        if JobTable([host, runner]).close_runner(runner, host) is not HandoverResult.CLOSED:
            return False
        if _wait_for_exit(runner_child, _SELF_TEST_EXIT_TIMEOUT_SECONDS) != 0:
            return False
        if _wait_for_exit(member_child, _SELF_TEST_SURVIVAL_SECONDS) is not None:
            return False
        host_child.kill()
        return _wait_for_exit(member_child, _SELF_TEST_EXIT_TIMEOUT_SECONDS) is not None
    return False


def create_runner_job(owner: Process, members: list[Process]) -> None:
    """Put `members` into a new kill-on-close Job and give `owner` the only handle to it, as a runner has."""
    limits = struct.pack("16xI", _KILL_ON_JOB_CLOSE).ljust(_EXTENDED_LIMIT_SIZE, b"\0")
    with (
        api.closing_handle(api.create_job(None, None)) as job,
        api.open_process(owner, api.PROCESS_DUP_HANDLE) as owner_handle,
    ):
        api.configure_job(job, _JOB_EXTENDED_LIMIT_INFORMATION, limits, _EXTENDED_LIMIT_SIZE)
        for member in members:
            with api.open_process(member, api.PROCESS_SET_QUOTA | api.PROCESS_TERMINATE) as member_handle:
                api.assign_to_job(job, member_handle)
        api.duplicate_handle(api.CURRENT_PROCESS, job, owner_handle)


@contextmanager
def _spawn_idle_process() -> Iterator[tuple["subprocess.Popen[bytes]", Process]]:
    """Start a child that only waits for the end of its standard input, and therefore cannot outlive this process."""
    # In a virtual environment, `sys.executable` is a launcher that holds a Job of its own.
    python = getattr(sys, "_base_executable", sys.executable)
    with subprocess.Popen(
        [python, "-I", "-S", "-c", "import os; os.read(0, 1)"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=subprocess.CREATE_NO_WINDOW,
    ) as child:
        try:
            processes_by_pid = {process.pid: process for process in processes.list_processes()}
            yield child, processes_by_pid[child.pid]
        finally:
            child.kill()  # otherwise a child that a virus scanner has suspended would block the janitor


def _wait_for_exit(child: "subprocess.Popen[bytes]", timeout_seconds: float) -> int | None:
    """Return the exit status of `child`, or None if it still runs after `timeout_seconds`."""
    with suppress(subprocess.TimeoutExpired):
        return child.wait(timeout_seconds)
    return None
