import os
import shutil

from dsh_custodian.fs import files
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.roots import locate_home
from dsh_custodian.planning.redundancy import RedundancyChecker
from dsh_custodian.state import backups
from support import damage
from support.disk_space import corrupt_log, list_backup_names
from support.homes import LEAD


def list_expired_copies(home):
    index = SessionIndex(locate_home(str(home.root)))
    return RedundancyChecker(index.home).split_routine_copies(index, LEAD, only_expired=True)[0]


def count_last_valid_copies(home):
    index = SessionIndex(locate_home(str(home.root)))
    return RedundancyChecker(index.home).exclude_last_valid_copies(index, home.backups.iterdir())[1]


def test_each_log_keeps_its_own_newest_routine_backup(home):
    nested = home.remove("innermost")["entry"]
    home.remove("peer")
    newest = home.remove("mate")["entry"]

    assert list_backup_names(home) == [newest]
    assert list_backup_names(home, "inner") == [nested]
    assert sorted(os.listdir(home.backups)) == [nested, newest]


def test_backup_of_two_logs_loses_only_the_copy_that_was_replaced(home):
    both = home.remove("innermost", "peer")["entry"]

    newest = home.remove("mate")["entry"]

    assert (list_backup_names(home), list_backup_names(home, "inner")) == ([newest], [both])


def test_backup_from_a_clock_that_ran_ahead_does_not_outlive_a_newer_one(home):
    (home.backups / home.remove("peer")["entry"]).rename(home.backups / "2099-01-01T00-00-00-000Z")
    assert list_expired_copies(home) != []

    newest = home.remove("mate")["entry"]

    assert list_backup_names(home) == [newest]
    assert list_expired_copies(home) == []


def test_backups_of_repairs_and_other_tools_are_neither_rotated_nor_cleaned(home):
    damage.remove_as_legacy_plugin(home, "peer")
    home.run_json("doctor", "--fix", "--yes")
    lasting = list_backup_names(home)
    assert len(lasting) >= 2

    home.remove("mate")
    home.remove("outer")
    assert len(list_backup_names(home)) == len(lasting) + 1
    home.run_json("clean", "--yes")

    assert list_backup_names(home) == lasting


def _cut_between_frames(home):
    home.write(home.read_lines()[:5])


def test_last_valid_backup_of_a_damaged_or_missing_log_stays(home, tmp_path):
    name = home.remove("peer")["entry"]
    assert count_last_valid_copies(home) == 0
    corruptions = [
        lambda home: corrupt_log(home.get_log_path()),
        _cut_between_frames,
        lambda home: shutil.rmtree(home.get_directory(LEAD)),
    ]

    for number, apply_damage in enumerate(corruptions):
        corrupted_home = home.copy(tmp_path / str(number))
        apply_damage(corrupted_home)
        result = corrupted_home.run_json("clean", "--yes")

        assert list_backup_names(corrupted_home) == [name]
        assert "damaged or missing" in result["notes"][0]
        assert count_last_valid_copies(corrupted_home) == 1


def test_backup_is_redundant_if_the_trash_has_the_valid_log(home):
    home.remove("innermost")
    home.remove("outer")
    assert list_backup_names(home, "inner") != []

    home.run_json("clean", "--yes")

    assert os.listdir(home.backups) == []


def test_many_changes_list_the_backups_once_and_still_see_those_of_others(home, monkeypatch):
    location = locate_home(str(home.root))
    listings = []
    list_directories = files.list_directory_names
    monkeypatch.setattr(
        files, "list_directory_names", lambda directory: listings.append(directory) or list_directories(directory)
    )

    for target in ("peer", "innermost", "mate", "审查代码"):
        home.remove(target)
        assert len(backups.find_copies(location, LEAD)) == 1

    assert listings.count(location.backups) == 1
    damage.remove_as_legacy_plugin(home, "outer")
    assert len(backups.find_copies(location, LEAD)) == 2


def test_emptying_the_backups_leaves_the_other_entries_restorable(home):
    damage.remove_as_legacy_plugin(home, "peer")
    home.run_json("doctor", "--fix", "--yes")

    home.run_json("trash", "--empty", home.remove("outer")["entry"], "--backups", "--yes")

    home.run_json("restore", damage.TIMESTAMP)
    assert "peer" in home.list_agents()


def test_emptying_the_backups_keeps_the_last_valid_one(home):
    both = home.remove("innermost", "peer")["entry"]
    corrupt_log(home.get_log_path())

    result = home.run_json("trash", "--empty", "--backups", "--yes")

    assert (list_backup_names(home), list_backup_names(home, "inner")) == ([both], [])
    assert "damaged or missing" in result["kept"][0]
