"""Editing lines of a log, and the incremental scan on which that is planned.

Frames that contain an edited line are encoded again, and all others are copied. A scan checks the frames and the
sequence numbers, and parses only the roster records. It is no evidence that a log is valid; `validator.py` gives that.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from dsh_custodian.fs.files import Fingerprint, get_fingerprint
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.frames import LogFile, Span, get_container, open_log
from dsh_custodian.logs.reader import LOG_START, TYPE_PREFIX, LineReader, LineSplitter, LogPosition
from dsh_custodian.logs.roster import ROSTER_TYPES, Record

_FRAME_TEXT_BYTES = 128 << 10  # small frames let a later edit encode little again


MAX_RECORD_COUNT = 1_000_000
_CLOSING_BRACE = ord("}")
_LINE_PREFIX_BYTES = 64  # enough for any of the host's types and a seq
_SKIPPED_PREFIXES = frozenset(TYPE_PREFIX + event_type.encode() for event_type in events.HOST_TYPES - ROSTER_TYPES)


class Edit(NamedTuple):
    line_index: int
    position: LogPosition  # at or before the line
    new_line: bytes  # empty deletes the line


class Shift(NamedTuple):
    """A range of the old log that was encoded again."""

    start: LogPosition
    end: LogPosition
    total_growth: int  # the number of bytes by which this range and the earlier ones have moved the rest of the file


def rewrite_log(
    log: LogFile,
    end: LogPosition,
    edits: Iterable[Edit],
    appended_lines: Sequence[bytes],
    *,
    recover_torn_tail: bool,
    shifts: list[Shift] | None = None,
) -> Iterator[bytes]:
    """Yield the bytes of `log` up to `end` with `edits` applied, then the lines of a torn tail, then `appended_lines`.

    Only the holder of the lease may set `recover_torn_tail`: for anyone else the tail may be an append in progress.
    `shifts` is filled while the result is consumed.
    """
    pending_edits = deque(sorted(edits))
    copied_until = LOG_START
    total_growth = 0
    while pending_edits and pending_edits[0].line_index < end.line_index:
        edit = pending_edits[0]
        range_start, range_end = _find_frames_with_line(log, edit.line_index, max(copied_until, edit.position))
        yield from log.read_raw(Span(copied_until.offset, range_start.offset))
        for chunk in _encode_edited_range(log, range_start, range_end, pending_edits):
            total_growth += len(chunk)
            yield chunk
        total_growth -= range_end.offset - range_start.offset
        if shifts is not None:
            shifts.append(Shift(range_start, range_end, total_growth))
        copied_until = range_end
    yield from log.read_raw(Span(copied_until.offset, end.offset))

    tail = _apply_edits(log.decode_torn_tail(end.offset), end.line_index, pending_edits) if recover_torn_tail else ()
    yield from log.encode(chain(tail, appended_lines))
    if pending_edits:
        raise CorruptLogError("corruption.line-gone", line=pending_edits[0].line_index + 1)


def encode_log(path: str, lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes of a complete log for the container of `path`. The first of `lines` is the header."""
    encode = get_container(path).encode
    remaining_lines = iter(lines)
    yield from encode(islice(remaining_lines, 1))  # the host requires a separate frame for the header
    frame_text = bytearray()
    for line in remaining_lines:
        frame_text += line
        if len(frame_text) >= _FRAME_TEXT_BYTES:
            yield from encode([bytes(frame_text)])
            frame_text.clear()
    if frame_text:
        yield from encode([bytes(frame_text)])


def _find_frames_with_line(log: LogFile, line_index: int, start: LogPosition) -> tuple[LogPosition, LogPosition]:
    """Return the shortest range of frames that contains the line and splits none. The host writes one frame."""
    line_count = start.line_index
    for span in log.iter_spans(start.offset, 0):
        chunk = b""
        for chunk in log.decode(span):
            line_count += chunk.count(b"\n")
        if chunk.endswith(b"\n"):
            if line_count > line_index:
                return start, LogPosition(span.end, line_count)
            start = LogPosition(span.end, line_count)
    raise CorruptLogError("corruption.line-gone", line=line_index + 1)


