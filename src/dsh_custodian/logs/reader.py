"""Reading a log of any format as a stream of lines, in bounded memory. A line is bytes and ends with its newline."""

import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.events import Json
from dsh_custodian.logs.frames import SPAN_BYTES, LogFile, open_log

MAX_LINE_BYTES = 64 << 20
# The host writes `type` as the first key, so the type of its lines is known without parsing them.
TYPE_PREFIX = b'{"type":"'
_TYPE_OFFSET = len(TYPE_PREFIX)
_MAX_BLANK_LINES = 250_000  # a few KB of a compressed log can expand to billions
_MAX_REPEATED_LINES = 250_000  # likewise


class LogPosition(NamedTuple):
    """A file offset at which both a span and a line begin, so that reading can start there. The header is line 0."""

    offset: int
    line_index: int


LOG_START = LogPosition(0, 0)


class LineSplitter:
    """Splits a sequence of chunks into lines. `pending` holds the incomplete last line."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def split(self, chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
        """Yield, for each chunk, the lines that it completes."""
        for chunk in chunks:
            lines = io.BytesIO(chunk).readlines()  # three times as fast as bytes.split
            ends_inside_line = bool(lines) and not chunk.endswith(b"\n")
            remainder = lines.pop() if ends_inside_line else b""
            if lines and self.pending:
                lines[0] = b"".join((self.pending, lines[0]))
                self.pending.clear()
            self.pending += remainder
            if len(self.pending) > MAX_LINE_BYTES or (lines and len(lines[0]) > MAX_LINE_BYTES):
                raise LogLimitError("corruption.long-line", megabytes=MAX_LINE_BYTES >> 20)
            yield lines


class LineReader:
    """Iterates over the lines that the host would read from `start`, in batches.

    Each batch comes with a position at or before its first line. After the iteration, `end` is the end of the complete
    spans; any lines beyond it were recovered from a torn tail.
    """

    def __init__(self, log: LogFile, start: LogPosition = LOG_START, span_bytes: int = SPAN_BYTES) -> None:
        self.end = start
        self._log = log
        self._span_bytes = span_bytes

    def __iter__(self) -> Iterator[tuple[LogPosition, list[bytes]]]:
        splitter = LineSplitter()
        line_index = self.end.line_index
        for span, chunks in self._log.decode_spans(self._log.iter_spans(self.end.offset, self._span_bytes)):
            for lines in splitter.split(chunks):
                line_index += len(lines)
                yield self.end, lines
            if not splitter.pending:
                self.end = LogPosition(span.end, line_index)
        if splitter.pending:
            raise CorruptLogError("corruption.cut-line")
        for lines in splitter.split(self._log.decode_torn_tail(self.end.offset)):
            yield self.end, lines


def read_lines(path: str) -> Iterator[bytes]:
    """Yield every line of the log at `path`, starting with the header."""
    with open_log(path) as log:
        for _, lines in LineReader(log):
            yield from lines


def read_recoverable_lines(log: LogFile) -> Iterator[list[bytes]]:
    """Yield, in batches, all lines that can be recovered from a corrupt log. Some may be incomplete or repeated."""
    splitter = LineSplitter()
    yield from splitter.split(log.decode_best_effort())
    yield [bytes(splitter.pending)]


class LineCounter:
    """Counts the lines of a pass that parses few of them, and ends it if the log expands without bound."""

    def __init__(self) -> None:
        self.line_count = 0
        self._blank_line_count = 0

    def add_lines(self, lines: list[bytes]) -> None:
        self.line_count += len(lines)
        self._blank_line_count += sum(map(bytes.isspace, lines))
        _check_limits(self.line_count, self._blank_line_count, lines[-1] if lines else b"")


def _check_limits(line_count: int, blank_line_count: int, last_line: bytes) -> None:
    """Raise `LogLimitError` for too many blank lines, or far more events than the `seq` on `last_line` allows."""
    if blank_line_count > _MAX_BLANK_LINES:
        raise LogLimitError("doctor.too-many-blank-lines", limit=_MAX_BLANK_LINES)
    event_count = line_count - blank_line_count
    if event_count > _MAX_REPEATED_LINES:
        seq = events.parse_leniently(last_line).get("seq")
        if isinstance(seq, int) and event_count - seq > _MAX_REPEATED_LINES:
            raise LogLimitError("doctor.too-many-repeats", limit=_MAX_REPEATED_LINES)


class LenientReader:
    """Selects events from a log of any format, as far as it can be read, and validates nothing.

    Use it to describe a session. A change to a log is planned from `scan_log`, which checks the structure.
    """

    def __init__(self, source: str | LogFile, start: LogPosition = LOG_START, span_bytes: int = SPAN_BYTES) -> None:
        """Read the log at a path, or an open log. For an open log an I/O error is raised, and not stored in `error`."""
        self.error: CorruptLogError | CustodianError | None = None  # why reading stopped early
        self.line_count = start.line_index
        self.last_line = b""
        self.end: LogPosition | None = None  # where to resume after an append; None unless the whole file was read
        self._source = source
        self._start = start
        self._span_bytes = span_bytes
        self._blank_line_count = 0

    def read_batches(self) -> Iterator[list[bytes]]:
        """Yield the lines in batches, which the caller passes to `filter_lines`."""
        try:
            with open_log(self._source) if isinstance(self._source, str) else nullcontext(self._source) as log:
                line_reader = LineReader(log, self._start, self._span_bytes)
                for _, lines in line_reader:
                    self.line_count += len(lines)
                    self.last_line = lines[-1] if lines else self.last_line
                    yield lines
                    _check_limits(self.line_count, self._blank_line_count, self.last_line)
                self.end = line_reader.end if line_reader.end.offset == log.size else None
        except CorruptLogError as error:
            self.error = error
        except OSError as error:
            if not isinstance(self._source, str):
                raise
            self.error = convert_error(error)

    def filter_lines(self, lines: list[bytes], event_types: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the type and the unparsed line of each of `lines` whose type is in `event_types`."""
        types_by_prefix = {TYPE_PREFIX + event_type.encode(): event_type for event_type in event_types}
        for line in lines:
            event_type = types_by_prefix.get(line[: line.find(b'"', _TYPE_OFFSET)])
            if event_type is None and not line.startswith(TYPE_PREFIX):
                event_type = self._parse_type(line)
            if event_type and event_type in event_types:
                yield event_type, line

    def select_lines(self, event_types: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the type and the unparsed line of each event whose type is in `event_types`."""
        for lines in self.read_batches():
            yield from self.filter_lines(lines, event_types)

    def select_events(self, event_types: Collection[str]) -> Iterator[Json]:
        for _, line in self.select_lines(event_types):
            if event := events.parse_leniently(line):
                yield event

    def _parse_type(self, line: bytes) -> str:
        """Return the type of a line that another tool has serialised, or "" if the line is not an event."""
        if not line.isspace():
            return events.get_string(events.parse_leniently(line), "type")
        self._blank_line_count += 1
        return ""
