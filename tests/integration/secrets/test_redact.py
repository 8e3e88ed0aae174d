"""`redact` on the files of a home: what it replaces, deletes, leaves and refuses."""

import json
import os
import re
from itertools import count

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs import process_pool
from dsh_custodian.operations import GUI
from dsh_custodian.operations.secrets import RedactRequest, redact_text
from dsh_custodian.transaction.consent import get_keys
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from dsh_custodian.worker.routes import Routes
from support import small_homes, traces
from support.any_format import Log
from support.faults.atomicity import FAULT_NAMES, FAULTS, IDLE_COMMAND
from support.faults.injector import get_shared_runner
from support.homes import encode_frame, read_log_lines, split_frames
from support.secrets import SECRET, add_secret_turn, find_fragment_paths, has_fragment, redact, run_with_stdin


def write_secret_log(home, name="one", version=4):
    log = add_secret_turn(Log(home.root, name, version).add_text_turn("before")).add_text_turn("after")
    log.save()
    return log


def insert_bytes(log, data):
    """Insert `data` after the second frame of a saved log."""
    frames = split_frames(log.path.read_bytes())
    log.path.write_bytes(b"".join([*frames[:2], data, *frames[2:]]))


def read_stored_files(home):
    return {path: data for path, data in home.read_files().items() if path != "agent-manager/home.json"}


@pytest.mark.parametrize("version", range(5))
def test_only_the_text_changes_and_the_host_loads_the_log(sandbox, host_loader, version):
    log, other = write_secret_log(sandbox, version=version), Log(sandbox.root, "other").add_text_turn("other")
    other.save()
    old_lines, other_data, modified_time = read_log_lines(log.path), other.path.read_bytes(), log.path.stat().st_mtime

    result = redact(sandbox)

    assert (result["files"], result["skipped"], find_fragment_paths(sandbox)) == (1, [], [])
    assert "revoke" in " ".join(result["kept"])
    for old_line, new_line in zip(old_lines, read_log_lines(log.path), strict=True):
        if b"text-chunks" not in old_line:
            assert new_line == old_line.replace(SECRET.encode(), b"[REDACTED]")
    assert (other.path.read_bytes(), log.path.stat().st_mtime) == (other_data, modified_time)
    assert not sandbox.backups.exists()
    host_loader.load_all(sandbox)
    assert redact(sandbox)["effects"] == []


def test_fragments_are_announced_and_stay_with_whole_only(sandbox):
    log = write_secret_log(sandbox)
    Log(sandbox.root, "cut").add_text_turn(SECRET[:12]).save()
    before = read_stored_files(sandbox)

    plan = redact(sandbox, SECRET, "--dry-run")

    assert "3 parts of it, but no complete copy" in plan["effects"][0]["text"]
    assert read_stored_files(sandbox) == before
    redact(sandbox, SECRET, "--yes", "--whole-only")
    assert log.path not in find_fragment_paths(sandbox)
    assert sandbox.get_log_path("session-cut") in find_fragment_paths(sandbox)
    redact(sandbox)
    assert find_fragment_paths(sandbox) == []


def test_shared_files_are_edited_or_deleted_and_the_users_own_are_named(sandbox):
    log = write_secret_log(sandbox)
    sandbox.get_cache_path(log.id).parent.mkdir(parents=True)
    sandbox.get_cache_path(log.id).write_text(json.dumps({"record": {"rows": {"title": {"val": f"a {SECRET[:9]}"}}}}))
    traces.write_secret(sandbox, log.id, SECRET)
    small_homes.write_reminders(sandbox, "one")
    schedule = sandbox.root / "storages" / "schedule.json"
    schedule.write_text(schedule.read_text().replace("remember one", f"rotate {SECRET}"))
    upload = sandbox.root / "attachments" / "v1" / "files" / "ab" / ("ab" * 32) / f"{SECRET}.json"
    upload.parent.mkdir(parents=True)
    upload.write_text(json.dumps({"id": SECRET}))
    upload.chmod(0o400)
    (sandbox.root / "AGENTS.md").write_text(SECRET)

    plan = redact(sandbox, SECRET, "--dry-run")
    result = redact(sandbox)

    assert result["deleted"] == plan["deleted"]
    assert sum(effect["text"].startswith("Delete ") for effect in plan["effects"]) == len(plan["deleted"]) == 3
    assert find_fragment_paths(sandbox) == [sandbox.root / "AGENTS.md"]
    assert "AGENTS.md" in " ".join(result["kept"])
    assert not upload.parent.exists()
    assert small_homes.read_reminders(sandbox)["schedule-one"]["record"]["prompt"] == "rotate [REDACTED]"
    assert "a [REDACTED]" in sandbox.get_cache_path(log.id).read_text()


