import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from dsh_custodian.home.roots import locate_home
from dsh_custodian.installer.install import install_plugin, uninstall_plugin
from dsh_custodian.state import hosts
from support.live import make_subagent_call, wait_until

pytestmark = [pytest.mark.host, pytest.mark.browser]


def test_routes_require_login_and_get_does_not_mutate(start_gui, browser):
    gui = start_gui(make_subagent_call("one"))
    gui.panel_button.click()
    expect(gui.get_row("one")).to_contain_text("Inactive")
    api, owner = f"{gui.base}api/agent-manager", gui.context.request
    request_body = {"session": gui.session, "targets": ["one"], "mode": "purge"}
    with browser.new_context() as anonymous_context:
        assert anonymous_context.request.get(f"{api}/list", params={"session": gui.session}).status == 401
        assert anonymous_context.request.post(f"{api}/remove", data=request_body).status == 401
    assert owner.post(f"{api}/remove", data=request_body, headers={"Origin": "http://elsewhere.test"}).status == 403
    assert not owner.get(f"{api}/remove", params=request_body | {"targets": "one"}).ok
    assert len(owner.get(f"{api}/list", params={"session": gui.session}).json()["subagents"]) == 1


class PrefixStrippingProxy(BaseRequestHandler):
    """A proxy that serves the host only under the path prefix /dsh/."""

    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            threading.Thread(target=self.forward_response, args=[upstream], daemon=True).start()
            while chunk := self.request.recv(1 << 16):
                method, _, rest = chunk.partition(b" /")
                if method in (b"GET", b"POST"):
                    chunk = method + b" /" + (rest[4:] if rest.startswith(b"dsh/") else b"outside-the-prefix/" + rest)
                upstream.sendall(chunk)

    def forward_response(self, upstream):
        with suppress(OSError):
            while chunk := upstream.recv(1 << 16):
                self.request.sendall(chunk)
            self.request.shutdown(socket.SHUT_RDWR)


def test_panel_works_behind_a_path_prefix(start_gui):
    with ThreadingTCPServer(("127.0.0.1", 0), PrefixStrippingProxy) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()

        def get_proxy_url(url):
            parts = urlsplit(url)
            proxy.upstream = (parts.hostname, parts.port)
            return f"http://127.0.0.1:{proxy.server_address[1]}/dsh/?{parts.query}"

        gui = start_gui(make_subagent_call("one"), rewrite_url=get_proxy_url)
        gui.panel_button.click()
        gui.move_to_trash(gui.get_row("one"))
        expect(gui.panel).to_contain_text("Removed subagent 'one'")
        assert urlsplit(gui.page.url).path.startswith("/dsh/")
        proxy.shutdown()


def test_uninstall_and_install_apply_without_host_restart(start_gui, root):
    home = locate_home(str(root))
    gui = start_gui(make_subagent_call("one"))
    expect(gui.panel_button).to_be_visible()
    wait_until(lambda: hosts.list_workers(home))
    assert uninstall_plugin(home)["profiles"][0]["restart"] == "no"
    expect(gui.panel_button).to_have_count(0)
    assert install_plugin(home)["profiles"][0]["restart"] == "no"
    gui.panel_button.click()
    expect(gui.get_row("one")).to_be_visible()
