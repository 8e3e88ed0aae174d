"""Nothing is deleted because something else could not be seen."""

import json
import os
import shutil
import tempfile

import pytest

from support import any_format
from support.disk_space import add_reference, list_backup_names, store_image
from support.markers import append_note, write_conversation, write_spill


def move_sessions(home, sessions_root):
    sessions_root.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(home.root / "sessions", sessions_root)
    write_conversation(home, "default-root")


def test_clean_keeps_attachments_of_a_root_that_only_a_profile_declares(home, tmp_path):
    image, unused_image = store_image(home, 1), store_image(home, 2)
    add_reference(home, image, write_conversation(home, "a").id)
    move_sessions(home, tmp_path / "elsewhere")
    patch_path = home.root / "profiles" / "web" / "cordis.patch.yml"
    patch_path.parent.mkdir(parents=True)
    root = json.dumps(str(tmp_path / "elsewhere"))
    patch_path.write_text(f"- id: session-persistence-jsonl\n  config:\n    root: {root}\n")

    home.run_json("clean", "--yes")

    assert (image.exists(), unused_image.exists()) == (True, False)


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_clean_keeps_attachments_while_a_recorded_root_is_unplugged(home, tmp_path, leaves_mount_point):
    image, sessions_root = store_image(home, 1), tmp_path / "drive" / "sessions"
    add_reference(home, image, write_conversation(home, "a").id)
    move_sessions(home, sessions_root)
    home.trash.parent.mkdir()
    recorded_roots = {"version": 2, "roots": ["sessions", str(sessions_root)]}
    (home.trash.parent / "sessions-root.json").write_text(json.dumps(recorded_roots))
    sessions_root.rename(tmp_path / "unplugged")
    if leaves_mount_point:
        sessions_root.mkdir()

    result = home.run_json("clean", "--yes")

    assert image.exists()
    assert str(sessions_root) in " ".join(result["notes"])


def test_clean_keeps_an_image_that_only_a_spill_file_in_another_temp_directory_names(home, tmp_path):
    image, log = store_image(home, 1), write_conversation(home, "a")
    spill_path = write_spill(tmp_path / "host-temp", log.id, f"sha256:{image.name}")
    append_note(home, log.id, text=f"Full output: {spill_path}")

    home.run_json("clean", "--yes")

    assert image.exists()


def test_old_generation_with_turns_that_the_new_one_lacks_is_kept_whatever_its_file_time(home):
    write_conversation(home, "a")
    old_log = any_format.Log(home.root, "a", 3).add_text_turn("a").add_text_turn("only-in-the-old-log")
    old_log.save()
    os.utime(old_log.path, (1, 1))

    result = home.run_json("clean", "--old-logs", "--yes")

    assert old_log.path.exists()
    assert result["notes"]


def test_clean_keeps_the_only_valid_backup_of_a_log_with_invalid_json(home):
    log = write_conversation(home, "a", "helper")
    backup_name = home.remove("helper", session=log.id)["entry"]
    lines = home.read_lines(log.id)
    index = next(index for index, line in enumerate(lines) if b'"assistant/message"' in line)
    lines[index] = lines[index].replace(b'"stream":[', b'"stream":[,')
    home.write(lines, log.id)

    home.run_json("clean", "--yes")

    assert list_backup_names(home, log.id) == [backup_name]


def test_purge_in_a_copy_of_a_home_keeps_the_spill_of_the_original(home, tmp_path):
    log = write_conversation(home, "a")
    spill_path = write_spill(tempfile.gettempdir(), log.id, "long output")
    home.run_json("delete", write_conversation(home, "b").id)

    result = home.copy(tmp_path / "copy").run_json("delete", log.id, "--purge", "--yes")

    assert spill_path.exists()
    assert str(spill_path.parent) in " ".join(result["kept"])
    shutil.rmtree(tmp_path / "copy")
    home.run_json("delete", log.id, "--purge", "--yes")
    assert not spill_path.exists()


def test_emptying_one_entry_with_backups_keeps_every_other_backup(home):
    entries = {name: home.remove(name, session=write_conversation(home, name, name).id)["entry"] for name in "ab"}
    foreign_backup = home.backups / "2020-01-01T00-00-00-000Z" / "session-b"
    shutil.copytree(home.get_directory("session-b"), foreign_backup)

    home.run_json("trash", "--empty", entries["a"], "--backups", "--yes")

    assert sorted(os.listdir(home.backups)) == [foreign_backup.parent.name, entries["b"]]
