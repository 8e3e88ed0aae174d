"""The two containers of a log: concatenated zstd frames, and plain text.

Both are read in spans. A span is a byte range of the file that can be decoded on its own.
"""

import io
import os
import struct
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple

import zstandard

from dsh_custodian.logs.errors import CorruptLogError

MAX_HEADER_BYTES = 64 << 10
# The default minimum length of a span. It bounds how far an edit searches from a recorded position to its frame.
SPAN_BYTES = 32 << 10
_CHUNK_BYTES = 128 << 10
_MAX_BUFFERED_SPAN_BYTES = 256 << 10  # a longer span is streamed
_SPANS_PER_THREAD = 4
_UNCHECKED_READ_BYTES = 128  # small reads bound how much one piece of a corrupt frame can expand

# A frame has the layout of RFC 8878: the magic number, the rest of the header, blocks, and a checksum.
MAGIC = b"\x28\xb5\x2f\xfd"
CHECKSUM_BYTES = 4
_BLOCK_HEADER_BYTES = 3
_LOOKAHEAD_BYTES = 24  # the longest frame header, and the 32-bit word that contains a block header
_MAX_BLOCK_BYTES = (1 << 21) - 1
_unpack_word = struct.Struct("<I").unpack_from
(_MAGIC_WORD,) = _unpack_word(MAGIC)


type Chunks = Iterator[bytes]

# For each thread. It covers a typical share, and bounds the memory used by a frame that expands without end.
_MAX_PREFETCH_BYTES = 1 << 20


class Span(NamedTuple):
    start: int
    end: int


def _compute_frame_overhead(descriptor: int) -> tuple[int, int]:
    """Return the lengths of the header and the checksum of a frame with this descriptor byte; zeros if invalid."""
    if descriptor & 0b11000:
        return 0, 0
    is_single_segment = bool(descriptor & 0b100000)
    window_bytes = 0 if is_single_segment else 1
    dictionary_bytes = (0, 1, 2, 4)[descriptor & 0b11]
    content_size_bytes = (int(is_single_segment), 2, 4, 8)[descriptor >> 6]
    checksum_bytes = CHECKSUM_BYTES if descriptor & 0b100 else 0
    return len(MAGIC) + 1 + window_bytes + dictionary_bytes + content_size_bytes, checksum_bytes


_FRAME_OVERHEADS = [_compute_frame_overhead(descriptor) for descriptor in range(256)]


