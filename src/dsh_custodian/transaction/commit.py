"""The steps of a change in their order: commit it, and then roll it forward; or roll it back.

A commit writes the next version of each log beside it, and then renames it into place.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_custodian.fs import files, trees
from dsh_custodian.fs.trees import walk_files
from dsh_custodian.home import roots, sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import attribute_corruption
from dsh_custodian.logs.events import Json
from dsh_custodian.logs.frames import LogFile, Span, open_log
from dsh_custodian.logs.header import LEASE_FILE_NAME, find_newest_log
from dsh_custodian.logs.rewrite import Edit, Scan, Shift, derive_staged_scan, rewrite_log
from dsh_custodian.logs.roster import Roster
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, journal, pending, trash
from dsh_custodian.state.backups import BackupMetadata, LogPrefix
from dsh_custodian.state.journal import Change, Move, Replacement, Rewrite
from dsh_custodian.state.paths import get_time_ms
from dsh_custodian.transaction.consent import Effect
from dsh_custodian.transaction.host import Host, StagedLog, StalePlanError
from dsh_custodian.transaction.leases import LeaseSet

type Content = Callable[[], Iterable[bytes]]  # yields the bytes of a file, and may be called more than once


class Plan(NamedTuple):
    """A change, with what is needed to start it but not to recover it."""

    change: Change
    file_contents: Mapping[Path, bytes] = {}  # of the files that it creates
    agents_to_stop: Mapping[str, str] = {}  # each with its parent
    replacement_contents: Sequence[Content] = ()  # one for each of the change's replacements
    effects: Sequence[Effect] = ()  # everything that it destroys, stops or drops
    is_repair: bool = False  # its backup is exempt from rotation, as that of a replaced log always is
    backs_up_replaced_files: bool = True
    frees_space: bool = False  # it leaves no backup, and must work on a full disk


class StagedRewrite(NamedTuple):
    log: StagedLog
    new_scan: Scan
    releases: list[Json]
    is_live: bool  # the connected host swaps the log


def compute_signature(path: Path) -> str:
    """Return a value that changes when any file at or below `path` is added, removed or written to."""
    prefix_length = len(str(path))
    stats = [
        (file[prefix_length:], status.st_size, status.st_mtime_ns)
        for file, status in walk_files(path)
        if os.path.basename(file) != LEASE_FILE_NAME and files.TRANSIT_DIRECTORY not in file[prefix_length:]
    ]
    return hashlib.sha256(ascii(sorted(stats)).encode()).hexdigest()[:16]


def make_preconditions(paths: Iterable[Path]) -> list[tuple[Path, str]]:
    return [(path, compute_signature(path)) for path in paths]


def commit(index: SessionIndex, host: Host, leases: LeaseSet, plan: Plan) -> None:
    """Do everything that needs disk space, and then the one step that commits the change."""
    home, change = index.home, plan.change
    with trash.get_index(home).track_change(change.name):
        for path in change.creates:
            files.write_atomically(path, plan.file_contents[path])
    _stage_replacements(home, plan)
    _move_paths(change.moves_before_commit)
    if change.replacements:
        _drop_projections(host, change)
        for replacement in locate_replacements(change):
            files.replace_file(files.get_staged_path(replacement.log), replacement.log)
    elif change.rewrites:
        staged_rewrites = stage_rewrites(index, host, change.rewrites, leases.live_ids)
        if not plan.frees_space:
            _back_up_rewritten_logs(home, plan, staged_rewrites)
        swap_logs(index, host, staged_rewrites)
    else:
        journal.write_journal(home, msgspec.structs.replace(change, is_committed=True))


def roll_forward(index: SessionIndex, host: Host, leases: LeaseSet, change: Change) -> None:
    """Do the steps after the commit, and delete the journal. Each step can be repeated."""
    home = index.home
    _move_paths(change.moves_after_commit)
    delete_paths(home, change.deletes)
    if change.sweep:
        pending.write_sweep_request(home, change.name, change.sweep)
    notify_hosts(index, host, change)
    if change.rewrites:
        backups.rotate_copies(home, change.name)
    roots.record_identity(home)
    journal.delete_journal(home, change.conversation_id)
    leased_logs = [(id, log.parent) for id, log in change.logs.items() if id and id not in leases.live_ids]
    index.record_change([*change.exclusive_sessions, *leased_logs])


def roll_back(home: Home, change: Change) -> None:
    """Undo the steps before the commit, and delete the journal. Each step can be repeated."""
    for source, target in change.moves_before_commit:
        trees.recover_move(target, source)
    for source, target in (*change.moves_before_commit, *change.moves_after_commit):
        trees.recover_move(source, target)
    _move_paths(
        [
            (target, source)
            for source, target in change.moves_before_commit
            # Only we put anything in transit, so it goes back even if that fails over something new at its source.
            if not os.path.lexists(source) or target.parent.name == files.TRANSIT_DIRECTORY
        ]
    )
    for replacement in change.replacements:
        files.get_staged_path(replacement.log).unlink(missing_ok=True)
    staged_paths = [files.get_staged_path(path) for path in change.creates]
    delete_paths(home, [*staged_paths, *change.creates, home.backups / change.name])
    journal.delete_journal(home, change.conversation_id)


def notify_hosts(index: SessionIndex, host: Host, change: Change) -> None:
    _drop_projections(host, change)  # again, since a host may have cached the old rows after the commit
    host.publish_change(index, change)
    if change.sidebar:
        sidebar.apply_update(index.home, change.conversation_id, change.sidebar, host)
    if change.relocation:
        # A cached header is keyed by its directory, and two projects can have the same one.
        for _, directory in change.moves_after_commit:
            index.invalidate_header(str(directory))
        sidebar.apply_relocation(index.home, change.relocation, host)


def delete_paths(home: Home, paths: Sequence[Path]) -> None:
    """Delete `paths` in order, and the trash entries and backups that this leaves empty."""
    directories = {path.parent for path in paths}
    with trash.get_index(home).track_change():
        for path in paths:
            if home.backups in (path.parent, path.parent.parent):
                backups.delete_backup(home, path)
            else:
                trees.delete_path(path)
        for directory in directories:
            if directory.parent == home.trash:
                trees.remove_if_empty(directory)
    trees.resume_deletions(home.backups)  # no journal names a rotated or emptied backup
    _sync_directories(directories)


def _stage_replacements(home: Home, plan: Plan) -> None:
    """Write every new file beside the one that it replaces, so that recovery can complete a partial commit."""
    change = plan.change
    for replacement, content in zip(change.replacements, plan.replacement_contents, strict=True):
        write_staged_file(replacement.log, content())
    if len(change.replacements) > 1:  # the first rename must not survive a power failure without the other files
        _sync_directories({replacement.log.parent for replacement in change.replacements})
    old_files = [replacement.log for replacement in change.replacements if replacement.log.exists()]
    if old_files and plan.backs_up_replaced_files:
        backups.create_backup(home, change.name, BackupMetadata(change.conversation_id, True), old_files)


def _drop_projections(host: Host, change: Change) -> None:
    for session_id in {replacement.session_id for replacement in change.replacements} - {""}:
        host.drop_projections(session_id)


def _back_up_rewritten_logs(home: Home, plan: Plan, staged_rewrites: list[StagedRewrite]) -> None:
    new_prefixes = {
        staged.log.session_id: LogPrefix(staged.new_scan.end.offset, staged.new_scan.checksum)
        for staged in staged_rewrites
    }
    metadata = BackupMetadata(plan.change.conversation_id, plan.is_repair, new_prefixes)
    backups.create_backup(home, plan.change.name, metadata, list(plan.change.logs.values()))


def _move_paths(path_moves: Sequence[Move]) -> None:
    for source, target in path_moves:
        trees.move_path(source, target)
    directories = {path.parent for move in path_moves for path in move}
    _sync_directories(directories)
    for directory in directories:
        if directory.name == files.TRANSIT_DIRECTORY:
            trees.remove_if_empty(directory)


def _sync_directories(directories: Iterable[Path]) -> None:
    for directory in directories:
        if directory.is_dir():
            filesystem.sync_directory(directory)


def write_staged_file(path: Path, content: Iterable[bytes]) -> Path:
    """Write the next content of `path`, with its owner, mode and time: a rewrite is not activity in the session."""
    staged_path = files.get_staged_path(path)
    with files.create_file(staged_path) as file:
        file.writelines(content)
        files.sync_file(file)
    # A log that does not exist yet takes the attributes of the generation that it supersedes.
    if reference_path := path if path.exists() else find_newest_log(str(path.parent)):
        files.copy_attributes(os.stat(reference_path), staged_path)
    return staged_path


def stage_rewrites(
    index: SessionIndex, host: Host, rewrites: Sequence[Rewrite], live_ids: Collection[str]
) -> list[StagedRewrite]:
    """Write every new log. None is renamed yet, so that a full disk changes nothing."""
    return [_stage_rewrite(index, host, rewrite, is_live=rewrite.session_id in live_ids) for rewrite in rewrites]


def swap_logs(index: SessionIndex, host: Host, staged_rewrites: Sequence[StagedRewrite]) -> None:
    # Before the swap: a host that read the new log with the old cached rows would keep listing removed agents.
    host.drop_rosters([staged.log.session_id for staged in staged_rewrites])
    for staged in staged_rewrites:
        if staged.is_live:
            for release in staged.releases:
                host.release_task(staged.log.session_id, release)
            host.swap_log(staged.log)
        else:
            files.replace_file(staged.log.staged_path, Path(staged.log.scan.path))
        index.record_rewrite(staged.log.session_id, staged.log.scan, staged.new_scan)


def is_rewrite_applied(index: SessionIndex, rewrite: Rewrite) -> bool:
    """Return whether the log shows the rewrite. A session that has since been deleted has nothing left to rewrite."""
    if rewrite.session_id not in index.directories:
        return True
    roster = index.get_roster(rewrite.session_id)
    if not rewrite.swaps:
        return not _make_releases(roster, rewrite)
    first_new_line = events.string_to_line(rewrite.swaps[0][1])
    return any(record.line == first_new_line for record in roster.own_records)


def locate_replacements(change: Change) -> list[Replacement]:
    """Return the replacements of `change`, each with the path to which the change's moves have taken its file."""
    move_targets = [dict(change.moves_before_commit), dict(change.moves_after_commit)]
    located = []
    for replacement in change.replacements:
        path = replacement.log
        for targets in move_targets:
            if path.parent in targets and not path.exists():
                path = targets[path.parent] / path.name
        located.append(msgspec.structs.replace(replacement, log=path))
    return located


