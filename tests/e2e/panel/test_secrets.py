"""The content search with its redaction, and the download of a transcript."""

import pytest
from playwright.sync_api import expect

from support import any_format
from support.gui import click_buttons
from support.secrets import SECRET, add_secret_turn, has_fragment, read_text

pytestmark = [pytest.mark.host, pytest.mark.browser]


def test_content_search_leads_to_a_redaction(shared_host, open_tab):
    log = add_secret_turn(any_format.Log(shared_host.root, "secret"))
    log.save()
    gui = open_tab()
    urls = []
    gui.page.on("request", lambda request: urls.append(request.url))
    page = gui.open_page()
    page.get_by_title("What to search").click()
    gui.page.get_by_role("menu").get_by_text("Content", exact=True).click()
    page.get_by_role("textbox").fill(f" {SECRET} ")
    page.get_by_role("textbox").press("Enter")

    row = page.locator(".custodian-match").filter(has_text="tool arguments")
    expect(row).to_contain_text("about ********")
    click_buttons(row, "Delete conversation…")
    expect(gui.effects).to_have_count(1)
    click_buttons(gui.question, "Cancel")
    click_buttons(page, "Redact…")
    expect(gui.effects.first).to_contain_text("Replace")
    click_buttons(gui.question, "Redact permanently")

    expect(gui.outcome).to_contain_text("revoke it")
    expect(page).to_contain_text("Not found")
    assert not has_fragment(read_text(log.path))
    jobs = gui.context.request.get(f"{gui.base}api/agent-manager/jobs").text()
    storage = gui.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert not has_fragment(" ".join([jobs, storage, *urls]))


def test_expanded_row_downloads_its_transcript(shared_host, open_tab):
    any_format.Log(shared_host.root, "download", 0).add_tool_turn("download").save()
    gui = open_tab("zh-CN")
    gui.open_page()
    row = gui.get_row("about download")
    row.get_by_text("about download", exact=True).click()

    with gui.page.expect_download() as download:
        click_buttons(row, "下载")

    assert download.value.suggested_filename == "about download.md"
    transcript = download.value.path().read_text("utf-8")
    assert "> say-download\n" in transcript
    assert "### 工具结果\n\n```\nsay-download-result\n```" in transcript
