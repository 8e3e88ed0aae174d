"""Seeded homes, process timing, and the floors (baseline costs) in which the budgets are stated."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from support import synthetic

# `dev.py` installs the product there alone. Beside the test libraries, msgspec would import `typing_extensions`.
_SCRIPTS_DIRECTORY = Path(__file__).parents[1] / ".venv" / "product" / "bin"
PROGRAM = _SCRIPTS_DIRECTORY / "dsh-custodian"
START = [_SCRIPTS_DIRECTORY / "python", "-c", "import argparse, dataclasses, json, pathlib, shutil, typing, zstandard"]
DECODE = ["zstd", "-t", "-q", "--no-asyncio"]
WALK = ["du", "-s"]
PEAK_MEMORY_MB = 64  # MB, for any command

_LOGS_PER_CALL = 2500
# A child inherits its parent's peak memory, so the process that measures must be a small one.
_MEASURE_SCRIPT = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak, status)
"""


class Cost(NamedTuple):
    ms: float
    cpu_ms: float = 0
    mb: float = 0


@contextmanager
def create_seeded_home(preset, seed):
    with tempfile.TemporaryDirectory() as scratch_directory:
        home_info = synthetic.generate_home(preset, Path(scratch_directory), seed)
        os.sync()
        yield Path(scratch_directory), home_info


def measure_process(command, stdin_bytes=b""):
    measurer = [sys.executable, "-S", "-c", _MEASURE_SCRIPT, *map(str, command)]
    seconds, cpu_seconds, peak, status = subprocess.check_output(measurer, input=stdin_bytes).split()
    if int(status):
        raise RuntimeError(f"{command[:6]} failed")
    return Cost(float(seconds) * 1000, float(cpu_seconds) * 1000, int(peak) / 2**20)


def measure_command(root, *arguments, stdin_bytes=b""):
    return measure_process([PROGRAM, *arguments, "--home", root], stdin_bytes)


def run_json(root, *arguments):
    """Run a command without timing it, and return its JSON output."""
    return json.loads(subprocess.check_output([PROGRAM, *arguments, "--home", root, "--json"]))


def get_newest_entry(root):
    return run_json(root, "trash")["entries"][0]


def measure_call(action, *arguments):
    start_time = time.perf_counter()
    action(*arguments)
    return Cost((time.perf_counter() - start_time) * 1000)


def measure_copy(log):
    target = log.parents[3] / "copy"
    cost = measure_call(_copy_and_sync, log, target)
    target.unlink()
    return cost


def measure_copies(logs):
    return Cost(sum(measure_copy(log).ms for log in logs))


def _copy_and_sync(log, target):
    with log.open("rb") as source, target.open("wb") as file:
        shutil.copyfileobj(source, file, 1 << 20)
        file.flush()
        os.fsync(file.fileno())


def measure_decoding_all(root):
    logs = sorted(Path(root).glob("sessions/*/*/*.zstd"))
    total = 0
    for start in range(0, len(logs), _LOGS_PER_CALL):
        total += measure_process([*DECODE, *logs[start : start + _LOGS_PER_CALL]]).ms
    return Cost(total)


class Samples(dict):
    """Costs by name. Floors and operations are sampled alternately, so that noise affects both."""

    def add(self, name, cost):
        self.setdefault(name, []).append(cost)

    def get_median_ms(self, name):
        return median(cost.ms for cost in self[name])

    def get_peak_mb(self):
        return max(cost.mb for costs in self.values() for cost in costs)
