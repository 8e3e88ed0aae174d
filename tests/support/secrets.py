"""Runs `redact`, and looks for what it should have removed, without the product's own readers."""

import io
import json
import tempfile
from pathlib import Path
from unittest import mock

import zstandard

SECRET = "zq-7Kp2Vx9Rw4Tn8Yb3Hd6Jf1Lm5"  # invented


def set_temp_directory(monkeypatch, directory):
    """Give this process and its children their own temporary directory, so that no other test's output is searched."""
    directory.mkdir()
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(name, str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))


def run_with_stdin(home, data, *arguments):
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))):
        return home.run(*arguments, "--stdin")


def redact(home, text=SECRET, *flags, status=0):
    """Run `redact`, and return its result or its error, neither of which may hold a part of `text`."""
    result = run_with_stdin(home, text.encode(), "redact", "--json", *(flags or ["--yes"]))
    assert result.status == status, result
    assert text != SECRET or not has_fragment(result.out + result.err, text)
    return json.loads(result.out or result.err)


def has_fragment(content, text=SECRET):
    """Return whether `content`, in which deltas are joined, has eight consecutive characters of `text`."""
    joined = content.replace('","', "")
    return any(text[start : start + 8] in joined for start in range(len(text) - 7))


def read_text(path):
    data = path.read_bytes()
    if path.suffix == ".zstd":
        data = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
    return data.decode(errors="replace")


def find_fragment_paths(home, text=SECRET):
    """Return the files of the home and the temporary directory that hold eight consecutive characters of `text`."""
    directories = [path for path in home.root.iterdir() if path.name != "profiles"] + [Path(tempfile.gettempdir())]
    paths = (path for directory in directories for path in [directory, *directory.rglob("*")])
    return [path for path in paths if path.is_file() and path.suffix != ".lock" and has_fragment(read_text(path), text)]


def add_secret_turn(log, text=SECRET):
    """Add a turn with `text` in its prompt, title, tool arguments, tool output and answer to an `any_format.Log`."""
    log.begin_turn(text)
    log.call_id, arguments = f"call_{log.seq}", json.dumps({"command": f'export KEY="{text}"'})
    log.add_answer({"type": "tool-call", "id": log.call_id, "name": "bash", "arguments": arguments})
    log.call_seq = log.add("tool/call", {**log.at, "callId": log.call_id, "name": "bash", "arguments": arguments})
    log.add_result(f"KEY={text}")
    log.add_answer({"type": "text", "text": f"Your key is {text}."})
    log.add("step/end", log.at)
    log.add("turn/end", {"turn": log.turn, "reason": {"kind": "completed"}})
    return log
