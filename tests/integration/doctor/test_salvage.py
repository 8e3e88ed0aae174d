"""The repairs that lose events."""

import random

import pytest

from support import any_format, damage


def find_frame_index(log, word):
    """The number of the frame that holds the `user/message` with this word."""
    row = next(
        row for row in log.rows if row["type"] == "user/message" and f"say-{word}" in any_format.find_markers(row)
    )
    return log.rows.index(row) // 4 + 1


def run_salvage(home, *flags):
    return home.run_json("doctor", "--fix", "--salvage", "--yes", *flags)


@pytest.mark.parametrize("version", [0, 4])
def test_turns_on_both_sides_of_a_corrupt_frame_are_kept_and_the_loss_is_said_first(
    repair_host, empty_home, conversation, version
):
    log = conversation(version).add_tool_turn("four").add_tool_turn("five")
    log.save()
    damage.flip_byte(log.path, find_frame_index(log, "four"), 40)
    damaged = empty_home.read_files("sessions")
    repair_host.import_sessions(empty_home)
    repair_host.assert_load_fails(log.id)

    (found,) = empty_home.run_json("doctor", "--fix", "--yes", status=3)["findings"]
    assert (found["fix"], found["lost_turns"]) == (None, 1)
    assert found["salvage"].startswith("This loses 1 turn")
    assert empty_home.read_files("sessions") == damaged

    batch = run_salvage(empty_home)["batch"]

    repair_host.import_sessions(empty_home)
    assert repair_host.resume_and_collect_markers(log.id) >= {
        "say-one",
        "say-one-result",
        "say-two",
        "say-five",
        "say-five-result",
    }
    empty_home.run_json("restore", batch)
    assert empty_home.read_files("sessions") == damaged


@pytest.mark.parametrize(("missing_in", "lost"), [("one", 0), ("five", 1)])
def test_gap_is_filled_from_a_backup_that_has_it(repair_host, empty_home, conversation, missing_in, lost):
    log = conversation()
    log.save()
    damage.back_up_log(empty_home, log.path)
    log.add_tool_turn("four").add_tool_turn("five")
    del log.rows[find_frame_index(log, missing_in) * 4]
    log.save()

    (repaired,) = run_salvage(empty_home)["mended"]

    assert repaired["lost_turns"] == lost
    assert ("backup" in repaired["salvage"]) == (missing_in == "one")
    repair_host.import_sessions(empty_home)
    assert repair_host.resume_and_collect_markers(log.id) >= {
        "say-one",
        "say-two",
        "say-four-result",
        "say-five-result",
    }


@pytest.mark.parametrize("version", [0, 2, 3, 4])
def test_lost_turn_count_is_never_too_low_and_every_other_turn_is_kept(
    empty_home, host_loader, work_directory, version
):
    rng, cases = random.Random(version), {}
    for index in range(15):
        log, turn_ranges = any_format.Log(empty_home.root, f"gap-{index}", version, cwd=work_directory), {}
        for turn in range(6):
            start = len(log.rows) + 1  # after the event that queues the prompt
            log.add_tool_turn(f"turn{turn}")
            turn_ranges[turn] = range(start, len(log.rows))
        start = rng.randrange(1, len(log.rows) - 45)
        gap = range(start, start + rng.choice([1, 8, 40]))
        del log.rows[gap.start : gap.stop]
        cases[log.save()] = [turn for turn, rows in turn_ranges.items() if not set(rows) & set(gap)]

    repaired = {found["session"]: found for found in run_salvage(empty_home)["mended"]}

    host_loader.load_all(empty_home)
    for session_id, whole_turns in cases.items():
        assert 6 - len(whole_turns) <= repaired[session_id]["lost_turns"] <= 6 - len(whole_turns) + 1
        expected = {f"say-turn{turn}{suffix}" for turn in whole_turns for suffix in ("", "-result")}
        assert (
            any_format.find_markers([row for row in empty_home.read_events(session_id) if "surfaceOp" in row])
            >= expected
        )


def test_loss_in_an_unreadable_end_is_reported_as_unknown(empty_home, conversation):
    log = conversation()
    log.save()
    hidden_start = len(log.rows)
    log.add_tool_turn("three").add_tool_turn("four")
    with log.path.open("ab") as file:
        file.write(any_format.encode_rows(log.rows[hidden_start:]))
    damage.flip_byte(log.path, -1, 40)

    (found,) = empty_home.run_json("doctor", status=3)["findings"]

    assert found["lost_turns"] is None
    assert "an unknown number" in found["salvage"]


def test_prompt_whose_removal_from_the_inbox_was_lost_does_not_run_again(repair_host, empty_home, conversation):
    log = conversation().add_tool_turn("three")
    removal = log.find_last_event("agent/inbox/spliced")
    log.add_tool_turn("four").rows.remove(removal)
    log.save()

    run_salvage(empty_home)

    repair_host.import_sessions(empty_home)
    repair_host.host.resume(log.id)
    assert repair_host.host.probe.inbox(log.id) == []


def test_valid_older_generation_takes_the_place_of_an_unreadable_log(empty_home, host_loader, work_directory):
    old, current = (any_format.Log(empty_home.root, "generations", version, cwd=work_directory) for version in (3, 4))
    for turn in range(10):
        old.add_text_turn(f"turn{turn}")
        current.add_text_turn(f"turn{turn}")
    old.save()
    current.save()
    current.path.write_bytes(any_format.encode_rows([current.header]) + b"unreadable" * 50)
    damaged = empty_home.read_files("sessions")

    result = run_salvage(empty_home)

    assert "older format, with 10 whole turns" in result["mended"][0]["salvage"]
    assert host_loader.load(empty_home, old.id)["events"] == len(old.rows)
    empty_home.run_json("restore", result["batch"])
    assert empty_home.read_files("sessions") == damaged


