"""Drive the real `dsh web` in Chromium."""

import json
import os
import re
import shutil
import time
import uuid
from contextlib import contextmanager, suppress

import psutil
from playwright.sync_api import expect, sync_playwright

from dsh_custodian.home.roots import locate_home
from dsh_custodian.installer.install import install_plugin
from dsh_custodian.state import hosts
from support import rig, synthetic
from support.live import wait_until

TIMEOUT_MS = 30_000


@contextmanager
def launch_chromium():
    """Yield the browser named by $CHROMIUM, else the one on PATH, else Playwright's own."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        yield browser
        browser.close()


def make_web_home(root):
    """Create a web profile in `root` and install the plugin in it."""
    rig.make_web_profile(root)
    assert install_plugin(locate_home(str(root)), ["web"])["failed"] == []


class Gui:
    """A signed-in page of the web GUI, in its own browser context."""

    def __init__(self, browser, url, **options):
        self.context = browser.new_context(**{"locale": "en-US", "viewport": {"width": 1280, "height": 800}} | options)
        self.context.set_default_timeout(TIMEOUT_MS)
        self.page = self.context.new_page()
        self.page.goto(url)
        self.chinese = options.get("locale", "").startswith("zh")
        self.base = url.partition("?")[0]
        self.panel_button = self.page.locator(".custodian-trigger")
        self.panel = self.page.locator(".custodian-panel")
        self.custodian_page = self.page.locator(".custodian-page")
        self.question = self.page.locator(".custodian-consent")
        self.effects = self.question.get_by_role("listitem")
        self.outcome = self.page.locator(".custodian-activity")

    def localize(self, english, chinese):
        return chinese if self.chinese else english

    def call_host_api(self, method, **request):
        """Call `method` of the host's API, as its GUI does, and return the result's value."""
        return self._call_with_arguments(method, {"request": request})

    def _call_with_arguments(self, method, arguments):
        message = {"type": "client-request", "rpcId": str(uuid.uuid4()), "method": method}
        message["payload"] = {"args": arguments}
        result = self.context.request.post(f"{self.base}api/{method}", data=message).json()["result"]
        assert result["ok"], result
        return result.get("value")

    def start_conversation(self, workspace, title, *instructions):
        """Start a conversation with `instructions` for the scripted model, and open it."""
        workspace.mkdir(exist_ok=True)
        workspace_id = self.call_host_api("workspace/create", path=str(workspace))["workspace"]["workspaceId"]
        self.session = self.call_host_api("session/create", workspaceId=workspace_id)["sessionId"]
        self.call_host_api("session/rename", sessionId=self.session, title=title)
        self.send_prompt(*instructions or ["hello"])
        self.open_conversation(title)

    def send_prompt(self, *instructions):
        """Send `instructions`. A child started in Team mode is a teammate, so the mode is off while subagents start."""
        child_count = sum(instruction.startswith("CALL subagent") for instruction in instructions)
        if not (rig.has_team_mode() and any(map(rig.starts_unnamed_child, instructions))):
            self._post_prompt(instructions)
            return
        expected_count = self._count_children() + child_count
        self._set_team_mode(False)
        self._post_prompt(instructions)
        wait_until(lambda: self._count_children() >= expected_count)
        self._set_team_mode(True)

    def _set_team_mode(self, enabled):
        self._call_with_arguments("agentTeams/setEnabled", {"agentId": self.session, "enabled": enabled})

    def _count_children(self):
        listing = self.context.request.get(
            f"{self.base}api/agent-manager/list", params={"session": self.session}
        ).json()
        return sum(agent["depth"] == 1 for agent in listing.get("teammates", []) + listing.get("subagents", []))

    def _post_prompt(self, instructions):
        content = [{"type": "text", "text": "\n".join(instructions)}]
        self.call_host_api(
            "session/prompt", requestId=str(uuid.uuid4()), sessionId=self.session, mode="queue", content=content
        )

    def send_prompt_to_child(self, child, instruction):
        address = {"childSessionId": child}
        if not rig.has_team_mode():
            address |= {"parentSessionId": self.session, "mode": "continuable"}
        content = [{"type": "text", "text": instruction}]
        self.call_host_api(
            "subagents/prompt", requestId=str(uuid.uuid4()), delivery="queue", content=content, **address
        )

    def register_title(self, log, title):
        """Set the title of the conversation in `log`. A running host has none for a log that it did not write."""
        self.session = log.parent.name
        self.call_host_api("session/rename", sessionId=self.session, title=title)

    def open_conversation(self, title):
        self.find_sidebar_item(title).click()

    def find_sidebar_item(self, title):
        """Return the sidebar item with `title`, expanding workspaces, whose initial state depends on timing."""
        item = self.page.get_by_role("treeitem").filter(has_text=title).last
        collapsed_groups = self.page.get_by_role("treeitem", expanded=False)

        def expand_groups():
            collapsed_groups.evaluate_all("(groups) => groups.forEach((group) => group.click())")
            self.page.wait_for_timeout(100)
            return item.is_visible()

        wait_until(expand_groups)
        return item

    def expect_host_child_count(self, child_count):
        """Assert how many children the host's own GUI shows: in the header, or from 0.3.0 in the session panel."""
        if rig.is_host_at_least(0, 3, 0):
            expect(self._open_host_child_list().get_by_role("listitem")).to_have_count(child_count)
            self.page.locator("[data-session-panel-toggle]").click()
        else:
            expect(self.page.get_by_role("button", name=f"{child_count} subagent")).to_be_visible()

    def open_child(self, label):
        """Open the page of the child with `label` through the host's own GUI."""
        if rig.is_host_at_least(0, 3, 0):
            self._open_host_child_list().get_by_role("button").filter(has_text=label).click()
        else:
            self.page.get_by_role("button", name=re.compile(r"^\d+ subagent")).click()
            self.page.get_by_role("treeitem").filter(has_text=label).last.click()

    def _open_host_child_list(self):
        self.page.locator("[data-session-panel-toggle]").click()
        return self.page.locator("[data-session-panel-section=subagents]")

    def open_page(self, view=None):
        """Open the Custodian page and, if given, its `view`."""
        self.page.get_by_role("button", name=self.localize("Custodian", "代理管家"), exact=True).first.click()
        if view:
            self.select_view(view)
        return self.custodian_page

    def select_view(self, name):
        self.page.locator(".custodian").get_by_role("tab", name=name, exact=True).click()

    def open_settings(self):
        click_buttons(self.page, self.localize("Plugins", "插件"))
        # The sidebar has an entry of the same name, which comes first.
        self.page.get_by_text(self.localize("Custodian", "代理管家"), exact=True).nth(1).click()
        return self.page.locator("[data-plugin-config]")

    def get_row(self, name):
        return self.page.locator(".custodian").get_by_role("group", name=name, exact=True)

    def move_to_trash(self, scope):
        click_buttons(scope, self.localize("Remove", "移除"))
        click_buttons(self.question, self.localize("Move to trash", "移入回收站"))


