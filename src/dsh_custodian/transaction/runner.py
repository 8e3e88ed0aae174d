"""Planning and applying one change as a transaction, and many as a batch.

A batch reports its progress before each item. An item that fails is skipped and stops no other. A cancelled batch
reports what it has done, so that it can be undone. A command exits with status 1 if its batch skipped anything or was
cancelled.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypedDict, cast

import msgspec

from dsh_custodian.errors import CancelledError, CustodianError, SkippedItem, describe_skipped, is_disk_full
from dsh_custodian.fs import trees
from dsh_custodian.home import roots
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.messages import Message
from dsh_custodian.state import journal
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.transaction import commit, recovery
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import ConsentRequest, PlanResult, require_consent, strip_version
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents, StalePlanError, get_required_capabilities, require_capabilities
from dsh_custodian.transaction.leases import LeaseSet, hold_writer_lock
from dsh_custodian.transaction.sweep import run_sweep
from dsh_custodian.transaction.upgrade import LogUpgrader

# Returns the plan, or None if there is nothing to change, and the result to report.
type Planner[Result] = Callable[[SessionIndex, Residents], tuple[Plan | None, Result]]


def run_transaction[Result](
    context: Context,
    conversation_id: str,
    planner: Planner[Result],
    *,
    dry_run: bool = False,
    agreed_keys: Collection[str] | None = None,
    bypass_journal: bool = False,
) -> Result:
    """Apply the plan that `planner` makes while we hold the lease of everything in that plan.

    Acquiring leases stops agents and takes time, so the planner runs more than once; unchanged logs are not read again.
    Each plan must be within `agreed_keys` before anything is stopped or changed. `bypass_journal` is for repairing a
    log, whose corruption may be what blocks the conversation's journal.
    """
    roots.require_jsonl_back_end(context.home)
    # The writer lock creates our state directory. A request that changes nothing must not create it.
    if dry_run or not context.home.state.exists():
        index, residents = context.get_view(conversation_id)
        plan, result = planner(index, residents)
        if plan:
            _require_feasible(context, index, residents, plan)
        if dry_run or not plan:
            return result
        del plan, result

    with hold_writer_lock(context.home):
        errors = recovery.recover_journals(context)
        if conversation_id not in errors:
            return _plan_and_apply(context, conversation_id, planner, agreed_keys)
        if not bypass_journal or NO_CONVERSATION in errors:
            raise errors[conversation_id]
        bypassing_planner = _use_home_journal(planner, errors[conversation_id])
        result = _plan_and_apply(context, conversation_id, bypassing_planner, agreed_keys)
        recovery.recover_journals(context)
        return result


def _plan_and_apply[Result](
    context: Context, conversation_id: str, planner: Planner[Result], agreed_keys: Collection[str] | None
) -> Result:
    stopped_keys: set[str] = set()  # stopping a session appends to its log, which is no reason to ask again
    with LeaseSet(context.host) as leases:
        for _ in range(recovery.MAX_PLAN_ATTEMPTS):
            index, residents = context.take_snapshot(conversation_id)
            index.require_all_readable()
            plan, result = planner(index, residents)
            if not plan:
                return result
            require_consent((one for one in plan.effects if strip_version(one["key"]) not in stopped_keys), agreed_keys)
            _require_feasible(context, index, residents, plan)
            if old_ids := _find_old_logs(index, plan):
                _upgrade_logs(context, conversation_id, old_ids)
            elif leases.acquire(index, residents, plan.change, plan.agents_to_stop):
                if _apply_plan(context, index, leases, plan):
                    return result
            elif leases.has_stopped_sessions:
                stopped_keys.update(strip_version(effect["key"]) for effect in plan.effects)
            del plan, result  # otherwise two plans for thousands of agents are in memory at once
    raise CustodianError("busy", "transaction.busy.changing")


def _require_feasible(context: Context, index: SessionIndex, residents: Residents, plan: Plan) -> None:
    """Refuse a plan that needs a missing host call, or an upgrade while no host is running."""
    require_capabilities(context.host, get_required_capabilities(plan.change, plan.agents_to_stop, residents))
    if not context.host.is_running:
        for session_id in _find_old_logs(index, plan):
            index.require_current_log(session_id)


def _find_old_logs(index: SessionIndex, plan: Plan) -> list[str]:
    """Return the sessions whose log must be upgraded before the plan can rewrite it."""
    session_ids = [rewrite.session_id for rewrite in plan.change.rewrites]
    return [session_id for session_id in session_ids if index.require_log(session_id).version < CURRENT_FORMAT]


def _upgrade_logs(context: Context, conversation_id: str, session_ids: list[str]) -> None:
    for session_id in session_ids:
        with LogUpgrader(context.host, session_id) as upgrader:
            _plan_and_apply(context, conversation_id, upgrader.plan_upgrade, None)


def _apply_plan(context: Context, index: SessionIndex, leases: LeaseSet, plan: Plan) -> bool:
    """Apply `plan`. Return False if it has become stale, in which case nothing has changed."""
    try:
        return _apply_with_journal(context, index, leases, plan)
    except OSError as error:
        if not (is_disk_full(error) and plan.frees_space):
            raise
    return _apply_on_full_disk(context, index, leases, plan)


def _apply_with_journal(context: Context, index: SessionIndex, leases: LeaseSet, plan: Plan) -> bool:
    home, change = context.home, plan.change
    trees.require_free_space([*change.moves_before_commit, *change.moves_after_commit])
    try:
        journal.write_journal(home, change)
        commit.commit(index, context.host, leases, plan)
        commit.roll_forward(index, context.host, leases, change)
    except BaseException as error:
        if change.conversation_id not in journal.list_pending(home):
            raise
        try:
            has_happened = recovery.recover_change(context, leases, journal.read_journal(home, change.conversation_id))
        except Exception as recovery_error:
            raise recovery.make_blocked_error(context, change.conversation_id, recovery_error) from error
        if not has_happened and not isinstance(error, StalePlanError):
            raise
        return has_happened
    return True


def _apply_on_full_disk(context: Context, index: SessionIndex, leases: LeaseSet, plan: Plan) -> bool:
    """Delete first and without a journal, and then write whatever the change still needs."""
    change = plan.change
    # In reverse, so that the directory by which the user names the target goes last, and a second run finds the rest.
    commit.delete_paths(context.home, change.deletes[::-1])
    if change.sweep:
        context.notices += run_sweep(context, change.sweep).notes
    if not (change.rewrites or change.creates):
        commit.notify_hosts(index, context.host, change)
        return True
    try:
        return _apply_with_journal(
            context, index, leases, plan._replace(change=msgspec.structs.replace(change, sweep=None))
        )
    except OSError as error:
        if is_disk_full(error):
            raise CustodianError("disk-full", "transaction.disk-full-after-deleting") from error
        raise


def _use_home_journal[Result](planner: Planner[Result], blocking_error: CustodianError) -> Planner[Result]:
    """Return a planner whose change is journalled under the home, since the conversation's journal is occupied."""

    def plan_under_home(index: SessionIndex, residents: Residents) -> tuple[Plan | None, Result]:
        plan, result = planner(index, residents)
        if not plan:
            return None, result
        if plan.change.rewrites or plan.change.removed_ids:
            raise blocking_error  # it could contradict the unfinished change
        return plan._replace(change=msgspec.structs.replace(plan.change, conversation_id=NO_CONVERSATION)), result

    return plan_under_home


