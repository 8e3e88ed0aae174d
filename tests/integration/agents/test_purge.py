"""A purge deletes all data of its sessions, and no other data."""

import json
import os
import shutil

import pytest

from support import traces
from support.homes import LEAD, make_remove_arguments, split_frames

pytestmark = pytest.mark.usefixtures("isolated_temp_directory")

SUBTREE_LABELS = ("outer", "inner", "innermost")


def list_texts(result):
    return "\n".join(effect["text"] for effect in result["effects"])


def flip_header(home, label):
    data = bytearray(home.get_log_path(label).read_bytes())
    data[20] ^= 0xFF
    home.get_log_path(label).write_bytes(data)


@pytest.mark.parametrize("way", ["purge", "empty", "prune"])
def test_purge_deletes_the_spill_directory_and_every_cache_record(home, host_loader, way):
    for label in SUBTREE_LABELS:
        traces.write_secret(home, label, "s3cret")
    traces.write_secret(home, "peer", "n0t-th1s")

    if way == "purge":
        home.remove("outer", flags=["--purge"])
    elif way == "empty":
        home.run_json("trash", "--empty", home.remove("outer")["entry"], "--yes")
    else:
        assert home.run_json("prune", "--older-than", "0", "--label", "outer", "--purge", "--yes")["batch"] is None

    assert traces.find_secret_paths(home, "s3cret") == []
    assert len(traces.find_secret_paths(home, "n0t-th1s")) == 4
    assert len(host_loader.load_all(home)) == 5


@pytest.mark.parametrize(
    "first",
    [["delete", LEAD, "--purge"], ["delete", LEAD], make_remove_arguments("outer"), make_remove_arguments("inner")],
)
def test_purge_deletes_the_remaining_files_of_an_agent_whose_directory_is_missing(home, first):
    traces.write_secret(home, "inner", "s3cret")
    shutil.rmtree(home.get_directory("inner"))

    home.run_json(*first, "--yes")
    home.run_json("trash", "--empty", "--yes")

    assert (traces.find_secret_paths(home, "s3cret"), home.get_cache_path("inner").exists()) == ([], False)


def test_emptying_an_entry_deletes_the_backups_of_its_agents(home):
    traces.write_secret(home, "inner", "s3cret")
    home.remove("innermost")
    home.remove("inner")

    home.run_json("trash", "--empty", "--yes")

    assert traces.find_secret_paths(home, "s3cret") == []


def test_purge_finds_descendants_of_which_only_a_backup_remains(home):
    traces.write_secret(home, "inner", "s3cret")
    home.remove("innermost")
    home.remove("inner")
    shutil.rmtree(home.trash)  # all that emptying did in 0.1.1

    result = home.remove("outer", flags=["--purge"])

    assert "of which only backups remain" in list_texts(result)
    assert traces.find_secret_paths(home, "s3cret") == []


def test_plan_names_a_child_that_is_in_the_trash(home):
    entry = home.remove("inner")["entry"]

    purge = home.remove("outer", flags=["--purge", "--dry-run"])
    emptying = home.run_json("trash", "--empty", home.remove("outer")["entry"], "--dry-run")

    for plan in (purge, emptying):
        assert f"subagent 'inner' ({home.ids['inner'][:8]}), which is in the trash" in list_texts(plan)
        assert "'innermost'" in list_texts(plan)
    assert (home.trash / entry).exists()


@pytest.mark.parametrize("flags", [["--purge"], []])
@pytest.mark.parametrize("apply_damage", [flip_header, lambda home, label: shutil.rmtree(home.get_directory(label))])
def test_descendants_are_found_in_catalog_rows_and_in_headers(home, flags, apply_damage):
    apply_damage(home, "inner")

    home.remove("outer", flags=flags)

    assert not [label for label in SUBTREE_LABELS if list(home.root.glob(f"sessions/*/{home.ids[label]}"))]


def test_prune_excludes_the_parent_of_a_log_with_a_corrupt_header(home):
    flip_header(home, "inner")

    result = home.run_json("prune", LEAD, "--older-than", "0", "--label", "outer", "--yes")

    assert result["removals"] == []
    assert ("unreadable", 1) in [(part["reason"], part["count"]) for part in result["excluded"]]


@pytest.mark.parametrize("entry_is_gone", [False, True])
def test_unlisted_agent_can_be_purged(home, host_loader, entry_is_gone):
    traces.write_secret(home, "inner", "s3cret")
    home.remove("outer", flags=["--keep-files"])
    if entry_is_gone:
        shutil.rmtree(home.trash)

    home.remove("outer", flags=["--purge"])

    assert traces.find_secret_paths(home, "s3cret") == []
    assert (len(host_loader.load_all(home)), home.run_json("trash")["entries"]) == (5, [])


def test_emptying_the_trash_keeps_an_unlisted_agent_restorable_and_reports_it(home):
    before = home.read_all_lines()
    home.remove("peer", flags=["--keep-files"])

    emptying = home.run_json("trash", "--empty", "--backups", "--yes")

    assert (emptying["entries"], "peer" in emptying["kept"][0]) == ([], True)
    home.run_json("restore", LEAD, "--target", "peer")
    assert home.read_all_lines() == before


