"""A purge leaves no copy of the text or the attachments of a conversation."""

import base64
import struct
import zlib

import pytest

from support import live, rig
from support.homes import read_log_lines

pytestmark = pytest.mark.slow

SECRET = "hunter2-7f3a9c"
PURGED, OTHER = "session-purged", "session-other"


def make_image(colour):
    """Return a PNG of one colour. The host encodes it anew, so it is followed by its file and not by its bytes."""

    def encode_chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 8, 2, 0, 0, 0))
    pixels = encode_chunk(b"IDAT", zlib.compress((b"\0" + bytes(colour) * 8) * 8))
    png = b"\x89PNG\r\n\x1a\n" + header + pixels + encode_chunk(b"IEND", b"")
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png).decode()}


def find_secret_files(*directories):
    """Return the files that hold the secret, plainly or compressed."""
    found = []
    for directory in directories:
        for path in directory.rglob("*"):
            if path.is_file() and "profiles" not in path.parts:
                content = b"".join(read_log_lines(path)) if path.suffix == ".zstd" else path.read_bytes()
                if SECRET.encode() in content:
                    found.append(path)
    return found


def list_attachments(home):
    return {path for path in (home.root / "attachments" / "v1" / "objects").rglob("*") if path.is_file()}


@pytest.fixture
def temp_directory(tmp_path, monkeypatch):
    """The directory for temporary files, in which the host puts long tool output."""
    directory = tmp_path / "temp"
    directory.mkdir()
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(name, str(directory))
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    return directory


@pytest.mark.parametrize("way", ["purge beside the host", "empty the entry later"])
def test_purge_leaves_no_copy_of_a_secret(empty_home, temp_directory, tmp_path, way):
    shared = make_image((0, 0, 255))
    haystack = tmp_path / "haystack"
    haystack.mkdir()
    (haystack / "keys.txt").write_text("".join(f"{number} {SECRET} {'x y ' * 40}\n" for number in range(1500)))
    live.prepare_profile(empty_home.root, plugin=True)

    with empty_home.start_host() as host:
        host.wait_for_worker()
        host.start(OTHER).lead.run([{"type": "text", "text": "look"}, shared])
        kept = list_attachments(empty_home)
        host.start(PURGED).lead.run([{"type": "text", "text": f"{SECRET} is my key"}, shared, make_image((255, 0, 0))])
        for label in ("removed earlier", "still there"):
            host.run_turn(live.make_subagent_call(label, f"use {SECRET}"))
            host.wait_until_idle()
        host.call_tool("grep", pattern=SECRET, path=str(haystack))
        empty_home.remove("removed earlier", session=PURGED)

        assert (len(kept), len(list_attachments(empty_home))) == (1, 2)
        assert find_secret_files(temp_directory)
        for area in ("sessions", "storages", "agent-manager/trash", "agent-manager/backups"):
            assert find_secret_files(empty_home.root / area), area

        if way == "purge beside the host":
            empty_home.run_json("delete", PURGED, "--purge", "--yes")
            assert find_secret_files(empty_home.root, temp_directory) == []
        else:
            entry = empty_home.run_json("delete", PURGED)["deleted"][0]["entry"]
            assert len(list_attachments(empty_home)) == 2
    if way == "empty the entry later":
        empty_home.run_json("trash", "--empty", entry, "--yes")

    assert find_secret_files(empty_home.root, temp_directory) == []
    assert list_attachments(empty_home) == kept
    assert empty_home.list_session_ids() == [OTHER]
    with empty_home.start_host() as host:
        assert rig.get_tool_results(host.resume(OTHER).lead.run("again")) == []
    assert empty_home.run_json("show", OTHER)["outcome"] == "completed"
