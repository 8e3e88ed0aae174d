"""The approval and question cards for a purge that the model requests."""

import re

import pytest
from playwright.sync_api import expect

from support import rig
from support.gui import click_buttons, count_agent_directories, get_worker_process
from support.homes import Sandbox
from support.live import make_subagent_call, wait_until

pytestmark = [pytest.mark.host, pytest.mark.browser]


FULL_ACCESS = "- id: sandbox-policy\n  config: {mode: danger-full-access}\n- id: approval\n  config: {policy: never}\n"


def call_purge(gui, home, targets):
    """Have the model purge `targets` once they have finished. Return a function that waits for the tool's result."""

    def read_results():
        return [str(event) for event in home.read_events(gui.session) if event["type"] == "tool/result"]

    def have_targets_finished():
        listed = home.list_agents(gui.session)
        return all(target in listed and not listed[target]["resident"] for target in targets)

    wait_until(lambda: gui.session in home.list_session_ids() and read_results())
    wait_until(have_targets_finished)
    previous_count = len(read_results())
    gui.send_prompt(rig.format_tool_call("agent_remove", target=targets, purge=True))
    return lambda: wait_until(lambda: read_results()[previous_count:])[0]


def request_purge_card(gui, home):
    result = call_purge(gui, home, ["job"])
    expect(gui.page.get_by_text("Permanently delete 1 agent").first).to_be_visible()
    expect(gui.page.get_by_text("Delete subagent 'job'").first).to_be_visible()
    assert "job" in home.list_agents(gui.session)
    return result


def test_approval_card_rejects_or_allows_a_purge(start_gui, root):
    gui, home = start_gui(make_subagent_call("job")), Sandbox(root)

    result = request_purge_card(gui, home)
    click_buttons(gui.page, "Reject")
    assert "The user did not agree" in result()

    result = request_purge_card(gui, home)
    click_buttons(gui.page, "Allow once")
    assert "Deleted permanently" in result()
    assert (count_agent_directories(root), home.run_json("trash")["entries"]) == (0, [])
    assert gui.session in home.list_session_ids()


def test_question_card_confirms_a_purge_under_full_access(start_gui, root):
    (root / "cordis.patch.yml").write_text(FULL_ACCESS)
    gui, home = start_gui(make_subagent_call("job")), Sandbox(root)

    result = request_purge_card(gui, home)
    click_buttons(gui.page, "Dismiss all questions")
    assert "The user closed the question" in result()

    result = request_purge_card(gui, home)
    gui.page.get_by_placeholder("Type your answer").fill("Keep it until Friday")
    click_buttons(gui.page, "Submit")
    assert "Keep it until Friday" in result()

    for option, outcome in (
        ("Cancel", "The user did not agree"),
        ("Delete permanently", "Deleted permanently"),
    ):
        result = request_purge_card(gui, home)
        gui.page.get_by_text(option, exact=True).click()
        click_buttons(gui.page, "Submit")
        assert outcome in result()

    assert count_agent_directories(root) == 0
    assert gui.session in home.list_session_ids()


def test_approval_card_lists_every_target(open_tab, shared_host):
    labels = [f"job {n}" for n in range(12)]
    log = shared_host.factory.add("Twelve", *labels)
    home, gui = Sandbox(shared_host.root), open_tab()
    gui.register_title(log, "Twelve")
    gui.open_conversation("Twelve")
    result = call_purge(gui, home, labels)
    card = gui.page.get_by_text("Permanently delete 12 agents")
    assert len(card.inner_text().splitlines()) > len(labels)
    for label, agent in home.list_agents(gui.session).items():
        expect(card).to_contain_text(f"'{label}' ({agent['id'][:8]}")
    click_buttons(gui.page, "Allow once")
    assert "Deleted permanently" in result()
    assert home.list_agents(gui.session) == {}


def test_approval_card_is_repeated_when_a_descendant_is_added(open_tab, shared_host):
    home, gui = Sandbox(shared_host.root), open_tab()
    gui.start_conversation(shared_host.factory.project, "Growing", make_subagent_call("job"))
    result = request_purge_card(gui, home)
    job = home.list_agents(gui.session)["job"]["id"]
    gui.send_prompt_to_child(job, make_subagent_call("latecomer"))
    wait_until(lambda: "latecomer" in home.list_agents(gui.session))

    gui.page.get_by_role("button", name="Allow once").dblclick(delay=200)
    expect(gui.page.get_by_text("Things have changed")).to_contain_text(re.compile("new.*'latecomer'", re.IGNORECASE))
    click_buttons(gui.page, "Reject")
    assert "The user did not agree" in result()
    assert set(home.list_agents(gui.session)) == {"job", "latecomer"}


def test_approval_card_is_withdrawn_when_the_worker_dies(open_tab, shared_host):
    home, gui = Sandbox(shared_host.root), open_tab()
    gui.start_conversation(shared_host.factory.project, "Orphaned card", make_subagent_call("job"))
    result = request_purge_card(gui, home)
    get_worker_process(shared_host.root).kill()
    expect(gui.page.get_by_role("button", name="Allow once")).to_have_count(0)
    assert "unavailable" in result()
    assert "job" in home.list_agents(gui.session)
