"""What a purge calls gone is gone, and what it must leave is named."""

import errno
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest

from dsh_custodian.fs import files
from support import any_format
from support.disk_space import add_reference, compute_size, corrupt_log, store_image
from support.markers import append_note, find_marker, iter_interrupted_homes, write_conversation, write_spill


def purge(home, session_id):
    return home.run_json("delete", session_id, "--purge", "--yes")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["conversations", "agents"])
def test_bulk_purge_killed_at_each_step_is_completed_by_running_it_again(home, kind):
    for seed in range(2):
        log = write_conversation(home, str(uuid.UUID(int=seed)), f"agent-{seed}")
        session_id = home.ids[f"agent-{seed}"]
        append_note(home, session_id, text="purged-marker")
        add_reference(home, store_image(home, seed), session_id)
    command = ["delete" if kind == "conversations" else "prune", "--older-than", "0", "--purge", "--yes"]

    for copy in iter_interrupted_homes(home, command, "kill"):
        assert copy.run_json("trash")["entries"] == []
        copy.run_json(*command)
        assert find_marker(copy, "purged-marker") == []
        assert [path for path in (copy.root / "attachments").rglob("*") if path.is_file()] == []
        assert (log.id in copy.list_session_ids()) == (kind == "agents")


def test_purge_deletes_shell_output_and_spill_in_the_temp_directory_of_the_host(home, tmp_path):
    log, other_log = write_conversation(home, "a"), write_conversation(home, "b")
    spill_path = write_spill(tmp_path / "host-temp", log.id, "long output")
    own_output, other_output = (Path(tempfile.gettempdir(), "dsh-subprocess-Ab12Cd", f"{n}-stdout.log") for n in "12")
    own_output.parent.mkdir()
    for session_id, path in ((log.id, own_output), (other_log.id, other_output)):
        path.write_text("long output")
        append_note(home, session_id, text=f"Full output: {path}")
    append_note(home, log.id, text=f"Full result: {spill_path}")

    purge(home, log.id)

    assert [path.exists() for path in (spill_path, own_output, other_output)] == [False, False, True]


def test_emptying_the_entry_of_a_repair_deletes_the_original(home):
    log = any_format.Log(home.root, "a").add_text_turn("one")
    log.copy_writer().reopen().add_text_turn("other")
    log.add_text_turn("two").save()
    original = log.path.read_bytes()
    home.run_json("doctor", "--fix", "--yes")
    assert original in home.read_files().values()

    home.run_json("trash", "--empty", "--yes")

    assert original not in home.read_files().values()


def test_purge_names_mentions_trashed_forks_and_copied_directories(home):
    log = write_conversation(home, "a")
    fork = any_format.Log(home.root, "fork")
    fork.header |= {"parentSession": log.id, "isSeeded": True}
    fork.rows, fork.seq, fork.turn = list(log.rows), log.seq, log.turn
    fork.add("session/end-seed", {"inherited": True})
    home.run_json("delete", fork.add_text_turn("the-fork").save())
    references = [{"sessionId": log.id, "label": "about a"}]
    append_note(home, write_conversation(home, "quoting").id, references=references)
    copied_directory = shutil.copytree(log.path.parent, log.path.parent.with_name(f"{log.id} - 副本"))

    notes = " ".join(purge(home, log.id)["kept"])

    assert [name for name in ("about quoting", "about the-fork", copied_directory.name) if name not in notes] == []
    assert copied_directory.exists()


def test_purge_deletes_attachments_although_the_backup_of_a_salvaged_log_is_corrupt(home):
    damaged_log = any_format.Log(home.root, "damaged").add_text_turn("one").add_text_turn("two").add_text_turn("three")
    damaged_log.save()
    corrupt_log(damaged_log.path)
    home.run_json("doctor", "--fix", "--salvage", "--yes")
    image, log = store_image(home, 1), write_conversation(home, "a")
    add_reference(home, image, log.id)

    purge(home, log.id)

    assert not image.exists()


def test_purge_of_an_agent_leaves_no_backup_and_shrinks_the_home(home):
    log = write_conversation(home, "a", "helper")
    append_note(home, log.id, text=store_image(home, 1).read_bytes().hex())
    size_before = compute_size(home.root)

    home.remove("helper", session=log.id, flags=["--purge"])

    assert home.read_files("agent-manager/backups") == {}
    assert compute_size(home.root) < size_before


def test_purge_works_on_a_full_disk(home, monkeypatch):
    log, other_log = write_conversation(home, "a", "helper"), write_conversation(home, "b")
    home.run_json("delete", other_log.id)

    def fail_to_create(path):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(files, "create_file", fail_to_create)
    home.run_json("trash", "--empty", "--yes")
    purge(home, log.id)

    assert home.read_files("sessions", "agent-manager/trash") == {}
