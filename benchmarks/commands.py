"""Every command with the host closed, on a home with one big conversation."""

import shutil
from pathlib import Path

import floors
from report import Figure

from support.homes import encode_frame, encode_line

FLOORS_TABLE = "Floors, in ms"
COMMANDS_TABLE = "Commands with the host closed, in ms"
MEMORY_TABLE = "Memory and disk, in MB"
TARGET_COUNT = 50
TEAMMATE_COUNT = 8
SECRET = "sk-7Qf3Zx9LmV2pKc8RtY5w"


def make_prune_arguments(home_info):
    rules = ["--older-than=0", "--teammates", f"--keep={home_info['children'] // 20}"]
    return ["prune", "--session", home_info["parent"], *rules, "--yes"]


def measure_commands(root, home_info, preset, rounds):
    floor_samples, command_samples = floors.Samples(), floors.Samples()
    log, session = Path(home_info["log"]), ["--session", home_info["parent"]]
    jobs = home_info["children"] - TEAMMATE_COUNT
    target_arguments = [f"--target=job-{n * jobs // TARGET_COUNT}" for n in range(TARGET_COUNT)]

    def time_command(name, *arguments, **options):
        command_samples.add(name, floors.measure_command(root, *arguments, **options))

    def time_with_undo(name, *arguments):
        time_command(name, *arguments)
        time_command(f"`restore` after {name}", "restore", floors.get_newest_entry(root)["name"])

    title = {"title": SECRET, "messageSeqs": [], "source": {"kind": "user"}}
    with log.open("ab") as file:
        file.write(
            encode_frame(encode_line({"type": "session/title", "seq": home_info["events"], "time": 1, "data": title}))
        )
    size_at_first = _compute_size(root)
    for _ in range(rounds):
        floor_samples.add("START", floors.measure_process(floors.START))
        floor_samples.add("DECODE", floors.measure_process([*floors.DECODE, log]))
        floor_samples.add("COPY", floors.measure_copy(log))
        floor_samples.add("WALK", floors.measure_process([*floors.WALK, root]))
        floor_samples.add("ALL", floors.measure_decoding_all(root))
        shutil.rmtree(root / "cache", ignore_errors=True)
        time_command("`sessions`, first run", "sessions")
        time_command("`list`, first run", "list", *session)
        time_command("`show`, first run", "show", home_info["parent"])
        time_command("`doctor`, first run", "doctor")
        time_command("`doctor`, again", "doctor")
        time_command("`sessions`", "sessions")
        time_command("`list`", "list", *session)
        time_command("`show`", "show", home_info["parent"])
        time_command("`usage`", "usage")
        time_with_undo("`remove`", "remove", *session, "--target", home_info["teammate"])
        if jobs >= TARGET_COUNT:
            time_with_undo("`remove` of 50", "remove", *session, *target_arguments)
        time_with_undo("`delete`", "delete", home_info["parent"], "--yes")
    added = _compute_size(root) - size_at_first

    time_with_undo("`prune` of 95%", *make_prune_arguments(home_info))
    time_command("`remove --purge`", "remove", *session, "--target", "job-3", "--purge", "--yes")
    floors.run_json(root, "remove", *session, "--target", "job-2")
    time_command("`trash`", "trash")
    time_command("`trash --empty`", "trash", "--empty", "--yes")
    time_command("`clean`", "clean", "--yes")
    time_command("`ps`", "ps")
    time_command("`status`", "status")
    for _ in range(rounds):  # after `clean`, since ALL does not count the backups
        floor_samples.add("ALL", floors.measure_decoding_all(root))
        time_command("`search`", "search", SECRET)
    time_command("`redact` in the big log", "redact", "--stdin", "--yes", stdin_bytes=SECRET.encode())
    one_copy = 1.01 * log.stat().st_size + 4096  # a backup has a small file beside it
    agents = floors.run_json(root, "list", *session)
    moved_ids = [home_info["parent"], *(agent["id"] for agent in agents["teammates"] + agents["subagents"])]
    moved_logs = [log.parents[1] / session_id / log.name for session_id in moved_ids]
    floor_samples.add("COPY of each moved log", floors.measure_copies(moved_logs))
    time_with_undo("`move` of the big conversation", "move", home_info["parent"], "--to", root)

    budgets = _compute_budgets(floor_samples, command_samples, preset)
    for name in floor_samples:
        yield Figure(FLOORS_TABLE, name, floor_samples.get_median_ms(name))
    for name in command_samples:
        yield Figure(COMMANDS_TABLE, name, command_samples.get_median_ms(name), budgets.get(name))
    yield Figure(MEMORY_TABLE, "Highest peak of any command", command_samples.get_peak_mb(), floors.PEAK_MEMORY_MB)
    for name, costs in command_samples.items():
        if (peak_mb := max(cost.mb for cost in costs)) > floors.PEAK_MEMORY_MB:
            yield Figure(MEMORY_TABLE, f"Peak of {name}", peak_mb, floors.PEAK_MEMORY_MB)
    yield Figure(MEMORY_TABLE, "Disk added by all the removals and their undo", added / 2**20, one_copy / 2**20)


def _compute_budgets(floor_samples, command_samples, preset):
    start = floor_samples.get_median_ms("START")
    listing = (10 if preset == "large" else 2) * start
    reading = (5 if preset == "large" else 3) * start
    rewriting = 4 * start + 3 * floor_samples.get_median_ms("COPY")
    deleting = 1.5 * start + 1.5 * floor_samples.get_median_ms("DECODE") + 3 * floor_samples.get_median_ms("COPY")
    searching = 2 * start + 1.5 * floor_samples.get_median_ms("ALL")
    return {
        "`search`": searching,
        "`redact` in the big log": searching + 3 * floor_samples.get_median_ms("COPY"),
        "`move` of the big conversation": searching + 3 * floor_samples.get_median_ms("COPY of each moved log"),
        "`sessions`, first run": listing + 1.5 * floor_samples.get_median_ms("ALL"),
        "`sessions`": listing,
        "`list`": reading,
        "`show`": reading,
        "`usage`": 2 * start + 4 * floor_samples.get_median_ms("WALK"),
        "`remove`": rewriting,
        "`restore` after `remove`": rewriting,
        "`remove` of 50": 2 * command_samples.get_median_ms("`remove`"),
        "`restore` after `remove` of 50": 2 * command_samples.get_median_ms("`restore` after `remove`"),
        "`delete`": deleting,
        "`restore` after `delete`": deleting,
        "`doctor`, first run": 2 * start + 5 * floor_samples.get_median_ms("ALL"),
    }


def _compute_size(root):
    """Return the total size of the files below `root`, counting hard links once, without the caches."""
    files = [path.stat() for path in root.rglob("*") if path.is_file() and not path.is_relative_to(root / "cache")]
    return sum({file.st_ino: file.st_size for file in files}.values())
