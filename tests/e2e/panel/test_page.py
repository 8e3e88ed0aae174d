"""The Custodian page and the sidebar's Delete…, each view in both languages."""

import re

import pytest
from playwright.sync_api import expect

from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.home.roots import locate_home
from support import any_format
from support.gui import click_buttons, get_worker_process, suspend_process
from support.homes import Sandbox, read_log_lines, split_frames
from support.live import make_teammate_call, wait_until

pytestmark = [pytest.mark.host, pytest.mark.browser]

CHINESE = re.compile("[\u4e00-\u9fff]")


def assert_in_page_language(gui, locator):
    """Assert that the text of `locator`, which the worker produced, is in the page's language."""
    expect(locator).not_to_be_empty()
    assert bool(CHINESE.search(locator.inner_text())) == gui.chinese


def select_option(gui, button, option):
    click_buttons(gui.custodian_page, button)
    gui.page.get_by_role("menu").get_by_text(option, exact=True).click()


def delete_in_sidebar(gui, title):
    item = gui.find_sidebar_item(title)
    item.hover()
    item.get_by_role("button").first.click()
    gui.page.get_by_role("menuitem", name=gui.localize("Delete…", "删除…")).click()
    return item


def test_sidebar_deletion_updates_other_tabs_and_can_be_undone(shared_host, open_tab, locale):
    title = f"Sidebar {locale}"
    log = shared_host.factory.add("Not named yet", "helper")
    gui, other = open_tab(locale), open_tab()
    localize = gui.localize
    gui.register_title(log, title)
    wait_until(
        lambda: ProjectionCache(locate_home(str(shared_host.root))).read_title(gui.session) == title
    )  # the host writes it a little later
    other_tab_item = other.find_sidebar_item(title)
    item = delete_in_sidebar(gui, title)
    expect(gui.effects.first).to_contain_text(title)
    assert_in_page_language(gui, gui.effects.first)
    click_buttons(gui.question, localize("Move to trash", "移入回收站"))

    toast = gui.page.get_by_role("alert").filter(has_text=title)
    expect(toast).to_be_visible()
    assert not log.exists()
    expect(item).to_have_count(0)
    expect(other_tab_item).to_have_count(0)
    gui.page.keyboard.press("Tab")
    expect(toast.get_by_role("button", name=localize("Undo", "撤销"))).to_be_focused()
    gui.page.keyboard.press("Enter")
    expect(other_tab_item).to_be_visible()
    assert log.exists()


def test_conversations_can_be_searched_sorted_expanded_and_deleted_in_bulk(shared_host, open_tab, locale):
    small, large, recent = (f"Table {locale} {name}" for name in ("small", "large", "recent"))
    logs = [shared_host.factory.add(small, idle_days=50), shared_host.factory.add(large, "a", "b", events=400)]
    kept = shared_host.factory.add(recent, events=100, idle_days=1)
    gui = open_tab(locale)
    localize = gui.localize
    page = gui.open_page()
    gui.call_host_api("workspace/archiveSession", sessionId=logs[0].parent.name)
    rows = page.get_by_role("group")
    page.get_by_role("textbox").fill(f" TABLE {locale} ")
    expect(rows).to_contain_text([recent, small, large])
    click_buttons(page, localize("Size", "大小"))
    expect(rows.first).to_contain_text(large)
    expect(rows.first.locator("[data-column=children]")).to_have_text("2")
    click_buttons(gui.get_row(large), localize("Details", "详情"))
    expect(gui.get_row(large)).to_contain_text(localize("Last answer", "最后的回答"))
    expect(gui.get_row(large)).to_contain_text(str(shared_host.factory.project))

    select_option(gui, localize("All conversations", "全部会话"), localize("Archived only", "仅已归档"))
    expect(rows).to_have_text([re.compile(small)])
    select_option(gui, localize("Archived only", "仅已归档"), localize("All conversations", "全部会话"))
    select_option(gui, localize("Any age", "不限时间"), localize("Idle for over 30 days", "闲置超过 30 天"))
    page.get_by_label(localize("Select all", "全选")).check()
    gui.select_view(localize("Trash", "回收站"))
    gui.select_view(localize("Conversations", "会话"))
    expect(rows).to_have_text([re.compile(large), re.compile(small)])
    expect(rows.get_by_role("checkbox", checked=True)).to_have_count(2)
    click_buttons(page, localize("Delete…", "删除…"))
    expect(gui.question).to_contain_text(small)
    expect(gui.question).to_contain_text(large)
    click_buttons(gui.question, localize("Move to trash", "移入回收站"))
    expect(gui.outcome).to_contain_text(localize("Moved 2 conversations", "2 个会话"))
    expect(rows).to_have_count(0)
    assert [log.exists() for log in (*logs, kept)] == [False, False, True]

    click_buttons(gui.outcome, localize("Undo", "撤销"))
    expect(rows).to_have_count(2)
    expect(rows.get_by_role("checkbox", checked=True)).to_have_count(0)


