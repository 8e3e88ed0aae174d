import errno
import itertools
import shutil
import subprocess
import sys

import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.installer.install import install_plugin, uninstall_plugin
from support import faults
from support.profiles import add_bundle, make_profile, read_files, read_manifest, run_host_command


def prepare_old_janitor(root):
    add_bundle(make_profile(root), "cg-shell-janitor", config={"idleMinutes": 9})


def prepare_old_version(root):
    directory = make_profile(root)
    install_plugin(locate_home(str(root)))
    for name in read_files(directory):
        if "dsh-custodian" in name and name.endswith(("index.js", ".pyz", "package.json")):
            (directory / name).write_bytes((directory / name).read_bytes() + b"\n")


def prepare_dead_lock(root):
    prepare_old_janitor(root)
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    (make_profile(root) / "package.json.lock").write_bytes(f"{dead.pid}\n".encode())


def read_stable_files(directory):
    """Without what the host generates, and a claim on a dead lock that a kill stranded and nothing reads again."""
    return {
        name: data for name, data in read_files(directory).items() if name != "cordis.yml" and ".takeover-" not in name
    }


@pytest.mark.host
@pytest.mark.slow
@pytest.mark.parametrize(
    ("prepare", "operation", "fault"),
    [
        pytest.param(prepare_dead_lock, install_plugin, "kill", marks=pytest.mark.exhaustive),
        pytest.param(prepare_dead_lock, install_plugin, errno.ENOSPC, marks=pytest.mark.exhaustive),
        (prepare_old_version, install_plugin, "kill"),
        (prepare_old_version, uninstall_plugin, "kill"),
        pytest.param(prepare_old_version, install_plugin, errno.EACCES, marks=pytest.mark.exhaustive),
        pytest.param(prepare_old_version, uninstall_plugin, errno.ENOSPC, marks=pytest.mark.exhaustive),
        pytest.param(prepare_old_version, uninstall_plugin, errno.EACCES, marks=pytest.mark.exhaustive),
    ],
)
def test_install_interrupted_at_each_step_leaves_a_loadable_profile_and_can_be_repeated(
    tmp_path, root, prepare, operation, fault
):
    start, home, directory = tmp_path / "start", locate_home(str(root)), root / "profiles" / "sdk"
    prepare(start)
    shutil.copytree(start, root, dirs_exist_ok=True)
    operation(home)
    finished = read_stable_files(directory)
    validated, command = set(), operation.__name__.removesuffix("_plugin")
    for step in itertools.count(1):
        shutil.rmtree(root)
        shutil.copytree(start, root)
        run, is_injected = faults.get_shared_runner().inject_fault(home, [command], step, fault)
        if not is_injected:
            break
        assert b"Traceback" not in run.stderr
        state = read_files(directory)
        assert state.get("package.json.lock", b"\n").endswith(b"\n"), "the host would wait for this lock for ever"
        switched_on = "dsh-custodian" in read_manifest(directory)["dependencies"]
        if switched_on:
            assert {name for name in finished if "dsh-custodian" in name} <= state.keys()
        read_by_host = tuple(state.get(name) for name in ("package.json", "cordis.patch.yml"))
        read_by_host += (state.get("node_modules/dsh-custodian/package.json"),)
        if read_by_host not in validated:
            validated.add(read_by_host)
            composed = run_host_command(root, "--profile", "sdk", "--dump-config")
            assert "skipp" not in composed
            assert ("name: dsh-custodian" in composed) == switched_on
        assert operation(home)["failed"] == []
        assert read_stable_files(directory) == finished, step
    assert step > 20
    assert len(validated) > 1


def test_concurrent_runs_are_serialized(tmp_path, root):
    def run_concurrently(*verbs):
        home = locate_home(str(root))
        runs = [subprocess.Popen(faults.build_cli_command(home, verb), stdout=subprocess.DEVNULL) for verb in verbs]
        assert [run.wait() for run in runs] == [0] * len(verbs)
        return read_files(make_profile(root))

    alone = locate_home(str(tmp_path / "alone"))
    prepare_old_janitor(alone.root)
    install_plugin(alone)
    installed = read_files(make_profile(alone.root))
    uninstall_plugin(alone)
    prepare_dead_lock(root)
    assert run_concurrently(*["install"] * 4) == installed
    assert run_concurrently(*["uninstall", "install"] * 2) in (installed, read_files(make_profile(alone.root)))
