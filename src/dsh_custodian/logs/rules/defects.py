"""The kinds of defect that the rules find in events, and the record of those found in one log."""

from dataclasses import dataclass, field
from enum import StrEnum

from dsh_custodian.messages import Message

_MAX_SUBJECTS = 20
_MAX_SUBJECT_LENGTH = 80


class DefectKind(StrEnum):
    """Each has the messages `defects.<value>`, for what is wrong, and `defects.<value>-repair`."""

    EXTRA_FIELD = "extra-field"
    BAD_VALUE = "bad-value"
    OLD_DESCRIPTOR = "old-descriptor"
    MESSAGE_ID = "message-id"
    CALL_ID = "call-id"
    CUSTOM_SOURCE = "custom-source"
    STREAM = "stream"
    UNKNOWN_CONTENT = "unknown-content"
    UNKNOWN_EVENT = "unknown-event"
    UNFLAGGED_EVENT = "unflagged-event"
    INVALID_EVENT = "invalid-event"
    TOO_EARLY = "too-early"
    LEFT_OPEN = "left-open"
    NUMBERING = "numbering"
    STRAY_RESULT = "stray-result"
    BAD_REFERENCE = "bad-reference"
    BAD_REPLACEMENT = "bad-replacement"
    REWIND_MARKER = "rewind-marker"
    AGENT_NAME = "agent-name"
    INBOX = "inbox"
    END_REASON = "end-reason"
    PROJECTED_VALUE = "projected-value"
    LONE_SURROGATE = "lone-surrogate"
    TASK_HISTORY = "task-history"
    TEAM_RECORD = "team-record"


# The host's format validation accepts these. They fail later: on resuming, in a projection, or at the provider.
RUNTIME_KINDS = frozenset(
    {
        DefectKind.INBOX,
        DefectKind.END_REASON,
        DefectKind.PROJECTED_VALUE,
        DefectKind.LONE_SURROGATE,
        DefectKind.TASK_HISTORY,
        DefectKind.TEAM_RECORD,
    }
)


@dataclass
class Defect:
    """All occurrences of one kind of defect in a log."""

    kind: DefectKind
    first_seq: int = 0
    count: int = 0  # of rows
    subjects: list[str] = field(default_factory=list)  # the names of the affected fields, or else the event types

    def describe(self) -> Message:
        return Message(f"defects.{self.kind}", count=self.count, subjects=sorted(self.subjects))

    def describe_repair(self) -> Message:
        return Message(f"defects.{self.kind}-repair", count=self.count, subjects=sorted(self.subjects))


class DefectLog:
    """Collects the defects of one row at a time, and totals them by kind."""

    def __init__(self) -> None:
        self.totals: dict[DefectKind, Defect] = {}
        self.pending: list[tuple[DefectKind, str]] = []  # of the current row
        self._seq = 0
        self._event_type = "session"
        self._generated_id_count = 0

    def start_row(self, seq: int, event_type: str) -> None:
        """Add the pending defects to the totals, and attribute later ones to the row at `seq`."""
        if self.pending:
            self.commit()
        self._seq, self._event_type = seq, event_type

    def add(self, kind: DefectKind, *subjects: str) -> None:
        """Record a defect in the current row. Without `subjects`, its subject is the row's event type."""
        self.pending += [(kind, subject) for subject in subjects or [self._event_type]]

    def commit(self) -> None:
        """Add the pending defects to the totals."""
        for kind in sorted({kind for kind, _ in self.pending}):
            self.totals.setdefault(kind, Defect(kind, self._seq)).count += 1
        for kind, subject in self.pending:
            subjects = self.totals[kind].subjects
            if len(subjects) < _MAX_SUBJECTS and subject[:_MAX_SUBJECT_LENGTH] not in subjects:
                subjects.append(subject[:_MAX_SUBJECT_LENGTH])
        self.pending.clear()

    def generate_id(self) -> str:
        """Return an id that is unique in the log, and the same in every pass over it."""
        self._generated_id_count += 1
        return f"repaired-{self._seq}-{self._generated_id_count}"
