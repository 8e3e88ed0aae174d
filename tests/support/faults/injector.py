"""Injects a fault into a real process at a chosen step. A step is one change to the disk."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from functools import cache
from pathlib import Path

_KIT_DIRECTORY = Path(__file__).parent


class FaultInjector:
    """Injects faults into Python processes that are started with `env`. It keeps its files in `directory`."""

    def __init__(self, directory):
        directory.mkdir()
        shutil.copy(_KIT_DIRECTORY / "sitecustomize.py", directory)
        self._plan_path = directory / "plan.json"
        self._injected_flag_path = directory / "plan.json.injected"
        self.env = {"PYTHONPATH": os.pathsep.join(filter(None, (str(directory), os.environ.get("PYTHONPATH"))))}

    def arm(self, step, fault, **options):
        """Schedule `fault`, which is an errno, "kill", "kill host" or "interrupt", for step number `step`.

        Options: `persistent` also fails every later step; `two_volumes` makes moves to and from `agent-manager` fail
        with EXDEV; `host` is the pid for "kill host".
        """
        self._injected_flag_path.unlink(missing_ok=True)
        staged_path = self._plan_path.with_suffix(".staged")
        staged_path.write_text(json.dumps({"id": uuid.uuid4().hex, "step": step, "fault": fault, **options}))
        staged_path.replace(self._plan_path)

    def disarm(self):
        """Cancel the scheduled fault, and return whether it was injected."""
        self._plan_path.unlink(missing_ok=True)
        return self._injected_flag_path.exists()


def build_cli_command(home, *arguments):
    """Return the argument list that runs the command line on `home`."""
    return [sys.executable, "-m", "dsh_custodian", *map(str, arguments), "--home", str(home.root)]


def run_cli(home, *arguments, env=(), **options):
    """Run the command line on `home` in a subprocess, and return the `CompletedProcess`."""
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 120} | options
    return subprocess.run(build_cli_command(home, *arguments), env={**os.environ, **dict(env)}, **options)


class FaultRunner:
    """Runs the command line with an injected fault. Where `os.fork` exists, Python starts only once for all runs."""

    def __init__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="fault-runner-"))
        self._injector = FaultInjector(self._directory / "injector")
        self._server = None
        if hasattr(os, "fork"):
            self._server = subprocess.Popen(
                [sys.executable, "-B", "-P", _KIT_DIRECTORY / "fork_server.py"],  # writing bytecode would be a step
                env=os.environ | self._injector.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )

    def inject_fault(self, home, arguments, step, fault, *, stdin_path=os.devnull, **options):
        """Run the command line with `fault` at `step`. Return the `CompletedProcess` and whether it reached `step`."""
        self._injector.arm(step, fault, **options)
        if self._server:
            completed = self._run_in_fork(home, arguments, stdin_path)
        else:
            with open(stdin_path, "rb") as stdin:
                completed = run_cli(home, *arguments, env=self._injector.env, stdin=stdin)
        return completed, self._injector.disarm()

    def _run_in_fork(self, home, arguments, stdin_path):
        stdout, stderr = self._directory / "stdout", self._directory / "stderr"
        stdout.write_bytes(b"")
        stderr.write_bytes(b"")
        arguments = [*map(str, arguments), "--home", str(home.root)]
        request = {"arguments": arguments, "env": dict(os.environ), "stdout": str(stdout), "stderr": str(stderr)}
        print(json.dumps(request | {"stdin": str(stdin_path)}), file=self._server.stdin, flush=True)
        status = int(self._server.stdout.readline())
        return subprocess.CompletedProcess(arguments, status, stdout.read_bytes(), stderr.read_bytes())

    def close(self):
        if self._server:
            self._server.communicate()
        shutil.rmtree(self._directory)


@cache
def get_shared_runner():
    """Return the one `FaultRunner` of this test process."""
    runner = FaultRunner()
    atexit.register(runner.close)
    return runner