class ConversationFactory:
    """Writes finished conversations into a home. A page that is opened afterwards lists them."""

    def __init__(self, root):
        self.project = root / "user" / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        self.home = synthetic.Home(root, str(self.project), seed=0, result_lines=20)

    def add(self, title, *subagents, events=20, idle_days=100):
        """Write a conversation with a subagent for each label in `subagents`, and return the path of its log."""
        timestamp = time.time() - idle_days * 86_400
        self.home.time = int(timestamp * 1000) - 600_000
        existing_logs = set(self.home.project.glob("*/*.zstd"))
        conversation = synthetic.Log(self.home).grow(events)
        for label in subagents:
            conversation.spawn(label)
        log = conversation.save()
        for written in set(self.home.project.glob("*/*.zstd")) - existing_logs:
            os.utime(written, (timestamp, timestamp))
        record = self.home.cache / f"{conversation.id}.json"
        document = json.loads(record.read_text())
        document["record"]["rows"]["title"]["val"] = title
        record.write_text(json.dumps(document))
        return log


def get_host_process(root):
    (worker,) = wait_until(lambda: hosts.list_workers(locate_home(str(root))))
    return psutil.Process(worker.host_pid)


def get_worker_process(root):
    (worker,) = wait_until(lambda: hosts.list_workers(locate_home(str(root))))
    return psutil.Process(worker.pid)


@contextmanager
def suspend_process(process):
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def count_agent_directories(root):
    """Count the agents' session directories. Conversations are excluded because the GUI may create a blank one."""
    return sum(not directory.name.startswith("session-") for directory in root.glob("sessions/*/*"))


def click_buttons(scope, *names):
    for name in names:
        scope.get_by_role("button", name=name, exact=True).click()
