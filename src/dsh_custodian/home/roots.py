"""Locating a home, its sessions roots, and the other homes that may share sessions with it.

The worker records the sessions root, since a host that is not running cannot be asked. A root inside the home is
recorded relative to it, so that a copy of the home never reaches into the original.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import documents, files
from dsh_custodian.home import patches
from dsh_custodian.home.layout import (
    DEFAULT_HOME,
    DEFAULT_SESSIONS_ROOT,
    SQLITE_DIRECTORY,
    Home,
    decode_session_id,
    make_absolute,
)
from dsh_custodian.logs.events import get_value

_ROOTS_VERSION = 2  # version 1 was one absolute path, as a bare JSON string
_IDENTITY_VERSION = 1
_PERSISTENCE_ROW = "session-persistence-jsonl"
_HOME_PATH_EXPRESSION = re.compile(r"""!!js dshHomePath\(\s*['"]([^'"]+)['"]\s*\)""")


class _RecordedRoots(msgspec.Struct):
    roots: list[str]  # the most recently used first


class _Identity(msgspec.Struct):
    paths: list[str]  # every location at which this home, or the home that it was copied from, has been used


def locate_home(root: str | None = None, sessions_root: str | None = None) -> Home:
    """Return the home at `root`, else at `$DSH_HOME`, else the default one."""
    home_root = make_absolute((root or "").strip() or os.environ.get("DSH_HOME", "").strip() or DEFAULT_HOME)
    if override := (sessions_root or "").strip():
        return Home(home_root, make_absolute(override))
    return Home(home_root, home_root / (_read_recorded_roots(home_root) or [DEFAULT_SESSIONS_ROOT])[0])


def record_sessions_root(home: Home) -> None:
    """Record `home.sessions` as the most recently used root."""
    recorded = _read_recorded_roots(home.root)
    names = list(dict.fromkeys([get_root_name(home), *recorded]))
    if names != (recorded or [DEFAULT_SESSIONS_ROOT]):
        documents.write_document(get_roots_path(home.root), _ROOTS_VERSION, _RecordedRoots(names))


def get_roots_path(home_root: Path) -> Path:
    return home_root / "agent-manager" / "sessions-root.json"


def get_root_name(home: Home) -> str:
    """Return the stored form of `home.sessions`: relative if it is inside the home, else absolute."""
    return (
        home.sessions.relative_to(home.root).as_posix()
        if home.sessions.is_relative_to(home.root)
        else str(home.sessions)
    )


def relocate_root(home_root: Path, old_root: Path) -> Path:
    """Return what the absolute root in a version 1 document means now. The home may have been copied or moved."""
    if old_root.is_relative_to(home_root):
        return old_root
    for old_home in reversed(old_root.parents):
        was_home = not old_home.exists() or (old_home / "agent-manager").is_dir()
        candidate = home_root / old_root.relative_to(old_home)
        if was_home and candidate.is_dir():
            return candidate
    return old_root


def list_other_roots(home: Home) -> list[Path]:
    """Return the existing sessions roots of `home`, apart from the one in use."""
    declared = [home.root / DEFAULT_SESSIONS_ROOT, *_list_declared_roots(home, [])]
    # Each transaction comes here, so the root in use, which may have thousands of projects, is not listed.
    directories = (directory for directory in files.list_directories(home.root) if directory != home.sessions)
    discovered = [directory for directory in directories if any(directory.glob("--*--"))]
    own_path = os.path.realpath(home.sessions)
    return [
        root for root in dict.fromkeys(declared + discovered) if root.is_dir() and os.path.realpath(root) != own_path
    ]


def list_inaccessible_roots(home: Home) -> list[str]:
    """Return the roots whose sessions may exist but cannot be seen, and the configuration files that may hide one.

    A missing or empty root is not evidence that it has no sessions: its drive may be unplugged or not mounted.
    """
    inaccessible: list[str] = []
    for root in dict.fromkeys([home.sessions, *_list_declared_roots(home, inaccessible)]):
        try:
            if not files.list_names(root):
                inaccessible.append(str(root))
        except OSError:
            inaccessible.append(str(root))
    return inaccessible


def list_sessions(sessions_roots: Iterable[Path]) -> list[tuple[str, Path]]:
    """Return the id and the directory of every session in these roots."""
    projects = [project for root in sessions_roots for project in files.list_directories(root)]
    return [(decode_session_id(name), project / name) for project in projects for name in files.list_names(project)]


def find_sqlite_back_end(home: Home) -> Path | None:
    """Return the directory of the host's SQLite back end, if any sessions root has one.

    We cannot read that database. The logs beside it look complete, but lack the later events and their attachments.
    """
    candidates = (root / SQLITE_DIRECTORY for root in (home.sessions, *list_other_roots(home)))
    return next((directory for directory in candidates if directory.exists()), None)


def require_jsonl_back_end(home: Home) -> None:
    if directory := find_sqlite_back_end(home):
        raise CustodianError("sqlite-back-end", "hosts.sqlite-back-end", path=directory)


def record_identity(home: Home) -> None:
    """Record where the home is, so that a copy of it knows the original. A failure must not stop a change."""
    with suppress(OSError, CustodianError):
        paths, current_path = _read_identity(home), os.path.realpath(home.root)
        if current_path not in paths:
            documents.write_document(_get_identity_path(home), _IDENTITY_VERSION, _Identity([*paths, current_path]))


def list_related_homes(home: Home) -> list[Home]:
    """Return the other homes that may hold copies of this home's sessions, and so share their temporary output."""
    candidates = [*_read_identity(home), os.environ.get("DSH_HOME", "").strip(), DEFAULT_HOME]
    paths = {os.path.realpath(make_absolute(path)) for path in candidates if path} - {os.path.realpath(home.root)}
    return [locate_home(path) for path in sorted(paths) if os.path.isdir(path)]


def _get_identity_path(home: Home) -> Path:
    return home.state / "home.json"


def _read_identity(home: Home) -> list[str]:
    identity = documents.read_optional_document(_get_identity_path(home), _Identity, _IDENTITY_VERSION)
    return identity.paths if identity else []


def _read_recorded_roots(home_root: Path) -> list[str]:
    path = get_roots_path(home_root)
    with suppress(OSError, ValueError):
        if isinstance(version_1_root := json.loads(path.read_bytes()), str):
            return [get_root_name(Home(home_root, relocate_root(home_root, Path(version_1_root))))]
        if recorded := documents.read_optional_document(path, _RecordedRoots, _ROOTS_VERSION):
            return recorded.roots
    return []


def _list_declared_roots(home: Home, unreadable_patches: list[str]) -> list[Path]:
    """Return the recorded roots, and those that patch files configure for a host that may never have run the plugin."""
    recorded = _read_recorded_roots(home.root)
    roots = [home.root / name for name in recorded]
    for path in (home.root / patches.PATCH_FILE, *home.root.glob(f"profiles/*/{patches.PATCH_FILE}")):
        try:
            if not path.exists() or _PERSISTENCE_ROW.encode() not in path.read_bytes():
                continue
            rows = [row for row in patches.read_patches(path) if row.get("id") == _PERSISTENCE_ROW]
        except (OSError, CustodianError):
            unreadable_patches.append(str(path))
            continue
        for value in filter(None, (get_value(row, "config", "root") for row in rows)):
            if match := _HOME_PATH_EXPRESSION.fullmatch(str(value)):
                roots.append(home.root / match[1])
            elif os.path.isabs(value := os.path.expanduser(str(value))):
                roots.append(Path(value))
            elif not recorded:  # only the host can evaluate it, and none has reported the result
                unreadable_patches.append(str(path))
    return roots
