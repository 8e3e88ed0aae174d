import json

import pytest
from playwright.sync_api import expect

from dsh_custodian import __version__
from support.gui import click_buttons, get_host_process, get_worker_process, suspend_process
from support.live import make_subagent_call, make_teammate_call

pytestmark = [pytest.mark.host, pytest.mark.browser]


@pytest.fixture
def package(root):
    return root / "profiles" / "web" / "node_modules" / "dsh-custodian"


def test_panel_announces_a_newer_installed_version(start_gui, package):
    gui = start_gui(make_subagent_call("one"))
    gui.panel_button.click()
    expect(gui.get_row("one")).to_be_visible()
    expect(gui.panel).not_to_contain_text("not loaded")
    manifest = package / "package.json"
    manifest.write_text(manifest.read_text().replace(f'"{__version__}"', '"9.0.0"'))
    expect(gui.panel).to_contain_text("v9.0.0 is installed but not loaded. Restart")
    expect(gui.panel).to_contain_text("quit from the tray")
    expect(gui.panel.locator("header")).to_contain_text(f"v{__version__}")


def test_panel_reports_a_missing_python_and_recovers(start_gui, package, monkeypatch):
    monkeypatch.setenv("PATH", str(package / "no programs"))
    record = package / "interpreter.json"
    original = record.read_bytes()
    record.write_text(json.dumps({"python": str(package / "gone")}))
    gui = start_gui(make_teammate_call("one"))
    gui.panel_button.click()
    expect(gui.panel.get_by_role("alert")).to_contain_text(str(package / "gone"))
    click_buttons(gui.panel, "Try again")
    record.write_bytes(original)
    expect(gui.get_row("one")).to_be_visible()
    expect(gui.panel.get_by_role("alert")).to_have_count(0)


def test_panel_reports_that_the_host_plugin_failed_to_load(start_gui, package):
    code = (package / "index.js").read_text(encoding="utf-8")
    opening = "function apply(ctx, config) {"
    assert opening in code
    (package / "index.js").write_text(code.replace(opening, f"{opening} throw Error()"), encoding="utf-8")
    gui = start_gui()
    gui.panel_button.click()
    expect(gui.panel.get_by_role("alert")).to_contain_text("The plugin is not loaded in the host")


def test_panel_reports_expired_login_and_lost_connection(start_gui):
    gui = start_gui()
    gui.panel_button.click()
    gui.context.clear_cookies()
    expect(gui.panel.get_by_role("alert")).to_contain_text("no longer signed in")
    gui.context.set_offline(True)
    expect(gui.panel.get_by_role("alert")).to_contain_text("did not answer")


def test_requests_time_out_on_a_suspended_host_or_worker(start_gui, root):
    gui = start_gui(make_subagent_call("one", "HANG"))
    gui.panel_button.click()
    expect(gui.get_row("one")).to_contain_text("Running")
    with suspend_process(get_host_process(root)):
        click_buttons(gui.get_row("one"), "Stop")
        expect(gui.outcome).to_contain_text("did not answer")
    alert = gui.panel.get_by_role("alert")
    expect(alert).to_have_count(0)

    with suspend_process(get_worker_process(root)):
        expect(alert).to_contain_text("stopped answering")
    # A backoff proportional to the slow failure would exceed TIMEOUT_MS.
    expect(alert).to_have_count(0)


@pytest.mark.parametrize(
    ("original", "missing_export"),
    [("@tanstack/react-virtual", "useVirtualizer"), ("SegmentedControl", "Gone")],
    ids=["a shared module is gone", "a primitive is gone"],
)
def test_missing_export_is_named_and_leaves_the_host_gui_working(start_gui, package, original, missing_export):
    code = (package / "client.js").read_text(encoding="utf-8")
    assert original in code
    (package / "client.js").write_text(code.replace(original, "Gone"), encoding="utf-8")
    gui = start_gui(make_subagent_call("one"))
    gui.expect_host_child_count(1)
    expect(gui.panel_button).to_have_count(0)
    gui.open_page()
    expect(gui.page.get_by_text(missing_export).first).to_be_visible()
    if original == "SegmentedControl":  # which the settings form does not use
        expect(gui.open_settings().get_by_label("Interval (seconds)")).to_be_visible()
