"""Runs the real host with `probe.mjs`, which exposes its internals to the tests."""

import json
import re
import shutil
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import msgspec
import psutil

from dsh_custodian.home.roots import locate_home
from dsh_custodian.installer.install import install_plugin
from dsh_custodian.state import hosts
from support import rig

# Nesting is off by default, and the team bundle hides the tools that make plain subagents.
PATCH = """\
- id: subagent
  config: {maxDepth: 4, maxActiveSubagents: %d}
- id: tool-subagent
  disabled: false
- id: tool-subagent-fork
  disabled: false
- insert:
    - {id: probe, name: ./probe.mjs}
"""


class HostError(Exception):
    pass


def wait_until(condition, timeout_seconds=60):
    """Poll `condition`, and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition!r} was still false after {timeout_seconds} s"
        time.sleep(0.03)
    return value


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def prepare_profile(root, *, teams=True, plugin=False, slots=16, patch=""):
    rig.make_profile(root, teams=teams)
    profile = Path(root, "profiles", "sdk")
    shutil.copy(Path(__file__).with_name("probe.mjs"), profile)
    team_patch = rig.get_team_patch() if teams else ""
    (profile / "cordis.patch.yml").write_text(team_patch + PATCH % slots + patch, encoding="utf-8")
    if plugin:
        assert install_plugin(locate_home(str(root)), ["sdk"])["failed"] == []


def is_automatic_name(name):
    return bool(re.fullmatch(r"agent-\d+", name or ""))


def make_teammate_call(name, prompt="work", **extra):
    return rig.format_tool_call("spawn_teammate", name=name, description=f"the {name}", prompt=f"\n{prompt}", **extra)


def make_subagent_call(label, prompt="work", tool="subagent"):
    return rig.format_tool_call(tool, description=label, prompt=f"\n{prompt}")


class Probe:
    """`probe.name(*args)` calls the function `name` of probe.mjs."""

    def __init__(self, port):
        self._port = port

    def __getattr__(self, name):
        def ask(*args):
            connection = HTTPConnection("127.0.0.1", self._port, timeout=120)
            try:
                connection.request("POST", "/", json.dumps([name, *args]))
                answer = json.load(connection.getresponse())
            finally:
                connection.close()
            if "error" in answer:
                raise HostError(answer["error"])
            return answer.get("result")

        return ask


class RunningHost:
    def __init__(self, root, harness, probe):
        self.root, self.harness, self.probe = root, harness, probe
        self.pid = probe.pid()
        self.lead = None

    def start(self, session):
        self.lead = self.harness.start_session(session)
        return self

    def resume(self, session):
        self.lead = self.harness.resume_session(session)
        return self

    def run_turn(self, *instructions):
        """Run one turn of the lead, and return the text of its tool results."""
        return rig.get_tool_results(self.lead.run("\n".join(instructions)))

    def call_tool(self, tool, /, **arguments):
        return self.run_turn(rig.format_tool_call(tool, **arguments))[0]

    def list_teammate_names(self):
        """Return the names that were chosen for the lead's children, as the host's own `list_agents` shows them."""
        if rig.has_team_mode():
            names = re.findall(r"^([a-z][a-z0-9-]{0,31}) \[", self.call_tool("list_agents"), re.MULTILINE)[1:]
            return [name for name in names if not is_automatic_name(name)]
        return [member["target"] for member in json.loads(self.call_tool("list_agents"))[1:]]

    def list_descendants(self, session_id):
        """Return the ids of all agents below `session_id`, as the host lists them."""
        child_ids = self.probe.children(session_id)
        return child_ids + [descendant for child_id in child_ids for descendant in self.list_descendants(child_id)]

    def set_team_mode(self, enabled):
        """A child that is started in Team mode is a teammate, so a plain subagent needs the mode off."""
        if rig.has_team_mode():
            self.probe.setTeamMode(self.lead.id, enabled)

    def wait_until_idle(self):
        """Wait until every child has finished and the lead has read their notices."""
        lead = self.lead.id
        wait_until(
            lambda: (
                self.probe.residents().get(lead) == "idle"
                and self._has_only_idle_leads()
                and not self.probe.inbox(lead)
            )
        )

    def _has_only_idle_leads(self):
        return all(id.startswith("session-") and state == "idle" for id, state in self.probe.residents().items())

    def wait_for_worker(self):
        def find_presence():
            workers = hosts.list_workers(locate_home(str(self.root)))
            return next((msgspec.to_builtins(worker) for worker in workers if worker.host_pid == self.pid), None)

        return wait_until(find_presence)

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            psutil.Process(self.pid).kill()


@contextmanager
def run_host(root, work_directory, **options):
    profile = Path(root, "profiles", "sdk")
    existing_port_files = set(profile.glob("probe-*.port"))
    with rig.run_harness(root, work_directory, **options) as harness:
        (port_file,) = wait_until(lambda: set(profile.glob("probe-*.port")) - existing_port_files)
        port = int(wait_until(port_file.read_text))
        port_file.unlink()
        yield RunningHost(root, harness, Probe(port))


class HostLoader:
    """One long-lived host that loads copies of other homes, which is far quicker than starting one on each."""

    def __init__(self, host):
        self.host = host

    def _copy_sessions(self, home):
        sessions = self.host.root / "sessions"
        shutil.rmtree(sessions, ignore_errors=True)
        shutil.copytree(home.root / "sessions", sessions, symlinks=True)

    def load(self, home, session):
        self._copy_sessions(home)
        return self.host.probe.load(session)

    def load_all(self, home):
        """Load every session, by id. The host's list omits a log with an invalid header, so assert that too."""
        self._copy_sessions(home)
        loaded = self.host.probe.loadAll()
        assert sorted(loaded) == home.list_session_ids()
        return loaded
