"""One test for each kind of damage: the real host shows the fault, and works again after the repair."""

import errno
import json
import shutil

import pytest

from dsh_custodian.logs.events import HOST_TYPES
from dsh_custodian.transaction import commit
from support import any_format, damage, homes, live
from support.homes import LEAD, encode_frame, encode_line, split_frames

WORKSPACE_SERVICE = "- insert:\n    - {id: workspace, name: '@deepseek-ai/dsh-workspace'}\n"


def list_findings(home, *flags):
    before = home.read_files()
    found = home.run_json("doctor", *flags, status=3)["findings"]
    assert home.read_files() == before
    return found


def list_kinds(home, *flags):
    return [(found["kind"], bool(found["fix"])) for found in list_findings(home, *flags)]


def run_repair(home, *flags):
    result = home.run_json("doctor", "--fix", "--yes", *flags)
    assert result["findings"] == result["skipped"] == []
    return result["batch"]


def test_known_event_types_match_those_of_the_host(host_loader):
    assert set(host_loader.host.probe.knownTypes()) <= HOST_TYPES


def test_valid_home_has_no_findings(home):
    with home.start_host() as host:
        host.resume(LEAD).run_turn(
            live.make_subagent_call("fork", tool="subagent_fork"),
            live.make_teammate_call("forked", context="fork"),
            live.make_subagent_call("busy", "HANG"),
        )
        host.start("session-other").run_turn("hello")
        assert home.run_json("doctor")["findings"] == []
        host.kill()
    home.get_log_path().write_bytes(home.get_log_path().read_bytes()[:-7])
    header = json.loads(home.read_lines("peer")[0]) | {"version": 5}
    (home.get_directory("peer") / "session.v5.jsonl.zstd").write_bytes(encode_frame(encode_line(header)))
    (home.get_directory("peer") / "session.v4.jsonl.zstd").unlink()
    (home.get_directory(LEAD).parent / "being-made").mkdir()
    member = {"id": "never-started", "name": "late", "description": "d", "provider": "spawn", "context": "fresh"}
    home.append(
        "team/member",
        {"version": 2, "teamId": "session-other", "member": member | {"phase": "provisioning"}},
        "session-other",
    )
    home.append("subagent/catalog", {"version": 2, "childId": "x", "childCreatedAt": 1, "mode": "external"}, "outer")
    home.remove("innermost", flags=["--keep-files"])

    result = home.run_json("doctor")

    assert (result["findings"], result["other_formats"]) == ([], 1)


REPAIRABLE = {
    "events in the header's frame": lambda lines: [b"".join(lines[:4]), *lines[4:]],
    "a blank line": lambda lines: [*lines[:9], b"\n", *lines[9:]],
    "both": lambda lines: [b"".join(lines) + b"\n"],
    "a batch written twice": lambda lines: [*lines[:12], b"".join(lines[8:12]), *lines[12:]],
    "the end written twice": lambda lines: lines + lines[-3:],
    "no last line end": lambda lines: [*lines[:-1], lines[-1][:-1]],
}


@pytest.mark.parametrize("kind", REPAIRABLE)
def test_log_is_reframed_with_every_event_intact(home, host_loader, kind):
    lines = home.read_lines()
    home.write(REPAIRABLE[kind](lines))
    damaged = home.read_files("sessions")
    with pytest.raises(live.HostError):
        host_loader.load(home, LEAD)
    assert list_kinds(home) == [("unloadable-log", True)]

    batch = run_repair(home)

    assert home.read_lines() == lines
    assert host_loader.load_all(home)[LEAD]["events"] == len(lines) - 1
    home.run_json("restore", batch)
    assert home.read_files("sessions") == damaged


def test_plugins_event_gets_its_flag_and_the_repair_cannot_be_undone_once_the_log_grows(home):
    with home.start_host() as host:
        host.resume(LEAD).probe.append(LEAD, "my-plugin/note", {"text": "笔记"})
    events = home.read_events()
    with home.start_host() as host:
        with pytest.raises(Exception, match="not marked ignorable"):
            host.resume(LEAD)
        assert "my-plugin/note" in list_findings(home)[0]["cause"]

        batch = run_repair(home)

        assert home.read_events() == [*events[:-1], events[-1] | {"ignorable": True}]
        assert host.resume(LEAD).list_teammate_names() == ["mate", "peer"]
    home.assert_refused("log-changed", "restore", batch)


