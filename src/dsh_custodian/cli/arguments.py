"""The argument parsers, with help and usage errors in the user's language, and the options that commands share."""

import argparse
import re
import shutil
import unicodedata
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from dsh_custodian import __version__, text
from dsh_custodian.cli import output
from dsh_custodian.cli.commands import COMMAND_GROUPS, COMMAND_NAMES, Command, load_command
from dsh_custodian.cli.output import detect_language, translate
from dsh_custodian.home.layout import parse_directory_argument
from dsh_custodian.messages import load_catalog

# The part of a line that precedes its help text: an indented name with its padding, or only the indentation.
_LINE_PREFIX = re.compile(r"  \S.*?  +| *")

# A token and the spaces after it. Chinese has no spaces between words, so there a token extends to the end of a clause.
_TOKEN = re.compile(
    r"""
    (?: `[^`]*`                                         # a command
      | (?<!\w)'[^']*'                                  # a quoted value
      | \[ (?: [^][] | \[[^][]*\] )* \]                 # an optional argument, nested once at most
      | --[\w-]+\ [A-Z]+\b (?:\ \[[A-Z]+\ \.\.\.\])?    # an option with its values
      | [^\s\u3001\u3002\uff0c\uff1a\uff1b]             # anything but a space or Chinese clause punctuation
    )* [\u3001\u3002\uff0c\uff1a\uff1b]* \s*
    """,
    re.VERBOSE,
)

_PROGRAM = "dsh-custodian"
_MAIN_EXAMPLES = ["dsh-custodian demo", "dsh-custodian sessions", "dsh-custodian remove 3f2a --target dft-runner"]
_UNLIMITED_WIDTH = 10_000


_UNIT_NAMES_BY_SECONDS = {
    1: "s sec secs second seconds 秒",
    60: "min mins minute minutes 分钟",
    3600: "h hr hrs hour hours 小时 个小时",
    86400: "d day days 天",
    7 * 86400: "w wk week weeks 周 星期 个星期",
    30 * 86400: "mo month months 个月",
    365 * 86400: "y year years 年",
}


def wrap_help(help_text: str, usage_prefix: str, width: int) -> str:
    """Wrap each line of `help_text` at `width` columns, aligning continuation lines with the text that they continue.

    `usage_prefix` is the start of the usage line, up to its first argument. A token wider than a line overflows it.
    """
    lines = []
    for line in help_text.split("\n"):
        match = _LINE_PREFIX.match(line)
        prefix = usage_prefix if line.startswith(usage_prefix) else match[0] if match else ""
        lines += _wrap_line(prefix, line.removeprefix(prefix), width)
    return "\n".join(lines)


def _wrap_line(prefix: str, body: str, width: int) -> list[str]:
    first_token, *tokens = _TOKEN.findall(body)
    lines = [prefix + first_token]
    for token in filter(None, tokens):
        if _measure_width(lines[-1] + token.rstrip()) > width:
            lines.append(" " * _measure_width(prefix))
        lines[-1] += token
    return [line.rstrip() for line in lines]


def _measure_width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class UsageError(Exception):
    def __init__(self, parser: argparse.ArgumentParser, message: str) -> None:
        super().__init__(message)
        self.parser = parser


class Parser(argparse.ArgumentParser):
    """Raises `UsageError` instead of exiting, and appends `examples` to the help without wrapping them.

    argparse measures text in characters, but a Chinese character takes two columns. It therefore formats with an
    unlimited width, and `wrap_help` wraps the result.
    """

    def __init__(self, examples: Sequence[str] = (), **options: Any) -> None:
        options["formatter_class"] = partial(argparse.RawDescriptionHelpFormatter, width=_UNLIMITED_WIDTH)
        super().__init__(**options)
        self.examples = examples
        self.color = False  # Python 3.14 adds colour codes, which would count as columns

    def error(self, message: str) -> NoReturn:
        raise UsageError(self, message)

    def format_usage(self, *args: Any, **kwargs: Any) -> str:
        return self._wrap(super().format_usage(*args, **kwargs))

    def format_help(self, *args: Any, **kwargs: Any) -> str:
        examples = "".join(f"  {example}\n" for example in self.examples)
        return f"{self._wrap(super().format_help(*args, **kwargs))}\n{translate('cli.examples')}\n{examples}"

    def _wrap(self, help_text: str) -> str:
        usage_prefix = f"{translate('argparse.usage')}{self.prog} "
        return wrap_help(help_text, usage_prefix, shutil.get_terminal_size().columns - 1)


def build_command_parser(command: Command) -> Parser:
    parser = Parser(
        command.examples, prog=f"{_PROGRAM} {command.name}", description=output.render_line(command.summary)
    )
    _add_command_arguments(parser, command)
    return parser


