"""Describing one conversation or agent: what it was asked, and what came of it."""

from typing import Literal, TypedDict

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.home.index import OVERVIEW, SessionIndex
from dsh_custodian.logs.errors import make_damaged_log_error
from dsh_custodian.logs.events import get_string
from dsh_custodian.logs.summary import LogSummary, SessionOverview, read_overview
from dsh_custodian.logs.transcript import read_transcript
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.planning.names import format_display_name
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.planning.session_locator import LocatedSession, SessionLocator
from dsh_custodian.state.session_sizes import compute_sessions_size, compute_trashed_size
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context

MAX_TEXT_LENGTH = 20_000  # characters of the prompt, and of the answer

Outcome = Literal["running", "completed", "stopped", "failed", "cut-off", "interrupted", "none", "unknown"]

_OUTCOMES_BY_END_REASON: dict[str, Outcome] = {
    "completed": "completed",
    "aborted": "stopped",
    "blocked": "stopped",
    "error": "failed",
    "max-tokens": "cut-off",
    "interrupted": "interrupted",
}
_OUTCOME_TEXTS: dict[Outcome, Message] = {
    "running": Message("conversations.outcome-running"),
    "completed": Message("conversations.outcome-completed"),
    "stopped": Message("conversations.outcome-stopped"),
    "failed": Message("conversations.outcome-failed"),
    "cut-off": Message("conversations.outcome-cut-off"),
    "interrupted": Message("conversations.outcome-interrupted"),
    "none": Message("conversations.outcome-none"),
    "unknown": Message("conversations.outcome-unknown"),
}


class ShowRequest(Request, frozen=True, kw_only=True):
    session: str
    target: str | None = None  # an agent at any depth below it


class TaskRow(TypedDict):
    id: str | None  # a team's task has one, and an item of the session's own to-do list has none
    subject: str
    status: str


class ShowResult(TypedDict):
    id: str
    parent: str | None  # None for a conversation
    title: str
    name: str | None
    label: str
    prompt: str  # the first
    answer: str  # the last
    shortened: bool  # the prompt or the answer exceeds the limit
    outcome: Outcome  # of the last turn
    outcome_text: Message
    turns: int
    tasks: list[TaskRow]
    cwd: str
    size: int  # with its descendants
    descendants: int
    created: int | None
    last_activity: int | None
    entry: str | None  # the trash entry that holds it
    problem: Message | None  # why the log could not be read completely


@declare_operation("show", callers={CLI, GUI}, writes=False, runs_in_host=False)
def show_session(context: Context, request: ShowRequest) -> ShowResult:
    index = context.index
    locator, session = locate_session(index, request)
    ref, summary = locator.get_ref(session), _get_summary(index, session)
    overview, problem = _read_overview(index, session)
    is_running = context.get_all_residents().get(session.id, False)
    outcome = "running" if is_running else "unknown" if problem else _get_outcome(overview, summary)
    outcome_text = _OUTCOME_TEXTS[outcome]
    if outcome == "failed" and overview.end_error:
        outcome_text = Message("conversations.outcome-failed-with", cause=overview.end_error)
    # What was removed from it earlier is no longer a part of it.
    descendants = [one for one in locator.list_descendants(session.id) if one.entry is session.entry and one.directory]
    members = [one for one in (session, *descendants) if one.directory]
    index.prefetch_summaries(one.id for one in members)
    directories = {one.id: str(one.directory) for one in members}
    stored_title = session.entry.title if session.entry else index.projections.read_title(session.id)
    working_directories = [session.header.cwd if session.header else "", *summary.working_directories]
    return {
        "id": session.id,
        "parent": session.parent_id,
        "title": summary.title or ("" if session.parent_id else stored_title),
        "name": ref["name"],
        "label": ref["label"],
        "prompt": overview.first_prompt[:MAX_TEXT_LENGTH],
        "answer": overview.last_answer[:MAX_TEXT_LENGTH],
        "shortened": max(len(overview.first_prompt), len(overview.last_answer)) > MAX_TEXT_LENGTH,
        "outcome": outcome,
        "outcome_text": outcome_text,
        "turns": summary.turn_count,
        "tasks": _list_tasks(locator, session, overview),
        "cwd": working_directories[-1],
        "size": (compute_trashed_size if session.entry else compute_sessions_size)(index, directories),
        "descendants": len(descendants),
        "created": session.header.created_at if session.header else None,
        "last_activity": max((_get_summary(index, one).last_activity for one in members), default=None),
        "entry": session.entry.name if session.entry else None,
        "problem": problem,
    }


