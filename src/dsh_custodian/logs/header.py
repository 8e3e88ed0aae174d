"""The logs in one session directory: their file names, their generations and the header line.

Paths are strings here, because on a home with thousands of sessions `pathlib` costs more than the system calls.
"""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from io import FileIO
from typing import NamedTuple

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.logs.frames import get_container

DEFAULT_LOG_NAME = f"session.v{CURRENT_FORMAT}.jsonl.zstd"
LEASE_FILE_NAME = "session.lock"
_LOG_NAME = re.compile(r"session(?:\.v([1-9][0-9]*))?\.jsonl(?:\.zstd)?")


class Header(msgspec.Struct, frozen=True):
    """The first line of a log."""

    id: str
    version: int
    created_at: int = msgspec.field(name="createdAt")
    cwd: str = ""
    origin: str | None = None
    parent_session: str | None = msgspec.field(name="parentSession", default=None)
    is_seeded: bool = msgspec.field(name="isSeeded", default=False)
    seed_length: int = msgspec.field(name="seedLength", default=0)  # formats 0 and 1 only

    @property
    def parent_id(self) -> str | None:
        """The session that this one belongs to. None for a conversation, which includes a user's fork."""
        return self.parent_session if self.origin in ("subagent", "side") else None

    @property
    def is_side(self) -> bool:
        """Whether this is a side conversation: no catalog lists it, and the host deletes it with its parent."""
        return self.origin == "side"

    @property
    def is_fork(self) -> bool:
        """Whether this is a conversation that began as a copy of another."""
        return self.parent_id is None and bool(self.is_seeded or self.seed_length or self.parent_session)


class Generation(NamedTuple):
    """One log file of a session. The host leaves the old generation beside the one that it migrates it to."""

    version: int
    path: str


@lru_cache(maxsize=64)  # nearly every directory has the same two names
def parse_log_version(file_name: str) -> int | None:
    """Return the format version that the name of a log file indicates, or None for any other file."""
    match = _LOG_NAME.fullmatch(file_name)
    return int(match[1] or 0) if match else None


def list_generations(directory: str) -> list[Generation]:
    """Return the logs in a session directory, newest format first. The host uses the first."""
    return select_generations(directory, files.list_names(directory))


def select_generations(directory: str, file_names: Iterable[str]) -> list[Generation]:
    """Like `list_generations`, for a caller that has listed `directory`."""
    generations = [
        Generation(version, f"{directory}{os.sep}{name}")
        for name in file_names
        if (version := parse_log_version(name)) is not None
    ]
    return sorted(generations, reverse=True)


def find_newest_log(directory: str) -> str | None:
    generations = list_generations(directory)
    return generations[0].path if generations else None


def require_supported_log(session_id: str, directory: str) -> Generation:
    """Return the generation that the host uses, after checking that it is ours to interpret.

    Raises for a missing or linked log, for mixed containers, for another session's log, and for a newer format.
    """
    generations = list_generations(directory)
    if not generations:
        raise CorruptLogError("corruption.no-log")
    if len({get_container(generation.path) for generation in generations}) > 1:
        raise CorruptLogError("corruption.two-containers")
    version, path = generations[0]
    if files.is_link_path(path):
        raise CustodianError("linked-path", "home.linked-path", path=path)
    if version == CURRENT_FORMAT:
        header = read_header(path)
        if header.id != session_id:
            raise CorruptLogError("corruption.other-session", other=header.id)
        version = header.version
    if version > CURRENT_FORMAT:
        raise CustodianError(
            "new-format", "home.new-format", session=session_id, version=version, supported=CURRENT_FORMAT
        )
    return Generation(version, path)


def read_header(path: str) -> Header:
    with FileIO(path) as file:
        return parse_header(get_container(path).read_prefix(file))


def parse_header(text: bytes) -> Header:
    """Return the header on the first line of `text`."""
    try:
        return msgspec.convert(events.parse_json(text.partition(b"\n")[0]), Header)
    except (msgspec.ValidationError, ValueError, RecursionError):
        raise CorruptLogError("corruption.no-header") from None


def read_directory_header(directory: str) -> Header | None:
    """Return a header of the session in `directory`, or None if it has no log. Any generation gives its parent."""
    try:
        return read_header(f"{directory}{os.sep}{DEFAULT_LOG_NAME}")
    except FileNotFoundError:
        path = find_newest_log(directory)
        return read_header(path) if path else None


def try_read_directory_header(directory: str) -> Header | None:
    """Like `read_directory_header`, but return None also if the header is corrupt or unreadable."""
    try:
        return read_directory_header(directory)
    except (CorruptLogError, OSError):
        return None
