"""Removing with the host closed, from homes that the real host wrote and then resumes."""

import json
import os
import shutil
import stat
import sys

import pytest
import zstandard

from dsh_custodian.home import leases
from support import homes, live, rig
from support.homes import LEAD, encode_frame, encode_line, make_remove_arguments, split_frames

RETIRED = "plugin:agent-manager/retired"


def test_removing_a_teammate_releases_its_task_and_its_name(home):
    result = home.remove("mate")

    (agent,) = result["agents"]
    assert (agent["records"], agent["descendants"]) == (len(rig.get_teammate_record_types()), [home.ids["helper"]])
    assert agent["tasks"] == [{"id": "task-1", "subject": "Relax the slab"}]
    with home.start_host() as host:
        assert home.ids["mate"] not in host.probe.children(LEAD)
        assert host.resume(LEAD).list_teammate_names() == ["peer"]
        task = json.loads(host.call_tool("team_task_get", task_id="task-1"))
        assert (task["status"], task["revision"], task.get("ownerName")) == ("pending", 3, None)
        host.run_turn(live.make_teammate_call("mate"))
        assert host.list_teammate_names() == ["peer", "mate"]


def test_removal_changes_only_the_records_and_frames_of_the_target(home):
    lines, frames = home.read_lines(), split_frames(home.get_log_path().read_bytes())

    home.remove("peer")

    changed = [
        (json.loads(old), json.loads(new)) for old, new in zip(lines, home.read_lines(), strict=True) if old != new
    ]
    assert [old["type"] for old, _ in changed] == rig.get_teammate_record_types()
    for old, new in changed:
        data = {"originalType": old["type"], "childId": home.ids["peer"], "filesKept": False}
        assert new == {"type": RETIRED, "seq": old["seq"], "time": old["time"], "ignorable": True, "data": data}
    for old, new in zip(frames, split_frames(home.get_log_path().read_bytes()), strict=True):
        assert (old != new) == (RETIRED.encode() in homes.decode_frame(new))
        assert zstandard.get_frame_parameters(new).has_checksum


def test_removal_backs_up_the_log_and_preserves_its_mode_and_time(home):
    home.get_log_path().chmod(0o640)
    data, before = home.get_log_path().read_bytes(), home.get_log_path().stat()

    result = home.remove("peer")

    assert (home.backups / result["entry"] / LEAD / home.get_log_path().name).read_bytes() == data
    assert (home.get_log_path().stat().st_mode, int(home.get_log_path().stat().st_mtime)) == (
        before.st_mode,
        int(before.st_mtime),
    )
    if sys.platform != "win32":
        entry = home.trash / result["entry"]
        assert [stat.S_IMODE(path.stat().st_mode) for path in (entry, entry / "manifest.json")] == [0o700, 0o600]


def test_removal_keeps_only_the_newest_routine_backup(home):
    foreign = home.backups / "2020-01-01T00-00-00-000Z" / LEAD
    foreign.mkdir(parents=True)

    names = [home.remove(target)["entry"] for target in ("peer", "mate", "审查代码", "outer")]

    assert sorted(os.listdir(home.backups)) == [foreign.parent.name, names[-1]]


def test_removal_invalidates_two_cache_rows_and_the_records_of_children(home):
    before = json.loads(home.get_cache_path().read_bytes())

    home.remove("outer")

    del before["record"]["rows"]["subagentCatalog"], before["record"]["rows"]["agentTeam"]
    assert json.loads(home.get_cache_path().read_bytes()) == before
    assert not any(home.get_cache_path(label).exists() for label in ("outer", "inner", "innermost"))


def test_nested_subagent_is_resolved_from_the_root_and_removed_with_its_descendants(home, host_loader):
    lead = home.get_log_path().read_bytes()

    result = home.remove("inner")

    assert home.get_log_path().read_bytes() == lead
    loaded = host_loader.load_all(home)
    assert loaded[home.ids["outer"]]["children"] == []
    for label in ("inner", "innermost"):
        assert home.ids[label] not in loaded
        assert (home.trash / result["entry"] / home.ids[label] / "session.v4.jsonl.zstd").is_file()


def test_multiple_targets_are_removed_together_and_restored_individually(home, host_loader):
    before = home.read_all_lines()

    result = home.remove("peer", "inner", "innermost", "审查代码", "peer")

    assert [agent["id"] for agent in result["agents"]] == [home.ids[key] for key in ("peer", "审查代码", "inner")]
    assert len(os.listdir(home.backups)) == 1
    for target in ("inner", "peer", "审查代码"):
        assert target not in home.list_agents()
        home.run_json("restore", "--session", LEAD, "--target", target)
        assert target in home.list_agents()
        host_loader.load_all(home)
    assert home.read_all_lines() == before
    assert os.listdir(home.trash) == []


