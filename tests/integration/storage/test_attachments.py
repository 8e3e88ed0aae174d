import json
import os
import shutil
import tempfile

import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs import summary
from dsh_custodian.logs.reader import LenientReader
from dsh_custodian.state import journal
from dsh_custodian.state.journal import NO_CONVERSATION, Change
from dsh_custodian.state.pending import SweepRequest
from support.disk_space import add_reference, compute_size, corrupt_log, store_image, store_upload, write_random_file
from support.homes import encode_frame, encode_line


def _refer_in_log(home, image):
    add_reference(home, image, "inner")


def _refer_in_trash(home, image):
    add_reference(home, image, "inner")
    home.remove("inner")


def _refer_in_foreign_backup(home, image):
    copy = home.backups / "2026-01-01T00-00-00-000Z" / "somebody"
    copy.mkdir(parents=True)
    (copy / "session.v4.jsonl.zstd").write_bytes(encode_frame(encode_line({"attachmentId": f"sha256:{image.name}"})))


def _refer_in_old_plain_log(home, image):
    (home.get_directory("peer") / "session.jsonl").write_bytes(encode_line({"attachmentId": f"sha256:{image.name}"}))


def _refer_in_torn_tail(home, image):
    with home.get_log_path().open("ab") as log:
        log.write(encode_frame(encode_line({"attachmentId": f"sha256:{image.name}"}))[:-3])


def _refer_by_windows_path(home, image):
    path = f"C:\\Users\\王\\.dsh\\attachments\\v1\\objects\\{image.parent.name}\\{image.name}"
    home.append("plugin:test/note", {"arguments": json.dumps({"path": path})}, ignorable=True)


def _refer_in_reminder(home, image):
    (home.root / "storages" / "schedule.json").write_text(json.dumps({"prompt": f"sha256:{image.name}"}))


def _refer_in_spill(home, image):
    spill = home.root.parent / "dsh-spill-abc123" / "session-0123456789ab"
    spill.mkdir(parents=True)
    (spill / "tool.txt").write_text(f"[Image: {json.dumps(str(image))}]")


@pytest.mark.parametrize(
    "refer",
    [
        _refer_in_log,
        _refer_in_trash,
        _refer_in_foreign_backup,
        _refer_in_old_plain_log,
        _refer_in_torn_tail,
        _refer_by_windows_path,
        _refer_in_reminder,
        _refer_in_spill,
    ],
)
def test_clean_deletes_only_unreferenced_attachments(home, refer, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(home.root.parent))
    expected, unused, upload = store_image(home, 1), store_image(home, 2), store_upload(home, 3)
    refer(home, expected)

    home.run_json("clean", "--yes")

    assert [path for path in (home.root / "attachments").rglob("*") if path.is_file()] == [expected]
    assert not unused.exists() and not upload.parent.exists()


def test_reference_is_found_across_any_chunk_boundary():
    text = b"x" * 200 + b"sha256:" + b"a" * 64 + b"y" * 200
    for cut in range(len(text)):
        references = summary.References()
        summary.search_text([text[:cut], text[cut : cut + 3], text[cut + 3 :]], references)
        assert references.digests == {"a" * 64}


def test_clean_keeps_all_attachments_while_a_log_is_unreadable(home):
    image = store_image(home, 1)
    corrupt_log(home.get_log_path("peer"))

    result = home.run_json("clean", "--yes")

    assert image.exists()
    assert str(home.get_log_path("peer")) in result["notes"][0]


def test_conversation_behind_a_link_keeps_its_attachments(home, tmp_path):
    image = store_image(home, 1)
    add_reference(home, image)
    project = home.get_log_path().parent.parent
    shutil.move(project, tmp_path / "elsewhere")
    os.symlink(tmp_path / "elsewhere", project, target_is_directory=True)

    home.run_json("clean", "--yes")
    assert image.exists()

    (tmp_path / "elsewhere").rename(tmp_path / "unplugged")
    assert "cannot be read" in home.run_json("clean", "--yes")["notes"][0]
    assert image.exists()


def test_purge_deletes_unshared_attachments_and_their_resized_copies(home):
    own, shared, unrelated = store_image(home, 1), store_image(home, 2), store_image(home, 3)
    resized = write_random_file(home.root / "cache" / "attachments" / "request-images" / "ab" / "abc")
    add_reference(home, own, "inner")
    add_reference(home, shared, "inner")
    add_reference(home, shared, "peer")

    home.remove("inner", flags=["--purge", "--yes"])

    assert [path.exists() for path in (own, resized, shared, unrelated)] == [False, False, True, True]


def test_purge_reads_each_log_once_for_attachments_and_mentions(home, monkeypatch):
    store_image(home, 1)
    read_paths = []
    monkeypatch.setattr(
        "dsh_custodian.logs.summary.LenientReader",
        lambda log, *arguments: read_paths.append(log.path) or LenientReader(log, *arguments),
    )

    home.remove("innermost", flags=["--purge", "--yes"])

    assert str(home.get_log_path()) in read_paths
    assert len(read_paths) == len(set(read_paths))


@pytest.mark.parametrize("by_way_of_the_trash", [False, True])
def test_purging_an_agent_deletes_its_own_attachments(home, by_way_of_the_trash):
    own, shared = store_upload(home, 1), store_image(home, 2)
    add_reference(home, own.parent, "innermost")
    add_reference(home, shared, "inner")
    add_reference(home, shared, "peer")

    if by_way_of_the_trash:
        home.remove("outer")
        before = compute_size(home.root)
        assert home.run_json("trash", "--empty", "--yes")["size"] == before - compute_size(home.root)
    else:
        home.remove("outer", flags=["--purge", "--yes"])

    assert [path for path in (home.root / "attachments").rglob("*") if path.is_file()] == [shared]


def test_late_recovery_keeps_an_attachment_that_is_referenced_again(home):
    image = store_image(home, 1)
    location = locate_home(str(home.root))
    journal.write_journal(
        location, Change("killed", NO_CONVERSATION, sweep=SweepRequest(digests=[image.name]), is_committed=True)
    )
    os.utime(journal.get_journal_path(location, NO_CONVERSATION), (1, 1))
    add_reference(home, image)

    home.remove("peer")

    assert image.exists()
    assert journal.list_pending(location) == []


def test_attachment_store_that_another_home_may_share_is_unchanged(home, tmp_path):
    image = store_image(home, 1)
    shutil.move(home.root / "attachments", tmp_path / "shared")
    os.symlink(tmp_path / "shared", home.root / "attachments", target_is_directory=True)

    assert "is a link" in home.run_json("clean", "--yes")["notes"][0]
    assert image.exists()
