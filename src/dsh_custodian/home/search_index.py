"""Removing purged sessions from the search index of hosts from 0.4, which copies their titles and messages.

The index is a cache: the host rebuilds a missing one. There is one SQLite file for each combination of settings.
"""

__lazy_modules__ = ["sqlite3"]  # only a purge on a home with an index needs it

import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from dsh_custodian.fs import files
from dsh_custodian.home.layout import Home

_BUSY_TIMEOUT_SECONDS = 30
_FULL_TEXT_TABLES = ("docs_fts", "cjk_fts")


def list_index_files(home: Home) -> list[Path]:
    return sorted((home.root / "cache" / "session-search").glob("*.sqlite"))


def has_legacy_index(home: Home) -> bool:
    """Return whether the home has the optional index of earlier hosts, which only the host itself can rebuild."""
    return any(home.root.glob("search.sqlite*")) or any(home.storages.glob("search.sqlite*"))


def find_unreachable_index_files(home: Home, plugin_host_pids: set[int]) -> list[Path]:
    """Return the index files that a host without the plugin has open. A purge cannot clean those."""
    return [path for path in list_index_files(home) if not _get_writer_pids(path, plugin_host_pids) <= plugin_host_pids]


def delete_unused_index_files(home: Home, plugin_host_pids: set[int]) -> list[Path]:
    """Delete each index that no host has open, and return the paths of the others."""
    open_paths = []
    for path in list_index_files(home):
        if _get_writer_pids(path, plugin_host_pids):
            open_paths.append(path)
            continue
        # The main file goes last, so that an interrupted deletion is found and repeated.
        for suffix in ("-wal", "-shm", "-journal", ""):
            files.remove_file(path.with_name(path.name + suffix))
    return open_paths


def compact_index_files(paths: Collection[Path]) -> None:
    """Overwrite the rows that the host has deleted, which stay readable in free pages and in the write-ahead log."""
    for path in paths:
        with closing(_connect(path)) as database:
            for table in _FULL_TEXT_TABLES:
                # These hold unordered fragments of up to three characters. SQLite before 3.43 cannot open them.
                with suppress(sqlite3.OperationalError):
                    database.execute(f"INSERT INTO {table}({table}) VALUES ('optimize')")
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _get_writer_pids(path: Path, plugin_host_pids: set[int]) -> set[int]:
    """Return the pids of the running hosts that have the index at `path` open."""
    import psutil  # slow to import

    try:
        with closing(_connect(path)) as database:
            return {pid for (pid,) in database.execute("SELECT pid FROM writers") if psutil.pid_exists(pid)}
    except sqlite3.OperationalError:
        return plugin_host_pids  # it is locked or has a later schema, so any host may be using it
    except sqlite3.DatabaseError:
        return set()  # it is corrupt, so no host can use it


def _connect(path: Path) -> "sqlite3.Connection":
    return sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)
