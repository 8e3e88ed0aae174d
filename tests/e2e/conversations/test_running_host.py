"""Deleting beside hosts that have no sidebar, and beside two at once."""

import pytest

from support import live, rig
from support.homes import LEAD
from support.live import wait_until
from support.small_homes import read_reminders, read_sidebar, write_reminders, write_sidebar

pytestmark = pytest.mark.slow


def test_busy_agents_at_any_depth_are_stopped_without_a_model_request(home, host_loader):
    live.prepare_profile(home.root, plugin=True, patch=rig.get_no_sidebar_patch())
    with home.start_host() as first, home.start_host() as second:
        for host in (first, second):
            host.wait_for_worker()
        first.start("session-other").run_turn("hello")
        second.resume(LEAD).run_turn(
            live.make_subagent_call("upper", live.make_subagent_call("lower", "HANG")),
            live.make_teammate_call("busy", "HANG"),
        )
        wait_until(lambda: list(second.probe.residents().values()).count("running") == 2)
        wait_until(lambda: home.run_json("show", LEAD, "--target", "upper")["outcome"] == "completed")
        wait_until(lambda: home.run_json("show", LEAD)["outcome"] == "completed")
        write_sidebar(home, pinned=[LEAD], members=[LEAD])
        write_reminders(home, LEAD)
        before = read_sidebar(home), read_reminders(home)
        states = {row["id"]: (row["open"], row["running"]) for row in home.run_json("sessions")["sessions"]}
        assert states == {LEAD: (True, True), "session-other": (True, False)}

        requests = len(second.harness.model.requests)
        batch = home.run_json("delete", LEAD, "other")["batch"]
        assert (first.probe.residents(), second.probe.residents()) == ({}, {})
        assert len(second.harness.model.requests) == requests
        assert (home.list_session_ids(), read_reminders(home)) == ([], {})
        assert not any(home.get_cache_path().parent.iterdir())

        write_sidebar(home)
        home.run_json("restore", batch)
        assert (read_sidebar(home), read_reminders(home)) == before
        assert first.resume(LEAD).list_teammate_names() == ["mate", "peer", "busy"]
    host_loader.load_all(home)


def test_conversation_open_in_a_host_without_the_plugin_is_not_deleted(home):
    with home.start_host() as host:
        host.resume(LEAD).run_turn("hello")
        sessions = home.list_session_ids()
        for flags in ([], ["--purge", "--yes"]):
            result = home.run("delete", LEAD, *flags, "--json")
            assert (result.status, "session-open" in result.err) == (1, True)
        assert home.list_session_ids() == sessions
        assert host.list_teammate_names() == ["mate", "peer"]
