"""A change affects only the confirmed sessions, whatever happens during confirmation."""

import itertools
import random
import tempfile

import pytest

from dsh_custodian.cli.router import Router
from dsh_custodian.errors import CustodianError
from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations.remove import PruneRequest, RemoveRequest, prune_agents, remove_agents
from dsh_custodian.operations.trash import EmptyTrashRequest, empty_trash
from dsh_custodian.transaction.consent import run_with_consent, strip_version
from support import live, rig, traces
from support.homes import LEAD
from support.live import make_subagent_call, make_teammate_call, wait_until

pytestmark = pytest.mark.slow


def ask_and_run(home, operation, request, on_question):
    """Confirm every question, running the callback during the first. Also return the plans that were shown."""
    router, shown = Router(locate_home(str(home.root)), print), []

    def ask(plan, again):
        assert again == bool(shown)
        shown.append(plan)
        if not again:
            on_question()

    return run_with_consent(lambda request: router.run(operation, request), request, ask), shown


def render_effects(plan):
    return "\n".join(effect["text"].render() for effect in plan["effects"])


def test_children_started_during_confirmation_require_new_consent(plugin_home, host):
    def spawn_two():
        host.call_tool(
            "send_message", target="peer", message=f"\n{make_subagent_call('twin')}\n{make_subagent_call('twin')}\n"
        )
        host.wait_until_idle()

    request = RemoveRequest(session=LEAD, targets=["peer"], mode="purge")
    result, (first, second) = ask_and_run(plugin_home, remove_agents, request, spawn_two)

    twins = {line for line in render_effects(second).splitlines() if "'twin'" in line}
    assert ("twin" in render_effects(first), len(twins), len(result["agents"][0]["descendants"])) == (False, 2, 2)


def test_agent_that_woke_during_confirmation_is_not_stopped_without_consent(plugin_home, host):
    router = Router(locate_home(str(plugin_home.root)), print)
    plan = router.run(remove_agents, RemoveRequest(session=LEAD, targets=["peer"], dry_run=True))
    host.call_tool("send_message", target="peer", message="\nHANG\n")
    wait_until(lambda: plugin_home.list_agents()["peer"]["running"])

    with pytest.raises(CustodianError, match=r"Stop teammate 'peer' \(\w+\), which is running") as error:
        router.run(
            remove_agents, RemoveRequest(session=LEAD, targets=["peer"], agreed=[one["key"] for one in plan["effects"]])
        )

    assert (error.value.code, plugin_home.list_agents()["peer"]["running"]) == ("plan-changed", True)


@pytest.mark.parametrize("tool", ["agent_stop", "agent_remove"])
def test_messages_that_a_stop_drops_are_counted_by_sender(plugin_home, host, tool):
    host.run_turn(make_teammate_call("dft", "HANG"))
    dft = plugin_home.list_agents()["dft"]["id"]
    wait_until(lambda: any("HANG" in str(event) for event in host.probe.memory(dft) if event["type"] == "user/message"))
    host.run_turn(*(rig.format_tool_call("send_message", target="dft", message=text) for text in ("one", "two")))
    host.call_tool(
        "send_message",
        target="peer",
        message=f"\n{rig.format_tool_call('send_message', target='dft', message='three')}\n",
    )
    wait_until(lambda: len(host.probe.inbox(dft)) == 3)

    answer = host.probe.tool(LEAD, tool, {"target": "dft"})

    assert "Dropped 2 unread messages from the lead to 'dft'." in answer
    assert "Dropped 1 unread message from 'peer' to 'dft'." in answer
    kept = "keeps its name" if rig.has_team_mode() else "keeps its name and its team seat"
    assert (kept in answer) == (tool == "agent_stop")


def test_list_shows_tasks_idle_time_and_seats(host):
    listed = host.call_tool("agent_list")

    assert "the mate [idle " in listed
    assert "[in progress: task-1 Relax the slab]" in listed
    assert ("Team seats: 2 of 8 used." in listed) != rig.has_team_mode()  # which has no member limit


