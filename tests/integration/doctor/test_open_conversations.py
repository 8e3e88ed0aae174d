"""Repairing a conversation that a host has open, and naming a host that is in the way."""

import pytest
from msgspec.structs import replace

from dsh_custodian.cli.router import Router
from dsh_custodian.errors import CustodianError
from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations.doctor import RepairRequest, repair_home
from dsh_custodian.transaction.consent import get_keys
from support import live
from support.any_format import Log, make_text_blocks


def save_with_lone_surrogate(home, name):
    """Return the id of a conversation that every host opens, and that has a repair."""
    log = Log(home.root, name, cwd=home.work_directory).add_tool_turn("one")
    log.find_last_event("tool/result")["data"]["message"]["content"] += make_text_blocks("cut here \ud83d")
    return log.add_text_turn("two").save()


def run_repair(home, request):
    return Router(locate_home(str(home.root)), print).run(repair_home, request)


def test_open_conversation_is_closed_for_its_repair_only_with_consent(repair_host):
    home, host = repair_host.home, repair_host.host
    session_id = save_with_lone_surrogate(home, "open-and-idle")
    request = RepairRequest(session=session_id)
    keys_while_closed = get_keys(run_repair(home, replace(request, dry_run=True))["effects"])
    host.resume(session_id)

    with pytest.raises(CustodianError, match=r"Close .*about two") as refusal:
        run_repair(home, replace(request, agreed=keys_while_closed))
    assert (refusal.value.code, session_id in host.probe.residents()) == ("plan-changed", True)
    keys = get_keys(run_repair(home, replace(request, dry_run=True))["effects"])
    result = run_repair(home, replace(request, agreed=keys))

    assert keys == [*keys_while_closed, f"close:{session_id}"]
    assert (len(result["mended"]), result["findings"], session_id in host.probe.residents()) == (1, [], False)
    assert host.probe.load(session_id)["events"] == len(home.read_events(session_id))


def test_running_turn_is_not_stopped_for_a_repair(repair_host):
    home, host = repair_host.home, repair_host.host
    session_id = save_with_lone_surrogate(home, "open-and-running")
    host.resume(session_id).run_turn(live.make_subagent_call("busy", "HANG"))
    running_ids = live.wait_until(lambda: [id for id, state in host.probe.residents().items() if state == "running"])

    result = home.run_json("doctor", session_id, "--fix", "--yes", status=3)

    assert [skipped["code"] for skipped in result["skipped"]] == ["session-open"]
    assert [host.probe.residents()[id] for id in running_ids] == ["running"]
    home.run_json("delete", session_id, "--yes")


def test_host_without_the_plugin_is_named_with_its_pid_and_port(empty_home, work_directory):
    session_id, closed_id = (save_with_lone_surrogate(empty_home, name) for name in ("held", "closed"))
    live.prepare_profile(empty_home.root)
    with empty_home.start_host() as host:
        host.resume(session_id)
        holder = f"pid {host.pid} on port {host.probe._port}"

        result = empty_home.run_json("doctor", "--fix", "--yes", status=3)

    assert [finding["session"] for finding in result["mended"]] == [closed_id]
    ((warning,), (skipped,)) = result["warnings"], result["skipped"]
    assert (warning["kind"], warning["session"], holder in warning["cause"]) == ("open-elsewhere", session_id, True)
    assert (skipped["code"], holder in skipped["message"]) == ("session-open", True)
    assert empty_home.run_json("doctor", status=3)["warnings"] == []
