"""Deleting one conversation with all its agents. No log is rewritten."""

import os
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

import msgspec

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.fs import files
from dsh_custodian.home import roots, sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.home.sidebar import Sidebar, SidebarState
from dsh_custodian.home.worktrees import find_worktrees
from dsh_custodian.logs.header import try_read_directory_header
from dsh_custodian.messages import Message
from dsh_custodian.planning.agent_tree import AgentNode, AgentTree
from dsh_custodian.planning.conversations import ConversationRow, ConversationRule, make_conversation_row
from dsh_custodian.planning.effects import list_queued_messages, make_drop_effect
from dsh_custodian.planning.names import describe_conversation, format_display_name, quote_conversation
from dsh_custodian.planning.purge import Purger, compute_content_version, make_purge_effects
from dsh_custodian.planning.removal import plan_move_to_trash
from dsh_custodian.state import journal, pending, trash
from dsh_custodian.state.journal import Change
from dsh_custodian.state.paths import get_time_ms, make_unique_name
from dsh_custodian.state.pending import Deferral
from dsh_custodian.state.session_sizes import compute_entries_size
from dsh_custodian.state.trash import AgentRef, TrashEntry
from dsh_custodian.transaction.commit import Plan, make_preconditions
from dsh_custodian.transaction.consent import Effect, add_version, get_keys, require_consent, strip_version
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.runner import PlannedBatchResult, run_transaction

# Which conversations are never deleted: none; pinned and running ones; or also those that are merely open.
Protection = Literal["nothing", "running", "open"]
ExclusionReason = Literal["pinned", "running", "open", "rule"]

_EXCLUSION_MESSAGES: dict[ExclusionReason, str] = {
    "pinned": "conversations.protected-pinned",
    "running": "conversations.protected-running",
    "open": "conversations.protected-open",
    "rule": "conversations.protected-rule",
}
_STORED_BYTES_PER_SESSION = 2048  # an upper estimate for the journal and the manifest together


class DeletedConversation(TypedDict):
    id: str
    title: str
    project: str
    children: int
    size: int
    entry: str | None  # in the trash
    worktrees: list[str]  # that it or its agents worked in; they stay


class ExcludedConversation(TypedDict):
    id: str
    title: str
    reason: ExclusionReason
    text: Message


class DeleteResult(PlannedBatchResult):
    purge: bool
    deleted: list[DeletedConversation]
    deferred: list[DeletedConversation]  # archived now, and deleted when the host next starts
    spared: list[ExcludedConversation]  # by the rule or the protection, which is not a failure
    size: int  # of everything that was deleted
    freed: int  # 0 while it is in the trash
    batch: str | None  # `restore` takes it to undo the whole deletion, and `empty-trash` to free its space


class _Target(NamedTuple):
    """A conversation as one plan sees it."""

    row: ConversationRow
    agents: list[AgentNode]
    session_ids: list[str]  # the conversation, and its agents that have a directory
    residents: Residents  # those among the conversation and its agents
    can_close: bool
    can_archive: bool

    @property
    def id(self) -> str:
        return self.row["id"]

    @property
    def name(self) -> Message:
        return quote_conversation(self.id, self.row["title"])


def make_empty_result(*, dry_run: bool, purge: bool) -> DeleteResult:
    return {
        "dry_run": dry_run,
        "effects": [],
        "purge": purge,
        "cancelled": False,
        "deleted": [],
        "deferred": [],
        "spared": [],
        "skipped": [],
        "size": 0,
        "freed": 0,
        "batch": None,
        "kept": [],
    }


