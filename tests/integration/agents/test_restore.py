import json
import os
import shutil

import pytest

from support import damage, live, rig
from support.homes import LEAD, encode_line


def test_host_can_message_a_restored_nested_subagent(solo_home):
    outer, inner = solo_home.ids["outer"], solo_home.ids["inner"]
    relay = rig.format_tool_call("send_message", agent_id=inner, message="are you back")
    solo_home.remove("inner")
    with solo_home.start_host() as host:
        assert inner not in host.resume(LEAD).list_descendants(LEAD)

    solo_home.run_json("restore", "--session", LEAD, "--target", "inner")

    with solo_home.start_host() as host:
        assert solo_home.ids["innermost"] in host.resume(LEAD).list_descendants(LEAD)
        host.call_tool("send_message", agent_id=outer, message=f"\n{relay}\n")
        host.wait_until_idle()
    assert any(
        event["type"] == "user/message" and "are you back" in str(event) for event in solo_home.read_events("inner")
    )


def test_restore_writes_the_original_records_after_the_log_has_grown(home):
    lines, cached = home.read_lines(), home.get_cache_path("mate").read_bytes()
    entry = home.remove("mate")["entry"]
    with home.start_host() as host:
        host.resume(LEAD).run_turn("more talk")
    grown = home.read_lines()

    home.run_json("restore", entry)

    assert home.read_lines() == lines + grown[len(lines) :]
    assert home.get_cache_path("mate").read_bytes() == cached
    with home.start_host() as host:
        assert home.ids["mate"] in host.probe.children(LEAD)
        assert host.resume(LEAD).list_teammate_names() == ["mate", "peer"]
        assert json.loads(host.call_tool("team_task_get", task_id="task-1"))["status"] == "pending"
        assert "Error" not in host.call_tool("send_message", target="mate", message="welcome back")


def test_restore_refuses_a_reused_name_and_selects_the_newest_match(home, host_loader):
    first = home.remove("peer")["entry"]
    with home.start_host() as host:
        host.resume(LEAD).run_turn(live.make_teammate_call("peer"))
        host.wait_until_idle()
    home.assert_refused("name-reused", "restore", first)
    second = home.remove("peer")

    restored = home.run_json("restore", "--session", LEAD, "--target", "PEER")

    assert restored["agents"][0]["id"] == second["agents"][0]["id"] != home.ids["peer"]
    assert host_loader.load_all(home)[LEAD]["team"] == ["mate", "peer"]


def test_restore_is_refused_until_the_removed_parent_is_restored(home):
    before = home.read_all_lines()
    inner, outer = home.remove("inner")["entry"], home.remove("outer")["entry"]

    home.assert_refused("parent-gone", "restore", inner)
    home.run_json("restore", outer)
    home.run_json("restore", inner)

    assert home.read_all_lines() == before


def test_restore_into_a_deleted_conversation_is_refused(home):
    home.remove("peer")
    shutil.rmtree(home.get_directory(LEAD))

    home.assert_refused("parent-gone", "restore", "--session", LEAD, "--target", "peer")


def test_restore_does_not_overwrite_an_existing_directory(home):
    location = home.get_directory("peer")
    entry = home.remove("peer")["entry"]
    location.mkdir()
    (location / "notes").write_text("mine")

    home.assert_refused("would-overwrite", "restore", entry)


def test_restore_adds_the_records_of_a_manually_moved_directory(home):
    before, location = home.read_all_lines(), home.get_directory("peer")
    entry = home.remove("peer")["entry"]
    shutil.move(home.trash / entry / location.name, location)

    home.run_json("restore", entry)

    assert home.read_all_lines() == before


def test_restore_refuses_an_entry_with_a_missing_directory(home):
    entry = home.remove("outer")["entry"]
    shutil.rmtree(home.trash / entry / home.ids["inner"])

    home.assert_refused("incomplete-entry", "restore", entry)


def test_restore_is_refused_if_the_tombstones_are_missing(home):
    original = home.get_log_path().read_bytes()
    entry = home.remove("peer")["entry"]
    home.get_log_path().write_bytes(original)

    home.assert_refused("records-changed", "restore", entry)


def test_tombstones_are_found_in_a_renumbered_log(home, host_loader):
    child = home.ids["inner"]
    row = next(event for event in home.read_events("outer") if event["type"] == "subagent/catalog")
    header = home.read_lines("outer")[0]
    home.write(
        [
            header,
            encode_line({"type": "plugin:x", "seq": 0, "time": 1, "ignorable": True, "data": {}}),
            encode_line(row | {"seq": 1}),
        ],
        "outer",
    )
    entry = home.remove("inner")["entry"]
    home.write([header, encode_line(home.read_events("outer")[1] | {"seq": 0})], "outer")

    home.run_json("restore", entry)

    assert host_loader.load(home, home.ids["outer"])["children"] == [child]


@pytest.mark.parametrize("entry", ["nothing", "..", "", "../backups"])
def test_restore_refuses_an_unknown_entry(home, entry):
    home.remove("peer")

    home.assert_refused("not-in-trash", "restore", entry)


def test_legacy_entry_is_listed_and_restored_from_its_backup(home):
    before = home.read_all_lines()
    damage.remove_as_legacy_plugin(home, "outer", descendants=["inner", "innermost"])
    damage.remove_as_legacy_plugin(home, "peer", stamp="2026-08-02T00-00-00-000Z")
    assert [(entry["kind"], entry["session"]) for entry in home.run_json("trash")["entries"]] == [("legacy", LEAD)] * 2
    assert "doctor" in home.assert_refused("damaged-log", "restore", damage.TIMESTAMP)
    home.run_json("doctor", "--fix", "--yes")

    home.run_json("restore", damage.TIMESTAMP)
    home.run_json("restore", "--session", LEAD, "--target", "peer")

    assert home.read_all_lines() == before
    assert not (home.trash / damage.TIMESTAMP).exists()
    with home.start_host() as host:
        assert host.resume(LEAD).list_teammate_names() == ["mate", "peer"]


def test_legacy_entry_without_its_backup_is_refused(home):
    damage.remove_as_legacy_plugin(home, "peer")
    home.run_json("doctor", "--fix", "--yes")
    shutil.rmtree(home.backups / damage.TIMESTAMP)

    home.assert_refused("no-original-records", "restore", damage.TIMESTAMP)


def test_emptying_the_trash_filters_by_age_and_optionally_deletes_backups(home):
    entry = home.remove("mate")["entry"]
    damage.remove_as_legacy_plugin(home, "peer")
    sessions = home.read_files("sessions")

    assert home.run_json("trash", "--empty", "--dry-run")["entries"] == [entry, damage.TIMESTAMP]
    assert home.run_json("trash", "--empty", "--older-than", "2 weeks", "--yes")["entries"] == [damage.TIMESTAMP]
    assert (os.listdir(home.trash), len(os.listdir(home.backups))) == ([entry], 2)
    home.run_json("trash", "--empty", "--backups", "--yes")

    assert os.listdir(home.trash) == os.listdir(home.backups) == []
    assert home.read_files("sessions") == sessions
