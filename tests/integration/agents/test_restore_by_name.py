"""Finding what to restore: nested agents, the last run, and the entry of a missing parent."""

import json

import pytest

from dsh_custodian.operations import TOOL
from dsh_custodian.operations.restore import ListRemovedRequest, list_removed_agents
from support.aging import make_context
from support.homes import LEAD, Sandbox
from support.synthetic import generate_wide_home


@pytest.mark.parametrize("arguments", [[LEAD, "--target", "innermost"], ["INNERMOST"], ["--session", "innermost"]])
def test_nested_agent_is_restored_with_the_ancestor_that_took_it(home, arguments):
    before = home.read_all_lines()
    home.remove("outer")

    result = home.run("restore", *arguments)

    assert "Restored subagent 'outer'" in result.out
    assert f"That includes subagent 'innermost' ({home.ids['innermost']})" in result.out
    assert home.read_all_lines() == before


def test_nested_agent_leaves_the_rest_of_its_entry_in_the_trash(home):
    home.remove("outer", "peer")

    result = home.run_json("restore", LEAD, "--target", "inner", home.ids["innermost"][:8], "outer")

    assert [agent["label"] for agent in result["agents"]] == ["outer"]
    assert [agent["label"] for agent in result["nested"]] == ["inner", "innermost"]
    assert [agent["name"] for agent in home.run_json("trash")["entries"][0]["agents"]] == ["peer"]


def test_agent_of_a_deleted_conversation_is_restored_with_that_conversation(home):
    before = home.read_all_lines()
    home.run_json("delete", LEAD)

    result = home.run_json("restore", "helper")

    assert [conversation["id"] for conversation in result["conversations"]] == [LEAD]
    assert home.read_all_lines() == before


def test_name_that_several_conversations_have_in_the_trash_is_ambiguous(tmp_path):
    home = Sandbox(tmp_path)
    generate_wide_home(2, tmp_path)
    home.run_json("prune", "--older-than", "0", "--yes")
    for manifest_path in home.trash.glob("*/manifest.json"):
        manifest = json.loads(manifest_path.read_bytes())
        manifest["agents"][0]["label"] = "twin"
        manifest_path.write_text(json.dumps(manifest))
    agent_ids = [entry["agents"][0]["id"] for entry in home.run_json("trash")["entries"]]

    message = home.assert_refused("ambiguous-target", "restore", "twin")

    assert all(agent_id in message for agent_id in agent_ids)
    assert [agent["id"] for agent in home.run_json("restore", agent_ids[1])["agents"]] == agent_ids[1:]


def test_refusal_names_the_entry_that_holds_the_parent(home):
    home.remove("innermost")
    outer_entry = home.remove("outer")["entry"]

    message = home.assert_refused("parent-gone", "restore", "innermost")

    assert f"Restore it first: outer (entry {outer_entry})" in message


def test_last_undoes_one_run_at_a_time_and_then_refuses(home):
    before = home.read_all_lines()
    home.remove("peer")
    after_removal = home.read_all_lines()
    home.run_json("prune", "--older-than", "0", "--yes")
    home.run_json("delete", LEAD)

    assert len(home.run_json("restore", "--last")["conversations"]) == 1
    home.run_json("restore", "--last")
    assert home.read_all_lines() == after_removal
    home.run_json("restore", "--last")
    assert home.read_all_lines() == before
    assert "trash is empty" in home.assert_refused("not-in-trash", "restore", "--last")
    assert home.run("restore", "--last", LEAD).status == home.run("restore", "--last", "--target", "peer").status == 2


def test_last_undoes_every_entry_of_a_batch(tmp_path):
    home = Sandbox(tmp_path)
    first_id, *other_ids = generate_wide_home(4, tmp_path)
    home.run_json("delete", first_id)
    home.run_json("delete", *other_ids)

    result = home.run_json("restore", "--last")

    assert sorted(conversation["id"] for conversation in result["conversations"]) == sorted(other_ids)


def test_list_of_removed_agents_has_only_the_descendants_of_the_caller(home):
    def list_labels(session_id):
        agents = list_removed_agents.run(make_context(home), ListRemovedRequest(session=session_id), TOOL)["agents"]
        return [agent["label"] for agent in agents]

    for target in ("innermost", "inner", "mate"):
        home.remove(target)

    assert list_labels(LEAD) == ["the mate", "helper", "inner", "innermost"]
    assert list_labels(home.ids["outer"]) == ["inner", "innermost"]
    assert list_labels(home.ids["peer"]) == []


def test_file_manager_metadata_is_no_trash_entry(home):
    entry = home.remove("peer")["entry"]
    for directory in (home.trash, home.trash / entry):
        (directory / ".DS_Store").write_bytes(b"finder")

    home.run_json("restore", "--last")

    assert home.run_json("trash")["entries"] == []
    home.assert_refused("not-in-trash", "restore", "--last")


@pytest.mark.host_before(0, 2, 2)  # later hosts do not limit the size of a team
@pytest.mark.parametrize(("limit", "expected_counts"), [(1, [2]), (2, [])])
def test_offline_restore_reports_a_team_above_the_default_seat_limit(home, monkeypatch, limit, expected_counts):
    monkeypatch.setattr("dsh_custodian.operations.restore._DEFAULT_TEAM_MEMBER_LIMIT", limit)
    home.remove("peer")
    home.remove("mate")

    teams = home.run_json("restore", LEAD, "--target", "peer", "mate")["overfull_teams"]

    assert [team["teammates"] for team in teams] == expected_counts
    assert all(team["assumed"] for team in teams)
