"""`contains_all_events`, on logs that the real host upgraded and that the product rewrote."""

import shutil

import pytest

from dsh_custodian.logs.containment import contains_all_events
from dsh_custodian.logs.validator import LogStatus, validate_log
from support import any_format, damage
from support.any_format import Log, make_conversation
from support.homes import Sandbox, decode_frame, encode_frame, split_frames
from support.valid_logs import make_varied_log


def copy_log(log, directory):
    return str(shutil.copy(log.path, directory))


def upgrade_log(home, log):
    log.save()
    home.run_json("upgrade", log.id)
    return home.get_log_path(log.id)


@pytest.mark.parametrize("version", range(4))
def test_upgraded_log_contains_its_older_generation_until_an_older_host_appends(hosted_home, version):
    log = make_varied_log(hosted_home.root, "upgraded", version)
    upgraded_path = str(upgrade_log(hosted_home, log))

    assert contains_all_events(upgraded_path, str(log.path))
    assert not contains_all_events(str(log.path), upgraded_path)
    hosted_home.remove("helper", session=log.id)
    assert contains_all_events(upgraded_path, str(log.path))
    log.add_text_turn("appended").save()
    assert not contains_all_events(upgraded_path, str(log.path))


@pytest.mark.parametrize("version", [0, 3])
def test_upgraded_log_with_any_text_changed_does_not_contain_its_older_generation(hosted_home, version):
    log = make_conversation(hosted_home.root, "changed", version)
    upgraded_path = upgrade_log(hosted_home, log)
    lines = hosted_home.read_lines(log.id)

    for text in (b"say-one-result", b"say-two", b"Be brief.", b"about two", b'"ok"'):
        hosted_home.write([line.replace(text, text[:-2] + b"X" + text[-1:]) for line in lines], log.id)
        assert not contains_all_events(str(upgraded_path), str(log.path)), text


def test_chunks_of_an_interrupted_answer_must_be_in_the_upgraded_log(hosted_home):
    log = Log(hosted_home.root, "interrupted", 0).add_text_turn("one").begin_turn("two")
    upgraded_path = upgrade_log(hosted_home, log)
    log.add("assistant/chunk", {**log.at, "chunk": {"type": "text-delta", "index": 0, "text": "partial"}})
    log.save()
    assert not contains_all_events(str(upgraded_path), str(log.path))

    upgraded_path.unlink()
    assert contains_all_events(str(upgrade_log(hosted_home, log)), str(log.path))


def test_log_contains_its_backup_after_a_removal_and_a_restore(tmp_path):
    home = Sandbox(tmp_path / "home")
    log = make_conversation(home.root, "removed", 4)
    log.save()
    before_removal = copy_log(log, tmp_path / "a.zstd")
    entry = home.remove("helper", session=log.id)["entry"]
    assert contains_all_events(str(log.path), before_removal)

    after_removal = copy_log(log, tmp_path / "b.zstd")
    home.run_json("restore", entry)
    assert contains_all_events(str(log.path), after_removal)


def test_truncated_and_continued_log_does_not_contain_its_shorter_backup(tmp_path):
    log = Log(tmp_path / "home", "truncated").add_text_turn("one")
    continued = log.copy_writer()
    continued.rows = list(log.rows)
    log.add_text_turn("two").save()
    backup_path = copy_log(log, tmp_path)

    continued.add_text_turn("two").add_text_turn("three").save()

    assert not contains_all_events(str(log.path), backup_path)


def test_unreadable_or_foreign_log_is_never_contained(tmp_path):
    log = Log(tmp_path / "home", "one").add_text_turn("one")
    log.save()
    backup_path = copy_log(log, tmp_path)
    other_path = any_format.write_log(tmp_path / "other", log.header | {"id": "session-other"}, log.rows)
    assert contains_all_events(str(log.path), backup_path)

    assert not contains_all_events(str(other_path), backup_path)
    assert not contains_all_events(str(tmp_path / "missing.zstd"), backup_path)
    damage.flip_byte(log.path, -1, -1)
    assert not contains_all_events(str(log.path), backup_path)
    assert not contains_all_events(backup_path, str(log.path))


def test_line_of_invalid_json_makes_a_log_corrupt(tmp_path):
    log = Log(tmp_path / "home", "one").add_text_turn("one").add_text_turn("two")
    log.save()
    result = validate_log(str(log.path), log.id)
    assert (result.status, result.event_count, result.turn_count) == (LogStatus.VALID, len(log.rows), 2)

    frames = split_frames(log.path.read_bytes())
    frames[2] = encode_frame(decode_frame(frames[2]).replace(b'"data":{', b'"data":{{', 1))
    log.path.write_bytes(b"".join(frames))

    assert validate_log(str(log.path), log.id).status == LogStatus.CORRUPT