def test_salvage_names_the_agents_that_it_unlists_and_they_are_listed_again(empty_home, host_loader, conversation):
    log = conversation().add_tool_turn("three")
    log.rows.remove(log.find_last_event("subagent/catalog"))
    log.save()
    damaged = empty_home.read_files("sessions")

    result = run_salvage(empty_home)

    salvaged, listed = result["mended"]
    assert "no longer lists 1 agent: helper" in salvaged["salvage"]
    assert (salvaged["subjects"], listed["kind"], listed["subjects"]) == (
        [log.child_log.id],
        "missing-row",
        [log.child_log.id],
    )
    assert host_loader.load_all(empty_home)[log.id]["children"] == [log.child_log.id]
    assert list(empty_home.list_agents(log.id)) == ["helper"]
    empty_home.run_json("restore", result["batch"])
    assert empty_home.read_files("sessions") == damaged


def add_event_that_only_the_host_rejects(log):
    """Our rules for format 0 do not check the date of a reminder."""
    timer = {"id": "t", "kind": "at", "prompt": "p", "scheduledAt": "tomorrow"}
    log.add("schedule/change", {"version": 1, "operation": "create", "schedule": timer})


def test_host_validation_locates_an_event_that_offline_rules_accept(repair_host, empty_home, conversation):
    log = conversation(0).add_tool_turn("four").begin_turn("five")
    add_event_that_only_the_host_rejects(log)
    log.end_turn().save()
    repair_host.import_sessions(empty_home)
    repair_host.assert_load_fails(log.id)
    offline = empty_home.run_json("doctor")
    assert (offline["findings"], offline["unverified"]) == ([], 2)
    assert "all is well" not in offline["summary"]

    (found,) = repair_host.home.run_json("doctor", "--session", log.id, status=3)["findings"]
    assert "scheduledAt" in found["cause"]
    assert found["lost_turns"] == 1
    run_salvage(repair_host.home, "--session", log.id)

    assert repair_host.resume_and_collect_markers(log.id) >= {"say-one", "say-four-result", "say-five"}


def test_repair_that_the_host_would_reject_is_not_made(repair_host, conversation):
    log = conversation(0, home=repair_host.home)
    add_event_that_only_the_host_rejects(log)
    log.save()
    damaged = any_format.encode_rows([log.header, *log.rows])
    log.path.write_bytes(damaged)

    (found,) = repair_host.home.run_json("doctor", "--session", log.id, "--fix", "--yes", status=3)["findings"]

    assert (found["kind"], found["fix"]) == ("damaged-log", None)
    assert log.path.read_bytes() == damaged


def test_corrupt_header_is_restored_from_a_backup(empty_home, conversation):
    log = conversation()
    log.save()
    damage.back_up_log(empty_home, log.path)
    log.add_tool_turn("four").save()
    lines = empty_home.read_lines(log.id)
    damage.flip_byte(log.path, 0, 30)

    empty_home.run_json("doctor", "--fix", "--yes")

    assert empty_home.read_lines(log.id) == lines


def test_missing_log_is_restored_from_a_backup_and_keeps_its_children(empty_home, host_loader, conversation):
    log = conversation()
    log.save()
    damage.back_up_log(empty_home, log.path)
    log.path.unlink()
    (found,) = empty_home.run_json("doctor", "--fix", "--yes", status=3)["findings"]
    assert found["kind"] == "missing-log"

    run_salvage(empty_home)

    assert host_loader.load_all(empty_home)[log.id]["children"] == [log.child_log.id]


def test_salvage_option_requires_the_fix_option(empty_home, conversation):
    conversation().save()

    assert empty_home.run("doctor", "--salvage").status == 2


def test_salvage_from_a_backup_before_a_removal_leaves_the_agent_in_the_trash(empty_home, host_loader, conversation):
    log = conversation()
    log.save()
    entry = empty_home.remove("helper", session=log.id)["entry"]
    damage.flip_byte(log.path, log.rows.index(log.find_last_event("subagent/catalog")) // 4 + 1, 40)
    damaged = empty_home.read_files("sessions")

    result = run_salvage(empty_home)
    assert [found["kind"] for found in result["mended"]] == ["damaged-log", "dangling-row"]
    empty_home.run_json("restore", result["batch"])
    assert empty_home.read_files("sessions") == damaged

    run_salvage(empty_home)
    empty_home.run_json("restore", entry)
    assert host_loader.load_all(empty_home)[log.id]["children"] == [log.child_log.id]


@pytest.mark.parametrize("seed", range(20))
def test_any_corruption_is_reported_and_salvaged_to_what_the_host_loads(empty_home, host_loader, work_directory, seed):
    rng = random.Random(seed)
    log = (
        any_format.Log(empty_home.root, "corrupt", rng.choice([0, 3, 4]), cwd=work_directory)
        .add_tool_turn("one")
        .add_text_turn("two")
    )
    log.save()
    if rng.random() < 0.5:
        damage.back_up_log(empty_home, log.path)
    log.add_tool_turn("three").save()
    lines, data = empty_home.read_lines(log.id), bytearray(log.path.read_bytes())
    start, length = rng.randrange(400, len(data) - 100), rng.choice([1, 30, 900])
    data[start : start + length] = rng.choice([bytes(length), rng.randbytes(length), b""])
    log.path.write_bytes(data)

    repaired = run_salvage(empty_home)["mended"]

    host_loader.load(empty_home, log.id)
    if repaired and repaired[0]["fix"] and not data.endswith(bytes(4)):
        assert empty_home.read_lines(log.id) == lines
