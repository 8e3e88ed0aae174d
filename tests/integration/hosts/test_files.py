"""The command line on homes that hosts after 0.2.1 wrote. No host runs."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from support.homes import make_remove_arguments

TEAM, PLAIN = "Team work", "Plain work"


def list_by_path(home, conversation):
    listing = home.run_json("list", conversation)
    return {agent["path"]: agent for agent in listing["teammates"] + listing["subagents"]}


def get_last_task(home):
    return [event["data"]["task"] for event in home.read_events(TEAM) if event["type"] == "team/task"][-1]


def read_storage(home, name):
    return json.loads((home.root / "storages" / f"{name}.json").read_bytes())


def write_storage(home, name, document):
    (home.root / "storages" / f"{name}.json").write_text(json.dumps(document))


def add_child(home, conversation, name, version=3):
    data = {"version": version, "childId": "newer", "childCreatedAt": 1, "mode": "external", "label": "x", "name": name}
    home.append("subagent/catalog", data, conversation)


def test_agents_have_paths_and_only_a_team_has_teammates(recorded_home):
    def get_kinds(conversation):
        return {path: agent["teammate"] for path, agent in list_by_path(recorded_home, conversation).items()}

    assert get_kinds(TEAM) == {"runner": True, "idler": True, "runner/checker": False}
    assert get_kinds(PLAIN) == {"agent-1": False, "agent-1/agent-1": False, "idler": False}
    assert get_kinds("Fork") == {}
    assert [task["id"] for task in list_by_path(recorded_home, TEAM)["runner/checker"]["tasks"]] == ["task-1"]


def test_doctor_finds_only_the_missing_project_and_changes_nothing_after_the_move(recorded_home, tmp_path):
    findings = recorded_home.run_json("doctor", status=3)["findings"]
    assert {(finding["kind"], finding["project"]) for finding in findings} == {("missing-project", "/project")}
    assert len({finding["cause"] for finding in findings}) == 1
    recorded_home.run_json("move", "--from", "/project", "--to", tmp_path, "--yes")
    before = recorded_home.read_files("sessions", "storages")

    assert recorded_home.run_json("doctor", "--fix", "--yes")["findings"] == []
    assert recorded_home.read_files("sessions", "storages") == before


@pytest.mark.parametrize(("target", "label"), [("agent-1", "outer"), ("agent-1/agent-1", "inner"), ("inner", "inner")])
def test_path_names_one_agent_although_a_deeper_one_has_the_same_name(recorded_home, target, label):
    assert recorded_home.run_json("show", PLAIN, "--target", target)["label"] == label
    assert [agent["label"] for agent in recorded_home.remove(target, session=PLAIN)["agents"]] == [label]
    assert [agent["label"] for agent in recorded_home.run_json("restore", PLAIN, "--target", target)["agents"]] == [
        label
    ]


@pytest.mark.parametrize("target", ["runner", "runner/checker"])
def test_removal_releases_the_task_of_a_descendant_in_the_root(recorded_home, target):
    assert [task["subject"] for task in recorded_home.run_json("show", TEAM, "--target", "checker")["tasks"]] == [
        "Relax the slab"
    ]

    (agent,) = recorded_home.remove(target, session=TEAM)["agents"]

    task = get_last_task(recorded_home)
    assert [released["id"] for released in agent["tasks"]] == ["task-1"]
    assert (task["status"], task["revision"], task.keys() & {"ownerId", "ownerName"}) == ("pending", 3, set())


def test_prune_excludes_team_members_and_the_ancestors_of_task_owners(recorded_home):
    recorded_home.run_json("prune", "--older-than", "0", "--yes")
    assert (len(list_by_path(recorded_home, TEAM)), list_by_path(recorded_home, PLAIN)) == (3, {})

    recorded_home.run_json("prune", "--older-than", "0", "--teammates", "--yes")
    assert list(list_by_path(recorded_home, TEAM)) == ["runner", "runner/checker"]


def test_child_started_in_team_mode_without_a_name_is_a_teammate_until_the_mode_ends(latest_home):
    add_child(latest_home, TEAM, "agent-1")
    assert list_by_path(latest_home, TEAM)["agent-1"]["teammate"]

    latest_home.append("team/mode", {"enabled": False}, TEAM)
    assert latest_home.run_json("list", TEAM)["teammates"] == []


def test_agent_whose_automatic_name_is_taken_is_restored_under_a_free_one(recorded_home):
    entry = recorded_home.remove("agent-1", session=PLAIN)["entry"]
    add_child(recorded_home, PLAIN, "agent-1")

    result = recorded_home.run("restore", entry)

    assert "Its name 'agent-1' now belongs to another agent, so it is called 'agent-2'." in result.out
    labels = {path: agent["label"] for path, agent in list_by_path(recorded_home, PLAIN).items()}
    assert (labels["agent-1"], labels["agent-2"], labels["agent-2/agent-1"]) == ("x", "outer", "inner")


def test_agent_whose_chosen_name_is_taken_is_not_restored(latest_home):
    entry = latest_home.remove("idler", session=PLAIN)["entry"]
    add_child(latest_home, PLAIN, "idler")

    latest_home.assert_refused("name-reused", "restore", entry)


def test_unknown_event_blocks_nothing_and_keeps_its_bytes(latest_home):
    latest_home.append("later/event", {"n": 1}, PLAIN)
    line = latest_home.read_lines(PLAIN)[-1]

    latest_home.run_json("restore", latest_home.remove("idler", session=PLAIN)["entry"])

    assert line in latest_home.read_lines(PLAIN)


def test_catalog_record_of_a_later_version_is_too_new_and_not_damaged(latest_home):
    add_child(latest_home, PLAIN, "later", version=4)

    assert "not damaged" in latest_home.assert_refused(
        "new-format", *make_remove_arguments("idler", session=PLAIN), "--yes"
    )


def test_side_conversation_is_deleted_and_restored_with_its_source(latest_home):
    assert latest_home.ids["side"] not in [row["id"] for row in latest_home.run_json("sessions")["sessions"]]
    before = latest_home.read_all_lines()

    batch = latest_home.run_json("delete", PLAIN, "--yes")["batch"]
    assert (
        latest_home.ids["side"] in latest_home.list_session_ids(),
        latest_home.ids["Fork"] in latest_home.list_session_ids(),
    ) == (False, True)

    latest_home.run_json("restore", batch)
    assert latest_home.read_all_lines() == before


def test_residue_of_a_host_deletion_is_not_a_conversation(latest_home):
    latest_home.get_directory("Fork").rename(f"{latest_home.get_directory('Fork')}~deleting-0a1b")

    assert sorted(row["title"] for row in latest_home.run_json("sessions")["sessions"]) == [PLAIN, TEAM]


def test_purge_names_the_forks_that_keep_the_text(recorded_home):
    def get_fork_notes(result):
        return [note for note in result["kept"] if note.startswith("Forks")]

    for title in (TEAM, "Fork"):
        assert get_fork_notes(recorded_home.run_json("delete", title, "--purge", "--dry-run")) == []
    (note,) = get_fork_notes(recorded_home.run_json("delete", PLAIN, "--purge", "--dry-run"))
    assert "Fork'" in note

    recorded_home.run_json("delete", PLAIN, "--yes")
    assert get_fork_notes(recorded_home.run_json("trash", "--empty", "--yes")) == [note]


def test_deletion_by_rule_excludes_a_pinned_conversation(recorded_home):
    result = recorded_home.run_json("delete", "--older-than", "0", "--yes")

    assert [(row["title"], row["reason"]) for row in result["spared"]] == [(TEAM, "pinned")]


def test_restore_brings_back_the_workspace_the_pin_and_the_reminder(recorded_home):
    workspaces, reminders = read_storage(recorded_home, "workspace"), read_storage(recorded_home, "schedule")
    batch = recorded_home.run_json("delete", TEAM, "--yes")["batch"]
    assert read_storage(recorded_home, "schedule")["tables"]["tasks"] == {}
    # As a host would have done meanwhile, and with a second workspace for the same directory in front.
    changed = read_storage(recorded_home, "workspace")
    changed["global"]["pinnedSessionIds"] = []
    ((workspace_id, workspace),) = changed["tables"]["workspaces"].items()
    workspace["sessionIds"].remove(recorded_home.ids[TEAM])
    changed["tables"]["workspaces"] = {"other": workspace | {"sessionIds": []}, workspace_id: workspace}
    write_storage(recorded_home, "workspace", changed)

    recorded_home.run_json("restore", batch)

    restored = read_storage(recorded_home, "workspace")
    assert (restored["global"], read_storage(recorded_home, "schedule")) == (workspaces["global"], reminders)
    assert recorded_home.ids[TEAM] in restored["tables"]["workspaces"][workspace_id]["sessionIds"]


def test_workspace_file_of_a_later_version_is_named_as_too_new_and_left_unchanged(latest_home):
    write_storage(
        latest_home, "workspace", read_storage(latest_home, "workspace") | {"unit": {"name": "workspace", "version": 4}}
    )

    assert "a later DeepSeek Harness" in latest_home.assert_refused(
        "sidebar-unreadable", "delete", "--older-than", "0", "--yes"
    )


@pytest.mark.parametrize("root", ["sessions", "other-root"])
@pytest.mark.parametrize(
    "command",
    [
        ["clean"],
        ["delete", PLAIN],
        make_remove_arguments("idler", session=PLAIN),
        ["prune", PLAIN, "--older-than", "0"],
    ],
)
def test_with_the_sqlite_back_end_every_change_is_refused(latest_home, root, command):
    for directory in (".segments/sessions.sqlite.cold", "--project--"):
        (latest_home.root / root / directory).mkdir(parents=True, exist_ok=True)

    assert "SQLite" in latest_home.assert_refused("sqlite-back-end", *command, "--yes")
    latest_home.assert_refused("sqlite-back-end", "doctor")
    assert len(latest_home.run_json("sessions")["sessions"]) == 3


@pytest.mark.parametrize("is_open", [False, True])
def test_purge_deletes_an_unused_search_index_and_names_an_open_one(latest_home, is_open):
    path = latest_home.root / "cache" / "session-search" / "settings.sqlite"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE writers (pid INTEGER)")
        database.executemany("INSERT INTO writers VALUES (?)", [(os.getpid(),)] * is_open)

    kept = latest_home.run_json("delete", TEAM, "--purge", "--yes")["kept"]

    assert (path.exists(), any(str(path) in note for note in kept)) == (is_open, is_open)
