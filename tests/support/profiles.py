"""Profiles for the installer's tests: other people's plugins, and the real host's own view of them."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from support import rig

PNPM = Path(__file__).parents[2] / "plugin" / "node_modules" / ".bin"


def make_profile(home, name="sdk"):
    rig.make_profile(home, name)
    return Path(home, "profiles", name)


def read_manifest(directory):
    return json.loads((directory / "package.json").read_bytes())


def read_files(directory):
    """Return every file under `directory`, with its bytes."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def write_bundle(directory, name, row="other", config=None, code="export function apply() {}"):
    """Write a minimal plugin with one configuration row."""
    directory.mkdir(parents=True)
    package = {"name": name, "version": "1.0.0", "type": "module", "exports": {".": "./index.js"}}
    (directory / "package.json").write_text(json.dumps(package | {"dsh": {"bundle": {"patch": "./cordis.patch.yml"}}}))
    (directory / "cordis.patch.yml").write_text(json.dumps([{"insert": [{"id": row, "name": name, "config": config}]}]))
    (directory / "index.js").write_text(code)
    return directory


def add_bundle(directory, name, **options):
    """Add a minimal, enabled plugin to a profile."""
    for parent in ("vendor", "node_modules"):
        write_bundle(directory / parent / name, name, **options)
    manifest = read_manifest(directory)
    manifest["dependencies"][name] = f"file:vendor/{name}"
    manifest["dsh"]["profile"]["bundles"].append(name)
    (directory / "package.json").write_text(json.dumps(manifest, indent=2))


def run_host_command(home, *arguments):
    """Run the host's command line, with pnpm on PATH, and return all that it printed."""
    user = Path(home, "user")
    user.mkdir(exist_ok=True)
    env = {**os.environ, **rig.NO_TELEMETRY, "DSH_HOME": str(home), "HOME": str(user), "npm_config_offline": "true"}
    env["PATH"] = f"{PNPM}{os.pathsep}{env['PATH']}"
    command = [rig.get_host_executable(), *map(str, arguments)]
    done = subprocess.run(command, env=env, cwd=user, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    output = (done.stdout + done.stderr).decode()
    assert done.returncode == 0, output
    return output


def list_offered_tools(home):
    """Return the names of the tools that the real host, started on the sdk profile, offers to the model."""
    with rig.run_harness(home, Path(home, "work")) as harness:
        harness.start_session().run("hello")
        return {tool["name"] for request in harness.model.requests for tool in request.get("tools", [])}


def make_bare_runtime(directory):
    """Create a Python without packages, in the layout of the Desktop app's, and return its executable."""
    python = directory / "dependencies" / "python"
    venv.create(python, symlinks=os.name != "nt")
    if os.name != "nt":
        return python / "bin" / "python3"
    # The real program, and not the launcher that a virtual environment has. It finds its library by pyvenv.cfg.
    base = Path(sys._base_executable)
    for file in (base, *base.parent.glob("*.dll"), *base.parent.glob("Library/bin/*.dll")):  # the last are conda's
        shutil.copy(file, python)
    return python / "python.exe"


def get_environment_without_python(directory):
    """Return the environment of a host on a machine that has no Python and has never unpacked a bundle."""
    missing_directory = str(directory / "nowhere")
    variables = dict.fromkeys(("PATH", "PYTHONPATH", "LOCALAPPDATA", "PROGRAMFILES"), missing_directory)
    return variables | {"XDG_CACHE_HOME": str(directory / "cache")}


def prepare_for_pnpm(directory):
    """Give one of the rig's profiles what the host's own have, and declare the packages that pnpm would delete."""
    (directory / "pnpm-workspace.yaml").write_text("packages:\n  - .\n\nnodeLinker: hoisted\nautoInstallPeers: false\n")
    manifest = read_manifest(directory)
    for package in directory.glob("node_modules/@deepseek-ai/*"):
        copy = shutil.copytree(package, directory / "vendor" / package.name)
        # The host supplies what it depends on, and pnpm must not look for that in a registry.
        (copy / "package.json").write_text(json.dumps(read_manifest(copy) | {"dependencies": {}}))
        manifest["dependencies"][f"@deepseek-ai/{package.name}"] = f"file:vendor/{package.name}"
    (directory / "package.json").write_text(json.dumps(manifest, indent=2))
