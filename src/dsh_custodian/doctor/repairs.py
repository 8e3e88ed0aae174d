"""Repairing one finding in a transaction, and the order of the repairs."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from dsh_custodian.doctor import catalogs, continuation, host_files, leftovers, logs, placement
from dsh_custodian.doctor.findings import Finding, RepairContext, make_repair_effect
from dsh_custodian.doctor.home_checker import HomeChecker
from dsh_custodian.errors import CustodianError
from dsh_custodian.home import sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs.repair.edits import LogEncoder
from dsh_custodian.planning.unloading import add_unloading, run_unloading_transaction
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import Effect
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.runner import run_transaction
from dsh_custodian.transaction.upgrade import LogUpgrader

# In the order of application. The later repairs need exactly one readable log for each session.
_PLANNERS: dict[str, Callable[[RepairContext], Plan | None]] = {
    placement.STRAY: placement.plan_duplicate_removal,
    placement.MISNAMED: placement.plan_rename,
    placement.MISPLACED: placement.plan_rename,
    logs.MISSING: logs.plan_missing_log,
    logs.REPAIRABLE: logs.plan_log_repair,
    logs.DAMAGED: logs.plan_log_repair,
    leftovers.INTERRUPTED: lambda context: None,
    leftovers.STAGED_FILES: leftovers.plan_staged_file_deletion,
    leftovers.UNOWNED: leftovers.plan_unowned_removal,
    leftovers.STALE_ROWS: leftovers.plan_invalidation,
    catalogs.LEFT_BEHIND: catalogs.plan_leftover_removal,
    catalogs.UNLISTED: catalogs.plan_unlisted_restoration,
    catalogs.MISSING_ROW: catalogs.plan_missing_rows,
    catalogs.DANGLING: catalogs.plan_row_removal,
    catalogs.ORPHAN: catalogs.plan_orphan_removal,
    **dict.fromkeys(continuation.KINDS, logs.plan_obstacle_repair),
    host_files.INVALID_WORKSPACES: host_files.plan_workspace_file_repair,
    host_files.UNGROUPED: host_files.plan_grouping,
}
# These faults can be what blocks the recovery of a journal, so their repairs do not wait for it.
_JOURNAL_BLOCKING_KINDS = (placement.STRAY, logs.MISSING, logs.REPAIRABLE, logs.DAMAGED)


class RepairOutcome(NamedTuple):
    effects: list[Effect]  # empty if the finding no longer needs a repair
    is_undoable: bool = False


def sort_findings(index: SessionIndex, findings: Iterable[Finding]) -> list[Finding]:
    """Return `findings` in the order in which to repair them.

    A child's log comes before its parent's, because the host derives an old parent's rows from its children's logs.
    """
    kinds = list(_PLANNERS)

    def get_sort_key(finding: Finding) -> tuple[int, int]:
        if finding["kind"] in (logs.REPAIRABLE, logs.DAMAGED):
            return kinds.index(logs.REPAIRABLE), -len(index.get_lineage(finding["session"] or ""))
        return kinds.index(finding["kind"]), 0

    return sorted(findings, key=get_sort_key)


def repair_finding(
    checker: HomeChecker,
    context: Context,
    finding: Finding,
    batch: str,
    *,
    dry_run: bool = False,
    agreed_keys: Collection[str] | None = None,
) -> RepairOutcome:
    """Plan and apply the repair of `finding`. Its trash entry, if it has one, belongs to `batch`."""
    session_id, kind, effects = finding["session"], finding["kind"], [make_repair_effect(finding)]

    def plan_repair(index: SessionIndex, residents: Residents) -> tuple[Plan | None, RepairOutcome]:
        if kind == leftovers.INTERRUPTED:
            return None, RepairOutcome(effects)  # every transaction recovers the journals before it plans
        if session_id and session_id not in index.directories:
            return None, RepairOutcome(effects)  # an earlier repair has moved the session
        plan = _PLANNERS[kind](
            RepairContext(index, residents, finding, batch, checker.log_checker, encoder, checker.default_container)
        )
        if not plan:
            return None, RepairOutcome([])
        plan = add_unloading(context.host, index, residents, plan._replace(effects=effects))
        return plan, RepairOutcome(list(plan.effects), is_undoable=bool(plan.file_contents))

    with LogEncoder() as encoder:
        return run_unloading_transaction(
            context,
            finding["conversation"] or NO_CONVERSATION,
            plan_repair,
            dry_run=dry_run,
            agreed_keys=agreed_keys,
            bypass_journal=kind in _JOURNAL_BLOCKING_KINDS,
        )


def upgrade_log(context: Context, session_id: str) -> bool:
    """Upgrade the log of `session_id` through the running host. Return False if it is not an old one."""
    with LogUpgrader(context.host, session_id) as upgrader:
        return run_transaction(context, context.index.get_conversation_id(session_id), upgrader.plan_upgrade)


def show_conversations(context: Context, repaired: Iterable[Finding]) -> None:
    """Show each conversation that the host could not list or load before its repair, in its workspace."""
    conversation_ids = {one["conversation"] for one in repaired if one["conversation"] and is_unloadable(one)}
    if not conversation_ids or not context.host.is_running:
        return
    with suppress(CustodianError):  # the repairs must be reported, and a reload shows the rows
        # The host drops a conversation that it cannot list from its workspace.
        workspace_ids = host_files.find_ungrouped(context.index.refresh())
        workspace_ids |= sidebar.read_sidebar(context.home).workspace_ids
        context.host.set_workspaces({id: workspace_ids.get(id) for id in conversation_ids})


def is_unloadable(finding: Finding) -> bool:
    """Return whether `finding` keeps the host from loading its session."""
    return finding["kind"] in (*_JOURNAL_BLOCKING_KINDS, placement.MISNAMED, placement.MISPLACED)
