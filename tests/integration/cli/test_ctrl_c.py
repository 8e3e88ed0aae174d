import signal

from dsh_custodian.fs import trees
from support.small_homes import make_conversations_home


def test_ctrl_c_after_a_commit_completes_that_conversation_and_starts_no_other(tmp_path, monkeypatch):
    home = make_conversations_home(tmp_path, a=1, b=2, c=3)
    move = trees.move_path

    def move_and_press_ctrl_c(source, target):
        if source.name == "session-b":
            signal.raise_signal(signal.SIGINT)
        move(source, target)

    monkeypatch.setattr(trees, "move_path", move_and_press_ctrl_c)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner in the background ignores it
    try:
        result = home.run_json("delete", "--older-than", "0", "--yes", status=1)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert [conversation["id"] for conversation in result["deleted"]] == ["session-a", "session-b"]
    assert home.list_session_ids() == ["session-c"]
