"""The worker process. It runs for exactly as long as its standard input is open."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from dsh_custodian import __version__
from dsh_custodian.errors import CustodianError
from dsh_custodian.home import roots
from dsh_custodian.home.index import HeaderCache
from dsh_custodian.home.layout import Home
from dsh_custodian.logs.events import Json
from dsh_custodian.messages import Language, render_json
from dsh_custodian.operations import CLI, GUI, SHELL, WORKER, Caller, Operation
from dsh_custodian.operations.delete import delete_deferred_conversations
from dsh_custodian.operations.trash import DropBackupsRequest, drop_backups
from dsh_custodian.processes.janitor import Janitor
from dsh_custodian.retention.cycle import Scheduler
from dsh_custodian.settings import JanitorSettings, parse_configuration
from dsh_custodian.state import hosts
from dsh_custodian.state.hosts import HostRecord, write_host_record
from dsh_custodian.state.paths import get_time_ms
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context, Progress, ignore_progress
from dsh_custodian.worker import tools
from dsh_custodian.worker.client import WorkerClients
from dsh_custodian.worker.gui_reports import add_report
from dsh_custodian.worker.live_host import LiveHost
from dsh_custodian.worker.registry import find_operation, parse_request
from dsh_custodian.worker.routes import Routes
from dsh_custodian.worker.rpc import Channel
from dsh_custodian.worker.server import Server


class Worker(ExitStack):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel
        self._header_cache: HeaderCache = {}
        self._presence_lock = threading.Lock()
        self._background_lock = threading.Lock()
        self._routes = Routes(partial(self._run_operation, GUI))

    def get_rpc_methods(self) -> dict[str, Callable[..., object]]:
        """Return what the plugin can call, by the names that it uses."""
        return {
            "ping": lambda: None,
            "start": self._check_version_and_start,
            "configure": self._configure,
            "tool": self._run_tool,
            "route": self._run_route,
            "drop_backups": self._drop_backups,
        }

    def _check_version_and_start(self, version: str, **handshake: Any) -> None:
        """Compare the versions before binding `handshake`, whose keys differ between releases of the plugin."""
        if version != __version__:
            raise CustodianError("version-mismatch", "worker.version-mismatch", plugin=version, package=__version__)
        self._start(**handshake)

    def _start(self, home: str, sessions: str, profile: str, host_pid: int, settings: object, host: Json) -> None:
        self._home = Home(Path(home), Path(sessions))
        self._host = LiveHost(self._home, self._channel, host["host_version"])
        roots.record_sessions_root(self._home)
        roots.record_identity(self._home)
        with suppress(OSError):  # on a full disk the worker must still start, to free space
            write_host_record(self._home, HostRecord(profile=profile, started=get_time_ms(), **host))
        self._janitor = Janitor(self._home, JanitorSettings.parse({}), host_pid)
        self._scheduler = Scheduler(self._create_context)
        self._configure(settings)
        self._janitor.start()
        self._start_server(host_pid, profile)
        self._scheduler.start(lambda time_ms: self._update_presence(next_cleanup=time_ms))
        _start_thread(self._resume_earlier_work)

    def _configure(self, settings: object) -> None:
        configuration = parse_configuration(settings)
        self._janitor.configure(configuration.janitor, pause_reason=configuration.janitor_pause_reason)
        self._scheduler.configure(configuration.retention)

    def _run_tool(self, name: str, caller: str, call: str, arguments: object) -> str:
        self._host.get_residents(caller)  # this flushes its log, which gives a new caller its directory
        with self._scheduler.pause_for_request():
            context = self._create_context(ignore_progress)
            if caller not in context.index.directories:
                raise CustodianError("unknown-session", "home.unknown-session.gone")
            return tools.run_tool(tools.ToolCall(context, caller, call), name, arguments)

    def _run_route(self, name: str, arguments: object, language: Language) -> str:
        """Return the result as JSON text, so that the host's event loop need not parse and serialise it again."""
        return render_json(self._routes.handle_request(name, arguments), language)

    def _drop_backups(self, sessions: list[str]) -> None:
        self._run_operation(WORKER, drop_backups, DropBackupsRequest(sessions=sessions), ignore_progress)

    def _start_server(self, host_pid: int, profile: str) -> None:
        methods: dict[str, Callable[..., object]] = {
            "run": self._run_for_client,
            "residents": lambda _progress: self._host.get_residents(""),
            "call": lambda _progress, name, params: self._channel.call(name, **params),
            "missing-capabilities": lambda _progress: self._host.get_missing_capabilities(),
            "update-cache": lambda _progress, **changes: self._host.update_cache(**changes),
        }
        server = Server(self._home, methods)
        self.callback(server.remove_socket)
        self._presence_name = f"{host_pid}-{os.urandom(4).hex()}"
        self.callback(hosts.unregister_worker, self._home, self._presence_name)
        self._presence = hosts.WorkerPresence(
            host_pid=host_pid,
            pid=os.getpid(),
            profile=profile,
            version=__version__,
            address=server.address,
            sessions_root=str(self._home.sessions),
        )
        if lock := hosts.register_worker(self._home, self._presence_name, self._presence):
            self.enter_context(lock)
        _start_thread(lambda: server.watch_socket(lambda address: self._update_presence(address=address)))

    def _update_presence(self, **changes: object) -> None:
        with self._presence_lock:
            self._presence = msgspec.structs.replace(self._presence, **changes)
            hosts.update_worker(self._home, self._presence_name, self._presence)

    def _resume_earlier_work(self) -> None:
        """Recover interrupted changes, and run deferred deletions. The next change reports whatever fails here."""
        with suppress(Exception):
            self._run_operation(WORKER, delete_deferred_conversations, Request(), ignore_progress)

    def _run_for_client(self, progress: Progress, name: str, arguments: Json, shell_session_id: str | None) -> object:
        operation = find_operation(name)
        request = parse_request(operation.request_type, arguments)
        return self._run_operation(
            CLI if shell_session_id is None else SHELL, operation, request, progress, shell_session_id
        )

    def _run_operation(
        self,
        caller: Caller,
        operation: Operation[Any, Any],
        request: Request,
        progress: Progress,
        shell_session_id: str | None = None,
    ) -> object:
        if operation.is_background:
            return self._run_in_background(caller, operation, request)
        with self._scheduler.pause_for_request():
            context = self._create_context(progress, shell_session_id)
            result = operation.run(context, request, caller)
        if operation.writes and operation.secret_fields and not getattr(request, "dry_run", False):
            self._routes.discard_ended_jobs()
        return add_report(operation.name, result, context.purged_ids) if caller is GUI else result

    def _run_in_background(self, caller: Caller, operation: Operation[Any, Any], request: Request) -> object:
        """Run `operation` only while nothing else runs. Two threads that list a home slow each other several times."""

        def yield_to_requests(_done_count: int, _total_count: int) -> None:
            if self._scheduler.has_requests:
                context.cache.close()  # a redaction deletes the database, which Windows refuses while it is open
                self._scheduler.wait_for_requests()

        with self._background_lock:
            self._scheduler.wait_for_requests()
            context = self._create_context(yield_to_requests)
            return operation.run(context, request, caller)

    def _create_context(self, progress: Progress, shell_session_id: str | None = None) -> Context:
        return Context(
            self._home, self._host, progress, WorkerClients(self._home), self._header_cache, shell_session_id
        )


def _start_thread(target: Callable[[], object]) -> None:
    threading.Thread(target=target, daemon=True).start()


def serve() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in the host's terminal is meant for the host
    channel = Channel(sys.stdin.buffer, sys.stdout.buffer)
    protocol_stream, sys.stdout = sys.stdout, sys.stderr
    try:
        with protocol_stream, Worker(channel) as worker:
            channel.serve(worker.get_rpc_methods())
    finally:
        # Exit at once. An operation in progress cannot continue without its host, and its journal is on disk.
        os._exit(0)
