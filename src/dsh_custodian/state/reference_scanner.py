"""Finding out whether anything in a home still refers to an attachment or to a shell output file.

A resource is unreferenced only if every location that could refer to it was read. A location that is unreadable, or
that should exist and does not, is reported and counts as a reference.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import msgspec

from dsh_custodian.fs import files
from dsh_custodian.home import roots, temporary_output
from dsh_custodian.home.index import SUMMARY
from dsh_custodian.home.layout import Home
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.home.summary_cache import CacheKind, SummaryCache
from dsh_custodian.logs.header import parse_log_version
from dsh_custodian.logs.summary import References, read_references, read_summary
from dsh_custodian.platform import filesystem
from dsh_custodian.state import hosts

_REFERENCES = CacheKind("references", References)  # of a file that cannot be read as a log
_TEMPORARY_FILE_SUFFIXES = (".tmp", files.STAGED_SUFFIX)


class ReferenceReport(msgspec.Struct):
    """The references in a set of files, and the paths among them that could not be read completely."""

    digests: set[str] = set()
    temporary_paths: set[str] = set()
    referring_paths: dict[str, set[str]] = {}  # by digest or temporary path
    mentioning_paths: dict[str, set[str]] = {}  # by the id of the mentioned session
    unreadable_paths: list[str] = []

    def add(self, path: str, references: References) -> None:
        self.digests |= references.digests
        self.temporary_paths |= references.temporary_paths
        for resource in (*references.digests, *references.temporary_paths):
            self.referring_paths.setdefault(resource, set()).add(path)
        for session_id in references.mentioned_session_ids:
            self.mentioning_paths.setdefault(session_id, set()).add(path)


class ReferenceScanner:
    """Collects references from the summary cache. It compares each file's checksum, unless that is for an estimate."""

    def __init__(self, home: Home, cache: SummaryCache) -> None:
        self._home = home
        self._cache = cache

    def scan_paths(self, paths: Iterable[Path | str]) -> ReferenceReport:
        """Return the references in these files and directories."""
        report = ReferenceReport()
        self._scan(paths, (), report, None, verify=True)
        return report

    def scan_home(
        self,
        excluded_paths: Iterable[Path] = (),
        progress: Callable[[int, int], None] | None = None,
        *,
        is_estimate: bool = False,
    ) -> ReferenceReport:
        """Return the references in every sessions root, the trash, the backups, the storages and the spill.

        The storages hold reminders and the data of other plugins. The projection cache is left out, because it only
        repeats the logs and outlives deleted sessions.
        """
        home = self._home
        report = ReferenceReport(unreadable_paths=roots.list_inaccessible_roots(home))
        excluded = (*excluded_paths, home.projection_cache.parent, ProjectionCache(home).legacy_path)
        excluded_strings = {filesystem.strip_extended_prefix(str(path)) for path in excluded}
        locations = [home.sessions, *roots.list_other_roots(home), home.trash, home.backups, home.storages]
        self._scan(locations, excluded_strings, report, progress, verify=not is_estimate)
        # The logs show where hosts have kept their spill, also hosts with another temporary directory than ours.
        temp_directories = list_temp_directories(home, report.temporary_paths)
        self._scan(
            temporary_output.list_spill_roots(temp_directories),
            excluded_strings,
            report,
            progress,
            verify=not is_estimate,
        )
        return report

    def _scan(
        self,
        locations: Iterable[Path | str],
        excluded_paths: Collection[str],
        report: ReferenceReport,
        progress: Callable[[int, int], None] | None,
        *,
        verify: bool,
    ) -> None:
        readable_files = list(_walk_following_links(locations, excluded_paths, report.unreadable_paths))
        backups_prefix = f"{self._home.backups}{os.sep}"
        for done_count, path in enumerate(readable_files):
            if progress:
                progress(done_count, len(readable_files))
            plain_path = filesystem.strip_extended_prefix(path)
            try:
                references = self._read_references(path, verify=verify)
            except OSError:  # also a file that was just moved, since we cannot tell where to
                report.unreadable_paths.append(plain_path)
                continue
            report.add(plain_path, references)
            # The backup of a repaired log stays corrupt, and what cannot be decoded there can never be restored.
            if references.is_corrupt and not plain_path.startswith(backups_prefix):
                report.unreadable_paths.append(plain_path)

    def _read_references(self, path: str, *, verify: bool) -> References:
        if parse_log_version(os.path.basename(path)) is not None:
            summary = self._cache.read(SUMMARY, path, read_summary, verify=verify)
            if summary.end and summary.format_version is not None:
                return summary.references
        return self._cache.read(_REFERENCES, path, read_references, verify=verify)


def list_temp_directories(home: Home, temporary_paths: Iterable[str] = ()) -> list[str]:
    """Return our temporary directory, those of the recorded hosts, and those that contain `temporary_paths`."""
    import tempfile  # slow to import, and most commands do not need it

    recorded = [record.temp_directory for record in hosts.read_host_records(home)]
    return [tempfile.gettempdir(), *recorded, *sorted(set(map(temporary_output.get_temp_directory, temporary_paths)))]


def _walk_following_links(
    locations: Iterable[Path | str], excluded_paths: Collection[str], unreadable_paths: list[str]
) -> Iterator[str]:
    """Yield each non-empty file. Links are followed: we change nothing behind one, but the host reads it."""
    stack = [str(location) for location in locations if os.path.lexists(location)]
    visited_link_targets: set[str] = set()
    while stack:
        path = stack.pop()
        if filesystem.strip_extended_prefix(path) in excluded_paths or path.endswith(_TEMPORARY_FILE_SUFFIXES):
            continue
        try:
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size:
                yield path
            elif stat.S_ISDIR(status.st_mode) and not _is_revisited_link(path, visited_link_targets):
                directory = filesystem.to_extended_path_if_long(path)
                stack += [f"{directory}{os.sep}{name}" for name in os.listdir(directory)]
        except OSError:
            if os.path.lexists(path):
                unreadable_paths.append(filesystem.strip_extended_prefix(path))


def _is_revisited_link(directory: str, visited_link_targets: set[str]) -> bool:
    if not files.is_link_path(directory):
        return False
    target = os.path.realpath(directory)
    was_visited = target in visited_link_targets
    visited_link_targets.add(target)
    return was_visited
