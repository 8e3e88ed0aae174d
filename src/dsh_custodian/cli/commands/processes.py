"""Commands that list and close the host's processes: `ps`, `close`, `janitor`."""

import time
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from contextlib import suppress

from dsh_custodian import text
from dsh_custodian.cli import arguments, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import Cell, Column, translate
from dsh_custodian.messages import Message, describe_duration
from dsh_custodian.operations.processes import (
    CloseRequest,
    CloseResult,
    ProcessesResult,
    ProcessRef,
    close_processes,
    list_processes,
)
from dsh_custodian.planning.names import shorten_id
from dsh_custodian.platform.process_control import RUNNERS_LINGER
from dsh_custodian.processes.janitor import STARTUP_DELAY_SECONDS, Janitor, describe_runner
from dsh_custodian.processes.results import AttributedRow, CycleResult, ProcessRow
from dsh_custodian.settings import JANITOR_DEFAULTS, RANGES, JanitorSettings
from dsh_custodian.transaction.consent import Request
from dsh_custodian.worker import reports

_FIRST_COLUMNS = (
    Column(Message("processes.column-kind")),
    Column(Message("processes.column-pid")),
    Column(Message("processes.column-program"), can_shrink=True),
    Column(Message("processes.column-memory")),
    Column(Message("processes.column-age")),
    Column(Message("processes.column-ports"), can_shrink=True, can_hide=True),
)
_TERMINAL_COLUMNS = (Column(Message("processes.column-origin"), can_shrink=True),)
_PIPE_COLUMNS = (Column(Message("processes.column-session")), Column(Message("processes.column-reason")))

_SAMPLE_INTERVAL_SECONDS = 1


def _run_ps(args: Namespace) -> None:
    result = args.router.run(list_processes, Request())
    output.print_result(args, result, lambda result: _print_processes(result, args))


def _print_processes(result: ProcessesResult, args: Namespace) -> None:
    hosts, runners, leftovers = result["hosts"], result["runners"], result["leftovers"]
    last_columns = _TERMINAL_COLUMNS if output.is_terminal() else _PIPE_COLUMNS
    rows = []
    for host in hosts:
        rows.append([Message("processes.kind-host"), *_make_process_cells(host), "-", *("-" for _ in last_columns)])
    for runner in runners:
        rows.append([Message("processes.kind-runner"), *_make_process_cells(runner), "-", *_make_origin_cells(runner)])
    for leftover in leftovers:
        ports = ",".join(map(str, leftover["ports"])) or "-"
        rows.append(
            [Message("processes.kind-leftover"), *_make_process_cells(leftover), ports, *_make_origin_cells(leftover)]
        )
    if rows:
        output.print_table([*_FIRST_COLUMNS, *last_columns], rows)
    if output.is_terminal():
        _print_reasons([*runners, *leftovers])

    counts = {"hosts": len(hosts), "runners": len(runners), "leftovers": len(leftovers)}
    output.print_line(Message("processes.ps-counts", home=args.home.root, **counts))
    if leftovers:
        output.print_line(Message("processes.ps-leftovers", memory=sum(leftover["memory"] for leftover in leftovers)))
    output.print_line(result["janitor"]["text"])


def _make_process_cells(row: ProcessRow) -> list[Cell]:
    return [str(row["pid"]), row["program"], text.format_size(row["memory"]), describe_duration(row["age"])]


def _make_origin_cells(row: AttributedRow) -> list[Cell]:
    if output.is_terminal():
        return [row["origin"] or shorten_id(row["session"] or "-")]
    return [row["session"] or "-", row["reason"]["message"]]


def _print_reasons(rows: list[AttributedRow]) -> None:
    """Print each distinct reason with its pids. The reasons are too long for a table column."""
    pids_by_reason: dict[Message, list[int]] = {}
    for row in rows:
        pids_by_reason.setdefault(row["reason"]["message"], []).append(row["pid"])
    for why, pids in pids_by_reason.items():
        output.print_line(Message("processes.ps-reason", pids=pids, why=why))


def _add_close_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "pids", metavar="PID", type=arguments.parse_count, nargs="+", help=translate("processes.close-help-pid")
    )
    parser.add_argument("--dry-run", action="store_true", help=translate("processes.close-help-dry-run"))


