"""Asking a running host whether it accepts a log, and having it upgrade one.

The log's text goes to the host in chunks, so a candidate needs no file. plugin/host/validation.ts is the other end.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, NotRequired, Protocol, TypedDict

from dsh_custodian.logs.events import Json
from dsh_custodian.logs.reader import read_lines

# The host holds all of a log while it validates it, in several times the size of its text.
CHECK_LIMIT = 64 << 20
UPGRADE_LIMIT = 256 << 20
_CHUNK_BYTES = 256 << 10  # the host's event loop handles this much in about a millisecond


class HostResult(NamedTuple):
    state: Literal["accepted", "refused", "too-large", "unavailable"]
    error: str = ""  # in the host's words
    rows: int | None = None  # how many it took before it refused one; None if it objected only at the end


ACCEPTED = HostResult("accepted")
TOO_LARGE = HostResult("too-large")

_validation_lock = threading.Lock()  # the host holds one log at a time


class ValidationReply(TypedDict):
    state: Literal["reading", "accepted", "refused", "too-large", "unavailable"]
    available_bytes: NotRequired[int]  # after `begin_validation`: how much log text the host has memory for
    error: NotRequired[str]  # in the host's words
    rows: NotRequired[int]  # the number of rows accepted before the refused one


class LogValidator(Protocol):
    """The host calls that validate and upgrade one log at a time."""

    def get_validator_id(self) -> str:
        """Return the host's version or, if it reports none, a value that is unique to this run of the host."""

    def get_event_types(self) -> list[str]:
        """Return the event types that this host knows, or none if it does not report them."""

    def begin_validation(self, children: Sequence[Json], *, keep_upgraded: bool) -> ValidationReply:
        """Start on a new log. With `keep_upgraded`, the host keeps its current-format text for `read_upgraded_log`."""

    def feed_validation(self, chunk: bytes) -> ValidationReply:
        """Send the next bytes of the log's text. Any state but `reading` ends the validation."""

    def finish_validation(self) -> ValidationReply:
        """Return the result for all the text that was sent."""

    def read_upgraded_log(self) -> bytes:
        """Return the next bytes of the accepted log in the current format, or none at its end."""

    def abort_validation(self) -> None:
        """Discard the log being validated, and free its memory."""


class HostValidator:
    """Validates logs with the running host's own format packages, which have the last word."""

    def __init__(self, host: LogValidator) -> None:
        self._host = host

    def validate_lines(self, lines: Iterable[bytes], children: Sequence[Json] = ()) -> HostResult:
        """Return the host's result for `lines`, of which the first is the header."""
        with _validation_lock:
            return self._run_validation(lines, children, CHECK_LIMIT, keep=False)

    @contextmanager
    def upgrade_log(self, path: str, children: Sequence[Json]) -> Iterator[tuple[HostResult, Iterator[bytes]]]:
        """Yield the host's result for an old log and, if it is accepted, its text in the current format."""
        if _exceeds_size(path, UPGRADE_LIMIT):
            yield TOO_LARGE, iter(())
            return
        with _validation_lock:
            result = self._run_validation(read_lines(path), children, UPGRADE_LIMIT, keep=True)
            yield result, self._iter_upgraded_text()

    def get_validator_id(self) -> str:
        return self._host.get_validator_id()

    def get_event_types(self) -> frozenset[str] | None:
        """Return the event types that this host knows, or None if it does not report them."""
        types = self._host.get_event_types()
        return frozenset(types) if types else None

    def _run_validation(
        self, lines: Iterable[bytes], children: Sequence[Json], limit: int, *, keep: bool
    ) -> HostResult:
        begun = self._host.begin_validation(children, keep_upgraded=keep)
        if begun["state"] != "reading":
            return _parse_reply(begun)
        try:
            return self._send_lines(lines, min(limit, begun["available_bytes"]))
        except BaseException:
            self._host.abort_validation()
            raise

    def _send_lines(self, lines: Iterable[bytes], available_bytes: int) -> HostResult:
        for chunk in _iter_chunks(lines):
            available_bytes -= len(chunk)
            if available_bytes < 0:
                self._host.abort_validation()
                return TOO_LARGE
            reply = self._host.feed_validation(chunk)
            if reply["state"] != "reading":
                return _parse_reply(reply)
        return _parse_reply(self._host.finish_validation())

    def _iter_upgraded_text(self) -> Iterator[bytes]:
        while text := self._host.read_upgraded_log():
            yield text


def _exceeds_size(path: str, limit: int) -> bool:
    """Return whether the text is longer than `limit`, so that the host never loads a log that it must drop."""
    length = 0
    for line in read_lines(path):
        length += len(line)
        if length > limit:
            return True
    return False


def _iter_chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    buffer = bytearray()
    for line in lines:
        buffer += line
        while len(buffer) >= _CHUNK_BYTES:
            yield bytes(buffer[:_CHUNK_BYTES])
            del buffer[:_CHUNK_BYTES]
    yield bytes(buffer)


def _parse_reply(reply: ValidationReply) -> HostResult:
    assert reply["state"] != "reading"
    if reply["state"] == "accepted":
        return ACCEPTED
    return HostResult(reply["state"], reply.get("error", ""), reply.get("rows"))
