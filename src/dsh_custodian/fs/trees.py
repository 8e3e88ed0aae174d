"""Directory trees: walking them, counting their bytes, and moving and deleting them atomically.

Sizes are apparent sizes, with a hard-linked file counted once. No reader sees a partial directory, and an interrupted
step can be repeated. Links are moved and deleted as links. The caller syncs the parent directories.
"""

import errno
import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from dsh_custodian.errors import CustodianError, is_disk_full
from dsh_custodian.fs import files
from dsh_custodian.platform import filesystem

type _FileId = tuple[int, int]
# The suffix of a path in the transit directory: an incoming copy, the source of a complete copy, or a deleted tree.
type _TransitState = Literal["in", "out", "gone"]


def walk_files(
    path: Path | str,
    errors: list[OSError] | None = None,
    excluded_paths: Collection[str] = (),
    *,
    follow_root_link: bool = False,
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the file at `path`, or every file below it, with its status. A link counts as a file.

    An unreadable path is skipped, and its error is appended to `errors`. `follow_root_link` lets `path` itself be a
    link to a directory, since people move large directories to another drive.
    """
    root = os.fspath(path)
    stack = [root]
    while stack:
        current = stack.pop()
        if current in excluded_paths:
            continue
        try:
            status = os.stat(current) if follow_root_link and current == root else os.lstat(current)
            if stat.S_ISDIR(status.st_mode) and not filesystem.is_link(status):
                stack += [f"{current}{os.sep}{name}" for name in os.listdir(current)]
                continue
        except FileNotFoundError:
            continue  # a running host has just deleted or renamed it
        except OSError as error:
            if errors is not None:
                errors.append(error)
            continue
        yield current, status


def compute_size(path: Path | str) -> int:
    """Return the total size of the readable files at or below `path`."""
    return sum(status.st_size for _, status in walk_files(filesystem.to_extended_path_if_long(str(path))))


class UsedBytesCounter:
    """Counts the space that files occupy. A second hard link to a file adds nothing."""

    def __init__(self) -> None:
        self._counted_files: set[_FileId] = set()

    def add_file(self, status: os.stat_result) -> int:
        """Return the number of bytes that the file adds to the total."""
        if status.st_nlink > 1:
            file_id = (status.st_dev, status.st_ino)
            if file_id in self._counted_files:
                return 0
            self._counted_files.add(file_id)
        return status.st_size


class FreedBytesCounter:
    """Counts the space that deletions free. A hard-linked file frees its space only with its last link."""

    def __init__(self) -> None:
        self._counted_paths: set[str] = set()
        self._deleted_link_counts: Counter[_FileId] = Counter()

    def add_paths(self, paths: Iterable[Path | str]) -> int:
        """Return the number of bytes that deleting `paths` frees, in addition to the paths added earlier."""
        return sum(self._add_file(*file) for path in paths for file in walk_files(path))

    def _add_file(self, path: str, status: os.stat_result) -> int:
        if path in self._counted_paths:
            return 0
        self._counted_paths.add(path)
        if status.st_nlink <= 1:
            return status.st_size
        file_id = (status.st_dev, status.st_ino)
        self._deleted_link_counts[file_id] += 1
        return status.st_size if self._deleted_link_counts[file_id] == status.st_nlink else 0


def compute_freed_bytes(paths: Iterable[Path | str]) -> int:
    """Return the number of bytes that deleting `paths` would free. They may overlap or be missing."""
    return FreedBytesCounter().add_paths(paths)


def move_path(source: Path, target: Path) -> None:
    """Move `source` to `target`, also between volumes. Do nothing if `source` does not exist.

    Only a JSON file, which is a cache record or a manifest, may replace an existing target.
    """
    if not os.path.lexists(source):
        return
    if target.suffix != ".json" and os.path.lexists(target):
        raise CustodianError("would-overwrite", "home.would-overwrite", path=target)
    files.make_directory(target.parent)
    try:
        filesystem.retry_if_locked(lambda: os.replace(source, target))
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_to_other_volume(source, target)
        recover_move(source, target)


def _copy_to_other_volume(source: Path, target: Path) -> None:
    """Copy `source` beside `target`, then move `source` into transit, which records that the copy is durable."""
    incoming = _get_transit_path(target, "in")
    _remove_tree(incoming)
    files.make_directory(incoming.parent)
    _copy_tree(source, incoming)
    filesystem.sync_directory(incoming.parent)
    _move_into_transit(source, "out")
    filesystem.sync_directory(source.parent)


def recover_move(source: Path, target: Path) -> None:
    """Complete an interrupted move between volumes if its copy is complete, and otherwise delete the copy."""
    incoming = _get_transit_path(target, "in")
    outgoing = _get_transit_path(source, "out")
    if os.path.lexists(outgoing) and os.path.lexists(incoming):
        files.replace_file(incoming, target)
    for remnant in (outgoing, incoming):
        _remove_tree(remnant)
        _remove_empty_transit_directory(remnant.parent)


def delete_path(path: Path) -> None:
    """Delete a file or a tree. It is first renamed into transit, so that it disappears in one step."""
    try:
        if os.path.lexists(path):
            _move_into_transit(path, "gone")
    except OSError as error:
        if not is_disk_full(error):
            raise
        _remove_tree(path)  # there is no space even for the transit directory
    remnant = _get_transit_path(path, "gone")
    _remove_tree(remnant)
    _remove_empty_transit_directory(remnant.parent)


def list_interrupted_deletions(directory: Path) -> list[str]:
    """Return the names that an interrupted `delete_path` has renamed out of `directory` but not yet removed."""
    names = files.list_names(directory / files.TRANSIT_DIRECTORY)
    return [name.removesuffix(".gone") for name in names if name.endswith(".gone")]


def resume_deletions(directory: Path) -> None:
    """Remove what an interrupted `delete_path` has renamed out of `directory`."""
    for name in list_interrupted_deletions(directory):
        _remove_tree(_get_transit_path(directory / name, "gone"))
    _remove_empty_transit_directory(directory / files.TRANSIT_DIRECTORY)


def remove_if_empty(directory: Path) -> None:
    """Remove an empty directory if possible. On Windows a file manager that displays it prevents that."""
    with suppress(OSError):
        if not files.is_link_path(directory):
            directory.rmdir()


def link_or_copy(source: Path, target: Path) -> None:
    """Make `target` a hard link to `source`, or a copy if the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        _copy_tree(source, target)


def require_free_space(moves: list[tuple[Path, Path]]) -> None:
    """Raise ENOSPC if those of `moves` that cross volumes would fill the target volume."""
    directories = {path.parent for move in moves for path in move}
    devices = {directory: _find_existing_ancestor(directory).stat().st_dev for directory in directories}
    crossing = [(source, target) for source, target in moves if devices[source.parent] != devices[target.parent]]
    if not crossing:
        return
    destination = _find_existing_ancestor(crossing[0][1].parent)
    if sum(compute_size(source) for source, _ in crossing) > shutil.disk_usage(destination).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(destination))


