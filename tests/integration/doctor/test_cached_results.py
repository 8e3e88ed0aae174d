"""The doctor's results in the summary cache."""

import os
import shutil

import pytest

from dsh_custodian.doctor import log_checker
from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs import frames
from dsh_custodian.state.hosts import HostRecord, write_host_record
from support import damage
from support.any_format import Log, make_conversation
from support.invalid_logs import CASES


def check(home, status=3):
    return home.run_json("doctor", status=status) | {"checked_at": 0}


def list_kinds(home, status=3):
    return [finding["kind"] for finding in check(home, status)["findings"]]


def test_second_check_gives_the_same_report_without_decoding_a_log(empty_home, monkeypatch):
    for case in CASES[::5]:
        log = make_conversation(empty_home.root, case.name, case.version, empty_home.work_directory)
        case.corrupt(log)
        log.save()
    expected = check(empty_home)
    monkeypatch.setattr(frames.CompressedLogFile, "decode", None)

    assert check(empty_home) == expected


def test_summary_from_a_check_is_the_one_that_other_commands_compute(empty_home, conversation, monkeypatch):
    conversation().save()
    expected = empty_home.run_json("sessions")
    shutil.rmtree(locate_home(str(empty_home.root)).summary_cache.parent)
    check(empty_home, status=0)
    monkeypatch.setattr("dsh_custodian.home.index.read_summary", None)

    assert empty_home.run_json("sessions") == expected


def test_corruption_is_found_although_the_fingerprint_is_unchanged(empty_home, conversation, monkeypatch):
    log = conversation()
    log.save()
    assert list_kinds(empty_home, status=0) == []
    monkeypatch.setattr("dsh_custodian.fs.files.Fingerprint.__eq__", lambda *_: True, raising=False)

    damage.flip_byte(log.path, 2, 40)

    assert list_kinds(empty_home) == ["damaged-log"]


def test_preset_is_looked_up_again_for_an_unchanged_log(empty_home):
    log = Log(empty_home.root, "preset", cwd=empty_home.work_directory).add_text_turn("one")
    log.header["agentPreset"] = "reviewer"
    log.save()
    assert list_kinds(empty_home) == ["missing-preset"]

    (empty_home.root / "cordis.patch.yml").write_text("- insert:\n    - config: {id: reviewer}\n")

    assert list_kinds(empty_home, status=0) == []


def test_result_is_discarded_when_a_host_records_a_new_event_type(empty_home, conversation):
    log = conversation()
    log.add("voice/state", {})
    log.save()
    assert list_kinds(empty_home) == ["unloadable-log"]

    record = HostRecord(host_version="9.0.0", profile="web", started=1, event_types=["voice/state"], temp_directory="")
    write_host_record(locate_home(str(empty_home.root)), record)

    assert list_kinds(empty_home, status=0) == []


@pytest.mark.parametrize("is_repairable", [False, True])
def test_repair_reads_the_log_again(empty_home, conversation, monkeypatch, is_repairable):
    log = conversation()
    if is_repairable:
        log.add("meter/tick", {})
    else:
        log.header["agentPreset"] = "deleted"
    log.save()
    check(empty_home)
    inspected_names, inspect_and_summarize = [], log_checker.inspect_and_summarize

    def record_inspection(path, *arguments):
        inspected_names.append(os.path.basename(os.path.dirname(path)))
        return inspect_and_summarize(path, *arguments)

    monkeypatch.setattr(log_checker, "inspect_and_summarize", record_inspection)

    assert len(empty_home.run_json("doctor", "--fix", "--yes")["mended"]) == 1
    assert inspected_names == [log.id] * 2  # before and after the repair
