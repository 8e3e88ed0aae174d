"""The real host rejects the conversation, and after the repair the model receives all of it."""

import pytest

from support import any_format, damage
from support.any_format import encode_rows, find_markers
from support.homes import split_frames


def write_closers_before_result(log, home):
    log.begin_turn("three").call().copy_writer().recover()
    log.add_result("say-real-result").end_turn().add_tool_turn("four").save()


def write_result_before_closers(log, home):
    late = log.begin_turn("three").call().copy_writer()
    log.add_result("say-real-result").end_turn()
    late.recover()
    log.add_tool_turn("four").save()


def write_marker_with_duplicate_seq(log, home):
    log.copy_writer().reopen()
    log.add_tool_turn("three").save()


def write_two_completed_branches(log, home):
    other = log.copy_writer().reopen().add_tool_turn("other-a")
    log.add_tool_turn("three").add_tool_turn("four")
    other.add_text_turn("other-b")
    log.save()


def write_branch_that_ends_in_a_call(log, home):
    other = log.begin_turn("three").call().copy_writer().recover().add_tool_turn("other")
    log.add_result("say-real-result").call()
    other.add_text_turn("other-b")
    log.save()


def write_single_frame(log, home):
    log.save()
    log.path.write_bytes(encode_rows([log.header, *log.rows]))


def write_batch_twice(log, home):
    log.rows[12:12] = log.rows[8:12]
    log.save()


def append_zeros(log, home):
    log.save()
    log.path.write_bytes(log.path.read_bytes() + bytes(4096))


def zero_tail_from_mid_frame(log, home):
    log.save()
    log.path.write_bytes(log.path.read_bytes() + encode_rows([log.rows[-1] | {"seq": log.seq}])[:20] + bytes(4096))


def corrupt_checksum_after_backup(log, home):
    log.save()
    damage.back_up_log(home, log.path)
    log.add_tool_turn("after-the-backup").save()
    damage.flip_byte(log.path, 2, 40)


def zero_frames_after_backup(log, home):
    log.save()
    damage.back_up_log(home, log.path)
    frames = split_frames(log.path.read_bytes())
    frames[2:4] = [bytes(len(frames[2]) + len(frames[3]))]
    log.path.write_bytes(b"".join(frames))


def add_plugin_event(log, home):
    log.begin_turn("three").add("meter/tick", {"amount": 1})
    log.end_turn().add_tool_turn("four").save()


def take_message_from_empty_inbox(log, home):
    log.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []})
    log.add_tool_turn("three").save()


def add_extra_field(log, home):
    log.rows[0]["data"]["origin"] = "default"
    log.save()


def add_custom_source(log, home):
    log.add_text_turn("injected", {"kind": "tool-menu", "form": "catalog", "entries": ["a"]}).add_tool_turn(
        "three"
    ).save()


def combine_corruptions(log, home):
    log.rows[0]["data"]["origin"] = "default"
    log.add("meter/tick", {"amount": 1})
    write_two_completed_branches(log, home)
    log.path.write_bytes(encode_rows([log.header, *log.rows]) + bytes(512))


CASES = [
    *((write_closers_before_result, version) for version in (0, 3, 4)),
    (write_result_before_closers, 4),
    (write_marker_with_duplicate_seq, 4),
    *((write_two_completed_branches, version) for version in range(5)),
    *((write_branch_that_ends_in_a_call, version) for version in (0, 3, 4)),
    *((write_single_frame, version) for version in (0, 3)),
    (write_batch_twice, 0),
    *((append_zeros, version) for version in (0, 4)),
    (zero_tail_from_mid_frame, 4),
    *((corrupt_checksum_after_backup, version) for version in (0, 4)),
    (zero_frames_after_backup, 4),
    *((add_plugin_event, version) for version in (0, 3)),
    (take_message_from_empty_inbox, 4),
    (add_extra_field, 0),
    (add_custom_source, 0),
    (combine_corruptions, 0),
]


