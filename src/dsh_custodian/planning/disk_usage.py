"""Measuring a home by kind of content, and finding what can be deleted without any loss."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

import msgspec

from dsh_custodian.fs import files
from dsh_custodian.fs.trees import UsedBytesCounter, walk_files
from dsh_custodian.home import attachments, roots
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home, decode_session_id
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.logs.header import DEFAULT_LOG_NAME, LEASE_FILE_NAME, list_generations
from dsh_custodian.messages import Message
from dsh_custodian.planning.redundancy import RedundancyChecker
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, hosts, journal, trash
from dsh_custodian.state.pending import SweepRequest
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.leases import hold_writer_lock
from dsh_custodian.transaction.sweep import find_sweep_targets

DEAD_RECORDS = "dead_cache_records"  # the kind in `usage` and `clean`


# The host writes a new or migrated log under such a name, and then renames it.
_HOST_TEMPORARY_LOG = re.compile(r"session\.(migration\..+|.*jsonl(\.zstd)?\.[0-9a-f]+)\.tmp")

KIND_LABELS = {
    "conversations": Message("disk-space.kind-conversations"),
    "old_logs": Message("disk-space.kind-old-logs"),
    "attachments": Message("disk-space.kind-attachments"),
    "trash": Message("disk-space.kind-trash"),
    "backups": Message("disk-space.kind-backups"),
    "caches": Message("disk-space.kind-caches"),
    "programs": Message("disk-space.kind-programs"),
    "diagnostics": Message("disk-space.kind-diagnostics"),
    "other": Message("disk-space.kind-other"),
    "spare_backups": Message("disk-space.kind-redundant-backups"),
    "drafts": Message("disk-space.kind-temporary-files"),
    "resized_images": Message("disk-space.kind-resized-images"),
    "unused_attachments": Message("disk-space.kind-unused-attachments"),
    DEAD_RECORDS: Message("findings.kind-dead-cache-records"),
}


class DeadRecords(NamedTuple):
    """The records in the older single-file cache that nothing can need."""

    session_ids: list[str]
    size: int  # that deleting them frees


def select_absent_ids(index: SessionIndex, residents: Residents, cached_ids: Iterable[str]) -> list[str]:
    """Return those of `cached_ids` that are provably absent from every sessions root."""
    home = index.home
    session_ids = [id for id in cached_ids if index.is_provably_absent(id) and id not in residents]
    if not session_ids or roots.list_inaccessible_roots(home):
        return []
    # Our own root is listed again, after the cache, since the host creates a session's directory before its record.
    for root in (home.sessions, *roots.list_other_roots(home)):
        root_index = SessionIndex(Home(home.root, root))
        session_ids = [session_id for session_id in session_ids if root_index.is_provably_absent(session_id)]
    return session_ids


def find_dead_records(context: Context) -> DeadRecords:
    """Return the records in the single-file cache whose session is in no sessions root, trash entry or backup."""
    cache = context.index.projections
    with suppress(OSError):  # an unreadable file stays as it is
        if session_ids := _select_dead_ids(context, cache.list_legacy_session_ids()):
            return DeadRecords(session_ids, cache.measure_legacy_records(set(session_ids)))
    return DeadRecords([], 0)


def delete_dead_records(context: Context, records: DeadRecords) -> int:
    """Delete those of `records` that are still dead, and return the freed bytes. One atomic write needs no journal."""
    if not records.session_ids:
        return 0
    with hold_writer_lock(context.home):
        return context.index.projections.delete_legacy_records(set(_select_dead_ids(context, records.session_ids)))


def _select_dead_ids(context: Context, cached_ids: list[str]) -> list[str]:
    if not cached_ids:
        return []
    absent_ids = select_absent_ids(context.index, context.get_all_residents(), cached_ids)
    kept_ids = {*trash.get_index(context.home).list_keys(), *backups.get_index(context.home).list_keys()}
    if trash.UNREADABLE_KEY in kept_ids or backups.UNREADABLE_KEY in kept_ids:
        return []
    return sorted(set(absent_ids) - kept_ids)


class SpacePart(TypedDict):
    kind: str
    label: Message
    size: int


class FreeMoreStep(TypedDict):
    """An option of `clean` that frees more space, at the cost of something that the user could miss."""

    option: Literal["trash", "old_logs"]
    size: int
    text: Message


class OldLog(NamedTuple):
    """A log in an earlier format, beside the newest generation of the same session."""

    session_id: str
    path: str
    size: int
    newest_path: str


class SessionFiles(msgspec.Struct):
    size: int = 0
    old_logs: list[OldLog] = []
    temporary_files: list[Path] = []

    @property
    def old_log_size(self) -> int:
        return sum(log.size for log in self.old_logs)


class Reclaimable(NamedTuple):
    paths: dict[str, list[Path]]  # by kind
    digests: list[str]  # of the kind `unused_attachments`
    backup_copies: list[Path]  # of the kind `spare_backups`
    notes: list[Message]  # what must stay, and why


def walk_sessions(home: Home, counter: UsedBytesCounter, errors: list[OSError]) -> SessionFiles:
    """Return the total size of the session directories, and the files that lie beside the current logs."""
    session_files = SessionFiles()
    for name in files.list_names(home.sessions):
        project = filesystem.to_extended_path_if_long(os.path.join(home.sessions, name))
        extra_names: dict[str, list[str]] = {}
        for path, status in walk_files(project, errors):
            directory, _, file_name = path.rpartition(os.sep)
            session_files.size += counter.add_file(status)
            if file_name not in (DEFAULT_LOG_NAME, LEASE_FILE_NAME) and os.path.dirname(directory) == project:
                extra_names.setdefault(directory, []).append(file_name)
        for directory, file_names in extra_names.items():
            try:
                _classify_extra_files(directory, file_names, session_files)
            except OSError as error:
                errors.append(error)
    return session_files


def compute_sizes_by_kind(
    home: Home, session_files: SessionFiles, counter: UsedBytesCounter, errors: list[OSError]
) -> dict[str, int]:
    """Count every file of the home for exactly one kind. `counter` has already counted `session_files`."""
    old_log_size = session_files.old_log_size
    sizes = {"conversations": session_files.size - old_log_size, "old_logs": old_log_size}
    root = home.root
    locations = {  # each comes before any that contains it
        "conversations": roots.list_other_roots(home),
        "attachments": [home.attachments.parent],
        "trash": [home.trash],
        "backups": [home.backups],
        "caches": [root / "cache", home.projection_cache.parent, ProjectionCache(home).legacy_path],
        "programs": [root / "profiles", root / "dsh-runtimes", root / "speech-to-text"],
        "diagnostics": [root / "logs", root / ".plugin-manager" / "logs"],
        "other": [root],
    }
    counted_paths = {str(home.sessions)}
    for kind, paths in locations.items():
        sizes.setdefault(kind, 0)
        for path in paths:
            statuses = (status for _, status in walk_files(path, errors, counted_paths, follow_root_link=True))
            sizes[kind] += sum(map(counter.add_file, statuses))
            counted_paths.add(str(path))
    return sizes


def find_reclaimable(
    context: Context,
    index: SessionIndex,
    checker: RedundancyChecker,
    session_files: SessionFiles,
    excluded_paths: Collection[Path] = (),
) -> Reclaimable:
    """Return what nobody can miss, once `excluded_paths` are deleted too."""
    home = context.home
    redundant_copies: list[Path] = []
    needed_count = 0
    session_ids = backups.list_session_ids(home)
    for done_count, session_id in enumerate(session_ids):
        context.progress(done_count, len(session_ids))
        redundant, needed = checker.split_routine_copies(index, session_id)
        redundant_copies += redundant
        needed_count += bool(needed)
    redundant_backups = backups.include_emptied_backups(home, redundant_copies)

    request = SweepRequest(digests=sorted(attachments.list_digests(home)))
    targets = find_sweep_targets(
        context, request, [*redundant_backups, *excluded_paths], context.progress, is_estimate=checker.is_estimate
    )
    paths = {
        "spare_backups": redundant_backups,
        "drafts": _find_abandoned_files(context, session_files),
        "resized_images": attachments.list_resized_images(home),
        "unused_attachments": [path for digest in targets.digests for path in attachments.find_paths(home, digest)],
    }
    notes = [Message("disk-space.backups-kept", count=needed_count)] if needed_count else []
    return Reclaimable(paths, targets.digests, redundant_copies, notes + targets.notes)


def reconfirm_backups(
    index: SessionIndex, checker: RedundancyChecker, reclaimable: Reclaimable
) -> tuple[list[Path], list[Path]]:
    """Return those backups of `reclaimable` that are still redundant, and the logs that are the evidence for it."""
    listed_copies = set(reclaimable.backup_copies)
    copies, replacement_logs = list[Path](), list[Path]()
    for session_id in sorted({decode_session_id(copy.name) for copy in listed_copies}):
        copies += [copy for copy in checker.split_routine_copies(index, session_id)[0] if copy in listed_copies]
        replacement_logs += map(Path, filter(None, [checker.find_current_log(index, session_id)]))
    return backups.include_emptied_backups(index.home, copies), replacement_logs


def list_space_parts(sizes: dict[str, int]) -> list[SpacePart]:
    """Return the non-empty kinds, largest first."""
    parts = [SpacePart(kind=kind, label=KIND_LABELS[kind], size=size) for kind, size in sizes.items() if size]
    return sorted(parts, key=lambda part: -part["size"])


def list_steps_to_free_more(*, trash_size: int, old_log_size: int) -> list[FreeMoreStep]:
    steps: list[FreeMoreStep] = [
        {"option": "trash", "size": trash_size, "text": Message("disk-space.next-trash", size=trash_size)},
        {"option": "old_logs", "size": old_log_size, "text": Message("disk-space.next-old-logs", size=old_log_size)},
    ]
    return [step for step in steps if step["size"]]


def _classify_extra_files(directory: str, file_names: list[str], session_files: SessionFiles) -> None:
    generations = list_generations(directory)
    if not generations:
        return  # a temporary file may then be all that exists of the session
    for name in file_names:
        if name.endswith(files.STAGED_SUFFIX) or _HOST_TEMPORARY_LOG.fullmatch(name):
            session_files.temporary_files.append(Path(directory, name))
    session_id, newest = decode_session_id(os.path.basename(directory)), generations[0]
    for version, path in generations:
        if version < newest.version:
            session_files.old_logs.append(OldLog(session_id, path, os.lstat(path).st_size, newest.path))


def _find_abandoned_files(context: Context, session_files: SessionFiles) -> list[Path]:
    """Return the temporary files whose writer died before it renamed them."""
    home = context.home
    upload_directory = home.attachments / "tmp"
    paths = [*session_files.temporary_files, *(upload_directory / name for name in files.list_names(upload_directory))]
    for directory in (home.storages, home.projection_cache):
        for name in files.list_names(directory):
            if name.endswith(files.STAGED_SUFFIX) or (name.startswith(".") and name.endswith(".tmp")):
                paths.append(directory / name)
    if journal.list_pending(home):
        paths = [path for path in paths if not path.name.endswith(files.STAGED_SUFFIX)]
    recent_paths = set(filter(attachments.may_be_in_flight, paths))
    if recent_paths and (context.host.is_running or hosts.is_any_host_running(home)):
        paths = [path for path in paths if path not in recent_paths]
    return sorted(paths)
