"""Each command on two homes that differ tenfold in one dimension. The larger may take 12 times the CPU time."""

import tempfile
from pathlib import Path

import floors
from report import Figure

from support import synthetic

TABLE = "CPU time at ten times the size, in seconds"
SCALING_FACTOR = 12
READ_COMMANDS = (["sessions"], ["usage"], ["doctor"], ["search", "not in any log"])


def _list_commands_by_conversations(root, count, seed):
    conversation_ids = synthetic.generate_wide_home(count, root, seed)
    yield from READ_COMMANDS
    yield ["delete", "--older-than=0", "--yes"]
    yield ["trash"]
    yield ["delete", "--purge", "--yes", *conversation_ids]


def _list_commands_by_projects(root, count, seed):
    home = synthetic.Home(root, "/", seed, result_lines=2)
    for number in range(count):
        project = root / "projects" / str(number)
        project.mkdir(parents=True)
        home.set_project(str(project))
        synthetic.Log(home).grow(5).save()
    yield from READ_COMMANDS
    yield ["delete", "--older-than=0", "--yes"]
    yield ["restore", "--last"]
    yield ["move", "--from", root / "projects", "--to", (root / "projects").rename(root / "moved"), "--yes"]
    yield ["delete", "--older-than=0", "--purge", "--yes"]


def _list_commands_by_depth(root, depth, seed):
    conversation_id = synthetic.generate_deep_home(depth, root, seed)
    yield from READ_COMMANDS
    yield ["list", "--session", conversation_id]
    yield ["show", conversation_id, "--target", f"level-{depth}"]
    yield ["prune", "--older-than=0", "--yes"]
    yield ["restore", "--last"]
    yield ["delete", conversation_id]
    yield ["trash", "--empty", "--yes"]


def _list_commands_by_entries(root, count, seed):
    synthetic.generate_wide_home(count, root, seed)
    floors.run_json(root, "prune", "--older-than=0", "--yes")
    yield from (["trash"], ["sessions"], ["usage"], ["clean", "--yes"], ["trash", "--empty", "--yes"])


DIMENSIONS = {
    "conversations": (_list_commands_by_conversations, 50),
    "projects": (_list_commands_by_projects, 100),
    "depth": (_list_commands_by_depth, 150),
    "entries": (_list_commands_by_entries, 50),
}


def _measure_commands(list_commands, size, seed):
    """Return the CPU seconds of each command that `list_commands` yields, by its name and its switches."""
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch_directory:
        root = Path(scratch_directory).resolve()
        for command in list_commands(root, size, seed):
            name = " ".join([command[0], *(word for word in command if word in ("--purge", "--empty"))])
            seconds[name] = floors.measure_command(root, *command).cpu_ms / 1000
    return seconds


def measure_scaling(seed, dimensions=DIMENSIONS):
    """Yield each figure with the name of its column."""
    for dimension in dimensions:
        list_commands, size = DIMENSIONS[dimension]
        baseline, tenfold = (_measure_commands(list_commands, count, seed) for count in (size, 10 * size))
        for name, seconds in baseline.items():
            row = f"`{name}`, {dimension} {size:,} and {10 * size:,}"
            yield "Baseline", Figure(TABLE, row, seconds)
            yield "Tenfold", Figure(TABLE, row, tenfold[name], SCALING_FACTOR * seconds)
