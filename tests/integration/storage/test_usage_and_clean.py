import os

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs.trees import compute_freed_bytes
from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations.disk_space import CleanRequest, clean_home
from dsh_custodian.transaction.consent import get_keys
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from support.disk_space import compute_size, corrupt_log, populate_home, store_image, write_random_file
from support.homes import LEAD


def test_usage_and_clean_agree_with_the_file_system(home, host_loader):
    survivors = populate_home(home)
    texts, before = home.read_all_lines(), compute_size(home.root)
    cache_size = locate_home(str(home.root)).summary_cache.stat().st_size

    usage = home.run_json("usage")
    plan = home.run_json("clean", "--dry-run")
    assert usage["total"] == sum(usage["kinds"].values()) == before + cache_size
    assert compute_size(home.root) == before
    assert usage["kinds"]["attachments"] == 500_000
    assert [conversation["id"] for conversation in usage["largest"]] == [LEAD]
    assert (
        usage["largest"][0]["size"] == home.run_json("sessions")["total"]["size"] > compute_size(home.root / "sessions")
    )
    assert [step["option"] for step in usage["next_steps"]] == ["trash", "old_logs"]

    result = home.run_json("clean", "--yes")

    assert result["freed"] == plan["freed"] == usage["reclaimable"] == before - compute_size(home.root)
    assert len(result["parts"]) == 4
    assert all(path.exists() for path in survivors)
    assert home.read_lines() == texts[LEAD]
    host_loader.load_all(home)
    assert home.run_json("usage")["reclaimable"] == home.run_json("clean", "--yes")["freed"] == 0
    home.run_json("restore", "--session", LEAD, "--target", "peer")


def test_clean_deletes_the_trash_old_logs_and_their_attachments_on_request(home, host_loader):
    expected, trashed, old_log, *_ = populate_home(home)
    before = compute_size(home.root)

    result = home.run_json("clean", "--trash", "--old-logs", "--yes")

    assert result["freed"] == before - compute_size(home.root)
    assert result["next_steps"] == []
    assert (expected.exists(), trashed.exists(), old_log.exists()) == (True, False, False)
    assert os.listdir(home.trash) == os.listdir(home.backups) == []
    host_loader.load_all(home)


def test_clean_keeps_an_old_log_that_may_have_events_missing_from_the_new_one(home):
    beside_damage = write_random_file(home.get_directory("peer") / "session.v3.jsonl.zstd", hours_old=48)
    corrupt_log(home.get_log_path("peer"))
    continued = write_random_file(home.get_directory("inner") / "session.v3.jsonl.zstd")
    os.utime(home.get_log_path("inner"), (1, 1))
    only_log = home.get_log_path("innermost").rename(home.get_directory("innermost") / "session.v3.jsonl.zstd")

    result = home.run_json("clean", "--old-logs", "--yes")

    assert beside_damage.exists() and continued.exists() and only_log.exists()
    assert "Kept 2 logs" in result["notes"][0]


def test_clean_requires_confirmation_and_is_refused_in_a_model_shell(home, monkeypatch):
    image = store_image(home, 1)

    home.assert_refused("needs-confirmation", "clean")
    monkeypatch.setenv("DSH_SHELL", "1")
    home.assert_refused("model-shell", "clean", "--yes")

    assert home.run_json("clean", "--dry-run")["freed"] == image.stat().st_size


@pytest.mark.parametrize("grow", [lambda home: store_image(home, 2), lambda home: home.remove("mate")])
def test_clean_keeps_files_created_after_confirmation(home, grow):
    home.remove("peer")
    image = store_image(home, 1)
    location = locate_home(str(home.root))
    context = Context(location, OfflineHost(location))
    agreed = get_keys(clean_home.run(context, CleanRequest(trash=True, dry_run=True))["effects"])
    grow(home)
    before = home.read_files()

    with pytest.raises(CustodianError) as error:
        clean_home.run(context, CleanRequest(trash=True, agreed=agreed))

    assert error.value.code == "plan-changed"
    assert image.exists() and home.read_files() == before


def test_file_counts_as_freed_only_with_its_last_hard_link(tmp_path):
    first = write_random_file(tmp_path / "one" / "file", 1000)
    os.link(first, tmp_path / "other")

    assert compute_freed_bytes([first, first.parent, tmp_path / "missing"]) == 0
    assert compute_freed_bytes([first.parent, tmp_path / "other"]) == 1000


def test_usage_is_rendered_as_text(home):
    populate_home(home)

    lines = home.run("usage").out.splitlines()

    assert lines[0].split("\t") == ["KIND", "SIZE", "SHARE"]
    assert lines[1].startswith("Attachments\t488 KB\t")
    assert any("clean --old-logs" in line for line in lines)


def test_empty_home_has_nothing_to_clean_and_is_left_empty(tmp_path, empty_home):
    empty_home.root.mkdir()

    assert empty_home.run_json("usage")["total"] == empty_home.run_json("clean", "--trash", "--yes")["freed"] == 0
    assert os.listdir(empty_home.root) == []
