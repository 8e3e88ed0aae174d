import os
import sys
import threading
from contextlib import contextmanager

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs.files import try_lock
from dsh_custodian.logs import summary
from dsh_custodian.logs.frames import CompressedLogFile
from dsh_custodian.operations.restore import RestoreRequest, restore_from_trash
from dsh_custodian.retention.cycle import Scheduler
from dsh_custodian.retention.operations import RetentionPreviewRequest, preview_retention
from dsh_custodian.settings import RetentionSettings
from support.aging import (
    DAY,
    HOUR,
    SUBAGENTS,
    add_conversation,
    backdate_entry,
    list_runs,
    make_context,
    run_retention,
    set_sidebar,
)
from support.disk_space import corrupt_log, list_backup_names
from support.homes import LEAD

OTHER = "session-other"

_watchers = []
sys.addaudithook(lambda event, args: event == "open" and [seen.append(str(args[0])) for seen in _watchers])


@contextmanager
def record_opened_logs():
    opened, logs = [], set()
    _watchers.append(opened)
    yield logs
    _watchers.remove(opened)
    logs.update(path for path in opened if ".jsonl" in path)


def get_preview(home, **days):
    rules = preview_retention.run(make_context(home), RetentionPreviewRequest(**days))["rules"]
    return [rule["count"] for rule in rules]


def advance_days(home, advance_clock, days, **rules):
    for _ in range(2 * days):
        advance_clock(12 * HOUR)
        run_retention(home, **rules)


def test_cycle_with_all_rules_disabled_deletes_and_writes_nothing(home, advance_clock):
    home.remove("peer")
    home.run_json("clean", "--yes")
    before = home.read_files()

    advance_clock(999 * DAY)
    run_retention(home)

    assert home.read_files() == before
    assert list_runs(home) == []


def test_cycle_matches_its_preview_and_is_undone_by_one_restore(home, advance_clock, host_loader):
    add_conversation(home, OTHER)
    set_sidebar(home, archived=[OTHER])
    before = home.read_all_lines()
    run_retention(home)
    advance_clock(8 * DAY)
    files = home.read_files()
    assert get_preview(home, prune_after_days=9, delete_archived_after_days=9) == [0, 0, 0]
    assert get_preview(home, prune_after_days=7, delete_archived_after_days=7) == [5, 1, 0]
    assert home.read_files() == files

    run_retention(home, prune=7, archived=7)

    (entry,) = list_runs(home)
    assert (entry["subagents"], entry["conversations"], entry["can_undo"]) == (5, 1, True)
    assert "5 finished subagents" in entry["text"].render()
    assert len(host_loader.load_all(home)) == len(before) - 6
    restore_from_trash.run(make_context(home), RestoreRequest(entry=entry["id"]))
    assert home.read_all_lines() == before
    assert not list_runs(home)[0]["can_undo"]
    with pytest.raises(CustodianError, match="restored or emptied"):
        restore_from_trash.run(make_context(home), RestoreRequest(entry=entry["id"]))

    advance_clock(6 * DAY)
    run_retention(home, prune=7, archived=7)
    assert home.read_all_lines() == before
    advance_clock(2 * DAY)
    run_retention(home, prune=7, archived=7)
    assert [(entry["subagents"], entry["conversations"]) for entry in list_runs(home)] == [(5, 1), (5, 1)]


def test_cycle_excludes_a_restored_subagent_and_its_ancestors(home, advance_clock):
    advance_clock(8 * DAY)
    home.run_json("restore", home.remove("inner")["entry"])

    run_retention(home, prune=7)

    assert {"outer", "inner", "innermost"} <= home.list_agents().keys()
    assert "审查代码" not in home.list_agents()


def test_archive_age_counts_from_the_first_observation(home, advance_clock):
    add_conversation(home, OTHER)
    advance_clock(100 * DAY)
    set_sidebar(home, archived=[OTHER])
    run_retention(home, archived=7)
    advance_clock(6 * DAY)
    set_sidebar(home)
    run_retention(home, archived=7)
    set_sidebar(home, archived=[OTHER])
    run_retention(home, archived=7)
    advance_clock(6 * DAY)
    run_retention(home, archived=7)
    assert OTHER in home.list_session_ids()

    advance_clock(1.1 * DAY)
    run_retention(home, archived=7)

    assert OTHER not in home.list_session_ids()


def test_cycle_excludes_pinned_conversations_and_all_if_the_pins_are_unreadable(home, advance_clock):
    set_sidebar(home, archived=[LEAD], pinned=[LEAD])
    before = home.read_all_lines()
    run_retention(home)
    advance_clock(8 * DAY)

    run_retention(home, prune=7, archived=7)
    assert (home.read_all_lines(), list_runs(home)) == (before, [])

    (home.root / "storages" / "workspace.json").write_text("{")
    for _ in range(3):
        run_retention(home, prune=7, archived=7)
    assert home.read_all_lines() == before
    assert [bool(entry["skipped"]) for entry in list_runs(home)] == [True]

    set_sidebar(home)
    run_retention(home, prune=7)
    assert SUBAGENTS.isdisjoint(home.list_agents())


@pytest.mark.parametrize("has_run_before", [False, True])
def test_clock_that_jumps_ahead_does_not_empty_the_trash(home, advance_clock, has_run_before):
    entry = home.remove("peer")["entry"]
    if has_run_before:
        run_retention(home, trash=2)

    advance_clock(400 * DAY)
    run_retention(home, trash=2)
    advance_clock(23 * HOUR)
    run_retention(home, trash=2)
    assert os.listdir(home.trash) == [entry]

    advance_clock(2 * HOUR)
    run_retention(home, trash=2)
    assert os.listdir(home.trash) == []


