"""The values in a log that say where its session works, and a copy of the log with other values.

They are the `cwd` of the header, each later change of directory, and from host 0.4 the id of an environment, whose
directories the sandbox lets the session write to. Every format keeps them under the same keys.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from dsh_custodian.errors import CustodianError
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import ENVIRONMENT_CHANGE, LOCATION_CHANGES
from dsh_custodian.logs.frames import get_container, open_log
from dsh_custodian.logs.header import read_header
from dsh_custodian.logs.reader import LOG_START, LenientReader, LineReader, LogPosition
from dsh_custodian.logs.rewrite import Edit, Shift, rewrite_log

LocationKind = Literal["header", "directory", "environment"]


class Location(NamedTuple):
    kind: LocationKind
    value: str  # empty for a header without a `cwd`
    line: bytes
    line_index: int
    position: LogPosition  # at or before the line


class LocationScan(NamedTuple):
    locations: list[Location]  # in the order of the log, so the header's is first
    error: CorruptLogError | CustodianError | None  # why the log could not be read to its end


def scan_locations(path: str, change_count: int | None = None) -> LocationScan:
    """Return the locations in the log at `path`, as far as it can be read. Raises if its header cannot.

    Reading stops after `change_count` events, which must come from a complete summary of the log.
    """
    cwd = read_header(path).cwd
    with open(path, "rb") as file:
        header_line = get_container(path).read_prefix(file).partition(b"\n")[0]
    reader = LenientReader(path)
    lines = [line for _, line in islice(reader.select_lines(LOCATION_CHANGES), change_count)]
    locations = [Location("header", cwd, header_line, 0, LOG_START)]
    for line, line_index, position in _find_lines(path, lines):
        event = events.parse_leniently(line)
        kind: LocationKind = "environment" if event.get("type") == ENVIRONMENT_CHANGE else "directory"
        if value := events.get_string(event, "data", _get_key(kind)):
            locations.append(Location(kind, value, line, line_index, position))
    return LocationScan(locations, reader.error)


def make_edit(location: Location, value: str) -> Edit:
    """Return the edit that gives `location` another value. An empty one removes the `cwd` of a header."""
    row = events.parse_json(location.line)
    fields = row if location.kind == "header" else row["data"]
    fields[_get_key(location.kind)] = value
    if not value:
        del fields[_get_key(location.kind)]
    return Edit(location.line_index, location.position, events.encode_event(row))


def iter_edited_log(path: str, edits: Sequence[Edit], shifts: list[Shift] | None = None) -> Iterator[bytes]:
    """Yield the file at `path` with `edits`. A frame without an edit keeps its bytes, even if corrupt or torn."""
    with open_log(path) as log:
        end = LogPosition(log.size, max(edit.line_index for edit in edits) + 1)
        yield from rewrite_log(log, end, edits, [], recover_torn_tail=False, shifts=shifts)


def _get_key(kind: LocationKind) -> str:
    return "id" if kind == "environment" else "cwd"


def _find_lines(path: str, expected_lines: list[bytes]) -> Iterator[tuple[bytes, int, LogPosition]]:
    """Yield each of `expected_lines`, which the log has in this order, with its index and a position before it."""
    remaining_lines = expected_lines[::-1]
    line_count = 0
    with open_log(path) as log:
        for position, lines in LineReader(log) if remaining_lines else ():
            for line_index, line in enumerate(lines, line_count):
                if line == remaining_lines[-1]:
                    yield remaining_lines.pop(), line_index, position
                    if not remaining_lines:
                        return
            line_count += len(lines)
