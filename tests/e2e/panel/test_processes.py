import pytest
from playwright.sync_api import expect

from support import wine
from support.gui import click_buttons
from support.live import has_ended
from support.processes import WINDOWS, build_detach_code, build_shell_call

pytestmark = [pytest.mark.host, pytest.mark.browser]


def test_leftover_process_shows_its_origin_and_closes_after_confirmation(start_gui, root, daemons):
    shell = wine.create_fake_shell(daemons.directory) if WINDOWS else ""
    (root / "cordis.patch.yml").write_text(f"- id: sandbox-policy\n  config: {{mode: danger-full-access}}\n{shell}")
    gui = start_gui(build_shell_call(build_detach_code(daemons.build_command("web", "server", "ignore-sigterm"))))
    server = daemons["web"]

    gui.panel_button.click()
    gui.panel.get_by_role("tab", name="Processes").click()
    expect(gui.panel.get_by_role("heading", name="Hosts")).to_be_visible()
    row = gui.panel.get_by_role("group").filter(has_text=f"PID {server.pid}")
    port_text = f"(port {daemons.wait_for_file('web.port')})"
    expect(row.locator(".custodian-name")).to_contain_text(port_text)
    expect(row).to_contain_text("From Under test")
    expect(gui.panel.get_by_role("group").get_by_role("button")).to_have_count(1)
    row.get_by_role("button", name="Close").dblclick()
    expect(gui.question.get_by_role("heading")).to_contain_text(port_text)
    expect(gui.effects).to_contain_text([str(server.pid)])
    expect(gui.question.get_by_role("button", name="End it and its children")).to_be_enabled()
    assert not has_ended(server)
    click_buttons(gui.question, "End it and its children")
    expect(gui.panel).to_contain_text(f"(pid {server.pid}) by force, freeing")
    expect(row).to_have_count(0)
    assert has_ended(server)
