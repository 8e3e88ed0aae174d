"""The released bundle, on a machine where dsh-custodian is installed nowhere."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from dsh_custodian import __version__
from dsh_custodian.installer import bundle
from support import rig
from support.gui import TIMEOUT_MS, Gui, click_buttons, launch_chromium
from support.homes import LEAD, Sandbox
from support.live import has_ended, make_subagent_call, wait_until
from support.profiles import (
    PNPM,
    add_bundle,
    get_environment_without_python,
    make_bare_runtime,
    prepare_for_pnpm,
    read_manifest,
    run_host_command,
)

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[3]
NATIVE_SUFFIXES = {
    "win-amd64": "cp{}-win_amd64.pyd",
    "win-arm64": "cp{}-win_arm64.pyd",
    "darwin-arm64": "cpython-{}-darwin.so",
    "darwin-x86_64": "cpython-{}-darwin.so",
    "linux-x86_64": "cpython-{}-x86_64-linux-gnu.so",
    "linux-aarch64": "cpython-{}-aarch64-linux-gnu.so",
}


def read_tarball(tarball):
    with tarfile.open(tarball) as packed:
        return {member.name.removeprefix("package/"): packed.extractfile(member).read() for member in packed}


def test_bundle_is_small_reproducible_and_covers_every_platform(tarball, build_bundle, tmp_path):
    assert tarball.stat().st_size < 16_000_000
    assert build_bundle(tmp_path).read_bytes() == tarball.read_bytes()

    files = read_tarball(tarball)
    manifest = json.loads(files["package.json"])
    assert manifest["version"] == __version__
    assert not manifest.keys() & {"scripts", "dependencies", "optionalDependencies", "private"}
    assert files.keys() >= {"LICENSE", "README.md", "bin/dsh-custodian", "bin/dsh-custodian.cmd"}
    for name in bundle.LIBRARY_NAMES:
        assert re.search(rf"==== {name} \S+ ====\s+[^=]*(Licen|Copyright)", files["THIRD-PARTY-LICENSES.txt"].decode())

    members = zipfile.ZipFile(io.BytesIO(files["dsh-custodian.pyz"])).namelist()
    for platform, suffix in NATIVE_SUFFIXES.items():
        assert any(name.startswith(f"{platform}/psutil/_psutil_") for name in members)
        for python in range(312, 316):
            assert f"{platform}/zstandard/backend_c.{suffix.format(python)}" in members
            assert f"{platform}/msgspec/_core.{suffix.format(python)}" in members


def test_every_dependency_is_bundled_and_pinned():
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    pinned = re.findall(r"^(\S+)==\S+ \\\n +--hash=", (CHECKOUT / "packaging/requirements.txt").read_text(), re.M)
    assert sorted(re.split("[<>=]", requirement)[0] for requirement in declared) == sorted(bundle.LIBRARY_NAMES)
    assert pinned == sorted(name.replace(".", "-") for name in bundle.LIBRARY_NAMES)


def check_out_version(version, directory):
    """The source of an earlier version, from the checkout's history."""
    search = ["git", "log", "--format=%H", f'-S__version__ = "{version}"', "--", "src/dsh_custodian/__init__.py"]
    first_commit = subprocess.check_output(search, cwd=CHECKOUT, text=True).split()[-1]
    source = subprocess.check_output(["git", "archive", "--format=zip", first_commit, "src"], cwd=CHECKOUT)
    zipfile.ZipFile(io.BytesIO(source)).extractall(directory)
    return directory / "src"


