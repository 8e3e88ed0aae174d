import shutil

import pytest

from support import any_format, live
from support.homes import Sandbox


class HostedSandbox(Sandbox):
    """A home on which a host with the plugin is running."""

    def __init__(self, root, work_directory, running):
        super().__init__(root, work_directory)
        self.running = running

    def clear_sessions(self):
        for directory in (self.root / "sessions", self.trash, self.backups):
            shutil.rmtree(directory, ignore_errors=True)
        (self.root / "sessions").mkdir()
        return self

    def load_children(self, session):
        return self.running.probe.load(session)["children"]

    def require_resumable(self, log):
        """Raise `HostError` unless the host loads `log`, and can resume it if it is in the current format."""
        self.running.probe.load(log.id)
        if log.version == 4:
            try:
                self.running.resume(log.id)
            except Exception as error:
                raise live.HostError(str(error)) from error

    def resume_and_collect_markers(self, session):
        """Return the markers that reach the model with the next prompt, whose turn must complete."""
        requests = self.running.harness.model.requests
        requests.clear()
        events = self.running.resume(session).lead.run("go on").events
        assert [event["data"]["reason"] for event in events if event["type"] == "turn/end"][-1] == {"kind": "completed"}
        return any_format.find_markers(next(request for request in requests if request.get("tools"))["messages"])


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory, work_directory):
    root = tmp_path_factory.mktemp("旧 formats")
    live.prepare_profile(root, plugin=True)
    with live.run_host(root, work_directory) as running:
        running.wait_for_worker()
        yield HostedSandbox(root, work_directory, running)


@pytest.fixture
def hosted_home(shared_host):
    """For tests that resume nothing, and so can start from an empty home."""
    return shared_host.clear_sessions()
