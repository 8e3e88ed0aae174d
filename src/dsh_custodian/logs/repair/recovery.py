"""Recovering the sequence of events from a log with corrupt frames, blank lines, duplicates or several writers."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import zstandard

from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.events import Json
from dsh_custodian.logs.frames import CHECKSUM_BYTES, SPAN_BYTES, CompressedLogFile, LogFile, Span, open_log
from dsh_custodian.logs.reader import LineSplitter
from dsh_custodian.logs.repair.writers import Branch, BranchJoiner, SequenceIndex, find_branches
from dsh_custodian.logs.roster import ROSTER_TYPES
from dsh_custodian.logs.rows import encode_row, get_end_seq, parse_row, parse_stored_row
from dsh_custodian.logs.rows import get_seq_span as get_seq_span
from dsh_custodian.messages import Message

_READ_BYTES = 1 << 20
MAX_PATCH_BYTES = 32 << 20  # lines taken from a backup are held in memory

# A few KB of a compressed log can expand to billions of either.
MAX_BLANK_LINES = 250_000
MAX_OVERLAPPING_ROWS = 250_000


class Hole(NamedTuple):
    """A range of the file that cannot be decoded."""

    span: Span
    first_line: int  # the number of the first line that it held
    corruption: CorruptLogError


class Container:
    """A log as a series of intact spans and holes. A hole is patched from a backup that has the same events."""

    def __init__(self, path: str, backups: Iterable[str] = ()) -> None:
        self.path = path
        self.trailing_zero_count = 0  # bytes that a crash left unwritten
        self.patches: dict[Hole, list[bytes]] = {}
        self._parts: list[Span | Hole] = []
        self._tail = Span(0, 0)  # a torn last frame, which is normal after a crash
        with open_log(path) as log:
            self._scan_frames(log)
        holes = [part for part in self._parts if isinstance(part, Hole)]
        if holes:
            self._patch_holes(holes, list(backups))

    def iter_lines(self) -> Iterator[bytes]:
        """Yield every line up to the first hole without a patch, and raise `CorruptLogError` there."""
        splitter = LineSplitter()
        with open_log(self.path) as log:
            for part in self._parts:
                if not isinstance(part, Hole):
                    yield from chain.from_iterable(splitter.split(log.decode(part)))
                elif part in self.patches:
                    splitter = LineSplitter()
                    yield from self.patches[part]
                else:
                    raise part.corruption
            if splitter.pending:
                yield bytes(splitter.pending)
            log.size = self._tail.end
            yield from chain.from_iterable(LineSplitter().split(log.decode_torn_tail(self._tail.start)))

    def iter_readable_lines(self) -> Iterator[bytes]:
        """Yield the lines of every intact frame and every patch. A line next to an open hole may be a fragment."""
        splitter = LineSplitter()
        with open_log(self.path) as log:
            for part in self._parts:
                if isinstance(part, Hole):
                    splitter = LineSplitter()
                    yield from self.patches.get(part, ())
                else:
                    yield from chain.from_iterable(splitter.split(log.decode(part)))
            if splitter.pending:
                yield bytes(splitter.pending) + b"\n"
            log.size = self._tail.end
            yield from chain.from_iterable(LineSplitter().split(log.decode_torn_tail(self._tail.start)))

    def ends_in_open_hole(self) -> bool:
        """Return whether no intact frame follows the last hole, so that nothing shows how much it held."""
        parts = [part for part in self._parts if isinstance(part, Hole) or part.end > part.start]
        return bool(parts) and isinstance(parts[-1], Hole) and parts[-1] not in self.patches

    def _scan_frames(self, log: LogFile) -> None:
        start = lines = 0
        while True:
            end, count, corruption = _scan_intact_frames(log, start)
            self._parts.append(Span(start, end))
            lines += count
            self._tail = Span(end, log.size)
            corruption = corruption or _check_tail(log, end)
            if not corruption:
                return
            assert isinstance(log, CompressedLogFile)  # plain text always decodes
            resume = log.find_valid_frame(end + 1)
            if resume == log.size and self._ends_in_zeros(log, end):
                return
            self._parts.append(
                Hole(Span(end, resume), lines, CorruptLogError("doctor.corrupt", detail=corruption.text))
            )
            start = resume

    def _ends_in_zeros(self, log: LogFile, start: int) -> bool:
        """Return whether the file holds only zeros from `start` on, possibly after the beginning of a frame."""
        written = max(start, _measure_without_zeros(log))
        # A whole frame can end in a zero byte or two by chance. Its failed checksum is then the real cause.
        if written > start and log.size - written < CHECKSUM_BYTES:
            return False
        with open_log(self.path) as shortened:
            shortened.size = written
            if any(shortened.iter_spans(start, 0)) or _check_tail(shortened, start):
                return False
        self.trailing_zero_count = log.size - written
        self._tail = Span(start, written)
        return True

    def _patch_holes(self, holes: list[Hole], backups: list[str]) -> None:
        patched_lines = 0
        with open_log(self.path) as log:
            for hole in holes:
                first_line = hole.first_line + patched_lines
                patches = (self._read_patch(backup, log, hole, first_line) for backup in backups)
                patch = next(filter(None, patches), None)
                if not patch:
                    return
                self.patches[hole] = patch
                patched_lines += len(patch)

    def _read_patch(self, backup: str, log: LogFile, hole: Hole, first_line: int) -> list[bytes]:
        """Return the lines that `hole` held, or none unless `backup` can be shown to have them."""
        try:
            after = _read_first_line(log, hole.span.end)
            patch, following = _read_lines_between(backup, first_line, after)
        except (CorruptLogError, OSError):
            return []
        text = b"".join(patch)
        if log.read(hole.span.end - CHECKSUM_BYTES, CHECKSUM_BYTES) == _compute_checksum(text):
            return patch
        if _starts_with(_decode_unchecked(log, hole.span), text) and not after:
            return patch if _count_bytes(_decode_unchecked(log, hole.span)) == len(text) else []
        if after and following == after:
            # Only a removal or a restore changes an event in its place, and those change only records of agents.
            event_types = {parse_row(line, 0)["type"] for line in patch[first_line == 0 :]}
            if event_types.isdisjoint(ROSTER_TYPES) or _starts_with(_decode_unchecked(log, hole.span), text):
                return patch
        return []


def _scan_intact_frames(log: LogFile, start: int) -> tuple[int, int, CorruptLogError | None]:
    """Return where the intact frames from `start` end, how many lines they hold, and the error in the next."""
    # Many frames at once are much faster to decode. Only a run that fails is decoded frame by frame.
    end_of_runs, lines_in_runs, _ = _scan_intact_spans(log, log.iter_spans(start, SPAN_BYTES), start)
    end, lines, corruption = _scan_intact_spans(log, log.iter_spans(end_of_runs, 0), end_of_runs)
    return end, lines_in_runs + lines, corruption


def _scan_intact_spans(log: LogFile, spans: Iterable[Span], start: int) -> tuple[int, int, CorruptLogError | None]:
    end, lines = start, 0
    for span in spans:
        try:
            lines += sum(chunk.count(b"\n") for chunk in log.decode(span))
        except CorruptLogError as corruption:
            return end, lines, corruption
        end = span.end
    return end, lines, None


def _check_tail(log: LogFile, start: int) -> CorruptLogError | None:
    try:
        _count_bytes(log.decode_torn_tail(start))
    except CorruptLogError as corruption:
        return corruption
    return None


def _measure_without_zeros(log: LogFile) -> int:
    end = log.size
    while end:
        start = max(0, end - _READ_BYTES)
        if written := len(log.read(start, end - start).rstrip(b"\0")):
            return start + written
        end = start
    return 0


def _read_first_line(log: LogFile, start: int) -> bytes:
    for frame in log.iter_spans(start, 0):
        return next(chain.from_iterable(LineSplitter().split(log.decode(frame))), b"")
    return b""


def _read_lines_between(path: str, first_line: int, after: bytes) -> tuple[list[bytes], bytes]:
    """Return the lines from `first_line` up to the one with the `seq` of `after`, and that line.

    If `after` is empty, the lines run to the end of their frame.
    """
    stop = get_seq_span(parse_row(after, 0))[0] if after else None
    taken: list[bytes] = []
    number = size = 0
    with open_log(path) as log:
        for frame in log.iter_spans(0, 0):
            for line in chain.from_iterable(LineSplitter().split(log.decode(frame))):
                if number >= first_line:
                    if number > 0 and get_seq_span(parse_row(line, number))[0] == stop:
                        _count_bytes(log.decode(frame))  # only the end of a frame shows that its checksum is right
                        return taken, line
                    taken.append(line)
                    size += len(line)
                    if size > MAX_PATCH_BYTES:
                        return [], b""
                number += 1
            if taken and not after:
                break
    return taken, b""


def _compute_checksum(text: bytes) -> bytes:
    return b"".join(CompressedLogFile.encode([text]))[-CHECKSUM_BYTES:]


def _decode_unchecked(log: LogFile, hole: Span) -> Iterator[bytes]:
    """Yield what a corrupt frame decodes to without its checksum. Small reads bound how far it can expand."""
    decoder = zstandard.ZstdDecompressor().decompressobj()
    with suppress(zstandard.ZstdError):
        for piece in log.read_raw(Span(hole.start, hole.end - CHECKSUM_BYTES), 128):
            yield decoder.decompress(piece)


def _starts_with(chunks: Iterable[bytes], text: bytes) -> bool:
    opening = bytearray()
    for chunk in chunks:
        opening += chunk
        if len(opening) >= len(text):
            break
    return opening.startswith(text)


def _count_bytes(chunks: Iterable[bytes]) -> int:
    return sum(map(len, chunks))


class Problem(NamedTuple):
    """One reason for which a log needs a repair. Both messages are whole sentences."""

    description: Message
    repair: Message
    is_lossless: bool = True  # the repair drops no value, and leaves every event in effect


class RecoveredLog:
    """The lines of a log with each event once and in order, as far as that is possible without losing any.

    `corruption` is the error at which that ends, or None if the whole log was recovered.
    """

    def __init__(self, path: str, version: int, backup_paths: Iterable[str] = ()) -> None:
        self.container = Container(path, backup_paths)
        self.problems: list[Problem] = []
        self.branches: list[Branch] = []
        self._version = version
        self._blank_line_count = 0
        self._lacks_final_newline = False
        self.sequence = SequenceIndex(self._iter_stored_rows)
        self.corruption = self.sequence.corruption
        if self.corruption and isinstance(self.corruption, LogLimitError):
            return
        self.problems += self._list_framing_problems()
        if not self.sequence.only_repeats:
            self._join_writers()
        elif count := self.sequence.repeats:
            self.problems.append(Problem(Message("doctor.repeated", n=count), Message("doctor.repeated-repair")))

    def iter_lines(self) -> Iterator[bytes]:
        header = next(self.container.iter_lines(), b"")
        yield header if header.endswith(b"\n") else header + b"\n"
        yield from map(encode_row, self.iter_rows())

    def iter_rows(self) -> Iterator[Json]:
        """Yield the recovered rows. If several writers could not be joined, they end where the second one begins."""
        if self.branches:
            yield from BranchJoiner(self._iter_stored_rows, self.branches, self._version).iter_rows()
            return
        sequence = self.sequence
        next_seq = 0
        for row in islice(
            self._iter_stored_rows(), len(sequence.seqs) if sequence.only_repeats else min(sequence.forks)
        ):
            if get_seq_span(row)[0] == next_seq:
                next_seq = get_end_seq(row)
                yield row

    def _iter_stored_rows(self) -> Iterator[Json]:
        blank_count = overlap_count = max_end_seq = 0
        for line_number, line in enumerate(islice(self.container.iter_lines(), 1, None), 1):
            if line.isspace():
                blank_count += 1
                self._blank_line_count = max(self._blank_line_count, blank_count)
                if blank_count > MAX_BLANK_LINES:
                    raise LogLimitError("doctor.too-many-blank-lines", limit=MAX_BLANK_LINES)
                continue
            has_newline = line.endswith(b"\n")
            row = parse_stored_row(line if has_newline else line + b"\n", line_number)
            self._lacks_final_newline |= not has_newline
            end_seq = get_end_seq(row)
            overlap_count += end_seq <= max_end_seq
            if overlap_count > MAX_OVERLAPPING_ROWS:
                raise LogLimitError("doctor.too-many-repeats", limit=MAX_OVERLAPPING_ROWS)
            max_end_seq = max(max_end_seq, end_seq)
            yield row

    def _list_framing_problems(self) -> Iterator[Problem]:
        container = self.container
        if not container.patches and _is_misframed(container.path):
            yield Problem(Message("doctor.misframed"), Message("doctor.misframed-repair"))
        if self._blank_line_count:
            yield Problem(Message("doctor.blank", n=self._blank_line_count), Message("doctor.blank-repair"))
        if self._lacks_final_newline:
            yield Problem(Message("doctor.unfinished"), Message("doctor.unfinished-repair"))
        if zero_count := container.trailing_zero_count:
            yield Problem(Message("doctor.zeros", size=zero_count), Message("doctor.zeros-repair"))
        if patched_count := sum(map(len, container.patches.values())):
            yield Problem(Message("doctor.checksum"), Message("doctor.checksum-repair", n=patched_count))

    def _join_writers(self) -> None:
        """Set `branches` and describe their join, or set `corruption` if they cannot be joined."""
        try:
            branches = find_branches(self._iter_stored_rows, self.sequence)
            joiner = BranchJoiner(self._iter_stored_rows, branches, self._version)
            for _ in joiner.iter_rows():
                pass
        except CorruptLogError as corruption:
            self.corruption = corruption
            return
        self.branches = branches
        turns, disabled_count = joiner.moved_turn_count, joiner.disabled_count
        if not joiner.moved_event_count:
            problem = Problem(Message("doctor.closers"), Message("doctor.closers-repair"))
        elif disabled_count:
            repair = Message("doctor.two-writers-repair-aside", turns=turns, n=disabled_count)
            problem = Problem(Message("doctor.two-writers"), repair, is_lossless=False)
        else:
            problem = Problem(Message("doctor.two-writers"), Message("doctor.two-writers-repair", turns=turns))
        self.problems.append(problem)


def _is_misframed(path: str) -> bool:
    try:
        with open_log(path) as log:
            return not log.has_separate_header_frame()
    except CorruptLogError:
        return False  # the container reports the corrupt frame