def test_one_invalid_target_refuses_the_whole_removal(home):
    home.assert_refused("unknown-target", *make_remove_arguments("peer", "nobody"))
    assert not home.trash.parent.exists()


def test_dry_run_writes_nothing_but_the_summary_cache(home):
    home.run_json("sessions")
    before = sorted(home.root.rglob("*")), home.read_files()

    result = home.run(*make_remove_arguments("mate"), "--dry-run", "--purge")

    assert "Would delete permanently: teammate 'mate'" in result.out
    assert "Would release task-1" in result.out
    assert (sorted(home.root.rglob("*")), home.read_files()) == before


def test_keep_files_leaves_the_directories_and_is_reversible(home):
    before = home.read_all_lines()

    result = home.remove("outer", flags=["--keep-files"])

    assert home.list_session_ids() == sorted(before)
    assert "outer" not in home.list_agents()
    assert os.listdir(home.trash / result["entry"]) == ["manifest.json"]
    home.run_json("restore", result["entry"])
    assert home.read_all_lines() == before


def test_purge_leaves_nothing_of_the_subtree(home, host_loader):
    home.remove("innermost")
    shared = home.remove("inner", "peer")["entry"]

    result = home.remove("outer", flags=["--purge"])

    assert result["entry"] is None
    assert len(result["deleted"]) == 5  # an entry, a directory and a cache record in another, and two backups
    names = " ".join(map(str, home.root.rglob("*")))
    assert not any(home.ids[label] in names for label in ("outer", "inner", "innermost"))
    assert [agent["name"] for agent in home.run_json("restore", shared)["agents"]] == ["peer"]
    assert host_loader.load_all(home)[LEAD]["team"] == ["mate", "peer"]


def test_purge_is_refused_in_a_model_shell(home, monkeypatch):
    monkeypatch.setenv("DSH_SHELL", "1")
    monkeypatch.setenv("DSH_SESSION_ID", LEAD)
    home.remove("peer")

    assert "agent_remove" in home.assert_refused("model-shell", *make_remove_arguments("mate"), "--purge", "--yes")
    home.assert_refused("model-shell", "trash", "--empty", "--yes")


@pytest.mark.parametrize("typed", [" MATE ", "ｍａｔｅ", "\ufeffmate\r\n", "The  Mate"])
def test_target_is_resolved_from_unnormalized_input(home, typed):
    result = home.remove(typed, session=" 7C1D ", flags=["--dry-run"])

    assert result["agents"][0]["id"] == home.ids["mate"]


def test_target_is_resolved_by_id_or_id_prefix(home):
    for user_input in (home.ids["inner"], home.ids["inner"][:8].upper()):
        assert home.remove(user_input, flags=["--dry-run"])["agents"][0]["label"] == "inner"


def test_unknown_target_gets_suggestions(home):
    assert "Did you mean 'mate'" in home.assert_refused("unknown-target", *make_remove_arguments("mtae"))
    entry = home.remove("peer")["entry"]
    assert entry in home.assert_refused("unknown-target", *make_remove_arguments("peer"))


def test_ambiguous_target_lists_the_ids(home):
    home.append(
        "subagent/catalog", {"version": 2, "childId": "x-1", "childCreatedAt": 1, "mode": "external", "label": "inner"}
    )

    message = home.assert_refused("ambiguous-target", *make_remove_arguments("inner"))

    assert "x-1" in message
    assert home.ids["inner"] in message


@pytest.mark.parametrize("target", ["lead", LEAD, "7c1d2e9a"])
def test_removing_the_lead_is_refused(home, target):
    home.assert_refused("target-is-lead", *make_remove_arguments(target))


def test_removing_an_inherited_agent_from_a_fork_is_refused(home, host_loader):
    with home.start_host() as host:
        host.resume(LEAD).run_turn(
            live.make_subagent_call("fork", live.make_subagent_call("own"), tool="subagent_fork")
        )
        host.wait_until_idle()
    fork = home.list_agents()["fork"]["id"]
    assert any(home.ids["outer"] in text.decode() for text in home.read_lines(fork))

    assert list(home.list_agents(fork)) == ["own"]
    for target in ("outer", "mate"):
        home.assert_refused("inherited-target", *make_remove_arguments(target, session=fork), "--purge")
    home.remove("fork", flags=["--purge"])
    assert set(home.ids.values()) <= set(host_loader.load_all(home))


