"""What the GUI and the terminal rely on: keys, choices, cancelling, messages and cost."""

import tracemalloc

import pytest
import zstandard

from dsh_custodian.doctor import logs
from dsh_custodian.errors import CancelledError
from dsh_custodian.home.index import SessionListing
from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs.host_validator import CHECK_LIMIT
from dsh_custodian.operations.doctor import DoctorRequest, RepairRequest, check_home, repair_home
from dsh_custodian.state import hosts
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from support import damage, live
from support.any_format import Log, encode_rows
from support.homes import LEAD


def run_operation(home, operation, request, **options):
    location = locate_home(str(home.root))
    return operation.function(Context(location, OfflineHost(location), **options), request)


def write_fork(home, work_directory, name):
    log = Log(home.root, name, cwd=work_directory).add_text_turn("one")
    log.copy_writer().reopen().add_text_turn("other")
    log.add_text_turn("two").save()
    return log


def test_only_the_chosen_findings_are_repaired_and_one_name_undoes_several_runs(empty_home, work_directory):
    for name in "abc":
        write_fork(empty_home, work_directory, name)
    damaged = empty_home.read_files("sessions")
    first, second, third = run_operation(empty_home, check_home, DoctorRequest())["findings"]

    batch = run_operation(empty_home, repair_home, RepairRequest(findings=[first["key"]]))["batch"]
    result = run_operation(empty_home, repair_home, RepairRequest(findings=[third["key"]], batch=batch))

    assert (result["mended"], result["findings"], result["batch"]) == ([third], [second], batch)
    empty_home.run_json("restore", batch)
    assert empty_home.read_files("sessions") == damaged


def test_salvage_needs_its_own_choice_and_loses_no_more_than_was_shown(empty_home, conversation):
    log = conversation()
    log.save()
    damage.flip_byte(log.path, -2, 40)
    (shown,) = run_operation(empty_home, check_home, DoctorRequest())["findings"]
    assert run_operation(empty_home, repair_home, RepairRequest(findings=[shown["key"]]))["mended"] == []
    log.save()
    damage.flip_byte(log.path, 3, 40)
    damaged = empty_home.read_files("sessions")

    result = run_operation(empty_home, repair_home, RepairRequest(findings=[shown["key"]], salvage=True))

    assert [skipped["code"] for skipped in result["skipped"]] == ["plan-changed"]
    assert empty_home.read_files("sessions") == damaged


def test_cancelled_run_reports_its_completed_repairs(empty_home, work_directory):
    for name in "abc":
        write_fork(empty_home, work_directory, name)

    def cancel_after_one_mend(done, total):
        if empty_home.trash.exists():
            raise CancelledError

    result = run_operation(empty_home, repair_home, RepairRequest(), progress=cancel_after_one_mend)

    assert (len(result["mended"]), len(result["findings"])) == (1, 2)
    assert result["batch"]


def test_home_is_listed_no_more_often_for_many_repairs_than_for_a_few(empty_home, work_directory, monkeypatch):
    listings = []
    make_listing = SessionListing.__init__
    monkeypatch.setattr(
        SessionListing, "__init__", lambda *args, **extra: listings.append(1) or make_listing(*args, **extra)
    )
    counts = []
    for conversations in (3, 12):
        for number in range(conversations):
            write_fork(empty_home, work_directory, f"{conversations}-{number}")
        empty_home.backups.mkdir(parents=True, exist_ok=True)
        listings.clear()
        assert len(run_operation(empty_home, repair_home, RepairRequest())["mended"]) == conversations
        counts.append(len(listings))

    assert counts[0] == counts[1]


def test_memory_does_not_grow_with_the_text_of_a_log(empty_home, work_directory):
    log = Log(empty_home.root, "long", cwd=work_directory).add_text_turn("one")
    log.copy_writer().reopen().add_text_turn("other")
    for turn in range(150):
        log.begin_turn(str(turn)).call().add_result("x" * 300_000).end_turn()
    log.save()
    log.path.write_bytes(encode_rows([log.header, *log.rows]))
    tracemalloc.start()
    try:
        result = run_operation(empty_home, repair_home, RepairRequest())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert (len(result["mended"]), result["findings"]) == (1, [])
    assert peak < 15 << 20  # of 45 MB


def test_very_large_log_is_a_warning_and_not_reported_as_valid(empty_home, work_directory):
    log = Log(empty_home.root, "huge", cwd=work_directory).add_text_turn("one")
    log.save()
    filler = b'"time":1,"ignorable":true,"data":"' + b"x" * (8 << 20) + b'"}\n'
    rows = logs.LARGE_TEXT // len(filler) + 1
    with log.path.open("ab") as file:
        for seq in range(log.seq, log.seq + rows):
            file.write(zstandard.compress(b'{"type":"big/row","seq":%d,' % seq + filler, 1))

    result = empty_home.run_json("doctor")

    assert [warning["kind"] for warning in result["warnings"]] == ["large-log"]
    assert "all is well" not in result["summary"]


def test_host_is_not_asked_to_hold_a_log_that_is_too_large(repair_host, work_directory):
    log = Log(repair_host.home.root, "too-large", cwd=work_directory).add_text_turn("one")
    for _ in range((CHECK_LIMIT >> 23) + 1):
        log.add("big/row", "x" * (8 << 20), ignorable=True)
    log.save()

    result = repair_host.home.run_json("doctor", log.id)

    assert result["unverified"] == 1
    assert "too large" in result["summary"]


@pytest.mark.parametrize(("language", "expected_text"), [("en", "Nothing is lost."), ("zh_CN", "不会丢失任何内容。")])
def test_finding_is_in_the_users_language(empty_home, work_directory, monkeypatch, language, expected_text):
    monkeypatch.setenv("LANGUAGE", language)
    write_fork(empty_home, work_directory, "a")

    assert expected_text in " ".join(empty_home.run("doctor").out.split())


def test_repair_runs_in_the_host_that_has_the_conversation_open(home):
    live.prepare_profile(home.root, plugin=True)
    with home.start_host() as first, home.start_host() as second:
        hosts_by_worker = {host.wait_for_worker()["pid"]: host for host in (first, second)}
        # A run over the whole home starts in the first worker, so the conversation is opened in the other.
        holder = hosts_by_worker[hosts.list_workers(locate_home(str(home.root)))[-1].pid].resume(LEAD)
        home.get_log_path("审查代码").unlink()

        result = home.run_json("doctor", "--fix", "--yes")

        assert [found["kind"] for found in result["mended"]] == ["dangling-row"]
        assert home.ids["审查代码"] not in holder.probe.children(LEAD)
        home.run_json("restore", result["batch"])
        assert home.ids["审查代码"] in holder.probe.children(LEAD)
