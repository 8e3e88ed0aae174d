"""The worker's end of its private socket. `client.py` describes the protocol."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Listener
from typing import Any

from dsh_custodian.errors import CancelledError, CustodianError
from dsh_custodian.home.layout import Home
from dsh_custodian.platform import filesystem
from dsh_custodian.state import hosts
from dsh_custodian.worker.client import HANDSHAKE_TIMEOUT_SECONDS, receive_message, send_message
from dsh_custodian.worker.rpc import capture_reply

_ACCEPT_RETRY_SECONDS = 0.1  # a persistent error, such as no free descriptor, must not occupy a core
_SOCKET_CHECK_SECONDS = 2.0
_PROGRESS_INTERVAL_SECONDS = 0.1


class Server:
    """Each of `methods` receives a progress function, and then the client's parameters."""

    def __init__(self, home: Home, methods: Mapping[str, Callable[..., object]]) -> None:
        self._home = home
        self._methods = methods
        self._socket_directory: str | None = None
        self.address = self._listen()

    def remove_socket(self) -> None:
        if self._socket_directory:
            shutil.rmtree(self._socket_directory, ignore_errors=True)

    def watch_socket(self, publish_address: Callable[[str], None]) -> None:
        """Listen on a new socket whenever a cleaner of the temporary directory has deleted the current one."""
        while self._socket_directory:
            time.sleep(_SOCKET_CHECK_SECONDS)
            if not os.path.exists(self.address):
                with suppress(OSError):  # the next check tries again
                    address = self._listen()
                    publish_address(address)
                    self.address = address

    def _listen(self) -> str:
        address, self._socket_directory = filesystem.create_socket_address()
        threading.Thread(target=self._accept_connections, args=(Listener(address, backlog=64),), daemon=True).start()
        return address

    def _accept_connections(self, listener: Listener) -> None:
        while True:
            try:
                connection = listener.accept()
            except OSError:
                time.sleep(_ACCEPT_RETRY_SECONDS)
            else:
                threading.Thread(target=self._handle_connection, args=(connection,), daemon=True).start()

    def _handle_connection(self, connection: Any) -> None:
        proof_path = hosts.get_presence_directory(self._home) / f"{os.urandom(16).hex()}.proof"

        def handle_request() -> object:
            if not proof_path.exists():
                raise CustodianError("not-permitted", "worker.not-permitted")
            proof_path.unlink()
            return self._methods[request["method"]](_ProgressSender(connection), **request["params"])

        with connection, suppress(OSError, EOFError, ValueError):
            send_message(connection, {"proof": proof_path.name})
            request = receive_message(connection, HANDSHAKE_TIMEOUT_SECONDS)
            send_message(connection, capture_reply(handle_request))


class _ProgressSender:
    """Sends progress to a client. One that has disconnected, as after Ctrl+C, has cancelled the rest."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._last_send_time = 0.0

    def __call__(self, done_count: int, total_count: int) -> None:
        if time.monotonic() - self._last_send_time < _PROGRESS_INTERVAL_SECONDS:
            return
        self._last_send_time = time.monotonic()
        try:
            send_message(self._connection, {"progress": [done_count, total_count]})
        except OSError:
            raise CancelledError from None
