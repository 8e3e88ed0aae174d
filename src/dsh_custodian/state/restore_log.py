"""When the user last restored each session. Automatic clean-up counts a restore as activity."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from dsh_custodian.fs import files
from dsh_custodian.home.layout import Home
from dsh_custodian.platform.filesystem import open_private
from dsh_custodian.state.paths import get_time_ms


def hash_session_id(session_id: str) -> str:
    """Return the key under which a session is recorded, so that a purged session leaves not even its id."""
    return hashlib.sha256(session_id.encode(errors="surrogatepass")).hexdigest()[:16]


def record_restored(home: Home, session_ids: Collection[str]) -> None:
    """Append a line for each session, which needs no lock. A failure is ignored, since the restore has happened."""
    if not session_ids:
        return
    lines = "".join(f"\n{hash_session_id(session_id)} {get_time_ms()}" for session_id in session_ids)
    with suppress(OSError):
        files.make_directory(_get_path(home).parent)
        with open(_get_path(home), "ab", opener=open_private) as file:
            file.write(lines.encode())


def read_restored_hashes(home: Home, after_ms: int) -> set[str]:
    """Return the hashes of the sessions that were restored after `after_ms`."""
    try:
        lines = _get_path(home).read_text("ascii", errors="replace").splitlines()
    except FileNotFoundError:
        return set()
    fields = (line.partition(" ") for line in lines)
    return {session_hash for session_hash, _, time_ms in fields if time_ms.isdecimal() and int(time_ms) > after_ms}


def _get_path(home: Home) -> Path:
    return home.state / "retention" / "restored.txt"
