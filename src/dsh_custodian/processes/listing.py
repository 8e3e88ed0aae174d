"""Lists a home's hosts, runners and leftovers as result rows."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from dsh_custodian.home.layout import Home
from dsh_custodian.platform import process_control, process_info
from dsh_custodian.platform.base import Process
from dsh_custodian.processes.policy import find_keep_reason
from dsh_custodian.processes.results import LeftoverRow, ProcessListing, ProcessRow, Reason, RunnerRow
from dsh_custodian.processes.sampling import Sample, Sampler
from dsh_custodian.processes.snapshot import Origin, ProcessSnapshot, ProcessTable, Runner

NameLookup = Callable[[str], str | None]  # from a session id to the agent's name or the conversation's title


def _omit_name(session_id: str) -> None:
    return None


def list_home_processes(home: Home, get_name: NameLookup = _omit_name) -> ProcessListing:
    """Return the hosts, runners and leftovers of `home`, and update its origin cache."""
    sampler = Sampler(home)
    sample = sampler.take_sample(full_scan=True)
    with suppress(OSError):  # listing must also work on a read-only home
        sample.store_origins(home)
    table = sample.snapshot.table
    runner_rows = []
    for runner in sample.snapshot.runners:
        reason = find_keep_reason(table, runner, os.getpid()) or Reason.LINGERING
        runner_rows.append(build_runner_row(sample, runner, reason, get_name))
    return {
        "hosts": [build_process_row(table, host) for host in sample.snapshot.hosts],
        "runners": runner_rows,
        "leftovers": _build_leftover_rows(sample, sampler.find_leftovers(sample), get_name),
    }


def list_session_leftovers(home: Home, session_ids: Collection[str]) -> list[LeftoverRow]:
    """Return the leftovers that the conversations or agents in `session_ids` started."""
    selected_ids = set(session_ids)
    sampler = Sampler(home)
    sample = sampler.take_sample(full_scan=True)
    leftovers = [
        process for process in sampler.find_leftovers(sample) if sample.origins[process].session_id in selected_ids
    ]
    return _build_leftover_rows(sample, leftovers, _omit_name)


def build_process_row(table: ProcessTable, process: Process) -> ProcessRow:
    program = process.name
    # Linux names a process after its main thread, which Node renames.
    if program.endswith("MainThread") and (executable := process_info.read_executable(process)):
        program = os.path.basename(executable)
    return {
        "pid": process.pid,
        "started": process.start_ms,
        "program": program,
        "memory": process_control.get_private_memory(process),
        "age": table.get_age_seconds(process),
    }


def build_runner_row(sample: Sample, runner: Runner, reason: Reason, get_name: NameLookup = _omit_name) -> RunnerRow:
    """Return the row of `runner`. Its session is that of the first child or Job member whose session is known."""
    table = sample.snapshot.table
    members = [member for member in table.select_by_pids(sorted(runner.member_pids)) if not member.is_console_host]
    session_id = None
    for process in [*table.get_children(runner.process), *members]:
        if session_id is None and process in sample.origins:
            session_id = sample.origins[process].session_id
    return {
        **build_process_row(table, runner.process),
        "host": runner.host.pid if runner.host else None,
        "session": session_id,
        "origin": get_name(session_id) if session_id else None,
        "reason": reason.to_info(),
        "members": [member.pid for member in members],
    }


def _build_leftover_rows(sample: Sample, leftovers: list[Process], get_name: NameLookup) -> list[LeftoverRow]:
    """Return the rows of `leftovers`, oldest first."""
    table = sample.snapshot.table
    leftover_set = set(leftovers)
    rows: list[LeftoverRow] = []
    for process in sorted(leftovers, key=lambda process: (process.start_ms, process.pid)):
        origin = sample.origins[process]
        reason = Reason.DETACHED if _has_running_host(sample.snapshot, process, origin) else Reason.HOST_EXITED
        rows.append(
            {
                **build_process_row(table, process),
                "host": origin.host_key[0] if origin.host_key else None,
                "session": origin.session_id,
                "origin": get_name(origin.session_id) if origin.session_id else None,
                "reason": reason.to_info(),
                "parent": process.parent_pid if table.get_parent(process) in leftover_set else None,
                "ports": process_info.read_listening_ports(process),
                "evidence": origin.evidence,
            }
        )
    return rows


def _has_running_host(snapshot: ProcessSnapshot, process: Process, origin: Origin) -> bool:
    """Return whether the host of `process` still runs. If its host is unknown, any older host of the home counts."""
    if origin.host_key:
        return any(host.key == origin.host_key for host in snapshot.hosts)
    return any(host.start_ms <= process.start_ms for host in snapshot.hosts)
