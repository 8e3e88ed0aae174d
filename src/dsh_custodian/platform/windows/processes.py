"""The Windows back end of `process_control`. It sees the processes of all users."""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from ctypes import byref, c_int64, c_size_t, c_void_p
from ctypes.wintypes import DWORD, LONG, USHORT

from dsh_custodian.platform.base import Process
from dsh_custodian.platform.windows import api

assert sys.platform == "win32"

_SYSTEM_PROCESS_INFORMATION = 5
_WM_CLOSE = 0x10


class _ProcessEntry(ctypes.Structure):
    """The leading fields of SYSTEM_PROCESS_INFORMATION.

    One system call returns these for all processes, whereas psutil makes a call for each parent pid.
    """

    _fields_ = (
        ("next_entry_offset", DWORD),
        ("thread_count", DWORD),
        ("private_working_set", c_int64),
        ("hard_fault_count", DWORD),
        ("peak_thread_count", DWORD),
        ("cycle_count", c_int64),
        ("creation_time", c_int64),
        ("user_time", c_int64),
        ("kernel_time", c_int64),
        ("name_size", USHORT),
        ("name_capacity", USHORT),
        ("name_address", c_void_p),
        ("priority", LONG),
        ("pid", c_size_t),
        ("parent_pid", c_size_t),
        ("handle_count", DWORD),
        ("logon_session", DWORD),
        ("process_key", c_size_t),
        ("peak_virtual_size", c_size_t),
        ("virtual_size", c_size_t),
        ("page_fault_count", DWORD),
        ("peak_working_set", c_size_t),
        ("working_set", c_size_t),
    )


def get_clock_ms() -> int:
    """Return the current time on the clock of `Process.start_ms`, which is the wall clock."""
    return round(time.time() * 1000)


def get_boot_id() -> str:
    """Return "", because wall-clock start times are comparable across boots."""
    return ""


def _iter_process_entries() -> Iterator[_ProcessEntry]:
    buffer = api.read_system_information(_SYSTEM_PROCESS_INFORMATION)
    offset = 0
    while True:
        entry = _ProcessEntry.from_buffer(buffer, offset)
        if entry.pid and entry.thread_count:  # skip the idle process, and processes that have exited
            yield entry
        if not entry.next_entry_offset:
            return
        offset += entry.next_entry_offset


def list_processes() -> list[Process]:
    """Return the running processes of all users."""
    processes = []
    for entry in _iter_process_entries():
        name = ctypes.wstring_at(entry.name_address, entry.name_size // 2) if entry.name_address else ""
        start_ms = api.filetime_to_unix_ms(entry.creation_time)
        # Terminating a process does not free shared pages, and a runner shares most of its pages with its host.
        memory_bytes = entry.private_working_set or entry.working_set  # Wine reports only `working_set`
        processes.append(Process(entry.pid, entry.parent_pid, name, start_ms, memory_bytes))
    return processes


def read_logon_sessions() -> dict[int, int]:
    """Return the logon session of each pid. The desktop, each remote login and the services have separate ones."""
    return {entry.pid: entry.logon_session for entry in _iter_process_entries()}


def get_private_memory(process: Process) -> int:
    """Return the private working set of `process` in bytes, which `list_processes` has already read."""
    return process.memory_bytes


def is_owned_by_current_user(process: Process) -> bool:
    """Return whether `process` runs as the current user. Return False if its user is unreadable."""
    import psutil

    try:
        return psutil.Process(process.pid).username() == psutil.Process().username()
    except (psutil.Error, OSError):
        return False


def request_exit(process: Process) -> bool:
    """Post WM_CLOSE to the windows of `process`, and return whether it had any.

    A console is shared, possibly with the host, so a console window is not closed and Ctrl+C is not sent.
    """
    user32 = api.load_user32()
    post_results = []

    def close_window_if_owned(window: int, _: int) -> bool:
        owner_pid = DWORD()
        user32.get_window_pid(window, byref(owner_pid))
        if owner_pid.value == process.pid:
            class_name = ctypes.create_unicode_buffer(64)
            if user32.get_class_name(window, class_name, len(class_name)) and "Console" not in class_name.value:
                post_results.append(user32.post_message(window, _WM_CLOSE, 0, 0))
        return True  # continue the enumeration

    with suppress(ProcessLookupError, PermissionError), api.open_process(process):
        user32.enumerate_windows(api.EnumWindowsCallback(close_window_if_owned), 0)
    return any(post_results)


def kill_process(process: Process) -> None:
    """Terminate `process` with exit status 1, unless it has exited or denies access."""
    with suppress(ProcessLookupError, PermissionError), api.open_process(process, api.PROCESS_TERMINATE) as handle:
        api.terminate_process(handle, 1)
