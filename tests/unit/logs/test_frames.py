"""Properties of the frame and record readers and of the rewrite."""

import json
import random
import threading
from itertools import pairwise

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_custodian.home.layout import decode_session_id, encode_session_id
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.frames import SPAN_BYTES, open_log
from dsh_custodian.logs.header import read_header
from dsh_custodian.logs.reader import LineReader
from dsh_custodian.logs.repair.recovery import RecoveredLog
from dsh_custodian.logs.rewrite import Edit, read_scan, rewrite_log, scan_log
from dsh_custodian.logs.roster import ROSTER_TYPES, Roster
from dsh_custodian.logs.validator import LogStatus, validate_log
from support.homes import decode_frame, encode_frame, encode_line, read_log_lines, split_frames

HEADER = encode_line(
    {"type": "session", "version": 4, "id": "s", "createdAt": 1, "isSeeded": False, "delegationDepth": 0}
)
MAGIC = b"\x28\xb5\x2f\xfd"


def make_incompressible_text(seed, length):
    """Text that does not compress, so that frames span blocks and read windows."""
    return random.Random(seed).randbytes(length).replace(b"\n", MAGIC[:1])


texts = st.one_of(
    st.binary(max_size=30).map(lambda text: text.replace(b"\n", b"") + MAGIC),
    st.builds(make_incompressible_text, st.integers(0, 9), st.sampled_from([300, 70_000, 300_000])),
    st.just(b"a" * 400_000),
).map(lambda text: text + b"\n")


@st.composite
def draw_log(draw):
    """Lines, and their frames, which may be cut anywhere and come from any kind of encoder."""
    lines = draw(st.lists(texts, max_size=8))
    body = b"".join(lines)
    whole = [len(b"".join(lines[:n])) for n in range(len(lines) + 1)]
    cuts = draw(st.sets(st.one_of(st.sampled_from(whole), st.integers(0, len(body))), max_size=8))
    options = st.fixed_dictionaries({"write_checksum": st.booleans(), "write_content_size": st.booleans()})
    parts = (body[start:end] for start, end in pairwise(sorted({0, len(body), *cuts})))
    return [HEADER, *lines], [
        encode_frame(HEADER),
        *(zstandard.ZstdCompressor(**draw(options)).compress(part) for part in parts),
    ]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("frames") / "session.v4.jsonl.zstd"


def read_log(path):
    with open_log(str(path)) as log:
        lines = LineReader(log)
        return [(near, text) for near, batch in lines for text in batch], lines.end


@given(log=draw_log())
def test_frame_walk_finds_exactly_the_written_frames(path, log):
    lines, frames = log
    path.write_bytes(b"".join(frames))

    with open_log(str(path)) as opened:
        assert [span.end - span.start for span in opened.iter_spans(0, 0)] == [len(each) for each in frames]
    assert [text for _, text in read_log(path)[0]] == lines


@given(log=draw_log(), plain=st.booleans(), data=st.data())
def test_rewrite_changes_the_edited_lines_and_nothing_else(path, log, plain, data):
    lines, frames = log
    path = path.with_suffix("") if plain else path
    path.write_bytes(b"".join(lines if plain else frames))
    found, end = read_log(path)
    numbers = st.sampled_from(range(1, len(lines))) if lines[1:] else st.nothing()
    changes = data.draw(st.dictionaries(numbers, st.sampled_from([b"", b"new\n"]), max_size=len(lines) - 1))

    with open_log(str(path)) as opened:
        edits = [Edit(number, found[number][0], text) for number, text in changes.items()]
        result = b"".join(rewrite_log(opened, end, edits, [b"added\n"], recover_torn_tail=True))

    path.write_bytes(result)
    expected = [changes.get(number, text) for number, text in enumerate(lines)]
    assert read_log_lines(path) == [*filter(None, expected), b"added\n"]
    if not plain:
        assert decode_frame(split_frames(result)[0]) == HEADER
        assert changes or result.startswith(b"".join(frames))


@given(lines=st.lists(texts, min_size=1, max_size=4), missing=st.one_of(st.integers(1, 8), st.integers(1, 10**6)))
def test_torn_frame_gives_the_whole_lines_that_zstd_can_decode(path, lines, missing):
    torn = encode_frame(b"".join(lines))[:-missing]
    path.write_bytes(encode_frame(HEADER) + torn)
    text = decode_frame(torn)

    found, end = read_log(path)

    assert b"".join(text for _, text in found) == HEADER + text[: text.rfind(b"\n") + 1]
    assert end == (len(encode_frame(HEADER)), 1)


def make_valid_frames():
    row = {"version": 0, "childId": "c", "childCreatedAt": 1, "mode": "continuable", "label": "x"}
    kinds = [("session/title", {"title": str(n)}) for n in range(6)] + [("subagent/catalog", row), ("todo/write", {})]
    return [
        encode_frame(HEADER),
        *(encode_frame(encode_line({"type": k, "seq": n, "time": 1, "data": d})) for n, (k, d) in enumerate(kinds)),
    ]


def test_corrupt_length_is_not_treated_as_a_torn_tail(path):
    frames = make_valid_frames()
    frames[3] = frames[3][:7] + b"\x7f" + frames[3][8:]
    path.write_bytes(b"".join(frames))

    with pytest.raises(CorruptLogError, match="whole frames follow"):
        read_log(path)


