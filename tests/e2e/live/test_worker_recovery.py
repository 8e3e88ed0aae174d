"""The worker recovers from interrupted changes and socket failures."""

import errno
import os
import shutil
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.worker import server
from support.halfway import copy_killed_after_commit
from support.homes import LEAD, make_remove_arguments
from support.live import wait_until


def test_worker_recovers_a_journal_at_startup(plugin_home, tmp_path):
    home = copy_killed_after_commit(plugin_home, tmp_path, *make_remove_arguments("peer"))
    assert home.ids["peer"] in home.list_session_ids()

    with home.start_host() as host:
        wait_until(lambda: not any(home.root.glob("agent-manager/journal/*")))

        assert home.ids["peer"] not in home.list_session_ids()
        assert host.resume(LEAD).list_teammate_names() == ["mate"]


def test_server_retries_after_a_persistent_accept_error(tmp_path, monkeypatch):
    paused = threading.Event()

    def fail():
        raise OSError(errno.EMFILE, "no descriptors")

    def pause(seconds):
        paused.set()
        threading.Event().wait()

    monkeypatch.setattr(server, "Listener", lambda address, backlog: SimpleNamespace(accept=fail))
    monkeypatch.setattr(server, "time", type("Clock", (), {"sleep": pause}))
    listening = server.Server(locate_home(str(tmp_path)), {})

    assert paused.wait(60)
    listening.remove_socket()


if sys.platform != "win32":

    @pytest.mark.parametrize("delete", [os.unlink, lambda address: shutil.rmtree(os.path.dirname(address))])
    def test_deleted_socket_is_created_again(plugin_home, host, delete):
        first = host.wait_for_worker()
        delete(first["address"])

        wait_until(lambda: host.wait_for_worker()["address"] != first["address"])

        assert plugin_home.remove("peer")["entry"]
        assert psutil.pid_exists(first["pid"])
