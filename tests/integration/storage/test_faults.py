import pytest

from support.disk_space import populate_home
from support.faults import FAULT_NAMES, FAULTS, AtomicityCheck


def _list_file_names(home):
    names = []
    for path in home.root.rglob("*"):
        if path.is_file() and path.suffix != ".lock":
            names.append(path.relative_to(home.root).as_posix())
    return sorted(names)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULT_NAMES)
def test_clean_is_safe_with_a_fault_at_each_step(home, host_loader, tmp_path, fault):
    populate_home(home)
    command = ["clean", "--trash", "--old-logs", "--yes"]

    AtomicityCheck(
        home, host_loader, command, tmp_path / "scratch", get_state=_list_file_names, in_parts=True
    ).inject_fault_at_each_step(**FAULTS[fault])