def build_main_parser() -> Parser:
    """Return the parser for a command line that names no known command. Its help lists the commands by group."""
    parser = Parser(
        _MAIN_EXAMPLES,
        prog=_PROGRAM,
        usage="%(prog)s [-h] [--version] COMMAND ...",
        description=f"{translate('cli.description')}\n\n{_format_command_groups()}",
        epilog=translate("cli.epilog"),
    )
    _add_version_argument(parser)
    parser.add_argument("command", metavar="COMMAND", nargs="?", choices=COMMAND_NAMES, help=argparse.SUPPRESS)
    return parser


def build_completion_parser() -> Parser:
    """Return a parser with a subparser for each command, from which `shtab` generates completion scripts."""
    parser = Parser(prog=_PROGRAM)
    _add_version_argument(parser)
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for command in map(load_command, COMMAND_NAMES):
        summary = output.render_line(command.summary)
        _add_command_arguments(subparsers.add_parser(command.name, help=summary, description=summary), command)
    return parser


@contextmanager
def translate_argparse() -> Iterator[None]:
    """Replace argparse's gettext function with a lookup in the `argparse` catalogue while the context is active."""
    english, localized = load_catalog("en", "argparse"), load_catalog(detect_language(), "argparse")
    translations = {english[name]: localized[name] for name in english}
    original_gettext = vars(argparse)["_"]
    vars(argparse)["_"] = lambda phrase: translations.get(phrase, phrase)
    try:
        yield
    finally:
        vars(argparse)["_"] = original_gettext


def _add_command_arguments(parser: Parser, command: Command) -> None:
    if command.add_arguments:
        command.add_arguments(parser)
    common_options = parser.add_argument_group(translate("cli.common-options"))
    common_options.add_argument("--home", metavar="DIR", help=translate("cli.home"))
    common_options.add_argument("--sessions-root", metavar="DIR", help=translate("cli.sessions-root"))
    common_options.add_argument("--json", action="store_true", help=translate("cli.json"))
    parser.set_defaults(run=command.run, parser=parser)


def _add_version_argument(parser: Parser) -> None:
    version = f"{_PROGRAM} {__version__}"
    parser.add_argument("--version", action="version", version=version, help=translate("argparse.version"))


def _format_command_groups() -> str:
    name_width = max(map(len, COMMAND_NAMES))
    sections = []
    for group in COMMAND_GROUPS:
        lines = [output.render_line(group.heading)]
        for command in map(load_command, group.command_names):
            lines.append(f"  {command.name:{name_width}}  {output.render_line(command.summary)}")
        sections.append("\n".join(lines))
    return "\n\n".join(sections)


def add_session_argument(parser: ArgumentParser) -> None:
    """Add S as a positional argument and as `--session`. Read it with `require_session` or `get_session`."""
    parser.add_argument("first_session", metavar="S", nargs="?", help=translate("cli.session"))
    parser.add_argument("--session", metavar="S", help=translate("cli.session-option"))


def get_session(args: Namespace) -> str | None:
    if args.first_session is not None and args.session is not None:
        args.parser.error(translate("cli.session-twice"))
    session: str | None = args.session if args.first_session is None else args.first_session
    return session


def require_session(args: Namespace) -> str:
    session = get_session(args)
    if session is None:
        args.parser.error(translate("cli.session-missing"))
    return session or ""


def add_targets_argument(parser: ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--target", metavar="T", action="extend", nargs="+", required=required, help=translate("cli.target")
    )


def add_project_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--project", metavar="DIR", help=translate("conversations.help-project-directory"))


def get_project_directory(args: Namespace) -> str | None:
    """Return `--project` as an absolute path, because a host's worker has a different working directory."""
    if args.project is None:
        return None
    directory = parse_directory_argument(args.project)
    if not directory:
        args.parser.error(translate("conversations.empty-project"))
    return directory


def add_yes_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help=translate("cli.yes"))


def add_dry_run_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help=translate("cli.dry-run"))


def parse_age(value: str) -> float:
    """Return the seconds in an age such as `12h`, `7d` or `2 weeks`."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(\D*)", text.normalize_text(value))
    if match and match[0] == "0":
        return 0
    for seconds, names in _UNIT_NAMES_BY_SECONDS.items():
        if match and match[2] in names.split():
            return float(match[1]) * seconds
    if match and match[2] == "m":
        raise ArgumentTypeError(translate("cli.age-unclear", typed=value))
    raise ArgumentTypeError(translate("cli.age-invalid", typed=value))


def parse_count(value: str) -> int:
    if not value.strip().isdecimal():
        raise ArgumentTypeError(translate("cli.amount-invalid", typed=value))
    return int(value)
