import shutil

import pytest

from dsh_custodian import __version__
from support import old_host, rig
from support.profiles import (
    add_bundle,
    list_offered_tools,
    make_profile,
    read_files,
    read_manifest,
    run_host_command,
    write_bundle,
)

pytestmark = [pytest.mark.host, pytest.mark.slow]

TOOLS = {"agent_list", "agent_stop", "agent_remove", "agent_restore"}


def test_host_has_the_tools_from_install_to_uninstall(root, command):
    command("install", "--profile", "sdk")
    assert list_offered_tools(root) >= TOOLS
    command("uninstall")
    assert not list_offered_tools(root) & TOOLS


@pytest.mark.parametrize("name", ["acp", "headless", "sdk", "web"])
def test_default_profile_equals_the_one_that_the_host_creates(tmp_path, root, command, name):
    run_host_command(tmp_path, "plugin", "--profile", name, "version-exemptions")
    command("install", "--profile", name)
    command("uninstall")
    ours, theirs = read_files(root / "profiles" / name), read_files(tmp_path / "profiles" / name)
    assert theirs.pop("cordis.patch.yml").endswith(ours.pop("cordis.patch.yml"))
    assert ours == theirs


@pytest.mark.pnpm
def test_install_upgrade_and_uninstall_survive_pnpm(root, command):
    def add_another(name):
        run_host_command(root, "plugin", "--profile", "sdk", "add", write_bundle(root / name, name, row=name))

    run_host_command(root, "plugin", "--profile", "sdk", "version-exemptions")
    directory = make_profile(root)
    add_bundle(directory, "dsh-agent-manager")
    command("install")
    installed = read_files(directory / "node_modules" / "dsh-custodian")
    for copy in ("vendor", "node_modules"):
        (directory / copy / "dsh-custodian" / "index.js").write_text("// an older version")
    add_another("first")
    command("install")
    add_another("second")
    assert read_files(directory / "node_modules" / "dsh-custodian") == installed
    assert read_manifest(directory)["dsh"]["profile"]["bundles"][2:] == ["dsh-custodian", "first", "second"]
    assert list_offered_tools(root) >= TOOLS
    command("uninstall")
    add_another("third")
    assert not (directory / "node_modules" / "dsh-custodian").exists()


@pytest.mark.pnpm
def test_packed_bundle_installs_with_the_hosts_own_command(root, command):
    tarball = command("install", "--pack", root / "packed", "--json")["tarball"]
    run_host_command(root, "plugin", "--profile", "sdk", "add", tarball)
    assert list_offered_tools(root) >= TOOLS
    assert command("status") == f"sdk: {__version__} installed; not running\n  Automatic clean-up is off.\n"
    command("install")
    shutil.rmtree(root / "packed")
    run_host_command(root, "plugin", "--profile", "sdk", "remove", "dsh-custodian")
    assert "not installed" in command("status")


def test_versions_and_restart_advice_are_reported_for_a_running_host(root, command):
    directory = make_profile(root)
    command("install")
    with rig.run_harness(root, root / "work") as harness:
        harness.start_session().run(rig.format_tool_call("agent_list"))
        assert f"{__version__} installed; {__version__} running in host" in command("status")
        assert "No restart is needed" in command("install")
        (directory / "node_modules" / "dsh-custodian" / "package.json").write_text('{"version": "9.0.0"}')
        [status] = command("status", "--json")["profiles"]
        assert (status["installed"], status["running"][0]["version"]) == ("9.0.0", __version__)
        assert status["restart"] == "yes"
        assert "Restart DeepSeek Harness" in command("install")
        assert "Restart DeepSeek Harness" in command("uninstall")
    assert command("status") == "sdk: not installed; not running\n"


def test_host_that_is_too_old_still_starts_and_status_gives_the_reason(root, work_directory, command):
    old_host.write_conversations(root, work_directory, {"session-before": ["hello"]})
    command("install")

    old_host.write_conversations(root, work_directory, {"session-after": ["hello"]})

    assert len(command("sessions", "--json")["sessions"]) == 2
    assert "inactive" in command("status")
    (profile_status,) = command("status", "--json")["profiles"]
    assert "profileContext" in profile_status["limitations"][0]
