import os

import pytest

from dsh_custodian.cli.router import Router
from dsh_custodian.errors import CustodianError
from dsh_custodian.operations.processes import CloseRequest, ProcessRef
from dsh_custodian.operations.processes import close_processes as close_operation
from dsh_custodian.platform import process_control
from dsh_custodian.processes.listing import list_home_processes, list_session_leftovers
from dsh_custodian.processes.origin_cache import get_janitor_directory
from support.live import has_ended
from support.processes import build_marker, close_leftovers, get_pids


def test_ps_lists_a_marked_orphan_with_its_child_and_no_other_process(home, daemons, run_cli, tmp_path):
    server = daemons.start_orphan("server", "server", "parent", "s3cret", **build_marker(home))
    child, port = daemons["server-child"], int(daemons.wait_for_file("server.port"))
    daemons.start_orphan("unrelated", DSH_HOME=str(home.root))
    daemons.start_orphan("other-home", **build_marker(home) | {"DSH_HOME": str(tmp_path)})

    first, second = run_cli("ps", "--json")["leftovers"]
    assert (first["pid"], first["parent"], first["evidence"], first["ports"]) == (server.pid, None, "marker", [port])
    assert (second["pid"], second["parent"], second["evidence"]) == (child.pid, server.pid, "descent")
    assert first["session"] == second["session"] == "session-1"
    assert first["reason"]["code"] == "host-gone"
    assert first["memory"] > 0
    output = run_cli("ps")
    assert f"\t{port}\tsession-1\t" in output
    assert "s3cret" not in output
    assert get_pids(list_session_leftovers(home, ["session-1"])) == {server.pid, child.pid}
    assert list_session_leftovers(home, ["session-2"]) == []


def test_leftover_of_a_persistent_shell_is_assigned_to_the_home_of_its_session(home, daemons, monkeypatch):
    monkeypatch.delenv("DSH_HOME")
    (home.sessions / "project" / "session-here").mkdir(parents=True)
    here = daemons.start_orphan("here", DSH_SHELL="1", DSH_SESSION_ID="session-here")
    daemons.start_orphan("elsewhere", DSH_SHELL="1", DSH_SESSION_ID="session-elsewhere")
    assert get_pids(list_home_processes(home)["leftovers"]) == {here.pid}


def test_close_terminates_only_the_leftover_and_its_children(home, daemons):
    parent, other = (
        daemons.start_orphan("parent", "parent", **build_marker(home)),
        daemons.start_orphan("other", **build_marker(home)),
    )
    child = daemons["parent-child"]
    result = close_leftovers(home, [parent.pid], timeout_seconds=0.5)
    assert get_pids(result["closed"]) == {parent.pid, child.pid}
    assert child.pid in result["forced"]
    assert {row["pid"] for row in result["closed"] if row["forced"]} == set(result["forced"])
    assert result["survivors"] == []
    assert has_ended(parent) and has_ended(child) and not has_ended(other)


def test_close_refuses_the_whole_request_if_one_pid_is_not_a_leftover(home, daemons, run_cli):
    leftover, unrelated = daemons.start_orphan("leftover", **build_marker(home)), daemons.start_orphan("unrelated")
    for pid, code in ((unrelated.pid, "not-a-leftover"), (os.getpid(), "not-a-leftover"), (2**40, "process-gone")):
        assert run_cli("close", leftover.pid, pid, "--json", status=1)["error"]["code"] == code
    [row] = list_home_processes(home)["leftovers"]
    with pytest.raises(CustodianError, match="has ended"):
        close_leftovers(home, {row["pid"]: row["started"] - 1})
    assert not has_ended(leftover) and not has_ended(unrelated)
    assert f"(pid {leftover.pid})" in run_cli("close", leftover.pid)
    assert has_ended(leftover)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"boot": "", "hosts": 1, "origins": [[null]]}'])
def test_corrupt_origin_cache_is_ignored(home, content):
    get_janitor_directory(home).mkdir(parents=True)
    (get_janitor_directory(home) / "memory.json").write_bytes(content)
    assert list_home_processes(home) == {"hosts": [], "runners": [], "leftovers": []}


def test_listing_a_home_without_processes_writes_nothing(home, run_cli):
    assert "0 hosts, 0 runners, 0 leftovers" in run_cli("ps")
    assert run_cli("janitor", "--once", "--json") == {"closed": [], "kept": [], "freed": 0}
    assert list(home.root.iterdir()) == []


def test_close_refuses_processes_that_the_consent_does_not_cover(home, daemons, run_cli):
    parent = daemons.start_orphan("parent", "parent", **build_marker(home))
    child = daemons["parent-child"]
    first, second = (effect["key"] for effect in run_cli("close", parent.pid, "--dry-run", "--json")["effects"])
    request = CloseRequest(processes=[ProcessRef(pid=parent.pid)], agreed=[first])
    with pytest.raises(CustodianError, match=f"pid {child.pid}") as refused:
        Router(home, print).run(close_operation, request)
    assert refused.value.code == "plan-changed"
    assert first != second
    assert not has_ended(parent) and not has_ended(child)


def test_close_reports_that_a_process_was_killed(home, daemons, run_cli, monkeypatch):
    monkeypatch.setattr(process_control, "request_exit", lambda process: False)
    leftover = daemons.start_orphan("leftover", **build_marker(home))
    assert f"(pid {leftover.pid}) by force" in run_cli("close", leftover.pid)
