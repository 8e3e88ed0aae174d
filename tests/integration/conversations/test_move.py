"""`move` and its undo on the files alone. `tests/e2e/conversations/test_moving.py` has the running host."""

import json
import os
import shutil
from pathlib import Path

import pytest

from dsh_custodian.home.layout import get_project_key, parse_directory_argument, rebase_path
from dsh_custodian.logs.containment import contains_all_events
from dsh_custodian.transaction.host import OfflineHost
from support import any_format
from support.homes import Sandbox, encode_frame, read_log_lines
from support.projects import FOREIGN_PROJECT, read_storage, read_workspaces, write_storage, write_workspaces

FIRST, SECOND = "session-first", "session-second"


@pytest.fixture
def home(tmp_path):
    return Sandbox(tmp_path / "home")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old" / "sub").mkdir(parents=True)
    return tmp_path.resolve() / "old"


@pytest.fixture
def new(tmp_path):
    (tmp_path / "新 project" / "sub").mkdir(parents=True)
    return tmp_path.resolve() / "新 project"


def save_conversation(home, name, cwd, version=4):
    log = any_format.make_conversation(home.root, name, version, cwd)
    log.save()
    return log


def read_cwds(home):
    """Return the `cwd` of every log by session and file name, after checking that each is in its project."""
    cwds = {}
    for path in home.root.glob("sessions/*/*/session*.jsonl*"):
        cwds[path.parent.name, path.name] = cwd = json.loads(read_log_lines(path)[0]).get("cwd", "")
        assert path.parent.parent.name == get_project_key(cwd)
    return cwds


def read_locations(home, session):
    events = (event["data"] for event in home.read_events(session) if event["type"].endswith("/change"))
    return [data.get("cwd") or data["id"] for data in events]


@pytest.mark.parametrize("version", range(5))
def test_move_changes_only_the_headers_and_restore_reverses_it(home, old, new, version):
    log = save_conversation(home, "first", old, version)
    save_conversation(home, "second", old, version)
    before, modified_ns = home.read_all_lines(), log.path.stat().st_mtime_ns

    result = home.run_json("move", FIRST, "--to", new)

    assert result["moved"] == [{"id": FIRST, "title": "about two", "source": str(old), "destination": str(new)}]
    assert {id for (id, _), cwd in read_cwds(home).items() if cwd == str(new)} == {FIRST, log.child_log.id}
    assert all(lines[1:] == before[id][1:] for id, lines in home.read_all_lines().items())
    assert home.get_log_path(FIRST).stat().st_mtime_ns == modified_ns
    assert [entry["kind"] for entry in home.run_json("trash")["entries"]] == ["move"]

    assert "back to" in home.run("restore", result["batch"]).out
    assert home.read_all_lines() == before
    assert set(read_cwds(home).values()) == {str(old)}
    assert home.run_json("trash")["entries"] == []


def test_every_generation_side_conversation_and_cache_record_follows(home, old, new):
    save_conversation(home, "first", old, 0)
    save_conversation(home, "first", old, 4)
    side = any_format.Log(home.root, "side", parent=FIRST, cwd=old).add_text_turn("side")
    side.header["origin"] = "side"
    side.save()
    rows = {"title": {"val": "Kept"}, "workingDirectory": {"val": str(old)}}
    home.get_cache_path(FIRST).parent.mkdir(parents=True)
    home.get_cache_path(FIRST).write_text(json.dumps({"record": {"identity": {"cwd": str(old)}, "rows": rows}}))

    home.run_json("move", "about two", "--to", new)

    assert list(read_cwds(home).values()) == [str(new)] * 5
    record = json.loads(home.get_cache_path(FIRST).read_bytes())["record"]
    assert record == {"identity": {"cwd": str(new)}, "rows": {"title": {"val": "Kept"}}}


def test_undo_keeps_later_turns_and_restores_each_directory_exactly(home, old, new, tmp_path):
    log = any_format.Log(home.root, "first", cwd=old).add_text_turn("one")
    original = [str(old / "sub"), str(tmp_path), FOREIGN_PROJECT, str(new)]
    for directory in original:
        log.add("working-directory/change", {"cwd": directory})
    log.save()
    batch = home.run_json("move", FIRST, "--to", new)["batch"]
    assert read_locations(home, FIRST) == [str(new / "sub"), str(tmp_path), str(new), str(new)]
    home.append("workspace-root/change", {"cwd": str(new / "sub")}, FIRST)
    home.append("session/title", {"title": "Later"}, FIRST)
    any_format.Log(home.root, "later-agent", parent=FIRST, cwd=new).save()

    home.run_json("restore", batch)

    assert read_locations(home, FIRST) == [*original, str(old / "sub")]
    assert home.read_events(FIRST)[-1]["data"] == {"title": "Later"}
    assert list(read_cwds(home).values()) == [str(old)] * 2


