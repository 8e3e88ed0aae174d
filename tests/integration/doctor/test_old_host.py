"""Damage to conversations that a released host really wrote in format 3."""

import json

import pytest

from support import any_format, damage, homes, old_host, rig
from support.any_format import find_markers

pytestmark = pytest.mark.slow

MARKERS = {"say-one", "say-result", "say-two", "say-three"}


def repeat_last_turn(path, header, rows):
    start = max(row["seq"] for row in rows if row["type"] == "agent/inbox/spliced" and row["data"]["inserted"])
    other = json.dumps(rows[start:]).replace("say-three", "say-other").replace('"id": "', '"id": "other-')
    any_format.write_log(path.parents[3], header, rows + json.loads(other))
    return MARKERS | {"say-other"}


def write_closers_before_result(path, header, rows):
    call = next(row for row in rows if row["type"] == "tool/call")
    other = any_format.Log(path.parents[3], "other", 3, cwd=header["cwd"])
    other.rows, other.seq, other.turn, other.step = [], call["seq"] + 1, call["data"]["turn"], call["data"]["step"]
    other.call_id, other.call_seq = call["data"]["callId"], call["seq"]
    other.recover()
    any_format.write_log(path.parents[3], header, [*rows[: call["seq"] + 1], *other.rows, *rows[call["seq"] + 1 :]])
    return MARKERS


def write_one_frame_with_plugin_event_and_zeros(path, header, rows):
    event = {"type": "meter/tick", "seq": len(rows), "time": 1, "data": {}}
    path.write_bytes(any_format.encode_rows([header, *rows, event]) + bytes(4096))
    return MARKERS


def corrupt_frame_after_backup(path, header, rows):
    damage.back_up_log(homes.Sandbox(path.parents[3]), path)
    damage.flip_byte(path, 2, 40)
    return MARKERS


def corrupt_last_frame(path, header, rows):
    damage.flip_byte(path, -1, 40)
    return MARKERS - {"say-three"}


CORRUPTIONS = [
    repeat_last_turn,
    write_closers_before_result,
    write_one_frame_with_plugin_event_and_zeros,
    corrupt_frame_after_backup,
    corrupt_last_frame,
]


def get_session_id(corrupt):
    return f"session-real-{corrupt.__name__}"


@pytest.fixture(scope="module")
def written_home(repair_host, tmp_path_factory, work_directory):
    home = homes.Sandbox(tmp_path_factory.mktemp("old-host"), work_directory)
    (work_directory / "note.txt").write_text("say-result")
    prompts = [
        "say-one\n" + rig.format_tool_call("read", file_path=str(work_directory / "note.txt")),
        "say-two",
        "say-three",
    ]
    old_host.write_conversations(
        home.root, work_directory, {get_session_id(corrupt): prompts for corrupt in CORRUPTIONS}
    )
    assert home.run_json("doctor")["findings"] == []
    repair_host.import_sessions(home)


@pytest.mark.usefixtures("written_home")
@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_format_3_log_is_repaired_beside_the_current_host(repair_host, corrupt):
    session = get_session_id(corrupt)
    path = repair_host.home.get_log_path(session)
    header, rows = any_format.read_log(path)
    assert (header["version"], find_markers(rows)) == (3, MARKERS)
    expected = corrupt(path, header, rows)
    repair_host.assert_load_fails(session)
    flags = ["--salvage"] if corrupt is corrupt_last_frame else []

    repair_host.home.run_json("doctor", session, "--fix", "--yes", *flags)

    assert repair_host.resume_and_collect_markers(session) >= expected
