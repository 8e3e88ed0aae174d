"""Writes a secret to every location in which the host stores session data, and searches for it."""

import hashlib
import json
import tempfile
from pathlib import Path

import zstandard


def get_spill_directory(session):
    name = f"session-{hashlib.sha256(session.encode()).hexdigest()[:12]}"
    return Path(tempfile.gettempdir(), "dsh-spill-Ab12Cd", name)


def write_secret(home, session, secret):
    """Write `secret` to the log of an unloaded session, and to its spill directory and cache records."""
    session = home.ids.get(session, session)
    home.append("plugin:test/secret", {"text": secret}, session, ignorable=True)
    get_spill_directory(session).mkdir(parents=True, exist_ok=True)
    (get_spill_directory(session) / "output.txt").write_text(secret)
    home.get_cache_path(session).with_name(f"{session}.json.bak.202701011200").write_text(secret)
    older = home.root / "storages" / "session_projcache.json"
    document = json.loads(older.read_text()) if older.exists() else {"tables": {"sessions": {}}}
    document["tables"]["sessions"][session] = {"title": secret}
    older.write_text(json.dumps(document))


def find_secret_paths(home, secret):
    areas = [home.root / name for name in ("sessions", "storages", "agent-manager", "cache")]
    areas += Path(tempfile.gettempdir()).glob("dsh-spill-*")
    found = []
    for path in (path for area in areas for path in area.rglob("*") if path.is_file() and path.suffix != ".lock"):
        data = path.read_bytes()
        if path.suffix == ".zstd":
            try:
                data = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
            except zstandard.ZstdError:
                data = secret.encode()  # what cannot be read may hold it
        if secret.encode() in data:
            found.append(path)
    return found