class ConversationDeleter(msgspec.Struct, frozen=True):
    """Deletes the conversations of one operation: permanently if it has a `purger`, and otherwise to the trash."""

    context: Context
    rule: ConversationRule
    protection: Protection
    batch: str | None
    purger: Purger | None

    def delete(self, conversation_id: str, agreed_keys: Collection[str] | None, *, dry_run: bool) -> DeleteResult:
        """Delete, defer or exclude one conversation."""
        context = self.context
        was_open = False
        dropped_messages: dict[str, Message] = {}  # the last plan sees the conversation closed and its inbox empty

        def plan_deletion(index: SessionIndex, residents: Residents) -> tuple[Plan | None, DeleteResult]:
            nonlocal was_open
            plan, result = self._plan_deletion(index, residents, conversation_id, dry_run=dry_run)
            if plan and not dry_run and not was_open and conversation_id in residents:
                _require_writable(index.home, plan)
                was_open = True
            dropped_messages.update(
                {one["key"]: one["text"] for one in result["effects"] if one["key"].startswith("drop:")}
            )
            return plan, result

        try:
            result = run_transaction(context, conversation_id, plan_deletion, dry_run=dry_run, agreed_keys=agreed_keys)
        except Exception as error:
            is_unfinished = conversation_id in journal.list_pending(context.home)
            if not was_open or is_unfinished or not self._show_if_closed(conversation_id):
                raise
            cause = convert_error(error)
            raise CustodianError(cause.code, "conversations.closed-but-kept", cause=cause.text) from error
        if dry_run:
            return result
        if result["deferred"]:
            require_consent(result["effects"], agreed_keys)
            self._defer(conversation_id, result)
        elif result["deleted"]:
            pending.delete_deferral(context.home, conversation_id)
        elif was_open:
            self._show_if_closed(conversation_id)
        result["kept"] += [Message("conversations.note-dropped", effect=text) for text in dropped_messages.values()]
        return result

    def _plan_deletion(
        self, index: SessionIndex, residents: Residents, conversation_id: str, *, dry_run: bool
    ) -> tuple[Plan | None, DeleteResult]:
        result = make_empty_result(dry_run=dry_run, purge=self.purger is not None)
        target = self._describe_target(index, residents, conversation_id)
        if reason := self._find_exclusion(index, target):
            text = Message(_EXCLUSION_MESSAGES[reason], title=target.name)
            result["spared"].append({"id": target.id, "title": target.row["title"], "reason": reason, "text": text})
            result["kept"].append(text)
            return None, result
        if not target.can_close and not target.can_archive:
            raise CustodianError("session-open", "conversations.session-open.cannot-close", title=target.name)

        sidebar_state = _read_sidebar_state(index.home, target.id)
        change = Change(
            make_unique_name(index.home),
            target.id,
            exclusive_sessions=[(id, Path(path)) for id in target.session_ids for path in index.get_directories(id)],
            removed_ids=target.session_ids,
            sidebar=sidebar.plan_removal(sidebar_state),
        )
        if self.purger:
            plan, freed = _plan_purge(index, self.purger, target, change)
        else:
            plan, freed = _plan_trashing(index, target, change, sidebar_state, self.batch), 0
        result["effects"] = [*plan.effects, *self._make_side_effects(target, sidebar_state)]

        worktrees = find_worktrees(index, target.session_ids)
        result["kept"] += [Message("conversations.note-worktree", path=path) for path in worktrees]
        if sidebar_state is None:
            result["kept"].append(Message("conversations.note-sidebar-unreadable", title=target.name))
        conversation: DeletedConversation = {
            "id": target.id,
            "title": target.row["title"],
            "project": target.row["project"],
            "children": len(target.session_ids) - 1,
            "size": target.row["size"],
            "entry": change.name if target.can_close and not (self.purger or dry_run) else None,
            "worktrees": worktrees,
        }
        if not target.can_close:
            result["deferred"].append(conversation)
            return None, result
        result["deleted"].append(conversation)
        result["size"], result["freed"] = target.row["size"], freed
        agents_to_stop = {agent.id: agent.parent_id for agent in target.agents}
        return plan._replace(agents_to_stop=agents_to_stop, effects=result["effects"]), result

    def _describe_target(self, index: SessionIndex, residents: Residents, conversation_id: str) -> _Target:
        is_present = conversation_id in index.directories
        if not is_present and (not self.purger or self.protection != "nothing"):
            raise CustodianError("unknown-session", "home.unknown-session.gone")
        # A conversation that is named explicitly can be deleted even if the host's list is unreadable.
        needs_sidebar = self.protection != "nothing"
        index.prefetch_summaries(index.get_subtree_ids(conversation_id))
        row = make_conversation_row(
            index, conversation_id, sidebar.read_sidebar(index.home) if needs_sidebar else Sidebar(), residents
        )
        if not is_present and (entries := _find_conversation_entries(index.home, conversation_id)):
            row["title"], row["size"] = entries[0].title, compute_entries_size(index, entries)
        can_close = can_archive = True
        if conversation_id in residents:
            options = self.context.host.get_close_options(conversation_id)
            can_close, can_archive = options["can_close"], options["can_archive"]
            row["title"] = options["title"] or row["title"]  # its log gets a new title only later

        tree = AgentTree(index, conversation_id, require_root_roster=False)
        agents = [node for node in tree.nodes.values() if not node.is_foreign]
        session_ids = [conversation_id, *(agent.id for agent in agents if agent.has_directory)]
        all_ids = (conversation_id, *(agent.id for agent in agents))
        own_residents = {id: residents[id] for id in all_ids if id in residents}
        return _Target(row, agents, session_ids, own_residents, can_close, can_archive)

    def _find_exclusion(self, index: SessionIndex, target: _Target) -> ExclusionReason | None:
        if not self.rule.matches(target.row):
            return "rule"
        if self.protection != "nothing" and target.row["pinned"]:
            return "pinned"
        if self.protection != "nothing" and any(target.residents.values()):
            return "running"
        if self.protection == "open" and target.residents:
            return "open"
        return None

    def _make_side_effects(self, target: _Target, sidebar_state: SidebarState | None) -> list[Effect]:
        """Return what the deletion unpins, closes, stops and drops."""
        effects: list[Effect] = []
        if sidebar_state and sidebar_state["pinned"]:
            effects.append(
                {"key": f"pinned:{target.id}", "text": Message("conversations.effect-pinned", title=target.name)}
            )
        if not target.can_close:
            effects.append(
                {"key": f"defer:{target.id}", "text": Message("conversations.effect-defer", title=target.name)}
            )
        elif target.residents:
            effects.append(
                {"key": f"close:{target.id}", "text": Message("conversations.effect-close", title=target.name)}
            )
        agents = {agent.id: agent.ref for agent in target.agents}
        for session_id in (id for id, is_running in target.residents.items() if is_running):
            if session_id == target.id:
                text = Message("conversations.effect-stop", title=target.name)
            else:
                agent_name = format_display_name(agents[session_id])
                text = Message("conversations.effect-stop-agent", agent=agent_name, title=target.name)
            effects.append({"key": f"stop:{session_id}", "text": text})
        lead: AgentRef = {"id": target.id, "name": None, "label": target.row["title"], "teammate": False}
        messages = list_queued_messages(self.context.host, target.residents, [lead, *agents.values()], agents)
        return effects + [make_drop_effect(message) for message in messages]

    def _defer(self, conversation_id: str, result: DeleteResult) -> None:
        home, title = self.context.home, result["deferred"][0]["title"]
        state = _read_sidebar_state(home, conversation_id)
        deferral = Deferral(
            conversation_id=conversation_id,
            requested_at=get_time_ms(),
            purge=self.purger is not None,
            batch=self.batch,
            # Archiving appends to the logs. The next start looks for new prompts instead of comparing versions.
            agreed=[strip_version(key) for key in get_keys(result["effects"])],
            sidebar=dict(state) if state else None,
        )
        pending.write_deferral(home, deferral)  # first, since archiving drops the pin and the reminders
        self.context.host.archive_conversation(conversation_id)
        result["kept"].append(Message("conversations.note-deferred", title=quote_conversation(conversation_id, title)))

    def _show_if_closed(self, conversation_id: str) -> bool:
        """Put a conversation that was closed but not deleted back into the sidebar. Return whether it was closed."""
        with suppress(CustodianError):  # a host that has exited shows it at its next start
            if conversation_id not in self.context.host.get_residents(conversation_id):
                self.context.host.show_conversation(conversation_id)
                return True
        return False


