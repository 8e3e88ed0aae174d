"""Events that the host rejects in each format, repaired by the doctor and resumed in the real host."""

import re
from contextlib import nullcontext

import pytest

from dsh_custodian.logs.rules.defects import DefectKind
from dsh_custodian.messages import load_catalog
from support import live, rig
from support.any_format import Log, find_markers, make_conversation
from support.homes import Sandbox
from support.invalid_logs import CASES

pytestmark = pytest.mark.slow


def get_repair_opening(kind):
    """Return the text of a repair up to its first parameter or quotation mark."""
    return re.split("[{'\"]", load_catalog("en", "defects")[f"{DefectKind(kind)}-repair"])[0]


def save_invalid_log(root, case):
    log = make_conversation(root, case.name, case.version)
    case.corrupt(log)
    if log.turn:
        log.add_tool_turn("last")
    log.save()
    return log


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_rejected_conversation_resumes_after_the_repair(shared_host, case):
    home = shared_host
    log = save_invalid_log(home.root, case)
    # From 0.2.2 on the host accepts an old descriptor, and then the doctor leaves it alone.
    is_rejected = case.kind != DefectKind.OLD_DESCRIPTOR or not rig.is_host_at_least(0, 2, 2)
    with pytest.raises(live.HostError) if is_rejected else nullcontext():
        home.require_resumable(log)

    result = home.run_json("doctor", "--fix", "--yes", "--session", log.id)

    assert (get_repair_opening(case.kind) in str(result["mended"])) == is_rejected
    if case.version < 4:
        assert home.run_json("upgrade", log.id)["upgraded"][0] == log.id
    assert home.resume_and_collect_markers(log.id) >= find_markers([row for row in log.rows if "surfaceOp" in row])


def test_refused_child_keeps_its_name(shared_host):
    home = shared_host
    log = Log(home.root, "parent", 0).add_tool_turn("one")
    child = log.spawn_child("helper", descriptor=2)
    log.save()
    with nullcontext() if rig.is_host_at_least(0, 2, 2) else pytest.raises(live.HostError):
        home.load_children(child.id)

    home.run_json("doctor", "--fix", "--yes", "--session", log.id)

    assert home.run_json("upgrade", log.id)["upgraded"] == [log.id, child.id]
    assert home.load_children(child.id) == []
    assert home.list_agents(log.id)["helper"]["mode"] == "continuable"


def test_all_cases_are_repaired_offline_and_one_restore_undoes_the_run(tmp_path, host_loader):
    home = Sandbox(tmp_path / "closed")
    cases = {save_invalid_log(home.root, case).id: case for case in {case.corrupt: case for case in CASES}.values()}
    before = home.read_files("sessions")

    result = home.run_json("doctor", "--fix", "--yes")

    repairs = {found["session"]: found["fix"] for found in result["mended"] if found["kind"] == "unloadable-log"}
    for session_id, case in cases.items():
        assert get_repair_opening(case.kind) in repairs[session_id], case.name
    host_loader.load_all(home)
    home.run_json("restore", result["batch"])
    assert home.read_files("sessions") == before