def test_trash_entries_restore_afterwards(sandbox, host_loader):
    log = add_secret_turn(Log(sandbox.root, "one"))
    child = add_secret_turn(log.spawn_child(f"use {SECRET}"))
    child.save()
    log.save()
    entries = [sandbox.remove(child.id, session=log.id)["entry"], sandbox.run_json("delete", log.id)["batch"]]
    areas = {match["area"] for match in sandbox.run_json("search", SECRET)["matches"]}

    redact(sandbox)

    assert areas >= {"trash", "backup"}
    assert find_fragment_paths(sandbox) == []
    for entry in reversed(entries):
        sandbox.run_json("restore", entry)
    assert list(sandbox.list_agents(log.id)) == ["use [REDACTED]"]
    host_loader.load_all(sandbox)


def test_repair_can_be_undone_afterwards(sandbox):
    log = write_secret_log(sandbox)
    insert_bytes(log, encode_frame(b"\n"))
    batch = sandbox.run_json("doctor", "--fix", "--yes")["batch"]
    sandbox.append("session/end-seed", {}, log.id)

    assert redact(sandbox)["deleted"] == []

    sandbox.run_json("restore", batch)
    assert b"\n" in read_log_lines(log.path)
    assert find_fragment_paths(sandbox) == []


def test_log_that_needs_a_repair_is_redacted_and_can_still_be_repaired(sandbox):
    parent = Log(sandbox.root, "one", 0)
    add_secret_turn(parent.spawn_child("helper", descriptor=2)).save()
    parent.save()

    assert redact(sandbox)["files"] == 1

    assert find_fragment_paths(sandbox) == []
    assert sandbox.run_json("doctor", "--fix", "--yes")["mended"]


def test_text_in_the_incomplete_line_of_a_torn_tail_is_dropped(sandbox):
    log = Log(sandbox.root, "one").add_text_turn("one")
    log.save()
    lines = read_log_lines(log.path)
    plain_path = log.path.with_suffix("")
    plain_path.write_bytes(b"".join(lines) + b'{"type":"user/message","data":"' + SECRET.encode())
    log.path.unlink()

    redact(sandbox)

    assert plain_path.read_bytes() == b"".join(lines)


@pytest.mark.parametrize("fault", ["corrupt frame", "missing events", "later host"])
def test_log_that_cannot_be_rewritten_is_named_and_left(sandbox, fault):
    log, valid = write_secret_log(sandbox), write_secret_log(sandbox, "valid")
    if fault == "corrupt frame":
        insert_bytes(log, b"\x28\xb5\x2f\xfd garbage")
    else:
        log.header["version"] += fault == "later host"
        del log.rows[3:9]
        log.path.unlink()
        log.save()
    data = log.path.read_bytes()

    plan, result = redact(sandbox, SECRET, "--dry-run", status=1), redact(sandbox, status=1)

    assert plan["skipped"] == result["skipped"]
    expected_code = "new-format" if fault == "later host" else "damaged-log"
    assert (result["skipped"][0]["session"], result["skipped"][0]["code"]) == (log.id, expected_code)
    assert log.path.read_bytes() == data
    assert not has_fragment(b"".join(read_log_lines(valid.path)).decode())


