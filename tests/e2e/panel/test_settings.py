import re
import time

import pytest
from playwright.sync_api import expect

from dsh_custodian.home import patches
from dsh_custodian.home.roots import locate_home
from dsh_custodian.state import hosts
from support import rig
from support.gui import ConversationFactory, Gui, click_buttons
from support.homes import Sandbox
from support.live import wait_until
from support.profiles import add_bundle

pytestmark = [pytest.mark.host, pytest.mark.browser]

PRUNE = ("Remove finished subagents after (days)", "移除已完成的子智能体（天）")
EMPTY = ("Empty the trash after (days)", "清空回收站（天）")


def read_saved_config(root):
    rows = patches.read_patches(root / "profiles/web/cordis.patch.yml")
    return next((row["config"] for row in rows if row["id"] == "dsh-custodian"), {})


def test_form_saves_to_the_profile_and_rejects_out_of_range_values(start_gui, root):
    gui = start_gui()
    form = gui.open_settings()
    interval, save = form.get_by_label("Interval (seconds)"), form.get_by_role("button", name="Save", exact=True)
    expect(interval).to_have_value("180")
    expect(form.get_by_role("switch", name="Close lingering runners")).to_be_checked()

    for refused in ("29", "3601", "60.5", "soon"):
        interval.fill(refused)
        expect(form).to_contain_text("“Interval (seconds)” must be a whole number from 30 to 3600")
        expect(save).to_be_disabled()

    interval.fill("45")
    click_buttons(form, "Discard changes")
    expect(interval).to_have_value("180")

    interval.fill("６０")
    form.get_by_role("switch", name="Only observe").click()
    gui.open_page()
    expect(gui.page.get_by_role("alert")).to_contain_text("not saved")
    gui.open_settings()
    expect(form).to_contain_text("These changes are not saved yet.")
    click_buttons(form, "Save")
    expect(save).to_be_disabled()
    assert read_saved_config(root) == {"dryRun": True, "intervalSeconds": 60}


def test_invalid_setting_is_reported_by_label_and_can_be_corrected(start_gui, root):
    with (root / "profiles/web/cordis.patch.yml").open("a") as patch:
        patch.write("- id: dsh-custodian\n  config: {intervalSeconds: '60', pruneAfterDays: 9999}\n")
    form = start_gui().open_settings()
    warning = form.locator(".custodian-notice")
    expect(warning.filter(has_text="Interval (seconds)")).to_be_visible()
    expect(form.get_by_label("Interval (seconds)")).to_have_value('"60"')
    expect(form).to_contain_text("“Interval (seconds)” must be a whole number")

    form.get_by_label("Delete archived conversations after (days)").fill("30")
    expect(form.locator(".custodian-preview")).to_have_text(["", re.compile("^Nothing"), ""])
    expect(form.locator(".custodian-rule").first).to_contain_text("must be a whole number")

    form.get_by_label(PRUNE[0]).fill("0")
    form.get_by_label("Interval (seconds)").fill("60")
    click_buttons(form, "Save")
    expect(warning).to_have_count(0)


def test_take_over_notice_is_shown_until_dismissed(start_gui, root):
    add_bundle(root / "profiles" / "web", "cg-shell-janitor", row="janitor")
    gui = start_gui()
    notice = gui.open_page().locator(".custodian-notice").filter(has_text="cg-shell-janitor")
    click_buttons(notice, "Got it")
    gui.page.reload()
    expect(gui.open_page()).to_contain_text("tray icon")
    expect(notice).to_have_count(0)


def test_failed_save_reports_conflict_or_lost_connection(open_tab, shared_host):
    gui, other = open_tab(), open_tab()
    form, other_form = gui.open_settings(), other.open_settings()
    form.get_by_label("Interval (seconds)").fill("90")
    other_form.get_by_label("Minimum age (minutes)").fill("7")
    click_buttons(other_form, "Save")
    wait_until(lambda: read_saved_config(shared_host.root).get("idleMinutes") == 7)
    click_buttons(form, "Save")
    expect(form).to_contain_text("saved in another window")

    gui.context.set_offline(True)
    click_buttons(form, "Save")
    expect(form).to_contain_text("did not answer")
    gui.context.set_offline(False)
    expect(form.get_by_label("Interval (seconds)")).to_have_value("90")
    click_buttons(form, "Save")
    wait_until(lambda: read_saved_config(shared_host.root).get("intervalSeconds") == 90)
    assert read_saved_config(shared_host.root)["idleMinutes"] == 7


