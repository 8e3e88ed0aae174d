"""Broken conversations as a user meets them: on their own page, in the Conversations view and in the Health view."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from support import any_format, damage, rig
from support.gui import ConversationFactory, Gui, click_buttons
from support.homes import LEAD, Sandbox
from support.live import wait_until
from support.workspaces import read_members, write_workspaces

pytestmark = [pytest.mark.host, pytest.mark.browser]

COMPOSER = "[contenteditable=true]"


def save_with_title(factory, log, title):
    """Save `log` with the cache record from which the host takes the title of a conversation that it cannot load."""
    log.add("session/title", {"title": title, "messageSeqs": [], "source": {"kind": "user"}})
    log.save()
    identity = {"formatVersion": log.version, "createdAt": log.header["createdAt"], "cwd": log.header["cwd"]}
    identity |= {"isSeeded": False, "inheritedEventCount": 0}
    record = {"identity": identity, "rows": {"title": {"ver": 1, "seq": log.seq - 1, "val": title}}}
    (factory.home.cache / f"{log.id}.json").write_text(json.dumps({"version": 7, "record": record}))
    return log


@pytest.fixture(scope="module")
def broken_host(home_template, tmp_path_factory):
    """One host that starts on a home in which each conversation has its own defect."""
    root = shutil.copytree(home_template, tmp_path_factory.mktemp("broken") / "home", symlinks=True)
    factory, home = ConversationFactory(root), Sandbox(root)

    def make_log(name, version=4):
        return any_format.Log(root, name, version, cwd=factory.project).add_tool_turn(name)

    old = save_with_title(factory, make_log("old", 3), "Old and padded")
    old.path.write_bytes(old.path.read_bytes() + bytes(512))
    misframed = save_with_title(factory, make_log("misframed"), "Misframed")
    misframed.path.write_bytes(any_format.encode_rows([misframed.header, *misframed.rows]))
    surrogate = make_log("surrogate")
    surrogate.find_last_event("tool/result")["data"]["message"]["content"] += any_format.make_text_blocks("cut \ud83d")
    save_with_title(factory, surrogate, "Half an emoji")
    lead = make_log(LEAD.removeprefix("session-"))
    home.ids["hidden"] = lead.spawn_child("hidden").id
    save_with_title(factory, lead, "With a hidden agent")
    damage.remove_as_legacy_plugin(home, "hidden", keep_files=True)
    home.run_json("doctor", LEAD, "--fix", "--yes", status=3)
    save_with_title(factory, make_log("ungrouped"), "Loose")
    workspace_file = write_workspaces(home, {factory.project: [old.id, misframed.id, surrogate.id, lead.id]})
    with rig.run_web_host(root) as url:
        yield SimpleNamespace(home=home, url=url, workspace_file=workspace_file)


@pytest.fixture(scope="module")
def gui(browser, broken_host):
    gui = Gui(browser, broken_host.url)
    expect(gui.page.locator(COMPOSER)).to_be_visible()  # until then, the host may still open a new conversation
    yield gui
    gui.context.close()


def continue_conversation(gui, home, session_id):
    """Send a prompt from the composer, and wait until its turn has completed."""

    def count_completed_turns():
        events = home.read_events(session_id)
        return sum(event["type"] == "turn/end" and event["data"]["reason"] == {"kind": "completed"} for event in events)

    earlier_count = count_completed_turns()
    composer = gui.page.locator(COMPOSER)
    composer.fill("carry on")
    composer.press("Enter")
    wait_until(lambda: count_completed_turns() > earlier_count, timeout_seconds=30)


def check_home(page):
    page.get_by_role("button", name=re.compile("Check (now|again)")).click()
    expect(page).to_contain_text("Report of")


def test_own_page_repairs_and_upgrades_with_one_action_and_undoes_it(broken_host, gui):
    home, notice = broken_host.home, gui.page.locator(".custodian-repair-notice")
    damaged_content = home.get_log_path("session-old").read_bytes()
    gui.open_conversation("Old and padded")
    expect(notice).to_contain_text("Cut off the zeros.")

    click_buttons(notice, "Repair")
    expect(gui.page.locator(".custodian-toast")).to_contain_text("Upgraded 1 log.")
    expect(gui.page.get_by_text("say-old", exact=True)).to_be_visible()
    click_buttons(gui.page, "Undo")
    expect(notice).to_contain_text("Cut off the zeros.")
    assert home.get_log_path("session-old").read_bytes() == damaged_content

    click_buttons(notice, "Repair")
    expect(gui.page.get_by_text("say-old", exact=True)).to_be_visible()
    expect(notice).to_have_count(0)
    continue_conversation(gui, home, "session-old")


def test_marked_conversation_that_is_open_is_closed_with_consent_and_continues(broken_host, gui):
    gui.open_conversation("Half an emoji")
    expect(gui.page.get_by_text("say-surrogate", exact=True)).to_be_visible()
    gui.open_page("Conversations")
    row = gui.get_row("Half an emoji")
    expect(row).to_contain_text("Needs repair")
    expect(gui.get_row("With a hidden agent")).not_to_contain_text("Needs repair")

    click_buttons(row, "Details", "Repair")
    expect(gui.effects.last).to_contain_text("which is open")
    click_buttons(gui.question, "Repair")

    expect(row).not_to_contain_text("Needs repair")
    gui.open_conversation("Half an emoji")
    continue_conversation(gui, broken_host.home, "session-surrogate")


def test_repaired_conversation_appears_in_its_workspace_without_a_reload(broken_host, gui):
    gui.find_sidebar_item("With a hidden agent")
    expect(gui.page.get_by_role("treeitem").filter(has_text="Misframed")).to_have_count(0)
    page = gui.open_page("Health")
    check_home(page)

    click_buttons(gui.get_row("Misframed"), "Repair")

    gui.open_conversation("Misframed")
    assert "session-misframed" in read_members(broken_host.workspace_file)[0]
    continue_conversation(gui, broken_host.home, "session-misframed")


def test_health_groups_a_conversation_live_and_asks_before_relisting(broken_host, gui):
    page = gui.open_page("Health")
    check_home(page)

    click_buttons(gui.get_row("The home directory"), "Repair")
    expect(gui.outcome).to_contain_text("Repaired 1 problem.")
    assert "session-ungrouped" in read_members(broken_host.workspace_file)[0]
    expect(gui.page.get_by_role("treeitem").filter(has_text="Ungrouped")).to_have_count(0)
    click_buttons(gui.outcome, "Undo")
    expect(gui.outcome).to_contain_text("Undid a repair of the home.")
    assert "session-ungrouped" not in read_members(broken_host.workspace_file)[0]

    click_buttons(gui.get_row("With a hidden agent"), "List again…")
    expect(gui.effects.first).to_contain_text("List it again")
    assert broken_host.home.list_agents() == {}
    click_buttons(gui.question, "List again")
    expect(gui.get_row("With a hidden agent")).to_have_count(0)
    assert list(broken_host.home.list_agents()) == ["hidden"]
