"""Each kind of repair, killed or failing at every step at which it changes the disk."""

import json

import pytest

from support import any_format, damage, faults
from support.any_format import Log
from support.faults import FAULT_NAMES, FAULTS, AtomicityCheck
from support.workspaces import write_workspaces

FIX = ["doctor", "--fix", "--yes"]


def make_short_conversation(home, work_directory, version=4):
    return Log(home.root, "short", version, cwd=work_directory).add_tool_turn("one").add_text_turn("two")


def prepare_old_log_with_two_writers(home, work_directory):
    log = make_short_conversation(home, work_directory, 0)
    log.copy_writer().reopen().add_tool_turn("other")
    log.add_tool_turn("three").save()
    return FIX


def prepare_zeros_and_corrupt_frame(home, work_directory):
    log = make_short_conversation(home, work_directory)
    log.save()
    damage.back_up_log(home, log.path)
    damage.flip_byte(log.path, 2, 40)
    log.path.write_bytes(log.path.read_bytes() + bytes(512))
    return FIX


def prepare_salvage(home, work_directory):
    log = make_short_conversation(home, work_directory)
    log.save()
    damage.flip_byte(log.path, 6, 40)
    return [*FIX, "--salvage"]


def prepare_undo_of_old_log_repair(home, work_directory):
    return ["restore", home.run_json(*prepare_old_log_with_two_writers(home, work_directory))["batch"]]


def prepare_missing_log(home, work_directory):
    log = make_short_conversation(home, work_directory)
    log.save()
    damage.back_up_log(home, log.path)
    log.path.unlink()
    return [*FIX, "--salvage"]


def prepare_invalid_workspace_file(home, work_directory):
    make_short_conversation(home, work_directory).save()
    document = {"unit": {"name": "workspace", "version": 2}, "global": {}, "tables": {"workspaces": {}}}
    (home.root / "storages").mkdir()
    (home.root / "storages" / "workspace.json").write_text(json.dumps(document))
    return FIX


def prepare_misplaced_directory(home, work_directory):
    log = make_short_conversation(home, work_directory)
    log.save()
    project = log.path.parents[2] / "--other--"
    project.mkdir()
    log.path.parent.rename(project / log.id)
    return FIX


def prepare_ungrouped_conversation(home, work_directory):
    make_short_conversation(home, work_directory).save()
    write_workspaces(home, {work_directory: []})
    return FIX


def prepare_undo_after_upgrade(home, work_directory):
    log = make_short_conversation(home, work_directory, 3)
    log.save()
    log.path.write_bytes(any_format.encode_rows([log.header, *log.rows]))
    batch = home.run_json(*FIX)["batch"]
    make_short_conversation(home, work_directory).save()
    return ["restore", batch]


def read_state(home):
    return faults.capture_state(home), home.read_files("storages")


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULT_NAMES)
@pytest.mark.parametrize(
    "prepare",
    [
        prepare_old_log_with_two_writers,
        prepare_zeros_and_corrupt_frame,
        prepare_salvage,
        prepare_undo_of_old_log_repair,
        prepare_missing_log,
        prepare_invalid_workspace_file,
        prepare_misplaced_directory,
        prepare_ungrouped_conversation,
        prepare_undo_after_upgrade,
    ],
)
def test_repair_is_atomic_under_injected_faults(empty_home, work_directory, host_loader, tmp_path, prepare, fault):
    command = prepare(empty_home, work_directory)
    loads_after = command[0] != "restore"
    scratch_directory = tmp_path / "scratch"
    atomicity = AtomicityCheck(
        empty_home,
        host_loader,
        command,
        scratch_directory,
        get_state=read_state,
        loads_before=False,
        loads_after=loads_after,
    )

    atomicity.inject_fault_at_each_step(**FAULTS[fault])
