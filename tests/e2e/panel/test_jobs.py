"""Long-running jobs on the page, in a home with many conversations."""

import re

import pytest
from playwright.sync_api import expect

from support import rig, synthetic
from support.gui import Gui, click_buttons, get_worker_process, suspend_process
from support.live import wait_until

pytestmark = [pytest.mark.host, pytest.mark.browser]

# Enough that deleting them takes far longer than a reload and a click.
CONVERSATION_COUNT = 1000
CANCELLED_RUN_SIZE = 200


def test_bulk_deletion_shows_progress_survives_reload_and_can_be_cancelled_and_undone(browser, root):
    home = synthetic.Home(root, str(root), seed=0, result_lines=1)
    directories = [synthetic.Log(home).grow(3).save().parent for _ in range(CONVERSATION_COUNT)]

    def count_conversation_directories():
        return sum(directory.exists() for directory in directories)  # the host may add a blank conversation

    with rig.run_web_host(root) as url:
        gui = Gui(browser, url)
        page = gui.open_page()
        expect(page.get_by_role("toolbar")).to_contain_text("1,000 conversations")
        assert page.get_by_role("group").count() < 30
        page.get_by_label("Select all").check()
        click_buttons(page, "Delete…")
        expect(gui.question).to_contain_text("1,000 conversations ·")
        assert gui.effects.count() < 30
        click_buttons(gui.question, "Move to trash")
        wait_until(lambda: count_conversation_directories() < CONVERSATION_COUNT)

        gui.page.reload()
        gui.open_page()
        expect(gui.outcome.get_by_role("progressbar")).to_be_visible()
        click_buttons(gui.outcome, "Cancel")
        expect(gui.outcome).to_contain_text(re.compile(r"Moved .* to the trash.*\s+Cancelled"))
        assert 0 < count_conversation_directories() < CONVERSATION_COUNT
        click_buttons(gui.outcome, "Undo")
        expect(gui.outcome).to_contain_text("Restored")
        assert count_conversation_directories() == CONVERSATION_COUNT
        gui.context.close()


def test_cancelled_bulk_deletion_is_restored_from_the_trash_view_after_a_restart(browser, root):
    home = synthetic.Home(root, str(root), seed=0, result_lines=1)
    directories = [synthetic.Log(home).grow(3).save().parent for _ in range(CANCELLED_RUN_SIZE)]

    def count_deleted_conversations():
        return sum(not directory.exists() for directory in directories)

    with rig.run_web_host(root) as url:
        gui = Gui(browser, url)
        page, worker = gui.open_page(), get_worker_process(root)
        expect(page.get_by_role("toolbar")).to_contain_text(f"{CANCELLED_RUN_SIZE} conversations")
        page.get_by_label("Select all").check()
        click_buttons(page, "Delete…")
        click_buttons(gui.question, "Move to trash")
        expect(gui.outcome.get_by_role("button", name="Cancel")).to_be_visible()
        wait_until(lambda: count_deleted_conversations() > 1)
        # The run must not finish before the click.
        with suspend_process(worker), gui.page.expect_request("**/cancel-job*"):
            click_buttons(gui.outcome, "Cancel")
        expect(gui.outcome).to_contain_text("Cancelled")
        gui.context.close()
    deleted_count = count_deleted_conversations()
    assert 1 < deleted_count < CANCELLED_RUN_SIZE

    with rig.run_web_host(root) as url:
        gui = Gui(browser, url)
        gui.open_page("Trash")
        click_buttons(gui.page.get_by_role("group", name=re.compile(r"^\d+ conversations in one run$")), "Restore")
        expect(gui.custodian_page).to_contain_text("The trash is empty")
        assert count_deleted_conversations() == 0
        gui.context.close()
