"""The host's projection cache: one JSON record for each session, which seeds every view of an unloaded session."""

import json
import os
import re
from collections.abc import Callable, Collection
from io import FileIO
from pathlib import Path

from dsh_custodian.fs import files
from dsh_custodian.fs.documents import encode_host_document
from dsh_custodian.home.layout import Home
from dsh_custodian.logs.events import Json, get_string, get_value, parse_json

_ROSTER_ROWS = ("subagentCatalog", "agentTeam")
LOCATION_ROWS = ("workingDirectory", "environment", "sessionWorktree")  # that a move outdates
_TITLE_ROW = "title"
_SAFE_ID = re.compile(r"[A-Za-z0-9_-]+")
_QUARANTINE_INFIX = ".json.bak."  # the host renames a record that it cannot read


class ProjectionCache:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._directory = str(home.projection_cache)

    @property
    def legacy_path(self) -> Path:
        """The one file in which older hosts kept all titles and first prompts. Current hosts never clean it."""
        return self._home.storages / "session_projcache.json"

    def get_path(self, session_id: str) -> str | None:
        """Return the path of a session's record. None for an id that is unsafe in a path, which gets no record."""
        return f"{self._directory}{os.sep}{session_id}.json" if _SAFE_ID.fullmatch(session_id) else None

    def list_session_ids(self) -> list[str]:
        return [name.removesuffix(".json") for name in files.list_names(self._directory) if name.endswith(".json")]

    def list_quarantined_records(self, session_ids: Collection[str]) -> list[Path]:
        names = (name for name in files.list_names(self._directory) if _QUARANTINE_INFIX in name)
        return [Path(self._directory, name) for name in names if name.partition(_QUARANTINE_INFIX)[0] in session_ids]

    def read_document(self, session_id: str) -> Json | None:
        """Return a session's record, or None if the host would ignore it too."""
        try:
            document: Json = parse_json(self._read_bytes(session_id))
        except (ValueError, RecursionError):
            return None
        return document if isinstance(get_value(document, "record", "rows"), dict) else None

    def read_string_row(self, session_id: str, row_key: str) -> str:
        """Return the value of a row that holds a string, or "" if it cannot be read."""
        try:
            return get_string(self.read_document(session_id), "record", "rows", row_key, "val")
        except OSError:
            return ""

    def read_title(self, session_id: str) -> str:
        return self.read_string_row(session_id, _TITLE_ROW)

    def lists_children(self, session_id: str) -> bool:
        try:
            return b'"childId"' in self._read_bytes(session_id)
        except OSError:
            return False

    def drop_roster(self, session_id: str) -> None:
        """Drop the rows that list the session's children, so that the host recomputes them from the log."""
        self._update_record(session_id, lambda record: _filter_rows(record, lambda key: key not in _ROSTER_ROWS))

    def drop_projections(self, session_id: str) -> None:
        """Drop every row but the title. After a log is renumbered or cut, the rows describe other events."""
        self._update_record(session_id, lambda record: _filter_rows(record, lambda key: key == _TITLE_ROW))

    def set_cwd(self, session_id: str, cwd: str) -> None:
        """Make the record that of a log with this `cwd`, without the rows that a move outdates."""

        def relocate_record(record: Json) -> Json:
            record = _filter_rows(record, lambda key: key not in LOCATION_ROWS)
            if isinstance(identity := record.get("identity"), dict) and identity.get("cwd", "") != cwd:
                other_fields = {key: value for key, value in identity.items() if key != "cwd"}
                record["identity"] = other_fields | ({"cwd": cwd} if cwd else {})
            return record

        self._update_record(session_id, relocate_record)

    def list_legacy_session_ids(self) -> list[str]:
        document = self._read_legacy_document()
        return list(document["tables"]["sessions"]) if document else []

    def measure_legacy_records(self, session_ids: Collection[str]) -> int:
        """Return the bytes that `delete_legacy_records` would free."""
        return self._measure_saving(self._encode_legacy_without(session_ids))

    def delete_legacy_records(self, session_ids: Collection[str]) -> int:
        """Delete these sessions' records from the single file, and return the bytes that this frees."""
        content = self._encode_legacy_without(session_ids)
        freed_bytes = self._measure_saving(content)
        if content:
            files.write_atomically(self.legacy_path, content)
        return freed_bytes

    def _read_legacy_document(self) -> Json | None:
        try:
            document: Json = json.loads(self.legacy_path.read_bytes())
        except (FileNotFoundError, ValueError, RecursionError):
            return None  # the host ignores an invalid file too
        return document if isinstance(get_value(document, "tables", "sessions"), dict) else None

    def _encode_legacy_without(self, session_ids: Collection[str]) -> bytes | None:
        """Return the single file without these sessions' records, or None if it has none of them."""
        document = self._read_legacy_document()
        if not document or (records := document["tables"]["sessions"]).keys().isdisjoint(session_ids):
            return None
        document["tables"]["sessions"] = {key: record for key, record in records.items() if key not in session_ids}
        # Compact and unescaped, so that the file does not grow. A lone surrogate becomes its JSON escape.
        return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")

    def _measure_saving(self, legacy_content: bytes | None) -> int:
        return max(self.legacy_path.stat().st_size - len(legacy_content), 0) if legacy_content else 0

    def _read_bytes(self, session_id: str) -> bytes:
        try:
            with FileIO(self.get_path(session_id) or "") as file:
                return file.readall()
        except FileNotFoundError:
            return b""

    def _update_record(self, session_id: str, update: Callable[[Json], Json]) -> None:
        """Replace a session's record by the new one that `update` returns, if that differs."""
        document, path = self.read_document(session_id), self.get_path(session_id)
        if document and path and (record := update(document["record"])) != document["record"]:
            files.write_atomically(Path(path), encode_host_document(document | {"record": record}))


def _filter_rows(record: Json, is_kept: Callable[[str], bool]) -> Json:
    return record | {"rows": {key: row for key, row in record["rows"].items() if is_kept(key)}}
