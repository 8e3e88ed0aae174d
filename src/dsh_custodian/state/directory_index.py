"""An in-memory index from session ids to the trash entries or backups that concern them.

A batch asks once for each conversation. Reading every entry each time would be quadratic.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dsh_custodian.fs import files


class DirectoryIndex:
    """Maps keys to the subdirectories of `directory`. It is rebuilt when another process adds or removes one.

    The index can name subdirectories that have since been deleted or have lost a key, so callers read them again.
    """

    def __init__(self, directory: Path, read_keys: Callable[[Path], Iterable[str]]) -> None:
        self._directory = directory
        self._read_keys = read_keys
        self._names_by_key: dict[str, set[str]] | None = None
        self._fingerprint: files.Fingerprint | None = None
        self._lock = threading.RLock()

    def find(self, keys: Iterable[str]) -> list[Path]:
        """Return the subdirectories that have any of `keys`, in descending order of their names."""
        with self._lock:
            names_by_key = self._load()
            names = {name for key in keys for name in names_by_key.get(key, ())}
        return [self._directory / name for name in sorted(names, reverse=True)]

    def list_keys(self) -> list[str]:
        with self._lock:
            return sorted(self._load())

    @contextmanager
    def track_change(self, added_name: str | None = None) -> Iterator[None]:
        """Keep the index valid across our own change, which may add one subdirectory. Requires the writer lock."""
        was_current = self._fingerprint == files.read_fingerprint(self._directory)
        yield
        is_added = added_name is not None and (self._directory / added_name).is_dir()
        if is_added:
            # Another process may have indexed the subdirectory while it was incomplete. This makes it index again.
            with suppress(OSError):
                os.utime(self._directory)
        with self._lock:
            if was_current and self._names_by_key is not None:
                if added_name and is_added:
                    self._add(self._names_by_key, added_name)
                self._fingerprint = files.read_fingerprint(self._directory)

    def _load(self) -> dict[str, set[str]]:
        fingerprint = files.read_fingerprint(self._directory)
        if self._names_by_key is None or fingerprint != self._fingerprint:
            names_by_key: dict[str, set[str]] = {}
            for name in files.list_directory_names(self._directory):
                self._add(names_by_key, name)
            self._names_by_key, self._fingerprint = names_by_key, fingerprint
        return self._names_by_key

    def _add(self, names_by_key: dict[str, set[str]], name: str) -> None:
        for key in self._read_keys(self._directory / name):
            names_by_key.setdefault(key, set()).add(name)
