"""Listing a home's hosts, runners and leftover processes, and ending leftovers."""

from contextlib import suppress
from functools import cache

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.planning.names import format_display_name, make_agent_ref
from dsh_custodian.processes.janitor_state import read_janitor_state
from dsh_custodian.processes.listing import list_home_processes
from dsh_custodian.processes.results import JanitorState, ProcessListing, ProcessRow, TerminationResult
from dsh_custodian.processes.termination import select_leftovers, terminate_leftovers
from dsh_custodian.state import trash
from dsh_custodian.transaction.consent import ConsentRequest, Effect, PlanResult, Request, require_consent
from dsh_custodian.transaction.context import Context


class ProcessesResult(ProcessListing):
    janitor: JanitorState


class ProcessRef(Request, frozen=True, kw_only=True):
    pid: int
    started: int | None = None  # from its row, so that another process that has since got the pid is refused


class CloseRequest(ConsentRequest, frozen=True, kw_only=True):
    processes: list[ProcessRef]


class CloseResult(PlanResult, TerminationResult):
    pass


@declare_operation("processes", callers={CLI, GUI}, writes=False, runs_in_host=False)
def list_processes(context: Context, request: Request) -> ProcessesResult:
    @cache
    def find_session_name(session_id: str) -> str | None:
        with suppress(CustodianError, OSError):  # the process is listed without a name
            return _find_present_name(context.index, session_id) or _find_trashed_name(context.index, session_id)
        return None

    return {**list_home_processes(context.home, find_session_name), "janitor": read_janitor_state(context.home)}


@declare_operation("close", callers={CLI, GUI}, writes=True, runs_in_host=False, recovers_first=False)
def close_processes(context: Context, request: CloseRequest) -> CloseResult:
    """End leftover processes and their children."""
    rows = select_leftovers(context.home, {process.pid: process.started for process in request.processes})
    effects = [_make_effect(row) for row in rows]
    if request.dry_run:
        return {"dry_run": True, "effects": effects, "closed": [], "forced": [], "survivors": [], "freed": 0}
    require_consent(effects, request.get_agreed_keys())
    return {"dry_run": False, "effects": effects, **terminate_leftovers(context.home, rows)}


def _make_effect(row: ProcessRow) -> Effect:
    text = Message("processes.effect-end", program=row["program"], pid=row["pid"], memory=row["memory"])
    return {"key": f"process:{row['pid']}:{row['started']}", "text": text}


def _find_present_name(index: SessionIndex, session_id: str) -> str | None:
    header = index.get_header(session_id)
    if header is None:
        return None
    if not header.parent_id:
        return index.get_title(session_id)
    # An agent's own title is the start of its prompt. Its name is in its parent's log.
    row = index.get_roster(header.parent_id).rows.get(session_id) if header.parent_id in index.directories else None
    return format_display_name(make_agent_ref(row)) if row else None


def _find_trashed_name(index: SessionIndex, session_id: str) -> str | None:
    """Return the name of a removed session. The processes that it started keep running."""
    for entry in trash.find_entries(index.home, [session_id]):
        if entry.kind == "conversation" and entry.conversation_id == session_id:
            return entry.title or None
        for agent in entry.list_agents():
            if agent["id"] == session_id:
                return format_display_name(agent)
    return None
