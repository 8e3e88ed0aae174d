"""Starts real processes for the janitor to find. Each writes its pid to a file, and exits once its script is gone."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager

import psutil

from dsh_custodian.processes import termination
from dsh_custodian.settings import JanitorSettings
from support import live, rig, wine

WINDOWS = sys.platform == "win32"
PYTHON = sys._base_executable  # in a virtual environment on Windows, `sys.executable` is only a launcher
NO_MINIMUM_AGE = JanitorSettings.parse({})._replace(idle_minutes=0)

_DAEMON_SCRIPT = """\
import os, pathlib, signal, socket, subprocess, sys, time
script, name, traits = pathlib.Path(__file__), sys.argv[1], sys.argv[2:]
write_value = lambda suffix, text: script.with_name(name + suffix).write_text(str(text))
if "ignore-sigterm" in traits:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "graceful" in traits:
    signal.signal(signal.SIGTERM, lambda *_: (write_value(".exit", "bye"), sys.exit()))
if "server" in traits:
    server = socket.create_server(("127.0.0.1", 0))
    write_value(".port", server.getsockname()[1])
if "parent" in traits:
    unmarked = {key: value for key, value in os.environ.items() if not key.startswith("DSH_")}
    subprocess.Popen([sys.executable, "-S", script, name + "-child", "ignore-sigterm"], env=unmarked)
write_value(".pid", os.getpid())
deadline = time.monotonic() + 600
while script.exists() and not script.with_name(name + ".stop").exists() and time.monotonic() < deadline:
    time.sleep(0.25)
"""

# The first part of an MCP server script. It responds until the handshake is complete or its input is closed.
MCP_HANDSHAKE = """\
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "x", "version": "1"}}
        error = {"code": -32601, "message": "no"}
        reply = {"result": result} if request["method"] == "initialize" else {"error": error}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
    if request["method"] == "notifications/initialized":
        break
"""


def build_detach_code(command):
    """Return Python code that starts `command` as a daemon and exits."""
    option = "creationflags=s.DETACHED_PROCESS" if WINDOWS else "start_new_session=True"
    return (
        f"import subprocess as s; s.Popen({command!r}, stdin=s.DEVNULL, stdout=s.DEVNULL, stderr=s.DEVNULL, {option})"
    )


class Daemons:
    """Starts and finds named test daemons, whose files are in `directory`.

    Traits: "ignore-sigterm"; "graceful" writes NAME.exit on SIGTERM; "server" listens on the port in NAME.port;
    "parent" starts NAME-child without the DSH_ variables.
    """

    def __init__(self, directory):
        self.directory = directory
        self.script = directory / "daemon.py"
        self.script.write_text(_DAEMON_SCRIPT)

    def build_command(self, name, *traits):
        return [PYTHON, "-S", str(self.script), name, *traits]

    def start_orphan(self, name, *traits, **variables):
        """Start a daemon whose parent exits at once, with `variables` added to its environment, and return it."""
        subprocess.run(
            [PYTHON, "-S", "-c", build_detach_code(self.build_command(name, *traits))], env=os.environ | variables
        )
        return self[name]

    def wait_for_file(self, file_name):
        """Return the text of a file that a daemon writes, waiting until it has."""
        path = self.directory / file_name
        return live.wait_until(lambda: path.exists() and path.read_text())

    def stop(self, name):
        (self.directory / f"{name}.stop").touch()

    def __getitem__(self, name):
        return psutil.Process(int(self.wait_for_file(f"{name}.pid")))


def close_leftovers(home, pids, timeout_seconds=5):
    """Terminate the leftovers `pids`, which may be a dict from each pid to the `started` of its row."""
    return termination.terminate_leftovers(
        home,
        termination.select_leftovers(home, pids if isinstance(pids, dict) else dict.fromkeys(pids)),
        timeout_seconds,
    )


def build_marker(home, session="session-1", **extra):
    """Return the environment variables that the host gives a model's shell."""
    return {"DSH_SHELL": "1", "DSH_HOME": str(home.root), "DSH_SESSION_ID": session, **extra}


def build_mcp_patch(command):
    """Return a profile patch that makes the host start `command` as an MCP server."""
    config = {"transport": "stdio", "serverName": "idle", "command": command[0], "args": command[1:]}
    return f"- insert: [{json.dumps({'id': 'mcp', 'name': '@deepseek-ai/dsh-mcp-client', 'config': config})}]\n"


@contextmanager
def run_full_access_host(home, directory, *, plugin=False, patch=""):
    """Run the real host with full access, the only permission mode in which commands can leave processes running."""
    live.prepare_profile(home.root, plugin=plugin, patch=patch + (wine.create_fake_shell(directory) if WINDOWS else ""))
    with live.run_host(home.root, directory / "work", env={"DSH_PERMISSION_MODE": "danger-full-access"}) as host:
        yield host.start("session-1")


def build_shell_call(code, **extra):
    """Return a scripted tool call that runs the Python `code` in the host's shell."""
    tool, line = ("pwsh", wine.PYTHON_PREFIX + code) if WINDOWS else ("bash", shlex.join([PYTHON, "-c", code]))
    return rig.format_tool_call(tool, command=line, description="under test", **extra)


def get_pids(rows):
    return {row["pid"] for row in rows}


def get_reason_codes(rows):
    return sorted(row["reason"]["code"] for row in rows)