def test_weekly_runs_empty_an_entry_one_run_after_it_is_due(home, advance_clock):
    home.remove("peer")
    is_kept_by_week = []

    for _ in range(6):
        advance_clock(7 * DAY)
        run_retention(home, trash=30)
        is_kept_by_week.append(bool(os.listdir(home.trash)))

    assert is_kept_by_week == [True] * 5 + [False]


def test_entry_created_while_the_clock_was_behind_is_not_expired(home, advance_clock):
    run_retention(home, trash=2)
    advance_clock(-400 * DAY)
    entry = home.remove("peer")["entry"]
    advance_clock(400 * DAY + HOUR)

    run_retention(home, trash=2)

    assert os.listdir(home.trash) == [entry]


def test_entry_created_by_a_cycle_gets_the_full_retention_period(home, advance_clock):
    old = home.remove("peer")["entry"]
    backdate_entry(home, old, 3)
    assert get_preview(home, empty_trash_after_days=2) == [0, 0, 1]
    advance_clock(29 * DAY)
    run_retention(home, trash=2)  # after this gap it only marks the entry
    advance_clock(DAY + HOUR)

    run_retention(home, prune=1, trash=2)
    (entry,) = os.listdir(home.trash)
    assert entry != old
    advance_days(home, advance_clock, 1, prune=1, trash=2)
    advance_clock(11 * HOUR)
    run_retention(home, prune=1, trash=2)
    assert os.listdir(home.trash) == [entry]

    advance_days(home, advance_clock, 1, prune=1, trash=2)
    assert os.listdir(home.trash) == []
    assert [(run["entries"], run["can_undo"]) for run in list_runs(home)] == [(1, False), (1, False)]


def test_routine_backups_expire_after_seven_days_unless_the_log_is_damaged(home, advance_clock):
    both = home.remove("innermost", "peer")["entry"]
    corrupt_log(home.get_log_path())
    advance_clock(6.9 * DAY)
    run_retention(home)
    assert list_backup_names(home, "inner") == [both]

    advance_clock(0.2 * DAY)
    run_retention(home)
    assert (list_backup_names(home), list_backup_names(home, "inner")) == ([both], [])

    with record_opened_logs() as opened:
        run_retention(home)
    assert opened == set()


def test_run_with_nothing_to_do_decodes_no_log_that_has_not_changed(home, advance_clock, monkeypatch):
    add_conversation(home, OTHER)
    set_sidebar(home, archived=[OTHER])
    rules = {"prune": 7, "archived": 7, "trash": 7}
    run_retention(home, **rules)
    advance_clock(DAY)

    decoded_paths = []
    with monkeypatch.context() as patch:
        patch.setattr(CompressedLogFile, "decode_spans", lambda log, spans: decoded_paths.append(log.path))
        run_retention(home, **rules)
    assert decoded_paths == []

    advance_clock(7 * DAY)
    run_retention(home, prune=7)
    assert SUBAGENTS.isdisjoint(home.list_agents())


def test_only_one_host_runs_a_cycle_at_a_time(home, advance_clock):
    home.trash.parent.mkdir()
    advance_clock(8 * DAY)

    with try_lock(home.trash.parent / "retention.lock"):
        run_retention(home, prune=7)

    assert home.list_agents().keys() >= SUBAGENTS


@pytest.mark.parametrize("switched_off", [False, True])
def test_run_waits_for_the_user_and_stops_when_its_rule_is_changed(home, advance_clock, switched_off):
    advance_clock(8 * DAY)
    user_is_busy, user_may_finish = threading.Event(), threading.Event()

    def simulate_user_activity():
        with scheduler.pause_for_request():
            user_is_busy.set()
            user_may_finish.wait()

    def make_context_while_user_is_busy(progress):
        threading.Thread(target=simulate_user_activity).start()  # just after the run has begun
        user_is_busy.wait()
        context = make_context(home)
        context.progress = progress
        return context

    scheduler = Scheduler(make_context_while_user_is_busy)
    scheduler.configure(RetentionSettings(7, 0, 0))
    thread = threading.Thread(target=scheduler.run_once)
    thread.start()
    try:
        user_is_busy.wait()
        thread.join(0.5)
        assert thread.is_alive() and home.list_agents().keys() >= SUBAGENTS
        if switched_off:
            scheduler.configure(RetentionSettings(0, 0, 0))
    finally:
        user_may_finish.set()
        thread.join()

    assert (home.list_agents().keys() >= SUBAGENTS) == switched_off


def test_preview_refuses_invalid_settings(home):
    with pytest.raises(CustodianError) as error:
        get_preview(home, empty_trash_after_days=-1)

    assert error.value.code == "bad-setting"


def test_turn_of_the_lead_does_not_cause_subagent_logs_to_be_read_again(home, monkeypatch):
    run_retention(home, prune=7)
    home.append("plugin:test/note", {}, ignorable=True)
    read_paths, read_summary = [], summary.read_summary
    monkeypatch.setattr(summary, "read_summary", lambda path: read_paths.append(path) or read_summary(path))

    run_retention(home, prune=7)

    assert (set(read_paths) - {str(home.get_log_path())}, list_runs(home)) == (set(), [])
