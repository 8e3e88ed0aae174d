"""Stored paths, and the names of trash entries and backups.

A path is stored as an area and the names below it, such as `sessions/--project--/id`. A home can therefore be moved,
and an altered document cannot lead out of it.
"""

import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.home.layout import Home
from dsh_custodian.platform import filesystem

DAY_MS = 86_400_000
_SEPARATORS = frozenset("/\\:\0")
_TIMESTAMP = re.compile(r"(2\d{3})-(\d\d)-(\d\d)T(\d\d)-(\d\d)-(\d\d)-(\d{3})Z")


def validate_file_name(name: str) -> None:
    """Raise `ValueError` unless `name` names something directly inside a directory on every system."""
    if not name.strip(". ") or not _SEPARATORS.isdisjoint(name):
        raise ValueError(f"{name!r} is not a file name")


def parse_area(stored_path: str) -> str:
    """Return the area of a stored path. Raise `ValueError` if the path could leave it, or covers a whole project."""
    area, *names = stored_path.split("/")
    for name in (area, *names):
        validate_file_name(name)
    if len(names) < (2 if area == "sessions" else 1):
        raise ValueError(f"{stored_path!r} covers more than one session")
    return area


class PathCodec:
    """Converts between the paths in a home and their stored form."""

    def __init__(self, home: Home) -> None:
        self._areas = {
            "trash": home.trash,
            "backups": home.backups,
            "cache": home.projection_cache,
            "sessions": home.sessions,
            "storages": home.storages,
            "attachments": home.attachments.parent,
            "home-cache": home.root / "cache",
        }
        self._checked_directories = dict(self._areas)  # an area may be a link, which is the user's own choice

    def encode(self, path: Path) -> str:
        text = filesystem.strip_extended_prefix(str(path))
        for area, base in self._areas.items():
            if text.startswith(prefix := f"{base}{os.sep}"):
                return f"{area}/{text.removeprefix(prefix).replace(os.sep, '/')}"
        raise ValueError(f"{path} is outside the home")

    def decode(self, stored_path: str) -> Path:
        """Return the real path. Refuses one that passes through a link below its area."""
        parse_area(stored_path)
        directory, _, name = stored_path.rpartition("/")
        return self._decode_directory(directory) / name

    def _decode_directory(self, stored_path: str) -> Path:
        if stored_path not in self._checked_directories:
            parent, _, name = stored_path.rpartition("/")
            if not parent:
                raise ValueError(f"{name!r} is not an area of the home")
            path = self._decode_directory(parent) / name
            if parent == "sessions":
                path = Path(filesystem.to_extended_path_if_long(str(path)))
            if files.is_link_path(path):
                raise CustodianError("linked-path", "home.linked-path", path=path)
            self._checked_directories[stored_path] = path
        return self._checked_directories[stored_path]


def get_time_ms() -> int:
    return time.time_ns() // 1_000_000


def make_unique_name(home: Home) -> str:
    """Return a timestamp that no trash entry or backup has. It stays unique only while the writer lock is held."""
    time_ms = get_time_ms()
    while True:
        name = time.strftime(f"%Y-%m-%dT%H-%M-%S-{time_ms % 1000:03}Z", time.gmtime(time_ms // 1000))
        if not (os.path.lexists(home.trash / name) or os.path.lexists(home.backups / name)):
            return name
        time_ms += 1


def read_creation_time(directory: Path) -> int:
    """Return when a trash entry or backup was made: by its name, which survives a copy, else by its file time."""
    if match := _TIMESTAMP.match(directory.name):
        year, month, day, hour, minute, second, milliseconds = map(int, match.groups())
        try:
            return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()) * 1000 + milliseconds
        except ValueError:
            pass
    return directory.lstat().st_mtime_ns // 1_000_000
