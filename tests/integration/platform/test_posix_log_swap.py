"""The log swap inside the real host, on file systems with unusual behaviour."""

import pytest

from support import live
from support.homes import LEAD

pytestmark = pytest.mark.slow

# A test plugin that makes fsync fail for directories, as some network mounts do.
NO_DIRECTORY_SYNC = """\
import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
const sync = fs.fsyncSync
fs.fsyncSync = (file) => {
  if (!fs.fstatSync(file).isDirectory()) return sync(file)
  fs.writeFileSync(process.env.DSH_HOME + '/refused', '')
  throw Object.assign(new Error('EINVAL: fsync'), { code: 'EINVAL' })
}
syncBuiltinESMExports()
export function apply() {}
"""


def test_live_remove_succeeds_without_directory_sync(home):
    live.prepare_profile(home.root, plugin=True, patch="    - {id: no-directory-sync, name: ./no-directory-sync.mjs}\n")
    (home.root / "profiles" / "sdk" / "no-directory-sync.mjs").write_text(NO_DIRECTORY_SYNC)
    with home.start_host() as host:
        host.wait_for_worker()
        host.resume(LEAD)
        home.remove("peer")
        assert host.list_teammate_names() == ["mate"]
    assert (home.root / "refused").exists()
    assert home.read_files("agent-manager/journal") == {}


def test_live_remove_succeeds_when_the_host_uses_an_alias_of_the_project_directory(home):
    """A symbolic link simulates Windows, where `d:\\proj` and `D:\\Proj` are the same directory."""
    live.prepare_profile(home.root, plugin=True)
    project = home.get_directory(LEAD).parent
    with home.start_host() as host:
        host.wait_for_worker()
        host.resume(LEAD)
        host.run_turn("hello")
        host.wait_until_idle()
        project.rename(project.with_name(project.name.upper()))
        project.symlink_to(project.name.upper())
        home.remove("peer")
        assert host.list_teammate_names() == ["mate"]