def test_prune_lists_its_targets_and_trash_restores_or_deletes_each(shared_host, open_tab, locale):
    first, second = f"first {locale}", f"second {locale}"
    shared_host.factory.add(f"Pruned {locale} A", first, idle_days=200)
    shared_host.factory.add(f"Unselected {locale}", "bystander", idle_days=200)
    shared_host.factory.add(f"Pruned {locale} B", second, idle_days=200)
    gui = open_tab(locale)
    localize = gui.localize
    page = gui.open_page()
    page.get_by_role("textbox").fill(f"Pruned {locale}")
    page.get_by_label(localize("Select all", "全选")).check()
    option = localize("Remove those idle for over 90 days", "移除闲置超过 90 天的")
    select_option(gui, localize("Prune subagents…", "清理子智能体…"), option)
    expect(gui.question).to_contain_text(first)
    expect(gui.question).to_contain_text(second)
    expect(gui.question).not_to_contain_text("bystander")
    click_buttons(gui.question, localize("Move to trash", "移入回收站"))
    expect(gui.outcome.get_by_role("button", name=localize("Undo", "撤销"))).to_be_visible()

    gui.select_view(localize("Trash", "回收站"))
    expect(gui.get_row(localize("2 agents in one run", "同一次操作：2 个智能体"))).to_be_visible()
    expect(gui.get_row(first)).to_contain_text(f"Pruned {locale} A")
    click_buttons(gui.get_row(first), localize("Details", "详情"))
    expect(gui.get_row(first)).to_contain_text(localize("Last answer", "最后的回答"))
    click_buttons(gui.get_row(first), localize("Restore", "恢复"))
    expect(gui.outcome).to_contain_text(re.compile(localize("Restored ", "已恢复") + f".*{first}"))
    click_buttons(gui.get_row(second), localize("Delete…", "删除…"))
    expect(gui.effects).to_contain_text([second])
    click_buttons(gui.question, localize("Delete permanently", "永久删除"))
    expect(gui.outcome).to_contain_text(localize("Deleted 1 trash entry", "已永久删除 1 个回收站条目"))
    expect(gui.get_row(second)).to_have_count(0)
    expect(page.locator("footer")).to_contain_text(localize("Trash:", "回收站："))


def test_storage_shows_usage_and_clean_deletes_the_listed_files(shared_host, open_tab, locale):
    shared_host.factory.add(f"Largest {locale}", events=2000)
    resized = shared_host.root / "cache" / "attachments" / "request-images" / f"{locale}.png"
    resized.parent.mkdir(parents=True, exist_ok=True)
    resized.write_bytes(bytes(300_000))
    gui = open_tab(locale)
    localize = gui.localize
    page = gui.open_page(localize("Storage", "存储空间"))
    assert_in_page_language(gui, page.get_by_role("figure").get_by_role("listitem").first)
    expect(gui.get_row(f"Largest {locale}")).to_be_visible()
    click_buttons(page, localize("Free up space…", "释放空间…"))
    assert_in_page_language(gui, gui.effects.first)
    assert resized.exists()
    click_buttons(gui.question, localize("Delete permanently", "永久删除"))
    expect(gui.outcome).to_contain_text(re.compile(localize(r"Freed \d+ KB", r"已释放 \d+ KB")))
    assert not resized.exists()

    gui.select_view(localize("Trash", "回收站"))
    with suspend_process(get_worker_process(shared_host.root)):
        gui.select_view(localize("Storage", "存储空间"))
        expect(page.get_by_role("figure")).to_contain_text(localize("Updating…", "正在更新…"))
    expect(page.get_by_role("figure")).to_have_attribute("aria-busy", "false")


