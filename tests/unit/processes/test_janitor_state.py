import json
import subprocess
import sys

import pytest

from dsh_custodian.messages import Message
from dsh_custodian.processes.janitor import Janitor
from dsh_custodian.processes.janitor_state import INITIAL_SELF_TEST_STATE, read_janitor_state
from dsh_custodian.processes.origin_cache import get_janitor_directory
from dsh_custodian.processes.sampling import Sampler
from support.live import wait_until
from support.processes import NO_MINIMUM_AGE

PAUSE_REASON = Message("processes.log-no-host")


@pytest.fixture
def janitor(home):
    janitor = Janitor(home, NO_MINIMUM_AGE._replace(reap_on_startup=False))
    janitor.start()
    yield janitor
    janitor.stop()


def test_published_state_follows_the_settings(home, janitor, run_cli):
    def get_state():
        return run_cli("ps", "--json")["janitor"]["state"]

    assert get_state() == "working"
    janitor.configure(NO_MINIMUM_AGE._replace(dry_run=True))
    assert get_state() == "dry-run"
    janitor.configure(NO_MINIMUM_AGE._replace(enabled=False))
    assert get_state() == "off"
    janitor.stop()
    assert get_state() == "stopped"


def test_state_file_is_written_in_the_released_format(home, janitor):
    janitor.configure(NO_MINIMUM_AGE, pause_reason=PAUSE_REASON)
    [path] = get_janitor_directory(home).glob("state-*.json")
    cause = {"$message": "processes.log-no-host", "params": {}}
    assert json.loads(path.read_bytes()) == {
        "version": 1,
        "report": {"activity": "paused", "cause": cause, "trial": INITIAL_SELF_TEST_STATE, "closed": 0, "freed": 0},
    }


def test_paused_janitor_reports_the_reason_and_takes_no_sample(home, janitor, monkeypatch):
    janitor.configure(NO_MINIMUM_AGE, pause_reason=PAUSE_REASON)
    with monkeypatch.context() as patch:
        patch.setattr(Sampler, "take_sample", None)
        janitor.run_cycle()
    state = read_janitor_state(home)
    assert state["state"] == "paused"
    assert state["text"].render("zh").endswith(PAUSE_REASON.render("zh"))
    janitor.configure(NO_MINIMUM_AGE)
    assert read_janitor_state(home)["state"] == "working"


def test_failed_cycle_is_reported_until_one_succeeds(home, janitor, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError(13, "no process list")

    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(Sampler, "take_sample", raise_permission_error)
        janitor.run_cycle()
    state = read_janitor_state(home)
    assert state["state"] == "failing"
    assert "no process list" in state["text"].render()
    janitor.run_cycle()
    assert read_janitor_state(home)["state"] == "working"


def test_state_is_readable_from_another_process_and_ignored_once_its_janitor_is_killed(home):
    arguments = [sys.executable, "-m", "dsh_custodian", "janitor", "--dry-run", "--home", str(home.root)]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as other:
        try:
            wait_until(lambda: read_janitor_state(home)["state"] == "dry-run")
        finally:
            other.kill()
    wait_until(lambda: read_janitor_state(home)["state"] == "stopped")
    next_janitor = Janitor(home, NO_MINIMUM_AGE)
    next_janitor.start()
    next_janitor.stop()
    assert list(get_janitor_directory(home).glob("state-*")) == []


@pytest.mark.parametrize("content", [b"", b"[]", json.dumps({"version": 2, "report": {}}).encode()])
def test_unreadable_state_file_is_ignored_and_a_deleted_one_is_rewritten(home, janitor, content):
    [path] = get_janitor_directory(home).glob("state-*.json")
    path.write_bytes(content)
    assert read_janitor_state(home)["state"] == "stopped"
    path.unlink()
    janitor.run_cycle()
    assert read_janitor_state(home)["state"] == "working"


def test_janitor_does_not_create_a_missing_home(home):
    home.root.rmdir()
    janitor = Janitor(home, NO_MINIMUM_AGE)
    janitor.start()
    janitor.stop()
    assert not home.root.exists()
