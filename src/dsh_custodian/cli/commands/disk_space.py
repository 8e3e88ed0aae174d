"""Commands that measure and free disk space: `usage`, `clean`."""

from argparse import ArgumentParser, Namespace

from dsh_custodian import text
from dsh_custodian.cli import arguments, consent, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import Cell, Column, translate
from dsh_custodian.messages import Message
from dsh_custodian.operations.disk_space import (
    DEFAULT_LARGEST_COUNT,
    CleanRequest,
    CleanResult,
    UsageRequest,
    UsageResult,
    clean_home,
    measure_usage,
)
from dsh_custodian.planning.disk_usage import FreeMoreStep, SpacePart

_BAR_WIDTH = 20
_SIZE_COLUMN = Column(Message("disk-space.column-size"))
_SHARE_COLUMN = Column(Message("disk-space.column-share"))
_KIND_COLUMNS = (Column(Message("disk-space.column-kind")), _SIZE_COLUMN, _SHARE_COLUMN)
_CONVERSATION_COLUMNS = (
    Column(Message("disk-space.column-session")),
    Column(Message("disk-space.column-title"), can_shrink=True),
    _SIZE_COLUMN,
    _SHARE_COLUMN,
)


def _add_usage_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--largest",
        metavar="N",
        type=arguments.parse_count,
        default=DEFAULT_LARGEST_COUNT,
        help=translate("disk-space.help-largest"),
    )


def _run_usage(args: Namespace) -> None:
    with output.show_progress(Message("disk-space.measuring")) as progress:
        result = args.router.run(measure_usage, UsageRequest(largest=args.largest), progress)
    output.print_result(args, result, _print_usage)


def _print_usage(result: UsageResult) -> None:
    total = result["total"]
    if result["parts"]:
        output.print_table(
            _KIND_COLUMNS, [[part["label"], *_make_size_cells(part["size"], total)] for part in result["parts"]]
        )
        output.print_line()
    if result["largest"]:
        ids = output.abbreviate_ids(row["id"] for row in result["largest"])
        rows = [[ids[row["id"]], row["title"], *_make_size_cells(row["size"], total)] for row in result["largest"]]
        output.print_table(_CONVERSATION_COLUMNS, rows)
        output.print_line()
    output.print_line(Message("disk-space.total", size=total))
    if result["reclaimable"]:
        output.print_line(Message("disk-space.reclaimable", size=result["reclaimable"]))
        _print_parts(result["reclaimable_parts"])
    else:
        output.print_line(Message("disk-space.nothing-reclaimable"))
    output.print_lines(result["notes"])
    _print_next_steps(result["next_steps"])


def _print_parts(parts: list[SpacePart]) -> None:
    for part in parts:
        output.print_line(Message("disk-space.part", label=part["label"], size=part["size"]), indent=2)


def _print_next_steps(steps: list[FreeMoreStep]) -> None:
    for step in steps:
        output.print_line(step["text"])
        output.print_line(f"dsh-custodian clean --{step['option'].replace('_', '-')}", indent=2)


def _make_size_cells(size: int, total: int) -> list[Cell]:
    share = size / total if total else 0
    if not output.is_terminal():
        return [text.format_size(size), f"{share:.0%}"]
    bar = "#" * round(share * _BAR_WIDTH)  # a block character is double width in Chinese terminals
    return [f"{text.format_size(size):>7}", f"{share:4.0%} {bar}"]


def _add_clean_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--trash", action="store_true", help=translate("disk-space.help-trash"))
    parser.add_argument("--old-logs", action="store_true", help=translate("disk-space.help-old-logs"))
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_clean(args: Namespace) -> int:
    request = CleanRequest(trash=args.trash, old_logs=args.old_logs)
    result = consent.run_confirmed(args, clean_home, request, _make_clean_question, _print_clean_result)
    output.print_result(args, result, _print_clean_result)
    return output.get_exit_status(result)


def _make_clean_question(plan: CleanResult) -> Message:
    return Message("disk-space.clean-question")


def _print_clean_result(result: CleanResult) -> None:
    if not result["effects"]:
        output.print_line(Message("disk-space.nothing-reclaimable"))
    elif result["dry_run"]:
        output.print_line(Message("disk-space.would-free", size=result["freed"]))
        output.print_lines((effect["text"] for effect in result["effects"]), indent=2)
    else:
        output.print_line(Message("disk-space.freed", size=result["freed"]))
        _print_parts(result["parts"])
    output.print_lines(result["notes"])
    output.print_skipped(result)
    _print_next_steps(result["next_steps"])


COMMANDS = [
    Command(
        name="usage",
        summary=Message("disk-space.usage-summary"),
        examples=["dsh-custodian usage", "dsh-custodian usage --largest 30"],
        add_arguments=_add_usage_arguments,
        run=_run_usage,
    ),
    Command(
        name="clean",
        summary=Message("disk-space.clean-summary"),
        examples=[
            "dsh-custodian clean",
            "dsh-custodian clean --dry-run",
            "dsh-custodian clean --trash --old-logs --yes",
        ],
        add_arguments=_add_clean_arguments,
        run=_run_clean,
    ),
]
