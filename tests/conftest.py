import tempfile

import pytest
from hypothesis import HealthCheck, settings

from support import homes, live, rig
from support.processes import Daemons

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "no-home"))
    monkeypatch.delenv("DSH_SHELL", raising=False)
    monkeypatch.setenv("LANGUAGE", "en")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the further variants of the slow tests")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "work_directory" in item.fixturenames:
            item.add_marker(pytest.mark.host)
    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)


def is_selected(item):
    return applies_to_host(item) and (item.config.getoption("exhaustive") or not item.get_closest_marker("exhaustive"))


def applies_to_host(item):
    """Return False for a test of something that the host under test does not have."""
    first, end = item.get_closest_marker("host_from"), item.get_closest_marker("host_before")
    return (not first or rig.is_host_at_least(*first.args)) and not (end and rig.is_host_at_least(*end.args))


def pytest_sessionfinish(session):
    """Fail the run if any test was skipped."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def work_directory(tmp_path_factory):
    """The project directory of every conversation that the real host has."""
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="session")
def team_template(tmp_path_factory, work_directory):
    return homes.build_home(tmp_path_factory.mktemp("team"), work_directory, teams=True)


@pytest.fixture(scope="session")
def solo_template(tmp_path_factory, work_directory):
    return homes.build_home(tmp_path_factory.mktemp("solo"), work_directory, teams=False)


@pytest.fixture
def home(team_template, tmp_path):
    """A closed home that the real host wrote, with Agent Teams."""
    return team_template.copy(tmp_path / "家 home")


@pytest.fixture
def solo_home(solo_template, tmp_path):
    """The same without Agent Teams, where the model can message subagents by id."""
    return solo_template.copy(tmp_path / "solo")


@pytest.fixture
def empty_home(tmp_path, work_directory):
    """An empty home."""
    return homes.Sandbox(tmp_path / "fresh", work_directory)


@pytest.fixture
def isolated_temp_directory(tmp_path, monkeypatch):
    """A directory for temporary files that no other test shares. The host's spill directories lie there."""
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))


@pytest.fixture
def daemons(tmp_path):
    daemons = Daemons(tmp_path)
    yield daemons
    daemons.script.unlink()


@pytest.fixture(scope="session")
def host_loader(tmp_path_factory, work_directory):
    root = tmp_path_factory.mktemp("host-loader")
    live.prepare_profile(root)
    with live.run_host(root, work_directory) as host:
        yield live.HostLoader(host)
