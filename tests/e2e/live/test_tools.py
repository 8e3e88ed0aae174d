"""The model's tools, in the real host."""

import json
import re

import pytest

from support import live, rig
from support.homes import LEAD
from support.live import make_subagent_call, make_teammate_call, wait_until

pytestmark = pytest.mark.slow


def test_running_teammate_is_removed_and_its_name_reused_in_one_turn(plugin_home, host):
    host.run_turn(make_teammate_call("dft", "HANG"))
    host.call_tool("team_task_create", subject="s", description="d")
    host.call_tool("team_task_update", task_id="task-2", expected_revision=1, action="reassign", owner="dft")
    old = plugin_home.list_agents()["dft"]

    listed, removed, team, task, spawned = host.run_turn(
        rig.format_tool_call("agent_list"),
        rig.format_tool_call("agent_remove", target="dft"),
        rig.format_tool_call("list_agents"),
        rig.format_tool_call("team_task_get", task_id="task-2"),
        make_teammate_call("dft"),
    )

    assert f"{old['id']} teammate dft [active] running" in listed
    assert "Removed teammate 'dft'" in removed
    assert "Released task-2" in removed
    assert "dft" not in team
    assert json.loads(task)["status"] == "pending"
    assert "Error" not in spawned
    host.wait_until_idle()
    assert host.list_teammate_names() == ["mate", "peer", "dft"]
    assert old["id"] not in plugin_home.list_session_ids()
    assert not plugin_home.get_cache_path(old["id"]).exists()
    assert host.probe.memory(LEAD) == plugin_home.read_events()


@pytest.mark.host_before(0, 2, 2)  # later hosts do not limit the size of a team
def test_removing_one_of_eight_teammates_frees_a_seat(host):
    host.run_turn(*(make_teammate_call(f"extra-{n}") for n in range(6)))
    assert "Error" in host.run_turn(make_teammate_call("ninth"))[0]

    host.run_turn(rig.format_tool_call("agent_remove", target="extra-3"), make_teammate_call("ninth"))

    assert host.list_teammate_names() == [
        "mate",
        "peer",
        "extra-0",
        "extra-1",
        "extra-2",
        "extra-4",
        "extra-5",
        "ninth",
    ]
    restored = host.call_tool("agent_restore", target="extra-3")
    assert "9 teammates for 8 seats. No new one can start until you remove 2" in restored


def test_stopping_frees_a_slot_and_deletes_nothing(empty_home):
    live.prepare_profile(empty_home.root, teams=False, plugin=True, slots=1)
    with empty_home.start_host() as host:
        host.start(LEAD).run_turn(make_subagent_call("first", "HANG"))
        assert "Error" in host.run_turn(make_subagent_call("second", "HANG"))[0]

        stopped, started, listed = host.run_turn(
            rig.format_tool_call("agent_stop", target="first"),
            make_subagent_call("second", "HANG"),
            rig.format_tool_call("agent_list"),
        )

        assert "Stopped subagent 'first'" in stopped
        assert "started subagent" in started
        assert re.search(r"subagent (agent-1 )?inactive: first", listed)
        assert "Total: 0 teammates, 2 subagents; 1 running." in listed
        assert "Not running" in host.call_tool("agent_stop", target="first")


def test_restored_teammate_receives_messages(plugin_home, host):
    host.call_tool("agent_remove", target=["mate", "inner"])
    assert host.list_teammate_names() == ["peer"]
    assert host.probe.children(plugin_home.ids["outer"]) == []

    listed = host.call_tool("agent_restore")
    assert f"subagent 'inner' ({plugin_home.ids['inner']}), removed " in listed
    assert "comes back with 'mate'" in listed
    assert listed.endswith("The trash holds 4 agents of yours.")

    restored = host.call_tool("agent_restore", target=["mate", "innermost"])

    assert restored.count("Restored") == 2
    assert host.list_teammate_names() == ["mate", "peer"]
    assert host.probe.children(plugin_home.ids["outer"]) == [plugin_home.ids["inner"]]
    assert "Error" not in host.call_tool("send_message", target="mate", message="welcome back")
    host.wait_until_idle()
    assert any("welcome back" in str(event) for event in plugin_home.read_events("mate"))
    assert host.probe.memory(LEAD) == plugin_home.read_events()


