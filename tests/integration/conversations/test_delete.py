import json
import os
import shutil

import pytest

from dsh_custodian.errors import CancelledError, CustodianError
from dsh_custodian.home import leases
from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations.delete import DeleteRequest, delete_conversations
from dsh_custodian.transaction.consent import get_keys
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from support import any_format
from support.homes import LEAD
from support.small_homes import (
    make_conversations_home,
    read_reminders,
    read_sidebar,
    set_last_activity,
    write_reminders,
    write_sidebar,
)


def call_operation(home, progress=lambda done, total: None, **request):
    location = locate_home(str(home.root))
    return delete_conversations.function(Context(location, OfflineHost(location), progress), DeleteRequest(**request))


def list_deleted(result):
    return sorted(row["id"].removeprefix("session-") for row in result["deleted"])


def test_delete_and_restore_round_trip_twice(home, host_loader):
    before, size = home.read_files("sessions", "storages"), home.run_json("sessions")["total"]["size"]
    for restore_arguments in (lambda result: [result["batch"]], lambda _: ["--session", "7c1d"]):
        result = home.run_json("delete", "7c1d")
        assert home.list_session_ids() == []
        assert not any(home.get_cache_path().parent.iterdir())
        assert result["deleted"][0]["children"] == len(home.ids)
        assert (result["size"], result["freed"]) == (size, 0)
        (entry,) = home.run_json("trash")["entries"]
        manifest_size = (home.trash / entry["name"] / "manifest.json").stat().st_size
        assert (entry["kind"], entry["session"], entry["size"]) == ("conversation", LEAD, size + manifest_size)
        home.assert_refused("already-deleted", "delete", LEAD)

        home.run_json("restore", *restore_arguments(result))
        assert home.read_files("sessions", "storages") == before
        assert home.run_json("trash")["entries"] == []
    host_loader.load_all(home)


def test_dry_run_and_every_refusal_change_nothing(home, monkeypatch):
    before = home.read_files()
    assert list_deleted(home.run_json("delete", LEAD, "--dry-run")) == ["7c1d2e9a-lead"]
    assert list_deleted(home.run_json("delete", LEAD, "--purge", "--dry-run")) == ["7c1d2e9a-lead"]
    assert home.read_files() == before
    home.assert_refused("unknown-session", "delete", LEAD, "nothing")
    home.assert_refused("unknown-session", "delete", "")
    home.assert_refused("not-a-conversation", "delete", home.ids["inner"])
    home.assert_refused("needs-confirmation", "delete", LEAD, "--purge")
    home.assert_refused("needs-confirmation", "delete", "--older-than", "0")
    assert home.run("delete").status == 2
    assert home.run("delete", "--project", "", "--yes").status == 2

    release = leases.try_acquire_lease(str(home.get_directory("innermost")), str(home.get_directory("innermost")))
    home.assert_refused("session-open", "delete", LEAD)
    release()
    monkeypatch.setenv("DSH_SHELL", "1")
    home.assert_refused("model-shell", "delete", LEAD)
    home.assert_refused("model-shell", "delete", "--older-than", "0", "--yes")


def test_repeated_delete_does_not_match_a_longer_id(tmp_path):
    home = make_conversations_home(tmp_path, **{"1": 0, "10": 0})
    home.run_json("delete", "1")
    home.assert_refused("already-deleted", "delete", "1")
    home.run_json("delete", "1", "--purge", "--yes")
    assert home.list_session_ids() == ["session-10"]
    assert home.run_json("trash")["entries"] == []


@pytest.mark.parametrize("version", [0, 1, 2, 3, 9])
def test_delete_supports_every_log_format(tmp_path, version):
    home = make_conversations_home(tmp_path, other=0)
    any_format.make_conversation(home.root, "old", version).save()
    before = home.read_files("sessions")
    home.run_json("delete", "old")
    assert home.list_session_ids() == ["session-other"]
    home.run_json("restore", "--session", "old")
    assert home.read_files("sessions") == before


def corrupt_conversation(home):
    home.get_log_path().write_bytes(b"garbage")


def corrupt_agent(home):
    home.get_log_path("outer").write_bytes(b"")


def delete_log(home):
    home.get_log_path().unlink()


def duplicate_directory(home):
    shutil.copytree(home.get_directory(LEAD), home.root / "sessions" / "--elsewhere--" / LEAD)