@pytest.mark.host_from(0, 3, 0)
def test_value_is_saved_in_the_patch_file_that_overrides_it(start_gui, root):
    patch_path = root / "cordis.patch.yml"
    patch_path.write_text("- id: dsh-custodian\n  config: {intervalSeconds: 45}\n")
    form = start_gui().open_settings()
    form.get_by_label("Interval (seconds)").fill("60")
    click_buttons(form, "Save")
    wait_until(lambda: "intervalSeconds: 60" in patch_path.read_text())


@pytest.mark.host_before(0, 3, 0)
def test_refused_save_reports_rejected_values(start_gui, root):
    (root / "cordis.patch.yml").write_text("- id: dsh-custodian\n  config: {intervalSeconds: 45}\n")
    form = start_gui().open_settings()
    form.get_by_label("Interval (seconds)").fill("60")
    click_buttons(form, "Save")
    expect(form).to_contain_text("did not accept these values")


def test_retention_rules_are_previewed_and_the_trash_rule_asks_for_consent_once(open_tab, shared_host, locale):
    shared_host.factory.add(f"Old {locale}", "old job", idle_days=3000)
    gui = open_tab(locale)
    localize = gui.localize
    form = gui.open_settings()
    prune, empty = form.get_by_label(localize(*PRUNE)), form.get_by_label(localize(*EMPTY))
    prune.fill("2000")
    expect(form.locator(".custodian-preview").first).to_contain_text(localize("subagent", "子智能体"))
    prune.fill("0")

    empty.fill("30")
    click_buttons(form, localize("Save", "保存"))
    click_buttons(gui.question, localize("Cancel", "取消"))
    assert not read_saved_config(shared_host.root).get("emptyTrashAfterDays")
    click_buttons(form, localize("Save", "保存"))
    click_buttons(gui.question, localize("Switch on and save", "启用并保存"))
    wait_until(lambda: read_saved_config(shared_host.root).get("emptyTrashAfterDays") == 30)
    for days in (60, 0):
        expect(form.get_by_role("button", name=localize("Save", "保存"), exact=True)).to_be_disabled()
        empty.fill(str(days))
        click_buttons(form, localize("Save", "保存"))
        wait_until(lambda days=days: read_saved_config(shared_host.root).get("emptyTrashAfterDays") == days)


def test_retention_run_appears_in_the_history_and_can_be_undone(browser, root):
    log = ConversationFactory(root).add("Old", "old job")
    with (root / "profiles/web/cordis.patch.yml").open("a") as patch:
        patch.write("- id: dsh-custodian\n  config: {pruneAfterDays: 30}\n")
    home, session = Sandbox(root), log.parent.name
    with rig.run_web_host(root) as url:
        english, chinese = Gui(browser, url), Gui(browser, url, locale="zh-CN")
        wait_until(lambda: not home.list_agents(session))
        expect(chinese.open_page("存储空间").locator(".custodian-prose")).to_contain_text("1 个")
        run = english.open_page("Storage").locator(".custodian-prose")
        expect(run).to_contain_text("1 ")
        click_buttons(run, "Undo")
        expect(run.get_by_role("button")).to_have_count(0)
        assert "old job" in home.list_agents(session)
        english.context.close()
        chinese.context.close()


def test_storage_shows_a_saved_rule_and_runs_it_on_request(browser, root):
    home, log = Sandbox(root), ConversationFactory(root).add("Old", "old job")
    with rig.run_web_host(root) as url:
        gui = Gui(browser, url)
        expect(gui.open_page("Storage")).to_contain_text("Automatic clean-up is off.")
        form = gui.open_settings()
        form.get_by_label(PRUNE[0]).fill("30")
        form.get_by_text("Show them").click()
        expect(form.get_by_role("listitem")).to_contain_text("Move subagent 'old job'")
        # The rule is saved after the first scheduled run, which would otherwise apply it.
        location = locate_home(str(root))
        wait_until(lambda: hosts.list_workers(location)[0].next_cleanup > (time.time() + 3600) * 1000)
        click_buttons(form, "Save")
        wait_until(lambda: "It runs next in 5 h" in home.run("status").out)

        page = gui.open_page("Storage")
        expect(page).to_contain_text("Automatic clean-up is on. It runs next in 5 h")
        expect(page).to_contain_text("Finished subagents go to the trash after 30 days.")
        click_buttons(page, "Run now…")
        expect(gui.effects).to_contain_text(["Move subagent 'old job'"])
        click_buttons(gui.question, "Run now")
        expect(gui.outcome).to_contain_text("moved 1 finished subagent to the trash")
        expect(page.locator(".custodian-prose")).to_contain_text("1 finished subagent")
        assert not home.list_agents(log.parent.name)
        click_buttons(gui.outcome, "Undo")
        wait_until(lambda: home.list_agents(log.parent.name))
        gui.context.close()
