"""Stopping everything in the real web host. The background jobs are shell commands."""

import time
from types import SimpleNamespace

import psutil
import pytest

from dsh_custodian.cli.router import Router
from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations.stop import StopAllRequest, stop_everything
from dsh_custodian.transaction.consent import run_with_consent
from support import rig
from support.gui import get_host_process
from support.homes import Sandbox
from support.live import has_ended, make_subagent_call, make_teammate_call, prepare_profile, run_host, wait_until
from support.small_homes import read_reminders
from support.web_api import WebApi

pytestmark = [pytest.mark.host, pytest.mark.slow]

# It starts the next agent as soon as one ends.
ENDLESS_WORKFLOW = rig.format_tool_call(
    "workflow",
    script="while (true) await agent('\\nHANG')",
    meta={"name": "endless", "description": "Replaces its agent"},
    run_in_background=True,
)


@pytest.fixture(scope="module")
def shared_host(web_template, tmp_path_factory):
    root = web_template.copy(tmp_path_factory.mktemp("stop-all") / "home").root
    with (root / "profiles" / "web" / "cordis.patch.yml").open("a") as patch:
        patch.write("- id: subagent\n  config: {maxDepth: 3, maxActiveSubagents: 64}\n")
    full_access = {"DSH_PERMISSION_MODE": "danger-full-access"}
    with rig.serve_model() as model, rig.run_web_host(root, model=model, extra_env=full_access) as url:
        yield SimpleNamespace(home=Sandbox(root), api=WebApi(url), model=model, process=get_host_process(root))


@pytest.fixture
def host(shared_host):
    yield shared_host
    shared_host.home.run_json("stop", "--all", "--yes")


def start_conversation(host, title, *instructions):
    return host.api.start(host.home.root / "project", title, "\n".join(instructions))


def make_sleep_call(*, in_background):
    return rig.format_tool_call("bash", command="sleep 300", description="sleep", run_in_background=in_background)


def list_sleep_processes(host):
    names = {process.pid: process.info["name"] for process in psutil.process_iter(["name"])}
    return [child for child in host.process.children(recursive=True) if names.get(child.pid) == "sleep"]


def list_running_agents(host, session_id):
    return [name for name, agent in host.home.list_agents(session_id).items() if agent["running"]]


def list_running_conversations(host):
    return sorted(row["title"] for row in host.home.run_json("sessions", "--running")["sessions"])


def count_hanging_requests(host, first_index):
    return sum("HANG" in rig.extract_instructions(request) for request in host.model.requests[first_index:])


def list_tool_results(host, session_id):
    events = host.home.read_events(session_id)
    return rig.get_tool_results(SimpleNamespace(events=events))


def test_tree_of_fifty_agents_with_jobs_and_a_goal_ends_and_no_model_request_follows(host):
    home, first_index = host.home, len(host.model.requests)
    busy_calls = [make_sleep_call(in_background=True), make_sleep_call(in_background=False)]

    def make_group_call(group):
        workers = [make_subagent_call(f"worker {group}.{number}", "HANG") for number in range(9)]
        return make_teammate_call(f"group-{group}", "\n".join([*workers, *busy_calls]))

    session_id = start_conversation(
        host,
        "Runaway",
        rig.format_tool_call("schedule_create", prompt="water the plants", title="Plants", after_seconds=86_400),
        rig.format_tool_call("create_goal", objective="Never finish"),
        *map(make_group_call, range(5)),
        *busy_calls,
    )
    wait_until(lambda: count_hanging_requests(host, first_index) == 45 and len(list_sleep_processes(host)) == 12)
    host.api.send_prompt(session_id, "A queued prompt")
    processes, reminders = list_sleep_processes(host), read_reminders(home)
    assert (len(list_running_agents(host, session_id)), len(reminders)) == (50, 1)

    plan = home.run("stop", session_id, "--all", "--dry-run").out
    for expected_line in (
        "Stop everything in conversation 'Runaway'",
        "Cancel its current turn",
        "Pause the goal 'Never finish'",
        "End the background job 'sleep 300' of 'group-3'",
        "Drop a message from the user that 'Runaway' has not read",
    ):
        assert expected_line in plan
    assert plan.count("which is running") == 50

    request_count = len(host.model.requests)
    (stopped,) = home.run_json("stop", "--all", "--yes")["sessions"]

    assert (stopped["turn"], stopped["goals"], len(stopped["agents"])) == (True, ["Never finish"], 50)
    assert list_running_conversations(host) == []
    assert not any(agent["resident"] for agent in home.list_agents(session_id).values())
    wait_until(lambda: all(map(has_ended, processes)))
    time.sleep(10)
    assert len(host.model.requests) == request_count
    assert read_reminders(home) == reminders
    assert home.run("stop", "--all").out == "Nothing is running.\n"

    host.api.send_prompt(session_id, f"{rig.format_tool_call('get_goal')}\n{make_teammate_call('afterwards', 'HANG')}")
    wait_until(lambda: list_running_agents(host, session_id) == ["afterwards"])
    wait_until(lambda: any('"paused"' in result for result in list_tool_results(host, session_id)))


@pytest.mark.host_before(0, 3, 0)  # later hosts have no workflows
def test_background_workflow_does_not_replace_its_agent(host):
    session_id = start_conversation(host, "Workflow", ENDLESS_WORKFLOW)
    wait_until(lambda: list_running_conversations(host) and list_running_agents(host, session_id))
    wait_until(lambda: not host.home.run_json("stop", "--all", "--dry-run")["sessions"][0]["turn"])

    result = host.home.run("stop", session_id, "--all", "--yes")

    assert "1 background job" in result.out
    assert host.home.run_json("stop", "--all", "--dry-run")["sessions"] == []
    assert len(host.home.list_agents(session_id)) == 1


