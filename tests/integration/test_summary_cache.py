"""Every answer is the same with the summary cache warm, cold, corrupt, stale or impossible to write."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs import process_pool
from support import synthetic
from support.disk_space import add_reference, store_upload
from support.homes import Sandbox, encode_frame, encode_line

pytestmark = pytest.mark.usefixtures("isolated_temp_directory")

SECRET = "kept-only-in-this-log"


@pytest.fixture
def small_home(tmp_path):
    """Three conversations of three agents each. `ids` names the first `lead`."""
    home = Sandbox(tmp_path / "home")
    home.conversation_ids = synthetic.generate_wide_home(3, home.root, cwd=str(tmp_path.anchor))
    home.ids = {"lead": home.conversation_ids[0]}
    return home


def get_cache_path(home):
    return locate_home(str(home.root)).summary_cache


def read_answers(home):
    commands = [["sessions"], ["trash"], ["prune", "--older-than=0", "--dry-run"]]
    for conversation_id in home.conversation_ids:
        commands += [["list", "--session", conversation_id], ["show", conversation_id]]
    answers = [home.run(*command, "--json") for command in commands]
    return [*answers, home.run_json("usage")["largest"]]


def read_uncached_answers(home):
    """Return the answers without the cache, and put the cache back."""
    directory = get_cache_path(home).parent
    saved = directory.rename(directory.with_name("saved")) if directory.exists() else None
    answers = read_answers(home)
    shutil.rmtree(directory)
    if saved:
        saved.rename(directory)
    return answers


def append_title(home, session_id, rng):
    home.append("session/title", {"title": f"title {rng.random()} \ud83d"}, session_id, time=rng.randrange(2**41))


def append_turn(home, session_id, rng):
    home.append("turn/start", {"turn": 99}, session_id, time=rng.randrange(2**41))


def attach_upload(home, session_id, rng):
    add_reference(home, store_upload(home, rng.random()).parent, session_id)


def rewrite_in_place(home, session_id, rng):
    """Change and extend the log as another program might, keeping its inode and its modification time."""
    path, lines = home.get_log_path(session_id), home.read_lines(session_id)
    before = path.stat()
    title = {"type": "session/title", "seq": 1, "time": 5, "data": {"title": f"edited {rng.random()}"}}
    lines = [line.replace(b"job-", b"JOB-") for line in lines]
    home.write([*lines[:2], encode_line(title), *lines[3:]], session_id)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(home, session_id, rng):
    home.write(home.read_lines(session_id)[: rng.randrange(4, 9)], session_id)


def remove_and_restore(home, session_id, rng):
    result = home.run("remove", "--session", session_id, "--target", f"job-{rng.randrange(3)}", "--json")
    if result.status == 0 and rng.random() < 0.5:
        home.run_json("restore", json.loads(result.out)["entry"])


def corrupt_cache(home, session_id, rng):
    data = bytearray(get_cache_path(home).read_bytes())
    for _ in range(rng.choice([1, 30, 3000])):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    get_cache_path(home).write_bytes(data[: rng.choice([len(data), len(data), len(data) // 2, 10])])


CHANGES = [append_title, append_turn, attach_upload, rewrite_in_place, truncate, remove_and_restore, corrupt_cache]


@pytest.mark.parametrize("seed", range(2))
def test_answers_do_not_depend_on_the_state_of_the_cache(small_home, seed):
    rng = random.Random(seed)
    assert read_answers(small_home) == read_answers(small_home)

    for change in rng.sample(CHANGES * 2, 2 * len(CHANGES)):
        change(small_home, rng.choice(small_home.conversation_ids), rng)

        assert read_answers(small_home) == read_uncached_answers(small_home), change.__name__


def test_warm_cache_decodes_only_what_was_appended_also_after_a_removal(small_home, monkeypatch):
    lead = small_home.ids["lead"]
    read_answers(small_home)
    small_home.remove("job-1", session=lead)
    size = small_home.get_log_path(lead).stat().st_size
    small_home.append("session/title", {"title": "Renamed"}, lead)
    decoded = []
    monkeypatch.setattr(
        "dsh_custodian.logs.frames.CompressedLogFile.decode_spans",
        lambda log, spans: ((span, decoded.append(span.start) or log.decode(span)) for span in spans),
    )

    assert small_home.run_json("list", "--session", lead)["title"] == "Renamed"
    assert small_home.run_json("show", lead)["title"] == "Renamed"
    assert len(small_home.run_json("sessions")["sessions"]) == 3
    assert set(decoded) == {size}


def test_torn_tail_is_not_counted_twice_when_it_is_completed(small_home):
    lead, log = small_home.ids["lead"], small_home.get_log_path("lead")
    turn_count, seq = small_home.run_json("show", lead)["turns"], len(small_home.read_events(lead))
    filler = random.Random(0).randbytes(300_000).hex()
    events = [{"type": "turn/start", "seq": seq, "data": {}}, {"type": "step/start", "seq": seq + 1, "data": filler}]
    whole = log.read_bytes() + encode_frame(b"".join(map(encode_line, events)))

    for content in (whole[:-100], whole):
        log.write_bytes(content)

        assert small_home.run_json("show", lead)["turns"] == turn_count + 1


@pytest.mark.parametrize("obstacle", ["file in place of its directory", "locked"])
def test_commands_work_if_the_cache_cannot_be_written(small_home, monkeypatch, obstacle):
    expected, path = read_answers(small_home), get_cache_path(small_home)
    monkeypatch.setattr("dsh_custodian.home.summary_cache._LOCK_TIMEOUT_SECONDS", 0)

    with closing(sqlite3.connect(path if obstacle == "locked" else ":memory:")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        if obstacle != "locked":
            shutil.rmtree(path.parent)
            path.parent.touch()

        assert read_answers(small_home) == expected


def test_rule_does_not_delete_on_the_word_of_the_cache(small_home, monkeypatch):
    lead, log = small_home.ids["lead"], small_home.get_log_path("lead")
    lines = small_home.read_lines(lead)
    log.unlink()
    log = log.with_suffix("")
    event = {"type": "turn/start", "seq": len(lines) - 1, "time": 1_000_000_000_000, "data": {}}
    log.write_bytes(b"".join([*lines, encode_line(event)]))
    # As on Windows, where nothing in the fingerprint shows an edit that keeps the size and the modification time.
    monkeypatch.setattr("dsh_custodian.fs.files.Fingerprint.__eq__", lambda *_: True, raising=False)
    assert len(small_home.run_json("delete", "--older-than=1d", "--dry-run")["deleted"]) == 3

    log.write_bytes(b"".join([*lines, encode_line(event | {"time": 9_000_000_000_000})]))
    small_home.run_json("delete", "--older-than=1d", "--yes")

    assert [row["id"] for row in small_home.run_json("sessions")["sessions"]] == [lead]


@pytest.mark.parametrize("is_corrupt", [False, True])
@pytest.mark.parametrize("route", ["delete", "trash", "agent"])
def test_purge_leaves_nothing_in_the_cache(small_home, route, is_corrupt):
    lead = small_home.ids["lead"]
    target = small_home.list_agents(lead)["job-1"]["id"] if route == "agent" else lead
    small_home.append("session/title", {"title": SECRET}, target)
    small_home.write([line.replace(b"job-1", SECRET.encode()) for line in small_home.read_lines(lead)], lead)
    read_answers(small_home)
    small_home.run_json("show", target)
    if route == "trash":
        small_home.run_json("delete", lead)
        small_home.run_json("trash")
        small_home.run_json("show", lead)
    path = get_cache_path(small_home)
    assert SECRET.encode() in path.read_bytes()
    if is_corrupt:
        path.write_bytes(path.read_bytes()[:4096] + bytes(64) + path.read_bytes()[4160:])

    if route == "agent":
        small_home.remove(target, flags=["--purge"], session=lead)
    else:
        small_home.run_json(*(["trash", "--empty"] if route == "trash" else ["delete", lead, "--purge"]), "--yes")

    content = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert SECRET.encode() not in content
    assert route == "agent" or lead.encode() not in content


def test_first_listing_in_child_processes_gives_the_same_answers(small_home, monkeypatch):
    expected = read_uncached_answers(small_home)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(process_pool, "_MIN_TOTAL_BYTES", 0)
    monkeypatch.setattr("dsh_custodian.logs.summary.SummaryReader", None)  # so that only a child can read a log

    assert small_home.run("sessions", "--json") == expected[0]
    assert read_answers(small_home) == expected
