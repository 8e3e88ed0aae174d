"""Runs over a whole home of many small conversations, with the host closed and beside a web host."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import floors
import psutil
from commands import MEMORY_TABLE
from in_host import WORKER_AFTER_BATCH_MB, WebClient, create_wide_web_home, get_memory_mb
from report import Figure

from dsh_custodian.home.roots import locate_home
from dsh_custodian.state import hosts
from support import rig, synthetic
from support.live import wait_until

WHOLE_HOME = "Whole-home runs, in seconds of CPU"
BESIDE_HOST = "A web host during a whole-home `prune` and its undo"
READ_ONLY = "`doctor`"
PRUNE = ["prune", "--older-than=0", "--yes"]
DOCTOR_COST_FACTOR = 5
SCALING_FACTOR = 12
HOST_GROWTH_MB = 100  # MB


def measure_runs(preset, seed):
    """Return the costs by name. Only CPU time is measured, so the three runs are concurrent, on separate homes."""
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(_run_on_new_home, run, preset, seed)
            for run in (_measure_prune, _measure_delete, _measure_repair)
        ]
    costs = {}
    for job in jobs:
        costs |= job.result()
    return costs


def _run_on_new_home(run, preset, seed):
    with floors.create_seeded_home(preset, seed) as (root, home_info):
        return run(root, home_info["conversations"])


def _run_and_undo(root, name, arguments):
    cost = floors.measure_command(root, *arguments)
    batch = floors.get_newest_entry(root)["batch"]
    return {name: cost, f"`restore` after {name}": floors.measure_command(root, "restore", batch)}


def _measure_prune(root, conversations):
    return _run_and_undo(root, "`prune`", PRUNE)


def _measure_delete(root, conversations):
    checking = {READ_ONLY: floors.measure_command(root, "doctor")}
    return checking | _run_and_undo(root, "`delete`", ["delete", "--older-than=0", "--yes"])


def _measure_repair(root, conversations):
    (project,) = (root / "sessions").iterdir()
    for conversation in conversations:
        with (project / conversation / "session.v4.jsonl.zstd").open("ab") as log:
            log.write(synthetic.BLANK_LINE)
    return _run_and_undo(root, "`doctor --fix`", ["doctor", "--fix", "--yes"])


def make_figures(costs, *, is_narrow, baseline_costs=None):
    for name, cost in costs.items():
        budget_ms = None
        if name != READ_ONLY and is_narrow:
            budget_ms = DOCTOR_COST_FACTOR * costs[READ_ONLY].cpu_ms
        elif name != READ_ONLY and baseline_costs:
            budget_ms = SCALING_FACTOR * baseline_costs[name].cpu_ms
        yield Figure(WHOLE_HOME, name, cost.cpu_ms / 1000, budget_ms and budget_ms / 1000)
    peak = max(cost.mb for cost in costs.values())
    yield Figure(MEMORY_TABLE, "Highest peak of any command", peak, floors.PEAK_MEMORY_MB if is_narrow else None)


def measure_host(seed):
    with create_wide_web_home(500, seed) as root, rig.run_web_host(root) as url:
        client = WebClient(url)
        (presence_record,) = wait_until(lambda: hosts.list_workers(locate_home(str(root))))
        host, worker = psutil.Process(presence_record.host_pid), psutil.Process(presence_record.pid)
        idle = median(floors.measure_call(client.list_sessions).ms for _ in range(5))
        memory_before = get_memory_mb(host)
        lists, memories = [], []

        def watch(*arguments):
            with subprocess.Popen([floors.PROGRAM, *arguments, "--home", root], stdout=subprocess.DEVNULL) as command:
                while command.poll() is None:
                    lists.append(floors.measure_call(client.list_sessions).ms)
                    memories.append(get_memory_mb(host))
                    time.sleep(1)
            if command.returncode:
                raise RuntimeError(f"{arguments} failed")

        watch(*PRUNE)
        watch("restore", floors.get_newest_entry(root)["batch"])
        yield Figure(BESIDE_HOST, "Its session list when idle, in ms", idle)
        yield Figure(BESIDE_HOST, "Its session list meanwhile, in ms", median(lists), 2 * idle)
        yield Figure(BESIDE_HOST, "The slowest of those, in ms", max(lists))
        yield Figure(BESIDE_HOST, "Its growth, in MB", max(memories) - memory_before, HOST_GROWTH_MB)
        yield Figure(
            MEMORY_TABLE, "Idle worker, after a prune and its undo", get_memory_mb(worker), WORKER_AFTER_BATCH_MB
        )
