"""Old conversations can be listed with no host, and changed beside a running one."""

import os

import pytest

from support import any_format
from support.any_format import T0, Log, make_conversation, make_message, make_text_blocks
from support.homes import Sandbox, make_remove_arguments

FORMATS = range(4)


@pytest.fixture
def offline_home(tmp_path):
    return Sandbox(tmp_path / "家 home")


def make_session_tree(home, name, version):
    """A conversation with the subagents `helper` and `审查`, of which the first has `inner`."""
    log = make_conversation(home.root, name, version)
    log.inner = log.child_log.spawn_child("inner")
    log.child_log.save()
    log.second = log.spawn_child("审查")
    log.save()
    return log


def list_generations(log):
    return sorted(path.name for path in log.path.parent.glob("session.*jsonl*"))


@pytest.mark.parametrize("version", FORMATS)
def test_titles_and_agents_are_shown_with_no_host(offline_home, version):
    log = make_session_tree(offline_home, "old", version)

    listed = offline_home.list_agents(log.id)

    assert {label: agent["parent"] for label, agent in listed.items()} == {
        "helper": log.id,
        "inner": log.child_log.id,
        "审查": log.id,
    }
    assert [agent["problem"] for agent in listed.values()] == [None] * 3
    assert offline_home.run_json("list", log.id)["title"] == "about spawn-审查"
    assert "about spawn-审查" in offline_home.run("sessions").out


def test_doctor_points_to_the_upgrade(offline_home):
    Log(offline_home.root, "current").add_text_turn("new").save()
    assert "upgrade" not in offline_home.run("doctor").out

    make_session_tree(offline_home, "old", 3)

    assert offline_home.run_json("doctor")["old_formats"] == 4
    assert "dsh-custodian upgrade" in offline_home.run("doctor").out


@pytest.mark.parametrize("version", FORMATS)
def test_forked_child_is_not_named_after_its_source(offline_home, version):
    log = make_session_tree(offline_home, "old", version)
    fork = Log(offline_home.root, "fork", version, log.child_log.id)
    fork.add("subagent/descriptor", {"version": 3, "mode": "continuable", "provider": "spawn", "label": "helper"})
    if version < 2:
        fork.header["seedLength"] = fork.seq
    else:
        fork.header["isSeeded"] = True
        fork.add("session/end-seed", {"inherited": True})
    fork.add("subagent/descriptor", {"version": 3, "mode": "one-shot", "provider": "fork", "label": "copy"})
    fork.save()

    assert offline_home.list_agents(log.id)["copy"]["mode"] == "one-shot"


def test_with_no_host_a_change_is_refused_and_a_bulk_run_goes_on(offline_home):
    old = make_session_tree(offline_home, "old", 0)
    make_session_tree(offline_home, "older", 3)
    new = make_session_tree(offline_home, "new", 4)
    offline_home.run_json("prune", new.id, "--label", "审查", "--yes")

    for command in (make_remove_arguments("helper", session=old.id), ["prune", old.id, "--yes"], ["upgrade"]):
        assert "while it runs" in offline_home.assert_refused("old-format", *command)
    pruning = offline_home.run_json("prune", "--yes")

    assert (pruning["old_format"], pruning["skipped"]) == (2, [])
    assert [part["session"] for part in pruning["removals"]] == [new.id]
    assert offline_home.run("prune", "--yes").out.count("2 conversations") == 1


@pytest.mark.parametrize("version", FORMATS)
def test_prune_evaluates_old_format_children_of_a_current_conversation(offline_home, version):
    log = Log(offline_home.root, "mixed", 4).add_tool_turn("one")
    children = {label: log.spawn_child(label) for label in ("done", "unread", "recent")}
    log.save()
    for label, child in children.items():
        child.path.unlink()
        old = Log(offline_home.root, child.id, version, log.id).add_text_turn("child")
        if label == "unread":
            prompt = make_message("user", make_text_blocks("more"), {"kind": "user"})
            old.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [prompt]})
        if label == "recent":
            old.rows[-1]["time"] = T0 * 2
        old.save()

    pruning = offline_home.run_json("prune", "--yes")

    assert [agent["label"] for agent in pruning["removals"][0]["agents"]] == ["done"]
    assert {part["reason"] for part in pruning["excluded"]} == {"unread", "recent"}


