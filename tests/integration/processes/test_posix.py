import os
import shlex
import subprocess
import sys

import psutil
import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.platform import posix, process_control
from dsh_custodian.processes.janitor import Janitor
from dsh_custodian.processes.listing import list_home_processes
from dsh_custodian.processes.snapshot import read_process_table
from support import live, rig
from support.live import has_ended, wait_until
from support.processes import (
    MCP_HANDSHAKE,
    NO_MINIMUM_AGE,
    PYTHON,
    build_detach_code,
    build_marker,
    build_mcp_patch,
    build_shell_call,
    close_leftovers,
    get_pids,
    get_reason_codes,
    run_full_access_host,
)

pytestmark = pytest.mark.slow

# An MCP server that continues as a daemon after the handshake, even if its input is closed.
MCP_SERVER = f"{MCP_HANDSHAKE}os.execv(sys.argv[1], sys.argv[1:])"


def build_bash_call(line, **extra):
    return rig.format_tool_call("bash", command=line, description="under test", **extra)


def test_psutil_reader_agrees_with_the_native_reader(daemons):
    pid = daemons.start_orphan("one").pid
    native, portable = read_process_table().by_pid[pid], posix.read_process_with_psutil(pid)
    assert (native.parent_pid, native.name, native.session_leader_pid) == (
        portable.parent_pid,
        portable.name,
        portable.session_leader_pid,
    )
    assert native.memory_bytes == pytest.approx(portable.memory_bytes, rel=0.5)


def test_close_lets_even_a_stopped_process_exit_gracefully(home, daemons):
    graceful = daemons.start_orphan("graceful", "graceful", **build_marker(home))
    graceful.suspend()
    result = close_leftovers(home, [graceful.pid], timeout_seconds=60)
    assert (get_pids(result["closed"]), result["forced"]) == ({graceful.pid}, [])
    assert daemons.wait_for_file("graceful.exit") == "bye"


def test_reused_pid_is_not_signalled(daemons):
    daemon = daemons.start_orphan("one")
    process = read_process_table().by_pid[daemon.pid]
    assert not process_control.request_exit(process._replace(start_ms=process.start_ms - 10))
    assert not has_ended(daemon)


@pytest.mark.host
@pytest.mark.parametrize("plugin", [False, True], ids=["alone", "with the plugin"])
def test_all_leftovers_of_a_killed_host_are_found(home, daemons, tmp_path, plugin):
    def silence(name):
        return build_silent_command(daemons, name)

    unrelated = daemons.start_orphan("unrelated", DSH_HOME=str(home.root))
    patch = build_mcp_patch([PYTHON, "-c", MCP_SERVER, *daemons.build_command("mcp")])
    with run_full_access_host(home, tmp_path, plugin=plugin, patch=patch) as host:
        host.run_turn(
            build_bash_call(f"{silence('ampersand')} &"),
            build_bash_call(f"nohup {silence('nohup')} &"),
            build_bash_call(f"setsid {silence('setsid')} &"),
        )
        host.run_turn(build_bash_call(f"({silence('aside')} &); {silence('job')}", run_in_background=True))
        detached = {daemons[name].pid for name in ("ampersand", "nohup", "setsid")}
        in_use = {daemons[name].pid for name in ("aside", "job", "mcp")}
        Janitor(home, NO_MINIMUM_AGE).run_cycle()
        exiting_pids = (
            {host.pid, host.wait_for_worker()["pid"]} if plugin else {host.pid}
        )  # the worker exits just after its host
        host.kill()
        wait_until(lambda: exiting_pids.isdisjoint(read_process_table().by_pid))
        listing = list_home_processes(home)

    rows = {row["pid"]: row for row in listing["leftovers"]}
    assert listing["hosts"] == []
    assert rows.keys() >= detached | in_use
    assert {rows[pid]["session"] for pid in detached} == {"session-1"}
    assert {rows[pid]["host"] for pid in detached} == {host.pid if plugin else None}
    assert (rows[daemons["mcp"].pid]["host"], rows[daemons["mcp"].pid]["evidence"]) == (host.pid, "descent")
    assert set(get_reason_codes(rows.values())) == {"host-gone"}
    assert not {unrelated.pid, os.getpid()} & rows.keys()
    assert [row["program"] for pid, row in rows.items() if pid not in detached | in_use] in ([], ["bash"])


@pytest.mark.host
def test_running_host_has_leftovers_only_from_finished_commands(home, daemons, tmp_path, run_cli):
    job, aside = (shlex.join(daemons.build_command(name)) for name in ("job", "aside"))
    detach = build_shell_call(build_detach_code(daemons.build_command("mates")))
    with run_full_access_host(home, tmp_path, plugin=True) as host:
        host.run_turn(
            build_bash_call(f"({aside} &); {job}", run_in_background=True), live.make_teammate_call("mate", detach)
        )
        *_, left = (daemons[name] for name in ("job", "aside", "mates"))
        wait_until(lambda: get_pids(list_home_processes(home)["leftovers"]) == {left.pid})
        listing = list_home_processes(home)
        [row] = listing["leftovers"]
        assert [(item["pid"], item["program"]) for item in listing["hosts"]] == [
            (host.pid, os.path.basename(psutil.Process(host.pid).exe()))
        ]
        assert (row["host"], row["reason"]["code"]) == (host.pid, "detached")
        assert row["session"] not in (None, "session-1")
        assert [item["origin"] for item in run_cli("ps", "--json")["leftovers"]] == ["mate"]
        assert f"(pid {left.pid})" in host.call_tool("agent_stop", target="mate")
        assert f"(pid {left.pid})" in host.call_tool("agent_remove", target="mate")
        assert not has_ended(left)
        assert [item["origin"] for item in run_cli("ps", "--json")["leftovers"]] == ["mate"]


