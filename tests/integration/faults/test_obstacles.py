"""Operations on homes with unrecoverable journals, links, tampered records and exhausted resources."""

import errno
import json
import os
import shutil
import sys
import threading

import pytest

from support import any_format, faults, homes, live, synthetic
from support.faults import FaultInjector
from support.halfway import copy_killed_after_commit
from support.homes import LEAD, make_remove_arguments


def create_directory_link(link, target):
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(str(target), str(link))
    else:
        link.symlink_to(target)


@pytest.fixture
def outside(tmp_path):
    """Provide a directory outside the home, and assert afterwards that it is unchanged."""
    directory = tmp_path / "outside"
    directory.mkdir()
    (directory / "user-file").write_text("mine")
    yield directory
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("user-file", "mine")]


def test_recovery_keeps_what_the_host_has_appended_since(home, tmp_path):
    home = copy_killed_after_commit(home, tmp_path, *make_remove_arguments("peer", "inner"))
    with home.start_host() as host:
        assert host.resume(LEAD).list_teammate_names() == ["mate"]
        host.start("session-other").run_turn(live.make_subagent_call("job"))
        host.wait_until_idle()
        home.run_json("trash", "--empty", "--yes")  # must keep the entry that the journal still needs
        assert len(home.run_json("trash")["entries"]) == 1
    lines = home.read_lines()
    assert [finding["kind"] for finding in home.run_json("doctor", status=3)["findings"]] == ["interrupted"]

    assert home.run_json("doctor", "--fix", "--yes")["findings"] == []

    assert home.read_lines() == lines
    assert list(home.list_agents()) == ["mate", "helper", "outer", "审查代码"]
    assert [agent["id"] for agent in home.run_json("trash")["entries"][0]["agents"]] == [
        home.ids["peer"],
        home.ids["inner"],
    ]


def test_unreadable_journal_blocks_only_its_own_conversation(home):
    with home.start_host() as host:
        host.start("session-other").run_turn(live.make_subagent_call("job"))
        host.wait_until_idle()
    journal = home.root / "agent-manager" / "journal" / f"{LEAD}.json"
    journal.parent.mkdir(parents=True)
    journal.write_text('{"version": 99}')

    message = home.assert_refused("unfinished-operation", *make_remove_arguments("peer"))

    assert str(journal) in message
    assert "version 99" in message
    assert home.remove("job", session="other")["entry"]


@pytest.mark.parametrize("path", ["sessions/../../outside/user-file", "trash/..", "sessions/x", "/", "home/profiles"])
def test_tampered_journal_cannot_delete_outside_the_home(home, tmp_path, outside, path):
    home = copy_killed_after_commit(home, tmp_path, *make_remove_arguments("peer"))
    (journal,) = home.root.glob("agent-manager/journal/*")
    journal.write_text(json.dumps(json.loads(journal.read_text()) | {"deletes": [path]}))

    home.assert_refused("unfinished-operation", *make_remove_arguments("mate"))


@pytest.mark.parametrize(
    "change",
    [
        {"origin": "sessions/../../outside/new"},
        {"origin": "sessions/..\\..\\outside/new"},
        {"origin": "sessions/C:/new"},
        {"origin": "/tmp/new"},
        {"origin": "backups/a/b"},
        {"name": "../../../../outside"},
        {"name": 7},
    ],
)
def test_tampered_manifest_cannot_write_outside_the_home(home, outside, change):
    entry = home.remove("peer")["entry"]
    path = home.trash / entry / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["agents"][0]["items"][0] |= change
    path.write_text(json.dumps(manifest))

    assert home.run_json("trash")["entries"][0]["kind"] == "unreadable"
    home.assert_refused("not-in-trash", "restore", "--session", LEAD, "--target", "peer")
    home.assert_refused("unusable-record", "restore", entry)
    assert home.run_json("trash", "--empty", "--yes")["entries"] == [entry]


def test_tampered_record_is_not_written_into_the_log(home):
    entry = home.remove("peer")["entry"]
    path = home.trash / entry / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["agents"][0]["records"][0] += "\n"
    path.write_text(json.dumps(manifest))

    home.assert_refused("unusable-record", "restore", entry)


@pytest.mark.links
def test_manifest_cannot_write_through_a_link(home, outside):
    entry = home.remove("peer")["entry"]
    create_directory_link(home.root / "sessions" / "linked", outside)
    path = home.trash / entry / "manifest.json"
    path.write_text(path.read_text().replace(home.get_directory(LEAD).parent.name, "linked"))

    home.assert_refused("linked-path", "restore", entry)


