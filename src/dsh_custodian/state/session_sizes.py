"""The size of sessions: the number of bytes that deleting them permanently would free.

That is their directories, cache records, backups and spill, and the attachments and shell output that nothing else in
the home refers to. A figure is an estimate, on which nothing is deleted.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from dsh_custodian.fs import files
from dsh_custodian.fs.trees import compute_freed_bytes, compute_size
from dsh_custodian.home import attachments, temporary_output
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home, encode_session_id
from dsh_custodian.home.summary_cache import SummaryCache
from dsh_custodian.logs.summary import References
from dsh_custodian.state import backups
from dsh_custodian.state.reference_scanner import ReferenceScanner, list_temp_directories
from dsh_custodian.state.trash import TrashEntry


class _Footprint(NamedTuple):
    own_bytes: int
    resources: set[str]  # the attachments (by digest) and the shell output files that it refers to


def compute_sessions_size(index: SessionIndex, session_ids: Collection[str]) -> int:
    """Return the size of these present sessions together."""
    return _add_up(index, [_read_present_footprint(index, session_id) for session_id in session_ids], session_ids)


def compute_subtree_sizes(index: SessionIndex, parent_ids: Mapping[str, str]) -> dict[str, int]:
    """Return the size of each session with its descendants. `parent_ids` lists each session after its parent."""
    shared = _get_shared_files(index.home, index.cache)
    index.prefetch_summaries(parent_ids)
    sizes = dict.fromkeys(parent_ids, 0)
    outside_holders: dict[str, dict[str, set[str]]] = {}  # by session and resource: the holders outside its subtree
    for session_id, parent_id in reversed(list(parent_ids.items())):
        footprint = _read_present_footprint(index, session_id)
        sizes[session_id] += footprint.own_bytes
        own_resources = {resource: shared.get_holders(resource) for resource in footprint.resources}
        for resource, holders in (own_resources | outside_holders.pop(session_id, {})).items():
            if remaining := holders - _get_holder_names([session_id]):
                of_parent = outside_holders.setdefault(parent_id, {})
                of_parent[resource] = of_parent.get(resource, remaining) & remaining
            else:
                sizes[session_id] += shared.get_resource_size(resource)
        if parent_id in sizes:
            sizes[parent_id] += sizes[session_id]
    return sizes


def compute_trashed_size(index: SessionIndex, directories: Mapping[str, str]) -> int:
    """Return the size of some of the sessions in a trash entry, which are given with their directories."""
    footprints = [
        _read_footprint(index, id, [directory, f"{directory}.cache.json"], index.read_summary(directory).references)
        for id, directory in directories.items()
    ]
    return _add_up(index, footprints, directories)


def compute_entries_size(index: SessionIndex, entries: Sequence[TrashEntry]) -> int:
    """Return the number of bytes that emptying these trash entries would free."""
    home = index.home
    paths = [entry.get_directory(home) for entry in entries]
    paths += [home.backups / entry.repaired.backup.split("/")[1] for entry in entries if entry.repaired]
    directories = {id: path for entry in entries for id, path in entry.list_session_directories(home).items()}
    footprints = [
        _read_footprint(index, id, [], index.read_summary(str(directory)).references)
        for id, directory in directories.items()
        if id not in index.directories
    ]
    return sum(map(compute_size, paths)) + _add_up(index, footprints, directories, [entry.name for entry in entries])


def _add_up(
    index: SessionIndex, footprints: list[_Footprint], session_ids: Iterable[str], entry_names: Iterable[str] = ()
) -> int:
    size = sum(footprint.own_bytes for footprint in footprints)
    if resources := {resource for footprint in footprints for resource in footprint.resources}:
        shared, names = _get_shared_files(index.home, index.cache), _get_holder_names(session_ids).union(entry_names)
        size += sum(shared.get_resource_size(one) for one in resources if shared.get_holders(one) <= names)
    return size


def _read_present_footprint(index: SessionIndex, session_id: str) -> _Footprint:
    paths = [index.projections.get_path(session_id)]
    for directory in index.get_directories(session_id):
        try:
            paths += [f"{directory}{os.sep}{name}" for name in index.get_directory_content(directory).file_names]
        except OSError:
            continue
    return _read_footprint(index, session_id, filter(None, paths), index.get_summary(session_id).references)


def _read_footprint(index: SessionIndex, session_id: str, paths: Iterable[str], references: References) -> _Footprint:
    home, shared = index.home, _get_shared_files(index.home, index.cache)
    own_paths: set[Path | str] = set(paths)
    if session_id in shared.backed_up_ids:
        own_paths.update(backups.include_emptied_backups(home, backups.find_copies(home, session_id)))
    if shared.spill_directories or references.temporary_paths:
        spill_name = temporary_output.get_spill_directory_name(session_id)
        own_paths.update(shared.spill_directories.get(spill_name, ()))
        own_paths.update(os.path.realpath(path) for path in references.temporary_paths if path.endswith(spill_name))
    resources = filter(shared.get_resource_size, (*references.digests, *references.temporary_paths))
    return _Footprint(sum(map(compute_size, own_paths)), set(resources))


def _get_holder_names(session_ids: Iterable[str]) -> set[str]:
    """Return the names of the directories that are deleted with these sessions."""
    get_names = (encode_session_id, temporary_output.get_spill_directory_name)
    return {get_name(session_id) for session_id in session_ids for get_name in get_names}


class _SharedFiles:
    """What lies outside the session directories. The home is scanned only if a session refers to a resource."""

    def __init__(self, home: Home, cache: SummaryCache) -> None:
        self._home = home
        self._scanner = ReferenceScanner(home, cache)
        self._resource_sizes: dict[str, int] = {}

    def get_resource_size(self, resource: str) -> int:
        if resource not in self._resource_sizes:
            is_shell_output = temporary_output.is_shell_output(resource)
            paths = [Path(resource)] if is_shell_output else attachments.find_paths(self._home, resource)
            self._resource_sizes[resource] = compute_freed_bytes(paths)
        return self._resource_sizes[resource]

    def get_holders(self, resource: str) -> set[str]:
        """Return the name of each directory with a file that refers to `resource`."""
        return self._holders.get(resource, set())

    @cached_property
    def backed_up_ids(self) -> set[str]:
        return set(backups.list_session_ids(self._home))

    @cached_property
    def spill_directories(self) -> dict[str, list[str]]:
        directories: dict[str, list[str]] = {}
        for root in temporary_output.list_spill_roots(list_temp_directories(self._home)):
            for name in files.list_names(root):
                directories.setdefault(name, []).append(str(root / name))
        return directories

    @cached_property
    def _holders(self) -> dict[str, set[str]]:
        # A backup refers to what its session refers to, and goes with it.
        report = self._scanner.scan_home([self._home.backups], is_estimate=True)
        return {
            resource: {os.path.basename(os.path.dirname(path)) for path in paths}
            for resource, paths in report.referring_paths.items()
        }


# Each operation has its own `SummaryCache`, so all the snapshots of one operation share one instance.
_get_shared_files = lru_cache(maxsize=4)(_SharedFiles)
