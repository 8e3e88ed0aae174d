"""Each log as it was before a rewrite, in `backups/<timestamp>/<session directory>/`.

A *backup* is one timestamp directory, and a *copy* is one session's directory inside it. Our backups have a metadata
file that tells a routine backup from that of a repair. Backups without it belong to other tools.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import documents, files, trees
from dsh_custodian.home.layout import Home, decode_session_id, encode_session_id
from dsh_custodian.logs.frames import Span, open_log
from dsh_custodian.logs.header import find_newest_log
from dsh_custodian.platform import filesystem
from dsh_custodian.state.directory_index import DirectoryIndex

UNREADABLE_KEY = ""  # in the index: the backups whose contents cannot be listed
_METADATA_NAME = "dsh-custodian.json"
_METADATA_VERSION = 1


class LogPrefix(msgspec.Struct, frozen=True):
    """Identifies the first `size` bytes of a log."""

    size: int
    crc32: int


class BackupMetadata(msgspec.Struct, frozen=True):
    conversation_id: str = msgspec.field(name="conversation")
    is_repair: bool = msgspec.field(name="repair")
    rewritten_logs: dict[str, LogPrefix] = msgspec.field(name="rewritten", default={})  # what replaced each copy


@lru_cache(maxsize=4)
def get_index(home: Home) -> DirectoryIndex:
    """Return the index from session ids to backups."""
    return DirectoryIndex(home.backups, _read_session_ids)


def list_backups(home: Home) -> list[Path]:
    """Return every backup, ours and those of other tools, in the order of their names."""
    return files.list_directories(home.backups)


def list_session_ids(home: Home) -> list[str]:
    return [session_id for session_id in get_index(home).list_keys() if session_id != UNREADABLE_KEY]


def find_copies(home: Home, session_id: str) -> list[Path]:
    """Return all copies of a session, whoever made them, newest first."""
    copies = (backup / encode_session_id(session_id) for backup in get_index(home).find([session_id]))
    return [copy for copy in copies if copy.is_dir() and not files.is_link_path(copy)]


def get_copy_path(home: Home, backup_name: str, log: Path) -> Path:
    return home.backups / backup_name / log.parent.name / log.name


def read_metadata(backup: Path) -> BackupMetadata | None:
    """Return the metadata of one of our backups. None for another tool's backup, or if it cannot be read."""
    try:
        return documents.read_document(backup / _METADATA_NAME, BackupMetadata, _METADATA_VERSION)
    except (OSError, CustodianError):
        return None


def create_backup(home: Home, backup_name: str, metadata: BackupMetadata, logs: list[Path]) -> None:
    with get_index(home).track_change(backup_name):
        for log in logs:
            copy = get_copy_path(home, backup_name, log)
            files.make_directory(copy.parent)
            trees.link_or_copy(log, copy)
            filesystem.sync_directory(copy.parent)
        documents.write_document(home.backups / backup_name / _METADATA_NAME, _METADATA_VERSION, metadata)


def delete_backup(home: Home, path: Path) -> None:
    """Delete a backup or one copy. A backup is deleted with its last copy."""
    with get_index(home).track_change():
        is_last_copy = path.parent != home.backups and _holds_only(path.parent, [path])
        trees.delete_path(path.parent if is_last_copy else path)


def rotate_copies(home: Home, newest_name: str) -> None:
    """Delete the routine copies that the backup `newest_name` provably contains.

    A copy was rewritten into a log whose checksum its metadata records. If the newest copy starts with exactly those
    bytes, it holds every event of the earlier one. Names are not compared, since a clock may have been wrong.
    """
    newest_backup = home.backups / newest_name
    metadata = read_metadata(newest_backup)
    if metadata is None or metadata.is_repair:
        return
    for newest_copy in files.list_directories(newest_backup):
        session_id = decode_session_id(newest_copy.name)
        for copy in find_copies(home, session_id):
            earlier = read_metadata(copy.parent)
            prefix = earlier.rewritten_logs.get(session_id) if earlier and not earlier.is_repair else None
            if copy != newest_copy and prefix and _starts_with(newest_copy, prefix):
                delete_backup(home, copy)
        # No journal names a rotated copy, so an interrupted deletion is resumed here.
        for backup in get_index(home).find([session_id]):
            trees.resume_deletions(backup)


def include_emptied_backups(home: Home, paths: Iterable[Path]) -> list[Path]:
    """Return `paths`, with a whole backup in place of its copies where no other copy would remain in it."""
    result = []
    copies_by_backup: dict[Path, list[Path]] = {}
    for path in paths:
        if path.parent.parent == home.backups:
            copies_by_backup.setdefault(path.parent, []).append(path)
        else:
            result.append(path)
    for backup, copies in copies_by_backup.items():
        result += [backup] if _holds_only(backup, copies) else copies
    return result


def _holds_only(backup: Path, copies: list[Path]) -> bool:
    expected_names = {_METADATA_NAME, files.TRANSIT_DIRECTORY, *(copy.name for copy in copies)}
    return expected_names.issuperset(files.list_names(backup))


def _starts_with(copy: Path, prefix: LogPrefix) -> bool:
    with suppress(OSError):
        if path := find_newest_log(str(copy)):
            with open_log(path) as log:
                return log.size >= prefix.size and log.compute_checksum(Span(0, prefix.size)) == prefix.crc32
    return False


def _read_session_ids(backup: Path) -> list[str]:
    try:
        names = files.list_directory_names(backup) + trees.list_interrupted_deletions(backup)
    except OSError:
        return [UNREADABLE_KEY]
    return [decode_session_id(name) for name in names]
