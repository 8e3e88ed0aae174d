"""What differs between host lines, in the running host under test."""

import json
import tempfile

import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.state.hosts import get_known_event_types, read_host_records
from support import live, rig
from support.homes import LEAD, make_remove_arguments
from support.live import make_subagent_call, make_teammate_call, wait_until

pytestmark = pytest.mark.slow

SQLITE_PATCH = """\
- id: session-persistence-jsonl
  disabled: true
- insert:
    - id: session-persistence-sqlite
      name: '@deepseek-ai/dsh-session-persistence-sqlite'
      config: {root: %s}
"""


def assign_task(host, owner):
    host.call_tool("team_task_create", subject="Relax the slab", description="d")
    host.call_tool("team_task_update", task_id="task-1", expected_revision=1, action="reassign", owner=owner)


def get_task_status(host):
    return json.loads(host.call_tool("team_task_get", task_id="task-1"))["status"]


def test_running_agent_that_owns_a_task_is_removed_and_restored(empty_home, host_loader):
    live.prepare_profile(empty_home.root, plugin=True)
    with empty_home.start_host() as host:
        host.start(LEAD).run_turn(make_teammate_call("dft-runner", "HANG"))
        assign_task(host, "dft-runner")
        assert empty_home.list_agents()["dft-runner"]["running"]

        assert "Released task-1" in host.call_tool("agent_remove", target="dft-runner")
        assert (host.list_teammate_names(), get_task_status(host), list(host.probe.residents())) == (
            [],
            "pending",
            [LEAD],
        )

        assert "Restored teammate 'dft-runner'" in host.call_tool("agent_restore", target="dft-runner")
        assert "Error" not in host.call_tool("send_message", target="dft-runner", message="welcome back")
        runner_id = empty_home.list_agents()["dft-runner"]["id"]
        wait_until(lambda: "welcome back" in str(host.probe.memory(runner_id)))
        assert host.probe.memory(LEAD) == empty_home.read_events()

        (record,) = read_host_records(locate_home(str(empty_home.root)))
        assert (record.host_version, record.temp_directory) == (rig.get_host_version(), tempfile.gettempdir())
        assert set(host.probe.knownTypes()) == set(record.event_types)
        assert set(record.event_types) <= get_known_event_types(locate_home(str(empty_home.root)))
        assert empty_home.run_json("status")["profiles"][0]["limitations"] == []
    assert host_loader.load_all(empty_home)[LEAD]["team"] == ["dft-runner"]


@pytest.mark.host_from(0, 2, 2)
@pytest.mark.parametrize(("target", "team_mode"), [("outer", True), ("outer/inner", True), ("outer/inner", False)])
def test_task_of_a_running_descendant_is_released_in_the_root(empty_home, target, team_mode):
    live.prepare_profile(empty_home.root, plugin=True)
    with empty_home.start_host() as host:
        host.start(LEAD).run_turn(make_teammate_call("outer", make_teammate_call("inner", "HANG")))
        wait_until(lambda: empty_home.list_agents().get("inner", {}).get("running"))
        assign_task(host, "outer/inner")
        host.set_team_mode(team_mode)

        assert "Released task-1" in host.call_tool("agent_remove", target=target)

        host.set_team_mode(True)
        assert (get_task_status(host), list(host.probe.residents())) == ("pending", [LEAD])
        assert "outer/inner" not in host.call_tool("list_agents")
        assert host.probe.memory(LEAD) == empty_home.read_events()


@pytest.mark.host_from(0, 2, 2)
def test_host_addresses_a_restored_agent_by_its_new_name(empty_home):
    live.prepare_profile(empty_home.root, teams=False, plugin=True)
    with empty_home.start_host() as host:
        host.start(LEAD).run_turn(make_subagent_call("first"))
        host.wait_until_idle()
        host.run_turn(rig.format_tool_call("agent_remove", target="agent-1"), make_subagent_call("second"))
        host.wait_until_idle()

        assert "so it is called 'agent-2'" in host.call_tool("agent_restore", target="first")

        host.call_tool("send_message", target="agent-2", message="welcome back")
        host.wait_until_idle()
        assert any(
            "welcome back" in str(event) for event in empty_home.read_events(empty_home.list_agents()["first"]["id"])
        )


def test_with_one_call_missing_a_closed_conversation_is_not_moved(home):
    live.prepare_profile(home.root, plugin=True)
    with home.start_host() as host:
        host.wait_for_worker()
        host.probe.hide("sessionProjectionCache", "write")

        for flags in (["--dry-run"], ["--yes"]):
            assert "sessionProjectionCache.write" in home.assert_refused("unsupported-host", "delete", LEAD, *flags)
        assert "sessionProjectionCache.write" in home.run("status").out
        assert "mate" in home.list_agents()


@pytest.mark.host_from(0, 4, 0)
def test_purge_leaves_no_text_in_the_search_index_of_a_running_host(empty_home):
    def count_matches(session_id, text):
        return len(
            host.probe.callService("sessionSearch", "searchSession", {"sessionId": session_id, "query": text})["items"]
        )

    def read_index_files():
        return b"".join(path.read_bytes() for path in empty_home.root.glob("cache/session-search/*"))

    live.prepare_profile(empty_home.root, plugin=True)
    with empty_home.start_host() as host:
        host.wait_for_worker()
        for session_id, text in (("session-kept", "ordinary words"), (LEAD, "s3cret words")):
            host.start(session_id).run_turn(text)
            wait_until(lambda session_id=session_id, text=text: count_matches(session_id, text))
        assert b"s3cret" in read_index_files()

        result = empty_home.run_json("delete", LEAD, "--purge", "--yes")

        assert (b"s3cret" in read_index_files(), result["kept"]) == (False, [])
        assert count_matches("session-kept", "ordinary words")


@pytest.mark.host_from(0, 4, 0)
def test_backups_are_deleted_when_the_host_deletes_their_conversation(home):
    live.prepare_profile(home.root, plugin=True)
    entry = home.remove("peer")["entry"]
    assert list(home.backups.iterdir())
    with home.start_host() as host:
        host.wait_for_worker()

        host.probe.callService("workspaceRegistry", "deleteSession", LEAD)

        wait_until(lambda: not list(home.backups.glob("*/*/*.zstd")))
    assert (home.list_session_ids(), (home.trash / entry).exists()) == ([], True)


@pytest.mark.host_from(0, 3, 0)
def test_host_with_the_sqlite_back_end_starts_and_every_change_is_refused(home):
    live.prepare_profile(home.root, plugin=True, patch=SQLITE_PATCH % json.dumps(str(home.root / "sessions")))
    with home.start_host() as host:
        host.wait_for_worker()
        host.resume(LEAD).run_turn("hello")

        assert "SQLite" in host.call_tool("agent_remove", target="peer")
        assert "SQLite" in home.run("status").out
    for command in (make_remove_arguments("peer"), ["clean"]):
        home.assert_refused("sqlite-back-end", *command, "--yes")
