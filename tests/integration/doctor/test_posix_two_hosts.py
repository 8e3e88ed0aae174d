"""Two real hosts that write to one log. On Windows the lease is no file, so this cannot happen there."""

import pytest

from support.any_format import find_markers

pytestmark = pytest.mark.slow


def test_log_written_by_two_real_hosts_is_repaired(solo_home):
    """The second host gets past the lease because the lock file was deleted, as clean-up tools do."""
    with solo_home.start_host() as first, solo_home.start_host() as second:
        first.start("session-shared").run_turn("say-one")
        first.probe.memory("session-shared")
        (solo_home.get_directory("session-shared") / "session.lock").unlink()
        second.resume("session-shared").run_turn("say-second")
        first.run_turn("say-first")
        second.run_turn("say-second-again")
    with solo_home.start_host() as host:
        with pytest.raises(Exception, match="corrupt"):
            host.resume("session-shared")

        solo_home.run_json("doctor", "--fix", "--yes")

        host.resume("session-shared").run_turn("carry on")
        received_markers = find_markers(host.harness.model.requests[-1])
    assert received_markers == {"say-one", "say-first", "say-second", "say-second-again"}
