"""Deleting whole conversations: by name, by rule, or because their deletion was deferred to this start."""

import msgspec

from dsh_custodian.errors import CustodianError, SkippedItem, describe_skipped
from dsh_custodian.home import sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs import events
from dsh_custodian.logs.header import find_newest_log
from dsh_custodian.logs.reader import LenientReader
from dsh_custodian.operations import CLI, GUI, WORKER, declare_operation
from dsh_custodian.planning.conversations import ConversationRule, list_conversations
from dsh_custodian.planning.deletion import ConversationDeleter, DeleteResult, Protection, make_empty_result
from dsh_custodian.planning.names import quote_conversation
from dsh_custodian.planning.purge import Purger
from dsh_custodian.planning.resolver import SessionResolver, is_generated_id
from dsh_custodian.state import pending
from dsh_custodian.state.paths import make_unique_name
from dsh_custodian.state.pending import Deferral
from dsh_custodian.transaction.consent import ConsentRequest, Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.runner import BatchResult, run_batch, run_planned_batch


class DeleteRequest(ConsentRequest, frozen=True, kw_only=True):
    sessions: list[str] | None = None  # None is every conversation that matches the rule
    archived: bool = False
    older_than: float | None = None  # seconds without activity
    project: str | None = None  # the absolute path of a directory
    protect: Protection = "nothing"  # a rule protects at least what is pinned or running
    purge: bool = False
    batch: str | None = None

    @property
    def rule(self) -> ConversationRule:
        return ConversationRule(self.archived, self.older_than, self.project)


@declare_operation(
    "delete",
    callers={CLI, GUI, WORKER},
    writes=True,
    runs_in_host=True,
    needs_consent=lambda request: request.purge or request.rule.is_set,
)
def delete_conversations(context: Context, request: DeleteRequest) -> DeleteResult:
    """Select the conversations, delete each in its own transaction, and then sweep after a purge."""
    request = _complete_request(context, request)
    total = make_empty_result(dry_run=request.dry_run, purge=request.purge)
    conversation_ids, total["skipped"] = _select_conversations(context.index, request)
    purger = Purger(context)
    deleter = ConversationDeleter(
        context, request.rule, request.protect, request.batch, purger if request.purge else None
    )
    agreed_keys = request.get_agreed_keys()

    def delete_conversation(conversation_id: str, dry_run: bool) -> DeleteResult:
        if context.is_open_elsewhere(conversation_id):
            forwarded = msgspec.structs.replace(request, sessions=[conversation_id], dry_run=dry_run)
            return delete_conversations.forward(context, forwarded, conversation_id)
        return deleter.delete(conversation_id, agreed_keys, dry_run=dry_run)

    is_single_target = len(request.sessions or ()) == 1 and request.protect == "nothing"
    run_planned_batch(context, request, conversation_ids, delete_conversation, total, raise_errors=is_single_target)
    sweep = purger.finish(dry_run=request.dry_run)
    total["freed"] += sweep.freed
    total["kept"] += sweep.notes
    total["skipped"] = [_add_title(context.index, item) for item in total["skipped"]]
    total["batch"] = request.batch if total["deleted"] and not (request.dry_run or request.purge) else None
    return total


@declare_operation("delete-deferred", callers={WORKER}, writes=True, runs_in_host=True)
def delete_deferred_conversations(context: Context, request: Request) -> BatchResult:
    """Delete the conversations that an earlier host could not close. A worker does this when it starts."""

    def process_deferral(conversation_id: str) -> None:
        deferral = pending.read_deferral(context.home, conversation_id)
        if deferral and _resolve_deferral(context, deferral):
            pending.delete_deferral(context.home, conversation_id)

    outcome = run_batch(context, pending.list_deferred_ids(context.home), process_deferral)
    return {"skipped": outcome.skipped, "cancelled": outcome.untouched_count > 0}


def _complete_request(context: Context, request: DeleteRequest) -> DeleteRequest:
    """Validate `request`, and return it with its effective protection and a batch name."""
    if not request.sessions and (request.sessions is not None or not request.rule.is_set):
        raise CustodianError("bad-request", "conversations.bad-request.nothing-named")
    if (request.older_than or 0) < 0:
        raise CustodianError("bad-request", "conversations.bad-request.negative-age")
    return msgspec.structs.replace(
        request,
        protect="running" if request.rule.is_set and request.protect == "nothing" else request.protect,
        batch=request.batch or f"delete-{make_unique_name(context.home)}",
    )


