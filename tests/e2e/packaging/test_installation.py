"""Installing the distribution outside the checkout, in each way that people do, with no Node on PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.homes import LEAD
from support.live import wait_until

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[3]
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout.decode(errors="replace")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", directory, CHECKOUT)
    return next(directory.glob("*.whl"))


def install_with_pip(source, directory):
    run(sys.executable, "-m", "venv", directory)
    run(directory / SCRIPTS / "python", "-m", "pip", "install", source)
    return directory / SCRIPTS


def install_from_git(_, directory):
    return install_with_pip(f"git+{CHECKOUT.as_uri()}", directory)


def install_with_uv(wheel, directory):
    locations = {"UV_TOOL_DIR": str(directory), "UV_TOOL_BIN_DIR": str(directory / "on-path")}
    run(sys.executable, "-m", "uv", "tool", "install", "--python", sys.executable, wheel, env=os.environ | locations)
    return directory / "on-path"


def install_with_pipx(wheel, directory):
    locations = {
        "PIPX_HOME": str(directory),
        "PIPX_BIN_DIR": str(directory / "on-path"),
        "PIPX_MAN_DIR": str(directory / "man"),
    }
    run(sys.executable, "-m", "pipx", "install", wheel, env=os.environ | locations)
    return directory / "on-path"


@pytest.mark.parametrize("install", [install_with_pip, install_from_git, install_with_uv, install_with_pipx])
def test_demo_the_installer_and_a_live_removal_work(install, wheel, home, tmp_path):
    scripts = install(wheel, tmp_path / "installed")
    program, bare = shutil.which("dsh-custodian", path=scripts), {"PATH": str(scripts)}
    options = {"cwd": tmp_path, "env": os.environ | bare | {"DSH_HOME": str(home.root)}}

    assert "Restored" in run(program, "demo", **options)
    run(program, "install", **options)
    with home.start_host(env=bare) as host:
        assert "Removed" in host.resume(LEAD).call_tool("agent_remove", target="mate")
        run(program, "remove", "--session", LEAD, "--target", "peer", **options)
        assert host.list_teammate_names() == []

        # The environment can go, even under a running worker.
        worker = host.wait_for_worker()["pid"]
        shutil.rmtree(tmp_path / "installed")
        assert "Restored" in host.call_tool("agent_restore", target="mate")
        psutil.Process(worker).kill()
        wait_until(lambda: host.wait_for_worker()["pid"] != worker)
        assert "Restored" in host.call_tool("agent_restore", target="peer")
