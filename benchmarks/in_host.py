"""The command line, the tools and the routes in a running host, on a home with one big conversation."""

import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import floors
import psutil
from commands import MEMORY_TABLE, make_prune_arguments
from report import Figure

from support import gui, live, rig, synthetic
from support.web_api import WebApi

IN_HOST = "In a running host, in ms"
MAX_PAUSE_MS = 100
CHANGE_ALLOWANCE_MS = 150
STOP_ALL_MS = 2000
IDLE_WORKER_MB = 45
WORKER_AFTER_BATCH_MB = 60
_MAX_COUNT_WITH_ALL_RECORDS = 1000  # conversations


class WebClient(WebApi):
    def call_route(self, name, body):
        return self.post(f"agent-manager/{name}", body)

    def list_sessions(self):
        """Request the session list that fills the host's sidebar."""
        message = {"type": "client-request", "rpcId": str(uuid.uuid4()), "method": "session/list"}
        result = self.post("session/list", message | {"payload": {"args": {"_request": {}}}})["result"]
        assert result["ok"], result


@contextmanager
def create_wide_web_home(conversations, seed):
    """Yield a web home. The profile is created first: that starts the host, which is slow on a wide home."""
    with tempfile.TemporaryDirectory() as scratch_directory:
        root = Path(scratch_directory)
        gui.make_web_home(root)
        (root / "storages" / "workspace.json").unlink(missing_ok=True)  # so that the host builds it from the sessions
        synthetic.generate_wide_home(conversations, root, seed)
        # The host opens all cache records at once when it starts, and fails if the system allows it fewer files.
        if conversations > _MAX_COUNT_WITH_ALL_RECORDS:
            for record in list(root.glob("storages/session_projcache/sessions/*.json")):
                if not record.name.startswith("session-"):
                    record.unlink()
        yield root


def get_memory_mb(process):
    return process.memory_info().rss / 2**20


def measure_tools(root, home_info, rounds):
    """Yield the figures of the tools and commands, with the conversation loaded."""
    samples, copies, pauses = floors.Samples(), floors.Samples(), []
    session = ["--session", home_info["parent"]]
    target = [*session, "--target", home_info["teammate"]]
    live.prepare_profile(root, plugin=True)
    with live.run_host(root, root / "work") as host:
        worker = psutil.Process(host.wait_for_worker()["pid"])
        time.sleep(1)
        yield Figure(MEMORY_TABLE, "Idle worker, new", get_memory_mb(worker), IDLE_WORKER_MB)
        host.resume(home_info["parent"]).probe.children(home_info["parent"])

        def time_tool(name, tool, **arguments):
            # Called as the host calls it, but without a model request, which would carry the whole conversation.
            samples.add(name, floors.measure_call(host.probe.tool, home_info["parent"], tool, arguments))

        time_tool("Tool `agent_list`, the first", "agent_list")
        for _ in range(rounds):
            copies.add("COPY", floors.measure_copy(Path(home_info["log"])))
            time_tool("Tool `agent_list`", "agent_list")
            host.probe.longestPause()
            time_tool("Tool `agent_remove`", "agent_remove", target=home_info["teammate"])
            pauses.append(host.probe.longestPause())
            time_tool("Tool `agent_list` after a change", "agent_list")
            time_tool("Tool `agent_restore`", "agent_restore", target=home_info["teammate"])
            time_tool("Tool `agent_stop`", "agent_stop", target=home_info["teammate"])
            samples.add("Command `remove`", floors.measure_command(root, "remove", *target))
            samples.add("Command `restore`", floors.measure_command(root, "restore", *target))
            samples.add("Command `list`", floors.measure_command(root, "list", *session))
        yield Figure(MEMORY_TABLE, "Idle worker, after the tools and commands", get_memory_mb(worker), IDLE_WORKER_MB)
        floors.run_json(root, "restore", floors.run_json(root, *make_prune_arguments(home_info))["batch"])
        yield Figure(
            MEMORY_TABLE, "Idle worker, after a prune and its undo", get_memory_mb(worker), WORKER_AFTER_BATCH_MB
        )

    changing = CHANGE_ALLOWANCE_MS + 2 * copies.get_median_ms("COPY")
    budgets = {
        "Tool `agent_list` after a change": 2 * samples.get_median_ms("Tool `agent_list`"),
        "Tool `agent_remove`": changing,
        "Tool `agent_restore`": changing,
    }
    for name in samples:
        yield Figure(IN_HOST, name, samples.get_median_ms(name), budgets.get(name))
    yield Figure(IN_HOST, "Longest pause of the host's event loop in a removal", max(pauses), MAX_PAUSE_MS)


def measure_routes(root, home_info, rounds):
    """Yield the figures of the routes, with the conversation not loaded."""
    samples, copies = floors.Samples(), floors.Samples()
    session = {"session": home_info["parent"]}
    target = session | {"targets": [home_info["teammate"]]}
    gui.make_web_home(root)
    with rig.run_web_host(root) as url:
        client = WebClient(url)

        def time_route(name, route, body):
            start_time = time.perf_counter()
            answer = client.call_route(route, body)
            samples.add(name, floors.Cost((time.perf_counter() - start_time) * 1000))
            return answer

        client.call_route("list", session)
        for _ in range(rounds):
            time_route("Route `list`", "list", session)
            removal = time_route("Route `remove`", "remove", target)
            time_route("Route `list` after a change", "list", session)
            time_route("Route `trash`", "trash", {})
            time_route("Route `restore`", "restore", {"entry": removal["entry"]})
            time_route("Route `processes`", "processes", {})
            copies.add("COPY", floors.measure_copy(Path(home_info["log"])))
            client.list_sessions()  # by when the list that the changes set off has ended too
        time_route("Route `finished`", "finished", session)

    changing = CHANGE_ALLOWANCE_MS + 2 * copies.get_median_ms("COPY")
    budgets = {
        "Route `list` after a change": 2 * samples.get_median_ms("Route `list`"),
        "Route `remove`": changing,
        "Route `restore`": changing,
    }
    for name in samples:
        yield Figure(IN_HOST, name, samples.get_median_ms(name), budgets.get(name))


def measure_stop_all(agent_count=50):
    """Yield the time of the command that stops a conversation with `agent_count` running agents."""
    with tempfile.TemporaryDirectory() as scratch_directory:
        root = Path(scratch_directory)
        gui.make_web_home(root)
        with (root / "profiles" / "web" / "cordis.patch.yml").open("a") as patch:
            patch.write(f"- id: subagent\n  config: {{maxActiveSubagents: {agent_count}}}\n")
        with rig.serve_model() as model, rig.run_web_host(root, model=model) as url:
            calls = [live.make_subagent_call(f"worker {number}", "HANG") for number in range(agent_count)]
            WebClient(url).start(root / "project", "Fan-out", "\n".join(calls))
            live.wait_until(
                lambda: sum("HANG" in rig.extract_instructions(one) for one in model.requests) == agent_count
            )
            cost = floors.measure_command(root, "stop", "--all", "--yes")
    yield Figure("Stopping everything, in ms", f"`stop --all`, {agent_count} running agents", cost.ms, STOP_ALL_MS)
