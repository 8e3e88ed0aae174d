"""Describing the conversations of a home, and the rule that selects among them."""

import os
from typing import TypedDict

import msgspec

from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import is_same_path
from dsh_custodian.home.sidebar import Sidebar
from dsh_custodian.messages import Message
from dsh_custodian.state.paths import get_time_ms
from dsh_custodian.state.session_sizes import compute_sessions_size
from dsh_custodian.transaction.host import Residents


class ConversationRow(TypedDict):
    id: str
    title: str
    project: str
    last_activity: int
    children: int
    size: int
    problem: Message | None
    archived: bool
    pinned: bool
    open: bool  # a host has loaded it or one of its agents
    running: bool  # it or one of its agents is in a turn


class ConversationRule(msgspec.Struct, frozen=True):
    archived: bool = False
    min_idle_seconds: float | None = None
    project: str | None = None  # exactly this directory: a parent or a part of the path would select too much

    @property
    def is_set(self) -> bool:
        return self != ConversationRule()

    def matches(self, row: ConversationRow) -> bool:
        if self.archived and not row["archived"]:
            return False
        if self.min_idle_seconds is not None and not is_idle_for(row["last_activity"], self.min_idle_seconds):
            return False
        return self.project is None or is_same_project(self.project, row["project"])


def make_conversation_row(
    index: SessionIndex, conversation_id: str, sidebar: Sidebar, residents: Residents
) -> ConversationRow:
    header = index.get_header(conversation_id)
    header_error = index.header_errors.get(conversation_id)
    subtree_ids = index.get_subtree_ids(conversation_id)
    resident_ids = [session_id for session_id in subtree_ids if session_id in residents]
    return {
        "id": conversation_id,
        "title": index.get_title(conversation_id),
        "project": header.cwd if header else "",
        "last_activity": index.get_last_activity(subtree_ids),
        "children": len(subtree_ids) - 1,
        "size": compute_sessions_size(index, subtree_ids),
        "problem": header_error.text if header_error else None,
        "archived": conversation_id in sidebar.archived_ids,
        "pinned": conversation_id in sidebar.pinned_ids,
        "open": bool(resident_ids),
        "running": any(residents[session_id] for session_id in resident_ids),
    }


def list_conversations(index: SessionIndex, sidebar: Sidebar, residents: Residents) -> list[ConversationRow]:
    """Return every conversation, the most recently active first, without the blank ones that the host hides."""
    index.prefetch_summaries(index.directories)
    conversation_ids = (id for id in index.list_conversation_ids() if not index.is_blank(id))
    rows = [make_conversation_row(index, id, sidebar, residents) for id in conversation_ids]
    return sorted(rows, key=lambda row: -row["last_activity"])


def is_idle_for(last_activity: int, seconds: float) -> bool:
    """Return whether `last_activity` is at least `seconds` ago. An unknown time (0) is not known to be old."""
    return seconds == 0 or 0 < last_activity <= get_time_ms() - seconds * 1000


def is_same_project(first: str, second: str) -> bool:
    """Return whether two absolute paths are the same directory, which need not exist any more."""
    if not first or not second:
        return False
    if is_same_path(first, second):
        return True
    try:
        return os.path.samefile(first, second)
    except (OSError, ValueError):
        return False
