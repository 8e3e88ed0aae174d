"""Upgrading logs in old formats through the running host."""

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.logs.header import list_generations
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.runner import BatchResult, run_batch, run_transaction
from dsh_custodian.transaction.upgrade import LogUpgrader


class UpgradeRequest(Request, frozen=True, kw_only=True):
    session: str | None = None  # with its descendants; None is every session
    dry_run: bool = False  # only list, as `upgraded`, the sessions that have an old log


class UpgradeResult(BatchResult):
    upgraded: list[str]


@declare_operation("upgrade", callers={CLI, GUI}, writes=True, runs_in_host=True)
def upgrade_logs(context: Context, request: UpgradeRequest) -> UpgradeResult:
    index = context.index
    named_id = None if request.session is None else SessionResolver(index).resolve_present(request.session)
    candidate_ids = sorted(index.directories) if named_id is None else index.get_subtree_ids(named_id)
    old_ids = [session_id for session_id in candidate_ids if _has_old_log(index, session_id)]
    if old_ids and not context.host.is_running:
        raise CustodianError("old-format", "formats.old-format.no-host", n=len(old_ids))
    if request.dry_run:
        return {"upgraded": old_ids, "skipped": [], "cancelled": False}

    def upgrade_session(session_id: str) -> str | None:
        with LogUpgrader(context.host, session_id) as upgrader:
            is_upgraded = run_transaction(context, index.get_conversation_id(session_id), upgrader.plan_upgrade)
        return session_id if is_upgraded else None

    # The failure of the session that the user named is the command's error, and leaves its descendants unchanged.
    results = [upgrade_session(old_ids.pop(0))] if named_id in old_ids else []
    outcome = run_batch(context, old_ids, upgrade_session)
    upgraded_ids = [session_id for session_id in results + outcome.results if session_id]
    return {"upgraded": upgraded_ids, "skipped": outcome.skipped, "cancelled": outcome.untouched_count > 0}


def _has_old_log(index: SessionIndex, session_id: str) -> bool:
    try:
        generations = list_generations(index.directories[session_id])
    except OSError:
        return True  # the attempt to upgrade it reports the error
    return bool(generations) and generations[0].version < CURRENT_FORMAT