def test_backup_that_the_repair_of_a_corrupt_log_needs_is_left(sandbox):
    log = write_secret_log(sandbox)
    data = log.path.read_bytes()
    backup = sandbox.backups / "2026-01-01T00-00-00-000Z" / log.id / log.path.name
    backup.parent.mkdir(parents=True)
    backup.write_bytes(data)
    offset = len(b"".join(split_frames(data)[:7])) - 20
    log.path.write_bytes(data[:offset] + bytes(8) + data[offset + 8 :])

    assert len(redact(sandbox, status=1)["skipped"]) == 2

    assert backup.read_bytes() == data
    sandbox.run_json("doctor", "--fix", "--yes")
    redact(sandbox)
    assert find_fragment_paths(sandbox) == []
    assert sandbox.run_json("show", log.id)["turns"] == 3


def test_move_can_be_undone_afterwards(sandbox, tmp_path):
    log, destination = write_secret_log(sandbox), tmp_path / "destination"
    destination.mkdir()
    batch = sandbox.run_json("move", log.id, "--to", destination)["batch"]

    redact(sandbox)

    sandbox.run_json("restore", batch)
    assert log.path.exists()
    assert find_fragment_paths(sandbox) == []


def test_both_generations_in_a_long_project_directory_are_redacted(sandbox):
    cwd = "/" + "p" * 150
    for version in (0, 4):
        add_secret_turn(Log(sandbox.root, "one", version, cwd=cwd)).save()
    areas = [match["area"] for match in sandbox.run_json("search", SECRET)["matches"]]

    assert (areas, redact(sandbox)["files"]) == (["log", "old-log"], 2)
    assert sandbox.run_json("search", SECRET)["matches"] == []


def test_unreadable_backup_is_listed_and_deleted(sandbox):
    log = write_secret_log(sandbox)
    backup = sandbox.backups / "2026-01-01T00-00-00-000Z" / log.id / log.path.name
    backup.parent.mkdir(parents=True)
    backup.write_bytes(log.path.read_bytes() + b"garbage after the frames")

    plan = redact(sandbox, SECRET, "--dry-run")

    assert str(backup) in plan["effects"][-1]["text"]
    assert redact(sandbox)["deleted"] == [str(backup)]
    assert not backup.parent.parent.exists()
    assert find_fragment_paths(sandbox) == []


@pytest.mark.parametrize("text", ["short12", "assistant/message", "sourceEventSeqs", "session-one", "x[REDACTED]"])
def test_short_or_structural_text_is_refused(sandbox, text):
    write_secret_log(sandbox)
    before = read_stored_files(sandbox)

    assert redact(sandbox, text, status=1)["error"]["code"] == "bad-request"
    assert read_stored_files(sandbox) == before


def test_text_is_refused_as_an_argument_without_being_repeated(sandbox):
    result = sandbox.run("redact", SECRET)

    assert result.status == 2
    assert not has_fragment(result.out + result.err)


def test_redaction_needs_confirmation_and_is_refused_in_a_models_shell(sandbox, monkeypatch):
    log = write_secret_log(sandbox)

    unconfirmed = run_with_stdin(sandbox, SECRET.encode(), "redact")
    monkeypatch.setenv("DSH_SHELL", "1")

    assert unconfirmed.status == 1
    assert "Replace " in unconfirmed.out
    for flag in ("--yes", "--dry-run"):
        assert redact(sandbox, SECRET, flag, status=1)["error"]["code"] == "model-shell"
    assert log.path in find_fragment_paths(sandbox)