def _plan_trashing(
    index: SessionIndex, target: _Target, change: Change, sidebar_state: SidebarState | None, batch: str | None
) -> Plan:
    """Return the plan that moves the conversation to the trash."""
    entry = TrashEntry(
        name=change.name,
        kind="conversation",
        created=get_time_ms(),
        conversation_id=target.id,
        batch=batch,
        title=target.row["title"],
        items=trash.list_items_of_sessions(index, target.session_ids),
        descendants=[agent.ref for agent in target.agents],
        sidebar=dict(sidebar_state) if sidebar_state else None,
        sessions_root=roots.get_root_name(index.home),
    )
    # The conversation's own directory moves first, so this holds for as long as a host can continue it.
    change = msgspec.structs.replace(change, preconditions=make_preconditions([change.exclusive_sessions[0][1]]))
    plan = plan_move_to_trash(index, change, entry)
    size = target.row["size"]
    text = Message("conversations.effect-trash", title=target.name, n=len(target.session_ids) - 1, size=size)
    return plan._replace(effects=[{"key": _get_effect_key("delete-conversation", target), "text": text}])


def _plan_purge(index: SessionIndex, purger: Purger, target: _Target, change: Change) -> tuple[Plan, int]:
    """Return the plan that deletes the conversation permanently, and the number of bytes that it frees."""
    is_present = target.id in index.directories
    entries = [] if is_present else _find_conversation_entries(index.home, target.id)
    _require_one_conversation(index.home, target.id, entries)
    names = {session_id: describe_conversation(session_id, "") for session_id in target.session_ids}
    purge = purger.plan_purge(index, target.id, names, entries)

    message_key = "conversations.effect-purge" if is_present else "conversations.effect-purge-remains"
    text = Message(message_key, title=target.name, n=len(target.session_ids) - 1, size=target.row["size"])
    version = compute_content_version(index, target.residents, target.session_ids)
    effect: Effect = {"key": add_version(_get_effect_key("purge-conversation", target), version), "text": text}
    other_names = {session_id: name for session_id, name in purge.names.items() if session_id not in names}
    plan = Plan(change, effects=[effect, *make_purge_effects(index, {}, other_names)])
    return purge.add_to_plan(index, plan), purge.freed


