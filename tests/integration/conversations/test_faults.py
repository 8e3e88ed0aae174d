import pytest

from support import faults
from support.faults import FAULT_NAMES, FAULTS, AtomicityCheck
from support.homes import LEAD
from support.small_homes import read_reminders, read_sidebar, write_reminders, write_sidebar

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("fault", FAULT_NAMES)]


def read_state(home):
    backups = sorted(path.name for path in home.backups.glob("*/*"))
    return faults.capture_state(home), backups, read_sidebar(home), read_reminders(home)


@pytest.fixture
def small_home(home):
    """A pinned conversation with a reminder, an agent, and one more in the trash."""
    home.remove("outer", "mate", flags=["--purge", "--yes"])
    home.remove("peer")
    write_sidebar(home, pinned=[LEAD], members=[LEAD])
    write_reminders(home, LEAD)
    return home


@pytest.mark.parametrize("flags", [[], ["--purge", "--yes"]], ids=["trash", "purge"])
def test_delete_is_atomic_under_injected_faults(small_home, host_loader, tmp_path, fault, flags):
    atomicity = AtomicityCheck(
        small_home, host_loader, ["delete", LEAD, *flags], tmp_path / "scratch", get_state=read_state
    )
    atomicity.inject_fault_at_each_step(**FAULTS[fault])


def test_restore_is_atomic_under_injected_faults(small_home, host_loader, tmp_path, fault):
    batch = small_home.run_json("delete", LEAD)["batch"]
    write_sidebar(small_home)
    atomicity = AtomicityCheck(small_home, host_loader, ["restore", batch], tmp_path / "scratch", get_state=read_state)
    atomicity.inject_fault_at_each_step(**FAULTS[fault])
