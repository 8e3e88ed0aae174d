"""Running an operation for the command line: in the worker of a running host, or else in this process."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dsh_custodian.errors import CancelledError, CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, SHELL, Operation
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.state.hosts import WorkerPresence
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context, Progress, ignore_progress
from dsh_custodian.transaction.host import OfflineHost
from dsh_custodian.worker.client import WorkerClients

_UNREACHABLE_WORKER_CODES = ("not-permitted", "worker-unavailable", "version-mismatch")


class Router:
    def __init__(self, home: Home, warn: Callable[[Message], None]) -> None:
        self._home = home
        self._warn = warn
        self._clients = WorkerClients(home)
        is_model_shell = os.environ.get("DSH_SHELL") == "1"
        self._shell_session_id = os.environ.get("DSH_SESSION_ID", "") if is_model_shell else None
        self.caller = SHELL if is_model_shell else CLI

    def run[OperationRequest: Request, Result](
        self,
        operation: Operation[OperationRequest, Result],
        request: OperationRequest,
        progress: Progress = ignore_progress,
    ) -> Result:
        if operation.runs_in_host and self._clients.workers:
            try:
                worker = self._select_worker(request)
                result: Result = self._clients.run_in(worker, operation.name, request, progress, self._shell_session_id)
                return result
            except CustodianError as error:
                if operation.writes or error.code not in _UNREACHABLE_WORKER_CODES:
                    raise
                self._warn(Message("worker.read-from-disk", cause=error.text))
        with _cancel_on_interrupt(progress) as cancellable_progress:
            context = Context(self._home, OfflineHost(self._home), cancellable_progress, self._clients)
            context.shell_session_id = self._shell_session_id
            try:
                return operation.run(context, request, self.caller)
            finally:
                for notice in context.notices:
                    self._warn(notice)

    def _select_worker(self, request: Request) -> WorkerPresence:
        """Return the worker of the host that has the session loaded. Any worker can start a batch over many."""
        workers, query = self._clients.workers, getattr(request, "session", None)
        if not query or len(workers) == 1:
            return workers[0]
        index, session_id = SessionIndex(self._home), query
        with suppress(CustodianError):  # the operation reports what is wrong with the query
            session_id = SessionResolver(index).resolve(query)
        return self._clients.find_owner(index, session_id) or workers[0]


@contextmanager
def _cancel_on_interrupt(progress: Progress) -> Iterator[Progress]:
    """Make the first Ctrl+C cancel a batch after its current item, so that it can report. A second interrupts."""
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not has_default_handler or threading.current_thread() is not threading.main_thread():
        yield progress
        return
    is_batch = is_cancelled = False

    def handle_interrupt(*_signal_and_frame: object) -> None:
        nonlocal is_cancelled
        must_interrupt = is_cancelled or not is_batch
        is_cancelled = True
        if must_interrupt:
            raise KeyboardInterrupt

    def report_progress(done_count: int, total_count: int) -> None:
        nonlocal is_batch
        is_batch = total_count > 1
        if is_cancelled:
            raise CancelledError
        progress(done_count, total_count)

    signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield report_progress
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
