"""Bindings for every Win32 and NT function that the product calls, and wrappers that manage handles and buffers.

A failed call raises `OSError` unless its comment says otherwise.
"""

import ctypes
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, HWND, LONG, LPARAM, LPCWSTR, UINT, WORD, WPARAM
from typing import Any

from dsh_custodian.platform.base import Process

assert sys.platform == "win32"

# Access rights to a process.
PROCESS_TERMINATE = 0x1
PROCESS_DUP_HANDLE = 0x40
PROCESS_SET_QUOTA = 0x100
_PROCESS_QUERY_LIMITED_INFORMATION = 0x1000
_SYNCHRONIZE = 0x100000

_DUPLICATE_SAME_ACCESS = 2
_WAIT_TIMEOUT = 0x102
_STATUS_INFO_LENGTH_MISMATCH = 0xC0000004
_ERROR_INVALID_PARAMETER = 87
_UNIX_EPOCH_MS = 11_644_473_600_000  # counted from 1601
_INITIAL_BUFFER_SIZE = 1 << 18

# Private instances, so that these prototypes do not affect other users of `ctypes.windll`.
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernelbase = ctypes.WinDLL("kernelbase")
_ntdll = ctypes.WinDLL("ntdll")


def _bind_function(library: ctypes.WinDLL, name: str, result_type: Any, *argument_types: Any) -> Any:
    function = library[name]
    function.restype = result_type
    function.argtypes = argument_types
    return function


def _raise_if_zero(result: Any, *_: object) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _bind_checked(name: str, result_type: Any, *argument_types: Any) -> Any:
    """Bind a function of kernel32 so that a zero result raises `OSError`."""
    function = _bind_function(_kernel32, name, result_type, *argument_types)
    function.errcheck = _raise_if_zero
    return function


close_handle = _bind_checked("CloseHandle", BOOL, HANDLE)
_duplicate_handle = _bind_checked("DuplicateHandle", BOOL, HANDLE, HANDLE, HANDLE, c_void_p, DWORD, BOOL, DWORD)

_get_current_process = _bind_checked("GetCurrentProcess", HANDLE)
_open_process = _bind_checked("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
_get_process_times = _bind_checked("GetProcessTimes", BOOL, HANDLE, c_void_p, c_void_p, c_void_p, c_void_p)
terminate_process = _bind_checked("TerminateProcess", BOOL, HANDLE, UINT)

create_job = _bind_checked("CreateJobObjectW", HANDLE, c_void_p, c_void_p)
query_job = _bind_checked("QueryInformationJobObject", BOOL, HANDLE, DWORD, c_void_p, DWORD, c_void_p)
configure_job = _bind_checked("SetInformationJobObject", BOOL, HANDLE, DWORD, c_char_p, DWORD)
assign_to_job = _bind_checked("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)

create_semaphore = _bind_checked("CreateSemaphoreW", HANDLE, c_void_p, LONG, LONG, LPCWSTR)
release_semaphore = _bind_checked("ReleaseSemaphore", BOOL, HANDLE, LONG, c_void_p)

# These return a value or a status code, and never raise.
wait_for_object = _bind_function(_kernel32, "WaitForSingleObject", DWORD, HANDLE, DWORD)
get_ui_language = _bind_function(_kernel32, "GetUserDefaultUILanguage", WORD)
are_same_object = _bind_function(_kernelbase, "CompareObjectHandles", BOOL, HANDLE, HANDLE)
_query_system_information = _bind_function(_ntdll, "NtQuerySystemInformation", DWORD, DWORD, c_void_p, DWORD, c_void_p)
_convert_status_to_error = _bind_function(_ntdll, "RtlNtStatusToDosError", DWORD, DWORD)

CURRENT_PROCESS: int = _get_current_process()

EnumWindowsCallback = ctypes.WINFUNCTYPE(BOOL, HWND, LPARAM)

_buffer_sizes: dict[int, int] = {}  # by information class, the size that its last query needed


class User32:
    """The window functions of user32. They never raise."""

    def __init__(self) -> None:
        library = ctypes.WinDLL("user32")
        self.enumerate_windows = _bind_function(library, "EnumWindows", BOOL, EnumWindowsCallback, LPARAM)
        self.get_window_pid = _bind_function(library, "GetWindowThreadProcessId", DWORD, HWND, c_void_p)
        self.get_class_name = _bind_function(library, "GetClassNameW", c_int, HWND, c_void_p, c_int)
        self.post_message = _bind_function(library, "PostMessageW", BOOL, HWND, UINT, WPARAM, LPARAM)


@functools.cache
def load_user32() -> User32:
    """Load user32 on first use. Loading it needs a desktop, which a sandboxed shell may not have."""
    return User32()


@contextmanager
def closing_handle(handle: int) -> Iterator[int]:
    """Yield `handle`, and close it at the end of the `with` block."""
    try:
        yield handle
    finally:
        close_handle(handle)


@contextmanager
def open_process(process: Process, access_rights: int = 0) -> Iterator[int]:
    """Yield a handle to `process`, which prevents the reuse of its pid until the `with` block ends.

    Raises `ProcessLookupError` if `process` has exited, even if another process now has its pid.
    """
    try:
        handle = _open_process(access_rights | _PROCESS_QUERY_LIMITED_INFORMATION | _SYNCHRONIZE, False, process.pid)
    except OSError as error:
        if error.winerror == _ERROR_INVALID_PARAMETER:
            raise ProcessLookupError(f"no process has pid {process.pid}") from error
        raise
    with closing_handle(handle):
        creation_time = ctypes.c_int64()
        unused = ctypes.c_int64()
        _get_process_times(handle, byref(creation_time), byref(unused), byref(unused), byref(unused))
        if filetime_to_unix_ms(creation_time.value) != process.start_ms or not is_running(handle):
            raise ProcessLookupError(f"the process with pid {process.pid} and start_ms {process.start_ms} has exited")
        yield handle


def is_running(process_handle: int) -> bool:
    return bool(wait_for_object(process_handle, 0) == _WAIT_TIMEOUT)


def duplicate_handle(source_process: int, handle: int, target_process: int) -> int:
    """Copy `handle` from `source_process` into `target_process`, and return its value there.

    The children of `target_process` do not inherit the copy.
    """
    copy = HANDLE()
    _duplicate_handle(source_process, handle, target_process, byref(copy), 0, False, _DUPLICATE_SAME_ACCESS)
    return copy.value or 0


def filetime_to_unix_ms(filetime: int) -> int:
    return filetime // 10_000 - _UNIX_EPOCH_MS


def read_system_information(information_class: int) -> "ctypes.Array[ctypes.c_char]":
    """Return the raw bytes of one of the kernel's lists, such as that of all processes or of all handles."""
    required_size = DWORD()
    while True:
        buffer = ctypes.create_string_buffer(_buffer_sizes.get(information_class, _INITIAL_BUFFER_SIZE))
        status = _query_system_information(information_class, buffer, len(buffer), byref(required_size))
        if status == 0:
            return buffer
        if status != _STATUS_INFO_LENGTH_MISMATCH:
            raise ctypes.WinError(_convert_status_to_error(status))
        # Add a quarter, because the list may grow before the next call.
        _buffer_sizes[information_class] = max(required_size.value, len(buffer)) * 5 // 4
