"""The handover of real Jobs, held by Python processes that have the arguments of a Desktop or npm host's runner."""

import os
import subprocess
import time
from contextlib import contextmanager

import pytest

from dsh_custodian.platform import process_control
from dsh_custodian.platform.base import HandoverResult
from dsh_custodian.platform.windows import api, jobs
from dsh_custodian.processes.janitor import Janitor
from dsh_custodian.processes.janitor_state import read_janitor_state
from dsh_custodian.processes.listing import list_home_processes
from dsh_custodian.processes.snapshot import read_process_table
from support.live import has_ended, wait_until
from support.processes import (
    NO_MINIMUM_AGE,
    PYTHON,
    build_detach_code,
    build_marker,
    close_leftovers,
    get_pids,
    get_reason_codes,
)

WINDOW_SCRIPT = """\
import ctypes, os, pathlib, sys
from ctypes import wintypes
user32, message = ctypes.WinDLL("user32"), wintypes.MSG()
user32.CreateWindowExW(0, "STATIC", "x", 0, 0, 0, 9, 9, None, None, None, None)
pathlib.Path(sys.argv[1], "window.pid").write_text(str(os.getpid()))
while user32.GetMessageW(ctypes.byref(message), None, 0, 0) and message.message != 0x10:
    pass
"""


def get_entry(process):
    """Return the process table's entry for a psutil or subprocess object."""
    return read_process_table().by_pid[process.pid]


@contextmanager
def start_host_and_runner(home, daemons):
    script = daemons.directory / "dsh-subprocess-local" / "lib" / "runner.js"
    script.parent.mkdir(parents=True)
    script.write_text(f"import runpy, sys; del sys.argv[1]; runpy.run_path({str(daemons.script)!r})")
    code = f"import subprocess, sys; subprocess.Popen({[PYTHON, str(script), '--', 'runner']!r}); sys.stdin.read()"
    variables = os.environ | {"DSH_HOME": str(home.root)}
    with subprocess.Popen([PYTHON, "-c", code], stdin=subprocess.PIPE, env=variables) as host:
        yield host, daemons["runner"]


@pytest.fixture
def job_processes(home, daemons):
    """Provide a host, its runner, and an unmarked daemon that is in the runner's Job."""
    with start_host_and_runner(home, daemons) as (host, runner):
        member = daemons.start_orphan("member")
        jobs.create_runner_job(get_entry(runner), [get_entry(member)])
        yield host, runner, member


def run_two_cycles(janitor):
    """Run the cycle that first sees the runner idle, and return the result of the next one."""
    assert get_reason_codes(janitor.run_cycle()["kept"]) == ["first-sighting"]
    return janitor.run_cycle()


def test_self_test_passes():
    assert jobs.run_handover_self_test()


def test_self_test_passes_on_a_slow_machine(monkeypatch):
    """A delay gives the launcher of a virtual environment the time to create a Job of its own."""
    create_runner_job = jobs.create_runner_job

    def create_job_after_delay(*arguments):
        time.sleep(2)
        create_runner_job(*arguments)

    monkeypatch.setattr(jobs, "create_runner_job", create_job_after_delay)
    assert jobs.run_handover_self_test()


def test_failed_self_test_is_reported_and_retried_in_the_next_cycle(home, job_processes, monkeypatch):
    janitor = Janitor(home, NO_MINIMUM_AGE._replace(reap_on_startup=False))
    janitor.start()
    assert read_janitor_state(home)["trial"] == "untried"
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "run_handover_self_test", lambda: False)
        assert get_reason_codes(run_two_cycles(janitor)["kept"]) == ["unproven"]
    assert read_janitor_state(home)["state"] == "trial-failed"
    cycle = janitor.run_cycle()
    state = read_janitor_state(home)
    janitor.stop()
    assert get_pids(cycle["closed"]) == {job_processes[1].pid}
    assert (state["state"], state["trial"], state["closed"], state["freed"]) == ("working", "passed", 1, cycle["freed"])


def test_ineffective_handover_fails_the_self_test_and_nothing_is_closed(home, job_processes, monkeypatch):
    monkeypatch.setattr(jobs.JobTable, "_hand_over_job", lambda *_: True)
    assert get_reason_codes(run_two_cycles(Janitor(home, NO_MINIMUM_AGE))["kept"]) == ["unproven"]
    assert not any(map(has_ended, job_processes[1:]))