@pytest.mark.parametrize("version", [2, 3])
def test_rename_takes_the_workspace_its_order_and_its_tasks_along(home, new, tmp_path, version):
    separator = "/" if os.name == "nt" else "\\"
    for name, cwd in (("first", ""), ("second", ""), ("below", f"{separator}sub"), ("sibling", "2")):
        save_conversation(home, name, FOREIGN_PROJECT + cwd)
    write_workspaces(home, version, w=(FOREIGN_PROJECT, [SECOND, FIRST]), other=(tmp_path, []))
    tasks = {
        "a": {"target": {"kind": "new", "create": {"cwd": FOREIGN_PROJECT}}},
        "b": {"target": {"kind": "new", "create": {"destination": {"kind": "workspace", "workspaceId": "w"}}}},
        "c": {"target": {"kind": "session", "sessionId": FIRST}},
    }
    write_storage(home, "schedule", 3, None, {"tasks": tasks})
    before = home.read_all_lines(), read_workspaces(home), read_storage(home, "schedule")
    arguments = ["move", "--from", f' "{FOREIGN_PROJECT}{separator}" ', "--to", new]
    files_before = home.read_files()
    plan = home.run_json(*arguments, "--dry-run")
    assert (len(plan["effects"]), plan["batch"], home.read_files()) == (5, None, files_before)
    assert "needs-confirmation" in home.run(*arguments, "--json").err

    result = home.run_json(*arguments, "--yes")

    projects = {row["id"]: row["project"] for row in home.run_json("sessions")["sessions"]}
    assert projects == {
        FIRST: str(new),
        SECOND: str(new),
        "session-below": str(new / "sub"),
        "session-sibling": FOREIGN_PROJECT + "2",
    }
    assert read_workspaces(home) == {"w": (str(new), [SECOND, FIRST]), "other": (str(tmp_path), [])}
    tasks["a"]["target"]["create"]["cwd"] = str(new)
    assert read_storage(home, "schedule")["tables"]["tasks"] == tasks
    home.assert_refused("unknown-session", *arguments, "--yes")

    home.run_json("restore", result["batch"])
    assert (home.read_all_lines(), read_workspaces(home), read_storage(home, "schedule")) == before


def test_rename_and_its_undo_keep_the_members_that_a_host_drops_meanwhile(home, old, new, monkeypatch):
    def drop_other_projects(host, relocation):
        """Do what a host up to 0.3.0 does at any write to the workspace, before it learns of `relocation`."""
        directory, member_ids = read_workspaces(home)["w"]
        write_workspaces(home, 2, w=(directory, [id for id in member_ids if indexed_cwds[id] == directory]))
        indexed_cwds.update(relocation.cwds)
        return apply_relocation(host, relocation)

    for name in ("first", "second"):
        save_conversation(home, name, old)
    write_workspaces(home, 2, w=(old, [SECOND, FIRST]))
    indexed_cwds, apply_relocation = dict.fromkeys([FIRST, SECOND], str(old)), OfflineHost.apply_relocation
    monkeypatch.setattr(OfflineHost, "apply_relocation", drop_other_projects)

    batch = home.run_json("move", "--from", old, "--to", new, "--yes")["batch"]

    assert read_workspaces(home) == {"w": (str(new), [SECOND, FIRST])}
    home.run_json("restore", batch)
    assert read_workspaces(home) == {"w": (str(old), [SECOND, FIRST])}


def test_rename_onto_an_existing_workspace_joins_it_with_its_environment(home, old, new):
    log = any_format.Log(home.root, "first", cwd=old)
    log.add("environment/change", {"id": "environment-w"})
    log.add_text_turn("one").save()
    write_workspaces(home, 3, w=(old, [FIRST, SECOND]), target=(new, ["session-there"]))
    destination = {"kind": "workspace", "workspaceId": "w"}
    write_storage(home, "schedule", 3, None, {"tasks": {"a": {"target": {"create": {"destination": destination}}}}})
    before = home.read_all_lines(), read_workspaces(home), read_storage(home, "schedule")

    batch = home.run_json("move", "--from", old, "--to", new, "--yes")["batch"]

    assert read_workspaces(home) == {"w": (str(old), [SECOND]), "target": (str(new), [FIRST, "session-there"])}
    assert read_locations(home, FIRST) == ["environment-target"]
    assert '"workspaceId": "target"' in json.dumps(read_storage(home, "schedule"))
    home.run_json("restore", batch)
    assert (home.read_all_lines(), read_workspaces(home), read_storage(home, "schedule")) == before


