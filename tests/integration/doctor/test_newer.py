"""What a later host wrote is never repaired or salvaged."""

import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs.validator import LogStatus, validate_log
from dsh_custodian.state.hosts import HostRecord, write_host_record
from support import damage, rig


def run_unchanged(home, *arguments, status=0):
    before = home.read_files("sessions")
    result = home.run_json("doctor", *arguments, "--fix", "--salvage", "--yes", status=status)
    assert home.read_files("sessions") == before
    return result


def record_later_host(home, event_type):
    record = HostRecord(host_version="9.0.0", profile="web", started=1, event_types=[event_type], temp_directory="")
    write_host_record(locate_home(str(home.root)), record)


def add_later_event(log):
    log.add("workspace-root/change", {"cwd": log.header["cwd"]})


def add_named_child(log):
    log.find_last_event("subagent/catalog")["data"] |= {"version": 3, "name": "helper"}


@pytest.mark.parametrize("add_feature", [add_later_event, add_named_child])
def test_log_of_a_later_supported_host_is_valid_and_an_older_host_calls_it_newer(
    repair_host, empty_home, conversation, add_feature
):
    log = conversation()
    add_feature(log)
    log.add_tool_turn("three").save()
    assert run_unchanged(empty_home)["findings"] == []

    repair_host.import_sessions(empty_home)
    result = run_unchanged(repair_host.home, log.id)

    expected_kinds = [] if rig.is_host_at_least(0, 3) else ["newer-log"]
    assert (result["findings"], [warning["kind"] for warning in result["warnings"]]) == ([], expected_kinds)


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_record_of_an_unknown_version_is_unchanged_also_after_a_corrupt_frame(empty_home, conversation, is_corrupt):
    log = conversation()
    log.find_last_event("subagent/catalog")["data"]["version"] = 4
    log.add("meter/tick", {})
    log.save()
    assert validate_log(str(log.path)).status == LogStatus.TOO_NEW
    if is_corrupt:
        damage.flip_byte(log.path, 2, 40)

    result = run_unchanged(empty_home)

    assert (result["findings"], result["other_formats"]) == ([], 1)
    assert "A newer DeepSeek Harness wrote" in result["warnings"][0]["cause"]


def test_event_of_a_recorded_host_is_not_marked_ignorable_and_rules_out_other_repairs(empty_home, conversation):
    log = conversation()
    log.add("voice/state", {})
    log.save()
    record_later_host(empty_home, "voice/state")
    assert run_unchanged(empty_home)["warnings"] == []

    log.find_last_event("tool/call")["trace"] = "a field that the later host may know"
    log.save()

    assert [warning["kind"] for warning in run_unchanged(empty_home)["warnings"]] == ["newer-log"]


def test_unknown_origin_is_reported_without_a_repair(empty_home, conversation):
    log = conversation()
    log.header["origin"] = "voice"
    log.save()

    (found,) = run_unchanged(empty_home, status=3)["findings"]

    assert (found["kind"], found["fix"], found["salvage"]) == ("newer-log", None, None)