def launch(root, *arguments, profile="sdk"):
    """The bundle's own command line, with nothing of the test's environment."""
    name = "dsh-custodian.cmd" if os.name == "nt" else "dsh-custodian"
    launcher = root / "profiles" / profile / "node_modules" / "dsh-custodian" / "bin" / name
    env = {name: value for name, value in os.environ.items() if name != "DSH_HOME"} | get_environment_without_python(
        root.parent
    )
    done = subprocess.run([launcher, *arguments, "--json"], env=env, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.pnpm
def test_bundle_upgrades_0_1_1_by_plugin_add_and_is_uninstalled_by_the_host(tarball, home, host_loader, tmp_path):
    directory = home.root / "profiles" / "sdk"
    prepare_for_pnpm(directory)
    old = {"PYTHONPATH": str(check_out_version("0.1.1", tmp_path / "old"))}
    subprocess.run([sys.executable, "-m", "dsh_custodian", "install", "--home", home.root], env=os.environ | old)
    with home.start_host(env=old) as host:
        assert "Removed" in host.resume(LEAD).call_tool("agent_remove", target="mate")
        assert host.wait_for_worker()["version"] == "0.1.1"

    run_host_command(home.root, "plugin", "--profile", "sdk", "add", tarball)
    python = make_bare_runtime(tmp_path / "运行 runtime")
    desktop = get_environment_without_python(tmp_path) | {"DSH_PRIMARY_RUNTIME": str(tmp_path / "运行 runtime")}
    with home.start_host(env=desktop) as host:
        worker = psutil.Process(host.wait_for_worker()["pid"])
        assert (host.wait_for_worker()["version"], worker.cmdline()[0]) == (__version__, str(python))
        assert "Restored" in host.resume(LEAD).call_tool("agent_restore", target="mate")
        assert "Removed" in host.call_tool("agent_remove", target="peer")
        assert host.list_teammate_names() == ["mate"]
        assert [row["name"] for row in launch(home.root, "list", "--session", LEAD)["teammates"]] == ["mate"]
    wait_until(lambda: has_ended(worker))
    assert launch(home.root, "doctor")["findings"] == []

    run_host_command(home.root, "plugin", "--profile", "sdk", "remove", "dsh-custodian")
    assert not (directory / "node_modules" / "dsh-custodian").exists()
    assert host_loader.load_all(home)[LEAD]["team"] == ["mate"]
    home.run_json("restore", "--session", LEAD, "--target", "peer")
    assert host_loader.load_all(home)[LEAD]["team"] == ["mate", "peer"]


def get_about(gui):
    """Empty while the plugin is being loaded."""
    response = gui.context.request.get(f"{gui.base}api/agent-manager/about")
    return response.json() if response.ok else {}


@pytest.mark.host
@pytest.mark.browser
@pytest.mark.pnpm
def test_bundle_installs_from_the_plugins_page_with_legacy_plugins_present(tarball, tmp_path, monkeypatch, host_loader):
    root = tmp_path / "home"
    rig.make_web_profile(root)
    directory = root / "profiles" / "web"
    prepare_for_pnpm(directory)
    add_bundle(directory, "cg-shell-janitor", config={"idleMinutes": 9})
    python = make_bare_runtime(root / "dsh-runtimes" / "dsh-primary-runtime")

    with launch_chromium() as browser:
        monkeypatch.setenv("PATH", str(PNPM.parent / "@pnpm" / "exe"))  # which has no Python
        with rig.run_web_host(root) as url:
            gui = Gui(browser, url)
            page = gui.page
            expect.set_options(timeout=TIMEOUT_MS)
            gui.start_conversation(
                root / "user" / "project", "Under test", make_subagent_call("one"), make_subagent_call("two")
            )
            page.get_by_text("Plugins", exact=True).click()
            click_buttons(page, "Add plugin")
            page.get_by_label("Package name or address").fill(str(tarball))
            click_buttons(page.get_by_role("dialog"), "Install")
            page.get_by_role("button", name="Enable now").click(timeout=2 * TIMEOUT_MS)

            wait_until(lambda: "Switched off cg-shell-janitor" in str(get_about(gui)))
            assert "cg-shell-janitor" not in read_manifest(directory)["dsh"]["profile"]["bundles"]
            assert get_about(gui)["python"] == str(python)
            assert Path(get_about(gui)["launcher"]).is_file()

            with (directory / "cordis.patch.yml").open("a") as patch:
                patch.write("- id: dsh-custodian\n  config: {intervalSeconds: 10, python: no-such-python}\n")
            bad = wait_until(lambda: get_about(gui).get("bad_settings"))
            assert [setting["key"] for setting in bad] == ["intervalSeconds", "python"]

            gui.open_conversation("Under test")
            gui.panel_button.click()
            expect(gui.get_row("one")).to_contain_text("Inactive")
            gui.move_to_trash(gui.get_row("one"))
            expect(gui.get_row("one")).to_have_count(0)
            page.keyboard.press("Escape")

            page.get_by_text("Plugins", exact=True).click()
            page.get_by_text("Custodian", exact=True).last.click()
            page.get_by_role("button", name=re.compile("^Uninstall")).click()
            click_buttons(page.get_by_role("dialog"), "Uninstall")
            wait_until(lambda: not (directory / "node_modules" / "dsh-custodian").exists())
            gui.open_conversation("Under test")
            expect(page.get_by_role("button", name="1 subagent")).to_be_visible()
            expect(gui.panel_button).to_have_count(0)

    home = Sandbox(root)
    home.run_json("restore", "--session", gui.session, "--target", "one")
    host_loader.load_all(home)
    assert sorted(home.list_agents(gui.session)) == ["one", "two"]
