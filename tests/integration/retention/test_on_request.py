"""Previewing the rules, running them with `auto-clean`, and showing them in `status`."""

import os

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs.files import try_lock
from dsh_custodian.installer.install import install_plugin
from dsh_custodian.retention.operations import RetentionPreviewRequest, RetentionRunRequest, preview_retention
from dsh_custodian.retention.operations import run_retention as run_operation
from dsh_custodian.transaction.consent import get_keys
from support.aging import DAY, SUBAGENTS, backdate_entry, list_runs, make_context, run_retention, set_sidebar
from support.homes import LEAD

RULES = {"prune_after_days": 7, "delete_archived_after_days": 7}


def save_settings(home, profile, config):
    assert install_plugin(make_context(home).home, [profile])["failed"] == []
    (home.root / "profiles" / profile / "cordis.patch.yml").write_text(f"- id: dsh-custodian\n  config: {config}\n")


def get_previews(home, residents=(), **days):
    context = make_context(home)
    context.host.get_residents = lambda _conversation_id: dict.fromkeys(residents, False)
    return preview_retention.run(context, RetentionPreviewRequest(**days))["rules"]


def test_preview_counts_the_agents_of_a_due_conversation_under_one_rule(home, advance_clock):
    set_sidebar(home, archived=[LEAD])
    run_retention(home)
    advance_clock(8 * DAY)

    assert [rule["count"] for rule in get_previews(home, prune_after_days=7)] == [5, 0, 0]
    assert [rule["count"] for rule in get_previews(home, **RULES)] == [0, 1, 0]
    run_retention(home, prune=7, archived=7)

    assert [(run["subagents"], run["conversations"]) for run in list_runs(home)] == [(0, 1)]


@pytest.mark.parametrize(("archived_ids", "expected_counts"), [([], [5, 0]), ([LEAD], [0, 1])])
def test_preview_names_what_a_restart_makes_due(home, advance_clock, archived_ids, expected_counts):
    set_sidebar(home, archived=archived_ids)
    run_retention(home)
    advance_clock(8 * DAY)

    while_open, after_restart = get_previews(home, [LEAD], **RULES)[:2], get_previews(home, **RULES)[:2]

    assert [rule["count"] for rule in while_open] == [0, 0]
    assert [rule["after_restart"] for rule in while_open] == [rule["effects"] for rule in after_restart]
    assert [rule["count"] for rule in after_restart] == expected_counts
    assert ["restart" in rule["text"].render() for rule in while_open] == list(map(bool, expected_counts))


def test_preview_reports_an_error_only_under_the_rules_that_it_affects(home):
    (home.root / "storages" / "workspace.json").write_text("{")

    previews = get_previews(home, prune_after_days=7, empty_trash_after_days=7)

    assert [rule["failed"] for rule in previews] == [True, False, False]


def test_command_lists_the_saved_rules_targets_and_takes_exactly_those(home, advance_clock):
    save_settings(home, "sdk", "{pruneAfterDays: 7}")
    before = home.read_all_lines()
    advance_clock(8 * DAY)

    plan = home.run_json("auto-clean", "--dry-run")
    assert "Move subagent 'innermost'" in home.run("auto-clean", "--dry-run").out
    assert home.run("auto-clean").status == 1
    assert home.read_all_lines() == before
    result = home.run_json("auto-clean", "--yes")

    assert set(get_keys(plan["effects"])) == {f"move:{id}" for id in before.keys() - set(home.list_session_ids())}
    assert [(run["id"], run["subagents"]) for run in list_runs(home)] == [(result["batch"], 5)]
    assert home.run("auto-clean", "--yes").out == "Automatic clean-up took nothing.\n"
    home.run_json("restore", "--last")
    assert home.run_json("auto-clean", "--yes")["subagents"] == 0
    assert home.read_all_lines() == before


def test_command_applies_given_rules_without_the_plugin_and_spares_a_pinned_conversation(home, advance_clock):
    backdate_entry(home, home.remove("peer")["entry"], 3)
    assert home.run_json("auto-clean", "--empty-trash-after-days", "２", "--yes")["entries"] == 1
    set_sidebar(home, pinned=[LEAD])
    advance_clock(8 * DAY)

    assert home.run_json("auto-clean", "--prune-after-days", "7", "--yes")["subagents"] == 0
    assert os.listdir(home.trash) == []


