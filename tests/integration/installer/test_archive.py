"""dsh-custodian.pyz, as `install` makes it, on a Python that has nothing installed."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from dsh_custodian import __version__
from dsh_custodian.installer import archive_main
from support.profiles import make_profile, read_files


@pytest.fixture
def archive(root, command):
    directory = make_profile(root)
    command("install")
    return directory / "node_modules" / "dsh-custodian" / "dsh-custodian.pyz"


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return tmp_path / "cache" / "dsh-custodian" / "unpacked"


def start(archive, *words, site=False):
    command = [sys.executable, *([] if site else ["-S"]), archive, *words]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def run(archive, *words, status=0, **options):
    process = start(archive, *words, **options)
    out, err = process.communicate()
    assert process.returncode == status, err
    return (out + err).decode()


def make_variant(archive, name, without="no such file"):
    """Another build of the archive."""
    other = archive.with_name(f"{name}.pyz")
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(other, "w") as target:
        target.comment = name.encode()
        for member in source.namelist():
            if without not in member:
                target.writestr(member, source.read(member))
    return other


def test_concurrent_first_runs_succeed_and_damaged_files_are_unpacked_again(archive, unpacked):
    runs = [start(archive, "--version") for _ in range(3)]
    assert [process.communicate()[0].split()[-1].decode() for process in runs] == [__version__] * 3
    (directory,) = unpacked.iterdir()
    assert not list(directory.rglob("*.draft"))

    next(directory.rglob("backend_c*")).unlink()
    (directory / "common" / "dsh_custodian" / "errors.py").write_bytes(b"")
    assert __version__ in run(archive, "--version")


def test_every_module_and_what_it_uses_of_the_libraries_can_be_imported(archive, unpacked):
    run(archive, "probe")
    (directory,) = unpacked.iterdir()
    imports = set()
    for module in (directory / "common" / "dsh_custodian").rglob("*.py"):
        lines = [line.split() for line in module.read_text(encoding="utf-8").splitlines()]
        imports |= {words[1] for words in lines if words[:1] == ["from"] and words[2:3] == ["import"]}
    expected = sorted(name for name in imports if name.startswith(("rich", "ruamel", "dsh_custodian.operations")))
    path = os.pathsep.join(str(directory / part) for part in ("common", archive_main.get_platform_name()))
    code = f"import {', '.join(expected)}"
    subprocess.run([sys.executable, "-S", "-c", code], env=os.environ | {"PYTHONPATH": path}, check=True)
    assert "dsh-custodian" in run(archive, "completion", "bash")


def test_archive_defaults_to_its_own_home_and_installs_a_copy_of_itself(root, archive, unpacked, monkeypatch):
    monkeypatch.delenv("DSH_HOME")
    web = make_profile(root, "web")
    assert json.loads(run(archive, "install", "--profile", "web", "--json"))["failed"] == []
    assert read_files(web / "node_modules" / "dsh-custodian") == read_files(archive.parent)


def test_old_builds_are_deleted_unless_a_worker_runs_from_them(archive, unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(make_variant(archive, "idle"), "probe")
    worker = start(make_variant(archive, "busy"), "worker")
    worker.stdin.write(b'{"id": 1, "method": "ping", "params": {}}\n')
    worker.stdin.flush()
    assert json.loads(worker.stdout.readline())["id"] == 1
    for directory in unpacked.iterdir():
        os.utime(directory, (0, 0))

    run(make_variant(archive, "new"), "probe")

    assert sorted(directory.name for directory in unpacked.iterdir()) == ["busy", "new"]
    worker.communicate()


def test_missing_native_modules_fall_back_to_installed_ones_or_are_reported(archive, unpacked):
    foreign = make_variant(archive, "foreign", without="backend_c")
    assert "backend_c" in run(foreign, "probe", status=archive_main.EXIT_MISSING_LIBRARIES)
    assert __version__ in run(foreign, "--version", site=True)


def test_account_without_a_cache_unpacks_beside_the_plugin(archive, unpacked):
    unpacked.parent.parent.write_text("not a directory")
    run(archive, "probe")
    assert (archive.parent.parent / ".cache" / "dsh-custodian").is_dir()


def test_launcher_redirects_bytecode_which_is_deleted_with_its_build(archive, unpacked, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    launcher = archive.parent / "bin" / ("dsh-custodian.cmd" if sys.platform == "win32" else "dsh-custodian")
    bytecode_directory = unpacked.with_name("bytecode")

    subprocess.run([launcher, "--version"], check=True)

    assert not list(unpacked.rglob("*.pyc"))
    assert list(bytecode_directory.rglob("argparse.*.pyc"))  # of the standard library, which is in the app's bundle
    (old_build,) = unpacked.iterdir()
    assert list(bytecode_directory.rglob(old_build.name))

    os.utime(old_build, (0, 0))
    make_variant(archive, "new").replace(archive)
    subprocess.run([launcher, "--version"], check=True)

    assert not list(bytecode_directory.rglob(old_build.name))
