"""Deleting what purged sessions have left in shared locations, on evidence that is gathered when it is deleted."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files, trees
from dsh_custodian.fs.trees import compute_freed_bytes
from dsh_custodian.home import attachments, roots, search_index, sidebar, temporary_output
from dsh_custodian.home.layout import Home
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.messages import Message
from dsh_custodian.platform import filesystem
from dsh_custodian.state import hosts, pending, trash
from dsh_custodian.state.pending import SweepRequest
from dsh_custodian.state.reference_scanner import list_temp_directories
from dsh_custodian.transaction.context import Context, Progress

_QUARANTINE_SUFFIX = ".custodian-quarantine"


class SweepTargets(NamedTuple):
    """What a sweep may delete now."""

    session_ids: list[str]  # of which nothing else remains in the home
    digests: list[str]
    paths: list[Path]  # temporary output, quarantined cache records and resized images
    notes: list[Message]  # what must stay, and why

    def list_all_paths(self, home: Home) -> list[Path]:
        return [*self.paths, *(path for digest in self.digests for path in attachments.find_paths(home, digest))]


class SweepResult(NamedTuple):
    freed: int
    notes: list[Message]


def find_sweep_targets(
    context: Context,
    request: SweepRequest,
    excluded_paths: Collection[Path] = (),
    progress: Progress | None = None,
    *,
    is_estimate: bool = False,
) -> SweepTargets:
    """Return those candidates of `request` that nothing needs. A dry run passes its deletions as `excluded_paths`."""
    home = context.home
    purged_ids = set(request.session_ids) - _find_stored_ids(home, request.session_ids, excluded_paths)
    shared_ids = {id for other in roots.list_related_homes(home) for id in _find_stored_ids(other, purged_ids, ())}
    temp_directories = list_temp_directories(home, request.temporary_paths)
    spill = temporary_output.find_spill_directories(temp_directories, purged_ids - shared_ids)
    kept_ids = set(request.session_ids) - (purged_ids - shared_ids)
    kept_output = temporary_output.find_spill_directories(temp_directories, kept_ids)
    shell_output = set(filter(temporary_output.is_shell_output, request.temporary_paths))
    if shared_ids:  # the other home's logs name the same files
        kept_output += map(Path, sorted(shell_output))
        shell_output = set()

    digests = {*request.digests, *context.reference_scanner.scan_paths(spill).digests}
    digests, shell_output, notes = _select_unreferenced(
        context,
        digests,
        shell_output,
        [*excluded_paths, *spill],
        progress,
        is_purge=bool(request.session_ids),
        is_estimate=is_estimate,
    )
    if kept_output:
        notes.append(Message("disk-space.output-shared", paths=[str(path) for path in kept_output]))
    if purged_ids:
        notes += describe_unreachable_indexes(home)
    if purged_ids and search_index.has_legacy_index(home):
        notes.append(Message("agents.kept-search-index"))
    paths = [*spill, *map(Path, sorted(shell_output)), *ProjectionCache(home).list_quarantined_records(purged_ids)]
    if any(attachments.is_image_path(path) for digest in digests for path in attachments.find_paths(home, digest)):
        # Their names do not show which image they were made from. The host recreates those that it still needs.
        paths += attachments.list_resized_images(home)
    return SweepTargets(sorted(purged_ids), sorted(digests), paths, notes)


def run_pending_sweeps(context: Context) -> SweepResult:
    """Run and delete every stored request, as one sweep. Requires the writer lock."""
    pending_requests = pending.read_sweep_requests(context.home)
    if not pending_requests:
        return SweepResult(0, [])
    result = run_sweep(context, pending.merge_sweep_requests(pending_requests.values()))
    for path in pending_requests:
        files.remove_file(path)
    return result


def run_sweep(context: Context, request: SweepRequest) -> SweepResult:
    """Delete those candidates of `request` that nothing needs. Repeating it is harmless. Requires the writer lock."""
    home = context.home
    spill = temporary_output.find_spill_directories(
        list_temp_directories(home, request.temporary_paths), request.session_ids
    )
    _release_from_quarantine(home, {*request.digests, *context.reference_scanner.scan_paths(spill).digests})
    targets = find_sweep_targets(context, request)
    freed = _delete_attachments(context, targets) + compute_freed_bytes(targets.paths)
    for path in targets.paths:
        trees.delete_path(path)
    for directory in _list_swept_directories(home, request):
        with suppress(OSError):  # it may belong to another user
            trees.resume_deletions(directory)
    context.cache.delete_stale_entries()
    if targets.session_ids:
        ProjectionCache(home).delete_legacy_records(set(targets.session_ids))
        sidebar.forget_sessions(home, targets.session_ids, context.host)
        clean_search_index(context, targets.session_ids)
    return SweepResult(freed, targets.notes)


def clean_search_index(context: Context, session_ids: Sequence[str]) -> None:
    """Remove the earlier text of these purged or rewritten sessions from the host's search index."""
    if open_indexes := search_index.delete_unused_index_files(context.home, _get_plugin_host_pids(context.home)):
        context.host.remove_from_search_index(session_ids)
        search_index.compact_index_files(open_indexes if context.host.is_running else ())


def describe_unreachable_indexes(home: Home) -> list[Message]:
    """Name the search indexes that `clean_search_index` cannot clean."""
    paths = search_index.find_unreachable_index_files(home, _get_plugin_host_pids(home))
    return [Message("hosts.kept-search-index", paths=paths)] if paths else []


def _get_plugin_host_pids(home: Home) -> set[int]:
    return {worker.host_pid for worker in hosts.list_workers(home)}


