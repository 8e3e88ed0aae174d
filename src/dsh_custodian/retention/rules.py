"""What each rule of automatic clean-up selects, for a run and for its preview."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple, TypedDict

import msgspec

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.home.sidebar import read_sidebar
from dsh_custodian.messages import Message
from dsh_custodian.operations import WORKER
from dsh_custodian.operations.delete import DeleteRequest, delete_conversations
from dsh_custodian.operations.trash import EmptyTrashRequest, empty_trash
from dsh_custodian.planning.agent_tree import AgentTree, PruneRule, select_finished_agents
from dsh_custodian.planning.conversations import make_conversation_row
from dsh_custodian.planning.effects import get_move_key, make_move_effect
from dsh_custodian.planning.names import describe_conversation
from dsh_custodian.planning.purge import EmptyTrashResult, select_deletable_entries
from dsh_custodian.retention import state
from dsh_custodian.retention.state import DueEntries
from dsh_custodian.settings import RetentionSettings
from dsh_custodian.state import trash
from dsh_custodian.state.paths import DAY_MS, get_time_ms
from dsh_custodian.state.restore_log import hash_session_id, read_restored_hashes
from dsh_custodian.state.session_sizes import compute_sessions_size
from dsh_custodian.state.trash import AgentRef
from dsh_custodian.transaction.consent import Effect
from dsh_custodian.transaction.context import Context


class DueSubagents(NamedTuple):
    conversation_id: str
    agents: list[AgentRef]  # with their descendants
    size: int


def find_open_conversations(context: Context) -> set[str]:
    """Return the conversations of which a host has loaded any part. A run takes nothing from them."""
    return set(map(context.index.get_conversation_id, context.get_all_residents()))


def read_archive_times(context: Context, now_ms: int) -> dict[str, int]:
    archived_ids = read_sidebar(context.home).archived_ids & context.index.directories.keys()
    return state.read_archive_times(context.home, archived_ids, now_ms)


def find_due_conversations(context: Context, archive_times: dict[str, int], days: int, now_ms: int) -> list[str]:
    """Return the conversations that have been archived for `days`, without pinned and recently restored ones."""
    index, cutoff_ms = context.index, now_ms - days * DAY_MS
    restored_hashes = read_restored_hashes(context.home, cutoff_ms)
    pinned_ids = read_sidebar(context.home).pinned_ids
    return [
        session_id
        for session_id, archived_at in sorted(archive_times.items())
        if archived_at <= cutoff_ms
        and session_id not in pinned_ids
        and index.get_conversation_id(session_id) == session_id
        and restored_hashes.isdisjoint(map(hash_session_id, index.get_subtree_ids(session_id)))
    ]


def make_delete_request(conversation_ids: list[str], days: int) -> DeleteRequest:
    """Return the request that deletes those of `conversation_ids` that are archived, closed and idle for `days`."""
    return DeleteRequest(sessions=conversation_ids, archived=True, older_than=days * DAY_MS / 1000, protect="open")


def find_due_entries(context: Context, days: int, now_ms: int) -> DueEntries:
    due = state.find_due_entries(context.home, trash.list_entries(context.home), days, now_ms)
    readable_entries = [entry for entry in due.entries if entry.kind != "unreadable"]
    return due._replace(entries=select_deletable_entries(context.index, readable_entries)[0])


def plan_emptying(context: Context, entry_names: list[str]) -> EmptyTrashResult:
    """Return the dry run of `trash --empty`, which also names the descendants and backups that go with the entries."""
    return empty_trash.run(context, EmptyTrashRequest(entries=entry_names, dry_run=True), WORKER)


def find_due_subagents(context: Context, days: int, now_ms: int, excluded_ids: Collection[str]) -> list[DueSubagents]:
    """Return the subagents that `prune` takes at this age, outside pinned, recently restored and excluded sessions."""
    index = context.index
    index.require_all_readable()
    cutoff_ms = now_ms - days * DAY_MS
    restored_hashes = read_restored_hashes(context.home, cutoff_ms)
    parent_ids = (session_id for session_id in index.children if session_id in index.directories)
    skipped_ids = {*excluded_ids, *read_sidebar(context.home).pinned_ids}
    conversation_ids = sorted(set(map(index.get_conversation_id, parent_ids)) - skipped_ids)
    due = []
    for done_count, conversation_id in enumerate(conversation_ids):
        context.progress(done_count, len(conversation_ids))
        if hash_session_id(conversation_id) in restored_hashes:
            continue
        with suppress(CustodianError, OSError):  # the doctor reports a corrupt log, and a locked one is tried next time
            tree = AgentTree(index.refresh_conversation(conversation_id, (), verify_cache=False), conversation_id)
            restored_ids = [agent_id for agent_id in tree.nodes if hash_session_id(agent_id) in restored_hashes]
            selection = select_finished_agents(tree, {}, PruneRule(days * DAY_MS / 1000), restored_ids)
            members = [member for node in tree.select_topmost(selection.nodes) for member in tree.get_subtree(node)]
            size = compute_sessions_size(tree.index, [member.id for member in members if member.has_directory])
            due += [DueSubagents(conversation_id, [member.ref for member in members], size)] if members else []
    return due


class RulePreview(TypedDict):
    key: str  # of the setting
    days: int
    count: int
    size: int
    for_good: bool  # the rule deletes permanently
    text: Message  # the summary, or why the rule cannot be applied
    failed: bool
    effects: list[Effect]  # one for each item of `count`, and for what else a permanent deletion takes
    after_restart: list[Effect]  # what is due but in an open conversation, which a restart of the host closes


class _Selection(NamedTuple):
    text: Message
    item_count: int = 0
    effects: Collection[Effect] = ()
    size: int = 0
    after_restart: Collection[Effect] = ()


def preview_rules(context: Context, settings: RetentionSettings) -> list[RulePreview]:
    """Return the preview of each rule, in the order of the settings form."""
    previewer = _Previewer(context)
    emptying = _preview_rule("emptyTrashAfterDays", settings.empty_trash_after_days, previewer.select_entries)
    deletion = _preview_rule("deleteArchivedAfterDays", settings.delete_archived_after_days, previewer.select_archived)
    pruning = _preview_rule("pruneAfterDays", settings.prune_after_days, previewer.select_subagents)
    return [pruning, deletion, emptying]


def _preview_rule(key: str, days: int, select: Callable[[int], _Selection]) -> RulePreview:
    has_failed = False
    try:
        selection = select(days) if days else _Selection(Message("retention.off"))
    except (CustodianError, OSError) as error:  # as in a run, one rule's failure does not affect the others
        selection, has_failed = _Selection(convert_error(error).text), True
    text = selection.text
    if selection.after_restart:
        text = Message("retention.more-after-restart", now=text, count=len(selection.after_restart))
    return {
        "key": key,
        "days": days,
        "count": selection.item_count,
        "size": selection.size,
        "for_good": key == "emptyTrashAfterDays",
        "text": text,
        "failed": has_failed,
        "effects": list(selection.effects),
        "after_restart": list(selection.after_restart),
    }


class _Previewer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._now_ms = get_time_ms()
        self._deleted_ids: set[str] = set()  # the conversations that go whole, now or after a restart

    def select_entries(self, days: int) -> _Selection:
        entries = find_due_entries(self._context, days, self._now_ms).entries
        if not entries:
            return _Selection(Message("retention.nothing-now"))
        plan = plan_emptying(self._context, [entry.name for entry in entries])
        count, size = len(plan["entries"]), plan["size"]
        return _Selection(Message("retention.would-empty", count=count, size=size), count, plan["effects"], size)

    def select_archived(self, days: int) -> _Selection:
        context = self._context
        archive_times = read_archive_times(context, self._now_ms)
        due_ids = find_due_conversations(context, archive_times, days, self._now_ms)
        open_ids = find_open_conversations(context)
        request = make_delete_request([id for id in due_ids if id not in open_ids], days)
        deleted_ids, size = [], 0
        if request.sessions:
            plan = delete_conversations.run(context, msgspec.structs.replace(request, dry_run=True), WORKER)
            deleted_ids, size = [conversation["id"] for conversation in plan["deleted"]], plan["size"]
        sidebar = read_sidebar(context.home)
        open_rows = (make_conversation_row(context.index, id, sidebar, {}) for id in due_ids if id in open_ids)
        later_ids = [row["id"] for row in open_rows if request.rule.matches(row)]
        self._deleted_ids = {*deleted_ids, *later_ids}

        text = Message("retention.nothing-now")
        if deleted_ids:
            text = Message("retention.would-delete", count=len(deleted_ids), size=size)
        elif archive_times and not later_ids:
            text = Message("retention.archived-waiting", count=len(archive_times))
        effects, later_effects = (list(map(self._make_conversation_effect, ids)) for ids in (deleted_ids, later_ids))
        return _Selection(text, len(effects), effects, size, later_effects)

    def select_subagents(self, days: int) -> _Selection:
        open_ids = find_open_conversations(self._context)
        all_due = find_due_subagents(self._context, days, self._now_ms, self._deleted_ids)
        due = [part for part in all_due if part.conversation_id not in open_ids]
        effects = self._make_subagent_effects(due)
        size = sum(part.size for part in due)
        text = Message("retention.nothing-now")
        if due:
            text = Message("retention.would-prune", count=len(effects), conversations=len(due), size=size)
        later_effects = self._make_subagent_effects([part for part in all_due if part.conversation_id in open_ids])
        return _Selection(text, len(effects), effects, size, later_effects)

    def _make_conversation_effect(self, conversation_id: str) -> Effect:
        text = Message("retention.effect-conversation", conversation=self._describe_conversation(conversation_id))
        return {"key": get_move_key(conversation_id), "text": text}

    def _make_subagent_effects(self, due: list[DueSubagents]) -> list[Effect]:
        effects: list[Effect] = []
        for part in due:
            conversation = self._describe_conversation(part.conversation_id)
            for effect in map(make_move_effect, part.agents):
                text = Message("agents.entry-from", title=effect["text"], conversation=conversation)
                effects.append({"key": effect["key"], "text": text})
        return effects

    def _describe_conversation(self, conversation_id: str) -> Message:
        return describe_conversation(conversation_id, self._context.index.get_title(conversation_id))