def test_repairs_backup_is_never_rotated(home):
    home.write([b"".join(home.read_lines())])
    run_repair(home)
    (backup,) = home.backups.iterdir()

    for target in ("peer", "mate", "outer", "审查代码"):
        home.remove(target)

    assert (backup / LEAD / home.get_log_path().name).is_file()


def _corrupt_checksum(home):
    frames = split_frames(home.get_log_path().read_bytes())
    frames.append(
        encode_frame(encode_line({"type": "turn/start", "seq": len(home.read_events())}))
    )  # which the backup cannot have
    frames[-1] = frames[-1][:-1] + bytes([frames[-1][-1] ^ 1])
    home.get_log_path().write_bytes(b"".join(frames))


UNREPAIRABLE = {
    "checksum": _corrupt_checksum,
    "skips from 7 to 9": lambda home: home.write([b"".join(home.read_lines()[:9] + home.read_lines()[10:])]),
}


@pytest.mark.parametrize("cause", UNREPAIRABLE)
def test_unrepairable_log_is_reported_with_its_backup_and_unchanged(home, host_loader, cause):
    backup = home.remove("peer")["backup"]
    UNREPAIRABLE[cause](home)
    with pytest.raises(live.HostError):
        host_loader.load(home, LEAD)

    (found,) = list_findings(home, "--fix", "--yes")

    assert (found["conversation"], found["fix"]) == (LEAD, None)
    assert all(part in found["cause"] for part in (cause, "can be read", backup))


def test_plain_duplicate_of_a_log_is_found_and_repaired(home, host_loader):
    stray = home.get_log_path("peer").with_suffix("")
    stray.write_bytes(b"".join(home.read_lines("peer")[:-2]))
    with pytest.raises(live.HostError, match="compression"):
        host_loader.load_all(home)
    assert list_kinds(home) == [("stray-copy", True)]

    batch = run_repair(home)

    assert len(host_loader.load_all(home)) == 8
    home.run_json("restore", batch)
    assert stray.is_file()


def test_plain_duplicate_with_extra_events_is_only_reported(home):
    home.get_log_path().with_suffix("").write_bytes(
        b"".join(home.read_lines()) + encode_line({"type": "turn/start", "seq": 999})
    )

    assert list_kinds(home, "--fix", "--yes") == [("stray-copy", False)]


def test_duplicate_id_in_two_projects_is_found_and_repaired(home, host_loader):
    before = home.read_files("sessions")
    shutil.copytree(home.get_directory(LEAD), home.root / "sessions" / "--a-copy--" / LEAD)
    with pytest.raises(live.HostError):
        host_loader.load_all(home)
    home.assert_refused("damaged-log", *homes.make_remove_arguments("peer"))

    run_repair(home)

    assert home.read_files("sessions") == before
    assert len(host_loader.load_all(home)) == 8


def test_duplicate_id_that_both_projects_claim_is_only_reported(home):
    other = home.root / "sessions" / "_no-cwd" / LEAD
    header = {key: value for key, value in json.loads(home.read_lines()[0]).items() if key != "cwd"}
    other.mkdir(parents=True)
    (other / "session.v4.jsonl.zstd").write_bytes(encode_frame(encode_line(header)))

    assert list_kinds(home, "--fix", "--yes") == [("stray-copy", False)]


def test_children_of_a_deleted_conversation_are_found_and_repaired(home, host_loader):
    with home.start_host() as host:
        host.start("session-other").run_turn("hello")
    shutil.rmtree(home.get_directory(LEAD))
    before = home.read_files("sessions", "storages")
    assert len(host_loader.load_all(home)) == 8  # the host still lists every orphan
    assert list_kinds(home) == [("orphan", True)] * 4 + [("unowned-cache", True)]

    batch = run_repair(home)

    assert list(host_loader.load_all(home)) == ["session-other"]
    assert [path.stem for path in home.get_cache_path().parent.iterdir()] == ["session-other"]
    home.run_json("restore", batch)
    assert home.read_files("sessions", "storages") == before


def test_empty_sessions_root_causes_no_deletion(home, tmp_path):
    (tmp_path / "unmounted").mkdir()

    assert home.run_json("doctor", "--fix", "--yes", "--sessions-root", tmp_path / "unmounted")["mended"] == []


