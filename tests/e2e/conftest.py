import pytest

from support.gui import launch_chromium, make_web_home
from support.homes import Sandbox


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def web_template(tmp_path_factory):
    """A closed home whose web profile has the plugin. Tests use copies of it."""
    root = tmp_path_factory.mktemp("web")
    make_web_home(root)
    return Sandbox(root)