def test_health_repairs_undoes_and_salvages_and_its_report_survives_reload(shared_host, open_tab, locale):
    padded, broken = (shared_host.factory.add(f"{name} {locale}", events=100) for name in ("Padded", "Broken"))
    original = padded.read_bytes()
    padded.write_bytes(original + bytes(4096))
    frames = split_frames(broken.read_bytes())
    frames[-3] = frames[-3][:-4] + bytes(4)  # its checksum
    broken.write_bytes(b"".join(frames))
    gui = open_tab(locale)
    localize = gui.localize
    page = gui.open_page(localize("Health", "健康检查"))
    click_buttons(page, localize("Check now", "开始检查"))
    row = gui.get_row(f"Padded {locale}")
    assert_in_page_language(gui, page.locator(".custodian-cause p").first)
    gui.page.reload()
    gui.open_page()

    click_buttons(row, localize("Repair", "修复"))
    expect(gui.outcome).to_contain_text(localize("Repaired 1 problem.", "已修复 1 个问题。"))
    expect(row).to_have_count(0)
    assert not padded.read_bytes().endswith(bytes(4096))
    click_buttons(gui.outcome, localize("Undo", "撤销"))
    expect(row).to_be_visible()
    assert padded.read_bytes() == original + bytes(4096)

    click_buttons(gui.get_row(f"Broken {locale}"), localize("Salvage…", "抢救…"))
    assert_in_page_language(gui, gui.effects.first)
    assert broken.read_bytes() == b"".join(frames)
    click_buttons(gui.question, localize("Salvage", "抢救"))
    expect(gui.get_row(f"Broken {locale}")).to_have_count(0)
    assert read_log_lines(broken)


def test_health_upgrades_old_logs(shared_host, open_tab, locale):
    log = any_format.Log(shared_host.root, f"old-{locale}", 3, cwd=str(shared_host.factory.project)).add_text_turn(
        "old"
    )
    log.save()
    old_bytes = log.path.read_bytes()
    gui = open_tab(locale)
    localize = gui.localize
    page = gui.open_page(localize("Health", "健康检查"))
    click_buttons(page, localize("Check now", "开始检查"))
    offer = page.get_by_text(localize("1 log is in an older format", "有 1 个日志是旧格式"))
    expect(offer).to_be_visible()

    click_buttons(page, localize("Upgrade", "升级"))

    expect(gui.outcome).to_contain_text(localize("Upgraded 1 log.", "已升级 1 个日志。"))
    expect(page.get_by_role("button", name=localize("Check again", "重新检查"))).to_be_visible()
    expect(offer).to_have_count(0)
    assert log.path.with_name("session.v4.jsonl.zstd").exists()
    assert log.path.read_bytes() == old_bytes


def test_search_finds_a_conversation_by_agent_name(shared_host, open_tab):
    shared_host.factory.add("With a reviewer", "审查 Parser")
    shared_host.factory.add("Without one", "builder")
    page = open_tab().open_page()

    page.get_by_role("textbox").fill("审查 parser ")

    expect(page.get_by_role("group")).to_have_text([re.compile("With a reviewer")])


def test_processes_view_shows_the_host_and_the_janitor_state(open_tab, locale):
    gui = open_tab(locale)
    page = gui.open_page(gui.localize("Processes", "进程"))
    expect(page.get_by_role("heading", name=gui.localize("Hosts", "DeepSeek Harness 进程"))).to_be_visible()
    assert_in_page_language(gui, page.get_by_role("tabpanel").locator(".custodian-notice"))


