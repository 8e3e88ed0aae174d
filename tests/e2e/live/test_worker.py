"""A worker that is missing, dead, hung or of another version never harms the host."""

import json
import re

import psutil
import pytest

from support.homes import LEAD, make_remove_arguments
from support.live import has_ended, make_teammate_call, wait_until
from support.profiles import get_environment_without_python, make_bare_runtime

pytestmark = pytest.mark.slow


def get_installed_path(home, name):
    return home.root / "profiles" / "sdk" / "node_modules" / "dsh-custodian" / name


def test_plugin_reports_the_interpreters_tried_and_detects_one_installed_later(plugin_home, tmp_path):
    get_installed_path(plugin_home, "interpreter.json").write_text(json.dumps({"python": str(tmp_path / "gone")}))
    with plugin_home.start_host(env=get_environment_without_python(tmp_path)) as host:
        message = host.resume(LEAD).call_tool("agent_remove", target="peer")

        assert f"Tried {tmp_path / 'gone'}: it could not be started" in message
        assert "Install Python 3.12 to 3.15" in message
        assert "请从 python.org 安装" in message
        assert host.list_teammate_names() == ["mate", "peer"]

        python = make_bare_runtime(plugin_home.root / "dsh-runtimes" / "dsh-primary-runtime")
        assert "Removed" in host.call_tool("agent_remove", target="peer")
        assert psutil.Process(host.wait_for_worker()["pid"]).cmdline()[0] == str(python)


def test_version_mismatch_between_plugin_and_worker_is_reported(plugin_home):
    script = get_installed_path(plugin_home, "index.js")
    script.write_bytes(re.sub(rb'version: "[\d.]+"', b'version: "0.0.1"', script.read_bytes()))
    with plugin_home.start_host() as host:
        assert "plugin in version 0.0.1" in host.resume(LEAD).call_tool("agent_list")
        assert host.list_teammate_names() == ["mate", "peer"]


def test_crashed_worker_is_restarted_automatically(host):
    first = host.wait_for_worker()["pid"]

    psutil.Process(first).kill()

    wait_until(lambda: host.wait_for_worker()["pid"] != first)
    assert "Removed" in host.call_tool("agent_remove", target="peer")


def test_hung_worker_is_replaced(host):
    worker = psutil.Process(host.wait_for_worker()["pid"])
    worker.suspend()

    assert "stopped answering" in host.call_tool("agent_list")

    assert "teammate mate" in host.call_tool("agent_list")
    wait_until(lambda: has_ended(worker))


def test_worker_has_no_api_key_and_ends_with_a_killed_host(plugin_home):
    with plugin_home.start_host(env={"OTHER_API_KEY": "secret"}) as host:
        worker = psutil.Process(host.wait_for_worker()["pid"])
        assert "DEEPSEEK_API_KEY" in psutil.Process(host.pid).environ()
        assert [name for name in worker.environ() if "KEY" in name or "DEEPSEEK" in name] == []

        host.kill()

        wait_until(lambda: has_ended(worker))
    assert plugin_home.remove("peer")["entry"]


@pytest.mark.parametrize(
    ("service", "method"),
    [
        pytest.param("sessionProjections", "hydrate", marks=pytest.mark.host_before(0, 3, 0)),
        ("subagents", "interrupt"),
        ("storageDomain", "get"),
    ],
)
def test_unsupported_host_is_refused_before_any_change(plugin_home, host, service, method):
    host.run_turn(make_teammate_call("dft", "HANG"))
    host.probe.hide(service, method)

    result = plugin_home.run(*make_remove_arguments("dft"))

    assert (result.status, "quit the host and run the `dsh-custodian` command" in result.err) == (1, True)
    assert plugin_home.list_agents()["dft"]["running"]
    assert not plugin_home.trash.exists()
