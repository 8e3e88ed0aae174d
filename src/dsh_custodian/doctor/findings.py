"""The results of a check, and the input of a repair's planner."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypedDict

from dsh_custodian.doctor.log_checker import LogChecker
from dsh_custodian.errors import CustodianError, SkippedItem
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.logs.frames import LogFile
from dsh_custodian.logs.repair.edits import LogEncoder
from dsh_custodian.logs.roster import RosterRow
from dsh_custodian.messages import Message
from dsh_custodian.planning.names import format_display_name, make_agent_ref, quote_conversation, shorten_id
from dsh_custodian.state.journal import NO_CONVERSATION, Change
from dsh_custodian.state.paths import get_time_ms, make_unique_name
from dsh_custodian.state.trash import TrashEntry
from dsh_custodian.transaction.consent import Effect
from dsh_custodian.transaction.host import Residents

UNREADABLE = "unreadable"
_KEY_DIGITS = 16


class Finding(TypedDict):
    key: str  # stable while the cause, the repair and its loss are unchanged
    kind: str
    conversation: str | None
    session: str | None
    title: str  # of the conversation, or empty
    project: str  # the working directory of the conversation, or empty
    last_activity: int | None  # of the session, in milliseconds since the epoch
    agent: str  # the name of the session, if it is a subagent or a teammate
    cause: Message
    fix: Message | None  # describes a repair that keeps every turn
    salvage: Message | None  # describes a repair that loses events, and the loss
    lost_turns: int | None  # by the salvage, if that is known
    subjects: list[str]  # the affected ids or paths
    needs_restart: bool  # a running host notices the repair only at its next start


class Diagnosis(TypedDict):
    session: str | None  # the id of the requested session
    checked_at: int  # when the check ended, in milliseconds since the epoch
    checked: int  # the number of logs
    unverified: int  # checked logs that passed our rules, but that no running host has validated
    old_formats: int  # checked logs that are valid, and that `upgrade` would convert
    other_formats: int  # logs that were not checked, because a later host wrote them
    summary: Message
    findings: list[Finding]  # that remain
    warnings: list[Finding]  # they have no repair, and do not affect the exit status
    mended: list[Finding]  # the repaired findings
    skipped: list[SkippedItem]
    batch: str | None  # the name that `restore` takes to undo the repairs


def make_finding(
    index: SessionIndex,
    kind: str,
    session_id: str | None,
    cause: Message,
    fix: Message | None = None,
    subjects: Sequence[str] = (),
    *,
    salvage: Message | None = None,
    lost_turns: int | None = None,
    needs_restart: bool = False,
) -> Finding:
    """Return a finding about `session_id`, or about the whole home if that is None."""
    conversation_id = index.get_conversation_id(session_id) if session_id else None
    header = index.get_header(conversation_id) if conversation_id else None
    identity = ascii((session_id, cause, fix, salvage, list(subjects)))
    return {
        "key": f"{kind}:{hashlib.sha256(identity.encode()).hexdigest()[:_KEY_DIGITS]}",
        "kind": kind,
        "conversation": conversation_id,
        "session": session_id,
        "title": index.get_title(conversation_id) if conversation_id else "",
        "project": header.cwd if header else "",
        "last_activity": (index.get_last_activity([session_id]) or None) if session_id else None,
        "agent": _get_agent_name(index, session_id) if session_id else "",
        "cause": cause,
        "fix": fix,
        "salvage": salvage,
        "lost_turns": lost_turns,
        "subjects": list(subjects),
        "needs_restart": needs_restart,
    }


def has_repair(finding: Finding, *, salvage: bool) -> bool:
    """Return whether `finding` has a repair. One that loses events counts only if `salvage` is set."""
    return finding["fix"] is not None or (salvage and finding["salvage"] is not None)


def make_repair_effect(finding: Finding) -> Effect:
    """Return the line of a question that says what the repair of `finding` does. It has the finding's key."""
    subject = Message("doctor.the-home")
    if conversation_id := finding["conversation"]:
        subject = quote_conversation(conversation_id, finding["title"])
    if finding["agent"]:
        subject = Message("findings.agent-of", agent=finding["agent"], conversation=subject)
    text = Message("findings.effect", subject=subject, repair=finding["fix"] or finding["salvage"] or finding["cause"])
    return {"key": finding["key"], "text": text}


def format_row_name(row: RosterRow) -> str:
    return format_display_name(make_agent_ref(row))


def join_sentences(sentences: Iterable[Message]) -> Message:
    """Return one message that concatenates `sentences`, which must not be empty."""
    joined, *remaining = sentences
    for sentence in remaining:
        joined = Message("doctor.and-then", first=joined, second=sentence)
    return joined


def _get_agent_name(index: SessionIndex, session_id: str) -> str:
    """Return the name from the parent's roster, else from the agent's own descriptor. Empty for a conversation."""
    header = index.get_header(session_id)
    if not header or not header.parent_id:
        return ""
    with suppress(CustodianError, OSError, KeyError):
        if index.require_log(header.parent_id).version == CURRENT_FORMAT:
            return format_row_name(index.get_roster(header.parent_id).rows[session_id])
    descriptor = index.read_descriptor(session_id) or {}
    return str(descriptor.get("label") or shorten_id(session_id))


@dataclass(frozen=True)
class RepairContext:
    """A finding and the current state of the home. A planner repeats its check, and changes only the subjects."""

    index: SessionIndex
    residents: Residents
    finding: Finding
    batch: str
    checker: LogChecker
    encoder: LogEncoder
    default_container: type[LogFile]

    @property
    def session_id(self) -> str:
        return self.finding["session"] or ""

    @property
    def subjects(self) -> list[str]:
        return self.finding["subjects"]

    def make_change(self) -> Change:
        """Return an empty change of the finding's conversation."""
        conversation_id = self.index.get_conversation_id(self.session_id or NO_CONVERSATION)
        return Change(make_unique_name(self.index.home), conversation_id)

    def make_entry(self, change: Change) -> TrashEntry:
        """Return the empty trash entry by which `restore` undoes `change`."""
        return TrashEntry(
            name=change.name,
            kind="repair",
            created=get_time_ms(),
            conversation_id=change.conversation_id,
            batch=self.batch,
            title=self.finding["title"],
        )
