"""Killing the host, or the worker, at each step of a live removal."""

from itertools import count

import psutil
import pytest

from support.faults import FaultInjector
from support.homes import LEAD, make_remove_arguments
from support.live import has_ended, wait_until

pytestmark = pytest.mark.slow


def assert_atomic_after_recovery(home, host_loader, before):
    """Assert that after the next writing command the removal of `peer` is complete or rolled back."""
    host_loader.load_all(home)
    home.run_json("trash", "--empty", "--older-than", "1d", "--yes")
    loaded = host_loader.load_all(home)
    removed = loaded[LEAD]["team"] == ["mate"]
    assert (home.ids["peer"] in loaded) != removed
    assert home.run_json("doctor")["findings"] == []
    if removed:
        home.run_json("restore", "--session", LEAD, "--target", "peer")
    assert {session: home.read_lines(session)[: len(lines)] for session, lines in before.items()} == before
    return removed


def test_removal_is_atomic_with_the_worker_killed_at_each_step(plugin_home, host_loader, tmp_path):
    injector, before, outcomes = FaultInjector(tmp_path / "injector"), plugin_home.read_all_lines(), []
    with plugin_home.start_host(env=injector.env) as host:
        host.resume(LEAD)
        for step in count(1):
            assert "Total" in host.call_tool("agent_list")  # which starts a worker if there is none
            injector.arm(step, "kill")
            answer = host.call_tool("agent_remove", target="peer")
            if not injector.disarm():
                break
            assert "worker of dsh-custodian is unavailable" in answer
            host.call_tool("agent_list")
            outcomes.append(assert_atomic_after_recovery(plugin_home, host_loader, before))
            assert host.list_teammate_names() == ["mate", "peer"]
            assert host.probe.memory(LEAD) == plugin_home.read_events()
    assert set(outcomes) == {False, True}
    print(f"{len(outcomes)} faults")


@pytest.mark.exhaustive
@pytest.mark.parametrize("third", range(3))
def test_removal_is_atomic_with_the_host_killed_at_each_step(plugin_home, host_loader, tmp_path, third):
    injector, before, outcomes = FaultInjector(tmp_path / "injector"), plugin_home.read_all_lines(), []
    for step in count(1 + third, 3):
        with plugin_home.start_host(env=injector.env) as host:
            worker = psutil.Process(host.wait_for_worker()["pid"])
            host.resume(LEAD)
            injector.arm(step, "kill host", host=host.pid)
            faulty = plugin_home.run(*make_remove_arguments("peer"))
            if not (is_injected := injector.disarm()):
                assert faulty.status == 0
        wait_until(lambda worker=worker: has_ended(worker))
        if not is_injected:
            break
        outcomes.append(assert_atomic_after_recovery(plugin_home, host_loader, before))
    assert set(outcomes) == {False, True}
    print(f"{len(outcomes)} faults")


@pytest.mark.parametrize(
    ("service", "method", "removed"),
    [
        # From host 0.3.0 the swap itself calls no service.
        pytest.param("sessionProjections", "checkpoint", False, marks=pytest.mark.host_before(0, 3, 0)),
        pytest.param("sessionProjections", "hydrate", True, marks=pytest.mark.host_before(0, 3, 0)),
        ("sessionProjectionCache", "write", True),
    ],
)
def test_removal_is_atomic_with_the_host_killed_inside_its_own_steps(
    plugin_home, host_loader, service, method, removed
):
    before = plugin_home.read_all_lines()
    with plugin_home.start_host() as host:
        worker = psutil.Process(host.wait_for_worker()["pid"])
        host.resume(LEAD).probe.memory(LEAD)
        host.probe.dieIn(service, method)
        assert plugin_home.run(*make_remove_arguments("peer")).status == 1
    wait_until(lambda: has_ended(worker))

    assert assert_atomic_after_recovery(plugin_home, host_loader, before) == removed
