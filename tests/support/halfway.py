"""Homes with an interrupted change."""

import bisect

from support import faults
from support.faults import FaultInjector


def copy_killed_after_commit(home, tmp_path, *arguments):
    """Return a copy of `home` in which the log has been swapped and no directory has moved yet."""
    injector = FaultInjector(tmp_path / "injector")
    copies = {}

    def has_committed(step):
        copy = copies[step] = home.copy(tmp_path / f"step-{step}")
        injector.arm(step, "kill")
        faults.run_cli(copy, *arguments, env=injector.env)
        return copy.get_log_path().read_bytes() != home.get_log_path().read_bytes()

    first = bisect.bisect_left(range(100), True, lo=1, key=has_committed)
    assert first in copies, "the command did not commit within 100 steps"
    return copies[first]