class TranscriptResult(TypedDict):
    id: str
    title: str
    blocks: list[Message | str]  # of Markdown, to be joined with blank lines
    complete: bool  # False if a part of the log is unreadable


@declare_operation("transcript", callers={CLI, GUI}, writes=False, runs_in_host=False)
def get_transcript(context: Context, request: ShowRequest) -> TranscriptResult:
    """Return a whole conversation or agent as Markdown, also if it is corrupt, in an old format or in the trash."""
    locator, session = locate_session(context.index, request)
    if not (log := session.find_log()):
        raise CustodianError("damaged-log", "conversations.no-log")
    if session.parent_id:
        title = format_display_name(locator.get_ref(session))
    else:
        title = session.entry.title if session.entry else context.index.get_title(session.id)
    blocks, is_complete = read_transcript(log, session.id, title)
    return {"id": session.id, "title": title, "blocks": blocks, "complete": is_complete}


def locate_session(index: SessionIndex, request: ShowRequest) -> tuple[SessionLocator, LocatedSession]:
    """Find the session among the present ones first. The trash may be large, so it is read only if that fails."""
    session_id = SessionResolver(index).resolve(request.session)
    for include_trash in (False, True):
        locator = SessionLocator(index, session_id, include_trash=include_trash)
        session = locator.find_agent(session_id, request.target) if request.target else locator.sessions.get(session_id)
        if session:
            return locator, session
    if request.target:
        raise CustodianError("unknown-target", "conversations.unknown-target", query=request.target)
    raise CustodianError("unknown-session", "home.unknown-session", query=request.session)


def _list_tasks(locator: SessionLocator, session: LocatedSession, overview: SessionOverview) -> list[TaskRow]:
    """Return the whole task board of a lead or the tasks that an agent owns, and then the session's to-do list."""
    root_id = locator.get_team_root(session).id
    board = locator.get_roster(root_id)
    tasks = board.tasks.values() if root_id == session.id else board.get_owned_tasks(session.id)
    rows: list[TaskRow] = [
        {"id": task["id"], "subject": task["subject"], "status": get_string(task, "status")}
        for task in tasks
        if task.get("status") != "deleted"
    ]
    for todo in overview.todos:
        rows.append({"id": None, "subject": get_string(todo, "content"), "status": get_string(todo, "status")})
    return rows


def _get_outcome(overview: SessionOverview, summary: LogSummary) -> Outcome:
    if overview.end_reason:
        return _OUTCOMES_BY_END_REASON.get(overview.end_reason, "unknown")
    return "interrupted" if summary.turn_count else "none"


def _get_summary(index: SessionIndex, session: LocatedSession) -> LogSummary:
    return (
        index.read_summary(session.directory) if session.entry and session.directory else index.get_summary(session.id)
    )


def _read_overview(index: SessionIndex, session: LocatedSession) -> tuple[SessionOverview, Message | None]:
    """Return what can be read of the session, and why that is not all."""
    path = session.find_log()
    if path is None:
        return SessionOverview(), Message("conversations.no-log")
    try:
        overview = index.cache.read(OVERVIEW, path, read_overview, verify=False)
    except OSError as error:
        return SessionOverview(), convert_error(error).text
    return overview, make_damaged_log_error(session.id, overview.corruption).text if overview.corruption else None
