"""The facts about a session that require reading its whole log, in any format.

A summary has what listings need, including the references to attachments, temporary output and other sessions. An
overview has what the session was asked and what it answered.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec

from dsh_custodian.fs.files import Fingerprint, get_fingerprint
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import Json, get_integer, get_list, get_string, get_value
from dsh_custodian.logs.frames import MAGIC, SPAN_BYTES, CompressedLogFile, LogFile, Span, open_log
from dsh_custodian.logs.header import parse_header
from dsh_custodian.logs.reader import LOG_START, LenientReader, LogPosition
from dsh_custodian.messages import Message
from dsh_custodian.platform.filesystem import ABSOLUTE_PATH_PREFIX_PATTERN

_SEPARATOR = rb"[\\/]{1,8}"  # JSON doubles a backslash, and does so again for JSON inside JSON
_DIGEST = rb"([0-9a-f]{64})"
_DIGEST_REFERENCE = re.compile(b"sha256:" + _DIGEST)
_ATTACHMENT_PATH = re.compile(
    _SEPARATOR.join([b"attachments", b"v1", b"(?:objects|files|file-objects)", b"[0-9a-f]{2}", _DIGEST])
)
_TEMPORARY_PATH = re.compile(
    _SEPARATOR.join([rb"(dsh-(?:spill|subprocess)-[A-Za-z0-9]{6})", rb"(session-[0-9a-f]{12}|[\w.-]{1,200}\.log)"])
)
_MENTION = re.compile(rb'"sessionId":"([^"\\]{1,200})","label":')  # in the source of a message with an @ mention
_ABSOLUTE_PATH_START = re.compile(ABSOLUTE_PATH_PREFIX_PATTERN)
_MAX_TEMP_DIRECTORY_BYTES = 512
_OVERLAP_BYTES = 1024  # a reference can span two chunks


_MESSAGE_TYPES = (events.USER_MESSAGE, events.ASSISTANT_MESSAGE, events.TOOL_RESULT)
_SUMMARY_TYPES = (events.TURN_START, events.TITLE, events.INBOX, *events.LOCATION_CHANGES, *_MESSAGE_TYPES)
_MAX_TIMELESS_LINES = 8  # at the end of a batch, such as blank lines


# An assistant message may hold only reasoning and tool calls, so several are kept to find the last with text.
_MAX_ANSWER_CANDIDATES = 200
# The blocks that the host puts around a subagent's prompt. Hosts from 0.2.2 send it as a message from the parent.
_SENDER_PATTERN = re.compile(r"Agent \S+ sent a message: ")
_GUIDANCE_PREFIXES = ("Your parent agent id is ", "Your final answer is delivered automatically ")
_OVERVIEW_TYPES = (
    events.USER_MESSAGE,
    events.ASSISTANT_MESSAGE,
    events.TURN_START,
    events.TURN_END,
    events.TODOS,
    events.END_SEED,
)


class References(msgspec.Struct, omit_defaults=True):
    """What a file refers to outside itself."""

    digests: set[str] = set()
    # Each session's spill directory and each shell output file that exists and is named by an absolute path.
    temporary_paths: set[str] = set()
    mentioned_session_ids: set[str] = set()
    is_corrupt: bool = False  # a part of the file cannot be decoded; the rest has been searched


def read_references(file: LogFile, _earlier: References | None = None) -> References:
    """Return the references in any file, which may be compressed or corrupt. Raises `OSError`."""
    references = References()
    if file.read(0, len(MAGIC)) != MAGIC and not isinstance(file, CompressedLogFile):
        search_text(file.read_raw(Span(0, file.size)), references)
        return references
    log = CompressedLogFile(file.file)
    try:
        search_text(_decode_all(log), references)
    except CorruptLogError:
        references.is_corrupt = True
        search_text(log.decode_best_effort(), references)
    return references


def search_text(chunks: Iterable[bytes], references: References) -> None:
    """Add the references in the concatenation of `chunks` to `references`.

    Nothing is parsed, so this works on every log format, on logs that the host refuses, and on other files. Events
    name an attachment as `sha256:<digest>`. Spilled output and shell commands name it by its path.
    """
    overlap = b""
    for chunk in chunks:
        text = overlap + chunk
        # Most text has no reference, and `in` shows that several times as fast as a pattern.
        if b"sha256:" in text:
            references.digests.update(map(bytes.decode, _DIGEST_REFERENCE.findall(text)))
        if b"attachments" in text:
            references.digests.update(map(bytes.decode, _ATTACHMENT_PATH.findall(text)))
        if b'"sessionId":"' in text:
            references.mentioned_session_ids.update(match.decode(errors="replace") for match in _MENTION.findall(text))
        for match in _TEMPORARY_PATH.finditer(text) if b"dsh-s" in text else ():
            preceding_text = text[max(match.start() - _MAX_TEMP_DIRECTORY_BYTES, 0) : match.start()]
            if root := _resolve_temporary_root(preceding_text.rpartition(b'"')[2] + match[1]):
                references.temporary_paths.add(os.path.join(root, match[2].decode()))
        overlap = text[-_OVERLAP_BYTES:]


@lru_cache(maxsize=256)
def _resolve_temporary_root(text: bytes) -> str | None:
    """Return the longest absolute path at the end of `text` that is an existing directory.

    A path can contain spaces, so the text alone does not show where it starts.
    """
    unescaped = re.sub(r"\\+", r"\\", text.decode(errors="replace"))
    for start in _ABSOLUTE_PATH_START.finditer(unescaped):
        if os.path.isdir(unescaped[start.start() :]):
            return os.path.normpath(unescaped[start.start() :])
    return None


def _decode_all(log: CompressedLogFile) -> Iterator[bytes]:
    end = 0
    for span, chunks in log.decode_spans(log.iter_spans(0, SPAN_BYTES)):
        yield from chunks
        end = span.end
    yield from log.decode_torn_tail(end)


class LogSummary(msgspec.Struct, array_like=True):
    is_complete: bool = False  # the log was read to its end, and in format 4 the last `seq` matches the line count
    title: str = ""
    last_activity: int = 0  # the time of the last event in milliseconds; 0 if there is no log
    turn_count: int = 0
    message_count: int = 0  # prompts, answers and tool results
    unread_count: int = 0  # messages that wait in the inbox
    location_change_count: int = 0  # of the directory or the environment
    working_directories: list[str] = []  # those that the session has changed to, in order
    references: References = msgspec.field(default_factory=References)  # in the lines that could be read
    format_version: int | None = None  # None if the header is corrupt
    end: LogPosition | None = None  # where reading resumes after an append; None unless every byte was read

    @property
    def is_blank(self) -> bool:
        """Whether nothing was ever sent to the session."""
        return self.is_complete and not (self.turn_count or self.message_count or self.unread_count)


def read_summary(log: LogFile, earlier: LogSummary | None = None) -> LogSummary:
    """Summarise `log` as far as it can be read, or update `earlier` with what has been appended. Raises `OSError`."""
    reader = SummaryReader(log, earlier)
    for _ in reader.read_batches():
        pass
    return reader.summary


def summarize_file(path: str) -> tuple[LogSummary, Fingerprint]:
    """Return the summary of the log at `path`, and the fingerprint that it had before it was read."""
    with open_log(path) as log:
        return read_summary(log), get_fingerprint(log.status)


class SummaryReader:
    """Summarises the lines of a log while it passes them on, so that their other reader needs no pass of its own."""

    def __init__(self, log: LogFile, earlier: LogSummary | None = None, span_bytes: int = SPAN_BYTES) -> None:
        self.summary = earlier if earlier and earlier.end and earlier.is_complete else _summarize_header(log)
        self.reader = LenientReader(log, self.summary.end or LOG_START, span_bytes)
        self._log = log

    def read_batches(self) -> Iterator[list[bytes]]:
        """Yield the lines in batches. `summary` is final when they are exhausted."""
        log, reader, summary = self._log, self.reader, self.summary
        for lines in reader.read_batches():
            for event_type, line in reader.filter_lines(lines, _SUMMARY_TYPES):
                _add_summary_event(summary, event_type, line)
            summary.last_activity = _find_last_event_time(lines) or summary.last_activity
            search_text([b"".join(lines)], summary.references)
            yield lines
        summary.end = reader.end
        summary.is_complete = summary.format_version is not None and not reader.error
        if summary.is_complete and summary.format_version == events.CURRENT_FORMAT and reader.line_count > 1:
            summary.is_complete = events.parse_leniently(reader.last_line).get("seq") == reader.line_count - 2
        if not summary.is_complete:  # the events that could not be read may be as recent as the file
            summary.last_activity = max(summary.last_activity, log.status.st_mtime_ns // 1_000_000)


def _summarize_header(log: LogFile) -> LogSummary:
    log.file.seek(0)
    try:
        header = parse_header(log.read_prefix(log.file))
    except CorruptLogError:
        return LogSummary()
    return LogSummary(last_activity=header.created_at, format_version=header.version)


def _add_summary_event(summary: LogSummary, event_type: str, line: bytes) -> None:
    if event_type in _MESSAGE_TYPES:
        summary.message_count += 1
    elif event_type == events.TURN_START:
        summary.turn_count += 1
    else:
        data = get_value(events.parse_leniently(line), "data")
        if event_type == events.TITLE:
            summary.title = get_string(data, "title") or summary.title
        elif event_type == events.INBOX:
            summary.unread_count += len(get_list(data, "inserted")) - get_integer(data, "removedCount")
        else:
            summary.location_change_count += 1
            if event_type in events.DIRECTORY_CHANGES and (directory := get_string(data, "cwd")):
                summary.working_directories.append(directory)


def _find_last_event_time(lines: list[bytes]) -> int:
    """Return the time of the last event in `lines`, or 0. The marker that our own rewrite appends is no activity."""
    for event in map(events.parse_leniently, reversed(lines[-_MAX_TIMELESS_LINES:])):
        if event.get("type") != events.CHANGED and (time := get_integer(event, "time") or get_integer(event, "time0")):
            return time
    return 0


def read_descriptor(path: str) -> Json | None:
    """Return the descriptor in which an agent states its mode and label, or None if it cannot be read."""
    try:
        with open_log(path) as log:
            return find_descriptor(log)
    except OSError:
        return None


def find_descriptor(log: LogFile, _earlier: Json | None = None) -> Json | None:
    """Like `read_descriptor`, for an open log. Raises `OSError`.

    A forked agent starts with a copy of its source's events, which may include the descriptor of that source.
    """
    log.file.seek(0)
    try:
        header = parse_header(log.read_prefix(log.file))
    except CorruptLogError:
        return None
    descriptor: Json | None = None
    for event in LenientReader(log).select_events((events.DESCRIPTOR, events.END_SEED)):
        data = event.get("data")
        if events.ends_inherited_history(event):
            descriptor = None
        elif event["type"] == events.DESCRIPTOR and descriptor is None and isinstance(data, dict):
            descriptor = data if get_integer(event, "seq") >= header.seed_length else None
            if descriptor and not header.is_seeded:
                break
    return descriptor


class SessionOverview(msgspec.Struct):
    own_prompt: str = ""
    inherited_prompt: str = ""
    last_answer: str = ""
    end_reason: str | None = None  # the `reason.kind` of the last turn, if that has ended
    end_error: str = ""
    todos: list[object] = []
    corruption: Message | None = None  # why reading stopped early
    end: LogPosition | None = None  # where reading resumes after an append

    @property
    def first_prompt(self) -> str:
        return self.own_prompt or self.inherited_prompt


def read_overview(log: LogFile, earlier: SessionOverview | None = None) -> SessionOverview:
    """Return the overview of `log`, or update `earlier` with what has been appended. Raises `OSError`."""
    overview = earlier if earlier and earlier.end else SessionOverview()
    reader = LenientReader(log, overview.end or LOG_START)
    answer_lines: deque[bytes] = deque(maxlen=_MAX_ANSWER_CANDIDATES)
    for event_type, line in reader.select_lines(_OVERVIEW_TYPES):
        if event_type == events.ASSISTANT_MESSAGE:
            answer_lines += [line] if b'"text"' in line else []
        elif event_type != events.USER_MESSAGE or not overview.own_prompt:
            _add_overview_event(overview, event_type, events.parse_leniently(line))

    answers = (get_list(events.parse_leniently(line), "data", "message", "content") for line in reversed(answer_lines))
    overview.last_answer = next(filter(None, map(_join_text_blocks, answers)), overview.last_answer)
    overview.corruption = reader.error.text if reader.error else None
    overview.end = reader.end
    return overview


def _add_overview_event(overview: SessionOverview, event_type: str, event: Json) -> None:
    if event_type == events.USER_MESSAGE:
        overview.own_prompt = _extract_prompt(event)
    elif event_type in (events.TURN_START, events.TURN_END):
        overview.end_reason = get_string(event, "data", "reason", "kind") or None
        overview.end_error = get_string(event, "data", "reason", "error", "message")
    elif event_type == events.TODOS:
        overview.todos = get_list(event, "data", "todos")
    elif events.ends_inherited_history(event):
        overview.inherited_prompt, overview.own_prompt = overview.first_prompt, ""


def _extract_prompt(event: Json) -> str:
    """Return the text of a user message, or "" for the notices and context that the host sends in that role."""
    if get_string(event, "data", "source", "kind") not in ("user", "agent-message", ""):
        return ""
    blocks = get_list(event, "data", "content")
    if len(blocks) > 1 and get_string(blocks[-1], "text").startswith(_GUIDANCE_PREFIXES):
        blocks = blocks[:-1]
    if len(blocks) > 1 and _SENDER_PATTERN.fullmatch(get_string(blocks[0], "text")):
        blocks = blocks[1:]
    return _join_text_blocks(blocks)


def _join_text_blocks(blocks: list[object]) -> str:
    return "\n".join(get_string(block, "text") for block in blocks if get_string(block, "type") == "text").strip()
