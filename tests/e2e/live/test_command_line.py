"""The command line beside a running host."""

import json
import subprocess
import sys

import msgspec
import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.roots import locate_home
from dsh_custodian.state.hosts import WorkerPresence
from dsh_custodian.worker.client import call_worker
from support import faults, live, rig
from support.homes import LEAD, make_remove_arguments
from support.live import make_subagent_call, make_teammate_call, wait_until

pytestmark = pytest.mark.slow


def wait_until_running(home, label):
    return wait_until(lambda: (agent := home.list_agents().get(label)) and agent["running"] and agent)


def test_idle_parent_sees_a_removal_at_once_and_is_not_woken(plugin_home, host):
    host.run_turn(make_teammate_call("dft", "HANG"))
    dft = wait_until_running(plugin_home, "dft")
    wait_until(lambda: "HANG" in str(host.harness.model.requests[-2:]))
    turns = [event for event in host.probe.memory(LEAD) if event["type"] == "turn/start"]

    result = plugin_home.run(*make_remove_arguments("dft"))

    assert result.out.startswith(f"Removed teammate 'dft' ({dft['id']})")
    assert dft["id"] not in host.probe.children(LEAD)
    assert (host.probe.residents(), host.probe.inbox(LEAD)) == ({LEAD: "idle"}, [])
    assert [event for event in host.probe.memory(LEAD) if event["type"] == "turn/start"] == turns


def test_stopping_a_nested_agent_wakes_nobody_and_keeps_its_parents_result(plugin_home, host):
    host.run_turn(make_subagent_call("top", make_subagent_call("bottom", "HANG")))
    bottom = wait_until_running(plugin_home, "bottom")
    # From 0.2.2 the host unloads an idle parent at once, and gives its result to the lead in one more request.
    idle_agents, request_count = ([LEAD], 6) if rig.has_team_mode() else ([LEAD, bottom["parent"]], 5)
    expected_residents = dict.fromkeys(idle_agents, "idle") | {bottom["id"]: "running"}
    wait_until(
        lambda: len(host.harness.model.requests) >= request_count and host.probe.residents() == expected_residents
    )
    requests = len(host.harness.model.requests)

    result = plugin_home.run_json("stop", "--session", LEAD, "--target", "bottom")

    assert [agent["label"] for agent in result["stopped"]] == ["bottom"]
    assert host.probe.residents() == {LEAD: "idle"}
    assert [source["senderSessionId"] for source in host.probe.inbox(LEAD)] == idle_agents[1:]
    assert len(host.harness.model.requests) == requests


def test_running_nested_agent_is_removed_from_under_a_busy_parent(plugin_home, host):
    host.run_turn(
        make_subagent_call(
            "top", "\n".join([make_subagent_call("bottom", "HANG"), make_subagent_call("sibling", "HANG")])
        )
    )
    bottom = wait_until_running(plugin_home, "bottom")
    sibling = wait_until_running(plugin_home, "sibling")

    plugin_home.remove("bottom")

    assert host.probe.children(bottom["parent"]) == [sibling["id"]]
    assert host.probe.residents()[sibling["id"]] == "running"
    plugin_home.remove("sibling")
    assert host.probe.children(bottom["parent"]) == []


def test_unloaded_conversation_does_not_list_a_removed_agent(plugin_home):
    with plugin_home.start_host() as host:
        host.wait_for_worker()
        assert plugin_home.ids["mate"] in host.probe.children(LEAD)

        entry = plugin_home.remove("mate")["entry"]
        assert plugin_home.ids["mate"] not in host.probe.children(LEAD)
        plugin_home.run_json("restore", entry)
        assert plugin_home.ids["mate"] in host.probe.children(LEAD)

        assert host.probe.residents() == {}
        assert host.resume(LEAD).list_teammate_names() == ["mate", "peer"]


def test_removal_supports_a_session_resumed_on_a_torn_tail(plugin_home):
    plugin_home.append("session/end-seed", {})  # so that resuming appends nothing, and the tear stays
    with plugin_home.get_log_path().open("ab") as log:
        log.write(b"\x28\xb5\x2f\xfd\x04\x58\x55")
    with plugin_home.start_host() as host:
        host.wait_for_worker()
        host.resume(LEAD)

        plugin_home.remove("peer")

        assert host.list_teammate_names() == ["mate"]
        assert host.probe.memory(LEAD) == plugin_home.read_events()


