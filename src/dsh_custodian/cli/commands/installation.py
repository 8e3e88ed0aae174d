"""Commands that install, uninstall and inspect the plugin: `install`, `uninstall`, `status`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from dsh_custodian import __version__
from dsh_custodian.cli import output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import translate
from dsh_custodian.errors import CustodianError
from dsh_custodian.installer import bundle
from dsh_custodian.installer.install import install_plugin, uninstall_plugin
from dsh_custodian.installer.results import (
    InstallResult,
    PackResult,
    ProfileFailure,
    ProfileStatus,
    Report,
    UninstallReport,
    UninstallResult,
)
from dsh_custodian.messages import Message
from dsh_custodian.operations.installation import StatusRequest, StatusResult, get_status
from dsh_custodian.retention.operations import RetentionRun, list_retention_runs
from dsh_custodian.transaction.consent import Request

_QUIT_INSTRUCTIONS = Message("install.how-to-quit")
_RESTART_MESSAGES = {
    "no": Message("install.restart-no"),
    "yes": Message("install.restart-yes", how=_QUIT_INSTRUCTIONS),
    "if-running": Message("install.restart-if-running", how=_QUIT_INSTRUCTIONS),
}

_MAX_PRINTED_RUNS = 5  # --json includes every run


class _StatusReport(StatusResult):
    retention: list[RetentionRun]  # newest first


def _add_install_arguments(parser: ArgumentParser) -> None:
    destination = parser.add_mutually_exclusive_group()
    _add_profile_argument(destination.add_argument)
    destination.add_argument("--pack", metavar="DIR", help=translate("install.help-pack"))


def _add_profile_argument(add_argument: Callable[..., object]) -> None:
    add_argument("--profile", metavar="P", action="append", default=[], help=translate("install.help-profile"))


def _run_install(args: Namespace) -> None:
    if args.pack is None:
        report = install_plugin(args.home, args.profile)
        output.print_result(args, report, lambda report: _print_install_report(args, report))
        _raise_for_failures(report["failed"])
    else:
        tarball = bundle.write_tarball(Path(args.pack).expanduser().absolute())
        output.print_result(args, PackResult(version=__version__, tarball=str(tarball)), _print_pack_result)


def _print_install_report(args: Namespace, report: Report[InstallResult]) -> None:
    _print_profiles(args, report["profiles"], report["failed"], _print_install_result)


def _print_profiles[Outcome](
    args: Namespace,
    outcomes: Sequence[Outcome],
    failed: Sequence[ProfileFailure],
    print_outcome: Callable[[Outcome], None],
) -> None:
    for outcome in outcomes:
        print_outcome(outcome)
    if not outcomes and not failed:
        output.print_line(Message("install.no-profiles", home=str(args.home.root)))


def _raise_for_failures(failed: Sequence[ProfileFailure]) -> None:
    """Raise one `CustodianError` that names every failure, with the code of the first."""
    if not failed:
        return
    texts = [
        Message("install.in-profile", profile=failure["profile"], problem=failure["problem"]["message"])
        for failure in failed
    ]
    text = texts[0]
    for next_text in texts[1:]:
        text = Message("install.and-then", first=text, second=next_text)
    raise CustodianError.from_info(
        {"code": failed[0]["problem"]["code"], "message": text, "chinese": text.render("zh")}
    )


def _print_install_result(result: InstallResult) -> None:
    details = {"profile": result["profile"], "version": __version__, "restart": _RESTART_MESSAGES[result["restart"]]}
    if not result["changed"]:
        output.print_line(Message("install.already-installed", **details))
    elif result["previous"] in (None, __version__):
        output.print_line(Message("install.installed", **details))
    else:
        output.print_line(Message("install.replaced", previous=result["previous"], **details))

    for name in result["switched_off"]:
        output.print_line(Message("install.switched-off", name=name), indent=2)
    for name in result["still_on"]:
        output.print_line(Message("install.still-on", name=name), indent=2)
    for key, value in result["carried_over"].items():
        output.print_line(Message("install.carried-over", key=key, value=json.dumps(value)), indent=2)
    for reason in result["not_carried_over"]:
        output.print_line(Message("install.not-carried-over", reason=reason), indent=2)


def _print_pack_result(result: PackResult) -> None:
    output.print_line(Message("install.packed", tarball=result["tarball"]))
    output.print_line(Message("install.packed-limit", python=f"{sys.version_info.major}.{sys.version_info.minor}"))
    output.print_line(Message("install.packed-next", tarball=result["tarball"]))


def _add_uninstall_arguments(parser: ArgumentParser) -> None:
    _add_profile_argument(parser.add_argument)


def _run_uninstall(args: Namespace) -> None:
    report = uninstall_plugin(args.home, args.profile)
    output.print_result(args, report, lambda report: _print_uninstall_report(args, report))
    _raise_for_failures(report["failed"])


def _print_uninstall_report(args: Namespace, report: UninstallReport) -> None:
    _print_profiles(args, report["profiles"], report["failed"], _print_uninstall_result)
    if report["remaining"]:
        output.print_line(Message("remains.heading"))
        output.print_lines((item["text"] for item in report["remaining"]), indent=2)


def _print_uninstall_result(result: UninstallResult) -> None:
    details = {"profile": result["profile"], "restart": _RESTART_MESSAGES[result["restart"]]}
    if result["changed"]:
        output.print_line(Message("install.uninstalled", **details))
    else:
        output.print_line(Message("install.was-not-installed", **details))
    for name in result["switched_off"]:
        output.print_line(Message("install.switch-on-again", name=name), indent=2)


def _add_status_arguments(parser: ArgumentParser) -> None:
    _add_profile_argument(parser.add_argument)


def _run_status(args: Namespace) -> None:
    status: StatusResult = args.router.run(get_status, StatusRequest(profiles=args.profile))
    runs = args.router.run(list_retention_runs, Request())["runs"]
    result: _StatusReport = {**status, "retention": runs}
    output.print_result(args, result, lambda result: _print_status(args, result))
    _raise_for_failures(result["failed"])


def _print_status(args: Namespace, result: _StatusReport) -> None:
    _print_profiles(args, result["profiles"], result["failed"], _print_profile_status)
    output.print_lines(result["limitations"])
    if result["janitor"]["state"] != "stopped":  # the profile lines already say "not running"
        output.print_line(result["janitor"]["text"])
    if result["retention"]:
        output.print_line(Message("install.retention"))
    for run in result["retention"][:_MAX_PRINTED_RUNS]:
        _print_retention_run(run)


def _print_retention_run(run: RetentionRun) -> None:
    output.print_line(
        Message("install.retention-run", when=output.describe_time_since(run["time"]), what=run["text"]), indent=2
    )
    output.print_lines(run["skipped"], indent=4)
    if run["can_undo"]:
        output.print_line(Message("install.retention-undo", id=run["id"]), indent=4)


def _print_profile_status(profile: ProfileStatus) -> None:
    output.print_line(_describe_profile_state(profile))
    if fault := _describe_installation_fault(profile):
        output.print_line(Message("install.fault", fault=fault, profile=profile["profile"]), indent=2)
    if profile["restart"] == "yes":
        output.print_line(Message("install.running-differs", how=_QUIT_INSTRUCTIONS), indent=2)
    output.print_lines(profile["limitations"], indent=2)
    for setting in profile["bad_settings"]:
        output.print_line(setting["text"], indent=2)
    if cleanup := profile["cleanup"]:
        output.print_line(cleanup["text"], indent=2)
        output.print_lines(cleanup["rules"], indent=4)


def _describe_profile_state(profile: ProfileStatus) -> Message:
    if profile["installed"]:
        installed = Message("install.state-installed", version=profile["installed"])
    else:
        installed = Message("install.state-not-installed")
    running = []
    for host in profile["running"]:
        running.append(Message("install.state-running", version=host["version"], pid=host["host_pid"]))
    if not running:
        running.append(Message("install.state-not-running"))
    return Message("install.state", profile=profile["profile"], installed=installed, running=running)


def _describe_installation_fault(profile: ProfileStatus) -> Message | None:
    """Return the first fault of the installation that `install` would repair, or None."""
    if profile["installed"] is None:
        return None
    if not profile["enabled"]:
        return Message("install.fault-off")
    if profile["installed"] != __version__:
        return Message("install.fault-version", version=__version__)
    if profile["python_missing"]:
        return Message("install.fault-python", python=profile["python"])
    if profile["conflicts"]:
        return Message("install.fault-conflicts", names=profile["conflicts"])
    return None


COMMANDS = [
    Command(
        name="install",
        summary=Message("install.summary-install"),
        examples=["dsh-custodian install", "dsh-custodian install --profile web", "dsh-custodian install --pack ."],
        add_arguments=_add_install_arguments,
        run=_run_install,
    ),
    Command(
        name="uninstall",
        summary=Message("install.summary-uninstall"),
        examples=["dsh-custodian uninstall", "dsh-custodian uninstall --profile web"],
        add_arguments=_add_uninstall_arguments,
        run=_run_uninstall,
    ),
    Command(
        name="status",
        summary=Message("install.summary-status"),
        examples=["dsh-custodian status", "dsh-custodian status --profile web --json"],
        add_arguments=_add_status_arguments,
        run=_run_status,
    ),
]
