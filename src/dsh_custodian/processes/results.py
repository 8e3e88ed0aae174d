"""The results of the operations on processes. Their keys are part of the documented JSON output."""

from enum import Enum
from typing import Literal, TypedDict

from dsh_custodian.messages import Message

# In order of urgency, most urgent first.
JanitorActivity = Literal["stopped", "paused", "failing", "trial-failed", "working", "dry-run", "off"]
SelfTestState = Literal["not-needed", "untried", "passed", "failed"]
Evidence = Literal["job", "marker", "descent"]


class ReasonInfo(TypedDict):
    code: str
    message: Message
    chinese: str


class Reason(Enum):
    """Why a process is kept, or what the janitor did with it. Each value is (documented code, message key)."""

    COMMAND_RUNNING = "command-running", "processes.command-running"
    ORPHANED = "orphaned", "processes.orphaned"
    JOB_UNREADABLE = "job-unreadable", "processes.job-unreadable"
    JOB_AMBIGUOUS = "job-unclear", "processes.job-unclear"
    JOB_CONTAINS_JANITOR = "holds-janitor", "processes.holds-janitor"
    LINGERING = "lingering", "processes.lingering"
    TOO_YOUNG = "too-young", "processes.too-young"
    FIRST_IDLE_SAMPLE = "first-sighting", "processes.first-sighting"
    DRY_RUN = "dry-run", "processes.dry-run"
    OTHER_JANITOR = "other-janitor", "processes.other-janitor"
    SELF_TEST_FAILED = "unproven", "processes.unproven"
    HANDOVER_FAILED = "hand-over-failed", "processes.hand-over-failed"
    PROCESS_EXITED = "vanished", "processes.vanished"
    CLOSED = "closed", "processes.closed"
    DETACHED = "detached", "processes.detached"
    HOST_EXITED = "host-gone", "processes.host-gone"

    def __init__(self, code: str, message_key: str) -> None:
        self.code = code
        self.message_key = message_key

    def to_info(self) -> ReasonInfo:
        message = Message(self.message_key)
        return {"code": self.code, "message": message, "chinese": message.render("zh")}


class ProcessRow(TypedDict):
    pid: int
    started: int  # distinguishes this process from a later one with its pid; not a wall-clock time on every system
    program: str
    memory: int  # private bytes
    age: int  # seconds


class AttributedRow(ProcessRow):
    host: int | None  # the pid of the host that started it, if known
    session: str | None  # the id of the conversation or agent that started it
    origin: str | None  # the name of that agent, or the title of that conversation
    reason: ReasonInfo  # why it is kept, or what the janitor did with it


class RunnerRow(AttributedRow):
    members: list[int]  # the pids in its Job, if the Job was read


class LeftoverRow(AttributedRow):
    parent: int | None  # the pid of its parent if that is a leftover too; closing the parent also closes this one
    ports: list[int]  # the TCP ports on which it listens
    evidence: Evidence


class ProcessListing(TypedDict):
    hosts: list[ProcessRow]
    runners: list[RunnerRow]
    leftovers: list[LeftoverRow]


class JanitorState(TypedDict):
    state: JanitorActivity
    text: Message  # describes the other fields
    trial: SelfTestState
    closed: int  # the number of runners closed since the janitor started
    freed: int  # bytes


class CycleResult(TypedDict):
    closed: list[RunnerRow]
    kept: list[RunnerRow]
    freed: int  # bytes


class ClosedRow(ProcessRow):
    forced: bool  # it was killed, because it ignored the request to exit or could not receive one


class TerminationResult(TypedDict):
    closed: list[ClosedRow]
    forced: list[int]  # the pids that were killed
    survivors: list[ProcessRow]  # the processes that could not be terminated
    freed: int  # bytes
