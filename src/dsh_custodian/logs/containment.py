"""Whether a log contains everything that a backup or an older generation of it contains.

The events of the original must occur in the replacement in the same order. In the same format, two events match if
they are equal apart from their sequence numbers. An upgrade also restructures events, so across formats they match if
they have the same type and time, and the replacement has every value of the original.
"""

from collections.abc import Callable, Iterator
from typing import Any

from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import CATALOG, CURRENT_FORMAT, LEGACY_RETIRED, MEMBER, RETIRED, Json
from dsh_custodian.logs.reader import read_lines
from dsh_custodian.logs.rows import PACKED, parse_row, renumber
from dsh_custodian.logs.rules import legacy

_CHUNK = "assistant/chunk"
_FIRST_FORMAT_WITH_STREAMS = 2
# An upgrade renames the values of these keys. They classify a message or a block, and are not its content.
_TAG_KEYS = frozenset({"type", "kind", "role", "plugin", "blockType"})
_RENAMED_TYPES = {"tool/code-dispatch": "tool/ptc-dispatch", "tool/code-dispatch-start": "tool/ptc-dispatch-start"}


def contains_all_events(replacement_path: str, original_path: str) -> bool:
    """Return whether the log at `replacement_path` contains every event of the log at `original_path`.

    The result is False whenever that cannot be shown, for example if either file is unreadable or corrupt. A catalog
    or member record matches its tombstone. This does not validate the replacement: see `validate_log`.
    """
    try:
        replacement, original = _Log(replacement_path), _Log(original_path)
        if (
            replacement.session_id != original.session_id
            or not original.version <= replacement.version <= CURRENT_FORMAT
        ):
            return False
        if replacement.version == original.version:
            return _is_subsequence(original.iter_rows(), replacement.iter_rows(), _is_same_event)
        if not _is_subsequence(original.iter_upgradable_rows(), replacement.iter_upgradable_rows(), _is_upgraded_event):
            return False
        if original.version >= _FIRST_FORMAT_WITH_STREAMS:
            return True
        return _is_subsequence(original.iter_stream_items(), replacement.iter_stream_items(), _has_all_values)
    except (CorruptLogError, OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return False


class _Log:
    """One of the two logs. Each iterator reads the file again, so memory use does not depend on its size."""

    def __init__(self, path: str) -> None:
        self._path = path
        header = events.parse_json(next(read_lines(path), b""))
        self.session_id: str = header["id"]
        self.version: int = header["version"]

    def iter_rows(self) -> Iterator[Json]:
        lines = read_lines(self._path)
        next(lines)
        return (parse_row(line, number) for number, line in enumerate(lines, 1) if not line.isspace())

    def iter_upgradable_rows(self) -> Iterator[Json]:
        """Yield the events that an upgrade keeps as events, with a system prompt as the event that it becomes."""
        system_prompt = ""
        for stored_row in self.iter_rows():
            row = legacy.normalize_row(stored_row, self.session_id) if self.version == 0 else stored_row
            match row:
                case {"type": event_type} if event_type == _CHUNK or event_type in PACKED:
                    continue
                case {"type": "request/header", "data": {"header": {"system": prompt, **header}}}:
                    if prompt and prompt != system_prompt:
                        yield {"type": "system/message", "seq": 0, "time": row["time"], "data": [prompt]}
                    system_prompt = prompt
                    row = row | {"data": row["data"] | {"header": header}}
                case {"type": "agent-preset/selected", "data": {"agentPreset": "code"}}:
                    row = row | {"data": {"agentPreset": "ptc"}}
            yield row

    def iter_stream_items(self) -> Iterator[object]:
        """Yield the streamed deltas and blocks. For an interrupted answer they are the only copy of its text."""
        for row in self.iter_rows():
            if row["type"] in ("assistant/message", "assistant/attempt"):
                records = row["data"].get("stream", [])
            elif row["type"] == _CHUNK or row["type"] in PACKED:
                records = [row["data"]]
            else:
                continue
            for record in records:
                match record:
                    case {"chunk": {"text": delta} | {"argumentsDelta": delta} | {"block": delta}}:
                        yield delta
                    case {"texts": deltas} | {"args": deltas}:
                        yield from deltas


def _is_subsequence[Item](
    items: Iterator[Item], candidates: Iterator[Item], match: Callable[[Item, Item], bool]
) -> bool:
    """Return whether each of `items` matches one of `candidates`, in order."""
    if not all(any(match(item, candidate) for candidate in candidates) for item in items):
        return False
    for _ in candidates:
        pass  # a frame's checksum is verified only at its end
    return True


def _is_same_event(original: Json, candidate: Json) -> bool:
    if original == candidate or _is_same_roster_record(original, candidate):
        return True
    return original["type"] == candidate["type"] and _clear_seqs(original) == _clear_seqs(candidate)


def _is_upgraded_event(original: Json, candidate: Json) -> bool:
    if original.get("time") != candidate.get("time"):
        return False
    if _is_same_roster_record(original, candidate):
        return True
    event_type = original["type"]
    if candidate["type"] not in (event_type, _RENAMED_TYPES.get(event_type), f"plugin:{event_type}"):
        return False
    return _has_all_values(_clear_seqs(original)["data"], _clear_seqs(candidate)["data"])


def _is_same_roster_record(original: Json, candidate: Json) -> bool:
    """Return whether one row is a tombstone, and the other is the record that it replaces or a tombstone of that."""
    if not {original["type"], candidate["type"]} & {RETIRED, LEGACY_RETIRED}:
        return False
    identity = _get_roster_identity(original)
    return identity is not None and identity == _get_roster_identity(candidate)


def _get_roster_identity(row: Json) -> tuple[object, object, object] | None:
    """Return the type, child id and time of a catalog or member record, or of the one behind a tombstone."""
    data = row.get("data")
    if not isinstance(data, dict):
        return None
    if row["type"] == CATALOG:
        return CATALOG, data["childId"], row["time"]
    if row["type"] == MEMBER:
        return MEMBER, data["member"]["id"], row["time"]
    if row["type"] in (RETIRED, LEGACY_RETIRED):
        return data["originalType"], data.get("childId") or data.get("subagentId") or data["memberId"], row["time"]
    return None


def _clear_seqs(row: Json) -> Json:
    """Return `row` with its own `seq` and every reference to another event set to 0."""
    row = renumber(row, lambda seq: 0, CURRENT_FORMAT)
    return {key: value for key, value in row.items() if key != "sourceEventSeqs"}


def _has_all_values(original: object, candidate: object) -> bool:
    return set(_iter_values(original)) <= set(_iter_values(candidate))


def _iter_values(value: Any) -> Iterator[object]:
    """Yield the strings, numbers and booleans in a JSON value, apart from type tags."""
    if isinstance(value, dict):
        for key, member in value.items():
            if not (key in _TAG_KEYS and isinstance(member, str)):
                yield from _iter_values(member)
    elif isinstance(value, list):
        for member in value:
            yield from _iter_values(member)
    elif value is not None:
        yield value