class BatchResult(TypedDict):
    skipped: list[SkippedItem]
    cancelled: bool  # after some items were done; the others were not touched


class PlannedBatchResult(PlanResult, BatchResult):
    kept: list[Message]  # what stays, and why


class BatchOutcome[Result](msgspec.Struct):
    results: list[Result] = []
    skipped: list[SkippedItem] = []
    untouched_count: int = 0  # because the batch was cancelled


def run_batch[Item, Result](
    context: Context,
    items: Sequence[Item],
    run_item: Callable[[Item], Result],
    *,
    get_session_id: Callable[[Item], str] = str,
    dry_run: bool = False,
    raise_errors: bool = False,
) -> BatchOutcome[Result]:
    """Run each item. `raise_errors` is for a single item that the user named, whose error is then the command's."""
    outcome = BatchOutcome[Result]()
    for done_count, item in enumerate(items):
        try:
            context.progress(done_count, len(items))
            outcome.results.append(run_item(item))
        except (CancelledError, KeyboardInterrupt):
            if dry_run or not outcome.results:
                raise
            outcome.untouched_count = len(items) - done_count
            break
        except Exception as error:
            if raise_errors:
                raise
            outcome.skipped.append(describe_skipped(get_session_id(item), error))
    return outcome


def run_planned_batch[Result: PlannedBatchResult](
    context: Context,
    request: ConsentRequest,
    session_ids: Sequence[str],
    run_item: Callable[[str, bool], Result],
    total: Result,
    *,
    raise_errors: bool = False,
) -> Result:
    """Run a batch that needs consent, and add the result of each item to `total`.

    `run_item` receives a session id and whether to make a dry run. The whole plan is checked against the consent before
    any item is changed.
    """
    if not request.dry_run and request.agreed is not None and len(session_ids) > 1:
        progress = context.progress
        context.progress = lambda _done_count, total_count: progress(0, total_count)
        try:
            preview = run_batch(context, session_ids, lambda session_id: run_item(session_id, True), dry_run=True)
        finally:
            context.progress = progress
        require_consent((effect for part in preview.results for effect in part["effects"]), request.get_agreed_keys())
        del preview

    outcome = run_batch(
        context,
        session_ids,
        lambda session_id: run_item(session_id, request.dry_run),
        dry_run=request.dry_run,
        raise_errors=raise_errors,
    )
    merge_results(total, outcome)
    if outcome.untouched_count:
        total["kept"].append(Message("conversations.cancelled", n=outcome.untouched_count))
    total["effects"] = list({effect["key"]: effect for effect in total["effects"]}.values())
    total["kept"] = list({note.render(): note for note in total["kept"]}.values())
    return total


def merge_results[Result: BatchResult](total: Result, outcome: BatchOutcome[Result]) -> None:
    """Add the items' results to `total`: lists are concatenated, integers are summed, and other fields stay."""
    fields = cast(dict[str, Any], total)
    for result in outcome.results:
        for key, value in result.items():
            if type(value) in (list, int):
                fields[key] += value
    total["skipped"] += outcome.skipped
    total["cancelled"] = outcome.untouched_count > 0