def test_job_member_outlives_its_runner_is_listed_and_exits_with_the_host(home, job_processes):
    host, runner, member = job_processes
    [row] = run_two_cycles(Janitor(home, NO_MINIMUM_AGE))["closed"]
    assert (row["pid"], row["host"], row["members"]) == (runner.pid, host.pid, [member.pid])
    wait_until(lambda: has_ended(runner))
    [leftover] = list_home_processes(home)["leftovers"]
    assert (leftover["pid"], leftover["host"], leftover["evidence"]) == (member.pid, host.pid, "job")
    host.kill()
    wait_until(lambda: has_ended(member))


def test_runner_is_kept_when_too_young_or_dry_run_or_disabled_and_each_reason_is_logged_once(
    home, job_processes, run_cli
):
    assert get_reason_codes(run_cli("janitor", "--once", "--json")["kept"]) == ["too-young"]
    janitor = Janitor(home, NO_MINIMUM_AGE._replace(dry_run=True))
    assert (
        get_reason_codes(run_two_cycles(janitor)["kept"])
        == get_reason_codes(janitor.run_cycle()["kept"])
        == ["dry-run"]
    )
    janitor.configure(NO_MINIMUM_AGE._replace(enabled=False))
    assert janitor.run_cycle() == {"closed": [], "kept": [], "freed": 0}
    assert not has_ended(job_processes[1])
    assert len((home.root / "shell-janitor.log").read_text().splitlines()) == 3


def test_runners_of_another_home_or_host_are_ignored(home, job_processes, tmp_path):
    assert list_home_processes(home._replace(root=tmp_path))["runners"] == []
    assert Janitor(home, NO_MINIMUM_AGE, host_pid=job_processes[2].pid).run_cycle()["kept"] == []


def test_only_one_janitor_acts_on_a_host_until_it_stops(home, job_processes):
    first, second = Janitor(home, NO_MINIMUM_AGE), Janitor(home, NO_MINIMUM_AGE)
    assert first._acquire_host_lock(get_entry(job_processes[0]))
    assert get_reason_codes(run_two_cycles(second)["kept"]) == ["other-janitor"]
    first.stop()
    assert get_pids(second.run_cycle()["closed"]) == {job_processes[1].pid}


def test_handover_is_not_repeated_after_an_interrupted_close(job_processes, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    host, runner, member = map(get_entry, job_processes)
    with monkeypatch.context() as patch:
        patch.setattr(api, "terminate_process", raise_permission_error)
        assert jobs.JobTable([host, runner]).close_runner(runner, host) is HandoverResult.FAILED
    assert jobs.JobTable([host, runner]).close_runner(runner, host) is HandoverResult.CLOSED
    assert jobs.JobTable([host]).read_jobs(host) == [{member.pid}]


def test_reused_pid_is_not_terminated(job_processes):
    host, runner, _ = map(get_entry, job_processes)
    job_table = jobs.JobTable([host, runner])
    assert job_table.close_runner(runner._replace(start_ms=runner.start_ms - 1), host) is HandoverResult.PROCESS_EXITED
    assert job_table.close_runner(runner, host._replace(start_ms=host.start_ms - 1)) is HandoverResult.PROCESS_EXITED
    process_control.kill_process(runner._replace(start_ms=runner.start_ms - 1))
    assert not has_ended(job_processes[1])


def test_runner_without_a_job_is_kept_and_one_with_an_empty_job_is_closed(home, daemons):
    with start_host_and_runner(home, daemons) as (host, runner):
        janitor = Janitor(home, NO_MINIMUM_AGE)
        assert get_reason_codes(janitor.run_cycle()["kept"]) == ["job-unclear"]
        jobs.create_runner_job(get_entry(runner), [])
        assert get_pids(run_two_cycles(janitor)["closed"]) == {runner.pid}
        assert jobs.JobTable([get_entry(host)]).read_jobs(get_entry(host)) == []


def test_runner_of_an_exited_host_is_kept(home, job_processes):
    janitor = Janitor(home, NO_MINIMUM_AGE)
    janitor.run_cycle()
    job_processes[0].kill()
    job_processes[0].wait()
    assert get_reason_codes(janitor.run_cycle()["kept"]) == ["orphaned"]
    assert not has_ended(job_processes[2])


def test_close_lets_a_process_with_a_window_exit_gracefully(home, daemons):
    subprocess.run(
        [PYTHON, "-c", build_detach_code([PYTHON, "-c", WINDOW_SCRIPT, str(daemons.directory)])],
        env=os.environ | build_marker(home),
    )
    pid = daemons["window"].pid
    result = close_leftovers(home, [pid], timeout_seconds=60)
    assert pid in get_pids(result["closed"])
    assert pid not in result["forced"]