@pytest.mark.parametrize("version", [2, 3])
def test_workspace_that_a_move_created_goes_with_its_undo(home, old, new, version):
    save_conversation(home, "first", old)
    save_conversation(home, "second", old)
    write_workspaces(home, version, w=(old, [SECOND, "session-stays", FIRST]))
    before = read_storage(home, "workspace")

    batch = home.run_json("move", FIRST, SECOND, "--to", new)["batch"]

    assert list(read_workspaces(home).values()) == [(str(new), [SECOND, FIRST]), (str(old), ["session-stays"])]
    home.run_json("restore", batch)
    assert read_storage(home, "workspace") == before


def test_doctor_groups_the_conversations_of_each_missing_project_and_says_how_to_move(home, old, new):
    for name, cwd in (("first", old / "gone"), ("second", old / "gone"), ("foreign", FOREIGN_PROJECT), ("well", old)):
        save_conversation(home, name, cwd)
    any_format.Log(home.root, "blank", cwd=old / "gone").save()

    report = home.run("doctor")

    assert (report.status, report.out.count("move --from"), "all is well" in report.out) == (3, 2, False)
    assert f"{FOREIGN_PROJECT} is a path of another system" in report.out
    assert len(home.run_json("doctor", status=3)["findings"]) == 3
    home.run_json("move", "--from", old / "gone", "--to", new, "--yes")
    assert home.run_json("doctor", FIRST)["findings"] == []


def test_agent_removed_before_a_move_is_restored_into_the_new_project(home, old, new):
    save_conversation(home, "first", old)
    home.append("working-directory/change", {"cwd": str(old / "sub")}, FIRST)
    entry = home.remove("helper", session=FIRST)["entry"]
    (backup,) = home.backups.glob(f"*/{FIRST}/*.zstd")

    home.run_json("move", FIRST, "--to", new)

    assert contains_all_events(str(home.get_log_path(FIRST)), str(backup))
    assert json.loads(read_log_lines(backup)[0])["cwd"] == str(new)
    home.run_json("restore", entry)
    assert list(read_cwds(home).values()) == [str(new)] * 2
    assert home.run_json("doctor")["findings"] == []


def test_backup_of_another_tool_keeps_its_bytes_and_never_brings_the_old_header_back(home, old, new):
    log = save_conversation(home, "first", old)
    backup = shutil.copytree(log.path.parent, home.backups / "foreign" / FIRST) / log.path.name
    content = backup.read_bytes()
    home.run_json("move", FIRST, "--to", new)
    home.get_log_path(FIRST).unlink()

    findings = home.run_json("doctor", status=3)["findings"]

    assert [finding["salvage"] for finding in findings if finding["session"] == FIRST] == [None]
    assert backup.read_bytes() == content


def test_repair_made_before_a_move_is_undone_in_the_new_project(home, old, new):
    log = any_format.make_conversation(home.root, "first", 4, old)
    log.find_last_event("turn/end")["data"]["reason"] = None
    log.save()
    damaged_lines = home.read_lines(FIRST)
    repair = home.run_json("doctor", "--fix", "--yes")["batch"]
    home.append("session/end-seed", {}, FIRST)
    home.run_json("move", FIRST, "--to", new)

    home.run_json("restore", repair)

    assert home.read_lines(FIRST)[1:] == damaged_lines[1:]
    assert set(read_cwds(home).values()) == {str(new)}


def test_moves_are_undone_newest_first_and_not_for_a_deleted_conversation(home, old, new):
    save_conversation(home, "first", old)
    first_batch = home.run_json("move", FIRST, "--to", new)["batch"]
    second_batch = home.run_json("move", FIRST, "--to", new / "sub")["batch"]
    assert "moved again" in home.assert_refused("log-changed", "restore", first_batch)
    deletion = home.run_json("delete", FIRST)["batch"]
    assert "deleted" in home.assert_refused("unknown-session", "restore", second_batch)
    assert "in the trash" in home.assert_refused("unknown-session", "move", FIRST, "--to", old)

    for batch in (deletion, second_batch, first_batch):
        home.run_json("restore", batch)

    assert set(read_cwds(home).values()) == {str(old)}


def test_emptying_the_entry_keeps_the_conversation_and_purging_it_takes_the_entry(home, old, new):
    save_conversation(home, "first", old)
    home.run_json("move", FIRST, "--to", new)
    moved_lines = home.read_all_lines()
    home.run_json("trash", "--empty", "--yes")
    assert home.read_all_lines() == moved_lines

    home.run_json("move", FIRST, "--to", old)
    home.run_json("delete", FIRST, "--purge", "--yes")
    assert home.run_json("trash")["entries"] == []


def test_projects_with_the_same_directory_name_in_the_home_can_be_moved_between(home, old, tmp_path):
    save_conversation(home, "first", old / "sub")
    (twin := old.with_name("old-sub")).mkdir()

    home.run_json("move", FIRST, "--to", twin)

    assert set(read_cwds(home).values()) == {str(twin)}


