"""Commands that stop and remove agents: `stop`, `remove`, `prune`."""

from argparse import ArgumentParser, Namespace

from dsh_custodian.cli import arguments, consent, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import translate
from dsh_custodian.messages import Message
from dsh_custodian.operations.remove import (
    DEFAULT_MIN_IDLE_SECONDS,
    PruneRequest,
    PruneResult,
    RemoveRequest,
    RemoveResult,
    prune_agents,
    remove_agents,
)
from dsh_custodian.operations.stop import (
    StopAllRequest,
    StopAllResult,
    StopRequest,
    StopResult,
    stop_agents,
    stop_everything,
)
from dsh_custodian.planning import names
from dsh_custodian.transaction.consent import PlanResult
from dsh_custodian.worker import reports

_MAX_PRINTED_AGENTS = 20  # per conversation in a result; the confirmation prompt lists all


def _add_stop_arguments(parser: ArgumentParser) -> None:
    arguments.add_session_argument(parser)
    arguments.add_targets_argument(parser, required=False)
    parser.add_argument("--all", action="store_true", help=translate("stopping.help-all"))
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_stop(args: Namespace) -> int:
    if args.all == bool(args.target):
        args.parser.error(translate("stopping.usage"))
    if args.all:
        return _run_stop_all(args)
    request = StopRequest(session=arguments.require_session(args), targets=args.target, dry_run=args.dry_run)
    output.print_result(args, args.router.run(stop_agents, request), _print_stop_result)
    return 0


def _print_stop_result(result: StopResult) -> None:
    if result["dry_run"]:
        _print_stop_plan(result)
    else:
        output.print_lines(reports.report_stop(result))


def _run_stop_all(args: Namespace) -> int:
    request = StopAllRequest(session=arguments.get_session(args))
    result = consent.run_confirmed(args, stop_everything, request, _make_stop_all_question, _print_stop_all_result)
    output.print_result(args, result, _print_stop_all_result)
    return output.get_exit_status(result)


def _make_stop_all_question(plan: StopAllResult) -> Message:
    return Message("stopping.question")


def _print_stop_all_result(result: StopAllResult) -> None:
    if result["dry_run"]:
        _print_stop_plan(result)
    else:
        output.print_lines(reports.report_stop_all(result))
    output.print_skipped(result)


def _print_stop_plan(plan: PlanResult) -> None:
    output.print_lines((effect["text"] for effect in plan["effects"]), indent=2)
    output.print_line(Message("cli.nothing-changed" if plan["effects"] else "stopping.nothing-running"))


def _add_remove_arguments(parser: ArgumentParser) -> None:
    arguments.add_session_argument(parser)
    arguments.add_targets_argument(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--purge", dest="mode", action="store_const", const="purge", help=translate("cli.purge"))
    mode.add_argument(
        "--keep-files", dest="mode", action="store_const", const="keep-files", help=translate("cli.keep-files")
    )
    parser.set_defaults(mode="trash")
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_remove(args: Namespace) -> None:
    request = RemoveRequest(
        session=arguments.require_session(args), targets=args.target, mode=args.mode, dry_run=args.dry_run
    )
    if remove_agents.needs_consent(request):
        removal = consent.run_confirmed(args, remove_agents, request, reports.make_purge_question, print_removal)
    else:
        removal = args.router.run(remove_agents, request)
    output.print_result(args, removal, print_removal)


def print_removal(removal: RemoveResult) -> None:
    output.print_lines(reports.report_removal(removal))
    if removal["entry"]:
        output.print_line(Message("cli.to-undo", entry=removal["entry"]))
    elif removal["dry_run"]:
        output.print_line(Message("cli.nothing-changed"))
    if removal["entry"] and removal["mode"] == "trash":
        output.print_line(Message("cli.to-free", entry=removal["entry"]))


def _add_prune_arguments(parser: ArgumentParser) -> None:
    arguments.add_session_argument(parser)
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        type=arguments.parse_age,
        default=DEFAULT_MIN_IDLE_SECONDS,
        help=translate("cli.prune-older-than"),
    )
    arguments.add_project_argument(parser)
    parser.add_argument("--keep", metavar="N", type=arguments.parse_count, default=0, help=translate("cli.prune-keep"))
    parser.add_argument("--label", metavar="GLOB", default="*", help=translate("cli.prune-label"))
    parser.add_argument("--teammates", action="store_true", help=translate("cli.prune-teammates"))
    parser.add_argument("--purge", action="store_true", help=translate("cli.purge"))
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_prune(args: Namespace) -> int:
    request = PruneRequest(
        session=arguments.get_session(args),
        project=arguments.get_project_directory(args),
        older_than=args.older_than,
        keep=args.keep,
        label=args.label,
        teammates=args.teammates,
        purge=args.purge,
    )
    result = consent.run_confirmed(args, prune_agents, request, _make_prune_question, _print_prune_result)
    output.print_result(args, result, _print_prune_result)
    return output.get_exit_status(result)


