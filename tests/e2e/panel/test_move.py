"""Move to…, from the sidebar menu, on the page and on a finding."""

import pytest
from playwright.sync_api import expect

from support.gui import click_buttons
from support.homes import Sandbox
from support.live import wait_until

pytestmark = [pytest.mark.host, pytest.mark.browser]


def test_conversation_is_moved_from_its_menu_on_the_page_and_from_a_finding(shared_host, open_tab):
    def get_row():
        rows = Sandbox(shared_host.root).run_json("sessions")["sessions"]
        return next((row for row in rows if row["id"] == session), {})

    user = shared_host.root.resolve() / "user"
    first, second, renamed = user / "first", user / "second", user / "renamed"
    second.mkdir()
    gui = open_tab("zh-CN")
    gui.start_conversation(first, "Travelling", "first prompt")
    session = gui.session
    expect(gui.page.get_by_text("ok", exact=True)).to_have_count(1)
    wait_until(lambda: get_row().get("running") is False)

    # The open conversation, into a directory from the host's picker. It stays on the screen and can be continued.
    item = gui.find_sidebar_item("Travelling")
    item.hover()
    item.get_by_role("button").first.click()
    gui.page.get_by_role("menuitem", name="移动到…").click()
    click_buttons(gui.question, "浏览…")
    gui.question.get_by_title(str(second), exact=True).click()
    expect(gui.question.get_by_role("textbox")).to_have_value(str(second))
    click_buttons(gui.question, "下一步")
    expect(gui.effects.first).to_contain_text(f"移动到 {second}")
    click_buttons(gui.question, "移动")
    expect(gui.page.locator(".custodian-toast")).to_contain_text("已将 1 个会话移动到")
    assert get_row()["project"] == str(second)
    gui.page.wait_for_timeout(1500)
    click_buttons(gui.page, "撤销")
    expect(gui.page.locator(".custodian-toast")).to_contain_text("移回")
    assert get_row()["project"] == str(first)
    gui.page.wait_for_timeout(1500)
    gui.page.locator("[contenteditable=true][role=textbox]").fill("second prompt")
    gui.page.keyboard.press("Enter")
    expect(gui.page.get_by_text("ok", exact=True)).to_have_count(2)
    wait_until(lambda: get_row().get("running") is False)

    # Ticked on the page: first to a mistyped path, and then into an existing workspace.
    gui = open_tab()
    gui.call_host_api("workspace/create", path=str(second))
    page = gui.open_page()
    gui.get_row("Travelling").get_by_role("checkbox").click()
    click_buttons(page, "Move to…")
    gui.question.get_by_role("textbox").fill(str(user / "mistyped"))
    gui.page.keyboard.press("Enter")
    expect(gui.question.get_by_role("alert")).to_contain_text("is not a directory")
    click_buttons(gui.question, "Back")
    gui.question.get_by_title(str(second), exact=True).click()
    click_buttons(gui.question, "Next")
    expect(gui.effects.first).to_contain_text('Move "Travelling"')
    click_buttons(gui.question, "Move")
    expect(gui.get_row("Travelling")).to_contain_text("second")

    second.rename(renamed)
    gui.select_view("Health")
    page.get_by_role("button", name="Check").click()
    finding = page.locator(".custodian-cause").filter(has_text=str(second))
    expect(finding).to_be_visible()
    click_buttons(finding, "Move project to…")
    gui.question.get_by_role("textbox").fill(f'"{renamed}"')
    click_buttons(gui.question, "Next")
    expect(gui.effects).to_contain_text(['the workspace "second"', 'Move "Travelling"'])
    click_buttons(gui.question, "Move")
    expect(page.get_by_text("all is well")).to_be_visible()
    assert get_row()["project"] == str(renamed)
    expect(gui.find_sidebar_item("Travelling")).to_be_visible()
    click_buttons(gui.outcome, "Undo")
    expect(finding).to_be_visible()