def test_consent_covers_new_agents_but_not_a_new_conversation_or_prompt(host):
    session_id = start_conversation(host, "Growing", make_teammate_call("first", "HANG"))
    wait_until(lambda: list_running_conversations(host) and list_running_agents(host, session_id))

    def start_agent():
        host.api.send_prompt(session_id, make_teammate_call("second", "HANG"))
        wait_until(lambda: len(list_running_agents(host, session_id)) == 2)

    def start_other_conversation():
        start_conversation(host, "Other", "HANG")
        wait_until(lambda: "Other" in list_running_conversations(host))

    def queue_prompt():
        (other,) = host.home.run_json("sessions", "--search", "Other")["sessions"]
        host.api.send_prompt(other["id"], "A queued prompt")

    changes, questions = iter([start_other_conversation, queue_prompt, start_agent]), []

    def ask(plan, _is_repeated):
        questions.append([effect["text"].render() for effect in plan["effects"]])
        next(changes)()

    router = Router(locate_home(str(host.home.root)), print)
    result = run_with_consent(lambda request: router.run(stop_everything, request), StopAllRequest(), ask)

    assert len(questions) == 3
    assert "conversation 'Other'" in questions[1][0]
    assert "a message from the user" in questions[2][0]
    assert {one["title"]: len(one["agents"]) for one in result["sessions"]} == {"Growing": 2, "Other": 0}
    assert list_running_conversations(host) == []


def test_stopping_one_conversation_needs_confirmation_and_leaves_the_others_running(host, monkeypatch):
    session_id, _ = (start_conversation(host, title, "HANG") for title in ("Stopped", "Unaffected"))
    wait_until(lambda: list_running_conversations(host) == ["Stopped", "Unaffected"])

    assert "--yes" in host.home.run("stop", session_id, "--all").err
    with monkeypatch.context() as patch:
        patch.setenv("DSH_SHELL", "1")
        assert '"model-shell"' in host.home.run("stop", "--all", "--yes", "--json").err
    assert list_running_conversations(host) == ["Stopped", "Unaffected"]

    result = host.home.run("stop", "Stopped", "--all", "--yes")

    assert result.out == "Stopped in conversation 'Stopped': its turn.\n"
    assert list_running_conversations(host) == ["Unaffected"]


def test_tool_stops_all_descendants_with_their_jobs_and_spares_the_callers_own_command(host):
    first_index = len(host.model.requests)
    child_calls = [make_subagent_call("nested", "HANG"), make_sleep_call(in_background=False)]
    workflows = [] if rig.is_host_at_least(0, 3, 0) else [ENDLESS_WORKFLOW]
    session_id = start_conversation(
        host,
        "Tool",
        make_sleep_call(in_background=True),
        make_teammate_call("child", "\n".join([make_sleep_call(in_background=True), *child_calls])),
        *workflows,
    )
    wait_until(lambda: count_hanging_requests(host, first_index) == 1 + len(workflows))
    wait_until(lambda: len(list_sleep_processes(host)) == 3)

    host.api.send_prompt(session_id, rig.format_tool_call("agent_stop", all=True))

    wait_until(lambda: list_running_conversations(host) == [])
    assert f"{2 + len(workflows)} agents" in list_tool_results(host, session_id)[-1]
    (remaining,) = host.home.run_json("stop", "--all", "--dry-run")["sessions"]
    assert (remaining["agents"], [job["owner"]["id"] for job in remaining["jobs"]]) == ([], [session_id])
    wait_until(lambda: len(list_sleep_processes(host)) == 1)
    messages = [event["data"] for event in host.home.read_events(session_id) if event["type"] == "user/message"]
    assert "subagent-settled" not in [message["source"]["kind"] for message in messages]


def test_stopping_one_agents_tree_spares_its_sibling_and_does_not_wake_the_lead(host):
    first_index = len(host.model.requests)
    child_calls = [make_subagent_call("nested", "HANG"), make_sleep_call(in_background=False)]
    session_id = start_conversation(
        host, "Partial", make_teammate_call("child", "\n".join(child_calls)), make_teammate_call("sibling", "HANG")
    )
    wait_until(lambda: count_hanging_requests(host, first_index) == 2 and list_sleep_processes(host))
    wait_until(lambda: not host.home.run_json("stop", "--all", "--dry-run")["sessions"][0]["turn"])
    request_count = len(host.model.requests)

    result = host.home.run("stop", host.home.list_agents(session_id)["child"]["id"], "--all", "--yes")

    assert result.out.startswith("Stopped in teammate 'child'")
    assert list_running_agents(host, session_id) == ["sibling"]
    assert len(host.model.requests) == request_count


def test_every_host_of_the_home_is_stopped_or_named(host, tmp_path):
    prepare_profile(host.home.root)
    with run_host(host.home.root, tmp_path):
        (skipped,) = host.home.run_json("stop", "--all", "--yes", status=1)["skipped"]
        assert "without this version of the plugin" in skipped["message"]

    start_conversation(host, "In the web host", "HANG")
    prepare_profile(host.home.root, plugin=True)
    with run_host(host.home.root, tmp_path) as other_host:
        other_host.wait_for_worker()
        other_host.start("session-in-the-sdk-host").run_turn(make_teammate_call("remote", "HANG"))
        wait_until(lambda: len(list_running_conversations(host)) == 2)
        router = Router(locate_home(str(host.home.root)), print)

        result = run_with_consent(
            lambda request: router.run(stop_everything, request), StopAllRequest(), lambda _plan, _is_repeated: None
        )

        assert (len(result["sessions"]), result["skipped"]) == (2, [])
        assert list_running_conversations(host) == []
