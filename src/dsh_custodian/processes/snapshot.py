"""The machine's process tree at one moment: its hosts, runners, commands and leftovers, and who started each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dsh_custodian.platform import process_control
from dsh_custodian.platform.base import JobMembers, Process, ProcessKey
from dsh_custodian.processes.results import Evidence


class ProcessTable:
    """A process list, indexed by pid and by parent. `clock_ms` is when it was read, on the clock of `start_ms`."""

    def __init__(self, processes: Iterable[Process], clock_ms: int) -> None:
        self.clock_ms = clock_ms
        self.by_pid = {process.pid: process for process in processes}
        self._children_by_pid: defaultdict[int, list[Process]] = defaultdict(list)
        for process in self:
            if parent := self.get_parent(process):
                self._children_by_pid[parent.pid].append(process)

    def __iter__(self) -> Iterator[Process]:
        return iter(self.by_pid.values())

    def find_by_key(self, key: ProcessKey) -> Process | None:
        """Return the process with `key`, or None if it has exited, even if another process now has its pid."""
        pid, start_ms = key
        process = self.by_pid.get(pid)
        return process if process and process.start_ms == start_ms else None

    def select_by_pids(self, pids: Iterable[int]) -> list[Process]:
        """Return the processes with `pids`, skipping those that are not in the table."""
        return [self.by_pid[pid] for pid in pids if pid in self.by_pid]

    def select_by_keys(self, keys: Iterable[ProcessKey]) -> list[Process]:
        """Return the processes with `keys`, skipping those that are not in the table."""
        return [process for key in keys if (process := self.find_by_key(key))]

    def get_age_seconds(self, process: Process) -> int:
        return max(self.clock_ms - process.start_ms, 0) // 1000

    def get_parent(self, process: Process) -> Process | None:
        """Return the parent of `process`, or None if the parent has exited."""
        parent = self.by_pid.get(process.parent_pid)
        if parent is None or parent is process:
            return None
        return parent if parent.start_ms <= process.start_ms else None  # a younger process has only reused the pid

    def get_children(self, process: Process) -> list[Process]:
        return self._children_by_pid.get(process.pid, [])

    def get_path_to_root(self, process: Process) -> list[Process]:
        """Return `process` and then its ancestors, nearest first. A cycle caused by reused pids is followed once."""
        path = [process]
        while (parent := self.get_parent(path[-1])) and parent not in path:
            path.append(parent)
        return path

    def collect_subtrees(self, roots: Iterable[Process]) -> list[Process]:
        """Return `roots` and all their descendants, breadth first and without duplicates."""
        collected = list(dict.fromkeys(roots))
        visited = set(collected)
        for process in collected:  # the list is also the queue, and grows during the loop
            for child in self.get_children(process):
                if child not in visited:
                    visited.add(child)
                    collected.append(child)
        return collected


def read_process_table() -> ProcessTable:
    return ProcessTable(process_control.list_processes(), process_control.get_clock_ms())


class Runner(NamedTuple):
    process: Process
    host: Process | None  # None once the host has exited
    jobs: Sequence[JobMembers] | None = None  # every Job that it holds; None if they were not read or are unreadable

    @property
    def member_pids(self) -> JobMembers:
        """The pids in its Jobs, excluding any Job that contains the runner itself."""
        pids: set[int] = set()
        for job in self.jobs or ():
            if self.process.pid not in job:
                pids |= job
        return frozenset(pids)

    def has_running_command(self, table: ProcessTable) -> bool:
        """Return whether the runner has a child in `table` other than a console host."""
        children = list(table.get_children(self.process))
        # After the clock is set back, a command seems older than its runner. Job membership still identifies it.
        members = table.select_by_pids(self.member_pids)
        children += [member for member in members if member.parent_pid == self.process.pid]
        return any(not child.is_console_host for child in children)


class RunningCommand(NamedTuple):
    """A shell call, background job or server that is still a child of its host."""

    start_ms: int
    command_ids: Collection[str]
    session_ids: Collection[str]
    is_unidentified: bool  # a shell whose environment is unreadable, so it may belong to any session


class ProcessSnapshot(NamedTuple):
    """The process table as seen from one home."""

    table: ProcessTable
    hosts: Collection[Process]  # of this home
    other_hosts: Collection[Process]  # of another home, or of a home that cannot be determined
    runners: Sequence[Runner]
    commands: Sequence[RunningCommand] = ()


class Origin(NamedTuple):
    """What is known about who started a process. An unknown field is None."""

    host_key: ProcessKey | None
    session_id: str | None
    evidence: Evidence
    command_id: str | None = None  # assigned by the plugin to the shell call or server

    def as_inherited(self) -> "Origin":
        """Return this origin with the evidence "descent", for a process that is attributed indirectly."""
        return self._replace(evidence="descent")


def attribute_processes(snapshot: ProcessSnapshot, sources: Sequence[Mapping[int, Origin]]) -> dict[Process, Origin]:
    """Return the origin of every process that descends from a host, or is in a source or descends from one that is.

    Each of `sources` maps pids to origins. Earlier sources take precedence over later ones, and all over the parent.
    """
    table = snapshot.table
    roots = list(snapshot.hosts)
    for source in sources:
        roots += table.select_by_pids(source)
    parents_first = sorted(table.collect_subtrees(roots), key=lambda process: len(table.get_path_to_root(process)))

    origins: dict[Process, Origin] = {}
    for process in parents_first:
        if process in snapshot.hosts or process in snapshot.other_hosts:
            continue
        candidates = [source[process.pid] for source in sources if process.pid in source]
        parent = table.get_parent(process)
        if parent and parent in snapshot.hosts:
            candidates.append(Origin(parent.key, None, "descent"))
        elif parent in origins:
            candidates.append(origins[parent].as_inherited())
        if candidates:
            origins[process] = _merge_origins(candidates)
    return origins


def _merge_origins(candidates: list[Origin]) -> Origin:
    """Return an origin that takes each field from the first of `candidates` that has it."""
    host_key = next((origin.host_key for origin in candidates if origin.host_key), None)
    session_id = next((origin.session_id for origin in candidates if origin.session_id), None)
    command_id = next((origin.command_id for origin in candidates if origin.command_id), None)
    return Origin(host_key, session_id, candidates[0].evidence, command_id)


def find_leftovers(snapshot: ProcessSnapshot, origins: Mapping[Process, Origin], own_pid: int) -> list[Process]:
    """Return the processes in `origins` that no host, running command or background job still uses."""
    table = snapshot.table
    hosts = [*snapshot.hosts, *snapshot.other_hosts]
    in_use = [*hosts, *(runner.process for runner in snapshot.runners)]

    # Terminating an ancestor of a host or of this process could terminate them too.
    for process in [*hosts, *table.select_by_pids([own_pid])]:
        in_use += [ancestor for ancestor in table.get_path_to_root(process) if ancestor in origins]

    # A process that a running command has detached still belongs to it, by Job, by POSIX session or by marker.
    for runner in snapshot.runners:
        if runner.has_running_command(table):
            in_use += table.select_by_pids(runner.member_pids)
    command_pids = {child.pid for host in hosts for child in table.get_children(host)}
    for process, origin in origins.items():
        if process.session_leader_pid in command_pids or any(
            _may_belong_to_command(process, origin, command) for command in snapshot.commands
        ):
            in_use.append(process)

    in_use += [process for process in origins if _may_have_unrecognized_host(table, origins, process)]
    excluded = set(table.collect_subtrees(in_use))
    return [process for process in origins if process not in excluded and not process.is_console_host]


def _may_belong_to_command(process: Process, origin: Origin, command: RunningCommand) -> bool:
    if origin.command_id and command.command_ids:
        return origin.command_id in command.command_ids
    if origin.evidence == "job":
        return False  # Job membership has already identified its command
    # Without command ids to compare, anything that the same session started after `command` may belong to it.
    if origin.session_id is None or process.start_ms < command.start_ms:
        return False
    return command.is_unidentified or origin.session_id in command.session_ids


def _may_have_unrecognized_host(table: ProcessTable, origins: Mapping[Process, Origin], process: Process) -> bool:
    """Return whether `process` has no known host but a running parent that could be one.

    Without the plugin, the Desktop app is not recognized on macOS or Linux. Its commands must not count as leftovers.
    """
    parent = table.get_parent(process)
    if origins[process].host_key or not parent or parent in origins:
        return False
    return parent.pid != 1 and parent.name != "systemd"  # these two adopt orphans