@pytest.mark.links
def test_links_in_a_session_directory_and_in_the_trash_are_not_followed(home, outside):
    for label in ("peer", "outer"):
        create_directory_link(home.get_directory(label) / "link", outside)
    home.remove("outer", flags=["--purge"])
    entry = home.remove("peer")["entry"]
    create_directory_link(home.trash / "2020-01-01T00-00-00-000Z", outside)
    create_directory_link(home.trash / entry / "link", outside)

    assert home.run_json("trash", "--empty", "--backups", "--yes")["entries"] == [entry]

    assert not (home.trash / entry).exists()


@pytest.mark.links
def test_session_directory_that_is_a_link_is_not_modified(home, outside):
    session_directory = home.get_directory("peer")
    shutil.rmtree(session_directory)
    create_directory_link(session_directory, outside)

    assert home.run_json("doctor", "--fix", "--yes")["mended"] == []
    home.remove("peer", flags=["--purge"])

    assert os.path.lexists(session_directory)


def test_full_disk_is_reported_and_changes_nothing(home, tmp_path):
    before, injector = home.read_files(), FaultInjector(tmp_path / "injector")
    injector.arm(12, errno.ENOSPC)  # after the journal is written, and before the commit

    completed = faults.run_cli(home, *make_remove_arguments("mate"), "--json", env=injector.env)

    assert (completed.returncode, json.loads(completed.stderr)["error"]["code"]) == (1, "disk-full")
    assert home.read_files() == before


def test_trash_can_be_emptied_without_disk_space_for_a_journal(home, tmp_path):
    home.remove("peer")
    injector = FaultInjector(tmp_path / "injector")
    injector.arm(3, errno.ENOSPC)

    completed = faults.run_cli(home, "trash", "--empty", "--yes", env=injector.env)

    assert (injector.disarm(), completed.returncode, os.listdir(home.trash)) == (True, 0, [])


if sys.platform == "win32":

    def test_remove_waits_for_a_reader_that_closes_the_log_soon(home):
        reader = home.get_log_path().open("rb")
        threading.Timer(0.7, reader.close).start()

        assert home.remove("peer")["entry"]
        assert reader.closed

    def test_remove_fails_without_changes_while_a_reader_keeps_the_log_open(home):
        before = home.read_all_lines()
        with home.get_log_path().open("rb"):
            outcome = home.run(*make_remove_arguments("peer"))

        assert (outcome.status, "close any program" in outcome.err) == (1, True)
        home.run_json("trash", "--empty", "--older-than", "1d", "--yes")
        assert (home.read_all_lines(), home.run_json("trash")["entries"]) == (before, [])

else:
    import resource

    def test_partial_write_fails_without_changes(home):
        before, limit = home.read_files(), home.get_log_path().stat().st_size // 2

        completed = faults.run_cli(
            home,
            *make_remove_arguments("peer"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )

        assert (completed.returncode, b"too large" in completed.stderr) == (1, True)
        assert home.read_files() == before

    def test_linked_log_is_not_rewritten(home, tmp_path):
        log = home.get_log_path()
        log.symlink_to(shutil.move(log, tmp_path / "elsewhere.zstd"))

        home.assert_refused("linked-path", *make_remove_arguments("peer"))

    @pytest.mark.parametrize("hard_limit", [None, 256])
    @pytest.mark.slow
    def test_prune_raises_the_descriptor_limit_for_thousands_of_leases_or_skips(tmp_path, hard_limit):
        synthetic.generate_home("crowded", tmp_path)
        home, limits = homes.Sandbox(tmp_path), (256, hard_limit or resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        arguments = ["prune", "--older-than", "0", "--keep", "100", "--yes", "--json"]

        completed = faults.run_cli(
            home, *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        )

        assert [skipped["code"] for skipped in json.loads(completed.stdout)["skipped"]] == ["descriptor-limit"] * bool(
            hard_limit
        )
        assert len(home.list_session_ids()) == (2001 if hard_limit else 101)

    @pytest.mark.slow
    def test_clean_deletes_more_old_logs_than_the_descriptor_limit(tmp_path):
        home = homes.Sandbox(tmp_path / "home")
        for number in range(300):
            for version in (3, 4):
                any_format.Log(home.root, f"n{number}", version).save()

        completed = faults.run_cli(
            home,
            *("clean", "--old-logs", "--yes", "--json"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        )

        assert json.loads(completed.stdout)["skipped"] == []
        assert [len(list(home.root.glob(f"sessions/*/*/session.v{version}.*"))) for version in (3, 4)] == [0, 300]
