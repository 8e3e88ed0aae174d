"""The pure policy and attribution, on tables with reused pids, exited processes, denied access and clock jumps."""

from hypothesis import given
from hypothesis import strategies as st

from dsh_custodian.platform.base import Process
from dsh_custodian.processes.policy import evaluate_runners
from dsh_custodian.processes.results import Reason
from dsh_custodian.processes.snapshot import (
    Origin,
    ProcessSnapshot,
    ProcessTable,
    Runner,
    attribute_processes,
    find_leftovers,
)

MINIMUM_AGE_SECONDS, JANITOR_PID, CLOCK_MS = 300, 9, 1_000_000
HOST = Process(1, 0, "host.exe", 1000)
RUNNER = Process(2, 1, "host.exe", 2000)
DAEMON = Process(3, 77, "server.exe", 3000)

any_pid = st.integers(1, 9)
any_time_ms = st.sampled_from([0, 1000, 2000, 3000, CLOCK_MS - 1000, CLOCK_MS, 2 * CLOCK_MS])
any_name = st.sampled_from(["host.exe", "pwsh.exe", "conhost.exe"])
any_process = st.builds(Process, any_pid, any_pid, any_name, any_time_ms)
any_jobs = st.just([frozenset({3})]) | st.none() | st.lists(st.frozensets(any_pid, max_size=3), max_size=2)


@st.composite
def draw_sample(draw):
    """Draw a table with a typical lingering runner, minus some processes and plus others that may reuse their pids."""
    exited_pids = draw(st.sets(any_pid, max_size=1))
    processes = [process for process in (HOST, RUNNER, DAEMON) if process.pid not in exited_pids]
    processes += draw(st.lists(any_process, max_size=3))
    table = ProcessTable(processes, draw(st.just(CLOCK_MS) | any_time_ms))
    host = table.find_by_key(HOST.key)
    return table, [Runner(process, host, draw(any_jobs)) for process in table if process.pid == RUNNER.pid]


def get_keep_reason(processes, jobs, previous_idle_keys=(RUNNER.key,)):
    table, runner = ProcessTable(processes, CLOCK_MS), Runner(RUNNER, HOST, jobs)
    decisions, _ = evaluate_runners(table, [runner], previous_idle_keys, MINIMUM_AGE_SECONDS, JANITOR_PID)
    return decisions[0].keep_reason


def is_idle(table, runner):
    """Return whether `runner` is idle. This oracle implements the rules independently, from the raw fields."""
    process = runner.process
    if (
        HOST.key not in [other.key for other in table]
        or process.parent_pid != HOST.pid
        or process.start_ms < HOST.start_ms
    ):
        return False
    if runner.jobs is None or len(runner.jobs) != 1 or {process.pid, JANITOR_PID} & runner.jobs[0]:
        return False
    children = [
        other for other in table if other.parent_pid == process.pid and other != process and other.name != "conhost.exe"
    ]
    is_busy = any(child.start_ms >= process.start_ms or child.pid in runner.jobs[0] for child in children)
    return not is_busy and table.clock_ms - process.start_ms >= MINIMUM_AGE_SECONDS * 1000


@given(st.lists(draw_sample(), min_size=2, max_size=6))
def test_runner_is_closed_exactly_when_idle_in_two_consecutive_samples(samples):
    idle_keys, previous_expected_keys = set(), set()
    for table, runners in samples:
        decisions, idle_keys = evaluate_runners(table, runners, idle_keys, MINIMUM_AGE_SECONDS, JANITOR_PID)
        expected_keys = {runner.process.key for runner in runners if is_idle(table, runner)}
        closed_keys = {runner.process.key for runner, keep_reason in decisions if not keep_reason}
        assert closed_keys == expected_keys & previous_expected_keys
        previous_expected_keys = expected_keys


def test_policy_gives_the_matching_reason_for_each_kept_runner():
    processes, one_job = [HOST, RUNNER, DAEMON], [frozenset({3})]
    assert get_keep_reason(processes, one_job) is None
    assert get_keep_reason(processes, [frozenset()]) is None
    assert get_keep_reason([*processes, Process(4, 2, "OpenConsole.exe", 2001)], one_job) is None
    assert get_keep_reason(processes, one_job, previous_idle_keys=[(RUNNER.pid, 1500)]) is Reason.FIRST_IDLE_SAMPLE
    assert get_keep_reason([*processes, Process(4, 2, "pwsh.exe", 2001)], one_job) is Reason.COMMAND_RUNNING
    assert get_keep_reason([RUNNER, HOST._replace(start_ms=5000)], one_job) is Reason.ORPHANED
    assert get_keep_reason(processes, None) is Reason.JOB_UNREADABLE
    for jobs in ([], one_job * 2, [frozenset({2})]):
        assert get_keep_reason(processes, jobs) is Reason.JOB_AMBIGUOUS
    assert get_keep_reason(processes, [frozenset({JANITOR_PID})]) is Reason.JOB_CONTAINS_JANITOR


def test_job_member_that_seems_older_than_its_runner_counts_as_its_command():
    older = Process(4, RUNNER.pid, "pwsh.exe", 500)
    assert get_keep_reason([HOST, RUNNER, older], [frozenset({4})]) is Reason.COMMAND_RUNNING
    assert get_keep_reason([HOST, RUNNER, older], [frozenset()]) is None  # the child of a previous owner of the pid


@given(st.lists(any_process, max_size=9), st.sets(any_pid, max_size=2), any_pid, st.sets(any_pid))
def test_leftover_descends_from_a_marker_and_has_no_host_as_ancestor_or_descendant(
    processes, host_pids, other_host_pid, marked_pids
):
    table = ProcessTable(processes, CLOCK_MS)
    hosts = [process for process in table if process.pid in host_pids]
    other_hosts = [process for process in table if process.pid == other_host_pid]
    snapshot = ProcessSnapshot(table, hosts, other_hosts, [])
    origins = attribute_processes(snapshot, [dict.fromkeys(marked_pids, Origin(HOST.key, "s", "marker"))])
    for leftover in find_leftovers(snapshot, origins, JANITOR_PID):
        path_pids = {process.pid for process in table.get_path_to_root(leftover)}
        subtree_pids = {process.pid for process in table.collect_subtrees([leftover])}
        assert marked_pids & path_pids
        assert not {*host_pids, other_host_pid} & (path_pids | subtree_pids)
        assert JANITOR_PID not in subtree_pids


def test_marked_command_under_an_unrecognized_host_is_not_a_leftover():
    init, desktop = Process(1, 0, "launchd", 0), Process(2, 1, "Desktop", 1)
    command, orphan = Process(3, 2, "bash", 2), Process(4, 1, "server", 3)
    snapshot = ProcessSnapshot(ProcessTable([init, desktop, command, orphan], CLOCK_MS), [], [], [])
    origins = attribute_processes(snapshot, [dict.fromkeys((3, 4), Origin(None, "s", "marker"))])
    assert find_leftovers(snapshot, origins, JANITOR_PID) == [orphan]