def test_directory_left_by_a_removal_is_found_and_repaired(home, host_loader, tmp_path):
    location = home.get_directory("peer")
    entry = home.remove("peer")["entry"]
    shutil.copytree(home.trash / entry / location.name, location)
    loaded = host_loader.load_all(home)
    assert location.name in loaded
    assert location.name not in loaded[LEAD]["children"]
    assert list_kinds(home) == [("left-behind", True)]

    run_repair(home)

    assert location.name not in host_loader.load_all(home)


def test_directory_moved_back_from_a_legacy_entry_is_found_and_repaired(home):
    lines = home.read_lines()
    damage.remove_as_legacy_plugin(home, "peer", keep_files=True)
    damaged = home.read_files("sessions")
    with home.start_host() as host, pytest.raises(Exception, match="corrupt"):
        host.resume(LEAD)
    assert list_kinds(home) == [("unloadable-log", True), ("ghost-rows", True), ("unlisted", True)]

    home.run_json("restore", run_repair(home, "--relist"))
    assert home.read_files("sessions") == damaged
    remaining = home.run_json("doctor", "--fix", "--yes", status=3)["findings"]
    assert [found["kind"] for found in remaining] == ["unlisted"]
    run_repair(home, "--relist")

    assert home.read_lines() == lines
    with home.start_host() as host:
        assert host.resume(LEAD).list_teammate_names() == ["mate", "peer"]


def test_catalog_row_without_a_directory_is_found_and_repaired(solo_home):
    shutil.rmtree(solo_home.get_directory("inner"))
    with solo_home.start_host() as host:
        assert solo_home.ids["inner"] in host.resume(LEAD).probe.children(solo_home.ids["outer"])
    assert sorted(list_kinds(solo_home)) == [("dangling-row", True), ("orphan", True), ("unowned-cache", True)]

    run_repair(solo_home)

    with solo_home.start_host() as host:
        listed = host.resume(LEAD).list_descendants(LEAD)
    assert solo_home.ids["outer"] in listed
    assert solo_home.ids["inner"] not in listed


def test_catalog_row_without_a_directory_is_tolerated_under_an_open_parent(home):
    with home.start_host() as host:
        row = {"version": 0, "childId": "soon", "childCreatedAt": 1, "mode": "continuable", "label": "soon"}
        host.resume(LEAD).probe.append(LEAD, "subagent/catalog", row)

        assert home.run_json("doctor")["findings"] == []
    assert list_kinds(home) == [("dangling-row", True)]


def test_stale_cache_rows_are_dropped_beside_a_running_host(home):
    cached = home.get_cache_path().read_bytes()
    home.remove("peer")
    home.get_cache_path().write_bytes(cached)
    home.write([b"".join(home.read_lines("outer"))], "outer")
    live.prepare_profile(home.root, plugin=True)
    with home.start_host() as host:
        host.wait_for_worker()
        assert home.ids["peer"] in host.probe.children(LEAD)
        with pytest.raises(live.HostError):
            host.probe.load(home.ids["outer"])

        run_repair(home)

        assert host.probe.load(home.ids["outer"])["children"] == [home.ids["inner"]]
        host.resume(LEAD)
        assert home.ids["peer"] not in host.probe.children(LEAD)


def test_stray_temporary_files_are_found_and_repaired(home):
    before = home.read_files("sessions", "storages")
    for path in (home.get_log_path(), home.get_cache_path()):
        path.with_name(f"{path.name}.custodian-stage").write_bytes(b"half")
    assert list_kinds(home) == [("stray-drafts", True)]

    run_repair(home)

    assert home.read_files("sessions", "storages") == before


def test_doctor_checks_a_single_session_and_renders_its_findings(home):
    for label in ("inner", "peer"):
        home.write([b"".join(home.read_lines(label))], label)

    result = home.run("doctor", "--session", home.ids["outer"], "--fix")

    assert (result.status, "--yes" in result.err) == (1, True)
    assert f"agent {home.ids['inner']}" in result.out
    assert "--fix: Give the header its own frame." in result.out
    assert home.ids["peer"] not in result.out


def test_child_directory_without_a_log_is_reported(solo_home, host_loader):
    solo_home.get_log_path("inner").unlink()
    assert sorted(list_kinds(solo_home)) == [("dangling-row", True), ("orphan", True)]

    run_repair(solo_home)

    loaded = host_loader.load_all(solo_home)
    assert loaded[solo_home.ids["outer"]]["children"] == []
    assert solo_home.ids["innermost"] not in loaded


