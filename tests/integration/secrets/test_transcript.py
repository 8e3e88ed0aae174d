"""`show --transcript` prints a conversation as Markdown, in whatever state its log is."""

import pytest

from support import any_format
from support.homes import split_frames


def read_transcript(home, *arguments):
    result = home.run("show", *arguments, "--transcript")
    assert result.status == 0, result
    return result.out


@pytest.mark.parametrize("version", range(5))
def test_transcript_has_every_message_once_and_in_order(sandbox, version):
    any_format.make_conversation(sandbox.root, "one", version).save()

    lines = read_transcript(sandbox, "session-one").splitlines()

    expected = ["> say-one", "### Tool call: bash", "say-one-result", "> ok", "> say-spawn-helper"]
    assert [line for line in lines if line in expected] == [*expected, "> ok", "> ok"]
    assert lines[0] == "# about two"
    assert "> say-child" in read_transcript(sandbox, "session-one", "--target", "helper")


def test_transcript_of_a_corrupt_log_in_the_trash_has_what_follows_the_corruption(sandbox):
    log = any_format.Log(sandbox.root, "one").add_text_turn("before").add_text_turn("after")
    log.save()
    frames = split_frames(log.path.read_bytes())
    log.path.write_bytes(b"".join([*frames[:3], b"garbage", *frames[2:]]))
    sandbox.run_json("delete", log.id)

    transcript = read_transcript(sandbox, log.id)

    assert (transcript.count("> say-before"), transcript.count("> say-after")) == (1, 1)
    assert "damaged" in transcript
    assert sandbox.run_json("show", log.id, "--transcript")["complete"] is False


def test_text_cannot_leave_its_block_or_control_the_terminal(sandbox, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "zh")
    any_format.Log(sandbox.root, "one").begin_turn("<b>\n## forged\x1b[2J").call().add_result(
        "```\n\tx\ud800"
    ).end_turn().save()

    transcript = read_transcript(sandbox, "session-one")

    assert transcript.startswith("# about \\<b\\>")
    assert "\n> ## forged\\x1b[2J\n" in transcript
    assert "### 工具结果\n\n````\n```\n\tx\\ud800\n````\n" in transcript