def test_entry_of_an_unlisted_teammate_stays_while_its_conversation_is_in_the_trash(home):
    entry = home.remove("peer", flags=["--keep-files"])["entry"]
    batch = home.run_json("delete", LEAD)["batch"]

    assert home.run_json("trash", "--empty", entry, "--yes")["entries"] == []

    home.run_json("restore", batch)
    home.run_json("restore", entry)
    assert "peer" in home.list_agents()


def test_emptying_the_trash_keeps_an_unlisted_agent_of_another_sessions_root(home):
    home.remove("peer", flags=["--keep-files"])
    (home.root / "sessions").rename(home.root / "other")
    (home.root / "sessions").mkdir()
    before = home.read_files()

    home.run_json("trash", "--empty", "--yes")

    assert home.read_files() == before


@pytest.mark.parametrize("lost", [["trash"], ["trash", "backups"]])
def test_unlisted_subagent_whose_entry_was_emptied_can_be_listed_again(home, host_loader, lost):
    home.remove("outer", flags=["--keep-files"])
    for name in lost:
        shutil.rmtree(home.trash.with_name(name))

    home.run_json("restore", LEAD, "--target", "outer")

    assert home.ids["outer"] in host_loader.load_all(home)[LEAD]["children"]
    assert "outer" in home.list_agents()


def test_emptying_a_second_copy_leaves_the_session_and_its_backups(home):
    traces.write_secret(home, "outer", "k3pt-text")
    home.remove("inner")
    shutil.copytree(home.get_directory("outer"), home.root / "sessions" / "--a-copy--" / home.ids["outer"])
    batch = home.run_json("doctor", "--fix", "--yes")["batch"]
    locations = [path for path in traces.find_secret_paths(home, "k3pt-text") if home.trash not in path.parents]

    home.run_json("trash", "--empty", batch, "--yes")

    assert traces.find_secret_paths(home, "k3pt-text") == locations


def test_removal_keeps_the_backup_with_events_that_a_truncated_log_lacks(home):
    whole = home.get_log_path().read_bytes()
    home.remove("peer")
    frames = split_frames(home.get_log_path().read_bytes())
    home.get_log_path().write_bytes(b"".join(frames[: len(frames) // 2]))

    home.remove("mate")
    home.run_json("clean", "--yes")

    assert whole in [copy.read_bytes() for copy in home.backups.glob(f"*/{LEAD}/*")]


def test_newer_trash_entry_is_unchanged_and_an_unknown_manifest_key_is_ignored(home):
    later, extended = (home.trash / home.remove(label)["entry"] / "manifest.json" for label in ("mate", "peer"))
    later.write_text(json.dumps(json.loads(later.read_text()) | {"version": 99}))
    manifest = json.loads(extended.read_text())
    for part in (manifest, manifest["agents"][0], manifest["agents"][0]["items"][0]):
        part["colour"] = "red"
    extended.write_text(json.dumps(manifest))

    assert [entry["kind"] for entry in home.run_json("trash")["entries"]] == ["trash", "newer"]
    assert "later release" in home.assert_refused("unusable-record", "restore", later.parent.name)
    home.run_json("restore", extended.parent.name)
    assert "later release" in home.run_json("trash", "--empty", "--yes")["kept"][0]
    assert os.listdir(home.trash) == [later.parent.name]


def test_purge_names_an_unreadable_entry_that_may_hold_a_part(home):
    entry = home.remove("inner")["entry"]
    (home.trash / entry / "manifest.json").write_text("{")

    kept = home.run_json("delete", LEAD, "--purge", "--yes")["kept"]

    assert any(entry in note for note in kept)


def test_permanent_deletion_without_a_terminal_requires_yes(home):
    home.remove("peer")

    for arguments in (
        ["trash", "--empty"],
        [*make_remove_arguments("mate"), "--purge"],
        ["prune", "--older-than", "0", "--purge"],
    ):
        assert "--yes" in home.assert_refused("needs-confirmation", *arguments)


def test_emptying_reports_the_conversation_of_each_entry(home):
    title = home.run_json("sessions")["sessions"][0]["title"]
    home.remove("outer")

    plan = home.run_json("trash", "--empty", "--dry-run")

    assert f"1 agent, from conversation '{title[:20]}" in list_texts(plan)
    assert all(f"'{label}'" in list_texts(plan) for label in SUBTREE_LABELS)


def test_directory_moved_back_and_trashed_by_the_doctor_is_listed_again(home):
    before, location = home.read_all_lines(), home.get_directory("peer")
    entry = home.remove("peer")["entry"]
    shutil.move(home.trash / entry / location.name, location)
    home.run_json("doctor", "--fix", "--yes")

    restored = home.run_json("restore", "--session", LEAD, "--target", home.ids["peer"])

    assert [agent["name"] for agent in restored["agents"]] == ["peer"]
    assert (home.read_all_lines(), home.run_json("trash")["entries"]) == (before, [])


def test_restore_accepts_several_targets_and_reports_released_tasks(home):
    home.remove("mate", "peer")

    result = home.run("restore", "--session", LEAD, "--target", "mate", "peer")

    assert (result.out.count("Restored"), "task-1 stays released" in result.out) == (2, True)
