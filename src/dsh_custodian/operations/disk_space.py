"""Reporting where a home's disk space goes, and freeing what can be deleted without any loss."""

import hashlib
import heapq
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import TypedDict

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs.trees import FreedBytesCounter, UsedBytesCounter, compute_freed_bytes
from dsh_custodian.home import roots
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.planning import disk_usage
from dsh_custodian.planning.disk_usage import (
    DEAD_RECORDS,
    KIND_LABELS,
    DeadRecords,
    FreeMoreStep,
    OldLog,
    Reclaimable,
    SpacePart,
    delete_dead_records,
    find_dead_records,
)
from dsh_custodian.planning.purge import EmptyTrashResult, Purger, empty_entries
from dsh_custodian.planning.redundancy import RedundancyChecker
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, trash
from dsh_custodian.state.journal import NO_CONVERSATION, Change
from dsh_custodian.state.paths import make_unique_name
from dsh_custodian.state.pending import SweepRequest
from dsh_custodian.state.session_sizes import compute_entries_size, compute_sessions_size
from dsh_custodian.transaction.commit import Plan, make_preconditions
from dsh_custodian.transaction.consent import ConsentRequest, Effect, PlanResult, Request, get_keys, require_consent
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.leases import hold_writer_lock
from dsh_custodian.transaction.runner import BatchResult, run_batch, run_transaction
from dsh_custodian.transaction.sweep import run_pending_sweeps

DEFAULT_LARGEST_COUNT = 10
_OLD_LOGS_PER_TRANSACTION = 100  # each needs a lease, and so an open file


class UsageRequest(Request, frozen=True, kw_only=True):
    largest: int = DEFAULT_LARGEST_COUNT


class LargeConversation(TypedDict):
    id: str
    title: str
    size: int  # with all its agents


class UsageResult(TypedDict):
    total: int
    reclaimable: int
    kinds: dict[str, int]
    parts: list[SpacePart]  # `kinds` with labels
    reclaimable_parts: list[SpacePart]
    largest: list[LargeConversation]
    notes: list[Message]
    next_steps: list[FreeMoreStep]


class CleanRequest(ConsentRequest, frozen=True, kw_only=True):
    trash: bool = False
    old_logs: bool = False


class CleanResult(PlanResult, BatchResult):
    freed: int
    parts: list[SpacePart]
    notes: list[Message]  # what stays, and why
    next_steps: list[FreeMoreStep]


# It runs in the host, because only the host knows the attachments of unsent drafts.
@declare_operation("usage", callers={CLI, GUI}, writes=False, runs_in_host=True)
def measure_usage(context: Context, request: UsageRequest) -> UsageResult:
    if request.largest < 0:
        raise CustodianError("bad-request", "disk-space.bad-request.largest")
    home, used_bytes, errors = context.home, UsedBytesCounter(), list[OSError]()
    session_files = disk_usage.walk_sessions(home, used_bytes, errors)
    kinds = disk_usage.compute_sizes_by_kind(home, session_files, used_bytes, errors)
    checker = RedundancyChecker(home, is_estimate=True)
    reclaimable = disk_usage.find_reclaimable(context, context.index, checker, session_files)
    freed_bytes = FreedBytesCounter()
    reclaimable_sizes = {kind: freed_bytes.add_paths(paths) for kind, paths in reclaimable.paths.items()}
    reclaimable_sizes[DEAD_RECORDS] = find_dead_records(context).size
    notes = [Message("disk-space.not-counted", paths=[str(error.filename) for error in errors])] if errors else []
    return {
        "total": sum(kinds.values()),
        "reclaimable": sum(reclaimable_sizes.values()),
        "kinds": kinds,
        "parts": disk_usage.list_space_parts(kinds),
        "reclaimable_parts": disk_usage.list_space_parts(reclaimable_sizes),
        "largest": _find_largest_conversations(context.index, request.largest),
        "notes": reclaimable.notes + notes,
        "next_steps": disk_usage.list_steps_to_free_more(
            trash_size=_compute_trash_size(context.index), old_log_size=kinds["old_logs"]
        ),
    }


