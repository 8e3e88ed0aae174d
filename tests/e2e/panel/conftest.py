import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from support import rig
from support.gui import TIMEOUT_MS, ConversationFactory, Gui

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="session")
def home_template(web_template, tmp_path_factory):
    root = web_template.copy(tmp_path_factory.mktemp("template") / "home").root
    with (root / "profiles" / "web" / "cordis.patch.yml").open("a") as patch:
        patch.write("- id: subagent\n  config:\n    maxDepth: 3\n")
    return root


@pytest.fixture
def root(home_template, tmp_path):
    """A home whose web profile has the plugin. Modify it before `start_gui` starts the host."""
    return shutil.copytree(home_template, tmp_path / "home", symlinks=True)


@pytest.fixture
def start_gui(browser, root):
    """Return a function that starts a host and opens a conversation with `instructions` for the scripted model."""
    with ExitStack() as stack:

        def start(*instructions, rewrite_url=lambda url: url, **options):
            gui = Gui(browser, rewrite_url(stack.enter_context(rig.run_web_host(root))), **options)
            stack.callback(gui.context.close)
            gui.start_conversation(root / "user" / "project", "Under test", *instructions)
            return gui

        yield start


@pytest.fixture(scope="module")
def shared_host(home_template, tmp_path_factory):
    """One host for a whole module. Each test creates its own conversations, with unique titles."""
    root = shutil.copytree(home_template, tmp_path_factory.mktemp("shared") / "home", symlinks=True)
    factory = ConversationFactory(root)
    with rig.run_web_host(root) as url:
        yield SimpleNamespace(root=root, url=url, factory=factory)


@pytest.fixture
def open_tab(browser, shared_host):
    """Return a function that opens a page on the shared host."""
    with ExitStack() as stack:

        def create_gui(locale="en-US", **options):
            gui = Gui(browser, shared_host.url, locale=locale, **options)
            stack.callback(gui.context.close)
            return gui

        yield create_gui


@pytest.fixture(params=[pytest.param("en-US", marks=pytest.mark.exhaustive), "zh-CN"])
def locale(request):
    return request.param
