"""Line sources: a stored log, logs derived from another by editing its rows, and their encoding as a file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from tempfile import SpooledTemporaryFile

from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.frames import SPAN_BYTES, LogFile, open_log
from dsh_custodian.logs.reader import LOG_START, LineReader, LogPosition
from dsh_custodian.logs.rewrite import Edit, encode_log, rewrite_log
from dsh_custodian.logs.rows import LineSource
from dsh_custodian.logs.summary import LogSummary, SummaryReader

# Spans of this length are decoded on one thread. That takes less CPU, and validation has a process on each core.
_SPAN_BYTES = 256 << 10


_SPOOL_MEMORY_BYTES = 1 << 20  # a longer log waits in a temporary file


@dataclass(frozen=True)
class StoredLog:
    """The lines of a log exactly as the host reads them."""

    path: str

    def iter_lines(self) -> Iterator[bytes]:
        with self._open() as log:
            for _, lines in LineReader(log, span_bytes=_SPAN_BYTES):
                yield from lines

    def iter_summarized_lines(self, receive_summary: Callable[[LogSummary], None]) -> Iterator[bytes]:
        """Yield the same lines. If they are read to the end, pass their summary to `receive_summary`."""
        with self._open() as log:
            summarizer = SummaryReader(log, span_bytes=_SPAN_BYTES)
            for lines in summarizer.read_batches():
                yield from lines
        if summarizer.reader.error:
            raise summarizer.reader.error
        receive_summary(summarizer.summary)

    @contextmanager
    def _open(self) -> Iterator[LogFile]:
        with open_log(self.path) as log:
            if not log.has_separate_header_frame():
                raise CorruptLogError("corruption.header-not-alone")
            yield log


@dataclass(frozen=True)
class EditedLog:
    """`source` with some lines replaced, and `appended_lines` after its last."""

    source: LineSource
    replaced_lines: Mapping[int, bytes] = field(default_factory=dict)  # by line index; the header is line 0
    appended_lines: Sequence[bytes] = ()

    def iter_lines(self) -> Iterator[bytes]:
        lines = (self.replaced_lines.get(index, line) for index, line in enumerate(self.source.iter_lines()))
        return chain(lines, self.appended_lines)


@dataclass(frozen=True)
class TruncatedLog:
    """The header of `source`, and its first `row_count` rows."""

    source: LineSource
    row_count: int

    def iter_lines(self) -> Iterator[bytes]:
        return islice(self.source.iter_lines(), self.row_count + 1)


class LogEncoder:
    """Holds one encoded log. A change is planned twice and then written, and computing a repair costs a whole pass."""

    def __init__(self) -> None:
        self._spool = SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self._source: LineSource | None = None

    def __enter__(self) -> "LogEncoder":
        return self

    def __exit__(self, *error: object) -> None:
        self._spool.close()

    def encode_log(self, path: Path, source: LineSource) -> Callable[[], Iterator[bytes]]:
        """Return a function that yields `source` in the container of `path`. It is valid until the next call."""

        def iter_content() -> Iterator[bytes]:
            if source is not self._source:
                self._source = None
                self._spool.seek(0)
                self._spool.truncate()
                for chunk in _iter_file_bytes(path, source):
                    self._spool.write(chunk)
                self._source = source
            self._spool.seek(0)
            while chunk := self._spool.read(_SPOOL_MEMORY_BYTES):
                yield chunk

        return iter_content


def _iter_file_bytes(path: Path, source: LineSource) -> Iterator[bytes]:
    """Yield `source` in the container of `path`. If it only edits that file, the unchanged frames are copied."""
    if isinstance(source, EditedLog) and source.source == StoredLog(str(path)):
        with open_log(str(path)) as log:
            if max((span.end for span in log.iter_spans(0, SPAN_BYTES)), default=0) == log.size:  # no torn tail
                edits = [Edit(index, LOG_START, line) for index, line in source.replaced_lines.items()]
                end = LogPosition(log.size, max(source.replaced_lines, default=0) + 1)
                yield from rewrite_log(log, end, edits, source.appended_lines, recover_torn_tail=False)
                return
    yield from encode_log(str(path), source.iter_lines())
