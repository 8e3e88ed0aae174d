"""Checking a home or one conversation, and repairing what the check finds. One batch name undoes a whole repair."""

from msgspec.structs import replace

from dsh_custodian.doctor import repairs
from dsh_custodian.doctor.catalogs import UNLISTED
from dsh_custodian.doctor.findings import Diagnosis, Finding, has_repair, make_repair_effect
from dsh_custodian.doctor.home_checker import HomeChecker
from dsh_custodian.doctor.logs import prefetch_repairs
from dsh_custodian.errors import CustodianError, SkippedItem, describe_skipped
from dsh_custodian.home.roots import require_jsonl_back_end
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.state import hosts
from dsh_custodian.state.paths import make_unique_name
from dsh_custodian.transaction.consent import ConsentRequest, Effect, PlanResult, Request, require_consent
from dsh_custodian.transaction.context import Context, ignore_progress
from dsh_custodian.transaction.runner import run_batch
from dsh_custodian.transaction.upgrade import UPGRADE_WARNING

_MAX_REPAIR_ROUNDS = 4  # moving a duplicate, repairing a log or recovering a journal can each reveal more findings


class DoctorRequest(Request, frozen=True, kw_only=True):
    session: str | None = None  # only this one and its descendants


class RepairRequest(ConsentRequest, frozen=True, kw_only=True):
    """The key of a repair's effect is the key of its finding, so a report is enough to agree to a repair."""

    session: str | None = None  # only this one and its descendants
    findings: list[str] | None = None  # only those with these keys
    salvage: bool = False  # also the repairs that lose events
    relist: bool = False  # also list again the agents that dsh-agent-manager hid
    upgrade: bool = False  # afterwards upgrade the old logs of the repaired conversations, if a host is running
    batch: str | None = None  # that of an earlier run, to undo both together

    def allows_repair(self, finding: Finding) -> bool:
        """Return whether `finding` has a repair that `salvage` and `relist` allow."""
        # An agent that was hidden on purpose cannot be told from one whose directory was moved back by hand.
        return has_repair(finding, salvage=self.salvage) and (self.relist or finding["kind"] != UNLISTED)


class RepairResult(Diagnosis, PlanResult):
    upgraded: list[str]  # the sessions
    notes: list[Message]  # what else a dry run would do, or what the user must do next


@declare_operation("doctor", callers={CLI, GUI}, writes=False, runs_in_host=True)
def check_home(context: Context, request: DoctorRequest) -> Diagnosis:
    return _run_checker(context, request.session).get_diagnosis()


@declare_operation("background-check", callers={GUI}, writes=False, runs_in_host=True, is_background=True)
def check_home_in_background(context: Context, request: Request) -> Diagnosis:
    """Check the whole home, so that the list of conversations can mark those with a finding."""
    return _run_checker(context, None).get_diagnosis()


@declare_operation(
    "mend",
    callers={CLI, GUI},
    writes=True,
    runs_in_host=True,
    needs_consent=lambda request: request.salvage or request.relist,
    recovers_first=False,
)
def repair_home(context: Context, request: RepairRequest) -> RepairResult:
    repairer = _Repairer(context, request, _run_checker(context, request.session))
    if request.dry_run or request.agreed is not None:
        plan = repairer.plan_all()
        if request.dry_run:
            return plan
        require_consent(plan["effects"], request.get_agreed_keys())
    return repairer.repair_all()


def _run_checker(context: Context, query: str | None) -> HomeChecker:
    require_jsonl_back_end(context.home)  # the logs of such a home are stale, so a valid one proves nothing
    session_id = None if query is None else SessionResolver(context.index).resolve_present(query)
    checker = HomeChecker(context.index, context.host, session_id)
    checker.run_checks(context.get_all_residents(), context.progress)
    return checker


