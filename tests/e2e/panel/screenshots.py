"""Captures the screenshots in docs/ from the real host. The one in Chinese needs a Chinese font."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from playwright.sync_api import expect

from support import rig
from support.gui import TIMEOUT_MS, ConversationFactory, Gui, click_buttons, launch_chromium, make_web_home
from support.live import make_subagent_call, make_teammate_call

DOCS = Path(__file__).parents[3] / "docs"
CONTEXT_OPTIONS = {"viewport": {"width": 1180, "height": 700}, "reduced_motion": "reduce"}
# Title, events, days since the last activity, subagents.
CONVERSATIONS = [
    ("Migrate the build to Vite", 3000, 2, ["Find unused loaders", "Port the tests"]),
    ("Why is the import slow?", 400, 5, []),
    ("Review the payment service", 6000, 12, ["Read the handlers", "Check the retries", "List the secrets"]),
    ("Translate the manual", 1500, 40, ["Chapter 1"]),
    ("Plan the database upgrade", 900, 95, []),
    ("Draft the release notes", 100, 200, []),
]


def replace_text(page, old_text, new_text):
    """Replace `old_text` with `new_text` in every text node of `page`."""
    page.evaluate(
        """([oldText, newText]) => {
            const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
            while (walker.nextNode()) walker.currentNode.data = walker.currentNode.data.replaceAll(oldText, newText);
        }""",
        [old_text, new_text],
    )


def capture_page(browser, url, archived):
    gui = Gui(browser, url, **CONTEXT_OPTIONS)
    gui.call_host_api("workspace/archiveSession", sessionId=archived)
    gui.open_page()
    gui.get_row("Review the payment service").get_by_role("checkbox").check()
    gui.page.screenshot(path=DOCS / "conversations.png", animations="disabled")
    click_buttons(gui.custodian_page, "Delete…")
    expect(gui.question.get_by_role("button", name="Move to trash")).to_be_enabled()
    gui.question.screenshot(path=DOCS / "question.png", animations="disabled")

    gui = Gui(browser, url, locale="zh-CN", color_scheme="dark", **CONTEXT_OPTIONS)
    expect(gui.open_page("存储空间").get_by_role("figure")).to_be_visible()
    gui.page.screenshot(path=DOCS / "storage.png", animations="disabled")


def capture_panel(browser, url, home, project):
    gui = Gui(browser, url, **CONTEXT_OPTIONS)
    agents = (
        make_teammate_call("reviewer", "HANG"),
        make_teammate_call("tester"),
        make_subagent_call("Search the literature", "Find three papers."),
    )
    gui.start_conversation(project, "Relax the slab", *agents)
    gui.panel_button.click()
    row = gui.get_row("Search the literature")
    expect(row).to_contain_text("Inactive")
    click_buttons(row, "Details")
    expect(row).to_contain_text("Last answer")
    # The temporary home has a random name. Show the default paths instead.
    replace_text(gui.page, str(project), "~/project")
    replace_text(gui.page, str(home), "~/.dsh")
    gui.panel.screenshot(path=DOCS / "panel.png", animations="disabled")


def main():
    expect.set_options(timeout=TIMEOUT_MS)
    with tempfile.TemporaryDirectory(prefix="demo-") as scratch:
        root = Path(scratch)
        make_web_home(root)
        factory = ConversationFactory(root)
        resized = root / "cache" / "attachments" / "request-images" / "figure.png"
        resized.parent.mkdir(parents=True)
        resized.write_bytes(bytes(2_000_000))
        for title, events, days, subagents in CONVERSATIONS:
            oldest = factory.add(title, *subagents, events=events, idle_days=days)
        with rig.run_web_host(root) as url, launch_chromium() as browser:
            capture_page(browser, url, archived=oldest.parent.name)
            capture_panel(browser, url, root, factory.project)


if __name__ == "__main__":
    main()