@pytest.mark.parametrize("damage", [corrupt_conversation, corrupt_agent, delete_log, duplicate_directory])
def test_delete_supports_a_corrupt_conversation(home, damage):
    damage(home)
    before = home.read_files("sessions")
    home.run_json("delete", LEAD)
    assert home.read_files("sessions") == {}
    home.run_json("restore", "--session", LEAD)
    assert home.read_files("sessions") == before
    home.run_json("delete", LEAD, "--purge", "--yes")
    assert home.read_files("sessions", "agent-manager/trash") == {}


def test_fork_and_its_source_are_deleted_independently(home, host_loader, tmp_path):
    header, *lines = home.read_lines()
    fork = json.loads(header) | {"id": "session-fork", "parentSession": LEAD, "isSeeded": True}
    seed = {"type": "session/end-seed", "seq": len(lines), "time": 1, "data": {"inherited": True}}
    any_format.write_log(home.root, fork, [*map(json.loads, lines), seed])
    other = home.copy(tmp_path / "other")

    kept = home.run_json("delete", LEAD, "--purge", "--yes")["kept"]
    assert any(note.startswith("Forks keep") for note in kept)
    assert list(host_loader.load_all(home)) == ["session-fork"]
    other.run_json("delete", "fork", "--purge", "--yes")
    assert other.list_session_ids() == sorted([LEAD, *home.ids.values()])


def test_purge_keeps_the_trash_and_backups_of_a_conversation_in_another_root(home):
    home.remove("outer")
    (home.root / "sessions").rename(home.root / "other")
    (home.root / "sessions").mkdir()

    assert "another profile" in home.assert_refused("unknown-session", "delete", LEAD, "--purge", "--yes")


def test_conversation_is_restored_only_to_its_own_sessions_root(tmp_path):
    home = make_conversations_home(tmp_path, first=1, second=1)
    other = home.root / "other"
    other.mkdir()
    entry = home.run_json("delete", "first")["deleted"][0]["entry"]

    assert str(home.root / "sessions") in home.assert_refused(
        "other-profile", "restore", entry, "--sessions-root", other
    )

    assert list(other.iterdir()) == []
    home.run_json("restore", entry)
    assert home.list_session_ids() == ["session-first", "session-second"]


def test_conversation_is_restored_to_a_moved_sessions_root(tmp_path):
    home = make_conversations_home(tmp_path, first=1)
    entry = home.run_json("delete", "first")["deleted"][0]["entry"]
    moved = (home.root / "sessions").rename(home.root / "moved")
    (home.root / "sessions").mkdir()

    home.run_json("restore", entry, "--sessions-root", moved)

    assert [directory.name for directory in moved.glob("*/*")] == ["session-first"]


@pytest.mark.parametrize("command", ["list", "doctor", "doctor --fix --yes", "prune", "upgrade", "remove", "stop"])
def test_command_on_a_deleted_conversation_reports_its_location(tmp_path, command):
    home = make_conversations_home(tmp_path, first=1, second=1)
    entry = home.run_json("delete", "first")["deleted"][0]["entry"]
    targets = ["--target", "helper"] if command in ("remove", "stop") else []

    for name in ("session-first", " FIR"):
        assert f"restore {entry}" in home.assert_refused(
            "unknown-session", *command.split(), "--session", name, *targets
        )


@pytest.mark.parametrize("with_conversation", [False, True])
def test_trashed_agent_is_not_resolved_as_a_conversation(home, with_conversation):
    if with_conversation:
        home.run_json("delete", LEAD)
    else:
        home.remove("outer")

    assert "trash entry" in home.assert_refused("not-a-conversation", "delete", home.ids["inner"], "--purge", "--yes")


def test_delete_reports_and_keeps_worktrees(tmp_path):
    home = make_conversations_home(tmp_path, other=0)
    log = any_format.make_conversation(home.root, "one", 4)
    project = tmp_path / "cwd"
    first, second = project / ".agents" / "worktrees" / "first", tmp_path / "second"
    (first / "src").mkdir(parents=True)
    second.mkdir()
    (second / ".git").write_text(f"gitdir: {project}/.git/worktrees/second\n")
    for directory in (first / "src", project / ".agents" / "worktrees" / "gone", project):
        log.add("working-directory/change", {"cwd": str(directory)})
    log.child_log.add("working-directory/change", {"cwd": str(second)})
    log.child_log.save()
    log.save()

    assert home.run_json("delete", "one", "--dry-run")["deleted"][0]["worktrees"] == [str(first), str(second)]
    assert str(first) in home.run("delete", "one", "--purge", "--yes").out
    assert first.is_dir()
    assert second.is_dir()


