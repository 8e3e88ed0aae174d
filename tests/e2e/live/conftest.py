import pytest

from support import live
from support.homes import LEAD


@pytest.fixture
def plugin_home(home):
    """The team's home, with the plugin installed."""
    live.prepare_profile(home.root, plugin=True)
    return home


@pytest.fixture
def host(plugin_home):
    """A running host that has the team's conversation open."""
    with plugin_home.start_host() as running:
        running.wait_for_worker()
        yield running.resume(LEAD)
