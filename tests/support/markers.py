"""Writing conversations with searchable markers, and finding the files that still contain a marker."""

import hashlib
import itertools
import tempfile
from pathlib import Path

from support import any_format
from support.faults import get_shared_runner
from support.homes import read_log_lines


def write_conversation(home, name, *agent_labels, version=4):
    """Write and return the log of `session-NAME`. Its title is `about NAME`, unless it has agents."""
    log = any_format.Log(home.root, name, version).add_text_turn(name)
    for label in agent_labels:
        home.ids[label] = log.spawn_child(label).id
    log.save()
    return log


def append_note(home, session_id, **data):
    home.append("plugin:test/note", data, session_id, ignorable=True)


def write_spill(temp_directory, session_id, text):
    """Write a file where the host spills the long tool output of a session, and return its path."""
    directory_name = f"session-{hashlib.sha256(session_id.encode()).hexdigest()[:12]}"
    path = Path(temp_directory, "dsh-spill-Ab12Cd", directory_name, "output.txt")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def read_texts(*directories):
    """Return the decoded content of each file below `directories`, by path."""
    paths = (path for directory in directories for path in Path(directory).rglob("*") if path.is_file())
    return {path: b"".join(read_log_lines(path)) for path in paths if path.suffix != ".lock"}


def find_marker(home, marker):
    """Return the files in the home and in the temporary directory that contain `marker`."""
    return [path for path, text in read_texts(home.root, tempfile.gettempdir()).items() if marker.encode() in text]


def iter_interrupted_homes(home, command, fault, **options):
    """Yield a copy of `home` for each step of `command`, on which that step has failed with `fault`."""
    for step in itertools.count(1):
        copy = home.copy(home.root.with_name(f"step-{step}"))
        _, is_injected = get_shared_runner().inject_fault(copy, command, step, fault, **options)
        if not is_injected:
            return
        yield copy
