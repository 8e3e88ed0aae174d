"""Queries the system for the facts about one home's processes that the policy and the attribution need."""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from dsh_custodian.fs import files
from dsh_custodian.home.layout import Home, encode_session_id
from dsh_custodian.platform import filesystem, process_control, process_info
from dsh_custodian.platform.base import Process, ProcessKey
from dsh_custodian.platform.process_control import RUNNERS_LINGER, JobTable
from dsh_custodian.platform.process_info import Role
from dsh_custodian.processes.origin_cache import OriginCache, load_cache, update_cache
from dsh_custodian.processes.results import Evidence
from dsh_custodian.processes.snapshot import (
    Origin,
    ProcessSnapshot,
    ProcessTable,
    Runner,
    RunningCommand,
    attribute_processes,
    find_leftovers,
    read_process_table,
)

_EXITED_HOST_START_MS = 0  # a placeholder in the key of a host that has exited
_NODE_START_DELAY_MS = range(-100, 60_000)  # from a host's process start to the origin of Node's uptime


class _Marker(NamedTuple):
    """The environment variables that identify where a process came from. Its descendants inherit them."""

    is_from_shell: bool  # True for a model's shell; False for a server of the host, which the plugin marks
    home: str | None  # None for a persistent shell
    session_id: str | None
    host_key: ProcessKey | None  # set by the plugin; the start time is approximate
    command_id: str | None  # set by the plugin; unique to each shell call and each start of a server


class _MarkerResult(NamedTuple):
    marker: _Marker | None
    is_unreadable: bool  # the environment is unreadable, so the process may have a marker nevertheless


class Sample(NamedTuple):
    snapshot: ProcessSnapshot
    origins: dict[Process, Origin]
    job_table: JobTable | None  # from which the runners' Jobs were read
    loaded_cache: OriginCache  # the cache as it was before this sample

    def store_origins(self, home: Home) -> None:
        """Write this sample's hosts and origins to the origin cache of `home`."""
        host_keys = {host.key for host in self.snapshot.hosts}
        origins = {process.key: origin.as_inherited() for process, origin in self.origins.items()}
        update_cache(home, self.loaded_cache, OriginCache(host_keys, origins))


