"""Long output that the host keeps in its temporary directory. Each run of a host creates new roots there.

dsh-spill-XXXXXX/session-<12 digits of the id's SHA-256>/    tool output of one session
dsh-subprocess-XXXXXX/<name>.log                             output of one shell command; only a log names its owner
dsh-workspace-changes-XXXXXX/captures/                       files as they were before a turn, until the host exits
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from dsh_custodian.fs import files

_SPILL_ROOT = re.compile(r"dsh-spill-[A-Za-z0-9]{6}")
_SHELL_OUTPUT_ROOT = re.compile(r"dsh-subprocess-[A-Za-z0-9]{6}")
_OUTPUT_ROOT = re.compile(r"dsh-(?:spill|subprocess|workspace-changes)-[A-Za-z0-9]{6}")


def list_spill_roots(temp_directories: Iterable[str]) -> list[Path]:
    return _list_roots(temp_directories, _SPILL_ROOT)


def list_output_roots(temp_directories: Iterable[str]) -> list[Path]:
    """Return the roots of every kind: spill, shell output, and the files that a running host has captured."""
    return _list_roots(temp_directories, _OUTPUT_ROOT)


def _list_roots(temp_directories: Iterable[str], name_pattern: re.Pattern[str]) -> list[Path]:
    """Return the matching roots in `temp_directories`. Those that we cannot read belong to other users."""
    roots = []
    for directory in dict.fromkeys(map(os.path.realpath, temp_directories)):
        with suppress(OSError):
            roots += [Path(directory, name) for name in sorted(filter(name_pattern.fullmatch, os.listdir(directory)))]
    return [
        root for root in roots if root.is_dir() and not files.is_link_path(root) and os.access(root, os.R_OK | os.X_OK)
    ]


def find_spill_directories(temp_directories: Iterable[str], session_ids: Collection[str]) -> list[Path]:
    names = set(map(get_spill_directory_name, session_ids))
    roots = list_spill_roots(temp_directories) if names else []
    return [root / name for root in roots for name in files.list_names(root) if name in names]


def get_spill_directory_name(session_id: str) -> str:
    return f"session-{hashlib.sha256(session_id.encode(errors='replace')).hexdigest()[:12]}"


def get_temp_directory(temporary_path: str) -> str:
    """Return the temporary directory that contains a session's spill directory or a shell output file."""
    return os.path.dirname(os.path.dirname(temporary_path))


def is_in_root(path: str) -> bool:
    """Return whether `path` is directly inside a spill root or a shell output root."""
    root_name = os.path.basename(os.path.dirname(path))
    return bool(_SPILL_ROOT.fullmatch(root_name) or _SHELL_OUTPUT_ROOT.fullmatch(root_name))


def is_shell_output(path: str) -> bool:
    """Return whether `path` is an existing shell output file that is not behind a link."""
    root = os.path.dirname(path)
    is_in_root = _SHELL_OUTPUT_ROOT.fullmatch(os.path.basename(root)) and not files.is_link_path(root)
    return bool(is_in_root) and path.endswith(".log") and os.path.isfile(path)


def is_below_root(path: Path) -> bool:
    """Return whether `path` is at any depth in one of the roots that `list_output_roots` finds."""
    return any(_OUTPUT_ROOT.fullmatch(directory.name) for directory in path.parents)
