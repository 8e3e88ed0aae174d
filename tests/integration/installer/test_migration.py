"""A bundle that the host installed does for the user what `install` does."""

import json

import pytest

from dsh_custodian.home import patches
from dsh_custodian.home.roots import locate_home
from dsh_custodian.installer import legacy_plugins
from dsh_custodian.installer.profiles import Profile
from support import live, rig
from support.live import wait_until
from support.profiles import add_bundle, make_profile, read_files, read_manifest, write_bundle

OLD_TOOLS = """
export const inject = ['tools']
export function apply(ctx) {
  const output = { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }
  for (const name of ['agent_list', 'agent_stop', 'agent_remove']) {
    ctx.tools.register({ name, description: 'old', parameters: { type: 'object' }, output, execute: async () => 'old' })
  }
}
"""


def read_bundles(directory):
    return read_manifest(directory)["dsh"]["profile"]["bundles"]


def set_bundles(directory, names):
    manifest = read_manifest(directory)
    manifest["dsh"]["profile"]["bundles"] = names
    (directory / "package.json").write_text(json.dumps(manifest))


def list_notice_texts(root, host_started=0):
    notices = legacy_plugins.list_notices(Profile(locate_home(str(root)), "sdk"), host_started)
    return "\n".join(notice["text"].render() for notice in notices)


@pytest.mark.host
def test_plugin_loads_with_the_legacy_tools_and_migrates_once(root, command):
    live.prepare_profile(root, plugin=True)
    directory = make_profile(root)
    add_bundle(directory, "dsh-agent-manager", row="manager", code=OLD_TOOLS)
    add_bundle(directory, "cg-shell-janitor", row="janitor", config={"dryRun": True, "intervalSeconds": 5})
    *stock, ours, manager, janitor = read_bundles(directory)
    set_bundles(directory, [*stock, manager, janitor, ours])

    with live.run_host(root, root / "work") as host:
        host.wait_for_worker()
        wait_until(lambda: "Switched off" in list_notice_texts(root))
        assert "old" not in host.start("session-1").call_tool("agent_restore", target="nobody").split()
    assert read_bundles(directory) == [*stock, ours]
    assert patches.read_patches(directory / "cordis.patch.yml")[-1] == {
        "id": "dsh-custodian",
        "config": {"dryRun": True},
    }
    for news in ("off dsh-agent-manager", "off cg-shell-janitor", "dryRun = true", ": intervalSeconds", "tray icon"):
        assert news in list_notice_texts(root)
    assert "Restart" not in list_notice_texts(root, host_started=2**40)

    set_bundles(directory, [*stock, janitor, ours])
    with live.run_host(root, root / "work") as host:
        assert "Total" in host.start("session-2").call_tool("agent_list")
    assert legacy_plugins.migrate_once(Profile(locate_home(str(root)), "sdk")) == []
    assert janitor in read_bundles(directory)
    assert "cg-shell-janitor is switched on beside" in list_notice_texts(root)


@pytest.mark.host
def test_tools_are_registered_when_the_legacy_plugin_is_unloaded(root):
    # This stand-in has another name, so it stays until it unloads itself.
    unloading_code = """
import { existsSync } from 'node:fs'
const old = await import('./old/index.js')
export const inject = ['tools']
export async function apply(ctx) {
  const plugin = ctx.plugin({ inject: old.inject, apply: old.apply })
  await plugin
  ctx.provide('oldIsLoaded', true)
  setInterval(() => existsSync(new URL('./go', import.meta.url)) && plugin.dispose(), 50).unref()
}
"""
    directory = make_profile(root)
    add_bundle(directory, "stand-in", code=unloading_code)
    write_bundle(directory / "node_modules" / "stand-in" / "old", "old", code=OLD_TOOLS)
    live.prepare_profile(root, plugin=True, patch="- id: dsh-custodian\n  inject: [oldIsLoaded]\n")
    with live.run_host(root, root / "work") as host:
        assert host.start("session-1").call_tool("agent_list") == "old"
        (directory / "node_modules" / "stand-in" / "go").touch()
        wait_until(lambda: "Total" in "".join(host.run_turn(rig.format_tool_call("agent_list"))))


def test_migration_by_install_is_not_repeated_until_after_an_uninstall(root, command):
    directory = make_profile(root)
    add_bundle(directory, "cg-shell-janitor", config={"idleMinutes": 9})
    own = Profile(locate_home(str(root)), "sdk")
    command("install")
    (directory / "cordis.patch.yml").write_text("[]\n")
    set_bundles(directory, [*read_bundles(directory), "cg-shell-janitor"])
    before = read_files(directory)
    assert legacy_plugins.migrate_once(own) == []
    assert read_files(directory) == before

    command("uninstall")
    assert legacy_plugins.migrate_once(own) == ["cg-shell-janitor"]


def test_settings_that_were_reset_under_0_1_1_stay_reset(root):
    directory = make_profile(root)
    add_bundle(directory, "cg-shell-janitor", config={"idleMinutes": 9})
    set_bundles(directory, read_bundles(directory)[:-1])
    (directory / "cordis.patch.yml").write_text("- id: dsh-custodian\n  config: {}\n")
    before = read_files(directory)
    legacy_plugins.migrate_once(Profile(locate_home(str(root)), "sdk"))
    assert (read_files(directory), list_notice_texts(root)) == (before, "")
