"""Checks that a command is atomic, by injecting a fault at each step at which it changes the disk."""

import errno
import os
import re
import shutil
from functools import lru_cache
from itertools import count

import pytest
import zstandard

from support.faults.injector import get_shared_runner
from support.homes import split_frames

FAULTS = {
    "kill": {"fault": "kill"},
    "disk full from then on": {"fault": errno.ENOSPC, "persistent": True},
    "denied once": {"fault": errno.EACCES},
}
FAULT_NAMES = [name if name == "kill" else pytest.param(name, marks=pytest.mark.exhaustive) for name in FAULTS]
# A writing command that has nothing to do, and therefore only recovers interrupted operations.
IDLE_COMMAND = ["trash", "--empty", "--older-than", "999 weeks", "--yes"]

_TASK_TIME = re.compile(rb'^(\{"type":"team/task","seq":\d+,"time":)\d+', re.MULTILINE)
_loaded_states = set()


def _zero_task_times(text):
    """Set the time of each task event to 0. A released task records its release time, which differs between runs."""
    return _TASK_TIME.sub(rb"\g<1>0", text)


def capture_state(home):
    """Return the time-independent state of `home`: its session logs, its cache file names and its trash entries."""
    logs = {}
    for path in home.root.glob("sessions/*/*/*"):
        if path.suffix != ".lock":
            logs[path.relative_to(home.root).as_posix()] = _normalize_log(path.read_bytes())
    records = sorted(path.name for path in home.get_cache_path().parent.glob("*.json"))
    entries = []
    for entry in home.run_json("trash")["entries"]:
        agents = [agent["id"] for agent in entry["agents"]]
        entries.append((entry["kind"], agents, sorted(os.listdir(entry["location"]))))
    return logs, records, entries


@lru_cache(maxsize=256)
def _normalize_log(data):
    """Return the frames of a log, decoding those with task events and zeroing their times. Other data stays bytes."""
    try:
        frames = split_frames(data)
    except zstandard.ZstdError:
        return _zero_task_times(data)
    content = []
    for frame in frames:
        decoder = zstandard.ZstdDecompressor().decompressobj()
        text = decoder.decompress(frame)
        content.append(_zero_task_times(text) if decoder.eof and _TASK_TIME.search(text) else frame)
    return tuple(content)


def assert_loadable(host_loader, home):
    """Assert that the host loads every session. It reads only `sessions/`, so each state of that is checked once."""
    contents = []
    for path in (home.root / "sessions").rglob("*"):
        content = _normalize_log(path.read_bytes()) if path.is_file() else None
        contents.append((path.relative_to(home.root).as_posix(), content))
    sessions = frozenset(contents)
    if sessions not in _loaded_states:
        host_loader.load_all(home)
        _loaded_states.add(sessions)


def recover_home(home):
    """Run a command that recovers any interrupted operation, and assert that no temporary file or journal remains."""
    home.run_json(*IDLE_COMMAND)
    for path in home.root.rglob("*"):
        if "custodian-" in path.name or path.parent.name == "journal":
            assert path.is_dir() and not any(path.iterdir()), path


class AtomicityCheck:
    """Asserts that `command` is applied completely or not at all. It runs on copies of `home`, in `scratch_directory`.

    `get_state` returns the state that is compared. `loads_before` and `loads_after` say whether the host can load the
    home before and after the command. With `in_parts`, the command may stop between two parts, and running it again
    must then complete it.
    """

    def __init__(
        self,
        home,
        host_loader,
        command,
        scratch_directory,
        *,
        get_state=capture_state,
        loads_before=True,
        loads_after=True,
        in_parts=False,
    ):
        self.home, self.host_loader, self.command, self.scratch_directory = (
            home,
            host_loader,
            command,
            scratch_directory,
        )
        self.get_state, self.in_parts = get_state, in_parts
        self.loads_before, self.loads_after = loads_before, loads_after
        self.state_before = get_state(home)
        reference = self.copy_home()
        reference.run_json(*command)
        self.state_after = get_state(reference)
        assert self.state_after != self.state_before
        self.outcomes = []  # for each fault, whether the command was applied

    def copy_home(self):
        shutil.rmtree(self.scratch_directory, ignore_errors=True)
        return self.home.copy(self.scratch_directory)

    def verify_copy(self, home, status=None):
        """Recover the copy `home`, on which the command was interrupted or exited with `status`, and verify it."""
        if self.loads_before and self.loads_after:
            assert_loadable(self.host_loader, home)
        recover_home(home)
        state = self.get_state(home)
        if status == 0:
            assert state == self.state_after
        if self.in_parts and state not in (self.state_before, self.state_after):
            home.run_json(*self.command)
            state = self.get_state(home)
            assert state == self.state_after
        assert state in (self.state_before, self.state_after)
        is_applied = state == self.state_after
        if self.loads_after if is_applied else self.loads_before:
            assert_loadable(self.host_loader, home)
        self.outcomes.append(is_applied)

    def inject_fault_at_each_step(self, **fault):
        """Fail each step in turn and verify the result. `fault` is a value of `FAULTS`, or other arguments of `arm`."""
        for step in count(1):
            home = self.copy_home()
            completed, is_injected = get_shared_runner().inject_fault(home, self.command, step, **fault)
            if not is_injected:
                assert completed.returncode == 0, completed
                break
            assert b"Traceback" not in completed.stderr, completed
            assert b"Unexpected" not in completed.stderr, completed
            self.verify_copy(home, completed.returncode)
        assert True in self.outcomes
        print(f"{len(self.outcomes)} faults")
