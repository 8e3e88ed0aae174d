import pytest

from support import any_format, faults
from support.faults import FAULT_NAMES, FAULTS, AtomicityCheck
from support.homes import Sandbox
from support.projects import read_workspaces, write_workspaces

pytestmark = pytest.mark.slow

SESSION = "session-moved"


def read_state(home):
    return faults.capture_state(home), list(read_workspaces(home).values())


@pytest.fixture
def small_home(tmp_path):
    """A conversation with one agent, in a workspace at the directory `old`."""
    home, old = Sandbox(tmp_path / "home"), tmp_path.resolve() / "old"
    old.mkdir()
    (tmp_path / "new").mkdir()
    any_format.make_conversation(home.root, "moved", 4, old).save()
    write_workspaces(home, 2, w=(old, [SESSION]))
    return home


@pytest.mark.parametrize("fault", FAULT_NAMES)
def test_move_is_atomic_with_a_fault_at_each_step(small_home, host_loader, tmp_path, fault):
    command = ["move", SESSION, "--to", str(tmp_path / "new")]
    atomicity = AtomicityCheck(small_home, host_loader, command, tmp_path / "scratch", get_state=read_state)
    atomicity.inject_fault_at_each_step(**FAULTS[fault])


def test_project_rename_can_be_completed_after_a_kill_at_each_step(small_home, host_loader, tmp_path):
    small_home.remove("helper", flags=["--purge"], session=SESSION)  # which halves the steps
    command = ["move", "--from", str(tmp_path / "old"), "--to", str(tmp_path / "new"), "--yes"]
    atomicity = AtomicityCheck(
        small_home, host_loader, command, tmp_path / "scratch", get_state=read_state, in_parts=True
    )
    atomicity.inject_fault_at_each_step(**FAULTS["kill"])


def test_undo_of_a_move_is_atomic_with_a_kill_at_each_step(small_home, host_loader, tmp_path):
    batch = small_home.run_json("move", SESSION, "--to", tmp_path / "new")["batch"]
    atomicity = AtomicityCheck(small_home, host_loader, ["restore", batch], tmp_path / "scratch", get_state=read_state)
    atomicity.inject_fault_at_each_step(**FAULTS["kill"])