def make_long_log(rng, count=100):
    """Lines of which a few fill a span, and some expand to more than is decoded ahead."""
    return [
        make_incompressible_text(n, rng.randrange(SPAN_BYTES // 2)) + b"a" * (2 << 20) * (rng.random() < 0.1) + b"\n"
        for n in range(count)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_long_log_is_read_in_order_and_leaves_no_thread(path, seed):
    lines = make_long_log(random.Random(seed))
    path.write_bytes(b"".join(map(encode_frame, lines)))
    before, helpers, found = set(threading.enumerate()), set(), []

    with open_log(str(path)) as log:
        for _, batch in LineReader(log):
            found += batch
            helpers |= set(threading.enumerate()) - before

    assert found == lines
    (helper,) = helpers
    helper.join(60)
    assert not helper.is_alive()


@pytest.mark.parametrize("location", [0, -1], ids=["magic", "checksum"])
def test_damage_in_a_long_log_is_reported_after_the_spans_before_it(path, location):
    lines = [make_incompressible_text(n, SPAN_BYTES) + b"\n" for n in range(18)]
    for bad in range(len(lines)):
        frames = [bytearray(encode_frame(text)) for text in lines]
        for later in frames[bad:]:
            later[location] ^= 1
        path.write_bytes(b"".join(frames))
        found = []

        with (
            open_log(str(path)) as log,
            pytest.raises(CorruptLogError, match=rf"bytes? {sum(map(len, frames[:bad]))}\b"),
        ):
            for _, batch in LineReader(log):
                found += batch

        assert found == lines[:bad]


@settings(max_examples=1500)
@given(flips=st.lists(st.tuples(st.integers(0, 2000), st.integers(1, 255)), max_size=3), keep=st.integers(0, 2000))
def test_flipped_and_cut_bytes_give_a_clear_error_or_a_true_prefix(path, flips, keep):
    valid = b"".join(make_valid_frames())
    data = bytearray(valid)
    for location, mask in flips:
        data[location % len(data)] ^= mask
    path.write_bytes(data[:keep])

    recovered = RecoveredLog(str(path), 4)
    try:
        read_header(str(path))
        found = scan_log(str(path))
    except CorruptLogError:
        assert validate_log(str(path), "s").status != LogStatus.VALID
    else:
        assert not recovered.corruption
        assert found.next_seq == len(list(recovered.iter_rows()))
        complete = b"".join(map(decode_frame, split_frames(bytes(data[: found.end.offset]))))
        assert b"".join(map(decode_frame, split_frames(valid))).startswith(complete)


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["s", "c", ""]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["teamId", "member", "task", "id", "name", "phase", "childId", "mode", "label"]), inner
        )
    ),
    max_leaves=12,
)


@settings(max_examples=500)
@given(records=st.lists(st.tuples(st.sampled_from(sorted(ROSTER_TYPES)), junk), max_size=3))
def test_records_of_any_shape_give_a_clear_error_or_a_roster(path, records):
    events = [
        {"type": kind, "seq": n, "time": 1, "ignorable": True, "data": data} for n, (kind, data) in enumerate(records)
    ]
    path.write_bytes(encode_frame(HEADER) + b"".join(encode_frame(encode_line(event)) for event in events))

    try:
        roster = Roster("s", scan_log(str(path)).records)
    except CorruptLogError as corruption:
        assert "record" in str(corruption) or "twice" in str(corruption)
    else:
        assert all(isinstance(row.id, str) and isinstance(row.label, str) for row in roster.rows.values())


@given(st.text(min_size=1))
def test_directory_name_encoding_round_trips_any_session_id(session):
    assert decode_session_id(encode_session_id(session)) == session


def test_unusual_text_keeps_its_bytes(path):
    raw = b'{"type":"subagent/catalog","seq":0,"time":1,'
    raw += b'"data":{"childId":"c","mode":"unknown","label":"\\ud800\xe2\x80\xa8\xff"}}\n'
    path.write_bytes(encode_frame(HEADER) + encode_frame(raw))

    (row,) = Roster("s", scan_log(str(path)).records).rows.values()

    assert (row.records[0].line, row.label) == (raw, json.loads('"\\ud800\\u2028\\ufffd"'))


@pytest.mark.parametrize("wrong", [0, 999, 1000, 1001, 2000, 2499])
def test_wrong_seq_is_detected_anywhere_including_appended_events(path, wrong):
    steps = [encode_line({"type": "step/end", "seq": seq + 1000 * (seq == wrong), "time": 1}) for seq in range(2500)]
    path.write_bytes(encode_frame(HEADER) + encode_frame(b"".join(steps[: wrong // 2 + 1 if wrong else 0])))
    earlier = scan_log(str(path))
    with path.open("ab") as log:
        log.write(encode_frame(b"".join(steps[earlier.next_seq :])))

    for known in (None, earlier):
        with (
            pytest.raises(CorruptLogError, match=f"has seq {wrong + 1000} where {wrong} belongs"),
            open_log(str(path)) as log,
        ):
            read_scan(log, known)
