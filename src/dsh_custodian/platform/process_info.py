"""Inspects one process: its arguments, environment and ports, and from those its role and its home.

The process list lacks these details, so each takes a query of its own. A process that has exited or that denies access
gives an empty result, not an error.
"""

import os
import re
import sys
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING

from dsh_custodian.platform.base import Process

if TYPE_CHECKING:
    import psutil

_USER_DIRECTORY_VARIABLE = "USERPROFILE" if sys.platform == "win32" else "HOME"

_SDK_RUNTIME_PREFIX = "deepseek-harness-sdk-runtime-"  # the SDK locates its executable by this name
_DESKTOP_PREFIX = "deepseek harness"
_RUNNER_SCRIPT = ["dsh-subprocess-local", "lib", "runner.js"]
_HOST_SCRIPTS = (["@deepseek-ai", "dsh", "lib", "bin.js"], ["bin", "dsh"], [".bin", "dsh"])
_CUSTODIAN_PROGRAMS = ("dsh-custodian", "dsh-custodian.exe", "dsh-custodian.pyz")
_ELECTRON_NODE_SERVICE = "--utility-sub-type=node.mojom.NodeService"
_LINUX_MAX_NAME_LENGTH = 15


class Role(Enum):
    HOST = auto()
    RUNNER = auto()  # of the Desktop or npm host; proves that its parent is a host
    BARE_RUNNER = auto()  # of the PyPI host; other programs have such arguments, so it counts only under a known host
    WORKER = auto()  # our own worker


def read_arguments(process: Process) -> list[str]:
    """Return the command line of `process`. It may contain secrets, so match it but never display it."""
    return _query_psutil(process, lambda target: target.cmdline()) or []


def read_executable(process: Process) -> str | None:
    """Return the path of the executable of `process`."""
    return _query_psutil(process, lambda target: target.exe())


def read_listening_ports(process: Process) -> list[int]:
    """Return the TCP ports on which `process` listens, in ascending order."""
    sockets = _query_psutil(process, lambda target: target.net_connections("tcp")) or []
    return sorted({socket.laddr.port for socket in sockets if socket.status == "LISTEN"})


def read_open_paths(process: Process) -> list[str]:
    """Return the resolved paths of the regular files that `process` has open."""
    return [file.path for file in _query_psutil(process, lambda target: target.open_files()) or []]


def read_environment(process: Process) -> dict[str, str] | None:
    """Return the environment of `process`, or None if it is unreadable.

    An empty environment counts as unreadable, because that is how macOS hides those of Apple's programs, like /bin/sh.
    """
    return _query_psutil(process, lambda target: target.environ()) or None


def read_host_home(host: Process) -> str | None:
    """Return the home that `host` derives from its environment, or None if that is unreadable.

    Links and short names are not resolved, so the result is the same path alias that the host uses.
    """
    environment = read_environment(host)
    if environment is None:
        return None
    home = environment.get("DSH_HOME", "").strip() or "~/.dsh"
    if home.startswith("~"):
        user_directory = environment.get(_USER_DIRECTORY_VARIABLE, os.path.expanduser("~"))
        home = user_directory + home.removeprefix("~")
    if os.path.isabs(home):
        return os.path.normpath(home)
    return _query_psutil(host, lambda target: os.path.normpath(os.path.join(target.cwd(), home)))


def _query_psutil[Result](process: Process, query: Callable[["psutil.Process"], Result]) -> Result | None:
    import psutil  # imported on first use, to keep the memory of an idle worker low

    try:
        return query(psutil.Process(process.pid))
    except (psutil.Error, OSError, SystemError):  # on macOS, psutil 7.2.2 reports one kind of denial as a SystemError
        return None


def may_be_host_name(process_name: str) -> bool:
    """Return whether an npm or PyPI host can have `process_name`. This avoids reading the arguments of every process.

    Linux reports the name of Node's main thread, and truncates names.
    """
    return process_name.lower().startswith(("node", "mainthread", _SDK_RUNTIME_PREFIX[:_LINUX_MAX_NAME_LENGTH]))


def is_desktop_name(process_name: str) -> bool:
    """Return whether `process_name` is that of the Desktop app. A name justifies caution, but never a termination."""
    return process_name.lower().startswith(_DESKTOP_PREFIX)


def may_be_host(process: Process) -> bool:
    """Return whether `process` is an npm or PyPI host, or a process of the Desktop app that can run one."""
    if is_desktop_name(process.name):
        arguments = read_arguments(process)
        is_electron_helper = any(argument.startswith("--type=") for argument in arguments)
        runs_node = not is_electron_helper or _ELECTRON_NODE_SERVICE in arguments
        return runs_node and classify_arguments(arguments) is not Role.RUNNER
    return may_be_host_name(process.name) and read_role(process) is Role.HOST


def read_role(process: Process) -> Role | None:
    """Return the role of `process`, or None if it is neither a host, a runner nor our worker."""
    return classify_arguments(read_arguments(process))


def classify_arguments(arguments: Sequence[str]) -> Role | None:
    """Return the role of a process whose command line is `arguments`, or None if it has none.

    Arguments are matched by position, because the user's command, which comes later, may contain anything.
    """
    if not arguments:
        return None
    program, *rest = arguments
    if len(rest) > 1 and rest[0] == "--":
        return Role.BARE_RUNNER
    if len(rest) > 2 and rest[1] == "--" and _ends_with_components(rest[0], _RUNNER_SCRIPT):
        return Role.RUNNER
    if rest and arguments[-1] == "worker" and _split_path(arguments[-2])[-1] in _CUSTODIAN_PROGRAMS:
        return Role.WORKER
    if _split_path(program)[-1].startswith(_SDK_RUNTIME_PREFIX):
        return Role.HOST
    script = next((argument for argument in rest if not argument.startswith("-")), "")
    if any(_ends_with_components(script, components) for components in _HOST_SCRIPTS):
        return Role.HOST
    return None


def _split_path(path: str) -> list[str]:
    """Return the lower-case components of `path`, which may use either kind of separator."""
    return re.split(r"[\\/]+", path.lower())


def _ends_with_components(path: str, components: list[str]) -> bool:
    return _split_path(path)[-len(components) :] == components
