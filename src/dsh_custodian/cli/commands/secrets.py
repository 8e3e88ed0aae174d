"""Commands that find and remove a text: `search`, `redact`."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from dsh_custodian.cli import arguments, consent, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import Column, translate
from dsh_custodian.errors import CustodianError
from dsh_custodian.messages import Message
from dsh_custodian.operations.secrets import RedactRequest, SearchRequest, SearchResult, redact_text, search_text
from dsh_custodian.planning.redaction import RedactResult

_MAX_INPUT_BYTES = 1 << 20  # far more than the longest text, which the operation refuses with its own limit
_MATCH_COLUMNS = (
    Column(Message("cli.column-id")),
    Column(Message("search.column-count")),
    Column(Message("search.column-location"), can_shrink=True),
    Column(Message("search.column-owner"), can_shrink=True),
)


def _add_search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="?", help=translate("search.help-text"))
    parser.add_argument("--stdin", action="store_true", help=translate("search.help-stdin"))


def _run_search(args: Namespace) -> None:
    if args.stdin == (args.text is not None):
        args.parser.error(translate("search.text-or-stdin"))
    request = SearchRequest(text=_read_stdin() if args.stdin else args.text)
    with output.show_progress(Message("search.searching")) as progress:
        result = args.router.run(search_text, request, progress)
    output.print_result(args, result, _print_matches)


def _print_matches(result: SearchResult) -> None:
    matches = result["matches"]
    ids = output.abbreviate_ids(match["session"] or "-" for match in matches)
    if matches:
        rows = [[ids[one["session"] or "-"], str(one["count"]), one["location"], one["owner"]] for one in matches]
        output.print_table(_MATCH_COLUMNS, rows)
    if output.is_terminal() or not matches:
        output.print_line(result["summary"])
    for line in result["notes"]:
        output.print_warning(line)


def _add_redact_arguments(parser: ArgumentParser) -> None:
    # Accepted only to be refused, since argparse would repeat an unknown argument in its error.
    parser.add_argument("unexpected", nargs="*", help=SUPPRESS)
    parser.add_argument("--stdin", action="store_true", help=translate("redact.help-stdin"))
    parser.add_argument("--whole-only", action="store_true", help=translate("redact.help-whole-only"))
    arguments.add_dry_run_argument(parser)
    arguments.add_yes_argument(parser)


def _run_redact(args: Namespace) -> int:
    if args.unexpected:
        args.parser.error(translate("redact.no-argument"))
    request = RedactRequest(text=_read_stdin() if args.stdin else _prompt_for_text(args), whole_only=args.whole_only)
    result = consent.run_confirmed(args, redact_text, request, _make_redact_question, _print_redaction)
    output.print_result(args, result, _print_redaction)
    return output.get_exit_status(result)


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read(_MAX_INPUT_BYTES).decode()
    except UnicodeDecodeError:
        raise CustodianError("bad-request", "search.bad-request.encoding") from None


def _prompt_for_text(args: Namespace) -> str:
    from getpass import getpass  # slow to import

    if not consent.can_prompt():
        args.parser.error(translate("redact.no-terminal"))
    try:
        return getpass(translate("redact.prompt") + " ")
    except EOFError:
        return ""


def _make_redact_question(_plan: RedactResult) -> Message:
    return Message("redact.question")


def _print_redaction(result: RedactResult) -> None:
    if result["dry_run"]:
        output.print_lines(effect["text"] for effect in result["effects"])
    output.print_lines([result["summary"], *result["kept"]])
    output.print_skipped(result, add_session_id=False)


COMMANDS = [
    Command(
        name="search",
        summary=Message("search.summary"),
        examples=['dsh-custodian search "lattice constant"', "dsh-custodian search --stdin --json"],
        add_arguments=_add_search_arguments,
        run=_run_search,
    ),
    Command(
        name="redact",
        summary=Message("redact.summary"),
        examples=["dsh-custodian redact", "dsh-custodian redact --stdin --dry-run"],
        add_arguments=_add_redact_arguments,
        run=_run_redact,
    ),
]