@pytest.mark.parametrize(("corrupt", "version"), CASES)
def test_log_is_repaired_offline(repair_host, empty_home, conversation, corrupt, version):
    log = conversation(version)
    corrupt(log, empty_home)
    damaged = empty_home.read_files("sessions")
    repair_host.import_sessions(empty_home)
    repair_host.assert_load_fails(log.id)
    (found,) = empty_home.run_json("doctor", status=3)["findings"]
    assert (found["kind"], found["session"], found["salvage"]) == ("unloadable-log", log.id, None)

    result = empty_home.run_json("doctor", "--fix", "--yes")

    assert [repaired["key"] for repaired in result["mended"]] == [found["key"]]
    repair_host.import_sessions(empty_home)
    assert repair_host.resume_and_collect_markers(log.id) >= read_markers(log)
    empty_home.run_json("restore", result["batch"])
    assert empty_home.read_files("sessions") == damaged


def read_markers(log):
    return find_markers([row for row in log.rows if row["type"] in ("user/message", "tool/result")])


def test_dropping_closers_changes_no_other_event(empty_home, conversation):
    log = conversation().begin_turn("three").call()
    shared = len(log.rows)
    closers_then = log.copy_writer().recover()
    closers = closers_then.seq - log.seq
    log.add_result("say-real-result").end_turn().save()
    lines = empty_home.read_lines(log.id)

    empty_home.run_json("doctor", "--fix", "--yes")

    assert empty_home.read_lines(log.id) == lines[: shared + 1] + lines[shared + 1 + closers :]


def test_event_with_a_host_prefix_requires_host_validation(repair_host, empty_home, conversation):
    log = conversation()
    log.add("session/bookmarked", {})
    log.add_tool_turn("three").save()
    repair_host.import_sessions(empty_home)
    repair_host.assert_load_fails(log.id)

    (found,) = empty_home.run_json("doctor", "--fix", "--salvage", "--yes", status=3)["findings"]
    assert "Start DeepSeek Harness" in found["cause"]

    repair_host.home.run_json("doctor", "--session", log.id, "--fix", "--yes")
    assert repair_host.resume_and_collect_markers(log.id) >= read_markers(log)


def test_children_are_repaired_before_their_parents(repair_host, work_directory):
    log = any_format.Log(repair_host.home.root, "old-family", 0, cwd=work_directory).add_tool_turn("one")
    child = log.spawn_child("helper", descriptor=2)
    child.find_last_event("subagent/descriptor")["data"]["note"] = "hosts from 0.2.2 on reject only this"
    child.save()
    add_extra_field(log, repair_host.home)
    repair_host.assert_load_fails(child.id)

    result = repair_host.home.run_json("doctor", "--session", log.id, "--fix", "--yes")

    assert [(found["session"], found["agent"]) for found in result["mended"]] == [(child.id, "helper"), (log.id, "")]
    assert "all is well" in result["summary"]
    assert repair_host.resume_and_collect_markers(log.id) >= read_markers(log)
    assert list(repair_host.home.list_agents(log.id)) == ["helper"]


def test_backup_from_before_a_removal_does_not_bring_the_agent_back(empty_home, conversation):
    log = conversation()
    log.save()
    empty_home.remove("helper", session=log.id)
    frames = split_frames(log.path.read_bytes())
    damage.flip_byte(log.path, log.rows.index(log.find_last_event("subagent/catalog")) // 4 + 1, 40)
    assert len(frames) == len(log.rows[::4]) + 1

    (found,) = empty_home.run_json("doctor", "--fix", "--yes", status=3)["findings"]

    assert (found["kind"], found["fix"]) == ("damaged-log", None)


def test_uncompressed_log_stays_uncompressed(empty_home, conversation):
    log = conversation()
    write_two_completed_branches(log, empty_home)
    for session in empty_home.list_session_ids():
        compressed = empty_home.get_log_path(session)
        compressed.with_suffix("").write_bytes(b"".join(empty_home.read_lines(session)))
        compressed.unlink()

    empty_home.run_json("doctor", "--fix", "--yes")

    events = empty_home.read_events(log.id)
    assert empty_home.get_log_path(log.id).suffix == ".jsonl"
    assert [event["seq"] for event in events] == list(range(len(events)))
    assert find_markers(events) == find_markers(log.rows)
