"""Conversations that a released host really wrote in format 3."""

import copy

import pytest

from support import any_format, live, old_host, rig

pytestmark = pytest.mark.slow

DAMAGED = ("plugin-event", "unanswered-call", "one-frame", "second-writer")
SAYINGS = {"say-one", "say-result", "say-two"}


@pytest.fixture(scope="module")
def home(shared_host, tmp_path_factory):
    root = tmp_path_factory.mktemp("old-host")
    # The result comes from a file, because the host's shell needs a sandbox that some machines lack.
    note = shared_host.work_directory / "note.txt"
    note.write_text("say-result")
    prompts = [
        "say-one\n" + rig.format_tool_call("read", file_path=str(note)),
        live.make_subagent_call("helper"),
        "say-two",
    ]
    old_host.write_conversations(
        root, shared_host.work_directory, {f"session-{name}": prompts for name in ("sound", *DAMAGED)}
    )
    (root / "sessions").replace(shared_host.root / "sessions")
    return shared_host


def corrupt_log(home, name):
    path = home.get_log_path(f"session-{name}")
    header, rows = any_format.read_log(path)
    end = {"seq": len(rows), "time": rows[-1]["time"]}
    if name == "plugin-event":
        rows.append({"type": "meter/tick", **end, "data": {}})
    elif name == "unanswered-call":
        # The writer died during a call, and the next one began a turn without closing that one.
        turn = rows[-1]["data"]["turn"] + 1
        answer = copy.deepcopy(next(row for row in rows if row["type"] == "assistant/message"))
        answer["data"] |= {"turn": turn, "step": 1}
        answer["data"]["message"]["id"] = "unanswered"
        answer["data"]["message"]["content"][0]["id"] = "call_unanswered"
        for row in (
            {"type": "turn/start", "data": {"turn": turn}},
            {"type": "step/start", "data": {"turn": turn, "step": 1}},
            answer,
            {"type": "turn/start", "data": {"turn": turn + 1}},
        ):
            rows.append(row | end | {"seq": len(rows)})
    elif name == "second-writer":
        last_turn = max(at for at, row in enumerate(rows) if row["type"] == "turn/start")
        rows.insert(last_turn, {"type": "session/end-seed", **end, "seq": last_turn, "data": {}})
    any_format.write_log(home.root, header, rows)
    if name == "one-frame":
        path.write_bytes(any_format.encode_rows([header, *rows]))


def test_valid_format_3_conversation_is_listed_changed_and_resumed(home):
    session = "session-sound"
    old_log = home.get_log_path(session)
    old_bytes = old_log.read_bytes()
    assert old_log.name == "session.v3.jsonl.zstd"
    assert home.run_json("doctor")["findings"] == []
    helper = home.list_agents(session)["helper"]["id"]

    entry = home.remove("helper", session=session)["entry"]

    assert home.load_children(session) == []
    home.run_json("restore", entry)
    assert home.load_children(session) == [helper]
    assert home.resume_and_collect_markers(session) >= SAYINGS
    assert old_log.read_bytes() == old_bytes


@pytest.mark.parametrize("name", DAMAGED)
def test_rejected_format_3_conversation_resumes_after_the_repair(home, name):
    session = f"session-{name}"
    corrupt_log(home, name)
    with pytest.raises(live.HostError):
        home.load_children(session)

    home.run_json("doctor", "--fix", "--yes", "--session", session)

    home.run_json("upgrade", session)
    assert len(home.load_children(session)) == 1
    assert home.resume_and_collect_markers(session) >= SAYINGS
