"""The rows of a log in any format: their lines, the `seq` numbers that they occupy and cite, and renumbering them.

A row that no repair changes keeps its bytes.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import msgspec

from dsh_custodian.logs import events
from dsh_custodian.logs.events import Json

SeqMapping = Callable[[int], int]

# Formats 0 and 1 pack consecutive deltas into one row, which occupies one `seq` for each member of this field.
PACKED = {"text-chunks": "texts", "reasoning-chunks": "texts", "tool-call-chunks": "args"}
CHUNK = "assistant/chunk"
DELIVERY = "session-log-deepseek/delivery-accepted"

_RANGE_ENDS = ("start", "end", "startSeq", "endSeq")
_MAX_RANGE_LENGTH = 10_000_000  # bounds the memory that a corrupt range can take
FORKED_RESULT_PREFIX = "forked-tool-result-"

# The fields of `data` that name earlier events.
_CITING_FIELDS = {
    "command/done": ("sourceEventSeq",),
    "compaction/prune": ("shadowedRange", "shadowedSeqs"),
    "compaction/summary": ("shadowedRange", "shadowedSeqs"),
    "developer/message": ("headerSeq",),
    "image/offload": ("targets",),
    "session/title": ("messageSeqs",),
    "session/title-llm-request": ("messageSeqs",),
    DELIVERY: ("throughSeq",),
}


class LineSource(Protocol):
    """The text of a log, stored or computed. It is read again for each pass, so memory use does not grow with it."""

    def iter_lines(self) -> Iterator[bytes]:
        """Yield the header line, and then the line of each row."""


class StoredRow(dict[str, Any]):
    """A row as it was read. A repair never mutates one: it returns a new, plain `dict`."""

    __slots__ = ("line", "may_have_lone_surrogate")
    line: bytes
    may_have_lone_surrogate: bool


_decode_object = msgspec.json.Decoder(dict).decode


def parse_row(line: bytes, line_number: int) -> Json:
    """Return the row on `line`. Unlike an event, a packed row of format 0 or 1 has `seq0` instead of `seq`."""
    try:
        row: Json = events.parse_json(line)
        is_row = type(row["type"]) is str and type(get_seq_span(row)[0]) is int
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        is_row = False
    return row if is_row else events.parse_event(line, line_number)  # which raises an error that names the cause


def parse_stored_row(line: bytes, line_number: int) -> StoredRow:
    """Like `parse_row`, but faster for an ordinary event. msgspec rejects a line with a lone surrogate."""
    try:
        row = StoredRow(_decode_object(line))
        is_ordinary = type(row["type"]) is str and type(row["seq"]) is int and "seq0" not in row
    except (ValueError, KeyError, RecursionError):
        is_ordinary = False
    if not is_ordinary:
        row = StoredRow(parse_row(line, line_number))
    row.line, row.may_have_lone_surrogate = line, not is_ordinary
    return row


def encode_row(row: Json) -> bytes:
    """Return the line of `row`, which is the stored one unless `row` has been changed."""
    return row.line if isinstance(row, StoredRow) else events.encode_event(row)


def encode_lines(row: Json) -> tuple[bytes, ...]:
    """Return the line of `row`, or the lines of a chunk run with its current `seq`, turn and step."""
    if isinstance(row, StoredRow):
        return (row.line,)
    if not is_chunk_run(row):
        return (events.encode_event(row),)
    lines: tuple[bytes, ...] = row["lines"]
    position = {"turn": row["data"]["turn"], "step": row["data"]["step"]}
    if row["stored"] == (row["seq0"], *position.values()):
        return lines
    shift = row["seq0"] - row["stored"][0]
    return tuple(_encode_moved_chunk(parse_row(line, 0), shift, position) for line in lines)


def _encode_moved_chunk(chunk: Json, shift: int, position: Json) -> bytes:
    seq_key = "seq" if "seq" in chunk else "seq0"
    return events.encode_event(chunk | {seq_key: chunk[seq_key] + shift, "data": chunk["data"] | position})


def get_seq_span(row: Json) -> tuple[int, int]:
    """Return the first `seq` of `row` and how many it occupies. Raise KeyError or TypeError for a malformed row."""
    if "seq0" in row:
        if is_chunk_run(row):
            return row["seq0"], row["count"]
        if field := PACKED.get(row["type"]):
            return row["seq0"], len(row["data"][field])
    return row["seq"], 1


def get_end_seq(row: Json) -> int:
    """Return the `seq` that the row after `row` must have."""
    first_seq, count = get_seq_span(row)
    return first_seq + count


def is_chunk_run(row: Json) -> bool:
    """Return whether `row` stands for several chunk rows. Decoded JSON cannot contain the tuple that marks it."""
    return type(row.get("lines")) is tuple


def expand_ranges(sources: list[Any]) -> list[Any]:
    """Return the members of `sourceEventSeqs`, with each `[first, last]` range expanded."""
    members: list[Any] = []
    for source in sources:
        if _is_range(source):
            members.extend(range(source[0], source[1] + 1))
        else:
            members.append(source)
    return members


def get_replaced_range(row: Json) -> tuple[int, int]:
    """Return the `seq` of the first and of the last message that `row` replaces."""
    operation = row["surfaceOp"]
    if "startSeq" in operation:
        return operation["startSeq"], operation["endSeq"]
    return operation["start"], operation["end"]


def make_replace_operation(first_seq: int, last_seq: int, version: int) -> Json:
    """Return the `surfaceOp` of a message that replaces the messages from `first_seq` to `last_seq`."""
    if version >= 3:
        return {"op": "replace", "startSeq": first_seq, "endSeq": last_seq}
    return {"op": "replace", "start": first_seq, "end": last_seq}


def list_references(row: Json, version: int) -> list[int]:
    """Return the `seq` of every event that `row` refers to."""
    found: list[int] = []

    def record_seq(seq: int) -> int:
        found.append(seq)
        return seq

    _map_references(row, record_seq, version)
    return found


def renumber(row: Json, mapping: SeqMapping, version: int) -> Json:
    """Return `row` with its own `seq` and its references mapped, or `row` itself if none of them changes."""
    own = "seq" if "seq" in row else "seq0"
    renumbered = _map_references(row, mapping, version) | {own: mapping(row[own])}
    if row["type"] == "tool/result":
        renumbered = _map_forked_id(renumbered, mapping)
    return row if renumbered == row else renumbered


def _map_references(row: Json, mapping: SeqMapping, version: int) -> Json:
    mapped = dict(row)
    sources = row.get("sourceEventSeqs")
    if isinstance(sources, list):
        before = expand_ranges(sources)
        after = _map_value(before, mapping)
        if after != before:
            mapped["sourceEventSeqs"] = after
    if "surfaceOp" in row:
        mapped["surfaceOp"] = _map_value(row["surfaceOp"], mapping)

    data = row.get("data")
    if not isinstance(data, dict):
        return mapped
    if row["type"] == DELIVERY and data.get("sessionFormatVersion", 0) != version:
        return mapped  # it counts in the numbers of an earlier generation of the log
    for field in _CITING_FIELDS.get(row["type"], ()):
        if field in data:
            data = data | {field: _map_value(data[field], mapping)}
    mapped["data"] = data
    return mapped


def _map_value(value: Any, mapping: SeqMapping) -> Any:
    """Map a reference, which is a number, a range, a target with a `seq`, or a list of these."""
    if type(value) is int:
        return mapping(value)
    if isinstance(value, list):
        return [_map_value(member, mapping) for member in value]
    if isinstance(value, dict):
        return value | {key: _map_value(value[key], mapping) for key in (*_RANGE_ENDS, "seq") if key in value}
    return value


def _map_forked_id(row: Json, mapping: SeqMapping) -> Json:
    """Map the `seq` that ends the message id of a fork's synthetic result for an unstarted call."""
    try:
        message = row["data"]["message"]
        stem, _, number = message["id"].rpartition("-")
    except (KeyError, TypeError, AttributeError):
        return row
    if not (stem.startswith(FORKED_RESULT_PREFIX) and number.isdecimal()):
        return row
    message = message | {"id": f"{stem}-{mapping(int(number))}"}
    return row | {"data": row["data"] | {"message": message}}


def _is_range(source: Any) -> bool:
    if not (isinstance(source, list) and len(source) == 2):
        return False
    first, last = source
    return type(first) is int and type(last) is int and 0 <= last - first < _MAX_RANGE_LENGTH