@declare_operation("clean", callers={CLI, GUI}, writes=True, runs_in_host=True, needs_consent=lambda _request: True)
def clean_home(context: Context, request: CleanRequest) -> CleanResult:
    """Plan everything and check the consent. Then delete each part in a transaction that checks its evidence again."""
    roots.require_jsonl_back_end(context.index.home)
    cleaner = _Cleaner(context, request)
    result = cleaner.plan_all()
    if not request.dry_run:
        require_consent(result["effects"], request.get_agreed_keys())
        cleaner.delete_planned(result)
    return result


class _Cleaner:
    def __init__(self, context: Context, request: CleanRequest) -> None:
        self._context = context
        self._home = context.home
        self._request = request
        self._checker = RedundancyChecker(context.home)
        self._entries = trash.list_entries(context.home) if request.trash else []
        self._old_logs: list[OldLog] = []
        self._reclaimable = Reclaimable({}, [], [], [])
        self._dead_records = DeadRecords([], 0)

    def plan_all(self) -> CleanResult:
        """Return the result of a dry run. This reads every log, so it runs before any lock is taken."""
        context, home, request = self._context, self._home, self._request
        purger = Purger(context)
        emptying = empty_entries(context, ConsentRequest(dry_run=True), purger, self._entries)
        trash_paths = backups.include_emptied_backups(home, purger.list_planned_paths())
        session_files = disk_usage.walk_sessions(home, UsedBytesCounter(), [])
        notes = self._select_old_logs(session_files.old_logs) if request.old_logs else []
        old_log_paths = [Path(log.path) for log in self._old_logs]
        self._reclaimable = disk_usage.find_reclaimable(
            context, context.index, self._checker, session_files, [*trash_paths, *old_log_paths]
        )

        paths_by_kind, counter = {"old_logs": old_log_paths, **self._reclaimable.paths}, FreedBytesCounter()
        sizes = {kind: counter.add_paths(paths) for kind, paths in paths_by_kind.items()}
        effects = [_make_effect(kind, paths, sizes[kind]) for kind, paths in paths_by_kind.items() if paths]
        self._dead_records = find_dead_records(context)
        sizes[DEAD_RECORDS] = self._dead_records.size
        if self._dead_records.session_ids:
            effects.append(_make_effect(DEAD_RECORDS, self._dead_records.session_ids, self._dead_records.size))
        sizes["trash"] = counter.add_paths([*trash_paths, *purger.list_planned_sweep_paths()])
        return {
            "dry_run": request.dry_run,
            "effects": effects + emptying["effects"],
            "freed": sum(sizes.values()),
            "parts": disk_usage.list_space_parts(sizes),
            "notes": list(
                dict.fromkeys([*emptying["kept"], *notes, *self._reclaimable.notes, *purger.finish(dry_run=True).notes])
            ),
            "next_steps": disk_usage.list_steps_to_free_more(
                trash_size=0 if request.trash else _compute_trash_size(context.index),
                old_log_size=0 if request.old_logs else session_files.old_log_size,
            ),
            "skipped": emptying["skipped"],
            "cancelled": False,
        }

    def delete_planned(self, result: CleanResult) -> None:
        """Delete what `plan_all` has listed and is still redundant, and set `result` to what was really freed."""
        context, sizes = self._context, Counter[str]()
        # Backups go before the trash, whose logs may be the evidence that they are redundant.
        sizes.update(run_transaction(context, NO_CONVERSATION, self._plan_reclaimable))
        outcome = run_batch(
            context,
            list(batched(self._old_logs, _OLD_LOGS_PER_TRANSACTION)),
            lambda logs: run_transaction(context, NO_CONVERSATION, lambda index, _: self._plan_old_logs(index, logs)),
            get_session_id=lambda logs: logs[0].session_id,
            raise_errors=len(self._old_logs) <= _OLD_LOGS_PER_TRANSACTION,
        )
        sizes["old_logs"] = sum(outcome.results)
        result["skipped"], result["cancelled"] = outcome.skipped, outcome.untouched_count > 0
        if self._entries and not result["cancelled"]:
            emptying = self._empty_trash(get_keys(result["effects"]))
            sizes["trash"] = emptying["size"]
            result["skipped"] += emptying["skipped"]
            result["cancelled"] = emptying["cancelled"]
        context.cache.delete_stale_entries()
        sizes[DEAD_RECORDS] = delete_dead_records(context, self._dead_records)
        if self._home.state.exists():
            with hold_writer_lock(self._home):
                sweep = run_pending_sweeps(context)
            attachment_bytes = min(sweep.freed, self._get_planned_size(result, "unused_attachments"))
            sizes.update({"unused_attachments": attachment_bytes, "trash": sweep.freed - attachment_bytes})
            result["notes"] = list(dict.fromkeys([*result["notes"], *sweep.notes, *context.notices]))
        result["freed"], result["parts"] = sum(sizes.values()), disk_usage.list_space_parts(sizes)

    def _select_old_logs(self, old_logs: list[OldLog]) -> list[Message]:
        for done_count, log in enumerate(old_logs):
            self._context.progress(done_count, len(old_logs))
            if self._checker.is_redundant(log.session_id, log.path, log.newest_path):
                self._old_logs.append(log)
        kept_count = len(old_logs) - len(self._old_logs)
        return [Message("disk-space.old-logs-kept", count=kept_count)] if kept_count else []

    def _plan_reclaimable(self, index: SessionIndex, residents: Residents) -> tuple[Plan | None, dict[str, int]]:
        """Plan to delete the listed backups and temporary files. The attachments go in the sweep."""
        listed = self._reclaimable
        paths_by_kind = {kind: listed.paths[kind] for kind in ("drafts", "resized_images")}
        paths_by_kind["spare_backups"], replacement_logs = disk_usage.reconfirm_backups(index, self._checker, listed)
        counter = FreedBytesCounter()
        sizes = {kind: counter.add_paths(paths) for kind, paths in paths_by_kind.items()}
        change = Change(
            make_unique_name(self._home),
            NO_CONVERSATION,
            preconditions=make_preconditions(replacement_logs),
            deletes=[path for paths in paths_by_kind.values() for path in paths],
            sweep=SweepRequest(digests=listed.digests) if listed.digests else None,
        )
        return Plan(change, frees_space=True) if change.deletes or change.sweep else None, sizes

    def _plan_old_logs(self, index: SessionIndex, logs: Sequence[OldLog]) -> tuple[Plan | None, int]:
        logs = [log for log in logs if self._checker.is_redundant(log.session_id, log.path, log.newest_path)]
        paths = [Path(log.path) for log in logs]
        change = Change(
            make_unique_name(self._home),
            NO_CONVERSATION,
            shared_ids=sorted({log.session_id for log in logs}),  # an older host may have an old log open
            preconditions=make_preconditions([*paths, *(Path(log.newest_path) for log in logs)]),
            deletes=paths,
        )
        return Plan(change, frees_space=True) if paths else None, compute_freed_bytes(paths)

    def _empty_trash(self, agreed_keys: list[str]) -> EmptyTrashResult:
        request = msgspec.structs.replace(self._request, agreed=agreed_keys)
        return empty_entries(self._context, request, Purger(self._context), self._entries)

    @staticmethod
    def _get_planned_size(result: CleanResult, kind: str) -> int:
        return sum(part["size"] for part in result["parts"] if part["kind"] == kind)


def _make_effect(kind: str, paths_or_ids: Iterable[Path | str], size: int) -> Effect:
    """Return one line for many items. Its key identifies exactly these, so the user is asked again about others."""
    names = "\0".join(sorted(filesystem.strip_extended_prefix(str(item)) for item in paths_or_ids))
    digest = hashlib.sha256(os.fsencode(names)).hexdigest()
    return {"key": f"{kind}:{digest[:16]}", "text": Message("disk-space.part", label=KIND_LABELS[kind], size=size)}


def _compute_trash_size(index: SessionIndex) -> int:
    return compute_entries_size(index, trash.list_entries(index.home))


def _find_largest_conversations(index: SessionIndex, count: int) -> list[LargeConversation]:
    if not count:
        return []
    index.prefetch_summaries(index.directories)
    subtrees: dict[str, list[str]] = {}
    for session_id in index.directories:
        subtrees.setdefault(index.get_conversation_id(session_id), []).append(session_id)
    sizes = {id: compute_sessions_size(index, ids) for id, ids in subtrees.items() if not index.is_blank(id)}
    largest_ids = heapq.nlargest(count, sizes, key=sizes.__getitem__)
    return [{"id": id, "title": index.get_title(id), "size": sizes[id]} for id in largest_ids]
