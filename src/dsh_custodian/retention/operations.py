"""The operations on automatic clean-up: its state, a preview, a run on request, and its history."""

import os
from typing import TypedDict

from dsh_custodian.errors import CancelledError, CustodianError
from dsh_custodian.installer.results import CleanupStatus, describe_cleanup
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.retention import state
from dsh_custodian.retention.cycle import run_cycle
from dsh_custodian.retention.rules import RulePreview, preview_rules
from dsh_custodian.retention.state import RunRecord
from dsh_custodian.settings import LABELS, RetentionSettings, parse_configuration
from dsh_custodian.state import hosts, trash
from dsh_custodian.transaction.consent import ConsentRequest, Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.runner import PlannedBatchResult


class RetentionPreviewRequest(Request, frozen=True, kw_only=True):
    """The values in the settings form, which need not have been saved."""

    prune_after_days: int = 0
    delete_archived_after_days: int = 0
    empty_trash_after_days: int = 0


class RetentionRunRequest(ConsentRequest, frozen=True, kw_only=True):
    prune_after_days: int = 0
    delete_archived_after_days: int = 0
    empty_trash_after_days: int = 0


class RetentionRunResult(PlannedBatchResult):
    summary: list[Message]
    batch: str | None  # what `restore` takes to undo it
    subagents: int
    conversations: int
    entries: int


class RetentionPreview(TypedDict):
    rules: list[RulePreview]


class RetentionRun(TypedDict):
    id: str  # what `restore` takes to undo it
    time: int
    text: Message
    can_undo: bool  # something that it moved is still in the trash
    skipped: list[Message]
    subagents: int
    conversations: int
    entries: int
    freed: int


class RetentionHistory(TypedDict):
    runs: list[RetentionRun]  # newest first


@declare_operation("retention-status", callers={GUI}, writes=False, runs_in_host=True)
def get_retention_status(context: Context, request: Request) -> CleanupStatus:
    """Return the rules that the connected host applies, and when it does so next."""
    configuration = parse_configuration(context.host.get_installation()["settings"])
    own_workers = (worker for worker in hosts.list_workers(context.home) if worker.pid == os.getpid())
    return describe_cleanup(configuration, next((worker.next_cleanup for worker in own_workers), None))


@declare_operation("retention-preview", callers={CLI, GUI}, writes=False, runs_in_host=True)
def preview_retention(context: Context, request: RetentionPreviewRequest) -> RetentionPreview:
    """Return what each rule would take now."""
    return {"rules": preview_rules(context, _parse_rules(request))}


@declare_operation(
    "retention-run", callers={CLI, GUI}, writes=True, runs_in_host=True, needs_consent=lambda _request: True
)
def run_retention(context: Context, request: RetentionRunRequest) -> RetentionRunResult:
    """Run the rules now, exactly as the scheduler does, and record the run in the same history."""
    settings = _parse_rules(request)
    if not any(settings):
        raise CustodianError("bad-request", "retention.bad-request.no-rule")
    if request.dry_run:
        return _describe_previews(preview_rules(context, settings))
    context.index.require_all_readable()  # which also refuses a home that does not exist, before the run creates it
    outcome = run_cycle(context, settings, request.get_agreed_keys())
    if outcome is None:
        raise CustodianError("busy", "retention.busy")
    record = outcome.record
    if not record.is_finished and not record.has_changes:
        raise CancelledError
    return {
        "dry_run": False,
        "effects": [],
        "summary": [_summarize_changes(record) if record.has_changes else Message("retention.nothing-due")],
        "batch": record.batch if record.subagent_count or record.conversation_count else None,
        "subagents": record.subagent_count,
        "conversations": record.conversation_count,
        "entries": record.entry_count,
        "skipped": outcome.skipped,
        "cancelled": not record.is_finished,
        "kept": outcome.kept,
    }


@declare_operation("retention-history", callers={CLI, GUI}, writes=False, runs_in_host=False)
def list_retention_runs(context: Context, request: Request) -> RetentionHistory:
    """Return the last runs that changed something, or failed to."""
    runs = state.read_runs(context.home)
    trashed_batches = {entry.batch for entry in trash.list_entries(context.home)} if runs else set()
    return {"runs": [_describe_run(run, can_undo=run.batch in trashed_batches) for run in runs]}


def _parse_rules(request: RetentionPreviewRequest | RetentionRunRequest) -> RetentionSettings:
    return RetentionSettings.parse(
        {
            "pruneAfterDays": request.prune_after_days,
            "deleteArchivedAfterDays": request.delete_archived_after_days,
            "emptyTrashAfterDays": request.empty_trash_after_days,
        }
    )


def _describe_previews(previews: list[RulePreview]) -> RetentionRunResult:
    pruning, deletion, emptying = previews
    return {
        "dry_run": True,
        "effects": [*emptying["effects"], *deletion["effects"], *pruning["effects"]],
        "summary": [
            Message("retention.rule-preview", label=LABELS[preview["key"]], text=preview["text"])
            for preview in previews
            if preview["days"]
        ],
        "batch": None,
        "subagents": pruning["count"],
        "conversations": deletion["count"],
        "entries": emptying["count"],
        "skipped": [],
        "cancelled": False,
        "kept": [],
    }


def _describe_run(run: RunRecord, *, can_undo: bool) -> RetentionRun:
    failures = Message("retention.failures", count=len(run.failure_codes), codes=sorted(set(run.failure_codes)))
    return {
        "id": run.batch,
        "time": run.time,
        "text": _summarize_changes(run) if run.is_finished else Message("retention.unfinished"),
        "can_undo": can_undo,
        "skipped": [failures] if run.failure_codes else [],
        "subagents": run.subagent_count,
        "conversations": run.conversation_count,
        "entries": run.entry_count,
        "freed": run.freed,
    }


def _summarize_changes(run: RunRecord) -> Message:
    parts = []
    if run.subagent_count:
        parts.append(Message("retention.did-prune", count=run.subagent_count))
    if run.conversation_count:
        parts.append(Message("retention.did-delete", count=run.conversation_count))
    if run.entry_count:
        parts.append(Message("retention.did-empty", count=run.entry_count, size=run.freed))
    return Message("retention.did", parts=parts) if parts else Message("retention.did-nothing")