def test_children_of_a_conversation_without_a_log_are_checked(solo_home):
    solo_home.get_log_path().unlink()
    assert list_kinds(solo_home) == [("orphan", True)] * 2

    run_repair(solo_home)

    assert solo_home.list_session_ids() == []


def test_cache_record_of_the_last_conversation_is_removed(solo_home):
    shutil.rmtree(solo_home.get_directory(LEAD))

    run_repair(solo_home)

    assert list(solo_home.get_cache_path().parent.iterdir()) == []


def test_cache_record_of_a_last_conversation_without_agents_is_removed(solo_home):
    for session in solo_home.list_session_ids():
        shutil.rmtree(solo_home.get_directory(session))

    run_repair(solo_home)

    assert list(solo_home.get_cache_path().parent.iterdir()) == []


def test_cache_records_of_another_sessions_root_are_unchanged(solo_home, work_directory):
    (solo_home.root / "sessions").rename(solo_home.root / "other-sessions")
    any_format.make_conversation(solo_home.root, "here", 4, work_directory).save()

    assert solo_home.run_json("doctor", "--fix", "--yes")["mended"] == []
    assert solo_home.get_cache_path().is_file()


def test_trashed_directory_that_was_moved_back_manually_can_still_be_restored(home, host_loader):
    location = home.get_directory("peer")
    entry = home.remove("peer")["entry"]
    (home.trash / entry / location.name).rename(location)
    run_repair(home)

    home.run_json("restore", "--session", LEAD, "--target", location.name)

    assert host_loader.load_all(home)[LEAD]["team"] == ["mate", "peer"]


def test_log_is_repaired_under_the_journal_that_it_blocks(home, host_loader, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "cut short after the commit")

    with monkeypatch.context() as patch:
        patch.setattr(commit, "roll_forward", fail)
        assert home.run(*homes.make_remove_arguments("peer")).status == 1
    home.write([*home.read_lines(), b"\n"])
    assert "doctor" in home.assert_refused("unfinished-operation", *homes.make_remove_arguments("mate"))

    result = home.run_json("doctor", "--fix", "--yes")

    assert [found["kind"] for found in result["mended"]] == ["unloadable-log", "interrupted"]
    loaded = host_loader.load_all(home)
    assert loaded[LEAD]["team"] == ["mate"]
    assert home.ids["peer"] not in loaded


def test_workspace_file_without_required_keys_is_found_and_repaired(empty_home, work_directory):
    session = any_format.make_conversation(empty_home.root, "listed", 4, work_directory).save()
    timestamp = "2026-01-01T00:00:00.000Z"
    record = {
        "path": str(work_directory),
        "title": "我的",
        "sessionIds": [session],
        "createdAt": timestamp,
        "updatedAt": timestamp,
    }
    document = {"unit": {"name": "workspace", "version": 2}, "global": {"archivedSessionIds": [session]}}
    path = empty_home.root / "storages" / "workspace.json"
    path.parent.mkdir()
    path.write_text(json.dumps(document | {"tables": {"workspaces": {"w1": record}}}))
    damaged = path.read_bytes()
    live.prepare_profile(empty_home.root, patch=WORKSPACE_SERVICE)
    with empty_home.start_host() as host:
        assert host.probe.workspaces() is None
    assert list_kinds(empty_home) == [("workspace-file", True)]

    empty_home.run_json("restore", run_repair(empty_home))
    assert path.read_bytes() == damaged
    run_repair(empty_home)

    with empty_home.start_host() as host:
        assert live.wait_until(host.probe.workspaces) == ["我的"]
    assert json.loads(path.read_bytes())["global"]["archivedSessionIds"] == [session]


def test_host_validates_its_own_logs_and_a_missing_log_is_found_under_an_open_parent(home):
    live.prepare_profile(home.root, plugin=True)
    with home.start_host() as host:
        host.wait_for_worker()
        host.resume(LEAD).run_turn(
            live.make_subagent_call("fork", tool="subagent_fork"), live.make_teammate_call("forked", context="fork")
        )
        host.wait_until_idle()
        result = home.run_json("doctor")
        assert (result["summary"], result["unverified"]) == ("Checked 10 logs: all is well.", 0)

        home.get_log_path("审查代码").unlink()
        assert "审查代码" in list_findings(home)[0]["cause"]
        run_repair(home)

        assert home.ids["审查代码"] not in host.probe.children(LEAD)
