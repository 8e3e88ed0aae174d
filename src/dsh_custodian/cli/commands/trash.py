"""Commands that restore from, list and empty the trash: `restore`, `trash`."""

from argparse import ArgumentParser, Namespace

from dsh_custodian import text
from dsh_custodian.cli import arguments, consent, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import Cell, Column, translate
from dsh_custodian.messages import Message
from dsh_custodian.operations.restore import RestoreRequest, RestoreResult, restore_from_trash
from dsh_custodian.operations.trash import EmptyTrashRequest, TrashResult, TrashRow, empty_trash, list_trash
from dsh_custodian.planning.purge import EmptyTrashResult
from dsh_custodian.transaction.consent import Request
from dsh_custodian.worker import reports

_TRASH_COLUMNS = (
    Column(Message("cli.column-entry")),
    Column(Message("cli.column-kind"), can_hide=True),
    Column(Message("cli.column-made"), can_hide=True),
    Column(Message("cli.column-size")),
    Column(Message("cli.column-session"), can_hide=True),
    Column(Message("cli.column-contents"), can_shrink=True),
)


def _add_restore_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("entry", metavar="ENTRY", nargs="?", help=translate("restoring.help-entry"))
    parser.add_argument("--session", metavar="S", help=translate("cli.restore-session"))
    arguments.add_targets_argument(parser, required=False)
    parser.add_argument("--last", action="store_true", help=translate("restoring.help-last"))


def _run_restore(args: Namespace) -> int:
    if [args.entry is not None, args.session is not None, args.last].count(True) != 1 or (args.last and args.target):
        args.parser.error(translate("restoring.usage"))
    if args.target:  # with --target, the positional argument names the session
        request = RestoreRequest(session=args.session or args.entry, targets=args.target)
    else:
        request = RestoreRequest(entry=args.entry, session=args.session, last=args.last)
    with output.show_progress(Message("cli.working")) as progress:
        restoration = args.router.run(restore_from_trash, request, progress)
    output.print_result(args, restoration, print_restoration)
    return output.get_exit_status(restoration)


def print_restoration(restoration: RestoreResult) -> None:
    output.print_lines(reports.report_restoration(restoration))
    for problem in restoration["skipped"]:
        output.print_warning(Message("results.not-restored", cause=problem["message"]))


def _add_trash_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("entries", metavar="ENTRY", nargs="*", help=translate("cli.trash-entries"))
    parser.add_argument("--empty", action="store_true", help=translate("cli.trash-empty"))
    parser.add_argument("--older-than", metavar="AGE", type=arguments.parse_age, help=translate("cli.trash-older-than"))
    parser.add_argument("--backups", action="store_true", help=translate("cli.trash-backups"))
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_trash(args: Namespace) -> int:
    if args.empty:
        request = EmptyTrashRequest(entries=args.entries or None, older_than=args.older_than or 0, backups=args.backups)
        result = consent.run_confirmed(args, empty_trash, request, _make_empty_question, _print_empty_result)
        output.print_result(args, result, _print_empty_result)
        return output.get_exit_status(result)
    if args.entries or args.backups or args.dry_run or args.older_than is not None:
        args.parser.error(translate("cli.trash-usage"))
    output.print_result(args, args.router.run(list_trash, Request()), _print_trash)
    return 0


def _print_trash(trash: TrashResult) -> None:
    entries, backups = trash["entries"], trash["backups"]
    if entries:
        ids = output.abbreviate_ids(entry["session"] or "-" for entry in entries)
        output.print_table(_TRASH_COLUMNS, [_make_trash_row(entry, ids[entry["session"] or "-"]) for entry in entries])
    output.print_line(Message("cli.trash-total", n=len(entries), size=trash["size"], path=trash["location"]))
    output.print_line(Message("cli.backups-total", n=backups["count"], size=backups["size"], path=backups["location"]))


def _make_trash_row(entry: TrashRow, session: str) -> list[Cell]:
    contents = entry["title"]
    descendant_count = len(entry["descendants"]) + sum(len(agent["descendants"]) for agent in entry["agents"])
    if descendant_count and output.is_terminal():
        contents = Message("results.with-descendants", agent=contents, n=descendant_count)
    if entry["batch"]:
        contents = Message("cli.part-of", contents=contents, batch=entry["batch"])
    kind = Message(f"cli.entry-{entry['kind']}")
    return [
        entry["name"],
        kind,
        output.describe_time_since(entry["created"]),
        text.format_size(entry["size"]),
        session,
        contents,
    ]


def _make_empty_question(plan: EmptyTrashResult) -> Message:
    return Message("cli.delete-question", amount=reports.describe_emptied_amount(plan))


def _print_empty_result(result: EmptyTrashResult) -> None:
    if result["dry_run"]:
        output.print_lines((effect["text"] for effect in result["effects"]), indent=2)
    output.print_line(
        Message(
            "cli.would-delete" if result["dry_run"] else "cli.deleted",
            amount=reports.describe_emptied_amount(result),
        )
    )
    output.print_lines(result["kept"])
    output.print_skipped(result)


COMMANDS = [
    Command(
        name="restore",
        summary=Message("cli.restore"),
        examples=[
            "dsh-custodian restore --last",
            "dsh-custodian restore 2027-01-02T09-30-00-000Z",
            "dsh-custodian restore 3f2a --target dft-runner",
            'dsh-custodian restore --session "catalyst screening"',
        ],
        add_arguments=_add_restore_arguments,
        run=_run_restore,
    ),
    Command(
        name="trash",
        summary=Message("cli.trash"),
        examples=[
            "dsh-custodian trash",
            "dsh-custodian trash --empty 2027-01-02T09-30-00-000Z",
            "dsh-custodian trash --empty --older-than 30d",
            "dsh-custodian trash --empty --backups --yes",
        ],
        add_arguments=_add_trash_arguments,
        run=_run_trash,
    ),
]
