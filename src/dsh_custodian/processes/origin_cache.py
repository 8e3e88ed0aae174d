"""Stores the hosts and origins that earlier samples found for processes that still run.

The file outlives the host. That is when it is needed, because the host's descendants are then orphans.
"""

import json
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_custodian.fs import files
from dsh_custodian.fs.files import try_lock
from dsh_custodian.home.layout import Home
from dsh_custodian.platform import process_control
from dsh_custodian.platform.base import ProcessKey
from dsh_custodian.processes.snapshot import Origin

_FILE_NAME = "memory.json"
_LOCK_NAME = "memory.lock"


class OriginCache(NamedTuple):
    host_keys: set[ProcessKey]
    origins: dict[ProcessKey, Origin]


class _CacheFile(msgspec.Struct):
    """The schema of memory.json.

    `json` does the encoding, because the ids come from environments and may hold lone surrogates, which msgspec's
    JSON codec rejects.
    """

    boot: str  # the keys are valid only for this boot id
    hosts: list[ProcessKey]
    origins: list[tuple[ProcessKey, ProcessKey | None, str | None]]  # (process, host, session id)
    commands: list[tuple[ProcessKey, str]] = []  # (process, command id)


def get_janitor_directory(home: Home) -> Path:
    """Return the directory of all files that the janitor stores, except its log."""
    return home.state / "janitor"


def load_cache(home: Home) -> OriginCache:
    """Return the cache of `home`, or an empty one if the file is missing, corrupt or from another boot.

    Discarding the cache is safe, because it can only reduce the set of leftovers.
    """
    try:
        stored = msgspec.convert(json.loads((get_janitor_directory(home) / _FILE_NAME).read_bytes()), _CacheFile)
        is_current_boot = stored.boot == process_control.get_boot_id()
    except (OSError, ValueError):
        return OriginCache(set(), {})
    if not is_current_boot:
        return OriginCache(set(), {})
    command_ids = dict(stored.commands)
    origins = {
        key: Origin(host_key, session_id or None, "descent", command_ids.get(key))
        for key, host_key, session_id in stored.origins
    }
    return OriginCache(set(stored.hosts), origins)


def update_cache(home: Home, previous: OriginCache, updated: OriginCache) -> None:
    """Store the change from `previous` to `updated`, keeping the entries that other processes have added meanwhile.

    If another process is writing the cache, nothing is stored. The next sample stores the change instead.
    """
    if updated == previous:
        return
    directory = get_janitor_directory(home)
    files.make_directory(directory)
    lock = try_lock(directory / _LOCK_NAME)
    if lock is None:
        return
    with lock:
        current = load_cache(home)
        added_by_others = {key: origin for key, origin in current.origins.items() if key not in previous.origins}
        origins = added_by_others | updated.origins
        stored = _CacheFile(
            boot=process_control.get_boot_id(),
            hosts=sorted(updated.host_keys | (current.host_keys - previous.host_keys)),
            origins=[(key, origin.host_key, origin.session_id) for key, origin in origins.items()],
            commands=[(key, origin.command_id) for key, origin in origins.items() if origin.command_id],
        )
        files.write_atomically(directory / _FILE_NAME, json.dumps(msgspec.to_builtins(stored)).encode())