def test_user_fork_is_not_a_descendant(home):
    header, *events = home.read_lines("innermost")
    fork = json.loads(header) | {"id": "session-fork", "parentSession": home.ids["inner"]}
    del fork["origin"]
    (home.get_directory(LEAD).parent / "session-fork").mkdir()
    (home.get_directory("session-fork") / "session.v4.jsonl.zstd").write_bytes(
        encode_frame(encode_line(fork)) + encode_frame(b"".join(events))
    )

    home.remove("outer", flags=["--purge"])

    assert "session-fork" in [row["id"] for row in home.run_json("sessions")["sessions"]]


def test_catalog_row_cannot_claim_the_directory_of_an_unrelated_session(home):
    row = {"version": 0, "childId": home.ids["peer"], "childCreatedAt": 1, "mode": "continuable", "label": "claimed"}
    home.append("subagent/catalog", row, "inner")

    home.remove("claimed", session=home.ids["inner"], flags=["--purge"])

    assert home.ids["peer"] in home.list_session_ids()


@pytest.mark.parametrize("target", ["peer", "innermost"])
def test_removal_is_refused_while_a_host_has_the_conversation_open(home, target):
    with home.start_host() as host:
        host.resume(LEAD).probe.memory(LEAD)
        before = home.read_all_lines()
        result = home.run(*make_remove_arguments(target))
        assert (result.status, "does not run the dsh-custodian plugin" in result.err) == (1, True)
        assert home.read_all_lines() == before
        assert host.list_teammate_names() == ["mate", "peer"]
    home.remove(target)


def test_host_cannot_open_a_session_whose_lease_we_hold(home):

    release = leases.try_acquire_lease(str(home.get_directory(LEAD)), str(home.get_directory(LEAD)))
    with home.start_host() as host:
        with pytest.raises(Exception, match="own"):
            host.resume(LEAD)
        release()
        assert host.resume(LEAD).list_teammate_names() == ["mate", "peer"]


def _flip_a_byte(home):
    data = bytearray(home.get_log_path().read_bytes())
    data[-2] ^= 1
    home.get_log_path().write_bytes(data)