class LogFile:
    """An open log in plain text (`compression: none`), and the base class of the compressed container."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.path = str(getattr(file, "name", ""))
        self.status = os.fstat(file.fileno())
        self.size = self.status.st_size  # every read stops here, even if a running host appends

    def read(self, start: int, length: int) -> bytes:
        self.file.seek(start)
        return self.file.read(min(length, self.size - start))

    def read_raw(self, span: Span, chunk_bytes: int = _CHUNK_BYTES) -> Iterator[bytes]:
        """Yield the stored bytes of `span` without decoding them."""
        for start in range(span.start, span.end, chunk_bytes):
            yield self.read(start, min(chunk_bytes, span.end - start))

    def compute_checksum(self, span: Span, previous_checksum: int = 0) -> int:
        """Return the CRC-32 of the file up to `span.end`, given the CRC-32 of the file up to `span.start`."""
        checksum = previous_checksum
        for chunk in self.read_raw(span):
            checksum = zlib.crc32(chunk, checksum)
        return checksum

    def iter_spans(self, start: int, min_length: int) -> Iterator[Span]:
        """Yield consecutive complete spans from `start`. `decode_torn_tail` handles the bytes after the last."""
        for offset in range(start, self.size, _CHUNK_BYTES):
            complete_length = self.read(offset, _CHUNK_BYTES).rfind(b"\n") + 1
            if complete_length:
                yield Span(start, offset + complete_length)
                start = offset + complete_length

    def decode(self, span: Span) -> Iterator[bytes]:
        return self.read_raw(span)

    def decode_spans(self, spans: Iterator[Span]) -> Iterator[tuple[Span, Iterator[bytes]]]:
        for span in spans:
            yield span, self.decode(span)

    def decode_torn_tail(self, start: int) -> Iterator[bytes]:
        """Yield the text that the host would recover from the incomplete data at `start`."""
        return iter(())

    def decode_best_effort(self) -> Iterator[bytes]:
        """Yield all text that can be recovered from the file, including that in and after corrupt frames."""
        return self.read_raw(Span(0, self.size))

    def has_separate_header_frame(self) -> bool:
        """Return whether the first frame holds exactly the header line, as the host requires."""
        return True

    @staticmethod
    def read_prefix(file: BinaryIO) -> bytes:
        """Return enough text from the start of `file` to contain the header line."""
        return file.read(MAX_HEADER_BYTES)

    @staticmethod
    def encode(lines: Iterable[bytes]) -> Iterator[bytes]:
        return iter(lines)


class CompressedLogFile(LogFile):
    """An open log of concatenated zstd frames."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._buffer_start = 0
        self._buffer = memoryview(b"")

    def _get_view(self, start: int, length: int) -> memoryview:
        """Return at least `length` bytes from `start`, padded with zeros. The frame walk and decoding share them."""
        buffer_end = self._buffer_start + len(self._buffer)
        if start < self._buffer_start or start + length > buffer_end:
            self._buffer_start = start
            self._buffer = memoryview(self.read(start, length + _CHUNK_BYTES).ljust(length, b"\0"))
        return self._buffer[start - self._buffer_start :]

    def iter_spans(self, start: int, min_length: int) -> Iterator[Span]:
        while length := self._measure_complete_frames(start, min_length):
            yield Span(start, start + length)
            start += length

    def _measure_complete_frames(self, start: int, min_length: int) -> int:
        """Return the length of the complete frames from `start`, stopping once it exceeds `min_length`.

        Frames are found by walking their headers, because the magic number also occurs inside compressed data.
        """
        remaining_bytes = self.size - start
        last_frame_start = min(min_length, remaining_bytes - len(MAGIC))
        view = self._get_view(start, last_frame_start + _LOOKAHEAD_BYTES)
        offset = previous_offset = 0
        while offset <= last_frame_start:
            header_bytes, checksum_bytes = _FRAME_OVERHEADS[view[offset + 4]]
            if _unpack_word(view, offset)[0] != _MAGIC_WORD or not header_bytes:
                break
            (block_header,) = _unpack_word(view, offset + header_bytes)
            if block_header & 0b11 == 0b01:  # the common case: one raw or compressed block
                block_bytes = _BLOCK_HEADER_BYTES + (block_header >> 3 & _MAX_BLOCK_BYTES)
            else:
                block_bytes = self._measure_blocks(start + offset + header_bytes)
            previous_offset = offset
            offset += header_bytes + block_bytes + checksum_bytes
        return offset if offset <= remaining_bytes else previous_offset

    def _measure_blocks(self, start: int) -> int:
        """Return the length of one frame's blocks. For a torn frame it extends beyond the end of the file."""
        offset = start
        is_last_block = False
        while not is_last_block and offset <= self.size:
            block_header = int.from_bytes(self._get_view(offset, _BLOCK_HEADER_BYTES)[:_BLOCK_HEADER_BYTES], "little")
            is_last_block = bool(block_header & 0b1)
            is_run_length_block = block_header & 0b110 == 0b010
            offset += _BLOCK_HEADER_BYTES + (1 if is_run_length_block else block_header >> 3)
        return offset - start

    def decode(self, span: Span) -> Iterator[bytes]:
        length = span.end - span.start
        if length > _MAX_BUFFERED_SPAN_BYTES:
            return _decompress(_ChunkStream(self.read_raw(span)), span)
        return _decompress(self._get_view(span.start, length)[:length], span)

    def decode_spans(self, spans: Iterator[Span]) -> Iterator[tuple[Span, Iterator[bytes]]]:
        # Many readers need only the first lines, so nothing is decoded ahead until they have passed the first spans.
        for span in islice(spans, 2):
            yield span, self.decode(span)
        with closing(ParallelDecoder()) as decoder:
            while batch := list(islice(spans, 2 * _SPANS_PER_THREAD)):
                streams = [self.decode(span) for span in batch]
                # A tiny span is not worth a thread, and a streamed one would share the file position.
                suitable = [span for span in batch if SPAN_BYTES <= span.end - span.start <= _MAX_BUFFERED_SPAN_BYTES]
                if len(suitable) == 2 * _SPANS_PER_THREAD:
                    streams = decoder.prefetch(streams[:_SPANS_PER_THREAD], streams[_SPANS_PER_THREAD:])
                yield from zip(batch, streams, strict=True)

    def decode_torn_tail(self, start: int) -> Iterator[bytes]:
        if start == self.size:
            return
        tail = self._get_view(start, _LOOKAHEAD_BYTES)
        header_bytes, _ = _FRAME_OVERHEADS[tail[4]]
        is_frame_start = tail[:4] == MAGIC and header_bytes > 0
        if start + len(MAGIC) <= self.size and not is_frame_start:
            raise CorruptLogError("corruption.no-frame", at=start)
        # A corrupt length makes a frame look torn. Dropping that "tail" would drop the valid frames inside it.
        max_overshoot_start = max(start + 1, self.size - (_MAX_BLOCK_BYTES + 1))
        if self.find_valid_frame(max_overshoot_start) < self.size:
            raise CorruptLogError("corruption.wrong-length", at=start)
        try:
            for _chunk in self.decode_unchecked(Span(start, self.size)):
                pass
        except zstandard.ZstdError:
            return  # the host also discards such a tail
        yield from self.decode_unchecked(Span(start, self.size))

    def decode_unchecked(self, span: Span) -> Iterator[bytes]:
        """Yield the text of one frame that may be incomplete. The stream reader would withhold its last block."""
        decompressor = zstandard.ZstdDecompressor().decompressobj()
        for chunk in self.read_raw(span, _UNCHECKED_READ_BYTES):
            yield decompressor.decompress(chunk)

    def decode_best_effort(self) -> Iterator[bytes]:
        start = 0
        while start < self.size:
            with suppress(CorruptLogError):
                for frame in self.iter_spans(start, 0):
                    yield from self.decode(frame)
                    start = frame.end
            next_start = self.find_valid_frame(start + 1)
            with suppress(zstandard.ZstdError):
                yield from self.decode_unchecked(Span(start, next_start - CHECKSUM_BYTES))
            start = next_start

    def find_valid_frame(self, start: int) -> int:
        """Return the offset of the first valid frame at or after `start`, or the file size if there is none."""
        for base in range(start, self.size, _CHUNK_BYTES):
            window = self.read(base, _CHUNK_BYTES + len(MAGIC) - 1)
            index = window.find(MAGIC)
            while index >= 0:
                with suppress(CorruptLogError):  # the magic number also occurs by chance
                    frame = next(self.iter_spans(base + index, 0), None)
                    if frame and sum(map(len, self.decode(frame))):
                        return frame.start
                index = window.find(MAGIC, index + 1)
        return self.size

    def has_separate_header_frame(self) -> bool:
        frame = next(self.iter_spans(0, 0), None)
        if frame is None:
            return False
        text = b"".join(islice(self.decode(frame), 2))
        is_one_line = text.endswith(b"\n") and text.count(b"\n") == 1
        return is_one_line and len(text) <= MAX_HEADER_BYTES

    @staticmethod
    def read_prefix(file: BinaryIO) -> bytes:
        try:
            return zstandard.ZstdDecompressor().stream_reader(file, read_size=512, closefd=False).read(MAX_HEADER_BYTES)
        except zstandard.ZstdError:
            raise CorruptLogError("corruption.first-frame") from None

    @staticmethod
    def encode(lines: Iterable[bytes]) -> Iterator[bytes]:
        """Yield `lines` as one frame with the host's parameters. Yield nothing if there are no lines."""
        remaining_lines = iter(lines)
        first_line = next(remaining_lines, None)
        if first_line is None:
            return
        compressor = zstandard.ZstdCompressor(write_checksum=True, write_content_size=False).compressobj()
        for line in chain([first_line], remaining_lines):
            yield compressor.compress(line)
        yield compressor.flush()


