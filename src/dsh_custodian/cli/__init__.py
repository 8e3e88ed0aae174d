"""The entry point of the command line: selects the command, and converts errors to a message and an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from dsh_custodian.cli import output
from dsh_custodian.cli.arguments import UsageError, build_command_parser, build_main_parser, translate_argparse
from dsh_custodian.cli.commands import COMMAND_NAMES, load_command
from dsh_custodian.cli.output import translate
from dsh_custodian.cli.router import Router
from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.home.roots import locate_home
from dsh_custodian.messages import render_json

_EXIT_FAILURE = 1
_EXIT_USAGE = 2
_COMMON_OPTIONS_WITH_VALUE = ("--home", "--sessions-root")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv[1:]`) and return its exit status."""
    arguments = sys.argv[1:] if argv is None else [*argv]
    is_json = "--json" in arguments
    _configure_stream_encoding()
    with translate_argparse():
        try:
            args = _parse_arguments(arguments)
            args.home = locate_home(args.home, args.sessions_root)
            args.router = Router(args.home, output.print_warning)
            exit_status: int = args.run(args) or 0
            return exit_status
        except BrokenPipeError:
            # The reader closed the pipe. Redirect stdout so that Python's flush at exit does not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except UsageError as error:
            if not is_json:
                error.parser.print_usage(sys.stderr)
            _print_error(CustodianError("usage", "cli.usage", complaint=str(error)), is_json)
            return _EXIT_USAGE
        except KeyboardInterrupt:
            _print_error(CustodianError("interrupted", "errors.interrupted"), is_json)
        except Exception as error:
            _print_error(convert_error(error), is_json)
    return _EXIT_FAILURE


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Parse `arguments` with the parser of the command that they name. Common options may precede that name."""
    index = 0
    while index < len(arguments) and arguments[index].partition("=")[0] in (*_COMMON_OPTIONS_WITH_VALUE, "--json"):
        index += 2 if arguments[index] in _COMMON_OPTIONS_WITH_VALUE else 1
    if index < len(arguments) and (name := arguments[index].lower()) in COMMAND_NAMES:
        return build_command_parser(load_command(name)).parse_args(arguments[:index] + arguments[index + 1 :])
    parser = build_main_parser()
    parser.parse_args(arguments[index:])  # handles --help, --version and an unknown command
    if "--json" in arguments:
        raise UsageError(parser, translate("cli.no-command"))
    parser.print_help(sys.stderr)
    raise SystemExit(_EXIT_USAGE)


def _configure_stream_encoding() -> None:
    """Write UTF-8 to pipes unless `PYTHONIOENCODING` is set.

    Windows defaults a pipe to the ANSI code page, but the host's PowerShell and Git Bash read UTF-8.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            keeps_encoding = stream.isatty() or bool(os.environ.get("PYTHONIOENCODING"))
            stream.reconfigure(encoding=stream.encoding if keeps_encoding else "utf-8", errors="backslashreplace")


def _print_error(error: CustodianError, is_json: bool) -> None:
    if is_json:
        print(render_json({"error": {"code": error.code, "message": error.text}}), file=sys.stderr)
    else:
        output.print_warning(error.text)