class Sampler:
    """Takes samples of the processes of `home`. It runs each query only once per process, across all its samples.

    `host_pid` names a process that counts as a host of `home` even if it would not be recognized as one.
    """

    def __init__(self, home: Home, host_pid: int | None = None) -> None:
        self._home = home
        self._declared_host_pids = [host_pid] if host_pid else []
        self._query_cache: dict[tuple[ProcessKey, str, object], Any] = {}

    def take_sample(self, *, full_scan: bool) -> Sample:
        """Read the process table and attribute its processes.

        Only a `full_scan` also inspects the processes that no host is known to have started.
        """
        cache = load_cache(self._home)
        table = read_process_table()
        self._query_cache = {key: result for key, result in self._query_cache.items() if table.find_by_key(key[0])}

        markers = self._read_markers(table) if full_scan else {}
        known_hosts = table.select_by_keys(cache.host_keys) + table.select_by_pids(self._declared_host_pids)
        known_hosts += [host for marker in markers.values() if (host := _find_marker_host(marker, table))]
        runner_parents = self._find_runner_parents(table, cache)
        hosts, other_hosts = self._find_hosts(table, known_hosts, runner_parents)
        host_children = [child for host in hosts for child in table.get_children(host)]
        if not full_scan:
            markers = self._read_markers(table.collect_subtrees(host_children))

        runners = self._select_runners(hosts, runner_parents, cache)
        runners, job_table = _attach_jobs(table, hosts, runners, full_scan)
        commands = self._find_running_commands(table, host_children, markers) if full_scan else []
        snapshot = ProcessSnapshot(table, hosts, other_hosts, runners, commands)

        sources = [
            _get_origins_from_jobs(snapshot, job_table, full_scan),
            {process.pid: _get_origin_from_marker(snapshot, process, marker) for process, marker in markers.items()},
            {process.pid: cache.origins[process.key] for process in table.select_by_keys(cache.origins)},
            self._get_origins_from_posix_sessions(snapshot, markers) if full_scan else {},
        ]
        return Sample(snapshot, attribute_processes(snapshot, sources), job_table, cache)

    def find_leftovers(self, sample: Sample) -> list[Process]:
        """Return the leftovers in `sample`, which must be a full scan. Our own workers are never leftovers."""
        leftovers = find_leftovers(sample.snapshot, sample.origins, os.getpid())
        return [process for process in leftovers if self._get_role(process) is not Role.WORKER]

    def _run_cached[Result](self, query: Callable[[Process], Result], process: Process) -> Result:
        """Return `query(process)`, from the cache if it has run before."""
        key = process.key, process.name, query  # a changed name means that the process has executed another program
        if key not in self._query_cache:
            self._query_cache[key] = query(process)
        result: Result = self._query_cache[key]
        return result

    def _get_role(self, process: Process) -> Role | None:
        return self._run_cached(process_info.read_role, process)

    def _has_unreadable_environment(self, process: Process) -> bool:
        return self._run_cached(_read_marker, process).is_unreadable

    def _read_markers(self, processes: Iterable[Process]) -> dict[Process, _Marker]:
        """Return the marker of each of `processes` that is marked as belonging to this home."""
        markers = {}
        for process in processes:
            marker = self._run_cached(_read_marker, process).marker
            if marker and self._run_cached(self._is_marked_for_home, process):
                markers[process] = marker
        return markers

    def _is_marked_for_home(self, process: Process) -> bool:
        marker = self._run_cached(_read_marker, process).marker
        if marker is None:
            return False
        if marker.home or not marker.session_id:
            return self._is_home_path(marker.home)
        # A persistent shell names no home, so look for its session in this one.
        directory_name = encode_session_id(marker.session_id)
        projects = files.list_names(self._home.sessions)
        return any(os.path.isdir(self._home.sessions / project / directory_name) for project in projects)

    def _is_home_path(self, path: str | None) -> bool:
        return filesystem.is_same_file(path, self._home.root) if path else False

    def _find_runner_parents(self, table: ProcessTable, cache: OriginCache) -> dict[Process, Process | None]:
        """Map each process that has a runner's arguments to the parent that would be its host, or to None."""
        if not RUNNERS_LINGER:
            return {}
        parents = {}
        for process in table:
            parent = table.get_parent(process)
            is_candidate = process.key in cache.origins or (parent and parent.name == process.name)
            if is_candidate and self._get_role(process) in (Role.RUNNER, Role.BARE_RUNNER):
                parents[process] = self._get_parent_with_same_executable(table, process)
        return parents

    def _find_hosts(
        self, table: ProcessTable, known_hosts: list[Process], runner_parents: dict[Process, Process | None]
    ) -> tuple[list[Process], list[Process]]:
        """Return the hosts of this home, which include `known_hosts`, and all other hosts."""
        detected_hosts = [
            parent for runner, parent in runner_parents.items() if parent and self._get_role(runner) is Role.RUNNER
        ]
        for process in table:
            if process in known_hosts or not process_info.may_be_host_name(process.name):
                continue
            # The PyPI host also runs its helper processes with its own executable.
            if self._get_role(process) is Role.HOST and not self._get_parent_with_same_executable(table, process):
                detected_hosts.append(process)

        own_hosts = []
        other_hosts = []
        for host in dict.fromkeys(known_hosts + detected_hosts):
            if host in known_hosts or self._is_home_path(self._run_cached(process_info.read_host_home, host)):
                own_hosts.append(host)
            else:
                other_hosts.append(host)
        return own_hosts, other_hosts

    def _select_runners(
        self, hosts: list[Process], runner_parents: dict[Process, Process | None], cache: OriginCache
    ) -> list[Runner]:
        """Return the runners of `hosts`, and the cached runners whose host has exited."""
        runners = []
        for process, parent in runner_parents.items():
            is_orphan = parent is None and process.key in cache.origins and self._get_role(process) is Role.RUNNER
            if parent in hosts or is_orphan:
                runners.append(Runner(process, parent))
        return runners

    def _get_parent_with_same_executable(self, table: ProcessTable, process: Process) -> Process | None:
        parent = table.get_parent(process)
        if not parent or parent.name != process.name:
            return None
        executable = self._run_cached(process_info.read_executable, process)
        if executable and executable == self._run_cached(process_info.read_executable, parent):
            return parent
        return None

    def _find_running_commands(
        self, table: ProcessTable, host_children: list[Process], markers: dict[Process, _Marker]
    ) -> list[RunningCommand]:
        """Return a command for each of `host_children`, except for idle persistent shells."""
        commands = []
        for child in host_children:
            subtree = table.collect_subtrees([child])
            subtree_markers = [markers[process] for process in subtree if process in markers]
            is_idle_persistent_shell = len(subtree) == 1 and subtree_markers and subtree_markers[0].home is None
            if is_idle_persistent_shell:
                continue
            command_ids = {marker.command_id for marker in subtree_markers if marker.command_id}
            session_ids = {marker.session_id for marker in subtree_markers if marker.session_id}
            is_shell = child.session_leader_pid == child.pid  # the host starts each shell in a new POSIX session
            is_unidentified = not subtree_markers and is_shell and self._has_unreadable_environment(child)
            commands.append(RunningCommand(child.start_ms, command_ids, session_ids, is_unidentified))
        return commands

    def _get_origins_from_posix_sessions(
        self, snapshot: ProcessSnapshot, markers: dict[Process, _Marker]
    ) -> dict[int, Origin]:
        """Return, by pid, the origins of processes with unreadable environments, from others in their POSIX session.

        macOS hides the environment of Apple's programs, but all processes of one POSIX session come from one command.
        """
        host_leader_pids = {host.session_leader_pid for host in snapshot.hosts}
        origins_by_leader = {}
        for process, marker in markers.items():
            leader_pid = process.session_leader_pid
            if marker.is_from_shell and marker.command_id and leader_pid and leader_pid not in host_leader_pids:
                origins_by_leader[leader_pid] = _get_origin_from_marker(snapshot, process, marker)
        origins = {}
        for process in snapshot.table:
            if process.session_leader_pid in origins_by_leader and self._has_unreadable_environment(process):
                origins[process.pid] = origins_by_leader[process.session_leader_pid].as_inherited()
        return origins


