import json
import re

import pytest
from playwright.sync_api import expect

from dsh_custodian.home import leases
from support import rig, synthetic
from support.gui import click_buttons, count_agent_directories
from support.homes import Sandbox
from support.live import make_subagent_call, make_teammate_call

pytestmark = [pytest.mark.host, pytest.mark.browser]


def open_panel(gui, *finished):
    gui.panel_button.click()
    for name in finished:
        expect(gui.get_row(name)).to_contain_text("Inactive")
    return gui.panel


def test_stop_remove_and_undo_update_the_host_views(start_gui, root):
    gui = start_gui(make_teammate_call("runner", "HANG"), make_teammate_call("reviewer"), make_subagent_call("search"))
    expect(gui.panel_button).to_contain_text("2 · 1")
    panel = open_panel(gui, "reviewer", "search")
    expect(gui.get_row("runner")).to_contain_text("Running")
    click_buttons(gui.get_row("runner"), "Stop")
    expect(panel).to_contain_text("Stopped teammate 'runner'")
    expect(gui.get_row("runner")).to_contain_text("Inactive")

    gui.move_to_trash(gui.get_row("runner"))
    expect(panel).to_contain_text("Removed teammate 'runner'")
    expect(gui.get_row("runner")).to_have_count(0)
    expect(panel.locator("footer")).to_contain_text("Trash: 1 item")
    expect(panel.locator("footer")).to_contain_text(str(root / "agent-manager" / "backups"))
    expect(gui.panel_button).to_contain_text("1 · 1")
    gui.expect_host_child_count(2)
    assert count_agent_directories(root) == 2
    if not rig.has_team_mode():  # which has no list of members
        gui.page.locator("[data-team-action] button").click()
        expect(gui.page.locator("[data-team-panel]")).to_contain_text("reviewer")
        expect(gui.page.locator("[data-team-panel]")).not_to_contain_text("runner")
    gui.page.get_by_role("tab", name="Chat").click()  # outside the panel, which closes it

    click_buttons(open_panel(gui), "Undo")
    expect(panel).to_contain_text("Restored teammate 'runner'")
    expect(gui.get_row("runner")).to_be_visible()
    expect(gui.panel_button).to_contain_text("2 · 1")
    expect(panel.locator("footer")).to_contain_text("Trash: 0 items")
    assert count_agent_directories(root) == 3


def test_purge_question_lists_descendants_and_tasks(start_gui, root):
    claim = rig.format_tool_call("team_task_update", task_id="task-1", expected_revision=1, action="claim")
    gui = start_gui(
        rig.format_tool_call("team_task_create", subject="Relax the slab", description="d"),
        make_teammate_call("runner", f"{claim}\n{make_subagent_call('helper')}"),
    )
    panel = open_panel(gui, "helper", "runner")
    expect(gui.get_row("helper")).to_contain_text("Level 2, under runner")
    click_buttons(gui.get_row("runner"), "Remove")
    for expected_text in ("runner", "helper", "Relax the slab"):
        expect(gui.question).to_contain_text(expected_text)
    click_buttons(gui.question, "Delete permanently instead…", "Delete permanently")
    expect(panel).to_contain_text("Deleted permanently: teammate 'runner'")
    expect(panel).to_contain_text("This conversation has no teammates or subagents")
    expect(panel.get_by_role("button", name="Undo")).to_have_count(0)
    expect(panel.locator("footer")).to_contain_text("Trash: 0 items")
    assert count_agent_directories(root) == 0


