"""Commands that change whole conversations: `delete`, `move`."""

from argparse import ArgumentParser, Namespace

from dsh_custodian.cli import arguments, consent, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import translate
from dsh_custodian.home.layout import parse_directory_argument
from dsh_custodian.messages import Message
from dsh_custodian.operations.delete import DeleteRequest, delete_conversations
from dsh_custodian.operations.move import MoveRequest, move_conversations
from dsh_custodian.planning.deletion import DeleteResult
from dsh_custodian.planning.moving import MoveResult
from dsh_custodian.worker import reports


def _add_delete_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sessions", metavar="S", nargs="*", help=translate("conversations.help-delete-sessions"))
    parser.add_argument("--session", metavar="S", action="append", default=[], help=translate("cli.session-option"))
    parser.add_argument("--archived", action="store_true", help=translate("conversations.help-archived"))
    parser.add_argument(
        "--older-than", metavar="AGE", type=arguments.parse_age, help=translate("conversations.help-older-than")
    )
    arguments.add_project_argument(parser)
    parser.add_argument("--purge", action="store_true", help=translate("conversations.help-purge"))
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_delete(args: Namespace) -> int:
    request = DeleteRequest(
        sessions=[*args.sessions, *args.session] or None,
        archived=args.archived,
        older_than=args.older_than,
        project=arguments.get_project_directory(args),
        purge=args.purge,
    )
    if not request.sessions and not request.rule.is_set:
        args.parser.error(translate("conversations.bad-request.nothing-named"))
    # Moving explicitly named conversations to the trash needs no confirmation.
    args.yes = args.yes or not delete_conversations.needs_consent(request)
    deletion = consent.run_confirmed(args, delete_conversations, request, _make_delete_question, _print_deletion)
    output.print_result(args, deletion, _print_deletion)
    return output.get_exit_status(deletion)


def _make_delete_question(plan: DeleteResult) -> Message:
    count = len(plan["deleted"]) + len(plan["deferred"])
    deferred_size = sum(conversation["size"] for conversation in plan["deferred"])
    if plan["purge"]:
        return Message("conversations.question-purge", n=count, size=plan["freed"] + deferred_size)
    return Message("conversations.question-trash", n=count, size=plan["size"] + deferred_size)


def _print_deletion(deletion: DeleteResult) -> None:
    if deletion["dry_run"]:
        output.print_lines(effect["text"] for effect in deletion["effects"])
    if deletion["deleted"]:
        output.print_line(reports.summarize_deletion(deletion))
    elif not deletion["deferred"]:
        output.print_line(Message("conversations.nothing-deleted"))
    output.print_lines(deletion["kept"])
    output.print_skipped(deletion, add_session_id=False)
    if deletion["batch"]:
        output.print_line(Message("cli.to-undo", entry=deletion["batch"]))
        output.print_line(Message("cli.to-free", entry=deletion["batch"]))


def _add_move_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sessions", metavar="S", nargs="*", help=translate("conversations.help-delete-sessions"))
    parser.add_argument("--session", metavar="S", action="append", default=[], help=translate("cli.session-option"))
    parser.add_argument(
        "--from", dest="source", metavar="OLD", type=parse_directory_argument, help=translate("move.help-from")
    )
    parser.add_argument(
        "--to", metavar="DIR", type=parse_directory_argument, required=True, help=translate("move.help-to")
    )
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_move(args: Namespace) -> int:
    request = MoveRequest(sessions=[*args.sessions, *args.session], source=args.source, destination=args.to)
    if request.sessions and request.source is not None:
        args.parser.error(translate("move.bad-request.both"))
    if not (request.sessions or request.source):
        args.parser.error(translate("move.bad-request.nothing-named"))
    args.yes = args.yes or not move_conversations.needs_consent(request)
    move = consent.run_confirmed(args, move_conversations, request, _make_move_question, _print_move)
    output.print_result(args, move, _print_move)
    return output.get_exit_status(move)


def _make_move_question(plan: MoveResult) -> Message:
    return Message("move.question", n=len(plan["moved"])) if plan["moved"] else Message("move.question-workspaces")


def _print_move(move: MoveResult) -> None:
    if move["dry_run"]:
        output.print_lines(effect["text"] for effect in move["effects"])
        output.print_lines([Message("move.would-move", n=len(move["moved"])), *move["kept"]])
    else:
        output.print_lines(list(reports.report_move(move)) or [Message("move.nothing-moved")])
    output.print_skipped(move, add_session_id=False)
    if move["batch"]:
        output.print_line(Message("cli.to-undo", entry=move["batch"]))


COMMANDS = [
    Command(
        name="delete",
        summary=Message("conversations.delete-summary"),
        examples=[
            'dsh-custodian delete 3f2a "Relax the slab"',
            "dsh-custodian delete --archived --older-than 90d",
            "dsh-custodian delete 3f2a --purge",
        ],
        add_arguments=_add_delete_arguments,
        run=_run_delete,
    ),
    Command(
        name="move",
        summary=Message("move.summary"),
        examples=[
            'dsh-custodian move 3f2a "Relax the slab" --to ~/projects/catalyst',
            "dsh-custodian move --from ~/old-name --to ~/new-name",
            'dsh-custodian move --from "D:\\work" --to ~/work --dry-run',
        ],
        add_arguments=_add_move_arguments,
        run=_run_move,
    ),
]
