"""How long a janitor cycle takes among 300 processes, beside the real host and eight daemons that it started.

The budget is three bare snapshots of the process table, plus 15 ms a runner. There are runners only on Windows:
`.ci/wine benchmarks/janitor.py`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from dsh_custodian.home.roots import locate_home
from dsh_custodian.processes.janitor import Janitor
from dsh_custodian.processes.snapshot import read_process_table
from support.processes import (
    NO_MINIMUM_AGE,
    WINDOWS,
    Daemons,
    build_detach_code,
    build_shell_call,
    run_full_access_host,
)

PROCESS_COUNT = 300
DAEMON_COUNT = 8
RUN_COUNT = 31

_SUSPENDED = 0x4


@contextmanager
def _fill_process_table() -> Iterator[None]:
    """Fill the process table with processes that do nothing."""
    with ExitStack() as stack:
        for _ in range(PROCESS_COUNT - len(read_process_table().by_pid)):
            command, flags = (["cmd"], _SUSPENDED) if WINDOWS else (["sleep", "600"], 0)
            stack.callback(stack.enter_context(subprocess.Popen(command, creationflags=flags)).kill)
        yield


def _measure_ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def measure_janitor() -> list[dict]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch_directory:
        directory = Path(scratch_directory)
        home, daemons = locate_home(str(directory / "home")), Daemons(directory)
        with run_full_access_host(home, directory) as host, _fill_process_table():
            host.run_turn(
                *(build_shell_call(build_detach_code(daemons.build_command(f"daemon{n}"))) for n in range(DAEMON_COUNT))
            )
            janitor = Janitor(
                home, NO_MINIMUM_AGE._replace(dry_run=True), host.pid
            )  # so that every cycle has the runners
            runners = len(janitor.run_cycle()["kept"])
            assert runners == (DAEMON_COUNT if WINDOWS else 0)
            pairs = [(_measure_ms(read_process_table), _measure_ms(janitor.run_cycle)) for _ in range(RUN_COUNT)]
            janitor.stop()
    bare, cycle = map(statistics.median, zip(*pairs, strict=True))
    return [
        {
            "name": f"janitor cycle, {PROCESS_COUNT} processes, {runners} runners",
            "took_ms": cycle,
            "budget_ms": 3 * bare + 15 * runners,
            "floor": f"{bare:.1f} ms for a bare snapshot",
        }
    ]


if __name__ == "__main__":
    print(json.dumps(measure_janitor(), indent=2))
