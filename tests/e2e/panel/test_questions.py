"""The panel's questions and selection under concurrent changes."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from support import rig
from support.gui import click_buttons
from support.homes import Sandbox
from support.live import make_subagent_call, make_teammate_call, wait_until

pytestmark = [pytest.mark.host, pytest.mark.browser]

# Returns the WCAG contrast ratio between an element's text and the background of its dialog.
CONTRAST_RATIO_SCRIPT = """(element) => {
  const luminance = (color) => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d')
    canvas.fillStyle = color
    canvas.fillRect(0, 0, 1, 1)
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4)
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
  }
  const text = luminance(getComputedStyle(element).color)
  const background = luminance(getComputedStyle(element.closest('[role=dialog]')).backgroundColor)
  return Math.max(text / background, background / text)
}"""


@pytest.fixture
def start_with_panel(open_tab, shared_host, request):
    def create_gui(*instructions, finished=(), **options):
        gui = open_tab(**options)
        gui.start_conversation(shared_host.factory.project, request.node.name[5:40], *instructions)
        gui.panel_button.click()
        for name in finished:
            expect(gui.get_row(name)).to_contain_text("Inactive")
        return gui

    return create_gui


def test_question_is_repeated_when_an_agent_starts_running(start_with_panel):
    gui = start_with_panel(make_teammate_call("sleeper"), finished=["sleeper"])
    click_buttons(gui.get_row("sleeper"), "Remove")
    expect(gui.effects).to_contain_text(["sleeper"])
    expect(gui.question).not_to_contain_text("running")
    gui.send_prompt(rig.format_tool_call("send_message", target="sleeper", message="\nHANG"))
    expect(gui.get_row("sleeper")).to_contain_text("Running")

    gui.question.get_by_role("button", name="Move to trash").dblclick(delay=200)
    expect(gui.question.get_by_role("alert")).to_contain_text("nothing was done")
    expect(gui.effects.first).to_have_text(re.compile("^New .*running"))
    expect(gui.effects.filter(has_not_text="New")).to_contain_text(["sleeper"])
    expect(gui.get_row("sleeper")).to_contain_text("Running")
    click_buttons(gui.question, "Move to trash")
    expect(gui.outcome).to_contain_text("Removed teammate 'sleeper'")


def test_stop_reports_dropped_messages_and_their_senders(start_with_panel, shared_host):
    gui = start_with_panel(make_teammate_call("deaf", "HANG"))
    expect(gui.get_row("deaf")).to_contain_text("Running")
    gui.send_prompt_to_child(Sandbox(shared_host.root).list_agents(gui.session)["deaf"]["id"], "Are you there?")
    click_buttons(gui.get_row("deaf"), "Details")
    details = gui.get_row("deaf").locator(".custodian-details")
    expect(details).to_contain_text("running", ignore_case=True)
    click_buttons(gui.get_row("deaf"), "Stop")
    expect(gui.outcome).to_contain_text(re.compile(r"Stopped .*deaf.*\s+Dropped 1 unread message from the user"))
    expect(details).not_to_contain_text("running", ignore_case=True)


def test_purge_question_lists_a_descendant_in_the_trash(start_with_panel):
    gui = start_with_panel(
        make_teammate_call("elder", make_subagent_call("youngster")),
        finished=["youngster", "elder"],
        color_scheme="dark",
    )
    gui.panel.get_by_role("textbox").fill("youngster")
    expect(gui.panel.get_by_role("heading", level=3)).to_have_text(["Subagents 1"])
    gui.panel.get_by_role("textbox").clear()
    gui.move_to_trash(gui.get_row("youngster"))
    expect(gui.get_row("youngster")).to_have_count(0)
    click_buttons(gui.get_row("elder"), "Remove")
    expect(gui.effects).to_contain_text(["elder"])
    expect(gui.question).not_to_contain_text("youngster")
    click_buttons(gui.question, "Delete permanently instead…")
    expect(gui.question).to_contain_text("youngster")
    assert gui.question.get_by_role("button", name="Delete permanently").evaluate(CONTRAST_RATIO_SCRIPT) >= 4.5


def test_undo_reports_released_tasks_and_trash_lists_descendants(start_with_panel):
    claim = rig.format_tool_call("team_task_update", task_id="task-1", expected_revision=1, action="claim")
    task = rig.format_tool_call("team_task_create", subject="Relax the slab", description="d")
    gui = start_with_panel(
        task,
        make_teammate_call("owner", f"{claim}\n{make_subagent_call('assistant')}"),
        finished=["assistant", "owner"],
    )
    gui.move_to_trash(gui.get_row("owner"))
    gui.select_view("Trash")
    expect(gui.get_row("owner")).to_contain_text("With assistant")
    click_buttons(gui.outcome, "Undo")
    expect(gui.outcome).to_contain_text(re.compile("stays released.*Relax the slab"))


def test_selection_survives_filtering_and_is_cleared_by_removal(start_with_panel, shared_host):
    gui = start_with_panel(make_subagent_call("xx"), make_subagent_call("yy"), finished=["xx", "yy"])
    search, bar = gui.panel.get_by_role("textbox"), gui.panel.get_by_role("toolbar")
    agent_id = Sandbox(shared_host.root).list_agents(gui.session)["xx"]["id"]
    search.fill(agent_id[0])
    expect(gui.panel).to_contain_text("Nothing matches")
    search.fill(agent_id[:8])
    gui.get_row("xx").get_by_role("checkbox").check()
    search.fill("yy")
    gui.get_row("yy").get_by_role("checkbox").check()
    gui.select_view("Trash")
    gui.select_view("Agents")
    expect(bar).to_contain_text("1 selected · 1 more hidden by the filter")
    search.fill("")
    expect(bar).to_contain_text("2 selected")
    gui.move_to_trash(bar)
    click_buttons(gui.outcome, "Undo")
    expect(gui.get_row("xx").get_by_role("checkbox")).not_to_be_checked()


def test_long_question_scrolls_to_its_last_line_in_a_short_viewport(open_tab, shared_host):
    log = shared_host.factory.add("Crowd", *(f"job {n}" for n in range(120)))
    gui = open_tab(viewport={"width": 1280, "height": 420})
    gui.register_title(log, "Crowd")
    gui.open_conversation("Crowd")
    gui.page.set_viewport_size({"width": 900, "height": 420})
    gui.panel_button.click()
    gui.panel.get_by_label("Select all").check()
    click_buttons(gui.panel.get_by_role("toolbar"), "Remove")
    expect(gui.effects.nth(2)).to_be_in_viewport(ratio=1)
    expect(gui.question.get_by_role("button", name="Move to trash")).to_be_in_viewport(ratio=1)
    gui.question.locator(".custodian-list").press("End")
    expect(gui.effects.filter(has_text="job 119")).to_be_in_viewport()


def test_agent_without_a_directory_shows_no_files(start_with_panel, shared_host):
    gui = start_with_panel(make_subagent_call("vanished"), finished=["vanished"])
    home = Sandbox(shared_host.root)
    shutil.rmtree(home.get_directory(home.list_agents(gui.session)["vanished"]["id"]))
    expect(gui.get_row("vanished")).to_contain_text("No files")


def test_page_of_a_removed_agent_offers_restore_and_closes_after_a_purge(start_with_panel, shared_host):
    gui = start_with_panel(make_subagent_call("watched", "Count the sheep"), finished=["watched"])
    click_buttons(gui.get_row("watched"), "Details")
    expect(gui.get_row("watched")).to_contain_text("Count the sheep")
    gui.page.keyboard.press("Escape")
    gui.open_child("watched")
    expect(gui.panel_button).to_contain_text("0 · 0")

    Sandbox(shared_host.root).remove("watched", session=gui.session)
    mark = gui.page.locator(".custodian-removed")
    expect(mark).to_contain_text("In the trash")
    gui.panel_button.click()
    expect(gui.panel).to_contain_text("watched is in the trash.")
    click_buttons(gui.panel, "Restore")
    expect(mark).to_have_count(0)
    assert "watched" in Sandbox(shared_host.root).list_agents(gui.session)

    gui.page.keyboard.press("Escape")
    # Each line of hosts frames an agent's prompt with its own words.
    transcript = gui.page.get_by_text(re.compile("Your parent agent id|Your final answer|Task message received"))
    expect(transcript.first).to_be_visible()
    Sandbox(shared_host.root).remove("watched", flags=["--purge", "--yes"], session=gui.session)
    expect(gui.page.get_by_role("alert")).to_contain_text("has been deleted permanently")
    expect(transcript).to_have_count(0)


def test_removal_outcome_is_inferred_when_the_response_is_lost(start_with_panel):
    gui = start_with_panel(make_subagent_call("lost"), make_subagent_call("spared"), finished=["lost", "spared"])

    def drop_response(route):
        if route.request.post_data_json.get("dry_run"):
            return route.continue_()
        route.fetch()
        return route.abort()

    gui.page.route("**/agent-manager/remove", drop_response)
    gui.move_to_trash(gui.get_row("lost"))
    expect(gui.outcome).to_contain_text("Done. The connection was interrupted")
    click_buttons(gui.outcome, "Undo")
    expect(gui.get_row("lost")).to_be_visible()


def test_overlay_shows_a_question_or_refusal_that_arrives_after_the_panel_closed(start_with_panel, shared_host):
    gui = start_with_panel(make_subagent_call("late"), finished=["late"])
    home = Sandbox(shared_host.root)
    held_routes = []

    def hold_change(route):
        if route.request.post_data_json.get("dry_run"):
            route.continue_()
        else:
            held_routes.append(route)

    def take_held_route():
        wait_until(
            lambda: gui.page.wait_for_timeout(50) or held_routes
        )  # route handlers run only during Playwright calls
        return held_routes.pop()

    gui.page.route("**/agent-manager/remove", hold_change)
    gui.move_to_trash(gui.get_row("late"))
    route = take_held_route()
    click_buttons(gui.panel, "Close")
    gui.send_prompt_to_child(home.list_agents(gui.session)["late"]["id"], "HANG")
    wait_until(lambda: home.list_agents(gui.session)["late"]["running"])
    route.continue_()
    expect(gui.question.get_by_role("alert")).to_contain_text("nothing was done")
    expect(gui.question.get_by_role("button", name="Cancel")).to_be_focused()

    click_buttons(gui.question, "Move to trash")
    route = take_held_route()
    home.remove("late", flags=["--yes"], session=gui.session)
    route.continue_()
    expect(gui.page.get_by_role("alert")).to_contain_text("trash")
    expect(gui.panel).to_have_count(0)


def test_stale_undo_reports_that_the_entry_has_left_the_trash(start_with_panel, shared_host):
    gui = start_with_panel(make_subagent_call("twice"), finished=["twice"])
    gui.move_to_trash(gui.get_row("twice"))
    expect(gui.outcome).to_contain_text("Undo")
    Sandbox(shared_host.root).run_json("restore", gui.session, "--target", "twice")
    click_buttons(gui.outcome, "Undo")
    expect(gui.outcome).to_have_text("This is no longer in the trash: it has been restored or deleted permanently.")