class _Repairer:
    def __init__(self, context: Context, request: RepairRequest, checker: HomeChecker) -> None:
        self._context = context
        self._request = request
        self._checker = checker
        self._selected_keys = None if request.findings is None else set(request.findings)
        self._agreed_keys = request.get_agreed_keys()
        self._batch = request.batch or f"repair-{make_unique_name(context.home)}"
        self._is_undoable = False
        self._attempted_keys: set[str] = set()
        self._repaired: list[Finding] = []
        stale_keys = (self._selected_keys or set()) - {finding["key"] for finding in checker.findings}
        stale_error = CustodianError("plan-changed", "doctor.plan-changed")
        self._skipped: list[SkippedItem] = [describe_skipped("", stale_error) for _ in stale_keys]

    def plan_all(self) -> RepairResult:
        """Return the result of a dry run. A repair that it refuses is skipped, and is not tried again."""
        context, findings = self._context, self._select_findings()
        open_ids = set(map(context.index.get_conversation_id, context.get_all_residents()))
        outcome = run_batch(
            context,
            findings,
            lambda finding: self._list_effects(finding, is_open=finding["conversation"] in open_ids),
            get_session_id=_get_session_id,
            dry_run=True,
        )
        effects = {effect["key"]: effect for finding_effects in outcome.results for effect in finding_effects}
        self._skipped += outcome.skipped
        self._attempted_keys.update(finding["key"] for finding in findings if finding["key"] not in effects)
        conversation_ids = {finding["conversation"] for finding in findings}
        will_upgrade = self._can_upgrade() and self._checker.list_old_format_ids(conversation_ids)
        return {
            **self._checker.get_diagnosis(skipped=self._skipped),
            "dry_run": True,
            "effects": list(effects.values()),
            "upgraded": [],
            "notes": [Message("findings.will-upgrade"), UPGRADE_WARNING] if will_upgrade else [],
        }

    def repair_all(self) -> RepairResult:
        context, is_cancelled = self._context, False
        for _ in range(_MAX_REPAIR_ROUNDS):
            # What a repair uncovers was not in the question, and stays in the report for the next one.
            findings = [finding for finding in self._select_findings() if self._is_agreed(finding)]
            if is_cancelled or not findings:
                break
            earlier_count = len(self._repaired)
            with prefetch_repairs(self._checker.index, self._checker.log_checker, findings):
                outcome = run_batch(context, findings, self._repair, get_session_id=_get_session_id)
            repairs.show_conversations(context, self._repaired[earlier_count:])
            self._skipped += outcome.skipped
            is_cancelled = outcome.untouched_count > 0
            self._check_again({finding["conversation"] for finding in findings})

        remaining_keys = {finding["key"] for finding in self._checker.findings}
        repaired = [finding for finding in self._repaired if finding["key"] not in remaining_keys]
        upgraded_ids = self._upgrade_logs(repaired) if self._can_upgrade() and not is_cancelled else []
        needs_restart = any(finding["needs_restart"] for finding in repaired) and (
            context.host.is_running or hosts.is_any_host_running(context.home)
        )
        return {
            **self._checker.get_diagnosis(repaired, self._skipped, self._batch if self._is_undoable else None),
            "dry_run": False,
            "effects": list(map(make_repair_effect, repaired)),
            "upgraded": upgraded_ids,
            "notes": [Message("findings.restart")] if needs_restart else [],
        }

    def _select_findings(self) -> list[Finding]:
        findings = (
            finding
            for finding in self._checker.findings
            if self._request.allows_repair(finding)
            and finding["key"] not in self._attempted_keys
            and (self._selected_keys is None or finding["key"] in self._selected_keys)
        )
        return repairs.sort_findings(self._checker.index, findings)

    def _is_agreed(self, finding: Finding) -> bool:
        return self._agreed_keys is None or finding["key"] in self._agreed_keys

    def _can_upgrade(self) -> bool:
        return self._request.upgrade and self._context.host.is_running

    def _list_effects(self, finding: Finding, *, is_open: bool) -> list[Effect]:
        """Return the effects of one repair. Planning encodes a whole log, so it is done only if a host has it open."""
        if not is_open:
            return [make_repair_effect(finding)]
        if self._context.is_open_elsewhere(_get_session_id(finding)):
            return self._forward(finding, dry_run=True)["effects"]
        return repairs.repair_finding(self._checker, self._context, finding, self._batch, dry_run=True).effects

    def _repair(self, finding: Finding) -> None:
        self._attempted_keys.add(finding["key"])
        if finding["session"] and self._context.is_open_elsewhere(finding["session"]):
            result = self._forward(finding, dry_run=False)
            self._repaired += result["mended"]
            self._is_undoable |= result["batch"] is not None
            return
        outcome = repairs.repair_finding(
            self._checker, self._context, finding, self._batch, agreed_keys=self._agreed_keys
        )
        self._is_undoable |= outcome.is_undoable
        if outcome.effects:
            self._repaired.append(finding)

    def _forward(self, finding: Finding, *, dry_run: bool) -> RepairResult:
        """Plan or apply one repair in the other host that has its conversation open."""
        session_id = _get_session_id(finding)
        request = replace(self._request, session=session_id, findings=[finding["key"]], batch=self._batch)
        result = repair_home.forward(self._context, replace(request, dry_run=dry_run, upgrade=False), session_id)
        if result["skipped"]:
            raise CustodianError.from_info(result["skipped"][0])
        return result

    def _upgrade_logs(self, repaired: list[Finding]) -> list[str]:
        # The host derives an upgraded parent's rows from its children's logs, so those must be valid first.
        unloadable_ids = {one["conversation"] for one in self._checker.findings if repairs.is_unloadable(one)}
        conversation_ids = {finding["conversation"] for finding in repaired} - unloadable_ids
        upgraded_ids = []
        for session_id in self._checker.list_old_format_ids(conversation_ids):
            try:  # not a batch: cancelling it would lose the report of the repairs
                upgraded_ids += [session_id] if repairs.upgrade_log(self._context, session_id) else []
            except Exception as error:
                self._skipped.append(describe_skipped(session_id, error))
        if upgraded_ids:
            self._check_again(conversation_ids)
        return upgraded_ids

    def _check_again(self, conversation_ids: set[str | None]) -> None:
        self._checker.invalidate(conversation_ids)
        self._checker.run_checks(self._context.get_all_residents(), ignore_progress)


def _get_session_id(finding: Finding) -> str:
    return finding["session"] or ""