def test_sidebar_purges_an_archived_conversation(shared_host, open_tab):
    log = shared_host.factory.add("Put away")
    gui = open_tab()
    gui.register_title(log, "Put away")
    gui.call_host_api("workspace/archiveSession", sessionId=gui.session)
    click_buttons(gui.page, "View options")
    gui.page.get_by_role("menu").get_by_text("Archived only").click()
    delete_in_sidebar(gui, "Put away")
    click_buttons(gui.question, "Delete permanently instead…", "Delete permanently")
    toast = gui.page.get_by_role("alert").filter(has_text="which freed")
    expect(toast).to_be_visible()
    expect(toast.get_by_role("button")).to_have_count(0)
    assert list(shared_host.root.rglob(gui.session)) == []


def test_delete_question_lists_running_agents_of_the_open_conversation(shared_host, open_tab):
    gui = open_tab()
    gui.start_conversation(shared_host.factory.project, "At work", make_teammate_call("toiler", "HANG"))
    gui.panel_button.click()
    expect(gui.get_row("toiler")).to_contain_text("Running")
    gui.page.keyboard.press("Escape")
    delete_in_sidebar(gui, "At work")
    expect(gui.effects.filter(has_text="toiler")).to_contain_text("running")
    click_buttons(gui.question, "Move to trash")
    toast = gui.page.get_by_role("alert").filter(has_text="to the trash")
    expect(toast).to_be_visible()
    expect(gui.panel_button).to_have_count(0)
    click_buttons(toast, "Undo")
    gui.open_conversation("At work")
    expect(gui.panel_button).to_contain_text("1 · 0")


def test_page_is_operable_by_keyboard_in_a_narrow_viewport(shared_host, open_tab):
    log = shared_host.factory.add("Keyboard " + "and a rather long title " * 5)
    gui = open_tab(viewport={"width": 380, "height": 640})
    # With a workspace, the host opens a blank conversation soon after loading and takes the focus. Wait for that.
    gui.call_host_api("workspace/create", path=str(shared_host.factory.project))
    gui.page.reload()
    expect(gui.page.locator("[contenteditable=true][role=textbox]")).to_be_focused()
    keys, focused = gui.page.keyboard, gui.page.locator(":focus")

    def focus_by_tab(target, key="Tab"):
        expect(target).to_be_enabled()
        for _ in range(30):
            if target.and_(focused).count():
                break
            keys.press(key)
        expect(target).to_be_focused()
        expect(target).to_be_in_viewport(ratio=1)

    page_link = gui.page.get_by_role("button", name="Custodian", exact=True)
    if not page_link.count():  # later hosts hide the sidebar at this width
        focus_by_tab(gui.page.get_by_role("button", name="Open sidebar"))
        keys.press("Enter")
    focus_by_tab(page_link)
    keys.press("Enter")
    focus_by_tab(gui.custodian_page.get_by_role("textbox"))
    keys.type("keyboard")
    focus_by_tab(gui.custodian_page.get_by_role("button", name="Any age"))
    for key in ("Enter", "ArrowDown", "Enter"):
        keys.press(key)
    expect(focused).to_have_text("Idle for over 7 days")
    focus_by_tab(gui.custodian_page.get_by_role("group").get_by_role("checkbox"))
    keys.press("Space")
    focus_by_tab(gui.custodian_page.get_by_role("button", name="Delete…"), "Shift+Tab")
    keys.press("Enter")
    focus_by_tab(gui.question.get_by_role("button", name="Move to trash"))
    keys.press("Enter")
    focus_by_tab(gui.outcome.get_by_role("button", name="Undo"))
    assert not log.exists()
    keys.press("Enter")
    expect(gui.outcome).to_contain_text("Restored")
    assert gui.custodian_page.evaluate("(page) => page.scrollWidth <= page.clientWidth")


