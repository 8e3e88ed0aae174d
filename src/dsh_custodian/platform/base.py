"""The types and exceptions that the back ends share with their callers."""

from enum import Enum, auto
from typing import NamedTuple

ProcessKey = tuple[int, int]  # (pid, start_ms); a pid alone does not identify a process, because pids are reused
JobMembers = frozenset[int]  # the pids in a Windows Job

_CONSOLE_HOST_NAMES = ("conhost.exe", "openconsole.exe")


class Process(NamedTuple):
    """One entry of the system's process list."""

    pid: int
    parent_pid: int  # on Windows, an unrelated process may have reused this pid since
    name: str
    start_ms: int  # on the clock of `process_control.get_clock_ms`
    memory_bytes: int = 0
    session_leader_pid: int = 0  # the leader of its POSIX session; 0 on Windows

    @property
    def key(self) -> ProcessKey:
        return self.pid, self.start_ms

    @property
    def is_console_host(self) -> bool:
        return self.name.lower() in _CONSOLE_HOST_NAMES


class HandoverResult(Enum):
    """The outcome of handing a runner's Job over to its host and then terminating the runner."""

    CLOSED = auto()
    JOB_AMBIGUOUS = auto()  # the runner does not hold exactly one Job, or that Job contains the runner or this process
    PROCESS_EXITED = auto()  # the runner or the host
    FAILED = auto()


class DescriptorLimitError(Exception):
    """The limit on open files cannot be raised to the number that the leases require."""

    def __init__(self, required_count: int, hard_limit: int) -> None:
        super().__init__(required_count, hard_limit)
        self.required_count = required_count
        self.hard_limit = hard_limit


class UnreachableHostError(Exception):
    """A running host might ignore our lease, so the lease is refused even though no host may be holding it.

    The host either runs in another Windows logon session, or has an environment that we cannot read.
    """

    def __init__(self, pid: int, *, in_other_logon_session: bool) -> None:
        super().__init__(pid)
        self.pid = pid
        self.in_other_logon_session = in_other_logon_session
