"""Logs that expand without bound are refused in bounded memory."""

import subprocess
import sys

import pytest
import zstandard

from dsh_custodian.logs.reader import MAX_LINE_BYTES
from support.homes import Sandbox, encode_frame, encode_line

HEADER = encode_line(
    {"type": "session", "version": 4, "id": "s", "createdAt": 1, "isSeeded": False, "delegationDepth": 0}
)


def make_decompression_bomb(unit, gigabytes=2):
    encoder = zstandard.ZstdCompressor(level=1).compressobj()
    block = unit * ((16 << 20) // len(unit))
    return b"".join(encoder.compress(block) for _ in range(gigabytes * 64)) + encoder.flush()


MEASURED = """
import sys, tracemalloc
from dsh_custodian.cli import main
tracemalloc.start()
status = main(sys.argv[1:])
print(tracemalloc.get_traced_memory()[1], file=sys.stderr)
sys.exit(status)
"""


@pytest.mark.parametrize(
    ("body", "expected_error"),
    [
        (lambda: make_decompression_bomb(b"x"), f"limit of {MAX_LINE_BYTES >> 20} MB"),
        (lambda: make_decompression_bomb(b"x")[:-1], f"limit of {MAX_LINE_BYTES >> 20} MB"),
        (lambda: make_decompression_bomb(b"\n"), "blank|limit of 250,000"),
        (
            lambda: make_decompression_bomb(encode_line({"type": "turn/start", "seq": 0, "time": 1, "data": {}})),
            "belongs|limit of 250,000",
        ),
        (lambda: encode_frame(b"[" * 100_000 + b"\n"), "nested deeper"),
    ],
    ids=["one line", "torn", "blank lines", "repeats", "nesting"],
)
@pytest.mark.slow
def test_decompression_bomb_is_refused_in_bounded_memory(tmp_path, body, expected_error):
    log = tmp_path / "sessions" / "_no-cwd" / "s" / "session.v4.jsonl.zstd"
    log.parent.mkdir(parents=True)
    log.write_bytes(encode_frame(HEADER) + body())

    for arguments, status in ((["list", "--session", "s"], 1), (["doctor"], 3)):
        done = subprocess.run(
            [sys.executable, "-c", MEASURED, *arguments, "--home", tmp_path],
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status
        assert any(part in done.stdout + done.stderr for part in expected_error.split("|"))
        assert int(done.stderr.split()[-1]) < 3 * MAX_LINE_BYTES


def test_show_stops_reading_at_the_limit_of_blank_lines(tmp_path):
    log = tmp_path / "sessions" / "_no-cwd" / "s" / "session.v4.jsonl.zstd"
    log.parent.mkdir(parents=True)
    log.write_bytes(encode_frame(HEADER) + encode_frame(b"\n" * 20_000_000))

    assert "limit of 250,000" in Sandbox(tmp_path).run_json("show", "s")["problem"]
