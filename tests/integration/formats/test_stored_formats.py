"""Homes as earlier releases left them. They are never regenerated: every later release must open them."""

import json
from pathlib import Path

import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations import WORKER
from dsh_custodian.operations.delete import delete_deferred_conversations
from dsh_custodian.retention import state as retention_state
from dsh_custodian.state import backups, hosts, journal, pending, restore_log, trash
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from support import small_homes
from support.homes import Sandbox

CONVERSATION = "session-3f2a9c1e-5b7d-4e80-a6c2-d41f08b3e957"


def copy_stored_home(version_name, tmp_path):
    return Sandbox(Path(__file__).with_name(version_name)).copy(tmp_path / "home")


def list_kinds(findings):
    """Return the kinds of `findings`, apart from the project of the stored homes, which exists on no machine."""
    return [finding["kind"] for finding in findings if finding["kind"] != "missing-project"]


def list_repaired_kinds(home):
    diagnosis = home.run_json("doctor", "--fix", "--yes", status=3)
    assert list_kinds(diagnosis["findings"]) == []
    return list_kinds(diagnosis["mended"])


def run_deferred_deletions(home):
    layout = locate_home(str(home.root))
    result = delete_deferred_conversations.run(Context(layout, OfflineHost(layout)), Request(), WORKER)
    assert result["skipped"] == []
    assert pending.list_deferred_ids(layout) == []


def test_version_1_home_is_recovered_and_every_trash_entry_is_restored(tmp_path, host_loader):
    """It has every kind of trash entry, backups, retired records, and the journal of a committed removal."""
    home = copy_stored_home("v1", tmp_path)
    assert home.list_agents(CONVERSATION) == {}

    assert list_repaired_kinds(home) == ["interrupted"]
    *removals, repair = home.run_json("trash")["entries"]
    assert [entry["kind"] for entry in (*removals, repair)] == ["trash", "trash", "keep-files", "trash", "repair"]
    for entry in removals:
        home.run_json("restore", entry["batch"] or entry["name"])

    assert list(home.list_agents(CONVERSATION)) == [
        "dft-runner",
        "librarian",
        "检查收敛性",
        "review the parser",
        "write a failing test",
    ]
    assert len(host_loader.load_all(home)) == 6
    # Rotation keeps the four routine backups of that release, which record no checksum. `clean` compares their events.
    assert len(list(home.backups.iterdir())) == 7
    home.run_json("clean", "--yes")
    assert len(list(home.backups.iterdir())) == 1  # the repair's
    home.run_json("restore", repair["name"])
    assert list_kinds(home.run_json("doctor", status=3)["findings"]) == ["unloadable-log"]


def test_version_2_home_is_recovered_and_every_trash_entry_is_restored(tmp_path, host_loader):
    """The same kinds of document as 0.2.0 writes them, and a deleted conversation."""
    home = copy_stored_home("v2", tmp_path)

    assert list_repaired_kinds(home) == ["interrupted"]
    *removals, repair, conversation = entries = home.run_json("trash")["entries"]
    assert [entry["kind"] for entry in entries] == ["trash", "trash", "keep-files", "repair", "conversation"]
    assert [agent["label"] for agent in removals[1]["agents"][0]["descendants"]] == ["检查收敛性"]
    for entry in (*removals, conversation):
        home.run_json("restore", entry["name"])

    assert (len(home.list_agents(CONVERSATION)), len(host_loader.load_all(home))) == (5, 7)
    home.run_json("restore", repair["name"])
    assert list_kinds(home.run_json("doctor", status=3)["findings"]) == ["unloadable-log"]


def test_version_3_home_is_recovered_and_every_trash_entry_is_restored(tmp_path, host_loader):
    """It has every kind of document that 0.3.0 writes."""
    home = copy_stored_home("v3", tmp_path)

    assert list_repaired_kinds(home) == ["interrupted"]
    *removals, repair, conversation = entries = home.run_json("trash")["entries"]
    assert [entry["kind"] for entry in entries] == ["trash", "trash", "keep-files", "repair", "conversation"]
    for entry in (*removals, conversation):
        home.run_json("restore", entry["name"])

    assert (len(home.list_agents(CONVERSATION)), len(host_loader.load_all(home))) == (5, 8)
    assert small_homes.read_sidebar(home)[1] == ["session-deleted"]
    assert list(small_homes.read_reminders(home)) == ["schedule-deleted"]
    home.run_json("restore", repair["name"])
    assert list_kinds(home.run_json("doctor", status=3)["findings"]) == ["unloadable-log"]


def test_version_3_journal_sweep_backups_and_host_record_are_readable(tmp_path):
    layout = locate_home(str(copy_stored_home("v3", tmp_path).root))

    assert len(journal.read_journal(layout, CONVERSATION).removed_ids) == 2
    assert list(pending.read_sweep_requests(layout).values()) == [pending.SweepRequest(["session-purged"], ["ab" * 32])]
    assert [backups.read_metadata(path).is_repair for path in backups.list_backups(layout)] == [True] + [False] * 3
    assert [record.host_version for record in hosts.read_host_records(layout)] == ["0.2.1-rc.2"]


@pytest.mark.parametrize(("version_name", "archived_id"), [("v2", CONVERSATION), ("v3", "session-deferred")])
def test_stored_retention_state_keeps_its_history_and_its_times(tmp_path, version_name, archived_id):
    home = copy_stored_home(version_name, tmp_path)
    layout = locate_home(str(home.root))
    (archive_time,) = json.loads((layout.state / "retention" / "archived.json").read_bytes())["since"].values()
    later_ms = archive_time + retention_state.DAY_MS // 2

    assert retention_state.read_runs(layout) == [
        retention_state.RunRecord("retention-2027-01-04T20-28-54-700Z", 1799094534700, True, 3, 2, 1, 4096, ["busy"])
    ]
    assert retention_state.read_archive_times(layout, [archived_id], later_ms) == {archived_id: archive_time}
    assert restore_log.read_restored_hashes(layout, after_ms=0) == {restore_log.hash_session_id(CONVERSATION)}
    entries = trash.list_entries(layout)
    clock = retention_state.find_due_entries(layout, entries, 30, later_ms).clock
    assert len(clock.since) == 5
    assert all(abs(clock.since[entry.name] - entry.created) < 1000 for entry in entries)


@pytest.mark.parametrize(("version_name", "session_id"), [("v2", CONVERSATION), ("v3", "session-deferred")])
def test_stored_deferral_deletes_its_conversation_if_it_is_still_archived(tmp_path, version_name, session_id):
    home = copy_stored_home(version_name, tmp_path)
    small_homes.write_sidebar(home, archived=[session_id], members=[session_id])

    run_deferred_deletions(home)

    assert session_id not in home.list_session_ids()
    assert [entry["kind"] for entry in home.run_json("trash")["entries"]].count("conversation") == 2


def test_version_2_deferral_restores_the_pin_and_the_reminder_of_an_unarchived_conversation(tmp_path):
    home = copy_stored_home("v2", tmp_path)
    small_homes.write_sidebar(home, members=[CONVERSATION])
    small_homes.write_reminders(home)

    run_deferred_deletions(home)

    assert CONVERSATION in home.list_session_ids()
    assert small_homes.read_sidebar(home)[:2] == ([], [CONVERSATION])
    assert list(small_homes.read_reminders(home)) == [f"schedule-{CONVERSATION}"]
