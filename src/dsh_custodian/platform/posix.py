"""The Linux and macOS back end of `process_control`. It sees only the current user's processes."""

import os
import signal
import sys
import time
from contextlib import suppress

from dsh_custodian.platform.base import Process

assert sys.platform != "win32"


def read_process_with_psutil(pid: int) -> Process | None:
    """Return the process `pid`, or None if it has exited or belongs to another user. macOS uses this reader."""
    import psutil

    with suppress(psutil.Error, OSError, SystemError):
        target = psutil.Process(pid)
        with target.oneshot():
            if target.uids().real != os.getuid() or target.status() == psutil.STATUS_ZOMBIE:
                return None
            # `create_time()` shifts when the system clock is set, which would give one process two keys. psutil
            # identifies a process by the kernel's own start time, but has no public accessor for it.
            _, kernel_start_time = getattr(target, "_ident", (pid, None))
            start_ms = round((kernel_start_time or target.create_time()) * 1000)
            return Process(pid, target.ppid(), target.name(), start_ms, target.memory_info().rss, os.getsid(pid))
    return None


if sys.platform == "linux":
    _TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
    _PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
    # Indexes into the fields of /proc/PID/stat that follow the name.
    _STATE, _PARENT_PID, _SESSION_ID, _START_TICKS, _RESIDENT_PAGES = 0, 1, 3, 19, 21
    _EXITED_STATES = (b"Z", b"X")

    def get_clock_ms() -> int:
        """Return the current time on the clock of `Process.start_ms`.

        It counts from boot, because wall-clock start times would shift whenever the system clock is set.
        """
        return round(time.clock_gettime(time.CLOCK_BOOTTIME) * 1000)

    def get_boot_id() -> str:
        """Return the id of this boot. Start times are comparable only within one boot."""
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()

    def get_private_memory(process: Process) -> int:
        """Return the resident bytes of `process` without file-backed pages, which are shared and outlive it."""
        try:
            with open(f"/proc/{process.pid}/statm") as file:
                _, resident_pages, shared_pages, *_ = file.read().split()
        except (OSError, ValueError):
            return process.memory_bytes
        return (int(resident_pages) - int(shared_pages)) * _PAGE_SIZE

    def _list_pids() -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def _read_process(pid: int) -> Process | None:
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                line = file.read(4096)
            owner_uid = os.stat(f"/proc/{pid}").st_uid
        except OSError:
            return None
        head, _, tail = line.rpartition(b")")  # the name may contain any character, including ")"
        fields = tail.split()
        if owner_uid != os.getuid() or not fields or fields[_STATE] in _EXITED_STATES:
            return None
        name = head.partition(b"(")[2].decode(errors="replace")
        start_ms = int(fields[_START_TICKS]) * 1000 // _TICKS_PER_SECOND
        memory_bytes = int(fields[_RESIDENT_PAGES]) * _PAGE_SIZE
        return Process(pid, int(fields[_PARENT_PID]), name, start_ms, memory_bytes, int(fields[_SESSION_ID]))

else:

    def get_clock_ms() -> int:
        """Return the current time on the clock of `Process.start_ms`, which is the wall clock."""
        return round(time.time() * 1000)

    def get_boot_id() -> str:
        """Return "", because wall-clock start times are comparable across boots."""
        return ""

    def get_private_memory(process: Process) -> int:
        """Return all resident bytes of `process`, because macOS reports shared pages only to root."""
        return process.memory_bytes

    def _list_pids() -> list[int]:
        import psutil

        return psutil.pids()

    _read_process = read_process_with_psutil


def list_processes() -> list[Process]:
    """Return the running processes of the current user."""
    return [process for pid in _list_pids() if (process := _read_process(pid))]


def is_owned_by_current_user(process: Process) -> bool:
    """Return True, because `list_processes` omits the processes of other users."""
    return True


def request_exit(process: Process) -> bool:
    """Send SIGTERM to `process`, and return whether the signal was sent."""
    is_sent = _send_signal(process, signal.SIGTERM)
    _send_signal(process, signal.SIGCONT)  # a stopped process cannot handle SIGTERM
    return is_sent


def kill_process(process: Process) -> None:
    """Send SIGKILL to `process`, unless it has exited or denies access."""
    _send_signal(process, signal.SIGKILL)


def _send_signal(process: Process, signal_number: int) -> bool:
    """Signal `process` after checking that its pid has not been reused. Return whether the signal was sent."""
    current = _read_process(process.pid)
    if current is None or current.key != process.key:
        return False
    try:
        os.kill(process.pid, signal_number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