def _encode_edited_range(
    log: LogFile, start: LogPosition, end: LogPosition, pending_edits: deque[Edit]
) -> Iterator[bytes]:
    lines = _apply_edits(log.decode(Span(start.offset, end.offset)), start.line_index, pending_edits)
    if start.line_index == 0:
        yield from log.encode(islice(lines, 1))  # the host requires a separate frame for the header
    yield from log.encode(lines)


def _apply_edits(chunks: Iterable[bytes], first_line_index: int, pending_edits: deque[Edit]) -> Iterator[bytes]:
    lines = chain.from_iterable(LineSplitter().split(chunks))
    for line_index, line in enumerate(lines, first_line_index):
        if pending_edits and pending_edits[0].line_index == line_index:
            line = pending_edits.popleft().new_line
        if line:
            yield line


class Scan(NamedTuple):
    path: str
    fingerprint: Fingerprint
    records: list[Record]
    end: LogPosition  # of the complete frames
    next_seq: int
    checksum: int = 0  # CRC-32 of the file up to `end`

    def is_same_file(self, log: LogFile) -> bool:
        return (log.status.st_dev, log.status.st_ino) == (self.fingerprint.device, self.fingerprint.inode)

    def is_prefix_of(self, log: LogFile) -> bool:
        """Return whether `log` still starts with the bytes that were scanned."""
        return log.size >= self.end.offset and log.compute_checksum(Span(0, self.end.offset)) == self.checksum


def scan_log(path: str) -> Scan:
    """Scan the format-4 log at `path`."""
    with open_log(path) as log:
        return read_scan(log)


def read_scan(log: LogFile, earlier: Scan | None = None) -> Scan:
    """Scan `log`, or only what follows the complete frames of `earlier`, which must describe its start."""
    if earlier is None and not log.has_separate_header_frame():
        raise CorruptLogError("corruption.header-not-alone")
    previous = earlier or Scan(log.path, get_fingerprint(log.status), [], LOG_START, next_seq=-1)
    records = [record for record in previous.records if record.line_index < previous.end.line_index]
    reader = LineReader(log, previous.end)
    seq = previous.end.line_index - 1  # -1 is the header
    for position, lines in reader:
        for line in lines:
            # A line is skipped only if it is serialised exactly as the host does it. Any other is parsed.
            prefix = line[:_LINE_PREFIX_BYTES].partition(b'","seq":%d,' % seq)[0]
            is_skipped = prefix in _SKIPPED_PREFIXES and line[-2] == _CLOSING_BRACE
            if not is_skipped and seq >= 0:
                event = events.parse_event(line, seq + 1)
                if event["seq"] != seq:
                    raise CorruptLogError("corruption.wrong-seq", line=seq + 2, found=event["seq"], expected=seq)
                if event["type"] in ROSTER_TYPES:
                    records.append(Record(event, line, seq + 1, position))
            seq += 1
        if len(records) > MAX_RECORD_COUNT:
            raise LogLimitError("corruption.too-many-records", limit=MAX_RECORD_COUNT)
    checksum = log.compute_checksum(Span(previous.end.offset, reader.end.offset), previous.checksum)
    return Scan(log.path, get_fingerprint(log.status), records, reader.end, seq, checksum)


def derive_staged_scan(old: Scan, staged_path: str, edits: Sequence[Edit], shifts: Sequence[Shift]) -> Scan:
    """Return the scan of a rewritten log, computed from that of the old one. Each edit must replace one record."""
    new_lines = {edit.line_index: edit.new_line for edit in edits}
    records = []
    for record in old.records:
        position = _shift_position(record.position, shifts)
        if new_line := new_lines.get(record.line_index):
            records.append(Record(events.parse_event(new_line), new_line, record.line_index, position))
        else:
            records.append(record._replace(position=position))
    end = _shift_position(old.end, shifts)
    with open_log(staged_path) as log:
        checksum = log.compute_checksum(Span(0, end.offset))
        return Scan(old.path, get_fingerprint(log.status), records, end, old.next_seq, checksum)


def _shift_position(position: LogPosition, shifts: Sequence[Shift]) -> LogPosition:
    """Map a position in the old log to the new one. A position inside a rewritten range maps to its start."""
    passed_count = bisect_right(shifts, position.offset, key=lambda shift: shift.end.offset)
    if passed_count < len(shifts):
        position = min(position, shifts[passed_count].start)
    growth = shifts[passed_count - 1].total_growth if passed_count else 0
    return LogPosition(position.offset + growth, position.line_index)