def _select_conversations(index: SessionIndex, request: DeleteRequest) -> tuple[list[str], list[SkippedItem]]:
    """Return the ids to delete, and the ids of a list that are gone, as when an interrupted purge is repeated."""
    if request.sessions is None:
        return _match_rule(index, request.rule), []
    resolver, conversation_ids, skipped = SessionResolver(index), [], []
    for query in request.sessions:
        try:
            # With nobody to ask, an id is taken literally: one that is gone must not stand for a longer one.
            is_literal = request.protect == "open"
            conversation_ids.append(query if is_literal else _resolve_conversation(index, resolver, query, request))
        except CustodianError as error:
            if not (error.code == "unknown-session" and len(request.sessions) > 1 and is_generated_id(query)):
                raise
            skipped.append(describe_skipped(query, error))
    for session_id in conversation_ids:
        if (conversation_id := index.get_conversation_id(session_id)) != session_id:
            raise CustodianError(
                "not-a-conversation",
                "conversations.not-a-conversation",
                session=session_id,
                conversation=conversation_id,
                title=quote_conversation(conversation_id, index.get_title(conversation_id)),
            )
    return list(dict.fromkeys(conversation_ids)), skipped


def _match_rule(index: SessionIndex, rule: ConversationRule) -> list[str]:
    index.require_all_readable()
    current_sidebar = sidebar.read_sidebar(index.home)
    return [
        row["id"]
        for row in list_conversations(index, current_sidebar, residents={})
        # A session without a readable header may be an agent of a conversation that is still in use.
        if (not row["problem"] or row["id"].startswith("session-") or row["id"] in current_sidebar.workspace_ids)
        and rule.matches(row)
    ]


def _resolve_conversation(index: SessionIndex, resolver: SessionResolver, query: str, request: DeleteRequest) -> str:
    session_id = resolver.resolve_for_purge(query) if request.purge else resolver.resolve(query)
    if session_id in index.directories:
        return session_id
    resolver.require_deleted_conversation(session_id)
    if request.purge:
        return session_id
    if entry := resolver.deleted_conversations.get(session_id):
        title = quote_conversation(session_id, entry.title)
        raise CustodianError("already-deleted", "conversations.already-deleted", title=title)
    raise CustodianError("already-deleted", "conversations.already-deleted.remains", session=session_id)


def _add_title(index: SessionIndex, item: SkippedItem) -> SkippedItem:
    if item["message"].key == "conversations.not-deleted":  # another host has added it
        return item
    title = quote_conversation(item["session"], index.get_title(item["session"]))
    error = CustodianError(item["code"], "conversations.not-deleted", title=title, cause=item["message"])
    return describe_skipped(item["session"], error)


def _resolve_deferral(context: Context, deferral: Deferral) -> bool:
    """Delete the conversation unless it is in use again. Return False if it must wait for another start."""
    index, conversation_id = context.index, deferral.conversation_id
    index.require_all_readable()
    if conversation_id not in index.directories:
        return index.is_provably_absent(conversation_id)
    is_archived = conversation_id in sidebar.read_sidebar(context.home).archived_ids
    if is_archived and not _has_prompt_after(index.directories[conversation_id], deferral.requested_at):
        purger = Purger(context)
        rule = ConversationRule(archived=True)
        deleter = ConversationDeleter(context, rule, "open", deferral.batch, purger if deferral.purge else None)
        # Deferring a deletion unpins the conversation, so the pin is not a new effect.
        agreed_keys = {*deferral.agreed, f"pinned:{conversation_id}"}
        try:
            is_deleted = bool(deleter.delete(conversation_id, agreed_keys, dry_run=False)["deleted"])
        except CustodianError as error:
            if error.code != "plan-changed":  # it has grown beyond what the user agreed to lose
                raise
        else:
            purger.finish(dry_run=False)
            return is_deleted
    _restore_sidebar_state(context, deferral)
    return True


def _has_prompt_after(directory: str, time_ms: int) -> bool:
    """Return whether the user has sent a prompt since `time_ms`, for which they must have unarchived it."""
    path = find_newest_log(directory)
    return path is not None and any(
        events.get_string(event, "data", "source", "kind") == "user" and events.get_integer(event, "time") > time_ms
        for event in LenientReader(path).select_events([events.USER_MESSAGE])
    )


def _restore_sidebar_state(context: Context, deferral: Deferral) -> None:
    """Undo the archiving by which the deletion was deferred, which dropped the pin and the reminders."""
    header = context.index.get_header(deferral.conversation_id)
    current = sidebar.read_sidebar_state(context.home, deferral.conversation_id)
    if current and (original := sidebar.parse_stored_state(deferral.sidebar)):
        state = current | {
            "archived": current["archived"] and original["archived"],
            "pinned": current["pinned"] or original["pinned"],
            "reminders": original["reminders"],
        }
        update = sidebar.plan_restoration(state, header.cwd if header else None)
        sidebar.apply_update(context.home, deferral.conversation_id, update, context.host)
