import shutil
import sys

import pytest

from dsh_custodian.cli.router import Router
from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations.upgrade import UpgradeRequest, upgrade_logs
from support import any_format, homes, live

collect_ignore_glob = ["test_posix*"] if sys.platform == "win32" else []


class RepairHost:
    """One running host with the plugin, shared by many tests. Each brings a conversation with a name of its own."""

    def __init__(self, home, host):
        self.home, self.host = home, host

    def import_sessions(self, other):
        """Copy the sessions of `other` into this home, replacing existing copies."""
        for directory in other.root.glob("sessions/*/*"):
            location = self.home.root / directory.relative_to(other.root)
            shutil.rmtree(location, ignore_errors=True)
            shutil.copytree(directory, location)

    def assert_load_fails(self, session):
        with pytest.raises(live.HostError):
            self.host.probe.load(session)

    def resume_and_collect_markers(self, session):
        """Return every `say-<word>` that reaches the model in one more turn."""
        if not list(self.home.get_directory(session).glob("session.v4.*")):
            # This build of the host cannot upgrade a log itself.
            Router(locate_home(str(self.home.root)), print).run(upgrade_logs, UpgradeRequest(session=session))
        requests = self.host.harness.model.requests
        requests.clear()
        self.host.resume(session).run_turn("carry on")
        return any_format.find_markers([request["messages"] for request in requests if request.get("tools")])


@pytest.fixture(scope="package")
def repair_host(tmp_path_factory, work_directory):
    home = homes.Sandbox(tmp_path_factory.mktemp("clinic"), work_directory)
    live.prepare_profile(home.root, plugin=True)
    with home.start_host() as host:
        host.wait_for_worker()
        yield RepairHost(home, host)


@pytest.fixture
def conversation(empty_home, work_directory, request):
    """Provide a function that returns a valid, unsaved conversation in a home with no host."""

    def make(version=4, home=empty_home):
        name = "".join(letter if letter.isalnum() else "-" for letter in request.node.name)
        return any_format.make_conversation(home.root, name.removeprefix("test-")[-80:], version, work_directory)

    return make
