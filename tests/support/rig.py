"""Drive the real DeepSeek Harness with a scripted model on loopback.

The model obeys the newest user message: each line `CALL <tool> <json>` becomes a tool
call, `HANG` keeps the turn running until it is cancelled, `SAY <text>` streams that
text in deltas of three characters, and anything else gets "ok".
A teammate's prompt is prefixed by the host, so start it with a newline.

The host is the one from PyPI, or the executable that `$DSH_BIN` names. Write calls as for host 0.2.1:
`format_tool_call` translates them for the later ones.

    with run_harness(home, cwd, teams=True) as harness:
        lead = harness.start_session("session-1")
        lead.run(format_tool_call("spawn_teammate", name="mate", description="d", prompt="\\nHANG"))
        print(get_tool_results(lead.run(format_tool_call("list_agents"))))
"""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from deepseek_harness import DeepSeekHarness
from deepseek_harness_runtime import bundled_runtime_path

TEAM_BUNDLE = "@deepseek-ai/dsh-experimental-agent-team-profile"
NO_TELEMETRY = {"DSH_TELEMETRY_DISABLED": "1", "DSH_TELEMETRY_MODE": "DISABLED"}


DSH_BIN = os.environ.get("DSH_BIN") or None
_TEAM_MODE_PATCH = "- id: agent-team\n  config: {defaultEnabled: true}\n"


def get_host_executable():
    return DSH_BIN or str(bundled_runtime_path())


@cache
def get_host_version():
    """Return the version of the host under test, such as `0.4.0-rc.2`."""
    if not DSH_BIN:
        return "0.2.1-rc.2"  # pinned in pyproject.toml
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | NO_TELEMETRY | {"DSH_HOME": home}
        return subprocess.check_output([DSH_BIN, "--version"], env=environment, text=True).split()[-1]


def is_host_at_least(*release):
    return tuple(map(int, re.findall(r"\d+", get_host_version())[:3])) >= release


def has_team_mode():
    """Return whether every child has a name and a team is a mode of the root, in place of a roster of members."""
    return is_host_at_least(0, 2, 2)


def get_team_patch():
    """Return the profile patch that starts new conversations in Team mode. Host 0.2.1 needs a bundle instead."""
    return _TEAM_MODE_PATCH if has_team_mode() else ""


def get_no_sidebar_patch():
    """Return the patch that leaves an sdk profile without workspaces and reminders, as it is on host 0.2.1."""
    return "- {id: workspace, disabled: true}\n- {id: schedule, disabled: true}\n" if is_host_at_least(0, 2, 2) else ""


def get_teammate_record_types():
    """Return the types of the records that starting a teammate appends to its parent's log."""
    return ["subagent/catalog"] if has_team_mode() else ["team/member", "subagent/catalog", "team/member"]


def _translate_call(tool, arguments):
    """Return the tool and the arguments that do on a host with Team mode what these do on 0.2.1."""
    if tool == "spawn_teammate":
        return "subagent_fork" if arguments.pop("context", None) == "fork" else "subagent", arguments
    if tool == "send_message":
        return tool, {"agent": arguments.get("target") or arguments["agent_id"], "message": arguments["message"]}
    if tool == "schedule_create":
        due = datetime.now(UTC) + timedelta(seconds=arguments.pop("after_seconds"))
        return tool, arguments | {
            "rrule": f"DTSTART:{due:%Y%m%dT%H%M%SZ}\nRRULE:FREQ=DAILY;COUNT=1",
            "target": "this_session",
        }
    return tool, {} if tool == "list_agents" else arguments


def format_tool_call(tool, **arguments):
    if has_team_mode():
        tool, arguments = _translate_call(tool, arguments)
    return f"CALL {tool} {json.dumps(arguments)}"


def starts_unnamed_child(instruction):
    return instruction.startswith("CALL subagent") and "name" not in json.loads(instruction.split(" ", 2)[2])


def extract_instructions(request):
    """Return the lines of user text that came after the last assistant message."""
    lines = []
    for message in reversed(request["messages"]):
        if message["role"] == "assistant":
            break
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        lines = [line for b in blocks if b["type"] == "text" for line in b["text"].splitlines()] + lines
    return lines if request.get("tools") else []


def _make_text_deltas(instructions):
    text = next((line.removeprefix("SAY ") for line in instructions if line.startswith("SAY ")), "ok")
    return [{"type": "text_delta", "text": text[start : start + 3]} for start in range(0, len(text), 3)]


class _ModelHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, kind, **body):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **body})}\n\n".encode())
        self.wfile.flush()

    def _reject(self, error):
        body = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": error}}).encode()
        self.send_response(400)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if error := self.server.find_error(request):
            return self._reject(error)
        instructions = extract_instructions(request)
        calls = [line.split(" ", 2)[1:] for line in instructions if line.startswith("CALL ")]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        try:
            usage = {"input_tokens": 1, "output_tokens": 1}
            self._send("message_start", message={"id": "m", "role": "assistant", "content": [], "usage": usage})
            for _ in range(1200 if "HANG" in instructions else 0):
                self._send("ping")
                time.sleep(0.1)
            blocks = [
                (
                    {"type": "tool_use", "id": f"call_{uuid.uuid4().hex[:12]}", "name": name, "input": {}},
                    [{"type": "input_json_delta", "partial_json": arguments}],
                )
                for name, arguments in calls
            ] or [({"type": "text", "text": ""}, _make_text_deltas(instructions))]
            for index, (block, deltas) in enumerate(blocks):
                self._send("content_block_start", index=index, content_block=block)
                for delta in deltas:
                    self._send("content_block_delta", index=index, delta=delta)
                self._send("content_block_stop", index=index)
            self._send("message_delta", delta={"stop_reason": "tool_use" if calls else "end_turn"}, usage=usage)
            self._send("message_stop")
        except OSError:
            pass  # the host cancelled the turn


