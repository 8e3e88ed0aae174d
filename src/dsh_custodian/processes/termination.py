"""Terminates leftovers. This happens only on the user's request, never automatically."""

import time
from collections.abc import Iterable, Mapping

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.layout import Home
from dsh_custodian.platform import process_control
from dsh_custodian.platform.base import Process
from dsh_custodian.processes.listing import build_process_row
from dsh_custodian.processes.results import ClosedRow, ProcessRow, TerminationResult
from dsh_custodian.processes.sampling import Sampler
from dsh_custodian.processes.snapshot import ProcessTable, read_process_table

_EXIT_TIMEOUT_SECONDS = 5.0
_POLL_INTERVAL_SECONDS = 0.05


def select_leftovers(home: Home, start_ms_by_pid: Mapping[int, int | None]) -> list[ProcessRow]:
    """Return the rows of the requested leftovers and of their descendants. Refuse a pid that is not a leftover.

    `start_ms_by_pid` maps each pid to the `started` of its row, so that a reused pid is refused, or to None.
    """
    table, leftovers = _scan_leftovers(home)
    selected = []
    for pid, start_ms in start_ms_by_pid.items():
        process = table.by_pid.get(pid)
        if process is None or start_ms not in (None, process.start_ms):
            raise CustodianError("process-gone", "processes.process-gone", pid=pid)
        if process not in leftovers:
            raise CustodianError("not-a-leftover", "processes.not-a-leftover", pid=pid, program=process.name)
        selected.append(process)
    return [build_process_row(table, process) for process in table.collect_subtrees(selected) if process in leftovers]


def terminate_leftovers(
    home: Home, selected_rows: Iterable[ProcessRow], timeout_seconds: float = _EXIT_TIMEOUT_SECONDS
) -> TerminationResult:
    """Request each process in `selected_rows` to exit, and kill those that still run after `timeout_seconds`."""
    rows_by_key = {(row["pid"], row["started"]): row for row in selected_rows}
    notified = []
    for process in read_process_table().select_by_keys(rows_by_key):
        if process_control.request_exit(process):
            notified.append(process)
    _wait_for_exit(notified, timeout_seconds)

    # Scan again, because a supervisor process may have started new children meanwhile.
    table, leftovers = _scan_leftovers(home)
    subtrees = table.collect_subtrees(table.select_by_keys(rows_by_key))
    remaining = [process for process in subtrees if process in leftovers]
    for process in remaining:
        rows_by_key.setdefault(process.key, build_process_row(table, process))
        process_control.kill_process(process)
    table = _wait_for_exit(remaining, _EXIT_TIMEOUT_SECONDS)

    killed_keys = {process.key for process in remaining}
    closed: list[ClosedRow] = []
    survivors = []
    for key, row in rows_by_key.items():
        if table.find_by_key(key):
            survivors.append(row)
        else:
            closed.append({**row, "forced": key in killed_keys})
    return {
        "closed": closed,
        "forced": [row["pid"] for row in closed if row["forced"]],
        "survivors": survivors,
        "freed": sum(row["memory"] for row in closed),
    }


def _scan_leftovers(home: Home) -> tuple[ProcessTable, set[Process]]:
    """Return the current process table and the leftovers of `home`, and update the origin cache."""
    sampler = Sampler(home)
    sample = sampler.take_sample(full_scan=True)
    sample.store_origins(home)  # a child that is attributed only through its parent must stay so after that exits
    return sample.snapshot.table, set(sampler.find_leftovers(sample))


def _wait_for_exit(processes: list[Process], timeout_seconds: float) -> ProcessTable:
    """Wait until all `processes` have exited or `timeout_seconds` have passed, and return the last table read."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        table = read_process_table()
        if time.monotonic() >= deadline or not any(table.find_by_key(process.key) for process in processes):
            return table
        time.sleep(_POLL_INTERVAL_SECONDS)
