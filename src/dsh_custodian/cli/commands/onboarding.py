"""Commands that help a new user start: `demo`, `completion`."""

import tempfile
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dsh_custodian import sample
from dsh_custodian.cli import output
from dsh_custodian.cli.arguments import build_completion_parser
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.commands.agents import print_removal
from dsh_custodian.cli.commands.browse import print_agent_list
from dsh_custodian.cli.commands.trash import print_restoration
from dsh_custodian.cli.output import translate
from dsh_custodian.cli.router import Router
from dsh_custodian.errors import CustodianError
from dsh_custodian.home.roots import locate_home
from dsh_custodian.messages import Message
from dsh_custodian.operations.listing import ListRequest, list_agents
from dsh_custodian.operations.remove import RemoveRequest, remove_agents
from dsh_custodian.operations.restore import RestoreRequest, restore_from_trash


class _DemoStep(NamedTuple):
    command: str
    result: Any
    print_result: Callable[[Any], None]


_SHELLS = ("bash", "zsh", "fish", "powershell")
# Initializes zsh's completion system unless it is loaded.
_ZSH_PREAMBLE = "(( $+functions[compdef] )) || { autoload -U compinit && compinit; }"
# zsh completes options at a positional argument only if that argument has a list of values, even an empty one.
_ZSH_NO_VALUES = {"zsh": "()"}


def _add_demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--keep", metavar="DIR", help=translate("cli.demo-keep"))


def _run_demo(args: Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="dsh-custodian-demo-") as temporary_directory:
        home = locate_home(args.keep or str(Path(temporary_directory, "home")))
        if home.root.exists():
            raise CustodianError("would-overwrite", "home.would-overwrite", path=home.root)
        sample.build_home(home)
        steps = _run_demo_steps(Router(home, output.print_warning))
    results = [{"command": step.command, "result": step.result} for step in steps]
    output.print_result(args, {"steps": results}, lambda _: _print_demo_steps(steps, args.keep))


def _run_demo_steps(router: Router) -> list[_DemoStep]:
    session = sample.CONVERSATION.removeprefix("session-")[:4]

    def run_list_step() -> _DemoStep:
        return _DemoStep(f"list {session}", router.run(list_agents, ListRequest(session=session)), print_agent_list)

    before = run_list_step()
    removal = router.run(remove_agents, RemoveRequest(session=session, targets=[sample.TEAMMATE]))
    between = run_list_step()
    restoration = router.run(restore_from_trash, RestoreRequest(entry=removal["entry"]))
    return [
        before,
        _DemoStep(f"remove {session} --target {sample.TEAMMATE}", removal, print_removal),
        between,
        _DemoStep(f"restore {removal['entry']}", restoration, print_restoration),
        run_list_step(),
    ]


def _print_demo_steps(steps: list[_DemoStep], kept_home_path: str | None) -> None:
    output.print_line(Message("cli.demo-opening"))
    for step in steps:
        output.print_line()
        output.print_line(f"$ dsh-custodian {step.command}")
        step.print_result(step.result)
    output.print_line()
    output.print_line(Message("cli.demo-next", options=f" --home {kept_home_path}" if kept_home_path else ""))


def _add_completion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", type=str.lower, choices=_SHELLS, help=translate("cli.completion-shell"))


def _run_completion(args: Namespace) -> None:
    import shtab  # imported late because `--help` imports every command module

    parser = build_completion_parser()
    for action in _iter_actions(parser):
        if action.metavar == "DIR":
            vars(action)["complete"] = shtab.DIRECTORY
        elif args.shell == "zsh" and not action.option_strings and not action.choices:
            vars(action)["complete"] = _ZSH_NO_VALUES
    script = shtab.complete(parser, shell=args.shell, preamble=_ZSH_PREAMBLE if args.shell == "zsh" else "")
    output.print_result(args, {"script": script}, lambda result: output.write_stdout(result["script"]))


def _iter_actions(parser: ArgumentParser) -> Iterator[Action]:
    """Yield the actions of `parser` and of its subparsers."""
    for action in parser._actions:
        yield action
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from _iter_actions(command)


COMMANDS = [
    Command(
        name="demo",
        summary=Message("cli.demo"),
        examples=["dsh-custodian demo", "dsh-custodian demo --keep sample-home"],
        add_arguments=_add_demo_arguments,
        run=_run_demo,
    ),
    Command(
        name="completion",
        summary=Message("cli.completion"),
        examples=[
            'eval "$(dsh-custodian completion bash)"',
            'eval "$(dsh-custodian completion zsh)"',
            "dsh-custodian completion fish | source",
            "dsh-custodian completion powershell | Out-String | Invoke-Expression",
        ],
        add_arguments=_add_completion_arguments,
        run=_run_completion,
    ),
]
