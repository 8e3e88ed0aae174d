"""Commands that check, repair and upgrade logs: `doctor`, `upgrade`."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from dsh_custodian.cli import arguments, consent, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import translate
from dsh_custodian.doctor.catalogs import UNLISTED
from dsh_custodian.doctor.findings import Diagnosis, Finding
from dsh_custodian.errors import CustodianError, describe_skipped
from dsh_custodian.messages import Message
from dsh_custodian.operations.doctor import DoctorRequest, RepairRequest, RepairResult, check_home, repair_home
from dsh_custodian.operations.upgrade import UpgradeRequest, UpgradeResult, upgrade_logs
from dsh_custodian.transaction.consent import run_with_consent
from dsh_custodian.transaction.upgrade import UPGRADE_WARNING

_EXIT_PROBLEMS_REMAIN = 3


def _add_doctor_arguments(parser: ArgumentParser) -> None:
    arguments.add_session_argument(parser)
    parser.add_argument("--fix", action="store_true", help=translate("doctor.help-fix"))
    parser.add_argument("--salvage", action="store_true", help=translate("doctor.help-salvage"))
    parser.add_argument("--relist", action="store_true", help=translate("findings.help-relist"))
    arguments.add_yes_argument(parser)


def _run_doctor(args: Namespace) -> int:
    if args.salvage and not args.fix:
        args.parser.error(translate("doctor.salvage-needs-fix"))
    if args.relist and not args.fix:
        args.parser.error(translate("findings.relist-needs-fix"))
    session = arguments.get_session(args)
    result: Diagnosis
    notes: list[Message] = []
    if args.fix:
        request = RepairRequest(session=session, salvage=args.salvage, relist=args.relist)
        repair_home.require_permitted(request, args.router.caller)
        result = _run_repair(args, request) if args.yes else _InteractiveRepair(args).run(request)
        notes = result["notes"]
    else:
        with output.show_progress(Message("doctor.checking")) as progress:
            result = args.router.run(check_home, DoctorRequest(session=session), progress)
    output.print_result(args, result, lambda result: _print_diagnosis(args, result, notes))
    return _EXIT_PROBLEMS_REMAIN if result["findings"] else 0


def _run_repair(args: Namespace, request: RepairRequest) -> RepairResult:
    with output.show_progress(Message("doctor.checking" if request.dry_run else "doctor.repairing")) as progress:
        result: RepairResult = args.router.run(repair_home, request, progress)
    return result


class _InteractiveRepair:
    """Asks about the repairs, then about those that they uncover, and last about the agents that may be hidden."""

    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._offered_keys: set[str] = set()

    def run(self, request: RepairRequest) -> RepairResult:
        result = self._run_confirmed(request)
        while consent.can_prompt() and (follow_up := self._make_follow_up(request, result)):
            try:
                latest = self._run_confirmed(follow_up)
            except CustodianError as error:
                if error.code != "declined":
                    result["skipped"].append(describe_skipped("", error))
                continue  # the earlier repairs must still be reported
            result = latest | {
                "mended": result["mended"] + latest["mended"],
                "effects": result["effects"] + latest["effects"],
                "skipped": result["skipped"] + latest["skipped"],
                "notes": list(dict.fromkeys(result["notes"] + latest["notes"])),
                "batch": result["batch"] or latest["batch"],
            }
        return result

    def _make_follow_up(self, request: RepairRequest, result: RepairResult) -> RepairRequest | None:
        """Return the request for the repairs that no question has offered yet. Each relisting gets its own."""
        findings = [finding for finding in result["findings"] if finding["key"] not in self._offered_keys]
        keys = [finding["key"] for finding in findings if request.allows_repair(finding)]
        if not keys:
            request = replace(request, relist=True)
            keys = [finding["key"] for finding in findings if request.allows_repair(finding)][:1]
        self._offered_keys.update(keys)
        return replace(request, findings=keys, batch=result["batch"]) if keys else None

    def _run_confirmed(self, request: RepairRequest) -> RepairResult:
        return run_with_consent(partial(_run_repair, self._args), request, self._ask)

    def _ask(self, plan: RepairResult, has_changed: bool) -> None:
        effects = {effect["key"]: effect["text"] for effect in plan["effects"]}
        findings = [finding for finding in plan["findings"] if finding["key"] in effects]
        self._offered_keys.update(effects)
        if has_changed:
            output.print_warning(Message("results.plan-changed"))
        if not self._args.json:
            _print_findings(findings)
            finding_keys = {finding["key"] for finding in findings}
            output.print_lines(text for key, text in effects.items() if key not in finding_keys)
        elif consent.can_prompt():
            for text in effects.values():
                output.print_warning(text)
        consent.require_confirmation(_make_repair_question(findings))


def _make_repair_question(findings: list[Finding]) -> Message:
    if [finding["kind"] for finding in findings] == [UNLISTED]:
        return Message("doctor.question-unlisted", cause=findings[0]["cause"])
    if lossy := sum(finding["fix"] is None for finding in findings):
        return Message("doctor.question-salvage", n=len(findings), lossy=lossy)
    return Message("doctor.question", n=len(findings))


def _print_diagnosis(args: Namespace, result: Diagnosis, notes: list[Message]) -> None:
    for group in _group_by_cause(result["mended"]):
        output.print_lines(Message("doctor.repaired", place=_describe_subject(finding)) for finding in group)
        output.print_line(Message("findings.former-cause", cause=group[0]["cause"]), indent=2)
        output.print_line(Message("findings.applied-repair", repair=group[0]["fix"] or group[0]["salvage"]), indent=2)
    for skipped in result["skipped"]:
        output.print_warning(Message("doctor.not-repaired", cause=skipped["message"]))
    _print_findings(result["findings"])
    for group in _group_by_cause(result["warnings"]):
        output.print_lines(map(_describe_subject, group))
        output.print_line(Message("doctor.show-warning", cause=group[0]["cause"]), indent=2)
    checked_at = time.strftime("%Y-%m-%d %H:%M", time.localtime(result["checked_at"] / 1000))
    output.print_line(Message("findings.checked-at", time=checked_at))
    output.print_line(result["summary"])
    if not args.fix and any(finding["fix"] for finding in result["findings"]):
        output.print_line(Message("doctor.hint-fix"))
    if not args.salvage and any(finding["salvage"] for finding in result["findings"]):
        output.print_line(Message("doctor.hint-salvage"))
    if result["old_formats"]:
        output.print_line(Message("doctor.hint-upgrade", n=result["old_formats"]))
    if result["batch"]:
        output.print_line(Message("doctor.hint-undo", batch=result["batch"]))
    output.print_lines(notes)


def _group_by_cause(findings: list[Finding]) -> Iterator[list[Finding]]:
    """Yield the findings that have the same cause and the same repair, in the order of their first occurrence."""
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        texts = (finding["cause"], finding["fix"] or "", finding["salvage"] or "")
        groups.setdefault("\n".join(map(output.render_line, texts)), []).append(finding)
    yield from groups.values()


def _print_findings(findings: list[Finding]) -> None:
    for group in _group_by_cause(findings):
        output.print_lines(map(_describe_subject, group))
        output.print_line(group[0]["cause"], indent=2)
        _print_repair(group[0])


def _print_repair(finding: Finding) -> None:
    if finding["fix"] and finding["kind"] == UNLISTED:
        output.print_line(Message("findings.show-relist", repair=finding["fix"]), indent=2)
    elif finding["fix"]:
        output.print_line(Message("doctor.show-fix", fix=finding["fix"]), indent=2)
    elif finding["salvage"]:
        output.print_line(Message("doctor.show-salvage", salvage=finding["salvage"]), indent=2)
    else:
        output.print_line(Message("doctor.show-no-fix"), indent=2)


def _describe_subject(finding: Finding) -> str:
    """Return the conversation or agent of `finding`, with its project and the date of its last activity."""
    timestamp_ms = finding["last_activity"]
    date = time.strftime("%Y-%m-%d", time.localtime(timestamp_ms / 1000)) if timestamp_ms else ""
    return "  ".join(filter(None, [output.render_line(_describe_location(finding)), finding["project"], date]))


def _describe_location(finding: Finding) -> Message | str:
    conversation, session = finding["conversation"], finding["session"]
    if not conversation:
        return Message("doctor.the-home")
    location: Message | str = conversation
    is_orphan = session == conversation and finding["agent"]
    if title := finding["agent"] if is_orphan else finding["title"]:
        location = Message("doctor.location-titled", conversation=conversation, title=title)
    if session != conversation:
        location = Message("doctor.location-agent", conversation=location, session=session, agent=finding["agent"])
    return location


def _add_upgrade_arguments(parser: ArgumentParser) -> None:
    arguments.add_session_argument(parser)
    arguments.add_yes_argument(parser)


def _run_upgrade(args: Namespace) -> int:
    request = UpgradeRequest(session=arguments.get_session(args))
    if old_ids := args.router.run(upgrade_logs, replace(request, dry_run=True))["upgraded"]:
        must_prompt = consent.can_prompt() and not args.yes  # a script is not prompted: the old logs are kept
        if must_prompt or not args.json:  # with --json, stderr carries the error object
            output.print_warning(UPGRADE_WARNING)
        if must_prompt:
            consent.require_confirmation(Message("hosts.upgrade-question", n=len(old_ids)))
    with output.show_progress(Message("formats.upgrading")) as progress:
        result = args.router.run(upgrade_logs, request, progress)
    output.print_result(args, result, _print_upgrade_result)
    return output.get_exit_status(result)


def _print_upgrade_result(result: UpgradeResult) -> None:
    output.print_skipped(result)
    if result["upgraded"]:
        output.print_line(Message("formats.upgraded", n=len(result["upgraded"])))
    elif not result["skipped"]:
        output.print_line(Message("formats.none-old"))


COMMANDS = [
    Command(
        name="doctor",
        summary=Message("doctor.help"),
        examples=[
            "dsh-custodian doctor",
            "dsh-custodian doctor 3f2a --fix",
            "dsh-custodian doctor 3f2a --fix --salvage",
            "dsh-custodian doctor --fix --yes --json",
        ],
        add_arguments=_add_doctor_arguments,
        run=_run_doctor,
    ),
    Command(
        name="upgrade",
        summary=Message("formats.command"),
        examples=["dsh-custodian upgrade 3f2a", "dsh-custodian upgrade"],
        add_arguments=_add_upgrade_arguments,
        run=_run_upgrade,
    ),
]
