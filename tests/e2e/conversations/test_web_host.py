"""Deleting beside the web host, seen from its own pages."""

import json

import pytest
from playwright.sync_api import expect

from dsh_custodian.home.roots import locate_home
from dsh_custodian.state import hosts
from support import live, rig
from support.gui import TIMEOUT_MS, Gui
from support.live import wait_until
from support.small_homes import read_reminders, read_sidebar
from support.web_api import WebApi

pytestmark = [pytest.mark.host, pytest.mark.slow]

# Takes the labels off the host's effects, as a later host might, so that no open conversation can be closed.
UNLABEL = """
export function apply(ctx) {
  ctx.on('agent/created', () => {
    for (const plugin of ctx.registry.values())
      for (const fiber of plugin.fibers)
        for (const disposer of fiber._disposables) {
          const effect = disposer[Symbol.for('cordis.effect')]
          if (effect?.label?.startsWith('agentLoop.lifecycle')) effect.label = 'renamed'
        }
  })
}
"""


@pytest.fixture
def web(web_template, tmp_path):
    return web_template.copy(tmp_path / "home")


def find_row(home, session):
    return next((row for row in home.run_json("sessions")["sessions"] if row["id"] == session), {})


def wait_for_worker(home):
    wait_until(lambda: hosts.list_workers(locate_home(str(home.root))))


def find_in_sidebar(gui, title):
    return gui.page.get_by_role("treeitem").filter(has_text=title)


def send_prompt(gui, text):
    gui.page.locator("[contenteditable=true][role=textbox]").click()
    gui.page.keyboard.insert_text(text)
    gui.page.keyboard.press("Enter")


def create_reminder(seconds):
    return rig.format_tool_call("schedule_create", prompt="water the plants", title="Plants", after_seconds=seconds)


def list_answers(home, session):
    shown = home.run_json("show", session)
    return shown["turns"] if shown["outcome"] == "completed" else 0


@pytest.mark.browser
def test_open_conversation_with_a_running_teammate_is_deleted_restored_and_continued(web, browser):
    with rig.run_web_host(web.root) as url:
        gui = Gui(browser, url)
        gui.start_conversation(
            web.root / "user" / "project", "Under test", live.make_teammate_call("mate", "HANG"), create_reminder(3600)
        )
        session = gui.session
        wait_for_worker(web)
        wait_until(lambda: find_row(web, session).get("children") and list_answers(web, session))
        wait_until(lambda: web.run_json("show", session, "--target", "mate")["outcome"] == "running")
        gui.call_host_api("workspace/pinSession", sessionId=session)
        gui.send_prompt("Wait for it", rig.format_tool_call("wait_agent", timeout_ms=600_000))
        wait_until(lambda: web.run_json("show", session)["outcome"] == "running")
        other_tab = Gui(browser, url)
        other_tab.open_conversation("Under test")
        expect(other_tab.page.get_by_text("Wait for it").first).to_be_visible(timeout=TIMEOUT_MS)
        reminded = read_reminders(web)
        assert len(reminded) == 1

        gui.call_host_api("workspace/unpinSession", sessionId=session)
        excluded = web.run_json("delete", "--older-than", "0", "--dry-run")["spared"]
        assert (session, "running") in [(one["id"], one["reason"]) for one in excluded]
        gui.call_host_api("workspace/pinSession", sessionId=session)
        plan = web.run_json("delete", session, "--dry-run")
        assert any("mate" in effect["text"] for effect in plan["effects"])
        # A trash that cannot be written to is found out before anything is stopped.
        web.trash.touch()
        assert web.run("delete", session).status == 1
        web.trash.unlink()
        assert web.run_json("show", session, "--target", "mate")["outcome"] == "running"
        assert (read_sidebar(web)[:2], read_reminders(web)) == (([], [session]), reminded)

        gui.call_host_api("session/rename", sessionId=session, title="Under test again")
        result = web.run_json("delete", session)
        assert result["deleted"][0]["title"] == "Under test again"
        assert session not in web.list_session_ids()
        assert session not in json.dumps([read_sidebar(web), read_reminders(web)])
        for tab in (gui, other_tab):
            expect(find_in_sidebar(tab, "Under test")).to_have_count(0, timeout=TIMEOUT_MS)
            expect(tab.page.get_by_text("Wait for it")).to_have_count(0, timeout=TIMEOUT_MS)

        web.run_json("restore", result["batch"])
        archived, pinned, (members,) = read_sidebar(web)
        assert (archived, pinned, session in members, read_reminders(web)) == ([], [session], True, reminded)
        for tab in (gui, other_tab):
            tab.open_conversation("Under test")
        turns = web.run_json("show", session)["turns"]
        send_prompt(gui, rig.format_tool_call("send_message", target="mate", message="carry on"))
        wait_until(lambda: list_answers(web, session) > turns)
        wait_until(lambda: web.run_json("show", session, "--target", "mate")["turns"] == 2)

        # Once more, and archived. It stays in the trash while the host restarts, and so forgets it.
        gui.call_host_api("workspace/archiveSession", sessionId=session, stopActivity=True)
        batch = wait_until(
            lambda: web.run_json("delete", "--archived", "--yes")["batch"]
        )  # it is spared until it has stopped
        for tab in (gui, other_tab):
            tab.context.close()

    with rig.run_web_host(web.root):
        wait_for_worker(web)
        web.run_json("restore", batch)
        archived, pinned, (members,) = read_sidebar(web)
        assert (archived, pinned, session in members) == ([session], [], True)


def test_deletion_is_deferred_to_the_next_start_if_the_host_cannot_close_the_conversation(web):
    profile = web.root / "profiles" / "web"
    (profile / "unlabel.mjs").write_text(UNLABEL)
    with (profile / "cordis.patch.yml").open("a") as patch:
        patch.write("- insert:\n    - {id: unlabel, name: ./unlabel.mjs}\n")

    with rig.run_web_host(web.root) as url:
        api = WebApi(url)
        wait_for_worker(web)
        sessions = [
            api.start(web.root / "user" / "project", title, create_reminder(3600)) for title in ("Deleted", "Kept")
        ]
        target, excluded = sessions
        wait_until(
            lambda: all(session in web.list_session_ids() and list_answers(web, session) for session in sessions)
        )
        for session in sessions:
            api.call("workspace/pinSession", sessionId=session)
        reminded = read_reminders(web)

        result = web.run_json("delete", *sessions)
        assert (result["deleted"], [one["id"] for one in result["deferred"]]) == ([], sessions)
        assert "next start" in result["kept"][0]
        assert read_sidebar(web)[0] == sessions
        api.call("workspace/unarchiveSession", sessionId=excluded)

    with rig.run_web_host(web.root):
        wait_for_worker(web)
        wait_until(lambda: not any((web.root / "agent-manager" / "deferred").iterdir()))
        assert (target in web.list_session_ids(), excluded in web.list_session_ids()) == (False, True)
        assert [reminder.get("target", reminder)["sessionId"] for reminder in read_reminders(web).values()] == [
            excluded
        ]
        assert read_sidebar(web)[1] == [excluded]

    web.run_json("restore", "--session", "Deleted")
    assert (read_sidebar(web)[0], set(read_sidebar(web)[1]), read_reminders(web)) == ([], set(sessions), reminded)

    # Deleted while the host is closed, and emptied while it runs.
    batch = web.run_json("delete", target)["batch"]
    with rig.run_web_host(web.root):
        wait_for_worker(web)
        web.run_json("trash", "--empty", batch, "--yes")
        assert target not in json.dumps([read_sidebar(web), read_reminders(web)])
