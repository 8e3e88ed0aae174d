"""The Windows lease against the real host. Short names serve as path aliases: Wine lacks junctions and `subst`."""

import ctypes
import os

import pytest

from dsh_custodian.home import leases
from dsh_custodian.platform import process_info
from dsh_custodian.platform.windows import api, processes
from dsh_custodian.platform.windows import lease as windows_lease
from support import live
from support.homes import LEAD, Sandbox, make_remove_arguments


def get_short_path(path):
    buffer = ctypes.create_unicode_buffer(1024)
    assert ctypes.WinDLL("kernel32").GetShortPathNameW(str(path), buffer, len(buffer))
    assert buffer.value.lower() != str(path).lower()
    return type(path)(buffer.value)


@pytest.fixture(autouse=True)
def _disable_alias_cache(monkeypatch):
    monkeypatch.setattr(windows_lease, "_ALIAS_CACHE_SECONDS", -1)


@pytest.fixture(scope="module")
def home_and_host(team_template, tmp_path_factory):
    """Provide a home, and a host without the plugin that uses the home's short path and has the conversation open."""
    home = team_template.copy(tmp_path_factory.mktemp("lease") / "a long name")
    with live.run_host(get_short_path(home.root), home.work_directory) as host:
        host.resume(LEAD)
        host.run_turn("hello")
        host.wait_until_idle()
        yield home, host


def assert_remove_refused(home):
    """Assert that a removal is refused without rewriting the log, and return the error output."""
    before = home.get_log_path().read_bytes()
    outcome = home.run(*make_remove_arguments("peer"), "--json")
    assert outcome.status == 1
    assert home.get_log_path().read_bytes().startswith(before)
    return outcome.err


def test_remove_refuses_an_open_conversation_under_every_path_alias(home_and_host):
    home, _ = home_and_host
    mixed_path = get_short_path(home.root.parent) / home.root.name
    for root in (home.root, get_short_path(home.root), mixed_path):
        assert "session-open" in assert_remove_refused(Sandbox(root, home.work_directory, home.ids))


def test_host_cannot_open_a_session_leased_under_another_path_alias(home_and_host):
    home, host = home_and_host
    other = "session-other"
    with live.run_host(home.root, home.work_directory) as earlier:
        earlier.start(other).run_turn("hello")
    release = leases.try_acquire_lease(str(home.get_directory(other)), str(home.get_directory(other)))
    with pytest.raises(Exception, match="already owned"):
        host.harness.resume_session(other).run("hello")
    release()
    host.harness.resume_session(other).run("hello")


def test_host_lease_does_not_block_a_copy_of_the_home(home_and_host, tmp_path):
    home, _ = home_and_host
    home.copy(tmp_path / "copy").remove("peer")


def test_host_in_another_logon_session_blocks_only_its_own_home(home_and_host, monkeypatch, tmp_path):
    home, host = home_and_host
    read_logon_sessions = processes.read_logon_sessions
    monkeypatch.setattr(processes, "read_logon_sessions", lambda: read_logon_sessions() | {host.pid: 77})
    assert "another Windows logon session" in assert_remove_refused(home)
    assert leases.is_lease_held(str(home.get_directory("peer")))
    home.copy(tmp_path / "copy").remove("peer")


def test_remove_is_refused_when_a_host_environment_is_unreadable(home_and_host, monkeypatch):
    home, host = home_and_host
    monkeypatch.setattr(process_info, "read_environment", lambda process: None)
    assert f"(pid {host.pid}) runs with more rights" in assert_remove_refused(home)


def test_semaphore_created_by_an_elevated_host_counts_as_held(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    monkeypatch.setattr(api, "create_semaphore", raise_permission_error)
    assert leases.is_lease_held(os.path.join(tmp_path, "sessions", "project", "session"))


def test_root_aliases_include_the_home_of_a_process_named_like_the_desktop_app(tmp_path, daemons, monkeypatch):
    """The app's arguments match no other host's, and its name is sufficient for a precaution."""
    root = tmp_path / "another long name" / "sessions"
    root.mkdir(parents=True)
    app = daemons.start_orphan("app", DSH_HOME=str(get_short_path(root.parent)))
    list_processes = processes.list_processes

    def list_with_desktop_app():
        return [
            process._replace(name="DeepSeek Harness.exe") if process.pid == app.pid else process
            for process in list_processes()
        ]

    monkeypatch.setattr(processes, "list_processes", list_with_desktop_app)
    assert str(get_short_path(root.parent) / "sessions") in windows_lease.get_root_aliases(str(root))