@contextmanager
def serve_model():
    """Yield the server; `.url` is its base URL and `.requests` what it was sent."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _ModelHandler)
    server.requests = []
    server.find_error = lambda request: None  # a test may return the message with which to reject a request
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()


def make_profile(home, name="sdk", teams=False):
    """Create a profile as the host would, with Agent Teams when asked."""
    manifest = Path(home, "profiles", name, "package.json")
    if manifest.exists():
        return
    manifest.parent.mkdir(parents=True)
    bundles = ["@deepseek-ai/dsh-base", f"@deepseek-ai/dsh-{name}-app"] + [TEAM_BUNDLE] * (
        teams and not has_team_mode()
    )
    profile = {"name": f"dsh-profile-{name}", "private": True, "dependencies": {}}
    manifest.write_text(json.dumps({**profile, "dsh": {"profile": {"bundles": bundles}}}, indent=2))
    manifest.with_name("cordis.patch.yml").write_text((get_team_patch() if teams else "") or "[]\n")


@contextmanager
def run_harness(home, cwd, teams=False, **options):
    """Yield a running host on `home`; `.model` is its scripted model."""
    make_profile(home, teams=teams)
    os.makedirs(cwd, exist_ok=True)
    with serve_model() as server:
        env = {**NO_TELEMETRY, **options.pop("env", {})}
        with DeepSeekHarness(
            dsh_bin=DSH_BIN, dsh_home=str(home), cwd=str(cwd), base_url=server.url, api_key="test", env=env, **options
        ) as harness:
            harness.model = server
            yield harness


def get_tool_results(run):
    """Return the text of every tool result in one run."""
    return [
        "".join(block.get("text", "") for block in event["data"]["message"]["content"])
        for event in run.events
        if event["type"] == "tool/result"
    ]


# The PyPI build packs one host package where it cannot find its peer, so the web GUI fails to
# load. A copy in the profile resolves; this row reads that copy out of the running executable.
_COPY_CONTROLLER = """
import fs from 'node:fs'
import path from 'node:path'
function copy(from, to) {
  if (!fs.statSync(from).isDirectory()) return fs.writeFileSync(to, fs.readFileSync(from))
  fs.mkdirSync(to, { recursive: true })
  for (const name of fs.readdirSync(from)) copy(path.join(from, name), path.join(to, name))
}
export function apply(ctx) {
  const name = 'node_modules/@deepseek-ai/dsh-api-workspace-controller'
  const { installAnchor, dir } = ctx.get('profileContext')
  copy(path.join(path.dirname(installAnchor), 'node_modules/@deepseek-ai/dsh-web-app', name), path.join(dir, name))
}
"""


# From host 0.4.1 the default preset offers no tool but `run_code`, and `standard` needs `legacyEnabled`.
_WEB_PATCH = """\
- id: ui-settings-general
  config:
    welcomeNoticeVersion: 2026-09-28.1
- id: agent-preset-registry
  config:
    default: standard
"""


def make_web_profile(home):
    """Create a web profile with Agent Teams whose GUI loads and skips onboarding."""
    make_profile(home, "web", teams=True)
    patch = Path(home, "profiles", "web", "cordis.patch.yml")
    if not DSH_BIN:
        patch.with_name("copy-controller.mjs").write_text(_COPY_CONTROLLER)
        patch.write_text("- insert:\n    - id: copy-controller\n      name: ./copy-controller.mjs\n")
        with run_web_host(home):
            pass
    patch.write_text(_WEB_PATCH + "    legacyEnabled: true\n" * is_host_at_least(0, 4, 1) + get_team_patch())


@contextmanager
def run_web_host(home, *, model=None, extra_env=None):
    """Yield the login URL of `dsh web` running on `home`. Pass a `model` from `serve_model` to see its requests."""
    user, output = Path(home, "user"), Path(home, "web.out")
    user.mkdir(exist_ok=True)
    with nullcontext(model) if model else serve_model() as server, output.open("w") as sink:
        env = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "TEMP") if name in os.environ}
        env |= {"HOME": str(user), "USERPROFILE": str(user), "DSH_HOME": str(home), **NO_TELEMETRY}
        # Shared, or the worker would unpack and compile itself anew in each test.
        env["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        env |= {"DEEPSEEK_BASE_URL": server.url, "DEEPSEEK_API_KEY": "test", **(extra_env or {})}
        command = [get_host_executable(), "web", "--no-open", "--host", "127.0.0.1", "--port", "0"]
        process = subprocess.Popen(command, env=env, cwd=user, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
        try:
            deadline = time.monotonic() + 60
            while not (url := re.search(r"http://\S+token=[\w-]+", output.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"dsh web did not start: {output.read_text()}")
                time.sleep(0.1)
            yield url[0]
        finally:
            process.terminate()
            process.wait(20)
