"""Decides which runners may be closed. The functions are pure: they read a snapshot and have no side effects."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from dsh_custodian.platform.base import ProcessKey
from dsh_custodian.processes.results import Reason
from dsh_custodian.processes.snapshot import ProcessTable, Runner


class RunnerDecision(NamedTuple):
    runner: Runner
    keep_reason: Reason | None  # None if the runner may be closed


def find_keep_reason(table: ProcessTable, runner: Runner, janitor_pid: int) -> Reason | None:
    """Return the reason why `runner` must be kept regardless of its age, or None if there is none."""
    if not runner.host or table.get_parent(runner.process) != runner.host:
        return Reason.ORPHANED
    if runner.has_running_command(table):
        return Reason.COMMAND_RUNNING
    if runner.jobs is None:
        return Reason.JOB_UNREADABLE
    if len(runner.jobs) != 1 or runner.process.pid in runner.jobs[0]:
        return Reason.JOB_AMBIGUOUS
    if janitor_pid in runner.jobs[0]:
        return Reason.JOB_CONTAINS_JANITOR
    return None


def evaluate_runners(
    table: ProcessTable,
    runners: Iterable[Runner],
    previous_idle_keys: Collection[ProcessKey],
    minimum_age_seconds: int,
    janitor_pid: int,
) -> tuple[list[RunnerDecision], set[ProcessKey]]:
    """Return a decision for each runner, and the keys to pass as `previous_idle_keys` with the next sample.

    A runner may be closed only if it is idle in two consecutive samples.
    """
    decisions = []
    idle_keys = set()
    for runner in runners:
        reason = find_keep_reason(table, runner, janitor_pid)
        if reason is None and table.get_age_seconds(runner.process) < minimum_age_seconds:
            reason = Reason.TOO_YOUNG
        if reason is None:
            idle_keys.add(runner.process.key)
            if runner.process.key not in previous_idle_keys:
                reason = Reason.FIRST_IDLE_SAMPLE
        decisions.append(RunnerDecision(runner, reason))
    return decisions, idle_keys
