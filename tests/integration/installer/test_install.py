import json
import os
import sys
import time

import pytest

from dsh_custodian import __version__
from dsh_custodian.home.roots import locate_home
from dsh_custodian.retention.state import RunRecord, record_run
from support.profiles import add_bundle, make_profile, read_files, read_manifest

COPIES = ("vendor/dsh-custodian", "node_modules/dsh-custodian")


def test_install_covers_every_profile_and_records_the_interpreter(root, command):
    directories = [make_profile(root, "sdk"), make_profile(root, "web")]
    (root / "profiles" / "node_modules").mkdir()
    report = command("install", "--json")
    restarts = {row["profile"]: row["restart"] for row in report["profiles"]}
    assert restarts == {"sdk": "if-running", "web": "no"}
    for directory in directories:
        assert read_manifest(directory)["dependencies"] == {"dsh-custodian": "file:vendor/dsh-custodian"}
        assert read_manifest(directory)["dsh"]["profile"]["bundles"][-1] == "dsh-custodian"
        for copy in COPIES:
            assert read_manifest(directory / copy)["version"] == __version__
            recorded = json.loads((directory / copy / "interpreter.json").read_bytes())
            assert recorded == {"python": sys._base_executable}


def test_only_the_named_profile_is_touched(root, command):
    make_profile(root, "sdk")
    before = read_files(make_profile(root, "web"))
    command("install", "--profile", "sdk")
    assert read_files(make_profile(root, "web")) == before


def test_second_install_writes_nothing(root, command):
    directory = make_profile(root)
    command("install")
    timestamps = {name: (directory / name).stat().st_mtime_ns for name in read_files(directory)}
    assert "already installed. No restart is needed." in command("install")
    assert {name: (directory / name).stat().st_mtime_ns for name in read_files(directory)} == timestamps


@pytest.mark.parametrize(("indent", "newline"), [(2, "\n"), (4, "\r\n"), ("\t", "\n")])
def test_uninstall_restores_the_profile_byte_for_byte(root, command, indent, newline):
    directory = make_profile(root)
    add_bundle(directory, "someone-else")
    text = json.dumps(read_manifest(directory) | {"description": "我的配置"}, indent=indent, ensure_ascii=False) + "\n"
    (directory / "package.json").write_bytes(text.replace("\n", newline).encode())
    before = read_files(directory)
    command("install")
    assert "uninstalled" in command("uninstall")
    assert read_files(directory) == before
    assert "not installed" in command("uninstall")


def test_upgrade_replaces_files_without_writing_through_hard_links(root, command):
    directory = make_profile(root)
    command("install")
    empty_home = read_files(directory)
    for copy in COPIES:
        (directory / copy / "package.json").write_text('{"version": "0.0.1"}')
        (directory / copy / "obsolete.js").write_text("")
    os.link(directory / COPIES[1] / "package.json", root / "store")
    assert f"replaced 0.0.1 with {__version__}. If DeepSeek Harness is running, restart it" in command("install")
    assert read_files(directory) == empty_home
    assert (root / "store").read_text() == '{"version": "0.0.1"}'


@pytest.mark.parametrize("verb", ["install", "uninstall"])
def test_linked_copy_is_never_followed(root, command, verb):
    directory = make_profile(root)
    checkout = root / "checkout"
    checkout.mkdir()
    (checkout / "work.ts").write_text("mine")
    (directory / "node_modules").mkdir()
    (directory / COPIES[1]).symlink_to(checkout, target_is_directory=True)
    command(verb)
    assert not (directory / COPIES[1]).is_symlink()
    assert read_files(checkout) == {"work.ts": b"mine"}