def test_page_stays_open_when_it_deletes_the_current_conversation(shared_host, open_tab):
    gui = open_tab()
    gui.start_conversation(shared_host.factory.project, "Behind the page")
    expect(gui.panel_button).to_be_visible()
    page = gui.open_page()
    page.get_by_role("textbox").fill("Behind the page")
    gui.get_row("Behind the page").get_by_role("checkbox").check()
    click_buttons(page, "Delete…")
    click_buttons(gui.question, "Move to trash")
    click_buttons(gui.outcome, "Undo")
    expect(gui.outcome).to_contain_text("Restored")
    expect(page.get_by_role("group")).to_have_text([re.compile("Behind the page")])


def test_trash_restores_a_selection_and_a_whole_run(shared_host, open_tab):
    logs = [shared_host.factory.add(f"Run {index}", f"nested {index}") for index in range(7)]
    Sandbox(shared_host.root).run_json("delete", *(log.parent.name for log in logs))
    gui = open_tab()
    page = gui.open_page("Trash")
    search, toolbar = page.get_by_role("textbox"), page.get_by_role("toolbar")
    run_row = gui.get_row("7 conversations in one run")
    entry_rows = [page.get_by_role("group").filter(has_text=f"With nested {index}") for index in range(7)]
    expect(run_row).to_be_visible()
    expect(entry_rows[0]).to_have_count(0)

    search.fill("nested 0")
    entry_rows[0].get_by_role("checkbox").check()
    search.clear()
    click_buttons(run_row, "Details")
    entry_rows[1].get_by_role("checkbox").check()
    click_buttons(toolbar, "Restore")
    run_row = gui.get_row("5 conversations in one run")
    expect(run_row).to_be_visible()
    assert [log.exists() for log in logs] == [True] * 2 + [False] * 5

    click_buttons(run_row, "Delete…")
    expect(gui.question).to_contain_text("Delete 5 items from the trash permanently?")
    expect(gui.question).to_contain_text("Run 6")
    click_buttons(gui.question, "Cancel")
    click_buttons(run_row, "Restore")
    expect(gui.outcome).to_contain_text("Restored 5 conversations")
    assert all(log.exists() for log in logs)


def test_delete_question_names_the_pin_and_queued_messages_and_a_purge_clears_the_draft(shared_host, open_tab):
    shared_host.factory.add("Not busy")
    gui = open_tab()
    gui.start_conversation(shared_host.factory.project, "Pinned and busy", "HANG")
    gui.send_prompt("A queued message")
    gui.call_host_api("workspace/pinSession", sessionId=gui.session)
    expect(gui.panel_button).to_be_visible()
    gui.page.locator("[contenteditable=true][role=textbox]").fill("An unsent secret")

    def is_draft_stored():
        return "An unsent secret" in gui.page.evaluate("JSON.stringify({ ...localStorage })")

    def assert_losses_are_listed():
        expect(gui.effects.filter(has_text=re.compile(r"\bpinned\b|[Uu]npin"))).to_have_count(1)
        expect(gui.effects.filter(has_text="message")).to_contain_text("the user")

    wait_until(is_draft_stored)
    page = gui.open_page()
    select_option(gui, "All conversations", "Running only")
    expect(gui.get_row("Pinned and busy")).to_be_visible()
    expect(page.get_by_role("group").filter(has_not_text="Running")).to_have_count(0)
    page.get_by_role("textbox").fill("Pinned and busy")
    page.get_by_label("Select all").check()
    click_buttons(page, "Delete…")
    assert_losses_are_listed()
    click_buttons(gui.question, "Cancel")

    gui.open_conversation("Pinned and busy")
    delete_in_sidebar(gui, "Pinned and busy")
    assert_losses_are_listed()
    click_buttons(gui.question, "Delete permanently instead…", "Delete permanently")
    expect(gui.page.get_by_role("alert").filter(has_text="which freed")).to_be_visible()
    expect(gui.panel_button).to_have_count(0)
    assert not is_draft_stored()