class RandomAgents:
    """Agents that spawn and wake at random, each with a secret of its own once it has finished."""

    def __init__(self, home, host, seed):
        self.home, self.host, self.random = home, host, random.Random(seed)
        self.labels = (f"job-{n}" for n in itertools.count())
        self.secrets = {}
        self.hanging = set()

    def list_agents(self):
        return list(self.home.list_agents().values())

    def list_child_ids(self):
        return [agent["id"] for agent in self.list_agents() if agent["depth"] == 1]

    def list_ids_with_logs(self):
        logs = [*self.home.root.glob("sessions/*/*/*.zstd"), *self.home.trash.glob("*/*/*.zstd")]
        return {log.parent.name for log in logs}

    def wait_until_idle(self):
        def is_idle():
            residents = self.host.probe.residents()
            idle = residents.pop(LEAD) == "idle" and not self.host.probe.inbox(LEAD)
            return idle and residents.keys() == self.hanging

        wait_until(is_idle)

    def spawn(self, parent=None):
        instruction = make_subagent_call(
            next(self.labels), make_subagent_call(next(self.labels)) if self.random.random() < 0.5 else "work"
        )
        if parent and parent not in self.hanging:
            self.host.call_tool("send_message", agent_id=parent, message=f"\n{instruction}\n")
        else:
            self.host.run_turn(instruction)
        self.wait_until_idle()

    def start_hanging_turn(self, agent):
        self.host.call_tool("send_message", agent_id=agent, message="\nHANG\n")
        self.hanging.add(agent)
        self.wait_until_idle()

    def write_secrets(self):
        for agent in self.list_agents():
            if agent["id"] not in self.secrets and not agent["resident"]:
                self.secrets[agent["id"]] = f"s3cret-{agent['id'][::-1]}"
                traces.write_secret(self.home, agent["id"], self.secrets[agent["id"]])

    def run_step(self):
        self.spawn()
        self.write_secrets()
        if nested := [agent for agent in self.list_agents() if agent["depth"] > 1 and self.random.random() < 0.3]:
            self.home.remove(nested[0]["id"])  # so that the trash and the backups hold something
        target = self.random.choice(self.list_child_ids())
        operation, request = self.random.choice(
            [
                (remove_agents, RemoveRequest(session=LEAD, targets=[target], mode="purge")),
                (remove_agents, RemoveRequest(session=LEAD, targets=[target], mode="purge")),
                (remove_agents, RemoveRequest(session=LEAD, targets=[target])),
                (prune_agents, PruneRequest(older_than=0, keep=2, purge=True)),
                (empty_trash, EmptyTrashRequest()),
            ]
        )
        before = {}

        def on_question():
            if operation is empty_trash:
                self.home.remove(target)
                self.hanging.discard(target)
            else:
                self.random.choice([self.spawn, self.spawn, self.start_hanging_turn])(target)
            before.update(data=self.list_ids_with_logs(), loaded=set(self.hanging))

        _, shown = ask_and_run(self.home, operation, request, on_question)
        if shown:
            self.check({strip_version(effect["key"]) for effect in shown[-1]["effects"]}, before)
        return len(shown)

    def check(self, agreed, before):
        self.hanging &= self.host.probe.residents().keys()
        destroyed = before["data"] - self.list_ids_with_logs()
        assert {f"delete:{session}" for session in destroyed} <= agreed
        assert {f"stop:{session}" for session in before["loaded"] - self.hanging} <= agreed
        for session, secret in self.secrets.items():
            assert bool(traces.find_secret_paths(self.home, secret)) == (session in self.list_ids_with_logs())


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.usefixtures("isolated_temp_directory")
def test_purge_deletes_exactly_the_confirmed_sessions(empty_home, seed):
    live.prepare_profile(empty_home.root, teams=False, plugin=True)
    with empty_home.start_host(env=dict.fromkeys(("TMPDIR", "TEMP", "TMP"), tempfile.gettempdir())) as host:
        host.wait_for_worker()
        world = RandomAgents(empty_home, host.start(LEAD), seed)

        questions = [world.run_step() for _ in range(10)]

        assert 2 in questions
        assert world.secrets.keys() - world.list_ids_with_logs()
        assert sorted(host.probe.loadAll()) == empty_home.list_session_ids()