def test_double_click_counts_as_one_click(start_gui, root):
    gui = start_gui(make_subagent_call("one"), make_subagent_call("two"))
    panel = open_panel(gui, "one", "two")
    row = gui.get_row("one")
    row.get_by_role("button", name="Remove").dblclick(delay=50)
    expect(gui.question.get_by_role("button", name="Move to trash")).to_be_enabled()
    gui.question.get_by_role("button", name="Delete permanently instead…").dblclick(delay=50)
    expect(gui.question.get_by_role("button", name="Delete permanently", exact=True)).to_be_enabled()
    click_buttons(gui.question, "Cancel")
    gui.move_to_trash(row)
    expect(panel).to_contain_text("Removed subagent 'one'")

    panel.get_by_role("button", name="Empty trash").dblclick()
    expect(gui.question.get_by_role("button", name="Delete permanently")).to_be_enabled()
    gui.page.keyboard.press("Escape")
    expect(panel.get_by_role("button", name="Empty trash")).to_be_enabled()
    assert len(list(root.glob("agent-manager/trash/*/*/session.v4.jsonl.zstd"))) == 1


def test_bulk_removal_can_be_partly_restored_and_the_rest_emptied(start_gui, root):
    gui = start_gui(*map(make_subagent_call, ("job a", "job b", "job c", "keeper")))
    panel = open_panel(gui, "job a", "job b", "job c", "keeper")
    bar = panel.get_by_role("toolbar")
    bar.get_by_label("Select all").check()
    panel.get_by_role("textbox").fill("JOB")
    expect(bar).to_contain_text("3 selected")
    click_buttons(bar, "Remove")
    for name in ("job a", "job b", "job c"):
        expect(gui.question).to_contain_text(name)
    expect(gui.question).not_to_contain_text("keeper")
    click_buttons(gui.question, "Move to trash")
    expect(panel).to_contain_text("Nothing matches")
    expect(gui.panel_button).to_contain_text("0 · 1")

    panel.get_by_role("tab", name="Trash").click()
    click_buttons(panel, "Details")
    click_buttons(gui.get_row("job b"), "Restore")
    expect(panel).to_contain_text("Restored subagent 'job b'")
    click_buttons(panel, "Empty trash")
    click_buttons(gui.question, "Delete permanently")
    expect(panel).to_contain_text("Deleted 1 trash entry")
    expect(panel).to_contain_text("The trash is empty")
    expect(gui.panel_button).to_contain_text("0 · 2")
    assert count_agent_directories(root) == 2
    assert list(root.glob("agent-manager/trash/*")) == []


def test_select_finished_excludes_running_agents_and_teammates_and_bulk_stop_stops_them(start_gui):
    gui = start_gui(
        make_subagent_call("done"),
        make_teammate_call("mate"),
        make_subagent_call("busy", "HANG"),
        make_teammate_call("runner", "HANG"),
    )
    panel = open_panel(gui, "done", "mate")
    click_buttons(panel, "Select finished")
    expect(panel).to_contain_text("Selected 1 finished subagent.")
    expect(gui.get_row("done").get_by_role("checkbox")).to_be_checked()
    for name in ("busy", "runner"):
        expect(gui.get_row(name)).to_contain_text("Running")
        gui.get_row(name).get_by_role("checkbox").check()
    click_buttons(panel.get_by_role("toolbar"), "Stop")
    for name in ("busy", "runner"):
        expect(gui.get_row(name)).to_contain_text("Inactive")


def test_panel_shows_new_agents_and_escapes_labels(start_gui):
    label = '<img src=x onerror="document.title=1"> {n} $&'
    gui = start_gui()
    panel = open_panel(gui)
    expect(panel).to_contain_text("This conversation has no teammates or subagents")
    gui.send_prompt(make_subagent_call(label))
    expect(gui.get_row(label)).to_contain_text("Inactive")
    gui.move_to_trash(gui.get_row(label))
    expect(panel).to_contain_text(f"Removed subagent '{label}'")
    expect(panel.locator("img")).to_have_count(0)


