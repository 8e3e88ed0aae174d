from concurrent.futures import ThreadPoolExecutor

import pytest

from dsh_custodian.processes.janitor import Janitor
from dsh_custodian.processes.janitor_state import read_janitor_state
from dsh_custodian.processes.listing import list_home_processes
from support.live import has_ended, wait_until
from support.processes import (
    MCP_HANDSHAKE,
    NO_MINIMUM_AGE,
    PYTHON,
    build_detach_code,
    build_mcp_patch,
    build_shell_call,
    close_leftovers,
    get_pids,
    get_reason_codes,
    run_full_access_host,
)

pytestmark = pytest.mark.host


def build_wait_code(command):
    return f"import subprocess; subprocess.run({command!r}); print('finished')"


def test_janitor_closes_idle_runners_and_keeps_all_user_processes(home, daemons, tmp_path):
    with ThreadPoolExecutor() as pool, run_full_access_host(home, tmp_path) as host:
        host.run_turn(
            *(build_shell_call(build_detach_code(daemons.build_command(f"daemon{n}", "s3cret"))) for n in range(8))
        )
        detached = [daemons[f"daemon{n}"] for n in range(8)]
        assert get_reason_codes(list_home_processes(home)["runners"]) == ["lingering"] * 8
        host.run_turn(build_shell_call(build_wait_code(daemons.build_command("job")), run_in_background=True))
        call = pool.submit(host.run_turn, build_shell_call(build_wait_code(daemons.build_command("command"))))
        job, command = daemons["job"], daemons["command"]

        janitor = Janitor(home, NO_MINIMUM_AGE)
        assert get_reason_codes(janitor.run_cycle()["kept"]) == ["command-running"] * 2 + ["first-sighting"] * 8
        cycle = janitor.run_cycle()
        assert (len(cycle["closed"]), get_reason_codes(cycle["kept"])) == (8, ["command-running"] * 2)
        wait_until(lambda: len(list_home_processes(home)["runners"]) == 2)
        assert not any(map(has_ended, [*detached, job, command]))
        leftovers = list_home_processes(home)["leftovers"]
        assert get_pids(leftovers) == {daemon.pid for daemon in detached}
        assert {(row["host"], row["session"], row["evidence"]) for row in leftovers} == {(host.pid, "session-1", "job")}

        daemons.stop("command")
        assert "finished" in call.result()[0]
        assert "42" in host.run_turn(build_shell_call("print(6 * 7)"))[0]
        assert not has_ended(job)
        daemons.stop("job")
        wait_until(lambda: list_home_processes(home)["runners"] == [])
        assert not any(map(has_ended, detached))
    wait_until(lambda: all(map(has_ended, detached)))
    log = (home.root / "shell-janitor.log").read_text()
    assert log.count("Closed runner") == log.count("freeing") == 8
    assert "s3cret" not in log


def test_worker_closes_a_runner_and_its_daemon_exits_when_the_host_is_killed(home, daemons, tmp_path):
    patch = "- id: dsh-custodian\n  config: {idleMinutes: 1, intervalSeconds: 30}\n"
    log = home.root / "shell-janitor.log"
    with run_full_access_host(home, tmp_path, plugin=True, patch=patch) as host:
        host.run_turn(build_shell_call(build_detach_code(daemons.build_command("daemon"))))
        daemon = daemons["daemon"]
        wait_until(lambda: log.exists() and "Closed runner" in log.read_text(), timeout_seconds=240)
        wait_until(lambda: list_home_processes(home)["runners"] == [])
        wait_until(lambda: read_janitor_state(home)["closed"] == 1)
        assert get_pids(list_home_processes(home)["leftovers"]) == {daemon.pid}
        host.kill()
        wait_until(lambda: has_ended(daemon))


def test_mcp_server_orphaned_at_host_startup_is_a_leftover(home, daemons, tmp_path):
    """After querying the server's version the host terminates `cmd`, which leaves the child of `cmd` running."""
    script = tmp_path / "server.py"
    script.write_text(f"{MCP_HANDSHAKE}import runpy; runpy.run_path(sys.argv.pop(1))")
    patch = build_mcp_patch(["cmd", "/c", PYTHON, str(script), str(daemons.script), "mcp"])
    with run_full_access_host(home, tmp_path, plugin=True, patch=patch) as host:
        [row] = wait_until(lambda: list_home_processes(home)["leftovers"])
        assert (row["program"], row["host"], row["evidence"]) == ("python.exe", host.pid, "descent")
        assert get_pids(close_leftovers(home, [row["pid"]])["closed"]) == {row["pid"]}
        assert list_home_processes(home)["leftovers"] == []