DAMAGE = {
    "checksum": _flip_a_byte,
    "one frame": lambda home: home.write([b"".join(home.read_lines())]),
    "blank line": lambda home: home.write([*home.read_lines(), b"\n"]),
    "gap": lambda home: home.write(home.read_lines()[:9] + home.read_lines()[10:]),
    "garbage": lambda home: home.get_log_path().write_bytes(home.get_log_path().read_bytes() + b"garbage"),
    "empty": lambda home: home.get_log_path().write_bytes(b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_corrupt_log_refuses_removal_but_not_session_listing(home, host_loader, damage):
    DAMAGE[damage](home)
    with pytest.raises(live.HostError):
        host_loader.load(home, LEAD)

    assert "doctor" in home.assert_refused("damaged-log", *make_remove_arguments("peer"))
    assert [row["id"] for row in home.run_json("sessions")["sessions"]] == [LEAD]


def test_child_with_a_damaged_log_can_be_removed(home, host_loader):
    home.get_log_path("outer").write_bytes(b"rubbish")

    home.remove("outer")

    assert not {home.ids["outer"], home.ids["innermost"]} & set(host_loader.load_all(home))


def test_removal_is_refused_in_an_older_format(home):
    home.get_log_path().rename(home.get_directory(LEAD) / "session.v3.jsonl.zstd")

    assert "try again while it runs" in home.assert_refused("old-format", *make_remove_arguments("peer"))


def test_removal_is_refused_if_a_newer_generation_exists(home):
    shutil.copy(home.get_log_path(), home.get_directory(LEAD) / "session.v5.jsonl.zstd")

    assert "Upgrade" in home.assert_refused("new-format", *make_remove_arguments("peer"))


@pytest.mark.parametrize("missing", [1, 4, 9])
def test_torn_last_frame_is_recovered_as_in_the_host(home, host_loader, missing):
    home.get_log_path().write_bytes(home.get_log_path().read_bytes()[:-missing])
    loaded = host_loader.load(home, LEAD)

    home.remove("peer")

    assert host_loader.load(home, LEAD)["events"] == loaded["events"]
    with home.start_host() as host:
        assert host.resume(LEAD).list_teammate_names() == ["mate"]


def test_removal_supports_an_uncompressed_log(tmp_path, work_directory):
    patch = "- id: session-persistence-jsonl\n  config: {compression: none, root: %s}\n"
    home = homes.build_home(tmp_path, work_directory, teams=True, patch=patch % json.dumps(str(tmp_path / "sessions")))
    assert home.get_log_path().suffix == ".jsonl"
    with home.get_log_path().open("ab") as log:
        log.write(b'{"type":"turn/st')

    home.remove("mate")

    with home.start_host() as host:
        assert host.resume(LEAD).list_teammate_names() == ["peer"]
    home.run_json("restore", "--session", LEAD, "--target", "mate")
    with home.start_host() as host:
        assert host.resume(LEAD).list_teammate_names() == ["mate", "peer"]
    assert home.run_json("doctor")["findings"] == []


def test_removal_supports_an_external_child_and_a_row_without_a_directory(home, host_loader):
    home.append(
        "subagent/catalog", {"version": 2, "childId": "../x", "childCreatedAt": 1, "mode": "external", "label": "acp"}
    )
    shutil.rmtree(home.get_directory("peer"))
    before = home.read_all_lines()

    entry = home.remove("acp", "peer")["entry"]

    assert not {"../x", home.ids["peer"]} & set(host_loader.load_all(home)[LEAD]["children"])
    home.run_json("restore", entry)
    assert home.read_all_lines() == before


def test_nested_child_without_a_directory_is_found_from_the_root(home, host_loader):
    shutil.rmtree(home.get_directory("helper"))
    row = {"version": 2, "childId": "x", "childCreatedAt": 1, "mode": "external", "label": "acp"}
    home.append("subagent/catalog", row, "peer")
    assert home.list_agents()["helper"]["last_activity"] is None

    home.remove("helper", "acp")

    loaded = host_loader.load_all(home)
    assert loaded[home.ids["mate"]]["children"] == loaded[home.ids["peer"]]["children"] == []


@pytest.mark.host
def test_removal_supports_a_long_project_directory_name(tmp_path):
    home = homes.Sandbox(tmp_path / "home", tmp_path / ("很长的项目名称" * 5))
    live.prepare_profile(home.root, plugin=True)
    with home.start_host() as host:
        host.start(LEAD).run_turn(live.make_teammate_call("a"), live.make_teammate_call("b"))
        host.wait_until_idle()
        assert "Removed" in host.call_tool("agent_remove", target="a")
    home.run_json("uninstall")
    with home.start_host() as host:
        assert host.resume(LEAD).list_teammate_names() == ["b"]
        assert "does not run the dsh-custodian plugin" in home.run(*make_remove_arguments("b")).err

    home.run_json("restore", "--session", LEAD, "--target", "a")
    home.remove("b", flags=["--purge"])

    assert list(home.list_agents()) == ["a"]
    assert home.run_json("doctor")["findings"] == []


def test_removal_supports_a_log_serialized_by_another_tool(home, host_loader):
    header, *events = (json.loads(text) for text in home.read_lines())
    home.write([encode_line(header), *(json.dumps(event, sort_keys=True).encode() + b"\r\n" for event in events)])

    home.remove("mate")

    assert host_loader.load_all(home)[LEAD]["team"] == ["peer"]


def test_removal_finds_a_child_in_another_project(empty_home, tmp_path):
    live.prepare_profile(empty_home.root, teams=False)
    with empty_home.start_host() as host:
        host.start(LEAD).run_turn(rig.format_tool_call("subagent", description="far", prompt="work", cwd=str(tmp_path)))
        host.wait_until_idle()
    before = empty_home.read_files("sessions")

    entry = empty_home.remove("far")["entry"]
    assert empty_home.list_session_ids() == [LEAD]
    empty_home.run_json("restore", entry)

    assert empty_home.read_files("sessions").keys() == before.keys()


def test_removal_supports_a_custom_sessions_root(home, tmp_path):
    shutil.move(home.root / "sessions", tmp_path / "elsewhere")

    entry = home.remove("peer", flags=["--sessions-root", tmp_path / "elsewhere"])["entry"]
    assert not list(tmp_path.glob(f"elsewhere/*/{home.ids['peer']}"))
    home.run_json("restore", entry, "--sessions-root", tmp_path / "elsewhere")

    assert list(tmp_path.glob(f"elsewhere/*/{home.ids['peer']}"))
