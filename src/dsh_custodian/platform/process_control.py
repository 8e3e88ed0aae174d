"""Lists and terminates processes, and reads the Jobs of the host's runners, through this system's back end.

Only Windows has Jobs and lingering runners. On other systems a runner replaces itself with its command.
"""

import sys
from collections.abc import Collection
from typing import Protocol

from dsh_custodian.platform.base import HandoverResult, JobMembers, Process

if sys.platform == "win32":
    from dsh_custodian.platform.windows import jobs
    from dsh_custodian.platform.windows import processes as _backend
else:
    from dsh_custodian.platform import posix as _backend

RUNNERS_LINGER = sys.platform == "win32"

get_boot_id = _backend.get_boot_id
get_clock_ms = _backend.get_clock_ms
get_private_memory = _backend.get_private_memory
is_owned_by_current_user = _backend.is_owned_by_current_user
kill_process = _backend.kill_process
list_processes = _backend.list_processes
request_exit = _backend.request_exit


class JobTable(Protocol):
    """The Job handles of some processes at one moment. `windows.jobs.JobTable` implements and documents it."""

    def read_jobs(self, owner: Process) -> list[JobMembers] | None: ...

    def close_runner(self, runner: Process, host: Process) -> HandoverResult: ...


def read_job_table(owners: Collection[Process]) -> JobTable | None:
    """Return the Job handles that `owners` hold now, or None on a system without Jobs."""
    if sys.platform == "win32":
        return jobs.JobTable(owners)
    return None


def run_handover_self_test() -> bool:
    """Test the handover of a Job on child processes of our own, and return whether it works on this machine."""
    if sys.platform == "win32":
        return jobs.run_handover_self_test()
    return False
