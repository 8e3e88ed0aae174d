"""`uninstall` names what stays, and how to remove it."""

from support.homes import Sandbox
from support.small_homes import make_conversations_home


def test_uninstall_names_the_other_profiles_and_then_our_files(tmp_path, monkeypatch):
    home = make_conversations_home(tmp_path, old=0)
    home.run_json("install", "--profile", "web", "--profile", "sdk")
    home.run_json("delete", "old")
    patch_path, cache_directory = home.root / "profiles" / "web" / "cordis.patch.yml", tmp_path / "dsh-custodian"
    patch_path.write_text("- id: dsh-custodian\n  config: {pruneAfterDays: 7}\n")
    (home.root / "shell-janitor.log").touch()
    cache_directory.mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    assert "To remove it: dsh-custodian uninstall --profile sdk" in home.run("uninstall", "--profile", "web").out
    output = home.run("uninstall").out

    expected_paths = [home.trash, home.trash.parent, patch_path, home.root / "shell-janitor.log", cache_directory]
    assert [item["path"] for item in home.run_json("uninstall")["remaining"]] == list(map(str, expected_paths))
    assert "The trash, with 1 entry" in output
    assert "dsh-custodian trash --empty --backups" in output
    assert all(path.exists() for path in expected_paths)


def test_uninstall_names_nothing_in_a_home_without_our_files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    assert Sandbox(tmp_path).run_json("uninstall")["remaining"] == []
