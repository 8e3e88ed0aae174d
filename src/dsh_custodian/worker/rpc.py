"""Bidirectional JSON-RPC between the worker and the plugin, with one message on each line."""

import json
import threading
from collections.abc import Callable, Mapping
from itertools import count
from queue import SimpleQueue
from typing import Any, BinaryIO

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.logs.events import Json
from dsh_custodian.messages import render_json


def capture_reply(action: Callable[[], object]) -> Json:
    """Call `action`, and return its result or its error as the body of a reply."""
    try:
        return {"result": action()}
    except Exception as error:
        return {"error": convert_error(error).to_info()}


def unwrap_reply(reply: Json) -> Any:
    if "error" in reply:
        raise CustodianError.from_info(reply["error"])
    return reply.get("result")


class Channel:
    def __init__(self, input_stream: BinaryIO, output_stream: BinaryIO) -> None:
        self._input_stream = input_stream
        self._output_stream = output_stream
        self._output_lock = threading.Lock()
        self._request_ids = count(1)
        self._pending_replies: dict[int, SimpleQueue[Json]] = {}

    def call(self, method: str, /, **params: object) -> Any:
        """Call the plugin, with no timeout: the host may be asking the user, and the worker exits with the host."""
        request_id = next(self._request_ids)
        reply = self._pending_replies[request_id] = SimpleQueue()
        self._send({"id": request_id, "method": method, "params": params})
        return unwrap_reply(reply.get())

    def serve(self, methods: Mapping[str, Callable[..., object]]) -> None:
        """Handle each request on its own thread, until the input ends."""
        for line in self._input_stream:
            message = json.loads(line)
            if "method" in message:
                threading.Thread(target=self._handle_request, args=(methods, message), daemon=True).start()
            else:
                self._pending_replies.pop(message["id"]).put(message)

    def _handle_request(self, methods: Mapping[str, Callable[..., object]], request: Json) -> None:
        self._send({"id": request["id"], **capture_reply(lambda: methods[request["method"]](**request["params"]))})

    def _send(self, message: Json) -> None:
        line = render_json({"jsonrpc": "2.0", **message}).encode() + b"\n"
        with self._output_lock:
            self._output_stream.write(line)
            self._output_stream.flush()