def _find_existing_ancestor(directory: Path) -> Path:
    return next((path for path in (directory, *directory.parents) if path.exists()), directory)


def _get_transit_path(path: Path, state: _TransitState) -> Path:
    transit_directory = path.parent / files.TRANSIT_DIRECTORY
    if files.is_link_path(transit_directory):
        raise CustodianError("linked-path", "home.linked-path", path=transit_directory)
    return transit_directory / f"{path.name}.{state}"


def _move_into_transit(path: Path, state: _TransitState) -> None:
    transit_path = _get_transit_path(path, state)
    _remove_tree(transit_path)
    with suppress(FileExistsError):
        filesystem.create_private_directory(transit_path.parent)
    filesystem.retry_if_locked(lambda: os.replace(path, transit_path))


def _remove_empty_transit_directory(directory: Path) -> None:
    if directory.is_dir() and not os.listdir(directory):
        filesystem.retry_if_locked(directory.rmdir)


def _remove_tree(path: Path) -> None:
    extended_path = Path(filesystem.to_extended_path(str(path)))
    if os.path.lexists(extended_path):
        filesystem.retry_if_locked(lambda: filesystem.remove_tree(extended_path))


def _copy_tree(source: Path, target: Path) -> None:
    source_stat = source.lstat()
    if filesystem.is_link(source_stat):
        os.symlink(os.readlink(source), target)
        filesystem.copy_ownership(target, source_stat)
        return
    if stat.S_ISDIR(source_stat.st_mode):
        filesystem.create_private_directory(target)
        for name in os.listdir(source):
            _copy_tree(source / name, target / name)
        filesystem.sync_directory(target)
    else:
        with source.open("rb") as reader, files.create_file(target) as writer:
            shutil.copyfileobj(reader, writer)
            files.sync_file(writer)
    filesystem.copy_ownership(target, source_stat)
    shutil.copystat(source, target)