def has_replacing_begun(replacements: Sequence[Replacement]) -> bool:
    """Return whether one of `replacements` is applied, or a host has deleted all of their files since."""
    are_deleted = all(one.old_digest is not None and not one.log.exists() for one in replacements)
    return bool(replacements) and (are_deleted or any(map(_is_replacement_applied, replacements)))


def resume_replacing(replacements: Sequence[Replacement]) -> list[Path]:
    """Rename the remaining staged files into place. Return the files that keep their content, since it has changed."""
    kept_paths = []
    for replacement in replacements:
        path, staged_path = replacement.log, files.get_staged_path(replacement.log)
        is_unchanged = (compute_file_digest(path) if path.exists() else None) == replacement.old_digest
        if is_unchanged and staged_path.exists() and compute_file_digest(staged_path) == replacement.new_digest:
            files.replace_file(staged_path, path)
        elif path.exists() and not _is_replacement_applied(replacement):
            kept_paths.append(path)
        staged_path.unlink(missing_ok=True)
    return kept_paths


def _is_replacement_applied(replacement: Replacement) -> bool:
    """Return whether the file has the new content. A host may have appended to it since."""
    if not replacement.log.exists() or compute_file_digest(replacement.log) == replacement.old_digest:
        return False
    return compute_file_digest(replacement.log, replacement.new_size) == replacement.new_digest


