"""Which Python the plugin takes. Shell scripts stand in for those that cannot run it."""

import json
import os
import sys

import psutil
import pytest

from support import live
from support.live import has_ended, wait_until
from support.profiles import get_environment_without_python, make_bare_runtime

pytestmark = [pytest.mark.host, pytest.mark.slow]

TOO_OLD = f"""exec {sys.executable} -S -c '
import runpy, sys
sys.version_info, sys.version = (3, 9, 6), "3.9.6"
runpy.run_path(sys.argv[-2], run_name="__main__")' "$@"
"""
# As on macOS, when the system refuses to load our native modules.
REFUSING = f"""exec {sys.executable} -S -c '
import runpy, sys
def refuse(event, arguments):
    if event == "import" and "backend_c" in arguments[0]:
        raise ImportError("code signature not valid")
sys.addaudithook(refuse)
sys.argv = sys.argv[-2:]
runpy.run_path(sys.argv[0], run_name="__main__")' "$@"
"""
STORE_STUB = "echo 'Python was not found; run without arguments to install from the Microsoft Store' >&2; exit 49"


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return path


def prepare(root, setting, recorded):
    patch = f"- id: dsh-custodian\n  config: {json.dumps({'python': setting})}\n"
    live.prepare_profile(root, plugin=True, patch=patch)
    record = root / "profiles" / "sdk" / "node_modules" / "dsh-custodian" / "interpreter.json"
    record.write_text(json.dumps({"python": str(recorded)}))


def test_interpreters_are_tried_in_order_and_each_failure_is_reported(root, tmp_path):
    setting = write_script(tmp_path / "set" / "python", TOO_OLD)
    recorded = write_script(tmp_path / "recorded", "echo hello; read line")
    own = write_script(tmp_path / "runtime/dependencies/python/bin/python3", REFUSING)
    system = write_script(tmp_path / "bin" / "python", STORE_STUB)
    prepare(root, f' "{setting}" ', recorded)
    env = get_environment_without_python(tmp_path) | {
        "DSH_PRIMARY_RUNTIME": str(tmp_path / "runtime"),
        "PATH": str(system.parent),
    }

    with live.run_host(root, root / "work", env=env) as host:
        tried = [
            line for line in host.start("session-1").call_tool("agent_list").splitlines() if line.startswith("Tried")
        ]
        reasons = {setting: "too old (Python 3.9.6", recorded: "not JSON-RPC", own: "code signature", system: "Store"}
        for line, (python, reason) in zip(tried, reasons.items(), strict=False):
            assert line.startswith(f"Tried {python}: ")
            assert reason in line
        assert len(tried) >= len(reasons)

        system.with_name("python3").symlink_to(os.path.realpath(sys.executable))
        assert "Total" in host.call_tool("agent_list")


def test_hanging_interpreter_is_killed_and_not_waited_for_again(root, tmp_path):
    starts = tmp_path / "starts"
    hanging = write_script(tmp_path / "hanging", f"echo $$ >>'{starts}'; while read line; do :; done")
    prepare(root, str(hanging), make_bare_runtime(tmp_path / "runtime"))

    with live.run_host(root, root / "work") as host:
        stuck = psutil.Process(int(wait_until(lambda: starts.exists() and starts.read_text())))
        assert "Total" in host.start("session-1").call_tool("agent_list")
        wait_until(lambda: has_ended(stuck))
        first = host.wait_for_worker()["pid"]
        psutil.Process(first).kill()
        wait_until(lambda: host.wait_for_worker()["pid"] != first)
    assert len(starts.read_text().split()) == 1
