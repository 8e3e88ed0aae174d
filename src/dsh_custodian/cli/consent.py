"""Confirmation prompts for destructive operations."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from dsh_custodian import text
from dsh_custodian.cli import output
from dsh_custodian.errors import CustodianError
from dsh_custodian.messages import Message
from dsh_custodian.operations import Operation
from dsh_custodian.transaction.consent import ConsentRequest, PlanResult, run_with_consent

_AFFIRMATIVE_ANSWERS = ("y", "yes", "是", "是的", "好", "确定", "确认")


def run_confirmed[Request: ConsentRequest, Result: PlanResult](
    args: Namespace,
    operation: Operation[Request, Result],
    request: Request,
    make_question: Callable[[Result], Message],
    print_plan: Callable[[Result], None] | None = None,
) -> Result:
    """Print the effects of `request`, prompt, and apply only those effects. `--dry-run` and `--yes` skip the prompt.

    Without a terminal and without `--yes`, `print_plan` prints the plan and `needs-confirmation` is raised.
    """

    def run_once(request: Request) -> Result:
        with output.show_progress(Message("cli.planning" if request.dry_run else "cli.working")) as progress:
            result: Result = args.router.run(operation, request, progress)
        return result

    def ask(plan: Result, has_changed: bool) -> None:
        if can_prompt():
            _print_to_stderr([Message("results.plan-changed")] * has_changed)
            _print_to_stderr((effect["text"] for effect in plan["effects"]), indent="  ")
            _print_to_stderr(dict(plan).get("kept", []))  # type: ignore[arg-type]
        elif print_plan:
            output.print_result(args, plan, print_plan)
        require_confirmation(make_question(plan))

    if args.dry_run:
        return run_once(replace(request, dry_run=True))
    operation.require_permitted(request, args.router.caller)
    return run_once(request) if args.yes else run_with_consent(run_once, request, ask)


def can_prompt() -> bool:
    """Return whether stdin and stderr are terminals. Stdin alone is not enough: on Windows, NUL is a terminal."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def require_confirmation(question: Message | str) -> None:
    if not can_prompt():
        raise CustodianError("needs-confirmation", "cli.needs-confirmation")
    if not ask_confirmation(question):
        raise CustodianError("declined", "cli.declined")


def ask_confirmation(question: Message | str) -> bool:
    print(f"{output.render_line(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return text.normalize_text(sys.stdin.readline()) in _AFFIRMATIVE_ANSWERS


def _print_to_stderr(lines: Iterable[Message], indent: str = "") -> None:
    """Print `lines` on the prompt's stream, so that stdout carries only the result."""
    for line in lines:
        print(indent + output.render_line(line), file=sys.stderr)