@pytest.mark.parametrize("version", FORMATS)
def test_remove_upgrades_first_and_restore_undoes_the_removal(hosted_home, version):
    log = make_session_tree(hosted_home, f"remove-{version}", version)
    os.utime(log.path, (1_700_000_000, 1_700_000_000))
    old_bytes, children = log.path.read_bytes(), hosted_home.load_children(log.id)

    entry = hosted_home.remove("helper", session=log.id)["entry"]

    assert hosted_home.load_children(log.id) == [log.second.id]
    assert log.path.read_bytes() == old_bytes
    assert list_generations(log) == sorted([log.path.name, "session.v4.jsonl.zstd"])
    assert list_generations(log.second) == [log.path.name]
    assert log.path.with_name("session.v4.jsonl.zstd").stat().st_mtime == 1_700_000_000
    hosted_home.run_json("restore", entry)
    assert hosted_home.load_children(log.id) == children
    assert sorted(hosted_home.list_agents(log.id)) == ["helper", "inner", "审查"]


def test_only_the_parent_of_a_nested_agent_is_upgraded(hosted_home):
    log = make_session_tree(hosted_home, "nested", 0)

    hosted_home.remove("inner", session=log.id)

    assert hosted_home.load_children(log.child_log.id) == []
    assert list_generations(log) == [log.path.name]


def test_preview_and_a_refused_request_upgrade_nothing(hosted_home):
    log = make_session_tree(hosted_home, "preview", 2)
    before = hosted_home.read_files("sessions")

    assert len(hosted_home.run_json("prune", "--dry-run")["removals"][0]["agents"]) == 2
    assert hosted_home.remove("helper", session=log.id, flags=["--dry-run"])["agents"][0]["label"] == "helper"
    hosted_home.assert_refused("unknown-target", *make_remove_arguments("nobody", session=log.id))
    assert hosted_home.read_files("sessions") == before


def test_bulk_prune_upgrades_each_conversation_and_can_be_undone(hosted_home):
    logs = [make_session_tree(hosted_home, f"bulk-{version}", version) for version in FORMATS]
    refused = make_session_tree(hosted_home, "refused", 0)
    refused.rows[0]["data"]["origin"] = "default"
    refused.save()

    pruning = hosted_home.run_json("prune", "--yes", status=1)

    assert [hosted_home.load_children(log.id) for log in logs] == [[]] * 4
    assert [(part["session"], part["code"]) for part in pruning["skipped"]] == [(refused.id, "damaged-log")]
    assert list_generations(refused) == [refused.path.name]
    hosted_home.run_json("restore", pruning["batch"])
    assert [len(hosted_home.load_children(log.id)) for log in logs] == [2] * 4


def test_restore_upgrades_a_log_from_which_an_earlier_tool_retired_an_agent(hosted_home):
    log = Log(hosted_home.root, "retired", 3).add_tool_turn("one")
    child = log.spawn_child("helper")
    row = {"version": 0, "childId": child.id, "childCreatedAt": T0, "mode": "continuable", "label": "helper"}
    log.add("subagent/catalog", row)
    log.save()
    entry = hosted_home.remove("helper", session=log.id)["entry"]
    upgraded = log.path.with_name("session.v4.jsonl.zstd")
    (tombstone,) = [row for row in any_format.read_log(upgraded)[1] if row["type"].endswith("retired")]
    log.rows[-1] = tombstone | {"type": "agent-manager/retired"}
    log.save()
    upgraded.unlink()

    hosted_home.run_json("restore", entry)

    assert hosted_home.load_children(log.id) == [child.id]


def test_long_log_is_upgraded_whole(hosted_home):
    log = Log(hosted_home.root, "long", 0)
    for turn in range(300):
        log.begin_turn(f"汉字{turn}").call().add_result("长" * (400_000 if turn == 7 else 5000)).end_turn()
    log.save()
    events = hosted_home.running.probe.load(log.id)["events"]

    assert hosted_home.run_json("upgrade", log.id)["upgraded"] == [log.id]

    assert hosted_home.running.probe.load(log.id)["events"] == events
    _, rows = any_format.read_log(log.path.with_name("session.v4.jsonl.zstd"))
    assert any_format.find_markers(rows) == any_format.find_markers(log.rows)
    assert max(len(str(row).split("长")) - 1 for row in rows) == 400_000
    assert hosted_home.run_json("upgrade") == {"upgraded": [], "skipped": [], "cancelled": False}
