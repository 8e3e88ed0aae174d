"""A released host that writes log format 3, installed on demand, with a scripted model on loopback.

The model speaks chat completions, and obeys `rig.format_tool_call` lines in the newest user message.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import rig

VERSION = "0.1.5rc1"

# Runs in a process of its own, because the old SDK has the same module names as the current one.
_DRIVER = """
import json, sys
job = json.load(sys.stdin)
sys.path.insert(0, job["sdk"])
from deepseek_harness import DeepSeekHarness
with DeepSeekHarness(**job["options"], initialize_timeout_seconds=120, shutdown_timeout_seconds=30) as harness:
    for session, prompts in job["conversations"].items():
        conversation = harness.start_session(session)
        for prompt in prompts:
            conversation.run(prompt)
"""


def ensure_installed():
    """Return the directory of the old SDK. It is installed by an atomic rename, so test processes may race."""
    cache = Path.home() / ".cache" / "dsh-custodian"
    target = cache / f"deepseek-harness-sdk-{VERSION}-{sys.platform}"
    if target.is_dir():
        return target
    cache.mkdir(parents=True, exist_ok=True)
    staging_directory = Path(tempfile.mkdtemp(dir=cache, prefix="installing-"))
    packages = [f"deepseek-harness-sdk=={VERSION}", f"deepseek-harness-runtime-bin=={VERSION}"]
    try:
        command = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            staging_directory,
            *packages,
        ]
        subprocess.run(command, check=True)
        staging_directory.rename(target)
    except OSError:
        if not target.is_dir():
            raise
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    return target


def _extract_instructions(request):
    lines = []
    for message in reversed(request["messages"]):
        if message["role"] == "assistant":
            break
        if message["role"] == "user":
            content = message["content"]
            text = content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)
            lines = text.splitlines() + lines
    return lines if request.get("tools") else []


class _ModelHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        calls = []
        for instruction in _extract_instructions(request):
            if instruction.startswith("CALL "):
                _, name, arguments = instruction.split(" ", 2)
                call = {"index": len(calls), "id": f"call_{uuid.uuid4().hex[:12]}", "type": "function"}
                calls.append(call | {"function": {"name": name, "arguments": arguments}})
        delta = {"tool_calls": calls} if calls else {"content": "ok"}
        ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
        chunks = [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [ending], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}},
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for data in (*map(json.dumps, chunks), "[DONE]"):
            self.wfile.write(f"data: {data}\n\n".encode())


@contextmanager
def _serve_model():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _ModelHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


def write_conversations(root, work_directory, conversations):
    """Run `conversations`, a dict from session ids to prompts, in the old host on the home `root`."""
    with _serve_model() as url:
        options = {
            "dsh_home": str(root),
            "cwd": str(work_directory),
            "base_url": url,
            "api_key": "test",
            "env": rig.NO_TELEMETRY,
        }
        job = {"sdk": str(ensure_installed()), "options": options, "conversations": conversations}
        environment = os.environ | {"DSH_HOME": str(root)}
        subprocess.run([sys.executable, "-c", _DRIVER], input=json.dumps(job), text=True, check=True, env=environment)
