"""The index of commands. Each group is one section of `--help` and one module, which lists its `COMMANDS`.

The names are declared here as well so that running a command imports only its own module.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from dsh_custodian.messages import Message


class Command(NamedTuple):
    name: str
    summary: Message
    examples: list[str]
    run: Callable[[Namespace], int | None]  # returns the exit status; None means 0
    add_arguments: Callable[[ArgumentParser], None] | None = None


class CommandGroup(NamedTuple):
    module_name: str
    heading: Message
    command_names: list[str]


COMMAND_GROUPS = [
    CommandGroup("browse", Message("cli.group-browse"), ["sessions", "list", "show"]),
    CommandGroup("agents", Message("cli.group-agents"), ["stop", "remove", "prune"]),
    CommandGroup("conversations", Message("cli.group-conversations"), ["delete", "move"]),
    CommandGroup("secrets", Message("search.group"), ["search", "redact"]),
    CommandGroup("trash", Message("cli.group-trash"), ["restore", "trash"]),
    CommandGroup("disk_space", Message("cli.group-disk-space"), ["usage", "clean"]),
    CommandGroup("automatic_cleanup", Message("retention.group"), ["auto-clean"]),
    CommandGroup("repair", Message("cli.group-repair"), ["doctor", "upgrade"]),
    CommandGroup("processes", Message("cli.group-processes"), ["ps", "close", "janitor"]),
    CommandGroup("installation", Message("cli.group-installation"), ["install", "uninstall", "status"]),
    CommandGroup("onboarding", Message("cli.group-onboarding"), ["demo", "completion"]),
]
COMMAND_NAMES = [name for group in COMMAND_GROUPS for name in group.command_names]


def load_command(name: str) -> Command:
    """Import the module of the command `name`, which must be in `COMMAND_NAMES`, and return its declaration."""
    group = next(group for group in COMMAND_GROUPS if name in group.command_names)
    commands: list[Command] = import_module(f"{__name__}.{group.module_name}").COMMANDS
    return next(command for command in commands if command.name == name)