def test_removal_updates_both_running_hosts(plugin_home):
    with plugin_home.start_host() as first, plugin_home.start_host() as second:
        first.wait_for_worker(), second.wait_for_worker()
        for holder, other, label in ((second, first, "peer"), (second, first, "inner")):
            parent = plugin_home.list_agents()[label]["parent"]
            assert plugin_home.ids[label] in other.probe.children(parent)
            holder.lead or holder.resume(LEAD)

            plugin_home.remove(label)

            assert plugin_home.ids[label] not in first.probe.children(parent) + second.probe.children(parent)


def test_error_names_a_second_host_without_the_plugin(plugin_home):
    with plugin_home.start_host() as first:
        first.wait_for_worker()
        plugin_home.run_json("uninstall")
        with plugin_home.start_host() as second:
            second.resume(LEAD)

            result = plugin_home.run(*make_remove_arguments("peer"))

            assert (result.status, "does not run the dsh-custodian plugin" in result.err) == (1, True)


def test_concurrent_removals_are_serialized(plugin_home, host):
    targets = ["mate", "peer", "innermost", "审查代码"]
    commands = [
        subprocess.Popen(
            faults.build_cli_command(plugin_home, *make_remove_arguments(target)), stdout=subprocess.DEVNULL
        )
        for target in targets
    ]

    assert [command.wait(120) for command in commands] == [0] * 4
    assert list(plugin_home.list_agents()) == ["outer", "inner"]
    assert host.list_teammate_names() == []
    assert host.probe.memory(LEAD) == plugin_home.read_events()


def test_hundred_removals_and_restores_under_continuous_appends_lose_no_event(plugin_home, host):
    before = host.probe.memory(LEAD)
    host.probe.startTicking(LEAD, 25 if sys.platform == "win32" else 4)

    for _ in range(100):
        plugin_home.run_json("restore", plugin_home.remove("peer")["entry"])

    ticks = host.probe.stopTicking()
    assert host.probe.memory(LEAD) == (events := plugin_home.read_events())
    assert events[: len(before)] == before
    assert [event["data"]["n"] for event in events if event["type"] == "plugin:probe/tick"] == list(range(ticks))
    assert ticks > 200
    assert host.probe.load(LEAD)["team"] == ["mate", "peer"]


def test_removed_agents_stay_removed_after_an_uninstall(plugin_home):
    with plugin_home.start_host() as host:
        host.resume(LEAD).call_tool("agent_remove", target=["mate", "inner"])
    plugin_home.run_json("uninstall")

    with plugin_home.start_host() as host:
        assert sorted(host.probe.loadAll()) == sorted(
            [LEAD, *(plugin_home.ids[key] for key in ("peer", "outer", "审查代码"))]
        )
        assert host.resume(LEAD).list_teammate_names() == ["peer"]


def test_prune_excludes_running_agents(plugin_home, host):
    host.run_turn(make_subagent_call("top", make_subagent_call("bottom", "HANG")))
    wait_until_running(plugin_home, "bottom")

    plugin_home.run_json("prune", "--older-than", "0", "--yes")

    assert list(plugin_home.list_agents()) == ["mate", "peer", "top", "bottom"]
    assert plugin_home.list_agents()["bottom"]["running"]
    assert len(host.probe.children(LEAD)) == 3


def test_worker_rejects_a_client_without_write_access_to_the_home(plugin_home, host, tmp_path):
    unwritable = locate_home(str(tmp_path / "nowhere"))  # so the proof never appears in the real one

    with pytest.raises(CustodianError) as error:
        call_worker(
            unwritable,
            msgspec.convert(host.wait_for_worker(), WorkerPresence),
            "run",
            name="remove",
            arguments={"session": LEAD, "targets": ["peer"]},
        )

    assert error.value.code == "not-permitted"
    assert host.list_teammate_names() == ["mate", "peer"]


def test_stop_reports_that_no_host_is_running(home):
    assert "install" in home.assert_refused("no-host", "stop", "--session", LEAD, "--target", "peer")
    home.assert_refused("no-host", "stop", "--all", "--yes")


def test_worker_records_a_custom_sessions_root_for_the_command_line(empty_home, tmp_path):
    patch = f"- id: session-persistence-jsonl\n  config: {{root: {json.dumps(str(tmp_path / 'moved'))}}}\n"
    live.prepare_profile(empty_home.root, plugin=True, patch=patch)
    with empty_home.start_host() as host:
        host.wait_for_worker()
        host.start(LEAD).run_turn(make_teammate_call("a"), make_teammate_call("b"))
        host.wait_until_idle()
        empty_home.remove("a")

    assert list(empty_home.list_agents()) == ["b"]