def build_silent_command(daemons, name):
    return f"{shlex.join(daemons.build_command(name))} >/dev/null 2>&1"


def hide_shell_environments(monkeypatch):
    """Report an empty environment for shells, as macOS does for Apple's programs."""
    environ = psutil.Process.environ
    hidden = ("sh", "bash", "sleep")
    monkeypatch.setattr(psutil.Process, "environ", lambda process: {} if process.name() in hidden else environ(process))


@pytest.mark.host
@pytest.mark.parametrize("plugin", [False, True], ids=["alone", "with the plugin"])
def test_process_detached_by_a_background_job_is_not_a_leftover_until_the_job_exits(
    home, daemons, tmp_path, monkeypatch, plugin
):
    wait_loop = f"while [ ! -e {shlex.quote(str(tmp_path / 'done'))} ]; do sleep 0.1; done"
    with run_full_access_host(home, tmp_path, plugin=plugin) as host:
        host.run_turn(build_bash_call(f"setsid -f {build_silent_command(daemons, 'earlier')}"))
        host.run_turn(
            build_bash_call(f"setsid -f {build_silent_command(daemons, 'server')}; {wait_loop}", run_in_background=True)
        )
        host.run_turn(build_bash_call(f"setsid -f {build_silent_command(daemons, 'later')}"))
        earlier, server, later = (daemons[name].pid for name in ("earlier", "server", "later"))

        # Only the plugin's command id distinguishes the job's server from the leftover of a later command.
        assert get_pids(list_home_processes(home)["leftovers"]) == ({earlier, later} if plugin else {earlier})
        with pytest.raises(CustodianError, match="not a leftover"):
            close_leftovers(home, [server])
        with monkeypatch.context() as macos:
            hide_shell_environments(macos)
            assert get_pids(list_home_processes(home)["leftovers"]) == {earlier}

        (tmp_path / "done").touch()
        wait_until(lambda: get_pids(list_home_processes(home)["leftovers"]) == {earlier, server, later})


@pytest.mark.host
def test_mcp_process_chain_orphaned_at_host_startup_is_a_leftover(home, daemons, tmp_path, run_cli):
    """The host starts a server once to query its version, and then terminates only its direct child."""
    server = f"{shlex.join([PYTHON, '-c', MCP_SERVER, *daemons.build_command('mcp')])}; true"
    wrapper = f"{shlex.join(['sh', '-c', server])}; true"
    with run_full_access_host(home, tmp_path, plugin=True, patch=build_mcp_patch(["sh", "-c", wrapper])) as host:
        worker = psutil.Process(host.wait_for_worker()["pid"])
        rows = wait_until(lambda: run_cli("ps", "--json")["leftovers"])
        in_use = {process.pid for process in psutil.Process(host.pid).children(recursive=True)}
        assert daemons["mcp"] and len(in_use) >= 4
        assert not in_use & get_pids(rows)
        assert {(row["host"], row["evidence"], row["reason"]["code"]) for row in rows} == {
            (host.pid, "descent", "detached")
        }
        assert "DSH_CUSTODIAN_HOME" not in worker.environ()
        assert close_leftovers(home, get_pids(rows))["survivors"] == []
        assert list_home_processes(home)["leftovers"] == []


def test_process_with_an_unreadable_environment_is_attributed_by_its_posix_session(home, daemons, monkeypatch):
    hide_shell_environments(monkeypatch)
    line = f"{build_silent_command(daemons, 'server')}; true"
    variables = os.environ | build_marker(home, DSH_CUSTODIAN_COMMAND="c1", DSH_CUSTODIAN_HOST="4194305:1")
    subprocess.run([PYTHON, "-c", build_detach_code(["sh", "-c", line])], env=variables)
    server = daemons["server"]
    rows = list_home_processes(home)["leftovers"]
    assert {row["pid"]: row["session"] for row in rows} == {server.ppid(): "session-1", server.pid: "session-1"}


def test_psutil_reader_keeps_the_process_key_when_the_clock_is_set(daemons, monkeypatch):
    pid = daemons.start_orphan("one").pid
    before = posix.read_process_with_psutil(pid)
    create_time = psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: create_time(process) + 3600)
    assert posix.read_process_with_psutil(pid).key == before.key


def test_system_error_from_psutil_counts_as_access_denied(home, daemons, monkeypatch):
    def raise_system_error(_):
        raise SystemError("returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "environ", raise_system_error)
    assert list_home_processes(home)["leftovers"] == []


def test_reported_memory_excludes_shared_pages(home, daemons):
    daemon = daemons.start_orphan("one", **build_marker(home))
    [row] = list_home_processes(home)["leftovers"]
    assert 0 < row["memory"] < daemon.memory_info().rss or sys.platform == "darwin"
