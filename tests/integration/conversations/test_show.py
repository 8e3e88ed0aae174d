import json

import pytest

from support import any_format, rig
from support.homes import LEAD, encode_line
from support.small_homes import make_conversations_home


def test_show_summarizes_a_conversation_and_its_agents(home):
    shown = home.run_json("show", LEAD)
    assert shown["prompt"].startswith(("CALL spawn_teammate", "CALL subagent"))
    assert (shown["answer"], shown["outcome"], shown["cwd"]) == ("ok", "completed", str(home.work_directory))
    assert shown["tasks"] == [{"id": "task-1", "subject": "Relax the slab", "status": "in_progress"}]
    assert shown["size"] == home.run_json("sessions")["sessions"][0]["size"]

    mate = home.run_json("show", LEAD, "--target", " MATE")
    assert (mate["id"], mate["name"], mate["descendants"]) == (home.ids["mate"], "mate", 1)
    assert mate["tasks"] == shown["tasks"]
    assert mate["size"] == home.list_agents()["mate"]["size"]
    assert home.run_json("show", home.ids["mate"]) == mate
    assert home.run_json("show", LEAD, "--target", "peer")["tasks"] == []
    assert home.run_json("show", "--session", LEAD, "--target", "innermost")["prompt"] == "work"
    home.assert_refused("unknown-target", "show", LEAD, "--target", "nobody")
    home.assert_refused("unknown-target", "show", home.ids["mate"], "--target", "peer")


def test_show_omits_text_that_the_host_adds_to_a_prompt(solo_home):
    guidance = b"Your final answer is delivered" if rig.has_team_mode() else b"Your parent agent id"
    assert guidance in b"".join(solo_home.read_lines("innermost"))
    assert solo_home.run_json("show", LEAD, "--target", "innermost")["prompt"] == "work"


def test_show_gives_the_same_summary_for_a_trashed_session(home):
    inner = home.run_json("show", LEAD, "--target", "inner")
    removal = home.remove("outer")["entry"]
    assert home.run_json("show", LEAD, "--target", "inner") == inner | {"entry": removal}
    assert home.run_json("show", home.ids["inner"]) == inner | {"entry": removal}

    lead, mate = home.run_json("show", LEAD), home.run_json("show", LEAD, "--target", "mate")
    entry = home.run_json("delete", LEAD)["deleted"][0]["entry"]
    assert home.run_json("show", "7c1d") == lead | {"entry": entry}
    assert home.run_json("show", lead["title"]) == lead | {"entry": entry}
    assert home.run_json("show", LEAD, "--target", "mate") == mate | {"entry": entry}
    assert home.run_json("show", LEAD, "--target", "inner") == inner | {"entry": removal}


@pytest.mark.parametrize("version", range(5))
def test_show_supports_every_log_format(tmp_path, version):
    home = make_conversations_home(tmp_path, other=0)
    any_format.make_conversation(home.root, "old", version).save()
    shown = home.run_json("show", "old")
    assert (shown["prompt"], shown["title"], shown["outcome"], shown["turns"]) == (
        "say-one",
        "about two",
        "completed",
        3,
    )
    assert shown["answer"]
    assert home.run_json("show", "About Two" if version < 4 else "old") == shown
    assert home.run_json("show", "old", "--target", "helper")["prompt"] == "say-child"


def test_show_reports_outcomes_and_the_last_answer_before_tool_calls(tmp_path):
    home = make_conversations_home(tmp_path, other=0)
    log = any_format.Log(home.root, "one").begin_turn("it")
    log.add_answer({"type": "text", "text": "第一行\n\x1b[31msecond"})
    log.call().save()
    shown = home.run_json("show", "one")
    assert (shown["outcome"], shown["answer"]) == ("interrupted", "第一行\n\x1b[31msecond")
    printed = home.run("show", "one").out
    assert "第一行\n" in printed
    assert "\x1b" not in printed

    log.add("working-directory/change", {"cwd": "/elsewhere"})
    log.add("todo/write", {"todos": [{"content": "Write it", "status": "pending"}]})
    log.add("turn/end", {"turn": 1, "reason": {"kind": "error", "error": {"message": "out of credit"}}})
    log.save()
    shown = home.run_json("show", "one")
    assert (shown["outcome"], shown["outcome_text"], shown["cwd"]) == ("failed", "failed: out of credit", "/elsewhere")
    assert shown["tasks"] == [{"id": None, "subject": "Write it", "status": "pending"}]


def test_show_supports_a_reserialized_or_corrupt_log(home):
    shown = home.run_json("show", LEAD)
    header, *lines = home.read_lines()
    home.write([header, *(encode_line(dict(reversed(json.loads(text).items()))) for text in lines), b"not JSON\n"])
    again = home.run_json("show", LEAD)
    assert [again[key] for key in ("prompt", "answer", "tasks")] == [
        shown[key] for key in ("prompt", "answer", "tasks")
    ]

    home.get_log_path().write_bytes(b"garbage" * 20)
    corrupted = home.run_json("show", LEAD)
    assert corrupted["outcome"] == "unknown"
    assert "damaged" in corrupted["problem"]