def _print_prune_result(result: PruneResult) -> None:
    for removal in result["removals"]:
        output.print_line(
            Message("cli.prune-heading", conversation=names.describe_conversation(removal["session"], removal["title"]))
        )
        output.print_lines(
            reports.report_removed_agents(removal | {"agents": removal["agents"][:_MAX_PRINTED_AGENTS]}), indent=2
        )
        if len(removal["agents"]) > _MAX_PRINTED_AGENTS:
            output.print_line(Message("cli.prune-more", n=len(removal["agents"]) - _MAX_PRINTED_AGENTS), indent=2)
    output.print_skipped(result)
    if result["old_format"]:
        output.print_line(Message("cli.old-format-count", n=result["old_format"]))
    if result["removals"]:
        _print_prune_total(result)
        return
    output.print_line(Message("cli.prune-nothing"))
    if result["excluded"]:
        output.print_line(Message("cli.prune-excluded", reasons=[part["text"] for part in result["excluded"]]))


def _print_prune_total(result: PruneResult) -> None:
    if reports.is_purging_prune(result):
        output.print_line(
            Message(
                "cli.would-delete" if result["dry_run"] else "cli.deleted",
                amount=reports.describe_pruned_amount(result),
            )
        )
    elif result["batch"]:
        output.print_line(Message("cli.moved", amount=reports.describe_pruned_amount(result)))
        output.print_line(Message("cli.to-undo", entry=result["batch"]))
        output.print_line(Message("cli.to-free", entry=result["batch"]))
    else:
        output.print_line(Message("cli.would-move", amount=reports.describe_pruned_amount(result)))

    output.print_lines(result["kept"])


def _make_prune_question(plan: PruneResult) -> Message:
    return Message(
        "cli.delete-question" if reports.is_purging_prune(plan) else "cli.move-question",
        amount=reports.describe_pruned_amount(plan),
    )


COMMANDS = [
    Command(
        name="stop",
        summary=Message("cli.stop"),
        examples=[
            "dsh-custodian stop 3f2a --target dft-runner",
            "dsh-custodian stop 3f2a --all",
            "dsh-custodian stop --all --yes",
        ],
        add_arguments=_add_stop_arguments,
        run=_run_stop,
    ),
    Command(
        name="remove",
        summary=Message("cli.remove"),
        examples=[
            "dsh-custodian remove 3f2a --target dft-runner",
            'dsh-custodian remove 3f2a --target "review the parser" 9c41e0 --dry-run',
            "dsh-custodian remove 3f2a --target dft-runner --purge --yes",
        ],
        add_arguments=_add_remove_arguments,
        run=_run_remove,
    ),
    Command(
        name="prune",
        summary=Message("cli.prune"),
        examples=[
            "dsh-custodian prune --dry-run",
            'dsh-custodian prune --older-than "2 weeks"',
            'dsh-custodian prune 3f2a --older-than 0 --keep 5 --label "review *" --yes',
        ],
        add_arguments=_add_prune_arguments,
        run=_run_prune,
    ),
]
