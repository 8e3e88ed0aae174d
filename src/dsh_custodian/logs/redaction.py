"""Finding a text in a log of any format or in a JSON document, and computing the lines that no longer have it.

Every string is searched, whatever its field, so an event type that we do not know is covered too. Only the lines that
may have a match, and those with streamed deltas, are parsed.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.events import Json, get_list, get_string, get_value
from dsh_custodian.logs.frames import LogFile, open_log
from dsh_custodian.logs.reader import (
    LOG_START,
    TYPE_PREFIX,
    LineCounter,
    LineReader,
    LineSplitter,
    LogPosition,
    read_recoverable_lines,
)
from dsh_custodian.logs.rewrite import Edit
from dsh_custodian.logs.rows import CHUNK, PACKED
from dsh_custodian.logs.text_pattern import Match, TextPattern, replace_in_pieces
from dsh_custodian.platform import filesystem

ContentKind = Literal["prompt", "answer", "tool-call", "tool-output", "title", "other", "structure"]

_KINDS_BY_TYPE: dict[str, ContentKind] = {
    events.USER_MESSAGE: "prompt",
    events.INBOX: "prompt",
    events.ASSISTANT_MESSAGE: "answer",
    "assistant/attempt": "answer",
    CHUNK: "answer",
    "tool/call": "tool-call",
    events.TOOL_RESULT: "tool-output",
    events.TITLE: "title",
    "session/title-llm-request": "title",
}
# The host and we interpret the values of these keys. A value with whitespace or Chinese is prose, unless it is a path.
_PATH_KEYS = frozenset({"cwd", "path", "origin", "root", "workspace", "backup"})
_IDENTIFIER_NAMES = """
    agentPreset batch before blockType code conversation digest form id kind mediaType mode model name op originalType
    parent parentSession phase plugin policy preset provider reason reasoningEffort role rrule session source state
    status surfaceOp target type