def test_tool_caller_can_target_only_its_own_descendants(plugin_home, host):
    plugin_home.remove("审查代码")
    attempts = [
        *(
            rig.format_tool_call("agent_remove", target=target)
            for target in ("peer", "mate", "lead", plugin_home.ids["inner"])
        ),
        rig.format_tool_call("agent_stop", target=plugin_home.ids["peer"]),
        rig.format_tool_call("agent_restore", target="审查代码"),
        rig.format_tool_call("agent_remove", target="helper", purge=True),
        rig.format_tool_call("agent_remove", target="helper"),
    ]

    host.call_tool("send_message", target="mate", message="\n".join(["", *attempts, ""]))
    host.wait_until_idle()

    results = [event["data"]["message"] for event in plugin_home.read_events("mate") if event["type"] == "tool/result"]
    assert [result["isError"] for result in results[-8:]] == [True] * 7 + [False]
    assert list(plugin_home.list_agents()) == ["mate", "peer", "outer", "inner", "innermost"]


def test_tool_cannot_target_another_conversation(plugin_home, host):
    host.start("session-other")

    assert "no teammate or subagent" in host.call_tool("agent_remove", target=plugin_home.ids["peer"])


@pytest.mark.parametrize("mode", ["workspace-write", "danger-full-access"])
def test_purge_that_cannot_be_confirmed_suggests_the_trash(plugin_home, mode):
    with plugin_home.start_host(env={"DSH_PERMISSION_MODE": mode}) as host:
        host.start("session-new").run_turn(make_subagent_call("job"))

        error = host.call_tool("agent_remove", target="job", purge=True)

        assert "Nobody can be asked" in error
        assert "move it to the trash" in error
        assert "job" in host.call_tool("agent_list")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({}, "missing required field `target`"),
        ({"target": [7]}, "Expected `str`, got `int` - at `$.target[0]`"),
        ({"target": "peer", "dry_run": "true"}, "Expected `bool`, got `str` - at `$.dry_run`"),
        ({"target": "peer", "dryRun": True}, "'dryRun' is not one of"),
        ({"target": "peer", "purge": True, "keep_files": True}, "exclude each other"),
        ({"target": "peer", "purge": True, "dry_run": True}, "Would delete"),
    ],
)
def test_bad_arguments_and_dry_runs_change_nothing(host, arguments, expected_error):
    assert expected_error in host.call_tool("agent_remove", **arguments)
    assert host.list_teammate_names() == ["mate", "peer"]


def test_list_tool_output_is_bounded_for_thousands_of_agents(plugin_home):
    first = len(plugin_home.read_events())
    rows = [
        {"version": 2, "childId": f"x{n}", "childCreatedAt": 1, "mode": "external", "label": "长" * 300}
        for n in range(2000)
    ]
    events = [{"type": "subagent/catalog", "seq": first + n, "time": 1, "data": row} for n, row in enumerate(rows)]
    plugin_home.write([*plugin_home.read_lines(), b"".join(json.dumps(event).encode() + b"\n" for event in events)])
    with plugin_home.start_host() as host:
        listed = host.resume(LEAD).call_tool("agent_list")

    assert len(listed) < 8000
    assert "teammate mate" in listed
    assert listed.endswith("Total: 2 teammates, 2,005 subagents; 0 running.")


def test_running_subtree_is_removed_whole(plugin_home, host):
    host.run_turn(make_subagent_call("top", make_subagent_call("bottom", "HANG")))
    bottom = wait_until(lambda: plugin_home.list_agents().get("bottom"))

    assert "with 1 descendant" in host.call_tool("agent_remove", target="top")

    assert list(host.probe.residents()) == [LEAD]
    assert bottom["id"] not in host.probe.loadAll()


def test_teammate_is_removed_while_teams_is_switched_off(home, host_loader):
    manifest = home.root / "profiles" / "sdk" / "package.json"
    manifest.unlink()
    manifest.parent.rename(manifest.parent.with_name("unused"))
    live.prepare_profile(home.root, teams=False, plugin=True)
    with home.start_host() as host:
        assert "Released task-1" in host.resume(LEAD).call_tool("agent_remove", target="mate")
        host.probe.memory(LEAD)

    assert host_loader.load_all(home)[LEAD]["team"] == ["peer"]
    assert [event["data"]["task"]["status"] for event in home.read_events() if event["type"] == "team/task"][
        -1
    ] == "pending"
