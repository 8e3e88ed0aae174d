"""Everything that the product does. Each operation is declared once, with `@declare_operation`.

The command line, the worker's socket, the tools and the routes all call `Operation.run`. The TypeScript types are
generated from the declared request and result types. No operation imports another.
"""

from collections.abc import Callable, Collection
from contextlib import closing
from enum import Enum, auto
from functools import cached_property
from typing import Any, get_type_hints

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.transaction.consent import ConsentRequest, Request
from dsh_custodian.transaction.context import Context


class Caller(Enum):
    CLI = auto()
    SHELL = auto()  # the command line in a model's shell. It may call any CLI operation that changes nothing
    GUI = auto()
    TOOL = auto()
    WORKER = auto()  # the worker itself, for work that nobody has just requested


CLI, SHELL, GUI, TOOL, WORKER = Caller.CLI, Caller.SHELL, Caller.GUI, Caller.TOOL, Caller.WORKER


class Operation[OperationRequest: Request, Result](msgspec.Struct, frozen=True, dict=True):
    name: str  # of its route, and on the worker's socket
    function: Callable[[Context, OperationRequest], Result]
    callers: Collection[Caller]
    writes: bool
    runs_in_host: bool  # it must run in the worker of a host, if one is running
    needs_consent: Callable[[OperationRequest], bool]  # whether a request is irreversible or selects by rule
    recovers_first: bool  # interrupted changes are finished or undone before it looks at the home
    secret_fields: Collection[str]  # of the request. No job keeps them, and no URL carries them
    is_background: bool  # no user waits for it, so a worker pauses it at each progress report while any other runs

    @cached_property
    def request_type(self) -> Any:
        return get_type_hints(self.function)["request"]

    @cached_property
    def result_type(self) -> Any:
        return get_type_hints(self.function)["return"]

    def run(self, context: Context, request: OperationRequest, caller: Caller = CLI) -> Result:
        """Check that `caller` may make `request`, and run it."""
        self.require_permitted(request, caller)
        with closing(context.cache):
            if self.recovers_first and not getattr(request, "dry_run", False):
                from dsh_custodian.transaction.recovery import recover_home  # slow to import, and reads do not need it

                recover_home(context)
            result = self.function(context, request)
        if isinstance(result, dict) and "kept" in result:
            result["kept"], context.notices = [*context.notices, *result["kept"]], []
        return result

    def forward(self, context: Context, request: OperationRequest, session_id: str) -> Result:
        """Run `request` in the other host that has loaded the conversation of `session_id`."""
        assert context.other_hosts is not None, "`Context.is_open_elsewhere` must be checked first"
        result: Result = context.other_hosts.forward(context, self.name, request, session_id)
        return result

    def require_permitted(self, request: OperationRequest, caller: Caller) -> None:
        if (CLI if caller is SHELL else caller) not in self.callers:
            raise CustodianError("bad-request", "requests.bad-request.operation", name=self.name)
        if not self.writes or getattr(request, "dry_run", False):
            return
        if caller is SHELL and self.needs_consent(request):
            raise CustodianError("model-shell", "cli.model-shell")
        if caller is SHELL and SHELL not in self.callers:
            raise CustodianError("model-shell", "cli.model-shell.scope")
        is_unconfirmed = isinstance(request, ConsentRequest) and request.agreed is None
        if caller in (GUI, TOOL) and is_unconfirmed and self.needs_consent(request):
            raise CustodianError("needs-confirmation", "requests.needs-confirmation")


def declare_operation[OperationRequest: Request, Result](
    name: str,
    *,
    callers: Collection[Caller],
    writes: bool,
    runs_in_host: bool,
    needs_consent: Callable[[Any], bool] = lambda _request: False,
    recovers_first: bool | None = None,
    secret_fields: Collection[str] = (),
    is_background: bool = False,
) -> Callable[[Callable[[Context, OperationRequest], Result]], Operation[OperationRequest, Result]]:
    """Return a decorator that makes a function an operation. By default one that writes recovers the home first."""
    recovers = writes if recovers_first is None else recovers_first
    return lambda function: Operation(
        name, function, callers, writes, runs_in_host, needs_consent, recovers, secret_fields, is_background
    )