def _find_stored_ids(home: Home, session_ids: Collection[str], excluded_paths: Collection[Path]) -> set[str]:
    """Return those of `session_ids` that have a directory in any sessions root or in the trash of `home`."""
    if not session_ids:
        return set()
    excluded = {filesystem.strip_extended_prefix(str(path)) for path in excluded_paths}
    try:
        stored = roots.list_sessions([home.sessions, *roots.list_other_roots(home)])
        for entry in trash.find_entries(home, session_ids):
            stored += entry.list_session_directories(home).items()
    except (OSError, CustodianError):
        return set(session_ids)  # unreadable is not absent
    queried_ids = set(session_ids)
    return {id for id, path in stored if id in queried_ids and excluded.isdisjoint((str(path), str(path.parent)))}


def _select_unreferenced(
    context: Context,
    digests: set[str],
    shell_output: set[str],
    excluded_paths: Iterable[Path],
    progress: Progress | None,
    *,
    is_purge: bool,
    is_estimate: bool,
) -> tuple[set[str], set[str], list[Message]]:
    """Return the stored attachments and the shell output files that nothing refers to, and why others must stay."""
    home, notes = context.home, []
    digests = {digest for digest in digests if attachments.find_paths(home, digest)}
    if digests and attachments.is_store_linked(home):
        digests, notes = set(), [Message("disk-space.attachments-linked")]
    if (digests or shell_output) and (database := roots.find_sqlite_back_end(home)):
        return set(), set(), [Message("hosts.sqlite-back-end", path=database)]
    if not digests and not shell_output:
        return set(), set(), notes

    held = _get_held_attachments(context)  # before the logs: a draft that is sent in between is seen in one of them
    report = context.reference_scanner.scan_home(excluded_paths, progress, is_estimate=is_estimate)
    digests -= held.digests | report.digests
    shell_output = shell_output - report.temporary_paths
    if report.unreadable_paths and (digests or shell_output):
        count = len(digests) + len(shell_output)
        return (
            set(),
            set(),
            [*notes, Message("disk-space.attachments-unreadable", count=count, paths=report.unreadable_paths)],
        )

    def may_be_in_use(digest: str) -> bool:
        paths = attachments.find_paths(home, digest)
        may_be_in_draft = not held.is_complete and not all(map(attachments.is_image_path, paths))
        return may_be_in_draft or (held.is_host_running and not is_purge and attachments.may_be_in_flight(paths[0]))

    if in_use := set(filter(may_be_in_use, digests)):
        notes.append(Message("disk-space.attachments-in-use", count=len(in_use)))
    return digests - in_use, shell_output, notes


class _HeldAttachments(NamedTuple):
    """The attachments of unsent drafts and queued messages, which running hosts hold only in memory."""

    is_host_running: bool
    digests: frozenset[str]
    is_complete: bool  # every running host has reported its drafts


def _get_held_attachments(context: Context) -> _HeldAttachments:
    if not context.host.is_running:
        is_host_running = hosts.is_any_host_running(context.home)
        return _HeldAttachments(is_host_running, frozenset(), is_complete=not is_host_running)
    try:
        replies = context.host.get_held_attachments()
    except CustodianError:
        return _HeldAttachments(True, frozenset(), is_complete=False)
    digests = frozenset(digest for reply in replies for held in reply["digestsBySession"].values() for digest in held)
    complete_count = sum(reply["complete"] for reply in replies)
    return _HeldAttachments(True, digests, complete_count >= max(len(hosts.list_workers(context.home)), 1))


def _delete_attachments(context: Context, targets: SweepTargets) -> int:
    """Delete the attachments of `targets`, except those that have been attached again. Return the freed bytes.

    A host that is given a file which it already stores only adds a reference. The files are therefore renamed first,
    and the references are checked once more. From the rename on, a host stores a new file instead.
    """
    if not targets.digests:
        return 0
    home = context.home
    paths = {digest: attachments.find_paths(home, digest) for digest in targets.digests}
    for digest_paths in paths.values():
        for path in digest_paths:
            trees.move_path(path, _get_quarantine_path(path))
    held = _get_held_attachments(context)
    report = context.reference_scanner.scan_home(targets.paths)
    referenced = paths.keys() if report.unreadable_paths else paths.keys() & (held.digests | report.digests)
    _release_from_quarantine(home, referenced)
    unreferenced = [_get_quarantine_path(path) for digest in paths.keys() - referenced for path in paths[digest]]
    freed = compute_freed_bytes(unreferenced)
    for path in unreferenced:
        trees.delete_path(path)
    return freed


def _release_from_quarantine(home: Home, digests: Iterable[str]) -> None:
    for digest in digests:
        for path in attachments.get_possible_paths(home, digest):
            if os.path.lexists(quarantine_path := _get_quarantine_path(path)):
                _merge_into(quarantine_path, path)


def _merge_into(source: Path, target: Path) -> None:
    """Move `source` back to `target`. The host may have stored the same content there again, under other names."""
    if source.is_dir() and target.is_dir():
        for name in files.list_names(source):
            _merge_into(source / name, target / name)
    if os.path.lexists(target):
        trees.delete_path(source)
    else:
        trees.move_path(source, target)


def _get_quarantine_path(path: Path) -> Path:
    return path.with_name(path.name + _QUARANTINE_SUFFIX)


def _list_swept_directories(home: Home, request: SweepRequest) -> set[Path]:
    """Return the directories in which an earlier, interrupted run of this sweep may have left a partial deletion."""
    directories = {path.parent for digest in request.digests for path in attachments.get_possible_paths(home, digest)}
    directories.update(Path(path).parent for path in request.temporary_paths if temporary_output.is_in_root(path))
    directories.update(temporary_output.list_spill_roots(list_temp_directories(home, request.temporary_paths)))
    return directories | {home.projection_cache}
