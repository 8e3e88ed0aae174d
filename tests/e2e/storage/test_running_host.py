"""Attachments that the real host has stored, and drafts that only it knows of."""

import base64
import os
import random
import struct
import uuid
import zlib

import pytest

from support import rig
from support.disk_space import store_image, store_upload, write_random_file
from support.gui import Gui, launch_chromium, make_web_home
from support.homes import Sandbox
from support.live import wait_until
from support.web_api import WebApi


def make_png(seed, side=16):
    def encode_chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rng = random.Random(seed)
    rows = b"".join(b"\0" + rng.randbytes(3 * side) for _ in range(side))
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + encode_chunk(b"IHDR", header)
        + encode_chunk(b"IDAT", zlib.compress(rows))
        + encode_chunk(b"IEND", b"")
    )


def list_stored_files(home):
    return {path for path in (home.root / "attachments").rglob("*") if path.is_file()}


def upload(gui, content, session_id=None):
    address = f"{gui.base}api/session/uploadFileBinary?sessionId={session_id or gui.session}&name=notes.txt"
    answer = gui.context.request.post(address, data=content, headers={"content-type": "application/octet-stream"})
    return answer.json()["value"]["receiptId"]


def send_prompt(gui, *parts):
    content = [{"type": "text", "text": "look"}, *parts]
    gui.call_host_api(
        "session/prompt", requestId=str(uuid.uuid4()), sessionId=gui.session, mode="queue", content=content
    )


@pytest.mark.browser
def test_sent_queued_and_unsent_attachments_stay_until_the_draft_is_gone(tmp_path):
    home = Sandbox(tmp_path / "home")
    make_web_home(home.root)
    with launch_chromium() as browser, rig.run_web_host(home.root) as url:
        gui = Gui(browser, url)
        gui.start_conversation(home.root / "user" / "project", "With files")
        send_prompt(gui, {"type": "file", "receiptId": upload(gui, b"sent")})
        gui.send_prompt("HANG")
        send_prompt(gui, {"type": "image", "mediaType": "image/png", "data": base64.b64encode(make_png(1)).decode()})
        named = list_stored_files(home)
        upload(gui, b"only in the composer")
        everything = list_stored_files(home)
        assert (len(named), len(everything)) == (3, 5)
        for path in everything:
            os.utime(path, (1, 1))
        store_upload(home, 1, hours_old=2)
        in_flight = {store_image(home, 2), write_random_file(home.root / "attachments" / "v1" / "tmp" / "arriving")}
        wait_until(lambda: any((home.root / "agent-manager" / "hosts").glob("*.json")))

        result = home.run_json("clean", "--yes")

        assert list_stored_files(home) == everything | in_flight, result
        assert result["freed"] == 100_000

        effects = home.run_json("delete", gui.session, "--dry-run")["effects"]
        assert sum(effect["key"].startswith("drop:") for effect in effects) == 1  # the queued message
        other_id = WebApi(url).start(home.root / "user" / "project", "With a draft", "hello")
        upload(gui, b"attached but never sent", other_id)
        assert len(list_stored_files(home) - everything - in_flight) == 2
        wait_until(lambda: other_id in home.list_session_ids())
        home.run_json("delete", other_id, "--purge", "--yes")
        assert list_stored_files(home) == everything | in_flight

    wait_until(lambda: home.run_json("clean", "--yes")["notes"] == [])  # the worker follows its host
    assert list_stored_files(home) == named


def test_clean_keeps_uploads_while_a_host_without_the_plugin_runs(home):
    upload, image = store_upload(home, 1, hours_old=2), store_image(home, 2, hours_old=2)

    with home.start_host():
        result = home.run_json("clean", "--yes")

    assert (upload.exists(), image.exists()) == (True, False)
    assert "unsent message" in result["notes"][0]