def _get_effect_key(action: str, target: _Target) -> str:
    """Return a key that changes with the conversation's agents, so that the user is asked again about a new one."""
    return f"{action}:{target.id}:{zlib.crc32(ascii(sorted(target.session_ids)).encode()):x}"


def _find_conversation_entries(home: Home, conversation_id: str) -> list[TrashEntry]:
    entries = trash.find_entries(home, [conversation_id])
    return [entry for entry in entries if entry.kind == "conversation" and entry.conversation_id == conversation_id]


def _require_one_conversation(home: Home, conversation_id: str, entries: list[TrashEntry]) -> None:
    """Refuse if `entries` hold different conversations that had the same id."""
    directories = [entry.list_session_directories(home).get(conversation_id) for entry in entries]
    headers = [try_read_directory_header(str(directory)) for directory in directories if directory]
    if len({header.created_at for header in headers if header}) > 1:
        names = [entry.name for entry in entries]
        raise CustodianError("ambiguous-entry", "conversations.ambiguous-entry", session=conversation_id, names=names)


def _read_sidebar_state(home: Home, conversation_id: str) -> SidebarState | None:
    """Return the state that the user gave the conversation, and not the one that deferring its deletion caused."""
    state = sidebar.read_sidebar_state(home, conversation_id)
    deferral = pending.read_deferral(home, conversation_id)
    deferred_state = sidebar.parse_stored_state(deferral.sidebar) if deferral else None
    if not (state and deferred_state):
        return state
    if state["archived"]:
        return deferred_state
    return state | {"reminders": deferred_state["reminders"] | state["reminders"]}


def _require_writable(home: Home, plan: Plan) -> None:
    """Raise now for a read-only or full disk, since closing a conversation cannot be undone."""
    import tempfile  # slow to import

    if plan.frees_space:
        return
    for directory in (home.journals, home.trash):
        files.make_directory(directory)
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.write(os.urandom(_STORED_BYTES_PER_SESSION * len(plan.change.removed_ids)))
            probe.flush()
            os.fsync(probe.fileno())
