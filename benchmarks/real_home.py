"""The doctor on a home of the real shape, against PARSE: one core decompressing every log and decoding each line."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import floors
import psutil
from report import Figure

from support import live, real_shape

TABLE = "`doctor` on a home of the real shape"
DOCTOR_BUDGET, SECOND_RUN_BUDGET, REPAIR_BUDGET = 1, 0.15, 3  # in PARSE
MEMORY_BUDGET = 128  # MB, over all processes

_PARSE = """
import io, json, pathlib, sys, zstandard
for path in pathlib.Path(sys.argv[1]).glob("sessions/*/*/*.zstd"):
    with path.open("rb") as file:
        for line in io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)):
            json.loads(line)
"""


def _time_command(command, expected_status=0):
    """Return the wall time of `command` in seconds."""
    start = time.perf_counter()
    status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
    if status != expected_status:
        raise RuntimeError(f"{command[:3]} exited with {status}, expected {expected_status}")
    return time.perf_counter() - start


def _measure_peak_memory(command):
    """Return the highest total resident memory of `command` and its children, in MB."""
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children()]))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.02)
    return peak / 2**20


def measure_doctor(seed, rounds):
    with tempfile.TemporaryDirectory() as scratch_directory:
        template, root = Path(scratch_directory, "template"), Path(scratch_directory, "home")
        real_shape.generate_home(template, seed)
        doctor = [floors.PROGRAM, "doctor", "--home", root]
        samples = []
        for _ in range(rounds):
            shutil.rmtree(root, ignore_errors=True)
            shutil.copytree(template, root)
            parse_seconds = _time_command([sys.executable, "-c", _PARSE, root])
            first_seconds, second_seconds = _time_command(doctor, 3), _time_command(doctor, 3)
            samples.append((parse_seconds, first_seconds, second_seconds, _time_command([*doctor, "--fix", "--yes"])))
        parse_ms, first_ms, second_ms, repair_ms = (median(column) * 1000 for column in zip(*samples, strict=True))
        yield Figure(TABLE, "PARSE, in ms", parse_ms)
        yield Figure(TABLE, "`doctor`, first run, in ms", first_ms, DOCTOR_BUDGET * parse_ms)
        yield Figure(TABLE, "`doctor` again, in ms", second_ms, SECOND_RUN_BUDGET * parse_ms)
        yield Figure(TABLE, "`doctor --fix` of 93 logs, in ms", repair_ms, REPAIR_BUDGET * parse_ms)
        peak_mb = _measure_peak_memory([floors.PROGRAM, "doctor", "--home", template])
        yield Figure(TABLE, "Peak memory of all processes, in MB", peak_mb, MEMORY_BUDGET)
        yield Figure(
            TABLE,
            "`doctor` again after a restart of the host, in ms",
            _time_after_restart(root),
            SECOND_RUN_BUDGET * parse_ms,
        )


def _time_after_restart(root):
    """Return the time in ms of a check in a new host, after an earlier host has validated every log."""
    live.prepare_profile(root, plugin=True)
    for _ in range(2):
        with live.run_host(root, root.parent / "cwd") as host:
            host.wait_for_worker()
            seconds = _time_command([floors.PROGRAM, "doctor", "--home", root])
    return seconds * 1000