def test_deletion_rules_combine_and_exclude_pinned_conversations(tmp_path):
    home = make_conversations_home(tmp_path, new=0, old=100, pinned=100, shelved=100, just_shelved=1)
    write_sidebar(home, archived=["shelved", "just_shelved"], pinned=["pinned"])
    project = home.run_json("sessions")["sessions"][0]["project"]

    def plan(*arguments):
        return list_deleted(home.run_json("delete", *arguments, "--dry-run"))

    assert plan("--archived") == ["just_shelved", "shelved"]
    assert plan("--archived", "--older-than", "30d") == ["shelved"]
    assert plan("--project", project + os.sep) == ["just_shelved", "new", "old", "shelved"]
    assert plan("--project", os.path.dirname(project)) == []
    assert plan("new", "old", "--older-than", "30d") == ["old"]
    assert plan("pinned") == ["pinned"]

    result = home.run_json("delete", "--older-than", "30d", "--yes")
    assert list_deleted(result) == ["old", "shelved"]
    assert [row["id"] for row in result["spared"]] == ["session-pinned"]
    assert list_deleted(home.run_json("delete", "--older-than", "30d", "--yes")) == []
    home.run_json("restore", result["batch"])
    assert len(home.list_session_ids()) == 5

    (home.root / "storages" / "workspace.json").write_text("{")
    home.assert_refused("sidebar-unreadable", "delete", "--older-than", "30d", "--yes")
    home.run_json("delete", "old")
    home.run_json("restore", "--session", "old")


def test_deletion_rule_excludes_the_corrupt_agent_of_a_recent_conversation(tmp_path):
    home = make_conversations_home(tmp_path, other=0)
    log = any_format.make_conversation(home.root, "one", 4)
    log.save()
    set_last_activity(home, "session-one", days_ago=0)
    log.child_log.path.write_bytes(b"garbage")
    os.utime(log.child_log.path, (1e9, 1e9))
    assert list_deleted(home.run_json("delete", "--older-than", "30d", "--yes")) == []


def test_deletion_rule_uses_event_times_when_file_times_are_old(home):
    for session in home.list_session_ids():
        os.utime(home.get_log_path(session), (1e9, 1e9))

    result = home.run_json("delete", "--older-than", "30d", "--purge", "--yes")

    assert result["deleted"] == []


def test_restore_recovers_sidebar_state_that_the_host_has_dropped(tmp_path):
    home = make_conversations_home(tmp_path, a=0, b=0, c=0)
    write_sidebar(home, pinned=["a"], archived=["b"], members=["a", "b", "c"])
    write_reminders(home, "a", "c")
    before = read_sidebar(home), read_reminders(home)

    batch = home.run_json("delete", "a", "b")["batch"]
    assert list(read_reminders(home)) == ["schedule-c"]
    write_sidebar(home, members=["c"])
    home.run_json("restore", batch)
    assert (read_sidebar(home), read_reminders(home)) == before


def test_purge_deletes_reminders_and_sidebar_state(tmp_path):
    home = make_conversations_home(tmp_path, a=0, b=0, c=0)
    write_sidebar(home, pinned=["a", "c"], archived=["b"], members=["a", "b", "c"])
    write_reminders(home, "a", "b", "c")
    home.run_json("delete", "a", "--purge", "--yes")
    home.run_json("trash", "--empty", home.run_json("delete", "b")["batch"], "--yes")
    assert (read_sidebar(home), list(read_reminders(home))) == (([], ["session-c"], [["session-c"]]), ["schedule-c"])


def test_restore_never_overwrites(tmp_path):
    home = make_conversations_home(tmp_path, one=0)
    first = home.run_json("delete", "one")["batch"]
    any_format.Log(home.root, "one", cwd=str(tmp_path)).add_text_turn("again").save()
    home.assert_refused("would-overwrite", "restore", first)
    home.run_json("delete", "one")
    home.run_json("restore", first)
    assert home.run_json("show", "one")["prompt"] == "say-one"