def _read_marker(process: Process) -> _MarkerResult:
    """Read the marker from the environment of `process`. The markers of other users' processes are ignored."""
    environment = process_info.read_environment(process)
    if environment is None:
        return _MarkerResult(None, is_unreadable=True)
    marker = _parse_marker(environment)
    if marker and process_control.is_owned_by_current_user(process):
        return _MarkerResult(marker, is_unreadable=False)
    return _MarkerResult(None, is_unreadable=False)


def _parse_marker(environment: Mapping[str, str]) -> _Marker | None:
    command_id = environment.get("DSH_CUSTODIAN_COMMAND")
    if environment.get("DSH_SHELL") == "1":
        session_id = environment.get("DSH_SESSION_ID")
        return _Marker(True, environment.get("DSH_HOME"), session_id, _parse_host_key(environment), command_id)
    if home := environment.get("DSH_CUSTODIAN_HOME"):
        return _Marker(False, home, None, _parse_host_key(environment), command_id)
    return None


def _parse_host_key(environment: Mapping[str, str]) -> ProcessKey | None:
    """Parse DSH_CUSTODIAN_HOST, which is `pid:start`, and convert its Unix start time to the clock of `start_ms`."""
    match = re.fullmatch(r"([0-9]{1,10}):([0-9]{1,15})", environment.get("DSH_CUSTODIAN_HOST", ""))
    if not match:
        return None
    elapsed_ms = round(time.time() * 1000) - int(match[2])
    return int(match[1]), process_control.get_clock_ms() - elapsed_ms


def _find_marker_host(marker: _Marker, table: ProcessTable) -> Process | None:
    """Return the running process whose pid and approximate start time match the host that `marker` names."""
    if marker.host_key is None:
        return None
    pid, start_ms = marker.host_key
    host = table.by_pid.get(pid)
    return host if host and start_ms - host.start_ms in _NODE_START_DELAY_MS else None


def _get_origin_from_marker(snapshot: ProcessSnapshot, process: Process, marker: _Marker) -> Origin:
    """Return the origin that `marker` gives `process`.

    A known host is matched by pid alone, because the marker's wall-clock start time is wrong once the clock is set.
    """
    evidence: Evidence = "marker" if marker.is_from_shell else "descent"
    if marker.host_key is None:
        return Origin(None, marker.session_id, evidence, marker.command_id)
    pid, _ = marker.host_key
    host_key = pid, _EXITED_HOST_START_MS
    for host in snapshot.hosts:
        if host.pid == pid and host.start_ms <= process.start_ms:
            host_key = host.key
    return Origin(host_key, marker.session_id, evidence, marker.command_id)


def _attach_jobs(
    table: ProcessTable, hosts: list[Process], runners: list[Runner], full_scan: bool
) -> tuple[list[Runner], JobTable | None]:
    """Return `runners` with their Jobs filled in, and the Job table that was read for them.

    Reading Jobs is slow, so without `full_scan` only those of runners that might be closed are read.
    """
    owners = [runner.process for runner in runners if full_scan or not runner.has_running_command(table)]
    if not owners and not (full_scan and hosts):
        return runners, None
    job_table = process_control.read_job_table(hosts + owners)
    if job_table is None:
        return runners, None
    runners_with_jobs = []
    for runner in runners:
        jobs = job_table.read_jobs(runner.process) if runner.process in owners else None
        runners_with_jobs.append(Runner(runner.process, runner.host, jobs))
    return runners_with_jobs, job_table


def _get_origins_from_jobs(snapshot: ProcessSnapshot, job_table: JobTable | None, full_scan: bool) -> dict[int, Origin]:
    """Return, by pid, the origins of the members of the runners' Jobs and, with `full_scan`, of the hosts' Jobs."""
    origins: dict[int, Origin] = {}
    for runner in snapshot.runners:
        if runner.host:
            origins |= dict.fromkeys(runner.member_pids, Origin(runner.host.key, None, "job"))
    if job_table and full_scan:
        for host in snapshot.hosts:
            for member_pids in job_table.read_jobs(host) or ():
                if host.pid not in member_pids:  # the Job with the host in it is Node's; the others were handed over
                    origins |= dict.fromkeys(member_pids, Origin(host.key, None, "job"))
    return origins
