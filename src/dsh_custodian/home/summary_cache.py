"""The one cache of what was read from files, shared by all processes: an SQLite database in the home.

It is disposable. Without it, on a read-only home or after any error, every value is computed from its file again.
A value is used only while its file still starts with the bytes that it was computed from.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any, NamedTuple

import msgspec

from dsh_custodian import __version__
from dsh_custodian.fs import files
from dsh_custodian.fs.files import Fingerprint, get_fingerprint
from dsh_custodian.home.layout import Home
from dsh_custodian.logs.events import parse_json
from dsh_custodian.logs.frames import LogFile, Span, open_log
from dsh_custodian.messages import deserialize, encode_value, serialize

_SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, data BLOB NOT NULL, crc32 INTEGER NOT NULL)"
_LOCK_TIMEOUT_SECONDS = 2
_MAX_PENDING_COUNT = 500
_MAX_KEYS_PER_QUERY = 500
_TAIL_BYTES = 64 << 10
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class CacheKind[Value](NamedTuple):
    """One kind of value that is kept for a file. `value_type` is any type that msgspec converts, or `Message`."""

    name: str
    value_type: type[Value]


class FilePrefix(NamedTuple):
    size: int
    checksum: int  # the CRC-32 of the first `size` bytes


class _Entry(msgspec.Struct, array_like=True):
    fingerprint: Fingerprint
    prefix: FilePrefix  # what the value was computed from
    tail_checksum: int  # of the last `_TAIL_BYTES` of that prefix
    value: Any

    def is_appended_to(self, log: LogFile) -> bool:
        """Return whether `log` is the same file, has grown, and has the same tail. Only that tail is read."""
        is_same_file = (self.fingerprint.device, self.fingerprint.inode) == (log.status.st_dev, log.status.st_ino)
        has_grown = self.fingerprint.size < log.size and self.prefix.size <= log.size
        return is_same_file and has_grown and _compute_tail_checksum(log, self.prefix) == self.tail_checksum


class SummaryCache:
    """One operation's connection to the cache. Writes are buffered until `close`."""

    def __init__(self, home: Home) -> None:
        self._path = home.summary_cache
        self._root_prefix = f"{home.root}{os.sep}"
        self._connection: sqlite3.Connection | None = None
        self._is_missing = False
        self._pending: dict[bytes, tuple[int, bytes]] = {}  # by key: the inode of the file, and the encoded entry
        self._prefetched: dict[bytes, bytes] = {}  # encoded entries, each until its first use
        self._checksums: dict[tuple[Fingerprint, str, int], int] = {}

    def read[Value](
        self, kind: CacheKind[Value], path: str, compute: Callable[[LogFile, Value | None], Value], *, verify: bool
    ) -> Value:
        """Return the value for the file at `path`, computing it if needed. Raises `OSError`.

        If the file has only grown, `compute` also receives the earlier value. `verify` compares the checksum of all
        that was read, even if the file seems unchanged or appended to; whatever plans a change must set it.
        """
        entry = self._load(kind, path)
        if entry and not verify and entry.fingerprint == get_fingerprint(os.stat(path)):
            value: Value = entry.value
            return value
        with open_log(path) as log:
            if entry and (verify or not entry.is_appended_to(log)) and not self._starts_with(log, path, entry.prefix):
                entry = None
            if entry and entry.prefix.size == log.size:
                value = entry.value
            else:
                value = compute(log, entry.value if entry else None)
            if not entry or entry.fingerprint != get_fingerprint(log.status) or entry.prefix.size != log.size:
                self._store(kind, path, self._make_entry(log, path, value, entry.prefix if entry else FilePrefix(0, 0)))
        return value

    def prefetch(self, kind: CacheKind[Any], paths: Iterable[str]) -> list[str]:
        """Load the entries of `paths` together, which is faster than one by one. Return the paths that have none."""
        paths_by_key = {self._make_key(kind, path): path for path in paths}
        for keys in batched(paths_by_key.keys() - self._pending.keys(), _MAX_KEYS_PER_QUERY):
            self._prefetched |= self._select(keys)
        return [path for key, path in paths_by_key.items() if key not in self._prefetched and key not in self._pending]

    def get[Value](self, kind: CacheKind[Value], path: str, *, verify: bool = False) -> Value | None:
        """Return the value that `put` stored if the file has the same fingerprint or, with `verify`, the same bytes."""
        entry = self._load(kind, path)
        with suppress(OSError):
            if not (entry and verify):
                return entry.value if entry and entry.fingerprint == files.read_fingerprint(path) else None
            with open_log(path) as log:
                is_unchanged = log.size == entry.prefix.size and self._starts_with(log, path, entry.prefix)
            return entry.value if is_unchanged else None
        return None

    def put[Value](self, kind: CacheKind[Value], path: str, value: Value, fingerprint: Fingerprint | None) -> None:
        """Store `value`, unless the file no longer has the `fingerprint` that it had before `value` was computed."""
        with suppress(OSError), open_log(path) as log:
            if get_fingerprint(log.status) == fingerprint:
                self._store(kind, path, self._make_entry(log, path, value, FilePrefix(0, 0)))

    def carry_over[Value](
        self,
        kind: CacheKind[Value],
        path: str,
        old_prefix: FilePrefix,
        new_prefix: FilePrefix,
        update: Callable[[Value], Value],
    ) -> None:
        """Keep a value across our own rewrite, which has replaced `old_prefix` of the file with `new_prefix`."""
        entry = self._load(kind, path)
        if entry and entry.prefix == old_prefix:
            with suppress(OSError), open_log(path) as log:
                # The file may already be longer than `new_prefix`. With this size it counts as appended to.
                fingerprint = get_fingerprint(log.status)._replace(size=-1)
                tail_checksum = _compute_tail_checksum(log, new_prefix)
                self._store(kind, path, _Entry(fingerprint, new_prefix, tail_checksum, update(entry.value)))

    def delete_stale_entries(self) -> None:
        """Overwrite and delete every entry whose file is gone or was rewritten, so that none of its text remains."""
        self.close()
        if not self._path.exists():
            return
        try:
            with self._connect() as connection:
                rows = connection.execute("SELECT key, data, crc32 FROM entries")
                stale_keys = [(key,) for key, data, crc32 in rows if not self._is_current(key, data, crc32)]
                connection.executemany("DELETE FROM entries WHERE key = ?", stale_keys)
                is_intact = connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
        except (sqlite3.Error, OSError):
            is_intact = False
        if not is_intact:
            self.delete_all()

    def delete_all(self) -> None:
        """Delete the database. Raises `OSError`."""
        self._pending.clear()
        self.close()
        for name in files.list_names(self._path.parent):
            files.remove_file(self._path.parent / name)

    def close(self) -> None:
        """Write the buffered entries and release the database. The cache can still be used afterwards."""
        self._flush()
        self._disconnect()
        self._is_missing = False
        self._prefetched.clear()
        self._checksums.clear()

    def _make_key(self, kind: CacheKind[Any], path: str) -> bytes:
        """Return a key with the path relative to the home, so that a copy of the home keeps its cache."""
        return os.fsencode(f"{kind.name}\0{path.removeprefix(self._root_prefix)}")

    def _get_path(self, key: bytes) -> str:
        return os.path.join(self._root_prefix, os.fsdecode(key.partition(b"\0")[2]))

    def _load(self, kind: CacheKind[Any], path: str) -> _Entry | None:
        key = self._make_key(kind, path)
        if pending := self._pending.get(key):
            data: bytes | None = pending[1]
        else:
            data = self._prefetched.pop(key, None) or self._select([key]).get(key)
        if data is None:
            return None
        try:
            entry = _decode_entry(data)
            entry.value = msgspec.convert(entry.value, kind.value_type, dec_hook=_decode_message)
        except (ValueError, LookupError, TypeError):
            return None
        return entry

    def _select(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the encoded entry of each of `keys` that has an intact row."""
        if self._is_missing or (self._connection is None and not os.path.exists(self._path)):
            self._is_missing = True
            return {}
        query = f"SELECT key, data, crc32 FROM entries WHERE key IN ({','.join('?' * len(keys))})"
        try:
            rows = self._connect().execute(query, keys).fetchall()
        except (sqlite3.Error, OSError) as error:
            self._handle_error(error)
            return {}
        return {key: data for key, data, crc32 in rows if _is_intact(key, data, crc32)}

    def _make_entry(self, log: LogFile, path: str, value: object, known_prefix: FilePrefix) -> _Entry:
        fingerprint = get_fingerprint(log.status)
        checksum = self._checksums.get((fingerprint, path, log.size))
        if checksum is None:
            checksum = log.compute_checksum(Span(known_prefix.size, log.size), known_prefix.checksum)
        if not known_prefix.size:  # a prefix of which only the tail was compared must not pass for verified
            self._checksums[fingerprint, path, log.size] = checksum
        prefix = FilePrefix(log.size, checksum)
        return _Entry(fingerprint, prefix, _compute_tail_checksum(log, prefix), value)

    def _starts_with(self, log: LogFile, path: str, prefix: FilePrefix) -> bool:
        key = (get_fingerprint(log.status), path, prefix.size)
        if key not in self._checksums and log.size >= prefix.size:
            self._checksums[key] = log.compute_checksum(Span(0, prefix.size))
        return self._checksums.get(key) == prefix.checksum

    def _is_current(self, key: bytes, data: bytes, crc32: int) -> bool:
        if not _is_intact(key, data, crc32):
            return False
        path, entry = self._get_path(key), _decode_entry(data)
        try:
            if entry.fingerprint == get_fingerprint(os.stat(path)):
                return True
            with open_log(path) as log:
                return self._starts_with(log, path, entry.prefix)
        except OSError:
            return False

    def _store(self, kind: CacheKind[Any], path: str, entry: _Entry) -> None:
        # Unlike msgspec, `json` can encode the lone surrogates that logs may hold.
        data = json.dumps(msgspec.to_builtins(entry, enc_hook=encode_value), separators=(",", ":")).encode()
        key = self._make_key(kind, path)
        self._prefetched.pop(key, None)
        self._pending[key] = (entry.fingerprint.inode, data)
        if len(self._pending) >= _MAX_PENDING_COUNT:
            self._flush()

    def _flush(self) -> None:
        pending, self._pending = self._pending, {}
        if not pending:
            return
        try:
            with self._connect() as connection:
                connection.execute("BEGIN IMMEDIATE")
                # Another process may have purged a file since we read it. Under the lock, that cannot go unnoticed.
                rows = [
                    (key, data, _compute_crc32(key, data))
                    for key, (inode, data) in pending.items()
                    if (fingerprint := files.read_fingerprint(self._get_path(key))) and fingerprint.inode == inode
                ]
                connection.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)
            self._is_missing = False
        except (sqlite3.Error, OSError) as error:
            self._handle_error(error)

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            if not self._path.exists():
                files.make_directory(self._path.parent)
                files.create_file(self._path).close()  # private, and owned by the home's owner
            self._connection = sqlite3.connect(self._path, timeout=_LOCK_TIMEOUT_SECONDS, check_same_thread=False)
            self._connection.executescript(f"PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; {_SCHEMA}")
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _handle_error(self, error: Exception) -> None:
        """Stop reading the database, and delete it if it is corrupt. A locked or read-only one stays."""
        self._disconnect()
        self._is_missing = True
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _CORRUPTION_CODES:
            with suppress(OSError):
                files.remove_file(self._path)


def _compute_tail_checksum(log: LogFile, prefix: FilePrefix) -> int:
    return log.compute_checksum(Span(max(prefix.size - _TAIL_BYTES, 0), min(prefix.size, log.size)))


def _compute_crc32(key: bytes, data: bytes) -> int:
    """Return the checksum of a row. It includes our version, since another release may compute other values."""
    return zlib.crc32(data, zlib.crc32(key + __version__.encode()))


def _is_intact(key: object, data: object, crc32: object) -> bool:
    return isinstance(key, bytes) and isinstance(data, bytes) and crc32 == _compute_crc32(key, data)


def _decode_entry(data: bytes) -> _Entry:
    return msgspec.convert(parse_json(data), _Entry)


def _decode_message(_message_type: type, value: object) -> object:
    return deserialize(serialize(value))
