"""`search` finds a text in every place and representation, and says what it could not read."""

import json

import pytest

from support import any_format, small_homes, traces
from support.homes import encode_frame, split_frames
from support.secrets import SECRET, add_secret_turn, has_fragment, run_with_stdin


def list_places(home, text=SECRET):
    return {(match["area"], match["session"]) for match in home.run_json("search", text)["matches"]}


@pytest.mark.parametrize("version", range(5))
@pytest.mark.parametrize("text", [SECRET, '我的"密钥"是\\甲乙丙丁'])
def test_text_is_found_in_each_kind_of_event(sandbox, version, text):
    add_secret_turn(any_format.Log(sandbox.root, "one", version), text).save()
    any_format.Log(sandbox.root, "other", version).add_tool_turn("other").save()

    (match,) = sandbox.run_json("search", text)["matches"]

    assert (match["conversation"], match["area"]) == ("session-one", "log")
    assert set(match["kinds"]) == {"prompt", "title", "tool-call", "tool-output", "answer"}


def test_text_that_remains_only_in_deltas_is_found(sandbox):
    log = any_format.Log(sandbox.root, "one", 0).begin_turn("ask")
    log.add_answer({"type": "text", "text": SECRET})
    log.rows = json.loads(json.dumps(log.rows).replace(SECRET, "edited with sed"))
    log.save()

    (match,) = sandbox.run_json("search", SECRET)["matches"]

    assert (match["count"], match["kinds"]) == (1, ["answer"])


def test_text_is_found_outside_the_logs(sandbox):
    session_id = any_format.Log(sandbox.root, "one").add_text_turn("one").save()
    spill = traces.get_spill_directory(session_id)
    spill.mkdir(parents=True)
    (spill / "mention.txt").write_bytes(f'"x{SECRET[:9]}"\n"{SECRET[9:]}"\n'.encode())
    upload = sandbox.root / "attachments" / "v1" / "file-objects" / "ab" / ("ab" * 32)
    upload.parent.mkdir(parents=True)
    upload.write_bytes(f"KEY={SECRET}".encode("utf-16"))
    small_homes.write_reminders(sandbox, SECRET)
    sandbox.get_cache_path(session_id).parent.mkdir(parents=True)
    sandbox.get_cache_path(session_id).write_text(json.dumps({"record": {"rows": {"goal": {"val": SECRET}}}}))

    expected = {("temporary-output", session_id), ("upload", None), ("reminder", None), ("cache", session_id)}
    assert list_places(sandbox) == expected


def test_text_after_a_corrupt_frame_is_found_and_the_log_is_named(sandbox):
    log = add_secret_turn(any_format.Log(sandbox.root, "one").add_text_turn("one"))
    log.save()
    frames = split_frames(log.path.read_bytes())
    log.path.write_bytes(b"".join([*frames[:2], b"garbage", *frames[2:]]))

    result = sandbox.run_json("search", SECRET)

    assert [match["session"] for match in result["matches"]] == [log.id]
    assert result["unread"] == [str(log.path)]
    assert str(log.path) in sandbox.run("search", "absent text").err


def test_log_that_expands_without_bound_is_named(sandbox):
    log = any_format.Log(sandbox.root, "one")
    log.save()
    log.path.write_bytes(log.path.read_bytes() + encode_frame(b"\n" * 50_000_000))

    assert sandbox.run_json("search", SECRET)["unread"] == [str(log.path)]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_output_does_not_repeat_the_text_of_a_title(sandbox, monkeypatch, language):
    monkeypatch.setenv("LANGUAGE", language)
    add_secret_turn(any_format.Log(sandbox.root, "one")).save()

    for flags in ([], ["--json"]):
        result = run_with_stdin(sandbox, f"\ufeff {SECRET}\r\n".encode(), "search", *flags)

        assert "about ********" in result.out
        assert not has_fragment(result.out + result.err)


@pytest.mark.parametrize("data", [b" \n", b"x" * 9000, SECRET.encode("utf-16")], ids=["blank", "long", "utf-16"])
def test_unusable_input_is_refused(sandbox, data):
    assert json.loads(run_with_stdin(sandbox, data, "search", "--json").err)["error"]["code"] == "bad-request"