def test_linked_manifest_stays_a_link(root, command):
    directory = make_profile(root)
    (directory / "package.json").rename(root / "package.json")
    (directory / "package.json").symlink_to(root / "package.json")
    command("install")
    assert "dsh-custodian" in read_manifest(root)["dependencies"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "--profile web"),
        (("--profile", "desktop"), "Start the Desktop app once"),
        (("--profile", "wbe"), "no profile 'wbe'"),
        (("--profile", "../outside"), "no profile"),
        (("--profile", "web", "--profile", "desktop"), "Desktop app"),
    ],
)
def test_missing_profile_is_refused_and_nothing_is_created(root, command, arguments, advice):
    error = command("install", "--json", *arguments, status=1)["error"]
    assert error["code"] == "no-profile"
    assert advice in error["message"]
    assert list(root.iterdir()) == []


def test_existing_desktop_profile_is_installed_into(root, command):
    make_profile(root, "web").rename(root / "profiles" / "desktop")
    [result] = command("install", "--json")["profiles"]
    assert (result["profile"], result["restart"]) == ("desktop", "if-running")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("package.json", b"{"),
        ("package.json", b"\xff\xfe{\x00"),
        ("package.json", b"[]"),
        ("package.json", b'{"dependencies": [], "dsh": {"profile": {"bundles": []}}}'),
        ("cordis.patch.yml", b"- id: [unclosed"),
        ("cordis.patch.yml", b"id: not a list"),
    ],
)
def test_invalid_profile_is_reported_and_unchanged_while_the_others_are_installed(root, command, name, damage):
    broken, valid = make_profile(root, "sdk"), make_profile(root, "web")
    (broken / name).write_bytes(damage)
    before = read_files(broken)
    assert f"{broken / name} is not valid" in command("install", status=1)
    assert read_files(broken) == before
    assert "dsh-custodian" in read_manifest(valid)["dependencies"]


def test_broken_patch_file_does_not_prevent_an_uninstall(root, command):
    directory = make_profile(root)
    command("install")
    (directory / "cordis.patch.yml").write_text("- id: [unclosed")
    command("uninstall")
    assert read_manifest(directory)["dependencies"] == {}


def test_lock_held_by_a_running_process_is_respected(root, command, monkeypatch):
    monkeypatch.setattr("dsh_custodian.installer.profiles.LOCK_TIMEOUT_SECONDS", 0.1)
    directory = make_profile(root)
    (directory / "package.json.lock").write_bytes(f"{os.getppid()}\n".encode())
    before = read_files(directory)
    assert command("install", "--json", status=1)["failed"][0]["problem"]["code"] == "profile-busy"
    assert read_files(directory) == before


def test_status_supports_an_empty_home(command):
    assert "There is no profile" in command("status")


def test_status_shows_what_automatic_clean_up_has_done_in_both_languages(root, command, monkeypatch):
    make_profile(root)
    run = RunRecord(batch="b1", time=int(time.time() * 1000), is_finished=True, subagent_count=37)
    record_run(locate_home(str(root)), run)
    assert [run["subagents"] for run in command("status", "--json")["retention"]] == [37]
    assert "37 " in command("status").partition("Automatic clean-up")[2]
    monkeypatch.setenv("LANGUAGE", "zh_CN")
    assert "37" in command("status").partition("自动清理记录")[2]
    assert "托盘" in command("install")


def test_status_names_each_fault_and_install_repairs_it(root, command):
    directory = make_profile(root)
    assert command("status") == "sdk: not installed; not running\n"
    faults = {
        "Its Python is gone": (f"{COPIES[1]}/interpreter.json", json.dumps({"python": str(root / "gone")})),
        "the plugin must match it": (f"{COPIES[1]}/package.json", '{"version": "0.0.1"}'),
        "It is switched off": ("cordis.patch.yml", "- id: dsh-custodian\n  disabled: true\n"),
    }
    command("install")
    for advice, (name, content) in faults.items():
        (directory / name).write_text(content)
        assert advice in command("status")
        command("install")
        assert command("status") == f"sdk: {__version__} installed; not running\n  Automatic clean-up is off.\n"