class _ChunkStream(io.RawIOBase):
    """Presents a large span as a stream. The inherited history of a fork is a single frame of any size."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def read(self, size: int = -1) -> bytes:
        return next(self._chunks, b"")


def _decompress(source: memoryview | _ChunkStream, span: Span) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
    try:
        while chunk := reader.read(_CHUNK_BYTES):
            yield chunk
    except zstandard.ZstdError:
        raise CorruptLogError("corruption.bad-frame", start=span.start, end=span.end) from None


def get_container(path: str) -> type[LogFile]:
    """Return the container class that the file name of a log indicates."""
    return CompressedLogFile if path.endswith(".zstd") else LogFile


@contextmanager
def open_log(path: str) -> Iterator[LogFile]:
    with open(path, "rb", buffering=0) as file:
        yield get_container(path)(file)


class ParallelDecoder:
    """Decompresses on two threads.

    zstandard reacquires the GIL after every frame, so a decoding thread makes no progress while another runs Python
    code. Two decoding threads rarely contend. Both therefore decode at the same time, and then the helper thread waits.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Sequence[Chunks] | None] = SimpleQueue()
        self._results: SimpleQueue[list[Chunks]] = SimpleQueue()
        self._has_helper_thread = False  # started on first use, since most logs are too short to need it

    def prefetch(self, first_streams: Sequence[Chunks], second_streams: Sequence[Chunks]) -> list[Chunks]:
        """Decode the start of both groups in parallel. Return equivalent streams, in the same order."""
        if not self._has_helper_thread:
            threading.Thread(target=self._run_jobs, daemon=True).start()
            self._has_helper_thread = True
        self._jobs.put(second_streams)
        return _prefetch_streams(first_streams) + self._results.get()

    def close(self) -> None:
        self._jobs.put(None)

    def _run_jobs(self) -> None:
        while streams := self._jobs.get():
            self._results.put(_prefetch_streams(streams))


def _prefetch_streams(streams: Sequence[Chunks]) -> list[Chunks]:
    available_bytes = _MAX_PREFETCH_BYTES
    prefetched_streams: list[Chunks] = []
    for stream in streams:
        prefetched: deque[bytes] = deque()
        failure = None
        try:
            while available_bytes > 0 and (chunk := next(stream, None)):
                prefetched.append(chunk)
                available_bytes -= len(chunk)
        except Exception as error:
            failure = error
        prefetched_streams.append(_resume_stream(prefetched, failure, stream))
    return prefetched_streams


def _resume_stream(prefetched: deque[bytes], failure: Exception | None, stream: Chunks) -> Chunks:
    """Yield the prefetched chunks and then the rest. An error is raised in order, so the first one is reported."""
    while prefetched:
        yield prefetched.popleft()
    if failure:
        raise failure
    yield from stream
