"""Stop all, in the panel and on the page."""

import pytest
from playwright.sync_api import expect

from support.gui import click_buttons
from support.homes import Sandbox
from support.live import make_teammate_call, wait_until

pytestmark = [pytest.mark.host, pytest.mark.browser]


def test_panel_stops_its_own_conversation_and_the_page_stops_all(shared_host, open_tab):
    def list_running_titles():
        return [row["title"] for row in Sandbox(shared_host.root).run_json("sessions", "--running")["sessions"]]

    gui = open_tab("zh-CN")
    gui.start_conversation(shared_host.factory.project, "Elsewhere", "HANG")
    gui.start_conversation(shared_host.factory.project, "Current", make_teammate_call("runner", "HANG"))
    gui.panel_button.click()
    expect(gui.get_row("runner")).to_contain_text("运行中")

    click_buttons(gui.panel, "全部停止…")
    expect(gui.effects.filter(has_text="runner")).to_have_count(1)
    expect(gui.question).not_to_contain_text("Elsewhere")
    click_buttons(gui.question, "全部停止")
    expect(gui.outcome).to_contain_text("1 个智能体（runner）")
    expect(gui.get_row("runner")).not_to_contain_text("运行中")
    wait_until(lambda: list_running_titles() == ["Elsewhere"])

    gui = open_tab()
    page = gui.open_page()
    expect(gui.get_row("Elsewhere")).to_contain_text("Running")
    click_buttons(page, "Stop all…")
    expect(gui.effects).to_contain_text(["Stop everything in conversation 'Elsewhere'", "Cancel its current turn"])
    click_buttons(gui.question, "Stop all")
    expect(gui.outcome).to_contain_text("Stopped in conversation 'Elsewhere': its turn.")
    expect(gui.get_row("Elsewhere")).not_to_contain_text("Running")

    click_buttons(page, "Stop all…")
    expect(gui.question).to_contain_text("There is nothing to do.")