def compute_digest(content: Iterable[bytes]) -> tuple[str, int]:
    """Return the SHA-256 digest and the size of `content`."""
    digest, size = hashlib.sha256(), 0
    for chunk in content:
        digest.update(chunk)
        size += len(chunk)
    return digest.hexdigest(), size


def compute_file_digest(path: Path, max_bytes: int | None = None) -> str:
    with open_log(str(path)) as log:
        return compute_digest(log.read_raw(Span(0, log.size if max_bytes is None else min(max_bytes, log.size))))[0]


def _stage_rewrite(index: SessionIndex, host: Host, rewrite: Rewrite, *, is_live: bool) -> StagedRewrite:
    scan, roster = index.get_scan(rewrite.session_id), index.get_roster(rewrite.session_id)
    index.get_summary(rewrite.session_id)  # only a current summary can be kept across the rewrite
    records = {record.line: record for record in roster.own_records}
    swaps = [(events.string_to_line(old), events.string_to_line(new)) for old, new in rewrite.swaps]
    swaps = [(old, new) for old, new in swaps if old in records]
    edits = [Edit(records[old].line_index, records[old].position, new) for old, new in swaps]
    releases = _make_releases(roster, rewrite)
    appended_lines = [] if is_live else _make_appended_lines(scan, releases, is_host_running=host.is_running)
    shifts: list[Shift] = []
    with attribute_corruption(rewrite.session_id), open_log(scan.path) as log:
        if not _is_as_scanned(log, scan, edits, is_live=is_live):
            raise StalePlanError
        content = rewrite_log(log, scan.end, edits, appended_lines, recover_torn_tail=not is_live, shifts=shifts)
        staged_path = write_staged_file(rewrite.log, content)
    new_scan = derive_staged_scan(scan, str(staged_path), edits, shifts)
    return StagedRewrite(StagedLog(rewrite.session_id, staged_path, scan, swaps), new_scan, releases, is_live)


def _is_as_scanned(log: LogFile, scan: Scan, edits: list[Edit], *, is_live: bool) -> bool:
    if not scan.is_prefix_of(log):
        return False
    if not is_live:
        return files.get_fingerprint(log.status) == scan.fingerprint
    # A resident session keeps appending. The host copies what came after the scan when it swaps the log.
    return scan.is_same_file(log) and all(edit.line_index < scan.end.line_index for edit in edits)


def _make_releases(roster: Roster, rewrite: Rewrite) -> list[Json]:
    tasks = [task for owner_id in rewrite.released_owner_ids for task in roster.get_tasks_in_progress(owner_id)]
    return [roster.make_release(task) for task in tasks]


def _make_appended_lines(scan: Scan, releases: list[Json], *, is_host_running: bool) -> list[bytes]:
    appended: list[Json] = [{"type": events.TASK, "data": release} for release in releases]
    if is_host_running:  # a browser accepts an update only with a higher seq
        appended.append({"type": events.CHANGED, "data": {}, "ignorable": True})
    return [
        events.encode_event({"type": event["type"], "seq": seq, "time": get_time_ms()} | event)
        for seq, event in enumerate(appended, scan.next_seq)
    ]
