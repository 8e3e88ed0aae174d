"""The hosts that use a home: which are running, and what each has reported about itself.

A running worker has a presence file, and holds a kernel lock on a second file. A host record outlives it, because the
home names no host version anywhere else and the command line cannot ask a host that is not running. There is one
record for each pair of profile and host version, since several versions may share a home.
"""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from dsh_custodian.fs import files
from dsh_custodian.home import leases
from dsh_custodian.home.layout import Home, encode_session_id
from dsh_custodian.logs.events import HOST_TYPES
from dsh_custodian.messages import Message
from dsh_custodian.platform import filesystem, process_control, process_info
from dsh_custodian.platform.base import Process

_HOST_PROGRAM_NAMES = ("deepseek-harness", "deepseek harness", "deepseekharness", "@deepseek-ai")


class WorkerPresence(msgspec.Struct, frozen=True, kw_only=True):
    host_pid: int
    pid: int
    profile: str
    version: str  # of this product
    address: str
    sessions_root: str = msgspec.field(name="sessions")
    next_cleanup: int | None = None  # when automatic clean-up runs next, in milliseconds since the epoch


def get_presence_directory(home: Home) -> Path:
    return home.state / "hosts"


def register_worker(home: Home, name: str, worker: WorkerPresence) -> BinaryIO | None:
    """Publish a worker under a `name` that was never used. It counts as running while the returned lock is open."""
    for path in _list_presence_files(home):
        if not _is_alive(path):
            unregister_worker(home, path.stem)
    files.make_directory(get_presence_directory(home))
    lock = files.try_lock(get_presence_directory(home) / f"{name}.lock")
    update_worker(home, name, worker)
    return lock


def update_worker(home: Home, name: str, worker: WorkerPresence) -> None:
    files.write_atomically(
        get_presence_directory(home) / f"{name}.json", json.dumps(msgspec.to_builtins(worker)).encode()
    )


def unregister_worker(home: Home, name: str) -> None:
    for suffix in (".json", ".lock"):
        with suppress(OSError):
            (get_presence_directory(home) / f"{name}{suffix}").unlink()


def list_workers(home: Home) -> list[WorkerPresence]:
    workers = []
    for path in _list_presence_files(home):
        with suppress(FileNotFoundError, ValueError, msgspec.ValidationError):  # it has just exited
            if _is_alive(path):
                workers.append(msgspec.convert(json.loads(path.read_bytes()), WorkerPresence))
    return workers


def is_any_host_running(home: Home) -> bool:
    """Return whether a host uses `home`. One without the plugin is inferred, so use this only to keep a file."""
    if list_workers(home):
        return True
    import psutil  # slow to import

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):  # it has exited, or belongs to another user
            if _is_host_command(process.cmdline()) and _uses_home(process.environ(), home):
                return True
    return False


def describe_lease_holders(home: Home, directories: Collection[str]) -> dict[str, Message]:
    """Return the pid and ports of the host that holds each leased one of these session directories.

    The host that this process is the worker of is left out.
    """
    hosts = _list_other_hosts(home)
    holders = leases.find_holders(directories, hosts) if hosts else {}
    descriptions = {host: _describe_process(host) for host in hosts} if holders else {}
    return {
        directory: Message("findings.holder", process=descriptions[candidates[0]])
        if len(candidates) == 1
        else Message("findings.holder-candidates", processes=[descriptions[host] for host in candidates])
        for directory, candidates in holders.items()
    }


def _list_other_hosts(home: Home) -> list[Process]:
    hosts = [one for one in process_control.list_processes() if process_info.may_be_host(one) and _has_home(one, home)]
    own_host_pids = {worker.host_pid for worker in list_workers(home) if worker.pid == os.getpid()}
    # The Desktop app's main process only starts its host.
    parent_pids = {host.parent_pid for host in hosts if process_info.is_desktop_name(host.name)}
    return [host for host in hosts if host.pid not in own_host_pids | parent_pids]


def _has_home(host: Process, home: Home) -> bool:
    host_home = process_info.read_host_home(host)
    return host_home is not None and filesystem.is_same_file(host_home, home.root)


def _describe_process(process: Process) -> Message:
    if ports := process_info.read_listening_ports(process):
        return Message("findings.process-with-ports", pid=process.pid, ports=ports)
    return Message("findings.process", pid=process.pid)


def _is_host_command(arguments: list[str]) -> bool:
    """Return whether the program, or the script that Node runs, is named like a host."""
    return any(
        os.path.splitext(os.path.basename(argument))[0] == "dsh"
        or any(name in argument.lower() for name in _HOST_PROGRAM_NAMES)
        for argument in arguments[:2]
    )


def _uses_home(environment: dict[str, str], home: Home) -> bool:
    user_directory = environment.get("USERPROFILE") or environment.get("HOME") or os.path.expanduser("~")
    root = environment.get("DSH_HOME", "").strip() or os.path.join(user_directory, ".dsh")
    return os.path.samefile(os.path.expanduser(root), home.root)


def _list_presence_files(home: Home) -> list[Path]:
    directory = get_presence_directory(home)
    return [directory / name for name in files.list_names(directory) if name.endswith(".json")]


def _is_alive(presence_file: Path) -> bool:
    return files.is_locked(presence_file.with_suffix(".lock"))


class HostRecord(msgspec.Struct, frozen=True, kw_only=True):
    version: int = 1  # of this schema
    host_version: str | None  # None if the host does not report it; for messages only
    profile: str
    started: int  # the latest start of a worker in this host, in milliseconds since the epoch
    event_types: list[str]  # that the host loads without `ignorable`; empty if it does not report them
    temp_directory: str  # that holds the host's spill and subprocess output


def write_host_record(home: Home, record: HostRecord) -> None:
    file_name = encode_session_id(f"{record.profile}_{record.host_version or 'unknown'}")
    files.write_atomically(_get_record_directory(home) / f"{file_name}.json", msgspec.json.encode(record))


def read_host_records(home: Home) -> list[HostRecord]:
    """Return the readable records, the most recently started host first."""
    records = []
    for path in _get_record_directory(home).glob("*.json"):
        try:
            records.append(msgspec.json.decode(path.read_bytes(), type=HostRecord))
        except (OSError, msgspec.DecodeError):
            continue  # the host writes it again at its next start
    return sorted(records, key=lambda record: record.started, reverse=True)


def get_known_event_types(home: Home) -> frozenset[str]:
    """Return the event types of every supported host line, and those of each host recorded in `home`."""
    return HOST_TYPES.union(*(record.event_types for record in read_host_records(home)))


def _get_record_directory(home: Home) -> Path:
    return home.state / "host-records"
