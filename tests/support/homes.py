"""Reads homes and writes logs without the product's own readers and writers."""

import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import zstandard

from dsh_custodian.cli import main
from support import live, rig

LEAD = "session-7c1d2e9a-lead"
LOG_SUFFIXES = (".jsonl", ".zstd")


def split_frames(data):
    frames, start = [], 0
    while start < len(data):
        decoder, end = zstandard.ZstdDecompressor().decompressobj(), start
        while end < len(data) and not decoder.eof:
            piece = data[end : end + 4096]
            decoder.decompress(piece)
            end += len(piece) - len(decoder.unused_data)
        frames.append(data[start:end])
        start = end
    return frames


def decode_frame(frame):
    return zstandard.ZstdDecompressor().decompressobj().decompress(frame)


def encode_frame(text):
    return zstandard.ZstdCompressor(write_checksum=True, write_content_size=False).compress(text)


def encode_line(event):
    return json.dumps(event, separators=(",", ":")).encode() + b"\n"


def read_log_lines(path):
    data = path.read_bytes()
    text = b"".join(map(decode_frame, split_frames(data))) if path.suffix == ".zstd" else data
    return io.BytesIO(text).readlines()


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


class Sandbox:
    def __init__(self, root, work_directory=None, ids=None):
        self.root, self.work_directory, self.ids = Path(root), work_directory, ids or {}
        self.trash = self.root / "agent-manager" / "trash"
        self.backups = self.root / "agent-manager" / "backups"

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Sandbox(root, self.work_directory, self.ids)

    def start_host(self, **options):
        return live.run_host(self.root, self.work_directory, **options)

    def run(self, *arguments):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            try:
                status = main([*map(str, arguments), "--home", str(self.root)])
            except SystemExit as exit:
                status = exit.code
        return CommandResult(status, out.getvalue(), err.getvalue())

    def run_json(self, *arguments, status=0):
        result = self.run(*arguments, "--json")
        assert result.status == status, result
        return json.loads(result.out)

    def assert_refused(self, code, *arguments):
        """Run a command that must be refused and change nothing. Return its message."""
        before = self.read_files()
        result = self.run(*arguments, "--json")
        assert result.status == 1, result
        error = json.loads(result.err)["error"]
        assert error["code"] == code, error
        assert self.read_files() == before
        return error["message"]

    def remove(self, *targets, flags=(), session=LEAD):
        return self.run_json(*make_remove_arguments(*targets, session=session), *flags, "--yes")

    def list_agents(self, session=LEAD):
        listing = self.run_json("list", "--session", session)
        return {get_display_name(agent): agent for agent in listing["teammates"] + listing["subagents"]}

    def list_session_ids(self):
        """Return the sessions that have a log. The host's temporary file for a first write does not count."""
        paths = self.root.glob("sessions/*/*/session*.jsonl*")
        return sorted({path.parent.name for path in paths if path.name.endswith(LOG_SUFFIXES)})

    def get_directory(self, session):
        (directory,) = self.root.glob(f"sessions/*/{self.ids.get(session, session)}")
        return directory

    def get_log_path(self, session=LEAD):
        """Return the path of the log in the newest format."""
        return max(path for path in self.get_directory(session).iterdir() if path.name.endswith(LOG_SUFFIXES))

    def read_lines(self, session=LEAD):
        return read_log_lines(self.get_log_path(session))

    def read_events(self, session=LEAD):
        return [json.loads(text) for text in self.read_lines(session)[1:]]

    def write(self, lines, session=LEAD):
        self.get_log_path(session).write_bytes(b"".join(map(encode_frame, lines)))

    def append(self, event_type, data, session=LEAD, **extra):
        event = {"type": event_type, "seq": len(self.read_events(session)), "time": 1, "data": data, **extra}
        with self.get_log_path(session).open("ab") as log:
            log.write(encode_frame(encode_line(event)))

    def get_cache_path(self, session=LEAD):
        return self.root / "storages" / "session_projcache" / "sessions" / f"{self.ids.get(session, session)}.json"

    def read_files(self, *areas):
        """Return the bytes of each file in `areas` by relative path, without locks and worker records."""
        paths = (
            path
            for area in areas or ("sessions", "storages", "agent-manager")
            for path in (self.root / area).rglob("*")
        )
        files = (path for path in paths if path.is_file() and path.suffix != ".lock" and path.parent.name != "hosts")
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in files}

    def read_all_lines(self):
        """Return the log lines of every session, by id."""
        return {session: self.read_lines(session) for session in self.list_session_ids()}


def get_display_name(agent):
    return agent["label"] if live.is_automatic_name(agent["name"]) else agent["name"] or agent["label"]


def make_remove_arguments(*targets, session=LEAD):
    return ["remove", "--session", session, *(word for target in targets for word in ("--target", target))]


def build_home(root, work_directory, *, teams, patch=""):
    """Have the real host write a conversation: `outer` has `inner`, which has `innermost`; `mate` holds a task."""
    live.prepare_profile(root, teams=teams and not rig.has_team_mode(), patch=patch)
    with live.run_host(root, work_directory) as host:
        host.start(LEAD)
        instructions = [
            live.make_subagent_call("outer", live.make_subagent_call("inner", live.make_subagent_call("innermost"))),
            live.make_subagent_call("审查代码"),
        ]
        if teams:
            instructions = [
                live.make_teammate_call("mate", live.make_subagent_call("helper")),
                live.make_teammate_call("peer"),
                *instructions,
            ]
        for instruction in instructions:
            host.run_turn(instruction)
            host.wait_until_idle()
        if teams:
            host.set_team_mode(True)
            host.call_tool("team_task_create", subject="Relax the slab", description="d")
            host.call_tool("team_task_update", task_id="task-1", expected_revision=1, action="reassign", owner="mate")
            host.wait_until_idle()
    home = Sandbox(root, work_directory)
    for session in home.list_session_ids():
        for event in home.read_events(session):
            if event["type"] == "subagent/catalog":
                home.ids[event["data"]["label"].removeprefix("the ")] = event["data"]["childId"]
    return home
