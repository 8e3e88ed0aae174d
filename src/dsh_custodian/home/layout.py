"""The directories of a home and of its projects, and the host's encoding of ids and projects in directory names.

A project directory may be a path of another operating system.
"""

import ntpath
import os
import posixpath
import re
from functools import cache
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from dsh_custodian.platform import filesystem

DEFAULT_HOME = "~/.dsh"
DEFAULT_SESSIONS_ROOT = "sessions"
SQLITE_DIRECTORY = ".segments"  # in a sessions root, if the host uses its optional SQLite back end
_MAX_PROJECT_KEY_LENGTH = 251


class Home(NamedTuple):
    root: Path
    sessions: Path  # the sessions root in use. Each profile may have its own; everything else is shared

    @property
    def state(self) -> Path:
        """Everything that this product stores, apart from the janitor's log and the summary cache."""
        return self.root / "agent-manager"

    @property
    def trash(self) -> Path:
        return self.state / "trash"

    @property
    def backups(self) -> Path:
        return self.state / "backups"

    @property
    def journals(self) -> Path:
        return self.state / "journal"

    @property
    def summary_cache(self) -> Path:
        return self.root / "cache" / "dsh-custodian" / "summaries.sqlite"

    @property
    def storages(self) -> Path:
        return self.root / "storages"

    @property
    def projection_cache(self) -> Path:
        return self.storages / "session_projcache" / "sessions"

    @property
    def attachments(self) -> Path:
        return self.root / "attachments" / "v1"


def make_absolute(path: str) -> Path:
    """Expand `~` and make `path` absolute. Links stay unresolved, since a Windows lease is named after the path."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def encode_session_id(session_id: str) -> str:
    """Return the directory name of a session: each UTF-16 unit outside `A-Za-z0-9._-` becomes `~XXXX`."""
    return re.sub(r"[^A-Za-z0-9._-]", _encode_character, session_id)


def _encode_character(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"~{unit.upper()}" for unit in units)


def decode_session_id(directory_name: str) -> str:
    if "~" not in directory_name:
        return directory_name
    units = re.sub(r"~([0-9A-F]{4})", lambda unit: chr(int(unit[1], 16)), directory_name)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def is_in_project(session_directory: str, cwd: str) -> bool:
    """Return whether `session_directory` is where the host looks for a session with this working directory."""
    # Windows and macOS keep the case with which a project directory was created.
    return get_project_key(cwd).lower() == os.path.basename(os.path.dirname(session_directory)).lower()


@cache
def get_project_key(cwd: str) -> str:
    """Return the name of the directory in which the host looks for a session with this working directory."""
    if not cwd:
        return "_no-cwd"
    key = "-".join(encode_session_id(part) for part in re.split(r"[/\\:]+", cwd)).lstrip("-")
    return f"--{(key or 'root')[:_MAX_PROJECT_KEY_LENGTH]}--"


def is_local_path(path: str) -> bool:
    """Return whether `path` is absolute on this system. On Windows that needs a drive or a server."""
    return Path(path).is_absolute()


def is_local_directory(path: str) -> bool:
    return is_local_path(path) and os.path.isdir(path)


def parse_directory_argument(text: str, *, allow_relative: bool = True) -> str:
    """Return a typed or pasted directory as an absolute path of this or another system. Empty if `text` is blank.

    Explorer's "Copy as path" adds quotation marks, and a Windows shell may leave the closing one after a backslash.
    Without `allow_relative` a relative path stays relative, for a worker, whose directory means nothing to the user.
    """
    path = os.path.expanduser(text.strip().strip('"“”').strip())
    path += "\\" if re.fullmatch("[A-Za-z]:", path) else ""
    return os.path.abspath(path) if path and allow_relative and not _parse_path(path).is_absolute() else path


def resolve_links(path: str) -> str:
    """Return `path` as the host stores the directory of a workspace. Another system's path is returned unchanged."""
    return filesystem.strip_extended_prefix(os.path.realpath(path)) if is_local_path(path) else path


def is_same_path(first: str, second: str) -> bool:
    return _parse_path(first) == _parse_path(second)


def is_at_or_below(path: str, directory: str) -> bool:
    return _get_relative_parts(path, directory) is not None


def rebase_path(path: str, old_directory: str, new_directory: str) -> str | None:
    """Return `path` with `old_directory` replaced by `new_directory`. None if it is not at or below `old_directory`."""
    parts = _get_relative_parts(path, old_directory)
    if parts is None:
        return None
    return str(_parse_path(new_directory).joinpath(*parts)) if parts else new_directory


def _get_relative_parts(path: str, directory: str) -> tuple[str, ...] | None:
    parsed_path, parsed_directory = _parse_path(path), _parse_path(directory)
    if parsed_path != parsed_directory and parsed_directory not in parsed_path.parents:
        return None
    return parsed_path.parts[len(parsed_directory.parts) :]


def _parse_path(path: str) -> PurePath:
    """Return `path` with the rules of the system that it is from. Windows paths compare without case."""
    if not path.startswith("/") and PureWindowsPath(path).drive:
        return PureWindowsPath(ntpath.normpath(path))
    return PurePosixPath(posixpath.normpath(path))