def test_delete_is_refused_if_the_plan_has_grown_since_consent(tmp_path):
    home = make_conversations_home(tmp_path, a=100, b=100)
    agreed = get_keys(call_operation(home, older_than=0, purge=True, dry_run=True)["effects"])
    any_format.Log(home.root, "newcomer", parent="session-b").add_text_turn("child").save()
    before = home.read_files("sessions")
    with pytest.raises(CustodianError) as error:
        call_operation(home, older_than=0, purge=True, agreed=agreed)
    assert error.value.code == "plan-changed"
    assert home.read_files("sessions") == before


def test_protection_is_checked_again_for_each_conversation(tmp_path):
    home = make_conversations_home(tmp_path, a=100, b=100)

    def pin_the_second(done, total):
        if done == 1:
            write_sidebar(home, pinned=["b"])

    result = call_operation(
        home, pin_the_second, sessions=["session-a", "session-b", "session-gone"], protect="open", batch="mine"
    )
    assert (list_deleted(result), result["batch"]) == (["a"], "mine")
    assert [row["id"] for row in result["spared"]] == ["session-b"]
    assert [problem["code"] for problem in result["skipped"]] == ["unknown-session"]


def test_batch_continues_after_a_failure_and_cancels_between_conversations(tmp_path):
    home = make_conversations_home(tmp_path, a=1, b=2, c=3)
    release = leases.try_acquire_lease(str(home.get_directory("session-b")), str(home.get_directory("session-b")))
    result = home.run_json("delete", "a", "b", "c", status=1)
    release()
    assert list_deleted(result) == ["a", "c"]
    assert [(problem["session"], problem["code"]) for problem in result["skipped"]] == [("session-b", "session-open")]
    home.run_json("restore", result["batch"])

    def cancel(done, total):
        if done == 2:
            raise CancelledError

    result = call_operation(home, cancel, older_than=0)
    assert (list_deleted(result), result["cancelled"], home.list_session_ids()) == (["a", "b"], True, ["session-c"])
    home.run_json("restore", result["batch"])
    assert len(home.list_session_ids()) == 3


def test_purge_finds_a_conversation_of_which_only_backups_remain(home):
    home.remove("peer")
    for directory in list(home.root.glob("sessions/*/*")):
        shutil.rmtree(directory)
    assert home.read_files("agent-manager/backups")
    home.assert_refused("already-deleted", "delete", LEAD)
    identity = {name: data for name, data in home.read_files().items() if name == "agent-manager/home.json"}
    before = sum(map(len, home.read_files().values())) - sum(map(len, identity.values()))
    result = home.run_json("delete", "7c1d", "--purge", "--yes")
    assert home.read_files("agent-manager/backups", "agent-manager/trash") == {}
    assert not home.get_cache_path().exists()
    assert result["freed"] == pytest.approx(before - sum(map(len, home.read_files().values())), rel=0.01)


def test_purge_of_many_leaves_nothing_in_the_trash_even_if_cancelled(tmp_path):
    home = make_conversations_home(tmp_path, a=1, b=2, c=3, d=4, e=0)
    for name in "abcd":
        any_format.Log(home.root, f"child-{name}", parent=f"session-{name}").add_text_turn("child").save()
    agreed = get_keys(call_operation(home, sessions=["a", "b", "c"], purge=True, dry_run=True)["effects"])

    def cancel(done, total):
        if done == 2:
            raise CancelledError

    assert call_operation(home, cancel, sessions=["a", "b", "c"], purge=True, agreed=agreed)["cancelled"]
    assert home.list_session_ids() == ["child-c", "child-d", "session-c", "session-d", "session-e"]
    assert home.read_files("agent-manager/trash") == {}

    home.run_json("delete", "e")
    identity = {name: data for name, data in home.read_files().items() if name == "agent-manager/home.json"}
    before = sum(map(len, home.read_files().values())) - sum(map(len, identity.values()))
    result = home.run_json("delete", "c", "d", "e", "--purge", "--yes")
    assert (list_deleted(result), result["batch"], home.read_files()) == (["c", "d", "e"], None, identity)
    assert result["freed"] == before


@pytest.mark.parametrize("name", ["old", "About Slabs"])
def test_restore_accepts_a_deleted_conversation_as_a_positional_argument(tmp_path, name):
    home = make_conversations_home(tmp_path, new=0)
    any_format.Log(home.root, "old", 3).add_text_turn("slabs").save()
    home.run_json("delete", name)

    assert home.run_json("restore", name)["conversations"] == [{"id": "session-old", "title": "about slabs"}]
    home.assert_refused("not-in-trash", "restore", name)
