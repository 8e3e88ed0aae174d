"""The worker dies, or its disk fails, at each step of an upgrade."""

import shutil
from contextlib import suppress
from itertools import count

import pytest

from support import any_format, live
from support.faults import FAULTS, IDLE_COMMAND, FaultInjector

pytestmark = pytest.mark.slow


def test_upgrade_is_atomic_under_injected_faults(empty_home, tmp_path):
    injector = FaultInjector(tmp_path / "injector")
    live.prepare_profile(empty_home.root, plugin=True)
    log = any_format.Log(empty_home.root, "old", 0).add_tool_turn("one")
    with empty_home.start_host(env=injector.env) as host:
        host.start("session-driver").run_turn("hello")

        def is_worker_responsive():
            with suppress(live.HostError):  # the host has yet to notice that the last one died
                return host.probe.tool("session-driver", "agent_list", {})

        def restart_worker():
            live.wait_until(is_worker_responsive)
            host.wait_for_worker()

        def list_logs_after_fault(step, fault):
            """The files of the session after an upgrade, and whether that got as far as the step."""
            log.save()
            injector.arm(step, **fault)
            result = empty_home.run("upgrade", log.id)
            is_injected = injector.disarm()
            assert "Unexpected" not in result.err
            restart_worker()
            empty_home.run_json(*IDLE_COMMAND)
            assert not list(empty_home.root.glob("agent-manager/journal/*"))
            assert host.probe.load(log.id)["events"] > 0
            files = {path.name: path.read_bytes() for path in log.path.parent.iterdir() if path.suffix != ".lock"}
            assert result.status != 0 or len(files) == 2
            shutil.rmtree(log.path.parent)
            return files, is_injected

        restart_worker()
        after, _ = list_logs_after_fault(10_000, FAULTS["kill"])
        before = {log.path.name: after[log.path.name]}
        for fault in FAULTS.values():
            outcomes = []
            for step in count(1):
                files, is_injected = list_logs_after_fault(step, fault)
                if not is_injected:
                    break
                assert files in (before, after)
                outcomes.append(files == after)
            assert set(outcomes) == {False, True}
