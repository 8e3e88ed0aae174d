import os
import time

import pytest

from support import live
from support.homes import LEAD, encode_line

DAY = 86400


def backdate_logs(home, label, days):
    timestamp = int((time.time() - days * DAY) * 1000)
    home.write(
        [home.read_lines(label)[0], *(encode_line(event | {"time": timestamp}) for event in home.read_events(label))],
        label,
    )


def list_pruned(home, *flags):
    result = home.run_json("prune", "--dry-run", *flags)
    agents = [agent for removal in result["removals"] for agent in removal["agents"]]
    return sorted(
        agent["label"] if live.is_automatic_name(agent["name"]) else agent["name"] or agent["label"] for agent in agents
    )


def test_prune_selects_only_subagents_idle_for_a_week_by_default(home):
    assert list_pruned(home) == []
    for label in ("peer", "审查代码", "outer", "innermost"):
        backdate_logs(home, label, 8)

    # `outer` stays, because `inner` below it was active today.
    assert list_pruned(home) == ["innermost", "审查代码"]
    assert list_pruned(home, "--teammates") == ["innermost", "peer", "审查代码"]
    assert list_pruned(home, "--older-than", "2 weeks") == []


def test_keep_option_excludes_the_newest_agents_and_their_ancestors(home):
    for days, label in enumerate(("innermost", "审查代码", "helper", "inner", "outer"), 1):
        backdate_logs(home, label, days)

    assert list_pruned(home, "--older-than", "12h", "--keep", "1") == ["helper", "审查代码"]
    assert list_pruned(home, "--older-than", "12h", "--keep", "4") == ["helper"]


def test_label_option_selects_agents_by_glob(home):
    assert list_pruned(home, "--older-than", "0", "--label", " INNER* ") == ["inner"]
    assert list_pruned(home, "--older-than", "0", "--label", "审查*") == ["审查代码"]


def test_prune_excludes_agents_with_an_active_task_an_unread_message_or_an_unreadable_log(home):
    message = {"content": [{"type": "text", "text": "later"}], "source": {"kind": "user"}, "role": "user", "id": "m"}
    home.append("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [message]}, "innermost")
    home.get_log_path("审查代码").write_bytes(b"rubbish")

    assert list_pruned(home, "--older-than", "0", "--teammates") == ["helper", "peer"]


def test_prune_without_a_terminal_requires_yes(home):
    before = home.read_files()

    result = home.run("prune", "--older-than", "0")

    assert (result.status, "Would move 5 agents" in result.out, "--yes" in result.err) == (1, True, True)
    assert home.read_files() == before


def test_one_restore_undoes_a_run_and_an_open_conversation_is_skipped(home, host_loader):
    with home.start_host() as host:
        host.start("session-second").run_turn(live.make_subagent_call("job"))
        host.wait_until_idle()
    with home.start_host() as host:
        host.start("session-open").run_turn(live.make_subagent_call("spared"))
        host.wait_until_idle()
        host.probe.memory("session-open")
        before = home.read_all_lines()

        result = home.run_json("prune", "--older-than", "0", "--yes", status=1)

        assert [(skip["session"], skip["code"]) for skip in result["skipped"]] == [("session-open", "session-open")]
        assert [removal["session"] for removal in result["removals"]] == [LEAD, "session-second"]
        assert len(host_loader.load_all(home)) == len(before) - 6
        assert len(os.listdir(home.backups)) == 2
        home.run_json("restore", result["batch"])
        assert home.read_all_lines() == before


@pytest.mark.parametrize(
    ("typed", "expected_error"), [("7", "unit"), ("3m", "minutes or months"), ("soon", "not an age")]
)
def test_ambiguous_age_is_a_usage_error(home, typed, expected_error):
    result = home.run("prune", "--older-than", typed)

    assert (result.status, expected_error in result.err) == (2, True)


def test_prune_ignores_an_old_file_time_and_reports_the_excluded_agents(home):
    old_timestamp = time.time() - 30 * DAY
    os.utime(home.get_log_path("审查代码"), (old_timestamp, old_timestamp))

    result = home.run("prune", "--yes")

    assert "No finished agent matches the rule.\nIt leaves out 5 active too recently, 2 teammates." in result.out