@pytest.mark.parametrize("growth", ["same conversation", "another conversation"])
def test_copy_that_appears_after_the_question_needs_new_consent(sandbox, growth):
    home, log = locate_home(str(sandbox.root)), write_secret_log(sandbox)
    agreed = get_keys(redact(sandbox, SECRET, "--dry-run")["effects"])
    add_secret_turn(log if growth == "same conversation" else Log(sandbox.root, "two")).save()
    before = read_stored_files(sandbox)

    with pytest.raises(CustodianError) as refusal:
        redact_text.run(Context(home, OfflineHost(home)), RedactRequest(text=SECRET, agreed=agreed), GUI)

    assert refusal.value.code == "plan-changed"
    assert not has_fragment(str(refusal.value))
    assert read_stored_files(sandbox) == before


@pytest.mark.parametrize("name", ["search", "redact"])
def test_job_history_omits_the_text(name):
    routes = Routes(lambda *_: None)
    arguments = {"text": SECRET} | ({"agreed": ["key"]} if name == "redact" else {})

    job = routes.handle_request("start-job", {"name": name, "arguments": arguments})

    assert not has_fragment(repr([job, routes.handle_request("jobs", {})]))


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULT_NAMES)
def test_fault_at_each_step_leaves_each_file_old_or_new(sandbox, tmp_path, fault):
    log = write_secret_log(sandbox)
    insert_bytes(log, encode_frame(b"\n"))
    repair = sandbox.run_json("doctor", "--fix", "--yes")["batch"]
    small_homes.write_reminders(sandbox, "one")
    schedule = sandbox.root / "storages" / "schedule.json"
    schedule.write_text(schedule.read_text().replace("remember one", f"rotate {SECRET}"))
    (tmp_path / "stdin").write_text(SECRET)
    reference = sandbox.copy(tmp_path / "reference")
    redact(reference)
    old_files, new_files = read_stored_files(sandbox), read_stored_files(reference)

    seen_states = []
    for step in count(1):
        home = sandbox.copy(tmp_path / str(step))
        completed, is_injected = get_shared_runner().inject_fault(
            home, ["redact", "--stdin", "--yes"], step, stdin_path=tmp_path / "stdin", **FAULTS[fault]
        )
        output = (completed.stdout + completed.stderr).decode()
        assert "Traceback" not in output and "Unexpected" not in output and not has_fragment(output), completed
        files = read_stored_files(home)
        assert all(files[path] in (old_files[path], new_files[path]) for path in old_files)
        assert not any(
            has_fragment(data.decode(errors="replace")) for path, data in files.items() if path not in old_files
        )
        if not is_injected:
            break
        # Many steps leave the same files, apart from the times in them, and need no second recovery.
        state = (
            completed.returncode,
            {re.sub(r"\d", "", path): data == old_files.get(path) for path, data in files.items()},
        )
        if state in seen_states:
            continue
        seen_states.append(state)
        home.run_json(*IDLE_COMMAND)
        files = read_stored_files(home)
        if completed.returncode == 0:
            assert find_fragment_paths(home) == []
        elif find_fragment_paths(home) and any(files[path] != old_files[path] for path in old_files):
            assert "Run it again" in home.run("search", SECRET).err
            assert fault == "kill" or "Run it again" in output
        redact(home)
        assert read_stored_files(home) == new_files
        home.run_json("restore", repair)
    assert step > 10


def test_search_and_redaction_in_child_processes_give_the_same_results(sandbox, monkeypatch):
    write_secret_log(sandbox, "old", version=0)
    write_secret_log(sandbox, "current")
    insert_bytes(write_secret_log(sandbox, "corrupt"), b"not a frame")
    sandbox.run_json("sessions")  # which creates the summary cache, one more file to search
    expected = sandbox.run_json("search", SECRET)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(process_pool, "_MIN_TOTAL_BYTES", 0)

    with monkeypatch.context() as patch:
        patch.setattr("dsh_custodian.logs.redaction.find_log_matches", None)  # so that only a child can search a log
        assert sandbox.run_json("search", SECRET) == expected
    result = redact(sandbox, status=1)

    assert (len(expected["matches"]), len(expected["unread"]), result["files"]) == (3, 1, 2)
    assert [match["session"] for match in sandbox.run_json("search", SECRET)["matches"]] == ["session-corrupt"]