def _run_close(args: Namespace) -> int:
    request = CloseRequest(processes=[ProcessRef(pid=pid) for pid in args.pids], dry_run=args.dry_run)
    result = args.router.run(close_processes, request)
    output.print_result(args, result, _print_close_result)
    return 1 if result["survivors"] else 0


def _print_close_result(result: CloseResult) -> None:
    if result["dry_run"]:
        output.print_lines(effect["text"] for effect in result["effects"])
        output.print_line(Message("processes.close-dry-run"))
    output.print_lines(reports.report_closed_processes(result))
    for line in reports.report_surviving_processes(result):
        output.print_warning(line)


def _add_janitor_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help=translate("processes.janitor-help-once"))
    parser.add_argument(
        "--dry-run", dest="dryRun", action="store_true", help=translate("processes.janitor-help-dry-run")
    )
    _add_numeric_setting(parser, "--interval-seconds", "intervalSeconds", "processes.janitor-help-interval")
    _add_numeric_setting(parser, "--idle-minutes", "idleMinutes", "processes.janitor-help-idle")
    startup_help = translate("processes.janitor-help-startup", seconds=STARTUP_DELAY_SECONDS)
    parser.add_argument("--reap-on-startup", dest="reapOnStartup", action=BooleanOptionalAction, help=startup_help)
    parser.add_argument("--enabled", action=BooleanOptionalAction, help=translate("processes.janitor-help-enabled"))


def _add_numeric_setting(parser: ArgumentParser, flag: str, setting: str, help_key: str) -> None:
    minimum, maximum = RANGES[setting]
    help_text = translate(help_key, minimum=minimum, maximum=maximum, default=JANITOR_DEFAULTS[setting])
    parser.add_argument(flag, dest=setting, metavar="N", type=int, help=help_text)


def _run_janitor(args: Namespace) -> None:
    overrides = {key: getattr(args, key) for key in JANITOR_DEFAULTS if getattr(args, key) is not None}
    settings = JanitorSettings.parse(overrides)
    janitor = Janitor(args.home, settings)
    try:
        if not settings.enabled:
            output.print_result(args, janitor.run_cycle(), lambda _: output.print_line(Message("processes.state-off")))
        elif args.once:
            if janitor.run_cycle()["kept"]:
                time.sleep(_SAMPLE_INTERVAL_SECONDS)
            output.print_result(args, janitor.run_cycle(), _print_cycle)
        else:
            output.print_warning(
                Message("processes.janitor-watching", home=args.home.root, seconds=settings.interval_seconds)
            )
            with suppress(KeyboardInterrupt):
                janitor.run_until_stopped(lambda cycle: output.print_result(args, cycle, _print_closed_runners))
    finally:
        janitor.stop()


def _print_closed_runners(cycle: CycleResult) -> None:
    output.print_lines(map(describe_runner, cycle["closed"]))


def _print_cycle(cycle: CycleResult) -> None:
    closed, kept = cycle["closed"], cycle["kept"]
    output.print_lines(map(describe_runner, closed + kept))
    output.print_line(Message("processes.janitor-totals", closed=len(closed), freed=cycle["freed"], kept=len(kept)))
    if not RUNNERS_LINGER:
        output.print_line(Message("processes.janitor-only-windows"))


COMMANDS = [
    Command(
        name="ps",
        summary=Message("processes.ps-summary"),
        examples=["dsh-custodian ps", "dsh-custodian ps --json"],
        run=_run_ps,
    ),
    Command(
        name="close",
        summary=Message("processes.close-summary"),
        examples=["dsh-custodian close 4312", "dsh-custodian close 4312 5120 --dry-run"],
        add_arguments=_add_close_arguments,
        run=_run_close,
    ),
    Command(
        name="janitor",
        summary=Message("processes.janitor-summary"),
        examples=[
            "dsh-custodian janitor --once --dry-run",
            "dsh-custodian janitor --once --idle-minutes 1",
            "dsh-custodian janitor --interval-seconds 60",
        ],
        add_arguments=_add_janitor_arguments,
        run=_run_janitor,
    ),
]
