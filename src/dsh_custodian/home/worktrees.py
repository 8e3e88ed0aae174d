"""The Git worktrees that sessions worked in. They hold the user's work, so they are reported and never deleted."""

import os
from collections.abc import Iterable
from pathlib import Path

from dsh_custodian.home.index import SessionIndex

_HOST_WORKTREES = (".agents", "worktrees")
_GIT_WORKTREES = (".git", "worktrees")


def find_worktrees(index: SessionIndex, session_ids: Iterable[str]) -> list[str]:
    """Return the existing worktrees that any of these sessions changed into."""
    project_has_worktrees: dict[str, bool] = {}
    directories: set[str] = set()
    for session_id in session_ids:
        header = index.get_header(session_id)
        if header is None:
            continue
        if header.cwd not in project_has_worktrees:
            project_has_worktrees[header.cwd] = _has_worktrees(header.cwd)
        if project_has_worktrees[header.cwd]:  # most projects have none, which avoids reading their logs
            directories.update(index.get_summary(session_id).working_directories)
        elif not header.parent_id:  # it may have changed into another project
            directories |= {index.projections.read_string_row(session_id, "workingDirectory")} - {header.cwd}
    return sorted(filter(None, {_find_enclosing_worktree(directory) for directory in directories}))


def _has_worktrees(project: str) -> bool:
    return any(
        os.path.isdir(directory.joinpath(*_HOST_WORKTREES))
        or os.path.isdir(directory.joinpath(*_GIT_WORKTREES))
        or os.path.isfile(directory / ".git")
        for directory in _list_ancestors(project)
    )


def _find_enclosing_worktree(path: str) -> str | None:
    for directory in _list_ancestors(path):
        is_host_worktree = directory.parts[-3:-1] == _HOST_WORKTREES and os.path.isdir(directory)
        if is_host_worktree or _is_linked_checkout(directory):
            return str(directory)
    return None


def _is_linked_checkout(directory: Path) -> bool:
    """Return whether the file `.git` points into a repository's worktrees. That of a submodule does not."""
    try:
        pointer = (directory / ".git").read_text(encoding="utf-8", errors="replace")
    except (OSError, ValueError):
        return False
    return "/worktrees/" in pointer.replace("\\", "/")


def _list_ancestors(path: str) -> list[Path]:
    """Return `path` and its parents, or nothing if it is not absolute on this system."""
    return [Path(path), *Path(path).parents] if os.path.isabs(path) else []