"""
_IDENTIFIER_KEYS = frozenset(_IDENTIFIER_NAMES.split())
_IDENTIFIER_SUFFIXES = ("Id", "Ids", "_id", "At")
_MOVE_RECORD_KEY = "moved"  # in a trash manifest. It has only paths and ids, which the undo of a move needs
_FREE_FORM_KEYS = ("arguments", "meta")  # a tool defines what is below these, so nothing there is structure
_DELTA_KEYS = {"text-delta": "text", "reasoning-delta": "text", "tool-call-delta": "argumentsDelta"}
_STREAM_PREFIXES = tuple(TYPE_PREFIX + prefix.encode() for prefix in ("assistant/", *PACKED))
_MAX_BUFFERED_ROWS = 500_000  # of one step; far more than a model's longest answer


@dataclass
class MatchCounts:
    by_kind: Counter[ContentKind] = field(default_factory=Counter)  # complete copies and fragments
    fragment_count: int = 0
    is_key: bool = False  # the complete text is also in the name of a field

    @property
    def content_count(self) -> int:
        """The number of matches that a redaction replaces."""
        return self.by_kind.total() - self.by_kind["structure"]

    @property
    def is_structure(self) -> bool:
        return self.is_key or self.by_kind["structure"] > 0

    def add_matches(self, kind: ContentKind, matches: Iterable[Match]) -> None:
        for match in matches:
            self.by_kind[kind] += 1
            self.fragment_count += not match.is_complete


class LogMatches(NamedTuple):
    counts: MatchCounts
    edits: list[Edit]  # empty unless they were requested
    end: LogPosition  # of the complete frames
    size: int  # of the file when it was read
    error: CorruptLogError | None  # why the log was read only as far as it could be recovered


class ValueRedactor:
    """Replaces `pattern` in parsed JSON, and counts the matches. Keys and identifiers are counted but never changed."""

    def __init__(self, pattern: TextPattern) -> None:
        self.counts = MatchCounts()
        self.replacements: dict[str, str] = {}  # the new value of each changed string
        self._pattern = pattern

    def redact_value(self, value: Any, kind: ContentKind = "other", key: str = "", is_free_form: bool = False) -> Any:
        """Return a copy of `value`, which is stored under `key`, with its matches replaced and counted as `kind`."""
        if key == _MOVE_RECORD_KEY and not is_free_form:
            return value
        if isinstance(value, list):
            return [self.redact_value(item, kind, key, is_free_form) for item in value]
        if isinstance(value, dict):
            return self._redact_object(value, kind, is_free_form or key in _FREE_FORM_KEYS)
        if not isinstance(value, str) or not (matches := self._find_matches(value)):
            return value
        if not is_free_form and _is_structure(key, value):
            self.counts.add_matches("structure", (match for match in matches if match.is_complete))
            return value
        if key == "records":  # a trash manifest holds whole lines of a log
            return events.line_to_string(self.redact_line(events.string_to_line(value)))
        self.counts.add_matches("tool-call" if key == "arguments" else kind, matches)
        self.replacements[value] = replace_in_pieces([value], matches)[0]
        return self.replacements[value]

    def redact_line(self, line: bytes) -> bytes:
        """Return one line without its matches. A line that is not a JSON object is treated as plain text."""
        if row := events.parse_leniently(line):
            new_row = self.redact_value(row)
            return line if new_row == row else events.encode_event(new_row)
        return events.string_to_line(self.redact_value(events.line_to_string(line)))

    def _redact_object(self, value: Json, kind: ContentKind, is_free_form: bool) -> Json:
        result = {}
        for key, member in value.items():
            new_key = self.redact_value(key, kind, "", True) if is_free_form else key
            self.counts.is_key |= not is_free_form and any(match.is_complete for match in self._find_matches(key))
            result[new_key] = self.redact_value(member, kind, key, is_free_form)
        return result

    def _find_matches(self, value: str) -> list[Match]:
        may_match = self._pattern.may_occur_in(value.encode(errors="surrogatepass"))
        return self._pattern.find_matches(value) if may_match else []


def search_log(path: str, pattern: TextPattern, *, collect_edits: bool) -> LogMatches:
    """Like `find_log_matches`, for the log at `path`. Raises `OSError`."""
    with open_log(filesystem.to_extended_path_if_long(path)) as log:
        return find_log_matches(log, pattern, collect_edits=collect_edits)


def find_log_matches(log: LogFile, pattern: TextPattern, *, collect_edits: bool) -> LogMatches:
    """Search every line of `log`, also in and after corrupt frames and in the incomplete line of a torn tail."""
    scanner, reader = _LogScanner(pattern, collect_edits), LineReader(log)
    try:
        for position, lines in reader:
            scanner.add_lines(position, lines)
        if reader.end.offset < log.size:
            scanner.add_incomplete_line(_read_incomplete_line(log))
        return LogMatches(*scanner.finish(), reader.end, log.size, None)
    except CorruptLogError as error:
        scanner = _LogScanner(pattern, collect_edits=False)
        with suppress(LogLimitError):
            for lines in read_recoverable_lines(log):
                scanner.add_lines(LOG_START, lines)
        return LogMatches(*scanner.finish(), LOG_START, log.size, error)


@dataclass(slots=True)
class _Row:
    type: str
    line_index: int
    position: LogPosition
    value: Json
    may_match: bool  # apart from matches that are split over deltas
    is_changed: bool = False

    @property
    def is_chunk(self) -> bool:
        return self.type == CHUNK or self.type in PACKED

    @property
    def is_answer(self) -> bool:
        return self.type == events.ASSISTANT_MESSAGE


class _DeltaSlot(NamedTuple):
    """Where one record of a stream stores its deltas: a list of strings, or one string."""

    record: Json
    key: str
    row: _Row

    def get_deltas(self) -> list[str]:
        deltas: list[str] | str = self.record[self.key]
        return deltas if isinstance(deltas, list) else [deltas]


class _LogScanner:
    """Collects the rows of one streamed answer, and redacts them together.

    From format 2 that is one row, which has the stream. Before, it is the chunk rows of a step and their message.
    """

    def __init__(self, pattern: TextPattern, collect_edits: bool) -> None:
        self._pattern = pattern
        self._redactor = ValueRedactor(pattern)
        self._edits: list[Edit] | None = [] if collect_edits else None
        self._line_counter = LineCounter()
        self._chunk_rows: list[_Row] = []
        self._step: tuple[object, object] | None = None  # the turn and the step of `_chunk_rows`

    def add_lines(self, position: LogPosition, lines: list[bytes]) -> None:
        first_line_index = self._line_counter.line_count
        self._line_counter.add_lines(lines)
        may_match_any = self._pattern.may_occur_in(b"".join(lines))
        for line_index, line in enumerate(lines, first_line_index):
            may_match = may_match_any and self._pattern.may_occur_in(line)
            if not (may_match or _may_have_stream(line)):
                continue
            if value := events.parse_leniently(line):
                self._add_row(_Row(get_string(value, "type"), line_index, position, value, may_match))
            elif (new_line := self._redactor.redact_line(line)) != line and self._edits is not None:
                self._edits.append(Edit(line_index, position, new_line))

    def add_incomplete_line(self, line: bytes) -> None:
        """Count the matches in what follows the last newline. It needs no edit, since a rewrite drops it."""
        self._redactor.redact_line(line)

    def finish(self) -> tuple[MatchCounts, list[Edit]]:
        self._redact_chunk_rows()
        return self._redactor.counts, self._edits or []

    def _add_row(self, row: _Row) -> None:
        data = row.value.get("data")
        if not isinstance(data, dict) or not (row.is_chunk or row.is_answer):
            self._redact_rows([row])
            return
        step = (data.get("turn"), data.get("step"))
        if step != self._step or len(self._chunk_rows) > _MAX_BUFFERED_ROWS:
            self._redact_chunk_rows()
        self._step = step
        self._chunk_rows.append(row)
        if row.is_answer:
            self._redact_chunk_rows()

    def _redact_chunk_rows(self) -> None:
        if rows := self._chunk_rows:
            self._chunk_rows = []
            self._redact_rows(rows)

    def _redact_rows(self, rows: list[_Row]) -> None:
        for (kind, _), slots in _group_deltas(rows).items():
            self._redact_deltas(kind, slots)
        for row in rows:
            if row.may_match:
                self._redact_strings(row)
        if any(row.is_changed and row.is_answer for row in rows):
            _drop_replay_state(rows)
        if self._edits is not None:
            changed_rows = (row for row in rows if row.is_changed)
            self._edits += [Edit(row.line_index, row.position, events.encode_event(row.value)) for row in changed_rows]

    def _redact_deltas(self, kind: ContentKind, slots: list[_DeltaSlot]) -> None:
        """Redact the deltas of one block. Their number stays the same, since in format 0 each occupies a `seq`."""
        deltas = [delta for slot in slots for delta in slot.get_deltas()]
        try:
            text = "".join(deltas)
        except TypeError:
            return  # a corrupt record, whose strings are searched one by one
        if not self._pattern.may_occur_in(text.encode(errors="surrogatepass")):
            return
        matches = self._pattern.find_matches(text)
        self._redactor.counts.add_matches(kind, matches)
        new_deltas = iter(replace_in_pieces(deltas, matches))
        for slot in slots:
            slot_deltas = [next(new_deltas) for _ in slot.get_deltas()]
            if slot_deltas != slot.get_deltas():
                slot.record[slot.key] = slot_deltas if isinstance(slot.record[slot.key], list) else slot_deltas[0]
                slot.row.is_changed = True

    def _redact_strings(self, row: _Row) -> None:
        kind = _KINDS_BY_TYPE.get(row.type, "other")
        try:
            new_value = self._redactor.redact_value(row.value, kind)
        except RecursionError:  # nested more deeply than the host can read
            self._redactor.counts.by_kind["other"] += 1
            return
        row.is_changed |= new_value != row.value
        row.value = new_value


def _may_have_stream(line: bytes) -> bool:
    """Return whether `line` may be a chunk row or an answer. The host writes the type first, so most are ruled out."""
    return line.startswith(_STREAM_PREFIXES) or not (line.startswith(TYPE_PREFIX) or line.isspace())


def _group_deltas(rows: list[_Row]) -> dict[tuple[ContentKind, str], list[_DeltaSlot]]:
    """Return the delta records of `rows` for each block. The deltas of parallel tool calls can be interleaved."""
    blocks: dict[tuple[ContentKind, str], list[_DeltaSlot]] = {}
    for row in rows:
        for record in _list_stream_records(row):
            key = "texts" if "texts" in record else "args" if "args" in record else None
            key = key or _DELTA_KEYS.get(str(record.get("type")))
            if key and key in record:
                kind: ContentKind = "tool-call" if key in ("args", "argumentsDelta") else "answer"
                blocks.setdefault((kind, str(record.get("index"))), []).append(_DeltaSlot(record, key, row))
    return blocks


def _list_stream_records(row: _Row) -> list[Json]:
    """Return the packed runs and the single chunks in `row`."""
    records = [row.value.get("data")] if row.is_chunk else get_list(row.value, "data", "stream")
    chunks = (record.get("chunk", record) for record in records if isinstance(record, dict))
    return [chunk for chunk in chunks if isinstance(chunk, dict)]


def _drop_replay_state(rows: list[_Row]) -> None:
    """Delete the provider's signature of an edited answer. The host would send it with text that it does not sign."""
    for row in rows:
        for holder in (get_value(row.value, "data", "message", "source"), *_list_stream_records(row)):
            if isinstance(holder, dict) and "replayState" in holder:
                del holder["replayState"]
                row.is_changed = True


def _is_structure(key: str, value: str) -> bool:
    is_identifier = key in _IDENTIFIER_KEYS or key.endswith(_IDENTIFIER_SUFFIXES)
    return key in _PATH_KEYS or (is_identifier and value.isascii() and len(value.split()) == 1)


def _read_incomplete_line(log: LogFile) -> bytes:
    splitter = LineSplitter()
    for _ in splitter.split(log.decode_best_effort()):
        pass
    return bytes(splitter.pending)
