"""A cached scan gives what a new one would, or is not used."""

import os
import random
from contextlib import closing

import pytest
import zstandard

from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs.frames import SPAN_BYTES, open_log
from dsh_custodian.logs.reader import LineReader
from dsh_custodian.logs.rewrite import Edit, derive_staged_scan, rewrite_log, scan_log
from dsh_custodian.logs.roster import make_tombstone
from dsh_custodian.planning.agent_tree import resolve_targets
from dsh_custodian.planning.removal import plan_removal
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from dsh_custodian.transaction.runner import run_transaction
from support.homes import Sandbox, encode_frame, encode_line

HEADER = encode_line(
    {"type": "session", "version": 4, "id": "s", "createdAt": 1, "isSeeded": False, "delegationDepth": 0}
)


def make_child_line(seq, label="x"):
    data = {"version": 0, "childId": f"c{seq}", "childCreatedAt": 1, "mode": "external", "label": label}
    return encode_line({"type": "subagent/catalog", "seq": seq, "time": 1, "data": data})


def make_step_line(seq, filler=0):
    return encode_line({"type": "step/end", "seq": seq, "time": 1, "data": random.Random(seq).randbytes(filler).hex()})


def append(path, *lines):
    data = b"".join(lines)
    with path.open("ab") as log:
        log.write(encode_frame(data) if path.suffix == ".zstd" else data)


def overwrite(path, data):
    """As two rewrites by another process can leave it: other bytes, under the same inode and time."""
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def get_comparable_fields(found):
    records = [(record.event, record.line, record.line_index) for record in found.records]
    return records, found.end, found.next_seq, found.checksum


@pytest.fixture
def scan_starts(monkeypatch):
    """The offset at which each scan has started to decode."""
    offsets = []
    monkeypatch.setattr(
        "dsh_custodian.logs.rewrite.LineReader",
        lambda log, start: offsets.append(start.offset) or LineReader(log, start),
    )
    return offsets


def get_cached_scan(root):
    index = SessionIndex(locate_home(str(root)))
    with closing(index.cache):
        return index.get_scan("s")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "sessions" / "_no-cwd" / "s" / "session.v4.jsonl.zstd"
    path.parent.mkdir(parents=True)
    return path


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("plain", [False, True])
def test_scan_that_is_carried_across_rewrites_equals_a_new_one(tmp_path, path, scan_starts, plain, seed):
    rng = random.Random(seed)
    path = path.with_suffix("") if plain else path
    staging_directory = path.with_name(path.name + ".draft")
    append(path, HEADER)
    for first in range(0, 120, 3):
        batch = range(first, first + 3)
        append(
            path,
            *(
                make_child_line(seq) if rng.random() < 0.4 else make_step_line(seq, rng.randrange(SPAN_BYTES))
                for seq in batch
            ),
        )

    for _ in range(6):
        old = get_cached_scan(tmp_path)
        children = [record for record in old.records if record.event["type"] == "subagent/catalog"]
        edits = [
            Edit(each.line_index, each.position, make_tombstone(each, files_kept=False))
            for each in rng.sample(children, 4)
        ]
        shifts = []
        with open_log(str(path)) as log:
            staging_directory.write_bytes(
                b"".join(
                    rewrite_log(
                        log, old.end, edits, [make_child_line(old.next_seq)], recover_torn_tail=True, shifts=shifts
                    )
                )
            )
        carried = derive_staged_scan(old, str(staging_directory), edits, shifts)
        staging_directory.replace(path)
        index = SessionIndex(locate_home(str(tmp_path)))
        index.record_rewrite("s", old, carried)
        index.cache.close()

        found = get_cached_scan(tmp_path)
        assert scan_starts[-1] == carried.end.offset
        assert get_comparable_fields(found) == get_comparable_fields(scan_log(str(path)))
        with open_log(str(path)) as log:
            for record in found.records[::7]:
                lines = [text for _, batch in LineReader(log, record.position) for text in batch]
                assert lines[record.line_index - record.position.line_index] == record.line


def test_only_appended_bytes_are_scanned_and_a_torn_tail_is_read_again(tmp_path, path, scan_starts):
    whole = encode_frame(HEADER) + encode_frame(make_child_line(0))
    last_frame = encode_frame(make_child_line(1) + make_step_line(2, 400_000))
    path.write_bytes(whole + last_frame[:-100])
    first = get_cached_scan(tmp_path)
    assert len(first.records) == 2

    overwrite(path, whole + last_frame + encode_frame(make_child_line(3)))
    second = get_cached_scan(tmp_path)

    assert scan_starts == [0, len(whole)]
    assert get_comparable_fields(second) == get_comparable_fields(scan_log(str(path)))


@pytest.mark.parametrize("gained", [b"", encode_frame(make_step_line(2))], ids=["the same size", "grown"])
def test_different_log_with_the_same_inode_and_time_is_rescanned(tmp_path, path, gained):
    path.write_bytes(encode_frame(HEADER) + encode_frame(make_child_line(0, "a")) + encode_frame(make_step_line(1)))
    scanned = path.stat()
    get_cached_scan(tmp_path)
    while path.stat().st_ctime_ns == scanned.st_ctime_ns and os.name == "posix":
        os.chmod(path, 0o600)  # until the file system's clock has ticked

    overwrite(
        path,
        encode_frame(HEADER)
        + encode_frame(make_child_line(0, "b" if os.name == "posix" else "another"))
        + encode_frame(make_step_line(1))
        + gained,
    )

    assert get_comparable_fields(get_cached_scan(tmp_path)) == get_comparable_fields(scan_log(str(path)))


def test_stale_scan_that_passes_the_cheap_tests_is_not_used_for_a_rewrite(path, tmp_path):
    path = path.with_suffix("")
    home = locate_home(str(tmp_path))
    path.write_bytes(HEADER + make_child_line(0, "a") + make_step_line(1, 100_000))
    assert get_cached_scan(tmp_path).records[0].event["data"]["label"] == "a"
    overwrite(path, HEADER + make_child_line(0, "b") + make_step_line(1, 100_000) + make_step_line(2))

    def planner(index, residents):
        tree, nodes = resolve_targets(index, "s", ["c0"])
        return plan_removal(tree, residents, nodes, "trash").plan, None

    run_transaction(Context(home, OfflineHost(home)), "s", planner)

    sandbox = Sandbox(tmp_path)
    (entry,) = sandbox.run_json("trash")["entries"]
    sandbox.run_json("restore", entry["name"])
    assert path.read_bytes() == HEADER + make_child_line(0, "b") + make_step_line(1, 100_000) + make_step_line(2)


def test_two_logs_can_be_read_and_written_alternately(tmp_path):
    texts = [[make_step_line(seq, 200_000 + side) for seq in range(4)] for side in range(2)]
    paths = [tmp_path / "a.zstd", tmp_path / "b.zstd"]
    for path, lines in zip(paths, texts, strict=True):
        append(path, *lines)

    with open_log(str(paths[0])) as one, open_log(str(paths[1])) as other:
        readers = [(text for _, batch in LineReader(log) for text in batch) for log in (one, other)]
        assert list(zip(*readers, strict=True)) == list(zip(*texts, strict=True))
        written = list(zip(one.encode(texts[0]), other.encode(texts[1]), strict=True))

    for side, lines in enumerate(texts):
        data = b"".join(pair[side] for pair in written)
        assert zstandard.ZstdDecompressor().decompressobj().decompress(data) == b"".join(lines)
