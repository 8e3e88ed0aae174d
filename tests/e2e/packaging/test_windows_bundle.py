"""The released bundle in the Windows host, on a bare Python that lies where the Desktop app keeps its own."""

import json
import os
import subprocess
import sys
import tarfile

import psutil
import pytest

from support import live, wine
from support.live import has_ended, wait_until
from support.processes import build_detach_code, build_shell_call
from support.profiles import get_environment_without_python, make_bare_runtime, read_manifest

pytestmark = pytest.mark.packaging

SETTINGS = "- id: dsh-custodian\n  config: {idleMinutes: 1, intervalSeconds: 30}\n"


def add_as_pnpm_would(tarball, directory):
    bundle = directory / "node_modules" / "dsh-custodian"
    with tarfile.open(tarball) as packed:
        for member in packed:
            path = bundle / member.name.removeprefix("package/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(packed.extractfile(member).read())
    manifest = read_manifest(directory)
    manifest["dependencies"]["dsh-custodian"] = f"file:{tarball}"
    manifest["dsh"]["profile"]["bundles"].append("dsh-custodian")
    (directory / "package.json").write_text(json.dumps(manifest))
    return bundle


def test_windows_bundle_closes_a_runner_launches_and_is_replaced_while_running(tarball, empty_home, daemons, tmp_path):
    live.prepare_profile(empty_home.root, patch=SETTINGS + wine.create_fake_shell(tmp_path))
    bundle = add_as_pnpm_would(tarball, empty_home.root / "profiles" / "sdk")
    python = make_bare_runtime(tmp_path / "Desktop (x64)")
    assert subprocess.run([python, "-c", "import psutil"], capture_output=True).returncode == 1
    machine = get_environment_without_python(tmp_path)
    desktop = {"DSH_PRIMARY_RUNTIME": str(tmp_path / "Desktop (x64)"), "DSH_PERMISSION_MODE": "danger-full-access"}
    log = empty_home.root / "shell-janitor.log"

    with empty_home.start_host(env=machine | desktop) as host:
        listing = host.start("session-1").call_tool("agent_list")
        assert "Total" in listing, listing
        worker = psutil.Process(host.wait_for_worker()["pid"])
        assert worker.cmdline()[0] == str(python)
        host.run_turn(
            build_shell_call(build_detach_code(daemons.build_command("daemon"))), live.make_teammate_call("mate")
        )
        daemon = daemons["daemon"]
        host.wait_until_idle()

        env = os.environ | machine | {"DSH_HOME": ""}
        launcher = bundle / "bin" / "dsh-custodian.cmd"
        removal = [launcher, "remove", "--session", "session-1", "--target", "mate"]
        assert subprocess.run(removal, env=env, stdin=subprocess.DEVNULL).returncode == 0
        assert subprocess.run(removal, env=env, stdin=subprocess.DEVNULL).returncode == 1
        assert host.list_teammate_names() == []

        upgrade = [sys.executable, "-m", "dsh_custodian", "install", "--home", empty_home.root, "--json"]
        assert json.loads(subprocess.check_output(upgrade))["profiles"][0]["restart"] == "yes"
        assert "Total" in host.call_tool("agent_list")

        wait_until(lambda: log.exists() and "Closed runner" in log.read_text(encoding="utf-8"), timeout_seconds=240)
        assert host.wait_for_worker()["pid"] == worker.pid
        assert not has_ended(daemon)
