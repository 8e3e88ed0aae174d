"""Calling the workers on a home through their private sockets or named pipes, with one request for each connection.

Only the same user can connect. A client must also prove that it can write to the home, by creating a file that the
worker names, so a sandboxed shell gains nothing by asking a worker to act for it.
"""

import os
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from dsh_custodian import __version__
from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.logs.events import Json
from dsh_custodian.messages import deserialize, serialize
from dsh_custodian.platform import filesystem
from dsh_custodian.state import hosts
from dsh_custodian.state.hosts import WorkerPresence
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context, Progress, ignore_progress
from dsh_custodian.transaction.host import MissingCapabilities, Residents
from dsh_custodian.worker.rpc import unwrap_reply

HANDSHAKE_TIMEOUT_SECONDS = 10.0
_MAX_MESSAGE_BYTES = 256 << 20


def send_message(connection: Any, message: Json) -> None:
    connection.send_bytes(serialize(message))


def receive_message(connection: Any, timeout_seconds: float | None) -> Json:
    if not connection.poll(timeout_seconds):
        raise TimeoutError(f"no message within {timeout_seconds} s")
    message: Json = deserialize(connection.recv_bytes(_MAX_MESSAGE_BYTES))
    return message


def call_worker(
    home: Home, worker: WorkerPresence, method: str, progress: Progress = ignore_progress, /, **params: object
) -> Any:
    """Call a method of a worker, with no timeout: the plugin kills a worker that hangs, which ends the call."""
    from multiprocessing.connection import Client  # slow to import, and most commands find no running host

    try:
        with Client(worker.address) as connection:
            proof_name = os.path.basename(receive_message(connection, HANDSHAKE_TIMEOUT_SECONDS)["proof"])
            with suppress(OSError):  # the worker reports the missing file
                files.create_file(hosts.get_presence_directory(home) / proof_name).close()
            send_message(connection, {"method": method, "params": params})
            while "progress" in (reply := receive_message(connection, None)):
                progress(*reply["progress"])
    except (OSError, EOFError) as error:
        raise CustodianError(
            "worker-unavailable", "worker.worker-unavailable", pid=worker.host_pid, cause=str(error) or "EOF"
        ) from None
    return unwrap_reply(reply)


def list_other_workers(home: Home) -> list[WorkerPresence]:
    """Return the workers, apart from this process, whose host uses the same sessions root as `home`."""
    workers = (worker for worker in hosts.list_workers(home) if worker.pid != os.getpid())
    return [worker for worker in workers if filesystem.is_same_file(worker.sessions_root, home.sessions)]


class WorkerClients:
    """The `OtherHosts` of one operation."""

    def __init__(self, home: Home) -> None:
        self._home = home

    @cached_property
    def workers(self) -> list[WorkerPresence]:
        return list_other_workers(self._home)

    def get_residents(self) -> Residents:
        return {id: is_running for worker in self.workers for id, is_running in self._get_residents_of(worker).items()}

    def get_missing_capabilities(self, host_pid: int) -> MissingCapabilities:
        for worker in self.workers:
            if worker.host_pid == host_pid:
                with suppress(CustodianError):  # `status` reports a worker of another version separately
                    missing: MissingCapabilities = self._call(worker, "missing-capabilities", ignore_progress)
                    return missing
        return {}

    def has_open(self, index: SessionIndex, session_id: str) -> bool:
        return self.find_owner(index, session_id) is not None

    def forward(self, context: Context, operation_name: str, request: Request, session_id: str) -> Any:
        worker = self.find_owner(context.index, session_id) or self.workers[0]
        return self.run_in(worker, operation_name, request, ignore_progress, context.shell_session_id)

    def find_owner(self, index: SessionIndex, session_id: str) -> WorkerPresence | None:
        """Return the worker whose host has loaded any part of the conversation of `session_id`."""
        if not self.workers:
            return None
        conversation_id = index.get_conversation_id(session_id)
        owners = [
            worker
            for worker in self.workers
            if conversation_id in map(index.get_conversation_id, self._get_residents_of(worker))
        ]
        if len(owners) > 1:
            pids = [worker.host_pid for worker in owners]
            raise CustodianError("session-open", "worker.session-open", conversation=conversation_id, pids=pids)
        return owners[0] if owners else None

    def run_in(
        self,
        worker: WorkerPresence,
        operation_name: str,
        request: Request,
        progress: Progress,
        shell_session_id: str | None,
    ) -> Any:
        arguments = msgspec.to_builtins(request)
        return self._call(
            worker, "run", progress, name=operation_name, arguments=arguments, shell_session_id=shell_session_id
        )

    def _get_residents_of(self, worker: WorkerPresence) -> Residents:
        with suppress(CustodianError):  # its leases still exclude us from what it has loaded
            residents: Residents = self._call(worker, "residents", ignore_progress)
            return residents
        return {}

    def _call(self, worker: WorkerPresence, method: str, progress: Progress, **params: object) -> Any:
        if worker.version != __version__:
            raise CustodianError(
                "version-mismatch", "worker.version-mismatch", plugin=worker.version, package=__version__
            )
        return call_worker(self._home, worker, method, progress, **params)