def test_rename_into_a_subdirectory_can_be_repeated(home, old):
    save_conversation(home, "first", old)
    home.run_json("move", "--from", old, "--to", old / "sub", "--yes")

    home.assert_refused("unknown-session", "move", "--from", old, "--to", old / "sub", "--yes")


def test_conversation_whose_subdirectory_is_missing_is_skipped_and_the_others_move(home, old, new):
    save_conversation(home, "first", old)
    save_conversation(home, "second", old / "gone")

    result = home.run_json("move", "--from", old, "--to", new, "--yes", status=1)

    assert [item["id"] for item in result["moved"]] == [FIRST]
    assert str(new / "gone") in result["skipped"][0]["message"]


def test_unsafe_requests_are_refused_before_anything_changes(home, old, new):
    log = save_conversation(home, "first", old)
    assert "already in" in home.run("move", FIRST, "--to", old).out
    home.assert_refused("bad-request", "move", FIRST, "--to", new / "missing")
    home.assert_refused("bad-request", "move", FIRST, "--to", FOREIGN_PROJECT)
    home.assert_refused("not-a-conversation", "move", log.child_log.id, "--to", new)
    assert home.run("move", FIRST, "--from", old, "--to", new).status == 2
    assert home.run("move", "--from", " ", "--to", new).status == 2

    (home.root / "sessions" / get_project_key(str(new)) / FIRST).mkdir(parents=True)
    home.assert_refused("would-overwrite", "move", FIRST, "--to", new)
    shutil.rmtree(home.root / "sessions" / get_project_key(str(new)))

    write_storage(home, "workspace", 4, None, {})
    home.assert_refused("sidebar-unreadable", "move", FIRST, "--to", new)
    write_workspaces(home, 2)

    frame = bytearray(encode_frame(b"x" * 100))
    frame[-1] ^= 1
    log.child_log.path.write_bytes(log.child_log.path.read_bytes() + frame)
    home.assert_refused("damaged-log", "move", FIRST, "--to", new)
    log.child_log.header["version"] = 5
    log.child_log.save()
    home.assert_refused("new-format", "move", FIRST, "--to", new)


def test_move_rewrites_a_directory_change_that_follows_the_cached_summary(home, old, new):
    save_conversation(home, "first", old)
    home.append("working-directory/change", {"cwd": str(old)}, FIRST)
    home.run_json("sessions")
    home.append("working-directory/change", {"cwd": str(old / "sub")}, FIRST)

    home.run_json("move", FIRST, "--to", new)

    assert read_locations(home, FIRST) == [str(new), str(new / "sub")]


def test_move_refuses_a_log_that_was_corrupted_in_place_after_its_summary_was_cached(home, old, new):
    path = save_conversation(home, "first", old).path
    home.run_json("sessions")
    status, content = path.stat(), bytearray(path.read_bytes())
    content[-1] ^= 1  # in the checksum of the last frame
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    home.assert_refused("damaged-log", "move", FIRST, "--to", new)


def test_torn_tail_and_corrupt_older_generation_keep_their_bytes(home, old, new):
    older = save_conversation(home, "first", old, 3).path
    older.write_bytes(older.read_bytes() + b"not a frame")
    log, tail = save_conversation(home, "first", old), encode_frame(b'{"type":"x"}\n')[:9]
    log.path.write_bytes(log.path.read_bytes() + tail)

    home.run_json("move", FIRST, "--to", new)

    assert home.get_log_path(FIRST).read_bytes().endswith(tail)
    assert (home.get_directory(FIRST) / older.name).read_bytes().endswith(b"not a frame")
    assert home.get_directory(FIRST).parent.name == get_project_key(str(new))


@pytest.mark.parametrize(
    ("path", "old_directory", "new_directory", "expected"),
    [
        (r"D:\Work\App\src", "d:/work/app/", "/home/me/app", "/home/me/app/src"),
        (r"D:\work\app", "D:\\", "E:\\", r"E:\work\app"),
        (r"\\server\share\app\a", r"\\SERVER\share\app", "/app", "/app/a"),
        ("/home/me/app/src", "/home/me/app", r"D:\app", r"D:\app\src"),
        ("/home/me/app2", "/home/me/app", "/new", None),
        ("/home/me/App", "/home/me/app", "/new", None),
        ("/home/me/app/../other", "/home/me/app", "/new", None),
    ],
)
def test_paths_are_rebased_by_the_rules_of_their_own_system(path, old_directory, new_directory, expected):
    assert rebase_path(path, old_directory, new_directory) == expected


def test_drive_letter_means_its_root_and_a_relative_path_starts_in_the_current_directory():
    assert parse_directory_argument("D:") == "D:\\"
    assert parse_directory_argument("app") == str(Path.cwd() / "app")
