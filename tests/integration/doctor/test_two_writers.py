"""Several hosts that wrote to one log."""

import copy
import json
import random

import pytest

from support import any_format
from support.any_format import find_markers

pytestmark = pytest.mark.slow

SEEDS_A_FORMAT = 12


def add_turns(log, name, rng):
    """Some turns, of which the last may be left open."""
    for turn in range(rng.randint(0, 3)):
        rng.choice([log.add_text_turn, log.add_tool_turn])(f"{name}{turn}")
    if rng.random() < 0.3:
        log.begin_turn(f"{name}-open").call()


def interleave_lines(ours, theirs, rng):
    longest_batch = rng.choice([1, 3, 12, 40])
    waiting, rows = [list(ours), list(theirs)], []
    while waiting := [rest for rest in waiting if rest]:
        rest = rng.choice(waiting)
        size = rng.randint(1, longest_batch)
        rows += rest[:size]
        del rest[:size]
    return rows


def write_with_two_writers(home, work_directory, version, seed):
    rng = random.Random(f"{version} {seed}")
    log = any_format.Log(home.root, f"random-{version}-{seed}", version, cwd=work_directory).add_tool_turn("one")
    is_in_a_call = rng.random() < 0.5
    if is_in_a_call:
        log.begin_turn("shared").call()
    shared, other = log.rows, log.copy_writer()
    log.rows, other.rows = [], []
    if is_in_a_call:
        other.recover()
        log.add_result("say-real-result").end_turn()
    else:
        if rng.random() < 0.5:
            other.reopen()
        other.add_text_turn("second")
        log.add_text_turn("first")
    add_turns(log, "ours", rng)
    add_turns(other, "theirs", rng)
    log.rows = shared + interleave_lines(log.rows, other.rows, rng)
    log.save()
    return log


def read_markers(rows):
    return find_markers([row for row in rows if row["type"] in ("user/message", "tool/result")])


@pytest.mark.parametrize("version", range(5))
def test_any_interleaving_is_repaired_and_loses_nothing(repair_host, empty_home, work_directory, version):
    logs = [write_with_two_writers(empty_home, work_directory, version, seed) for seed in range(SEEDS_A_FORMAT)]

    result = empty_home.run_json("doctor", "--fix", "--yes")

    assert len(result["mended"]) == len(logs)
    repair_host.import_sessions(empty_home)
    for log in logs:
        assert read_markers(any_format.read_log(log.path)[1]) == read_markers(log.rows)
        repair_host.host.probe.load(log.id)
    for log in logs[:2]:
        assert repair_host.resume_and_collect_markers(log.id) >= read_markers(log.rows)


def repair_and_resume(repair_host, log):
    log.save()
    repair_host.assert_load_fails(log.id)
    (repaired,) = repair_host.home.run_json("doctor", "--session", log.id, "--fix", "--yes")["mended"]
    assert repair_host.resume_and_collect_markers(log.id) >= read_markers(log.rows) - {"say-summary"}
    return repaired


def test_log_of_three_writers_is_repaired(repair_host, conversation):
    log = conversation(home=repair_host.home)
    second = log.copy_writer().reopen().begin_turn("second").call()
    third = second.copy_writer().recover()
    log.add_tool_turn("first")
    third.add_tool_turn("third")
    second.add_result("say-second-result").end_turn()
    log.add_text_turn("first-again")

    repair_and_resume(repair_host, log)


def test_turn_continued_by_both_writers_is_repaired(repair_host, conversation):
    log = conversation(home=repair_host.home).begin_turn("shared")
    other = log.copy_writer()
    log.call().add_result("say-ours").end_turn().add_text_turn("ours-too")
    other.call().add_result("say-theirs").end_turn()

    repair_and_resume(repair_host, log)


def test_inbox_message_consumed_by_both_writers_is_repaired(repair_host, conversation):
    log = conversation(home=repair_host.home)
    before = copy.copy(log)
    log.begin_turn("waiting")
    turn = log.rows[before.seq + 1 :]
    log.end_turn()
    other = before
    other.seq, other.turn, other.step = other.seq + 1, log.turn, 1
    other.reopen()
    for row in turn[:4]:
        other.add(row["type"], row["data"], **{key: row[key] for key in row.keys() & {"surfaceOp"}})
    other.end_turn().add_tool_turn("theirs")

    repair_and_resume(repair_host, log)


def test_conflicting_changes_are_kept_but_disabled(repair_host, conversation):
    log = conversation(home=repair_host.home)
    other = log.copy_writer().reopen()
    for writer, name in ((log, "ours"), (other, "theirs")):
        task = {"id": "task-1", "revision": 1, "subject": name, "description": "d", "status": "pending"}
        task |= {"blockedBy": [], "writeScopes": []}
        writer.begin_turn(name).add("team/task", {"version": 2, "teamId": log.id, "task": task})
        writer.end_turn()
    surface = [row["seq"] for row in log.rows if row.get("surfaceOp") and row["type"] != "system/message"]
    replaced = [seq for seq in surface if seq < log.find_last_event("session/end-seed")["seq"]] + surface[-2:]
    summary = any_format.make_message("user", any_format.make_text_blocks("say-summary"), {"kind": "user"})
    operation = {"op": "replace", "startSeq": replaced[0], "endSeq": replaced[-1]}
    other.add("user/message", summary, sourceEventSeqs=replaced, surfaceOp=operation)
    other.add_text_turn("after")

    repaired = repair_and_resume(repair_host, log)

    assert "(2 events), stay in the log" in repaired["fix"]
    assert "ours" in repair_host.host.call_tool("team_task_list")
    assert b'"subject":"theirs"' in b"".join(repair_host.home.read_lines(log.id))


def test_agent_in_the_trash_is_restored_after_its_record_was_renumbered(empty_home, host_loader, conversation):
    log = conversation()
    stale = log.copy_writer()
    late = log.reopen().spawn_child("late")
    log.save()
    entry = empty_home.remove("late", session=log.id)["entry"]
    stale.rows = []
    stale.add_tool_turn("three").add_tool_turn("four")
    with log.path.open("ab") as file:
        file.write(any_format.encode_rows(stale.rows))

    empty_home.run_json("doctor", "--fix", "--yes")
    empty_home.run_json("restore", entry)

    assert host_loader.load(empty_home, log.id)["children"] == [log.child_log.id, late.id]


def test_projections_with_old_sequence_numbers_are_invalidated(home):
    """A resume starts from the cached state, such as the inbox and the number of the next turn."""
    title = json.loads(home.get_cache_path().read_bytes())["record"]["rows"]["title"]
    home.write(home.read_lines() + home.read_lines()[-2:])

    home.run_json("doctor", "--fix", "--yes")

    assert json.loads(home.get_cache_path().read_bytes())["record"]["rows"] == {"title": title}
