"""Every operation stays atomic when it is killed, or fails, at any step at which it changes the disk."""

import errno
import random
import subprocess
import time
from itertools import count

import psutil
import pytest

from support import damage, faults
from support.faults import FAULT_NAMES, FAULTS, IDLE_COMMAND, AtomicityCheck
from support.homes import LEAD, make_remove_arguments


def _prepare_restore(home):
    return ["restore", home.remove("peer", "inner")["entry"]]


def _prepare_partial_restore(home):
    home.remove("peer", "inner")
    return ["restore", "--session", LEAD, "--target", "inner"]


def _prepare_purge(home):
    home.remove("innermost", "peer")
    return [*make_remove_arguments("outer"), "--purge", "--yes"]


def _prepare_repair(home):
    home.write([b"".join(home.read_lines()) + b"\n"])
    return ["doctor", "--fix", "--yes"]


def _prepare_undo_repair(home):
    home.write(home.read_lines() + home.read_lines()[-2:])
    return ["restore", home.run_json("doctor", "--fix", "--yes")["batch"]]


def _prepare_set_aside(home):
    home.get_log_path("peer").with_suffix("").write_bytes(b"".join(home.read_lines("peer")))
    return ["doctor", "--fix", "--yes"]


def _prepare_empty_trash(home):
    home.remove("outer")
    damage.remove_as_legacy_plugin(home, "peer")
    home.run_json("doctor", "--fix", "--yes")
    return ["trash", "--empty", "--backups", "--yes"]


# Each function prepares a home and returns the arguments of the command under test.
OPERATIONS = {
    "remove": lambda home: make_remove_arguments("mate", "inner"),
    "purge": _prepare_purge,
    "restore": _prepare_restore,
    "partial restore": _prepare_partial_restore,
    "prune": lambda home: ["prune", "--older-than", "0", "--yes"],
    "repair": _prepare_repair,
    "undo repair": _prepare_undo_repair,
    "set aside": _prepare_set_aside,
    "empty trash": _prepare_empty_trash,
}
UNLOADABLE_BEFORE = ("repair", "set aside")
UNLOADABLE_AFTER = ("undo repair",)


@pytest.fixture
def atomicity(home, host_loader, tmp_path, operation):
    command = OPERATIONS[operation](home)
    load_options = {
        "loads_before": operation not in UNLOADABLE_BEFORE,
        "loads_after": operation not in UNLOADABLE_AFTER,
    }
    in_parts = operation == "empty trash"  # the entries and the backups are separate transactions
    return AtomicityCheck(home, host_loader, command, tmp_path / "scratch", in_parts=in_parts, **load_options)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULT_NAMES)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_operation_is_atomic_with_a_fault_at_each_step(atomicity, fault):
    atomicity.inject_fault_at_each_step(**FAULTS[fault])


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", pytest.param(errno.ENOSPC, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("operation", [pytest.param("remove", marks=pytest.mark.exhaustive), "partial restore"])
def test_operation_across_volumes_is_atomic_with_a_fault_at_each_step(atomicity, fault):
    atomicity.inject_fault_at_each_step(fault=fault, two_volumes=True)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["interrupt", errno.ENOSPC, errno.EACCES])
@pytest.mark.parametrize("operation", ["remove"])
def test_removal_is_atomic_with_ctrl_c_or_one_error_at_each_step(atomicity, fault):
    atomicity.inject_fault_at_each_step(fault=fault)


@pytest.mark.slow
@pytest.mark.parametrize("first_fault_step", [12, 24, 36])
@pytest.mark.parametrize("operation", ["remove", "restore"])
def test_killed_recovery_has_the_same_outcome_when_repeated(home, atomicity, first_fault_step):
    runner = faults.get_shared_runner()
    completed, _ = runner.inject_fault(home, atomicity.command, first_fault_step, "kill")
    assert completed.returncode == 9

    for step in count(1):
        copy = atomicity.copy_home()
        _, is_injected = runner.inject_fault(copy, IDLE_COMMAND, step, "kill")
        atomicity.verify_copy(copy)
        if not is_injected:
            break

    assert len(set(atomicity.outcomes)) == 1
    print(f"{len(atomicity.outcomes)} faults")


@pytest.mark.slow
@pytest.mark.parametrize("operation", OPERATIONS)
def test_operation_is_atomic_when_killed_at_random_times(atomicity, operation):
    rng = random.Random(operation)
    for _ in range(6):
        copy = atomicity.copy_home()
        process = psutil.Popen(faults.build_cli_command(copy, *atomicity.command), stdout=subprocess.DEVNULL)
        # Python's startup takes most of a run, so the random delay starts when the journal appears.
        while process.poll() is None and not any(copy.root.glob("agent-manager/journal/*")):
            time.sleep(0.0005)
        time.sleep(rng.uniform(0, 0.02))
        if process.poll() is None:
            process.kill()
        process.wait()
        atomicity.verify_copy(copy)
    print(f"{len(atomicity.outcomes)} faults")


def test_concurrent_operations_lose_nothing(home, host_loader):
    before = home.read_all_lines()
    commands = [
        ["restore", home.remove("peer")["entry"]],
        make_remove_arguments("innermost"),
        make_remove_arguments("inner"),
        [*make_remove_arguments("helper"), "--keep-files"],
        ["prune", "--older-than", "0", "--label", "审查*", "--yes"],
        ["doctor", "--fix", "--yes"],
        ["trash", "--empty", "--older-than", "1d", "--yes"],
    ]

    processes = [
        subprocess.Popen(faults.build_cli_command(home, *arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        for arguments in commands
    ]
    errors = [process.communicate(timeout=120)[1] for process in processes]

    # Only the removal of `innermost` may fail, because removing `inner` also removes it.
    assert [error for index, error in enumerate(errors) if error and index != 1] == []
    assert list(home.list_agents()) == ["mate", "peer", "outer"]
    host_loader.load_all(home)
    for entry in home.run_json("trash")["entries"]:
        home.run_json("restore", entry["name"])
    assert home.read_all_lines() == before