def test_refusal_is_in_chinese_on_a_chinese_page(start_gui):
    gui = start_gui(make_teammate_call("runner"), locale="zh-CN")
    expect(gui.panel_button).to_contain_text("智能体管理")
    gui.panel_button.click()
    expect(gui.get_row("runner")).to_contain_text("未运行")
    click_buttons(gui.get_row("runner"), "移除")
    expect(gui.question.get_by_role("button", name="永久删除")).to_be_visible()
    click_buttons(gui.question, "移入回收站")
    expect(gui.panel.locator("footer")).to_contain_text("1 项 · ")
    gui.send_prompt(make_teammate_call("runner"))
    expect(gui.get_row("runner")).to_be_visible()
    gui.panel.get_by_role("tab", name="回收站").click()
    with gui.page.expect_response("**/restore") as refused:
        click_buttons(gui.get_row("runner"), "恢复")
    problem = refused.value.json()["error"]
    assert re.search("[\u4e00-\u9fff]", problem["chinese"])
    expect(gui.panel).to_contain_text(problem["chinese"])


def test_panel_is_operable_by_keyboard_in_a_narrow_viewport(start_gui):
    gui = start_gui(make_subagent_call("a rather long label " * 5))
    gui.page.set_viewport_size({"width": 380, "height": 640})
    keys, focused = gui.page.keyboard, gui.page.locator(":focus")
    gui.panel_button.focus()
    keys.press("Enter")
    row = gui.panel.get_by_role("group")
    expect(row).to_contain_text("Inactive")
    for _ in range(9):
        keys.press("Tab")
        if focused.inner_text() == "Remove":
            break

    def activate_focused(name):
        expect(focused).to_have_text(name)
        expect(focused).to_be_enabled()
        expect(focused).to_be_in_viewport(ratio=1)
        keys.press("Enter")

    for name in ("Remove", "Cancel", "Remove"):
        activate_focused(name)
    expect(focused).to_have_text("Cancel")
    keys.press("Tab")
    activate_focused("Move to trash")
    expect(focused).to_contain_text("Removed subagent")
    keys.press("Tab")
    expect(focused).to_have_text("Undo")
    keys.press("Enter")
    expect(row).to_be_visible()
    keys.press("Escape")
    expect(gui.panel).to_have_count(0)
    expect(gui.panel_button).to_be_focused()


def test_panel_closes_on_outside_click_trigger_and_close_button(start_gui):
    gui = start_gui()
    for close in (
        lambda: gui.page.mouse.click(400, 400),
        gui.panel_button.click,
        lambda: click_buttons(gui.panel, "Close"),
    ):
        expect(open_panel(gui)).to_be_visible()
        close()
        expect(gui.panel).to_have_count(0)


def test_long_agent_list_is_virtualized_and_scrolls_to_its_end(start_gui, root):
    parent = synthetic.Log(synthetic.Home(root, str(root), seed=0, result_lines=1)).grow(20)
    for n in range(200):
        parent.spawn(f"job {n}")
    parent.save()
    gui = start_gui()
    gui.call_host_api("session/rename", sessionId=parent.id, title="Many")
    gui.open_conversation("Many")
    expect(gui.panel_button).to_contain_text("0 · 200")
    panel = open_panel(gui, "job 0")
    assert panel.get_by_role("group").count() < 30
    gui.get_row("job 0").hover()
    gui.page.mouse.wheel(0, 20_000)
    gui.move_to_trash(gui.get_row("job 199"))
    expect(gui.panel_button).to_contain_text("0 · 199")


def test_conversation_omits_an_agent_removed_while_it_was_unloaded(start_gui, root):
    parent = synthetic.Log(synthetic.Home(root, str(root), seed=0, result_lines=1)).grow(20)
    for name in ("reviewer", "runner", None):
        parent.spawn(name or "search", name)
    log = parent.save()
    record = json.loads((parent.home.cache / f"{parent.id}.json").read_text())["record"]
    gui = start_gui()
    assert not leases.is_lease_held(str(log.parent))

    Sandbox(root).run_json("remove", "--session", parent.id, "--target", "runner")

    gui.open_conversation(record["rows"]["title"]["val"])
    gui.expect_host_child_count(2)
    expect(gui.panel_button).to_contain_text("1 · 1")
