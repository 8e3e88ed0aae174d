"""Whether one log is valid, in any format, and what a repair would make of it. It needs neither a host nor a home."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.events import CURRENT_FORMAT, Json
from dsh_custodian.logs.header import read_header
from dsh_custodian.logs.reader import LOG_START
from dsh_custodian.logs.repair.edits import EditedLog, StoredLog
from dsh_custodian.logs.repair.recovery import Problem, RecoveredLog
from dsh_custodian.logs.roster import ROSTER_TYPES, Record
from dsh_custodian.logs.rows import LineSource, StoredRow, encode_lines
from dsh_custodian.logs.rules.defects import Defect, DefectKind
from dsh_custodian.logs.rules.engine import RuleEngine
from dsh_custodian.logs.rules.provenance import NewerLogError, Provenance
from dsh_custodian.logs.rules.relationships import SurfaceNode
from dsh_custodian.logs.rules.synthetic import PRODUCER
from dsh_custodian.logs.summary import LogSummary
from dsh_custodian.messages import Message

# A repair that changes no event that the failure count looks at appends this one, to say that the request has changed.
REPAIRED_MARKER = {"turn": 0, "point": "repaired", "handlerId": PRODUCER, "decision": "pass", "durationMs": 0}
# After one of these, an earlier failure says nothing about the next request.
_REQUEST_CHANGE_TYPES = frozenset({"image/offload", "compaction/summary", "compaction/prune", "model/selection"})
_MAX_HELD_EDIT_BYTES = 64 << 10  # a repair that changes more text is computed again when it is written


class ImageUse(NamedTuple):
    """An image that the model receives with every request."""

    seq: int
    image_index: int  # among the images of that message
    attachment: Any


@dataclass
class LogFacts:
    event_count: int = 0
    row_count: int = 0
    text_size: int = 0
    last_time: int = 0
    turn_start_times: list[int] = field(default_factory=list)
    turn_count: int = 0  # of ended turns
    is_in_turn: bool = False
    records: list[Record] = field(default_factory=list)  # those of the roster
    images: list[ImageUse] = field(default_factory=list)
    preset: object = None  # the last one selected
    context_window: object = None  # of the last request, in tokens
    failure: Json = field(default_factory=dict)  # the error with which the last turn ended
    failure_count: int = 0  # how many turns at the end of the log failed with its code
    surface: list[SurfaceNode] = field(default_factory=list)  # only after a failure, to keep the result small

    def add_row(self, row: Json, lines: tuple[bytes, ...]) -> None:
        """Record a valid row, which is encoded as `lines`."""
        self.row_count += len(lines)
        self.text_size += sum(map(len, lines))
        self.last_time = row.get("time", self.last_time)
        event_type, data = row["type"], row["data"]
        if event_type == "turn/start":
            self.turn_start_times.append(self.last_time)
        elif event_type == "turn/end":
            self._add_turn_end(data["reason"])
        elif event_type in ROSTER_TYPES:
            self.records.append(Record(dict(row), lines[0], self.row_count, LOG_START))
        elif event_type in _REQUEST_CHANGE_TYPES or (event_type == "hook/result" and data == REPAIRED_MARKER):
            self.failure_count = 0
        elif event_type == "agent-preset/selected" and isinstance(data, dict):
            self.preset = data.get("agentPreset")
        elif event_type == "request/context":
            self.context_window = data.get("contextWindow")

    def finish(self, engine: RuleEngine) -> None:
        """Record the state in which `engine` ended."""
        self.event_count = engine.event_count
        surface = engine.relationships.surface
        nodes = [surface.nodes[seq] for seq in surface.seqs]
        self.images = [
            ImageUse(node.seq, index, attachment)
            for node in nodes
            if node.images
            for index, attachment in enumerate(node.images)
            if attachment is not None
        ]
        self.surface = nodes if self.failure_count else []
        self.is_in_turn = engine.turns.state.in_turn
        self.preset = self.preset or engine.header.get("agentPreset")

    def _add_turn_end(self, reason: Json) -> None:
        self.turn_count += 1
        error = reason.get("error")
        if reason["kind"] == "error" and isinstance(error, dict):
            self.failure_count = self.failure_count + 1 if error.get("code") == self.failure.get("code") else 1
            self.failure = error
        elif reason["kind"] == "completed":
            self.failure_count = 0


class LogStatus(StrEnum):
    VALID = "valid"  # the host loads every event, and can continue from them
    REPAIRABLE = "repairable"  # a repair that keeps every turn makes it valid
    CORRUPT = "corrupt"  # events are missing or unreadable
    TOO_NEW = "too-new"  # a later host wrote it, so it must not be interpreted
    OVER_LIMIT = "over-limit"  # it exceeds one of our limits, and may be valid


class ValidationResult(msgspec.Struct, frozen=True):
    """The status of a log. The counts are those after any repair, and 0 unless it is valid or repairable."""

    status: LogStatus
    event_count: int = 0
    turn_count: int = 0  # of ended turns


@dataclass(frozen=True)
class ValidationOptions:
    """What a log is validated against."""

    session_id: str
    version: int
    children: Sequence[Json] = ()  # what the migration of an old log takes from the logs of its children
    recorded_types: Collection[str] = ()  # the event types of the hosts that have run on the home
    is_host_running: bool = False  # and its event types are among `recorded_types`


@dataclass(frozen=True)
class Inspection:
    """A validation result with all the details that a repair needs."""

    status: LogStatus
    cause: Message | None = None  # a clause; set unless the log is valid or repairable
    is_certain: bool = True  # False if a log that is too new may instead have a plugin's event
    source: LineSource | None = None  # the valid log: the stored one, or its repair
    facts: LogFacts = field(default_factory=LogFacts)  # of `source`
    problems: Sequence[Problem] = ()  # in frames, lines and sequence numbers
    defects: Sequence[Defect] = ()  # in events
    uses_later_features: bool = False  # an older supported host rejects it for that alone

    @property
    def result(self) -> ValidationResult:
        return ValidationResult(self.status, self.facts.event_count, self.facts.turn_count)


def validate_log(path: str, session_id: str | None = None, children: Sequence[Json] = ()) -> ValidationResult:
    """Validate the log at `path`. If `session_id` is given, the header must have it. Raise OSError if reading fails."""
    try:
        header = read_header(path)
    except CorruptLogError:
        return ValidationResult(LogStatus.CORRUPT)
    return inspect_log(path, ValidationOptions(session_id or header.id, header.version, children)).result


def inspect_log(
    path: str,
    options: ValidationOptions,
    backup_paths: Sequence[str] = (),
    receive_summary: Callable[[LogSummary], None] | None = None,
) -> Inspection:
    """Validate the log at `path` and compute its repair, taking corrupt frames from `backup_paths` where possible.

    `receive_summary` is given the log's summary if the first pass reaches the end of the log.
    """
    if options.version > CURRENT_FORMAT:
        return Inspection(LogStatus.TOO_NEW, Message("doctor.newer-format", version=options.version))
    stored = StoredLog(path)
    lines = stored.iter_summarized_lines(receive_summary) if receive_summary else stored.iter_lines()
    inspection = _inspect_lines(stored, lines, options, ())
    del lines  # closes the file. A stored error keeps this frame alive, and Windows cannot replace an open file
    if inspection.status != LogStatus.CORRUPT:
        return inspection
    try:
        recovered = RecoveredLog(path, options.version, backup_paths)
        read_checked_header(recovered, options)
    except CorruptLogError as corruption:
        return _describe_corruption(corruption)
    if recovered.corruption:
        return _describe_corruption(recovered.corruption)
    if not recovered.problems:
        return inspection
    return inspect_source(recovered, options, recovered.problems)


def inspect_and_summarize(
    path: str, options: ValidationOptions, needs_summary: bool
) -> tuple[Inspection, LogSummary | None]:
    """Inspect the log at `path`. With `needs_summary`, also return its summary if the inspection read all of it."""
    summaries: list[LogSummary] = []
    inspection = inspect_log(path, options, (), summaries.append if needs_summary else None)
    return inspection, summaries[0] if summaries else None


def inspect_source(source: LineSource, options: ValidationOptions, problems: Sequence[Problem] = ()) -> Inspection:
    """Validate the lines of `source` and compute their repair. `problems` are those that `source` has repaired."""
    return _inspect_lines(source, source.iter_lines(), options, problems)


def _inspect_lines(
    source: LineSource, lines: Iterator[bytes], options: ValidationOptions, problems: Sequence[Problem]
) -> Inspection:
    """Like `inspect_source`, with `lines` as the first pass over `source`."""
    try:
        check = _RulePass(lines, options)
        edits = check.collect_edits()
        repaired: LineSource
        if edits is None:
            repaired = rerun = _RepairedLog(source, options)
            check, defects = rerun.validate()
        else:
            repaired, defects = EditedLog(source, edits), check.defects
    except CorruptLogError as corruption:
        return _describe_corruption(corruption)
    except NewerLogError as error:
        return Inspection(LogStatus.TOO_NEW, error.cause, error.is_certain)
    facts, provenance = check.facts, check.provenance
    if not (defects or problems):
        return Inspection(LogStatus.VALID, None, True, source, facts, (), (), provenance.uses_later_features)
    if provenance.unsupported_type:
        return Inspection(LogStatus.TOO_NEW, Message("doctor.newer-type", type=provenance.unsupported_type))
    if facts.failure_count and any(defect.kind == DefectKind.LONE_SURROGATE for defect in defects):
        marker = {"type": "hook/result", "seq": facts.event_count, "time": facts.last_time, "data": REPAIRED_MARKER}
        repaired = EditedLog(repaired, appended_lines=[events.encode_event(marker)])
        facts.add_row(marker, (events.encode_event(marker),))
        facts.event_count += 1
    inspection = Inspection(LogStatus.REPAIRABLE, source=repaired, facts=facts, problems=problems, defects=defects)
    return replace(inspection, uses_later_features=provenance.uses_later_features)


def read_checked_header(source: LineSource, options: ValidationOptions) -> Json:
    """Return the header of `source`. Raise `CorruptLogError` unless it has the id and the format of `options`."""
    return _parse_header(next(source.iter_lines(), b""), options)


def _parse_header(line: bytes, options: ValidationOptions) -> Json:
    try:
        header: Json = events.parse_json(line)
        session_id, version = header["id"], header["version"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise CorruptLogError("doctor.no-header") from None
    if (session_id, version) != (options.session_id, options.version) or type(version) is not int:
        raise CorruptLogError("doctor.other-header", session=str(session_id), version=str(version))
    return header


def _describe_corruption(corruption: CorruptLogError) -> Inspection:
    return Inspection(
        LogStatus.OVER_LIMIT if isinstance(corruption, LogLimitError) else LogStatus.CORRUPT, corruption.text
    )


class _RulePass:
    """One run of the rule engine over a source."""

    def __init__(self, lines: Iterator[bytes], options: ValidationOptions, *, is_repairing: bool = False) -> None:
        self._lines = lines
        self._header_line = next(self._lines, b"")
        self._stored_header = _parse_header(self._header_line, options)
        self.facts = LogFacts()
        self.provenance = Provenance(options.recorded_types, is_host_running=options.is_host_running)
        self.engine = RuleEngine(self._stored_header, options.children, self.provenance, is_repairing=is_repairing)

    @property
    def defects(self) -> list[Defect]:
        return list(self.engine.defects.totals.values())

    @property
    def header_line(self) -> bytes:
        header = self.engine.header
        return self._header_line if header is self._stored_header else events.encode_event(header)

    def iter_row_lines(self) -> Iterator[bytes]:
        return chain.from_iterable(map(encode_lines, self.engine.process_lines(self._lines)))

    def collect_edits(self) -> dict[int, bytes] | None:
        """Run the pass, and return the changed lines by index. Return None as soon as they are not a complete repair.

        The later stages of the engine validate what the schemas have changed, so such edits need no second pass.
        """
        edits: dict[int, bytes] = {}
        edit_size = 0
        for row in self.engine.process_lines(self._lines):
            lines = encode_lines(row)
            self.facts.add_row(row, lines)
            if not isinstance(row, StoredRow) and lines is not row.get("lines"):
                edits[self.facts.row_count] = lines[0]
                edit_size += len(lines[0])
            if self.engine.has_structural_defect or edit_size > _MAX_HELD_EDIT_BYTES:
                return None
        if self.engine.has_structural_defect:
            return None
        self.facts.finish(self.engine)
        return edits if self.header_line is self._header_line else edits | {0: self.header_line}


class _RepairedLog:
    """The output of the rule engine for `source`, which is computed again each time that it is read."""

    def __init__(self, source: LineSource, options: ValidationOptions) -> None:
        self._source = source
        self._options = options
        self._header_line: bytes | None = None  # known once the engine has reached the end
        self._defects: list[Defect] = []

    def iter_lines(self) -> Iterator[bytes]:
        repair = _RulePass(self._source.iter_lines(), self._options, is_repairing=True)
        yield self._header_line or repair.header_line
        yield from repair.iter_row_lines()
        self._header_line, self._defects = repair.header_line, repair.defects

    def validate(self) -> tuple[_RulePass, list[Defect]]:
        """Return a pass over the repaired lines, and the defects. Raise `CorruptLogError` unless they are valid."""
        check = _RulePass(self.iter_lines(), self._options)
        edits = check.collect_edits()
        if edits != {} or check.header_line != self._header_line:
            # The end of a fork's inherited events can change its header, so the first run may have had a stale one.
            for _ in self.iter_lines():
                pass
            check = _RulePass(self.iter_lines(), self._options)
            edits = check.collect_edits()
        if edits != {}:
            raise CorruptLogError("doctor.unrepairable", seq=check.engine.event_count)
        return check, self._defects