def test_run_takes_nothing_beyond_its_consent(home, advance_clock):
    entry = home.remove("peer")["entry"]
    backdate_entry(home, entry, 30)
    set_sidebar(home, archived=[LEAD])
    run_retention(home)
    for _ in range(4):
        advance_clock(DAY / 2)
        run_retention(home, trash=999)
    days = {"prune_after_days": 1, "delete_archived_after_days": 1, "empty_trash_after_days": 1}
    assert [rule["count"] for rule in get_previews(home, **days)] == [0, 1, 1]

    request = RetentionRunRequest(**days, agreed=[f"move:{home.ids['审查代码']}"])
    result = run_operation.run(make_context(home), request)

    assert (result["subagents"], result["conversations"], result["entries"], result["skipped"]) == (1, 0, 0, [])
    assert SUBAGENTS & home.list_agents().keys() == {"outer"}


def test_question_names_all_that_emptying_an_entry_destroys(home):
    home.remove("inner")
    entry = home.remove("outer")["entry"]
    backdate_entry(home, entry, 3)

    plan = home.run_json("auto-clean", "--empty-trash-after-days", "2", "--dry-run")
    emptying_plan = home.run_json("trash", "--empty", entry, "--dry-run")

    assert (plan["entries"], plan["effects"]) == (1, emptying_plan["effects"])
    assert any(key.startswith(f"delete:{home.ids['inner']}") for key in get_keys(plan["effects"]))
    assert get_previews(home, empty_trash_after_days=2)[2]["size"] == emptying_plan["size"]


def test_run_asks_again_if_an_agreed_entry_takes_more_than_was_agreed(home):
    home.remove("inner")
    entry = home.remove("outer")["entry"]
    backdate_entry(home, entry, 3)
    keys = get_keys(get_previews(home, empty_trash_after_days=2)[2]["effects"])
    incomplete_keys = [key for key in keys if home.ids["inner"] not in key]

    with pytest.raises(CustodianError) as raised:
        run_operation.run(make_context(home), RetentionRunRequest(empty_trash_after_days=2, agreed=incomplete_keys))

    assert (raised.value.code, len(os.listdir(home.trash)), list_runs(home)) == ("plan-changed", 2, [])
    run_operation.run(make_context(home), RetentionRunRequest(empty_trash_after_days=2, agreed=keys))
    assert os.listdir(home.trash) == []


def test_command_refuses_missing_invalid_and_conflicting_rules_and_a_second_run(home):
    assert "No rule" in home.assert_refused("bad-request", "auto-clean", "--yes")
    home.assert_refused("bad-setting", "auto-clean", "--prune-after-days", "9999", "--yes")
    save_settings(home, "sdk", "{pruneAfterDays: '7'}")
    home.assert_refused("bad-setting", "auto-clean", "--yes")
    save_settings(home, "sdk", "{pruneAfterDays: 7}")
    save_settings(home, "web", "{pruneAfterDays: 30}")
    assert "sdk, web" in home.assert_refused("bad-request", "auto-clean", "--yes")
    assert home.run("auto-clean", "--profile", "web", "--prune-after-days", "1").status == 2

    assert home.run("auto-clean", "--profile", "web", "--yes").status == 0
    with try_lock(home.trash.parent / "retention.lock"):
        home.assert_refused("busy", "auto-clean", "--profile", "web", "--yes")


@pytest.mark.parametrize(
    ("config", "expected_text"),
    [
        ("{}", "Automatic clean-up is off."),
        ("{pruneAfterDays: soon}", "Automatic clean-up is paused"),
        ("{emptyTrashAfterDays: 30}", "Harness starts.\n    Trash entries are deleted permanently after 30 days.\n"),
    ],
)
def test_status_shows_which_rules_are_on(home, config, expected_text):
    save_settings(home, "sdk", config)

    assert expected_text in home.run("status").out


def test_run_deletes_the_cache_of_release_0_2_0(home):
    memo_path = home.trash.with_name("retention") / "memo.json"
    memo_path.parent.mkdir(parents=True)
    memo_path.write_text("{}")

    run_retention(home)

    assert not memo_path.exists()
