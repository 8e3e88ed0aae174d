"""Logs that load although every turn fails: the real host fails, the offline doctor repairs, and a turn completes."""

import hashlib
import json
import re
import struct
import uuid
import zlib
from http.cookiejar import CookieJar
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import pytest

from dsh_custodian.doctor.continuation import parse_image_header
from support import homes, live, rig
from support.any_format import Log, find_markers, make_text_blocks

# Without retries, a failed request ends its turn at once.
NO_RETRIES = "- id: llm-retry\n  disabled: true\n"
MAX_IMAGES, MAX_CHARACTERS = 4, 200_000


def make_png(width):
    def pack_chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = pack_chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 2, 0, 0, 0))
    pixels = pack_chunk(b"IDAT", zlib.compress(bytes(1 + 3 * width)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + pack_chunk(b"IEND", b"")


def make_image_block(home, image_width, *, is_stored=True, **overrides):
    content = make_png(image_width)
    digest = hashlib.sha256(content).hexdigest()
    if is_stored:
        path = home.root / "attachments" / "v1" / "objects" / digest[:2] / digest
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    reference = {"attachmentId": f"sha256:{digest}", "mediaType": "image/png", "bytes": len(content)}
    return {"type": "image", "attachment": reference | {"width": image_width, "height": 1} | overrides}


def make_log_with_blocks(home, name, blocks, version):
    log = Log(home.root, name, version, cwd=home.work_directory).add_tool_turn("one").add_tool_turn("two")
    message = log.find_last_event("tool/result")["data"]["message"]
    (message if version == 4 else message["content"][0])["content"] += blocks
    return log.add_text_turn("three")


def save_with_blocks(home, name, blocks, version=4):
    return make_log_with_blocks(home, name, blocks, version).save()


def make_oversized_log(home, name, version):
    log = Log(home.root, name, version, cwd=home.work_directory).add_tool_turn("one")
    for turn in range(30):
        log.begin_turn(f"turn{turn}").call().add_result("filler " * 1500).end_turn()
    return log.add_tool_turn("two").add_text_turn("three")


def add_failed_turns(log, code, message):
    for word in ("failed", "failed-again"):
        log.begin_turn(word).add("step/end", log.at)
        log.add(
            "turn/end", {"turn": log.turn, "reason": {"kind": "error", "error": {"code": code, "message": message}}}
        )
    return log


def find_provider_error(request):
    """Return the error with which a strict provider rejects `request`."""
    body = json.dumps(request["messages"], ensure_ascii=False)
    if re.search("[\ud800-\udfff]", body):
        return "Failed to parse the request body as JSON"
    if body.count('"type": "image"') > MAX_IMAGES:
        return "Too many images"
    return "The input is too long" if len(body) > MAX_CHARACTERS else None


def run_turns(home, session_ids, turn_count, *, upgrade=False):
    """Return how the last turn of each conversation ended, and what the model received in it."""
    outcomes = {}
    with home.start_host(model="deepseek-flash") as host:
        model = host.harness.model
        model.find_error = find_provider_error
        if upgrade:
            host.wait_for_worker()
            home.run_json("upgrade", "--yes")
        for session_id in session_ids:
            host.resume(session_id)
            for _ in range(turn_count):
                model.requests.clear()
                events = host.lead.run("go on").events
            reason = next(event for event in reversed(events) if event["type"] == "turn/end")["data"]["reason"]
            outcomes[session_id] = reason["kind"], find_markers([request["messages"] for request in model.requests])
    return outcomes


def get_findings(home, *flags, status=3):
    return {found["session"]: found for found in home.run_json("doctor", *flags, status=status)["findings"]}


@pytest.mark.slow
def test_each_failing_conversation_is_found_offline_and_continues_after_its_repair(empty_home):
    live.prepare_profile(empty_home.root, patch=NO_RETRIES)
    wrong = save_with_blocks(empty_home, "wrong", [make_image_block(empty_home, 8, mediaType="image/webp", width=9)])
    surrogate = save_with_blocks(empty_home, "surrogate", make_text_blocks("cut here \ud83d"))
    missing = save_with_blocks(
        empty_home, "missing", [make_image_block(empty_home, 10, is_stored=False, name="plot.png")]
    )
    many = save_with_blocks(empty_home, "many", [make_image_block(empty_home, 20 + index) for index in range(5)])
    oversized = make_oversized_log(empty_home, "oversized", 4).save()
    session_ids = [wrong, surrogate, missing, many, oversized]
    assert [kind for kind, _ in run_turns(empty_home, session_ids, 2).values()] == ["error"] * 5
    transcripts = {session_id: empty_home.read_lines(session_id) for session_id in (missing, many, oversized)}

    findings = get_findings(empty_home)
    assert [(findings[id_]["kind"], bool(findings[id_]["fix"])) for id_ in session_ids] == [
        ("wrong-image", True),
        ("unloadable-log", True),
        ("missing-image", False),
        ("failing-turns", False),
        ("failing-turns", False),
    ]
    assert "plot.png" in findings[missing]["cause"]
    assert get_findings(empty_home, "--fix", "--yes").keys() == transcripts.keys()
    assert get_findings(empty_home, "--fix", "--salvage", "--yes", status=0) == {}

    for session_id, lines in transcripts.items():
        assert empty_home.read_lines(session_id)[: len(lines)] == lines
    for session_id, (kind, received) in run_turns(empty_home, session_ids, 1).items():
        assert kind == "completed", session_id
        assert received >= {"say-two", "say-two-result", "say-three"}
        assert ("say-one-result" in received) == (session_id != oversized)


@pytest.mark.slow
def test_failing_conversation_in_an_old_format_continues_after_its_repair(empty_home):
    def save_failing_logs(name):
        images = [make_image_block(empty_home, 20 + index) for index in range(5)]
        session_ids = []
        for version in range(4):
            many = make_log_with_blocks(empty_home, f"{name}-many-{version}", images, version)
            oversized = make_oversized_log(empty_home, f"{name}-oversized-{version}", version)
            session_ids.append(add_failed_turns(many, "INVALID_REQUEST", "Too many images").save())
            session_ids.append(add_failed_turns(oversized, "INVALID_REQUEST", "The input is too long").save())
        return session_ids

    live.prepare_profile(empty_home.root, plugin=True, patch=NO_RETRIES)
    repaired_ids = save_failing_logs("repaired")
    findings = get_findings(empty_home, "--fix", "--yes")
    assert [findings[session_id]["kind"] for session_id in repaired_ids] == ["failing-turns"] * 8
    assert get_findings(empty_home, "--fix", "--salvage", "--yes", status=0) == {}
    unrepaired_ids = save_failing_logs("unrepaired")

    outcomes = run_turns(empty_home, repaired_ids + unrepaired_ids, 1, upgrade=True)

    assert [outcomes[session_id][0] for session_id in unrepaired_ids] == ["error"] * 8
    for session_id in repaired_ids:
        kind, received = outcomes[session_id]
        assert kind == "completed", session_id
        assert received >= {"say-two", "say-two-result", "say-three"}
        assert ("say-one-result" in received) == ("many" in session_id)
        assert "say-one-result" in find_markers(empty_home.read_events(session_id))


def call_web_host(url, method, **request):
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    opener.open(url).close()
    body = {"type": "client-request", "rpcId": "1", "method": method, "payload": {"args": {"request": request}}}
    address = f"{url.partition('?')[0]}api/{method}"
    with opener.open(Request(address, json.dumps(body).encode(), {"content-type": "application/json"})) as response:
        return json.load(response)["result"]


@pytest.mark.slow
def test_web_host_completes_a_turn_after_a_deleted_preset_or_a_null_end_reason_is_replaced(empty_home):
    rig.make_web_profile(empty_home.root)
    preset_log, reason_log = (
        Log(empty_home.root, name, cwd=empty_home.work_directory).add_tool_turn("one") for name in ("preset", "reason")
    )
    preset_log.header["agentPreset"] = "deleted-preset"
    reason_log.find_last_event("turn/end")["data"]["reason"] = None
    session_ids = [preset_log.save(), reason_log.save()]

    def send_prompt(url, session_id):
        request = {
            "requestId": str(uuid.uuid4()),
            "sessionId": session_id,
            "mode": "queue",
            "content": make_text_blocks("go on"),
        }
        return call_web_host(url, "session/prompt", **request)

    def list_end_reasons():
        events = [event for session_id in session_ids for event in empty_home.read_events(session_id)]
        return [event["data"]["reason"] for event in events if event["type"] == "turn/end"]

    with rig.run_web_host(empty_home.root) as url:
        assert "deleted-preset" in json.dumps(send_prompt(url, preset_log.id)["error"])
        if rig.is_host_at_least(0, 4):  # 0.2.1 takes the prompt, and shows an empty transcript
            assert "null" in send_prompt(url, reason_log.id)["error"]["message"]

        repaired = empty_home.run_json("doctor", "--fix", "--yes")["mended"]

        assert [found["kind"] for found in repaired] == ["unloadable-log", "missing-preset"]
        assert all(send_prompt(url, session_id)["ok"] for session_id in session_ids)
        live.wait_until(lambda: len(list_end_reasons()) == 4)
    assert list_end_reasons() == [{"kind": "completed"}] * 4


def test_preset_that_a_patch_declares_is_not_reported(empty_home):
    rig.make_profile(empty_home.root)
    (empty_home.root / "profiles" / "sdk" / "cordis.patch.yml").write_text("- insert:\n    - config: {id: reviewer}\n")
    for preset in ("reviewer", "review"):
        log = Log(empty_home.root, preset, cwd=empty_home.work_directory).add_text_turn("one")
        log.add("agent-preset/selected", {"agentPreset": preset})
        log.save()

    assert list(get_findings(empty_home)) == ["session-review"]


@pytest.mark.parametrize("version", [3, 4])
def test_null_end_reason_is_replaced(repair_host, empty_home, conversation, version):
    log = conversation(version)
    log.find_last_event("turn/end")["data"]["reason"] = None
    log.add_tool_turn("three").save()

    (repaired,) = empty_home.run_json("doctor", "--fix", "--yes")["mended"]

    assert "without a valid reason" in repaired["cause"]
    assert all(event["data"]["reason"] for event in empty_home.read_events(log.id) if event["type"] == "turn/end")
    repair_host.import_sessions(empty_home)
    assert repair_host.resume_and_collect_markers(log.id) >= {"say-one-result", "say-two", "say-three-result"}


def test_images_and_surrogates_are_repaired_in_format_0(tmp_path, work_directory, host_loader):
    home = homes.Sandbox(tmp_path / "home", work_directory)
    blocks = [
        make_image_block(home, 8, bytes=1),
        make_image_block(home, 9, is_stored=False),
        *make_text_blocks("\ud83d"),
    ]
    session_id = save_with_blocks(home, "old", blocks, version=0)

    result = home.run_json("doctor", "--fix", "--salvage", "--yes")

    assert [found["kind"] for found in result["mended"]] == ["unloadable-log", "wrong-image", "missing-image"]
    host_loader.load(home, session_id)


@pytest.mark.parametrize("code", ["TRANSPORT", "RATE_LIMIT", "AUTH"])
def test_repeated_failure_that_the_conversation_did_not_cause_is_not_reported(empty_home, code):
    add_failed_turns(Log(empty_home.root, "offline", cwd=empty_home.work_directory), code, "x").save()

    assert get_findings(empty_home, status=0) == {}


WEBP = b"RIFF\0\0\0\0WEBP"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (make_png(300), ("image/png", 300, 1)),
        (b"GIF89a\x2c\x01\x02\x00", ("image/gif", 300, 2)),
        (b"\xff\xd8\xff\xe0\x00\x04ab\xff\xc2\x00\x11\x08\x00\x02\x01\x2c", ("image/jpeg", 300, 2)),
        (WEBP + b"VP8 " + bytes(7) + b"\x9d\x01\x2a\x2c\x01\x02\x00", ("image/webp", 300, 2)),
        (WEBP + b"VP8L" + bytes(4) + b"\x2f" + struct.pack("<I", 299 | 1 << 14), ("image/webp", 300, 2)),
        (WEBP + b"VP8X" + bytes(8) + b"\x2b\x01\x00\x01\x00\x00", ("image/webp", 300, 2)),
        (b"\xff\xd8\xff", None),
    ],
    ids=["png", "gif", "jpeg", "lossy-webp", "lossless-webp", "extended-webp", "truncated"],
)
def test_image_header_gives_type_and_size(content, expected):
    assert parse_image_header(content) == expected
