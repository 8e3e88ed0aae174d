"""The command that applies the rules of automatic clean-up now: `auto-clean`."""

from argparse import ArgumentParser, Namespace

from dsh_custodian.cli import arguments, consent, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import translate
from dsh_custodian.installer.status import read_saved_rules
from dsh_custodian.messages import Message
from dsh_custodian.retention.operations import RetentionRunRequest, RetentionRunResult, run_retention
from dsh_custodian.settings import RetentionSettings

_OPTION_HELP = {
    "--prune-after-days": Message("retention.help-prune"),
    "--delete-archived-after-days": Message("retention.help-delete"),
    "--empty-trash-after-days": Message("retention.help-empty"),
}


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="P", help=translate("retention.help-profile"))
    for option, help_message in _OPTION_HELP.items():
        parser.add_argument(option, metavar="N", type=arguments.parse_count, help=output.render_line(help_message))
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run(args: Namespace) -> int:
    request = RetentionRunRequest(**_get_rules(args)._asdict())
    result = consent.run_confirmed(args, run_retention, request, _make_question, _print_result)
    output.print_result(args, result, _print_result)
    return output.get_exit_status(result)


def _get_rules(args: Namespace) -> RetentionSettings:
    """Return the rules on the command line or, if it has none, the saved ones. The two are never mixed."""
    given_days = [getattr(args, field_name) for field_name in RetentionSettings._fields]
    if all(days is None for days in given_days):
        return read_saved_rules(args.home, args.profile)
    if args.profile is not None:
        args.parser.error(translate("retention.usage"))
    return RetentionSettings(*(days or 0 for days in given_days))


def _make_question(plan: RetentionRunResult) -> Message:
    return Message("retention.question", n=plan["subagents"] + plan["conversations"] + plan["entries"])


def _print_result(result: RetentionRunResult) -> None:
    if result["dry_run"]:
        output.print_lines((effect["text"] for effect in result["effects"]), indent=2)
    output.print_lines(result["summary"])
    output.print_lines(result["kept"])
    output.print_skipped(result, add_session_id=False)
    if result["batch"]:
        output.print_line(Message("cli.to-undo", entry=result["batch"]))


COMMANDS = [
    Command(
        name="auto-clean",
        summary=Message("retention.summary-command"),
        examples=[
            "dsh-custodian auto-clean --dry-run",
            "dsh-custodian auto-clean --yes",
            "dsh-custodian auto-clean --prune-after-days 14 --yes",
        ],
        add_arguments=_add_arguments,
        run=_run,
    ),
]
