"""Logs that are duplicated, in the wrong directory or under the wrong name, and projects that are gone.

Most of the former make the host list no session at all. A missing project makes every turn of its conversations fail.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from dsh_custodian.doctor.findings import Finding, RepairContext, join_sentences, make_finding
from dsh_custodian.fs import files
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import (
    decode_session_id,
    encode_session_id,
    get_project_key,
    is_in_project,
    is_local_directory,
    is_local_path,
)
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.logs.frames import CompressedLogFile, LogFile, get_container
from dsh_custodian.logs.header import Generation, Header, list_generations, read_directory_header, read_header
from dsh_custodian.logs.reader import read_lines
from dsh_custodian.messages import Message
from dsh_custodian.planning.removal import plan_move_to_trash
from dsh_custodian.state.paths import PathCodec
from dsh_custodian.state.trash import MANIFEST_NAME, RenamedPath, TrashItem
from dsh_custodian.transaction.commit import Plan

STRAY, MISPLACED, MISNAMED = "stray-copy", "misplaced", "misnamed-log"

MISSING_PROJECT = "missing-project"


def detect_default_container(index: SessionIndex) -> type[LogFile]:
    """Return the container that the host is configured for, by a majority of the directories that have only one."""
    counts: Counter[type[LogFile]] = Counter()
    for directory in index.directories.values():
        with suppress(OSError):
            containers = {get_container(path) for _, path in list_generations(directory)}
            if len(containers) == 1:
                counts.update(containers)
    return LogFile if counts[LogFile] > counts[CompressedLogFile] else CompressedLogFile


def list_renamed_logs(directory: str) -> list[str]:
    """Return the files that may be a log, such as `session.v4.jsonl (1).zstd`. `directory` must have no generation."""
    names = sorted(files.list_names(directory))
    return [
        os.path.join(directory, name)
        for name in names
        if name.startswith("session") and name.endswith((".zstd", ".jsonl"))
    ]


def check_placement(index: SessionIndex, session_id: str, default_container: type[LogFile]) -> Iterator[Finding]:
    """Yield at most one finding: about duplicates, else about the name of the log, else about its directory."""
    if directories := index.duplicate_directories.get(session_id):
        cause = Message("doctor.two-projects", directories=directories)
        yield _report_duplicates(index, session_id, cause, _select_redundant_directories(directories))
        return
    directory = index.directories[session_id]
    generations = list_generations(directory)
    default_paths = [path for _, path in generations if get_container(path) is default_container]
    other_paths = [path for _, path in generations if path not in default_paths]
    if default_paths and other_paths:
        are_redundant = all(_is_prefix_of(path, default_paths[0]) for path in other_paths)
        cause = Message("doctor.side-by-side", directory=directory)
        yield _report_duplicates(index, session_id, cause, other_paths if are_redundant else [])
    elif other_paths and default_container is CompressedLogFile:
        yield make_finding(index, STRAY, session_id, Message("doctor.plain-among-compressed", directory=directory))
    elif other_paths:
        yield make_finding(index, STRAY, session_id, Message("doctor.compressed-among-plain", directory=directory))
    elif not generations:
        yield from _check_renamed_logs(index, session_id)
    elif header := index.get_header(session_id):
        if not _is_in_expected_directory(header, directory):
            yield _report_misplaced(index, session_id, header)
        elif header.version != generations[0].version:
            yield from _check_log_version(index, session_id, generations)


def plan_duplicate_removal(context: RepairContext) -> Plan | None:
    """Plan to move the redundant copies to the trash."""
    index, session_id = context.index, context.session_id
    if not _is_finding_current(context):
        return None
    codec = PathCodec(index.home)
    items = [
        TrashItem(session_id, f"{path.name}.{number}" if number else path.name, codec.encode(path))
        for number, path in enumerate(map(Path, context.subjects))
    ]
    if directories := index.duplicate_directories.get(session_id):
        change = replace(context.make_change(), exclusive_sessions=[(session_id, Path(path)) for path in directories])
    else:
        change = replace(context.make_change(), shared_ids=[session_id])
    return plan_move_to_trash(index, change, replace(context.make_entry(change), items=items))


def plan_rename(context: RepairContext) -> Plan | None:
    """Plan to rename the first subject, a log or a session directory, to the second."""
    if not _is_finding_current(context):
        return None
    codec = PathCodec(context.index.home)
    source, target = (codec.encode(Path(subject)) for subject in context.subjects)
    renamed = RenamedPath(source, target)
    change = context.make_change()
    entry = replace(context.make_entry(change), renamed=renamed)
    manifest_path = entry.get_directory(context.index.home) / MANIFEST_NAME
    change = replace(
        change,
        exclusive_sessions=renamed.list_sessions(codec),
        creates=[manifest_path],
        moves_after_commit=[(codec.decode(source), codec.decode(target))],
    )
    return Plan(change, {manifest_path: entry.encode()})


def _is_finding_current(context: RepairContext) -> bool:
    findings = check_placement(context.index, context.session_id, context.default_container)
    return [finding["subjects"] for finding in findings] == [context.subjects]


def _report_duplicates(index: SessionIndex, session_id: str, cause: Message, redundant_paths: list[str]) -> Finding:
    if not redundant_paths:
        return make_finding(index, STRAY, session_id, join_sentences([cause, Message("doctor.unclear-copy")]))
    repair = Message("doctor.copy-repair", copies=redundant_paths)
    return make_finding(index, STRAY, session_id, cause, repair, redundant_paths, needs_restart=True)


def _report_misplaced(index: SessionIndex, session_id: str, header: Header) -> Finding:
    directory = index.directories[session_id]
    target = os.path.join(index.home.sessions, get_project_key(header.cwd), encode_session_id(header.id))
    cause = Message("startup.misplaced", directory=directory, target=target)
    is_id_taken = header.id != session_id and header.id in index.directories
    # A later host may have another layout. An id such as `..` is not a directory name.
    if is_id_taken or os.path.lexists(target) or header.version > CURRENT_FORMAT or not header.id.strip("."):
        return make_finding(index, MISPLACED, session_id, join_sentences([cause, Message("startup.target-taken")]))
    repair = Message("startup.misplaced-repair")
    return make_finding(index, MISPLACED, session_id, cause, repair, [directory, target], needs_restart=True)


def _check_renamed_logs(index: SessionIndex, session_id: str) -> Iterator[Finding]:
    """Yield a finding if the only logs of a session have names that the host ignores."""
    paths = list_renamed_logs(index.directories[session_id])
    if not paths or list_generations(index.directories[session_id]):  # a host may just have created the log
        return
    cause = Message("startup.renamed-log", names=[os.path.basename(path) for path in paths])
    if len(paths) == 1 and (header := _read_own_header(paths[0], session_id)):
        yield _report_misnamed(index, session_id, cause, paths[0], header)
    else:
        advice = Message("startup.choose-log", directory=index.directories[session_id])
        yield make_finding(index, MISNAMED, session_id, join_sentences([cause, advice]))


def _check_log_version(index: SessionIndex, session_id: str, generations: list[Generation]) -> Iterator[Finding]:
    """Yield a finding if the name of the newest log has the wrong format, and the right name would keep it newest."""
    (version, path), *older = generations
    header = _read_own_header(path, session_id) if version <= CURRENT_FORMAT else None
    if header and header.version != version and all(other.version < header.version for other in older):
        cause = Message("startup.wrong-version", name=os.path.basename(path), version=header.version)
        yield _report_misnamed(index, session_id, cause, path, header) | {"needs_restart": True}


def _report_misnamed(index: SessionIndex, session_id: str, cause: Message, path: str, header: Header) -> Finding:
    name = f"session.v{header.version}.jsonl" if header.version else "session.jsonl"
    name += ".zstd" if get_container(path) is CompressedLogFile else ""
    subjects = [path, os.path.join(os.path.dirname(path), name)]
    return make_finding(index, MISNAMED, session_id, cause, Message("startup.rename-repair", name=name), subjects)


def _read_own_header(path: str, session_id: str) -> Header | None:
    """Return the header at `path` if that is a regular log of `session_id` in a supported format."""
    try:
        header = None if files.is_link_path(path) else read_header(path)
    except CorruptLogError:
        return None
    return header if header and header.id == session_id and 0 <= header.version <= CURRENT_FORMAT else None


def _select_redundant_directories(directories: list[str]) -> list[str]:
    """Return all of `directories` but the one that its header names, provided that it contains them all."""
    expected_directories = [directory for directory in directories if _is_expected_directory(directory)]
    if len(expected_directories) != 1:
        return []
    others = [directory for directory in directories if directory not in expected_directories]
    kept_logs = list_generations(expected_directories[0])[:1]
    other_logs = [log for directory in others for log in list_generations(directory)[:1]]
    return others if kept_logs and all(_is_prefix_of(log.path, kept_logs[0].path) for log in other_logs) else []


def _is_expected_directory(directory: str) -> bool:
    try:
        header = read_directory_header(directory)
    except CorruptLogError:
        return False
    return header is not None and _is_in_expected_directory(header, directory)


def _is_in_expected_directory(header: Header, directory: str) -> bool:
    return is_in_project(directory, header.cwd) and header.id == decode_session_id(os.path.basename(directory))


def _is_prefix_of(copy_path: str, log_path: str) -> bool:
    """Return whether the log at `log_path` is readable to its end, and begins with every line of `copy_path`."""
    if os.path.islink(copy_path) or os.path.islink(log_path):
        return False
    try:
        read_header(log_path)
        log_lines = read_lines(log_path)
        line_count = 0
        for line in read_lines(copy_path):
            if line != next(log_lines, None):
                return False
            line_count += 1
        for _ in log_lines:
            pass  # if the remainder is corrupt, the copy may be the only valid log
    except CorruptLogError:
        return False
    return line_count > 0 or os.path.getsize(copy_path) == 0


def check_projects(index: SessionIndex, session_ids: Iterable[str]) -> Iterator[Finding]:
    """Yield a finding for each conversation among `session_ids` whose project is not a directory on this computer.

    Those of one project have the same cause, by which a report groups them. There is no repair, since only the user
    knows where the project is now.
    """
    is_present = cache(is_local_directory)  # asking for a disconnected network drive takes seconds
    for session_id in session_ids:
        header = index.get_header(session_id)
        if not header or not header.cwd or header.parent_id or is_present(header.cwd):
            continue
        if not index.is_blank(session_id):  # which the user neither sees nor can continue
            key = "move.project-missing" if is_local_path(header.cwd) else "move.project-foreign"
            yield make_finding(index, MISSING_PROJECT, session_id, Message(key, path=header.cwd), subjects=[header.cwd])
